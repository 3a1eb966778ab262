//! A target's link line as `uses`, `cuda-link` and `link-flags`.

use super::reply;
use super::table::{Table, quoted};
use super::targets::Reader;
use cubinet_base::paths;
use cubinet_project::packages::cuda::CudaLibrary;

/// Libraries that every link has, or gets with the CUDA runtime.
const IMPLIED_LIBRARIES: [&str; 8] = ["c", "m", "rt", "dl", "pthread", "stdc++", "gcc_s", "cudadevrt"];

impl Reader<'_> {
    pub(super) fn link(&mut self, target: &reply::Target, table: &mut Table) {
        let mut runtime = None;
        for fragment in target.link.iter().flat_map(|link| &link.command_fragments) {
            let is_flag = fragment.role == "flags";
            for mut word in fragment.words() {
                let file = word.strip_prefix("-l").map_or_else(
                    || paths::name(&word).strip_prefix("lib").map(str::to_owned),
                    |name| Some(name.to_owned()),
                );
                let library = file.filter(|_| !is_flag && (word.starts_with("-l") || !word.starts_with('-')));
                let library = library.as_deref().map(|file| file.split('.').next().unwrap_or(file));
                let is_cudas = word.starts_with("-l")
                    || self.is_in_toolkit(&word)
                    || matches!(library, Some("cuda" | "nvidia-ml"));
                if let Some(maker) = self.maker(&word) {
                    table.add("uses", self.name(maker));
                } else if library.is_some_and(|name| IMPLIED_LIBRARIES.contains(&name)) || word == "-pthread" {
                    continue;
                } else if let Some(name) = library.filter(|_| is_cudas).and_then(cuda_library) {
                    // CMake adds its own choice of runtime last, where the link no longer needs it.
                    let kind = if library.is_some_and(|name| name.ends_with("_static")) { "static" } else { "shared" };
                    match name {
                        "cudart" => runtime = runtime.or(Some(kind)),
                        _ if kind == "static" => table.set("cuda-link", quoted(kind)),
                        _ => {}
                    }
                    table.add("uses", format!("cuda.{name}"));
                } else if let Some(name) = library.and_then(|_| {
                    self.packages.of_library(&word.replacen("-l", "lib", usize::from(word.starts_with("-l"))))
                }) {
                    table.add("uses", name);
                } else if let Some(name) = library {
                    self.left_out.extend(
                        word.starts_with('/')
                            .then(|| format!("the place of {word}, which is linked as -l{name}; see [dependencies]")),
                    );
                    table.add("link-flags", format!("-l{name}"));
                } else if is_link_option(&word)
                    && !word.strip_prefix("-L").is_some_and(|folder| self.is_in_toolkit(folder))
                    && self.make_relative(&target.name, &mut word)
                {
                    table.add("link-flags", word);
                }
            }
        }
        if runtime == Some("shared") && !table.values.contains_key("cuda-link") {
            table.set("cuda-link", quoted("shared"));
        }
    }
}

/// The manifest's name for one of the toolkit's libraries.
fn cuda_library(file: &str) -> Option<&'static str> {
    let name = file.trim_end_matches("_nocallback").trim_end_matches("_static").to_lowercase();
    let name = match name.as_str() {
        "nvidia-ml" => "nvml",
        "nvtoolsext" => "nvtx",
        "nvrtc-builtins" | "nvptxcompiler" => "nvrtc",
        npp if npp.starts_with("npp") => "npp",
        other => other,
    };
    CudaLibrary::named(name).map(|library| library.name)
}

/// CMake repeats the compile's options in a link, and adds run paths, which a manifest sets by itself.
fn is_link_option(word: &str) -> bool {
    let is_linkers = ["-Wl,", "-L", "-static", "-rdynamic", "-fuse-ld", "-fsanitize", "-fopenmp", "-flto"]
        .iter()
        .any(|start| word.starts_with(start));
    is_linkers
        && !["-Wl,-rpath", "-Wl,--dependency-file", "-Wl,--enable-new-dtags", "-Wl,-soname"]
            .iter()
            .any(|start| word.starts_with(start))
}

//! A target's link line as `uses`, `cuda-link` and `link-flags`.

use super::link_line::{self, IMPLIED_LIBRARIES, Piece};
use super::places::Places;
use super::reply;
use super::table::{Table, quoted};
use cubinet_project::packages::cuda::CudaLibrary;

pub fn read(target: &reply::Target, places: &mut Places, table: &mut Table) {
    let (reply, mut runtime) = (places.reply, None);
    for piece in link_line::pieces(&target.link_args()) {
        let (mut arg, library, is_whole) = match piece {
            Piece::Library { arg, name, is_whole } => (arg, name, is_whole),
            Piece::Option(mut option) => {
                let folder = option.concat().strip_prefix("-L").map(str::to_owned);
                if reply.matters_to_link(target, &option)
                    && !folder.is_some_and(|folder| places.is_in_toolkit(folder.as_str().into()))
                    && option.iter_mut().all(|arg| places.make_relative(&target.name, arg))
                {
                    table.extend("link-flags", [option]);
                }
                continue;
            }
        };
        let is_cudas =
            arg.starts_with("-l") || places.is_in_toolkit(arg.as_ref()) || ["cuda", "nvidia-ml"].contains(&&*library);
        let file = if arg.starts_with("-l") { format!("lib{library}") } else { arg.clone() };
        if let Some(maker) = reply.maker(places.layout, arg.as_ref()) {
            table.add("uses", reply.manifest_name(maker));
            if is_whole && maker.kind == "STATIC_LIBRARY" {
                places.whole_archives.insert(reply.manifest_name(maker));
            }
        } else if IMPLIED_LIBRARIES.contains(&library.as_str()) {
            continue;
        } else if is_cudas && let Some(name) = cuda_library(&library) {
            // CMake adds its own choice of runtime last, where the link no longer needs it.
            let kind = if library.ends_with("_static") { "static" } else { "shared" };
            match name {
                "cudart" => runtime = runtime.or(Some(kind)),
                _ if kind == "static" => table.set("cuda-link", quoted(kind)),
                _ => {}
            }
            table.add("uses", format!("cuda.{name}"));
        } else if let Some(name) = places.packages.of_library(file.as_ref()) {
            table.add("uses", name);
        } else {
            if let Ok(own) = std::path::Path::new(&arg).strip_prefix(&places.layout.root) {
                arg = cubinet_base::paths::text(own);
            } else if !arg.starts_with("-l") {
                places.leave_out(format!("the place of {arg}, which is linked as -l{library}; see [dependencies]"));
                arg = format!("-l{library}");
            }
            if is_whole {
                table.extend(
                    "link-flags",
                    [vec!["-Wl,--whole-archive".to_owned(), arg, "-Wl,--no-whole-archive".to_owned()]],
                );
            } else {
                table.add("link-flags", arg);
            }
        }
    }
    if runtime == Some("shared") && !table.values.contains_key("cuda-link") {
        table.set("cuda-link", quoted("shared"));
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

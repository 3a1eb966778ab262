//! What compiling and linking with a package takes.

use cubinet_base::paths::is_of_system;
use cubinet_base::{installed, paths};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: Option<String>,
    /// The folder that holds its `bin` and `lib`.
    pub prefix: Option<PathBuf>,
    pub include: Vec<String>,
    pub defines: Vec<String>,
    pub host_flags: Vec<String>,
    pub cuda_flags: Vec<String>,
    /// Libraries by their paths, and options for the C++ compiler.
    pub link: Vec<String>,
    /// The oldest C++ standard that its headers take.
    pub std: Option<u32>,
    /// Compiled into each target that names it.
    pub sources: Vec<String>,
    /// Whether Python supplies some of its symbols when it loads a module.
    pub is_for_python: bool,
    /// Whether its headers include CUDA's, and it expects the shared runtime.
    pub needs_cuda: bool,
    /// Whether its libraries came ready-made in a folder of the user's.
    #[serde(default)]
    pub is_prebuilt: bool,
    pub cmake: Option<Recipe>,
    /// Its module, if pkg-config described it.
    pub pkg_config: Option<String>,
}

/// How a CMake project finds the same package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub name: String,
    pub components: Vec<String>,
    pub targets: Vec<String>,
}

/// One of a package's programs, as `protoc` is protobuf's.
pub fn program(prefix: Option<&PathBuf>, name: &str) -> Option<PathBuf> {
    prefix.map(|prefix| prefix.join("bin").join(name)).filter(|path| path.is_file()).or_else(|| which::which(name).ok())
}

/// The folder of a shared library, unless the loader looks there anyway or must not.
pub fn run_path(library: &str) -> Option<String> {
    let (folder, name) = library.rsplit_once('/')?;
    let is_standard = ["/lib", "/lib64"].iter().any(|standard| {
        let rest = folder.trim_start_matches("/usr").strip_prefix(standard);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with("-linux-gnu") && rest.matches('/').count() == 1)
    });
    let is_private = library.starts_with('/') && !is_standard && !folder.ends_with("/stubs");
    if is_private && name.contains(".so") { Some(folder.to_owned()) } else { None }
}

/// `None` for C++98, whose number would pass for the latest.
pub(super) fn standard_year(text: &str) -> Option<u32> {
    text.parse().ok().filter(|year| *year != 98)
}

impl Package {
    /// Options that put its name in the place of its headers' folders, in `"macro"`s or in `"debug"` information.
    /// What is installed in `home` is hidden as a whole.
    pub fn hiding_flags(&self, kind: &str, home: &Path) -> Vec<String> {
        let private =
            self.include.iter().filter(|folder| !is_of_system(folder) && !installed::holds(home, folder.as_ref()));
        private.map(|folder| format!("-f{kind}-prefix-map={folder}={}", self.name)).collect()
    }

    /// Sorts compile options into the fields that they belong to.
    pub(super) fn add_compile_options(&mut self, options: Vec<String>) {
        let mut options = options.into_iter();
        while let Some(option) = options.next() {
            if option == "-isystem" || option == "-I" {
                self.include.extend(options.next());
            } else if let Some(folder) = option.strip_prefix("-isystem").or(option.strip_prefix("-I")) {
                self.include.push(paths::text(paths::tidy(folder.as_ref())));
            } else if let Some(define) = option.strip_prefix("-D") {
                self.defines.push(define.to_owned());
            } else if let Some(standard) = option.strip_prefix("-std=") {
                self.std = standard.rsplit('+').next().and_then(standard_year);
            } else {
                self.host_flags.push(option);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_folders_of_shared_libraries_become_run_paths() {
        assert_eq!(run_path("/opt/x/lib/libx.so.2").as_deref(), Some("/opt/x/lib"));
        assert_eq!(
            run_path("/usr/lib/x86_64-linux-gnu/openmpi/lib/libmpi.so").as_deref(),
            Some("/usr/lib/x86_64-linux-gnu/openmpi/lib")
        );
        for word in [
            "/usr/lib/x86_64-linux-gnu/libz.so",
            "/lib64/libm.so.6",
            "/opt/x/libx.a",
            "/cuda/lib/stubs/libcuda.so",
            "-lm",
        ] {
            assert_eq!(run_path(word), None, "{word}");
        }
    }

    #[test]
    fn fuzz_compile_options() {
        cubinet_fuzz::text(&["-isystem /a -I/b/../c -DX=1 -std=gnu++17 -pthread /usr/lib/x/liba.so.1"], |text| {
            let (mut package, words) = (Package::default(), text.split(' '));
            package.add_compile_options(words.clone().map(str::to_owned).collect());
            assert!(package.include.len() + package.defines.len() + package.host_flags.len() <= words.clone().count());
            words.filter_map(run_path).for_each(|folder| assert!(text.contains(&folder)));
            package.std == Some(17)
        });
    }
}

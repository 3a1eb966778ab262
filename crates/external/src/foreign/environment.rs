//! The variables that lead CMake, Make, Meson, setuptools, torch and the installers to a [`Setup`].

use super::libraries::{Library, home_variables};
use super::setup::NamedCompiler;
use super::{Caller, ForeignCommand, Setup, Torch};
use cubinet_base::{IoContext, Result, Version, paths, variable};
use cubinet_fetch::launchers::{HOST, TOOLS};
use cubinet_toolchain::tools::Cuda;
use std::fs::File;
use std::path::{Path, PathBuf};

type Variables = Vec<(String, String)>;

fn entry(name: &str, value: impl Into<String>) -> (String, String) {
    (name.to_owned(), value.into())
}

fn unless_set(name: &str, value: &str) -> (String, String) {
    entry(name, variable(name).unwrap_or(value.to_owned()))
}

/// A variable that lists folders, with these after its own.
pub(super) fn extended(name: &str, folders: &[PathBuf]) -> (String, String) {
    entry(name, variable(name).into_iter().chain(folders.iter().map(paths::text)).collect::<Vec<_>>().join(":"))
}

impl Setup {
    pub fn environment(&self) -> Variables {
        let mut env = self.for_compilers();
        env.extend(self.for_target());
        if let Some(cuda) = &self.cuda {
            env.extend(
                [self.for_toolkit(), self.for_architectures(), self.for_torch(), self.for_libraries(cuda)].concat(),
            );
        }
        env
    }

    fn for_compilers(&self) -> Variables {
        let (view, path) = (paths::text(&self.view), variable("PATH").unwrap_or_default());
        let mut env = vec![
            entry("PATH", format!("{view}/{HOST}:{view}/bin:{path}:{view}/{TOOLS}")),
            // Named by its path, ccache would answer for the launcher without knowing the architectures that it adds.
            entry("CCACHE_DISABLE", "1"),
            entry("TORCH_NO_COMPILER_WRAPPER", "1"),
            // CMake 4 refuses projects that ask for a CMake before 3.5.
            unless_set("CMAKE_POLICY_VERSION_MINIMUM", "3.5"),
        ];
        for NamedCompiler { variable, program, flags } in &self.named_compilers {
            let script = format!("{view}/{HOST}/{}", paths::name(program));
            let line = shlex::try_join([&script].into_iter().chain(flags).map(String::as_str));
            env.push(entry(variable, line.ok().filter(|_| !flags.is_empty()).unwrap_or(script)));
        }
        // These reach a compiler that a preset or a toolchain file names.
        let launcher = |language| entry(&format!("CMAKE_{language}_COMPILER_LAUNCHER"), paths::text(&self.launcher));
        env.extend(["C", "CXX", "CUDA"].map(launcher));
        env
    }

    fn for_target(&self) -> Variables {
        let (Some(file), programs) = (&self.toolchain_file, &self.host.programs) else { return Vec::new() };
        let named = [
            ("CMAKE_TOOLCHAIN_FILE", file),
            ("AR", &programs.archiver),
            ("CUDAHOSTCXX", &programs.cxx),
            ("NVCC_CCBIN", &programs.cxx),
        ];
        named.map(|(name, path)| entry(name, paths::text(path))).into()
    }

    fn for_toolkit(&self) -> Variables {
        let if_set = |names: &'static [&str]| names.iter().filter(|name| variable(name).is_some());
        let tops = ["CUDA_HOME", "CUDA_PATH"].iter().chain(if_set(&["CUDA_ROOT", "CUDAToolkit_ROOT"]));
        // The last is for FindCUDA, which would ask nvcc for its true folder and take the compiler there.
        let compilers = ["CUDACXX", "NVCC", "CUDA_NVCC_EXECUTABLE"].iter().chain(if_set(&["PYTORCH_NVCC"]));
        let tops = tops.map(|name| entry(name, paths::text(&self.view)));
        tops.chain(compilers.map(|name| entry(name, paths::text(self.view.join("bin/nvcc"))))).collect()
    }

    fn for_architectures(&self) -> Variables {
        let Some(order) = &self.archs else { return Vec::new() };
        let choose = |name: &str, own: String| variable(name).filter(|_| !order.is_asked()).unwrap_or(own);
        let mut env = vec![entry("TORCH_CUDA_ARCH_LIST", choose("TORCH_CUDA_ARCH_LIST", order.for_torch()))];
        let (list, options) = (choose("CUDAARCHS", order.for_cmake()), variable("CMAKE_ARGS").unwrap_or_default());
        if order.is_asked() || self.needs.may_be_native && !options.contains("CUDA_ARCHITECTURES") {
            // A project can get ahead of the variable, but not of the option, which scikit-build-core passes on.
            env.push(entry("CMAKE_ARGS", format!("{options} -DCMAKE_CUDA_ARCHITECTURES={list}").trim_start()));
            env.push(entry("CUDAARCHS", list));
        }
        env
    }

    fn for_torch(&self) -> Variables {
        let is_for_gpus = self.needs.cuda_of(self.torch()).is_some() || self.needs.uses_torch && self.torch().is_none();
        // Many extensions leave their kernels out when they see no GPU, unless they are told this.
        Vec::from_iter(is_for_gpus.then(|| unless_set("FORCE_CUDA", "1")))
    }

    fn for_libraries(&self, cuda: &Cuda) -> Variables {
        let suits =
            self.needs.cuda_of(self.torch()).is_some_and(|release| release.major() == cuda.toolkit.version.major());
        let takes_torchs = suits && !cuda.toolkit.root().join("include/cusolverDn.h").exists();
        let of_torch = self.torch().filter(|_| takes_torchs).map(Torch::library_headers).unwrap_or_default();
        let prefixes: Vec<PathBuf> = self.libraries.iter().map(|library| library.prefix.clone()).collect();
        let headers: Vec<PathBuf> = prefixes.iter().map(|prefix| prefix.join("include")).collect();
        let homes = self
            .libraries
            .iter()
            .flat_map(|Library { name, prefix }| home_variables(name).map(|variable| (variable, paths::text(prefix))));
        // conda-forge's may need a newer libstdc++ than the compiler has, and come with one.
        let options = prefixes.iter().map(|prefix| format!("-L{}", prefix.join("lib").display()));
        let options = options.filter_map(|option| Some(shlex::try_quote(&option).ok()?.into_owned()));
        let link = variable("LDFLAGS").into_iter().chain(options).collect::<Vec<_>>().join(" ");
        let link = (!prefixes.is_empty()).then(|| entry("LDFLAGS", link));
        let lists = [
            ("CMAKE_PREFIX_PATH", prefixes),
            ("CPLUS_INCLUDE_PATH", [of_torch, headers.clone()].concat()),
            ("C_INCLUDE_PATH", headers),
        ];
        homes
            .chain(link)
            .chain(
                lists
                    .into_iter()
                    .filter(|(_, folders)| !folders.is_empty())
                    .map(|(name, folders)| extended(name, &folders)),
            )
            .collect()
    }

    /// The variables for what Python's installers do. Files that they name go in `scratch`, which is `opened`.
    pub fn python_environment(&self, command: &ForeignCommand, scratch: &Path, opened: &File) -> Result<Variables> {
        let write = |name: &str, text: &str| {
            std::fs::write(scratch.join(name), text).cannot("write in", scratch)?;
            Result::<_>::Ok(format!("{}/{name}", without_spaces(scratch, opened)))
        };
        let mut env = Vec::new();
        if variable("DIST_EXTRA_CONFIG").is_none() {
            // setuptools would keep an extension after an edit to a header, or a change of toolkit.
            env.push(entry("DIST_EXTRA_CONFIG", write("setuptools.cfg", "[build_ext]\nforce = 1\n")?));
        }
        let Some((python, torch)) = self.python.as_ref().zip(self.torch()).filter(|_| !command.chooses_torch()) else {
            return Ok(env);
        };
        // An isolated build would take the newest torch, which the extension will not run with.
        let pin = write("torch.txt", &format!("torch=={}\n", torch.version))?;
        let pip = python.packages.get("pip").and_then(|version| Version::leading(version));
        let is_old_pip = command.caller != Caller::Uv && pip.is_some_and(|pip| pip < Version(vec![25, 3]));
        let for_pip =
            if is_old_pip || command.caller == Caller::PythonBuild { "PIP_CONSTRAINT" } else { "PIP_BUILD_CONSTRAINT" };
        let pinned = |name| entry(name, variable(name).map_or(pin.clone(), |own| format!("{own} {pin}")));
        env.extend(["UV_BUILD_CONSTRAINT", for_pip].map(pinned));
        Ok(env)
    }
}

/// pip and uv split their variables at spaces.
#[cfg_attr(not(unix), allow(unused_variables))]
fn without_spaces(folder: &Path, opened: &File) -> String {
    if paths::text(folder).contains(char::is_whitespace) {
        return format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(opened));
    }
    paths::text(folder)
}

//! Building for another machine: its compiler, its CUDA libraries, and the way to run its programs.

mod cmake;
mod compiler;
mod cpu;
mod runner;
mod toolkit;
pub mod windows;

pub use cpu::{cpu_of, refuse_other_cpus};
pub use runner::Runner;
pub use toolkit::CrossCuda;

use crate::tools::{Cuda, Host, Precheck};
use crate::{Request, Session};
use cubinet_base::{Diagnostic, Result, TargetPlatform, variable};
use cubinet_fetch::Source;
use cubinet_manifest::{At, CudaChoice, Linkage, Toolchain};
use std::path::{Path, PathBuf};

/// What a host compiler needs to know of the other machine.
#[derive(Clone, Debug, Default)]
pub struct Cross {
    pub platform: TargetPlatform,
    /// The user's own. An installed compiler knows its own without being told.
    pub sysroot: Option<PathBuf>,
    /// For every compile and link.
    pub flags: Vec<String>,
    pub link_flags: Vec<String>,
    /// The user's own command for running the target's programs.
    runner: Vec<String>,
    pub msvc_runtime: Option<Linkage>,
}

impl Host {
    pub fn platform(&self) -> TargetPlatform {
        self.cross.as_ref().map_or(TargetPlatform::LOCAL, |cross| cross.platform)
    }

    pub fn is_msvc(&self) -> bool {
        self.platform() == TargetPlatform::Windows
    }

    pub fn sysroot(&self) -> Option<&Path> {
        self.cross.as_ref()?.sysroot.as_deref()
    }

    /// What every compile and link must be given.
    pub fn target_flags(&self) -> impl Iterator<Item = String> {
        self.cross.iter().flat_map(|cross| cross.flags.iter().cloned())
    }
}

impl Session<'_> {
    /// The toolkit and the host compiler for the request's platform. `folder` is where paths in `toolchain` start.
    pub fn tools(
        &self,
        request: &Request,
        choice: Option<&CudaChoice>,
        toolchain: &Toolchain,
        folder: &Path,
        precheck: Precheck,
    ) -> Result<(Option<Cuda>, Host)> {
        let place = toolchain.cuda.as_ref().filter(|_| request.cuda.is_none()).map(|choice| &choice.place);
        let source = toolchain.cuda_source.as_deref().and_then(Source::named);
        let native = |choice| self.cuda(choice, source, precheck).map_err(|error| error.at(place));
        if request.platform == TargetPlatform::Windows {
            return self.assumed_tools(choice, toolchain, precheck).map_err(|error| error.at(place));
        }
        // Builds for several toolkits share their host code if they share a compiler.
        let strictest = |cuda: &Option<Cuda>| {
            let mut cuda = cuda.clone()?;
            let limit = request.newest_gcc.filter(|_| toolchain.host.is_none() && variable("CXX").is_none());
            cuda.toolkit.newest_gcc = cuda.toolkit.newest_gcc.into_iter().chain(limit).min();
            Some(cuda)
        };
        if !request.platform.is_cross() {
            let cuda = native(choice)?;
            return self.host(toolchain, folder, strictest(&cuda).as_ref()).map(|host| (cuda, host));
        }
        let cross = Cross::of(request.platform, toolchain, folder)?;
        let own = match choice {
            Some(CudaChoice::None) => None,
            _ => toolkit::UsersToolkit::find(&cross, toolchain, folder)?,
        };
        let implied = own.as_ref().map(|own| own.release.to_string().parse()).transpose()?;
        let cuda = native(choice.or(implied.as_ref()))?;
        let host = self.cross_host(cross, toolchain, folder, strictest(&cuda).as_ref())?;
        let cuda = cuda.map(|cuda| self.cross_cuda(&CrossCuda::new(cuda, own, &host)?, &[]));
        Ok((cuda.transpose().map_err(|error| error.at(place))?, host))
    }
}

impl Cross {
    fn of(platform: TargetPlatform, toolchain: &Toolchain, folder: &Path) -> Result<Self> {
        let is_sysroot = |top: &Path| top.join("usr/include/stdio.h").is_file();
        let sysroot =
            named_folder("CUBINET_SYSROOT", toolchain.sysroot.as_ref(), folder, |top| match is_sysroot(top) {
                true => Ok(top.to_owned()),
                false => Err(Diagnostic::usage(format!("{} has no usr/include/stdio.h", top.display()))
                    .help("name a copy of the target's root folder, with the C library's headers installed")),
            })?;
        let runner = match variable("CUBINET_RUNNER") {
            Some(line) => shlex::split(&line).ok_or_else(|| {
                Diagnostic::usage("CUBINET_RUNNER has a quote that is not closed").help("write it as for a shell")
            })?,
            None => toolchain.runner.iter().map(|word| word.value.clone()).collect(),
        };
        let mut cross = Self { platform, runner: runner::from_folder(runner, folder), ..Self::default() };
        if let Some(top) = &sysroot {
            cross.flags.push(format!("--sysroot={}", top.display()));
            // Debian, and so JetPack, keeps a folder for each CPU. Only its own compilers know of them.
            let for_cpu = |folder: &str| top.join(format!("{folder}/{}-linux-gnu", platform.cpu()));
            let include = Some(for_cpu("usr/include")).filter(|folder| folder.is_dir());
            cross.flags.extend(include.map(|folder| format!("-idirafter{}", folder.display())));
            for folder in ["usr/lib", "lib"].map(for_cpu).iter().filter(|folder| folder.is_dir()) {
                cross
                    .link_flags
                    .extend(["-B", "-L", "-Wl,-rpath-link,"].map(|flag| format!("{flag}{}", folder.display())));
            }
        }
        Ok(Self { sysroot, ..cross })
    }
}

/// What `read` makes of the folder that the variable names, or else the manifest.
fn named_folder<T>(
    name: &str,
    key: Option<&At<String>>,
    base: &Path,
    read: impl FnOnce(&Path) -> Result<T>,
) -> Result<Option<T>> {
    let tidy = |path: PathBuf| cubinet_base::paths::tidy(&std::path::absolute(&path).unwrap_or(path));
    match (variable(name), key) {
        (Some(path), _) => read(&tidy(path.into()))
            .map(Some)
            .map_err(|error| Diagnostic { message: format!("{name}: {}", error.message), ..error }),
        (None, Some(key)) => read(&tidy(base.join(&key.value))).map(Some).map_err(|error| error.at(&key.place)),
        (None, None) => Ok(None),
    }
}

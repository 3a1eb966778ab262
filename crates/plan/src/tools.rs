//! Chooses the toolkit and a host compiler that suits it, and installs what is missing.

use crate::probe::{Probe, complaint};
use crate::{Session, variable, words};
use cubinet_base::{Diagnostic, Place, Result, Version, VersionRange, paths};
use cubinet_manifest::{At, CudaChoice, Toolchain};
use cubinet_provision::{DEFAULT_TOOLKIT, HostCompiler, InstalledToolkit, ToolkitPart, system_nvcc};
use cubinet_toolchain::{Family, Toolkit};
use std::path::{Path, PathBuf};

/// The gcc to install, unless the toolkit needs an older one.
const DEFAULT_GCC: u32 = 14;

/// Programs that stand in for a compiler under its name.
const LAUNCHERS: [&str; 4] = ["ccache", "sccache", "cubinet", "distcc"];

#[derive(Clone, Debug)]
pub struct Cuda {
    pub toolkit: Toolkit,
    /// Set if Cubinet installed it, and so can add libraries to it.
    pub installed: Option<InstalledToolkit>,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub programs: HostCompiler,
    /// `gcc` or `clang`.
    pub family: &'static str,
    pub version: Version,
    /// Whether libstdc++ is linked statically, as the output must run on older systems.
    pub static_runtime: bool,
}

impl Cuda {
    pub fn add(&self, session: &Session, part: &str, with_static: bool) -> Result<()> {
        match (&self.installed, ToolkitPart::named(part)) {
            (Some(installed), Some(part)) => session.home.add_to_toolkit(installed, part, with_static),
            _ => Ok(()),
        }
    }
}

impl Session<'_> {
    /// With no `choice`: the system's toolkit if there is one, else the default.
    pub(crate) fn cuda(&self, choice: Option<&CudaChoice>) -> Result<Option<Cuda>> {
        let query = |nvcc: &Path| {
            let installed = self
                .home
                .toolkits()
                .into_iter()
                .find(|toolkit| toolkit.nvcc().canonicalize().ok() == nvcc.canonicalize().ok());
            Ok(Cuda { toolkit: Toolkit::query(self.engine, nvcc)?, installed })
        };
        let range: VersionRange = match (choice, system_nvcc()) {
            (Some(CudaChoice::None), _) => return Ok(None),
            (Some(CudaChoice::System) | None, Some(nvcc)) => return query(&nvcc).map(Some),
            (Some(CudaChoice::System), None) => {
                return Err(Diagnostic::usage("there is no nvcc on PATH, or in CUDACXX, CUDA_HOME or /usr/local/cuda")
                    .help(format!("name a version such as \"{DEFAULT_TOOLKIT}\", and it will be installed")));
            }
            (None, None) => DEFAULT_TOOLKIT.parse()?,
            (Some(CudaChoice::Range(range)), nvcc) => {
                let system =
                    nvcc.filter(|_| self.home.installed_toolkit(range).is_none()).and_then(|nvcc| query(&nvcc).ok());
                if let Some(system) = system.filter(|system| range.contains(&system.toolkit.version)) {
                    return Ok(Some(system));
                }
                range.clone()
            }
        };
        let installed = self.home.toolkit(&range)?;
        Ok(Some(Cuda { toolkit: Toolkit::query(self.engine, &installed.nvcc())?, installed: Some(installed) }))
    }

    /// `folder` is where a relative path in `toolchain` starts.
    pub(crate) fn host(&self, toolchain: &Toolchain, folder: &Path, cuda: Option<&Cuda>) -> Result<Host> {
        let newest = cuda.and_then(|cuda| cuda.toolkit.newest_gcc).unwrap_or(u32::MAX);
        let too_new = |major: u32, place: Option<&Place>| {
            let release = cuda.map(|cuda| cuda.toolkit.version.release().to_string()).unwrap_or_default();
            Diagnostic::usage(format!("CUDA {release} works with gcc {newest} and older, not with gcc {major}"))
                .at(place)
                .help(format!(
                    "set `host = \"gcc {newest}\"` under [toolchain], or name no compiler and one that suits is chosen"
                ))
        };
        let glibc = toolchain.glibc.as_ref();
        let install = |major: u32| {
            let programs = self
                .home
                .gcc(major, glibc.map(|glibc| &glibc.value))
                .map_err(|error| error.at(glibc.map(|glibc| &glibc.place)))?;
            Ok(Host { static_runtime: glibc.is_some(), ..self.identify(programs)? })
        };
        let place = toolchain.host.as_ref().map(|host| &host.place);
        let named = match toolchain.host.as_ref().map_or(Wish::Any, Wish::of) {
            Wish::Gcc(major) if major > newest => return Err(too_new(major, place)),
            Wish::Gcc(major) => {
                let mut system = [format!("g++-{major}"), "g++".to_owned()]
                    .into_iter()
                    .filter_map(|name| self.system_compiler(&name, folder).ok());
                let suits = |host: &Host| glibc.is_none() && host.family == "gcc" && host.version.major() == major;
                return system
                    .find(suits)
                    .map_or_else(|| install(major), Ok)
                    .map_err(|error: Diagnostic| error.at(place));
            }
            Wish::Program(_) if glibc.is_some() => {
                return Err(Diagnostic::usage("`glibc` needs a gcc that Cubinet installs")
                    .at(place)
                    .help("write `host = \"gcc 13\"`, or leave it out"));
            }
            Wish::Program(name) => Some(name),
            Wish::Any if glibc.is_some() => return install(newest.min(DEFAULT_GCC)),
            // CXX may start with a launcher, or go on with flags.
            Wish::Any => variable("CXX").map(|line| {
                line.split(' ').find(|word| Family::named(word.as_ref()).is_some()).unwrap_or(&line).to_owned()
            }),
        };
        let suits = |host: &Host| host.family != "gcc" || host.version.major() <= newest;
        match named {
            Some(name) => match self.system_compiler(&name, folder).map_err(|error| error.at(place))? {
                host if suits(&host) => Ok(host),
                host => Err(too_new(host.version.major(), place)),
            },
            None => self
                .system_compiler("g++", folder)
                .ok()
                .filter(suits)
                .map_or_else(|| install(newest.min(DEFAULT_GCC)), Ok),
        }
    }

    fn system_compiler(&self, name: &str, folder: &Path) -> Result<Host> {
        let missing = |name: &str| {
            Diagnostic::usage(format!("there is no program `{name}`")).help("install it, or give its full path")
        };
        let cxx = real_program(name, folder).ok_or_else(|| missing(name))?;
        let c_name = paths::name(&cxx).replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc");
        let archiver = Some(cxx.with_file_name(c_name.replace("gcc", "ar")))
            .filter(|path| c_name.contains("gcc") && path.is_file());
        let archiver = archiver.or_else(|| real_program("ar", folder)).ok_or_else(|| missing("ar"))?;
        self.identify(HostCompiler { c: cxx.with_file_name(c_name), cxx, archiver })
    }

    fn identify(&self, programs: HostCompiler) -> Result<Host> {
        let probe = Probe::of(&programs.cxx, words(["-E", "-dM", "-x", "c++", "/dev/null"]));
        let (is_clang, version): (bool, Version) = self.ask(probe, |finished, _| {
            let text = String::from_utf8_lossy(&finished.stdout);
            let version = |names: [&str; 2]| {
                let number =
                    |name| text.lines().find_map(|line| line.strip_prefix(&format!("#define {name} "))?.parse().ok());
                names.into_iter().map(number).collect::<Option<_>>().map(Version)
            };
            let clang = version(["__clang_major__", "__clang_minor__"]).map(|version| (true, version));
            let found = clang.or_else(|| Some((false, version(["__GNUC__", "__GNUC_MINOR__"])?)));
            found.ok_or_else(|| {
                complaint(&format!("{} does not answer as gcc or clang does", programs.cxx.display()), finished)
            })
        })?;
        Ok(Host { programs, family: if is_clang { "clang" } else { "gcc" }, version, static_runtime: false })
    }
}

enum Wish {
    Any,
    Gcc(u32),
    Program(String),
}

impl Wish {
    fn of(host: &At<String>) -> Self {
        match host.value.split_once(' ').map(|(name, version)| (name, Version::leading(version))) {
            Some(("gcc", Some(version))) => Self::Gcc(version.major()),
            Some(("clang", Some(version))) => Self::Program(format!("clang++-{}", version.major())),
            _ if host.value == "gcc" => Self::Any,
            _ if host.value == "clang" => Self::Program("clang++".to_owned()),
            _ => Self::Program(host.value.clone()),
        }
    }
}

/// Passes over links to a launcher.
fn real_program(name: &str, folder: &Path) -> Option<PathBuf> {
    let mut found = which::which_in_all(name, std::env::var_os("PATH"), folder).ok()?;
    found.find(|path| path.canonicalize().is_ok_and(|real| !LAUNCHERS.contains(&paths::name(real).as_str())))
}

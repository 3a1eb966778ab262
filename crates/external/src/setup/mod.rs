//! Chooses and installs the toolkit, compilers and libraries that another tool's commands run with.

mod archs;
pub mod compilers;
pub mod environment;
mod libraries;

use self::archs::ArchList;
use self::libraries::Library;
use crate::make::makefiles::Makefiles;
use crate::needs::Needs;
use crate::python::jit_libraries;
use cubinet_base::arch::{self, ArchRequest, Code};
use cubinet_base::{
    Diagnostic, Digest, Hasher, IoContext, OrLog, Result, TargetPlatform, Version, paths, strings, variable,
};
use cubinet_compiler::Family;
use cubinet_fetch::launchers::{self, View};
use cubinet_manifest::{CudaChoice, Toolchain};
use cubinet_store::Store;
use cubinet_toolchain::archs::check_list;
use cubinet_toolchain::env_compiler::{EnvCompiler, real_program};
use cubinet_toolchain::python::{Python, Torch};
use cubinet_toolchain::{Cuda, Host, Request, Session, cross, toolkit, tools};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const OTHER_LAUNCHERS: [&str; 2] = ["ccache", "sccache"];

/// What builds expect beside the compiler.
const BINUTILS: [&str; 10] = ["ar", "as", "gcc-ar", "gcc-ranlib", "ld", "nm", "objcopy", "objdump", "ranlib", "strip"];

/// What torch's headers include, and what its CMake files look for besides.
const TORCH_HEADERS: [&str; 3] = ["cublas", "cusolver", "cusparse"];
const TORCH_LIBRARIES: [&str; 4] = ["cufft", "curand", "nvrtc", "nvtx"];

/// Those by which the user chooses architectures or nvcc's own compiler behind a build tool's back.
const ARCHITECTURE_VARIABLES: [&str; 5] =
    ["CUDAARCHS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "TORCH_CUDA_ARCH_LIST"];

#[rustfmt::skip]
const FLAG_VARIABLES: [&str; 31] = [
    "ASFLAGS", "CC", "CFLAGS", "CMAKE_ARGS", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "CPATH", "CPLUS_INCLUDE_PATH",
    "CPPFLAGS", "CUDAFLAGS", "CUDAHOSTCXX", "CUFLAGS", "CXX", "CXXFLAGS", "C_INCLUDE_PATH", "FC", "FFLAGS", "LDFLAGS",
    "LDLIBS", "LIBRARY_PATH", "NVCCFLAGS", "PKG_CONFIG_PATH",
    "AR", "AS", "COMPILER_PATH", "GCC_EXEC_PREFIX", "LD", "LD_RUN_PATH", "LOADLIBES", "OCG_FLAGS", "TARGET_ARCH",
];

pub struct Setup {
    pub(crate) cuda: Option<Cuda>,
    pub(crate) host: Host,
    pub needs: Needs,
    /// The Python whose torch the build follows.
    pub python: Option<Python>,
    pub archs: Option<ArchList>,
    /// Its `bin/nvcc` is the launcher.
    pub view: PathBuf,
    pub(crate) libraries: Vec<Library>,
    pub(crate) launcher: PathBuf,
    pub(crate) named_compilers: Vec<NamedCompiler>,
    /// Stands for all the compilers that the build may call.
    compilers: Digest,
    /// Set in a cross build.
    pub(crate) toolchain_file: Option<PathBuf>,
}

/// What `CC` or `CXX` stands for.
pub(crate) struct NamedCompiler {
    pub variable: &'static str,
    pub program: PathBuf,
    pub flags: Vec<String>,
}

impl Setup {
    /// The toolkit is the one for the torch of `python`, unless `request` names one.
    pub fn new(
        session: Session,
        folder: &Path,
        request: &Request,
        needs: Needs,
        python: Option<Python>,
    ) -> Result<Self> {
        if request.platform == TargetPlatform::Windows {
            return Err(Diagnostic::usage("a build for Windows can be planned only from a cubinet.toml")
                .help("`cubinet import` writes one from a CMake project"));
        }
        let launcher = std::env::current_exe().cannot("find", "cubinet".as_ref())?;
        let torch = python.as_ref().and_then(|python| python.torch.as_ref());
        let choice = if request.cuda.is_some() {
            request.cuda.clone()
        } else {
            choice_for_python(session, &needs, python.as_ref())?
        };
        let precheck = |toolkit: &_| check_list(toolkit, request, &[]);
        let (cuda, host) = tools::choose(&session, request, choice.as_ref(), &Toolchain::default(), folder, &precheck)?;
        let cuda = cuda.map(|cuda| with_parts(session, cuda, needs.clone(), torch)).transpose()?;
        let supply = |cuda| libraries::supply(session, &needs, cuda, &host, torch);
        let libraries = cuda.as_ref().map(supply).transpose()?.unwrap_or_default();
        let is_for_torch = torch.is_some() || needs.uses_torch;
        let may_be_native = needs.may_be_native || python.as_ref().is_some_and(jit_libraries::asks_for_gpu);
        let list = |cuda: &Cuda| ArchList::new(&cuda.toolkit, request, is_for_torch, may_be_native);
        let archs = cuda.as_ref().map(list).transpose()?.flatten();

        let named_compilers = named_compilers(&host, folder);
        let mut compilers = usual_compilers(&host, folder);
        compilers.extend(named_compilers.iter().map(|named| (paths::name(&named.program), named.program.clone())));
        let other = |name: &str| Some((name.to_owned(), outside_views(name)?));
        let view = View {
            launcher: launcher.clone(),
            toolkit: cuda.as_ref().map(|cuda| (cuda.toolkit.root().to_owned(), cuda.toolkit.nvcc.clone())),
            version: cuda.as_ref().map(|cuda| cuda.toolkit.version.to_string()),
            compilers,
            other_launchers: OTHER_LAUNCHERS.into_iter().filter_map(other).collect(),
            tools: missing_tools(session, &needs, &host),
        }
        .install(&session.home.folder)?;
        let view = if python.is_some() && cuda.is_some() { without_spaces(session, view) } else { view };
        let compilers = all_compilers(session, folder, request, &host, cuda.as_ref());
        let toolchain_file = cross::cmake::toolchain_file(
            &session,
            &host,
            cuda.as_ref(),
            &cubinet_base::folders_in("CMAKE_PREFIX_PATH"),
        )?;
        Ok(Self {
            cuda,
            host,
            needs,
            python,
            archs,
            view,
            libraries,
            launcher,
            named_compilers,
            compilers,
            toolchain_file,
        })
    }

    pub fn torch(&self) -> Option<&Torch> {
        self.python.as_ref()?.torch.as_ref()
    }

    pub fn toolkit_version(&self) -> Option<Version> {
        self.cuda.as_ref().map(|cuda| cuda.toolkit.version.release())
    }

    /// The folders of NVIDIA's libraries that the system does not know of.
    pub(crate) fn library_folders(&self) -> Vec<PathBuf> {
        let installed = self.cuda.iter().filter(|cuda| cuda.installed.is_some());
        let of_toolkit = installed.flat_map(|cuda| cuda.toolkit.library_dirs.clone());
        of_toolkit.chain(self.libraries.iter().map(|library| library.prefix.join("lib"))).collect()
    }

    /// Names what it has and `earlier` lacked.
    pub fn beyond(&self, earlier: &Self) -> String {
        let toolkit = self.toolkit_version().filter(|version| Some(version) != earlier.toolkit_version().as_ref());
        let parts = self.needs.parts.iter().filter(|(name, kind)| earlier.needs.parts.get(*name) != Some(kind));
        let tools = self.needs.tools.difference(&earlier.needs.tools);
        let libraries = self.needs.libraries.difference(&earlier.needs.libraries);
        let mut names = Vec::from_iter(toolkit.map(|version| format!("CUDA {version}")));
        names.extend(parts.map(|(name, _)| name).chain(libraries).chain(tools).cloned());
        if self.archs.is_some() && earlier.archs.is_none() {
            names.push("a list of architectures".to_owned());
        }
        if names.is_empty() { "the settings for torch".to_owned() } else { names.join(", ") }
    }

    /// Stands for what decides the output here, and that build tools know nothing of.
    pub fn identity(&self) -> Digest {
        Hasher::new("setup")
            .list(self.cuda.as_ref().map(|cuda| cuda.toolkit.version.to_string()))
            .field(paths::text(&self.host.programs.cxx))
            .field(self.compilers)
            .list(self.toolchain_file.iter().map(paths::text))
            .list(self.archs.iter().map(ArchList::key))
            .list(self.torch().map(|torch| &torch.build))
            .list(ARCHITECTURE_VARIABLES.map(|name| variable(name).unwrap_or_default()))
            .finish()
    }

    /// Stands for the flags in the environment, which CMake and Meson read once and make does not keep track of.
    pub fn flags() -> Digest {
        Hasher::new("flags").list(FLAG_VARIABLES.map(|name| variable(name).unwrap_or_default())).finish()
    }

    /// What torch's variable asks for, in a build that has no other list.
    pub fn archs_for_torch(&self) -> Vec<Code> {
        if self.archs.as_ref().is_some_and(ArchList::is_asked) || !self.needs.uses_torch && self.torch().is_none() {
            return Vec::new();
        }
        let requests = arch::parse_list(&variable("TORCH_CUDA_ARCH_LIST").unwrap_or_default()).unwrap_or_default();
        requests.into_iter().filter_map(ArchRequest::code).collect()
    }
}

/// Libraries that compile at run time write the toolkit's path into commands without quotes.
fn without_spaces(session: Session, view: PathBuf) -> PathBuf {
    if !paths::text(&view).contains(char::is_whitespace) {
        return view;
    }
    let link = |own: Store| {
        let link = own.folder().join(paths::name(&view));
        paths::link(&view, &link).map(|()| link)
    };
    session.engine.store.stand_in().and_then(link).or_log("link to the toolkit").unwrap_or(view)
}

/// The toolkit that torch or CuPy calls for, if one calls for any.
fn choice_for_python(session: Session, needs: &Needs, python: Option<&Python>) -> Result<Option<CudaChoice>> {
    let torch = python.and_then(|python| python.torch.as_ref());
    let of_cupy = || Some(Version(vec![jit_libraries::cuda_of_cupy(python?)?]));
    let Some(release) = needs.cuda_of(torch).or_else(of_cupy) else {
        return Ok(if torch.is_some() && needs.uses_torch { Some(CudaChoice::None) } else { None });
    };
    // Any toolkit of the same major version will do, and one that is here spares a download.
    let is_locked = session.home.pins.toolkit(&release.to_string()).is_some();
    let suits = |system: Cuda| system.toolkit.version.major() == release.major();
    let takes_system = !is_locked && toolkit::system_if_any(&session)?.is_some_and(suits);
    Ok(Some(if takes_system { CudaChoice::System } else { release.to_string().parse()? }))
}

fn with_parts(session: Session, cuda: Cuda, mut needs: Needs, torch: Option<&Torch>) -> Result<Cuda> {
    let lacks_headers =
        needs.uses_torch && torch.map_or(needs.torch_cuda.is_some(), |torch| torch.library_headers().is_empty());
    if lacks_headers || needs.finds_torch {
        TORCH_HEADERS.iter().for_each(|part| needs.add_part(part, false));
    }
    if needs.finds_torch {
        TORCH_LIBRARIES.iter().for_each(|part| needs.add_part(part, false));
    }
    // Those that `toolkit install --with` added count too, as sources may include what no build file names.
    let release = if cuda.cross.is_none() { cuda.installed.as_ref().map(|(release, _)| release) } else { None };
    let added = session.home.toolkits().list().into_iter().find(|toolkit| Some(&toolkit.version) == release);
    let added = added.map(|toolkit| toolkit.parts()).unwrap_or_default();
    match cuda.clone().with_parts(&session, &[added.clone(), needs.wanted_parts()].concat()) {
        // A build file may name a static library that this build never links.
        Err(error) if needs.parts.values().any(|is_static| *is_static) => {
            needs.parts.values_mut().for_each(|is_static| *is_static = false);
            let shared = cuda.with_parts(&session, &[added, needs.wanted_parts()].concat())?;
            session.observer.warn(&error.help("the build goes on with the shared libraries"));
            Ok(shared)
        }
        result => result,
    }
}

/// The target's compilers in a cross build, and else those that the user has named.
fn named_compilers(host: &Host, folder: &Path) -> Vec<NamedCompiler> {
    let named = |(name, own): (&'static str, &PathBuf)| {
        if host.cross.is_some() {
            return Some(NamedCompiler { variable: name, program: own.clone(), flags: host.target_flags().collect() });
        }
        let EnvCompiler { name: program, flags } = EnvCompiler::of(name)?;
        match Family::named(program.as_ref())? {
            Family::Nvcc => None,
            _ => Some(NamedCompiler { variable: name, program: real_program(&program, folder)?, flags }),
        }
    };
    [("CC", &host.programs.c), ("CXX", &host.programs.cxx)].into_iter().filter_map(named).collect()
}

/// What `CC` and `CXX` stand for, as CMake and make would choose: the program and its flags. One that is missing is
/// given by its name, for the build to complain of if it needs it.
pub fn c_and_cxx(host: &Host, folder: &Path) -> [(&'static str, PathBuf, Vec<String>); 2] {
    let usual = usual_compilers(host, folder);
    [("CC", "cc", &host.programs.c), ("CXX", "c++", &host.programs.cxx)].map(|(variable, name, own)| {
        let is_other = |usual: &&PathBuf| usual.canonicalize().ok() != own.canonicalize().ok();
        match EnvCompiler::of(variable) {
            _ if host.cross.is_some() => (variable, own.clone(), Vec::new()),
            Some(named) => (variable, real_program(&named.name, folder).unwrap_or(named.name.into()), named.flags),
            None => (variable, usual.get(name).filter(is_other).unwrap_or(own).clone(), Vec::new()),
        }
    })
}

fn all_compilers(session: Session, folder: &Path, request: &Request, host: &Host, cuda: Option<&Cuda>) -> Digest {
    let mut key = Hasher::new("compilers");
    for (_, program, flags) in c_and_cxx(host, folder) {
        key.field(compilers::of_program(session, &program)).list(flags);
    }
    let usual = usual_compilers(host, folder);
    let programs = usual.values().chain([&host.programs.cxx]).chain(cuda.map(|cuda| &cuda.toolkit.nvcc));
    let options: Vec<String> = request.options.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let makefiles = Makefiles::read(folder);
    key.list(programs.map(|program| compilers::of_program(session, program)))
        .field(compilers::of_path(session, folder))
        .field(compilers::of_assignments(session, folder, makefiles.lines().chain(options.iter().map(String::as_str))))
        .finish()
}

/// The compiler for each of the usual names: the chosen one, unless that is simply the system's. In a cross build they
/// keep building for this machine, as generators need.
fn usual_compilers(host: &Host, folder: &Path) -> BTreeMap<String, PathBuf> {
    let is_chosen = host.cross.is_none() && (host.programs.installed.is_some() || variable("CXX").is_some());
    let compiler = |(name, family): (&str, &str)| {
        let own = if name.ends_with("++") { &host.programs.cxx } else { &host.programs.c };
        let is_own = is_chosen && ["", host.family].contains(&family) && own.is_file();
        Some((name.to_owned(), if is_own { own.clone() } else { real_program(name, folder)? }))
    };
    let names = [("cc", ""), ("c++", ""), ("gcc", "gcc"), ("g++", "gcc"), ("clang", "clang"), ("clang++", "clang")];
    names.into_iter().filter_map(compiler).collect()
}

/// The program on `PATH`, passing over those that an outer Cubinet has put there.
fn outside_views(name: &str) -> Option<PathBuf> {
    which::which_all(name).ok()?.find(|path| !path.parent().is_some_and(launchers::is_in_view))
}

fn missing_tools(session: Session, needs: &Needs, host: &Host) -> BTreeMap<String, PathBuf> {
    let is_missing = |name: &str| outside_views(name).is_none();
    let mut tools = BTreeMap::new();
    for name in needs.tools.iter().filter(|name| is_missing(name)) {
        // The first is also the name of the package.
        let programs = if name.starts_with('c') { vec!["cmake", "ctest", "cpack"] } else { vec![name.as_str()] };
        // The build may well do without it, and says so itself if not.
        let installed = session.home.packages().install(programs[0], &strings([programs[0]]));
        let Ok(folder) = installed.inspect_err(|error| session.observer.warn(error)) else { continue };
        tools.extend(programs.into_iter().map(|program| (program.to_owned(), folder.join("bin").join(program))));
    }
    let is_installed_here = host.programs.installed.is_some() && host.cross.is_none();
    if is_installed_here && let Some(prefix) = paths::text(&host.programs.archiver).strip_suffix("ar") {
        let missing = BINUTILS.into_iter().filter(|name| is_missing(name));
        tools.extend(missing.map(|name| (name.to_owned(), format!("{prefix}{name}").into())));
    }
    tools
}

//! What every part of a build is handed: the request, the engine, the home folder, and whom to tell.

use cubinet_base::arch::ArchRequest;
use cubinet_base::{Diagnostic, TargetPlatform};
use cubinet_engine::Engine;
use cubinet_fetch::Home;
use cubinet_manifest::{CudaChoice, Profile};

/// What the command line asks of a build.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub profile: Profile,
    pub platform: TargetPlatform,
    pub arch: Vec<ArchRequest>,
    pub cuda: Option<CudaChoice>,
    pub options: Vec<(String, String)>,
    /// Whether tests will be built. If not, nothing is installed for them.
    pub wants_tests: bool,
    pub wants_benchmarks: bool,
    /// The members of a workspace that the command is about. With none, all.
    pub members: Vec<String>,
    /// An absolute path, in place of the project's `build`.
    pub build_folder: Option<std::path::PathBuf>,
    /// Whether a tool is to name the source lines of host and device code.
    pub line_info: bool,
    /// A version or a path, in place of the manifest's Python.
    pub python: Option<String>,
    /// The same for extensions alone: generators and Cython keep the other.
    pub target_python: Option<String>,
    /// A release of torch to take from its wheel, in place of the one that the Python has.
    pub torch: Option<cubinet_base::Version>,
    /// The folder of `pyproject.toml`, if an installer has chosen one.
    pub pyproject: Option<std::path::PathBuf>,
    /// The newest gcc to choose, so that builds for several toolkits share one.
    pub newest_gcc: Option<u32>,
}

/// Told what happens, from any thread.
pub trait Observer: Sync {
    fn note(&self, verb: &str, text: &str);
    fn warn(&self, warning: &Diagnostic);
}

#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub engine: &'a Engine,
    pub home: &'a Home,
    pub observer: &'a dyn Observer,
}

//! From a project's folder to built files.
//!
//! [`Workspace::load`] chooses the tools, finds the packages and resolves what each target uses. [`Plan::new`] turns
//! that into steps, and [`Plan::run`] runs those that are out of date. [`cmake`] drives a project that has no manifest.
//! [`ship`] makes packages.

mod archs;
mod build_lock;
pub mod clean;
pub mod cmake;
mod contents;
mod cross;
pub mod doctor;
mod driver;
mod editor;
mod env_compiler;
mod env_flags;
mod export;
pub mod foreign;
mod git;
pub mod import;
mod layout;
pub mod lint;
mod loader;
mod made;
mod packages;
mod probe;
mod processes;
mod run;
pub mod ship;
mod steps;
mod stored;
pub mod testing;
mod tools;
mod uses;
mod version;
mod workspace;

pub use build_lock::{Activity, BuildLock};
pub use cross::Runner;
pub use cubinet_manifest::Component;
pub use driver::Driver;
pub use export::Installation;
pub use layout::{LastBuild, Layout, StepReport};
pub use made::Made;
pub use run::{Orders, StepOutcome};
pub use steps::{Plan, Step};
pub use tools::NO_CHOICE;
pub use workspace::{Unit, Workspace};

use cubinet_base::arch::ArchRequest;
use cubinet_base::{Diagnostic, TargetPlatform, variable};
use cubinet_exec::Engine;
use cubinet_manifest::{CudaChoice, Profile};
use cubinet_provision::Home;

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
    /// A version or a path, in place of the manifest's Python.
    pub python: Option<String>,
    /// The same for extensions alone: generators and Cython keep the other.
    pub target_python: Option<String>,
    /// The folder of `pyproject.toml`, if an installer has chosen one.
    pub pyproject: Option<std::path::PathBuf>,
    /// The newest gcc to choose, so that builds for several toolkits share one.
    pub newest_gcc: Option<u32>,
}

/// Told what happens, from any thread.
pub trait Observer: Sync {
    fn note(&self, verb: &str, text: &str);
    fn warn(&self, warning: &Diagnostic);
    /// How many steps may have to run.
    fn planned(&self, steps: usize);
    fn started(&self, step: &Step);
    /// `outcome` is `None` for a step that was up to date.
    fn finished(&self, step: &Step, outcome: Option<&StepOutcome>);
}

#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub engine: &'a Engine,
    pub home: &'a Home,
    pub observer: &'a dyn Observer,
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

/// Keeps the first of equal items.
fn unique<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

//! A manifest with its options, packages and targets resolved, and the build folder that belongs to it.
//!
//! [`load`] is the way in.

mod build_lock;
pub mod clean;
mod context;
mod cuda_need;
mod discovery;
pub mod explain;
pub mod git;
mod ids;
mod include_scan;
pub mod layout;
mod load;
mod loader;
mod made;
mod members;
pub mod packages;
pub mod processes;
mod reach;
pub mod relock;
pub mod reporter;
pub mod settings;
mod source_packages;
pub mod stored;
mod targets;
pub mod templates;
mod unit;
mod uses;
pub mod version;
pub mod workspace;

pub use build_lock::{Activity, BuildLock};
pub use context::{Context, Fetching};
pub use discovery::{CMAKE_LISTS, Kind, MAKEFILES, Project, Tool, working_folder};
pub use ids::{GeneratorId, PackageId, ProjectId, UnitId};
pub use layout::{LastBuild, Layout, StepReport};
pub use load::{load, load_unsaved};
pub use made::{Made, Maker};
pub use members::Members;
pub use packages::{CudaLibrary, Package};
pub use reach::Reach;
pub use reporter::Reporter;
pub use settings::Settings;
pub use source_packages::DEFAULT_STANDARD;
pub use unit::{Language, Unit};
pub use uses::Use;
pub use workspace::Workspace;

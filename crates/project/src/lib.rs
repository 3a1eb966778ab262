//! A manifest with its options, packages and targets resolved, and the build folder that belongs to it.
//!
//! [`Workspace::load`] is the way in.

mod build_lock;
pub mod clean;
pub mod git;
pub mod language;
pub mod layout;
mod loader;
pub mod made;
pub mod packages;
pub mod processes;
pub mod stored;
pub mod uses;
pub mod version;
pub mod workspace;

pub use build_lock::{Activity, BuildLock};
pub use layout::{LastBuild, Layout, StepReport};
pub use made::Made;
pub use workspace::{Unit, Workspace};

//! From a project to built files.
//!
//! [`Plan::new`] turns a workspace into steps, and [`Plan::run`] runs those that are out of date. Tests, installing and the
//! files for editors start from the same plan.

pub mod code_size;
pub mod contents;
pub mod doctor;
pub mod editor;
pub mod export;
pub mod lint;
mod ptx_warnings;
mod run;
pub mod steps;
pub mod testing;

pub use export::Installation;
pub use ptx_warnings::ptx_warnings;
pub use run::{BuildObserver, BuildOptions, StepOutcome};
pub use steps::{Plan, Step};

//! From a project to built files.
//!
//! [`plan()`] turns a workspace into a [`BuildGraph`], and [`driver::build`] runs the steps that are out of date.
//! Testing, installing and the files for editors read the same graph.

mod advice;
pub mod code_size;
pub mod contents;
pub mod cpu_features;
pub mod doctor;
pub mod driver;
pub mod editor;
pub mod export;
pub mod gpu_verdict;
pub mod graph;
pub mod inputs;
pub mod kernel_files;
pub mod lint;
pub mod locations;
pub mod parallel;
pub mod plan;
pub mod program;
mod run;
pub mod testing;
pub mod timings;
pub mod under;
pub mod watch;
pub mod wheel_uses;

pub use export::Installation;
pub use graph::{BuildGraph, Step};
pub use plan::plan;
pub use run::{BuildObserver, BuildState, StepOutcome, dry_run};

//! Runs built tests and benchmarks, each case in a process of its own.

mod cases;
mod frameworks;
mod gpus;
pub mod junit;
mod result;
mod run;

pub use cases::{Case, TestOptions, cases, select};
pub use gpus::GpuPool;
pub use result::{TestResult, Verdict};
pub use run::run;

//! gcc and clang, called directly or as nvcc's host compiler.

pub mod args;
pub mod checkpoint;
pub mod flags;
pub mod modules;
mod options;
pub mod outline;
pub mod pragmas;
pub mod run;
mod stage_keys;

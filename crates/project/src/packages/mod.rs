//! Finds third-party packages, and what compiling and linking with them takes.
//!
//! A dependency comes from one place: the folder that its `home` variable names, else the user's own prefixes, else
//! conda-forge, else the system. In each place its own CMake or pkg-config files describe it. One with
//! `git`, `url` or `path` comes from those sources instead.

mod cmake;
mod cmake_build;
mod cmake_options;
pub mod cuda;
mod finder;
pub mod frameworks;
mod interpreters;
mod known;
mod outside_files;
mod package;
mod pkg_config;
mod plain;
mod python;
mod recipes;
mod search;
mod sources;

pub use cmake::configured_targets;
pub(crate) use cmake_build::CmakeBuild;
pub use cuda::CudaLibrary;
pub(crate) use finder::Finder;
pub use interpreters::{Interpreters, project_environments};
pub(crate) use known::usual_uses;
pub use package::{Package, Recipe, program, run_path};
pub use plain::is_system_prefix;
pub(crate) use python::torch_cuda;
pub(crate) use search::Search;
pub(crate) use sources::{Contents, FETCHED, Sources};

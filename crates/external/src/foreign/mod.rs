//! Builds by other tools: CMake, Make, Meson, pip, uv and torch.
//!
//! [`Needs`] says what a project wants installed, [`Setup`] installs it and makes the environment for the tool's
//! commands, and [`launcher_config`] is what the launchers within those commands do.

mod arch_order;
mod command;
pub mod compilers;
mod environment;
mod generated;
pub mod launcher_config;
mod libraries;
mod makefiles;
mod marks;
mod needs;
mod outdated;
mod python;
mod recipes;
mod run_paths;
mod setup;
mod symbols;
mod torch_lock;
mod wheels;

pub use arch_order::ArchOrder;
pub use command::{Caller, ForeignCommand};
pub use generated::Generated;
pub use libraries::SEPARATE_LIBRARIES;
pub use makefiles::Makefiles;
pub use marks::{BuiltWith, Mark, lock_folder};
pub use needs::Needs;
pub use outdated::{BuildSettings, Outdated, mark_unfinished};
pub use python::{Python, Torch};
pub use recipes::{Recipe, RecipeOptions, Tool, cannot_cross};
pub use run_paths::clean_wheels;
pub use setup::Setup;
pub(crate) use setup::c_and_cxx;
pub use torch_lock::release_dead_locks;
pub use wheels::{BuiltWheels, record_torch};

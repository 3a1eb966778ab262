//! A Python and its torch: how one is found, and all that a build needs to know of it.

mod cross;
mod interpreter;
mod locate;
mod name;
mod torch;
mod torch_wheels;

pub use cross::for_target;
pub use interpreter::{Module, Python, isolating_variables};
pub use locate::{installed, locate};
pub use name::PythonName;
pub use pep440_rs::Version as PythonVersion;
pub use torch::{Torch, TorchAbi, installed_version};
pub use torch_wheels::TorchWheel;

//! Locks and installs toolkits, compilers, libraries and tools under Cubinet's home folder.
//!
//! `resolver` turns a request into files with checksums, by the lock file if it can and otherwise by `registries`.
//! `downloader` fetches and unpacks each file once, and `trees` hard-links a set of them into a folder.

mod classic_layout;
mod cross;
mod downloader;
mod errors;
mod folders;
mod git;
mod home;
pub mod launchers;
mod lock;
mod network;
mod packages;
mod pins;
mod pip_conda_settings;
mod registries;
mod resolver;
mod simple_index;
mod sources;
mod system;
mod toolkit_parts;
mod toolkits;
mod torch_wheel;
mod trees;
mod unpack;
mod wheels;

pub use cross::CrossToolkit;
pub use downloader::Progress;
pub use home::Home;
pub use lock::{LOCK_FILE, Platform, Source};
pub use network::Mirrors;
pub use packages::{HostCompiler, Packages};
pub use pins::{LockMode, Pins};
pub use sources::{Links, SOURCES, SourceEntry, copy_sources, source_entries, source_files};
pub use system::{classic_tree, system_nvcc};
pub use toolkit_parts::{ToolkitPart, WantedPart};
pub use toolkits::{DEFAULT_TOOLKIT, InstalledToolkit, Toolkits};
pub use torch_wheel::PYBIND11_NAME;
pub use wheels::{Release, Wheels};

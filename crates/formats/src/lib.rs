//! Turns a list of files into a wheel, a source package, a conda package, a deb or a tarball.
//!
//! [`relocate()`] first makes the binaries among the [`Files`] fit for another machine. It only reads them, so they may be
//! for any CPU. The writers then give the same bytes for the same files and [`Time`].

mod archive;
mod binary;
mod build_config;
pub mod conda;
pub mod deb;
mod deb_depends;
mod files;
pub mod index;
pub mod libraries;
mod license;
mod loading;
mod manylinux;
mod metadata;
mod pyproject;
mod relocate;
mod requirement;
pub mod symbols;
mod text;
mod version_file;
mod versions;
pub mod wheel;
mod wheel_edits;

pub use archive::{Compression, Time, write_tarball};
pub use binary::{Binary, Destination, Outside, cpu_of, run_path_between};
pub use build_config::{BuildConfig, CacheKeys, Pin, locked_versions, package_name};
pub use deb_depends::DebDepends;
pub use files::{Content, Entry, Files, Link, Origin};
pub use license::license_expression;
pub use loading::{Loading, remove_run_paths};
pub use manylinux::platform_tag;
pub use metadata::{Metadata, python_version};
pub use pyproject::{Located, PYPROJECT, Pyproject};
pub use relocate::{Relocation, relocate};
pub use requirement::Requirement;
pub use version_file::version_in_file;
pub use versions::{Checkout, Tag, debian_version};
pub use wheel_edits::{remove_run_paths_in_wheel, require_torch, retag};

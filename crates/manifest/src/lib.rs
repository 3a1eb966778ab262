//! Reads `cubinet.toml`.
//!
//! Loading checks the whole file against [`schema`], also the parts that this build will not use. The rest is
//! resolved in steps, as facts become known: options, then the toolchain, then dependencies, then targets.

mod check;
mod cuda_signs;
mod dependencies;
pub mod describe;
mod facts;
mod manifest;
mod members;
mod model;
mod node;
mod packaging;
mod profile;
mod reader;
mod schema;
mod sources;
mod targets;

pub use cuda_signs::CUDA_PACKAGES;
pub use facts::{Facts, Options};
pub use globset::GlobMatcher;
pub use manifest::Manifest;
pub use model::*;
pub use node::{At, FILE_NAME};
pub use packaging::{Conda, Deb, Packaging, Pythons, Sdist, Tar, Wheel};
pub use profile::{BaseProfile, Profile};
pub use reader::{check_version, replace_placeholders};
pub use sources::{WILDCARDS, find_sources, matcher};

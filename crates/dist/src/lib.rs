//! From a project to the files in `dist/`.
//!
//! [`Packager::load`] makes a workspace for each variant: each Python with each toolkit and torch for wheels, and one more for debs
//! and tarballs. [`Packager::prepare`] plans them as one graph. Once that has run, [`Prepared::pack`] writes every
//! package in a scratch folder, and copies them out only when all have passed their checks.

mod about;
mod context;
mod editable;
mod format;
mod formats;
mod import_check;
mod index;
mod installers;
mod matrix;
mod packager;
mod packed;
mod prepared;
mod renewal;
mod requirements;
mod torch_axis;
mod trial;
mod type_stubs;
mod variant;
mod wheel_contents;
mod wheels;

pub use context::{PackageOptions, Purpose};
pub use cubinet_formats::{BuildConfig, PYPROJECT};
pub use editable::Editable;
pub use formats::format_names;
pub use index::write_indexes;
pub use installers::{TorchSource, chosen_pyproject, torch_source};
pub use packager::Packager;
pub use packed::{Listed, MatrixRow, Packed};
pub use prepared::Prepared;
pub use renewal::Renewal;

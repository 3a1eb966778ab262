//! The package formats. Each has a file here that defines a [`Format`], and an entry in [`ALL`].

pub mod conda;
pub mod deb;
pub mod sdist;
pub mod tar;
pub mod wheel;

use crate::format::{Format, Input};
use cubinet_manifest::Manifest;

pub const ALL: &[Format] = &[wheel::FORMAT, sdist::FORMAT, conda::FORMAT, deb::FORMAT, tar::FORMAT];

pub fn format_names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|format| format.name)
}

/// Those that the manifest describes. With no section for any, extensions make wheels and all else a tarball.
pub fn described_by(manifest: &Manifest) -> Vec<&'static Format> {
    let named = |format: &Format| manifest.has_section(format.name);
    let has_wheels = named(&wheel::FORMAT) || manifest.has_section("extension") && !ALL.iter().any(named);
    let is_described =
        |format: &&Format| named(format) || has_wheels && matches!(format.input, Input::Wheels | Input::Sources);
    let formats: Vec<_> = ALL.iter().filter(is_described).collect();
    if formats.is_empty() { vec![&tar::FORMAT] } else { formats }
}

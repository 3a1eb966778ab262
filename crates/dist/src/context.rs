//! What all of a project's packages are made with.

use crate::Editable;
use crate::about::{About, at};
use cubinet_base::{Result, Version};
use cubinet_build::contents::Selection;
use cubinet_formats::Time;
use cubinet_manifest::{Facts, Manifest};
use cubinet_toolchain::Session;
use std::path::PathBuf;

pub struct Context<'a> {
    pub session: Session<'a>,
    pub manifest: Manifest,
    /// As far as they are known without a toolchain.
    pub facts: Facts,
    pub about: About,
    pub selection: Selection<'a>,
    pub editable: Option<Editable>,
    pub options: PackageOptions,
    pub time: Time,
    /// For their own sake, or for a package that holds them.
    pub makes_wheels: bool,
    /// The folders of what generates type stubs, if wheels are to get any.
    pub stub_tools: Option<Vec<PathBuf>>,
}

impl<'a> Context<'a> {
    /// The project's files, less those that `pyproject.toml` keeps out of wheels.
    pub fn wheel_selection(&self) -> Result<Selection<'a>> {
        let excluded: Vec<_> = self.about.pyproject.exclude.iter().map(at).collect();
        self.selection.clone().excluding(&self.about.folder, &excluded)
    }

    /// The project's files as they lie, whatever git tracks and the manifest excludes.
    pub fn working_tree(&self) -> Result<Selection<'a>> {
        Ok(Selection::new(self.session, &self.manifest, &self.facts, true)?
            .without_exclusions()
            .without_output(&self.options.out))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Release,
    /// For pip and its kin: one wheel, for their Python and under the name in `pyproject.toml`.
    Install,
    /// The same, as a pointer to the sources and to `build/`.
    Edit,
}

#[derive(Clone, Debug, Default)]
pub struct PackageOptions {
    /// By their names. With none, all that the manifest describes.
    pub formats: Vec<String>,
    pub purpose: Purpose,
    /// In place of the manifest's.
    pub pythons: Vec<String>,
    /// In place of the manifest's.
    pub torches: Vec<Version>,
    /// Whether each package is installed and tested before any is delivered.
    pub test: bool,
    /// The command line's choices, with which a source package is built for that.
    pub build_flags: Vec<String>,
    pub size_limit: Option<u64>,
    pub debug_symbols: bool,
    /// The folder to write to.
    pub out: PathBuf,
    /// Whether uv will install the wheel, and so go by a static `dependencies` in place of the wheel's own list.
    pub uv_installs: bool,
    /// The editable install to bring up to date, if this is no new one.
    pub renews: Option<Editable>,
}

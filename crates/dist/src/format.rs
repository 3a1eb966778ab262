//! What a package format supplies, and what it is given.

use crate::context::Context;
use crate::variant::Variant;
use crate::wheels::PlannedWheel;
use crate::{Listed, Packed};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, Result};
use cubinet_manifest::{Facts, Manifest};
use std::path::Path;

pub struct Format {
    /// For `--format`, and of its section in the manifest.
    pub name: &'static str,
    pub input: Input,
    pub holds_wheels: fn(&Manifest, &Facts) -> Result<bool>,
    /// The files that must be built for it, besides those of wheels. Refuses all that can be refused without a build.
    pub goals: fn(&Staged) -> Result<Vec<Utf8PathBuf>>,
    pub list: fn(&Staged) -> Result<Vec<Listed>>,
    /// Writes its packages in an empty folder. It is given the finished wheels.
    pub pack: fn(&Staged, &[Packed], &Path) -> Result<Vec<Packed>>,
}

/// What a format is made from.
#[derive(Clone, Copy)]
pub enum Input {
    Wheels,
    /// What `install` would write.
    Prefix,
    /// Wheels, a prefix or both. The function says whether it takes a prefix.
    Either(fn(&Manifest, &Facts) -> Result<bool>),
    Sources,
}

impl Format {
    pub fn is_of_sources(&self) -> bool {
        matches!(self.input, Input::Sources)
    }

    pub fn needs_prefix(&self, manifest: &Manifest, facts: &Facts) -> Result<bool> {
        match self.input {
            Input::Prefix => Ok(true),
            Input::Either(needs_prefix) => needs_prefix(manifest, facts),
            Input::Wheels | Input::Sources => Ok(false),
        }
    }
}

/// The planned builds of all packages.
pub struct Staged<'a> {
    pub context: &'a Context<'a>,
    pub wheels: Vec<PlannedWheel<'a>>,
    pub prefix: Option<Variant<'a>>,
}

impl<'a> Staged<'a> {
    /// For a format that is made from [`Input::Prefix`].
    pub fn prefix(&self) -> Result<&Variant<'a>> {
        self.prefix.as_ref().ok_or_else(|| Diagnostic::failure("no installation was planned"))
    }
}

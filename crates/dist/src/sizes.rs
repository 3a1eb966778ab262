//! How large a package is, and how much of it each GPU architecture takes.

use crate::{Format, Packager};
use cubinet_base::{Diagnostic, IoContext, Result, paths, size};
use cubinet_build::code_size::{SHRINKING, code_in, table};
use cubinet_formats::{Binary, Files};
use cubinet_inspect::CodeSize;
use cubinet_manifest::At;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Packed {
    pub format: Format,
    pub path: PathBuf,
    pub size: u64,
    /// As it lies in the files, before the package compresses them.
    pub code: Vec<CodeSize>,
}

/// The GPU code in a package's files.
pub fn code_of(files: &Files, binaries: &[Binary]) -> Vec<CodeSize> {
    let may_have_code = |place: &str| {
        place.ends_with(".a") || place.ends_with(".whl") || binaries.iter().any(|binary| binary.place == place)
    };
    code_in(files.iter().filter(|(place, _)| may_have_code(place)).filter_map(|(_, entry)| entry.path()))
}

impl Packed {
    pub(crate) fn of(format: Format, path: PathBuf, code: Vec<CodeSize>) -> Result<Self> {
        Ok(Self { format, size: path.metadata().cannot("read", &path)?.len(), path, code })
    }

    /// The command line's limit replaces the manifest's.
    pub(crate) fn within(self, packager: &Packager, limit: Option<&At<u64>>) -> Result<Self> {
        let (given, limit) = (packager.order.size_limit, limit.filter(|_| packager.order.size_limit.is_none()));
        let Some(most) = given.or(limit.map(|limit| limit.value)).filter(|most| self.size > *most) else {
            return Ok(self);
        };
        let (name, sizes) = (paths::name(&self.path), [self.size, self.size - most, most].map(size::show));
        let mut message = format!("{name} is {}, which is {} over the limit of {}", sizes[0], sizes[1], sizes[2]);
        if !self.code.is_empty() {
            message += &format!("; its GPU code, unpacked:{}", table(&self.code));
        }
        let general = "raise the limit, or leave files out";
        Err(Diagnostic::failure(message).at(limit.map(|limit| &limit.place)).help(if self.code.is_empty() {
            general
        } else {
            SHRINKING
        }))
    }
}

//! A package as it is reported: its files, its size, and how much of that each GPU architecture takes.

use crate::context::Context;
use cubinet_base::{Diagnostic, IoContext, Result, paths, size};
use cubinet_build::code_size::{SHRINKING, code_in, table};
use cubinet_formats::{Binary, Files};
use cubinet_inspect::CodeSize;
use cubinet_manifest::At;
use cubinet_project::Workspace;
use std::path::{Path, PathBuf};

/// What a package would hold, as far as that is known without a build.
pub struct Listed {
    pub format: &'static str,
    /// How its file's name starts.
    pub name: String,
    /// Sorted paths. In a tarball and a source package they start below the top folder.
    pub files: Vec<String>,
}

/// One wheel of the matrix, before it is built.
#[derive(serde::Serialize)]
pub struct MatrixRow {
    /// How its file's name starts.
    pub name: String,
    pub cuda: Option<String>,
    pub torch: Option<String>,
    pub python: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Packed {
    pub format: &'static str,
    pub path: PathBuf,
    pub size: u64,
    /// As it lies in the files, before the package compresses them.
    pub code: Vec<CodeSize>,
    /// The name of the variant that it is built from, unless it holds only sources or debug symbols.
    pub(crate) variant: Option<String>,
    pub(crate) binaries: Vec<Binary>,
}

pub fn new_folder(parent: &Path, name: &str) -> Result<PathBuf> {
    let folder = parent.join(name);
    std::fs::create_dir(&folder).cannot("create", &folder).map(|()| folder)
}

/// The GPU code in a package's files.
pub fn code_of(files: &Files, binaries: &[Binary]) -> Vec<CodeSize> {
    let may_have_code = |place: &str| {
        place.ends_with(".a") || place.ends_with(".whl") || binaries.iter().any(|binary| binary.place == place)
    };
    code_in(files.iter().filter(|(place, _)| may_have_code(place)).filter_map(|(_, entry)| entry.path()))
}

impl Packed {
    pub(crate) fn of(format: &'static str, path: PathBuf, code: Vec<CodeSize>) -> Result<Self> {
        let size = path.metadata().cannot("read", &path)?.len();
        Ok(Self { format, size, path, code, variant: None, binaries: Vec::new() })
    }

    pub(crate) fn made_of<'b>(self, workspace: &Workspace, binaries: impl IntoIterator<Item = &'b Binary>) -> Self {
        Self { variant: workspace.variant.clone(), binaries: binaries.into_iter().cloned().collect(), ..self }
    }

    /// The command line's limit replaces the manifest's.
    pub(crate) fn within(self, context: &Context, limit: Option<&At<u64>>) -> Result<Self> {
        let (most, place) = match (context.options.size_limit, limit) {
            (Some(given), _) => (given, None),
            (None, Some(limit)) => (limit.value, Some(&limit.place)),
            (None, None) => return Ok(self),
        };
        if self.size <= most {
            return Ok(self);
        }
        let (name, sizes) = (paths::name(&self.path), [self.size, self.size - most, most].map(size::show));
        let mut message = format!("{name} is {}, which is {} over the limit of {}", sizes[0], sizes[1], sizes[2]);
        if !self.code.is_empty() {
            message += &format!("; its GPU code, unpacked:{}", table(&self.code));
        }
        let help = if self.code.is_empty() { "raise the limit, or leave files out" } else { SHRINKING };
        Err(Diagnostic::failure(message).at(place).help(help))
    }
}

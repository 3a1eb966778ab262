//! What the sources of a workspace can include.
//!
//! In a matrix of wheels, a source that reaches no header of torch or Python is compiled without their folders. Its
//! command is then the same for every torch and Python, and runs once.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub struct Reach {
    /// For a source's absolute path, the folders of packages in which it finds no header.
    pub(crate) unused: HashMap<PathBuf, Vec<String>>,
    /// All names that any source reaches. `None` if they are not known.
    pub(crate) names: Option<HashSet<String>>,
}

impl Reach {
    pub fn unused_folders(&self, source: &Path) -> &[String] {
        self.unused.get(source).map_or(&[], Vec::as_slice)
    }

    /// Whether some source may include a header whose name starts so.
    pub(crate) fn may_include(&self, start: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.iter().any(|name| name.starts_with(start)))
    }
}

//! The folders of Cubinet's home that hold what it installs. Their files are hard links, and nobody edits them.

use std::path::Path;

pub const TOOLKITS: &str = "toolkits";
pub const PACKAGES: &str = "packages";

pub fn holds(home: &Path, path: &Path) -> bool {
    path.strip_prefix(home).is_ok_and(|rest| rest.starts_with(TOOLKITS) || rest.starts_with(PACKAGES))
}

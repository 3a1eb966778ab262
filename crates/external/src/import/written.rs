//! Files that CMake writes among the sources, and that a fresh clone would lack.

use super::places::HEADER_ENDINGS;
use cubinet_base::{paths, unique};
use cubinet_engine::answer_of;
use std::path::Path;
use std::time::SystemTime;

/// Those written since `start`, and the headers that git ignores: `configure_file` leaves alone what an earlier run has made.
pub fn among_sources(root: &Path, start: SystemTime) -> Vec<String> {
    let is_searched = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || entry.file_name() != ".git" && !entry.path().join("CMakeCache.txt").exists()
    };
    let is_new = |entry: &walkdir::DirEntry| {
        entry.file_type().is_file() && entry.metadata().is_ok_and(|it| it.modified().is_ok_and(|time| time > start))
    };
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_searched).flatten();
    let new = entries.filter(is_new).map(|entry| paths::text(paths::relative(root, entry.path())));
    let mut git = std::process::Command::new("git");
    git.current_dir(root).args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
    let ignored = answer_of(&mut git).unwrap_or_default();
    let headers = ignored.split('\0').filter(|name| HEADER_ENDINGS.iter().any(|ending| name.ends_with(ending)));
    unique(new.chain(headers.map(str::to_owned)))
}

//! The files that sources name with `#include`, whatever conditions they stand under.

use cubinet_base::paths;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn read(file: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

/// Each directive, less its `#`.
fn directives(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.trim_start().strip_prefix('#'))
}

fn included_names(text: &str) -> impl Iterator<Item = &str> {
    directives(text).filter_map(|directive| {
        let rest = directive.trim_start().strip_prefix("include")?.trim_start().strip_prefix(['"', '<'])?;
        Some(rest.split_once(['"', '>'])?.0)
    })
}

/// Tells a header with no ending, as Eigen has them, from a script or a makefile.
pub fn has_directives(file: &Path) -> bool {
    let starts = ["include <", "include \"", "pragma ", "define ", "ifndef "];
    directives(&read(file)).any(|directive| starts.iter().any(|start| directive.starts_with(start)))
}

/// The files below `top` that `start` include, directly or not. They are looked for beside each file, and in `folders`.
pub fn reached(start: impl Iterator<Item = PathBuf>, folders: &[PathBuf], top: &Path) -> BTreeSet<PathBuf> {
    let (mut open, mut found): (Vec<PathBuf>, _) = (start.collect(), BTreeSet::new());
    let mut seen: BTreeSet<PathBuf> = open.iter().cloned().collect();
    while let Some(file) = open.pop() {
        for name in included_names(&read(&file)) {
            for folder in file.parent().into_iter().chain(folders.iter().map(PathBuf::as_path)) {
                let header = paths::tidy(&folder.join(name));
                if header.starts_with(top) && header.is_file() && seen.insert(header.clone()) {
                    found.insert(header.clone());
                    open.push(header);
                }
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_directives() {
        let sample = "\u{feff}#include <a/b.h>\r\n  # include\"c d.inl\" // \"e\"\n#include MACRO\n// #include <f>\n";
        assert_eq!(included_names(sample).collect::<Vec<_>>(), ["a/b.h", "c d.inl"]);
        cubinet_fuzz::text(&[sample], |text| {
            included_names(text).inspect(|name| assert!(!name.contains('\n'))).count() == 2
        });
    }
}

//! Checks that `exclude` leaves out something, and nothing that a build needs.

use super::Selection;
use super::walk::is_of_tool;
use cubinet_base::{Result, paths};
use cubinet_manifest::{At, Facts};
use std::path::{Path, PathBuf};

impl Selection<'_> {
    /// The pattern that keeps it out.
    pub(super) fn exclusion_of(&self, path: &Path) -> Option<&At<String>> {
        if self.included.contains(path) {
            return None;
        }
        let inner = paths::relative(&self.root, path);
        let mut above = inner.ancestors().filter(|above| *above != Path::new(""));
        above.find_map(|above| self.excluded.iter().find(|(_, glob)| glob.is_match(above))).map(|(pattern, _)| pattern)
    }

    /// A misspelt pattern lets through what was to stay private.
    pub fn warn_of_idle_exclusions(&self) {
        // What they matched is no longer in an unpacked source package.
        if cubinet_project::stored::version(&self.root).is_some() {
            return;
        }
        let mut idle: Vec<_> = self.excluded.iter().collect();
        let mut entries = walkdir::WalkDir::new(&self.root).min_depth(1).into_iter();
        while !idle.is_empty()
            && let Some(entry) = entries.next()
        {
            let Ok(entry) = entry else { continue };
            let (path, inner) = (entry.path(), paths::relative(&self.root, entry.path()));
            idle.retain(|(_, glob)| !glob.is_match(&inner));
            if entry.file_type().is_dir()
                && (entry.file_name() == ".git"
                    || path.join(".cubinet").exists() && inner.starts_with("build")
                    || is_of_tool(path))
            {
                entries.skip_current_dir();
            }
        }
        for (pattern, _) in idle {
            let warning = pattern.error(format!("`{}` matches nothing, so it excludes nothing", pattern.value));
            self.session.observer.warn(&warning.help("correct it; for a name in any folder, start it with `**/`"));
        }
    }

    /// For a source package. `named` are the files that `pyproject.toml` needs.
    pub fn refuse_excluded_inputs(&self, facts: &Facts, named: &[PathBuf]) -> Result<()> {
        if self.excluded.is_empty() {
            return Ok(());
        }
        let needed = self.needed_inputs(facts)?;
        for file in needed.iter().chain(named).filter(|file| file.starts_with(&self.root)) {
            if let Some(pattern) = self.exclusion_of(file) {
                let name = paths::relative(&self.root, file);
                let cause = format!("this leaves out {}, which a build from the source package needs", name.display());
                return Err(pattern
                    .error(cause)
                    .help("narrow the pattern, or list that file in `include` under [sdist]"));
            }
        }
        Ok(())
    }
}

//! What can be told from the text of a project's makefiles, without running them.

use cubinet_base::{Digest, Hasher, paths, variable};
use cubinet_project::MAKEFILES;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Variables that differ from one terminal to the next, and choose nothing.
const OF_THE_SHELL: [&str; 7] = ["LD_LIBRARY_PATH", "OLDPWD", "PATH", "PWD", "SHELL", "TERM", "TMPDIR"];

/// Limits of the search for the makefiles of subfolders.
const DEEPEST: usize = 4;
const MOST_ENTRIES: usize = 20_000;

/// Variables in the name of an included file are expanded this often.
const MOST_EXPANSIONS: usize = 16;

/// Each text with the folder that make reads it in.
#[derive(Default)]
pub struct Makefiles(Vec<(PathBuf, String)>);

pub(super) fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The name and the value in a line or argument such as `CC := gcc`.
pub(crate) fn assignment(line: &str) -> Option<(&str, &str)> {
    let (left, value) = line.split('#').next()?.split_once('=')?;
    Some((left.trim_end_matches([':', '?']).split_whitespace().last()?, value.trim()))
}

/// With the variables that have a plain value replaced. A function, as in `$(shell pwd)`, is taken for the folder.
fn expanded(text: &str, values: &BTreeMap<String, String>) -> String {
    let mut text = text.replace('{', "(").replace('}', ")");
    for _ in 0..MOST_EXPANSIONS {
        let Some((before, rest)) = text.rsplit_once("$(") else { break };
        let Some((inner, after)) = rest.split_once(')') else { break };
        let value = match inner.split_once(' ') {
            Some(("wildcard" | "abspath" | "realpath", argument)) => Some(argument.to_owned()),
            None if !inner.is_empty() && inner.chars().all(is_in_name) => {
                values.get(inner).cloned().or(variable(inner))
            }
            _ => None,
        };
        text = format!("{before}{}{after}", value.as_deref().unwrap_or("."));
    }
    text
}

impl Makefiles {
    /// Those in `top` and the folders below it, and the files that they include. None unless `top` has one.
    pub fn read(top: &Path) -> Self {
        if !MAKEFILES.iter().any(|name| top.join(name).is_file()) {
            return Self::default();
        }
        let is_searched = |entry: &walkdir::DirEntry| {
            let is_cmakes = entry.file_type().is_dir() && entry.path().join("CMakeCache.txt").exists();
            entry.depth() == 0 || !is_cmakes && !paths::name(entry.path()).starts_with('.')
        };
        let is_makefile = |path: &PathBuf| {
            let name = paths::name(path);
            MAKEFILES.contains(&name.as_str()) || name.ends_with(".mk")
        };
        let below = walkdir::WalkDir::new(top).max_depth(DEEPEST).into_iter().filter_entry(is_searched);
        let below = below.flatten().take(MOST_ENTRIES).map(walkdir::DirEntry::into_path).filter(is_makefile);
        let files = below.chain(MAKEFILES.map(|name| top.join(name)));
        let mut waiting: Vec<_> = files.map(|file| (file.parent().unwrap_or(top).to_owned(), file)).collect();

        let (mut seen, mut values, mut texts) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
        while let Some((folder, file)) = waiting.pop() {
            if !file.is_file() || !file.canonicalize().is_ok_and(|real| seen.insert(real)) {
                continue;
            }
            let bytes = std::fs::read(&file).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes).replace(['\u{feff}', '\r'], "").replace("\\\n", " ");
            for line in text.lines() {
                if let Some(("include" | "-include" | "sinclude", names)) = line.trim().split_once([' ', '\t']) {
                    let names = expanded(names, &values);
                    // A list of headers reads no variable.
                    let names = names.split_whitespace().filter(|name| !name.ends_with(".d"));
                    waiting.extend(names.map(|name| (folder.clone(), folder.join(name))));
                } else if let Some((name, value)) = assignment(line) {
                    values.insert(name.to_owned(), value.to_owned());
                }
            }
            texts.push((folder, text));
        }
        Self(texts)
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(_, text)| text.lines())
    }

    /// Those that a make in `folder` reads itself.
    pub(crate) fn lines_read_in<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == folder).flat_map(|(_, text)| text.lines())
    }

    /// Stands for what they would read from the environment.
    pub fn variables(&self) -> Digest {
        let references = self.lines().flat_map(|line| line.split('$').skip(1));
        let used = references.filter_map(|rest| rest.strip_prefix(['(', '{'])?.split(|c| !is_in_name(c)).next());
        let tested = self.lines().filter_map(|line| {
            let line = line.trim();
            line.strip_prefix("ifdef ").or(line.strip_prefix("ifndef ")).map(str::trim)
        });
        let is_name = |name: &&str| !name.is_empty() && name.chars().all(is_in_name);
        let is_option = |name: &&str| is_name(name) && !name.starts_with("MAKE") && !OF_THE_SHELL.contains(name);
        let names: BTreeSet<&str> = used.chain(tested).filter(is_option).collect();
        let set = names.into_iter().filter_map(|name| Some(format!("{name}={}", variable(name)?)));
        Hasher::new("variables of a makefile").list(set).finish()
    }

    /// The targets of rules with a recipe and no prerequisites, which make runs only for a file that is missing.
    pub(crate) fn made_once(&self) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::new();
        for (folder, text) in &self.0 {
            let assignments = text.lines().filter_map(assignment);
            let values = assignments.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            for (line, next) in text.lines().zip(text.lines().skip(1).chain([""])) {
                let Some((targets, rest)) = line.split_once(':') else { continue };
                let has_recipe = rest.contains(';') || next.starts_with('\t');
                let prerequisites = rest.split([';', '|', '#']).next().unwrap_or_default();
                if has_recipe && prerequisites.trim().is_empty() && !line.starts_with(['\t', '#']) {
                    let targets = expanded(targets, &values);
                    files.extend(targets.split_whitespace().map(|name| paths::tidy(&folder.join(name))));
                }
            }
        }
        files
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_rules_and_names_of_included_files() {
        cubinet_fuzz::text(&["OUT := gen\n${OUT}/a.h: | gen\n\techo $(V) > $@\nb.h: a.in\n\tcp $< $@\n"], |text| {
            Makefiles(vec![("/nowhere".into(), text.to_owned())]).made_once() == ["/nowhere/gen/a.h".into()].into()
        });
    }
}

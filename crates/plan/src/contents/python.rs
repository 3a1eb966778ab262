//! Finds a project's Python packages.

use super::Selection;
use crate::{Plan, Workspace};
use cubinet_base::{Result, paths};
use cubinet_manifest::At;
use cubinet_package::{Metadata, PYPROJECT};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Where a project may keep its Python packages.
const USUAL_FOLDERS: [&str; 3] = ["python", "src", ""];

/// Packages and modules that serve a project's developers, and would clash with other projects' once installed.
const NOT_INSTALLED: [&str; 24] = [
    "bench",
    "benches",
    "benchmark",
    "benchmarks",
    "bin",
    "build",
    "ci",
    "conftest",
    "cubinet_backend",
    "demos",
    "doc",
    "docs",
    "example",
    "examples",
    "external",
    "noxfile",
    "samples",
    "scripts",
    "setup",
    "test",
    "testing",
    "tests",
    "third_party",
    "tools",
];

#[derive(Default)]
pub struct PythonFiles {
    /// The folder that they are imported from.
    pub top: Option<PathBuf>,
    /// Each file's path from there, and its own.
    pub modules: Vec<(String, String)>,
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py" || ending == "pyi")
}

fn is_package(folder: &Path) -> bool {
    folder.join("__init__.py").is_file() || folder.join("__init__.pyi").is_file()
}

fn is_installed(name: &str) -> bool {
    !NOT_INSTALLED.contains(&name) && !name.starts_with("test_")
}

/// The package or the module, with its stub, that `name` stands for in `top`.
fn named_in(top: &Path, name: &str) -> Vec<PathBuf> {
    let has_python =
        |path: &PathBuf| walkdir::WalkDir::new(path).into_iter().flatten().any(|file| is_python(file.path()));
    ["", ".py", ".pyi"].map(|ending| top.join(format!("{name}{ending}"))).into_iter().filter(has_python).collect()
}

/// The first part of each name that a module imports.
fn imported_names(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for statement in text.trim_start_matches('\u{feff}').split(['\n', ';']) {
        let listed = match statement.trim_start().split_once(' ') {
            Some(("import", rest)) => rest.split('#').next().unwrap_or(rest),
            Some(("from", rest)) => rest.split_once(" import").map_or("", |(module, _)| module),
            _ => continue,
        };
        names.extend(listed.split(',').filter_map(|name| name.trim().split(['.', ' ']).next()));
    }
    names.retain(|name| !name.is_empty());
    names
}

impl PythonFiles {
    /// `named` is `python-source`, `about` the folder of `pyproject.toml`, and `metadata` what that file says.
    pub fn find(
        selection: &Selection,
        workspace: &Workspace,
        named: Option<&At<String>>,
        about: &Path,
        metadata: &Metadata,
    ) -> Result<Self> {
        let root = &workspace.layout.root;
        let targets = metadata.entry_points.values().flat_map(BTreeMap::values).map(String::as_str);
        let modules = workspace.extensions().map(|(unit, _)| unit.name()).chain(targets);
        let firsts = modules.filter_map(|name| name.split(['.', ':']).next()).map(|name| name.trim().to_owned());
        let names = crate::unique(firsts.chain([Metadata::escaped(&metadata.name)]));
        let top = match named {
            Some(name) => PathBuf::from(Plan::folders(root, std::slice::from_ref(name))?.remove(0)),
            None => {
                let usual =
                    [about, root].map(|start| USUAL_FOLDERS.map(|name| paths::tidy(&start.join(name)))).concat();
                let has_named = |top: &&PathBuf| names.iter().any(|name| !named_in(top, name).is_empty());
                let has_any = |top: &&PathBuf| {
                    let mut entries = std::fs::read_dir(top).into_iter().flatten().flatten().map(|entry| entry.path());
                    entries.any(|path| is_package(&path) && is_installed(&paths::name(&path)))
                };
                let Some(top) = usual.iter().find(has_named).or_else(|| usual.iter().find(has_any)) else {
                    return Ok(Self::default());
                };
                top.clone()
            }
        };
        let mut files = match named.is_some() && top != *root && !top.join(PYPROJECT).exists() {
            true => selection.files_in(&top)?,
            false => discover(selection, &top, &names)?,
        };
        let sources = workspace.own_units().flat_map(|(_, unit)| &unit.sources);
        let compiled: BTreeSet<PathBuf> = sources.map(|source| root.join(&source.value)).collect();
        files.retain(|file| {
            // These tell git what to do, and no more.
            let is_for_git = [".gitignore", ".gitattributes"].contains(&paths::name(file).as_str());
            !is_for_git && !compiled.contains(file) || selection.included.contains(file)
        });
        let modules = files.iter().map(|file| (paths::text(paths::relative(&top, file)), paths::text(file)));
        Ok(Self { modules: modules.collect(), top: Some(top) })
    }

    /// A file that an earlier build has left under the name of the extension `module`.
    pub fn twin_of(&self, module: &str) -> Option<&String> {
        let start = format!("{}.", module.replace('.', "/"));
        let is_twin = |place: &str| place.starts_with(&start) && place.ends_with(".so");
        self.modules.iter().find(|(place, _)| is_twin(place)).map(|(_, file)| file)
    }
}

/// The files of the packages `names` in `top`, of the other packages there, and of the modules that any of them import.
fn discover(selection: &Selection, top: &Path, names: &[String]) -> Result<Vec<PathBuf>> {
    let mut files = BTreeSet::new();
    for path in names.iter().flat_map(|name| named_in(top, name)).filter(|path| !selection.excludes(path)) {
        files.extend(if path.is_dir() { selection.files_in(&path)? } else { vec![path] });
    }
    let first_part = |file: &Path| paths::text(paths::relative(top, file).iter().next().unwrap_or_default());
    let name_of = |file: &Path| {
        let first = first_part(file);
        first.strip_suffix(".py").or(first.strip_suffix(".pyi")).unwrap_or(&first).to_owned()
    };
    let mut listing = selection.list(top)?;
    let mut others: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    for file in listing.files.iter().chain(&listing.untracked) {
        others.entry(name_of(file)).or_default().push(file.clone());
    }
    others
        .retain(|name, files| is_installed(name) && !names.contains(name) && files.iter().any(|file| is_python(file)));
    let mut taken: BTreeSet<String> = others.keys().filter(|name| is_package(&top.join(name))).cloned().collect();
    let mut open: Vec<&PathBuf> = files.iter().chain(taken.iter().flat_map(|name| &others[name])).collect();
    while let Some(file) = open.pop() {
        if !is_python(file) {
            continue;
        }
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
        for (name, more) in imported_names(&text).into_iter().filter_map(|name| others.get_key_value(name)) {
            if taken.insert(name.clone()) {
                open.extend(more);
            }
        }
    }
    listing.retain(|file| taken.contains(&name_of(file)));
    listing.stray_links.retain(|link| taken.contains(&name_of(link)));
    files.extend(selection.conclude(listing));
    Ok(files.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_imports() {
        let sample =
            "import a.b as c, d  # e, f\r\nif x:\n    from g.h import i; import j\nfrom . import k\nimportant l\n";
        assert_eq!(imported_names(sample), ["a", "d", "g", "j"]);
        cubinet_fuzz::text(&[sample], |text| {
            imported_names(text).iter().inspect(|name| assert!(!name.contains(['.', ' ']))).count() == 4
        });
    }
}

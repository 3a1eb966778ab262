//! What `pyproject.toml` says about building: where it lies, the versions that it asks for, and what uv watches.
//!
//! An ordinary build reads this too, so nothing is refused here. [`Pyproject`](crate::Pyproject) checks the file.

use crate::{PYPROJECT, Requirement};
use cubinet_base::{OrLog, paths};
use itertools::Itertools;
use pep440_rs::{Operator, Version, VersionSpecifier};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

#[derive(Clone, Debug, Default)]
pub struct BuildConfig {
    /// The folder of the file.
    pub folder: PathBuf,
    table: Table,
}

/// The versions of one package that a project allows.
#[derive(Clone, Debug, Default)]
pub struct Pin(Vec<VersionSpecifier>);

/// `tool.uv.cache-keys`: uv builds the project again only when one of these changes.
#[derive(Clone, Debug, Default)]
pub struct CacheKeys {
    /// Globs, from the file's folder.
    pub files: Vec<String>,
    pub has_commit_and_tags: bool,
}

/// The name that a requirement starts with, as PyPI compares names.
pub fn package_name(requirement: &str) -> String {
    let is_in_name = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    requirement.trim().chars().take_while(is_in_name).collect::<String>().to_lowercase().replace(['_', '.'], "-")
}

fn read_table(path: &Path) -> Table {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.trim_start_matches('\u{feff}').parse::<Table>().or_log("read a TOML file").unwrap_or_default()
}

impl BuildConfig {
    pub fn read(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), table: read_table(&folder.join(PYPROJECT)) }
    }

    /// The file of the project in `root`: the one there or that it names, or else the only one a folder or two below
    /// that has Cubinet's back end.
    pub fn find(root: &Path) -> Self {
        let top = Self::read(root);
        if let Some(named) = top.text(&["tool", "cubinet", "pyproject"]) {
            return Self::read(paths::tidy(&root.join(named)).parent().unwrap_or(root));
        }
        if top.table.contains_key("project") || top.table.contains_key("build-system") {
            return top;
        }
        let below = |folder: &Path| -> Vec<PathBuf> {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            // Every build comes here, and the listing already tells most files from folders.
            let entries =
                entries.filter(|entry| !entry.file_type().is_ok_and(|kind| kind.is_file())).map(|entry| entry.path());
            let is_own = |path: &PathBuf| !paths::name(path).starts_with('.') && !path.join("cubinet.toml").exists();
            entries.filter(|path| path.is_dir()).filter(is_own).collect()
        };
        let mut folders = below(root);
        folders.extend(folders.iter().flat_map(|folder| below(folder)).collect::<Vec<_>>());
        folders.iter().map(|folder| Self::read(folder)).filter(Self::is_for_cubinet).exactly_one().unwrap_or(top)
    }

    fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys[1..].iter().try_fold(self.table.get(keys[0])?, |value, key| value.get(key))
    }

    fn text(&self, keys: &[&str]) -> Option<&str> {
        self.get(keys)?.as_str()
    }

    fn texts(&self, keys: &[&str]) -> impl Iterator<Item = &str> + use<'_> {
        self.get(keys).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    /// Empty if the file names none.
    pub fn backend(&self) -> &str {
        self.text(&["build-system", "build-backend"]).unwrap_or_default()
    }

    /// Whether the project's CMake files are there for its back end.
    pub fn wraps_cmake(&self) -> bool {
        self.backend().starts_with("scikit_build_core")
    }

    /// The names of the packages in `build-system.requires`.
    pub fn build_requirements(&self) -> impl Iterator<Item = String> {
        self.texts(&["build-system", "requires"]).map(package_name)
    }

    pub fn is_for_cubinet(&self) -> bool {
        self.backend().starts_with("cubinet")
    }

    pub fn version(&self) -> Option<&str> {
        self.text(&["project", "version"])
    }

    /// The files of a back end that the project has a copy of.
    pub fn backend_files(&self) -> Vec<PathBuf> {
        let name = self.backend();
        let files =
            self.texts(&["build-system", "backend-path"]).map(|path| self.folder.join(path).join(format!("{name}.py")));
        files.map(|file| paths::tidy(&file)).filter(|file| file.is_file()).collect()
    }

    /// What `build-system.requires` allows of a package, for this version of Python.
    pub fn build_pin(&self, name: &str, python: &Version) -> Pin {
        Pin::of(self.texts(&["build-system", "requires"]), name, python)
    }

    /// The same, for a package that must also suit `dependencies`, as the build ties the wheel to its version.
    pub fn run_time_pin(&self, name: &str, python: &Version) -> Pin {
        Pin::of(self.texts(&["build-system", "requires"]).chain(self.texts(&["project", "dependencies"])), name, python)
    }

    /// `None` if uv is told to build the project in every run.
    pub fn cache_keys(&self) -> Option<CacheKeys> {
        let name = self.text(&["project", "name"]);
        if self.texts(&["tool", "uv", "reinstall-package"]).any(|listed| Some(listed) == name) {
            return None;
        }
        let Some(keys) = self.get(&["tool", "uv", "cache-keys"]).and_then(Value::as_array) else {
            return Some(CacheKeys { files: vec![PYPROJECT.to_owned()], has_commit_and_tags: false });
        };
        let files = keys.iter().filter_map(|key| key.get("file").unwrap_or(key).as_str());
        let has =
            |part: &str| keys.iter().any(|key| key.get("git").and_then(|git| git.get(part)?.as_bool()) == Some(true));
        Some(CacheKeys { files: files.map(str::to_owned).collect(), has_commit_and_tags: has("commit") && has("tags") })
    }

    /// A file for the top of a source package, which leads installers to this one, in the folder `inner` there.
    pub fn forwarding_file(&self, inner: &Path) -> String {
        let mut system = self.get(&["build-system"]).and_then(Value::as_table).cloned().unwrap_or_default();
        system.entry("requires").or_insert_with(|| vec!["cubinet"].into());
        system.entry("build-backend").or_insert_with(|| "cubinet".into());
        if system.contains_key("backend-path") {
            let moved =
                self.texts(&["build-system", "backend-path"]).map(|path| paths::text(paths::tidy(&inner.join(path))));
            system.insert("backend-path".to_owned(), moved.collect::<Vec<_>>().into());
        }
        let named = Value::from(paths::text(inner.join(PYPROJECT)));
        format!("[build-system]\n{system}\n[tool.cubinet]\npyproject = {named}\n")
    }
}

/// The versions of a package in a `uv.lock`. There are several if it differs by platform or extra.
pub fn locked_versions(lock_file: &Path, name: &str) -> Vec<String> {
    let lock = read_table(lock_file);
    let packages = lock.get("package").and_then(Value::as_array).into_iter().flatten();
    let named = packages.filter(|package| package.get("name").and_then(Value::as_str) == Some(name));
    named.filter_map(|package| Some(package.get("version")?.as_str()?.to_owned())).collect()
}

impl Pin {
    fn of<'a>(texts: impl Iterator<Item = &'a str>, name: &str, python: &Version) -> Self {
        let requirements = texts.filter_map(|text| Requirement::parse(text).or_log("read a requirement"));
        let own = requirements.filter(|one| one.is_for(name) && one.applies_to(python, std::env::consts::ARCH));
        Self(own.flat_map(|one| one.bounds().to_vec()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allows(&self, version: &str) -> bool {
        self.is_empty()
            || version.parse::<Version>().is_ok_and(|version| self.0.iter().all(|bound| bound.contains(&version)))
    }

    /// The package with these bounds, as conda writes them.
    pub fn conda_spec(&self, name: &str) -> String {
        let bounds = self.0.iter().map(|bound| match bound.operator() {
            Operator::EqualStar => format!("{}.*", bound.version()),
            Operator::ExactEqual => format!("=={}", bound.version()),
            _ => bound.to_string(),
        });
        format!("{name} {}", bounds.format(",")).trim_end().to_owned()
    }
}

impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.iter().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"[build-system]
requires = ["PyBind11[global] ~=2.13", "cython==3.0.*; python_version < '3.13'", "torch>=2.6"]
[project]
dependencies = ["torch<2.9", "pybind11>4"]
"#;

    fn config(text: &str) -> BuildConfig {
        BuildConfig { folder: PathBuf::new(), table: text.parse().unwrap_or_default() }
    }

    #[test]
    fn pins_follow_names_and_markers() {
        let config = config(SAMPLE);
        let spec = |name: &str, python: &str| config.build_pin(name, &python.parse().unwrap()).conda_spec(name);
        assert_eq!(spec("pybind11", "3.12.1"), "pybind11 ~=2.13");
        assert_eq!([spec("cython", "3.12.1"), spec("cython", "3.13.0")], ["cython 3.0.*", "cython"]);
        let torch = config.run_time_pin("torch", &Version::new([3, 12, 1]));
        assert_eq!(
            ["2.5.1", "2.8.0+cu126", "2.9.0", ""].map(|version| torch.allows(version)),
            [false, true, false, false]
        );
    }

    #[test]
    fn fuzz_build_systems() {
        cubinet_fuzz::text(&[SAMPLE], |text| {
            let config = config(text);
            assert!(config.forwarding_file("a \"b\"".as_ref()).parse::<Table>().is_ok());
            !config.run_time_pin("torch", &Version::new([3, 12, 1])).is_empty()
        });
    }

    #[test]
    fn fuzz_the_build_system() {
        cubinet_fuzz::text(&["[build-system]\nrequires = ['Torch>=2', 'a_b']\nbuild-backend = 'c'\n"], |text| {
            let config = BuildConfig { table: text.parse().unwrap_or_default(), ..BuildConfig::default() };
            config.build_requirements().inspect(|name| assert_eq!(package_name(name), *name)).count() == 2
        });
    }
}

//! The Python that a command builds for, its torch, and a project's build back end. Nothing is imported to learn them.

use cubinet_base::{Diagnostic, IoContext, Result, Version, paths};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Python {
    pub program: PathBuf,
    /// The version of each installed package.
    pub packages: BTreeMap<String, String>,
    pub torch: Option<Torch>,
}

#[derive(Clone, Debug)]
pub struct Torch {
    /// As an installer knows it.
    pub version: String,
    pub cuda: Option<Version>,
    /// Tells one build of it from every other.
    pub build: String,
    site_packages: PathBuf,
}

/// The name that a requirement starts with, as PyPI compares names.
pub(super) fn package_name(requirement: &str) -> String {
    let is_in_name = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    requirement.trim().chars().take_while(is_in_name).collect::<String>().to_lowercase().replace(['_', '.'], "-")
}

fn packages_in(folder: &Path) -> impl Iterator<Item = (String, String)> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let name = paths::name(entry.path());
        let (name, version) = name.strip_suffix(".dist-info")?.split_once('-')?;
        Some((package_name(name), version.to_owned()))
    })
}

impl Python {
    pub fn ask(program: &Path) -> Result<Self> {
        let script = "import sys; print(*sys.path[1:], sep='\\n')";
        let mut command = std::process::Command::new(program);
        command.args(["-c", script]);
        let Some(text) = cubinet_engine::answer_of(&mut command) else {
            let said = command.output().cannot("run", program)?.stderr;
            let said = String::from_utf8_lossy(&said);
            return Err(Diagnostic::failure(format!(
                "{} could not list its packages:\n{}",
                program.display(),
                said.trim()
            ))
            .help("its torch decides the toolkit; repair that Python, or put another first on PATH"));
        };
        Ok(Self {
            program: program.to_owned(),
            packages: text.lines().rev().flat_map(|folder| packages_in(folder.as_ref())).collect(),
            torch: text.lines().find_map(|folder| Torch::in_packages(folder.as_ref())),
        })
    }
}

impl Torch {
    pub(super) fn in_packages(folder: &Path) -> Option<Self> {
        let build = fs::read_to_string(folder.join("torch/version.py")).ok()?;
        let value = |name: &str| {
            let line = build.lines().find(|line| line.split([' ', ':']).next() == Some(name))?;
            line.split(['\'', '"']).nth(1).map(str::to_owned)
        };
        let installed = packages_in(folder).find(|(name, _)| name == "torch").map(|(_, version)| version);
        Some(Self {
            version: installed.or_else(|| value("__version__"))?,
            cuda: value("cuda").as_deref().and_then(Version::leading).map(|version| version.release()),
            site_packages: folder.to_owned(),
            build,
        })
    }

    pub(super) fn in_prefix(prefix: &Path) -> Option<Self> {
        let libraries = fs::read_dir(prefix.join("lib")).ok()?.flatten();
        libraries
            .filter(|entry| paths::name(entry.path()).starts_with("python"))
            .find_map(|entry| Self::in_packages(&entry.path().join("site-packages")))
    }

    pub(super) fn nvidias_wheels(&self) -> PathBuf {
        self.site_packages.join("nvidia")
    }

    /// Where NVIDIA's wheels have the headers of cuBLAS and its kin, which torch's headers include.
    pub(super) fn library_headers(&self) -> Vec<PathBuf> {
        let wheels = fs::read_dir(self.nvidias_wheels()).into_iter().flatten().flatten();
        let has_them = |folder: &PathBuf| {
            ["cublas_v2.h", "cusparse.h", "cusolverDn.h"].iter().any(|name| folder.join(name).is_file())
        };
        let mut folders: Vec<PathBuf> = wheels.map(|wheel| wheel.path().join("include")).filter(has_them).collect();
        folders.sort();
        folders
    }
}

/// `[build-system]` of a `pyproject.toml`. One that cannot be read is left for the installer to refuse.
#[derive(Default)]
pub(super) struct Backend {
    pub name: String,
    pub requirements: Vec<String>,
}

impl Backend {
    pub fn of(folder: &Path) -> Self {
        let file =
            fs::read_to_string(folder.join("pyproject.toml")).ok().and_then(|text| text.parse::<toml::Table>().ok());
        let get = |key: &str| file.as_ref()?.get("build-system")?.get(key);
        let requirements = get("requires").and_then(toml::Value::as_array).into_iter().flatten();
        Self {
            name: get("build-backend").and_then(toml::Value::as_str).unwrap_or_default().to_owned(),
            requirements: requirements.filter_map(toml::Value::as_str).map(package_name).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_torchs_version_and_the_build_system() {
        let folder = tempfile::tempdir().unwrap();
        let write =
            |name: &str, text: &str| paths::write_if_changed(&folder.path().join(name), text.as_bytes()).unwrap();
        cubinet_fuzz::text(&["__version__ = '2.6.0+cu126'\ncuda: Optional[str] = '12.6'\n"], |text| {
            write("torch/version.py", text);
            Torch::in_packages(folder.path()).inspect(|torch| assert!(text.contains(&torch.version))).is_some()
        });
        cubinet_fuzz::text(&["[build-system]\nrequires = ['Torch>=2', 'a_b']\nbuild-backend = 'c'\n"], |text| {
            write("pyproject.toml", text);
            Backend::of(folder.path())
                .requirements
                .iter()
                .inspect(|name| assert_eq!(package_name(name), **name))
                .count()
                == 2
        });
    }
}

//! An installed torch.

use cubinet_base::{Version, paths};
use pep508_rs::PackageName;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

/// What its files tell. Nothing is imported to learn it.
#[derive(Clone, Debug)]
pub struct Torch {
    pub folder: PathBuf,
    /// As an installer knows it.
    pub version: String,
    /// The release that it is built with.
    pub cuda: Option<Version>,
    /// Tells one build of it from every other.
    pub build: String,
}

/// What an extension must be compiled with, as `describe.py` prints it.
#[derive(Serialize, Deserialize)]
pub struct TorchAbi {
    pub cuda: Option<Version>,
    pub std: u32,
    pub defines: Vec<String>,
}

/// The version of the package `name` in a folder of `sys.path`.
pub fn installed_version(site: &Path, name: &str) -> Option<String> {
    paths::entries(site).iter().map(paths::name).find_map(|entry| {
        let (package, version) = entry.strip_suffix(".dist-info")?.split_once('-')?;
        if package.parse::<PackageName>().ok()?.as_ref() == name { Some(version.to_owned()) } else { None }
    })
}

impl Torch {
    /// `installed` is the version that an installer has recorded, or empty.
    pub(super) fn read(folder: &Path, installed: &str) -> Option<Self> {
        let build = fs::read_to_string(folder.join("version.py")).unwrap_or_default();
        let value = |name: &str| {
            let line = build.lines().find(|line| line.split([' ', ':']).next() == Some(name))?;
            line.split(['\'', '"']).nth(1).map(str::to_owned)
        };
        let version = match installed {
            // An uninstaller may leave the folder behind.
            "" if !folder.join("__init__.py").is_file() => value("__version__")?,
            "" => value("__version__").unwrap_or_default(),
            _ => installed.to_owned(),
        };
        let cuda = value("cuda").as_deref().and_then(Version::leading).map(|version| version.release());
        Some(Self { folder: folder.to_owned(), version, cuda, build })
    }

    /// In an environment whose Python cannot be asked, such as the one that pip makes for a build.
    pub fn in_prefix(prefix: &Path) -> Option<Self> {
        let mut libraries = paths::entries(&prefix.join("lib"));
        libraries.retain(|folder| paths::name(folder).starts_with("python"));
        let mut sites = libraries.iter().map(|folder| folder.join("site-packages"));
        sites.find_map(|site| Self::read(&site.join("torch"), &installed_version(&site, "torch").unwrap_or_default()))
    }

    pub fn nvidias_wheels(&self) -> PathBuf {
        self.folder.with_file_name("nvidia")
    }

    /// Where NVIDIA's wheels have the headers of cuBLAS and its kin, which torch's headers include.
    pub fn library_headers(&self) -> Vec<PathBuf> {
        let has_them = |folder: &PathBuf| {
            ["cublas_v2.h", "cusparse.h", "cusolverDn.h"].iter().any(|name| folder.join(name).is_file())
        };
        paths::entries(&self.nvidias_wheels()).iter().map(|wheel| wheel.join("include")).filter(has_them).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_torchs_version() {
        let prefix = tempfile::tempdir().unwrap();
        let file = prefix.path().join("lib/python3.12/site-packages/torch/version.py");
        cubinet_fuzz::text(&["__version__ = '2.6.0+cu126'\ncuda: Optional[str] = '12.6'\n"], |text| {
            paths::write_if_changed(&file, text.as_bytes()).unwrap();
            Torch::in_prefix(prefix.path()).inspect(|torch| assert!(text.contains(&torch.version))).is_some()
        });
    }
}

//! Finds the project that a command is about, and the tool that builds it.

use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_formats::BuildConfig;
use cubinet_manifest::{BaseProfile, Manifest, Profile};
use std::path::{Path, PathBuf};

pub const CMAKE_LISTS: &str = "CMakeLists.txt";

/// In the order in which make looks for them.
pub const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

pub fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().cannot("find", ".".as_ref())
}

/// A build tool other than CMake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Tool {
    Python,
    Meson,
    Make,
}

impl Tool {
    /// The tool for the folder's own build file.
    pub fn of(folder: &Path) -> Option<Self> {
        let has = |name: &str| folder.join(name).is_file();
        if has("setup.py") || has("pyproject.toml") && !BuildConfig::read(folder).backend().is_empty() {
            Some(Self::Python)
        } else if has("meson.build") {
            Some(Self::Meson)
        } else if MAKEFILES.into_iter().any(has) {
            Some(Self::Make)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Manifest,
    Cmake,
    Other(Tool),
}

pub struct Project {
    pub folder: PathBuf,
    pub kind: Kind,
}

impl Project {
    /// The nearest manifest at or above the working folder; else the nearest top of a CMake project; else the nearest
    /// folder with another tool's build file.
    pub fn find() -> Result<Self> {
        let here = working_folder()?;
        let declares_project = |folder: &&Path| {
            let text = std::fs::read(folder.join(CMAKE_LISTS)).unwrap_or_default();
            String::from_utf8_lossy(&text).to_lowercase().contains("cmake_minimum_required")
        };
        let manifest = here.ancestors().find(|folder| folder.join(cubinet_manifest::FILE_NAME).is_file());
        let cmake = || match here.ancestors().find(declares_project) {
            None if here.join(CMAKE_LISTS).is_file() => Some(here.as_path()),
            top => top,
        };
        let other = || here.ancestors().find_map(|folder| Some((folder, Kind::Other(Tool::of(folder)?))));
        let (folder, kind) = match manifest {
            Some(folder) if folder == here || !declares_project(&here.as_path()) => (folder, Kind::Manifest),
            _ => cmake().map(|folder| (folder, Kind::Cmake)).or_else(other).ok_or_else(|| {
                Diagnostic::usage(format!(
                    "there is no cubinet.toml or CMakeLists.txt in {} or above it, nor a pyproject.toml with a build back end, \
                     setup.py, meson.build or Makefile",
                    here.display()
                ))
                .help("go to a project's folder, or make one with `cubinet new NAME`")
            })?,
        };
        if folder.to_str().is_none() {
            let cause = format!("the name of {} is not UTF-8", folder.display());
            return Err(Diagnostic::usage(cause).help("rename the folder"));
        }
        Ok(Self { folder: folder.to_owned(), kind })
    }

    /// The same, or else the working folder, for a command that needs no project.
    pub fn find_or_here() -> Result<Self> {
        Self::find().or_else(|_| Ok(Self { folder: working_folder()?, kind: Kind::Cmake }))
    }

    /// The project that another tool is told to build.
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), kind: Tool::of(folder).map_or(Kind::Cmake, Kind::Other) }
    }

    /// The one in `folder`, which may have a manifest.
    pub(crate) fn in_folder(folder: &Path) -> Self {
        match folder.join(cubinet_manifest::FILE_NAME).is_file() {
            true => Self { folder: folder.to_owned(), kind: Kind::Manifest },
            false => Self::at(folder),
        }
    }

    /// The workspace that it is a member of, or else itself. The lock file lies there.
    pub fn top(&self) -> Self {
        // What is wrong with a manifest is for the command that needs it to say.
        let manifest = if self.kind == Kind::Manifest { Manifest::load(&self.folder).ok() } else { None };
        Self { folder: manifest.as_ref().map_or(&*self.folder, Manifest::top_folder).to_owned(), kind: self.kind }
    }

    pub fn profile(&self, name: &str) -> Result<Profile> {
        match BaseProfile::named(name) {
            Some(base) => Ok(base.into()),
            None if self.kind == Kind::Manifest => Manifest::load(&self.folder)?.profile(name),
            None => Err(Diagnostic::usage(format!("a project without a cubinet.toml has no profile `{name}`"))
                .suggest(name, BaseProfile::NAMES)),
        }
    }

    /// A folder that the user has chosen in place of `build`, as an absolute path without links.
    pub fn build_folder(&self, chosen: &Path) -> Result<PathBuf> {
        let path = paths::tidy(&std::path::absolute(chosen).cannot("find", chosen)?);
        let real = path
            .ancestors()
            .find_map(|there| Some(paths::tidy(&there.canonicalize().ok()?.join(path.strip_prefix(there).ok()?))));
        let path = real.unwrap_or(path);
        if self.folder.starts_with(&path) || path.is_file() || path.to_str().is_none() {
            return Err(Diagnostic::usage(format!("{} cannot be the build folder", path.display()))
                .help("name a folder that does not hold the project, with a name in UTF-8"));
        }
        Ok(path)
    }

    /// False for the folder that a command outside any project runs in.
    pub fn has_build_file(&self) -> bool {
        self.kind != Kind::Cmake || self.folder.join(CMAKE_LISTS).is_file()
    }
}

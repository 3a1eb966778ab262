//! The sources of a dependency with `git`, `url` or `path`, and what kind of thing they are.

use super::known;
use crate::discovery::CMAKE_LISTS;
use cubinet_base::{Hasher, IoContext, PlaceContext, Result, paths};
use cubinet_fetch::{Links, SourceEntry, source_entries};
use cubinet_manifest::{Dependency, FILE_NAME};
use cubinet_toolchain::Session;
use std::path::{Path, PathBuf};

/// The folders of the home that hold fetched sources. A folder in them is named after what it holds, and never changes.
pub const FETCHED: [&str; 2] = ["git", cubinet_fetch::SOURCES];

pub struct Sources {
    /// The whole repository or archive, or the folder of a local `path`.
    pub top: PathBuf,
    /// The dependency's own folder there.
    pub folder: PathBuf,
}

pub enum Contents {
    /// There is no such folder.
    Nothing,
    Project,
    /// The folders to search, from the dependency's own.
    Headers(Vec<String>),
    Cmake,
    /// Headers, and perhaps libraries that are built already.
    Prebuilt,
}

impl Sources {
    /// Fetches and patches them. `base` is the folder of the manifest. `None` for a package that is to be looked for.
    pub fn of(session: &Session, base: &Path, dependency: &Dependency) -> Result<Option<Self>> {
        let home = session.home;
        let mut inner = dependency.path.as_ref().map_or("", |path| path.value.as_str());
        let top = match (&dependency.git, &dependency.archive) {
            (Some(git), _) => home.checkout(&git.value.url, &git.value.revision).at(&git.place)?,
            (_, Some(archive)) => home.archive(&archive.value.url, archive.value.sha256).at(&archive.place)?,
            _ if dependency.path.is_none() => return Ok(None),
            _ => {
                let folder = base.join(std::mem::take(&mut inner));
                folder.canonicalize().unwrap_or(folder)
            }
        };
        let mut sources = Self { folder: paths::tidy(&top.join(inner)), top };
        if let Some(first) = dependency.patches.first()
            && sources.top.is_dir()
        {
            let mut patches = Vec::new();
            for patch in &dependency.patches {
                let path = paths::tidy(&base.join(&patch.value));
                if !path.is_file() {
                    let error = patch.error(format!("there is no file `{}`", patch.value));
                    return Err(error.help("paths start at the manifest's folder"));
                }
                patches.push(path);
            }
            sources.top = home.patched(&sources.top, &sources.identity(session)?, &patches).at(&first.place)?;
            sources.folder = paths::tidy(&sources.top.join(inner));
        }
        Ok(Some(sources))
    }

    /// Changes whenever a file among them does, and is the same on every machine.
    pub fn identity(&self, session: &Session) -> Result<String> {
        let home = &session.home.folder;
        if let Ok(inner) = self.top.strip_prefix(home)
            && FETCHED.iter().any(|kind| inner.starts_with(kind))
        {
            return Ok(paths::text(inner));
        }
        let mut digest = Hasher::new("sources 1");
        for SourceEntry { path, link } in source_entries(&self.top, home, Links::Kept) {
            digest.field(paths::text(paths::relative(&self.top, &path)));
            match link {
                Some(target) => digest.field(format!("link to {}", target.display())),
                None => digest.field(session.engine.hashes.of(&path).cannot("read", &path)?),
            };
        }
        Ok(digest.finish().to_string())
    }

    pub fn contents(&self, dependency: &Dependency) -> Contents {
        let has = |name: &str| self.folder.join(name).exists();
        let usual = known::headers_among_sources(&dependency.name.value);
        let wants_cmake =
            dependency.cmake.is_some() || !dependency.targets.is_empty() || !dependency.options.is_empty();
        if !self.folder.is_dir() {
            Contents::Nothing
        } else if !dependency.include.is_empty() {
            Contents::Headers(dependency.include.iter().map(|folder| folder.value.clone()).collect())
        } else if has(FILE_NAME) {
            Contents::Project
        } else if !wants_cmake && usual.first().is_some_and(|first| has(first)) {
            Contents::Headers(usual.iter().filter(|folder| has(folder)).map(|folder| folder.to_string()).collect())
        } else if has(CMAKE_LISTS) {
            Contents::Cmake
        } else {
            Contents::Prebuilt
        }
    }

    /// Whether the top `CMakeLists.txt` enables CUDA or looks for its toolkit.
    pub fn asks_for_cuda(&self) -> bool {
        asks_for_cuda(&String::from_utf8_lossy(&std::fs::read(self.folder.join(CMAKE_LISTS)).unwrap_or_default()))
    }
}

fn asks_for_cuda(lists: &str) -> bool {
    let code = Vec::from_iter(lists.lines().filter_map(|line| line.split('#').next())).join(" ");
    code.split(')').filter_map(|call| call.split_once('(')).any(|(before, args)| {
        let command = before.split_whitespace().next_back().unwrap_or_default().to_lowercase();
        // What stands in quotes is a description.
        let mut args = args.split('"').step_by(2).flat_map(str::split_whitespace);
        ["project", "enable_language", "find_package"].contains(&command.as_str())
            && args.any(|arg| ["CUDA", "CUDAToolkit"].contains(&arg))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_asks_for_cuda() {
        for lists in
            ["PROJECT (a\r\n LANGUAGES CXX CUDA)", "if(A)\n enable_language(CUDA)", "find_package(CUDAToolkit 12)"]
        {
            assert!(asks_for_cuda(lists), "{lists}");
        }
        for lists in ["# project(a CUDA)", "option(CUDA \"Tests\" OFF)", "project(a DESCRIPTION \"no CUDA here\")"] {
            assert!(!asks_for_cuda(lists), "{lists}");
        }
    }

    #[test]
    fn fuzz_lists() {
        cubinet_fuzz::text(&["project(a \"é\" CUDA) # (\n"], asks_for_cuda);
    }
}

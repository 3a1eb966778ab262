//! A build folder that the user has configured with CMake.

use cubinet_base::{Digest, IoContext, Result, Version, paths};
use cubinet_fetch::InstalledToolkit;
use cubinet_project::CMAKE_LISTS;
use itertools::Itertools;
use std::fs;
use std::path::{Path, PathBuf};

const CACHE: &str = "CMakeCache.txt";

/// The top of the build folder that `folder` is, or is a part of.
pub fn top_of(folder: &Path) -> Option<&Path> {
    let depth = if folder.join("cmake_install.cmake").is_file() { usize::MAX } else { 1 };
    folder.ancestors().take(depth).find(|top| top.join(CACHE).is_file())
}

/// The project that is built in `folder`.
pub fn project_of(folder: &Path) -> Option<PathBuf> {
    let text = fs::read_to_string(top_of(folder)?.join(CACHE)).ok()?;
    let project = Path::new(text.lines().find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="))?);
    if project.join(CMAKE_LISTS).is_file() { project.canonicalize().ok() } else { None }
}

/// CMake keeps the toolkit that it found first. If `view` shows the same compiler with more libraries, this puts its paths
/// in their place, and CMake configures again with all the user's settings. Returns whether it did.
pub fn follow_view(build: &Path, view: &Path) -> Result<bool> {
    let (Ok(text), Some(views), Some(toolkit)) = (fs::read_to_string(build.join(CACHE)), view.parent(), shown_by(view))
    else {
        return Ok(false);
    };
    let views = format!("{}/", views.display());
    let names = text.split(&views).skip(1).filter_map(|rest| rest.split(['/', ';', '\n']).next()).unique();
    let mut changes = Vec::new();
    for old_view in names.map(|name| format!("{views}{name}")) {
        let Some(old) = shown_by(old_view.as_ref()).filter(|old| has_more(&toolkit, old)) else { continue };
        changes.push((paths::text(&old.path), paths::text(&toolkit.path)));
        changes.push((old_view.clone(), paths::text(view)));
        // The host's compilers and the build tools stay as they were.
        changes.extend(["host", "tools"].map(|name| (paths::text(view.join(name)), format!("{old_view}/{name}"))));
    }
    let of_compilers =
        paths::entries(&build.join("CMakeFiles")).into_iter().map(|it| it.join("CMakeCUDACompiler.cmake"));
    let mut has_changed = false;
    // The cache comes last, so that a killed run is taken up again.
    for file in of_compilers.chain([build.join(CACHE)]) {
        let Ok(old) = fs::read_to_string(&file) else { continue };
        let new = changes.iter().fold(old.clone(), |text, (from, to)| text.replace(from, to));
        has_changed |= new != old;
        paths::write_if_changed(&file, new.as_bytes()).cannot("write", &file)?;
    }
    Ok(has_changed)
}

fn shown_by(view: &Path) -> Option<InstalledToolkit> {
    let path = fs::read_link(view.join("include")).ok()?.parent()?.to_owned();
    Some(InstalledToolkit { version: Version::leading(&paths::name(&path))?, path })
}

fn has_more(new: &InstalledToolkit, old: &InstalledToolkit) -> bool {
    let (new_parts, old_parts) = (new.parts(), old.parts());
    let covers = |these: &[cubinet_fetch::WantedPart], those: &[cubinet_fetch::WantedPart]| {
        those.iter().all(|(part, is_static)| these.iter().any(|own| own.0.name == part.name && own.1 >= *is_static))
    };
    let compiler = |toolkit: &InstalledToolkit| Digest::of_file(&toolkit.nvcc()).ok();
    covers(&new_parts, &old_parts) && !covers(&old_parts, &new_parts) && compiler(new) == compiler(old)
}

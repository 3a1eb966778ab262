//! Links beside an extension, so that its whole Python package can be imported from `lib`.

use crate::graph::Symlink;
use crate::locations::{output_folder, project_folder, utf8};
use crate::wheel_uses::generated_modules;
use camino::Utf8Path;
use cubinet_base::{Result, paths};
use cubinet_manifest::Manifest;
use cubinet_project::{Unit, Workspace};
use std::path::Path;
use walkdir::{DirEntry, WalkDir};

/// To the package's files, and to the generated modules that `[wheel]` names.
pub fn python_links(workspace: &Workspace, extension: &Unit) -> Result<Vec<Symlink>> {
    let lib = output_folder(workspace).join("lib");
    let mut links = to_sources(project_folder(workspace, extension), extension.name(), &lib);
    let may_have_more =
        !workspace.generators.is_empty() || workspace.units.iter().any(|unit| unit.section() == "kernel");
    if may_have_more && !workspace.is_for_package() {
        let project = &workspace.projects[extension.project];
        let uses = Manifest::load(&project.folder)?.wheel(&project.facts)?.uses;
        let modules = generated_modules(workspace, extension.project, &uses);
        links.retain(|link| modules.iter().all(|(place, _)| lib.join(place) != link.path));
        links.extend(modules.into_iter().map(|(place, target)| Symlink { path: lib.join(place), target }));
    }
    Ok(links)
}

fn to_sources(project: &Path, module: &str, lib: &Utf8Path) -> Vec<Symlink> {
    let Some((package, _)) = module.split_once('.') else { return Vec::new() };
    let tops = ["python", "src", ""].map(|top| project.join(top));
    let Some(top) = tops.iter().find(|top| top.join(package).join("__init__.py").is_file()) else { return Vec::new() };
    let is_kept = |entry: &DirEntry| {
        let name = paths::name(entry.path());
        !name.starts_with('.') && name != "__pycache__" && !name.ends_with(".so")
    };
    let link = |file: DirEntry| {
        Some(Symlink { path: lib.join(utf8(file.path().strip_prefix(top).ok()?)), target: utf8(file.path()) })
    };
    let files = WalkDir::new(top.join(package)).sort_by_file_name().into_iter().filter_entry(is_kept).flatten();
    files.filter(|file| !file.file_type().is_dir()).filter_map(link).collect()
}

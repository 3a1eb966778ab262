//! Libraries that `link-flags` name, and that were built elsewhere.

use crate::graph::Symlink;
use crate::locations::{output_folder, utf8};
use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::{OrLog, paths, unique};
use cubinet_inspect::Host;
use cubinet_project::{Unit, Workspace};
use cubinet_toolchain::libraries::{Lookup, find};
use std::path::Path;

fn is_library(name: &str) -> bool {
    name.ends_with(".a") || name.ends_with(".so") || name.contains(".so.")
}

/// The files that `flags` name, by their paths or by `-l` with one of their `-L` folders. Relative paths start at `cwd`.
pub fn libraries(flags: &[String], cwd: &Path) -> Vec<Utf8PathBuf> {
    let mut folders = Vec::new();
    for (position, flag) in flags.iter().enumerate() {
        let folder = if flag == "-L" { flags.get(position + 1).map(String::as_str) } else { flag.strip_prefix("-L") };
        folders.extend(folder.map(|folder| paths::tidy(&cwd.join(folder))));
    }
    let file_of = |flag: &String| match flag.strip_prefix("-l") {
        Some(name) => find(&folders, name, Lookup::Linker),
        None if !flag.starts_with('-') && is_library(flag) => Some(paths::tidy(&cwd.join(flag))),
        None => None,
    };
    unique(flags.iter().filter_map(file_of).filter(|file| file.is_file()).map(utf8))
}

fn host(library: &Utf8Path) -> Option<Host> {
    Host::read(library.as_ref()).or_log("read a prebuilt library")
}

/// A library without a soname is recorded under the path that the linker was given, and then loads only from one
/// working folder. Found by a search, it is recorded under its name.
pub fn by_name_if_unnamed(flag: String, cwd: &Path) -> Vec<String> {
    let path = Utf8Path::new(&flag);
    let is_shared = !flag.starts_with('-') && is_library(&flag) && !flag.ends_with(".a");
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name))
            if is_shared && host(&utf8(cwd.join(path))).is_some_and(|it| it.soname.is_none()) =>
        {
            vec![format!("-L{}", if folder == "" { "." } else { folder.as_str() }), format!("-l:{name}")]
        }
        _ => vec![flag],
    }
}

/// Where a target finds the project's own prebuilt libraries: links to them in the build folder, and copies in a prefix.
pub fn folder(workspace: &Workspace, unit: &Unit) -> Utf8PathBuf {
    output_folder(workspace).join("lib").join(workspace.projects[unit.project].about.name.to_lowercase())
}

/// The links in `folder` to a shared library, and to those beside it that it needs.
pub fn links(library: &Utf8Path, folder: &Utf8Path) -> Vec<Symlink> {
    let (mut links, mut open) = (Vec::<Symlink>::new(), vec![library.to_owned()]);
    while let Some(file) = open.pop() {
        let Some(Host { soname, needed, .. }) = host(&file) else { continue };
        let path = folder.join(paths::name(soname.as_deref().unwrap_or(file.as_str())));
        if links.iter().all(|known| known.path != path) {
            open.extend(needed.iter().map(|name| file.with_file_name(name)).filter(|beside| beside.is_file()));
            links.push(Symlink { path, target: file });
        }
    }
    links
}

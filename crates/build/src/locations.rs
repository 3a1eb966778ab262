//! Where a build's files are, and what they are called.

use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::{Result, paths};
use cubinet_manifest::{At, Linkage, ProjectVersion, TargetKind};
use cubinet_project::{GeneratorId, ProjectId, Unit, Workspace};
use std::path::Path;

/// In `lib`: a link to the folder of each installed package that is needed at run time.
pub(crate) const PACKAGE_LINKS: &str = ".packages";

pub(crate) fn utf8(path: impl AsRef<Path>) -> Utf8PathBuf {
    paths::text(path).into()
}

/// The absolute path of a folder that a manifest in `base` names.
pub fn named_folder(base: &Path, name: &At<String>) -> Result<Utf8PathBuf> {
    let folder = paths::tidy(&base.join(&name.value));
    if folder.is_dir() {
        return Ok(utf8(folder));
    }
    Err(name.error(format!("there is no folder `{}`", name.value)).help("paths start at the manifest's folder"))
}

pub(crate) fn named_folders(base: &Path, names: &[At<String>]) -> Result<Vec<Utf8PathBuf>> {
    names.iter().map(|name| named_folder(base, name)).collect()
}

/// The folder that holds `bin` and `lib`.
pub(crate) fn output_folder(workspace: &Workspace) -> Utf8PathBuf {
    utf8(workspace.output())
}

/// A built file's path from there, which is also its place in a prefix.
pub(crate) fn below_output(workspace: &Workspace, path: &Utf8Path) -> Utf8PathBuf {
    utf8(paths::relative(&workspace.output(), path.as_ref()))
}

/// The output folder as commands name it, with a slash at the end.
pub(crate) fn output_prefix(workspace: &Workspace) -> String {
    paths::text(paths::relative(&workspace.layout.root, &workspace.output())) + "/"
}

/// The folder of the target's manifest, in which its commands run.
pub(crate) fn project_folder<'w>(workspace: &'w Workspace, unit: &Unit) -> &'w Path {
    &workspace.projects[unit.project].folder
}

/// `folder/name` in the build folder, with the name of any other project in between.
fn private_folder(workspace: &Workspace, folder: &str, project: ProjectId, name: &str) -> Utf8PathBuf {
    let mut path = output_folder(workspace).join(folder);
    if project != workspace.top() {
        path.push(format!("+{}", workspace.projects[project].about.name));
    }
    path.join(name)
}

pub(crate) fn object_folder(workspace: &Workspace, unit: &Unit) -> Utf8PathBuf {
    private_folder(workspace, "obj", unit.project, &unit.full_name())
}

pub(crate) fn generator_folder(workspace: &Workspace, id: GeneratorId) -> Utf8PathBuf {
    let generator = &workspace.generators[id];
    match &generator.stored {
        Some(folder) => utf8(folder),
        None => private_folder(workspace, "generated", generator.project, &generator.name.value),
    }
}

pub fn generator_outputs(workspace: &Workspace, id: GeneratorId) -> Vec<Utf8PathBuf> {
    let folder = generator_folder(workspace, id);
    workspace.generators[id].outputs().iter().map(|output| folder.join(&output.value)).collect()
}

/// The file that a target links to. `kind` matters only for libraries.
pub fn product(workspace: &Workspace, unit: &Unit, kind: Linkage) -> Utf8PathBuf {
    let (name, is_msvc) = (unit.name(), workspace.host.is_msvc());
    output_folder(workspace).join(match &unit.target.kind {
        // A DLL lies beside the programs, where Windows looks for it.
        TargetKind::Library(_) if is_msvc && kind == Linkage::Shared => format!("bin/{name}.dll"),
        // The plain name is the import library's.
        TargetKind::Library(library) if is_msvc && library.kinds.contains(&Linkage::Shared) => {
            format!("lib/{name}_static.lib")
        }
        TargetKind::Library(_) if is_msvc => format!("lib/{name}.lib"),
        TargetKind::Library(_) if kind == Linkage::Static => format!("lib/lib{name}.a"),
        TargetKind::Library(_) => format!("lib/{}", shared_names(workspace, unit).file),
        TargetKind::Program if is_msvc => format!("bin/{name}.exe"),
        TargetKind::Program if !workspace.members.contains(&unit.project) => {
            return private_folder(workspace, "tools", unit.project, "bin").join(name);
        }
        TargetKind::Program => format!("bin/{name}"),
        TargetKind::Test(_) if is_msvc => format!("bin/{name}.{}.exe", unit.section()),
        TargetKind::Test(test) => {
            return private_folder(workspace, if test.is_benchmark { "benches" } else { "tests" }, unit.project, name);
        }
        // It may have several files, which `kernel_files` gives.
        TargetKind::Kernel(kind) => format!("kernels/{name}.{}", kind.value.extension()),
        TargetKind::Extension(_) => {
            let suffix = workspace.python.as_ref().map_or(".so", |python| &python.suffix);
            format!("lib/{}{suffix}", name.replace('.', "/"))
        }
    })
}

/// A shared library's names, of which each may be a link to the one before.
pub struct SharedNames {
    pub file: String,
    pub soname: String,
    /// The one that linkers look for.
    pub linker_name: String,
}

pub fn shared_names(workspace: &Workspace, unit: &Unit) -> SharedNames {
    let project = &workspace.projects[unit.project];
    let library = if let TargetKind::Library(library) = &unit.target.kind { Some(library) } else { None };
    let of_project = project.about.version.as_ref().map(|version| {
        let whole = project.facts.project_version.as_str();
        match version.value {
            // The commit is no part of a file's name.
            ProjectVersion::FromGit => whole.split(char::is_alphabetic).next().unwrap_or(whole).trim_end_matches('.'),
            _ => whole,
        }
    });
    let version = library.and_then(|library| library.version.as_deref()).or(of_project);
    let soversion = library
        .and_then(|library| library.soversion.as_deref())
        .or(version.and_then(|version| version.split(['.', '-', '+']).next()));
    let plain = format!("lib{}.so", unit.name());
    let with = |ending: Option<&str>| ending.map_or(plain.clone(), |ending| format!("{plain}.{ending}"));
    SharedNames { file: with(version.or(soversion)), soname: with(soversion), linker_name: plain }
}

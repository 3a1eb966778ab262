//! What `install` puts under a prefix. Nothing in it names the prefix, so the folder can be moved.

mod cmake;
mod cmake_dependencies;
mod cmake_text;
mod installation;
mod library;
mod pkg_config;
mod portable;
mod sources;

pub use installation::{Content, Installation, components, destination};
pub use portable::bundle_folder;

use crate::graph::{BuildGraph, Symlink};
use crate::kernel_files::kernel_files;
use crate::locations::{PACKAGE_LINKS, SharedNames, below_output, product, shared_names};
use crate::plan::prebuilt;
use cubinet_base::{Result, unique};
use cubinet_manifest::{Component, Linkage, TargetKind};
use cubinet_project::{Use, Workspace};
use cubinet_toolchain::Session;
use library::Export;

pub fn installation(session: Session, workspace: &Workspace, graph: &BuildGraph) -> Result<Installation> {
    let (mut files, mut uses, mut libraries) = (Installation::default(), Vec::new(), Vec::new());
    for (id, unit) in workspace.own_units().filter(|(_, unit)| unit.target.install) {
        if matches!(unit.target.kind, TargetKind::Kernel(_)) {
            for file in kernel_files(workspace, unit) {
                let place = format!("share/{}/{}", workspace.root_project().about.name, file.place(workspace));
                files.add(place, Component::Runtime, Content::Copy(file.path))?;
            }
            continue;
        }
        uses.extend(unit.uses());
        if let TargetKind::Library(library) = &unit.target.kind {
            libraries.extend(library.kinds.iter().map(|kind| Use::Library(id, *kind)));
            continue;
        }
        let product = product(workspace, unit, Linkage::Shared);
        let component = if unit.section() == "extension" { Component::Python } else { Component::Runtime };
        files.add(below_output(workspace, &product), component, Content::Copy(product))?;
    }
    sources::add_python_files(session, workspace, &mut files)?;
    // Whatever they cannot run or be used without is installed with them.
    for id in graph.shared_libraries(workspace, uses.into_iter().chain(&libraries)) {
        let SharedNames { file, soname, .. } = shared_names(workspace, &workspace.units[id]);
        let built = product(workspace, &workspace.units[id], Linkage::Shared);
        files.add(format!("lib/{file}"), Component::Runtime, Content::Copy(built))?;
        if soname != file {
            files.add(format!("lib/{soname}"), Component::Runtime, Content::Link(file))?;
        }
    }
    if !workspace.is_for_package() {
        add_package_links(workspace, graph, &mut files)?;
    }
    let mut exports = Vec::new();
    for (id, kind) in workspace.installed_libraries() {
        sources::add_headers(session, workspace, Use::Library(id, kind), &mut files)?;
        let export = Export::new(workspace, graph, id, kind)?;
        add_linked_file(workspace, graph, &export, &mut files)?;
        exports.push(export);
    }
    exports.retain(|export| export.kind.is_some() || export.is_default);
    files.headers_need_cuda = exports.iter().any(|export| export.sees_cuda);
    files.cuda_libraries =
        unique(exports.iter().flat_map(|export| &export.closure.cuda).map(|(library, _)| library.name));
    for export in &exports {
        portable::bundle_libraries(workspace, &export.closure, &mut files)?;
    }
    if !workspace.is_for_package() {
        add_prebuilt_libraries(workspace, graph, &mut files)?;
    }
    for export in &exports {
        pkg_config::add_file(workspace, export, &exports, &mut files)?;
    }
    if !exports.is_empty() {
        cmake::add_files(workspace, &exports, &mut files)?;
    }
    Ok(files)
}

/// The links through which the installed binaries reach packages.
fn add_package_links(workspace: &Workspace, graph: &BuildGraph, files: &mut Installation) -> Result<()> {
    for link in files.goals().iter().filter_map(|file| graph.writer(file)).flat_map(|id| &graph.steps[id].links) {
        if link.path.parent().is_some_and(|folder| folder.ends_with(PACKAGE_LINKS)) {
            let content = Content::Link(link.target.to_string());
            files.add(below_output(workspace, &link.path), Component::Runtime, content)?;
        }
    }
    Ok(())
}

/// Copies of the project's own prebuilt libraries, where the installed binaries look for them.
fn add_prebuilt_libraries(workspace: &Workspace, graph: &BuildGraph, files: &mut Installation) -> Result<()> {
    for step in files.goals().iter().filter_map(|file| graph.writer(file)).map(|id| &graph.steps[id]) {
        let Some(unit) = step.owners.first().map(|owner| &workspace.units[*owner]) else { continue };
        // An extension's links also lead to the Python files of its package.
        let is_library = |link: &&Symlink| link.target.as_str().contains(".so");
        for link in step.links.iter().filter(is_library) {
            let place = below_output(workspace, &link.path);
            if link.path.parent() == Some(&prebuilt::folder(workspace, unit)) && !files.has(place.as_str()) {
                files.add(place, Component::Runtime, Content::Bundle(link.target.clone()))?;
            }
        }
    }
    Ok(())
}

/// The file that the library's users link with.
fn add_linked_file(workspace: &Workspace, graph: &BuildGraph, export: &Export, files: &mut Installation) -> Result<()> {
    let SharedNames { soname, linker_name, .. } = shared_names(workspace, export.unit);
    if export.kind == Some(Linkage::Static) {
        let archive = product(workspace, export.unit, Linkage::Static);
        let file = graph.targets[export.id].standalone_archive.as_ref().unwrap_or(&archive).clone();
        files.add(below_output(workspace, &archive), Component::Dev, Content::Copy(file))?;
        if let Some(joint) = graph.joint_archive(export.id) {
            files.add(export.file.clone(), Component::Dev, Content::Copy(joint.file.clone()))?;
        }
    } else if export.kind == Some(Linkage::Shared) && linker_name != soname {
        files.add(format!("lib/{linker_name}"), Component::Dev, Content::Link(soname))?;
    }
    Ok(())
}

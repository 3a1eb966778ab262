//! The headers and Python files that are installed as they are.

use super::installation::{Content, Installation};
use crate::contents::{PythonFiles, Selection, library_link, may_be_header};
use crate::locations::{generator_outputs, named_folders, project_folder, utf8};
use crate::wheel_uses::generated_modules;
use cubinet_base::{OrLog, Result, paths};
use cubinet_formats::{BuildConfig, Metadata, Pyproject};
use cubinet_manifest::{Component, Manifest};
use cubinet_project::{ProjectId, Use, Workspace};
use cubinet_toolchain::Session;
use std::path::Path;

fn selection<'a>(session: Session<'a>, workspace: &Workspace, project: ProjectId) -> Result<Selection<'a>> {
    let project = &workspace.projects[project];
    Selection::new(session, &Manifest::load(&project.folder)?, &project.facts, !workspace.is_for_package())
}

/// Those that the library's users see.
pub fn add_headers(session: Session, workspace: &Workspace, library: Use, files: &mut Installation) -> Result<()> {
    for used in workspace.visible([library].iter()) {
        if let Use::Library(id, _) = used {
            let unit = &workspace.units[id];
            for folder in named_folders(project_folder(workspace, unit), &unit.target.settings.public_include)? {
                for file in selection(session, workspace, unit.project)?.headers(folder.as_ref())? {
                    let place = format!("include/{}", paths::relative(folder.as_ref(), &file).display());
                    files.add(place, Component::Dev, Content::Copy(utf8(file)))?;
                }
            }
        } else if let Use::Generator(id) = used {
            let outputs = workspace.generators[id].outputs().iter().zip(generator_outputs(workspace, id));
            for (name, file) in outputs.filter(|(name, _)| may_be_header(name.value.as_ref())) {
                files.add(format!("include/{}", name.value), Component::Dev, Content::Copy(file))?;
            }
        }
    }
    Ok(())
}

/// The Python packages that go with the extensions.
pub fn add_python_files(session: Session, workspace: &Workspace, files: &mut Installation) -> Result<()> {
    let project = workspace.root_project();
    if workspace.extensions().next().is_none() {
        return Ok(());
    }
    let settings = Manifest::load(&project.folder)?.wheel(&project.facts)?;
    let (selection, about) =
        (selection(session, workspace, workspace.root())?, BuildConfig::find(&project.folder).folder);
    // What is wrong with that file is for a package that needs it to say.
    let metadata = Metadata {
        name: project.about.name.clone(),
        ..Pyproject::load(&about).or_log("read pyproject.toml").unwrap_or_default().metadata
    };
    let found = PythonFiles::find(&selection, workspace, settings.python_source.as_ref(), &about, &metadata)?;
    let twins: Vec<_> = workspace.extensions().filter_map(|(unit, _)| found.twin_of(unit.name())).collect();
    let generated = generated_modules(workspace, workspace.root(), &settings.uses);
    let is_generated = |place: &String| generated.iter().any(|(other, _)| other == place);
    let mut add = |place: &str, content| files.add(format!("lib/{place}"), Component::Python, content);
    for (place, file) in found.modules.iter().filter(|(place, file)| !twins.contains(&file) && !is_generated(place)) {
        let link = library_link(file.as_ref(), found.modules.iter().map(|(_, other)| Path::new(other)));
        add(place, link.map_or(Content::Copy(file.clone()), Content::Link))?;
    }
    generated.into_iter().try_for_each(|(place, file)| add(&place, Content::Copy(file)))
}

//! The files that are installed from the source tree as they are.

use super::Content;
use crate::Plan;
use crate::contents::{PythonFiles, Selection, library_link};
use cubinet_base::{Result, paths};
use cubinet_formats::{BuildConfig, Metadata, Pyproject};
use cubinet_manifest::Manifest;
use cubinet_project::Unit;
use std::path::Path;

impl Plan<'_> {
    fn selection(&self, project: usize) -> Result<Selection<'_>> {
        let project = &self.workspace.projects[project];
        Selection::new(self.session, &Manifest::load(&project.folder)?, &project.facts, !self.is_for_package())
    }

    /// Each header's place below the prefix, and its path.
    pub(super) fn public_headers(&self, library: &Unit) -> Result<Vec<(String, String)>> {
        let (project, mut headers) = (&self.workspace.projects[library.project], Vec::new());
        for folder in Self::folders(&project.folder, &library.target.settings.public_include)? {
            for file in self.selection(library.project)?.headers(folder.as_ref())? {
                let place = format!("include/{}", paths::relative(folder.as_ref(), &file).display());
                headers.push((place, paths::text(file)));
            }
        }
        Ok(headers)
    }

    /// The Python packages that go with the extensions, by their places below the prefix.
    pub(super) fn installed_python_files(&self) -> Result<Vec<(String, Content)>> {
        let (workspace, project) = (self.workspace, &self.workspace.projects[self.workspace.root()]);
        if workspace.extensions().next().is_none() {
            return Ok(Vec::new());
        }
        let settings = Manifest::load(&project.folder)?.wheel(&project.facts)?;
        let (selection, about) = (self.selection(workspace.root())?, BuildConfig::find(&project.folder).folder);
        // What is wrong with that file is for a package that needs it to say.
        let metadata =
            Metadata { name: project.about.name.clone(), ..Pyproject::load(&about).unwrap_or_default().metadata };
        let found = PythonFiles::find(&selection, workspace, settings.python_source.as_ref(), &about, &metadata)?;
        let twins: Vec<&String> = workspace.extensions().filter_map(|(unit, _)| found.twin_of(unit.name())).collect();
        let content = |file: &String| {
            let link = library_link(file.as_ref(), found.modules.iter().map(|(_, other)| Path::new(other)));
            link.map_or(Content::Copy(file.clone()), Content::Link)
        };
        let generated = self.generated_modules(&settings.uses);
        let is_generated = |place: &String| generated.iter().any(|(other, _)| other == place);
        let modules = found.modules.iter().filter(|(place, file)| !twins.contains(&file) && !is_generated(place));
        let generated = generated.iter().map(|(place, file)| (format!("lib/{place}"), Content::Copy(file.clone())));
        Ok(modules.map(|(place, file)| (format!("lib/{place}"), content(file))).chain(generated).collect())
    }
}

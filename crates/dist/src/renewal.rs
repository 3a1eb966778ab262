//! The part of `build` that renews editable installs.

use crate::{Editable, PackageOptions, Packager, Purpose};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, Result, paths};
use cubinet_build::BuildGraph;
use cubinet_manifest::Manifest;
use cubinet_project::reporter::short_path;
use cubinet_project::{Context, Workspace};

/// Builds the goals of a graph, and returns the exit code.
type Build<'a> = &'a dyn Fn(&Workspace, &BuildGraph, &[Utf8PathBuf]) -> Result<i32>;

/// Its methods return the exit code.
pub struct Renewal<'a> {
    pub context: &'a Context,
    pub build: Build<'a>,
}

impl Renewal<'_> {
    /// `ordinary` is `None` if the project cannot be loaded as the command asks. `in_own_process` is for an install
    /// that needs other variables than this process has.
    pub fn all(
        &self,
        ordinary: Option<&Workspace>,
        targets: &[String],
        in_own_process: impl Fn(&Editable) -> Result<i32>,
    ) -> Result<i32> {
        let may_be_loaded = |name: &String| {
            let Some(workspace) = ordinary else { return true };
            let named = workspace.named(name).unwrap_or_default();
            named.iter().any(|index| ["lib", "extension"].contains(&workspace.units[*index].section()))
        };
        if self.context.request.platform.is_cross() || !targets.is_empty() && !targets.iter().any(may_be_loaded) {
            return Ok(0);
        }
        let mut installs = Editable::all(&self.context.project.folder);
        // Another process could not lock the build folder after this one has, so those come first.
        installs.sort_by_key(|editable| editable.missing_variables().is_empty());
        for editable in &installs {
            let code = if editable.missing_variables().is_empty() {
                self.renew_or_report(editable, ordinary.is_some())?
            } else {
                in_own_process(editable)?
            };
            if code != 0 {
                return Ok(code);
            }
        }
        Ok(0)
    }

    /// What such a process does, and what an import asks for.
    pub fn only(&self, editable: &Editable) -> Result<i32> {
        Manifest::load(&self.context.project.folder)?;
        self.renew_or_report(editable, true)
    }

    fn renew_or_report(&self, editable: &Editable, project_loads: bool) -> Result<i32> {
        let error = match self.renew(editable) {
            Ok(code) => return Ok(code),
            // The ordinary build is about to say what is wrong.
            Err(_) if !project_loads => return Ok(0),
            Err(error) => error,
        };
        let message = format!("cannot renew the editable install for {}: {error}", short_path(&editable.python));
        let error = Diagnostic { message, ..error }.help("install the project again there, or uninstall it");
        if editable.is_in_use {
            self.context.reporter.error(&error);
            return Ok(1);
        }
        // It may be long gone, and must then not stop every build.
        self.context.reporter.warn(&error);
        editable.withdraw(&self.context.project.folder).map(|()| 0)
    }

    fn renew(&self, editable: &Editable) -> Result<i32> {
        let context = self.context;
        let request = editable.request(&context.project.folder, &context.request)?;
        let options = PackageOptions {
            formats: vec!["wheel".to_owned()],
            purpose: Purpose::Edit,
            pythons: vec![paths::text(&editable.python)],
            renews: Some(editable.clone()),
            ..PackageOptions::default()
        };
        let packager = Packager::load(context.session(), &context.project.folder, &request, options)?;
        let prepared = packager.prepare()?;
        context.reporter.status("Renewing", &format!("the editable install for {}", short_path(&editable.python)));
        let code = match &prepared.graph {
            Some((workspace, graph)) => (self.build)(workspace, graph, &prepared.goals)?,
            None => 0,
        };
        if code == 0 {
            prepared.publish()?;
        }
        Ok(code)
    }
}

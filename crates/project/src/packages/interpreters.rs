//! The Pythons of a project. Each is looked for once, and only if something needs it.

use super::frameworks;
use cubinet_base::{PlaceContext, Result, TargetPlatform, unique, variable};
use cubinet_formats::BuildConfig;
use cubinet_manifest::At;
use cubinet_toolchain::python::{self, Python};
use cubinet_toolchain::{Host, Request, Session};
use std::path::{Path, PathBuf};

/// Where uv keeps the environment of the project in `root`, whose `pyproject.toml` may lie in another folder.
pub fn project_environments(root: &Path, pyproject: Option<&Path>) -> Vec<PathBuf> {
    let name = variable("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".to_owned());
    let beside = pyproject.map_or_else(|| BuildConfig::find(root).folder, Path::to_owned);
    // A member of a workspace shares the environment beside the lock file.
    let workspace = root.ancestors().find(|folder| folder.join("uv.lock").is_file());
    unique([&beside, root].into_iter().chain(workspace).map(|folder| folder.join(&name)))
}

pub struct Interpreters<'a> {
    session: &'a Session<'a>,
    folder: &'a Path,
    request: &'a Request,
    /// `python` under `[toolchain]`.
    named: Option<At<String>>,
    pub(crate) for_tools: Option<Python>,
    pub(crate) for_extensions: Option<Python>,
}

impl<'a> Interpreters<'a> {
    pub fn new(session: &'a Session<'a>, folder: &'a Path, request: &'a Request, named: Option<At<String>>) -> Self {
        Self { session, folder, request, named, for_tools: None, for_extensions: None }
    }

    /// The one that extensions are built for. With no `host`, they are for this machine.
    pub fn for_extensions(&mut self, host: Option<&Host>) -> Result<Python> {
        let name = self.request.target_python.as_deref();
        let python = match (&self.for_extensions, host) {
            (Some(known), _) => return Ok(known.clone()),
            (None, Some(host)) if host.platform().is_cross() => {
                let is_chosen = name.is_some() || self.named.is_some();
                python::for_target(self.session, host, self.for_tools()?, name, is_chosen)?
            }
            _ if name.is_some() => self.locate(name)?,
            _ => self.for_tools()?,
        };
        Ok(self.for_extensions.insert(python).clone())
    }

    /// The one that generators and Cython run with.
    pub(crate) fn for_tools(&mut self) -> Result<Python> {
        let python = match (&self.for_tools, self.request.python.as_deref(), &self.named) {
            (Some(known), ..) => return Ok(known.clone()),
            (None, None, Some(named)) => self.locate(Some(&named.value)).at(&named.place)?,
            (None, asked, _) => self.locate(asked)?,
        };
        Ok(self.for_tools.insert(python).clone())
    }

    fn locate(&self, name: Option<&str>) -> Result<Python> {
        let own = project_environments(self.folder, self.request.pyproject.as_deref());
        python::locate(self.session, self.folder, name, own)
    }

    pub(crate) fn platform(&self) -> TargetPlatform {
        self.request.platform
    }

    /// What the build asks of torch's wheel, or `None` if it takes the torch that its Python has.
    pub(crate) fn torch_bounds(&mut self) -> Result<Option<String>> {
        if let Some(release) = &self.request.torch {
            return Ok(Some(frameworks::bounds_of(release)));
        }
        if !self.platform().is_cross() {
            return Ok(None);
        }
        // The other machine is to have the release that this one has.
        let python = self.for_tools()?;
        let installed = python.torch.as_ref().and_then(|torch| cubinet_base::Version::leading(&torch.version));
        let allowed = || self.build_config().run_time_pin(frameworks::TORCH, &python.version).to_string();
        Ok(Some(installed.map_or_else(allowed, |version| frameworks::bounds_of(&version))))
    }

    /// Finds Python if the command names it.
    pub(crate) fn prepare_command(&mut self, command: &[At<String>]) -> Result<()> {
        match command.iter().find(|arg| arg.value.contains("{python}")) {
            Some(arg) => self.for_tools().map(drop).at(&arg.place),
            None => Ok(()),
        }
    }

    pub(crate) fn build_config(&self) -> BuildConfig {
        self.request.pyproject.as_deref().map_or_else(|| BuildConfig::find(self.folder), BuildConfig::read)
    }
}

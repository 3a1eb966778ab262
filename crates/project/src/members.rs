//! The manifests that one command covers: a project's own, and if it is a workspace, those of its members.

use cubinet_base::{Diagnostic, Result};
use cubinet_manifest::{At, Manifest, Options};

/// The one that the command is about comes first.
pub struct Members(pub Vec<Manifest>);

impl Members {
    pub fn load(folder: &std::path::Path) -> Result<Self> {
        let top = Manifest::load(folder)?;
        let listed = top.members()?;
        let (mut names, mut all) = (vec![top.project()?.name], vec![top]);
        for At { value: folder, .. } in listed {
            let member = Manifest::load(&folder)?;
            let about = member.project()?;
            if names.contains(&about.name) {
                let error = Diagnostic::usage(format!("two projects of the workspace are named `{}`", about.name));
                return Err(error.at(&about.name_place).help("rename one of them"));
            }
            names.push(about.name);
            all.push(member);
        }
        Ok(Self(all))
    }

    pub fn top(&self) -> &Manifest {
        &self.0[0]
    }

    /// The options of the first. Each of `given` must be one that some member has.
    pub fn options(&self, given: &[(String, String)]) -> Result<Options> {
        let is_of_another = |name: &str| !self.top().has_option(name) && self.0.iter().any(|it| it.has_option(name));
        self.top().options(&Vec::from_iter(given.iter().filter(|(name, _)| !is_of_another(name)).cloned()))
    }

    /// Those that `names` name. With no names, all.
    pub fn named(&self, names: &[String]) -> Result<Vec<&Manifest>> {
        let known = self.0.iter().map(|member| Ok(member.project()?.name)).collect::<Result<Vec<_>>>()?;
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            return Err(Diagnostic::usage(format!("the workspace has no member `{unknown}`")).suggest(unknown, &known));
        }
        let chosen = self.0.iter().zip(&known).filter(|(_, name)| names.is_empty() || names.contains(name));
        Ok(chosen.map(|(member, _)| member).collect())
    }
}

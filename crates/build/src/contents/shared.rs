//! What the source package of a workspace's member needs from outside the member's folder.

use super::selection::Selection;
use cubinet_base::{Result, paths};
use cubinet_fetch::LOCK_FILE;
use cubinet_manifest::{FILE_NAME, Facts, Manifest};
use cubinet_toolchain::Session;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Empty for a project that is no member.
#[derive(Default)]
pub struct SharedSources {
    /// Those that it has by `path`, in any of its builds.
    pub projects: Vec<Manifest>,
    /// Other dependencies, patches, and prebuilt libraries.
    paths: BTreeSet<PathBuf>,
}

impl SharedSources {
    pub fn of(member: &Manifest, facts: &Facts) -> Result<Self> {
        let (top, mut shared) = (member.top_folder(), Self::default());
        let mut open = if top == member.folder { Vec::new() } else { vec![member.folder.clone()] };
        let mut seen = BTreeSet::new();
        while let Some(folder) = open.pop() {
            if !folder.starts_with(top) || !seen.insert(folder.canonicalize().ok()) {
                continue;
            }
            let manifest = Manifest::load(&folder)?;
            let options = if folder == member.folder { facts.options.clone() } else { manifest.options(&[])? };
            let (facts, whole) = (Facts { options, ..facts.clone() }, |name: &str| paths::tidy(&folder.join(name)));
            // What is wrong with a name is for a build that uses it to say.
            for dependency in manifest.dependencies(&facts).unwrap_or_default() {
                shared.paths.extend(dependency.patches.iter().map(|patch| whole(&patch.value)));
                let (Some(path), false) = (&dependency.path, dependency.is_fetched()) else { continue };
                match whole(&path.value) {
                    project if project.join(FILE_NAME).is_file() => open.push(project),
                    other => shared.paths.extend([other]),
                }
            }
            for target in manifest.targets(&facts).map_or(Vec::new(), |(targets, _)| targets) {
                let flags = target.settings.link_flags.iter().chain(&target.settings.public_link_flags);
                shared.paths.extend(flags.map(|flag| whole(flag.value.strip_prefix("-L").unwrap_or(&flag.value))));
            }
            if !folder.starts_with(&member.folder) {
                shared.projects.push(manifest);
            }
        }
        // The whole workspace would bring members that have nothing to do with this one.
        shared.paths.retain(|path| path.exists() && path.starts_with(top) && !member.folder.starts_with(path));
        shared.paths.retain(|path| !path.starts_with(&member.folder));
        Ok(shared)
    }

    /// `named` are the files that the member's build is known to read. Each project's own `exclude` holds.
    pub fn files(&self, session: Session, member: &Manifest, facts: &Facts, named: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let top = member.top_folder();
        if top == member.folder {
            return Ok(Vec::new());
        }
        let selection_of = |manifest: &Manifest| {
            let facts = Facts { options: manifest.options(&[])?, ..facts.clone() };
            let (all, settings) = (Selection::new(session, manifest, &facts, false)?, manifest.sdist(&facts)?);
            all.including(&settings.include)?.excluding(&manifest.folder, &settings.exclude)
        };
        let (of_top, mut files) = (selection_of(&Manifest::load(top)?)?, named.to_vec());
        for path in &self.paths {
            files.extend(if path.is_dir() { of_top.files_in(path)? } else { vec![path.clone()] });
        }
        let below = Vec::from_iter(self.projects.iter().filter(|project| !member.folder.starts_with(&project.folder)));
        let is_of_project = |file: &PathBuf| below.iter().any(|project| file.starts_with(&project.folder));
        let mut taken = Vec::from_iter(files.iter().filter(|file| !is_of_project(file)).cloned());
        for project in &below {
            taken.extend(selection_of(project)?.sources(files.clone())?);
        }
        taken
            .retain(|file| file.starts_with(top) && !file.starts_with(&member.folder) && !of_top.filter.excludes(file));
        taken.extend([FILE_NAME, LOCK_FILE].map(|name| top.join(name)).into_iter().filter(|file| file.is_file()));
        Ok(taken)
    }
}

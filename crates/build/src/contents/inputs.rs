//! The files that a manifest names, and so a build from the project's sources needs.

use super::includes;
use super::selection::Selection;
use cubinet_base::{Result, paths, unique};
use cubinet_fetch::DEFAULT_TOOLKIT;
use cubinet_manifest::{FILE_NAME, Facts, Generation, Manifest, ProjectVersion, Texts, find_sources};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Those of the project and of the projects that it has by `path`, with a toolkit and without.
pub fn manifest_inputs(selection: &Selection, facts: &Facts) -> Result<BTreeSet<PathBuf>> {
    gather(selection, facts, false)
}

/// For a source package. `named` are the files that `pyproject.toml` needs.
pub fn refuse_excluded_inputs(selection: &Selection, facts: &Facts, named: &[PathBuf]) -> Result<()> {
    if selection.filter.excluded.is_empty() {
        return Ok(());
    }
    let needed = gather(selection, facts, true)?;
    for file in needed.iter().chain(named).filter(|file| file.starts_with(&selection.filter.root)) {
        if let Some(pattern) = selection.filter.exclusion_of(file) {
            let name = paths::relative(&selection.filter.root, file);
            let cause = format!("this leaves out {}, which a build from the source package needs", name.display());
            return Err(pattern.error(cause).help("narrow the pattern, or list that file in `include` under [sdist]"));
        }
    }
    Ok(())
}

/// With `only_needed`, those without which no build from a source package can succeed.
fn gather(selection: &Selection, facts: &Facts, only_needed: bool) -> Result<BTreeSet<PathBuf>> {
    let (mut files, mut folders) = (BTreeSet::new(), Vec::new());
    let (mut projects, mut next) = (vec![selection.filter.root.clone()], 0);
    while let Some(folder) = projects.get(next).cloned() {
        let manifest = Manifest::load(&folder)?;
        let options = if next == 0 { facts.options.clone() } else { manifest.options(&[])? };
        next += 1;
        files.insert(folder.join(FILE_NAME));
        if let Some(ProjectVersion::FromFile(name)) = manifest.project()?.version.map(|version| version.value) {
            files.insert(paths::tidy(&folder.join(name)));
        }
        let joined = |names: &Texts| Vec::from_iter(names.iter().map(|name| paths::tidy(&folder.join(&name.value))));
        // What is wrong with a name is for a build that uses it to say.
        let matched = |patterns: &Texts| joined(&find_sources(&folder, patterns).unwrap_or_default());
        for cuda in [None, Some(facts.cuda.clone().map_or(DEFAULT_TOOLKIT.parse(), Ok)?)] {
            let facts = Facts { cuda, options: options.clone(), ..facts.clone() };
            for target in manifest.targets(&facts).map_or(Vec::new(), |(targets, _)| targets) {
                files.extend(matched(&target.settings.sources));
                let of_files = target.files.iter().map(|(_, flags)| &flags.include);
                folders.extend(of_files.chain([&target.settings.flags.include]).flat_map(joined));
                for public in joined(&target.settings.public_include).into_iter().filter(|public| public.is_dir()) {
                    if !only_needed {
                        files.extend(selection.headers(&public)?);
                    }
                    folders.push(public);
                }
            }
            for generator in manifest.generators(&facts).unwrap_or_default() {
                if only_needed && generator.ships_outputs {
                    continue;
                }
                if let Some(Generation::Command { run, inputs, .. }) = &generator.work {
                    files.extend(matched(inputs));
                    files.extend(joined(run).into_iter().filter(|arg| arg.starts_with(&folder) && arg.is_file()));
                }
            }
            for dependency in manifest.dependencies(&facts).unwrap_or_default() {
                files.extend(joined(&dependency.patches));
                let (Some(path), false, true) = (&dependency.path, dependency.is_fetched(), dependency.is_wanted)
                else {
                    continue;
                };
                let other = paths::tidy(&folder.join(&path.value));
                let is_known = projects.iter().any(|known| known.canonicalize().ok() == other.canonicalize().ok());
                if !is_known && other.join(FILE_NAME).is_file() {
                    projects.push(other);
                }
            }
        }
    }
    let headers = match only_needed {
        true => includes::always_reached(files.iter().cloned(), &unique(folders)),
        false => includes::reached(files.iter().cloned(), &unique(folders), "".as_ref()),
    };
    let is_own = |file: &PathBuf| {
        let is_built = projects.iter().any(|project| file.starts_with(project.join("build")));
        !is_built && (file.starts_with(&selection.filter.root) || !paths::is_of_system(&paths::text(file)))
    };
    files.extend(headers.into_iter().filter(is_own));
    Ok(files)
}

//! The source package.

use super::about::{About, at};
use super::staging::entry_of;
use super::wheels::Planned;
use crate::{Format, Packager, Packed};
use cubinet_base::{Diagnostic, Result, paths};
use cubinet_build::Plan;
use cubinet_build::contents::{PythonFiles, library_link};
use cubinet_build::export::Content;
use cubinet_fetch::LOCK_FILE;
use cubinet_formats::{BuildConfig, Compression, Entry, Files, PYPROJECT, write_tarball};
use cubinet_manifest::{Manifest, TargetKind};
use cubinet_project::stored;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// For a project that has none.
const PLAIN_PYPROJECT: &str = "[build-system]\nrequires = [\"cubinet\"]\nbuild-backend = \"cubinet\"\n";

pub fn refuse_outside_files(manifest: &Manifest, about: &About) -> Result<()> {
    let is_outside = |name: &&String| !paths::tidy(&about.folder.join(name)).starts_with(&manifest.folder);
    if let Some(name) = about.pyproject.sources.iter().find(is_outside) {
        let cause =
            format!("a source package cannot hold {name}, which {PYPROJECT} names outside the project's folder");
        return Err(Diagnostic::usage(cause).help("move it inside, or link to it from there"));
    }
    let Some(path) = manifest.first_outside_path() else { return Ok(()) };
    Err(path
        .error("a source package cannot hold this, as it lies outside the project's folder")
        .help("move it inside, or link to it from there; a dependency can also come from `git`"))
}

/// The generators whose results it holds. A project from git brings its own.
fn shipping<'p>(plan: &'p Plan) -> impl Iterator<Item = (usize, &'p cubinet_project::workspace::Generator, PathBuf)> {
    let workspace = plan.workspace;
    workspace.generators.iter().enumerate().filter(|(_, generator)| generator.ships_outputs).filter_map(
        |(index, generator)| {
            let folder = &workspace.projects[generator.project].folder;
            let inner = folder
                .strip_prefix(&workspace.layout.root)
                .ok()
                .filter(|_| !folder.starts_with(&plan.session.home.folder))?;
            Some((index, generator, inner.to_owned()))
        },
    )
}

pub fn goals(plan: &Plan) -> Vec<String> {
    shipping(plan).flat_map(|(index, ..)| plan.generator_outputs(index)).collect()
}

/// What a wheel would take. An installer asks for the source package alone, and then builds the wheel from it.
fn python_files(packager: &Packager) -> Result<Vec<PathBuf>> {
    let (manifest, about) = (&packager.manifest, &packager.about);
    let targets = manifest.targets(&packager.facts).map_or(Vec::new(), |(targets, _)| targets);
    let extensions = targets.iter().filter(|target| matches!(target.kind, TargetKind::Extension(_)));
    let names: Vec<&str> = extensions.map(|target| target.name.value.as_str()).collect();
    let excluded: Vec<_> = about.pyproject.exclude.iter().map(at).collect();
    let selection = packager.selection.clone().excluding(&about.folder, &excluded)?;
    let folder = manifest.wheel(&packager.facts)?.python_source;
    let found = PythonFiles::beside(&names, &selection, folder.as_ref(), &about.folder, &about.pyproject.metadata)?;
    Ok(found.modules.into_iter().map(|(_, file)| file.into()).collect())
}

/// The project's files, less the metadata and the results of generators.
pub fn sources(packager: &Packager, wheels: &[Planned]) -> Result<Vec<PathBuf>> {
    let (root, about, settings) = (packager.folder(), &packager.about, packager.manifest.sdist(&packager.facts)?);
    let selection = packager.selection.clone().including(&settings.include)?.excluding(root, &settings.exclude)?;
    let mut named: Vec<PathBuf> = selection.inputs(&packager.facts)?.into_iter().collect();
    named.extend(wheels.iter().flat_map(Planned::sources));
    if wheels.is_empty() {
        named.extend(python_files(packager)?);
    }
    named.extend(about.licenses.iter().filter_map(|(_, entry)| Some(entry.path()?.to_owned())));
    let mut of_pyproject: Vec<PathBuf> =
        about.pyproject.sources.iter().map(|name| paths::tidy(&about.folder.join(name))).collect();
    of_pyproject.extend(BuildConfig::read(&about.folder).backend_files());
    selection.warn_of_idle_exclusions();
    selection.refuse_excluded_inputs(&packager.facts, &of_pyproject)?;
    named.extend(of_pyproject);
    named.extend([root.join(LOCK_FILE), about.folder.join(PYPROJECT)].into_iter().filter(|file| file.is_file()));
    selection.sources(named)
}

/// Each file's path below the top folder, and where it comes from.
pub fn contents(packager: &Packager, wheels: &[Planned]) -> Result<BTreeMap<String, Content>> {
    let (root, about, mut contents) = (packager.folder(), &packager.about, BTreeMap::new());
    let files = sources(packager, wheels)?;
    for file in &files {
        let link = library_link(file, files.iter().map(PathBuf::as_path));
        contents.insert(
            paths::text(paths::relative(root, file)),
            link.map_or(Content::Copy(paths::text(file)), Content::Link),
        );
    }
    for plan in wheels.iter().map(|wheel| &wheel.variant.plan) {
        for (index, generator, project) in shipping(plan) {
            let place = paths::text(project.join(stored::place(&generator.name.value, &generator.work)));
            let inputs = stored::inputs_digest(&root.join(project), &generator.work).unwrap_or_default();
            let listing = stored::listing(inputs, generator.outputs(), &plan.generator_outputs(index));
            contents.insert(stored::inputs_file(&place), Content::Text(listing));
            for (output, file) in generator.outputs().iter().zip(plan.generator_outputs(index)) {
                // Variants share one copy, and `pack` sees that theirs are alike.
                contents.entry(format!("{place}/{}", output.value)).or_insert(Content::Copy(file));
            }
        }
    }
    if about.folder != root {
        let inner = paths::relative(root, &about.folder);
        contents.insert(PYPROJECT.to_owned(), Content::Text(BuildConfig::read(&about.folder).forwarding_file(&inner)));
    }
    contents.entry(PYPROJECT.to_owned()).or_insert(Content::Text(PLAIN_PYPROJECT.to_owned()));
    // An index looks for each licence at the path that the metadata gives.
    for (place, file) in about.licenses.iter().filter_map(|(place, entry)| Some((place, entry.path()?))) {
        contents.entry(place.clone()).or_insert(Content::Copy(paths::text(file)));
    }
    let mut metadata = about.pyproject.metadata.clone();
    metadata.fields.push(("Dynamic", "Requires-Dist".to_owned()));
    contents.insert(stored::METADATA.to_owned(), Content::Text(metadata.text()));
    Ok(contents)
}

pub fn pack(packager: &Packager, wheels: &[Planned], scratch: &Path) -> Result<Packed> {
    let mut files = Files::default();
    for (place, content) in contents(packager, wheels)? {
        files.add(place, entry_of(&content)?)?;
    }
    for plan in wheels.iter().map(|wheel| &wheel.variant.plan) {
        for (index, generator, project) in shipping(plan) {
            let place = paths::text(project.join(stored::place(&generator.name.value, &generator.work)));
            for (output, file) in generator.outputs().iter().zip(plan.generator_outputs(index)) {
                let added = files.add(format!("{place}/{}", output.value), Entry::file(file)?);
                added.map_err(|error| error.at(&output.place))?;
            }
        }
    }
    let stem = packager.about.pyproject.metadata.stem();
    let path = scratch.join(format!("{stem}.tar.gz"));
    write_tarball(&files.within(&stem)?, Compression::Gzip, packager.time, &path)?;
    let limit = packager.manifest.sdist(&packager.facts)?.size_limit;
    Packed::of(Format::Sdist, path, Vec::new())?.within(packager, limit.as_ref())
}

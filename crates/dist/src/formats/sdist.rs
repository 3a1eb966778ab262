//! The source package. That of a workspace's member starts at the workspace's folder.

use crate::about::About;
use crate::context::Context;
use crate::format::{Format, Input, Staged};
use crate::variant::entry_of;
use crate::wheels::PlannedWheel;
use crate::{Listed, Packed};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, PlaceContext, Result, paths};
use cubinet_build::contents::{PythonFiles, SharedSources, library_link, manifest_inputs, refuse_excluded_inputs};
use cubinet_build::export::Content;
use cubinet_build::locations::generator_outputs;
use cubinet_fetch::LOCK_FILE;
use cubinet_formats::{BuildConfig, Compression, Entry, Files, PYPROJECT, write_tarball};
use cubinet_manifest::{Facts, Manifest, ProjectVersion, TargetKind};
use cubinet_project::stored;
use cubinet_project::workspace::Generator;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const FORMAT: Format =
    Format { name: "sdist", input: Input::Sources, holds_wheels: |_, _| Ok(false), goals, list, pack };

/// For a project that has none.
const PLAIN_PYPROJECT: &str = "[build-system]\nrequires = [\"cubinet\"]\nbuild-backend = \"cubinet\"\n";

pub fn refuse_outside_files(manifest: &Manifest, facts: &Facts, about: &About) -> Result<()> {
    let top = manifest.top_folder();
    let owner = if top == manifest.folder { "project" } else { "workspace" };
    let is_outside = |name: &&String| !paths::tidy(&about.folder.join(name)).starts_with(top);
    if let Some(name) = about.pyproject.sources.iter().find(is_outside) {
        let cause =
            format!("a source package cannot hold {name}, which {PYPROJECT} names outside the {owner}'s folder");
        return Err(Diagnostic::usage(cause).help("move it inside, or link to it from there"));
    }
    let others = SharedSources::of(manifest, facts)?.projects;
    let Some(path) = [manifest].into_iter().chain(&others).find_map(|it| it.first_outside_path(top)) else {
        return Ok(());
    };
    Err(path
        .error(format!("a source package cannot hold this, as it lies outside the {owner}'s folder"))
        .help("move it inside, or link to it from there; a dependency can also come from `git`"))
}

/// The results of a generator, as the package holds them.
struct Results<'a> {
    generator: &'a Generator,
    /// The folder of its project.
    project: &'a Path,
    /// Their folder in the package.
    place: String,
    files: Vec<Utf8PathBuf>,
}

/// Those of each variant. A project from git brings its own.
fn shipped_results<'a>(context: &Context, wheels: &[PlannedWheel<'a>]) -> Vec<Results<'a>> {
    let mut all = Vec::new();
    for workspace in wheels.iter().map(|wheel| wheel.variant.workspace) {
        for (id, generator) in workspace.generators.iter_enumerated() {
            let project = &workspace.projects[generator.project].folder;
            if generator.ships_outputs
                && !project.starts_with(&workspace.home)
                && let Ok(inner) = project.strip_prefix(context.manifest.top_folder())
            {
                let place = paths::text(inner.join(stored::place(&generator.name.value, &generator.work)));
                all.push(Results { generator, project, place, files: generator_outputs(workspace, id) });
            }
        }
    }
    all
}

fn goals(Staged { context, wheels, .. }: &Staged) -> Result<Vec<Utf8PathBuf>> {
    sources(context, wheels)?;
    Ok(shipped_results(context, wheels).into_iter().flat_map(|results| results.files).collect())
}

fn list(Staged { context, wheels, .. }: &Staged) -> Result<Vec<Listed>> {
    let (name, files) = (context.about.pyproject.metadata.stem(), contents(context, wheels)?.into_keys().collect());
    Ok(vec![Listed { format: FORMAT.name, name, files }])
}

/// What a wheel would take. An installer asks for the source package alone, and then builds the wheel from it.
fn python_files(context: &Context) -> Result<Vec<PathBuf>> {
    let (manifest, about) = (&context.manifest, &context.about);
    let targets = manifest.targets(&context.facts).map_or(Vec::new(), |(targets, _)| targets);
    let extensions = targets.iter().filter(|target| matches!(target.kind, TargetKind::Extension(_)));
    let names: Vec<&str> = extensions.map(|target| target.name.value.as_str()).collect();
    let selection = context.wheel_selection()?;
    let folder = manifest.wheel(&context.facts)?.python_source;
    let found = PythonFiles::beside(&names, &selection, folder.as_ref(), &about.folder, &about.pyproject.metadata)?;
    Ok(found.modules.into_iter().map(|(_, file)| file.into()).collect())
}

/// The project's files, less the metadata and the results of generators.
fn sources(context: &Context, wheels: &[PlannedWheel]) -> Result<Vec<PathBuf>> {
    let (root, about, settings) = (&context.manifest.folder, &context.about, context.manifest.sdist(&context.facts)?);
    let selection = context.selection.clone().including(&settings.include)?.excluding(root, &settings.exclude)?;
    let mut named: Vec<PathBuf> = manifest_inputs(&selection, &context.facts)?.into_iter().collect();
    named.extend(wheels.iter().flat_map(PlannedWheel::sources));
    if wheels.is_empty() {
        named.extend(python_files(context)?);
    }
    named.extend(about.license_files().map(Path::to_owned));
    let mut of_pyproject: Vec<PathBuf> =
        about.pyproject.sources.iter().map(|name| paths::tidy(&about.folder.join(name))).collect();
    of_pyproject.extend(BuildConfig::read(&about.folder).backend_files());
    selection.warn_of_idle_exclusions();
    refuse_excluded_inputs(&selection, &context.facts, &of_pyproject)?;
    named.extend(of_pyproject);
    named.extend([root.join(LOCK_FILE), about.folder.join(PYPROJECT)].into_iter().filter(|file| file.is_file()));
    let shared = SharedSources::of(&context.manifest, &context.facts)?;
    let shared = shared.files(context.session, &context.manifest, &context.facts, &named)?;
    Ok([selection.sources(named)?, shared].concat())
}

/// Each file's path below the top folder, and where it comes from.
fn contents(context: &Context, wheels: &[PlannedWheel]) -> Result<BTreeMap<String, Content>> {
    let (root, about, mut contents) = (context.manifest.top_folder(), &context.about, BTreeMap::new());
    let files = sources(context, wheels)?;
    for file in &files {
        let link = library_link(file, files.iter().map(PathBuf::as_path));
        let content = link.map_or(Content::Copy(paths::text(file).into()), Content::Link);
        contents.insert(paths::text(paths::relative(root, file)), content);
    }
    for Results { generator, project, place, files } in shipped_results(context, wheels) {
        let listing = stored::listing(project, &generator.work, generator.outputs(), &files);
        contents.insert(stored::inputs_file(&place), Content::Text(listing));
        for (output, file) in generator.outputs().iter().zip(files) {
            // Variants share one copy, and `pack` sees that theirs are alike.
            contents.entry(format!("{place}/{}", output.value)).or_insert(Content::Copy(file));
        }
    }
    let inner = paths::relative(root, &about.folder);
    if about.folder != root {
        contents.insert(PYPROJECT.to_owned(), Content::Text(BuildConfig::read(&about.folder).forwarding_file(&inner)));
    }
    contents.entry(paths::text(inner.join(PYPROJECT))).or_insert(Content::Text(PLAIN_PYPROJECT.to_owned()));
    // An index looks for each licence at the path that the metadata gives.
    for (place, file) in about.licenses.iter().filter_map(|(place, entry)| Some((place, entry.path()?))) {
        contents.entry(place.clone()).or_insert(Content::Copy(paths::text(file).into()));
    }
    let mut metadata = about.pyproject.metadata.clone();
    metadata.fields.push(("Dynamic", "Requires-Dist".to_owned()));
    let metadata_in = |folder: &Path| paths::text(paths::relative(root, folder).join(stored::METADATA));
    for other in SharedSources::of(&context.manifest, &context.facts)?.projects {
        let project = other.project()?;
        if project.version.as_ref().is_some_and(|version| matches!(version.value, ProjectVersion::FromGit)) {
            let version = cubinet_project::version::for_package(&context.session, &other.folder, &project)?;
            let text = format!("Metadata-Version: 2.1\nName: {}\nVersion: {version}\n", project.name);
            contents.insert(metadata_in(&other.folder), Content::Text(text));
        }
    }
    // An index reads the one at the top, and a build the one beside the project's manifest.
    for folder in [root, &context.manifest.folder] {
        contents.insert(metadata_in(folder), Content::Text(metadata.text()));
    }
    Ok(contents)
}

fn pack(Staged { context, wheels, .. }: &Staged, _: &[Packed], scratch: &Path) -> Result<Vec<Packed>> {
    let mut files = Files::default();
    for (place, content) in contents(context, wheels)? {
        files.add(place, entry_of(&content)?)?;
    }
    for results in shipped_results(context, wheels) {
        for (output, file) in results.generator.outputs().iter().zip(results.files) {
            files.add(format!("{}/{}", results.place, output.value), Entry::file(file)?).at(&output.place)?;
        }
    }
    let stem = context.about.pyproject.metadata.stem();
    let path = scratch.join(format!("{stem}.tar.gz"));
    write_tarball(&files.within(&stem)?, Compression::Gzip, context.time, &path)?;
    let limit = context.manifest.sdist(&context.facts)?.size_limit;
    Ok(vec![Packed::of(FORMAT.name, path, Vec::new())?.within(context, limit.as_ref())?])
}

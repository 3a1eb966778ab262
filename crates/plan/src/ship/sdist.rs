//! The source package.

use super::about::at;
use super::python_files::{excluder, files_in, is_litter};
use super::{DIST, Format, Packed, Shipment};
use crate::{Plan, git, stored};
use cubinet_base::{Result, paths};
use cubinet_manifest::{Manifest, find_sources};
use cubinet_package::{Compression, Entry, Files, PYPROJECT, write_tarball};
use cubinet_provision::LOCK_FILE;
use std::path::{Path, PathBuf};

const METADATA: &str = "PKG-INFO";

/// For a project that has none.
const PLAIN_PYPROJECT: &str = "[build-system]\nrequires = [\"cubinet\"]\nbuild-backend = \"cubinet\"\n";

pub fn refuse_outside_files(manifest: &Manifest) -> Result<()> {
    let Some(path) = manifest.first_outside_path() else { return Ok(()) };
    Err(path
        .error("a source package cannot hold this, as it lies outside the project's folder")
        .help("move it inside, or link to it from there; a dependency can also come from `git`"))
}

/// The generators whose results it holds. A project from git brings its own.
fn shipping<'p>(plan: &'p Plan) -> impl Iterator<Item = (usize, &'p crate::workspace::Generator, PathBuf)> {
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

/// The files below `folder` that git does not ignore; outside a repository, all that are not a tool's own.
fn sources(shipment: &Shipment, is_excluded: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let (root, session) = (shipment.folder(), shipment.session);
    let own = [
        root.join("build"),
        root.join(DIST),
        root.join(METADATA),
        shipment.order.out.clone(),
        session.home.folder.clone(),
    ];
    let is_wanted = |path: &Path| {
        let is_own = own.iter().any(|own| own == path && own != root) || path.ends_with(stored::FOLDER);
        let is_of_tool = ["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"].iter().any(|mark| path.join(mark).exists());
        !is_own
            && !is_of_tool
            && !is_litter(path)
            && !path.ends_with(".git")
            && !is_excluded(&paths::relative(root, path))
    };
    let listed = git::files(root).filter(|files| files.iter().any(|file| file == cubinet_manifest::FILE_NAME));
    let Some(listed) = listed else {
        return files_in(root, |path| {
            is_wanted(path) && !(paths::name(path).starts_with('.') && path.is_dir() || path.ends_with(".env"))
        });
    };
    let is_there = |path: &PathBuf| path.symlink_metadata().is_ok();
    let is_within_wanted = |path: &PathBuf| path.ancestors().take_while(|above| *above != root).all(is_wanted);
    // git lists a submodule, and a link to a folder, as one entry.
    let starts = listed.iter().map(|file| paths::tidy(&root.join(file))).filter(is_there).filter(is_within_wanted);
    Ok(starts.map(|start| files_in(&start, is_wanted)).collect::<Result<Vec<_>>>()?.concat())
}

pub fn pack(shipment: &Shipment, plans: &[&Plan], scratch: &Path) -> Result<Packed> {
    let (root, about, settings) = (shipment.folder(), &shipment.about, shipment.manifest.sdist(&shipment.facts)?);
    let is_excluded = excluder(&settings.exclude)?;
    let mut paths = sources(shipment, &is_excluded)?;
    // These go in even if git ignores them.
    let targets = shipment.manifest.targets(&shipment.facts).map_or(Vec::new(), |(targets, _)| targets);
    let compiled = targets.iter().flat_map(|target| find_sources(root, &target.settings.sources).unwrap_or_default());
    let licenses = about.pyproject.license_files.iter().flatten().map(at).collect::<Vec<_>>();
    let named =
        compiled.chain(find_sources(root, &licenses)?).map(|file| file.value).chain(about.pyproject.sources.clone());
    let needed = named.chain([LOCK_FILE, PYPROJECT].map(str::to_owned)).filter(|name| !is_excluded(name.as_ref()));
    paths.extend(needed.map(|name| root.join(name)).filter(|path| path.is_file()));
    paths.extend(find_sources(root, &settings.include)?.iter().map(|file| root.join(&file.value)));

    let mut files = Files::default();
    paths.iter().try_for_each(|path| files.add(paths::text(paths::relative(root, path)), Entry::file(path)?))?;
    for plan in plans {
        for (index, generator, project) in shipping(plan) {
            let place = paths::text(project.join(stored::place(&generator.name.value, &generator.work)));
            let inputs = stored::inputs_digest(&root.join(project), &generator.work).unwrap_or_default();
            let listing = stored::listing(inputs, generator.outputs(), &plan.generator_outputs(index));
            files.add(stored::inputs_file(&place), Entry::bytes(listing))?;
            for (output, file) in generator.outputs().iter().zip(plan.generator_outputs(index)) {
                files
                    .add(format!("{place}/{}", output.value), Entry::file(file)?)
                    .map_err(|error| error.at(&output.place))?;
            }
        }
    }
    if files.get(PYPROJECT).is_none() {
        files.add(PYPROJECT, Entry::bytes(PLAIN_PYPROJECT))?;
    }
    let mut metadata = about.pyproject.metadata.clone();
    metadata.fields.push(("Dynamic", "Requires-Dist".to_owned()));
    files.add(METADATA, Entry::bytes(metadata.text()))?;
    let path = scratch.join(format!("{}.tar.gz", metadata.stem()));
    write_tarball(&files.within(&metadata.stem())?, Compression::Gzip, shipment.time, &path)?;
    Packed::of(Format::Sdist, path, Vec::new())?.within(shipment, settings.size_limit.as_ref())
}

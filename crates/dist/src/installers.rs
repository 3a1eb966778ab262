//! Keeps pip and uv from building with the wrong torch, and from keeping a stale build.

use crate::context::Context;
use cubinet_base::{Diagnostic, IoContext, Result, paths, variable};
use cubinet_build::contents::manifest_inputs;
use cubinet_formats::{BuildConfig, PYPROJECT, locked_versions, python_version};
use cubinet_manifest::{Manifest, ProjectVersion, matcher};
use cubinet_project::stored;
use std::path::{Path, PathBuf};

/// The working folder, if it has a `pyproject.toml` to use. An installer runs the back end in the folder of the
/// file that it builds.
pub fn chosen_pyproject(project: &Path, for_installer: bool) -> Result<Option<PathBuf>> {
    let here = cubinet_project::working_folder()?;
    if !here.starts_with(project) {
        // The project is a member: one that `-p` names, or that the top of its source package leads to.
        return Ok(if for_installer { Some(BuildConfig::find(&here).folder) } else { None });
    }
    let has_own = here != project && here.join(PYPROJECT).is_file();
    Ok(if has_own && (for_installer || BuildConfig::read(&here).is_for_cubinet()) { Some(here) } else { None })
}

/// Where a build gets its torch.
#[derive(Debug, PartialEq, Eq)]
pub enum TorchSource {
    Unused,
    /// The environment that the project is installed to has the right one.
    Installed,
    /// The installer must fetch what this requirement says.
    Fetched(String),
}

/// The torch that the extension will run with: the one in `uv.lock`, or else the installed one, unless `pyproject.toml`
/// now rules that out. `python` is a version.
pub fn torch_source(
    manifest: &Manifest,
    pyproject: &Path,
    python: &str,
    installed: Option<&str>,
    uv_lock: Option<&Path>,
) -> TorchSource {
    if !manifest.uses_torch() {
        return TorchSource::Unused;
    }
    let pin =
        python.parse().map(|python| BuildConfig::read(pyproject).run_time_pin("torch", &python)).unwrap_or_default();
    let mut locked = uv_lock.map_or(Vec::new(), |file| locked_versions(file, "torch"));
    locked.retain(|version| pin.allows(version));
    let suits = |version: &str| pin.allows(version) && (locked.is_empty() || locked.iter().any(|one| one == version));
    match &locked[..] {
        _ if installed.is_some_and(suits) => TorchSource::Installed,
        [] => TorchSource::Fetched(format!("torch{pin}")),
        [only] => TorchSource::Fetched(format!("torch=={only}")),
        // These are one release from several indexes, and the installer knows which it takes here.
        [.., last] => {
            let release = python_version(last).map_or(last.clone(), |version| version.without_local().to_string());
            TorchSource::Fetched(format!("torch=={release}"))
        }
    }
}

/// uv keeps a build until one of the project's `cache-keys` changes. If they miss a file that the build depends on,
/// this makes uv ask again next time. `shipped` are the files that the wheel copies.
pub fn keep_uv_from_going_stale(context: &Context, shipped: impl Iterator<Item = PathBuf>) -> Result<()> {
    let folder = &context.about.folder;
    let Some(keys) = BuildConfig::read(folder).cache_keys() else { return Ok(()) };
    if variable("UV").is_none() || stored::version(&context.manifest.folder).is_some() {
        return Ok(());
    }
    let glob = |key: &String| {
        let pattern = cubinet_manifest::At { value: key.clone(), place: context.about.project.name_place.clone() };
        matcher(&pattern, key.trim_start_matches("./")).ok()
    };
    let globs: Vec<_> = keys.files.iter().filter_map(glob).collect();
    let is_watched = |file: &Path| globs.iter().any(|glob| glob.is_match(paths::relative(folder, file)));
    let mut files = manifest_inputs(&context.selection, &context.facts)?;
    files.extend(shipped);
    let is_from_git = context.about.project.version.as_ref().is_some_and(|from| from.value == ProjectVersion::FromGit);
    let missed = match files.iter().find(|file| !is_watched(file)) {
        Some(file) => format!("{{ file = \"{}\" }}", paths::relative(folder, file).display()),
        None if is_from_git && !keys.has_commit_and_tags => "{ git = { commit = true, tags = true } }".to_owned(),
        None => return Ok(()),
    };
    // uv goes by the time of a file's last change of status, so the content and its time stay as they are.
    let keys = [folder.join(PYPROJECT)].into_iter().chain(files).filter(|file| is_watched(file));
    for file in keys.take(1) {
        let touched = file.metadata().and_then(|metadata| std::fs::set_permissions(&file, metadata.permissions()));
        touched.cannot("touch", &file).unwrap_or_else(|warning| context.session.observer.warn(&warning));
    }
    let warning = Diagnostic::usage("uv does not watch all that the build reads, so it will build in every run");
    context.session.observer.warn(&warning.help(format!("add {missed} to `cache-keys` under [tool.uv]")));
    Ok(())
}

//! Other people's sources that come as an archive, and copies of sources with a project's patches.

use crate::downloader::Downloader;
use crate::errors::{explain, without_credentials};
use crate::lock::Source;
use crate::{folders, unpack};
use cubinet_base::{Diagnostic, Digest, Hasher, IoContext, Result, paths, try_run};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// In the home folder.
pub const SOURCES: &str = "sources";

/// The files of the archive at `url`, without the one folder that they may all be in.
pub(crate) fn archive(downloader: &Downloader, url: &str, sha256: Digest) -> Result<PathBuf> {
    let public = without_credentials(url);
    let name = paths::name(public.split(['?', '#']).next().unwrap_or_default());
    folders::provide(&downloader.home, SOURCES, &sha256.to_string(), |folder, _| {
        // Within the folder, so that they go with it after a kill.
        let (file, unpacked) = (folder.join(".cubinet-download"), folder.join(".cubinet-unpacked"));
        download(downloader, url, &name, &file)?;
        let found = Digest::of_file(&file).cannot("read", &file)?;
        if found != sha256 {
            let message = format!("{name} has the wrong checksum: {found}, where {sha256} is wanted");
            let help = "check the address; if this is the archive that you mean, put its checksum in `sha256`";
            return Err(Diagnostic::failure(message).help(help));
        }
        unpack::unpack_sources(&file, &unpacked).map_err(|error| {
            explain(&format!("cannot unpack {name}"), &error)
                .help("name a zip file, or a tar file that is plain or packed by gzip, xz, bzip2 or zstd")
        })?;
        let top = match &paths::entries(&unpacked)[..] {
            [only] if only.is_dir() && !only.is_symlink() && !only.ends_with("include") => only.clone(),
            _ => unpacked.clone(),
        };
        unpack::remove_links_that_lead_out(&top).cannot("write in", folder)?;
        for entry in paths::entries(&top) {
            fs::rename(&entry, folder.join(paths::name(&entry))).cannot("write in", folder)?;
        }
        paths::remove(&file).and_then(|()| paths::remove(&unpacked)).cannot("write in", folder)
    })
}

fn download(downloader: &Downloader, url: &str, name: &str, file: &Path) -> Result<()> {
    if let Some(path) = url.strip_prefix("file://") {
        return fs::copy(path, file).map(drop).cannot("read", path.as_ref());
    }
    let network = downloader.network(name)?;
    let mirrors = [(Source::Conda, &network.conda), (Source::Debian, &network.debian)];
    let mirrored =
        mirrors.iter().find_map(|(source, own)| Some(format!("{own}{}", url.strip_prefix(source.public_address())?)));
    downloader.progress.started(name);
    let advanced = |done| downloader.progress.advanced(done, done);
    let downloaded = network.download(mirrored.as_deref().unwrap_or(url), || File::create(file), advanced);
    downloader.progress.ended();
    downloaded.map(drop)
}

/// What becomes of a link that leads to another place among the same sources. Any other is followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// It stays a link, so that a patch of its target shows through it.
    Kept,
    /// It becomes what it leads to, so that an install of it cannot dangle. One to a folder above it must stay a link.
    Followed,
}

pub struct SourceEntry {
    pub path: PathBuf,
    /// Where it leads from its own folder, if it stays a link.
    pub link: Option<PathBuf>,
}

/// The files and links of a tree of sources, sorted, without git's own and without what builds have left there.
pub fn source_entries(top: &Path, home: &Path, links: Links) -> Vec<SourceEntry> {
    let is_built = |folder: &Path| ["CMakeCache.txt", ".cubinet"].iter().any(|mark| folder.join(mark).exists());
    let is_left_out =
        |path: &Path, is_folder: bool| path.ends_with(".git") || is_folder && (path == home || is_built(path));
    let real_top = top.canonicalize().unwrap_or(top.to_owned());
    let inner_link = |path: &Path| {
        let target = top.join(path.canonicalize().ok()?.strip_prefix(&real_top).ok()?);
        if target.ancestors().take_while(|above| *above != top).any(|above| is_left_out(above, true)) {
            return None;
        }
        let link = paths::relative(path.parent()?, &target);
        let link = if link.as_os_str().is_empty() { ".".into() } else { link };
        Some(SourceEntry { path: path.to_owned(), link: Some(link) })
    };
    let walk = walkdir::WalkDir::new(top).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| !is_left_out(entry.path(), entry.file_type().is_dir()));
    let mut entries = Vec::new();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) => {
                if links == Links::Kept
                    && entry.path_is_symlink()
                    && let Some(link) = inner_link(entry.path())
                {
                    entries.push(link);
                    if entry.file_type().is_dir() {
                        walk.skip_current_dir();
                    }
                } else if entry.file_type().is_file() {
                    entries.push(SourceEntry { path: entry.into_path(), link: None });
                }
            }
            Err(error) if error.loop_ancestor().is_some() => entries.extend(error.path().and_then(inner_link)),
            Err(_) => {}
        }
    }
    entries
}

/// The files among them, also those behind links.
pub fn source_files(top: &Path, home: &Path) -> Vec<PathBuf> {
    let entries = source_entries(top, home, Links::Followed).into_iter();
    entries.filter(|entry| entry.link.is_none()).map(|entry| entry.path).collect()
}

pub fn copy_sources(top: &Path, home: &Path, to: &Path, links: Links) -> Result<()> {
    for SourceEntry { path, link } in source_entries(top, home, links) {
        let copy = to.join(paths::relative(top, &path));
        paths::create_parent(&copy).cannot("copy", &path)?;
        match link {
            Some(target) => paths::link(&target, &copy).cannot("copy", &path)?,
            None => fs::copy(&path, &copy).map(drop).cannot("copy", &path)?,
        }
    }
    Ok(())
}

/// A copy of the sources in `top` with `patches` applied. `identity` stands for the sources.
pub(crate) fn patched(home: &Path, top: &Path, identity: &str, patches: &[PathBuf]) -> Result<PathBuf> {
    let mut name = Hasher::new("patched sources 2");
    name.field(identity);
    for patch in patches {
        name.field(Digest::of_file(patch).cannot("read", patch)?);
    }
    folders::provide(home, SOURCES, &name.finish().short(), |folder, _| {
        copy_sources(top, home, folder, Links::Kept)?;
        patches.iter().try_for_each(|patch| apply(patch, folder))
    })
}

fn apply(patch: &Path, folder: &Path) -> Result<()> {
    let mut command = Command::new("git");
    // Within a repository, git would pass over the files in silence, as they are not at its top.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    command.env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap_or(folder));
    // A checkout on another system may have changed the ends of the patch's lines.
    command.args(["apply", "--whitespace=nowarn", "--ignore-whitespace"]).arg(patch).current_dir(folder);
    try_run(&mut command)?.map(drop).map_err(|said| {
        Diagnostic::usage(format!("{} does not apply:\n{said}", paths::name(patch)))
            .help("make it anew with `git diff`, at the top of this version of the sources")
    })
}

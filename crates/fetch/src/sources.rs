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

/// The files of a tree of sources, sorted, without git's own and without what builds have left there.
pub fn source_files(top: &Path, home: &Path) -> Vec<PathBuf> {
    let is_source = |entry: &walkdir::DirEntry| {
        let is_built = || ["CMakeCache.txt", ".cubinet"].iter().any(|mark| entry.path().join(mark).exists());
        let is_made = || entry.file_type().is_dir() && (entry.path() == home || is_built());
        entry.depth() == 0 || entry.file_name() != ".git" && !is_made()
    };
    let entries = walkdir::WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_source);
    entries.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// Copies those files. Links become what they lead to.
pub fn copy_sources(top: &Path, home: &Path, to: &Path) -> Result<()> {
    source_files(top, home).iter().try_for_each(|file| {
        let copy = to.join(paths::relative(top, file));
        paths::create_parent(&copy).and_then(|()| fs::copy(file, &copy)).map(drop).cannot("copy", file)
    })
}

/// A copy of the sources in `top` with `patches` applied. `identity` stands for the sources.
pub(crate) fn patched(home: &Path, top: &Path, identity: &str, patches: &[PathBuf]) -> Result<PathBuf> {
    let mut name = Hasher::new("patched sources 1");
    name.field(identity);
    for patch in patches {
        name.field(Digest::of_file(patch).cannot("read", patch)?);
    }
    folders::provide(home, SOURCES, &name.finish().short(), |folder, _| {
        copy_sources(top, home, folder)?;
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

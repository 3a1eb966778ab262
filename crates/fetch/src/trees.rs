//! Fetches files, each once, and links sets of them into trees.

use crate::lock::Artifact;
use crate::{Home, Source, explain, unpack};
use cubinet_base::installed::{PACKAGES, TOOLKITS};
use cubinet_base::{Diagnostic, Digest, Hasher, IoContext, Result, lock, paths};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

const DOWNLOADS_AT_ONCE: usize = 6;

/// In each tree: the checksums of the files that it is made of.
const CONTENTS: &str = ".cubinet-files";

/// Installs share it; removing what no tree uses takes it alone.
const IN_USE: &str = "unpacked";

fn tree_name(label: &str, files: &[Artifact]) -> String {
    let readable = label.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    format!(
        "{}-{}",
        readable.trim_start_matches('.'),
        Hasher::new("tree 1").list(files.iter().map(|file| &file.sha256)).finish().short()
    )
}

impl Home {
    pub(crate) fn installed_tree(&self, kind: &str, label: &str, files: &[Artifact]) -> Option<PathBuf> {
        Some(self.folder.join(kind).join(tree_name(label, files))).filter(|folder| folder.is_dir())
    }

    /// The tree of `files`. `finish` sees a new one before it takes its place, which it is told too.
    pub(crate) fn tree(
        &self,
        kind: &str,
        label: &str,
        what: &str,
        files: &[Artifact],
        finish: impl FnOnce(&Path, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        self.provide(kind, &tree_name(label, files), |folder, place| {
            let _in_use = self.lock(IN_USE, File::lock_shared)?;
            self.fetch_all(what, files)?;
            let (conda, others): (Vec<&Artifact>, Vec<&Artifact>) =
                files.iter().partition(|file| file.source() == Source::Conda);
            crate::sources::conda::link(
                &conda.iter().map(|file| self.unpacked(file)).collect::<Vec<_>>(),
                folder,
                place,
            )?;
            for file in others {
                let place_of = if file.source() == Source::Pypi {
                    crate::sources::pypi::place_of
                } else {
                    crate::sources::debian::place_of
                };
                link_files(&self.unpacked(file), folder, place_of).cannot("install into", folder)?;
            }
            let checksums: String = files.iter().map(|file| format!("{}\n", file.sha256)).collect();
            fs::write(folder.join(CONTENTS), checksums).cannot("write in", folder)?;
            finish(folder, place)
        })
    }

    fn unpacked(&self, file: &Artifact) -> PathBuf {
        self.folder.join("unpacked").join(&file.sha256)
    }

    fn fetch_all(&self, what: &str, files: &[Artifact]) -> Result<()> {
        let mut missing: Vec<&Artifact> = files.iter().filter(|file| !self.unpacked(file).is_dir()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        self.network(what)?;
        // They are taken from the end, so the largest start first.
        missing.sort_by_key(|file| file.size);
        let (total, done) =
            (missing.iter().map(|file| file.size).sum(), missing.iter().map(|_| AtomicU64::new(0)).collect::<Vec<_>>());
        let (queue, outcome) = (Mutex::new(missing.into_iter().zip(&done).collect::<Vec<_>>()), Mutex::new(Ok(())));
        let next = || lock(&queue).pop();
        self.progress.started(what);
        std::thread::scope(|scope| {
            for _ in 0..DOWNLOADS_AT_ONCE {
                scope.spawn(|| {
                    while let Some((file, own)) = next() {
                        let advanced = |bytes: u64| {
                            own.store(bytes, Ordering::Relaxed);
                            let sum = done.iter().map(|bytes| bytes.load(Ordering::Relaxed)).sum();
                            self.progress.advanced(sum, sum.max(total));
                        };
                        if let Err(error) = self.fetch(file, advanced) {
                            lock(&queue).clear();
                            *lock(&outcome) = Err(error);
                        }
                    }
                });
            }
        });
        self.progress.ended();
        lock(&outcome).clone()
    }

    pub(crate) fn fetch(&self, file: &Artifact, advanced: impl Fn(u64)) -> Result<PathBuf> {
        self.provide("unpacked", &file.sha256, |folder, _| {
            let (name, network) = (file.file_name(), self.network(file.file_name())?);
            // Within the folder, so that it goes with it after a kill.
            let archive = folder.join(format!(".download-{name}"));
            network.download(&network.address_of(file)?, || File::create(&archive), advanced)?;
            let checksum = Digest::of_file(&archive).cannot("read", &archive)?;
            if checksum.to_string() != file.sha256 {
                let error = Diagnostic::failure(format!(
                    "{name} has the wrong checksum: {checksum}, where {} is wanted",
                    file.sha256
                ));
                return Err(error.help("the mirror or the lock file is wrong; nothing of it was kept"));
            }
            unpack::unpack(file.source(), &archive, folder)
                .map_err(|error| explain(&format!("cannot unpack {name}"), &error))?;
            fs::remove_file(&archive).cannot("remove", &archive)
        })
    }

    /// Removes the trees that `is_unwanted` names, and the files that no other uses.
    pub(crate) fn remove_trees(&self, kind: &str, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let _alone = self.lock(IN_USE, File::lock)?;
        let entries =
            |kind: &str| fs::read_dir(self.folder.join(kind)).into_iter().flatten().flatten().map(|entry| entry.path());
        // Renamed first, so that a kill leaves no half of one under its name.
        let remove = |path: PathBuf| {
            let gone = path.with_file_name(".removed");
            paths::remove(&gone)
                .and_then(|()| fs::rename(&path, &gone))
                .and_then(|()| paths::remove(&gone))
                .cannot("remove", &path)
        };
        entries(kind)
            .filter(|path| is_unwanted(&paths::name(path)))
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(remove)?;
        let lists: Vec<String> = entries(TOOLKITS)
            .chain(entries(PACKAGES))
            .filter_map(|tree| fs::read_to_string(tree.join(CONTENTS)).ok())
            .collect();
        let used: HashSet<&str> = lists.iter().flat_map(|list| list.lines()).chain([".removed"]).collect();
        entries("unpacked")
            .filter(|path| !used.contains(paths::name(path).as_str()))
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(remove)
    }
}

/// Links each file of `from` that `place_of` has a place for into `to`. It replaces a file that is there.
pub(crate) fn link_files(from: &Path, to: &Path, place_of: fn(&Path) -> Option<PathBuf>) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let place = place_of(&paths::relative(from, entry.path()))
            .filter(|_| !entry.file_type().is_dir())
            .map(|place| to.join(place));
        let Some(place) = place else { continue };
        paths::create_parent(&place).and_then(|()| paths::remove(&place))?;
        if !entry.path_is_symlink() {
            fs::hard_link(entry.path(), &place).or_else(|_| fs::copy(entry.path(), &place).map(drop))?;
        } else if let Some(target) =
            Some(fs::read_link(entry.path())?).filter(|target| target.file_name() == Some(target.as_os_str()))
        {
            // Folders are rearranged, so only a link within one still holds.
            paths::link(&target, &place)?;
        }
    }
    Ok(())
}

//! Which results the commands in a folder have used, so that [`crate::archive`] can carry just those.
//!
//! Each folder has a journal of keys and entries that only grows by appending, and beside it a link to the folder.

use cubinet_base::{Digest, OrLog, paths};
use cubinet_store::Store;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A longer journal is written anew, with each key once.
const MOST_BYTES: u64 = 8 << 20;

fn journals(store: &Store) -> PathBuf {
    store.folder().join("uses")
}

/// Notes that a command in `folder` has used the entry `name` under `key`. A cache that can only be read keeps no note.
pub(crate) fn note_in(store: &Store, folder: Option<&Path>, key: &Digest, name: &Digest) {
    if let Some(folder) = folder {
        append(store, folder, key, name).or_log("note the use of a result");
    }
}

fn append(store: &Store, folder: &Path, key: &Digest, name: &Digest) -> io::Result<()> {
    let journal = journals(store).join(Digest::of(paths::text(folder)).short());
    let mut file = File::options().append(true).open(&journal).or_else(|_| begin(store, folder, &journal))?;
    // One write, so that notes from many processes do not mix.
    file.write_all(&[key.0, name.0].concat())?;
    if file.metadata()?.len() < MOST_BYTES {
        return Ok(());
    }
    let latest: BTreeMap<Digest, Digest> = read(&journal).into_iter().collect();
    let kept = latest.iter().take(MOST_BYTES as usize / 128);
    paths::write_atomically(&journal, &kept.flat_map(|(key, name)| [key.0, name.0].concat()).collect::<Vec<_>>())
}

fn begin(store: &Store, folder: &Path, journal: &Path) -> io::Result<File> {
    fs::create_dir_all(journals(store))?;
    for (link, _) in folders(store).filter(|(_, folder)| !folder.exists()) {
        paths::remove(&link.with_extension("")).and_then(|()| paths::remove(&link)).or_log("remove a journal");
    }
    // Another process may have made it just now.
    paths::link(folder, &journal.with_extension("folder")).or_log("name the folder of a journal");
    File::options().append(true).create(true).open(journal)
}

/// Each link with the folder that it names.
fn folders(store: &Store) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    paths::entries(&journals(store)).into_iter().filter_map(|link| Some((link.clone(), link.read_link().ok()?)))
}

fn read(journal: &Path) -> Vec<(Digest, Digest)> {
    let bytes = fs::read(journal).unwrap_or_default();
    let digests = bytes.as_chunks::<32>().0;
    digests.as_chunks::<2>().0.iter().map(|[key, name]| (Digest(*key), Digest(*name))).collect()
}

/// For each journal of `top` and the folders below it, the last entry under each key.
pub(crate) fn below(store: &Store, top: &Path) -> Vec<(Digest, Digest)> {
    let links = folders(store).filter(|(_, folder)| folder.starts_with(top));
    let latest = links.flat_map(|(link, _)| BTreeMap::from_iter(read(&link.with_extension(""))));
    cubinet_base::unique(latest)
}

//! The size limit, and the commands that look after the cache.

use crate::{FORMAT, Store, sealed_payload};
use cubinet_base::temporary::Temporary;
use cubinet_base::{Digest, paths};
use serde::Serialize;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

const BUCKETS: [&str; 3] = ["blobs", "records", "outbox"];

/// A number of entries, and the disk space that they take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

impl Usage {
    fn add(&mut self, entry: &Entry) {
        self.entries += 1;
        self.bytes += entry.bytes;
    }
}

struct Entry {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

fn on_disk(metadata: &fs::Metadata) -> u64 {
    metadata.len().next_multiple_of(4096)
}

impl Store {
    /// Moves a finished file into place, and evicts old entries if that passes the limit.
    pub(crate) fn admit(&self, file: Temporary<NamedTempFile>, path: &Path) -> io::Result<()> {
        let bytes = on_disk(&file.made.as_file().metadata()?);
        if bytes > self.limit / 2 {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "too large for the cache"));
        }
        paths::create_parent(path)?;
        self.update("size", |size: &mut Option<u64>| {
            let replaced = fs::metadata(path).map_or(0, |old| on_disk(&old));
            // Unlinking first spares the flush that ext4 starts on a rename over a file.
            let _ = fs::remove_file(path);
            file.made.persist(path)?;
            *size = Some(match size.map(|size| (size + bytes).saturating_sub(replaced)) {
                Some(size) if size <= self.limit => size,
                // Going well below the limit keeps these walks rare.
                _ => self.evict_down_to(self.limit - self.limit / 5).0.bytes,
            });
            Ok(())
        })?
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.entries().for_each(|entry| usage.add(&entry));
        usage
    }

    /// Removes the entries unused for longest until the rest fit in `bytes`. Returns what it removed.
    pub fn collect(&self, bytes: u64) -> io::Result<Usage> {
        self.sweep_scratch();
        self.remove_older_formats();
        self.update("size", |size: &mut Option<u64>| {
            let (kept, removed) = self.evict_down_to(bytes);
            *size = Some(kept.bytes);
            removed
        })
    }

    /// Reads every entry and removes the damaged ones. Returns the sound and the damaged.
    pub fn verify(&self) -> io::Result<(Usage, Usage)> {
        let (mut sound, mut damaged) = (Usage::default(), Usage::default());
        for entry in self.entries() {
            if self.is_sound(&entry.path) {
                sound.add(&entry);
            } else if entry.path.exists() {
                paths::remove(&entry.path)?;
                damaged.add(&entry);
            }
        }
        self.collect(self.limit)?;
        Ok((sound, damaged))
    }

    /// Nothing reads or evicts their entries any more.
    fn remove_older_formats(&self) {
        for older in (1..).map(|number| format!("v{number}")).take_while(|name| name != FORMAT) {
            let folder = self.folder.with_file_name(older);
            if folder.join("records").is_dir() && folder.join("size").is_file() {
                let _ = paths::remove(&folder);
            }
        }
    }

    fn is_sound(&self, path: &Path) -> bool {
        let Some(name) = Digest::from_hex(&paths::name(path)) else { return false };
        if path == self.entry("blobs", &name) {
            Digest::of_file(path).is_ok_and(|digest| digest == name)
        } else {
            fs::read(path).is_ok_and(|bytes| sealed_payload(&name, &bytes).is_some())
        }
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        let files = BUCKETS.iter().flat_map(|bucket| WalkDir::new(self.folder.join(bucket))).flatten();
        files.filter_map(|file| {
            let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
            Some(Entry { bytes: on_disk(&metadata), used: metadata.modified().ok()?, path: file.into_path() })
        })
    }

    /// Returns what is kept and what is removed.
    fn evict_down_to(&self, bytes: u64) -> (Usage, Usage) {
        let mut entries: Vec<Entry> = self.entries().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.used));
        let (mut kept, mut removed) = (Usage::default(), Usage::default());
        for entry in &entries {
            let fits = removed.entries == 0 && kept.bytes + entry.bytes <= bytes;
            if !fits && fs::remove_file(&entry.path).is_ok() { removed.add(entry) } else { kept.add(entry) }
        }
        (kept, removed)
    }
}

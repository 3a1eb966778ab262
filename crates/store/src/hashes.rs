//! Digests of files, remembered for as long as a file's stamp stays the same.

use crate::{Store, relocated, system};
use cubinet_base::{Digest, Hasher, OrLog, installed, lock, paths};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

pub(crate) const SECOND: i64 = 1_000_000_000;

/// Hashing a file smaller than this is as quick as looking its digest up on disk.
const WORTH_A_RECORD: u64 = 256 << 10;

/// A reading of the coarse clock that the kernel stamps files with.
#[derive(Clone, Copy, Debug)]
pub struct Moment(i64);

impl Moment {
    pub fn now() -> Self {
        Self(system::file_clock())
    }

    pub fn earlier_by(self, span: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(span.as_nanos() as u64))
    }

    /// A moment after everything written so far. Waits for the clock's next tick.
    pub fn next() -> Self {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
        for _ in 0..20 {
            if Self::now().0 > now {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Self::now()
    }
}

/// What `stat` says of a file. No program can set the change time, so an edit always shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub(crate) device: u64,
    pub(crate) inode: u64,
    pub(crate) size: u64,
    pub(crate) modified: i64,
    pub(crate) changed: i64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        system::stamp(metadata)
    }

    pub fn of_file(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|metadata| Self::of(&metadata))
    }

    /// Tells the file from others, and from itself as it was. The tracer in `engine/preload/log.c` works out the same.
    pub fn identity(&self) -> u64 {
        let parts = [self.size, self.second().cast_unsigned(), self.modified.rem_euclid(SECOND).cast_unsigned()];
        parts.into_iter().fold(self.inode, |sum, part| sum.wrapping_mul(1_000_003).wrapping_add(part))
    }

    /// Of the last modification.
    pub fn second(&self) -> i64 {
        self.modified.div_euclid(SECOND)
    }

    /// A stamp with this one's second, that no file has.
    pub fn date_alone(&self) -> Self {
        Self { modified: self.second() * SECOND, ..Self::default() }
    }

    /// Whether the last change was certainly before `moment`, so that any later one gives another stamp.
    pub fn is_before(&self, moment: Moment) -> bool {
        // Some file systems keep whole seconds, and FAT only even ones.
        let resolution = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 };
        self.changed.saturating_add(resolution) < moment.0
    }
}

pub struct FileHashes {
    store: Store,
    /// Files in this folder get digests that do not depend on its path.
    packages: Option<String>,
    home: Option<PathBuf>,
    /// By stamp, and by whether the digest is such a one.
    known: Mutex<HashMap<(Stamp, bool), Digest>>,
}

impl FileHashes {
    pub fn new(store: Store) -> Self {
        Self { store, packages: None, home: None, known: Mutex::default() }
    }

    pub fn set_home(&mut self, home: &Path) {
        (self.packages, self.home) = (Some(paths::text(home.join(installed::PACKAGES))), Some(home.to_owned()));
    }

    /// Where toolkits and packages are installed.
    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// `stamp` as far as it tells of a write. Installed files are hard links, and their change time moves whenever
    /// another install links them, so for them the time of modification stands in.
    pub fn of_writes(&self, path: &Path, stamp: Stamp) -> Stamp {
        let is_installed = self.home().is_some_and(|home| installed::holds(home, path));
        if is_installed { Stamp { changed: stamp.modified.min(stamp.changed), ..stamp } } else { stamp }
    }

    pub fn of(&self, path: &Path) -> io::Result<Digest> {
        self.of_stamped(path, Stamp::of(&fs::metadata(path)?))
    }

    /// Fails if the file no longer has `stamp` once it has been read.
    pub fn of_stamped(&self, path: &Path, stamp: Stamp) -> io::Result<Digest> {
        self.digest(path, stamp, self.packages.as_deref().filter(|folder| path.starts_with(folder)))
    }

    /// Like [`Self::of_stamped`], but always of the very bytes, as a blob's name is.
    pub fn of_bytes(&self, path: &Path, stamp: Stamp) -> io::Result<Digest> {
        self.digest(path, stamp, None)
    }

    fn digest(&self, path: &Path, stamp: Stamp, left_out: Option<&str>) -> io::Result<Digest> {
        if let Some(digest) = lock(&self.known).get(&(stamp, left_out.is_some())) {
            return Ok(*digest);
        }
        let key = || Hasher::new("file digest").field(format!("{stamp:?}")).list(left_out).finish();
        let key = (stamp.size >= WORTH_A_RECORD).then(key);
        let is_settled = stamp.is_before(Moment::now());
        let mut recorded = key.and_then(|key| self.store.record(&key));
        let mut _reading = None;
        if let (Some(key), None) = (key, recorded) {
            // With the lock, a large tool is read once however many compiles start together.
            _reading = self.store.lock(&key).ok();
            recorded = self.store.record(&key);
        }
        let digest = match (recorded, left_out) {
            (Some(digest), _) => digest,
            (None, Some(folder)) => relocated::of_file(path, folder)?,
            (None, None) => Digest::of_file(path)?,
        };
        let is_unwritten = |now| self.of_writes(path, now) == self.of_writes(path, stamp);
        if recorded.is_none() && !Stamp::of_file(path).is_some_and(is_unwritten) {
            return Err(io::Error::other("the file changed while it was read"));
        }
        if is_settled {
            lock(&self.known).insert((stamp, left_out.is_some()), digest);
            if let (Some(key), None) = (key, recorded) {
                self.store.put_record(&key, &digest).or_log("keep the digest of a file");
            }
        }
        Ok(digest)
    }
}

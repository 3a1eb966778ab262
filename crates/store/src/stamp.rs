//! The times and sizes by which a change to a file shows without reading it.

use crate::system::{self, SECOND};
use serde::{Deserialize, Serialize};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

/// A reading of the coarse clock that the kernel stamps files with.
#[derive(Clone, Copy, Debug, Default)]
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
        let nanoseconds = |seconds: i64, rest: i64| seconds.saturating_mul(SECOND).saturating_add(rest);
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn of_file(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|metadata| Self::of(&metadata))
    }

    /// Tells the file from others, and from itself as it was. The tracer in `engine/preload/log.c` works out the same.
    pub fn identity(&self) -> u64 {
        let parts = [self.size, self.second().cast_unsigned(), self.modified.rem_euclid(SECOND).cast_unsigned()];
        parts.into_iter().fold(self.inode, |sum, part| sum.wrapping_mul(1_000_003).wrapping_add(part))
    }

    /// For programs in other languages: the inode, the size, and both times in nanoseconds.
    pub fn text(&self) -> String {
        format!("{} {} {} {}", self.inode, self.size, self.modified, self.changed)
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

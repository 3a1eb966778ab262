//! Working folders and unfinished entries, on the cache's file system.

use crate::Store;
use cubinet_base::temporary::{self, Temporary};
use std::io;
use tempfile::{NamedTempFile, TempDir};

pub type Scratch = Temporary<TempDir>;

impl Store {
    /// An empty folder, removed when dropped.
    pub fn scratch(&self) -> io::Result<Scratch> {
        temporary::folder_in(&self.temporary_folder())
    }

    pub(crate) fn temporary_file(&self) -> io::Result<Temporary<NamedTempFile>> {
        temporary::file_in(&self.temporary_folder(), false)
    }

    /// Removes this process's working folders, before it ends without unwinding.
    pub fn abandon_scratch(&self) {
        temporary::abandon(&self.temporary_folder());
        temporary::abandon(&std::env::temp_dir());
    }

    /// Removes what killed processes left behind.
    pub fn sweep_scratch(&self) {
        temporary::sweep(&self.temporary_folder());
    }
}

//! Working folders and unfinished entries, on the cache's file system.

use crate::Store;
use cubinet_base::temporary::{self, Temporary};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use tempfile::{NamedTempFile, TempDir};

pub type Scratch = Temporary<TempDir>;

impl Store {
    /// An empty folder, removed when dropped. If the cache cannot be written, it is among the system's temporary files.
    pub fn scratch(&self) -> io::Result<Scratch> {
        self.create_folders()
            .and_then(|()| temporary::folder_in(&self.temporary_folder()))
            .or_else(|error| temporary::folder().map_err(|_| error))
    }

    /// A store of this user's among the system's temporary files, for the ledger when this one cannot be written.
    pub fn stand_in(&self) -> io::Result<Self> {
        let user = rustix::process::getuid().as_raw();
        let folder = std::env::temp_dir().join(format!("cubinet-{user}"));
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // Anyone could have made the folder.
        let metadata = folder.symlink_metadata()?;
        if !metadata.is_dir() || metadata.uid() != user {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Self::open(&folder, self.limit)
    }

    pub(crate) fn temporary_file(&self) -> io::Result<Temporary<NamedTempFile>> {
        self.create_folders()?;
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

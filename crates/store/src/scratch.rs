use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;

/// A working folder. It is locked while in use, so that one left by a killed process can be told apart.
pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub(crate) fn create(parent: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix(&Self::prefix()).tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        lock.lock_shared()?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    fn prefix() -> String {
        format!("work-{:08x}-", std::process::id())
    }
}

impl crate::Store {
    /// Removes this process's working folders, for when it is about to end without unwinding.
    pub fn abandon_scratch(&self) {
        for entry in fs::read_dir(self.temporary_folder()).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&Scratch::prefix()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Removes what killed processes left behind.
    pub fn sweep_scratch(&self) {
        for entry in fs::read_dir(self.temporary_folder()).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            // A folder is locked just after it is made. A file is never locked, but is written without a pause.
            let grace = Duration::from_secs(if metadata.is_dir() { 2 } else { 600 });
            let is_old = metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > grace));
            if is_old && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
                let _ = cubinet_base::paths::remove(&entry.path());
            }
        }
    }
}

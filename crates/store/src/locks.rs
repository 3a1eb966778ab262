//! Locks on single bytes of one file. The kernel releases them when their holder dies.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// One opening of a lock file. Two openings exclude each other, also within a process.
pub struct LockFile(File);

/// Released when dropped.
pub struct HeldLock {
    file: LockFile,
    number: u64,
}

impl LockFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path).map(Self)
    }

    pub fn wait_for(self, number: u64) -> io::Result<HeldLock> {
        self.control(libc::F_OFD_SETLKW, libc::F_WRLCK, number)?;
        Ok(HeldLock { file: self, number })
    }

    /// Whether another opening holds `number`.
    pub fn is_held(&self, number: u64) -> io::Result<bool> {
        Ok(self.control(libc::F_OFD_GETLK, libc::F_WRLCK, number)? != libc::F_UNLCK)
    }

    fn control(&self, command: libc::c_int, kind: libc::c_int, number: u64) -> io::Result<libc::c_int> {
        let mut range = libc::flock {
            l_type: kind as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: (number & (u64::MAX >> 2)) as libc::off_t,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and `range` is the argument that these commands take.
        while unsafe { libc::fcntl(self.0.as_raw_fd(), command, &raw mut range) } == -1 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(range.l_type.into())
    }
}

impl HeldLock {
    /// The locked file, for those that also keep data in it.
    pub fn file(&self) -> &File {
        &self.file.0
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec holds a copy of the descriptor.
        let _ = self.file.control(libc::F_OFD_SETLK, libc::F_UNLCK, self.number);
    }
}

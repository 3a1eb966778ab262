//! Wakes threads of other processes, through a futex on the first word of a file.

use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::thread::futex;
use rustix::time::{ClockId, Timespec, clock_gettime};
use std::fs::File;
use std::io;
use std::num::NonZeroU32;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

pub struct SharedFutex {
    file: File,
    word: &'static AtomicU32,
}

impl SharedFutex {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        if file.metadata()?.len() < 4 {
            file.write_all_at(&[0; 4], 0)?;
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, page-aligned and never unmapped. Only the kernel reads through it.
        let word =
            unsafe { AtomicU32::from_ptr(mmap(std::ptr::null_mut(), 4, access, MapFlags::SHARED, &file, 0)?.cast()) };
        Ok(Self { file, word })
    }

    pub fn rings(&self) -> io::Result<u32> {
        let mut word = [0; 4];
        self.file.read_exact_at(&mut word, 0)?;
        Ok(u32::from_ne_bytes(word))
    }

    pub fn ring(&self, channels: NonZeroU32) -> io::Result<()> {
        self.file.write_all_at(&self.rings()?.wrapping_add(1).to_ne_bytes(), 0)?;
        let _ = futex::wake_bitset(self.word, futex::Flags::empty(), i32::MAX as u32, channels);
        Ok(())
    }

    /// Waits a short while, and says whether it may have rung for `channel` since it had rung `rings` times.
    pub fn wait(&self, rings: u32, channel: NonZeroU32) -> bool {
        let deadline = clock_gettime(ClockId::Monotonic) + Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        match futex::wait_bitset(self.word, futex::Flags::empty(), rings, Some(&deadline), channel) {
            Err(Errno::TIMEDOUT) => false,
            Ok(()) | Err(Errno::AGAIN | Errno::INTR) => true,
            Err(_) => {
                std::thread::sleep(Duration::from_millis(10));
                true
            }
        }
    }
}

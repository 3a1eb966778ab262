//! All that this crate asks of Linux.

mod calls;
mod paused;
mod preload;
mod process;
pub mod ptrace;
mod shared_futex;
mod signals;

pub use paused::{connect, cpu_ticks, listened_names, surroundings, wake};
pub use preload::{Preload, memory_file, shared_path};
pub use process::{ancestors, give_way_to, kill_family, own_memory, resident_memory, started_with, wait};
pub use shared_futex::SharedFutex;
pub use signals::{GroupWitness, die_with_parent, end_by, interrupts, is_ignored, is_in_our_group, send};

use cubinet_base::OrLog;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// Each stage under way holds a lock file open.
pub fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).or_log("raise the limit on open files");
}

/// Whether the kernel makes the path up, as it does `/proc/cpuinfo`. `/dev/shm` holds files like any others.
pub fn is_kernels(path: &Path) -> bool {
    if !["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder)) {
        return false;
    }
    let kernels = [
        libc::PROC_SUPER_MAGIC,
        libc::SYSFS_MAGIC,
        libc::CGROUP_SUPER_MAGIC,
        libc::CGROUP2_SUPER_MAGIC,
        libc::DEVPTS_SUPER_MAGIC,
        libc::SELINUX_MAGIC,
    ];
    let is_device = path.metadata().is_ok_and(|metadata| metadata.file_type().is_char_device());
    let is_in_dev = path == Path::new("/dev") || path.parent() == Some(Path::new("/dev")) && !path.is_dir();
    // What is missing is judged by its folder.
    let system = path.ancestors().find_map(|path| rustix::fs::statfs(path).ok());
    is_device
        || is_in_dev
        || path.starts_with("/proc/self")
        || system.is_some_and(|system| kernels.contains(&system.f_type))
}

pub fn physical_memory() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram.saturating_mul(system.mem_unit.into())
}

/// The same for all processes that share this machine's cores.
pub fn boot_id() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

pub fn uptime_seconds() -> u64 {
    clock_gettime(ClockId::Monotonic).tv_sec as u64
}

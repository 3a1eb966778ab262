use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// What all compiles together may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub jobs: usize,
    pub memory: u64,
}

impl Limits {
    pub(crate) fn new(jobs: Option<usize>, memory: Option<u64>) -> Self {
        // The standard library already heeds CPU affinity and cgroup quotas.
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Self { jobs: jobs.unwrap_or_else(cores).max(1), memory: memory.unwrap_or_else(default_memory) }
    }
}

/// Leaves a fifth of the memory to linkers, editors and the system.
fn default_memory() -> u64 {
    cgroup_limits_here().iter().map(|(_, limit)| *limit).fold(crate::system::physical_memory(), u64::min) / 5 * 4
}

/// What a process could take now, if the kernel dropped its copies of files.
pub(crate) fn free_memory() -> u64 {
    let machine = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let available = field(&machine, "MemAvailable:").map_or(u64::MAX, |kibibytes| kibibytes.saturating_mul(1024));
    cgroup_limits_here().iter().filter_map(|(group, limit)| free_in(group, *limit)).fold(available, u64::min)
}

/// The number after `name`, in lines such as `anon 4096`.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split_whitespace().next()?.parse().ok())
}

fn number_in(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

fn free_in(group: &Path, limit: u64) -> Option<u64> {
    let (used, prefix) = match number_in(&group.join("memory.current")) {
        Some(used) => (used, ""),
        None => (number_in(&group.join("memory.usage_in_bytes"))?, "total_"),
    };
    let counts = fs::read_to_string(group.join("memory.stat")).ok()?;
    let of_files =
        ["active_file", "inactive_file"].iter().filter_map(|name| field(&counts, &format!("{prefix}{name}")));
    Some(limit.saturating_sub(of_files.fold(used, u64::saturating_sub)))
}

fn cgroup_limits_here() -> &'static [(PathBuf, u64)] {
    static LIMITS: LazyLock<Vec<(PathBuf, u64)>> = LazyLock::new(|| {
        cgroup_limits(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
    });
    &LIMITS
}

/// The limits on this process's cgroup and those above it, in cgroup v1 or v2, each with the group's folder.
fn cgroup_limits(mount: &Path, membership: &str) -> Vec<(PathBuf, u64)> {
    let mut files = Vec::new();
    for line in membership.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            if controllers.is_empty() {
                files.extend(["memory.max", "memory.high"].map(|name| mount.join(group).join(name)));
            } else if controllers.split(',').any(|name| name == "memory") {
                files.push(mount.join("memory").join(group).join("memory.limit_in_bytes"));
            }
        }
    }
    files.iter().filter_map(|file| Some((file.parent()?.to_owned(), number_in(file)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cgroup_memory(mount: &Path, membership: &str) -> Option<u64> {
        cgroup_limits(mount, membership).into_iter().map(|(_, limit)| limit).min()
    }

    #[test]
    fn copies_of_files_count_as_free() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("two/memory.current", "900\n"),
            ("two/memory.stat", "anon 600\nfile 300\ninactive_file 150\nactive_file 100\nshmem 50\n"),
            ("one/memory.usage_in_bytes", "900\n"),
            ("one/memory.stat", "inactive_file 1\ntotal_inactive_file 20\ntotal_active_file 10\n"),
        ] {
            cubinet_base::paths::write_if_changed(&mount.path().join(file), text.as_bytes()).unwrap();
        }
        let free = |group: &str| free_in(&mount.path().join(group), 1000);
        assert_eq!([free("two"), free("one"), free("none")], [Some(350), Some(130), None]);
    }

    #[test]
    fn the_tightest_cgroup_wins() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "4096\n"),
            ("memory.max", "9000\n"),
            ("memory/memory.limit_in_bytes", "77\n"),
        ] {
            cubinet_base::paths::write_if_changed(&mount.path().join(file), text.as_bytes()).unwrap();
        }
        assert_eq!(cgroup_memory(mount.path(), "0::/a/b\n"), Some(4096));
        assert_eq!(cgroup_memory(mount.path(), "0::/\n"), Some(9000));
        assert_eq!(cgroup_memory(mount.path(), "3:cpu:/x\n4:memory:/docker/unseen\n"), Some(77));
        assert_eq!(cgroup_memory(mount.path(), ""), None);
    }

    #[test]
    fn fuzz_cgroups() {
        let mount = tempfile::tempdir().unwrap();
        cubinet_base::paths::write_if_changed(&mount.path().join("a/memory.max"), b"4096\n").unwrap();
        cubinet_fuzz::text(&["4:cpu,memory:/docker/x\n0::/a/b\n"], |text| {
            cgroup_memory(mount.path(), text).inspect(|limit| assert_eq!(*limit, 4096)).is_some()
        });
    }
}

use serde::{Deserialize, Serialize};
use std::fs;
use std::path::Path;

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
    let physical = crate::system::physical_memory();
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_memory(Path::new("/sys/fs/cgroup"), &membership).map_or(physical, |limit| limit.min(physical)) / 5 * 4
}

/// The tightest limit on this process's cgroup or any above it, in cgroup v1 or v2.
fn cgroup_memory(mount: &Path, membership: &str) -> Option<u64> {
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
    files.iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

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

//! Waiting for, measuring and ending processes.

use crate::status::{Ended, Status};
use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

/// Runs `command` in place of this process. Returns only if it cannot start.
pub fn give_way_to(command: &mut Command) -> io::Error {
    command.exec()
}

pub fn wait(pid: i32) -> io::Result<Ended> {
    wait_for(pid, 0).map(|(_, status, usage)| ending(status, &usage))
}

/// `wait4`: the process, its status and what it has used.
pub(super) fn wait_for(wanted: i32, flags: i32) -> io::Result<(i32, i32, libc::rusage)> {
    // SAFETY: `rusage` is plain data, for which zeroes are valid.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    loop {
        // SAFETY: both pointers are valid for writing.
        let pid = unsafe { libc::wait4(wanted, &raw mut status, flags, &raw mut usage) };
        if pid >= 0 {
            return Ok((pid, status, usage));
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

pub(super) fn ending(status: i32, usage: &libc::rusage) -> Ended {
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let cpu = duration(usage.ru_utime) + duration(usage.ru_stime);
    let status = if libc::WIFEXITED(status) {
        Status::Exited(libc::WEXITSTATUS(status))
    } else {
        Status::Signalled(libc::WTERMSIG(status))
    };
    Ended { status, cpu, memory: usage.ru_maxrss as u64 * 1024, was_stopped: false }
}

fn all_pids() -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The processes that were started with `setting`, which is `NAME=VALUE`, in their environment.
/// Paused compilers belong to no build, and are left out.
pub fn started_with(setting: &[u8]) -> impl Iterator<Item = i32> {
    all_pids().filter(move |pid| {
        let read = |name: &str| std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
        read("environ").split(|byte| *byte == 0).any(|one| one == setting) && read("comm") != b"cubinet-paused\n"
    })
}

/// From `/proc/PID/stat`, where the program's name may hold anything.
fn parent_and_pages(stat: &str) -> Option<(i32, u64)> {
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.nth(1)?.parse().ok()?, fields.nth(19)?.parse().ok()?))
}

fn read_stat(pid: i32) -> Option<(i32, u64)> {
    parent_and_pages(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?))
}

/// The process that started this one, the one that started that, and so on.
pub fn ancestors() -> impl Iterator<Item = u32> {
    let parent = |pid: &u32| u32::try_from(read_stat(pid.cast_signed())?.0).ok();
    std::iter::successors(parent(&std::process::id()), parent).take_while(|pid| *pid > 1)
}

/// `root` and its descendants, each with its resident bytes. Looks only at process ids that `consider` accepts.
fn family(root: i32, consider: impl Fn(i32) -> bool) -> Vec<(i32, u64)> {
    let page = rustix::param::page_size() as u64;
    let read = |pid| read_stat(pid).map(|(parent, pages)| (pid, parent, pages * page));
    let all: Vec<_> = all_pids().filter(|pid| consider(*pid)).filter_map(read).collect();
    let mut found: Vec<(i32, u64)> = all.iter().filter(|p| p.0 == root).map(|p| (p.0, p.2)).collect();
    let mut next = 0;
    while let Some(&(parent, _)) = found.get(next) {
        found.extend(all.iter().filter(|p| p.1 == parent).map(|p| (p.0, p.2)));
        next += 1;
    }
    found
}

/// The memory that a process and its descendants hold now.
pub fn resident_memory(root: i32) -> u64 {
    // Each thread lists its children, where the kernel is built for that. It spares reading every process's entry.
    let Ok(children) = std::fs::read_to_string(format!("/proc/{root}/task/{root}/children")) else {
        // Descendants have higher ids, but for the rare moment when ids wrap around.
        return family(root, |pid| pid >= root).iter().map(|(_, bytes)| bytes).sum();
    };
    let below: u64 = children.split_whitespace().filter_map(|pid| pid.parse().ok()).map(resident_memory).sum();
    memory_of(&root.to_string()) + below
}

/// The memory that this process holds now.
pub fn own_memory() -> u64 {
    memory_of("self")
}

fn memory_of(process: &str) -> u64 {
    let sizes = std::fs::read_to_string(format!("/proc/{process}/statm")).unwrap_or_default();
    let pages = sizes.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok());
    pages.unwrap_or(0) * rustix::param::page_size() as u64
}

/// Children stay in our process group, where a terminal's keys reach them, so they are found by descent.
pub fn kill_family(root: i32) {
    let send = |pid, signal| Pid::from_raw(pid).map(|pid| kill_process(pid, signal));
    let mut frozen = BTreeSet::new();
    // A frozen process starts no other, so this ends.
    while let Some(new) = Some(family(root, |_| true)).filter(|all| all.iter().any(|(pid, _)| !frozen.contains(pid))) {
        for (pid, _) in new {
            send(pid, Signal::STOP);
            frozen.insert(pid);
        }
    }
    for pid in frozen {
        send(pid, Signal::KILL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_the_names_of_processes() {
        cubinet_fuzz::text(&["a) R 9 (b"], |name| {
            let stat = format!("7 ({name}) S 3 7 7 0 -1 4194304 80 0 0 0 0 0 0 0 20 0 1 0 5 2703360 215 0\n");
            assert_eq!(parent_and_pages(&stat), Some((3, 215)));
            true
        });
    }
}

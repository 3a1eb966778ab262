//! Child processes: starting, measuring and stopping them.

use cubinet_base::{lock, paths};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, Once};
use std::time::Duration;

static CHILDREN: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// Added to this process's environment.
    pub env: Vec<(String, String)>,
}

impl Command {
    pub fn to_std(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).current_dir(&self.cwd).envs(self.env.iter().cloned());
        command
    }

    /// The program, then its arguments.
    pub fn words(&self) -> Vec<String> {
        [paths::text(&self.program)].into_iter().chain(self.args.iter().cloned()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Signalled(i32),
}

impl Status {
    pub fn is_success(self) -> bool {
        self == Self::Exited(0)
    }

    /// The exit code as a shell reports it.
    pub fn code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => 128 + signal,
        }
    }
}

pub struct Ended {
    pub status: Status,
    pub cpu: Duration,
    /// The peak of the largest process, in bytes.
    pub memory: u64,
    /// Whether `watch` asked for the end.
    pub was_stopped: bool,
}

/// Runs `command`. While it runs, `watch` is given its process id ten times a second, and stops it by returning true.
pub fn run(command: &mut std::process::Command, mut watch: impl FnMut(i32) -> bool) -> io::Result<Ended> {
    let pid = {
        let mut children = lock(&CHILDREN);
        let pid = command.spawn()?.id().cast_signed();
        children.insert(pid);
        pid
    };
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().stack_size(64 << 10).spawn(move || sender.send(wait(pid)))?;
    let mut was_stopped = false;
    let ended = loop {
        match receiver.recv_timeout(Duration::from_millis(100)) {
            Ok(ended) => break ended,
            Err(RecvTimeoutError::Disconnected) => break Err(io::Error::other("lost track of a child process")),
            Err(RecvTimeoutError::Timeout) if !was_stopped && watch(pid) => {
                was_stopped = true;
                kill_family(pid);
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
    };
    lock(&CHILDREN).remove(&pid);
    ended.map(|ended| Ended { was_stopped, ..ended })
}

fn wait(pid: i32) -> io::Result<Ended> {
    // SAFETY: `rusage` is plain data, for which zeroes are valid.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are valid for writing.
    while unsafe { libc::wait4(pid, &raw mut status, 0, &raw mut usage) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Ended {
        status: if libc::WIFEXITED(status) {
            Status::Exited(libc::WEXITSTATUS(status))
        } else {
            Status::Signalled(libc::WTERMSIG(status))
        },
        cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
        memory: usage.ru_maxrss as u64 * 1024,
        was_stopped: false,
    })
}

/// `root` and its descendants, each with its resident bytes. Looks only at process ids that `consider` accepts.
fn family(root: i32, consider: impl Fn(i32) -> bool) -> Vec<(i32, u64)> {
    let read = |pid: i32| {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        let (parent, pages): (i32, u64) = (fields.nth(1)?.parse().ok()?, fields.nth(19)?.parse().ok()?);
        Some((pid, parent, pages * rustix::param::page_size() as u64))
    };
    let pids = std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let all: Vec<_> = pids.filter(|pid| consider(*pid)).filter_map(read).collect();
    let mut found: Vec<(i32, u64)> = all.iter().filter(|p| p.0 == root).map(|p| (p.0, p.2)).collect();
    let mut next = 0;
    while let Some(&(parent, _)) = found.get(next) {
        found.extend(all.iter().filter(|p| p.1 == parent).map(|p| (p.0, p.2)));
        next += 1;
    }
    found
}

/// The memory that a process and its descendants hold now.
pub(crate) fn resident_memory(root: i32) -> u64 {
    // Descendants have higher ids, but for the rare moment when ids wrap around.
    family(root, |pid| pid >= root).iter().map(|(_, bytes)| bytes).sum()
}

/// The memory that this process holds now.
pub(crate) fn own_memory() -> u64 {
    let pages =
        std::fs::read_to_string("/proc/self/statm").ok().and_then(|sizes| sizes.split(' ').nth(1)?.parse::<u64>().ok());
    pages.unwrap_or(0) * rustix::param::page_size() as u64
}

/// Children stay in our process group, where a terminal's keys reach them, so they are found by descent.
fn kill_family(root: i32) {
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

/// From now on, an interrupt stops every child, calls `clean_up`, and ends this process by the same signal.
pub fn stop_children_on_interrupt(clean_up: impl FnOnce() + Send + 'static) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let wanted = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| !is_ignored(*signal));
        let Ok(mut signals) = signal_hook::iterator::Signals::new(wanted) else { return };
        std::thread::spawn(move || {
            let Some(signal) = signals.forever().next() else { return };
            // The lock is kept, so that no thread starts a child or acts on the death of one.
            let children = lock(&CHILDREN);
            children.iter().copied().for_each(kill_family);
            clean_up();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            std::process::exit(128 + signal);
        });
    });
}

/// As under `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: `sigaction` is plain data, and with no new action the call only reads the present one.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

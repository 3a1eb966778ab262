//! Catching and sending signals.

use cubinet_base::OrLog;
use rustix::process::{Pid, Resource, Rlimit, Signal, getpgid, getpgrp, kill_process, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// A service manager ends the processes of a unit one after another, within this time.
const SPREAD_OF_STOPS: Duration = Duration::from_millis(30);
/// The kernel signals a group in one go.
const SPREAD: Duration = Duration::from_millis(2);

/// Catches the signals that ask this process to end.
pub fn interrupts() -> io::Result<Signals> {
    Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|signal| !is_ignored(*signal)))
}

/// As under `nohup`.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: `sigaction` is plain data, and with no new action the call only reads the present one.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn send(pid: i32, signal: i32) {
    if let (Some(pid), Some(signal)) = (Pid::from_raw(pid), Signal::from_named_raw(signal)) {
        kill_process(pid, signal).or_log("send a signal");
    }
}

pub fn is_in_our_group(pid: i32) -> bool {
    getpgid(Pid::from_raw(pid)) == Ok(getpgrp())
}

/// SIGKILL cannot be caught and sent on, so the kernel is asked to.
pub fn die_with_parent(command: &mut Command) {
    let ask = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
    // SAFETY: it makes one system call, and allocates nothing.
    unsafe { command.pre_exec(ask) };
}

/// Ends this process as the signal would, but leaves no core: the fault was a command's.
pub fn end_by(signal: i32) -> ! {
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).or_log("forbid a core");
    signal_hook::low_level::emulate_default_handler(signal).or_log("end by the same signal");
    std::process::exit(128 + signal)
}

/// A process in our group that blocks every signal. One that is pending there was not sent to us alone.
pub struct GroupWitness {
    process: Child,
    /// One bit for each signal that earlier witnesses had pending, and that nobody has asked about.
    seen: u64,
}

fn start_blocking() -> io::Result<Child> {
    // It ends when its input does, as this process ends.
    let mut command = Command::new("cat");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/");
    // SAFETY: both calls may be made between fork and exec, and zeroes are a valid set.
    unsafe {
        command.pre_exec(|| {
            let mut all = std::mem::zeroed::<libc::sigset_t>();
            libc::sigfillset(&raw mut all);
            libc::sigprocmask(libc::SIG_SETMASK, &raw const all, std::ptr::null_mut());
            Ok(())
        });
    }
    command.spawn()
}

impl GroupWitness {
    pub fn start() -> io::Result<Self> {
        Ok(Self { process: start_blocking()?, seen: 0 })
    }

    /// Whether it has got this signal too, since the last time that it was asked about it.
    pub fn has_seen(&mut self, signal: i32) -> bool {
        let (bit, started) = (1 << (signal - 1), Instant::now());
        let spread = if [SIGTERM, SIGINT].contains(&signal) { SPREAD_OF_STOPS } else { SPREAD };
        while (self.seen | self.pending()) & bit == 0 && started.elapsed() < spread {
            std::thread::sleep(Duration::from_millis(1));
        }
        // Only a new process has nothing pending.
        if self.pending() != 0
            && let Some(fresh) = start_blocking().or_log("watch for signals to the process group")
        {
            self.seen |= self.pending();
            self.end();
            self.process = fresh;
        }
        let has_seen = self.seen & bit != 0;
        self.seen &= !bit;
        has_seen
    }

    fn pending(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
        mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
    }

    fn end(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).or_log("end a witness of signals");
    }
}

impl Drop for GroupWitness {
    fn drop(&mut self) {
        self.end();
    }
}

//! Disturbs the paused compilers of one sandbox.

use crate::sandbox::Sandbox;
use std::fs;
use std::time::Duration;

/// What happens to the paused compilers around one build.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub number: i32,
    /// One bit for each compiler that gets it.
    pub victims: usize,
    /// From the start of the build. With none, the signal comes before it.
    pub delay: Option<Duration>,
}

/// Keeps the paused compilers suspended while it lives.
///
/// They end when they see their headers gone, as these are while the plain build has the project's folder.
pub struct Suspension(Vec<i32>);

fn about(pid: i32, name: &str) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

fn kill(pid: i32, signal: i32) -> bool {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid, signal) == 0 }
}

impl Signal {
    /// Returns how many processes got it.
    pub fn send(self, sandbox: &Sandbox) -> usize {
        std::thread::sleep(self.delay.unwrap_or_default());
        let mut sent = 0;
        for (index, pid) in sandbox.paused_compilers().into_iter().enumerate() {
            if self.victims >> (index % 8) & 1 == 1 && kill(pid, self.number) {
                sent += 1;
            }
        }
        sent
    }
}

impl Suspension {
    /// Those that an edit has suspended are left so.
    pub fn of(sandbox: &Sandbox) -> Self {
        let mut suspended = Vec::new();
        for pid in sandbox.paused_compilers() {
            let is_suspended = String::from_utf8_lossy(&about(pid, "stat")).contains(") T ");
            if !is_suspended && kill(pid, libc::SIGSTOP) {
                suspended.push(pid);
            }
        }
        Self(suspended)
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        for pid in &self.0 {
            kill(*pid, libc::SIGCONT);
        }
    }
}

/// Runs `cache stop`. Kills the compilers that outlive it, and returns their number.
pub fn stop(sandbox: &Sandbox) -> usize {
    let send_to_all = |number| Signal { number, victims: usize::MAX, delay: None }.send(sandbox);
    // A suspended process cannot end itself.
    send_to_all(libc::SIGCONT);
    if sandbox.paused_compilers().is_empty() {
        return 0;
    }
    sandbox.ok("cache stop");
    for _ in 0..300 {
        if sandbox.paused_compilers().is_empty() {
            return 0;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    send_to_all(libc::SIGKILL)
}

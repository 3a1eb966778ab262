//! Kernels that are compiled while a program runs, and the loop of editing and running.

mod archives;
mod jit;
mod python_api;
mod signals;
mod watch;

use crate::sandbox::Sandbox;
use std::process::Child;
use std::time::{Duration, Instant};

/// A command in the background, which a failed test does not leave running.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }
}

fn contents(sandbox: &Sandbox, file: &str) -> String {
    std::fs::read_to_string(sandbox.path(file)).unwrap_or_default()
}

/// The limit only ends a test that has failed.
#[track_caller]
fn wait_for(sandbox: &Sandbox, file: &str, text: &str) {
    let started = Instant::now();
    while !contents(sandbox, file).contains(text) {
        assert!(started.elapsed() < Duration::from_secs(240), "no {text:?} in {:?}", contents(sandbox, file));
        std::thread::sleep(Duration::from_millis(20));
    }
}

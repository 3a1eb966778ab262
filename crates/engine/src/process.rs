//! Child processes: starting, measuring and stopping them.

use crate::status::Ended;
use crate::system;
use cubinet_base::{Digest, OrLog, lock, paths};
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{LazyLock, Mutex, Once, OnceLock};
use std::time::Duration;

pub use system::{end_by, give_way_to};

/// Set to [`mark`] for every child, so that those which outlive a kill of this process can be found.
pub const MARK_VARIABLE: &str = "CUBINET_STARTED_BY";

/// A front end takes some 20 MB more in this time.
pub(crate) const WATCH_INTERVAL: Duration = Duration::from_millis(50);

static CHILDREN: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

static ARE_INTERRUPTS_TAKEN_OVER: AtomicBool = AtomicBool::new(false);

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

/// Runs `command`. While it runs, `watch` is given its process id now and then, and stops it by returning true.
pub fn run(command: &mut std::process::Command, watch: impl FnMut(i32) -> bool) -> io::Result<Ended> {
    supervise(command, |command| Ok(command.spawn()?.id().cast_signed()), system::wait, watch)
}

/// Like [`run`]. `spawn` and `wait` are called on one thread of their own, as ptrace demands.
pub(crate) fn supervise(
    command: &mut std::process::Command,
    spawn: impl FnOnce(&mut std::process::Command) -> io::Result<i32> + Send,
    wait: impl FnOnce(i32) -> io::Result<Ended> + Send,
    mut watch: impl FnMut(i32) -> bool,
) -> io::Result<Ended> {
    let (started, (sender, receiver)) = (&OnceLock::new(), mpsc::channel());
    let start_and_wait = move || {
        let mut children = lock(&CHILDREN);
        let pid = spawn(command.env(MARK_VARIABLE, mark()))?;
        children.insert(*started.get_or_init(|| pid));
        drop(children);
        let ended = wait(pid);
        lock(&CHILDREN).remove(&pid);
        ended
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, move || sender.send(start_and_wait()))?;
        let mut was_stopped = false;
        loop {
            match (receiver.recv_timeout(WATCH_INTERVAL), started.get()) {
                (Ok(ended), _) => return ended.map(|ended| Ended { was_stopped, ..ended }),
                (Err(RecvTimeoutError::Disconnected), _) => {
                    return Err(io::Error::other("lost track of a child process"));
                }
                (Err(RecvTimeoutError::Timeout), Some(&pid)) if !was_stopped && watch(pid) => {
                    was_stopped = true;
                    system::kill_family(pid);
                }
                (Err(RecvTimeoutError::Timeout), _) => {}
            }
        }
    })
}

/// Stands for this process, and for no other before or after it.
pub fn mark() -> &'static str {
    static MARK: LazyLock<String> =
        LazyLock::new(|| Digest::of(format!("{} {:?}", std::process::id(), std::time::SystemTime::now())).to_string());
    &MARK
}

/// Stops all that is left of the children of the process with this mark, which has died.
pub fn stop_marked(mark: &[u8]) {
    let wanted = [MARK_VARIABLE.as_bytes(), b"=", mark].concat();
    if std::env::var_os(MARK_VARIABLE).is_some_and(|own| own.as_encoded_bytes() == mark) {
        return;
    }
    // One may start another and end while the list is read.
    let mut stopped = BTreeSet::new();
    while let Some(pid) = system::started_with(&wanted).find(|pid| stopped.insert(*pid)) {
        system::kill_family(pid);
    }
}

/// From now on, an interrupt stops every child, calls `clean_up`, and ends this process by the same signal.
pub fn stop_children_on_interrupt(clean_up: impl FnOnce() + Send + 'static) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let Some(mut interrupts) = system::interrupts().or_log("catch interrupts") else { return };
        std::thread::spawn(move || {
            let is_ours = |_: &i32| !ARE_INTERRUPTS_TAKEN_OVER.load(Ordering::SeqCst);
            let Some(signal) = interrupts.forever().find(is_ours) else { return };
            // The lock is kept, so that no thread starts a child or acts on the death of one.
            let children = lock(&CHILDREN);
            children.iter().copied().for_each(system::kill_family);
            let _tokens = crate::slots::give_all_back();
            clean_up();
            end_by(signal);
        });
    });
}

/// While this lives, [`stop_children_on_interrupt`] lets interrupts pass.
pub(crate) struct TakenOver;

pub(crate) fn take_over_interrupts() -> TakenOver {
    ARE_INTERRUPTS_TAKEN_OVER.store(true, Ordering::SeqCst);
    TakenOver
}

impl Drop for TakenOver {
    fn drop(&mut self) {
        ARE_INTERRUPTS_TAKEN_OVER.store(false, Ordering::SeqCst);
    }
}

pub fn ask_to_end(pid: i32) {
    system::send(pid, signal_hook::consts::SIGTERM);
}

/// What `command` prints, if it is there and succeeds.
pub fn answer_of(command: &mut std::process::Command) -> Option<String> {
    let first = command.output().ok()?;
    let output = if first.status.code().is_none() { command.output().ok()? } else { first };
    if output.status.success() { Some(String::from_utf8_lossy(&output.stdout).into_owned()) } else { None }
}

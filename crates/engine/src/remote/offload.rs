//! Runs a command on a worker or here, whichever comes to it first.
//!
//! Only a clean run counts. One that fails on a worker is run again here, so errors are always this machine's own.

use super::remote_action::{Packed, Unfaithful};
use super::{Executed, Remote, RemoteAction, RemoteUse, Watch, Workers};
use crate::placement::{self, RemoteStatus, Urgency, Word};
use crate::{Command, Cost, Engine, Finished, Job, Status, Timing};
use cubinet_base::{OrLog, lock};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How often one command is sent to a server that keeps failing.
const MOST_REMOTE_JOBS: u32 = 3;

/// What a worker needs to know of a command, beyond its words.
#[derive(Clone, Copy)]
pub struct Portable<'a> {
    pub tool: &'static str,
    /// Files and folders that it may use. Its tools need not be among them.
    pub inputs: &'a [PathBuf],
    /// All are in `scratch`.
    pub outputs: &'a [PathBuf],
    pub scratch: &'a Path,
    /// Sets up, in an empty folder, a quick command that reads the same tools.
    pub input_probe: &'a (dyn Fn(&Path) -> io::Result<Command> + Sync),
}

/// A command on its way. Dropping it calls it off.
struct RemoteJob<'a> {
    packed: Packed<'a>,
    watch: Arc<Watch>,
    outcome: Arc<OnceLock<(Option<Executed>, RemoteUse)>>,
}

impl<'a> RemoteJob<'a> {
    fn start(remote: Arc<dyn Remote>, (remote_action, packed): (RemoteAction, Packed<'a>)) -> io::Result<Self> {
        let remote_job = Self { packed, watch: Arc::default(), outcome: Arc::default() };
        let (watch, outcome) = (remote_job.watch.clone(), remote_job.outcome.clone());
        std::thread::Builder::new().spawn(move || {
            let mut used = RemoteUse::default();
            let executed = remote.execute(&remote_action, &watch, &mut used);
            outcome.get_or_init(|| (executed, used));
            watch.waiter.unpark();
        })?;
        Ok(remote_job)
    }

    fn remote_status(&self, expected: Cost) -> RemoteStatus {
        let (word, since) = *lock(&self.watch.word);
        RemoteStatus::of_sent(word, since.elapsed().as_millis() as u64, expected.millis)
    }

    fn has_succeeded(&self) -> bool {
        matches!(self.outcome.get(), Some((Some(Executed { code: 0, .. }), _)))
    }

    fn call_off(&self) {
        self.watch.is_called_off.store(true, Ordering::Relaxed);
    }
}

impl Drop for RemoteJob<'_> {
    fn drop(&mut self) {
        self.call_off();
    }
}

impl Engine {
    pub(crate) fn run_anywhere(&self, job: &Job, portable: &Portable) -> io::Result<Finished> {
        let Some((remote, workers)) = self.remote.as_ref().zip(self.workers) else { return self.run(job) };
        let (mut used, mut complaint) = (RemoteUse::default(), None);
        let mut finished = match self.offload(remote, workers, job, portable, &mut used, &mut complaint)? {
            Some(finished) => finished,
            None => self.run(job)?,
        };
        if let Some(trace) = finished.trace.as_ref().filter(|_| !used.ran && finished.status.is_success()) {
            self.learn(job, portable, trace).or_log("keep what a tool reads");
            complaint.inspect(|words| remote.blame_worker(words));
        }
        finished.remote = used;
        self.count_remote(used, |_| ());
        Ok(finished)
    }

    /// `None` if the command must run here. `complaint` gets the words of a worker on which it failed.
    fn offload(
        &self,
        remote: &Arc<dyn Remote>,
        workers: Workers,
        job: &Job,
        portable: &Portable,
        used: &mut RemoteUse,
        complaint: &mut Option<String>,
    ) -> io::Result<Option<Finished>> {
        let expected = self.known_cost(&job.identity).unwrap_or(job.guess);
        if !placement::is_worth_sending(expected.millis, workers) {
            return Ok(None);
        }
        // What was known of the tool when that proved too little. The next run here teaches the rest.
        let mut too_little = None;
        for _ in 0..MOST_REMOTE_JOBS {
            let can_go =
                || remote.takes_work() && (too_little.is_none() || self.known_inputs(job, portable).ok() != too_little);
            // A core that is idle now takes it. While it cannot go, so does any core that comes free.
            loop {
                let is_stranded = !can_go();
                let remote_status = if is_stranded { RemoteStatus::Stranded } else { RemoteStatus::Queued };
                let gives_up = || !is_stranded || can_go();
                if let Some(urgency) = remote_status.urgency(workers)
                    && let Some(finished) = self.offer(job, urgency, &gives_up, None)?
                {
                    return Ok(Some(finished));
                }
                if !is_stranded {
                    break;
                }
            }
            let Ok(remote_job) = self.pack(job, portable).and_then(|packed| RemoteJob::start(remote.clone(), packed))
            else {
                return Ok(None);
            };
            if let Some(finished) = self.race(job, workers, expected, &remote_job)? {
                used.bytes_sent += remote_job.watch.bytes_sent.load(Ordering::Relaxed);
                return Ok(Some(finished));
            }
            let Some((executed, traffic)) = remote_job.outcome.get() else { continue };
            used.add_traffic(*traffic);
            let Some(executed) = executed else { continue };
            let trace = remote_job.packed.faithful_trace(self, job, portable, executed);
            if executed.code == 0 && trace.is_ok() && self.take_outputs(executed, portable).is_ok() {
                used.ran = true;
                self.remember_cost(&job.identity, Cost { millis: (executed.seconds * 1e3) as u64, ..expected });
                let seconds = executed.seconds;
                return Ok(Some(Finished {
                    stdout: executed.stdout.clone(),
                    stderr: executed.stderr.clone(),
                    trace: trace.ok(),
                    timing: Timing { start: Timing::now() - seconds, seconds, cpu_seconds: seconds, memory: 0 },
                    ..Finished::with(Status::Exited(0))
                }));
            }
            let ending = format!("{} ended with {}", portable.tool, executed.code);
            let Err(Unfaithful::Lacked(name)) = trace else {
                *complaint = Some(format!("{ending}. {}", String::from_utf8_lossy(&executed.stderr).trim()));
                self.count_repeat(ending);
                break;
            };
            self.count_repeat(format!("{} lacked {}", portable.tool, name.escape_debug()));
            too_little = Some(remote_job.packed.known_inputs.clone());
        }
        Ok(None)
    }

    fn count_repeat(&self, reason: String) {
        self.count_remote(RemoteUse::default(), |stats| {
            stats.run_again += 1;
            stats.last_repeat = Some(reason);
        });
    }

    /// Waits for the remote job to end, unless a core here gets the command done first.
    fn race(
        &self,
        job: &Job,
        workers: Workers,
        expected: Cost,
        remote_job: &RemoteJob,
    ) -> io::Result<Option<Finished>> {
        while remote_job.outcome.get().is_none() {
            let remote_status = remote_job.remote_status(expected);
            let gives_up = || remote_job.outcome.get().is_some() || remote_job.remote_status(expected) != remote_status;
            match remote_status.urgency(workers) {
                Some(urgency) => match self.offer(job, urgency, &gives_up, Some(remote_job))? {
                    Some(finished) => return Ok(Some(finished)),
                    None => continue,
                },
                None if (job.is_cancelled)() => return Err(io::ErrorKind::Interrupted.into()),
                None => std::thread::park_timeout(Duration::from_millis(500)),
            }
        }
        Ok(None)
    }

    /// Runs the command here if its turn comes before `gives_up` says so, and no worker then beats it.
    fn offer(
        &self,
        job: &Job,
        urgency: Urgency,
        gives_up: &(dyn Fn() -> bool + Sync),
        remote_job: Option<&RemoteJob>,
    ) -> io::Result<Option<Finished>> {
        let has_started = AtomicBool::new(false);
        let is_cancelled = || (job.is_cancelled)() || remote_job.is_some_and(RemoteJob::has_succeeded);
        let on_start = || {
            has_started.store(true, Ordering::Relaxed);
            remote_job
                .filter(|remote_job| lock(&remote_job.watch.word).0 == Word::Queued)
                .inspect(|remote_job| remote_job.call_off());
        };
        let gives_up = || !has_started.load(Ordering::Relaxed) && gives_up();
        let here = Job { command: job.command.clone(), is_cancelled: &is_cancelled, ..*job };
        match self.run_in_turn(&here, urgency, &gives_up, &on_start) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted && !(job.is_cancelled)() => Ok(None),
            other => other.map(Some),
        }
    }

    /// Writes the declared outputs, and nothing else.
    fn take_outputs(&self, executed: &Executed, portable: &Portable) -> io::Result<()> {
        executed.outputs.iter().zip(portable.outputs).try_for_each(|(blob, path)| match blob {
            Some(blob) => self.store.restore(blob, path),
            None => Err(io::ErrorKind::NotFound.into()),
        })
    }
}

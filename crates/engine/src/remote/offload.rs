//! Runs a command on a worker or here, whichever comes to it first.
//!
//! Only a clean run counts. One that fails on a worker is run again here, so errors are always this machine's own.

use super::remote_action::{Packed, Packer, Unfaithful};
use super::{Executed, ExecutionStage, Executor, RemoteAction, RemoteUse, Watch, Workers};
use crate::placement::{self, RemoteStatus, Urgency};
use crate::runner;
use crate::{Cost, Finished, Job, Scheduler, Timing};
use cubinet_base::{OrLog, lock};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How often one command is sent to a server that keeps failing.
const MOST_REMOTE_JOBS: u32 = 3;

/// A command on its way. Dropping it calls it off.
struct RemoteJob<'a> {
    packed: Packed<'a>,
    watch: Arc<Watch>,
    outcome: Arc<OnceLock<(Option<Executed>, RemoteUse)>>,
}

impl<'a> RemoteJob<'a> {
    fn start(remote: Arc<dyn Executor>, (remote_action, packed): (RemoteAction, Packed<'a>)) -> io::Result<Self> {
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
        let (stage, since) = *lock(&self.watch.stage);
        RemoteStatus::of_sent(stage, since.elapsed().as_millis() as u64, expected.millis)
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

/// One job that a worker may run.
pub struct Offload<'a> {
    pub scheduler: &'a Scheduler,
    pub remote: &'a Arc<dyn Executor>,
    pub workers: Workers,
    pub packer: Packer<'a>,
}

impl Offload<'_> {
    pub fn run(&self) -> io::Result<Finished> {
        let (mut used, mut complaint) = (RemoteUse::default(), None);
        let here = || {
            self.scheduler.run_in_turn(self.packer.job, Urgency::Needed, &|| false, &|_, watch| self.run_here(watch))
        };
        let mut finished = self.send(&mut used, &mut complaint)?.map_or_else(here, Ok)?;
        if !used.ran
            && finished.status.is_success()
            && let Some(trace) = &finished.trace
        {
            self.packer.learn(trace, self.packer.portable.inputs).or_log("keep what a tool reads");
            if let Some(message) = complaint {
                self.remote.blame_worker(&message);
            }
        }
        finished.remote = used;
        used.record(self.packer.store, |_| ());
        Ok(finished)
    }

    /// `None` if the command must run here. `complaint` gets the message of a worker on which it failed.
    fn send(&self, used: &mut RemoteUse, complaint: &mut Option<String>) -> io::Result<Option<Finished>> {
        let Self { scheduler, remote, workers, packer: Packer { job, portable, .. } } = *self;
        let expected = scheduler.known_cost(&job.identity).unwrap_or(job.guess);
        if !placement::is_worth_sending(expected.millis, workers) {
            return Ok(None);
        }
        // What was known of the tool when that proved too little. The next run here teaches the rest.
        let mut too_little = None;
        for _ in 0..MOST_REMOTE_JOBS {
            let can_go =
                || remote.takes_work() && (too_little.is_none() || self.packer.known_inputs().ok() != too_little);
            // A core that is idle now takes it. While it cannot go, so does any core that comes free.
            loop {
                let is_stranded = !can_go();
                let remote_status = if is_stranded { RemoteStatus::Stranded } else { RemoteStatus::Queued };
                let gives_up = || !is_stranded || can_go();
                if let Some(urgency) = remote_status.urgency(workers)
                    && let Some(finished) = self.offer(urgency, &gives_up, None)?
                {
                    return Ok(Some(finished));
                }
                if !is_stranded {
                    break;
                }
            }
            let started = self.packer.pack().and_then(|packed| RemoteJob::start(remote.clone(), packed));
            let Some(remote_job) = started.or_log("send a command to a worker") else { return Ok(None) };
            if let Some(finished) = self.race(expected, &remote_job)? {
                used.bytes_sent += remote_job.watch.bytes_sent.load(Ordering::Relaxed);
                return Ok(Some(finished));
            }
            let Some((executed, traffic)) = remote_job.outcome.get() else { continue };
            used.add_traffic(*traffic);
            let Some(executed) = executed else { continue };
            let trace = remote_job.packed.faithful_trace(self.packer, executed);
            if executed.code == 0
                && trace.is_ok()
                && self.take_outputs(executed).or_log("take a worker's outputs").is_some()
            {
                used.ran = true;
                scheduler.remember_cost(&job.identity, Cost { millis: (executed.seconds * 1e3) as u64, ..expected });
                let seconds = executed.seconds;
                let timing = Timing { start: Timing::now() - seconds, seconds, cpu_seconds: seconds, memory: 0 };
                let finished = Finished::success(executed.stdout.clone(), executed.stderr.clone());
                return Ok(Some(Finished { trace: trace.ok(), timing, ..finished }));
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
        RemoteUse::default().record(self.packer.store, |stats| {
            stats.run_again += 1;
            stats.last_repeat = Some(reason);
        });
    }

    /// Waits for the remote job to end, unless a core here gets the command done first.
    fn race(&self, expected: Cost, remote_job: &RemoteJob) -> io::Result<Option<Finished>> {
        while remote_job.outcome.get().is_none() {
            let remote_status = remote_job.remote_status(expected);
            let gives_up = || remote_job.outcome.get().is_some() || remote_job.remote_status(expected) != remote_status;
            match remote_status.urgency(self.workers) {
                Some(urgency) => match self.offer(urgency, &gives_up, Some(remote_job))? {
                    Some(finished) => return Ok(Some(finished)),
                    None => continue,
                },
                None if (self.packer.job.is_cancelled)() => return Err(io::ErrorKind::Interrupted.into()),
                None => std::thread::park_timeout(Duration::from_millis(500)),
            }
        }
        Ok(None)
    }

    /// Runs the command here if its turn comes before `gives_up` says so, and no worker then beats it.
    fn offer(
        &self,
        urgency: Urgency,
        gives_up: &(dyn Fn() -> bool + Sync),
        remote_job: Option<&RemoteJob>,
    ) -> io::Result<Option<Finished>> {
        let (job, has_started) = (self.packer.job, AtomicBool::new(false));
        let is_cancelled = || (job.is_cancelled)() || remote_job.is_some_and(RemoteJob::has_succeeded);
        let gives_up = || !has_started.load(Ordering::Relaxed) && gives_up();
        let here = Job { command: job.command.clone(), is_cancelled: &is_cancelled, ..*job };
        let execute = |_, watch: runner::Watch| {
            has_started.store(true, Ordering::Relaxed);
            if let Some(remote_job) = remote_job
                && lock(&remote_job.watch.stage).0 == ExecutionStage::Queued
            {
                remote_job.call_off();
            }
            self.run_here(watch)
        };
        match self.scheduler.run_in_turn(&here, urgency, &gives_up, &execute) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted && !(job.is_cancelled)() => Ok(None),
            other => other.map(Some),
        }
    }

    /// With no checkpoint, as its trace is to show all that a worker needs.
    fn run_here(&self, watch: runner::Watch) -> io::Result<Finished> {
        let Packer { store, job, .. } = self.packer;
        runner::run_watched(store, &job.command, job.streams, watch)
    }

    /// Writes the declared outputs, and nothing else.
    fn take_outputs(&self, executed: &Executed) -> io::Result<()> {
        executed.outputs.iter().zip(self.packer.portable.outputs).try_for_each(|(blob, path)| match blob {
            Some(blob) => self.packer.store.restore(blob, path),
            None => Err(io::ErrorKind::NotFound.into()),
        })
    }
}

//! Runs one command under a lease, and learns what it costs.

use crate::ledger::{Lease, Ledger};
use crate::placement::Urgency;
use crate::process::{self, Command, Status};
use crate::slots::Slot;
use crate::system::{self, Preload, memory_file};
use crate::{Engine, INSIDE_VARIABLE, RemoteUse, Trace};
use cubinet_base::{Digest, Hasher};
use cubinet_store::Moment;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

/// A command's time and peak memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub millis: u64,
    pub memory: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Streams {
    /// Output is captured, and the use of files is recorded.
    Traced,
    Captured,
    /// The command shares ours, so it cannot be started over.
    Inherited,
}

pub struct Job<'a> {
    pub command: Command,
    pub streams: Streams,
    /// The same for this piece of work from one edit to the next. Its cost is remembered under it.
    pub identity: Digest,
    /// Stands in until the cost is known.
    pub guess: Cost,
    /// Milliseconds of work that must wait for this job.
    pub followed_by: u64,
    /// When the compile that it is part of began, in seconds since 1970.
    pub begun: f64,
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl Job<'_> {
    /// A job that is known by its command and never cancelled.
    pub fn new(command: Command, streams: Streams, guess: Cost) -> Self {
        let identity = Hasher::new("command").list(command.words()).finish();
        Self { command, streams, identity, guess, followed_by: 0, begun: Timing::now(), is_cancelled: &|| false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Seconds since 1970.
    pub start: f64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub memory: u64,
}

impl Timing {
    pub fn now() -> f64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: Status,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub trace: Option<Trace>,
    pub timing: Timing,
    /// Whether we ended it.
    pub was_stopped: bool,
    pub remote: RemoteUse,
}

impl Finished {
    /// The end of a command that took no time and printed nothing.
    pub fn with(status: Status) -> Self {
        Self {
            status,
            stdout: Vec::new(),
            stderr: Vec::new(),
            trace: None,
            timing: Timing { start: Timing::now(), ..Timing::default() },
            was_stopped: false,
            remote: RemoteUse::default(),
        }
    }

    pub fn is_silent(&self) -> bool {
        self.stdout.is_empty() && self.stderr.is_empty()
    }

    /// By SIGKILL, as for lack of memory, whole or in part. An untraced gcc only says what became of its child.
    pub fn was_killed(&self) -> bool {
        let says = |words: &str| memchr::memmem::find(&self.stderr, words.as_bytes()).is_some();
        self.status == Status::KILLED
            || self.trace.as_ref().is_some_and(|trace| trace.lost_a_child)
            || !self.status.is_success() && says("Killed signal terminated program")
    }
}

fn cost_key(identity: &Digest) -> Digest {
    Hasher::new("cost").field(identity).finish()
}

impl Engine {
    /// What the job of this identity cost when it last ran.
    pub fn known_cost(&self, identity: &Digest) -> Option<Cost> {
        self.store.record(&cost_key(identity))
    }

    pub(crate) fn remember_cost(&self, identity: &Digest, cost: Cost) {
        let _ = self.store.put_record(&cost_key(identity), &cost);
    }

    /// Waits for the job's turn, and runs it. A cancelled job gives an error of the kind `Interrupted`.
    pub fn run(&self, job: &Job) -> io::Result<Finished> {
        self.run_in_turn(job, Urgency::Needed, &|| false, &|| ())
    }

    /// Waits for a core, memory and a jobserver's slot. `None` if `gives_up` says so first.
    fn wait_for_turn(
        &self,
        job: &Job,
        cost: Cost,
        urgency: Urgency,
        gives_up: &dyn Fn() -> bool,
    ) -> Option<(Option<Lease<'_>>, Slot<'_>)> {
        let ledger = self.ledger.get_or_init(|| {
            self.store.sweep_scratch();
            Ledger::open(&self.store).ok()
        });
        let (mut priority, is_needed) = (cost.millis + job.followed_by, urgency == Urgency::Needed);
        let mut _turn = None;
        if self.has_workers() {
            priority = urgency.priority((job.begun * 1e3) as u64, priority);
            _turn = Some(self.gates[urgency as usize].enter(priority, gives_up)?);
        }
        loop {
            let slot = is_needed.then(|| self.slots.take());
            let limits = urgency.limits(self.limits());
            let lease = match ledger.as_ref().map(|ledger| ledger.acquire(priority, cost.memory, limits, gives_up)) {
                Some(Ok(lease)) => Some(lease?),
                // Without a ledger, as on a full disk, the build goes on unscheduled.
                _ => None,
            };
            // Waiting with a slot in hand, a job that a worker can run would hold up one that it cannot.
            match slot.or_else(|| self.slots.take_soon()) {
                Some(slot) => return Some((lease, slot)),
                None if gives_up() => return None,
                None => {}
            }
        }
    }

    pub(crate) fn run_in_turn(
        &self,
        job: &Job,
        urgency: Urgency,
        gives_up: &dyn Fn() -> bool,
        on_start: &dyn Fn(),
    ) -> io::Result<Finished> {
        let mut cost = self.known_cost(&job.identity).unwrap_or(job.guess);
        let can_restart = job.streams != Streams::Inherited;
        loop {
            let turn = self.wait_for_turn(job, cost, urgency, &|| (job.is_cancelled)() || gives_up());
            let (mut lease, _slot) = turn.filter(|_| !(job.is_cancelled)()).ok_or(io::ErrorKind::Interrupted)?;
            on_start();
            let mut peak = 0;
            let finished = self.run_watched(&job.command, job.streams, |pid| {
                peak = peak.max(system::resident_memory(pid));
                let must_yield = lease.as_mut().is_some_and(|lease| lease.report(peak));
                (job.is_cancelled)() || must_yield && can_restart
            })?;
            drop(lease);
            match finished {
                _ if finished.was_stopped => cost.memory = cost.memory.max(peak + peak / 2),
                _ if can_restart && finished.was_killed() && cost.memory < u64::MAX => cost.memory = u64::MAX,
                _ => {
                    let measured = Cost {
                        millis: (finished.timing.seconds * 1e3) as u64,
                        memory: finished.timing.memory.max(peak),
                    };
                    if finished.status.is_success() {
                        self.remember_cost(&job.identity, measured);
                    }
                    return Ok(finished);
                }
            }
        }
    }

    /// Runs a command that is too quick or too light to wait for a lease.
    pub fn run_at_once(&self, command: &Command, streams: Streams) -> io::Result<Finished> {
        self.run_watched(command, streams, |_| false)
    }

    /// Like [`Self::run_at_once`], but stops the command once it passes `limit`.
    pub fn run_within(&self, command: &Command, limit: Duration) -> io::Result<Finished> {
        let started = Instant::now();
        self.run_watched(command, Streams::Captured, |_| started.elapsed() > limit)
    }

    fn run_watched(&self, command: &Command, streams: Streams, watch: impl FnMut(i32) -> bool) -> io::Result<Finished> {
        let store = self.store.clone();
        process::stop_children_on_interrupt(move || store.abandon_scratch());
        let mut child = command.to_std();
        child.env(INSIDE_VARIABLE, "1");
        let (stdout, stderr, log) = (memory_file()?, memory_file()?, memory_file()?);
        if streams != Streams::Inherited {
            child.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        }
        if let (Streams::Traced, Some(preload)) = (streams, self.preload.get_or_init(Preload::new)) {
            preload.apply(&mut child, &log);
        }
        let (moment, start, clock) = (Moment::now(), Timing::now(), Instant::now());
        let ended = process::run(&mut child, watch)?;
        let timing = Timing {
            start,
            seconds: clock.elapsed().as_secs_f64(),
            cpu_seconds: ended.cpu.as_secs_f64(),
            memory: ended.memory,
        };
        // A file that was edited after the clock went back would look older than the command.
        let gone_back = Duration::try_from_secs_f64(timing.start + timing.seconds - Timing::now()).unwrap_or_default();
        Ok(Finished {
            status: ended.status,
            stdout: contents(stdout)?,
            stderr: contents(stderr)?,
            trace: Trace::read(log, moment.earlier_by(gone_back)),
            timing,
            was_stopped: ended.was_stopped,
            remote: RemoteUse::default(),
        })
    }
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

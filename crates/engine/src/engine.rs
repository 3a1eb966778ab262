//! Joins the cache, the scheduler and the server.

use crate::checkpoint::Checkpoints;
use crate::placement::Urgency;
use crate::remote::Executor;
use crate::remote::offload::Offload;
use crate::remote::remote_action::Packer;
use crate::runner::Watch;
use crate::{
    Command, Fact, Finished, Hit, Incomplete, Inputs, Job, Keys, Limits, Miss, Portable, Remote, RemoteUse, Roots,
    Scheduler, Streams, Timing, Trace, entry, facts, observe, remote, runner, uses,
};
use cubinet_base::installed::{PACKAGES, TOOLKITS};
use cubinet_base::{Digest, OrLog};
use cubinet_store::{FileHashes, Stamp, Store};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tracing::debug;

/// Enough that look-ups overlap.
const FILES_WITH_A_SERVER: usize = 16;

/// Shared by all the work of one process.
pub struct Engine {
    pub store: Store,
    pub hashes: FileHashes,
    pub scheduler: Scheduler,
    remote: Option<Box<dyn Remote>>,
    executor: Option<Arc<dyn Executor>>,
    /// How long a checkpoint waits for its next use. `None` turns them off.
    pub checkpoint_idle_seconds: Option<u32>,
    /// The folder in which the user has started the command, for `cache export`.
    pub used_in: Option<PathBuf>,
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Some(remote) = &self.remote {
            remote.finish();
        }
    }
}

impl Engine {
    /// `jobs` and `memory` default to what the machine and its cgroup allow.
    ///
    /// Call this before opening files: an inherited jobserver is found by descriptor numbers.
    pub fn new(store: Store, jobs: Option<usize>, memory: Option<u64>) -> Self {
        let scheduler = Scheduler::new(store.clone(), jobs, memory);
        let hashes = FileHashes::new(store.clone());
        Self { scheduler, hashes, store, remote: None, executor: None, checkpoint_idle_seconds: None, used_in: None }
    }

    pub fn has_checkpoints(&self) -> bool {
        self.checkpoint_idle_seconds.is_some()
    }

    /// Looks results up on `remote` too, and sends it what its workers can do.
    pub fn with_remote(mut self, remote: Option<impl Remote + 'static>) -> Self {
        self.executor = remote.as_ref().and_then(Remote::executor);
        self.remote = remote.map(|remote| Box::new(remote) as _);
        if self.has_workers() {
            self.scheduler.expect_workers();
        }
        self
    }

    /// Adds the folders of installed toolkits and packages, which another machine keeps elsewhere.
    pub fn with_installed(&self, roots: Roots) -> Roots {
        let Some(home) = self.hashes.home() else { return roots };
        roots.with(b'k', &home.join(TOOLKITS)).with(Roots::PACKAGES, &home.join(PACKAGES))
    }

    pub fn has_workers(&self) -> bool {
        self.executor.is_some()
    }

    /// How many files a build keeps under way: enough that no core waits for the one stage that a file's others need.
    pub fn files_in_flight(&self) -> usize {
        let waiting_for_server = if self.remote.is_some() { FILES_WITH_A_SERVER } else { 0 };
        (self.limits().jobs * 2)
            .max(self.executor.as_ref().map_or(waiting_for_server, |executor| executor.workers().files))
    }

    pub fn limits(&self) -> Limits {
        self.scheduler.limits()
    }

    /// Gives what `restore` makes of a result from the cache or the server, or else what `run` gives.
    ///
    /// Identical actions in flight run once, also across processes: the others wait, then find the result.
    pub fn cached<T, E>(
        &self,
        keys: Keys,
        roots: &Roots,
        restore: impl Fn(Hit) -> Option<T>,
        run: impl FnOnce(Miss) -> Result<T, E>,
    ) -> Result<T, E> {
        let (Self { store, hashes, .. }, accepted) = (self, keys.accepted());
        let list = || accepted.iter().map(|(key, _)| entry::candidates(store, key)).collect::<Vec<_>>();
        let used_in = if keys.is_of_stage { None } else { self.used_in.as_deref() };
        let server =
            self.remote.as_deref().filter(|remote| keys.is_shared && (!keys.is_of_stage || remote.holds_stages()));
        let look_up = |lists: &[Vec<Digest>], remote, waited_until| {
            accepted.iter().zip(lists).find_map(|((key, origin), candidates)| {
                let (name, saved, inputs) = entry::find(store, hashes, candidates, roots)?;
                let restored = restore(Hit { origin: *origin, saved, inputs, remote, waited_until });
                let outcome = if restored.is_some() { "hit" } else { "miss: the result could not be restored" };
                debug!(?key, ?origin, "{outcome}");
                let restored = restored?;
                uses::note_in(store, used_in, key, &name);
                if let Some(server) = server {
                    remote::cache::publish_if_new(server, store, key, &name, keys.is_of_stage);
                }
                Some(restored)
            })
        };
        let (listed, mut remote) = (list(), RemoteUse::default());
        if let Some(found) = look_up(&listed, remote, None) {
            return Ok(found);
        }
        // The holder may be waiting for the lease that a nested process runs under. Without the lock, work may be done twice.
        let running = if self.scheduler.is_nested() {
            None
        } else {
            store.lock(&keys.loose.unwrap_or(keys.exact)).or_log("wait for an identical action")
        };
        // An identical action may also have ended just before the lock was asked for.
        let (has_waited, latest) = (running.as_ref().is_some_and(|lock| lock.was_contended), list());
        if (has_waited || latest != listed)
            && let Some(found) = look_up(&latest, remote, Some(Timing::now()))
        {
            return Ok(found);
        }
        if let Some(server) = server {
            let keys: Vec<Digest> = accepted.iter().map(|(key, _)| *key).collect();
            remote = remote::cache::fetch(server, store, hashes, &keys, roots);
        }
        if remote.hit
            && let Some(found) = look_up(&list(), remote, None)
        {
            return Ok(found);
        }
        debug!(key = ?keys.exact, "miss");
        run(Miss { store, server, keys, roots, used_in, remote })
    }

    /// Waits for the job's turn, and runs it. A cancelled job gives an error of the kind `Interrupted`.
    pub fn run(&self, job: &Job) -> io::Result<Finished> {
        self.scheduler.run_in_turn(job, Urgency::Needed, &|| false, &|room, watch| {
            let plainly = |watch: Watch| runner::run_watched(&self.store, &job.command, job.streams, watch);
            match (job.pausable, self.checkpoint_idle_seconds) {
                // The build that has started this process may wait for all that it leaves behind.
                (Some(pausable), Some(idle_seconds)) if !self.scheduler.is_nested() => {
                    let (store, hashes) = (&self.store, &self.hashes);
                    Checkpoints { store, hashes, identity: job.identity, room, idle_seconds }
                        .run(pausable, watch, &plainly)
                }
                _ => plainly(watch),
            }
        })
    }

    /// Runs the job on a worker or here, whichever comes to it first.
    pub fn run_anywhere(&self, job: &Job, portable: &Portable) -> io::Result<Finished> {
        let Some(remote) = &self.executor else { return self.run(job) };
        let packer = Packer { store: &self.store, hashes: &self.hashes, job, portable };
        Offload { scheduler: &self.scheduler, remote, workers: remote.workers(), packer }.run()
    }

    /// Runs a command that is too quick or too light to wait for a lease.
    pub fn run_at_once(&self, command: &Command, streams: Streams) -> io::Result<Finished> {
        runner::run_at_once(&self.store, command, streams)
    }

    /// Like [`Self::run_at_once`], but stops the command once it passes `limit`.
    pub fn run_within(&self, command: &Command, limit: Duration) -> io::Result<Finished> {
        let started = Instant::now();
        runner::run_watched(&self.store, command, Streams::Captured, &mut |_| started.elapsed() > limit)
    }

    /// The facts of a trace, or why it is not complete. `own` are the command's outputs and working folders.
    pub fn observe(&self, trace: Option<&Trace>, own: &[PathBuf]) -> Result<Inputs, Incomplete> {
        observe::observe(&self.hashes, trace, own)
    }

    /// The content of files that a command is declared to read.
    pub fn declare(&self, files: &[impl AsRef<str>]) -> io::Result<Inputs> {
        let mut inputs = Inputs::default();
        for file in files.iter().map(AsRef::as_ref) {
            let stamp = Stamp::of(&std::fs::metadata(file)?);
            inputs.0.insert(file.to_owned(), Fact::Content(self.hashes.of_stamped(file.as_ref(), stamp)?, stamp));
        }
        Ok(inputs)
    }

    /// The fact as it stands today, if it still holds.
    pub fn confirm(&self, subject: &str, fact: Fact) -> Option<Fact> {
        facts::confirm(&self.hashes, subject, fact)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Saved;
    use std::cell::Cell;

    #[test]
    fn a_miss_is_looked_up_again_only_for_a_result_that_is_new() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::new(Store::open(folder.path(), 1 << 20).unwrap(), None, None);
        let (keys, roots, tries) = (Keys::exact(Digest::of("key")), Roots::default(), Cell::new(0));
        let store = |note: &[u8]| {
            let save =
                |miss: Miss| miss.store(Saved { note: note.into(), ..Saved::default() }, &Inputs::default(), false);
            engine.cached(keys, &roots, |_| None, save).unwrap();
        };
        store(b"old");
        let refuse = |_| {
            tries.set(tries.get() + 1);
            None
        };
        assert_eq!((engine.cached(keys, &roots, refuse, |_| Err::<(), _>("ran")), tries.get()), (Err("ran"), 1));

        let overtaken = |hit: Hit| {
            if hit.saved.note == b"new" {
                return Some(());
            }
            store(b"new");
            None
        };
        assert_eq!(engine.cached(keys, &roots, overtaken, |_| Err("ran")), Ok(()));
    }
}

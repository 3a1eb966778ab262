//! A server as the engine sees it: every fault becomes a miss, one warning, and a rest from asking.

use crate::Config;
use crate::blobs::{Blobs, transfer_time};
use crate::connection::{Connection, Offer};
use crate::fault::{Fault, Result};
use crate::health::{Health, Service};
use cubinet_base::{Diagnostic, Digest, Hasher, OrLog};
use cubinet_engine::remote::{Executed, Published, RemoteAction, Watch};
use cubinet_engine::{Remote, RemoteUse, Timing, Workers};
use cubinet_store::{BlobId, Outbox, Store};
use futures::future::try_join_all;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// One bad worker is no reason to do without the others.
const MOST_WORKER_FAILURES: u32 = 3;

const MOST_MESSAGE_CHARACTERS: usize = 400;

/// What the client needs of the program.
pub struct Hooks {
    /// `None` in a process that has no terminal. The next one that has then tells.
    pub warn: Option<fn(&Diagnostic)>,
    /// Starts a process that calls [`Client::work_in_background`].
    pub start_background: Box<dyn Fn() + Send + Sync>,
}

pub struct Client {
    pub(crate) config: Config,
    pub(crate) store: Store,
    pub(crate) outbox: Outbox,
    pub(crate) hooks: Hooks,
    connection: OnceLock<Result<Connection>>,
    leads_build: bool,
}

impl Client {
    /// For a part of a build, such as a launcher. Nothing is read or connected before the first request.
    pub fn new(config: Config, store: Store, hooks: Hooks) -> Self {
        let outbox = store.outbox(&config.identity());
        Self { config, store, outbox, hooks, connection: OnceLock::new(), leads_build: false }
    }

    /// For a whole build: a server that failed before gets a new chance, and the last uploads get a moment.
    pub fn leading_build(mut self) -> Self {
        self.health(|health| *health = Health::default());
        self.leads_build = true;
        self
    }

    pub(crate) fn health<T: Default>(&self, look: impl FnOnce(&mut Health) -> T) -> T {
        let name = format!("server-{}", self.config.identity().short());
        let look = |health: &mut Option<Health>| {
            let health = health.get_or_insert_default();
            health.touch(Timing::now());
            look(health)
        };
        // With no shared state each fault would be met anew, so the server then counts as unusable.
        self.store.update(&name, look).unwrap_or_default()
    }

    pub(crate) fn is_usable(&self, service: Service) -> bool {
        let look = |health: &mut Health| {
            let (now, warning) = (Timing::now(), self.hooks.warn.and_then(|_| health.take_warning()));
            (health.is_usable(service, now), health.take_probe(now), warning)
        };
        let (is_usable, is_probe_due, warning) = self.health(look);
        if is_probe_due {
            (self.hooks.start_background)();
        }
        if let Some((warn, (message, help))) = self.hooks.warn.zip(warning) {
            warn(&Diagnostic::failure(message).help(help));
        }
        is_usable
    }

    pub(crate) fn connection(&self) -> Result<&Connection> {
        self.connection.get_or_init(|| Connection::open(&self.config)).as_ref().map_err(Fault::clone)
    }

    /// A build asks once what the server offers, however many launchers it has.
    pub(crate) fn blobs(&self) -> Result<Blobs<'_>> {
        let connection = self.connection()?;
        let offer = match self.health(|health| health.offer) {
            Some(offer) => offer,
            None => Offer::of(&connection.capabilities(&connection.cache)?)?,
        };
        self.health(|health| health.offer = Some(offer));
        Ok(Blobs { connection, store: &self.store, offer })
    }

    /// The server's own words are cut to one short line, with no token or control character.
    pub(crate) fn explain(&self, service: Service, fault: &Fault) -> Diagnostic {
        let executor = self.config.executor.as_ref().filter(|_| service == Service::Workers);
        let mut text = format!("{} {fault}", executor.map_or(&self.config.cache, |(address, _)| address));
        if let Some(Ok(connection)) = self.connection.get() {
            text = connection.without_token(text);
        }
        let line = text.chars().take(MOST_MESSAGE_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c });
        Diagnostic::failure(line.collect::<String>().trim_end()).help(fault.help())
    }

    pub(crate) fn note(&self, service: Service, fault: &Fault) {
        if matches!(fault, Fault::Local) {
            return;
        }
        let Diagnostic { message, help, .. } = self.explain(service, fault);
        self.store
            .update_stats(|stats| {
                stats.remote.faults += 1;
                stats.remote.last_fault = Some(message.clone());
            })
            .or_log("update the statistics");
        self.health(|health| {
            health.worker_failures += u32::from(matches!(fault, Fault::Worker(_)));
            match (service, fault) {
                (Service::Reads, Fault::Evicted | Fault::Damaged) => {}
                (_, Fault::Worker(_)) if health.worker_failures % MOST_WORKER_FAILURES > 0 => {}
                _ => health.rest(service, Timing::now()),
            }
            let effect = if service == Service::Writes { "results stay on this machine" } else { "compiling here" };
            health.warn(format!("{message}; {effect}"), help.unwrap_or_default());
        });
        self.is_usable(service);
    }

    /// Does what no compile should wait for: finds out whether a server that failed is back, and uploads.
    pub fn work_in_background(&self) {
        if self.health(|health| health.is_down()) && self.look_up_time().is_ok_and(|time| time < self.prompt()) {
            self.health(Health::recover);
        }
        self.upload_until_idle();
    }

    /// Of a look-up on a connection that is already open.
    pub(crate) fn look_up_time(&self) -> Result<Duration> {
        let connection = self.connection()?;
        let look_up = || connection.wait(connection.results(&Digest::of("nothing")));
        let started = look_up().map(|_| Instant::now())?;
        look_up().map(|_| started.elapsed())
    }

    /// An answer that takes longer counts as time lost.
    fn prompt(&self) -> Duration {
        self.config.timeout / 10
    }

    /// Runs a look-up that is a loss if it takes `allowed` longer than a prompt one.
    fn read<T>(
        &self,
        allowed: Duration,
        used: &mut RemoteUse,
        ask: impl FnOnce(&mut RemoteUse) -> Result<T>,
    ) -> Option<T> {
        self.is_usable(Service::Reads).then_some(())?;
        let opened = self.connection().map(drop);
        let (started, timeout) = (Timing::now(), self.config.timeout);
        let answer = opened.and_then(|()| ask(used)).inspect_err(|fault| self.note(Service::Reads, fault)).ok();
        let now = Timing::now();
        used.wait_seconds += now - started;
        let due = started + (self.prompt() + answer.as_ref().map_or(Duration::ZERO, |_| allowed)).as_secs_f64();
        let is_too_slow = |health: &mut Health| {
            health.is_usable(Service::Reads, now) && health.is_too_slow(due, now, timeout.as_secs_f64())
        };
        if self.health(is_too_slow) {
            self.note(Service::Reads, &Fault::Slow);
        }
        answer
    }
}

impl Remote for Client {
    fn results(&self, keys: &[Digest], used: &mut RemoteUse) -> Vec<Vec<BlobId>> {
        let ask = |_: &mut _| {
            let connection = self.connection()?;
            connection.wait(try_join_all(keys.iter().map(|key| connection.results(key))))
        };
        self.read(Duration::ZERO, used, ask).unwrap_or_default()
    }

    fn download(&self, blobs: &[BlobId], worth: Duration, used: &mut RemoteUse) -> bool {
        let wanted: Vec<BlobId> =
            blobs.iter().copied().filter(|blob| self.store.blob_id(&blob.digest) != Some(*blob)).collect();
        let bytes = wanted.iter().fold(0, |sum: u64, blob| sum.saturating_add(blob.bytes)).min(1 << 40);
        wanted.is_empty()
            || self
                .read(worth + transfer_time(bytes) / 4, used, |used| {
                    self.blobs()?.download(&wanted, Duration::ZERO, used)
                })
                .is_some()
    }

    fn publish(&self, result: &Published) {
        let name = Hasher::new("upload").field(result.description.digest).list(&result.keys).finish();
        if !self.config.is_read_only && self.outbox.post(&name, result).is_ok() {
            self.health(|health| health.has_posted = true);
            self.wake_uploader();
        }
    }

    fn workers(&self) -> Option<Workers> {
        self.config.executor.as_ref().map(|(_, workers)| *workers)
    }

    fn takes_work(&self) -> bool {
        self.is_usable(Service::Workers)
    }

    fn execute(&self, remote_action: &RemoteAction, watch: &Watch, used: &mut RemoteUse) -> Option<Executed> {
        let started = Timing::now();
        let executed =
            self.run(remote_action, watch, used).inspect_err(|fault| self.note(Service::Workers, fault)).ok();
        used.wait_seconds += Timing::now() - started - executed.as_ref().map_or(0.0, |executed| executed.seconds);
        executed
    }

    fn blame_worker(&self, words: &str) {
        self.note(Service::Workers, &Fault::Worker(words.to_owned()));
    }

    fn conclude(&self) {
        if self.leads_build {
            self.await_uploads();
            self.is_usable(Service::Writes);
        }
    }
}

//! The state of one server: every fault becomes a miss, one warning, and a backoff.

use crate::Config;
use crate::blobs::Blobs;
use crate::connection::{Capabilities, Connection};
use crate::fault::{Fault, Result};
use crate::health::{Health, Service};
use crate::location::Kind;
use cubinet_base::{Diagnostic, OrLog};
use cubinet_engine::{RemoteUse, Timing};
use cubinet_store::{Outbox, RemoteStats, Store};
use std::sync::OnceLock;
use std::time::Duration;

/// One bad worker is no reason to do without the others.
const MOST_WORKER_FAILURES: u32 = 3;

const MOST_MESSAGE_CHARACTERS: usize = 400;

type Warn = Box<dyn Fn(&Diagnostic) + Send + Sync>;

/// What the client needs of the program.
pub struct Hooks {
    /// `None` in a process that has no terminal. The next one that has then tells.
    pub warn: Option<Warn>,
    /// Starts a process that calls [`crate::Client::work_in_background`].
    pub start_background: Box<dyn Fn() + Send + Sync>,
}

pub struct Server {
    pub config: Config,
    pub store: Store,
    pub hooks: Hooks,
    pub outbox: Outbox,
    connection: OnceLock<Result<Connection>>,
}

impl Server {
    pub fn new(config: Config, store: Store, hooks: Hooks) -> Self {
        Self { outbox: Outbox::new(&store, &config.identity()), config, store, hooks, connection: OnceLock::new() }
    }

    pub fn count(&self, change: impl FnOnce(&mut RemoteStats)) {
        self.store.update_stats(|stats| change(&mut stats.remote)).or_log("update the statistics");
    }

    pub fn count_fault(&self, message: &str) {
        self.count(|stats| (stats.faults, stats.last_fault) = (stats.faults + 1, Some(message.to_owned())));
    }

    pub fn health<T: Default>(&self, look: impl FnOnce(&mut Health) -> T) -> T {
        let name = format!("server-{}", self.config.identity().short());
        let look = |health: &mut Option<Health>| {
            let health = health.get_or_insert_default();
            health.touch(Timing::now());
            look(health)
        };
        // With no shared state each fault would be met anew, so the server then counts as unusable.
        self.store.update(&name, look).or_log("read the state of the server").unwrap_or_default()
    }

    pub fn is_usable(&self, service: Service) -> bool {
        let look = |health: &mut Health| {
            let (now, warning) = (Timing::now(), if self.hooks.warn.is_some() { health.take_warning() } else { None });
            (health.is_usable(service, now), health.take_probe(now), warning)
        };
        let (is_usable, is_probe_due, warning) = self.health(look);
        if is_probe_due {
            (self.hooks.start_background)();
        }
        if let Some((warn, (message, help))) = self.hooks.warn.as_ref().zip(warning) {
            warn(&Diagnostic::failure(message).help(help));
        }
        is_usable
    }

    pub fn connection(&self) -> Result<&Connection> {
        self.connection.get_or_init(|| Connection::open(&self.config)).as_ref().map_err(Fault::clone)
    }

    /// A build asks once what the server offers, however many launchers it has.
    pub fn blobs(&self) -> Result<Blobs<'_>> {
        let connection = self.connection()?;
        let capabilities = match self.health(|health| health.capabilities) {
            Some(capabilities) => capabilities,
            None => Capabilities::of(&connection.capabilities(&connection.cache)?)?,
        };
        self.health(|health| health.capabilities = Some(capabilities));
        Ok(Blobs { connection, store: &self.store, capabilities })
    }

    /// The server's own message is cut to one short line, with no token or control character.
    pub fn explain(&self, service: Service, fault: &Fault) -> Diagnostic {
        let mut text = match (service, &self.config.executor) {
            (Service::Workers, Some((executor, _))) => format!("{executor} {fault}"),
            _ => format!("{} {fault}", self.config.cache),
        };
        if let Some(Ok(connection)) = self.connection.get() {
            text = connection.without_token(text);
        }
        let line = text.chars().take(MOST_MESSAGE_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c });
        let help = if fault.is_denial() { self.help_with_denial(fault) } else { fault.help() };
        Diagnostic::failure(line.collect::<String>().trim_end()).help(help)
    }

    fn help_with_denial(&self, fault: &Fault) -> &'static str {
        let bucket = if let Kind::Bucket(bucket) = &self.config.cache.kind { Some(bucket) } else { None };
        match fault {
            _ if !self.config.uses_credentials => {
                "a cache that a project names gets none of your credentials; to send them, set CUBINET_REMOTE_CACHE to its address"
            }
            _ if bucket.is_some_and(|bucket| bucket.is_anonymous) => {
                "the address sends no credentials; set CUBINET_REMOTE_CACHE to one without `anonymous`"
            }
            Fault::Http { code, .. } if code == "SignatureDoesNotMatch" => {
                "check AWS_SECRET_ACCESS_KEY or the profile's secret, also for a line ending in it"
            }
            _ => self.config.cache.help_with_access(),
        }
    }

    pub fn note(&self, service: Service, fault: &Fault) {
        if matches!(fault, Fault::Local) {
            return;
        }
        let Diagnostic { message, help, .. } = self.explain(service, fault);
        self.count_fault(&message);
        self.health(|health| {
            health.worker_failures += u32::from(matches!(fault, Fault::Worker(_)));
            match (service, fault) {
                (Service::Reads, Fault::Evicted | Fault::Damaged | Fault::DamagedEntry) => {}
                (_, Fault::Worker(_)) if health.worker_failures % MOST_WORKER_FAILURES > 0 => {}
                _ => health.back_off(service, Timing::now()),
            }
            let effect = if service == Service::Writes { "results stay on this machine" } else { "compiling here" };
            health.warn(format!("{message}; {effect}"), help.unwrap_or_default());
        });
        self.is_usable(service);
    }

    /// An answer that takes longer counts as time lost.
    pub fn prompt(&self) -> Duration {
        self.config.timeout / 10
    }

    /// Runs a look-up on what `open` gives. `ask` also says how much longer than a prompt one it may have taken without loss.
    pub fn read<C, T>(
        &self,
        open: impl FnOnce() -> Result<C>,
        used: &mut RemoteUse,
        ask: impl FnOnce(C, &mut RemoteUse) -> Result<(T, Duration)>,
    ) -> Option<T> {
        if !self.is_usable(Service::Reads) {
            return None;
        }
        let opened = open();
        let (started, timeout) = (Timing::now(), self.config.timeout);
        let answer =
            opened.and_then(|opened| ask(opened, used)).inspect_err(|fault| self.note(Service::Reads, fault)).ok();
        let now = Timing::now();
        used.wait_seconds += now - started;
        let due =
            started + (self.prompt() + answer.as_ref().map_or(Duration::ZERO, |(_, allowed)| *allowed)).as_secs_f64();
        let is_too_slow = |health: &mut Health| {
            health.is_usable(Service::Reads, now) && health.is_too_slow(due, now, timeout.as_secs_f64())
        };
        if self.health(is_too_slow) {
            self.note(Service::Reads, &Fault::Slow);
        }
        answer.map(|(answer, _)| answer)
    }
}

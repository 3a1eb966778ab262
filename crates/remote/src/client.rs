//! A server as the engine and the commands see it.

use crate::action_cache::ActionCache;
use crate::cache::Cache;
use crate::fault::Fault;
use crate::health::{Health, Service};
use crate::location::Kind;
use crate::server_state::{Hooks, Server};
use crate::storage::Storage;
use crate::{Config, check, execution, uploader};
use cubinet_base::{Diagnostic, Digest};
use cubinet_engine::remote::{Executed, Executor, Published, RemoteAction, Take, Watch};
use cubinet_engine::{Engine, Remote, RemoteUse, Timing, Workers};
use cubinet_store::Store;
use std::sync::Arc;
use std::time::Duration;

pub struct Client {
    server: Arc<Server>,
    cache: Box<dyn Cache>,
    leads_build: bool,
}

impl Client {
    /// For a part of a build, such as a launcher. Nothing is read or connected before the first request.
    pub fn new(config: Config, store: Store, hooks: Hooks) -> Self {
        let cache: Box<dyn Cache> = match config.cache.kind {
            Kind::Server(_) => Box::new(ActionCache),
            _ => Box::new(Storage::default()),
        };
        Self { server: Arc::new(Server::new(config, store, hooks)), cache, leads_build: false }
    }

    /// For a whole build: a server that failed before gets a new chance, and the last uploads get a moment.
    pub fn leading_build(self) -> Self {
        self.server.health(|health| *health = Health::default());
        Self { leads_build: true, ..self }
    }

    /// Does what no compile should wait for: finds out whether a server that failed is back, and uploads.
    pub fn work_in_background(&self) {
        let server = &self.server;
        if server.health(|health| health.is_down)
            && self.cache.look_up_time(server).is_ok_and(|time| time < server.prompt())
        {
            server.health(Health::recover);
        }
        uploader::upload_until_idle(server, &*self.cache);
    }

    /// Returns once the server has every result that was made here and that it takes, with a warning for each other.
    pub fn upload_all(&self) -> cubinet_base::Result<Vec<Diagnostic>> {
        uploader::upload_all(&self.server, &*self.cache)
    }

    pub fn waiting_uploads(&self) -> usize {
        self.server.outbox.names().count()
    }

    /// Says what the cache offers, after storing a result and reading it back unless it is read-only.
    pub fn check_cache(&self) -> cubinet_base::Result<String> {
        check::cache(&self.server, &*self.cache).map_err(|fault| self.server.explain(Service::Reads, &fault))
    }

    /// Has a worker run a program of this machine. `None` if there is no executor.
    pub fn check_executor(&self, engine: &Engine) -> Option<cubinet_base::Result<String>> {
        let (address, _) = self.server.config.executor.as_ref()?;
        let describe = |took: Duration| format!("{address}: a worker ran a command in {} ms", took.as_millis());
        let took = check::worker(&self.server, engine).map_err(|fault| self.server.explain(Service::Workers, &fault));
        Some(took.map(describe))
    }
}

impl Remote for Client {
    fn look_up(&self, keys: &[Digest], take: Take, used: &mut RemoteUse) -> bool {
        self.cache.look_up(&self.server, keys, take, used)
    }

    fn publish(&self, result: &Published) {
        uploader::post(&self.server, result);
    }

    fn destination(&self) -> Option<Digest> {
        let config = &self.server.config;
        if config.is_read_only { None } else { Some(Digest::of(format!("{} {}", config.cache, config.instance))) }
    }

    fn holds_stages(&self) -> bool {
        !matches!(self.server.config.cache.kind, Kind::Actions { .. })
    }

    fn executor(&self) -> Option<Arc<dyn Executor>> {
        let (_, workers) = self.server.config.executor.as_ref()?;
        Some(Arc::new(WorkerPool { server: self.server.clone(), workers: *workers }))
    }

    fn finish(&self) {
        if self.leads_build {
            uploader::await_uploads(&self.server, &*self.cache);
            self.server.is_usable(Service::Writes);
        }
    }
}

struct WorkerPool {
    server: Arc<Server>,
    workers: Workers,
}

impl Executor for WorkerPool {
    fn workers(&self) -> Workers {
        self.workers
    }

    fn takes_work(&self) -> bool {
        self.server.is_usable(Service::Workers)
    }

    fn execute(&self, remote_action: &RemoteAction, watch: &Watch, used: &mut RemoteUse) -> Option<Executed> {
        let started = Timing::now();
        let executed = execution::run(&self.server, remote_action, watch, used)
            .inspect_err(|fault| self.server.note(Service::Workers, fault))
            .ok();
        used.wait_seconds += Timing::now() - started - executed.as_ref().map_or(0.0, |executed| executed.seconds);
        executed
    }

    fn blame_worker(&self, message: &str) {
        self.server.note(Service::Workers, &Fault::Worker(message.to_owned()));
    }
}

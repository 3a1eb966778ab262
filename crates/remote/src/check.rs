//! Tries out each thing that a build would ask of the server.

use crate::client::Client;
use crate::connection::Offer;
use crate::fault::{Fault, Result};
use crate::health::Service;
use crate::{api, uploader};
use cubinet_base::Digest;
use cubinet_engine::remote::{Published, Watch};
use cubinet_engine::{Engine, RemoteUse};
use std::time::{Duration, Instant};

impl Client {
    /// Says what the cache offers, after storing a result and reading it back unless it is read-only.
    pub fn check_cache(&self) -> cubinet_base::Result<String> {
        self.try_cache().map_err(|fault| self.explain(Service::Reads, &fault))
    }

    /// Has a worker run a program of this machine. `None` if there is no executor.
    pub fn check_executor(&self, engine: &Engine) -> Option<cubinet_base::Result<String>> {
        let (address, _) = self.config.executor.as_ref()?;
        let describe = |took: Duration| format!("{address}: a worker ran a command in {} ms", took.as_millis());
        Some(self.try_worker(engine).map(describe).map_err(|fault| self.explain(Service::Workers, &fault)))
    }

    fn try_worker(&self, engine: &Engine) -> Result<Duration> {
        let connection = self.connection()?;
        let capabilities = connection.capabilities(connection.executor.as_ref().ok_or(Fault::Local)?)?;
        if !capabilities.execution_capabilities.is_some_and(|execution| execution.exec_enabled) {
            return Err(Fault::Setup("it does not offer execution".to_owned()));
        }
        let scratch = self.store.scratch()?;
        let (remote_action, started) = (engine.trial_shipment(scratch.path())?, Instant::now());
        let ran = self.run(&remote_action, &Watch::default(), &mut RemoteUse::default())?;
        if ran.code != 0 || ran.outputs.contains(&None) {
            return Err(Fault::Worker(format!("sh ended with {}. {}", ran.code, String::from_utf8_lossy(&ran.stderr))));
        }
        Ok(started.elapsed())
    }

    fn try_cache(&self) -> Result<String> {
        let connection = self.connection()?;
        let capabilities = connection.capabilities(&connection.cache)?;
        let offer = Offer::of(&capabilities)?;
        let millis = self.look_up_time()?.as_millis();
        if !self.config.is_read_only {
            self.try_round_trip(Digest::of("cubinet doctor"))?;
        }
        let version = |api::ServerCapabilities { high_api_version, .. }| high_api_version;
        let facts = [
            version(capabilities).map(|version| format!("API {}.{}", version.major, version.minor)),
            Some(if self.config.is_read_only { "read-only" } else { "reads and writes" }.to_owned()),
            Some(if offer.compresses_streams { "zstd" } else { "no compression" }.to_owned()),
            Some(format!("a look-up takes {millis} ms")),
        ];
        Ok(format!("{}: {}", self.config.cache, facts.into_iter().flatten().collect::<Vec<_>>().join(", ")))
    }

    fn try_round_trip(&self, key: Digest) -> Result<()> {
        let (blobs, mut used) = (self.blobs()?, RemoteUse::default());
        let description = self.store.put_bytes(uuid::Uuid::new_v4().as_bytes())?;
        uploader::upload(&blobs, &[Published { keys: vec![key], description, outputs: Vec::new() }], &mut used)?;
        if !blobs.connection.wait(blobs.connection.results(&key))?.contains(&description) {
            return Err(Fault::Setup("it does not keep the results that it is given".to_owned()));
        }
        blobs.download(&[description], Duration::ZERO, &mut used)
    }
}

//! Tries out each thing that a build would ask of the server.

use crate::cache::Cache;
use crate::execution;
use crate::fault::{Fault, Result};
use crate::server_state::Server;
use cubinet_engine::remote::{Watch, trial_action};
use cubinet_engine::{Engine, RemoteUse};
use std::time::{Duration, Instant};

pub fn worker(server: &Server, engine: &Engine) -> Result<Duration> {
    let connection = server.connection()?;
    let capabilities = connection.capabilities(connection.executor.as_ref().ok_or(Fault::Local)?)?;
    if !capabilities.execution_capabilities.is_some_and(|execution| execution.exec_enabled) {
        return Err(Fault::Setup("it does not offer execution".to_owned()));
    }
    let scratch = server.store.scratch()?;
    let (remote_action, started) = (trial_action(engine, scratch.path())?, Instant::now());
    let ran = execution::run(server, &remote_action, &Watch::default(), &mut RemoteUse::default())?;
    if ran.code != 0 || ran.outputs.contains(&None) {
        return Err(Fault::Worker(format!("sh ended with {}. {}", ran.code, String::from_utf8_lossy(&ran.stderr))));
    }
    Ok(started.elapsed())
}

pub fn cache(server: &Server, cache: &dyn Cache) -> Result<String> {
    let (offer, millis) = (cache.check(server)?, cache.look_up_time(server)?.as_millis());
    let access = if server.config.is_read_only { "read-only" } else { "reads and writes" };
    Ok(format!("{}: {access}, {offer}, a look-up takes {millis} ms", server.config.cache))
}

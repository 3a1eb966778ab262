//! Empties the outbox. A process of its own does that, so that no compile waits for an upload.

use crate::cache::{Cache, upload_trial};
use crate::fault::{Fault, Result};
use crate::health::Service;
use crate::server_state::Server;
use cubinet_base::{Diagnostic, Digest, Hasher, IoContext, OrLog};
use cubinet_engine::RemoteUse;
use cubinet_engine::remote::Published;
use std::time::{Duration, Instant};

const RESULTS_AT_ONCE: usize = 32;

/// How long an uploader waits for more, which saves the next result a process and a connection.
const LINGER: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(20);

/// Of a build that waits for its uploads, unless they fail.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// How often `cache upload` waits for a server that throttles it. Each pause is twice as long, from one timeout on.
const MOST_PAUSES: u32 = 5;

pub fn post(server: &Server, result: &Published) {
    let name = Hasher::new("upload").field(result.description.digest).list(&result.keys).finish();
    if !server.config.is_read_only && server.outbox.post(&name, result).or_log("queue an upload").is_some() {
        server.health(|health| health.has_posted = true);
        wake_uploader(server);
    }
}

/// Uploads until nothing is left, unless another process does so already.
pub fn upload_until_idle(server: &Server, cache: &dyn Cache) {
    let is_wanted = || !server.config.is_read_only && !server.outbox.is_empty() && server.is_usable(Service::Writes);
    // One who posts while we hold the claim starts nobody, so we look again after letting go.
    while is_wanted()
        && let Some(_claim) = server.outbox.try_claim()
    {
        while wait_until(LINGER, is_wanted) {
            if let Err(fault) = upload_some(server, cache) {
                return server.note(Service::Writes, &fault);
            }
        }
    }
}

pub fn upload_all(server: &Server, cache: &dyn Cache) -> cubinet_base::Result<Vec<Diagnostic>> {
    let mut refusals = Vec::new();
    if server.outbox.is_empty() {
        return Ok(refusals);
    }
    let _claim = server.outbox.claim().cannot("use the cache in", server.store.folder())?;
    let mut pauses = 0;
    while !server.outbox.is_empty() {
        match upload_some(server, cache) {
            Ok(refused) => {
                refusals.extend(refused);
                pauses = 0;
            }
            Err(fault) if fault.is_throttling() && pauses < MOST_PAUSES => {
                std::thread::sleep((server.config.timeout * (1 << pauses)).min(Duration::from_secs(60)));
                pauses += 1;
            }
            Err(fault) => return Err(server.explain(Service::Writes, &fault)),
        }
    }
    Ok(refusals)
}

fn wake_uploader(server: &Server) {
    if server.is_usable(Service::Writes) && server.outbox.try_claim().is_some() {
        (server.hooks.start_background)();
    }
}

/// Gives the first upload a moment, so that the build can tell of a fault. The rest go on after it, unless it awaits them.
pub fn await_uploads(server: &Server, cache: &dyn Cache) {
    let has_ended = || server.outbox.is_empty() || !server.is_usable(Service::Writes);
    // `has_posted` is no guide here: a command within the build starts the shared state anew.
    if server.config.awaits_uploads && !server.config.is_read_only {
        // The uploader may have been killed, so this process takes its place whenever that is free.
        let fails_here = || {
            let Some(_claim) = server.outbox.try_claim() else { return false };
            upload_some(server, cache).inspect_err(|fault| server.note(Service::Writes, fault)).is_err()
        };
        wait_until(LONGEST_WAIT, || has_ended() || fails_here());
    } else if server.health(|health| health.has_posted) && !server.outbox.is_empty() {
        wake_uploader(server);
        wait_until(server.config.timeout / 2, || has_ended() || server.health(|health| health.has_uploaded));
    }
}

/// Returns a warning for each result that the server will not take. Such a one is given up, or it would stay in
/// the way of all others.
fn upload_some(server: &Server, cache: &dyn Cache) -> Result<Vec<Diagnostic>> {
    let mut refusals = Vec::new();
    let names: Vec<Digest> = server.outbox.names().take(RESULTS_AT_ONCE).collect();
    // The trial tells a server that refuses one result from a server that refuses all.
    let is_refusal =
        |fault: &Fault| fault.may_be_refusal() && upload_trial(server, cache, Digest::of("trial of uploads")).is_ok();
    match upload_named(server, cache, &names) {
        Err(fault) if is_refusal(&fault) => {}
        other => return other.map(|()| refusals),
    }
    for name in names {
        match upload_named(server, cache, &[name]) {
            Err(fault) if is_refusal(&fault) => {
                server.outbox.withdraw(&name)?;
                refusals.push(note_refusal(server, &fault));
            }
            other => other?,
        }
    }
    Ok(refusals)
}

fn upload_named(server: &Server, cache: &dyn Cache, names: &[Digest]) -> Result<()> {
    let notes: Vec<Published> = names.iter().filter_map(|name| server.outbox.read(name)).collect();
    let mut used = RemoteUse::default();
    let uploaded = cache.upload(server, &notes, &mut used);
    server.count(|stats| {
        stats.uploads += *uploaded.as_ref().unwrap_or(&0) as u64;
        stats.bytes_sent += used.bytes_sent;
    });
    uploaded?;
    server.health(|health| health.has_uploaded = true);
    Ok(names.iter().try_for_each(|name| server.outbox.withdraw(name))?)
}

fn note_refusal(server: &Server, fault: &Fault) -> Diagnostic {
    let cause = server.explain(Service::Writes, fault).message;
    let (message, help) =
        (format!("{cause}; one result stays on this machine"), "if it is large, raise the server's limit");
    server.count_fault(&message);
    server.health(|health| health.warn(message.clone(), help.to_owned()));
    Diagnostic::failure(message).help(help)
}

fn wait_until(limit: Duration, is_so: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_so() {
        if started.elapsed() > limit {
            return false;
        }
        std::thread::sleep(POLL);
    }
    true
}

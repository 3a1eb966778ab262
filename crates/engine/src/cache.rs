//! The one way to look a result up and to store it. A key leads to several results, each with the facts that it needs.

use crate::{Engine, Fact, Inputs, RemoteUse, Roots, Timing, locale, name_of};
use cubinet_base::{Digest, Hasher, OrLog};
use cubinet_store::Blob;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;
use tracing::debug;

/// Enough for a few branches of one project.
const RESULTS_PER_KEY: usize = 12;

/// Where a result is kept.
#[derive(Clone, Copy, Debug)]
pub struct Keys {
    /// Covers the command, and all that it reads which is not traced.
    pub exact: Digest,
    /// Leaves out what only messages depend on. Silent results are stored under it too.
    pub loose: Option<Digest>,
    /// Whether a result found under the loose key will do.
    pub accepts_loose: bool,
    /// Whether it is worth asking a server for.
    pub is_shared: bool,
}

impl Keys {
    pub fn exact(exact: Digest) -> Self {
        Self { exact, loose: None, accepts_loose: true, is_shared: true }
    }

    fn accepted(&self) -> Vec<(Digest, Origin)> {
        let mut keys = vec![(self.exact, Origin::Exact)];
        if let (Some(loose), true) = (self.loose, self.accepts_loose) {
            keys.push((loose, Origin::Loose));
        }
        keys
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Ran,
    Exact,
    Loose,
}

/// What a command left behind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Saved {
    /// `None` where the command made no such file.
    pub outputs: Vec<Option<Blob>>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Roots whose own path shows in the result, which therefore holds only there. Their label may be among them.
    pub pinned: Vec<String>,
    /// For the caller's own use.
    pub note: Vec<u8>,
    /// How long the commands that made it ran.
    pub millis: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub facts: Vec<(String, Fact)>,
    pub saved: Saved,
    /// Given for a result with messages, which holds only there.
    pub locale: Option<Vec<String>>,
}

/// A result whose facts hold today.
pub struct Hit {
    pub origin: Origin,
    pub saved: Saved,
    pub inputs: Inputs,
    pub remote: RemoteUse,
    /// When the wait for an identical action ended, if there was one.
    pub waited_until: Option<f64>,
}

/// The right to store a result, which there is none of yet.
pub struct Miss<'a> {
    engine: &'a Engine,
    keys: Keys,
    roots: &'a Roots,
    /// What asking the server has cost.
    pub remote: RemoteUse,
}

impl Miss<'_> {
    /// Stores a result here and on the server. `inputs` are all that it depends on besides the exact key, and with
    /// `is_loose` besides the loose key too.
    pub fn store(&self, mut saved: Saved, inputs: &Inputs, is_loose: bool) -> io::Result<()> {
        let Self { engine, keys, roots, .. } = self;
        if let Some(path) = inputs.side_outputs().next() {
            debug!("not stored: it also wrote {path}");
            return Ok(());
        }
        let is_silent = saved.stdout.is_empty() && saved.stderr.is_empty();
        (saved.stdout, saved.stderr) = (roots.hide_bytes(&saved.stdout), roots.hide_bytes(&saved.stderr));
        saved.pinned = saved.pinned.iter().map(|root| roots.pin(root)).collect();
        let locale = if is_silent { None } else { Some(locale::of_messages()) };
        let entry = Entry { facts: inputs.hidden(roots), saved, locale };
        let mut all = vec![keys.exact];
        if is_loose && is_silent {
            all.splice(0..0, keys.loose);
        }
        engine.put_entry(&all, &entry)?;
        debug!(keys = ?all, facts = entry.facts.len(), "stored");
        if keys.is_shared {
            // What is not uploaded costs others a hit, and this build nothing.
            engine.publish(&all, entry).or_log("queue an upload");
        }
        Ok(())
    }
}

impl Engine {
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
        let accepted = keys.accepted();
        let recall = |remote, waited_until| {
            accepted.iter().find_map(|(key, origin)| {
                let (saved, inputs) = self.lookup(key, roots)?;
                let restored = restore(Hit { origin: *origin, saved, inputs, remote, waited_until });
                debug!(
                    ?key,
                    ?origin,
                    "{}",
                    if restored.is_some() { "hit" } else { "miss: the result could not be restored" }
                );
                restored
            })
        };
        let mut remote = RemoteUse::default();
        if let Some(found) = recall(remote, None) {
            return Ok(found);
        }
        // The holder may be waiting for the lease that a nested process runs under. Without the lock, work may be done twice.
        let _running = if self.is_nested() {
            None
        } else {
            self.store.lock(&keys.loose.unwrap_or(keys.exact)).or_log("wait for an identical action")
        };
        if let Some(found) = recall(remote, Some(Timing::now())) {
            return Ok(found);
        }
        if keys.is_shared {
            remote = self.fetch(&accepted.iter().map(|(key, _)| *key).collect::<Vec<_>>(), roots);
        }
        if remote.hit
            && let Some(found) = recall(remote, None)
        {
            return Ok(found);
        }
        debug!(key = ?keys.exact, "miss");
        run(Miss { engine: self, keys, roots, remote })
    }

    /// The newest result under `key` whose facts hold today.
    fn lookup(&self, key: &Digest, roots: &Roots) -> Option<(Saved, Inputs)> {
        let candidates: Vec<Digest> = self.store.record(key)?;
        candidates.iter().find_map(|candidate| {
            let entry: Entry = self.store.record(candidate)?;
            let (mut saved, inputs) = self.confirm_entry(entry, roots)?;
            (saved.stdout, saved.stderr) = (roots.reveal_bytes(&saved.stdout), roots.reveal_bytes(&saved.stderr));
            Some((saved, inputs))
        })
    }

    /// The entry's result and today's facts, if it holds.
    pub(crate) fn confirm_entry(&self, entry: Entry, roots: &Roots) -> Option<(Saved, Inputs)> {
        let Entry { facts, saved, locale } = entry;
        if locale.is_some_and(|locale| locale != locale::of_messages()) {
            debug!("passed over a result: its messages are for another locale");
            return None;
        }
        if !saved.pinned.iter().all(|pin| roots.has_pin(pin)) {
            debug!("passed over a result: it holds only in another folder");
            return None;
        }
        let confirm = |(subject, fact)| {
            let subject = roots.reveal(subject);
            let Some(today) = self.confirm_hidden(&subject, fact, roots) else {
                debug!("passed over a result: {} has changed", name_of(&subject));
                return None;
            };
            Some((subject, today))
        };
        Some((saved, Inputs(facts.into_iter().map(confirm).collect::<Option<_>>()?)))
    }

    pub(crate) fn put_entry(&self, keys: &[Digest], entry: &Entry) -> io::Result<()> {
        let name = Hasher::new("result").field(postcard::to_stdvec(entry).map_err(io::Error::other)?).finish();
        self.store.put_record(&name, entry)?;
        for key in keys {
            let older = self.store.record::<Vec<Digest>>(key).into_iter().flatten().filter(|old| *old != name);
            let candidates: Vec<Digest> = [name].into_iter().chain(older).take(RESULTS_PER_KEY).collect();
            self.store.put_record(key, &candidates)?;
        }
        Ok(())
    }

    pub fn store_outputs(&self, outputs: &[PathBuf]) -> io::Result<Vec<Option<Blob>>> {
        let store = |path: &PathBuf| if path.exists() { self.store.put_file(path).map(Some) } else { Ok(None) };
        outputs.iter().map(store).collect()
    }

    pub fn restore_outputs(&self, saved: &Saved, outputs: &[PathBuf]) -> io::Result<()> {
        if saved.outputs.len() != outputs.len() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut pairs = saved.outputs.iter().zip(outputs);
        pairs.try_for_each(|(blob, path)| blob.map_or(Ok(()), |blob| self.store.restore(&blob, path)))
    }
}

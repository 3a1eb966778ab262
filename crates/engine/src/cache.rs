//! What a look-up in the cache takes and gives.

use crate::entry::{self, Entry, Excuse};
use crate::{Inputs, Remote, RemoteUse, Roots, Saved, locale, remote, uses};
use cubinet_base::{Digest, OrLog};
use cubinet_store::{FileHashes, Store};
use std::io;
use std::path::Path;
use tracing::debug;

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
    /// Whether it is a stage's, which is of no use where the whole compile hits.
    pub is_of_stage: bool,
}

impl Keys {
    pub fn exact(exact: Digest) -> Self {
        Self { exact, loose: None, accepts_loose: true, is_shared: true, is_of_stage: false }
    }

    pub(crate) fn accepted(&self) -> Vec<(Digest, Origin)> {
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
    pub(crate) store: &'a Store,
    pub(crate) server: Option<&'a dyn Remote>,
    pub(crate) keys: Keys,
    pub(crate) roots: &'a Roots,
    /// The folder whose journal is to name the result.
    pub(crate) used_in: Option<&'a Path>,
    /// What asking the server has cost.
    pub remote: RemoteUse,
}

/// A result under the key of a miss. Not all of its facts hold.
pub struct Candidate<'a> {
    entry: Entry,
    miss: &'a Miss<'a>,
}

/// Why a result cannot be used.
pub enum Obstacle {
    /// The subject, and what is no longer so of it.
    Fact(String, crate::Fact),
    Folder,
    Messages,
}

impl Candidate<'_> {
    pub fn obstacle(&self, hashes: &FileHashes) -> Option<Obstacle> {
        let (Entry { facts, saved, locale }, roots) = (&self.entry, self.miss.roots);
        if !saved.pinned.iter().all(|pin| roots.has_pin(pin)) {
            return Some(Obstacle::Folder);
        }
        let mut facts = facts.clone();
        crate::facts::redate_twins(&mut facts, roots);
        let mut facts = facts.into_iter().map(|(subject, fact)| (roots.reveal(subject), fact));
        match facts.find(|(subject, fact)| crate::facts::confirm_hidden(hashes, subject, fact.clone(), roots).is_none())
        {
            Some((subject, fact)) => Some(Obstacle::Fact(subject, fact)),
            None if locale.as_ref().is_some_and(|locale| *locale != locale::of_messages()) => Some(Obstacle::Messages),
            None => None,
        }
    }

    /// As in [`Saved::note`].
    pub fn note(&self) -> &[u8] {
        &self.entry.saved.note
    }

    /// The result, if all its facts hold but for the contents that `excuse` lets pass.
    pub fn confirm(&self, hashes: &FileHashes, excuse: Excuse) -> Option<Hit> {
        let Miss { roots, remote, .. } = *self.miss;
        let (saved, inputs) = self.entry.clone().confirm_with(hashes, roots, excuse)?;
        Some(Hit { origin: Origin::Loose, saved: saved.revealed(roots), inputs, remote, waited_until: None })
    }

    /// Stores the same outputs and messages for other `inputs`, here and on the server.
    pub fn store_again(self, inputs: &Inputs, note: Vec<u8>) -> io::Result<()> {
        let Self { mut entry, miss } = self;
        (entry.facts, entry.saved.note) = (inputs.hidden(miss.roots), note);
        miss.put(entry, &[miss.keys.exact])
    }
}

impl Miss<'_> {
    /// The local results under the exact key, newest first.
    pub fn candidates(&self) -> impl Iterator<Item = Candidate<'_>> {
        let names = entry::candidates(self.store, &self.keys.exact).into_iter();
        names.filter_map(|name| Some(Candidate { entry: self.store.record(&name)?, miss: self }))
    }

    /// Stores a result here and on the server. `inputs` are all that it depends on besides the exact key, and with
    /// `is_loose` besides the loose key too.
    pub fn store(&self, mut saved: Saved, inputs: &Inputs, is_loose: bool) -> io::Result<()> {
        let Self { keys, roots, .. } = self;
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
        self.put(entry, &all)
    }

    fn put(&self, entry: Entry, keys: &[Digest]) -> io::Result<()> {
        let name = entry.put(self.store, keys)?;
        uses::note_in(self.store, self.used_in, &self.keys.exact, &name);
        debug!(?keys, facts = entry.facts.len(), "stored");
        if let Some(server) = self.server {
            // Whoever runs the same command accepts the loose key too, which comes first.
            let keys = if self.keys.accepts_loose { &keys[..1] } else { keys };
            // What is not uploaded costs others a hit, and this build nothing.
            remote::cache::publish(server, self.store, keys, &name, entry, self.keys.is_of_stage)
                .or_log("queue an upload");
        }
        Ok(())
    }
}

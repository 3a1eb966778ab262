//! Results in the local cache. A key leads to several entries, each with the facts that it needs.

use crate::{Fact, Inputs, Roots, facts, locale, name_of};
use cubinet_base::{Digest, Hasher};
use cubinet_store::{Blob, FileHashes, Store};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;
use tracing::debug;

/// Enough for a few branches of one project.
const RESULTS_PER_KEY: usize = 12;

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

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub facts: Vec<(String, Fact)>,
    pub saved: Saved,
    /// Given for a result with messages, which holds only there.
    pub locale: Option<Vec<String>>,
}

impl Saved {
    /// With today's folders in its messages.
    pub(crate) fn revealed(self, roots: &Roots) -> Self {
        Self { stdout: roots.reveal_bytes(&self.stdout), stderr: roots.reveal_bytes(&self.stderr), ..self }
    }

    pub fn store_outputs(&mut self, store: &Store, outputs: &[PathBuf]) -> io::Result<()> {
        let put = |path: &PathBuf| if path.exists() { store.put_file(path).map(Some) } else { Ok(None) };
        self.outputs = outputs.iter().map(put).collect::<io::Result<_>>()?;
        Ok(())
    }

    pub fn restore_outputs(&self, store: &Store, outputs: &[PathBuf]) -> io::Result<()> {
        if self.outputs.len() != outputs.len() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut pairs = self.outputs.iter().zip(outputs);
        pairs.try_for_each(|(blob, path)| blob.map_or(Ok(()), |blob| store.restore(&blob, path)))
    }
}

/// The names of the entries under `key`, newest first.
pub fn candidates(store: &Store, key: &Digest) -> Vec<Digest> {
    store.record(key).unwrap_or_default()
}

/// The first of `names` whose facts hold today, and its name.
pub fn find(store: &Store, hashes: &FileHashes, names: &[Digest], roots: &Roots) -> Option<(Digest, Saved, Inputs)> {
    names.iter().find_map(|name| {
        let (saved, inputs) = store.record::<Entry>(name)?.confirm(hashes, roots)?;
        Some((*name, saved.revealed(roots), inputs))
    })
}

/// Given a file that has changed and the digest that it had, says what it is today if the change does not matter.
pub type Excuse<'a> = &'a mut dyn FnMut(&str, &Digest) -> Option<Fact>;

impl Entry {
    /// The result and today's facts, if it holds.
    pub fn confirm(self, hashes: &FileHashes, roots: &Roots) -> Option<(Saved, Inputs)> {
        self.confirm_with(hashes, roots, &mut |_, _| None)
    }

    pub fn confirm_with(self, hashes: &FileHashes, roots: &Roots, excuse: Excuse) -> Option<(Saved, Inputs)> {
        let Self { mut facts, saved, locale } = self;
        if locale.is_some_and(|locale| locale != locale::of_messages()) {
            debug!("passed over a result: its messages are for another locale");
            return None;
        }
        if !saved.pinned.iter().all(|pin| roots.has_pin(pin)) {
            debug!("passed over a result: it holds only in another folder");
            return None;
        }
        facts::redate_twins(&mut facts, roots);
        let confirm = |(subject, fact)| {
            let subject = roots.reveal(subject);
            let content = if let Fact::Content(digest, _) = fact { Some(digest) } else { None };
            let today = facts::confirm_hidden(hashes, &subject, fact, roots).or_else(|| excuse(&subject, &content?));
            if today.is_none() {
                debug!("passed over a result: {} has changed", name_of(&subject));
            }
            Some((subject, today?))
        };
        Some((saved, Inputs(facts.into_iter().map(confirm).collect::<Option<_>>()?)))
    }

    /// A stamp vouches for a file only on the machine where it was taken.
    pub fn forget_stamps(&mut self) {
        for (_, fact) in &mut self.facts {
            match fact {
                Fact::Content(_, stamp) => *stamp = Default::default(),
                Fact::Dated(_, stamp) | Fact::Twin(_, stamp) => *stamp = stamp.date_alone(),
                _ => {}
            }
        }
    }

    /// Returns its name.
    pub fn put(&self, store: &Store, keys: &[Digest]) -> io::Result<Digest> {
        let name = Hasher::new("result").field(postcard::to_stdvec(self).map_err(io::Error::other)?).finish();
        store.put_record(&name, self)?;
        for key in keys {
            let older = candidates(store, key).into_iter().filter(|old| *old != name);
            store.put_record(key, &[name].into_iter().chain(older).take(RESULTS_PER_KEY).collect::<Vec<_>>())?;
        }
        Ok(name)
    }
}

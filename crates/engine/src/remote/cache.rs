//! Results in the server's cache. They pass through the local one, and hold under the same facts.

use super::{Published, RemoteUse};
use crate::cache::Entry;
use crate::{Engine, Fact, Roots};
use cubinet_base::{Digest, OrLog};
use cubinet_store::{BlobId, seal, unseal};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use std::{fs, io};

#[derive(Serialize, Deserialize)]
struct Description {
    entry: Entry,
    outputs: Vec<BlobId>,
}

/// Goes into the checksum, so that another version's description is a miss.
fn format() -> Digest {
    Digest::of(concat!("shared result 2, ", env!("CARGO_PKG_VERSION")))
}

/// A stamp vouches for a file only on the machine where it was taken.
fn forget_stamps(entry: &mut Entry) {
    for (_, fact) in &mut entry.facts {
        match fact {
            Fact::Content(_, stamp) => *stamp = Default::default(),
            Fact::Dated(_, stamp) => *stamp = stamp.date_alone(),
            _ => {}
        }
    }
}

impl Engine {
    /// Brings into the local cache the server's newest result that holds here, under the first key that has one.
    pub(crate) fn fetch(&self, keys: &[Digest], roots: &Roots) -> RemoteUse {
        let mut used = RemoteUse::default();
        let Some(remote) = &self.remote else { return used };
        let results = remote.results(keys, &mut used);
        // The newest most often holds, so the others are asked for only if it does not.
        let rounds = keys.iter().zip(&results).flat_map(|(key, all)| {
            let (newest, older) = all.split_at(all.len().min(1));
            [(key, newest), (key, older)]
        });
        for (key, descriptions) in rounds {
            remote.download(descriptions, Duration::ZERO, &mut used);
            used.hit = descriptions.iter().filter_map(|blob| self.read_description(blob)).any(|description| {
                let worth = Duration::from_millis(description.entry.saved.millis);
                let locale = description.entry.locale.clone();
                self.confirm_entry(description.entry, roots).is_some_and(|(saved, inputs)| {
                    let entry = Entry { facts: inputs.hidden(roots), saved, locale };
                    remote.download(&description.outputs, worth, &mut used) && self.put_entry(&[*key], &entry).is_ok()
                })
            });
            if used.hit {
                break;
            }
        }
        self.count_remote(used, |stats| *if used.hit { &mut stats.hits } else { &mut stats.misses } += 1);
        used
    }

    fn read_description(&self, blob: &BlobId) -> Option<Description> {
        let mut description: Description = unseal(&format(), &fs::read(self.store.blob_path(&blob.digest)?).ok()?)?;
        forget_stamps(&mut description.entry);
        Some(description)
    }

    pub(crate) fn publish(&self, keys: &[Digest], mut entry: Entry) -> io::Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        forget_stamps(&mut entry);
        let outputs = entry.saved.outputs.iter().flatten().map(|blob| self.store.blob_id(&blob.digest));
        let outputs = outputs.collect::<Option<Vec<_>>>().ok_or(io::ErrorKind::NotFound)?;
        let description = self.store.put_bytes(&seal(&format(), &Description { entry, outputs: outputs.clone() })?)?;
        remote.publish(&Published { keys: keys.to_vec(), description, outputs });
        Ok(())
    }

    pub(super) fn count_remote(&self, used: RemoteUse, count: impl FnOnce(&mut cubinet_store::RemoteStats)) {
        self.store
            .update_stats(|stats| {
                stats.remote.bytes_sent += used.bytes_sent;
                stats.remote.bytes_received += used.bytes_received;
                stats.remote.wait_seconds += used.wait_seconds;
                count(&mut stats.remote);
            })
            .or_log("update the statistics");
    }
}

//! Results in the server's cache. They pass through the local one, and hold under the same facts.

use super::{Published, Remote, RemoteUse};
use crate::Roots;
use crate::entry::Entry;
use cubinet_base::{Digest, OrLog};
use cubinet_store::{BlobId, FileHashes, Store, seal, unseal};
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

/// Brings into the local cache the server's newest result that holds here, under the first key that has one.
pub fn fetch(remote: &dyn Remote, store: &Store, hashes: &FileHashes, keys: &[Digest], roots: &Roots) -> RemoteUse {
    let mut used = RemoteUse::default();
    let results = remote.results(keys, &mut used);
    // The newest most often holds, so the others are asked for only if it does not.
    let rounds = keys.iter().zip(&results).flat_map(|(key, all)| {
        let (newest, older) = all.split_at(all.len().min(1));
        [(key, newest), (key, older)]
    });
    for (key, descriptions) in rounds {
        remote.download(descriptions, Duration::ZERO, &mut used);
        used.hit = descriptions.iter().filter_map(|blob| read_description(store, blob)).any(|description| {
            let worth = Duration::from_millis(description.entry.saved.millis);
            let locale = description.entry.locale.clone();
            description.entry.confirm(hashes, roots).is_some_and(|(saved, inputs)| {
                let entry = Entry { facts: inputs.hidden(roots), saved, locale };
                remote.download(&description.outputs, worth, &mut used)
                    && entry.put(store, &[*key]).or_log("keep a result of the server").is_some()
            })
        });
        if used.hit {
            break;
        }
    }
    used.record(store, |stats| *if used.hit { &mut stats.hits } else { &mut stats.misses } += 1);
    used
}

fn read_description(store: &Store, blob: &BlobId) -> Option<Description> {
    let mut description: Description = unseal(&format(), &fs::read(store.blob_path(&blob.digest)?).ok()?)?;
    description.entry.forget_stamps();
    Some(description)
}

pub fn publish(remote: &dyn Remote, store: &Store, keys: &[Digest], mut entry: Entry) -> io::Result<()> {
    entry.forget_stamps();
    let outputs = entry.saved.outputs.iter().flatten().map(|blob| store.blob_id(&blob.digest));
    let outputs = outputs.collect::<Option<Vec<_>>>().ok_or(io::ErrorKind::NotFound)?;
    let description = store.put_bytes(&seal(&format(), &Description { entry, outputs: outputs.clone() })?)?;
    remote.publish(&Published { keys: keys.to_vec(), description, outputs });
    Ok(())
}

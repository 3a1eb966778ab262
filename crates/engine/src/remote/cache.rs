//! Results in the shared cache. They pass through the local one, and hold under the same facts.

use super::{Download, Published, Remote, RemoteUse};
use crate::entry::Entry;
use crate::{Fact, Roots};
use cubinet_base::{Digest, Hasher, OrLog};
use cubinet_store::{BlobId, FileHashes, Store, seal, unseal};
use serde::{Deserialize, Serialize};
use std::io;
use std::time::Duration;
use tracing::debug;

/// Of each input's digest, enough to tell early which file has changed.
const SHORT_DIGEST_BYTES: usize = 2;

/// A result as it travels. Digests do not compress, and those of a few thousand headers would outweigh the object. So
/// its facts have only their first bytes, and `contents` stands for them all.
#[derive(Serialize, Deserialize)]
struct Description {
    entry: Entry,
    contents: Digest,
    outputs: Vec<BlobId>,
}

/// Goes into the checksum, so that another version's description is a miss.
fn format() -> Digest {
    Digest::of(concat!("shared result 3, ", env!("CARGO_PKG_VERSION")))
}

/// The files that were read, with their digests.
fn contents(entry: &mut Entry) -> impl Iterator<Item = (&String, &mut Digest)> {
    entry.facts.iter_mut().filter_map(|(path, fact)| match fact {
        Fact::Content(digest, _) | Fact::Dated(digest, _) | Fact::Twin(digest, _) => Some((&*path, digest)),
        _ => None,
    })
}

fn digest_of_contents(entry: &mut Entry) -> Digest {
    Hasher::new("contents").list(contents(entry).map(|(_, digest)| *digest)).finish()
}

impl Description {
    fn new(mut entry: Entry, outputs: Vec<BlobId>) -> Self {
        entry.forget_stamps();
        let all = digest_of_contents(&mut entry);
        contents(&mut entry).for_each(|(_, digest)| digest.0[SHORT_DIGEST_BYTES..].fill(0));
        Self { entry, contents: all, outputs }
    }

    /// The entry with whole digests, if this machine's files are the ones that it was made from.
    fn entry_for_here(&self, hashes: &FileHashes, roots: &Roots) -> Option<Entry> {
        let mut entry = self.entry.clone();
        entry.forget_stamps();
        for (path, digest) in contents(&mut entry) {
            let path = roots.reveal(path.clone());
            match hashes.of(path.as_ref()) {
                Ok(here) if here.0[..SHORT_DIGEST_BYTES] == digest.0[..SHORT_DIGEST_BYTES] => *digest = here,
                _ => {
                    debug!("passed over a shared result: {path} differs");
                    return None;
                }
            }
        }
        if digest_of_contents(&mut entry) == self.contents { Some(entry) } else { None }
    }
}

/// Brings into the local cache a shared result that holds here.
pub fn fetch(remote: &dyn Remote, store: &Store, hashes: &FileHashes, keys: &[Digest], roots: &Roots) -> RemoteUse {
    let take = |key: &Digest, description: &[u8], download: Download| {
        let description: Description = unseal(&format(), description)?;
        let entry = description.entry_for_here(hashes, roots)?;
        let (worth, locale) = (Duration::from_millis(entry.saved.millis), entry.locale.clone());
        let (saved, inputs) = entry.confirm(hashes, roots)?;
        if !download(&description.outputs, worth) {
            return None;
        }
        let name =
            Entry { facts: inputs.hidden(roots), saved, locale }.put(store, &[*key]).or_log("keep a shared result")?;
        mark_shared(remote, store, &name);
        Some(())
    };
    let mut used = RemoteUse::default();
    used.hit =
        remote.look_up(keys, &|key, description, download| take(key, description, download).is_some(), &mut used);
    used.record(store, |stats| *if used.hit { &mut stats.hits } else { &mut stats.misses } += 1);
    used
}

/// The key of the record which says that the shared cache has the local entry `name`, or will get it.
fn mark_of(remote: &dyn Remote, name: &Digest) -> Option<Digest> {
    Some(Hasher::new("is shared").field(remote.destination()?).field(name).finish())
}

fn mark_shared(remote: &dyn Remote, store: &Store, name: &Digest) {
    if let Some(mark) = mark_of(remote, name) {
        store.put_record(&mark, &true).or_log("note that a result is shared");
    }
}

/// Uploads a local result that was made before this machine wrote to this cache.
pub fn publish_if_new(remote: &dyn Remote, store: &Store, key: &Digest, name: &Digest, is_of_stage: bool) {
    let is_new = mark_of(remote, name).is_some_and(|mark| store.record::<bool>(&mark).is_none());
    if is_new && let Some(entry) = store.record(name) {
        publish(remote, store, &[*key], name, entry, is_of_stage).or_log("queue an upload");
    }
}

/// Queues the local entry `name` for upload.
pub fn publish(
    remote: &dyn Remote,
    store: &Store,
    keys: &[Digest],
    name: &Digest,
    entry: Entry,
    is_of_stage: bool,
) -> io::Result<()> {
    let outputs = entry.saved.outputs.iter().flatten().map(|blob| store.blob_id(&blob.digest));
    let outputs = outputs.collect::<Option<Vec<_>>>().ok_or(io::ErrorKind::NotFound)?;
    let description = store.put_bytes(&seal(&format(), &Description::new(entry, outputs.clone()))?)?;
    remote.publish(&Published { keys: keys.to_vec(), description, outputs, is_of_stage });
    mark_shared(remote, store, name);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use cubinet_base::paths;

    #[test]
    fn a_file_whose_digest_only_begins_alike_is_another_file() {
        let folder = tempfile::tempdir().unwrap();
        let (header, original) = (folder.path().join("a.h"), Digest::of("original"));
        let facts = vec![(paths::text(&header), Fact::Content(original, Default::default()))];
        let description = Description::new(Entry { facts, saved: Default::default(), locale: None }, Vec::new());
        let holds_for = |text: &str| {
            std::fs::write(&header, text).unwrap();
            let hashes = FileHashes::new(Store::open(folder.path(), 1 << 20).unwrap());
            description.entry_for_here(&hashes, &Roots::default()).is_some()
        };
        let begins_alike = |text: &String| Digest::of(text).0[..SHORT_DIGEST_BYTES] == original.0[..SHORT_DIGEST_BYTES];
        let twin = (0..).map(|number: u32| number.to_string()).find(begins_alike).unwrap();
        assert_eq!(["original", "edited", &twin].map(holds_for), [true, false, false]);
    }
}

//! Adds results to their keys' bundles. Two machines that add to one at the same moment may lose a result, which costs a hit.

use super::bundle::{Bundle, Listed, MOST_RESULTS, carried, name_of_blob, name_of_bundle};
use super::session::Session;
use super::transport::MOST_OBJECT_BYTES;
use crate::cache::files_of;
use crate::fault::{Fault, Result};
use crate::server_state::Server;
use cubinet_base::{Digest, unique};
use cubinet_engine::RemoteUse;
use cubinet_engine::remote::Published;
use cubinet_store::BlobId;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

/// zstd's levels. Stages are many and seldom fetched, while every fresh clone fetches the whole files.
const LEVEL_FOR_STAGES: i32 = 3;
const LEVEL_FOR_FILES: i32 = 9;

/// Each is in memory while it goes up.
const BLOBS_AT_ONCE: usize = 4;

/// Where the content of a blob is at hand: in the local store, or in a bundle that is about to be replaced.
#[derive(Default)]
struct Contents {
    files: BTreeMap<BlobId, PathBuf>,
    carried: BTreeMap<BlobId, Vec<u8>>,
}

impl Contents {
    fn has(&self, blob: &BlobId) -> bool {
        self.files.contains_key(blob) || self.carried.contains_key(blob)
    }

    fn read(&self, blob: &BlobId) -> Result<Vec<u8>> {
        match self.files.get(blob) {
            Some(path) => Ok(fs::read(path)?),
            None => self.carried.get(blob).cloned().ok_or(Fault::Local),
        }
    }
}

/// Returns how many results it has sent.
pub async fn upload(session: &Session, server: &Server, notes: &[Published], used: &mut RemoteUse) -> Result<usize> {
    let (mut contents, mut count) = (Contents::default(), 0);
    let mut by_key: BTreeMap<Digest, (Vec<Listed>, i32)> = BTreeMap::new();
    for note in notes {
        // Compression may add a little.
        let Some(files) = files_of(&server.store, note, MOST_OBJECT_BYTES / 2) else { continue };
        contents.files.extend(files);
        count += 1;
        for key in &note.keys {
            let level = if note.is_of_stage { LEVEL_FOR_STAGES } else { LEVEL_FOR_FILES };
            let (results, _) = by_key.entry(*key).or_insert((Vec::new(), level));
            results.push(Listed { description: note.description, outputs: note.outputs.clone() });
        }
    }
    session.write_marker(server).await?;
    let stored = async |key: &Digest| match session.bundle(server, key).await {
        Err(Fault::DamagedEntry) => Ok(Bundle::default()),
        other => other.map(|(bundle, _)| bundle),
    };
    let stored = try_join_all(by_key.keys().map(stored)).await?;

    let (mut changed, mut apart) = (Vec::new(), BTreeSet::new());
    for ((key, (new, level)), old) in by_key.into_iter().zip(stored) {
        let mut results = unique(new.into_iter().chain(old.results.iter().cloned()));
        results.truncate(MOST_RESULTS);
        contents.carried.extend(old.blobs);
        // Among these are the outputs of the result that was the newest so far.
        let (outputs, inside) = (results.iter().flat_map(|result| &result.outputs), carried(&results));
        apart.extend(outputs.filter(|blob| contents.has(blob) && !inside.contains(blob)).copied());
        if results != old.results {
            changed.push((key, results, level));
        }
    }

    let put = async |name: String, packed: Vec<u8>| {
        let bytes = packed.len() as u64;
        session.objects.put(&name, packed).await.map(|()| bytes)
    };
    // Blobs first, so that no result is ever seen without them.
    let put_blob = async |blob: &BlobId| {
        put(name_of_blob(blob), zstd::bulk::compress(&contents.read(blob)?, LEVEL_FOR_FILES)?).await
    };
    let sent: Vec<u64> = stream::iter(&apart).map(put_blob).buffer_unordered(BLOBS_AT_ONCE).try_collect().await?;
    used.bytes_sent += sent.iter().sum::<u64>();
    let put_bundle = async |(key, results, level): (Digest, Vec<Listed>, i32)| {
        let blobs =
            carried(&results).into_iter().map(|blob| Ok((blob, contents.read(&blob)?))).collect::<Result<_>>()?;
        put(name_of_bundle(&key), Bundle { results, blobs }.pack(&key, level)?).await
    };
    used.bytes_sent += try_join_all(changed.into_iter().map(put_bundle)).await?.iter().sum::<u64>();
    Ok(count)
}

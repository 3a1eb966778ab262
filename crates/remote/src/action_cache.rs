//! A shared cache on a server of the Remote Execution API.

use crate::blobs::{BlobSet, Blobs, Source, transfer_time};
use crate::cache::{Cache, files_of, upload_trial};
use crate::connection::{Capabilities, Connection};
use crate::fault::{Fault, Result};
use crate::results::{self, action_for};
use crate::server_state::Server;
use cubinet_base::Digest;
use cubinet_engine::RemoteUse;
use cubinet_engine::remote::{Published, Take};
use cubinet_store::BlobId;
use futures::future::try_join_all;
use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

pub struct ActionCache;

impl Cache for ActionCache {
    fn look_up(&self, server: &Server, keys: &[Digest], take: Take, used: &mut RemoteUse) -> bool {
        let ask = |connection: &Connection, _: &mut _| {
            Ok((connection.wait(try_join_all(keys.iter().map(|key| results::get(connection, key))))?, Duration::ZERO))
        };
        let results = server.read(|| server.connection(), used, ask).unwrap_or_default();
        // The newest most often holds, so the others are asked for only if it does not.
        let mut rounds = keys.iter().zip(&results).flat_map(|(key, all)| {
            let (newest, older) = all.split_at(all.len().min(1));
            [(key, newest), (key, older)]
        });
        rounds.any(|(key, descriptions)| {
            download(server, descriptions, Duration::ZERO, used);
            let mut texts = descriptions.iter().filter_map(|blob| fs::read(server.store.blob_path(&blob.digest)?).ok());
            texts.any(|description| take(key, &description, &mut |blobs, worth| download(server, blobs, worth, used)))
        })
    }

    fn upload(&self, server: &Server, notes: &[Published], used: &mut RemoteUse) -> Result<usize> {
        upload(&server.blobs()?, notes, used)
    }

    fn look_up_time(&self, server: &Server) -> Result<Duration> {
        let connection = server.connection()?;
        let look_up = || connection.wait(results::get(connection, &Digest::of("nothing")));
        let started = look_up().map(|_| Instant::now())?;
        look_up().map(|_| started.elapsed())
    }

    fn check(&self, server: &Server) -> Result<String> {
        let connection = server.connection()?;
        let answer = connection.capabilities(&connection.cache)?;
        let capabilities = Capabilities::of(&answer)?;
        if !server.config.is_read_only {
            let key = Digest::of("cubinet doctor");
            let description = upload_trial(server, self, key)?;
            if !connection.wait(results::get(connection, &key))?.contains(&description) {
                return Err(Fault::Setup("it does not keep the results that it is given".to_owned()));
            }
            server.blobs()?.download(&[description], Duration::ZERO, &mut RemoteUse::default())?;
        }
        let version = answer.high_api_version.map(|version| format!("API {}.{}, ", version.major, version.minor));
        Ok(version.unwrap_or_default() + if capabilities.compresses_streams { "zstd" } else { "no compression" })
    }
}

fn download(server: &Server, blobs: &[BlobId], worth: Duration, used: &mut RemoteUse) -> bool {
    let wanted: Vec<BlobId> =
        blobs.iter().copied().filter(|blob| server.store.blob_id(&blob.digest) != Some(*blob)).collect();
    let bytes = wanted.iter().fold(0, |sum: u64, blob| sum.saturating_add(blob.bytes)).min(1 << 40);
    let download = |_, used: &mut _| {
        server.blobs()?.download(&wanted, Duration::ZERO, used).map(|()| ((), worth + transfer_time(bytes) / 4))
    };
    wanted.is_empty() || server.read(|| server.connection(), used, download).is_some()
}

/// Blobs first, so that no result is ever seen without them. Returns how many results it sent.
fn upload(blobs: &Blobs, notes: &[Published], used: &mut RemoteUse) -> Result<usize> {
    let (connection, mut blob_set, mut count) = (blobs.connection, BlobSet::default(), 0);
    let mut by_key: BTreeMap<Digest, Vec<BlobId>> = BTreeMap::new();
    for note in notes {
        let Some(files) = files_of(blobs.store, note, blobs.capabilities.blob_bytes) else { continue };
        blob_set.0.extend(files.into_iter().map(|(blob, path)| (blob, Source::File(path))));
        count += 1;
        for key in &note.keys {
            action_for(key, &mut blob_set);
            by_key.entry(*key).or_default().push(note.description);
        }
    }
    let older = connection.wait(try_join_all(by_key.keys().map(|key| results::get(connection, key))))?;
    let missing = blobs.missing(blob_set.0.keys().chain(older.iter().flatten()).copied())?;
    blobs.upload(&blob_set, &missing, used)?;
    for (descriptions, mut older) in by_key.values_mut().zip(older) {
        older.retain(|old| !missing.contains(old) && !descriptions.contains(old));
        descriptions.extend(older);
    }
    connection
        .wait(try_join_all(by_key.iter().map(|(key, descriptions)| results::set(connection, key, descriptions))))?;
    Ok(count)
}

//! What each kind of shared cache does.

use crate::fault::Result;
use crate::server_state::Server;
use cubinet_base::Digest;
use cubinet_engine::RemoteUse;
use cubinet_engine::remote::{Published, Take};
use cubinet_store::{BlobId, Store};
use std::path::PathBuf;
use std::time::Duration;

pub trait Cache: Send + Sync {
    /// As [`cubinet_engine::Remote::look_up`]. Faults are noted with `server`.
    fn look_up(&self, server: &Server, keys: &[Digest], take: Take, used: &mut RemoteUse) -> bool;

    /// Returns how many results it has sent.
    fn upload(&self, server: &Server, notes: &[Published], used: &mut RemoteUse) -> Result<usize>;

    /// Of a miss, on a connection that is already open.
    fn look_up_time(&self, server: &Server) -> Result<Duration>;

    /// Says what the cache offers, after storing a result and reading it back unless it is read-only.
    fn check(&self, server: &Server) -> Result<String>;
}

/// Uploads a tiny new result under `key`, and returns its description.
pub fn upload_trial(server: &Server, cache: &dyn Cache, key: Digest) -> Result<BlobId> {
    let description = server.store.put_bytes(uuid::Uuid::new_v4().as_bytes())?;
    let trial = Published { keys: vec![key], description, outputs: Vec::new(), is_of_stage: false };
    cache.upload(server, &[trial], &mut RemoteUse::default()).map(|_| description)
}

/// The blobs of a result. `None` if one has been evicted or damaged here, or has more than `most_bytes`.
pub fn files_of(store: &Store, note: &Published, most_bytes: u64) -> Option<Vec<(BlobId, PathBuf)>> {
    let file = |blob: &BlobId| {
        let path = store.blob_path(&blob.digest)?;
        let is_fit = blob.bytes <= most_bytes && Digest::of_file(&path).ok()? == blob.digest;
        if is_fit { Some((*blob, path)) } else { None }
    };
    note.outputs.iter().chain([&note.description]).map(file).collect()
}

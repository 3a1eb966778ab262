//! A shared cache in plain storage, which only keeps objects by name: a bucket, an HTTP server, a folder or GitHub Actions.

mod bundle;
mod credentials;
mod objects;
mod services;
mod session;
mod transport;
mod upload;

use crate::blobs::transfer_time;
use crate::cache::{Cache, upload_trial};
use crate::fault::{Fault, Result};
use crate::server_state::Server;
use bundle::Bundle;
use cubinet_base::{Digest, OrLog};
use cubinet_engine::RemoteUse;
use cubinet_engine::remote::{Published, Take};
use cubinet_store::BlobId;
use futures::future::try_join_all;
use session::Session;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Storage(OnceLock<Result<Session>>);

impl Storage {
    fn session(&self, server: &Server) -> Result<&Session> {
        self.0.get_or_init(|| Session::open(server)).as_ref().map_err(Fault::clone)
    }

    /// Brings outputs into the local store, from the bundle or else from their own objects.
    fn download(
        &self,
        server: &Server,
        bundle: &Bundle,
        blobs: &[BlobId],
        worth: Duration,
        used: &mut RemoteUse,
    ) -> bool {
        let mut apart = Vec::new();
        for blob in blobs.iter().filter(|blob| server.store.blob_id(&blob.digest) != Some(**blob)) {
            match bundle
                .blobs
                .get(blob)
                .map(|content| server.store.receive(blob, &content[..]).or_log("keep an output"))
            {
                Some(Some(())) => {}
                Some(None) => return false,
                None => apart.push(blob),
            }
        }
        let ask = |session: &Session, used: &mut RemoteUse| {
            let sizes = session.wait(try_join_all(apart.iter().map(|blob| session.download(server, blob))))?;
            let bytes = sizes.iter().flatten().sum();
            used.bytes_received += bytes;
            // A bucket's rules delete old objects one by one, so a missing one is no fault.
            Ok((!sizes.contains(&None), worth + transfer_time(bytes)))
        };
        apart.is_empty() || server.read(|| self.session(server), used, ask) == Some(true)
    }
}

impl Cache for Storage {
    fn look_up(&self, server: &Server, keys: &[Digest], take: Take, used: &mut RemoteUse) -> bool {
        let ask = |session: &Session, used: &mut RemoteUse| {
            let found = session.wait(try_join_all(keys.iter().map(|key| session.bundle(server, key))))?;
            let bytes = found.iter().map(|(_, bytes)| bytes).sum();
            used.bytes_received += bytes;
            // An answer with results is worth a longer wait than one with none.
            Ok((found, if bytes > 0 { server.prompt() + transfer_time(bytes) } else { Duration::ZERO }))
        };
        let found = server.read(|| self.session(server), used, ask).unwrap_or_default();
        keys.iter().zip(&found).any(|(key, (bundle, _))| {
            let mut descriptions = bundle.results.iter().filter_map(|result| bundle.blobs.get(&result.description));
            descriptions
                .any(|text| take(key, text, &mut |blobs, worth| self.download(server, bundle, blobs, worth, used)))
        })
    }

    fn upload(&self, server: &Server, notes: &[Published], used: &mut RemoteUse) -> Result<usize> {
        let session = self.session(server)?;
        session.wait(upload::upload(session, server, notes, used))
    }

    fn look_up_time(&self, server: &Server) -> Result<Duration> {
        let session = self.session(server)?;
        let look_up = || session.wait(session.bundle(server, &Digest::of("nothing")));
        let started = look_up().map(|_| Instant::now())?;
        look_up().map(|_| started.elapsed())
    }

    fn check(&self, server: &Server) -> Result<String> {
        let session = self.session(server)?;
        if !server.config.is_read_only {
            let key = Digest::of("cubinet doctor");
            let description = upload_trial(server, self, key)?;
            if !session.wait(session.bundle(server, &key))?.0.blobs.contains_key(&description) {
                return Err(Fault::Setup("it does not give back the newest of what it is given".to_owned()));
            }
        }
        let access = if session.objects.is_anonymous() { "anonymous" } else { "as this user" };
        let content = if session.wait(session.has_marker())? { "" } else { ", nothing is stored there yet" };
        Ok(format!("{access}{content}"))
    }
}

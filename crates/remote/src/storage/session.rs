//! One process's use of a storage.

use super::bundle::{Bundle, name_of_blob, name_of_bundle};
use super::objects::Objects;
use crate::fault::{Fault, Result};
use crate::server_state::Server;
use cubinet_base::Digest;
use cubinet_store::BlobId;
use std::io;
use tokio::runtime::Runtime;

/// Every machine that writes stores this. Without the right to list it, a bucket says that a missing object is forbidden,
/// and this one tells such a miss from a refusal.
const MARKER: &str = "cubinet.txt";
const MARKER_TEXT: &str = "This is a shared cache of Cubinet. Any of its objects may be deleted at any time.\n";

pub struct Session {
    pub objects: Objects,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl Drop for Session {
    /// A lookup of a host's name that hangs must not keep the process.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Session {
    pub fn open(server: &Server) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { objects: runtime.block_on(Objects::open(server))?, runtime: Some(runtime) })
    }

    pub fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.as_ref().ok_or(Fault::Local)?.block_on(future)
    }

    /// Once in a build, so that a rule which deletes old objects spares it.
    pub async fn write_marker(&self, server: &Server) -> Result<()> {
        if !server.health(|health| health.has_written_marker) {
            self.objects.put(MARKER, MARKER_TEXT.into()).await?;
            server.health(|health| health.has_written_marker = true);
        }
        Ok(())
    }

    pub async fn has_marker(&self) -> Result<bool> {
        Ok(self.objects.get(MARKER).await?.is_some_and(|text| text == MARKER_TEXT.as_bytes()))
    }

    async fn may_read(&self, server: &Server) -> bool {
        let may_read = server.health(|health| health.has_read_marker)
            || matches!(self.has_marker().await, Ok(true))
            || !server.config.is_read_only
                && self.write_marker(server).await.is_ok()
                && matches!(self.has_marker().await, Ok(true));
        server.health(|health| health.has_read_marker |= may_read);
        may_read
    }

    pub async fn get(&self, server: &Server, name: &str) -> Result<Option<Vec<u8>>> {
        match self.objects.get(name).await {
            Err(fault) if fault.is_denial() && self.may_read(server).await => Ok(None),
            other => other,
        }
    }

    /// Also gives the bytes that it took. A key with no bundle has an empty one.
    pub async fn bundle(&self, server: &Server, key: &Digest) -> Result<(Bundle, u64)> {
        let Some(packed) = self.get(server, &name_of_bundle(key)).await? else { return Ok(Default::default()) };
        Ok((Bundle::unpack(key, &packed).ok_or(Fault::DamagedEntry)?, packed.len() as u64))
    }

    /// Puts the blob in the local store, which checks it. Gives the bytes that it took, or `None` if it has expired.
    pub async fn download(&self, server: &Server, blob: &BlobId) -> Result<Option<u64>> {
        let Some(packed) = self.get(server, &name_of_blob(blob)).await? else { return Ok(None) };
        match server.store.receive(blob, zstd::Decoder::with_buffer(&packed[..])?) {
            Ok(()) => Ok(Some(packed.len() as u64)),
            Err(error) if error.raw_os_error().is_some() || error.kind() == io::ErrorKind::FileTooLarge => {
                Err(error.into())
            }
            Err(_) => Err(Fault::DamagedEntry),
        }
    }
}

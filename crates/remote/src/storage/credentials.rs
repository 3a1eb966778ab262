//! Finds a cloud's credentials where its own tools do.

use super::transport::{Purpose, Transport};
use crate::server_state::Server;
use cubinet_base::lock;
use opendal::HttpTransporter;
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, FileRead, OsEnv, ProvideCredential, ProvideCredentialChain};
use reqsign_file_read_tokio::TokioFileRead;
use std::fmt;
use std::sync::Mutex;

/// In timeouts. A search may start a program, and exchange one token for another.
const LONGEST_SEARCH: u32 = 3;

/// Gives the credentials that were found, and searches again when they have run out.
struct Found<P: ProvideCredential> {
    first: Mutex<Option<P::Credential>>,
    search: P,
    context: Context,
}

impl<P: ProvideCredential> fmt::Debug for Found<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Found")
    }
}

impl<P: ProvideCredential> ProvideCredential for Found<P> {
    type Credential = P::Credential;

    /// The storage library's own context can start no program, which `credential_process` and `az` need.
    async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<P::Credential>> {
        let first = lock(&self.first).take();
        match first {
            Some(first) => Ok(Some(first)),
            None => self.search.provide_credential(&self.context).await,
        }
    }
}

/// Reads files as editors save them.
#[derive(Debug)]
struct TextFiles;

impl FileRead for TextFiles {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        let bytes = TokioFileRead.file_read(path).await?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    }
}

pub fn context(server: &Server) -> Context {
    let http = HttpTransporter::new(Transport::new(&server.config, Purpose::Credentials));
    Context::new()
        .with_env(OsEnv)
        .with_file_read(TextFiles)
        .with_http_send(http)
        .with_command_execute(TokioCommandExecute)
}

/// `None` if there are none. `search` is told whether it may ask the machine's metadata service.
pub async fn find<P: ProvideCredential>(
    server: &Server,
    search: impl FnOnce(bool) -> P,
) -> Option<ProvideCredentialChain<P::Credential>> {
    let search = search(server.config.asks_metadata && !server.health(|health| health.lacks_credentials));
    let context = context(server);
    let found = tokio::time::timeout(server.config.timeout * LONGEST_SEARCH, search.provide_credential(&context)).await;
    // An error may quote what a token service has answered.
    let Ok(Ok(Some(first))) = found else {
        tracing::debug!("found no credentials, so requests are anonymous");
        server.health(|health| health.lacks_credentials = true);
        return None;
    };
    Some(ProvideCredentialChain::new().push(Found { first: Mutex::new(Some(first)), search, context }))
}

//! Reads and writes objects by name, wherever they are kept. Nothing is ever listed or deleted.

use super::services;
use super::transport::{MOST_OBJECT_BYTES, Purpose, Transport};
use crate::blobs::transfer_time;
use crate::fault::{Fault, Result};
use crate::location::Kind;
use crate::server_state::Server;
use cubinet_base::paths;
use http::{HeaderValue, Method, Request};
use opendal::{Buffer, HttpTransporter, OperationContext, Operator};
use reqwest::Url;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

/// With these, a 404 is about more than the object.
const NO_BUCKET: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];

pub enum Objects {
    Bucket {
        operator: Operator,
        has_credentials: bool,
    },
    /// Its entries cannot be replaced, but a name also finds the newest entry that starts with it.
    Actions(Operator),
    /// Any server that answers GET and PUT.
    Http {
        transport: Transport,
        base: Url,
        token: Option<(String, HeaderValue)>,
    },
    Folder {
        top: PathBuf,
        timeout: Duration,
        must_exist: bool,
    },
}

impl Objects {
    pub async fn open(server: &Server) -> Result<Self> {
        let config = &server.config;
        let transport = Transport::new(config, Purpose::Objects);
        let context = OperationContext::new().with_http_transport(HttpTransporter::new(transport.clone()));
        Ok(match &config.cache.kind {
            Kind::Server(_) => return Err(Fault::Local),
            Kind::Bucket(bucket) => {
                let (operator, has_credentials) = services::bucket(server, bucket).await?;
                Self::Bucket { operator: operator.with_context(context), has_credentials }
            }
            Kind::Actions { prefix } => Self::Actions(services::github_actions(prefix)?.with_context(context)),
            Kind::Http(base) => {
                let mut token = None;
                if let (Some(given), true) = (&config.token, config.uses_credentials) {
                    let (name, value) = config.header_for(&given.text()?);
                    let mut value = HeaderValue::try_from(value).map_err(|_| Fault::Local)?;
                    value.set_sensitive(true);
                    token = Some((name.to_owned(), value));
                }
                Self::Http { transport, base: base.clone(), token }
            }
            // A machine that writes makes the folder. For any other, a missing one is a share that is not mounted.
            Kind::Folder(top) => {
                Self::Folder { top: top.clone(), timeout: config.timeout, must_exist: config.is_read_only }
            }
        })
    }

    pub fn is_anonymous(&self) -> bool {
        matches!(self, Self::Bucket { has_credentials: false, .. } | Self::Http { token: None, .. })
    }

    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let answer = match self {
            Self::Bucket { operator, .. } | Self::Actions(operator) => {
                operator.read(name).await.map(|content| content.to_vec()).map_err(Fault::from)
            }
            Self::Http { transport, base, token } => transport
                .send(request(Method::GET, base, name, token, Vec::new())?)
                .await
                .map(|answer| answer.into_body()),
            Self::Folder { top, timeout, must_exist } => return read_file(top, name, *timeout, *must_exist).await,
        };
        match answer {
            Err(Fault::Http { status: 404 | 410, code }) if !NO_BUCKET.contains(&code.as_str()) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn put(&self, name: &str, content: Vec<u8>) -> Result<()> {
        match self {
            Self::Bucket { operator, .. } => drop(operator.write(name, content).await?),
            Self::Actions(operator) => {
                drop(operator.write(&format!("{name}-{}", uuid::Uuid::new_v4().simple()), content).await?)
            }
            Self::Http { transport, base, token } => {
                drop(transport.send(request(Method::PUT, base, name, token, content)?).await?)
            }
            Self::Folder { top, timeout, .. } => {
                let (path, limit) = (file_of(top, name), *timeout + transfer_time(content.len() as u64));
                within(limit, move || {
                    paths::create_parent(&path).and_then(|()| paths::write_atomically(&path, &content))
                })
                .await?;
            }
        }
        Ok(())
    }
}

fn request(
    method: Method,
    base: &Url,
    name: &str,
    token: &Option<(String, HeaderValue)>,
    body: Vec<u8>,
) -> Result<Request<Buffer>> {
    let mut request = Request::builder().method(method).uri(format!("{base}{name}"));
    if let Some((header, value)) = token {
        request = request.header(header, value);
    }
    request.body(body.into()).map_err(|_| Fault::Setup("its address is no URL".to_owned()))
}

/// Large folders are slow on a network's file system.
fn file_of(top: &Path, name: &str) -> PathBuf {
    top.join(&name[..2]).join(name)
}

async fn read_file(top: &Path, name: &str, timeout: Duration, must_exist: bool) -> Result<Option<Vec<u8>>> {
    let (top, path) = (top.to_owned(), file_of(top, name));
    let opened = within(timeout, move || match fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && (!must_exist || top.is_dir()) => Ok(None),
        other => other.and_then(|file| Ok(Some((file.metadata()?.len(), file)))),
    });
    match opened.await? {
        None => Ok(None),
        Some((bytes, _)) if bytes > MOST_OBJECT_BYTES => Err(Fault::DamagedEntry),
        Some((bytes, file)) => {
            let mut content = Vec::new();
            let read = move || io::copy(&mut io::Read::take(file, bytes), &mut content).map(|_| Some(content));
            within(timeout + transfer_time(bytes), read).await
        }
    }
}

/// A share whose server is gone holds a call up without end, so the call gets a thread that can be left behind.
async fn within<T: Send + 'static>(
    limit: Duration,
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(call())))?;
    let outcome = tokio::time::timeout(limit, receiver).await?.map_err(|_| Fault::Local)?;
    outcome.map_err(|error| Fault::Folder(error.to_string()))
}

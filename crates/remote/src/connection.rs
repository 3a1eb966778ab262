//! The channels to a server, and requests with a time limit and retries.

use crate::config::read_setting;
use crate::fault::{Fault, Result};
use crate::{Address, Config, Token, api};
use api::capabilities_client::CapabilitiesClient;
use prost::Message;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::metadata::{AsciiMetadataValue, MetadataKey, MetadataMap, MetadataValue};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Response, Status};

pub const MOST_TRIES: u32 = 3;

/// gRPC's usual limit on a message, less room for all but the blobs.
const MOST_BATCH_BYTES: u64 = (4 << 20) - (64 << 10);

/// Some servers stream a blob in larger messages than that.
pub const MOST_MESSAGE_BYTES: usize = 64 << 20;

/// What a server says it can do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    pub batch_bytes: u64,
    pub blob_bytes: u64,
    pub compresses_streams: bool,
    pub compresses_batches: bool,
}

pub struct Connection {
    runtime: Runtime,
    pub cache: Channel,
    pub executor: Option<Channel>,
    pub instance: String,
    pub timeout: Duration,
    headers: MetadataMap,
    invocation: String,
    token: Option<String>,
}

fn setup(error: tonic::transport::Error) -> Fault {
    let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source()).last();
    Fault::Setup(format!("its TLS settings are wrong: {}", cause.unwrap_or(&error)))
}

fn channel(address: &Address, config: &Config) -> Result<Channel> {
    let scheme = if address.is_encrypted { "https" } else { "http" };
    let mut endpoint = Endpoint::from_shared(format!("{scheme}://{}", address.authority)).map_err(setup)?;
    if address.is_encrypted {
        let mut tls = match &config.ca_file {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_setting(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some((certificate, key)) = &config.identity {
            tls = tls.identity(Identity::from_pem(read_setting(certificate)?, read_setting(key)?));
        }
        endpoint = endpoint.tls_config(tls).map_err(setup)?;
    }
    // Servers hang up on frequent HTTP/2 pings, so the probes are TCP's.
    let endpoint = endpoint.connect_timeout(config.timeout).tcp_keepalive(Some(Duration::from_secs(60)));
    Ok(endpoint.initial_stream_window_size(4 << 20).initial_connection_window_size(32 << 20).connect_lazy())
}

impl Connection {
    pub fn open(config: &Config) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let token = config.token.as_ref().map(Token::text).transpose()?;
        let mut headers = MetadataMap::new();
        if let Some(token) = &token {
            let (name, value) = config.header_for(token);
            let unfit = || Fault::Setup("the token is not one line of ASCII".to_owned());
            let mut value: AsciiMetadataValue = value.parse().map_err(|_| unfit())?;
            value.set_sensitive(true);
            headers.insert(MetadataKey::from_bytes(name.as_bytes()).map_err(|_| unfit())?, value);
        }
        let (cache, executor) = {
            let _inside = runtime.enter();
            // A connection of its own, so that hundreds of waiting operations use up no streams that transfers need.
            (
                channel(config.blob_server().ok_or(Fault::Local)?, config)?,
                config.executor.as_ref().map(|(to, _)| channel(to, config)).transpose()?,
            )
        };
        let (instance, invocation) = (config.instance.clone(), uuid::Uuid::new_v4().to_string());
        Ok(Self { runtime, cache, executor, instance, timeout: config.timeout, headers, invocation, token })
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// A server may quote the token back.
    pub fn without_token(&self, text: String) -> String {
        self.token.as_ref().map_or(text.clone(), |token| text.replace(token, "<token>"))
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        self.request_for("", message)
    }

    /// `tool` names the work in the server's logs.
    pub fn request_for<T>(&self, tool: &str, message: T) -> Request<T> {
        let details = api::ToolDetails { tool_name: "cubinet".into(), tool_version: env!("CARGO_PKG_VERSION").into() };
        let about = api::RequestMetadata {
            tool_details: Some(details),
            tool_invocation_id: self.invocation.clone(),
            action_mnemonic: tool.to_owned(),
            ..Default::default()
        };
        let (mut headers, about) = (self.headers.clone(), MetadataValue::from_bytes(&about.encode_to_vec()));
        headers.insert_bin("build.bazel.remote.execution.v2.requestmetadata-bin", about);
        Request::from_parts(headers, Default::default(), message)
    }

    /// Makes `attempt`s until one succeeds, as long as the faults are passing ones and `limit` allows.
    pub async fn retrying<T>(&self, limit: Duration, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let (deadline, mut tries) = (Instant::now() + limit, 0);
        loop {
            let fault = match timeout_at(deadline, attempt()).await? {
                Ok(value) => return Ok(value),
                Err(fault) => fault,
            };
            match fault.retry_delay(tries) {
                Some(pause) if tries + 1 < MOST_TRIES && Instant::now() + pause < deadline => sleep(pause).await,
                _ => return Err(fault),
            }
            tries += 1;
        }
    }

    /// One small request.
    pub async fn call<T>(&self, send: impl AsyncFn() -> std::result::Result<Response<T>, Status>) -> Result<T> {
        self.retrying(self.timeout, async || Ok(send().await?.into_inner())).await
    }

    pub fn capabilities(&self, channel: &Channel) -> Result<api::ServerCapabilities> {
        let request = || self.request(api::GetCapabilitiesRequest { instance_name: self.instance.clone() });
        match self.wait(self.call(async || CapabilitiesClient::new(channel.clone()).get_capabilities(request()).await))
        {
            Err(fault) if fault.code() == Some(Code::Unimplemented) => Ok(Default::default()),
            other => other,
        }
    }

    /// The start of a ByteStream resource's name.
    pub fn resource(&self, rest: &str) -> String {
        if self.instance.is_empty() { rest.to_owned() } else { format!("{}/{rest}", self.instance) }
    }
}

impl Capabilities {
    pub fn of(capabilities: &api::ServerCapabilities) -> Result<Self> {
        if capabilities.low_api_version.as_ref().is_some_and(|version| version.major > 2) {
            return Err(Fault::Setup("it no longer speaks version 2 of the protocol".to_owned()));
        }
        let cache = capabilities.cache_capabilities.clone().unwrap_or_default();
        let functions = &cache.digest_functions;
        if !functions.is_empty() && !functions.contains(&api::digest_function::Value::Sha256.into()) {
            return Err(Fault::Setup("it does not offer SHA-256".to_owned()));
        }
        let limit = |bytes: i64| u64::try_from(bytes).ok().filter(|bytes| *bytes > 0).unwrap_or(u64::MAX);
        let zstd = api::compressor::Value::Zstd.into();
        Ok(Self {
            batch_bytes: limit(cache.max_batch_total_size_bytes).min(MOST_BATCH_BYTES),
            blob_bytes: limit(cache.max_cas_blob_size_bytes),
            compresses_streams: cache.supported_compressors.contains(&zstd),
            compresses_batches: cache.supported_batch_update_compressors.contains(&zstd),
        })
    }
}

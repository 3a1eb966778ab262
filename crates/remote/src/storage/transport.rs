//! Sends the HTTP requests of every service, with limits on time and size, retries, and errors that hold no secret.

use crate::Config;
use crate::blobs::transfer_time;
use crate::config::read_setting;
use crate::connection::MOST_TRIES;
use crate::fault::{Fault, Result, root_cause};
use crate::location::{Kind, is_exposed};
use http::{HeaderMap, Method, Request, Response};
use opendal::{Buffer, ErrorKind, HttpBody, HttpTransport};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Identity, Url};
use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// Of one object.
pub const MOST_OBJECT_BYTES: u64 = 2 << 30;

/// A metadata service answers at once if there is one.
const METADATA_CONNECT_TIME: Duration = Duration::from_secs(1);

const MOST_REDIRECTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Any answer but a success is a fault.
    Objects,
    /// The search judges the answers itself.
    Credentials,
}

#[derive(Clone, Debug)]
pub struct Transport {
    purpose: Purpose,
    config: Arc<Config>,
    /// Without TLS and with it. Loading the system's certificates takes a while, and an image may have none.
    clients: Arc<[OnceLock<Result<Client>>; 2]>,
}

impl From<opendal::Error> for Fault {
    fn from(error: opendal::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |error| (*error).source());
        // Its context and its causes may quote a signed address.
        causes.find_map(|cause| cause.downcast_ref().cloned()).unwrap_or_else(|| match error.kind() {
            ErrorKind::NotFound => Self::Http { status: 404, code: String::new() },
            _ => Self::Setup(error.message().to_owned()),
        })
    }
}

impl HttpTransport for Transport {
    async fn fetch(&self, request: Request<Buffer>) -> opendal::Result<Response<HttpBody>> {
        match self.send(request).await {
            Ok(response) => Ok(response.map(|body| HttpBody::new(futures::stream::iter([Ok(body.into())]), None))),
            Err(fault) => Err(opendal::Error::new(ErrorKind::Unexpected, "a request has failed").set_source(fault)),
        }
    }
}

impl Transport {
    pub fn new(config: &Config, purpose: Purpose) -> Self {
        Self { purpose, config: Arc::new(config.clone()), clients: Arc::default() }
    }

    fn client(&self, is_encrypted: bool) -> Result<Client> {
        let wrong = |error: reqwest::Error| Fault::Setup(format!("its TLS settings are wrong: {}", root_cause(&error)));
        let build = || {
            let Config { ca_file, identity, token_header, cache, .. } = &*self.config;
            let mut client = Client::builder().no_gzip().no_deflate().redirect(Policy::none());
            match (self.purpose, is_encrypted) {
                (Purpose::Credentials, true) => {}
                (Purpose::Credentials, false) => {
                    client = client.tls_certs_only([]).no_proxy().connect_timeout(METADATA_CONNECT_TIME);
                }
                (Purpose::Objects, false) => client = client.tls_certs_only([]),
                (Purpose::Objects, true) => {
                    if let Some(path) = ca_file {
                        client =
                            client.tls_certs_only(Certificate::from_pem_bundle(&read_setting(path)?).map_err(wrong)?);
                    }
                    if let Some((certificate, key)) = identity {
                        let both = [read_setting(certificate)?, read_setting(key)?].join(&b'\n');
                        client = client.identity(Identity::from_pem(&both).map_err(wrong)?);
                    }
                    // Of all headers, only `authorization` is kept from the next host.
                    if matches!(cache.kind, Kind::Http(_)) && token_header.is_none() {
                        client = client.redirect(Policy::limited(MOST_REDIRECTS)).https_only(true);
                    }
                }
            }
            client.user_agent(concat!("cubinet/", env!("CARGO_PKG_VERSION"))).build().map_err(wrong)
        };
        self.clients[usize::from(is_encrypted)].get_or_init(build).clone()
    }

    pub async fn send(&self, request: Request<Buffer>) -> Result<Response<Vec<u8>>> {
        let url =
            Url::parse(&request.uri().to_string()).map_err(|_| Fault::Setup("its endpoint is no URL".to_owned()))?;
        let client = self.client(url.scheme() == "https")?;
        if self.purpose == Purpose::Credentials {
            return self.attempt(&client, &url, &request).await;
        }
        if is_exposed(&url) && carries_token(&url, request.headers()) {
            return Err(Fault::Setup("a token would go to it unencrypted; give an https:// endpoint".to_owned()));
        }
        let (started, mut tries) = (Instant::now(), 0);
        loop {
            let (fault, asked) = match self.attempt(&client, &url, &request).await {
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) => (fault_of(&response), retry_after(response.headers())),
                Err(fault) => (fault, None),
            };
            match fault.retry_delay(tries).map(|pause| asked.unwrap_or(pause)) {
                Some(pause) if tries + 1 < MOST_TRIES && started.elapsed() + pause < self.config.timeout => {
                    sleep(pause).await
                }
                _ => return Err(fault),
            }
            tries += 1;
        }
    }

    async fn attempt(&self, client: &Client, url: &Url, request: &Request<Buffer>) -> Result<Response<Vec<u8>>> {
        let unreachable = |error: reqwest::Error| Fault::Unreachable(root_cause(&error.without_url()));
        let mut sent = client.request(request.method().clone(), url.clone()).headers(request.headers().clone());
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            sent = sent.body(request.body().to_bytes());
        }
        let timeout = self.config.timeout;
        let due = Instant::now() + timeout + transfer_time(request.body().len() as u64);
        let mut answer = timeout_at(due, sent.send()).await?.map_err(unreachable)?;
        let (mut body, announced) = (Vec::new(), answer.content_length().unwrap_or(0));
        while announced.max(body.len() as u64) <= MOST_OBJECT_BYTES {
            // It may neither stall nor trickle.
            let due = (Instant::now() + timeout).min(due + timeout + transfer_time(body.len() as u64) * 4);
            match timeout_at(due, answer.chunk()).await?.map_err(unreachable)? {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => {
                    let mut response = Response::new(body);
                    (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
                    return Ok(response);
                }
            }
        }
        Err(Fault::DamagedEntry)
    }
}

/// Whether someone who read the request could make others with it. A signature is good for its own request only.
fn carries_token(url: &Url, headers: &HeaderMap) -> bool {
    headers.get("authorization").is_some_and(|value| value.as_bytes().starts_with(b"Bearer "))
        || url.query_pairs().any(|(name, _)| name == "sig")
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    Some(Duration::from_secs(headers.get("retry-after")?.to_str().ok()?.parse::<u32>().ok()?.into()))
}

fn fault_of(response: &Response<Vec<u8>>) -> Fault {
    let is_word = |text: &&str| text.len() <= 40 && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    let header = |name: &str| response.headers().get(name)?.to_str().ok();
    let body = String::from_utf8_lossy(response.body());
    let in_body = body.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
    let code = header("x-ms-error-code").or(in_body).filter(is_word).unwrap_or_default();
    let is_region =
        |name: &&str| name.len() <= 30 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    match (code, header("x-amz-bucket-region").filter(is_region)) {
        ("PermanentRedirect" | "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException", Some(region)) => {
            Fault::Setup(format!("the bucket is in another region; add ?region={region} to its address"))
        }
        _ => Fault::Http { status: response.status().as_u16(), code: code.to_owned() },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(status: u16, body: &str) -> String {
        let response = Response::builder().status(status).header("x-amz-bucket-region", "eu-west-1");
        fault_of(&response.body(body.into()).unwrap()).to_string()
    }

    #[test]
    fn of_an_answer_only_its_status_and_its_code_are_told() {
        let quoting = "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>x-amz-security-token:swordfish";
        assert_eq!(told(403, quoting), "refused access (HTTP 403 SignatureDoesNotMatch)");
        assert_eq!(told(507, "<Code>Bearer swordfish</Code>"), "is full (HTTP 507)");
        assert!(told(301, "<Code>PermanentRedirect</Code>").contains("?region=eu-west-1"));
    }

    #[test]
    fn fuzz_answers() {
        cubinet_fuzz::text(&["<Error><Code>SlowDown</Code></Error>"], |body| {
            assert!(told(503, body).len() < 90 && told(503, body).is_ascii());
            told(503, body).contains("SlowDown")
        });
    }
}

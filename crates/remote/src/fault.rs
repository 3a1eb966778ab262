//! What can go wrong with a server.

use bazel_remote_apis::google::{protobuf, rpc};
use prost::Message;
use std::error::Error;
use std::io;
use std::time::Duration;
use tonic::{Code, Status};

/// Its text follows the server's address in a sentence.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// It cannot be reached, or it refused.
    #[error("{}", describe(.0))]
    Status(Box<Status>),
    /// `code` is the service's word for the error. Its message is not kept, as it may quote the request's credentials.
    #[error("{} (HTTP {status}{}{code})", describe_http(*.status), if .code.is_empty() { "" } else { " " })]
    Http { status: u16, code: String },
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    /// Of a shared folder.
    #[error("reported an error: {0}")]
    Folder(String),
    #[error("does not answer")]
    Silent,
    #[error("answers too slowly")]
    Slow,
    #[error("has evicted a blob that one of its results needs")]
    Evicted,
    #[error("sent a blob that does not match its digest")]
    Damaged,
    #[error("holds a damaged entry")]
    DamagedEntry,
    #[error("has no worker that takes the work")]
    NoWorker,
    #[error("has a worker that failed on what runs here: {0}")]
    Worker(String),
    /// Our settings do not fit it.
    #[error("cannot be used: {0}")]
    Setup(String),
    /// The trouble is on this machine, or the work is no longer wanted.
    #[error("cannot be used, as the local cache cannot be")]
    Local,
}

pub type Result<T> = std::result::Result<T, Fault>;

/// `google.rpc.RetryInfo`.
#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    retry_delay: Option<protobuf::Duration>,
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        Self::Status(Box::new(status))
    }
}

impl From<tokio::time::error::Elapsed> for Fault {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Silent
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        tracing::debug!("ignored: could not use a file for the server: {error}");
        Self::Local
    }
}

/// For a status within a response.
pub fn check(status: Option<rpc::Status>) -> Result<()> {
    let Some(status) = status.filter(|status| status.code != 0) else { return Ok(()) };
    Err(Status::with_details(Code::from_i32(status.code), &status.message, status.encode_to_vec().into()).into())
}

impl Fault {
    pub fn code(&self) -> Option<Code> {
        if let Self::Status(status) = self { Some(status.code()) } else { None }
    }

    /// How long to wait before another try, after `tries` have failed. `None` if another would fail too.
    pub fn retry_delay(&self, tries: u32) -> Option<Duration> {
        let growing = Duration::from_millis(50) * 3u32.pow(tries.min(4));
        let status = match self {
            Self::Status(status) => status,
            Self::Unreachable(_) | Self::Http { status: 408 | 429 | 500 | 502..=504, .. } => return Some(growing),
            _ => return None,
        };
        let details = rpc::Status::decode(status.details()).unwrap_or_default().details;
        let asked = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"));
        let asked = asked.and_then(|detail| RetryInfo::decode(&*detail.value).ok()?.retry_delay);
        let passes = matches!(
            status.code(),
            Code::Unavailable | Code::Aborted | Code::Unknown | Code::Internal | Code::Cancelled
        );
        let asked = asked.map(|delay| {
            Duration::from_secs(delay.seconds.clamp(0, 3600) as u64) + Duration::from_nanos(delay.nanos.max(0) as u64)
        });
        if passes { asked.or(Some(growing)) } else { asked }
    }

    /// Whether it may be the answer to what was sent, and not to whoever sends anything.
    pub fn may_be_refusal(&self) -> bool {
        matches!(self, Self::Http { status: 400 | 413, .. })
            || self.code().is_some_and(|code| code != Code::Unauthenticated)
    }

    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Http { status: 401 | 403, .. })
    }

    pub fn is_throttling(&self) -> bool {
        matches!(self, Self::Http { status: 429 | 503, .. })
    }

    pub fn help(&self) -> &'static str {
        match (self, self.code()) {
            (_, Some(Code::Unauthenticated)) => "check CUBINET_REMOTE_TOKEN, or the client certificate",
            (_, Some(Code::PermissionDenied)) => {
                "check CUBINET_REMOTE_TOKEN; if it may only read, unset CUBINET_REMOTE_WRITE"
            }
            (_, Some(Code::ResourceExhausted)) | (Self::Evicted | Self::Http { status: 507, .. }, _) => {
                "give the server more room"
            }
            (Self::Http { status: 300..=399, .. }, _) => "check the address, and a bucket's region",
            (Self::Http { status: 404 | 409, .. }, _) => "check the address, and that its bucket or folder exists",
            (Self::Http { status: 405 | 501, .. }, _) => "let the server take PUT, or unset CUBINET_REMOTE_WRITE",
            (Self::Http { status: 413, .. }, _) => "raise the server's limit on the size of a request",
            (Self::Http { status: 429 | 503, .. }, _) => "try again later, or raise the service's limits",
            (Self::Folder(_), _) => "check that the folder is mounted and has room, and your permissions there",
            (Self::Silent | Self::Slow, _) => "if it is only far away, raise CUBINET_REMOTE_TIMEOUT",
            (Self::Damaged | Self::DamagedEntry, _) => {
                "check the server's storage, and that no login page answers in its place"
            }
            (Self::NoWorker | Self::Worker(_), _) => "check its workers, and CUBINET_REMOTE_PLATFORM",
            (Self::Status(status), Some(Code::Internal)) if status.source().is_none() => "read the server's log",
            _ => "`cubinet doctor` checks the connection",
        }
    }
}

/// The error at the end of a chain, which names no address.
pub fn root_cause(error: &dyn Error) -> String {
    std::iter::successors(error.source(), |error| (*error).source())
        .last()
        .map_or(error.to_string(), ToString::to_string)
}

fn describe_http(status: u16) -> &'static str {
    match status {
        300..=399 => "points elsewhere",
        401 | 403 => "refused access",
        404 => "has no such bucket or folder",
        413 => "refused an upload for its size",
        429 | 503 => "is throttling or unavailable",
        507 => "is full",
        _ => "reported an error",
    }
}

fn describe(status: &Status) -> String {
    if let Some(cause) = std::iter::successors(status.source(), |error| (*error).source()).last() {
        return format!("cannot be reached: {cause}");
    }
    let what = match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => "refused access",
        Code::ResourceExhausted => "is full or overloaded",
        Code::Unavailable => "is unavailable",
        _ => "reported an error",
    };
    format!("{what}: {} ({:?})", status.message(), status.code())
}

//! Which server to use, and how.

use crate::Address;
use crate::fault::{self, Fault};
use crate::location::{Kind, Location, is_exposed};
use cubinet_base::{Diagnostic, Digest, Hasher};
use cubinet_engine::Workers;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tonic::metadata::AsciiMetadataKey;

/// Resource names are split at these.
const KEYWORDS: [&str; 7] =
    ["blobs", "uploads", "actions", "actionResults", "operations", "capabilities", "compressed-blobs"];

#[derive(Clone, Debug)]
pub struct Config {
    pub cache: Location,
    pub executor: Option<(Address, Workers)>,
    pub instance: String,
    pub is_read_only: bool,
    /// Whether a build ends only once its results are uploaded.
    pub awaits_uploads: bool,
    /// Whether a cloud's credentials are looked for at all.
    pub uses_credentials: bool,
    /// Whether that search may ask the metadata service of a cloud's machine.
    pub asks_metadata: bool,
    /// What a worker must have, sorted.
    pub platform: Vec<(String, String)>,
    /// How long a small request may take. The other limits on waiting are multiples of it.
    pub timeout: Duration,
    pub token: Option<Token>,
    /// Carries the token as it is, in place of `authorization: Bearer`.
    pub token_header: Option<String>,
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
pub enum Token {
    Text(String),
    File(PathBuf),
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token")
    }
}

impl Token {
    pub(crate) fn text(&self) -> fault::Result<String> {
        let text = match self {
            Self::File(path) => String::from_utf8_lossy(&read_setting(path)?).into_owned(),
            Self::Text(text) => text.clone(),
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() || !text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
            return Err(Fault::Setup("the token is not one line of ASCII".to_owned()));
        }
        Ok(text.to_owned())
    }
}

/// A file that a setting names.
pub fn read_setting(path: &Path) -> fault::Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Fault::Setup(format!("cannot read {}: {error}", path.display())))
}

impl Config {
    /// The server whose storage the workers use: the cache, unless that is no such server.
    pub(crate) fn blob_server(&self) -> Option<&Address> {
        match &self.cache.kind {
            Kind::Server(address) => Some(address),
            _ => self.executor.as_ref().map(|(address, _)| address),
        }
    }

    /// The name and the value of the header that carries `token`.
    pub(crate) fn header_for(&self, token: &str) -> (&str, String) {
        match &self.token_header {
            Some(name) => (name, token.to_owned()),
            None => ("authorization", format!("Bearer {token}")),
        }
    }

    /// Refuses settings under which the token would leave this machine unencrypted.
    pub fn refuse_exposed_token(&self) -> Result<(), Diagnostic> {
        let mut addresses = self.executor.iter().map(|(address, _)| address).chain(self.blob_server());
        let exposed = match &self.cache.kind {
            Kind::Http(url) if is_exposed(url) => Some(url.to_string()),
            _ => addresses.find(|address| !address.is_encrypted && !address.is_loopback()).map(Address::to_string),
        };
        let (Some(address), Some(_)) = (exposed, &self.token) else { return Ok(()) };
        Err(Diagnostic::usage(format!("the token would go unencrypted to {address}")).help(
            "write grpcs:// or https:// for TLS, or reach the server by a tunnel on localhost; if it needs no token, unset CUBINET_REMOTE_TOKEN and CUBINET_REMOTE_TOKEN_FILE",
        ))
    }

    pub fn parse_instance(text: &str) -> Result<String, String> {
        match text.split('/').find(|part| KEYWORDS.contains(part)) {
            Some(keyword) => Err(format!("the protocol keeps the word `{keyword}` for itself")),
            None => Ok(text.to_owned()),
        }
    }

    pub fn parse_platform(text: &str) -> Result<Vec<(String, String)>, String> {
        let property = |pair: &str| {
            let (name, value) = pair.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
            Some((name.trim().to_owned(), value.trim().to_owned()))
        };
        let properties: Option<Vec<_>> = text.split(',').filter(|pair| !pair.is_empty()).map(property).collect();
        let mut properties = properties.ok_or("write NAME=VALUE, with commas between pairs")?;
        properties.sort();
        Ok(properties)
    }

    pub fn parse_header(text: &str) -> Result<String, String> {
        text.parse::<AsciiMetadataKey>().map(|key| key.to_string()).map_err(|_| "write a name such as x-api-key".into())
    }

    /// Tells this cache's state on disk from another's. It holds no secret.
    pub(crate) fn identity(&self) -> Digest {
        Hasher::new("server").field(self.cache.to_string()).field(&self.instance).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_are_sorted_as_the_protocol_asks() {
        let pairs = [("ISA", "x86-64"), ("image", "a=b")].map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(Config::parse_platform("image=a=b, ISA=x86-64"), Ok(pairs.to_vec()));
        assert!(Config::parse_platform("linux").is_err() && Config::parse_instance("a/blobs").is_err());
    }

    #[test]
    fn fuzz_settings() {
        cubinet_fuzz::text(&["image=a=b, ISA=x86-64"], |text| {
            Config::parse_platform(text).inspect(|pairs| assert!(pairs.is_sorted())).is_ok()
        });
        cubinet_fuzz::text(&["x-api-key"], |text| {
            Config::parse_header(text).inspect(|name| assert!(name.is_ascii())).is_ok()
        });
    }
}

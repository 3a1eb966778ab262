//! Where a shared cache is.

use crate::Address;
use crate::address::is_loopback;
use reqwest::Url;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

const FORMS: &str = "write s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, azblob://CONTAINER/PREFIX, https://HOST/PATH, \
    file:///FOLDER, gha://, grpcs://HOST:PORT or off";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// As the user wrote it. What could hold a secret is refused.
    text: String,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Of the Remote Execution API.
    Server(Address),
    Bucket(Bucket),
    /// Its path ends in a slash.
    Http(Url),
    Folder(PathBuf),
    /// The cache of GitHub Actions.
    Actions {
        prefix: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub cloud: Cloud,
    pub name: String,
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Azure's storage account.
    pub account: Option<String>,
    pub is_anonymous: bool,
}

/// Whether others on the way could read what is sent there.
pub fn is_exposed(url: &Url) -> bool {
    url.scheme() != "https" && !url.host_str().is_some_and(is_loopback)
}

/// `text`, if it has only letters, digits and `signs`.
fn plain(what: &str, text: &str, signs: &str) -> Result<String, String> {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c)) {
        return Ok(text.to_owned());
    }
    Err(format!("{what} may have only ASCII letters, digits and `{signs}`"))
}

fn prefix(path: &str) -> Result<String, String> {
    plain("a prefix", path.trim_matches('/'), "/._-")
}

fn web_address(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("an address holds no password; set CUBINET_REMOTE_TOKEN, or the cloud's own variables".to_owned())
        }
        Ok(url) if url.query().is_some() || url.fragment().is_some() => {
            Err("leave out `?` or `#` and what follows; a token goes in CUBINET_REMOTE_TOKEN".to_owned())
        }
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        _ => Err("write https://HOST/PATH".to_owned()),
    }
}

impl Bucket {
    fn parse(cloud: Cloud, rest: &str) -> Result<Self, String> {
        let (path, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (name, path) = path.split_once('/').unwrap_or((path, ""));
        if name.is_empty() || name.contains([':', '@']) {
            return Err("start with the bucket's name; another server goes in `?endpoint=https://HOST:PORT`".to_owned());
        }
        let (name, prefix) = (plain("a bucket's name", name, "._-")?, prefix(path)?);
        let mut bucket = Self { cloud, name, prefix, endpoint: None, region: None, account: None, is_anonymous: false };
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match (option.split_once('=').unwrap_or((option, "")), cloud) {
                (("anonymous", "" | "true" | "1"), _) => bucket.is_anonymous = true,
                (("endpoint", url), _) => {
                    bucket.endpoint = Some(web_address(url)?.as_str().trim_end_matches('/').into())
                }
                (("region", name), Cloud::Aws) if !name.is_empty() => {
                    bucket.region = Some(plain("a region", name, "-")?)
                }
                (("account", name), Cloud::Azure) if !name.is_empty() => {
                    bucket.account = Some(plain("an account", name, "-")?);
                }
                _ => {
                    return Err("after `?` write anonymous, endpoint=URL, region=NAME (S3) or account=NAME (Azure), \
                        with `&` between them"
                        .to_owned());
                }
            }
        }
        Ok(bucket)
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let kind = match text.split_once("://").ok_or(FORMS)? {
            _ if text.contains(char::is_control) => return Err(FORMS.to_owned()),
            ("grpc" | "grpcs", _) => Kind::Server(text.parse()?),
            ("s3", rest) => Kind::Bucket(Bucket::parse(Cloud::Aws, rest)?),
            ("gs", rest) => Kind::Bucket(Bucket::parse(Cloud::Google, rest)?),
            ("azblob", rest) => Kind::Bucket(Bucket::parse(Cloud::Azure, rest)?),
            ("gha", rest) => Kind::Actions { prefix: prefix(rest)? },
            ("http" | "https", _) => {
                let mut url = web_address(text)?;
                url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
                Kind::Http(url)
            }
            ("file", rest) => {
                let url = Url::parse(text).ok().filter(|url| url.query().is_none() && url.fragment().is_none());
                match url.and_then(|url| url.to_file_path().ok()) {
                    Some(folder) if !rest.is_empty() => Kind::Folder(folder),
                    _ => return Err("write file:// and a full path, with %3F for `?` and %23 for `#`".to_owned()),
                }
            }
            _ => return Err(FORMS.to_owned()),
        };
        Ok(Self { text: text.to_owned(), kind })
    }
}

impl From<Address> for Location {
    fn from(address: Address) -> Self {
        Self { text: address.to_string(), kind: Kind::Server(address) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Location {
    /// Whether the address chooses the host that a cloud's credentials would go to.
    pub fn names_endpoint(&self) -> bool {
        matches!(&self.kind, Kind::Bucket(bucket) if bucket.endpoint.is_some())
    }

    /// Whether a token would go there without TLS.
    pub fn takes_plain_token(&self) -> bool {
        match &self.kind {
            Kind::Server(address) => !address.is_encrypted,
            Kind::Http(url) => url.scheme() == "http",
            _ => false,
        }
    }

    pub(crate) fn help_with_access(&self) -> &'static str {
        match &self.kind {
            Kind::Bucket(Bucket { cloud: Cloud::Aws, .. }) => {
                "check AWS_ACCESS_KEY_ID or AWS_PROFILE; if they may only read, unset CUBINET_REMOTE_WRITE"
            }
            Kind::Bucket(Bucket { cloud: Cloud::Google, .. }) => {
                "check GOOGLE_APPLICATION_CREDENTIALS or gcloud's login; if they may only read, unset CUBINET_REMOTE_WRITE"
            }
            Kind::Bucket(Bucket { cloud: Cloud::Azure, .. }) => {
                "check AZURE_STORAGE_CONNECTION_STRING or az's login; if they may only read, unset CUBINET_REMOTE_WRITE"
            }
            Kind::Actions { .. } => "check that ACTIONS_RUNTIME_TOKEN is this job's",
            _ => "check CUBINET_REMOTE_TOKEN; if it may only read, unset CUBINET_REMOTE_WRITE",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(text: &str) -> Kind {
        text.parse::<Location>().unwrap().kind
    }

    #[test]
    fn each_kind_is_read() {
        let Kind::Bucket(bucket) = kind("s3://team.cache/a/b/?region=eu-west-1&anonymous&endpoint=http://[::1]:9/")
        else {
            panic!("it is no bucket");
        };
        assert_eq!((&*bucket.name, &*bucket.prefix, bucket.is_anonymous), ("team.cache", "a/b", true));
        assert_eq!((bucket.region.unwrap(), bucket.endpoint.unwrap()), ("eu-west-1".into(), "http://[::1]:9".into()));
        assert_eq!(kind("https://cache.example/a"), Kind::Http("https://cache.example/a/".parse().unwrap()));
        assert_eq!(kind("file:///mnt/a é@%23"), Kind::Folder("/mnt/a é@#".into()));
        assert_eq!(kind("gha://"), Kind::Actions { prefix: String::new() });
    }

    #[test]
    fn secrets_and_slips_are_refused() {
        let wrong = "bucket s3:// s3://key:secret@bucket s3://host:9000/bucket s3://b/é gs://b?region=a azblob://c?sig=a \
            s3://b?endpoint=https://u:p@host s3://b?endpoint=host https://u@host https://host?token=a file:// \
            file://relative/folder file:///a#b ftp://host azblob://c?account=a.example/";
        for text in wrong.split(' ') {
            assert!(text.parse::<Location>().is_err(), "{text}");
        }
    }

    #[test]
    fn fuzz_locations() {
        let samples = ["s3://b/p?region=r&endpoint=https://h:9", "https://h/p", "file:///a%20b", "gha://p"];
        cubinet_fuzz::text(&samples, |text| {
            text.parse::<Location>().inspect(|place| assert_eq!(place.to_string().parse().as_ref(), Ok(place))).is_ok()
        });
    }
}

//! Where the registries are, and how to reach them: Cubinet's own settings, else those of conda and pip.

use crate::errors::explain;
use crate::lock::{Source, TORCH_INDEX};
use crate::pip_conda_settings::{conda_setting, pip_setting};
use cubinet_base::{Diagnostic, IoContext, OrLog, Result, variable};
use itertools::{Itertools, chain};
use rattler_repodata_gateway::Gateway;
use reqwest::{Certificate, Client, NoProxy, Proxy, StatusCode};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Addresses that the user has given Cubinet itself.
#[derive(Clone, Debug, Default)]
pub struct Mirrors {
    pub conda: Option<String>,
    pub pypi: Option<String>,
    pub debian: Option<String>,
    /// `off` keeps to the builds of torch on PyPI.
    pub torch: Option<String>,
}

impl Mirrors {
    pub(crate) fn is_torch_off(&self) -> bool {
        self.torch.as_deref() == Some("off")
    }
}

pub struct Network {
    pub runtime: tokio::runtime::Runtime,
    pub client: Client,
    /// Keeps conda-forge's list for the process, as one install makes several queries.
    pub gateway: Gateway,
    /// Where it keeps that list between processes.
    pub index: PathBuf,
    /// Each ends in a slash.
    pub conda: String,
    pub pypi: String,
    pub debian: String,
    pub torch: String,
}

/// To be kept during a query of the gateway. Removes the unfinished lists of killed processes, unless another process
/// holds the folder too.
pub fn hold(folder: &Path) -> Option<std::fs::File> {
    let held = std::fs::create_dir_all(folder).and_then(|()| std::fs::File::open(folder)).or_log("open the index")?;
    if held.try_lock().is_ok() {
        let files = walkdir::WalkDir::new(folder).min_depth(1).into_iter().flatten();
        let unfinished = files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b".tmp"));
        for file in unfinished {
            std::fs::remove_file(file.path()).or_log("remove an unfinished list of packages");
        }
    }
    held.lock_shared().or_log("lock the index")?;
    Some(held)
}

impl Network {
    pub fn new(mirrors: &Mirrors, home: &Path) -> Result<Self> {
        let below = |server: String| format!("{}/conda-forge", server.trim_end_matches('/'));
        let server =
            || conda_setting(&["custom_channels", "conda-forge"]).or_else(|| conda_setting(&["channel_alias"]));
        let conda = || conda_setting(&["mirrored_channels", "conda-forge"]).or_else(|| server().map(below));
        let address =
            |own: Option<String>, public: &str| format!("{}/", own.as_deref().unwrap_or(public).trim_end_matches('/'));
        let mut client = Client::builder()
            .user_agent(concat!("cubinet/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(20))
            .read_timeout(Duration::from_secs(180));

        // The client itself follows HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE.
        let has_proxy =
            ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"].into_iter().any(|name| variable(name).is_some());
        let proxy = pip_setting("proxy")
            .or_else(|| ["https", "http"].into_iter().find_map(|scheme| conda_setting(&["proxy_servers", scheme])));
        if !has_proxy && let Some(proxy) = proxy {
            let proxy = Proxy::all(proxy)
                .map_err(|error| explain("the proxy that pip or conda is set to is no address", &error))?;
            client = client.proxy(proxy.no_proxy(NoProxy::from_env()));
        }
        let named = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].into_iter().filter_map(variable);
        let bundles = chain!(pip_setting("cert"), conda_setting(&["ssl_verify"]), named).map(PathBuf::from);
        for bundle in bundles.filter(|path| path.is_file()).unique() {
            let certificates = Certificate::from_pem_bundle(&std::fs::read(&bundle).cannot("read", &bundle)?)
                .map_err(|error| explain(&format!("cannot read the certificates in {}", bundle.display()), &error))?;
            client = client.tls_certs_merge(certificates);
        }
        let client = client.build().map_err(|error| explain("cannot start a download", &error))?;
        let index = home.join("index");
        Ok(Self {
            runtime: tokio::runtime::Runtime::new().map_err(|error| explain("cannot start a download", &error))?,
            gateway: Gateway::builder().with_client(client.clone()).with_cache_dir(&index).finish(),
            index,
            client,
            conda: address(mirrors.conda.clone().or_else(conda), Source::Conda.public_address()),
            pypi: address(mirrors.pypi.clone().or_else(|| pip_setting("index-url")), "https://pypi.org/simple"),
            debian: address(mirrors.debian.clone(), Source::Debian.public_address()),
            torch: address(mirrors.torch.clone(), TORCH_INDEX),
        })
    }

    /// `start` gives a fresh place for the bytes of each attempt. `advanced` is told how many have come.
    pub fn download<W: Write>(
        &self,
        url: &str,
        start: impl Fn() -> std::io::Result<W>,
        advanced: impl Fn(u64),
    ) -> Result<W> {
        let attempt = async || -> Result<W, Box<dyn std::error::Error>> {
            let (mut output, mut done) = (start()?, 0);
            let mut response = self.client.get(url).send().await?.error_for_status()?;
            while let Some(chunk) = response.chunk().await? {
                output.write_all(&chunk)?;
                done += chunk.len() as u64;
                advanced(done);
            }
            Ok(output)
        };
        let mut attempts = 1;
        loop {
            match self.runtime.block_on(attempt()).map_err(|error| error.downcast::<reqwest::Error>()) {
                Ok(output) => return Ok(output),
                Err(Ok(error)) if attempts < ATTEMPTS && may_pass(&error) => sleep(FIRST_PAUSE * (1 << (attempts - 1))),
                Err(Ok(error)) => return Err(failed(url, &error.without_url())),
                Err(Err(of_disk)) => return Err(failed(url, &*of_disk)),
            }
            attempts += 1;
        }
    }

    pub fn bytes(&self, url: &str) -> Result<Vec<u8>> {
        self.download(url, || Ok(Vec::new()), |_| ())
    }
}

fn may_pass(error: &reqwest::Error) -> bool {
    !error.is_builder()
        && error.status().is_none_or(|status| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
}

fn failed(url: &str, error: &(dyn std::error::Error + 'static)) -> Diagnostic {
    let address = url.split(['?', '#']).next().unwrap_or(url);
    explain(&format!("cannot download {address}"), error)
        .help("check the network and any mirror, then run the command again; finished downloads are kept")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_unfinished_list_is_removed_once_nobody_holds_the_index() {
        let folder = tempfile::tempdir().unwrap();
        let (held, file) = (super::hold(folder.path()), folder.path().join(".tmpAb12"));
        std::fs::write(&file, "").unwrap();
        super::hold(folder.path()).unwrap().unlock().unwrap();
        assert!(file.exists());
        held.unwrap().unlock().unwrap();
        drop(super::hold(folder.path()));
        assert!(!file.exists());
    }
}

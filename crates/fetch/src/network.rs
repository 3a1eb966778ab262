//! Where the registries are, and how to reach them: Cubinet's own settings, else those of conda and pip.

use crate::{Source, explain};
use cubinet_base::{Diagnostic, IoContext, Result, variable};
use rattler_repodata_gateway::Gateway;
use reqwest::{Certificate, Client, NoProxy, Proxy};
use std::path::{Path, PathBuf};
use std::time::Duration;
use yaml_rust2::{Yaml, YamlLoader};

/// Addresses that the user has given Cubinet itself.
#[derive(Clone, Debug, Default)]
pub struct Mirrors {
    pub conda: Option<String>,
    pub pypi: Option<String>,
    pub debian: Option<String>,
}

pub struct Network {
    pub runtime: tokio::runtime::Runtime,
    pub client: Client,
    /// Keeps conda-forge's list for the process, as one install asks several questions of it.
    pub gateway: Gateway,
    /// Where it keeps that list between processes.
    index: PathBuf,
    /// Each ends in a slash.
    pub conda: String,
    pub pypi: String,
    pub debian: String,
}

/// Takes user names, passwords and conda's tokens out of the addresses in a text.
pub fn without_credentials(text: &str) -> String {
    let patterns = [(r"(https?://)[^/\s]*@", "$1"), (r"/t/[^/\s]+/", "/")];
    patterns.iter().fold(text.to_owned(), |text, (pattern, kept)| {
        regex::Regex::new(pattern).map_or(String::new(), |found| found.replace_all(&text, *kept).into_owned())
    })
}

/// The texts of the files that are there. `~` is the user's folder, and a name in capitals a variable.
fn texts(places: &[(&str, &str)]) -> Vec<String> {
    let path = |(start, rest): &(&str, &str)| match *start {
        "~" => Some(std::env::home_dir()?.join(rest)),
        "/" => Some(PathBuf::from("/").join(rest)),
        name if rest.is_empty() => variable(name).map(PathBuf::from),
        name => Some(PathBuf::from(variable(name)?).join(rest)),
    };
    places.iter().filter_map(|place| std::fs::read_to_string(path(place)?).ok()).collect()
}

/// pip's setting, from its variable or from its files, the weightiest first.
fn pip_setting(key: &str) -> Option<String> {
    let places = [
        ("PIP_CONFIG_FILE", ""),
        ("VIRTUAL_ENV", "pip.conf"),
        ("XDG_CONFIG_HOME", "pip/pip.conf"),
        ("~", ".config/pip/pip.conf"),
        ("~", ".pip/pip.conf"),
        ("/", "etc/pip.conf"),
        ("/", "etc/xdg/pip/pip.conf"),
    ];
    let in_file = |text: &String| {
        let file = ini::Ini::load_from_str_noescape(text).ok()?;
        let keys = [key.to_owned(), key.replace('-', "_")];
        ["install", "global"]
            .iter()
            .find_map(|section| keys.iter().find_map(|key| file.get_from(Some(*section), key)))
            .map(str::to_owned)
    };
    variable(&format!("PIP_{}", key.to_uppercase().replace('-', "_")))
        .or_else(|| texts(&places).iter().find_map(in_file))
}

/// conda's setting at this path of keys; of a list, the first item.
fn conda_setting(keys: &[&str]) -> Option<String> {
    let places = [
        ("CONDARC", ""),
        ("CONDA_PREFIX", ".condarc"),
        ("~", ".mambarc"),
        ("~", ".condarc"),
        ("~", ".conda/.condarc"),
        ("XDG_CONFIG_HOME", "conda/.condarc"),
        ("~", ".config/conda/.condarc"),
        ("/", "etc/conda/.condarc"),
    ];
    let in_file = |text: &String| {
        let documents = YamlLoader::load_from_str(text.trim_start_matches('\u{feff}')).ok()?;
        let value: &Yaml = keys.iter().fold(documents.first()?, |value, key| &value[*key]);
        value.as_str().or(value[0].as_str()).map(str::to_owned)
    };
    variable(&format!("CONDA_{}", keys.join("_").to_uppercase())).or_else(|| texts(&places).iter().find_map(in_file))
}

/// Removes the unfinished lists of killed processes, unless another process holds the folder too.
fn hold(folder: &Path) -> Option<std::fs::File> {
    let held = std::fs::create_dir_all(folder).and_then(|()| std::fs::File::open(folder)).ok()?;
    if held.try_lock().is_ok() {
        let files = walkdir::WalkDir::new(folder).min_depth(1).into_iter().flatten();
        let unfinished = files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b".tmp"));
        unfinished.for_each(|file| drop(std::fs::remove_file(file.path())));
    }
    held.lock_shared().ok().map(|()| held)
}

impl Network {
    pub fn new(mirrors: &Mirrors, home: &Path) -> Result<Self> {
        let below = |server: String| format!("{}/conda-forge", server.trim_end_matches('/'));
        let conda = || {
            conda_setting(&["mirrored_channels", "conda-forge"]).or_else(|| {
                conda_setting(&["custom_channels", "conda-forge"])
                    .or_else(|| conda_setting(&["channel_alias"]))
                    .map(below)
            })
        };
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
        if let Some(proxy) = proxy.filter(|_| !has_proxy) {
            client = client.proxy(
                Proxy::all(proxy)
                    .map_err(|error| explain("the proxy that pip or conda is set to is no address", &error))?
                    .no_proxy(NoProxy::from_env()),
            );
        }
        let bundles = [
            pip_setting("cert"),
            conda_setting(&["ssl_verify"]),
            variable("REQUESTS_CA_BUNDLE"),
            variable("CURL_CA_BUNDLE"),
        ];
        for bundle in bundles
            .into_iter()
            .flatten()
            .map(PathBuf::from)
            .filter(|path| path.is_file())
            .collect::<std::collections::BTreeSet<_>>()
        {
            let certificates = Certificate::from_pem_bundle(&std::fs::read(&bundle).cannot("read", &bundle)?);
            client =
                client.tls_certs_merge(certificates.map_err(|error| {
                    explain(&format!("cannot read the certificates in {}", bundle.display()), &error)
                })?);
        }
        let cannot_start =
            |error: &(dyn std::error::Error + 'static)| -> Diagnostic { explain("cannot start a download", error) };
        let client = client.build().map_err(|error| cannot_start(&error))?;
        let index = home.join("index");
        Ok(Self {
            runtime: tokio::runtime::Builder::new_multi_thread()
                .enable_all()
                .build()
                .map_err(|error| cannot_start(&error))?,
            gateway: Gateway::builder().with_client(client.clone()).with_cache_dir(&index).finish(),
            index,
            client,
            conda: address(mirrors.conda.clone().or_else(conda), Source::Conda.public_address()),
            pypi: address(mirrors.pypi.clone().or_else(|| pip_setting("index-url")), "https://pypi.org/simple"),
            debian: address(mirrors.debian.clone(), Source::Debian.public_address()),
        })
    }

    /// To be kept during a question to the gateway.
    pub fn hold_index(&self) -> Option<std::fs::File> {
        hold(&self.index)
    }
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

    #[test]
    fn credentials_are_taken_out() {
        let text = "at https://me:p@ss@host/t/tk-1/conda-forge and (http://token@other/x)";
        assert_eq!(super::without_credentials(text), "at https://host/conda-forge and (http://other/x)");
    }
}

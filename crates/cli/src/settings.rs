//! The machine's settings: each from its variable, else from the user's config file, else a default.

use crate::{remote, ui};
use cubinet_base::{Diagnostic, IoContext, Place, Result, SourceFile};
use cubinet_compiler::Compile;
use cubinet_engine::Engine;
use cubinet_fetch::{Home, Mirrors};
use cubinet_store::Store;
use etcetera::BaseStrategy;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use toml::Spanned;

/// The config file's keys. Each has the variable `CUBINET_` and its name in capitals.
const KEYS: &str = "home cache-dir cache-size memory jobs verify conda-channel pypi-index debian-mirror \
    remote-cache remote-executor remote-instance remote-write remote-read-only remote-timeout remote-jobs remote-share-cores \
    remote-platform remote-token remote-token-file remote-token-header remote-ca-file remote-client-cert remote-client-key";

const DEFAULT_CACHE_SIZE: u64 = 20 << 30;

#[derive(Clone, Debug)]
pub struct Settings {
    pub home: PathBuf,
    pub cache_dir: PathBuf,
    pub cache_size: u64,
    pub memory: Option<u64>,
    pub jobs: Option<usize>,
    pub verify: bool,
    pub mirrors: Mirrors,
    pub remote: Option<cubinet_remote::Config>,
}

pub use cubinet_base::size::parse as parse_size;

pub fn parse_jobs(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|jobs| (1..=4096).contains(jobs)).ok_or_else(|| "write a number from 1 to 4096".to_owned())
}

pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text {
        "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err("write 1 or 0".to_owned()),
    }
}

pub fn parse_folder(text: &str) -> Result<PathBuf, String> {
    let in_home = text.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    std::path::absolute(in_home.unwrap_or_else(|| text.into())).map_err(|error| error.to_string())
}

/// Blanks out what an error must not quote: the value of a token, and an address with a password. Offsets stay.
fn without_secrets(text: &str) -> String {
    let blank = |line: &str| {
        let (key, value) = line.split_at(line.find(['=', ':', '"', '\'']).map_or(line.len(), |start| start + 1));
        let is_secret = key.contains("tok") || value.contains("://") && value.contains('@');
        let shown = if is_secret { &value[value.trim_end().len()..] } else { value };
        format!("{key}{}{shown}", "*".repeat(value.len() - shown.len()))
    };
    text.split_inclusive('\n').map(blank).collect()
}

/// The config file's values, as text.
#[derive(Default)]
pub struct Config(BTreeMap<String, (String, Place)>);

impl Config {
    fn read(path: PathBuf) -> Result<Self> {
        let text = match std::fs::read_to_string(&path) {
            Err(error) if matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory) => {
                return Ok(Self::default());
            }
            other => other.cannot("read", &path)?,
        };
        let file = Arc::new(SourceFile { path, text: without_secrets(&text) });
        let place = |span| Place { file: file.clone(), span };
        let table: BTreeMap<Spanned<String>, Spanned<toml::Value>> = toml::from_str(&text)
            .map_err(|error| Diagnostic::usage(error.message()).at(&place(error.span().unwrap_or_default())))?;
        let entry = |(key, value): (Spanned<String>, Spanned<toml::Value>)| {
            if !KEYS.split(' ').any(|known| known == key.get_ref()) {
                return Err(Diagnostic::usage(format!("unknown setting `{key}`"))
                    .at(&place(key.span()))
                    .suggest(key.get_ref(), KEYS.split(' ')));
            }
            let text = value.get_ref().as_str().map_or_else(|| value.get_ref().to_string(), str::to_owned);
            Ok((key.into_inner(), (text, place(value.span()))))
        };
        table.into_iter().map(entry).collect::<Result<_>>().map(Self)
    }

    pub fn get<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        let variable = format!("CUBINET_{}", key.to_uppercase().replace('-', "_"));
        let (name, text, place) = match (std::env::var_os(&variable).filter(|value| !value.is_empty()), self.0.get(key))
        {
            (Some(value), _) => (variable.as_str(), cubinet_base::paths::text(value), None),
            (None, Some((text, place))) => (key, text.clone(), Some(place)),
            (None, None) => return Ok(None),
        };
        let shown = if text.contains('@') { "that".to_owned() } else { format!("`{text}`") };
        parse(&text)
            .map(Some)
            .map_err(|help| Diagnostic::usage(format!("{name} cannot be {shown}")).at(place).help(help))
    }
}

impl Settings {
    pub fn load() -> Result<Self> {
        let folders = etcetera::choose_base_strategy()
            .map_err(|_| Diagnostic::usage("there is no home folder").help("set HOME"))?;
        let config = Config::read(folders.config_dir().join("cubinet/config.toml"))?;
        let home = config.get("home", parse_folder)?;
        // A home that the user has chosen holds everything, so that one folder can be kept or wiped.
        let default_cache =
            home.as_ref().map_or_else(|| folders.cache_dir().join("cubinet"), |home| home.join("cache"));
        let address = |key: &str| config.get(key, |text| Ok(text.to_owned()));
        Ok(Self {
            home: home.unwrap_or_else(|| folders.data_dir().join("cubinet")),
            cache_dir: config.get("cache-dir", parse_folder)?.unwrap_or(default_cache),
            cache_size: config.get("cache-size", parse_size)?.unwrap_or(DEFAULT_CACHE_SIZE),
            memory: config.get("memory", parse_size)?,
            jobs: config.get("jobs", parse_jobs)?,
            verify: config.get("verify", parse_switch)?.unwrap_or(false),
            mirrors: Mirrors {
                conda: address("conda-channel")?,
                pypi: address("pypi-index")?,
                debian: address("debian-mirror")?,
            },
            remote: remote::settings(&config)?,
        })
    }

    pub fn store(&self) -> Result<Store> {
        Store::open(&self.cache_dir, self.cache_size).cannot("use the cache in", &self.cache_dir)
    }

    fn local_engine(&self, store: Store) -> Engine {
        Engine::new(store, self.jobs, self.memory).with_home(&self.home)
    }

    /// For a whole command.
    pub fn engine(&self, store: Store) -> Engine {
        let client = self.remote.as_ref().map(|config| remote::client(config, &store, true).leading_build());
        self.local_engine(store).with_remote(client)
    }

    /// For one compile of a build that another tool runs.
    pub fn launcher_engine(&self, store: Store, compile: &Compile) -> Engine {
        let config = self.remote.as_ref().filter(|_| !cubinet_compiler::is_probe(compile));
        let client = config.map(|config| remote::client(config, &store, true));
        self.local_engine(store).with_remote(client)
    }

    pub fn home(&self, offline: bool) -> Home {
        Home::new(self.home.clone(), self.mirrors.clone(), offline, Arc::new(ui::Installation::default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary() {
        for (text, bytes) in
            [("8G", 8 << 30), ("8 GB", 8 << 30), ("1.5GiB", 3 << 29), ("500m", 500 << 20), ("4096", 4096)]
        {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        assert!(["", "0", "-1G", "lots", "8Q"].iter().all(|text| parse_size(text).is_err()));
    }

    #[test]
    fn fuzz_the_config_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        cubinet_fuzz::text(&["jobs = 4\nremote-token = \"sécret\"\npypi-index = 'https://me:word@index/'\n"], |text| {
            std::fs::write(&file, text).unwrap();
            assert_eq!(without_secrets(text).len(), text.len());
            Config::read(file.path().to_owned())
                .inspect_err(|error| assert!(!crate::ui::render(annotate_snippets::Level::ERROR, error).is_empty()))
                .is_ok()
        });
    }
}

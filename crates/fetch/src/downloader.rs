//! Downloads files, checks their checksums, and unpacks each once.

use crate::errors::explain;
use crate::lock::{Artifact, Source};
use crate::network::{Mirrors, Network};
use crate::{folders, simple_index, unpack};
use cubinet_base::{Diagnostic, Digest, IoContext, Result};
use rayon::iter::{ParallelBridge, ParallelIterator};
use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

const DOWNLOADS_AT_ONCE: usize = 6;

/// In the home folder: each file's contents, under its checksum.
pub const UNPACKED: &str = "unpacked";

/// Told how an installation goes.
pub trait Progress: Send + Sync {
    fn started(&self, what: &str);
    /// Bytes of the download that are here, and in all.
    fn advanced(&self, done: u64, total: u64);
    fn ended(&self);
}

pub struct Downloader {
    pub home: PathBuf,
    pub progress: Arc<dyn Progress>,
    pub offline: bool,
    pub mirrors: Mirrors,
    /// Made on first use: a build with all installed needs none.
    network: OnceLock<Result<Network>>,
}

impl Downloader {
    pub fn new(home: PathBuf, mirrors: Mirrors, offline: bool, progress: Arc<dyn Progress>) -> Self {
        Self { home, progress, offline, mirrors, network: OnceLock::new() }
    }

    /// `what` names what it is needed for.
    pub fn network(&self, what: &str) -> Result<&Network> {
        self.require_network(what)?;
        self.network.get_or_init(|| Network::new(&self.mirrors, &self.home)).as_ref().map_err(Clone::clone)
    }

    pub fn require_network(&self, what: &str) -> Result<()> {
        if self.offline {
            return Err(Diagnostic::failure(format!("{what} is not installed")).help("run once without `--offline`"));
        }
        Ok(())
    }

    pub fn unpacked(&self, file: &Artifact) -> PathBuf {
        self.home.join(UNPACKED).join(&file.sha256)
    }

    pub fn fetch_all(&self, what: &str, files: &[Artifact]) -> Result<()> {
        let mut missing: Vec<&Artifact> = files.iter().filter(|file| !self.unpacked(file).is_dir()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        self.network(what)?;
        // The largest start first.
        missing.sort_by_key(|file| Reverse(file.size));
        let total = missing.iter().map(|file| file.size).sum();
        let done: Vec<_> = missing.iter().map(|_| AtomicU64::new(0)).collect();
        let fetch = |(file, own): (&Artifact, &AtomicU64)| {
            let advanced = |bytes: u64| {
                own.store(bytes, Ordering::Relaxed);
                let sum = done.iter().map(|bytes| bytes.load(Ordering::Relaxed)).sum();
                self.progress.advanced(sum, sum.max(total));
            };
            self.fetch(file, advanced).map(drop)
        };
        let threads = rayon::ThreadPoolBuilder::new().num_threads(DOWNLOADS_AT_ONCE).build();
        let threads = threads.map_err(|error| explain("cannot start a download", &error))?;
        self.progress.started(what);
        let outcome = threads.install(|| missing.into_iter().zip(&done).par_bridge().try_for_each(fetch));
        self.progress.ended();
        outcome
    }

    pub fn fetch(&self, file: &Artifact, advanced: impl Fn(u64)) -> Result<PathBuf> {
        folders::provide(&self.home, UNPACKED, &file.sha256, |folder, _| {
            let (name, network) = (file.file_name(), self.network(file.file_name())?);
            // Within the folder, so that it goes with it after a kill.
            let archive = folder.join(format!(".download-{name}"));
            network.download(&address_of(network, file)?, || File::create(&archive), advanced)?;
            let checksum = Digest::of_file(&archive).cannot("read", &archive)?;
            if checksum.to_string() != file.sha256 {
                let message = format!("{name} has the wrong checksum: {checksum}, where {} is wanted", file.sha256);
                let help = "the mirror or the lock file is wrong; nothing of it was kept";
                return Err(Diagnostic::failure(message).help(help));
            }
            unpack::unpack(file.source(), &archive, folder)
                .map_err(|error| explain(&format!("cannot unpack {name}"), &error))?;
            fs::remove_file(&archive).cannot("remove", &archive)
        })
    }
}

/// Where this machine gets the file.
fn address_of(network: &Network, file: &Artifact) -> Result<String> {
    let path = file.url.strip_prefix(file.source().public_address()).unwrap_or_default();
    match file.source() {
        Source::Conda => Ok(format!("{}{path}", network.conda)),
        Source::Debian => Ok(format!("{}{path}", network.debian)),
        Source::Pypi => simple_index::address_of(network, file),
    }
}

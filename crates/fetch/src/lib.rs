//! Locks and installs toolkits, compilers, libraries and tools under Cubinet's home folder.
//!
//! A [`Want`](lock::Want) is resolved to files with checksums, by the lock file if it can. Each file is unpacked once, in
//! `unpacked/`. A set of them is hard-linked into a tree that is named after its content and never changes. Everything
//! is made beside its place and then renamed, so it is there whole or not at all.

mod cross;
mod fetch;
mod git;
pub mod launchers;
mod lock;
mod network;
mod packages;
mod pins;
mod sources;
mod system;
mod toolkit;
mod trees;
mod unpack;

pub use cross::CrossToolkit;
pub use lock::{LOCK_FILE, Platform};
pub use network::Mirrors;
pub use packages::HostCompiler;
pub use pins::{LockMode, Pins};
pub use sources::Source;
pub use system::system_nvcc;
pub use toolkit::{DEFAULT_TOOLKIT, InstalledToolkit, ToolkitPart, WantedPart};

use cubinet_base::{Diagnostic, IoContext, Result, paths};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// Told how an installation goes.
pub trait Progress: Send + Sync {
    fn started(&self, what: &str);
    /// Bytes of the download that are here, and in all.
    fn advanced(&self, done: u64, total: u64);
    fn ended(&self);
}

pub struct Home {
    pub folder: PathBuf,
    pub offline: bool,
    pub pins: Pins,
    mirrors: Mirrors,
    progress: Arc<dyn Progress>,
    /// Made on first use: a build with all installed needs none.
    network: OnceLock<Result<network::Network>>,
}

impl Home {
    pub fn new(folder: PathBuf, mirrors: Mirrors, offline: bool, progress: Arc<dyn Progress>) -> Self {
        Self { folder, offline, pins: Pins::default(), mirrors, progress, network: OnceLock::new() }
    }

    /// `what` names what it is needed for.
    fn network(&self, what: &str) -> Result<&network::Network> {
        self.require_network(what)?;
        self.network.get_or_init(|| network::Network::new(&self.mirrors, &self.folder)).as_ref().map_err(Clone::clone)
    }

    fn require_network(&self, what: &str) -> Result<()> {
        if self.offline {
            Err(Diagnostic::failure(format!("{what} is not installed")).help("run once without `--offline`"))
        } else {
            Ok(())
        }
    }

    /// Returns `kind/name` in the home folder, first having `fill` make it if it is not there.
    /// `fill` is given the folder to fill, and the place that it will have.
    fn provide(&self, kind: &str, name: &str, fill: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
        let folder = self.folder.join(kind).join(name);
        if folder.is_dir() {
            return Ok(folder);
        }
        let _installing = self.lock(&format!("{kind}-{name}"), File::lock)?;
        if !folder.is_dir() {
            let partial = folder.with_file_name(format!(".{name}.partial"));
            paths::remove(&partial).and_then(|()| fs::create_dir_all(&partial)).cannot("create", &partial)?;
            let filled = fill(&partial, &folder).and_then(|()| fs::rename(&partial, &folder).cannot("create", &folder));
            filled.inspect_err(|_| drop(paths::remove(&partial)))?;
        }
        Ok(folder)
    }

    fn lock(&self, name: &str, take: fn(&File) -> std::io::Result<()>) -> Result<File> {
        let path = self.folder.join("locks").join(name);
        let locked =
            paths::create_parent(&path).and_then(|()| File::create(&path)).and_then(|file| take(&file).map(|()| file));
        locked.cannot("create", &path).map_err(|error| error.help("set CUBINET_HOME to a folder that you can write to"))
    }
}

/// An error with its causes, which say more than it does. Addresses lose their credentials.
fn explain(what: &str, error: &(dyn std::error::Error + 'static)) -> Diagnostic {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    causes.dedup();
    Diagnostic::failure(network::without_credentials(&format!("{what}: {}", causes.join(": ").trim_end())))
}

//! Installs toolkits, compilers, libraries and tools under Cubinet's home folder.
//!
//! Each is unpacked in a folder of its own beside its final place, then renamed, so it is there whole or not at all.

mod conda;
mod git;
mod packages;
mod toolkit;

pub use packages::HostCompiler;
pub use toolkit::{DEFAULT_TOOLKIT, InstalledToolkit, ToolkitPart, system_nvcc};

use cubinet_base::{Diagnostic, IoContext, Result, paths};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const CONDA_FORGE: &str = "https://conda.anaconda.org/conda-forge";

/// Told how an installation goes.
pub trait Progress: Send + Sync {
    fn started(&self, what: &str);
    /// Bytes of the download that are here, and in all.
    fn advanced(&self, done: u64, total: u64);
    fn ended(&self);
}

#[derive(Clone)]
pub struct Home {
    pub folder: PathBuf,
    /// The address of conda-forge, or of a mirror.
    pub channel: String,
    pub offline: bool,
    pub progress: Arc<dyn Progress>,
}

impl Home {
    /// Returns `kind/name` in the home folder, first having `fill` make it if it is not there.
    /// `fill` is given the folder to fill, and the place that it will have.
    fn provide(
        &self,
        kind: &str,
        name: &str,
        what: &str,
        fill: impl FnOnce(&Path, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.folder.join(kind).join(name);
        if folder.is_dir() {
            return Ok(folder);
        }
        if self.offline {
            return Err(Diagnostic::failure(format!("{what} is not installed")).help("run once without `--offline`"));
        }
        let _installing = self.lock(kind, name)?;
        if !folder.is_dir() {
            let partial = folder.with_file_name(format!(".{name}.partial"));
            paths::remove(&partial).cannot("remove", &partial)?;
            self.progress.started(what);
            let filled = fill(&partial, &folder).and_then(|()| fs::rename(&partial, &folder).cannot("create", &folder));
            self.progress.ended();
            filled.inspect_err(|_| drop(paths::remove(&partial)))?;
        }
        Ok(folder)
    }

    fn lock(&self, kind: &str, name: &str) -> Result<File> {
        let path = self.folder.join(kind).join(format!(".{name}.lock"));
        let locked =
            paths::create_parent(&path).and_then(|()| File::create(&path)).and_then(|file| file.lock().map(|()| file));
        locked.cannot("create", &path).map_err(|error| error.help("set CUBINET_HOME to a folder that you can write to"))
    }
}

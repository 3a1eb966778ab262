//! Cubinet's home folder, and the way to each kind of thing that is installed there.

use crate::downloader::{Downloader, Progress};
use crate::lock::Platform;
use crate::network::Mirrors;
use crate::packages::Packages;
use crate::pins::Pins;
use crate::resolver::Resolver;
use crate::toolkits::Toolkits;
use crate::wheels::Wheels;
use crate::{folders, git, sources};
use cubinet_base::{Digest, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Home {
    pub folder: PathBuf,
    pub pins: Pins,
    downloader: Downloader,
}

impl Home {
    pub fn new(folder: PathBuf, mirrors: Mirrors, offline: bool, progress: Arc<dyn Progress>) -> Self {
        Self { downloader: Downloader::new(folder.clone(), mirrors, offline, progress), folder, pins: Pins::default() }
    }

    fn resolver(&self) -> Resolver<'_> {
        Resolver { pins: &self.pins, downloader: &self.downloader }
    }

    pub fn toolkits(&self) -> Toolkits<'_> {
        Toolkits { resolver: self.resolver() }
    }

    pub fn wheels(&self) -> Wheels<'_> {
        Wheels { resolver: self.resolver() }
    }

    pub fn packages(&self) -> Packages<'_> {
        Packages { resolver: self.resolver() }
    }

    /// The files of `url` at `revision`: a commit, or `refs/tags/NAME`, which is locked to one.
    pub fn checkout(&self, url: &str, revision: &str) -> Result<PathBuf> {
        git::checkout(&self.downloader, &self.pins, url, revision)
    }

    /// The files of the archive at `url`, which must have this checksum.
    pub fn archive(&self, url: &str, sha256: Digest) -> Result<PathBuf> {
        sources::archive(&self.downloader, url, sha256)
    }

    /// A copy of the sources in `top` with `patches` applied. `identity` stands for the sources.
    pub fn patched(&self, top: &Path, identity: &str, patches: &[PathBuf]) -> Result<PathBuf> {
        sources::patched(&self.folder, top, identity, patches)
    }

    /// Waits until no other process holds `name`, and holds it until the file is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        folders::lock(&self.folder, name, File::lock)
    }

    pub fn is_offline(&self) -> bool {
        self.downloader.offline
    }

    /// The registries as this machine reaches them, for another installer. `None` if it is to stay offline.
    pub fn mirrors(&self) -> Result<Option<Mirrors>> {
        if self.is_offline() {
            return Ok(None);
        }
        let network = self.downloader.network("an index")?;
        let [conda, pypi, debian, torch] =
            [&network.conda, &network.pypi, &network.debian, &network.torch].map(|it| Some(it.clone()));
        let pypi = pypi.filter(|address| address != "https://pypi.org/simple/");
        let torch = if self.downloader.mirrors.is_torch_off() { None } else { torch };
        Ok(Some(Mirrors { conda, pypi, debian, torch }))
    }

    /// Locks for `platform` all that is locked for this machine. Installs nothing.
    pub fn lock_platform(&self, platform: Platform) -> Result<()> {
        self.resolver().lock_platform(platform)
    }
}

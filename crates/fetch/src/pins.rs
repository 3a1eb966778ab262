//! Decides which files a want stands for: the lock file's, else those that this machine took last, else the newest.

use crate::Home;
use crate::lock::{Artifact, LOCK_FILE, Lock, Platform, Want};
use cubinet_base::{Diagnostic, Hasher, IoContext, OrLog, Result, TargetPlatform, Version, lock, paths};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LockMode {
    /// Adds what a build takes from a registry.
    #[default]
    Follow,
    /// Refuses what the lock file lacks.
    Frozen,
    /// Also adds what this machine has of its own, as another may not.
    Complete,
    /// Like `Complete`, from nothing and with the newest versions.
    Update,
}

/// A project's lock file, as it was read and as it grows.
#[derive(Default)]
pub struct Pins {
    pub mode: LockMode,
    read: Lock,
    now: Mutex<Lock>,
}

impl Pins {
    pub fn load(folder: &Path, mode: LockMode) -> Result<Self> {
        let read = read(&folder.join(LOCK_FILE))?;
        Ok(Self { mode, now: Mutex::new(if mode == LockMode::Update { Lock::default() } else { read.clone() }), read })
    }

    /// Writes the file if anything was added, and says whether.
    pub fn save(&self, folder: &Path) -> Result<bool> {
        let (path, mut now) = (folder.join(LOCK_FILE), lock(&self.now).clone());
        if now == self.read && (path.exists() || !self.is_thorough()) {
            return Ok(false);
        }
        // A build for another toolkit may have added to it meanwhile.
        let meanwhile = if self.mode == LockMode::Update { Lock::default() } else { read(&path)? };
        now.toolkits.extend(meanwhile.toolkits);
        now.commits.extend(meanwhile.commits);
        now.files.extend(meanwhile.files);
        paths::write_through(&path, now.to_text().as_bytes()).cannot("write", &path).map(|()| true)
    }

    /// Whether what the system supplies is to be locked too.
    pub fn is_thorough(&self) -> bool {
        matches!(self.mode, LockMode::Complete | LockMode::Update)
    }

    /// The ways in which a toolkit has been asked for.
    pub fn asked_toolkits(&self) -> impl Iterator<Item = &String> {
        self.read.toolkits.keys()
    }

    pub fn platforms(&self) -> impl Iterator<Item = Platform> {
        let native = || self.read.files.keys().filter(|(want, _)| want.target.is_none());
        Platform::ALL.into_iter().filter(move |platform| native().any(|(_, locked)| locked == platform))
    }

    /// The platforms that the project has been cross-compiled for.
    pub fn targets(&self) -> impl Iterator<Item = TargetPlatform> {
        TargetPlatform::ALL.into_iter().filter(|to| self.read.files.keys().any(|(want, _)| want.target == Some(*to)))
    }

    /// Keeps what `work` adds only if it succeeds.
    pub fn all_or_nothing(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let before = lock(&self.now).clone();
        work().inspect_err(|_| *lock(&self.now) = before)
    }

    pub fn toolkit(&self, asked: &str) -> Option<Version> {
        lock(&self.now).toolkits.get(asked).cloned()
    }

    pub fn set_toolkit(&self, asked: &str, release: &Version) {
        lock(&self.now).toolkits.insert(asked.to_owned(), release.clone());
    }

    pub(crate) fn commit(&self, source: &(String, String)) -> Option<String> {
        lock(&self.now).commits.get(source).cloned()
    }

    pub(crate) fn set_commit(&self, source: (String, String), commit: &str) {
        lock(&self.now).commits.insert(source, commit.to_owned());
    }

    /// Call before adding anything.
    pub fn allow_adding(&self, what: impl std::fmt::Display) -> Result<()> {
        if self.mode == LockMode::Frozen {
            return Err(Diagnostic::usage(format!("{LOCK_FILE} lacks {what}, and `--locked` forbids adding it"))
                .help("run `cubinet lock` with the same flags, and commit the file"));
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<Lock> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Lock::default()),
        text => Lock::parse(path, &text.cannot("read", path)?),
    }
}

impl Home {
    fn memo(&self, want: &Want) -> PathBuf {
        let key = Hasher::new("want").field(serde_json::to_vec(&(want, Platform::LOCAL)).unwrap_or_default()).finish();
        self.folder.join("resolved").join(key.to_string())
    }

    /// The files for `want`, if that takes no network.
    pub(crate) fn known_files(&self, want: &Want) -> Option<Vec<Artifact>> {
        let locked = lock(&self.pins.now).files.get(&(want.clone(), want.platform())).cloned();
        let may_recall = matches!(self.pins.mode, LockMode::Follow | LockMode::Complete);
        locked.or_else(|| serde_json::from_slice(&std::fs::read(self.memo(want)).ok().filter(|_| may_recall)?).ok())
    }

    /// The files for `want`, which are now in the lock.
    pub(crate) fn files(&self, want: &Want) -> Result<Vec<Artifact>> {
        let files = self
            .known_files(want)
            .map_or_else(|| self.pins.allow_adding(want).and_then(|()| self.resolve(want, want.platform())), Ok)?;
        self.pin(want, &files);
        Ok(files)
    }

    pub(crate) fn pin(&self, want: &Want, files: &[Artifact]) {
        let is_new = lock(&self.pins.now).files.insert((want.clone(), want.platform()), files.to_vec()).is_none();
        let path = self.memo(want);
        if is_new || !path.exists() {
            // A home that can only be read still serves what it has.
            paths::write_if_changed(&path, &serde_json::to_vec(files).unwrap_or_default())
                .or_log("keep a choice of packages");
        }
    }

    /// Locks for `platform` all that is locked for this machine. Installs nothing.
    pub fn lock_platform(&self, platform: Platform) -> Result<()> {
        let here: Vec<_> = lock(&self.pins.now)
            .files
            .iter()
            .filter(|((want, locked), _)| *locked == Platform::LOCAL && want.target.is_none())
            // A cross compiler or an emulator for that CPU is of no use on it.
            .filter(|((want, _), _)| !want.specs.iter().any(|spec| spec.contains(platform.cpu())))
            .map(|((want, _), files)| (want.clone(), files.is_empty()))
            .collect();
        for (want, is_absent) in here {
            let key = (want, platform);
            if !lock(&self.pins.now).files.contains_key(&key) {
                let files = if is_absent { Ok(Vec::new()) } else { self.resolve(&key.0, platform) };
                let files = files.map_err(|error| Diagnostic {
                    message: format!("for {}: {}", platform.name(), error.message),
                    ..error
                })?;
                lock(&self.pins.now).files.insert(key, files);
            }
        }
        Ok(())
    }
}

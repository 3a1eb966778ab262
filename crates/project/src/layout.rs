//! Where a build puts its files, and what it leaves there about itself.

use crate::build_lock::BuildLock;
use crate::made::OWN_FOLDER;
use crate::{Made, Maker};
use cubinet_base::{Diagnostic, Digest, IoContext, Result, TargetPlatform, paths, temporary};
use cubinet_compiler::Report;
use cubinet_toolchain::Request;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

/// In the project's folder: where packages are written.
pub const DIST: &str = "dist";

/// The folder within a profile's in which `package` builds.
pub const PACKAGE_FOLDER: &str = "package";

/// In a profile's folder: a layout for each editable install.
pub const EDITABLE_FOLDER: &str = "editable";

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub root: PathBuf,
    /// The folder of all profiles: `build`, unless the user has chosen another.
    pub top: PathBuf,
    /// `build/<profile>`, or in a cross build `build/<platform>/<profile>`.
    pub output: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepReport {
    /// The targets that the step is part of.
    pub targets: Vec<String>,
    /// The steps of the same build that it waited for, by index.
    pub after: Vec<usize>,
    #[serde(flatten)]
    pub report: Report,
}

/// The steps that ran, for `explain` and `--timings`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LastBuild {
    pub steps: Vec<StepReport>,
}

impl Layout {
    /// The page and the trace that `--timings` writes.
    pub const TIMINGS: [&str; 2] = ["timings.html", "trace.json"];

    /// For the profile of this name, in `top` or else in `build`.
    pub fn new(root: &Path, top: Option<&Path>, profile: &str) -> Self {
        let top = top.map_or_else(|| root.join("build"), Path::to_owned);
        Self { root: root.to_owned(), output: top.join(profile), top }
    }

    pub fn of(root: &Path, request: &Request) -> Self {
        Self::new(root, request.build_folder.as_deref(), request.profile.name()).on(request.platform)
    }

    /// The same profile's folder for `platform`.
    pub fn on(self, platform: TargetPlatform) -> Self {
        let output = self.top.join(platform.name()).join(paths::name(&self.output));
        if platform.is_cross() { Self { output, ..self } } else { self }
    }

    /// A file that all profiles share.
    pub fn shared(&self, name: &str) -> PathBuf {
        self.top.join(name)
    }

    pub fn is_editable(&self) -> bool {
        self.output.parent().is_some_and(|folder| folder.ends_with(EDITABLE_FOLDER))
    }

    pub fn own(&self, name: &str) -> PathBuf {
        self.output.join(OWN_FOLDER).join(name)
    }

    pub fn shared_own(&self, name: &str) -> PathBuf {
        self.shared(OWN_FOLDER).join(name)
    }

    /// Keeps other commands out of the folder until the lock is dropped. `on_wait` is told who holds it.
    pub fn lock(&self, options: Digest, on_wait: &dyn Fn(&str)) -> Result<BuildLock> {
        let (lock, was_killed) = BuildLock::take(&self.own("lock"), &self.output, options, on_wait)?;
        if was_killed {
            let below = walkdir::WalkDir::new(self.shared("")).into_iter().flatten();
            below.filter(|entry| entry.file_type().is_dir()).for_each(|folder| temporary::sweep(folder.path()));
            temporary::sweep(&self.root);
        }
        Ok(lock)
    }

    pub fn save_last_build(&self, build: &LastBuild) -> Result<()> {
        let path = self.shared_own("last-build.json");
        paths::write_if_changed(&path, &serde_json::to_vec(build).unwrap_or_default()).cannot("write", &path)
    }

    /// When the last build ended, in seconds since 1970, or 0.
    pub fn last_build_time(&self) -> f64 {
        let modified = fs::metadata(self.shared_own("last-build.json")).and_then(|metadata| metadata.modified());
        modified.ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default().as_secs_f64()
    }

    pub fn last_build(&self) -> Result<LastBuild> {
        let read =
            fs::read(self.shared_own("last-build.json")).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        read.ok_or_else(|| Diagnostic::usage("there is no record of a build here").help("run `cubinet build` first"))
    }

    /// Writes a file that all profiles share, and that `clean` then removes.
    pub fn write_shared(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.shared(name);
        paths::write_through(&path, bytes).cannot("write", &path)?;
        if !path.is_symlink() {
            Made::open(&self.top)?.note(&paths::text(path), Maker::Tool);
        }
        Ok(())
    }

    /// A path from the project's folder, if it is below it.
    pub fn short(&self, path: &str) -> String {
        let path = paths::tidy(path.as_ref());
        paths::text(path.strip_prefix(&self.root).unwrap_or(&path))
    }
}

//! The shared cache that a project names for itself, and the user's consent to it.

use super::config_file::ConfigFile;
use cubinet_base::{Diagnostic, IoContext, Result, paths, variable};
use cubinet_remote::Location;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// A file of its own, as most projects that need it have no manifest.
pub const FILE_NAME: &str = "cubinet-cache.toml";

const KEY: &str = "remote-cache";

#[derive(Clone, Debug)]
pub struct ProjectCache {
    pub location: Location,
    /// `None` until the user has said.
    pub is_trusted: Option<bool>,
    file: PathBuf,
    /// The user's file of answers, by address.
    answers: PathBuf,
}

fn read_answers(path: &Path) -> Result<BTreeMap<String, bool>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => String::new(),
        other => other.cannot("read", path)?,
    };
    toml::from_str(&text).map_err(|error| {
        Diagnostic::usage(format!("cannot read {}: {}", path.display(), error.message()))
            .help("each line is \"ADDRESS\" = true or false; correct it, or remove the file")
    })
}

impl ProjectCache {
    /// From the nearest file at or above the project's folder, up to the top of its repository.
    pub fn find(config_folder: &Path) -> Result<Option<Self>> {
        let start = variable("CUBINET_PROJECT_DIR").map(PathBuf::from).or_else(|| std::env::current_dir().ok());
        let start = start.unwrap_or_default();
        let top = start.ancestors().find(|folder| folder.join(FILE_NAME).is_file() || folder.join(".git").exists());
        let Some(file) = top.map(|top| top.join(FILE_NAME)).filter(|file| file.is_file()) else { return Ok(None) };
        let Some(location) = ConfigFile::with_keys(file.clone(), KEY)?.of_file::<Location>(KEY, str::parse)? else {
            return Ok(None);
        };
        let answers = config_folder.join("trusted-caches.toml");
        let is_trusted = read_answers(&answers)?.get(&location.to_string()).copied();
        Ok(Some(Self { location, is_trusted, file, answers }))
    }

    /// Keeps the user's answer, which holds for this address in every project.
    pub fn answer(&self, is_trusted: bool) -> Result<()> {
        let mut answers = read_answers(&self.answers)?;
        answers.insert(self.location.to_string(), is_trusted);
        let text = toml::to_string(&answers).map_err(io::Error::other);
        let write = |text: String| {
            paths::create_parent(&self.answers).and(paths::write_through(&self.answers, text.as_bytes()))
        };
        text.and_then(write).cannot("write", &self.answers)
    }

    /// What the user has to decide, if they have not yet.
    pub fn question(&self) -> Option<Diagnostic> {
        if self.is_trusted.is_some() {
            return None;
        }
        let message = format!(
            "{} names the shared cache {}, which is not used until you trust it",
            self.file.display(),
            self.location
        );
        Some(Diagnostic::failure(message).help(
            "whoever can write to that cache can put any code into what you build; run `cubinet cache trust` to use it, \
             or `cubinet cache distrust` to hear no more of it",
        ))
    }
}

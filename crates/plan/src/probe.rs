//! Asks a program a question once, and again only when a file that it looked at has changed.

use crate::Session;
use crate::tools::Host;
use cubinet_base::{Diagnostic, Hasher, Result, paths};
use cubinet_exec::{Command, Finished, Roots, Saved};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Probe<'a> {
    /// Runs in an empty folder, unless it names one.
    pub command: Command,
    /// Names and texts of files to put there first.
    pub files: &'a [(&'a str, &'a str)],
    /// Variables that the answer depends on.
    pub variables: &'a [&'a str],
}

impl Probe<'_> {
    pub fn of(program: &Path, args: Vec<String>) -> Self {
        Self { command: Command { program: program.to_owned(), args, ..Command::default() }, ..Self::default() }
    }
}

/// An error that quotes what a failed command said.
pub fn complaint(what: &str, finished: &Finished) -> Diagnostic {
    Diagnostic::failure(format!("{what}:\n{}", String::from_utf8_lossy(&finished.stderr).trim()))
}

impl Session<'_> {
    /// A library that the compiler links by itself, or finds in its own folders.
    pub(crate) fn compilers_file(&self, host: &Host, name: &str) -> Result<Option<PathBuf>> {
        let probe = Probe::of(&host.programs.cxx, vec![format!("-print-file-name={name}")]);
        let path: PathBuf =
            self.ask(probe, |finished, _| Ok(String::from_utf8_lossy(&finished.stdout).trim().into()))?;
        Ok(path.is_absolute().then_some(path))
    }

    /// `read` makes the answer from the run and its folder. An error is not remembered.
    pub(crate) fn ask<T: Serialize + DeserializeOwned>(
        &self,
        probe: Probe,
        read: impl FnOnce(&Finished, &Path) -> Result<T>,
    ) -> Result<T> {
        let (engine, roots) = (self.engine, Roots::default());
        let key = Hasher::new(std::any::type_name::<T>())
            .field(env!("CARGO_PKG_VERSION"))
            .list(probe.command.words())
            .field(paths::text(&probe.command.cwd))
            .list(probe.command.env.iter().flat_map(|(name, value)| [name, value]))
            .list(probe.files.iter().flat_map(|(name, text)| [name, text]))
            .list(probe.variables.iter().map(|name| crate::variable(name).unwrap_or_default()))
            .finish();
        if let Some(known) = engine.lookup(&key, &roots).and_then(|(saved, _)| postcard::from_bytes(&saved.note).ok()) {
            return Ok(known);
        }
        let mut reply = engine.ask(&probe.command, probe.files)?;
        let answer = read(&reply.finished, &reply.folder)?;
        let (mut trace, folder) = (reply.finished.trace.take(), reply.folder.clone());
        // Once the answer is stored, no later run would come to sweep its folder.
        drop(reply);
        trace.iter_mut().for_each(cubinet_exec::Trace::forget_writes);
        if let (Ok(inputs), Ok(note)) = (engine.observe(trace.as_ref(), &[folder]), postcard::to_stdvec(&answer)) {
            let _ = engine.save(&[key], &roots, Saved { note, ..Saved::default() }, &inputs);
        }
        Ok(answer)
    }
}

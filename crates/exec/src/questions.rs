//! Quick commands that a build's choices rest on.
//!
//! A killed command is asked once more. Taken for a "no", it would send the build to another compiler or version.

use crate::{Command, Engine, Finished, Streams};
use cubinet_base::temporary::{self, Temporary};
use cubinet_base::{IoContext, Result, paths};
use cubinet_store::Moment;
use std::path::PathBuf;
use tempfile::TempDir;

pub struct Reply {
    pub finished: Finished,
    /// Where the command ran. It is removed with this.
    pub folder: PathBuf,
    _scratch: Temporary<TempDir>,
}

impl Engine {
    /// Runs `command`, traced, in a new folder with `files`, unless it names another.
    pub fn ask(&self, command: &Command, files: &[(&str, &str)]) -> Result<Reply> {
        let first = self.ask_once(command, files)?;
        let reply = if first.finished.was_killed() { self.ask_once(command, files)? } else { first };
        reply.finished.status.refuse_signal().cannot("run", &command.program)?;
        Ok(reply)
    }

    fn ask_once(&self, command: &Command, files: &[(&str, &str)]) -> Result<Reply> {
        let scratch = temporary::folder()?;
        let folder = scratch.path().canonicalize().cannot("find", scratch.path())?;
        for (name, text) in files {
            paths::write_if_changed(&folder.join(name), text.as_bytes()).cannot("write", &folder.join(name))?;
        }
        let mut command = Command { cwd: folder.join(&command.cwd), ..command.clone() };
        command.env.push(("TMPDIR".to_owned(), paths::text(&folder)));
        Moment::next();
        let finished = self.run_at_once(&command, Streams::Traced).cannot("run", &command.program)?;
        Ok(Reply { finished, folder, _scratch: scratch })
    }
}

/// What `command` prints, if it is there and succeeds.
pub fn answer_of(command: &mut std::process::Command) -> Option<String> {
    let first = command.output().ok()?;
    let output = if first.status.code().is_none() { command.output().ok()? } else { first };
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

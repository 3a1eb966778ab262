//! What the stages of either compiler end with.

use crate::Fallback;
use crate::comments::Sources;
use crate::gnu::flags::PositionUse;
use cubinet_engine::{Finished, Inputs, Status};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// What the stages made.
pub struct Built {
    pub output: PathBuf,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub inputs: Result<Inputs, Fallback>,
    pub position_use: PositionUse,
    /// What the host compiler was really given.
    pub host_args: Vec<String>,
    /// The roots that show in the code itself.
    pub shown_roots: Vec<String>,
    pub shows_clock: bool,
    pub note: Note,
}

/// Stored with a whole file's result.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Note {
    /// The depfile from its colon on.
    pub depfile_body: Vec<u8>,
    /// Added to a plain run, these make it name file-local symbols as we did. `None` if nothing can.
    pub oracle_args: Option<Vec<String>>,
    /// As in [`crate::Report::archs`].
    pub archs: Vec<String>,
    /// Given if the result may outlast an edit to a comment.
    pub sources: Option<Sources>,
}

/// Why the stages made nothing.
pub enum Stop {
    /// The source has an error; this is what the compiler would have said.
    Error(Box<Finished>),
    Fallback(Fallback),
}

impl<T: Into<Fallback>> From<T> for Stop {
    fn from(reason: T) -> Self {
        Self::Fallback(reason.into())
    }
}

impl Stop {
    /// A failed stage's messages are the compiler's own, unless our working folder is to blame.
    pub fn of_failed(finished: Finished) -> Self {
        if Self::is_fault_of_source(&finished) { Self::Error(Box::new(finished)) } else { Fallback::StageFailed.into() }
    }

    pub fn is_fault_of_source(finished: &Finished) -> bool {
        let text = String::from_utf8_lossy(&finished.stderr);
        let is_ours = [
            "No space left",
            "quota exceeded",
            "size limit",
            "File too large",
            "internal compiler error",
            "error while writing",
        ]
        .iter()
        .any(|message| text.contains(message));
        let is_reported = matches!(finished.status, Status::Exited(1..=4)) && text.contains("error");
        is_reported && !is_ours
    }
}

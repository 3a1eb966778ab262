//! What a command did with files, as `preload/trace.c` recorded it.

use cubinet_store::Moment;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

/// When a path was used in several ways, the last of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Access {
    Present,
    Resolved,
    Listed,
    Read,
    Dated,
    Absent,
    Written,
}

#[derive(Debug)]
pub struct Trace {
    pub(crate) started: Moment,
    pub(crate) paths: BTreeMap<String, Access>,
    /// Programs that were found through `PATH`.
    pub(crate) programs: BTreeSet<String>,
    /// Whether SIGKILL ended a process that the command started.
    pub(crate) lost_a_child: bool,
}

impl Trace {
    /// Gives `None` if nothing was recorded, as for a static program, or if a path is not UTF-8.
    pub(crate) fn read(log: File, started: Moment) -> Option<Self> {
        let mut trace = Self { started, paths: BTreeMap::new(), programs: BTreeSet::new(), lost_a_child: false };
        for event in BufReader::with_capacity(1 << 16, log).split(0) {
            let event = event.and_then(|event| String::from_utf8(event).map_err(io::Error::other)).ok()?;
            let (kind, path) = event.split_at_checked(1)?;
            let access = match kind {
                "E" => Access::Present,
                "S" => Access::Resolved,
                "L" => Access::Listed,
                "R" => Access::Read,
                "A" => Access::Absent,
                "W" => Access::Written,
                "K" => {
                    trace.lost_a_child = true;
                    continue;
                }
                _ => {
                    trace.programs.insert(path.to_owned());
                    continue;
                }
            };
            let known = trace.paths.entry(path.to_owned()).or_insert(access);
            *known = access.max(*known);
        }
        (!trace.paths.is_empty()).then_some(trace)
    }

    /// For a command that may write more than its outputs.
    pub fn forget_writes(&mut self) {
        self.paths.retain(|_, access| *access != Access::Written);
    }

    /// For a command that writes the times and sizes of the files that it asks about into its output.
    pub fn note_dates(&mut self) {
        self.raise_present_files(Access::Dated);
    }

    /// For a command that may use a copy of a file once it has seen the file's time, as Python does.
    pub fn note_contents(&mut self) {
        self.raise_present_files(Access::Read);
    }

    fn raise_present_files(&mut self, to: Access) {
        let asked =
            self.paths.iter_mut().filter(|(path, access)| **access == Access::Present && Path::new(path).is_file());
        asked.for_each(|(_, access)| *access = to);
    }

    pub(crate) fn found(&self) -> impl Iterator<Item = (&str, Access)> {
        self.paths.iter().filter(|(_, access)| **access < Access::Absent).map(|(path, access)| (path.as_str(), *access))
    }

    /// The files and folders that the command found, and did not write.
    pub fn inputs(&self) -> Vec<PathBuf> {
        self.found().map(|(path, _)| path.into()).collect()
    }

    /// Whether the command opened `path`, spelled just so, for reading.
    pub fn has_read(&self, path: &Path) -> bool {
        path.to_str().and_then(|path| self.paths.get(path)) == Some(&Access::Read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_logs() {
        use std::io::{Seek, Write};
        cubinet_fuzz::text(&["R/p/a.cu\0A/p/b.h\0Pgcc\0E/p/a.o\0W/p/a.o\0L/p\0"], |text| {
            let mut log = tempfile::tempfile().unwrap();
            log.write_all(text.as_bytes()).and_then(|()| log.rewind()).unwrap();
            let is_in_log = |trace: &Trace| assert!(trace.found().all(|(path, _)| text.contains(path)));
            Trace::read(log, Moment::now()).inspect(is_in_log).is_some()
        });
    }
}

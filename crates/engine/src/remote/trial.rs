//! A command that shows whether a worker can run this machine's programs.

use super::{Portable, RemoteAction};
use crate::{Command, Cost, Engine, Job, Streams, Tools, Tracer};
use cubinet_base::paths;
use std::io;
use std::path::Path;

static SHELL: Tools = Tools { reads_all_variables: |_| true, reads_processor: |_| false, searches: &[] };

impl Engine {
    /// Has this machine's shell write a file. It travels as a compiler does.
    pub fn trial_shipment(&self, scratch: &Path) -> io::Result<RemoteAction> {
        let command = |folder: &Path| Command {
            program: "/bin/sh".into(),
            args: ["-c", "echo > \"$0\"", &paths::text(folder.join("sign"))].map(str::to_owned).into(),
            cwd: "/".into(),
            env: Vec::new(),
        };
        let portable = Portable {
            tool: "doctor",
            inputs: &[],
            outputs: &[scratch.join("sign")],
            scratch,
            input_probe: &|folder| Ok(command(folder)),
        };
        Ok(self
            .pack(&Job::new(command(scratch), Streams::Traced(Tracer::Library(&SHELL)), Cost::default()), &portable)?
            .0)
    }
}

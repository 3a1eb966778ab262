//! What links and generators have in common: a command with declared inputs and outputs, run through the cache.

use crate::graph::{ARCHIVE_MODE, Step, Work};
use cubinet_base::{Hasher, paths};
use cubinet_compiler::{holds_text, portable, tools};
use cubinet_engine::{
    Action, Command, Cost, Engine, Finished, Inputs, Job, Keys, Performed, Roots, Streams, Terms, Trace, Tracer,
    alias_of, process,
};
use cubinet_store::Moment;
use std::io;
use std::path::{Path, PathBuf};

pub struct StepCommand<'a> {
    pub engine: &'a Engine,
    pub step: &'a Step,
    pub verify: bool,
    /// As it is planned. It is the key.
    pub planned: &'a Command,
    pub outputs: &'a [PathBuf],
    pub scratch: &'a Path,
}

impl StepCommand<'_> {
    /// Runs `command`, which stands for the planned one. `finish` is as in an [`Action`]. `complete` adds the inputs that no
    /// trace shows, and says whether the run may be stored.
    pub fn perform(
        &self,
        mut command: Command,
        finish: &dyn Fn(&mut Finished) -> io::Result<()>,
        complete: &dyn Fn(&mut Inputs) -> bool,
    ) -> io::Result<Performed> {
        let Self { engine, step, planned, outputs, scratch, .. } = *self;
        let roots = Roots::default().with(b'p', &planned.cwd);
        let (streams, roots) = match step.work {
            // It may take the project's name from the folder's.
            Work::Generate(..) => (Streams::Traced(Tracer::SystemCalls), &roots.labelled(paths::name(&planned.cwd))),
            _ => (tools::LINK, &engine.with_installed(roots)),
        };
        outputs.iter().try_for_each(|output| paths::create_parent(output))?;
        // `ar` would add to an old archive, and a program that is running cannot be written to.
        outputs.iter().try_for_each(|output| paths::remove(output))?;
        // A file written a moment ago must not look like one that changed while the command ran.
        Moment::next();
        let files: Vec<String> = step.inputs.iter().map(paths::text).chain([paths::text(&planned.program)]).collect();
        let mut declared = engine.declare(&files)?;
        let mut key = Hasher::new("step");
        key.field(env!("CARGO_PKG_VERSION")).list(portable(&planned.words(), roots)).list(&step.variables);
        key.list(planned.env.iter().flat_map(|(name, value)| [name.clone(), roots.hide(value)]));
        key.list(step.outputs.iter().map(|output| roots.hide_path(output.as_str())));
        key.list(files.iter().filter_map(|input| declared.digest(input)));
        if self.verify {
            // A run cannot be compared with a plain one, so it is made anew.
            key.field(process::mark());
        }

        command.env.push(("TMPDIR".to_owned(), paths::text(scratch)));
        let mut job = Job::new(command, streams, Cost { millis: 500, memory: 300 << 20 });
        job.identity = Hasher::new("step").field(roots.hide_path(step.outputs[0].as_str())).finish();
        let shows = |folder: &str| outputs.iter().any(|output| output.exists() && holds_text(output, folder));
        let judge = |_: &Trace, seen: &mut Inputs| {
            let is_storable = complete(seen) && declared.clone().merge(seen.clone()).is_ok() && !self.verify;
            if !is_storable {
                return None;
            }
            // An output that names this checkout is of no use in another.
            let mut pinned: Vec<&str> = roots.folders().chain(roots.label()).filter(|name| shows(name)).collect();
            let checkout = paths::text(&planned.cwd);
            if seen.0.contains_key("$PWD") || alias_of(&planned.cwd).is_some_and(|alias| shows(&paths::text(alias))) {
                seen.0.remove("$PWD");
                pinned.push(&checkout);
            }
            Some(Terms { pinned: pinned.into_iter().map(str::to_owned).collect(), ..Terms::of(seen) })
        };
        let action = Action::new(job, roots, key.finish(), outputs, scratch);
        // `ar` only copies its objects, which is quicker than fetching them a second time.
        let keys = Keys { is_shared: planned.args.first().is_none_or(|mode| mode != ARCHIVE_MODE), ..action.keys };
        let mut performed = Action { keys, finish, judge: &judge, ..action }.perform(engine)?;
        if !performed.finished.status.is_success() {
            outputs.iter().try_for_each(|output| paths::remove(output))?;
        }
        performed.inputs = performed.inputs.and_then(|seen| declared.merge(seen)).map(|()| declared);
        Ok(performed)
    }
}

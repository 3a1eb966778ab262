//! Carries out one step, through the cache.

use super::{Orders, StepOutcome, make_links};
use crate::ship::explain_overflow;
use crate::steps::{ARCHIVE_MODE, Work};
use crate::{Plan, Step};
use cubinet_base::{Hasher, IoContext, Result, paths, temporary};
use cubinet_exec::{Action, Command, Cost, Finished, Inputs, Job, Origin, Roots, Status, Streams, locale};
use cubinet_store::{Moment, Scratch};
use cubinet_toolchain::{Compile, Report, StageReport, holds_text, keyed_environment, portable};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Arguments longer than this go in a file, well before the system would refuse them.
const MOST_ARGUMENT_BYTES: usize = 256 << 10;

impl Plan<'_> {
    /// Returns the outcome, and what the outputs depend on if that is known.
    pub(super) fn perform(&self, step: &Step, orders: Orders) -> (StepOutcome, Option<Inputs>) {
        let mut outcome = StepOutcome {
            report: Report::starting(String::new()),
            stdout: Vec::new(),
            stderr: Vec::new(),
            error: None,
        };
        let inputs = self.attempt(step, orders, &mut outcome).unwrap_or_else(|error| {
            outcome.report.finish(false);
            outcome.error = Some(error);
            None
        });
        outcome.report.label = step.label.clone();
        (outcome, inputs)
    }

    fn attempt(&self, step: &Step, orders: Orders, outcome: &mut StepOutcome) -> Result<Option<Inputs>> {
        if let Work::Generate(_, folder) = &step.work {
            paths::remove(folder.as_ref()).cannot("remove", folder.as_ref())?;
        }
        for output in step.outputs.iter().map(Path::new) {
            paths::create_parent(output).cannot("create the folder of", output)?;
            // It leads to the file of another variant, which shared this step until now.
            if output.is_symlink() {
                paths::remove(output).cannot("remove", output)?;
            }
        }
        let inputs = match &step.work {
            Work::Write(text) => {
                let path = Path::new(&step.outputs[0]);
                paths::write_if_changed(path, text.as_bytes()).cannot("write", path)?;
                outcome.report.finish(true);
                Some(Inputs::default())
            }
            Work::Check(check) => {
                let inputs = check.perform(step, self.session.engine)?;
                outcome.report.finish(true);
                Some(inputs)
            }
            Work::ListStubs => {
                let inputs = crate::steps::list_stubs(step, self.session.engine)?;
                outcome.report.finish(true);
                Some(inputs)
            }
            Work::Compile(Command { program, args, cwd, .. }) => {
                let compile = Compile {
                    compiler: program.clone(),
                    args: args.clone(),
                    cwd: cwd.clone(),
                    project: Some(cwd.clone()),
                    verify: orders.verify,
                    ..Compile::default()
                };
                let compiled = cubinet_toolchain::compile(self.session.engine, &compile).cannot("run", program)?;
                (outcome.report, outcome.stdout, outcome.stderr) = (compiled.report, compiled.stdout, compiled.stderr);
                compiled.inputs
            }
            Work::Link(command) | Work::Generate(command, _) => {
                if matches!(step.work, Work::Link(_)) {
                    let host = &self.workspace.host;
                    let cpu = if step.is_for_this_machine { std::env::consts::ARCH } else { &host.cpu };
                    crate::cross::refuse_other_cpus(command, cpu, &self.workspace.layout.output)?;
                }
                self.run_command(step, command, outcome).cannot("run", &command.program)?
            }
        };
        if !outcome.report.failed {
            make_links(step)?;
        } else if matches!(step.work, Work::Link(_)) {
            outcome.error = explain_overflow(&outcome.stderr, &step.inputs);
        }
        Ok(inputs)
    }

    fn run_command(&self, step: &Step, command: &Command, outcome: &mut StepOutcome) -> io::Result<Option<Inputs>> {
        let (engine, roots) = (self.session.engine, Roots::default().with(b'p', &command.cwd));
        let roots = if matches!(step.work, Work::Link(_)) { engine.with_installed(roots) } else { roots };
        let outputs: Vec<PathBuf> = step.outputs.iter().map(PathBuf::from).chain(mirrored_outputs(step)).collect();
        outputs.iter().try_for_each(|output| paths::create_parent(output))?;
        // `ar` would add to an old archive, and a program that is running cannot be written to.
        outputs.iter().try_for_each(|output| paths::remove(output))?;
        // A file written a moment ago must not look like one that changed while the command ran.
        Moment::next();
        let mut declared = engine.declare(&[&step.inputs[..], &[paths::text(&command.program)]].concat())?;
        let mut key = Hasher::new("step");
        // A generator may sort or translate, while a linker heeds the locale only in its messages.
        let is_keyed = |name: &str| !matches!(step.work, Work::Link(_)) || !locale::VARIABLES.contains(&name);
        let variables = keyed_environment().iter().filter(|(name, _)| is_keyed(name));
        key.list(portable(&command.words(), &roots)).list(variables.flat_map(|(name, value)| [name, value]));
        key.list(step.outputs.iter().map(|output| roots.hide_path(output)));
        key.list(step.inputs.iter().filter_map(|input| declared.digest(input)))
            .list(declared.digest(&paths::text(&command.program)));

        let scratch = cubinet_toolchain::scratch_for(engine, &command.args)?;
        let guess = Cost { millis: 500, memory: 300 << 20 };
        let mut job = Job::new(command.clone(), Streams::Traced, guess);
        job.identity = Hasher::new("step").field(roots.hide_path(&step.outputs[0])).finish();
        job.command.env.extend([
            ("TMPDIR".to_owned(), paths::text(scratch.path())),
            ("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned()),
        ]);
        let aside =
            if matches!(step.work, Work::Link(_)) { archive_aside(&mut job.command, &outputs[0])? } else { None };
        let settle = |finished: &mut Finished| match &step.work {
            Work::Generate(_, folder) => settle_generator(finished, folder.as_ref(), &outputs, step.outputs.len()),
            _ => match aside.as_ref().filter(|_| finished.status.is_success()) {
                Some(folder) => fs::rename(folder.path().join(paths::name(&outputs[0])), &outputs[0]),
                None => Ok(()),
            },
        };
        if matches!(step.work, Work::Link(_)) {
            shorten(&mut job.command, scratch.path())?;
        }
        // An output that names this checkout is of no use in another.
        let checkout = paths::text(&command.cwd);
        let shows = |folder: &&str| outputs.iter().any(|output| output.exists() && holds_text(output, folder));
        let shown_roots =
            || roots.folders().filter(|root| *root != checkout).filter(shows).map(str::to_owned).collect();
        let facts_to_keep = |seen: &Inputs| {
            (declared.clone().merge(seen.clone()).is_ok() && !shows(&checkout.as_str())).then(|| seen.clone())
        };
        let performed = engine.perform(&Action {
            settle: &settle,
            facts_to_keep: &facts_to_keep,
            shown_roots: &shown_roots,
            ..Action::new(job, &roots, key.finish(), &outputs, scratch.path())
        })?;

        let succeeded = performed.finished.status.is_success();
        if !succeeded {
            outputs.iter().try_for_each(|output| paths::remove(output))?;
        }
        outcome.report.hit = performed.origin != Origin::Ran;
        outcome
            .report
            .stages
            .push(StageReport::of(if matches!(step.work, Work::Link(_)) { "link" } else { "generate" }, &performed));
        outcome.report.finish(succeeded);
        (outcome.stdout, outcome.stderr) = (performed.finished.stdout, performed.finished.stderr);
        Ok(match performed.inputs {
            Ok(seen) => declared.merge(seen).ok().map(|()| declared),
            Err(cubinet_exec::Unrepeatable::InputChanged) => None,
            Err(_) => Some(declared),
        })
    }
}

/// Has `ar` write in a temporary folder, as a kill would leave a file of its own beside the archive.
fn archive_aside(command: &mut Command, archive: &Path) -> io::Result<Option<Scratch>> {
    let [mode, output, ..] = &mut command.args[..] else { return Ok(None) };
    let Some(parent) = archive.parent().filter(|_| mode == ARCHIVE_MODE) else { return Ok(None) };
    let folder = temporary::folder_in(parent)?;
    *output = paths::text(folder.path().join(paths::name(archive)));
    Ok(Some(folder))
}

/// Tools such as `protoc` repeat an input's folder below `{out}`. These are the outputs' places if so.
fn mirrored_outputs(step: &Step) -> Vec<PathBuf> {
    let Work::Generate(command, folder) = &step.work else { return Vec::new() };
    let sources = step.inputs.iter().filter_map(|input| Path::new(input).strip_prefix(&command.cwd).ok()?.parent());
    let folders =
        crate::unique(sources.filter(|source| !source.as_os_str().is_empty() && !source.starts_with("build")));
    let names = || step.outputs.iter().filter_map(|output| Path::new(output).strip_prefix(folder).ok());
    folders.into_iter().flat_map(|source| names().map(move |name| Path::new(folder).join(source).join(name))).collect()
}

/// Holds a generator to its declared outputs, so that a result from the cache is the same as a run.
fn settle_generator(finished: &mut Finished, folder: &Path, outputs: &[PathBuf], declared: usize) -> io::Result<()> {
    if let Some(trace) = &mut finished.trace {
        trace.forget_writes();
        trace.note_contents();
    }
    if !finished.status.is_success() {
        return Ok(());
    }
    let name = |path: &Path| paths::text(path.strip_prefix(folder).unwrap_or(path));
    for missing in outputs[..declared].iter().filter(|output| !output.is_file()) {
        if let Some(mirrored) =
            outputs[declared..].iter().find(|other| other.ends_with(name(missing)) && other.is_file())
        {
            fs::copy(mirrored, missing)?;
            continue;
        }
        finished.stderr.extend(
            format!("error: the command did not write {} in {{out}}; correct `run` or `outputs`\n", name(missing))
                .bytes(),
        );
        finished.status = Status::Exited(1);
    }
    for file in walkdir::WalkDir::new(folder).into_iter().flatten().filter(|file| !file.file_type().is_dir()) {
        if !outputs.iter().any(|output| output == file.path()) {
            finished
                .stderr
                .extend(format!("warning: {} is not among the `outputs`, and is removed\n", name(file.path())).bytes());
            fs::remove_file(file.path())?;
        }
    }
    Ok(())
}

/// Moves the arguments of gcc or `ar` to a file if they are too long.
fn shorten(command: &mut Command, scratch: &Path) -> io::Result<()> {
    if command.args.iter().map(String::len).sum::<usize>() > MOST_ARGUMENT_BYTES && !command.program.ends_with("nvcc") {
        let (file, quoted) =
            (scratch.join("arguments"), |arg: &String| format!("\"{}\"\n", cubinet_base::escaped(arg, r#"\""#)));
        fs::write(&file, command.args.iter().map(quoted).collect::<String>())?;
        command.args = vec![format!("@{}", file.display())];
    }
    Ok(())
}

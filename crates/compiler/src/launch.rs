//! The path of one compile: a whole-file hit, else stages, else a fallback.

use crate::request::Request;
use crate::whole_file::{self, Note, Stop};
use crate::wrapper::RealCommand;
use crate::{Fallback, Family, Report, StageReport, gnu, keys, nvcc, soundness, tools, verify};
use cubinet_base::{OrLog, paths};
use cubinet_engine::{
    Action, Command, Cost, Engine, Finished, Incomplete, Inputs, Job, Lookup, Origin, PROBE_FOLDER, Roots, Status,
    Streams, Terms, Trace,
};
use cubinet_store::Moment;
use std::io;
use std::path::{Path, PathBuf};
use tracing::{debug, debug_span};

/// Stands in for the cost of a whole compile that has not been measured.
const UNSTAGED_GUESS: Cost = Cost { millis: 5000, memory: 600 << 20 };

/// One call of a compiler.
#[derive(Clone, Debug, Default)]
pub struct Compile {
    /// An absolute path.
    pub compiler: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The top of the checkout. If not given, it is looked for above the source.
    pub project: Option<PathBuf>,
    /// Folders that will be gone after the build, each with the name that line tables are to have for it.
    pub temporary_roots: Vec<(String, String)>,
    /// Whether the output's path within the project tells it from all objects that it may be linked with.
    pub has_unique_output: bool,
    /// Whether a plain run of the compiler may use this process's streams.
    pub shares_streams: bool,
    /// Whether to run the plain compiler as well, and fail on a difference.
    pub verify: bool,
}

impl Compile {
    pub fn command(&self) -> Command {
        self.command_with(self.args.clone())
    }

    pub(crate) fn command_with(&self, args: Vec<String>) -> Command {
        Command { program: self.compiler.clone(), args, cwd: self.cwd.clone(), env: Vec::new() }
    }
}

pub struct Outcome {
    pub status: Status,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// What the result depends on, if that is known.
    pub inputs: Option<Inputs>,
    pub report: Report,
}

impl Outcome {
    pub(crate) fn of(finished: Finished, inputs: Option<Inputs>) -> Self {
        Self {
            status: finished.status,
            stdout: finished.stdout,
            stderr: finished.stderr,
            inputs,
            report: Report::default(),
        }
    }
}

/// What the stages of either compiler work with.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub engine: &'a Engine,
    pub compile: &'a Compile,
    pub request: &'a Request,
    pub family: Family,
    pub roots: &'a Roots,
    /// Given if the compiler is a script.
    pub wrapper: Option<&'a RealCommand>,
}

impl Context<'_> {
    /// Makes a command keep its temporary files where they are not taken for inputs or outputs.
    pub fn in_scratch(mut command: Command, scratch: &Path) -> Command {
        command.env.push(("TMPDIR".to_owned(), paths::text(scratch)));
        command
    }
}

/// Gives what the compiler would give. Fails only if the compiler cannot be started.
pub fn compile(engine: &Engine, compile: &Compile) -> io::Result<Outcome> {
    let mut report = Report::starting(paths::name(&compile.compiler));
    let mut outcome = cached(engine, compile, &mut report).or_else(|fallback| {
        debug!(args = ?compile.args, "left to the plain compiler: {}", fallback.meaning());
        report.fallback = Some(fallback);
        plain(engine, compile, fallback, &mut report)
    })?;
    report.finish(outcome.status.is_success());
    // Statistics are not worth failing a build for.
    engine.store.update_stats(|stats| report.count(stats)).or_log("update the statistics");
    outcome.report = report;
    Ok(outcome)
}

fn cached(engine: &Engine, compile: &Compile, report: &mut Report) -> Result<Outcome, Fallback> {
    let family = Family::of(&compile.compiler).ok_or(Fallback::NoCompile)?;
    let request = &if family == Family::Nvcc { nvcc::args::read(compile)? } else { gnu::args::read(compile)? };
    let is_link = request.unstaged == Some(Fallback::DeviceLink);
    report.label = if is_link { &request.output } else { &request.source }.clone();
    let _span = debug_span!("compile", source = report.label).entered();
    request.check_outputs(compile)?;
    request.check_inputs()?;
    let roots = engine.with_installed(keys::roots(compile, request, family));
    let label = keys::label(compile, request, &roots);
    let context = Context { engine, compile, request, family, roots: &roots.labelled(label), wrapper: None };
    let staged = match request.unstaged {
        Some(reason) => Err(reason.into()),
        None => staged(&context, report),
    };
    report.archs = staged.as_ref().map(|(_, note)| note.archs.clone()).unwrap_or_default();
    let (outcome, oracle_args) = match staged {
        Ok((outcome, note)) => (outcome, note.oracle_args),
        Err(Stop::Error(finished)) => (Outcome::of(*finished, None), None),
        // One run of the compiler itself cannot be checked against another, so with `verify` none is taken from the cache.
        Err(Stop::Fallback(reason)) if reason.is_cached_whole() && !compile.verify => {
            debug!("no stages: {}", reason.meaning());
            report.fallback = Some(reason);
            return Ok(unstaged(&context, is_link, report)?);
        }
        Err(Stop::Fallback(reason)) => return Err(reason),
    };
    if compile.verify { Ok(verify::against_plain(&context, outcome, oracle_args)?) } else { Ok(outcome) }
}

fn staged(context: &Context, report: &mut Report) -> Result<(Outcome, Note), Stop> {
    let Context { engine, compile, request, family, .. } = *context;
    let mut args = if family == Family::Nvcc { request.args.clone() } else { gnu::run::compile_args(&request.args) };
    args.extend(["-o".to_owned(), request.output.clone()]);
    let wrapper = RealCommand::of(engine, &compile.command_with(args), &request.source, PROBE_FOLDER)?;
    // nvcc's stages run without the script.
    if family == Family::Nvcc && wrapper.as_ref().is_some_and(RealCommand::removes_variables) {
        return Err(Fallback::Wrapper.into());
    }
    whole_file::compile(&Context { wrapper: wrapper.as_ref(), ..*context }, report)
}

fn plain(engine: &Engine, compile: &Compile, reason: Fallback, report: &mut Report) -> io::Result<Outcome> {
    let streams = if compile.shares_streams { Streams::Inherited } else { tools::LINK };
    if reason == Fallback::NoCompile && compile.shares_streams {
        return Ok(Outcome::of(engine.run_at_once(&compile.command(), streams)?, None));
    }
    Moment::next();
    let mut finished = engine.run(&Job::new(compile.command(), streams, UNSTAGED_GUESS))?;
    report.stages.push(StageReport::ran("unstaged", finished.timing));
    if compile.verify && reason != Fallback::NoCompile {
        let why = format!("{}, so the compiler ran as it is", reason.cause());
        finished.stderr.extend(verify::not_compared(&report.label, &why).bytes());
    }
    let inputs = engine.observe(finished.trace.as_ref(), &[]);
    note_change(report, &inputs);
    let mut inputs = inputs.ok();
    inputs.iter_mut().for_each(|inputs| inputs.look_up(Lookup::Alias, &paths::text(&compile.cwd)));
    Ok(Outcome::of(finished, inputs))
}

/// Caches one run of the compiler itself.
fn unstaged(context: &Context, is_link: bool, report: &mut Report) -> io::Result<Outcome> {
    let Context { engine, compile, request, .. } = *context;
    let (scratch, outputs) = (crate::scratch_for(engine, &compile.args)?, request.outputs(compile));
    let command = Context::in_scratch(compile.command(), scratch.path());
    let job = Job::new(command, if is_link { tools::LINK } else { tools::COMPILE }, UNSTAGED_GUESS);
    let judge = |_: &Trace, inputs: &mut Inputs| {
        inputs.look_up(Lookup::Alias, &paths::text(&compile.cwd));
        let is_repeatable = !nvcc::args::asks_for_local_gpu(request) && soundness::check_clock(request, inputs).is_ok();
        if is_repeatable { Some(Terms::of(inputs)) } else { None }
    };
    Moment::next();
    let roots = Roots::default();
    let action = Action::new(job, &roots, keys::unstaged(compile), &outputs, scratch.path());
    let performed = engine.perform(&Action { judge: &judge, ..action })?;
    report.saved_seconds = performed.saved_seconds;
    if performed.origin == Origin::Ran {
        report.stages.push(StageReport::of("unstaged", &performed));
    } else {
        (report.hit, report.remote) = (true, performed.finished.remote);
    }
    note_change(report, &performed.inputs);
    Ok(Outcome::of(performed.finished, performed.inputs.ok()))
}

fn note_change(report: &mut Report, inputs: &Result<Inputs, Incomplete>) {
    if matches!(inputs, Err(Incomplete::InputChanged)) {
        report.incomplete = Some(Incomplete::InputChanged);
    }
}

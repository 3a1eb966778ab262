//! The fallbacks: one run of the compiler itself, cached or not.

use crate::context::Context;
use crate::nvcc::device_link;
use crate::scratch::scratch_for;
use crate::{Compile, Fallback, Outcome, Report, StageReport, keys, nvcc, soundness, tools, verify};
use cubinet_base::{OrLog, paths};
use cubinet_engine::{Action, Cost, Engine, Incomplete, Inputs, Job, Lookup, Origin, Roots, Streams, Terms, Trace};
use cubinet_store::Moment;
use std::io;

/// Stands in for the cost of a whole compile that has not been measured.
const UNSTAGED_GUESS: Cost = Cost { millis: 5000, memory: 600 << 20 };

pub fn uncached(engine: &Engine, compile: &Compile, reason: Fallback, report: &mut Report) -> io::Result<Outcome> {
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
    if let Some(inputs) = &mut inputs {
        inputs.look_up(Lookup::Alias, &paths::text(&compile.cwd));
    }
    Ok(Outcome::of(finished, inputs))
}

pub fn cached(context: &Context, report: &mut Report) -> io::Result<Outcome> {
    let Context { engine, compile, request, .. } = *context;
    let (scratch, outputs) = (scratch_for(engine, &compile.args)?, request.outputs(compile));
    let command = Context::in_scratch(compile.command(), scratch.path());
    let job = Job::new(command, if request.is_device_link() { tools::LINK } else { tools::COMPILE }, UNSTAGED_GUESS);
    let roots = if request.is_device_link() { context.roots.clone() } else { Roots::default() };
    let key = if request.is_device_link() { device_link::key(context) } else { keys::unstaged(compile) };
    let judge = |trace: &Trace, inputs: &mut Inputs| {
        inputs.look_up(Lookup::Alias, &paths::text(&compile.cwd));
        let is_repeatable = !nvcc::args::asks_for_local_gpu(request) && soundness::check_clock(request, inputs).is_ok();
        // A result with `__TIMESTAMP__` is not repeatable.
        soundness::add_dates(request, inputs, false);
        let mut pinned = Vec::new();
        if request.is_device_link() {
            pinned = device_link::pinned_roots(context, trace, inputs, &outputs).or_log("search a device link")?;
        }
        if is_repeatable { Some(Terms { pinned, ..Terms::of(inputs) }) } else { None }
    };
    Moment::next();
    let action = Action::new(job, &roots, key, &outputs, scratch.path());
    let performed = Action { judge: &judge, ..action }.perform(engine)?;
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

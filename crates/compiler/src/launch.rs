//! The path of one compile: a whole-file hit, else stages, else a fallback.

use crate::built::Stop;
use crate::context::Context;
use crate::nvcc::host_source::HostCall;
use crate::{Compile, Fallback, Family, Outcome, Report, gnu, keys, nvcc, unstaged, verify, whole_file};
use cubinet_base::{OrLog, paths};
use cubinet_engine::Engine;
use std::io;
use tracing::{debug, debug_span};

/// Gives what the compiler would give. Fails only if the compiler cannot be started.
pub fn compile(engine: &Engine, compile: &Compile) -> io::Result<Outcome> {
    let mut report = Report::starting(paths::name(&compile.compiler));
    let mut outcome = match cached(engine, compile, &mut report) {
        Ok(outcome) => outcome,
        Err(reason) => {
            debug!(args = ?compile.args, "left to the plain compiler: {}", reason.meaning());
            report.fallback = Some(reason);
            unstaged::uncached(engine, compile, reason, &mut report)?
        }
    };
    report.finish(outcome.status.is_success());
    // Statistics are not worth failing a build for.
    engine.store.update_stats(|stats| report.count(stats)).or_log("update the statistics");
    outcome.report = report;
    Ok(outcome)
}

fn cached(engine: &Engine, compile: &Compile, report: &mut Report) -> Result<Outcome, Fallback> {
    let family = Family::of(&compile.compiler).ok_or(Fallback::NoCompile)?;
    let request = &if family == Family::Nvcc { nvcc::args::read(compile)? } else { gnu::args::read(compile)? };
    report.label = if request.is_device_link() { &request.output } else { &request.source }.clone();
    let _span = debug_span!("compile", source = report.label).entered();
    request.check_outputs(compile)?;
    request.check_inputs()?;
    let roots = engine.with_installed(keys::roots(compile, request, family));
    let label = keys::label(compile, request, &roots);
    let context = Context { engine, compile, request, family, roots: &roots.labelled(label), wrapper: None };
    if request.unstaged == Some(Fallback::HostSource)
        && let Some(HostCall { compile, warnings, inputs }) = nvcc::host_source::host_call(&context)
    {
        let mut outcome = cached(engine, &compile, report)?;
        outcome.stderr.splice(0..0, warnings.bytes());
        outcome.inputs = outcome.inputs.zip(inputs).and_then(|(mut all, more)| all.merge(more).ok().map(|()| all));
        return Ok(outcome);
    }
    let staged = match request.unstaged {
        Some(reason) => Err(reason.into()),
        None => whole_file::compile(&context, report),
    };
    report.archs = staged.as_ref().map(|(_, note)| note.archs.clone()).unwrap_or_default();
    let (outcome, oracle_args) = match staged {
        Ok((outcome, note)) => (outcome, note.oracle_args),
        Err(Stop::Error(finished)) => (Outcome::of(*finished, None), None),
        // One run of the compiler itself cannot be checked against another, so with `verify` none is taken from the cache.
        Err(Stop::Fallback(reason)) if reason.is_cached_whole() && !compile.verify => {
            debug!("no stages: {}", reason.meaning());
            report.fallback = Some(reason);
            return Ok(unstaged::cached(&context, report)?);
        }
        Err(Stop::Fallback(reason)) => return Err(reason),
    };
    if compile.verify { Ok(verify::against_plain(&context, outcome, oracle_args)?) } else { Ok(outcome) }
}

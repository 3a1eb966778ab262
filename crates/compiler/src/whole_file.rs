//! A compile as one result: a hit for the whole file, or else its stages.

use crate::built::{Built, Note, Stop};
use crate::context::Context;
use crate::depfile::roots_in_depfile;
use crate::gnu::flags::PositionUse;
use crate::wrapper::RealCommand;
use crate::{Fallback, Family, Outcome, Report, comments, gnu, keys, nvcc, search, soundness};
use cubinet_base::{Digest, OrLog, paths};
use cubinet_engine::{Fact, Finished, Hit, Inputs, Keys, Lookup, Miss, PROBE_FOLDER, Saved};
use cubinet_store::{Moment, Stamp};
use itertools::Itertools;
use std::cell::RefCell;
use std::io;

/// An edit most often starts from one of the latest results, and each comparison delays a real miss.
const RESULTS_TO_COMPARE: usize = 3;

pub fn compile(context: &Context, report: &mut Report) -> Result<(Outcome, Note), Stop> {
    let wrapper = wrapper(context)?;
    let context = &Context { wrapper: wrapper.as_ref(), ..*context };
    let (keys, report) = (Keys::exact(keys::whole_file(context)), RefCell::new(report));
    let (mut outcome, note) = context.engine.cached(
        keys,
        context.roots,
        |hit| restore(context, hit, &mut report.borrow_mut()),
        |miss| {
            let report = &mut report.borrow_mut();
            restore_despite_edits(context, &miss, report).map_or_else(|| build(context, &miss, report), Ok)
        },
    )?;
    outcome.inputs = outcome.inputs.and_then(|inputs| with_keyed_inputs(context, inputs));
    Ok((outcome, note))
}

/// What the compiler would start, if it is a script.
fn wrapper(context: &Context) -> Result<Option<RealCommand>, Fallback> {
    let Context { engine, compile, request, family, .. } = *context;
    let mut args = if family == Family::Nvcc { request.args.clone() } else { gnu::run::compile_args(&request.args) };
    args.extend(["-o".to_owned(), request.output.clone()]);
    match RealCommand::of(engine, &compile.command_with(args), &request.source, PROBE_FOLDER)? {
        // nvcc's stages run without the script.
        Some(real) if family == Family::Nvcc && real.removes_variables() => Err(Fallback::Wrapper),
        wrapper => Ok(wrapper),
    }
}

/// Adds what the key has stood for, as a build folder's state has no key.
fn with_keyed_inputs(context: &Context, mut inputs: Inputs) -> Option<Inputs> {
    for file in &context.request.option_files {
        // No file has this stamp, so the content is compared.
        inputs.0.insert(paths::text(&file.path), Fact::Content(Digest::of(&file.text), Stamp::default()));
    }
    if let Some(wrapper) = context.wrapper {
        inputs.merge(wrapper.inputs.clone()).ok()?;
    }
    Some(inputs)
}

fn restore(context: &Context, hit: Hit, report: &mut Report) -> Option<(Outcome, Note)> {
    let Context { engine, compile, request, roots, family, .. } = *context;
    let note: Note = postcard::from_bytes(&hit.saved.note).ok()?;
    write_depfile(context, &roots_in_depfile(roots, family).reveal_bytes(&note.depfile_body)).ok()?;
    hit.saved.restore_outputs(&engine.store, &[compile.cwd.join(&request.output)]).or_log("restore a result")?;
    (report.hit, report.remote, report.saved_seconds) = (true, hit.remote, hit.saved.millis as f64 / 1e3);
    // The time until then is that of an identical compile.
    report.timing.start = hit.waited_until.unwrap_or(report.timing.start);
    Some((Outcome::of(Finished::success(hit.saved.stdout, hit.saved.stderr), Some(hit.inputs)), note))
}

/// Takes a result whose sources differ from today's in comments and white space only.
fn restore_despite_edits(context: &Context, miss: &Miss, report: &mut Report) -> Option<(Outcome, Note)> {
    miss.candidates().take(RESULTS_TO_COMPARE).find_map(|candidate| {
        let note: Note = postcard::from_bytes(candidate.note()).ok()?;
        let (hit, sources) = comments::despite_edits(context, &candidate, note.sources.as_ref()?)?;
        let note = postcard::to_stdvec(&Note { sources: Some(sources), ..note }).ok()?;
        let restored = restore(context, hit, report)?;
        report.comment_hit = true;
        // The next look-up then finds it at once, here and on a server.
        candidate.store_again(restored.0.inputs.as_ref()?, note).or_log("store a result for today's sources");
        Some(restored)
    })
}

fn build(context: &Context, miss: &Miss, report: &mut Report) -> Result<(Outcome, Note), Stop> {
    let Context { engine, compile, request, .. } = *context;
    report.remote = miss.remote;
    report.reason = crate::miss::reason(context, miss);
    let scratch = crate::scratch::scratch_for(engine, &[])?;
    // A file written a moment ago must not look like one that changed during the compile.
    Moment::next();
    let staged = match context.family {
        Family::Nvcc => nvcc::run::stages(context, scratch.path(), report),
        Family::Gcc | Family::Clang => gnu::run::stages(context, scratch.path(), report),
    };
    let mut built = match staged {
        // The error is no fault of the source if the cache was deleted meanwhile.
        Err(Stop::Error(_)) if !scratch.path().exists() => return Err(Fallback::CacheUnusable.into()),
        other => other?,
    };
    if built.inputs.as_ref().is_ok_and(|inputs| inputs.side_outputs().next().is_some()) {
        return Err(Fallback::StrayOutput.into());
    }
    // Debug information of nvcc's own has the names of temporary files too.
    if context.family != Family::Nvcc && search::holds_text(&built.output, &paths::name(scratch.path())) {
        return Err(Fallback::StrayOutput.into());
    }
    if let Ok(inputs) = &mut built.inputs {
        soundness::add_dates(request, inputs, built.shows_clock);
        if built.position_use > PositionUse::Tokens {
            inputs.look_up(Lookup::Alias, &paths::text(&compile.cwd));
        }
    }
    write_depfile(context, &built.note.depfile_body)?;
    paths::copy_atomically(&built.output, &compile.cwd.join(&request.output))?;
    if report.fallback.is_none() {
        report.fallback = store(context, miss, &built, report.uncached_millis()).err();
    }
    report.fallback.inspect(|reason| tracing::debug!("not stored whole: {}", reason.meaning()));
    Ok((Outcome::of(Finished::success(built.stdout, built.stderr), built.inputs.ok()), built.note))
}

fn store(context: &Context, miss: &Miss, built: &Built, millis: u64) -> Result<(), Fallback> {
    let Context { engine, request, roots, family, .. } = *context;
    let mut inputs = built.inputs.clone()?;
    if built.shows_clock {
        soundness::check_clock(request, &inputs)?;
    } else if family == Family::Clang {
        // clang asks for it at its start, whether or not the source names the date.
        inputs.0.remove("$SOURCE_DATE_EPOCH");
    }
    soundness::forget_callers_folder(roots, &mut inputs);
    // Options files are in the key, where their paths can move with the roots.
    for file in &request.option_files {
        inputs.0.remove(&paths::text(&file.path));
        if Digest::of_file(&file.path)? != Digest::of(&file.text) {
            return Err(Fallback::InputChanged);
        }
    }
    let found = soundness::pinned_roots(context, built, &inputs)?;
    let pinned = found.iter().chain(&built.shown_roots).cloned().sorted().dedup().collect();
    let depfile_body = roots_in_depfile(roots, family).hide_bytes(&built.note.depfile_body);
    let note = postcard::to_stdvec(&Note { depfile_body, ..built.note.clone() }).map_err(io::Error::other)?;
    let (stdout, stderr) = (built.stdout.clone(), built.stderr.clone());
    let mut saved = Saved { outputs: Vec::new(), stdout, stderr, pinned, note, millis };
    saved.store_outputs(&engine.store, std::slice::from_ref(&built.output))?;
    Ok(miss.store(saved, &inputs, false)?)
}

fn write_depfile(context: &Context, body: &[u8]) -> io::Result<()> {
    let Some(depfile) = &context.request.depfile else { return Ok(()) };
    paths::write_atomically(&context.compile.cwd.join(&depfile.path), &depfile.text(body, context.family))
}

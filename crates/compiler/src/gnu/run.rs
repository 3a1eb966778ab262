//! A C or C++ compile in two stages: preprocessing gives the key, and the compiler then reads the source itself.

use super::checkpoint::CxxSource;
use super::flags::{self, PositionUse};
use super::{modules, stage_keys};
use crate::built::{Built, Note, Stop};
use crate::comments::{Pass, Reading, Sources};
use crate::context::Context;
use crate::scan::{Mode, Scan};
use crate::wrapper::RealCommand;
use crate::{Fallback, Family, Report, StageReport, offload, soundness, tools};
use cubinet_base::{Hasher, paths};
use cubinet_engine::checkpoint::Pausable;
use cubinet_engine::{Action, Cost, Inputs, Job, Keys, Portable, Process, Terms, Trace};
use std::cell::Cell;
use std::fs::{self, File};
use std::path::Path;

const DEPFILE_TARGET: &str = "target";

/// The arguments of the second stage, but for its output.
pub fn compile_args(args: &[String]) -> Vec<String> {
    flags::grouped(args).filter(|flag| !flag[0].starts_with("-M")).flatten().cloned().collect()
}

pub fn stages(context: &Context, scratch: &Path, report: &mut Report) -> Result<Built, Stop> {
    let Context { engine, compile, request, roots, wrapper, .. } = *context;
    let [text, depfile, object] = ["unit.ii", "unit.d", "unit.o"].map(|name| scratch.join(name));
    let begun = report.timing.start;
    let job = |stage: &str, args: Vec<String>, guess: Cost| {
        let identity =
            Hasher::new(stage).field(roots.hide_path(&paths::text(compile.cwd.join(&request.source)))).finish();
        let command = Context::in_scratch(compile.command_with(args), scratch);
        Job { identity, begun, ..Job::new(command, tools::COMPILE, guess) }
    };
    let mut args = compile_args(&request.args);
    let host_args = wrapper.map_or(&args[..], RealCommand::args).to_vec();
    let family = wrapper.and_then(|real| Family::named(real.program())).unwrap_or(context.family);
    let position_use = flags::position_use(family, &modules::without_unused(&compile.cwd, &host_args));
    if position_use == PositionUse::Paths || host_args.iter().any(|arg| arg.starts_with("-M")) {
        return Err(Fallback::UnknownOption.into());
    }

    let mut to_text: Vec<String> =
        flags::grouped(&request.args).filter(|flag| flag[0] != "-c").flatten().cloned().collect();
    to_text.extend(["-E".to_owned(), "-o".to_owned(), paths::text(&text)]);
    if family == Family::Gcc {
        // Looks for precompiled headers, as a compile does.
        to_text.push("-fpch-preprocess".to_owned());
    }
    if position_use == PositionUse::Tokens {
        // Prints the macros that are used.
        to_text.push("-dU".to_owned());
    }
    if request.depfile.is_some() {
        to_text.extend(["-MF", &paths::text(&depfile), "-MT", DEPFILE_TARGET].map(str::to_owned));
    }
    let guess = Cost { millis: 200, memory: 100 << 20 };
    let preprocessed = engine.run(&Job { followed_by: 2000, ..job("preprocess", to_text.clone(), guess) })?;
    report.stages.push(StageReport::ran("preprocess", preprocessed.timing));
    if !preprocessed.status.is_success() {
        // The compiler proper may have more to say than its preprocessor.
        return Err(Fallback::StageFailed.into());
    }
    let trace = preprocessed.trace.as_ref().filter(|trace| trace.has_read(&compile.cwd.join(&request.source)));
    let trace = trace.ok_or(Fallback::Untraced)?;
    let mut inputs = engine.observe(Some(trace), &[scratch.to_owned()])?;
    let written = [text.clone(), depfile.clone()];
    if soundness::has_side_files(trace, scratch, &written) || inputs.side_outputs().next().is_some() {
        return Err(Fallback::StrayOutput.into());
    }
    if !is_called_alike(trace, &to_text, wrapper) {
        return Err(Fallback::Wrapper.into());
    }
    wrapper.inspect(|real| real.explain_environment(trace, &mut inputs));
    let scan = Scan::of(File::open(&text)?, Mode::Layout, roots)?;
    report.headers = scan.largest_headers();

    let mut keys = Keys { is_of_stage: true, ..Keys::exact(stage_keys::exact(context, &args, &scan, &inputs)?) };
    if position_use == PositionUse::Tokens
        && !scan.sees_positions
        && !scan.pragmas.has_unknown
        && preprocessed.is_silent()
    {
        keys.loose = stage_keys::loose(context, &args, &scan).ok();
    }
    args.extend(["-o".to_owned(), paths::text(&object)]);
    let (outputs, surprise) = ([object.clone()], Cell::new(None));
    let beyond_keys = Cell::new(None);
    let host =
        job("host", args.clone(), Cost { millis: 300 + scan.bytes / 800, memory: (100 << 20) + scan.bytes * 100 });
    let in_parts = CxxSource::new(context, &host.command, &object, &preprocessed, &scan);
    let host = Job { pausable: in_parts.as_ref().map(|source| source as &dyn Pausable), ..host };
    let judge = |trace: &Trace, seen: &mut Inputs| {
        let was_in_parts = in_parts.as_ref().is_some_and(CxxSource::was_accepted);
        wrapper.inspect(|real| real.explain_environment(trace, seen));
        if soundness::has_side_files(trace, scratch, &outputs) {
            surprise.set(Some(Fallback::StrayOutput));
        } else if soundness::sees_more(trace, position_use) {
            surprise.set(Some(Fallback::UnknownOption));
        } else if !was_in_parts && !is_called_alike(trace, &args, wrapper) {
            surprise.set(Some(Fallback::Wrapper));
        }
        // The keys stand for all that preprocessing read, provided that the compiler saw the same.
        if surprise.get().is_some() || inputs.clone().merge(seen.clone()).is_err() {
            return None;
        }
        let mut terms = terms(context, trace, seen, &inputs);
        if was_in_parts {
            // The trace does not tell which program read a file before the pause.
            let sources = context.source_files([&scan]);
            let of_tools = seen.0.iter().filter(|(subject, _)| !sources.contains(Path::new(subject)));
            terms.facts.0.extend(of_tools.map(|(subject, fact)| (subject.clone(), fact.clone())));
        }
        beyond_keys.set(Some(terms.facts.clone()));
        Some(terms)
    };
    let input_probe = |folder: &Path| {
        let [source, output] =
            [paths::name(&request.source), paths::name(&object)].map(|name| paths::text(folder.join(name)));
        fs::write(&source, "")?;
        let replace = |arg: &String| match arg {
            _ if *arg == request.source => source.clone(),
            _ if Path::new(arg) == object => output.clone(),
            _ => arg.clone(),
        };
        Ok(Context::in_scratch(compile.command_with(args.iter().map(replace).collect()), scratch))
    };
    let files;
    let mut portable = None;
    if engine.has_workers() && !scan.shows_clock && !offload::sees_machine(&host_args) {
        files = trace.inputs();
        portable =
            Some(Portable { tool: "host", inputs: &files, outputs: &outputs, scratch, input_probe: &input_probe });
    }
    let action = Action::new(host, roots, keys.exact, &outputs, scratch);
    let compiled = Action { keys, portable, judge: &judge, ..action }.perform(engine)?;
    report.stages.push(StageReport::of("host", &compiled));
    if !compiled.finished.status.is_success() {
        return Err(Stop::of_failed(compiled.finished));
    }
    if let Some(reason) = surprise.get() {
        return Err(reason.into());
    }

    let depfile_body = match request.depfile {
        Some(_) => {
            fs::read(&depfile)?.strip_prefix(DEPFILE_TARGET.as_bytes()).ok_or(Fallback::UnsupportedOption)?.to_vec()
        }
        None => Vec::new(),
    };
    let is_shown = |root: &&str| {
        scan.sees_positions && !soundness::is_renamed(&host_args, root)
            || scan.shown_roots.iter().any(|shown| shown == root)
    };
    let mut sources = None;
    if position_use == PositionUse::Tokens && !scan.pragmas.has_unknown {
        // A result from the cache has no other facts than those beyond its keys.
        let beyond_keys = beyond_keys.take().or_else(|| compiled.inputs.clone().ok()).unwrap_or_default();
        let reading = Reading {
            passes: &[Pass { args: &Pass::args_of(&[], trace), scan: &scan }],
            inputs: &inputs,
            read_later: &beyond_keys.files().map(|(_, digest)| *digest).collect(),
            sees_layout: true,
        };
        sources = Sources::keep(context, &reading);
    }
    Ok(Built {
        output: object,
        stdout: compiled.finished.stdout,
        stderr: compiled.finished.stderr,
        inputs: compiled.inputs.and_then(|seen| inputs.merge(seen)).map(|()| inputs).map_err(Fallback::from),
        position_use,
        shown_roots: roots.folders().filter(is_shown).map(str::to_owned).collect(),
        shows_clock: scan.shows_clock,
        note: Note { depfile_body, oracle_args: Some(Vec::new()), archs: Vec::new(), sources },
        host_args,
    })
}

fn is_front_end(process: &Process) -> bool {
    paths::name(&process.program).starts_with("cc1")
}

/// Whether the real compiler was given `args`, and whatever a wrapper adds to the user's own command, and nothing else.
fn is_called_alike(trace: &Trace, args: &[String], wrapper: Option<&RealCommand>) -> bool {
    let is_driver = |process: &&Process| {
        Family::named(process.program.as_ref()).is_some()
            && !is_front_end(process)
            && process.args.iter().any(|arg| arg == "-E" || arg == "-c")
            && !process.args.iter().any(|arg| arg == "-cc1")
    };
    let Some(driver) = trace.processes.iter().rfind(is_driver) else { return false };
    let additions: Vec<&String> = driver.args.iter().skip(1).filter(|arg| !args.contains(arg)).collect();
    additions == wrapper.map(RealCommand::additions).unwrap_or_default()
}

/// Of the compile's facts, those that its keys do not stand for.
fn terms(context: &Context, trace: &Trace, seen: &Inputs, preprocessed: &Inputs) -> Terms {
    let source = paths::text(context.compile.cwd.join(&context.request.source));
    let mut of_tools: Vec<&String> = Vec::new();
    for process in &trace.processes {
        of_tools.extend([&process.program].into_iter().chain(&process.libraries));
        if !is_front_end(process) {
            of_tools.extend(process.paths.iter().filter(|path| **path != source));
        }
    }
    // With `.incbin` or `.include`, the assembler reads files by their bytes, and searches the `-I` folders for them.
    let mut assemblers = trace.processes.iter().filter(|process| tools::is_among(process, &["as"]));
    let embeds = assemblers.any(|process| {
        // The first is the assembler itself, as it was spelled.
        process.paths.iter().any(|path| *path != process.paths[0] && seen.digest(path).is_some())
    });
    let is_kept = |subject: &String| {
        embeds
            || !subject.starts_with('/')
            || !preprocessed.0.contains_key(subject)
            || of_tools.iter().any(|path| path.starts_with(subject))
    };
    let facts = seen.0.iter().filter(|(subject, _)| is_kept(subject));
    let facts = Inputs(facts.map(|(subject, fact)| (subject.clone(), fact.clone())).collect());
    Terms { facts, pinned: Vec::new(), is_loose: !embeds }
}

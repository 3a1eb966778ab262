//! Runs the steps that are out of date.

mod command;
mod generator;
mod limits;
mod link;
mod outputs;
mod perform;
mod stable_abi;
mod state;
mod variables;

pub use perform::{BuildObserver, StepOutcome};
pub use state::BuildState;

use crate::graph::{BuildGraph, Step, StepId, Work};
use crate::{editor, parallel};
use camino::Utf8PathBuf;
use cubinet_base::{OrLog, Result, lock};
use cubinet_compiler::{Fallback, Reason, Report};
use cubinet_engine::Engine;
use cubinet_engine::graph::{OnFailure, State};
use cubinet_project::{Context, LastBuild, Layout, Made, Maker, StepReport, Workspace};
use indexmap::IndexSet;
use perform::StepRunner;
use std::collections::HashMap;
use std::sync::Mutex;

/// The steps of `goals` that `is_current` refuses, and those that wait for them, each after those that it needs.
/// `is_current` is not asked about the latter.
fn outdated(graph: &BuildGraph, goals: &[Utf8PathBuf], is_current: impl Fn(&Step) -> bool) -> Result<Vec<StepId>> {
    let mut outdated = IndexSet::new();
    for id in graph.in_order(&graph.steps_for(goals))? {
        if graph.steps[id].needs.iter().any(|need| outdated.contains(need)) || !is_current(&graph.steps[id]) {
            outdated.insert(id);
        }
    }
    Ok(outdated.into_iter().collect())
}

/// The steps that a build would run, at most. The reason is `None` for one that waits on another.
pub fn dry_run<'g>(
    engine: &Engine,
    layout: &Layout,
    graph: &'g BuildGraph,
    goals: &[Utf8PathBuf],
) -> Result<Vec<(&'g Step, Option<Reason>)>> {
    let state = BuildState::load(engine, layout);
    let outdated = outdated(graph, goals, |step| state.reason_to_run(step).is_none())?;
    Ok(outdated.into_iter().map(|id| (&graph.steps[id], state.reason_to_run(&graph.steps[id]))).collect())
}

/// Returns the steps that ran, and whether all succeeded. The caller holds the layout's lock.
pub fn run(
    context: &Context,
    workspace: &Workspace,
    graph: &BuildGraph,
    goals: &[Utf8PathBuf],
    keep_going: bool,
    observer: &dyn BuildObserver,
    loaded: Option<BuildState>,
) -> Result<(LastBuild, bool)> {
    let (engine, layout) = (&context.engine, &workspace.layout);
    let made = Made::open(&layout.output)?;
    let is_planned = |path: &str| outputs::is_planned(workspace, graph, path.as_ref());
    let has_removed = outputs::remove_leftovers(&made, graph, is_planned)?;
    // What was checked before may have led to a removed file.
    let state = match loaded {
        Some(state) if !has_removed => state,
        _ => BuildState::load(engine, layout),
    };
    let reason_to_run = |step: &Step| match state.reason_to_run(step) {
        None if outputs::keep_step(&made, step).or_log("make a step's links").is_none() => Some(Reason::Unrecorded),
        reason => reason,
    };
    let choose = || {
        state.check_lookups();
        editor::write_database(&context.session(), workspace, graph)?;
        outdated(graph, goals, |step| reason_to_run(step).is_none())
    };
    let mut chosen = parallel::beside(|is_done| state.check_ahead(is_done), choose).1?;
    chosen.sort_unstable();
    observer.planned(chosen.len());
    let millis = |id: &StepId| state.millis(&graph.steps[*id]).unwrap_or_else(|| guess_millis(&graph.steps[*id]));
    let (costs, reports) = (Vec::from_iter(chosen.iter().map(millis)), Mutex::new(Vec::new()));
    let threads = if chosen.is_empty() { 1 } else { engine.files_in_flight() };
    let on_failure = if keep_going { OnFailure::KeepGoing } else { OnFailure::Stop };
    let runner = StepRunner { engine, workspace, verify: context.settings.verify };
    let states = graph.tasks(&chosen)?.run(&costs, threads, on_failure, |position, _| {
        let step = &graph.steps[chosen[position]];
        let Some(reason) = reason_to_run(step) else {
            observer.finished(step, None);
            return true;
        };
        let _span = tracing::debug_span!("step", label = step.label).entered();
        tracing::debug!("runs, as {reason}");
        observer.started(step);
        step.made_files().for_each(|path| made.expect(path));
        let (mut outcome, inputs) = runner.perform(step);
        step.made_files().for_each(|path| made.note(path, Maker::Step));
        outputs::note_side_files(&made, step, inputs.as_ref());
        // The plain compiler names local symbols otherwise, so the next build tries once more for a clean one's bytes.
        let tries_again =
            outcome.report.fallback.is_some_and(Fallback::may_pass) && !matches!(reason, Reason::Unrecorded);
        outcome.report.reason = Some(reason);
        let succeeded = !outcome.report.failed;
        state.record(step, if succeeded && !tries_again { inputs } else { None }, &outcome.report);
        observer.finished(step, Some(&outcome));
        lock(&reports).push((chosen[position], outcome.report));
        succeeded
    });
    state.save(is_planned)?;
    let build = last_build(workspace, graph, std::mem::take(&mut lock(&reports)));
    layout.save_last_build(&build)?;
    Ok((build, states.iter().all(|state| *state == State::Done)))
}

fn last_build(workspace: &Workspace, graph: &BuildGraph, reports: Vec<(StepId, Report)>) -> LastBuild {
    let positions: HashMap<StepId, usize> =
        reports.iter().enumerate().map(|(position, (id, _))| (*id, position)).collect();
    let step = |(id, report): (StepId, Report)| StepReport {
        targets: graph.steps[id].owners.iter().map(|owner| workspace.units[*owner].full_name()).collect(),
        after: graph.steps[id].needs.iter().filter_map(|need| positions.get(need).copied()).collect(),
        report,
    };
    LastBuild { steps: reports.into_iter().map(step).collect() }
}

/// Stands in until a step has been timed. It only has to put long steps first.
fn guess_millis(step: &Step) -> u64 {
    let Work::Compile(command) = &step.work else { return 100 };
    let bytes = std::fs::metadata(&step.inputs[0]).map_or(0, |source| source.len());
    (500 + bytes / 20) * (1 + 3 * command.args.iter().filter(|arg| arg.starts_with("-gencode")).count() as u64)
}

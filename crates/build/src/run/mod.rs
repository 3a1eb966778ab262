//! Runs the steps that are out of date.

mod command;
mod generator;
mod link;
mod outputs;
mod perform;
mod state;
mod variables;

use crate::steps::Work;
use crate::{Plan, Step};
use cubinet_base::{Diagnostic, IoContext, Result, lock, paths};
use cubinet_compiler::{Fallback, Reason, Report};
use cubinet_engine::graph::{Graph, OnFailure, State};
use cubinet_project::{LastBuild, Made, StepReport};
use state::BuildState;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

#[derive(Clone, Copy, Debug, Default)]
pub struct BuildOptions {
    pub keep_going: bool,
    /// Whether to check each compile against the plain compiler.
    pub verify: bool,
}

/// Told of the steps, from any thread.
pub trait BuildObserver: Sync {
    /// How many steps may have to run.
    fn planned(&self, steps: usize);
    fn started(&self, step: &Step);
    /// `outcome` is `None` for a step that was up to date.
    fn finished(&self, step: &Step, outcome: Option<&StepOutcome>);
}

pub struct StepOutcome {
    pub report: Report,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Why the step could not be carried out at all.
    pub error: Option<Diagnostic>,
}

impl Plan<'_> {
    /// The graph of the `chosen` steps, which are sorted.
    fn graph(&self, chosen: &[usize]) -> Result<Graph> {
        let position = |step: &usize| chosen.binary_search(step).ok();
        let needs: Vec<Vec<usize>> =
            chosen.iter().map(|step| self.needs[*step].iter().filter_map(position).collect()).collect();
        Graph::new(needs.iter().map(Vec::as_slice)).map_err(|_| Diagnostic::failure("the steps form a cycle"))
    }

    /// The steps of `goals` that `is_current` refuses, and those that wait for them, each after those that it needs.
    /// `is_current` is not asked about the latter.
    fn outdated(&self, goals: &[String], mut is_current: impl FnMut(&Step) -> bool) -> Result<Vec<usize>> {
        let (chosen, mut is_outdated) = (self.steps_for(goals), vec![false; self.steps.len()]);
        let mut order: Vec<usize> = self.graph(&chosen)?.order().iter().map(|position| chosen[*position]).collect();
        order.retain(|index| {
            is_outdated[*index] =
                self.needs[*index].iter().any(|need| is_outdated[*need]) || !is_current(&self.steps[*index]);
            is_outdated[*index]
        });
        Ok(order)
    }

    /// The steps that a build would run, at most. The reason is `None` for one that waits on another.
    pub fn dry_run(&self, goals: &[String]) -> Result<Vec<(&Step, Option<Reason>)>> {
        let state = BuildState::load(self.session.engine, &self.workspace.layout);
        let outdated = self.outdated(goals, |step| state.reason_to_run(step).is_none())?;
        Ok(outdated.into_iter().map(|index| (&self.steps[index], state.reason_to_run(&self.steps[index]))).collect())
    }

    /// Returns the steps that ran, and whether all succeeded. The caller holds the layout's lock.
    pub fn run(
        &self,
        goals: &[String],
        options: BuildOptions,
        observer: &dyn BuildObserver,
    ) -> Result<(LastBuild, bool)> {
        let layout = &self.workspace.layout;
        let state = BuildState::load(self.session.engine, layout);
        let made = Made::open(&layout.output)?;
        outputs::remove_leftovers(&made, self)?;
        let reason_to_run = |step: &Step| {
            state.reason_to_run(step).or_else(|| outputs::keep_step(&made, step).err().map(|_| Reason::Unrecorded))
        };
        let mut chosen = state.with_help(|| {
            // Editors follow the ordinary build.
            if !self.is_for_package() {
                self.write_database()?;
            }
            self.outdated(goals, |step| reason_to_run(step).is_none())
        })?;
        chosen.sort_unstable();
        observer.planned(chosen.len());
        let graph = self.graph(&chosen)?;
        let costs: Vec<u64> = chosen
            .iter()
            .map(|step| state.millis(&self.steps[*step]).unwrap_or_else(|| guess_millis(&self.steps[*step])))
            .collect();
        let reports = Mutex::new(Vec::new());
        let threads = if chosen.is_empty() { 1 } else { self.session.engine.files_in_flight() };
        let on_failure = if options.keep_going { OnFailure::KeepGoing } else { OnFailure::Stop };
        let states = graph.run(&costs, threads, on_failure, |position, _| {
            let step = &self.steps[chosen[position]];
            let Some(reason) = reason_to_run(step) else {
                observer.finished(step, None);
                return true;
            };
            let _span = tracing::debug_span!("step", label = step.label).entered();
            tracing::debug!("runs, as {reason}");
            observer.started(step);
            outputs::begin_step(&made, step);
            let (mut outcome, inputs) = self.perform(step, options);
            outputs::end_step(&made, step);
            outputs::note_side_files(&made, step, inputs.as_ref());
            // The plain compiler names local symbols otherwise, so the next build tries once more for a clean one's bytes.
            let tries_again =
                outcome.report.fallback.is_some_and(Fallback::may_pass) && !matches!(reason, Reason::Unrecorded);
            outcome.report.reason = Some(reason);
            let succeeded = !outcome.report.failed;
            state.record(step, inputs.filter(|_| succeeded && !tries_again), &outcome.report);
            observer.finished(step, Some(&outcome));
            lock(&reports).push((chosen[position], outcome.report));
            succeeded
        });
        state.save(self)?;
        let build = self.last_build(std::mem::take(&mut lock(&reports)));
        layout.save_last_build(&build)?;
        Ok((build, states.iter().all(|state| *state == State::Done)))
    }

    fn last_build(&self, reports: Vec<(usize, Report)>) -> LastBuild {
        let positions: HashMap<usize, usize> =
            reports.iter().enumerate().map(|(position, (step, _))| (*step, position)).collect();
        let step = |(index, report): (usize, Report)| StepReport {
            targets: self.steps[index].owners.iter().map(|owner| self.workspace.units[*owner].full_name()).collect(),
            after: self.needs[index].iter().filter_map(|need| positions.get(need).copied()).collect(),
            report,
        };
        LastBuild { steps: reports.into_iter().map(step).collect() }
    }
}

/// Stands in until a step has been timed. It only has to put long steps first.
fn guess_millis(step: &Step) -> u64 {
    let Work::Compile(command) = &step.work else { return 100 };
    let bytes = std::fs::metadata(&step.inputs[0]).map_or(0, |source| source.len());
    (500 + bytes / 20) * (1 + 3 * command.args.iter().filter(|arg| arg.starts_with("-gencode")).count() as u64)
}

fn make_links(step: &Step) -> Result<()> {
    // Extensions of one package make the same links.
    static LINKING: Mutex<()> = Mutex::new(());
    step.links.iter().try_for_each(|(link, target)| {
        let (_linking, link) = (lock(&LINKING), Path::new(link));
        paths::create_parent(link).and_then(|()| paths::link(target.as_ref(), link)).cannot("create", link)
    })
}

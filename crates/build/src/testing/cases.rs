//! Finds the cases of built tests and benchmarks.

use super::frameworks::{self, ListedCase};
use super::result::{TestResult, Verdict};
use crate::graph::BuildGraph;
use crate::locations::{product, project_folder};
use crate::under::Under;
use cubinet_base::paths;
use cubinet_engine::{Command, Engine};
use cubinet_manifest::{Linkage, Test};
use cubinet_project::{Unit, UnitId, Use, Workspace};
use cubinet_toolchain::Runner;
use std::time::Duration;

#[derive(Default)]
pub struct TestOptions<'a> {
    /// A part of the names to run, in which `*` stands for any text.
    pub filter: Option<&'a str>,
    pub args: &'a [String],
    /// Replaces the manifest's.
    pub timeout_seconds: Option<u64>,
    pub runner: Runner,
    pub under: Option<Under>,
}

pub struct Case<'a> {
    pub target: String,
    pub name: String,
    /// Without the runner.
    pub(super) command: Command,
    /// Whether the runner goes before it.
    needs_runner: bool,
    pub(super) test: &'a Test,
    /// Whether it is a program that could not list its cases, which fails however it ends.
    pub is_unlisted: bool,
    pub(super) uses_cuda: bool,
}

impl Case<'_> {
    pub(super) fn result(&self, verdict: Verdict, detail: impl Into<String>) -> TestResult {
        let (target, name) = (self.target.clone(), self.name.clone());
        TestResult { target, name, verdict, detail: detail.into(), seconds: 0.0, output: String::new() }
    }

    /// Its command, after the runner and `tool`.
    pub(super) fn behind(&self, runner: &Runner, tool: &[String]) -> Command {
        let runner = if self.needs_runner { &runner.command[..] } else { &[] };
        let before = [runner, tool].concat();
        let Some((program, args)) = before.split_first() else { return self.command.clone() };
        Command { program: program.into(), args: [args, &self.command.words()].concat(), ..self.command.clone() }
    }
}

fn matches(filter: &str, name: &str) -> bool {
    filter.split('*').try_fold(name, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

/// The targets of `section` that may have a case that `filter` matches.
pub fn select(workspace: &Workspace, section: &str, filter: Option<&str>) -> Vec<UnitId> {
    let may_match = |unit: &Unit| {
        unit.target.as_test().is_some_and(|test| test.framework.is_some())
            || filter.is_none_or(|filter| matches(filter, &workspace.qualified_name(unit)))
    };
    workspace.own_units().filter(|(_, unit)| unit.section() == section && may_match(unit)).map(|(id, _)| id).collect()
}

/// Those of `targets` that the filter matches, in the order of the manifest.
pub fn cases<'w>(
    engine: &Engine,
    workspace: &'w Workspace,
    graph: &BuildGraph,
    targets: &[UnitId],
    options: &TestOptions,
) -> Vec<Case<'w>> {
    let mut cases: Vec<Case> =
        targets.iter().flat_map(|id| of_target(engine, workspace, graph, *id, options)).collect();
    cases.retain(|case| {
        options
            .filter
            .is_none_or(|filter| matches(filter, &case.name) || case.is_unlisted && case.test.gpus.unwrap_or(0) == 0)
    });
    cases
}

fn of_target<'w>(
    engine: &Engine,
    workspace: &'w Workspace,
    graph: &BuildGraph,
    id: UnitId,
    options: &TestOptions,
) -> Vec<Case<'w>> {
    let (unit, runner) = (&workspace.units[id], &options.runner);
    let Some(test) = unit.target.as_test() else { return Vec::new() };
    let mut command = graph.targets[id].test_command.clone().unwrap_or_else(|| Command {
        program: product(workspace, unit, Linkage::Static).into(),
        cwd: project_folder(workspace, unit).to_owned(),
        ..Command::default()
    });
    let libraries = workspace.layout.output.join("lib");
    let given = test.env.iter().filter(|(name, _)| name == "PYTHONPATH").map(|(_, value)| value.clone());
    let search: Vec<String> =
        [paths::text(libraries)].into_iter().chain(given).chain(cubinet_base::variable("PYTHONPATH")).collect();
    command.env = [&runner.env[..], &test.env, &[("PYTHONPATH".to_owned(), search.join(":"))]].concat();
    if !runner.command.is_empty() {
        // A script of the user's runs here, and is told how to run what it tests.
        let line = shlex::try_join(runner.command.iter().map(String::as_str)).unwrap_or_default();
        command.env.push(("CUBINET_RUNNER".to_owned(), line));
    }
    let needs_runner =
        !runner.command.is_empty() && cubinet_toolchain::cross::cpu_of(&command.program) == Some(&workspace.host.cpu);
    let (target, uses_cuda) = (workspace.qualified_name(unit), uses_cuda(workspace, unit));
    let case = |name: String, args: Vec<String>, is_unlisted| {
        let command = Command { args: [command.args.clone(), args].concat(), ..command.clone() };
        Case { target: target.clone(), name, command, needs_runner, test, is_unlisted, uses_cuda }
    };
    let args: Vec<String> = test.args.iter().map(|arg| arg.value.clone()).chain(options.args.iter().cloned()).collect();
    let Some(framework) = test.framework.as_ref().map(|framework| framework.value) else {
        return vec![case(target.clone(), args, false)];
    };
    let chosen = if unit.section() == "bench" { frameworks::with_benchmarks(framework, &args) } else { args.clone() };
    let lister = case(target.clone(), frameworks::listing_args(framework, &chosen), true);
    let listed = match engine.run_within(&lister.behind(runner, &[]), Duration::from_secs(test.timeout_seconds)) {
        Ok(listed) if listed.status.is_success() => {
            frameworks::cases(framework, &String::from_utf8_lossy(&listed.stdout))
        }
        _ => None,
    };
    let args = frameworks::running_args(framework, &args);
    let one = |ListedCase { name, selector }| {
        case(format!("{target}::{name}"), [args.clone(), vec![selector]].concat(), false)
    };
    listed.map_or_else(|| vec![lister], |listed| listed.into_iter().map(one).collect())
}

/// A command may use whatever the build has made.
fn uses_cuda(workspace: &Workspace, unit: &Unit) -> bool {
    let is_of_cuda = |used: &Use| match *used {
        Use::Library(id, _) => workspace.units[id].has_cuda_sources(),
        Use::Package(id) => workspace.packages[id].needs_cuda,
        Use::Cuda(..) | Use::Kernel(_) => true,
        Use::Generator(_) => false,
    };
    workspace.cuda.is_some()
        && (unit.has_cuda_sources() || unit.sources.is_empty() || workspace.needed(unit.uses()).iter().any(is_of_cuda))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_a_part_of_the_name() {
        assert!(["", "Sum", "unit::*.Large", "*"].iter().all(|filter| matches(filter, "unit::Sum.Large")));
        assert!(!matches("Large*Sum", "unit::Sum.Large"));
    }
}

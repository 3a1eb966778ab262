//! Runs cases with their share of the GPUs, and judges how each has ended.

use super::cases::{Case, TestOptions};
use super::frameworks::{self, Summary};
use super::gpus::GpuPool;
use super::result::{TestResult, Verdict};
use crate::parallel;
use crate::under::{GpuTool, Sanitized};
use cubinet_base::Digest;
use cubinet_engine::graph::OnFailure;
use cubinet_engine::{Engine, Finished, Status};
use cubinet_manifest::Framework;
use cubinet_project::Layout;
use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

/// The exit code by which a plain test skips, as in Automake.
const SKIP_CODE: i32 = 77;

/// Catch2's exit code if all its cases have skipped themselves.
const CATCH2_SKIP_CODE: i32 = 4;

struct CaseRunner<'a> {
    engine: &'a Engine,
    layout: &'a Layout,
    options: &'a TestOptions<'a>,
    gpus: LazyLock<GpuPool>,
}

/// `report` is told of each result as it comes. They are returned in the order of the cases.
///
/// Tests run as many at once as there are cores. Benchmarks run one at a time on each GPU, and those without one alone.
pub fn run(
    engine: &Engine,
    layout: &Layout,
    cases: &[Case],
    options: &TestOptions,
    report: impl Fn(&TestResult) + Sync,
) -> Vec<TestResult> {
    let runner = CaseRunner { engine, layout, options, gpus: LazyLock::new(GpuPool::of_this_machine) };
    // A runner's GPUs are not known here.
    let is_alone = |case: &Case| case.test.is_benchmark && (runner.gpus_for(case) == 0 || options.runner.is_named);
    let (alone, together): (Vec<usize>, Vec<usize>) = (0..cases.len()).partition(|index| is_alone(&cases[*index]));
    let mut results = Vec::new();
    for (chosen, threads) in [(together, engine.limits().jobs), (alone, 1)] {
        let run = |index: &usize| Ok::<_, Infallible>(runner.run(&cases[*index])).inspect(&report);
        let Ok(ran) = parallel::try_map(&chosen, threads, OnFailure::KeepGoing, run);
        results.extend(chosen.into_iter().zip(ran));
    }
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

impl CaseRunner<'_> {
    fn gpus_for(&self, case: &Case) -> usize {
        match case.test.gpus {
            Some(count) => count,
            None if case.test.is_benchmark && case.uses_cuda && self.options.runner.command.is_empty() => {
                self.gpus.total.min(1)
            }
            None => 0,
        }
    }

    fn run(&self, case: &Case) -> TestResult {
        let (wanted, runner) = (self.gpus_for(case), &self.options.runner);
        let framework = case.test.framework.as_ref().map(|framework| framework.value);
        if case.name.contains("DISABLED_") && framework == Some(Framework::Gtest) {
            case.result(Verdict::Skipped, "it is disabled")
        } else if wanted == 0 || runner.is_named {
            self.run_on(case, None)
        } else if !runner.command.is_empty() {
            case.result(Verdict::Skipped, "it needs a GPU, and runs under an emulator")
        } else if wanted > self.gpus.total {
            let (plural, total) = (if wanted == 1 { "" } else { "s" }, self.gpus.total);
            case.result(Verdict::Skipped, format!("it needs {wanted} GPU{plural}, and this machine has {total}"))
        } else {
            self.gpus.with(wanted, |taken| self.run_on(case, Some(taken.join(","))))
        }
    }

    /// `gpus` are as `CUDA_VISIBLE_DEVICES` takes them.
    fn run_on(&self, case: &Case, gpus: Option<String>) -> TestResult {
        let limit = self.options.timeout_seconds.unwrap_or(case.test.timeout_seconds);
        let run = |tool: &[String]| {
            let mut command = case.behind(&self.options.runner, tool);
            command.env.extend(gpus.clone().map(|gpus| ("CUDA_VISIBLE_DEVICES".to_owned(), gpus)));
            match self.engine.run_within(&command, Duration::from_secs(limit)) {
                Ok(finished) => judge(case, finished, limit),
                Err(error) => case.result(Verdict::Failed, format!("it cannot be started: {error}")),
            }
        };
        let under = match &self.options.under {
            Some(under) if !case.is_unlisted => under,
            _ => return run(&[]),
        };
        let result = run(&under.for_test(&self.layout.output.join("reports").join(file_name(&case.name))));
        if under.tool != Some(GpuTool::Sanitizer) || result.verdict == Verdict::TimedOut {
            return result;
        }
        match Sanitized::of(&result.output) {
            Sanitized::Clean => result,
            Sanitized::Errors(count) => {
                let detail = format!("compute-sanitizer found {count} error{}", if count == 1 { "" } else { "s" });
                TestResult { verdict: Verdict::Failed, detail, ..result }
            }
            // With a GPU of its own it was meant to use CUDA, so the tool has failed to see it.
            Sanitized::Untouched if case.test.gpus.unwrap_or(0) > 0 => match run(&[]) {
                plain if plain.verdict != Verdict::Passed => plain,
                _ => TestResult {
                    verdict: Verdict::Failed,
                    detail: "compute-sanitizer saw no call to CUDA".into(),
                    ..result
                },
            },
            Sanitized::Untouched => run(&[]),
        }
    }
}

/// A case's name as that of a file, which no other case has.
fn file_name(case: &str) -> String {
    let plain = case.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "_");
    if plain == case { plain } else { format!("{plain:.100}-{}", Digest::of(case).short()) }
}

fn judge(case: &Case, finished: Finished, limit: u64) -> TestResult {
    let output = String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into_owned();
    let framework = case.test.framework.as_ref().map(|framework| framework.value);
    let summary = framework.map(|framework| frameworks::summary(framework, &output, &case.command.args));
    // Catch2's exit code may be the number of failed assertions.
    let is_counted = framework == Some(Framework::Catch2) && summary == Some(Summary::Ran);
    let skipped = case.result(Verdict::Skipped, "it skipped itself");
    let result = match finished.status {
        _ if finished.was_stopped => case.result(Verdict::TimedOut, format!("it ran for more than {limit} s")),
        Status::Exited(0) if case.is_unlisted => case.result(Verdict::Failed, "it did not list its cases"),
        Status::Exited(0) if summary == Some(Summary::Skipped) => skipped,
        Status::Exited(0) if summary == Some(Summary::Missing) => {
            case.result(Verdict::Failed, "it ended before the case did")
        }
        Status::Exited(0) => case.result(Verdict::Passed, ""),
        Status::Exited(CATCH2_SKIP_CODE)
            if framework == Some(Framework::Catch2) && summary == Some(Summary::Skipped) =>
        {
            skipped
        }
        Status::Exited(SKIP_CODE) if !is_counted => skipped,
        Status::Exited(code) => case.result(Verdict::Failed, format!("exit code {code}")),
        Status::Signalled(signal) => case.result(Verdict::Failed, format!("signal {signal}")),
    };
    TestResult { seconds: finished.timing.seconds, output, ..result }
}

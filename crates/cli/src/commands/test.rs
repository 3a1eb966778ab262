//! `test` and `bench`.

use super::build::{build, build_cmake};
use super::run::prepare_under;
use crate::flags::BuildFlags;
use crate::ui;
use cubinet_base::{Diagnostic, IoContext, Result, lock, paths};
use cubinet_build::testing::{self, Case, TestOptions, TestResult, Verdict, junit};
use cubinet_build::under::Under;
use cubinet_external::cmake::{CmakeBuild, CtestOptions, Tested, ctest};
use cubinet_project::Kind;
use serde_json::json;
use std::path::PathBuf;
use std::sync::Mutex;

#[derive(clap::Args)]
pub struct Test {
    /// Run only the cases with this in their name; * stands for any text
    filter: Option<String>,
    /// Write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Seconds for each case, in place of the manifest's
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    timeout: Option<u64>,
    /// Run each case under compute-sanitizer, ncu, nsys, cuda-gdb or any command, with options if wanted
    #[arg(long, value_name = "TOOL")]
    under: Option<String>,
    /// Print the names of the cases, and run none
    #[arg(long, conflicts_with_all = ["junit", "under"])]
    list: bool,
    /// Succeed even if every case is skipped, or there is none
    #[arg(long)]
    allow_none: bool,
    #[command(flatten)]
    flags: BuildFlags,
    /// For each case
    #[arg(last = true)]
    args: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suite {
    Tests,
    Benchmarks,
}

impl Suite {
    fn pick<T>(self, tests: T, benchmarks: T) -> T {
        if self == Self::Tests { tests } else { benchmarks }
    }

    fn section(self) -> &'static str {
        self.pick("test", "bench")
    }

    fn noun(self) -> &'static str {
        self.pick("test", "benchmark")
    }
}

pub fn run(test: &Test, suite: Suite, json: bool) -> Result<i32> {
    let mut context = test.flags.context()?;
    let under = prepare_under(&mut context, test.under.as_deref())?;
    if context.project.kind == Kind::Cmake {
        if suite == Suite::Benchmarks {
            return Err(
                Diagnostic::usage("`bench` needs a cubinet.toml").help("run a benchmark with `cubinet run NAME`")
            );
        }
        let (code, cmake) = build_cmake(&context, &[], &test.flags)?;
        return if code != 0 || test.flags.dry_run { Ok(code) } else { with_ctest(&cmake, test) };
    }
    (context.request.wants_tests, context.request.wants_benchmarks) = suite.pick((true, false), (false, true));
    let workspace = context.workspace()?;
    let (graph, filter) = (cubinet_build::plan(&workspace)?, test.filter.as_deref());
    let tests = testing::select(&workspace, suite.section(), filter);
    let code = build(&context, &workspace, &graph, &graph.goals_to_run(&workspace, &tests), &test.flags, false)?;
    if code != 0 || test.flags.dry_run {
        return Ok(code);
    }
    let (printing, runner) = (Mutex::new(()), workspace.runner(&context.session())?);
    let under = under.map(|under| under.locate(&context.session(), &workspace, &runner)).transpose()?;
    context.save_lock_file();
    let is_output_wanted = suite == Suite::Benchmarks || under.as_ref().is_some_and(Under::always_reports);
    let options = TestOptions { filter, args: &test.args, timeout_seconds: test.timeout, runner, under };
    let cases = testing::cases(&context.engine, &workspace, &graph, &tests, &options);
    if test.list {
        return list(&cases, json);
    }
    let results = testing::run(&context.engine, &workspace.layout, &cases, &options, |result| {
        let _printing = lock(&printing);
        show(result, test.flags.verbose, is_output_wanted && !json);
    });
    if let Some(path) = &test.junit {
        paths::write_through(path, junit::report(&results).as_bytes()).cannot("write", path)?;
    }
    if results.is_empty()
        && let Some(filter) = filter
    {
        return Err(Diagnostic::usage(format!("no {} has `{filter}` in its name", suite.noun()))
            .help(format!("`cubinet {} --list` prints the names", suite.section())));
    }
    let count = |verdict| results.iter().filter(|result| result.verdict == verdict).count();
    let (passed, skipped) = (count(Verdict::Passed), count(Verdict::Skipped));
    let failed = results.iter().filter(|result| result.verdict.is_failure()).count();
    let summary = format!("{passed} passed, {failed} failed, {skipped} skipped");
    let is_vain = passed + failed == 0 && !test.allow_none;
    if failed == 0 && !is_vain {
        ui::status(suite.pick("Tested", "Measured"), summary)
    } else {
        ui::alarm(suite.pick("Tested", "Measured"), summary)
    }
    if json {
        ui::print_json(&json!({ "passed": passed, "failed": failed, "skipped": skipped, "tests": results }));
    }
    if is_vain { Err(none_ran(suite, skipped)) } else { Ok(i32::from(failed > 0)) }
}

fn list(cases: &[Case], json: bool) -> Result<i32> {
    if let Some(case) = cases.iter().find(|case| case.is_unlisted) {
        return Err(Diagnostic::failure(format!("`{}` did not list its cases", case.target))
            .help("run it without `--list` to see what it prints"));
    }
    if json {
        let cases = cases.iter().map(|case| json!({ "target": case.target, "name": case.name }));
        ui::print_json(&json!({ "tests": cases.collect::<Vec<_>>() }));
    } else {
        cases.iter().for_each(|case| ui::print(&case.name));
    }
    Ok(0)
}

fn none_ran(suite: Suite, skipped: usize) -> Diagnostic {
    if skipped == 0 {
        let ways = suite.pick("[test.NAME] to the manifest, or `add_test` for CMake", "[bench.NAME] to the manifest");
        Diagnostic::failure(format!("no {} was found", suite.noun())).help(format!(
            "add a {ways}; those of other projects count if they are `members` under [workspace]; `--allow-none` accepts this"
        ))
    } else {
        Diagnostic::failure(format!("every {} was skipped", suite.noun()))
            .help("run them on a machine that has what they need; `--allow-none` accepts this")
    }
}

/// With `is_output_wanted`, what a case has printed is a result, and goes to standard output.
fn show(result: &TestResult, verbose: bool, is_output_wanted: bool) {
    let with_detail = format!("{}: {}", result.name, result.detail);
    match result.verdict {
        Verdict::Passed => ui::status("Passed", format!("{} ({:.2} s)", result.name, result.seconds)),
        Verdict::Skipped => ui::caution("Skipped", with_detail),
        Verdict::Failed => ui::alarm("Failed", with_detail),
        Verdict::TimedOut => ui::alarm("Timed out", with_detail),
    }
    if is_output_wanted && result.verdict == Verdict::Passed && !result.output.is_empty() {
        ui::print(result.output.trim_end());
    } else if (verbose || result.verdict.is_failure()) && !result.output.is_empty() {
        ui::relay(b"", format!("{}\n", result.output.trim_end()).as_bytes());
    }
}

fn with_ctest(cmake: &CmakeBuild, test: &Test) -> Result<i32> {
    let (filter, junit) = (test.filter.as_deref(), test.junit.as_deref());
    let args = Vec::from_iter(test.args.iter().cloned().chain(if test.list { Some("-N".to_owned()) } else { None }));
    match ctest(cmake, &CtestOptions { filter, timeout_seconds: test.timeout, junit, args: &args })? {
        Tested::Exited(code) => Ok(code),
        Tested::NoneRan { .. } if test.allow_none => Ok(0),
        Tested::NoneRan { skipped } => Err(none_ran(Suite::Tests, skipped)),
    }
}

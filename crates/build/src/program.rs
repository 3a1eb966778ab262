//! Chooses the program that `run` is about, and starts it.

use cubinet_base::{Diagnostic, IoContext, Result};
use cubinet_engine::process;
use cubinet_project::reporter::short_path;
use cubinet_project::{Activity, Context, UnitId, Workspace};
use cubinet_toolchain::Runner;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// How long other builds leave a running program's files alone, so that it loads the libraries of its own build.
const TIME_TO_LOAD: Duration = Duration::from_secs(1);
const TIME_TO_LOAD_BY_RUNNER: Duration = Duration::from_secs(5);

/// The program that `target` names, else the test or benchmark of that name. With no `target`, the only program.
pub fn choose(workspace: &Workspace, target: Option<&str>) -> Result<UnitId> {
    let named = target.map(|name| workspace.named(name)).transpose()?;
    let in_section = |section: &str| -> Vec<UnitId> {
        let units = workspace.own_units().filter(|(_, unit)| unit.section() == section).map(|(id, _)| id);
        units.filter(|id| named.as_ref().is_none_or(|named| named.contains(id))).collect()
    };
    let mut programs = in_section("bin");
    if programs.is_empty() && target.is_some() {
        programs = [in_section("test"), in_section("bench")].concat();
    }
    the_one(programs, |index| workspace.qualified_name(&workspace.units[*index]))
}

pub fn the_one<T>(mut programs: Vec<T>, name: impl Fn(&T) -> String) -> Result<T> {
    if programs.len() > 1 {
        let names: Vec<String> = programs.iter().map(name).collect();
        return Err(Diagnostic::usage("the project has several programs")
            .help(format!("name one of them: {}", names.join(", "))));
    }
    programs.pop().ok_or_else(|| {
        Diagnostic::usage("there is no such program to run")
            .help("a program is a [bin.NAME] in the manifest, or an executable of CMake's")
    })
}

/// Replaces this process with the program, so it returns only an error.
pub fn start(context: Context, runner: &Runner, program: PathBuf, args: &[OsString]) -> Result<i32> {
    context.save_lock_file();
    let reporter = context.reporter;
    // The lock ends as the program starts, so that one that runs for long keeps no build waiting.
    let mut lock = context.into_lock();
    let until = SystemTime::now() + if runner.command.is_empty() { TIME_TO_LOAD } else { TIME_TO_LOAD_BY_RUNNER };
    lock.iter_mut().for_each(|lock| lock.set(Activity::Starting { until }));
    reporter.status("Running", &short_path(&program));
    let argv: Vec<PathBuf> = runner.command.iter().map(PathBuf::from).chain([program]).collect();
    let mut command = std::process::Command::new(&argv[0]);
    Err(process::give_way_to(command.args(&argv[1..]).args(args).envs(runner.env.clone()))).cannot("run", &argv[0])
}

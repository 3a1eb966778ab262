//! Runs clang-tidy over a project's sources.

use crate::editor::{DATABASE, read_database};
use crate::parallel;
use cubinet_base::{IoContext, Result, escaped, paths, strings, unique};
use cubinet_engine::graph::OnFailure;
use cubinet_engine::{Command, Cost, Job, Streams};
use cubinet_project::Context;
use std::path::{Path, PathBuf};

/// For a project without a `.clang-tidy`: checks that find bugs and seldom cry wolf.
const DEFAULT_CHECKS: &str = "clang-analyzer-*,-clang-analyzer-security.insecureAPI.*,-clang-analyzer-optin.*,\
    bugprone-use-after-move,bugprone-integer-division,bugprone-sizeof-expression,bugprone-infinite-loop,\
    bugprone-dangling-handle,bugprone-suspicious-semicolon,bugprone-suspicious-memset-usage,misc-redundant-expression";

pub struct Linted {
    pub file: String,
    pub is_clean: bool,
    pub output: String,
}

/// Reads the database that a build has left. `extra` goes to clang-tidy, and `report` is told of each file as it ends.
/// The sources of the projects in `skipped` are left out.
pub fn run(
    context: &Context,
    skipped: &[PathBuf],
    extra: &[String],
    report: impl Fn(&Linted) + Sync,
) -> Result<Vec<Linted>> {
    let Context { layout, home, engine, .. } = context;
    let mut entries = read_database(&layout.shared(DATABASE))?;
    entries.retain(|entry| !skipped.contains(&entry.directory));
    let is_own = |file: &PathBuf| file.starts_with(&layout.root) && !file.starts_with(layout.shared(""));
    let files = unique(entries.iter().map(|entry| paths::tidy(&entry.directory.join(&entry.file))).filter(is_own));
    // The `clang` package holds the headers that come with the compiler, which must be of the same release.
    let (specs, packages) = (strings(["clang-tools=22", "clang=22"]), home.packages());
    let program = match which::which("clang-tidy") {
        Ok(program) => program,
        Err(_) => packages.install("clang-tidy", &specs)?.join("bin/clang-tidy"),
    };
    let headers = format!("--header-filter=^({}/|\\./)?[^/.]", escaped(&paths::text(&layout.root), r"()^$|*+?.[]\{}"));
    let lint = |file: &Path| {
        let mut args = strings([
            "--quiet",
            "-p",
            &paths::text(&layout.top),
            "--warnings-as-errors=*",
            "--extra-arg=-Wno-unknown-warning-option",
            // Which of its CUDA options clang heeds differs between its releases, and is no finding in the sources.
            "--extra-arg=-Wno-unused-command-line-argument",
        ]);
        if !file.ancestors().any(|folder| folder.join(".clang-tidy").is_file()) {
            args.extend([format!("--checks={DEFAULT_CHECKS}"), headers.clone()]);
        }
        args.extend(extra.iter().cloned().chain([paths::text(file)]));
        let command = Command { program: program.clone(), args, cwd: layout.root.clone(), env: Vec::new() };
        let job = Job::new(command, Streams::Captured, Cost { millis: 5000, memory: 600 << 20 });
        let finished = engine.run(&job).cannot("run", &program)?;
        let is_clean = finished.status.is_success();
        // On success, standard error only counts the warnings that were held back.
        let output = if is_clean { finished.stdout } else { [finished.stdout, finished.stderr].concat() };
        let output = String::from_utf8_lossy(&output).into_owned();
        let linted = Linted { file: layout.short(&paths::text(file)), is_clean, output };
        report(&linted);
        Ok(linted)
    };

    // Fixes to one header from two runs at once would garble it.
    let threads = if extra.iter().any(|arg| arg.contains("-fix")) { 1 } else { engine.limits().jobs };
    parallel::try_map(&files, threads, OnFailure::KeepGoing, |file| lint(file))
}

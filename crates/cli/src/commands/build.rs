//! `build`, and the part of other commands that builds.

use crate::flags::BuildFlags;
use crate::progress::Progress;
use crate::windows_line::windows_line;
use crate::{outcome, ui};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, IoContext, Result, TargetPlatform};
use cubinet_build::{BuildGraph, BuildState, Step, driver};
use cubinet_compiler::Reason;
use cubinet_dist::{Editable, Renewal};
use cubinet_external::cmake::{CmakeBuild, last_args};
use cubinet_external::recipe_build;
use cubinet_project::{Context, Kind, Project, Workspace};
use serde_json::json;
use std::path::Path;

/// `started_in` is the working folder from before `-C` changed it.
pub fn run(targets: &[String], flags: &BuildFlags, tool_args: &[String], started_in: &Path, json: bool) -> Result<i32> {
    let mut context = flags.context()?;
    if let Some(tool) = recipe_build::tool_for(&context, targets, tool_args) {
        let run = recipe_build::build(&context, tool, &flags.tool_options(targets, tool_args))?;
        return outcome::show_external(&context, run, flags, json);
    }
    if context.project.kind == Kind::Cmake {
        let run = CmakeBuild::new(&context, flags.tool_options(targets, tool_args))?.build()?;
        return outcome::show_external(&context, run, flags, json);
    }
    if let Some(arg) = tool_args.first() {
        return Err(Diagnostic::usage(format!("there is no other tool to take `{arg}`"))
            .help("words after `--` are for projects without a manifest; set an option with `-D NAME=VALUE`"));
    }
    context.want_tests_if_named(targets);
    let workspace = context.workspace();
    let mut code = 0;
    // Editable installs have a Python of their own, so they may build where the project otherwise does not.
    if !flags.dry_run {
        let renewal = Renewal {
            context: &context,
            build: &|workspace, graph, goals| build(&context, workspace, graph, goals, flags, false),
        };
        code = renewal.all(workspace.as_ref().ok(), targets, |editable| repeat_for(editable, started_in))?;
    }
    if code != 0 && !json && !flags.keep_going {
        return Ok(code);
    }
    let workspace = workspace?;
    let named = targets.iter().map(|name| workspace.named(name)).collect::<Result<Vec<_>>>()?.concat();
    let (graph, state) = if flags.dry_run {
        (cubinet_build::plan(&workspace)?, None)
    } else {
        driver::plan_ahead(&context, &workspace)?
    };
    let goals = if targets.is_empty() { graph.default_goals.clone() } else { graph.goals(&named) };
    let code = build_from(&context, &workspace, &graph, &goals, flags, json, state)?.max(code);
    // Freeing a large graph piece by piece takes longer than a build with nothing to do.
    std::mem::forget(graph);
    Ok(code)
}

/// Repeats this command for one install alone, in a process that can take the variables that it was made with.
fn repeat_for(editable: &Editable, started_in: &Path) -> Result<i32> {
    let program = std::env::current_exe().cannot("find", "cubinet".as_ref())?;
    let mut command = std::process::Command::new(&program);
    command.args(std::env::args_os().skip(1).filter(|arg| arg != "--"));
    command.arg(format!("--only-editable={}", editable.id));
    command.current_dir(started_in);
    Ok(command.status().cannot("run", &program)?.code().unwrap_or(1))
}

pub fn only_editable(id: &str, flags: &BuildFlags) -> Result<i32> {
    let editable = Editable::named(&Project::find()?.folder, id)?;
    for (name, value) in editable.missing_variables() {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    let context = &flags.context()?;
    Renewal { context, build: &|workspace, graph, goals| build(context, workspace, graph, goals, flags, false) }
        .only(&editable)
}

/// Brings `goals` up to date, or with `--dry-run` says what that would take. Returns the exit code.
pub fn build(
    context: &Context,
    workspace: &Workspace,
    graph: &BuildGraph,
    goals: &[Utf8PathBuf],
    flags: &BuildFlags,
    json: bool,
) -> Result<i32> {
    build_from(context, workspace, graph, goals, flags, json, None)
}

fn build_from(
    context: &Context,
    workspace: &Workspace,
    graph: &BuildGraph,
    goals: &[Utf8PathBuf],
    flags: &BuildFlags,
    json: bool,
    state: Option<BuildState>,
) -> Result<i32> {
    if flags.dry_run {
        let steps = cubinet_build::dry_run(&context.engine, &workspace.layout, graph, goals)?;
        dry_run(&steps, flags.verbose, context.request.platform, json);
        return Ok(0);
    }
    let progress = Progress::new(flags.verbose);
    let built = driver::build(context, workspace, graph, goals, flags.keep_going, &progress, state);
    progress.end();
    let built = built?;
    let what = format!("{} ({})", workspace.profile.name(), workspace.tools());
    outcome::show_own(context, &built, &what, flags)?;
    if json {
        ui::print_json(&json!({ "success": built.succeeded, "outputs": goals, "steps": built.build.steps }));
    }
    Ok(i32::from(!built.succeeded))
}

/// The same for a CMake project, with the arguments that `build` last had for CMake. Also returns it, for what follows.
pub fn build_cmake<'a>(context: &'a Context, targets: &[String], flags: &BuildFlags) -> Result<(i32, CmakeBuild<'a>)> {
    let cmake = CmakeBuild::new(context, flags.tool_options(targets, &last_args(&context.layout)))?;
    Ok((outcome::show_external(context, cmake.build()?, flags, false)?, cmake))
}

fn argv(step: &Step) -> Option<Vec<String>> {
    step.command().map(|command| command.words())
}

pub fn steps_as_json(steps: &[(&Step, Option<Reason>)]) -> serde_json::Value {
    steps.iter().map(|(step, why)| json!({ "label": step.label, "reason": why, "command": argv(step) })).collect()
}

fn dry_run(steps: &[(&Step, Option<Reason>)], verbose: bool, platform: TargetPlatform, json: bool) {
    if json {
        return ui::print_json(&json!({ "steps": steps_as_json(steps) }));
    }
    for (step, reason) in steps {
        if platform == TargetPlatform::Windows {
            let line = argv(step).map(|argv| windows_line(&argv));
            ui::print(line.unwrap_or(format!("rem {} is written by Cubinet", step.label)));
            continue;
        }
        let reason = reason.as_ref().map_or("if what it needs changes".to_owned(), ToString::to_string);
        ui::print(format!("{}: {reason}", step.label));
        if verbose && let Some(argv) = argv(step) {
            ui::print(format!("    {}", ui::command_line(&argv)));
        }
    }
    ui::status("Dry run", format!("{} would run", ui::count(steps.len(), "step")));
}

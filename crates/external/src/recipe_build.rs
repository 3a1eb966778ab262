//! `build` for a project of Make, Meson or Python.

use crate::make::generated::Generated;
use crate::make::makefiles::Makefiles;
use crate::marks::{Mark, lock_folder};
use crate::needs::Needs;
use crate::recipe::Recipe;
use crate::setup::{Setup, compilers};
use crate::supervisor::{Run, Supervisor};
use crate::{ExternalCommand, ToolOptions, make, meson, python};
use cubinet_base::{Hasher, IoContext, Result, paths, strings};
use cubinet_formats::BuildConfig;
use cubinet_project::layout::DIST;
use cubinet_project::reporter::short_path;
use cubinet_project::{Context, Kind, Made, Tool, clean};
use cubinet_store::Stamp;
use cubinet_toolchain::Request;
use std::path::{Path, PathBuf};

/// The tool that builds the project, if that is neither Cubinet nor CMake.
pub fn tool_for(context: &Context, targets: &[String], tool_args: &[String]) -> Option<Tool> {
    let is_plain =
        || targets.is_empty() && tool_args.is_empty() && !context.layout.output.join("CMakeCache.txt").exists();
    match context.project.kind {
        // Such a project's CMake files count on what the back end sets, unless the user shows that they know better.
        Kind::Cmake if is_plain() && BuildConfig::read(&context.project.folder).wraps_cmake() => Some(Tool::Python),
        Kind::Other(tool) => Some(tool),
        Kind::Cmake | Kind::Manifest => None,
    }
}

pub fn set_up(context: &Context, tool: Tool, request: &Request) -> Result<Setup> {
    let folder = &context.project.folder;
    let mut needs = Needs::of_build(context.session(), folder);
    needs.heed(request.options.iter().map(|(name, value)| format!("{name}={value}")));
    let python = || ExternalCommand::new(strings(["uv", "pip"]), folder.clone()).python();
    let mut python = if tool == Tool::Python || needs.uses_torch { python()? } else { None };
    let tools: &[&str] = match tool {
        Tool::Make => &["make"],
        Tool::Meson => &["meson", "ninja"],
        Tool::Python if python.as_ref().is_some_and(|python| python.package_version("pip").is_some()) => &["ninja"],
        Tool::Python => &["ninja", "uv"],
    };
    needs.tools.extend(tools.iter().map(|name| name.to_string()));
    if !needs.uses_torch
        && let Some(python) = &mut python
    {
        python.torch = None;
    }
    Setup::new(context.session(), folder, request, needs, python)
}

fn recipe(context: &Context, tool: Tool, options: &ToolOptions, setup: &Setup) -> Result<Recipe> {
    match tool {
        Tool::Make => Ok(make::recipe(context, options, setup)),
        Tool::Meson => Ok(meson::recipe(context, options)),
        Tool::Python => python::recipe(context, options, setup),
    }
}

pub fn build(context: &Context, tool: Tool, options: &ToolOptions) -> Result<Run> {
    let Context { layout, request, home, reporter, .. } = context;
    let setup = set_up(context, tool, request)?;
    let first = recipe(context, tool, options, &setup)?;
    if options.dry_run {
        return Ok(Run::Planned(first.configure.into_iter().chain([first.build]).collect()));
    }
    let folder = &context.project.folder;
    let what = match tool {
        Tool::Python => "the wheel, in dist,",
        Tool::Meson => request.profile.name(),
        Tool::Make => "make",
    };
    let build = || {
        let attempt = |supervisor: &mut Supervisor, setup: &Setup| attempt(supervisor, tool, setup, options);
        let plan_again = |_: &Setup| set_up(context, tool, request).map(Some);
        Supervisor::new(context, options).build(what, &[paths::text(folder)], &setup, attempt, plan_again)
    };
    if tool == Tool::Make {
        // A makefile may have a target `build`, which a folder of that name would satisfy.
        let _lock = lock_folder(home, folder, &|holder| reporter.waiting(folder, holder))?;
        return build().map(Run::Ended);
    }
    context.lock(layout, &options.tool_args)?;
    let made = Made::open(&layout.output)?;
    let (since, old_wheels) = (made.begin_tool(), wheels(folder));
    let outcome = build();
    made.end_build(since, outcome.as_ref().is_ok_and(|outcome| outcome.code == 0));
    for (wheel, _) in wheels(folder).iter().filter(|wheel| !old_wheels.contains(wheel)) {
        clean::note_package(home, folder, wheel);
    }
    let outcome = outcome?;
    layout.save_last_build(&outcome.build)?;
    Ok(Run::Ended(outcome))
}

fn wheels(project: &Path) -> Vec<(PathBuf, Option<Stamp>)> {
    let files = paths::entries(&project.join(DIST)).into_iter();
    files.filter(|file| paths::name(file).ends_with(".whl")).map(|file| (file.clone(), Stamp::of_file(&file))).collect()
}

/// Returns 0 or 1.
fn attempt(supervisor: &mut Supervisor, tool: Tool, setup: &Setup, options: &ToolOptions) -> Result<i32> {
    let context = supervisor.context;
    let recipe = recipe(context, tool, options, setup)?;
    let (folder, output) = (&context.project.folder, &context.layout.output);
    // No tool sees a change of toolkit or of the architectures that the launcher adds, and make sees none of options.
    let assignments: Vec<&String> =
        options.tool_args.iter().chain(&options.targets).filter(|arg| is_setting(tool, arg)).collect();
    let mut settings = Hasher::new("settings");
    settings.list(context.request.options.iter().flat_map(|(name, value)| [name, value])).list(&assignments);
    settings.field(Setup::flags()).field(context.request.profile.name());
    settings.field(compilers::of_assignments(context.session(), folder, assignments.iter().map(|arg| arg.as_str())));
    let makefiles = if tool == Tool::Make { Makefiles::read(folder) } else { Makefiles::default() };
    settings.field(makefiles.variables());
    supervisor.options_key = Some(settings.finish());
    settings.field(setup.identity());
    let mut run = |argv: Vec<String>| {
        let code = supervisor.run(setup, &ExternalCommand::new(argv, folder.clone()), &recipe.env, true);
        code.map(|code| i32::from(code != 0))
    };
    if let Some(configure) = recipe.configure {
        let mark = Mark::of_build(&context.layout, settings.list(&configure).field(paths::text(&setup.view)).finish());
        if mark.begin_change()? || !output.join("build.ninja").is_file() {
            context.reporter.status("Configuring", &short_path(output));
            // Meson would keep its compilers, and Ninja builds again what its log lacks.
            for stale in ["build.ninja", "meson-private", ".ninja_log"].map(|name| output.join(name)) {
                paths::remove(&stale).cannot("remove", &stale)?;
            }
            if run(configure)? != 0 {
                return Ok(1);
            }
            mark.set()?;
        }
    }
    // Automake's rules would run autoconf, and its options are those of `configure`.
    if tool == Tool::Make && !folder.join("Makefile.am").exists() {
        let generated = Generated::outdate(context, &makefiles, settings.finish());
        let code = run(recipe.build);
        context.reporter.warn_if_failed(generated.finish());
        return code;
    }
    run(recipe.build)
}

/// Whether an argument for the tool sets a value, as `V=2` does for make and `-Cname=value` for pip.
fn is_setting(tool: Tool, arg: &str) -> bool {
    arg.contains('=') && (tool != Tool::Make || !arg.starts_with('-'))
}

//! `build` for a project of Make, Meson or Python.

use crate::args::BuildFlags;
use crate::hosting::{Hosting, launcher};
use crate::progress::command_line;
use crate::project::{Context, say_waiting};
use crate::ui;
use cubinet_base::{Hasher, IoContext, Result, paths};
use cubinet_project::layout::DIST;

use cubinet_external::foreign::{
    BuiltWith, ForeignCommand, Generated, Makefiles, Mark, Needs, Recipe, RecipeOptions, Setup, Tool, compilers,
    lock_folder,
};
use cubinet_project::{LastBuild, Made, clean};
use cubinet_store::Stamp;
use cubinet_toolchain::Request;
use std::path::{Path, PathBuf};

pub fn set_up(context: &Context, tool: Tool, request: &Request) -> Result<Setup> {
    let (store, folder) = (&context.engine.store, &context.project.folder);
    let mut needs = Needs::of_project(store, folder);
    needs.merge(Needs::learned(&context.home, &[paths::text(folder)]));
    let python = || ForeignCommand::new(vec!["uv".to_owned(), "pip".to_owned()], folder.clone()).python();
    let python = if tool == Tool::Python || needs.uses_torch { python()? } else { None };
    let tools: &[&str] = match tool {
        Tool::Make => &["make"],
        Tool::Meson => &["meson", "ninja"],
        Tool::Python if python.as_ref().is_some_and(|python| python.packages.contains_key("pip")) => &["ninja"],
        Tool::Python => &["ninja", "uv"],
    };
    needs.tools.extend(tools.iter().map(|name| name.to_string()));
    let python = python.map(|mut python| {
        python.torch.take_if(|_| !needs.uses_torch);
        python
    });
    Setup::new(context.session(), folder, request, &launcher()?, needs, python)
}

pub fn build(
    context: &Context,
    tool: Tool,
    targets: &[String],
    flags: &BuildFlags,
    extra: &[String],
    json: bool,
) -> Result<i32> {
    // `-j 1` is the way out for a makefile that cannot run in parallel.
    let jobs = if flags.jobs == Some(1) { 1 } else { context.engine.files_in_flight() };
    let recipe_options = RecipeOptions { targets, extra, jobs, keep_going: flags.keep_going, verbose: flags.verbose };
    let setup = set_up(context, tool, &context.request)?;
    let recipe = tool.recipe(&context.layout, &context.request, &recipe_options, &setup)?;
    if flags.dry_run {
        recipe.configure.iter().chain([&recipe.build]).for_each(|words| ui::print(command_line(words)));
        return Ok(0);
    }
    let folder = &context.project.folder;
    match tool {
        Tool::Make => {
            // A makefile may have a target `build`, which a folder of that name would satisfy.
            let _lock = lock_folder(&context.home, folder, &|holder| say_waiting(folder, holder))?;
            Ok(build_locked(context, tool, setup, recipe, &recipe_options, flags, json)?.1)
        }
        Tool::Meson | Tool::Python => {
            context.lock(&context.layout, extra)?;
            let made = Made::open(&context.layout.output)?;
            let (since, old_wheels) = (made.begin_tool(), wheels(folder));
            let built = build_locked(context, tool, setup, recipe, &recipe_options, flags, json);
            made.end_build(since, matches!(built, Ok((_, 0))));
            for (wheel, _) in wheels(folder).iter().filter(|wheel| !old_wheels.contains(wheel)) {
                clean::note_package(&context.home, folder, wheel);
            }
            let (build, code) = built?;
            context.layout.save_last_build(&build).map(|()| code)
        }
    }
}

fn wheels(project: &Path) -> Vec<(PathBuf, Option<Stamp>)> {
    let files = std::fs::read_dir(project.join(DIST)).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| paths::name(file).ends_with(".whl")).map(|file| (file.clone(), Stamp::of_file(&file))).collect()
}

fn build_locked(
    context: &Context,
    tool: Tool,
    mut setup: Setup,
    recipe: Recipe,
    recipe_options: &RecipeOptions,
    flags: &BuildFlags,
    json: bool,
) -> Result<(LastBuild, i32)> {
    let mut hosting = Hosting::new(context, flags)?;
    let mut succeeded = attempt(context, &mut hosting, tool, &setup, recipe, recipe_options)?;
    while !succeeded && hosting.learn(&[paths::text(&context.project.folder)]) {
        let next = set_up(context, tool, &context.request)?;
        if !hosting.tries_again(&setup, &next) {
            break;
        }
        setup = next;
        let recipe = tool.recipe(&context.layout, &context.request, recipe_options, &setup)?;
        succeeded = attempt(context, &mut hosting, tool, &setup, recipe, recipe_options)?;
    }
    let what = match tool {
        Tool::Python => "the wheel, in dist,",
        Tool::Meson => context.request.profile.name(),
        Tool::Make => "make",
    };
    hosting.conclude(&setup, what, i32::from(!succeeded), json)
}

fn attempt(
    context: &Context,
    hosting: &mut Hosting,
    tool: Tool,
    setup: &Setup,
    recipe: Recipe,
    recipe_options: &RecipeOptions,
) -> Result<bool> {
    let (folder, output) = (&context.project.folder, &context.layout.output);
    // No tool sees a change of toolkit or of the architectures that the launcher adds, and make sees none of options.
    let assignments: Vec<&String> =
        recipe_options.extra.iter().chain(recipe_options.targets).filter(|word| is_setting(tool, word)).collect();
    let mut settings = Hasher::new("settings");
    settings.list(context.request.options.iter().flat_map(|(name, value)| [name, value])).list(&assignments);
    settings.field(Setup::flags()).field(context.request.profile.name());
    settings.field(compilers::of_assignments(context.session(), folder, assignments.iter().map(|word| word.as_str())));
    let makefiles = if tool == Tool::Make { Makefiles::read(folder) } else { Makefiles::default() };
    settings.field(makefiles.variables());
    hosting.options = Some(settings.finish());
    settings.field(setup.identity());
    let mut run = |words: Vec<String>| {
        hosting.run(setup, &ForeignCommand::new(words, folder.clone()), &recipe.env, true).map(|code| code == 0)
    };
    if let Some(configure) = recipe.configure {
        let mark = Mark::of_build(&context.layout, settings.list(&configure).field(paths::text(&setup.view)).finish());
        if mark.begin()? != BuiltWith::Same || !output.join("build.ninja").is_file() {
            ui::status("Configuring", ui::short(output));
            // Meson would keep its compilers, and Ninja builds again what its log lacks.
            for stale in ["build.ninja", "meson-private", ".ninja_log"].map(|name| output.join(name)) {
                paths::remove(&stale).cannot("remove", &stale)?;
            }
            if !run(configure)? {
                return Ok(false);
            }
            mark.set()?;
        }
    }
    // Automake's rules would run autoconf, and its options are those of `configure`.
    if tool == Tool::Make && !folder.join("Makefile.am").exists() {
        let cache = &context.settings.cache_dir;
        let generated = Generated::outdate(&context.home, cache, folder, &makefiles, settings.finish());
        let succeeded = run(recipe.build);
        generated.finish().err().iter().for_each(ui::warn);
        return succeeded;
    }
    run(recipe.build)
}

/// Whether a word for the tool sets a value, as `V=2` does for make and `-Cname=value` for pip.
fn is_setting(tool: Tool, word: &str) -> bool {
    word.contains('=') && (tool != Tool::Make || !word.starts_with('-'))
}

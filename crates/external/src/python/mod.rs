//! Python's installers and build back ends, and the command by which `build` has pip or uv make a project's wheel.

pub mod installer_environment;
pub mod jit_libraries;
pub mod run_paths;
pub mod symbols;
pub mod torch_lock;
pub mod wheels;

use crate::ToolOptions;
use crate::cmake::project::build_type;
use crate::recipe::{Recipe, defines};
use crate::setup::Setup;
use cubinet_base::{Diagnostic, Result, paths, strings};
use cubinet_formats::BuildConfig;
use cubinet_manifest::BaseProfile;
use cubinet_project::Context;

pub fn recipe(context: &Context, options: &ToolOptions, setup: &Setup) -> Result<Recipe> {
    if let Some(target) = options.targets.first() {
        return Err(Diagnostic::usage(format!("a Python project has no target `{target}`"))
            .help("`build` makes its wheel; name no target"));
    }
    let (python, config) = (setup.python.as_ref(), BuildConfig::read(&context.layout.root));
    let has = |name: &str| python.is_some_and(|python| python.package_version(name).is_some());
    let mut build = match python.map(|python| paths::text(&python.program)) {
        Some(program) if has("pip") => {
            strings([&program, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "."])
        }
        Some(program) => strings(["uv", "build", "--wheel", "--python", &program]),
        None => strings(["uv", "build", "--wheel"]),
    };
    // An environment of its own would hold a second torch, or none if the project does not list it.
    let is_equipped = has("torch")
        && (config.build_requirements().all(|name| has(&name) || name == "wheel" || name == "ninja")
            || !config.build_requirements().any(|name| name == "torch"));
    if setup.needs.uses_torch && is_equipped {
        build.push("--no-build-isolation".to_owned());
    }
    if options.verbose {
        build.push("-v".to_owned());
    }
    let mut env = Vec::new();
    if config.wraps_cmake() {
        build.extend(defines(context, "--config-settings=cmake.define."));
        if context.request.profile.base != BaseProfile::Release {
            build.push(format!("--config-settings=cmake.build-type={}", build_type(context.request.profile.base)));
        }
    } else if config.backend() == "mesonpy" {
        build.extend(defines(context, "--config-settings=setup-args=-D"));
    } else {
        env = context.request.options.clone();
    }
    build.extend_from_slice(&options.tool_args);
    Ok(Recipe { configure: None, build, env })
}

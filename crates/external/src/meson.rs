//! The commands by which `build` drives Meson.

use crate::ToolOptions;
use crate::recipe::{Recipe, defines, jobs};
use cubinet_base::{paths, strings};
use cubinet_project::Context;

pub fn recipe(context: &Context, options: &ToolOptions) -> Recipe {
    let output = paths::text(&context.layout.output);
    let mut configure = strings(["meson", "setup", &output]);
    if !options.tool_args.iter().any(|arg| arg.contains("buildtype")) {
        let kind = ["release", "debug", "debugoptimized", "minsize", "plain"][context.request.profile.base as usize];
        configure.push(format!("--buildtype={kind}"));
    }
    configure.extend(defines(context, "-D"));
    configure.extend_from_slice(&options.tool_args);

    let mut build = strings(["meson", "compile", "-C", &output, "-j", &jobs(context, options)]);
    if options.keep_going {
        build.push("--ninja-args=-k0".to_owned());
    }
    if options.verbose {
        build.push("-v".to_owned());
    }
    build.extend_from_slice(&options.targets);
    Recipe { configure: Some(configure), build, env: Vec::new() }
}

//! The command by which `build` drives Make.

pub mod generated;
pub mod makefiles;
pub mod toolkit;

use crate::ToolOptions;
use crate::recipe::{Recipe, defines, jobs};
use crate::setup::Setup;
use cubinet_base::strings;
use cubinet_project::Context;

pub fn recipe(context: &Context, options: &ToolOptions, setup: &Setup) -> Recipe {
    let mut build = strings(["make", "-j", &jobs(context, options)]);
    if options.keep_going {
        build.push("-k".to_owned());
    }
    if setup.cuda.is_some() {
        build.extend(toolkit::redirections(&context.layout.root, &[], &setup.view));
    }
    build.extend([defines(context, ""), options.tool_args.clone(), options.targets.clone()].concat());
    Recipe { build, ..Recipe::default() }
}

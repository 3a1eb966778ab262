//! `run`.

use super::build::{build, build_cmake};
use crate::flags::BuildFlags;
use cubinet_base::{Diagnostic, Result};
use cubinet_build::under::Under;
use cubinet_build::{locations, program};
use cubinet_manifest::Linkage;
use cubinet_project::{Context, Kind};
use std::ffi::OsString;

/// Reads `--under`. For one of NVIDIA's tools, has the build keep its source lines.
pub fn prepare_under(context: &mut Context, line: Option<&str>) -> Result<Option<Under>> {
    let Some(under) = line.map(Under::parse).transpose()? else { return Ok(None) };
    if context.project.kind != Kind::Manifest {
        return Err(Diagnostic::usage("`--under` needs a cubinet.toml")
            .help("write one with `cubinet import`, or run the tool on the built program yourself"));
    }
    context.request.line_info = under.tool.is_some();
    Ok(Some(under))
}

pub fn run(target: Option<&str>, under: Option<&str>, flags: &BuildFlags, args: &[OsString]) -> Result<i32> {
    let mut context = flags.context()?;
    context.want_tests_if_named(target.as_slice());
    let under = prepare_under(&mut context, under)?;
    let (runner, path) = if context.project.kind == Kind::Cmake {
        let (code, cmake) = build_cmake(&context, target.map(str::to_owned).as_slice(), flags)?;
        if code != 0 || flags.dry_run {
            return Ok(code);
        }
        cmake.program(target)?
    } else {
        let workspace = context.workspace()?;
        let program = program::choose(&workspace, target)?;
        let graph = cubinet_build::plan(&workspace)?;
        let code = build(&context, &workspace, &graph, &graph.goals_to_run(&workspace, &[program]), flags, false)?;
        if code != 0 || flags.dry_run {
            return Ok(code);
        }
        let path = locations::product(&workspace, &workspace.units[program], Linkage::Static).into();
        let mut runner = workspace.runner(&context.session())?;
        if let Some(under) = under {
            let words = under.locate(&context.session(), &workspace, &runner)?.for_run();
            runner.command.extend(words);
        }
        (runner, path)
    };
    program::start(context, &runner, path, args)
}

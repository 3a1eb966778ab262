//! For a C or C++ file, nvcc only calls the host compiler. That call is then cached like any other of its kind.

use super::listing::Listing;
use crate::context::Context;
use crate::{Compile, tools};
use cubinet_engine::{Inputs, Lookup};
use std::path::PathBuf;

pub struct HostCall {
    pub compile: Compile,
    /// What nvcc says of its own command line.
    pub warnings: String,
    /// What nvcc has read to choose the call.
    pub inputs: Option<Inputs>,
}

/// `None` if nvcc would do more, as it does for a depfile, or would have the compiler find other programs.
pub fn host_call(context: &Context) -> Option<HostCall> {
    let Context { engine, compile, request, .. } = *context;
    if request.depfile.is_some() || tools::is_wrapper(&compile.compiler) {
        return None;
    }
    let dry_run = compile.command_with(["--dryrun".to_owned()].into_iter().chain(compile.args.clone()).collect());
    let listed = engine.run_at_once(&dry_run, tools::COMPILE).ok().filter(|listed| listed.status.is_success())?;
    let listing = Listing::parse(str::from_utf8(&listed.stderr).ok()?).ok()?;
    let [command] = &listing.commands[..] else { return None };
    let (program, args) = command.split_first()?;
    let find = |name: &str| which::which_in(name, listing.variable("PATH"), &compile.cwd).ok();
    let compiler: PathBuf = find(program)?;
    if find("as") != which::which("as").ok() {
        return None;
    }
    let mut inputs = engine.observe(listed.trace.as_ref(), &request.outputs(compile)).ok();
    if let (Some(inputs), false) = (&mut inputs, program.contains('/')) {
        inputs.look_up(Lookup::Program, program);
    }
    Some(HostCall {
        compile: Compile { compiler, args: args.to_vec(), ..compile.clone() },
        warnings: listing.warnings,
        inputs,
    })
}

//! Runs a graph for a command, with the build folder locked.

use crate::{BuildGraph, BuildObserver, BuildState, parallel};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, Result};
use cubinet_compiler::Fallback;
use cubinet_project::{Activity, Context, LastBuild, Workspace};
use cubinet_store::Store;
use cubinet_toolchain::driver::{Driver, Fit};
use std::time::Instant;

pub struct Built {
    pub build: LastBuild,
    pub succeeded: bool,
    pub warnings: Vec<Diagnostic>,
    /// Without the wait for the lock.
    pub seconds: f64,
}

/// Plans, while another thread checks what the last build has read. In a large project each takes a third of a no-op.
pub fn plan_ahead<'a>(context: &'a Context, workspace: &'a Workspace) -> Result<(BuildGraph, Option<BuildState<'a>>)> {
    let (engine, layout) = (&context.engine, &workspace.layout);
    if !layout.own("state").exists() {
        return Ok((crate::plan(workspace)?, None));
    }
    context.lock(layout, &[])?;
    let load = |is_planned: &_| {
        let state = BuildState::load(engine, layout);
        state.check_lookups();
        state.check_ahead(is_planned);
        state
    };
    let (state, graph) = parallel::beside(load, || crate::plan(workspace));
    Ok((graph?, state))
}

/// Brings `goals` up to date. The folder stays locked until `context` is dropped.
pub fn build(
    context: &Context,
    workspace: &Workspace,
    graph: &BuildGraph,
    goals: &[Utf8PathBuf],
    keep_going: bool,
    observer: &dyn BuildObserver,
    loaded: Option<BuildState>,
) -> Result<Built> {
    context.lock(&workspace.layout, &[])?;
    let started = Instant::now();
    // A step may read the lock file, so what was checked before it changed does not count.
    let loaded = if context.save_lock_file() { None } else { loaded };
    let ran = crate::run::run(context, workspace, graph, goals, keep_going, observer, loaded);
    context.set_activity(Activity::Using);
    crate::inputs::tell_watcher(&context.engine, workspace, graph, goals);
    let (build, succeeded) = ran?;
    let mut warnings = Vec::new();
    if !build.steps.is_empty() {
        warnings.extend(ptx_warnings(workspace, &context.engine.store));
    }
    if succeeded && workspace.is_for_package() {
        warnings.extend(warning_of_plain_compiles(&build));
    }
    Ok(Built { build, succeeded, warnings, seconds: started.elapsed().as_secs_f64() })
}

/// Plain nvcc names local symbols otherwise.
fn warning_of_plain_compiles(build: &LastBuild) -> Option<Diagnostic> {
    let mut reports = build.steps.iter().map(|step| &step.report);
    let report = reports.find(|report| report.fallback.is_some_and(Fallback::may_pass))?;
    let message = format!("the packages may not be reproducible, as {} went to the plain compiler", report.label);
    Some(Diagnostic::failure(message).help("see that the cache's disk has room, and run `package` again"))
}

/// One for each local GPU that would depend on PTX too new for its driver.
fn ptx_warnings(workspace: &Workspace, store: &Store) -> Vec<Diagnostic> {
    let units = &workspace.units;
    let with_ptx = || units.iter().filter(|unit| unit.codes.iter().any(|code| code.ptx) && unit.has_cuda_sources());
    if with_ptx().next().is_none() {
        return Vec::new();
    }
    let (Some(cuda), Some(driver)) = (&workspace.cuda, Driver::remembered(store)) else { return Vec::new() };
    let version = &cuda.toolkit.version;
    let is_failing = |gpu| with_ptx().any(|unit| driver.fit(gpu, &unit.codes, version) == Fit::PtxTooNew);
    let failing = driver.gpus.iter().filter(|(_, gpu)| is_failing(*gpu));
    failing.map(|(name, gpu)| driver.ptx_too_new(name, *gpu, version)).collect()
}

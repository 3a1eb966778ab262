//! Carries out one step, through the cache.

use super::outputs::make_links;
use super::{generator, limits, link, stable_abi};
use crate::advice;
use crate::code_size::explain_overflow;
use crate::graph::{Step, Work};
use crate::plan::stubs;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_compiler::{Compile, Report, StageReport};
use cubinet_engine::{Command, Engine, Inputs, Origin, Performed};
use cubinet_project::Workspace;
use cubinet_store::Moment;
use std::path::Path;

pub struct StepRunner<'a> {
    pub engine: &'a Engine,
    pub workspace: &'a Workspace,
    pub verify: bool,
}

impl StepRunner<'_> {
    /// Returns the outcome, and what the outputs depend on if that is known.
    pub fn perform(&self, step: &Step) -> (StepOutcome, Option<Inputs>) {
        let mut outcome = StepOutcome { report: Report::starting(String::new()), ..StepOutcome::default() };
        let inputs = self.attempt(step, &mut outcome).unwrap_or_else(|error| {
            outcome.report.finish(false);
            outcome.error = Some(error);
            None
        });
        outcome.report.label = step.label.clone();
        (outcome, inputs)
    }

    fn attempt(&self, step: &Step, outcome: &mut StepOutcome) -> Result<Option<Inputs>> {
        for output in step.outputs.iter().map(Path::new) {
            paths::create_parent(output).cannot("create the folder of", output)?;
            // It leads to the file of another variant, which shared this step until now.
            if output.is_symlink() {
                paths::remove(output).cannot("remove", output)?;
            }
        }
        let inputs = match &step.work {
            Work::Write(_) | Work::Check(_) | Work::ListStubs => Some(self.write(step, &mut outcome.report)?),
            Work::Compile(Command { program, args, cwd, .. }) => {
                let compile = Compile {
                    compiler: program.clone(),
                    args: args.clone(),
                    cwd: cwd.clone(),
                    project: Some(cwd.clone()),
                    has_unique_output: true,
                    verify: self.verify,
                    ..Compile::default()
                };
                let object = Path::new(&step.outputs[0]);
                paths::remove(object).cannot("remove", object)?;
                let compiled = cubinet_compiler::compile(self.engine, &compile).cannot("run", program)?;
                (outcome.report, outcome.stdout, outcome.stderr) = (compiled.report, compiled.stdout, compiled.stderr);
                if !outcome.report.failed && !object.exists() {
                    let error = Diagnostic::failure(format!("the compiler wrote no object for {}", step.label));
                    return Err(error.help("take the flag out that keeps it from compiling, such as -fsyntax-only"));
                }
                compiled.inputs
            }
            Work::Link(command) => {
                let cpu = if step.is_for_this_machine { std::env::consts::ARCH } else { &self.workspace.host.cpu };
                cubinet_toolchain::cross::refuse_other_cpus(command, cpu, &self.workspace.layout.output)?;
                let linked = link::perform(self.engine, step, command, self.verify);
                let inputs = outcome.conclude("link", linked.cannot("run", &command.program)?);
                if !outcome.report.failed {
                    stable_abi::check(step)?;
                }
                inputs
            }
            Work::Generate(command, folder) => {
                let generated = generator::perform(self.engine, step, command, folder.as_ref(), self.verify);
                outcome.conclude("generate", generated.cannot("run", &command.program)?)
            }
        };
        if !outcome.report.failed {
            make_links(step)?;
        } else if matches!(step.work, Work::Link(_) | Work::Compile(_)) {
            let (workspace, said) = (self.workspace, &outcome.stderr);
            let mut owners = step.owners.iter().map(|owner| &workspace.units[*owner]);
            let overflow = if matches!(step.work, Work::Link(_)) { explain_overflow(said, &step.inputs) } else { None };
            outcome.error = overflow.or_else(|| advice::for_failure(workspace, owners.next()?, said));
        }
        Ok(inputs)
    }

    /// For a step that Cubinet does itself: makes its one output from its inputs.
    fn write(&self, step: &Step, report: &mut Report) -> Result<Inputs> {
        if !step.inputs.is_empty() {
            Moment::next();
        }
        let (output, files) = (step.outputs[0].as_std_path(), Vec::from_iter(step.inputs.iter().map(paths::text)));
        let inputs = self.engine.declare(&files).cannot("read the objects beside", output)?;
        let text = match &step.work {
            Work::Write(text) => text.clone(),
            Work::Check(check) => limits::check(check, &step.inputs).map(|()| String::new())?,
            _ => stubs::script_for(&step.inputs)?,
        };
        paths::write_if_changed(output, text.as_bytes()).cannot("write", output)?;
        report.finish(true);
        Ok(inputs)
    }
}

/// Told of the steps, from any thread.
pub trait BuildObserver: Sync {
    /// How many steps may have to run.
    fn planned(&self, steps: usize);
    fn started(&self, step: &Step);
    /// `outcome` is `None` for a step that was up to date.
    fn finished(&self, step: &Step, outcome: Option<&StepOutcome>);
}

#[derive(Default)]
pub struct StepOutcome {
    pub report: Report,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Why the step could not be carried out at all.
    pub error: Option<Diagnostic>,
}

impl StepOutcome {
    /// Takes over what `tool` has done. Returns its inputs, if they are all known.
    fn conclude(&mut self, tool: &str, performed: Performed) -> Option<Inputs> {
        let succeeded = performed.finished.status.is_success();
        self.report.hit = performed.origin != Origin::Ran;
        self.report.stages.push(StageReport::of(tool, &performed));
        self.report.finish(succeeded);
        (self.stdout, self.stderr) = (performed.finished.stdout, performed.finished.stderr);
        if succeeded {
            self.report.incomplete = performed.inputs.as_ref().err().copied();
        }
        performed.inputs.ok()
    }
}

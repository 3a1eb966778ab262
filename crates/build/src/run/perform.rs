//! Carries out one step, through the cache.

use super::{BuildOptions, StepOutcome, generator, link, make_links};
use crate::code_size::explain_overflow;
use crate::steps::Work;
use crate::{Plan, Step};
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_compiler::{Compile, Report};
use cubinet_engine::{Command, Inputs};
use std::path::Path;

impl Plan<'_> {
    /// Returns the outcome, and what the outputs depend on if that is known.
    pub(super) fn perform(&self, step: &Step, options: BuildOptions) -> (StepOutcome, Option<Inputs>) {
        let mut outcome = StepOutcome {
            report: Report::starting(String::new()),
            stdout: Vec::new(),
            stderr: Vec::new(),
            error: None,
        };
        let inputs = self.attempt(step, options, &mut outcome).unwrap_or_else(|error| {
            outcome.report.finish(false);
            outcome.error = Some(error);
            None
        });
        outcome.report.label = step.label.clone();
        (outcome, inputs)
    }

    fn attempt(&self, step: &Step, options: BuildOptions, outcome: &mut StepOutcome) -> Result<Option<Inputs>> {
        for output in step.outputs.iter().map(Path::new) {
            paths::create_parent(output).cannot("create the folder of", output)?;
            // It leads to the file of another variant, which shared this step until now.
            if output.is_symlink() {
                paths::remove(output).cannot("remove", output)?;
            }
        }
        let inputs = match &step.work {
            Work::Write(text) => {
                let path = Path::new(&step.outputs[0]);
                paths::write_if_changed(path, text.as_bytes()).cannot("write", path)?;
                outcome.report.finish(true);
                Some(Inputs::default())
            }
            Work::Check(check) => {
                let inputs = check.perform(step, self.session.engine)?;
                outcome.report.finish(true);
                Some(inputs)
            }
            Work::ListStubs => {
                let inputs = crate::steps::list_stubs(step, self.session.engine)?;
                outcome.report.finish(true);
                Some(inputs)
            }
            Work::Compile(Command { program, args, cwd, .. }) => {
                let compile = Compile {
                    compiler: program.clone(),
                    args: args.clone(),
                    cwd: cwd.clone(),
                    project: Some(cwd.clone()),
                    has_unique_output: true,
                    verify: options.verify,
                    ..Compile::default()
                };
                let object = Path::new(&step.outputs[0]);
                paths::remove(object).cannot("remove", object)?;
                let compiled = cubinet_compiler::compile(self.session.engine, &compile).cannot("run", program)?;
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
                let linked = link::perform(self.session.engine, step, command, options);
                outcome.conclude("link", linked.cannot("run", &command.program)?)
            }
            Work::Generate(command, folder) => {
                let generated = generator::perform(self.session.engine, step, command, folder.as_ref(), options);
                outcome.conclude("generate", generated.cannot("run", &command.program)?)
            }
        };
        if !outcome.report.failed {
            make_links(step)?;
        } else if matches!(step.work, Work::Link(_)) {
            outcome.error = explain_overflow(&outcome.stderr, &step.inputs);
        }
        Ok(inputs)
    }
}

//! The commands' work for a project that CMake builds.

use crate::args::BuildFlags;
use crate::launcher::REPORTS_VARIABLE;
use crate::progress::command_line;
use crate::project::Context;
use crate::ui;
use cubinet_base::{IoContext, Result, paths};
use cubinet_exec::{Command, process};
use cubinet_plan::cmake::CmakeProject;
use cubinet_plan::{LastBuild, StepReport};
use std::time::Instant;

pub struct CmakeBuild<'a> {
    context: &'a Context,
    flags: &'a BuildFlags,
    project: CmakeProject<'a>,
}

impl<'a> CmakeBuild<'a> {
    /// With the words for CMake that `build` was last given.
    pub fn new(context: &'a Context, flags: &'a BuildFlags) -> Result<Self> {
        Self::with_args(context, flags, &cubinet_plan::cmake::last_args(&context.layout))
    }

    pub fn with_args(context: &'a Context, flags: &'a BuildFlags, tool_args: &[String]) -> Result<Self> {
        let launcher = std::env::current_exe().cannot("find", "cubinet".as_ref())?;
        Ok(Self {
            context,
            flags,
            project: CmakeProject::new(
                context.session(),
                &context.project.folder,
                &context.request,
                &launcher,
                tool_args,
            )?,
        })
    }

    /// Runs a command that may start launchers. With `is_aside`, its output goes to standard error.
    fn call(&self, command: &Command, is_aside: bool) -> Result<i32> {
        if self.flags.verbose {
            ui::status("Running", command_line(&command.words()));
        }
        let mut child = command.to_std();
        child.envs(self.context.launcher_environment());
        if is_aside {
            child.stdout(std::io::stderr());
        }
        process::stop_children_on_interrupt(|| ());
        Ok(process::run(&mut child, |_| false).cannot("run", &command.program)?.status.code())
    }

    /// Runs `cmake`, or a program beside it such as `ctest`.
    pub fn call_tool(&self, name: &str, args: Vec<String>) -> Result<i32> {
        let configure = &self.project.configure;
        let command = Command { program: configure.program.with_file_name(name), args, ..configure.clone() };
        self.call(&command, false).map(|code| i32::from(code != 0))
    }

    pub fn build(&self, targets: &[String], json: bool) -> Result<i32> {
        let (context, project, flags) = (self.context, &self.project, self.flags);
        if flags.dry_run && !project.is_configured() {
            ui::print(command_line(&project.configure.words()));
            return Ok(0);
        }
        let (_lock, started) = (context.lock()?, Instant::now());
        if context.project.folder.join(cubinet_provision::LOCK_FILE).exists() {
            context.save_lock();
        }
        if !project.is_configured() {
            ui::status("Configuring", ui::short(&context.layout.output));
            project.prepare()?;
            // CMake's own trial compiles are not worth caching.
            let mut configure = project.configure.clone();
            configure.env.push((cubinet_exec::INSIDE_VARIABLE.to_owned(), "1".to_owned()));
            if self.call(&configure, true)? != 0 {
                ui::alarm("Stopped", "CMake could not configure the project");
                return Ok(1);
            }
            project.set_configured()?;
        }
        let (mut command, reports) =
            (project.build(targets, flags.keep_going, flags.dry_run, flags.verbose), project.reports_file()?);
        command.env.push((REPORTS_VARIABLE.to_owned(), paths::text(&reports)));
        let succeeded = self.call(&command, true)? == 0;
        if flags.dry_run {
            return Ok(i32::from(!succeeded));
        }
        project.write_database()?;
        let lines = std::fs::read_to_string(&reports).cannot("read", &reports)?;
        let step = |line: &str| {
            let mut step =
                StepReport { targets: Vec::new(), after: Vec::new(), report: serde_json::from_str(line).ok()? };
            step.report.label = context.layout.short(&step.report.label);
            Some(step)
        };
        let build = LastBuild { steps: lines.lines().filter_map(step).collect() };
        context.layout.save_last_build(&build)?;
        context.conclude(&build, succeeded, context.request.profile.name(), started, flags)?;
        if json {
            ui::print_json(&serde_json::json!({ "success": succeeded, "steps": build.steps }));
        }
        Ok(i32::from(!succeeded))
    }
}

//! The commands' work for a project that CMake builds.

use crate::args::BuildFlags;
use crate::hosting::{Hosting, launcher};
use crate::progress::command_line;
use crate::project::Context;
use crate::ui;
use cubinet_base::{Digest, Result, paths};
use cubinet_engine::Command;
use cubinet_external::cmake::CmakeProject;
use cubinet_external::foreign::{BuiltWith, Mark};
use cubinet_project::{Activity, Made};
use cubinet_toolchain::Runner;

pub struct CmakeBuild<'a> {
    context: &'a Context,
    flags: &'a BuildFlags,
    project: CmakeProject<'a>,
    tool_args: Vec<String>,
}

impl<'a> CmakeBuild<'a> {
    /// With the words for CMake that `build` was last given.
    pub fn new(context: &'a Context, flags: &'a BuildFlags) -> Result<Self> {
        Self::with_args(context, flags, &cubinet_external::cmake::last_args(&context.layout))
    }

    pub fn with_args(context: &'a Context, flags: &'a BuildFlags, tool_args: &[String]) -> Result<Self> {
        let project =
            CmakeProject::new(context.session(), &context.project.folder, &context.request, &launcher()?, tool_args)?;
        Ok(Self { context, flags, project, tool_args: tool_args.to_vec() })
    }

    pub fn runner(&self) -> Result<Runner> {
        self.project.setup.runner(self.context.session())
    }

    /// Runs `cmake`, or a program beside it such as `ctest`.
    pub fn call_tool(&self, name: &str, args: Vec<String>) -> Result<i32> {
        let configure = &self.project.configure;
        let command = Command { program: configure.program.with_file_name(name), args, ..configure.clone() };
        let made = Made::open(&self.context.layout.output)?;
        let since = made.begin_tool();
        let code = Hosting::new(self.context, self.flags)?.call(&self.project.setup, &command, false)?;
        // What a test writes is the user's.
        made.end_tool(since, |name, _| name.starts_with("Testing/") || name.starts_with("install_manifest"));
        Ok(i32::from(code != 0))
    }

    pub fn build(&self, targets: &[String], json: bool) -> Result<i32> {
        let (context, project, flags) = (self.context, &self.project, self.flags);
        if flags.dry_run && !project.is_configured() {
            ui::print(command_line(&project.configure.words()));
            return Ok(0);
        }
        context.lock(&context.layout, &self.tool_args)?;
        let made = Made::open(&context.layout.output)?;
        // They may have had other architectures or flags, of which CMake knows nothing.
        if made.was_built_by_others() && project.setup.toolkit_version().is_some() {
            Mark::of_build(&context.layout, Digest::of("another's settings")).set()?;
        }
        let since = made.begin_tool();
        let code = self.build_locked(targets, json);
        made.end_build(since, matches!(code, Ok(0)));
        context.set_activity(Activity::Using);
        code
    }

    fn build_locked(&self, targets: &[String], json: bool) -> Result<i32> {
        let (context, flags) = (self.context, self.flags);
        let mut hosting = Hosting::new(context, flags)?;
        let mut succeeded = self.attempt(&mut hosting, targets)?;
        if flags.dry_run {
            return Ok(i32::from(!succeeded));
        }
        let mut retried: Option<Self> = None;
        while !succeeded && hosting.learn(&[paths::text(&context.project.folder)]) {
            let next = Self::with_args(context, flags, &self.tool_args)?;
            if !hosting.tries_again(&retried.as_ref().unwrap_or(self).project.setup, &next.project.setup) {
                break;
            }
            succeeded = retried.insert(next).attempt(&mut hosting, targets)?;
        }
        let (setup, code) = (&retried.as_ref().unwrap_or(self).project.setup, i32::from(!succeeded));
        let (build, code) = hosting.conclude(setup, context.request.profile.name(), code, json)?;
        context.layout.save_last_build(&build)?;
        Ok(code)
    }

    fn attempt(&self, hosting: &mut Hosting, targets: &[String]) -> Result<bool> {
        let (context, project, flags) = (self.context, &self.project, self.flags);
        let was_configured = context.layout.output.join("CMakeFiles").exists();
        if !project.is_configured() {
            ui::status("Configuring", ui::short(&context.layout.output));
            project.prepare()?;
            if hosting.call(&project.setup, &project.configure, true)? != 0 {
                ui::alarm("Failed", "CMake could not configure the project");
                return Ok(false);
            }
            project.set_configured()?;
        }
        // CMake does not see the architectures that the launcher adds, nor a search path in the environment.
        let mark = Mark::of_build(&context.layout, project.settings());
        if !flags.dry_run && mark.begin()? != BuiltWith::Same {
            let clean = project.build(&["clean".to_owned()], false, false, false);
            if was_configured && project.keeping_sources(|| hosting.call(&project.setup, &clean, true))?? != 0 {
                return Ok(false);
            }
            mark.set()?;
        }
        let command = project.build(targets, flags.keep_going, flags.dry_run, flags.verbose);
        let succeeded = hosting.call(&project.setup, &command, true)? == 0;
        if !flags.dry_run {
            project.write_database()?;
        }
        Ok(succeeded)
    }
}

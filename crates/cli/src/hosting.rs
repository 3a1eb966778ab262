//! Runs another tool's commands, and gathers what the launchers within them tell.

use crate::args::BuildFlags;
use crate::launcher::PROJECT_VARIABLE;
use crate::progress::command_line;
use crate::project::Context;
use crate::summary::Summary;
use crate::ui;
use cubinet_base::{Diagnostic, Digest, IoContext, Result, paths, temporary};
use cubinet_compiler::rewrite::Yielding;
use cubinet_engine::{Command, process};
use cubinet_external::foreign::launcher_config::{LauncherConfig, Note};
use cubinet_external::foreign::{self, BuildSettings, BuiltWheels, ForeignCommand, Needs, Outdated, Setup};
use cubinet_project::{LastBuild, StepReport};
use cubinet_store::Scratch;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

type Variables = Vec<(String, String)>;

pub fn launcher() -> Result<PathBuf> {
    std::env::current_exe().cannot("find", "cubinet".as_ref())
}

pub struct Hosting<'a> {
    context: &'a Context,
    flags: &'a BuildFlags,
    started: Instant,
    steps: Vec<StepReport>,
    /// What the last command has shown a need for.
    needs: Needs,
    /// The versions of torch that installers put in their own environments.
    torches: BTreeSet<String>,
    packages: BTreeSet<String>,
    loaded: BTreeSet<PathBuf>,
    written: BTreeSet<PathBuf>,
    /// Stands for the options of `build`. Under `exec` they are the command's own business.
    pub options: Option<Digest>,
}

impl<'a> Hosting<'a> {
    pub fn new(context: &'a Context, flags: &'a BuildFlags) -> Result<Self> {
        if context.project.folder.join(cubinet_fetch::LOCK_FILE).exists() && !flags.dry_run {
            context.save_lock();
        }
        let (torches, packages, loaded, written) = Default::default();
        Ok(Self {
            context,
            flags,
            started: Instant::now(),
            steps: Vec::new(),
            needs: Needs::default(),
            torches,
            packages,
            loaded,
            written,
            options: None,
        })
    }

    /// Not in the cache, which may be emptied while the command runs.
    fn scratch(&self) -> Result<Scratch> {
        temporary::folder().or_else(|error| self.context.engine.store.scratch().map_err(|_| error))
    }

    /// Runs a command that may start launchers. With `is_aside`, its output goes to standard error.
    pub fn call(&mut self, setup: &Setup, command: &Command, is_aside: bool) -> Result<i32> {
        if self.flags.verbose {
            ui::status("Running", command_line(&command.words()));
        }
        let (context, scratch) = (self.context, self.scratch()?);
        let mut asked = context.asked.clone();
        if setup.archs.as_ref().is_some_and(|order| order.yielding != Yielding::All) {
            asked.arch.clear();
        }
        let launcher_config = LauncherConfig::new(setup, scratch.path(), &context.home.folder, asked);
        let mut child = command.to_std();
        child.envs(context.launcher_environment()).envs([launcher_config.variable()]);
        if context.project.has_build_file() {
            child.env(PROJECT_VARIABLE, &context.project.folder);
        }
        if is_aside {
            child.stdout(std::io::stderr());
        }
        let store = context.engine.store.clone();
        process::stop_children_on_interrupt(move || {
            store.abandon_scratch();
            temporary::abandon(&std::env::temp_dir());
        });
        let code = process::run(&mut child, |_| false).cannot("run", &command.program)?.status.code();
        self.needs = Needs::default();
        for note in launcher_config.notes() {
            match note {
                Note::Compiled(mut report) => {
                    report.label = context.layout.short(&report.label);
                    self.steps.push(StepReport { targets: Vec::new(), after: Vec::new(), report: *report });
                }
                Note::Writes(file) => _ = self.written.insert(file),
                Note::Unfinished(file) => foreign::mark_unfinished(&file),
                Note::Needs(needs) => self.needs.merge(needs),
                Note::Loads(library) => _ = self.loaded.insert(library),
                Note::Package { name, torch } => {
                    self.packages.extend(name);
                    self.torches.extend(torch);
                }
            }
        }
        Ok(code)
    }

    /// The variables that a user's command gets, and the folder that some of them name.
    pub fn environment(&self, setup: &Setup, command: &ForeignCommand) -> Result<(Variables, (Scratch, File))> {
        let scratch = self.scratch()?;
        let opened = File::open(scratch.path()).cannot("read", scratch.path())?;
        let mut env = [setup.environment(), setup.python_environment(command, scratch.path(), &opened)?].concat();
        // The scheduler decides how many stages run, so the tools need only keep it supplied.
        let files = self.context.engine.files_in_flight().to_string();
        let is_free = |name: &&str| self.flags.jobs.is_some() || std::env::var_os(name).is_none();
        env.extend(
            ["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"]
                .into_iter()
                .filter(is_free)
                .map(|name| (name.to_owned(), files.clone())),
        );
        Ok((env, (scratch, opened)))
    }

    /// Runs a command as the user would write it, with `more` in its environment.
    pub fn run(
        &mut self,
        setup: &Setup,
        command: &ForeignCommand,
        more: &[(String, String)],
        is_aside: bool,
    ) -> Result<i32> {
        let Context { home, project, asked, request, settings, .. } = self.context;
        let (mut env, _scratch) = self.environment(setup, command)?;
        env.extend_from_slice(more);
        for lock in foreign::release_dead_locks(&home.folder) {
            ui::status("Removed", format!("{}, which a killed build had left", lock.display()));
        }
        let wheels = BuiltWheels { home, command, identity: setup.identity() };
        for (name, removal) in wheels.stale() {
            let removed = Command { env: [env.clone(), removal.env.clone()].concat(), ..removal }.to_std().output();
            if removed.is_ok_and(|output| output.status.success()) {
                wheels.forget(&name).err().iter().for_each(ui::warn);
            } else {
                let message = format!(
                    "{} may reuse a wheel of {name} for another torch, toolkit or architecture",
                    command.name()
                );
                ui::warn(&Diagnostic::failure(message).help("run it with --no-cache-dir"));
            }
        }
        // The clock that stamps files lags a little.
        let since = SystemTime::now() - Duration::from_millis(50);
        let (program, args) = (command.words[0].clone().into(), command.words[1..].to_vec());
        let is_chosen = !asked.arch.is_empty()
            || asked.cuda.is_some()
            || request.platform.is_cross()
            || project.folder.join(cubinet_fetch::LOCK_FILE).exists();
        let build = BuildSettings { tools: setup.identity(), options: self.options };
        let doubts_unknown = is_chosen || self.options.is_some();
        let outdated = Outdated::date_back(home, &settings.cache_dir, &project.folder, command, build, doubts_unknown)?;
        let code = self.call(setup, &Command { program, args, cwd: command.cwd.clone(), env }, is_aside);
        outdated.finish(&std::mem::take(&mut self.written)).err().iter().for_each(ui::warn);
        let code = code?;
        self.packages.iter().try_for_each(|name| wheels.remember(name)).err().iter().for_each(ui::warn);
        if code == 0 {
            for wheel in foreign::clean_wheels(command, since, &home.folder)? {
                ui::status(
                    "Removed",
                    format!("run paths into Cubinet's home from {}", ui::short(&paths::tidy(&wheel))),
                );
            }
        }
        let torch = self.torches.first().or(setup.torch().map(|torch| &torch.version));
        if let Some(torch) = torch.filter(|_| code == 0 && !self.steps.is_empty()) {
            for wheel in foreign::record_torch(command, since, torch)? {
                ui::status(
                    "Recorded",
                    format!("the release of torch {torch} as a requirement of {}", ui::short(&paths::tidy(&wheel))),
                );
            }
        }
        Ok(code)
    }

    /// Keeps what the failure of the last command has shown of `subject`, and says whether that is anything.
    pub fn learn(&mut self, subject: &[String]) -> bool {
        let needs = std::mem::take(&mut self.needs);
        needs != Needs::default() && needs.learn(&self.context.home, subject).inspect_err(ui::warn).is_ok()
    }

    /// Whether `next` has something that the failed attempt lacked.
    pub fn tries_again(&mut self, failed: &Setup, next: &Setup) -> bool {
        let differs = failed.environment() != next.environment();
        if differs {
            ui::caution("Retrying", format!("with {}, which the build turned out to need", next.beyond(failed)));
            self.steps.retain(|step| !step.report.failed);
            self.torches.clear();
        }
        differs
    }

    /// Says how it went. `what` names the build. Returns the exit code too.
    pub fn conclude(self, setup: &Setup, what: &str, code: i32, json: bool) -> Result<(LastBuild, i32)> {
        let build = LastBuild { steps: self.steps };
        let mut summary = Summary::of(&build, setup, self.torches, self.context.engine.limits().memory);
        if code == 0 && !self.loaded.is_empty() {
            summary.warn_of_libraries(&self.loaded);
        }
        let refusal = summary.refusal.take();
        let code = if code == 0 && refusal.is_some() { 1 } else { code };
        summary.show(what, code, self.started.elapsed().as_secs_f64());
        self.context.note_if_nothing_verified(&build);
        refusal.iter().for_each(ui::error);
        self.context.write_timings(&build, self.flags)?;
        if json {
            let steps = &build.steps;
            ui::print_json(
                &serde_json::json!({ "success": code == 0, "exit_code": code, "summary": summary, "steps": steps }),
            );
        }
        Ok((build, code))
    }
}

/// A terminal sends its interrupt to the command too, which can then tidy up, or go on as a shell does.
pub fn leave_interrupts_to_the_command() {
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        extern "C" fn ignore(_: libc::c_int) {}
        // Installed first, as it would otherwise take the place of this handler.
        process::stop_children_on_interrupt(|| temporary::abandon(&std::env::temp_dir()));
        // SAFETY: the handler does nothing. Unlike an ignored signal, it is not passed on to the command.
        unsafe { libc::signal(libc::SIGINT, ignore as *const () as libc::sighandler_t) };
    }
}

//! What one command builds with.

use crate::reporter::Deduplicated;
use crate::settings::USED_IN_VARIABLE;
use crate::{Activity, BuildLock, Kind, Layout, Members, Project, Reporter, Settings, Workspace};
use cubinet_base::{Diagnostic, Hasher, IoContext, Result, lock, paths};
use cubinet_engine::Engine;
use cubinet_fetch::{Home, LockMode, Pins};
use cubinet_store::Store;
use cubinet_toolchain::{Request, Session};
use std::path::PathBuf;
use std::sync::Mutex;

/// `--offline` and `--locked`.
#[derive(Clone, Copy)]
pub struct Fetching {
    pub offline: bool,
    pub locked: bool,
}

pub struct Context {
    pub project: Project,
    /// The folder of the lock file: that of the project's workspace, or else its own.
    pub lock_folder: PathBuf,
    pub layout: Layout,
    pub request: Request,
    pub settings: Settings,
    pub reporter: &'static dyn Reporter,
    observer: Deduplicated,
    pub engine: Engine,
    pub home: Home,
    /// Stands in for a cache that cannot be written.
    spare_cache: Option<cubinet_store::Scratch>,
    /// Held from the start of the build to the end of the command.
    lock: Mutex<Option<BuildLock>>,
}

impl Context {
    pub fn new(
        project: Project,
        request: Request,
        mut settings: Settings,
        fetching: Fetching,
        reporter: &'static dyn Reporter,
    ) -> Result<Self> {
        if fetching.offline {
            settings.remote = None;
        } else if let Some(question) = settings.project_cache_warning() {
            reporter.warn(&question);
        }
        let mut spare_cache = None;
        let store = settings.store().or_else(|error| {
            let help = "this build keeps nothing for the next; set CUBINET_CACHE_DIR to a folder that you can write to";
            reporter.warn(&error.help(help));
            let folder = cubinet_base::temporary::folder()?;
            settings.cache_dir = spare_cache.insert(folder).path().to_owned();
            Store::open(&settings.cache_dir, settings.cache_size).cannot("use", &settings.cache_dir)
        })?;
        let (layout, lock_folder) = (Layout::of(&project.folder, &request), project.top().folder);
        let engine = settings.engine(store, reporter);
        let mut home = settings.home(fetching.offline, reporter);
        home.pins = Pins::load(&lock_folder, if fetching.locked { LockMode::Frozen } else { LockMode::Follow })?;
        let (observer, lock) = (Deduplicated::new(reporter), Mutex::default());
        Ok(Self {
            project,
            lock_folder,
            layout,
            request,
            settings,
            reporter,
            observer,
            engine,
            home,
            spare_cache,
            lock,
        })
    }

    pub fn session(&self) -> Session<'_> {
        Session { engine: &self.engine, home: &self.home, observer: &self.observer }
    }

    pub fn workspace(&self) -> Result<Workspace> {
        if let Kind::Other(tool) = self.project.kind {
            let folder = self.project.folder.display();
            let message =
                format!("this command needs a cubinet.toml or CMakeLists.txt, and {folder} is a {tool} project");
            return Err(Diagnostic::usage(message)
                .help("use `cubinet build`, or its own command, as in `cubinet exec -- make test`"));
        }
        crate::load(&self.session(), &self.project.folder, &self.request)
    }

    /// Has the tests or the benchmarks loaded too, if one of `targets` may be among them.
    pub fn want_tests_if_named(&mut self, targets: &[impl AsRef<str>]) {
        if targets.is_empty() {
            return;
        }
        let Ok(Members(manifests)) = Members::load(&self.project.folder) else { return };
        let names = || targets.iter().filter_map(|name| name.as_ref().rsplit('/').next());
        let may_have = |section| manifests.iter().any(|it| names().any(|name| it.may_have_target(section, name)));
        (self.request.wants_tests, self.request.wants_benchmarks) = (may_have("test"), may_have("bench"));
    }

    /// A project that cannot be written to still builds.
    /// Returns whether it has written the file.
    pub fn save_lock_file(&self) -> bool {
        let mut is_written = false;
        self.reporter.warn_if_failed(self.home.pins.save(&self.lock_folder).map(|written| is_written = written));
        is_written
    }

    /// Keeps other commands out of the folder until this one ends. `tool_args` count among its options.
    pub fn lock(&self, layout: &Layout, tool_args: &[String]) -> Result<()> {
        let mut held = lock(&self.lock);
        if let Some(held) = held.as_mut().filter(|held| held.folder() == layout.output) {
            held.set(Activity::Building);
            return Ok(());
        }
        *held = None;
        let Request { arch, cuda, options, line_info, .. } = &self.request;
        let options =
            Hasher::new("options").field(format!("{arch:?} {cuda:?} {options:?} {line_info}")).list(tool_args).finish();
        *held = Some(layout.lock(options, &|holder| self.reporter.waiting(&layout.output, holder))?);
        self.engine.store.sweep_scratch();
        Ok(())
    }

    /// Tells those who find the folder locked what this command does there now.
    pub fn set_activity(&self, activity: Activity) {
        lock(&self.lock).iter_mut().for_each(|held| held.set(activity));
    }

    /// Ends all but the lock.
    pub fn into_lock(self) -> Option<BuildLock> {
        lock(&self.lock).take()
    }

    /// The variables by which launchers that another tool starts take this command's settings.
    pub fn launcher_environment(&self) -> Vec<(String, String)> {
        let mut variables = vec![("CUBINET_JOBS", self.engine.limits().jobs.to_string())];
        variables.extend(self.settings.memory.map(|bytes| ("CUBINET_MEMORY", bytes.to_string())));
        variables.extend(self.engine.used_in.as_ref().map(|folder| (USED_IN_VARIABLE, paths::text(folder))));
        variables.extend(self.spare_cache.as_ref().map(|folder| ("CUBINET_CACHE_DIR", paths::text(folder.path()))));
        if self.settings.remote.is_none() {
            // Launchers then use no server, whatever the config file says.
            variables.extend(["CUBINET_REMOTE_CACHE", "CUBINET_REMOTE_EXECUTOR"].map(|name| (name, "off".to_owned())));
        }
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

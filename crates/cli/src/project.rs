//! Finds the project that a command is about, and sets up what building it takes.

use crate::args::{BuildFlags, Choices};
use crate::progress::Progress;
use crate::settings::Settings;
use crate::ui;
use cubinet_base::{Diagnostic, Hasher, IoContext, Result, TargetPlatform, arch, lock, paths};
use cubinet_engine::Engine;
use cubinet_external::cmake;
use cubinet_external::foreign::Tool;
use cubinet_external::foreign::launcher_config::{Asked, LauncherConfig};
use cubinet_fetch::{Home, LockMode, Pins};
use cubinet_project::{Activity, BuildLock, Layout};
use cubinet_store::Store;
use cubinet_toolchain::{Request, Session};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Manifest,
    Cmake,
    Other(Tool),
}

pub struct Project {
    pub folder: PathBuf,
    pub kind: Kind,
}

impl Project {
    /// The nearest manifest at or above the working folder; else the nearest top of a CMake project; else the nearest
    /// folder with another tool's build file.
    pub fn find() -> Result<Self> {
        let here = std::env::current_dir().cannot("find", ".".as_ref())?;
        let declares_project = |folder: &&Path| {
            let text = std::fs::read(folder.join(cmake::FILE_NAME)).unwrap_or_default();
            String::from_utf8_lossy(&text).to_lowercase().contains("cmake_minimum_required")
        };
        let manifest = here.ancestors().find(|folder| folder.join(cubinet_manifest::FILE_NAME).is_file());
        let cmake =
            || here.ancestors().find(declares_project).or(here.join(cmake::FILE_NAME).is_file().then_some(&here));
        let other = || here.ancestors().find_map(|folder| Some((folder, Kind::Other(Tool::of(folder)?))));
        let (folder, kind) = match manifest {
            Some(folder) if folder == here || !declares_project(&here.as_path()) => (folder, Kind::Manifest),
            _ => cmake().map(|folder| (folder, Kind::Cmake)).or_else(other).ok_or_else(|| {
                Diagnostic::usage(format!(
                    "there is no cubinet.toml or CMakeLists.txt in {} or above it, nor a pyproject.toml with a build back end, \
                     setup.py, meson.build or Makefile",
                    here.display()
                ))
                .help("go to a project's folder, or make one with `cubinet new NAME`")
            })?,
        };
        if folder.to_str().is_none() {
            return Err(
                Diagnostic::usage(format!("the name of {} is not UTF-8", folder.display())).help("rename the folder")
            );
        }
        Ok(Self { folder: folder.to_owned(), kind })
    }

    /// The project that another tool is told to build.
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), kind: Tool::of(folder).map_or(Kind::Cmake, Kind::Other) }
    }

    /// False for the folder that a command outside any project runs in.
    pub fn has_build_file(&self) -> bool {
        self.kind != Kind::Cmake || self.folder.join(cmake::FILE_NAME).is_file()
    }
}

pub fn say_waiting(folder: &Path, holder: &str) {
    ui::status("Waiting", format!("for another build in {}{holder}", ui::short(folder)));
}

/// What one command builds with.
pub struct Context {
    pub project: Project,
    pub layout: Layout,
    pub request: Request,
    pub settings: Settings,
    pub progress: Progress,
    pub engine: Engine,
    pub home: Home,
    /// Stands in for a cache that cannot be written.
    spare_cache: Option<cubinet_store::Scratch>,
    pub asked: Asked,
    /// Held from the start of the build to the end of the command.
    lock: Mutex<Option<BuildLock>>,
}

impl Context {
    pub fn for_build(flags: &BuildFlags) -> Result<Self> {
        Self::for_build_of(Project::find, flags)
    }

    pub fn for_build_of(project: impl FnOnce() -> Result<Project>, flags: &BuildFlags) -> Result<Self> {
        if flags.choices.platform.contains(&TargetPlatform::Windows) && !flags.dry_run {
            return Err(Diagnostic::usage("a build for Windows can be planned, but not run")
                .help("add `--dry-run`, which prints its commands"));
        }
        let settings = Settings::load()?;
        let settings =
            Settings { jobs: flags.jobs.or(settings.jobs), memory: flags.memory.or(settings.memory), ..settings };
        Self::of(project()?, &flags.choices, settings, Progress::new(flags.verbose))
    }

    pub fn new(choices: &Choices, settings: Settings, progress: Progress) -> Result<Self> {
        Self::of(Project::find()?, choices, settings, progress)
    }

    pub fn of(project: Project, choices: &Choices, mut settings: Settings, progress: Progress) -> Result<Self> {
        let option = |text: &String| {
            text.split_once('=')
                .map_or((text.clone(), "true".to_owned()), |(name, value)| (name.to_owned(), value.to_owned()))
        };
        if choices.platform.len() > 1 {
            return Err(Diagnostic::usage("a build is for one platform").help("run the command once for each"));
        }
        let outer = LauncherConfig::inherited().map(|launcher_config| launcher_config.asked).unwrap_or_default();
        let asked = Asked {
            arch: if choices.arch.is_empty() { outer.arch } else { choices.arch.clone() },
            cuda: choices.cuda.clone().or(outer.cuda),
        };
        let request = Request {
            platform: choices.platform.first().copied().unwrap_or_default(),
            profile: choices.profile,
            arch: asked.arch.iter().map(|list| arch::parse_list(list)).collect::<Result<Vec<_>>>()?.concat(),
            cuda: asked.cuda.as_deref().map(str::parse).transpose()?,
            options: choices.options.iter().map(option).collect(),
            ..Request::default()
        };
        settings.remote.take_if(|_| choices.offline);
        let mut spare_cache = None;
        let store = settings.store().or_else(|error| {
            ui::warn(&error.help(
                "this build keeps nothing for the next; set CUBINET_CACHE_DIR to a folder that you can write to",
            ));
            let folder = cubinet_base::temporary::folder()?;
            settings.cache_dir = spare_cache.insert(folder).path().to_owned();
            Store::open(&settings.cache_dir, settings.cache_size).cannot("use", &settings.cache_dir)
        })?;
        let (layout, engine, mut home) = (
            Layout::new(&project.folder, request.profile).on(request.platform),
            settings.engine(store),
            settings.home(choices.offline),
        );
        home.pins = Pins::load(&project.folder, if choices.locked { LockMode::Frozen } else { LockMode::Follow })?;
        Ok(Self {
            project,
            layout,
            request,
            settings,
            progress,
            engine,
            home,
            spare_cache,
            asked,
            lock: Mutex::default(),
        })
    }

    pub fn session(&self) -> Session<'_> {
        Session { engine: &self.engine, home: &self.home, observer: &self.progress }
    }

    /// A project that cannot be written to still builds.
    pub fn save_lock(&self) {
        self.home.pins.save(&self.project.folder).err().iter().for_each(ui::warn);
    }

    /// Keeps other commands out of the folder until this one ends. `tool_args` count among its options.
    pub fn lock(&self, layout: &Layout, tool_args: &[String]) -> Result<()> {
        let mut held = lock(&self.lock);
        if let Some(held) = held.as_mut().filter(|held| held.folder() == layout.output) {
            held.set(Activity::Building);
            return Ok(());
        }
        *held = None;
        let Request { arch, cuda, options, .. } = &self.request;
        let options = Hasher::new("options").field(format!("{arch:?} {cuda:?} {options:?}")).list(tool_args).finish();
        *held = Some(layout.lock(options, &|holder| say_waiting(&layout.output, holder))?);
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
        let limits = self.engine.limits();
        let mut variables =
            vec![("CUBINET_JOBS", limits.jobs.to_string()), ("CUBINET_MEMORY", limits.memory.to_string())];
        variables.extend(self.spare_cache.as_ref().map(|folder| ("CUBINET_CACHE_DIR", paths::text(folder.path()))));
        let off = crate::remote::OFF.map(|(name, value)| (name, value.to_owned()));
        variables.extend(off.into_iter().filter(|_| self.settings.remote.is_none()));
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

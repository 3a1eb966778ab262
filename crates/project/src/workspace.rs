//! A project with those that it uses, its tools and its packages: all that is known before steps are planned.

use crate::Layout;
use crate::loader::Loader;
use crate::packages::{Finder, Package};
use crate::uses::{self, Use};
use cubinet_base::arch::Code;
use cubinet_base::{Diagnostic, Result};
use cubinet_compiler::Toolkit;
use cubinet_fetch::ToolkitPart;
use cubinet_manifest::{
    self as manifest, At, Binding, CudaChoice, Facts, Flags, Generation, Linkage, Manifest, Profile, Target,
    TargetKind, Texts,
};
use cubinet_toolchain::archs::{self, ArchChoice};
use cubinet_toolchain::env_flags::EnvFlags;
use cubinet_toolchain::tools::{self, Cuda, Host};
use cubinet_toolchain::{Request, Session};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Workspace {
    pub layout: Layout,
    /// Where one graph builds the project in several ways: this one's folder in the layout's.
    pub variant: Option<String>,
    /// In the first of these variants: the tools of them all.
    pub summary: Option<String>,
    pub profile: Profile,
    pub cuda: Option<Cuda>,
    pub host: Host,
    pub env_flags: EnvFlags,
    /// The flags that follow the compiler in `CC`, and in `CXX`.
    pub flags_in_cc: Vec<String>,
    pub flags_in_cxx: Vec<String>,
    /// Each after those that it uses, so the user's own is the last.
    pub projects: Vec<Project>,
    pub packages: Vec<Package>,
    pub generators: Vec<Generator>,
    pub units: Vec<Unit>,
    /// The Python, and the command that runs Cython, if anything needs them.
    pub python: Option<crate::packages::Python>,
    pub cython: cubinet_engine::Command,
    /// The Python that generators and tests run.
    pub tool_python: Option<PathBuf>,
    /// Whether tests were left out, as GoogleTest is not installed and they are not asked for.
    pub lacks_tests: bool,
    /// In a cross build whose generators run built programs: the same project for this machine.
    pub native: Option<Box<Workspace>>,
}

pub struct Project {
    pub folder: PathBuf,
    pub about: manifest::Project,
    pub facts: Facts,
    /// What each name in `uses` stands for. It is empty for what is left out of this build.
    pub names: BTreeMap<String, Vec<Use>>,
    /// The projects that it depends on, by the names that it gives them.
    pub others: BTreeMap<String, usize>,
    /// In a cross build: this machine's copy of each dependency whose programs a generator runs.
    pub tools: BTreeMap<String, PathBuf>,
}

pub struct Generator {
    pub project: usize,
    pub name: At<String>,
    pub work: Generation,
    /// The folder of its tool.
    pub tool: Option<PathBuf>,
    /// Whether a source package holds its results.
    pub ships_outputs: bool,
    /// Those of `pass-env`.
    pub variables: Vec<String>,
    /// In an unpacked source package: those results, which stand in for a run.
    pub stored: Option<PathBuf>,
}

/// A target, with its names resolved.
pub struct Unit {
    pub target: Target,
    pub project: usize,
    pub sources: Texts,
    pub(crate) private: Vec<Use>,
    pub(crate) public: Vec<Use>,
    /// Empty in a build without CUDA.
    pub codes: Vec<Code>,
}

impl Unit {
    /// The target's own, then those of its `files` blocks.
    pub fn flag_lists(&self) -> impl Iterator<Item = &Flags> {
        [&self.target.settings.flags].into_iter().chain(self.target.files.iter().map(|(_, flags)| flags))
    }

    pub fn name(&self) -> &str {
        &self.target.name.value
    }

    /// The table that it stands in.
    pub fn section(&self) -> &'static str {
        match self.target.kind {
            TargetKind::Library(_) => "lib",
            TargetKind::Program => "bin",
            TargetKind::Test(_) => "test",
            TargetKind::Extension(_) => "extension",
        }
    }

    pub fn full_name(&self) -> String {
        format!("{}.{}", self.section(), self.name())
    }

    /// Whether it is linked to be loaded into other programs.
    pub fn is_loaded(&self) -> bool {
        matches!(self.target.kind, TargetKind::Library(_) | TargetKind::Extension(_))
    }

    pub fn has_cuda_sources(&self) -> bool {
        self.sources.iter().any(|source| source.value.ends_with(".cu"))
    }

    pub fn uses(&self) -> impl DoubleEndedIterator<Item = &Use> {
        self.private.iter().chain(&self.public)
    }
}

impl Generator {
    /// Paths from its output folder.
    pub fn outputs(&self) -> &[At<String>] {
        match &self.work {
            Generation::GitVersion(header) => std::slice::from_ref(header),
            Generation::Command { outputs, .. } => outputs,
        }
    }
}

impl Workspace {
    pub fn load(session: &Session, folder: &Path, request: &Request) -> Result<Self> {
        Self::load_for(session, folder, request, false)
    }

    /// With `is_for_generators`, for the programs that a cross build runs here.
    fn load_for(session: &Session, folder: &Path, request: &Request, is_for_generators: bool) -> Result<Self> {
        let manifest = Manifest::load(folder)?;
        let options = manifest.options(&request.options)?;
        let mut facts = Facts { platform: request.platform, ..Facts::local(request.profile, options) };
        let toolchain = manifest.toolchain(&facts)?;
        let mut finder = Finder::new(*session, folder, toolchain.python.clone());
        (finder.asked_python, finder.target_python) = (request.python.clone(), request.target_python.clone());
        finder.pyproject = request.pyproject.clone();
        let choice = match request.cuda.clone().or(toolchain.cuda.as_ref().map(|choice| choice.value.clone())) {
            None if !manifest.may_need_cuda() => Some(CudaChoice::None),
            None if manifest.uses_torch() && !request.platform.is_cross() => {
                finder.torch_cuda(toolchain.cuda_optional)?
            }
            Some(CudaChoice::None)
                if request.cuda.is_some() && !toolchain.cuda_optional && manifest.may_need_cuda() =>
            {
                return Err(Diagnostic::usage("the project does not build without CUDA")
                    .help("set `cuda-optional = true` under [toolchain] once its sources allow it"));
            }
            choice => choice,
        };
        let precheck = |toolkit: &Toolkit| {
            tools::check_named_host(&toolchain, toolkit)?;
            let facts = Facts { cuda: Some(toolkit.version.clone()), ..facts.clone() };
            manifest
                .targets(&facts)?
                .0
                .iter()
                .try_for_each(|target| archs::check_list(toolkit, request, &target.settings.arch))
        };
        let (cuda, mut host) = session.tools(request, choice.as_ref(), &toolchain, folder, &precheck)?;
        let [flags_in_cc, flags_in_cxx] =
            if is_for_generators { Default::default() } else { host.follow_environment(&toolchain, folder)? };
        facts.cuda = cuda.as_ref().map(|cuda| cuda.toolkit.version.clone());
        facts.compiler = Some((host.family, host.version.clone()));
        (finder.cuda, finder.host) = (cuda.clone(), Some(host.clone()));

        let workspace = Self {
            layout: Layout::new(folder, request.profile).on(request.platform),
            variant: None,
            summary: None,
            profile: request.profile,
            cuda: cuda.clone(),
            env_flags: if host.is_msvc() { EnvFlags::default() } else { EnvFlags::for_target()? },
            flags_in_cc,
            flags_in_cxx,
            host,
            projects: Vec::new(),
            packages: Vec::new(),
            generators: Vec::new(),
            units: Vec::new(),
            python: None,
            cython: Default::default(),
            tool_python: None,
            lacks_tests: false,
            native: None,
        };
        let mut loader = Loader { session, request, finder, workspace, loading: Vec::new() };
        let root = loader.project(&manifest, facts)?;
        let Loader { mut workspace, finder, .. } = loader;
        uses::refuse_cycles(&workspace.units)?;
        if let Some(cuda) = &cuda {
            let wants_one = request.profile == Profile::Dev && !manifest.profile_sets_arch(Profile::Dev);
            let choice = ArchChoice::new(&cuda.toolkit, request, wants_one);
            let shared = manifest.shared_settings(&workspace.projects[root].facts)?.arch;
            for unit in &mut workspace.units {
                // A library of another project must run wherever its user does.
                let listed =
                    if unit.project == root || shared.is_empty() { &unit.target.settings.arch } else { &shared };
                unit.codes = choice.codes(listed)?;
            }
        }
        // Which kind a link takes is settled later, so one request for static libraries fetches them for all.
        let is_static = workspace
            .units
            .iter()
            .any(|unit| unit.target.settings.cuda_link.as_ref().is_some_and(|kind| kind.value == Linkage::Static));
        let used = workspace.units.iter().flat_map(Unit::uses).filter_map(|used| match used {
            Use::Cuda(library, kind) => Some((library.part, kind.map_or(is_static, |kind| kind == Linkage::Static))),
            _ => None,
        });
        let parts: Vec<_> = used
            .chain(finder.parts.iter().map(|part| (*part, false)))
            .filter_map(|(name, is_static)| Some((ToolkitPart::named(name)?, is_static)))
            .collect();
        workspace.cuda = cuda.map(|cuda| session.with_parts(cuda, &parts)).transpose()?;
        (workspace.python, workspace.cython, workspace.packages) = (finder.python, finder.cython, finder.packages);
        workspace.tool_python = finder.tool_python.map(|python| python.program);
        if request.platform.is_cross() && !workspace.host.is_msvc() && workspace.generators_run_built_programs() {
            let request =
                Request { platform: Default::default(), wants_tests: false, target_python: None, ..request.clone() };
            let (layout, variant) = (workspace.layout.clone(), Some("native".to_owned()));
            let env_flags = EnvFlags::for_build_machine()?;
            workspace.native =
                Some(Box::new(Self { layout, variant, env_flags, ..Self::load_for(session, folder, &request, true)? }));
        }
        Ok(workspace)
    }

    fn generators_run_built_programs(&self) -> bool {
        self.generators.iter().filter(|generator| generator.stored.is_none()).any(|generator| {
            let project = &self.projects[generator.project];
            let others = project.others.keys().filter(|name| !project.tools.contains_key(*name));
            others.map(String::as_str).chain(["bin"]).any(|owner| generator.work.runs_program_of(owner))
        })
    }

    /// The folder that holds `bin` and `lib`.
    pub fn output(&self) -> PathBuf {
        self.variant.iter().fold(self.layout.output.clone(), |output, variant| output.join(variant))
    }

    pub fn root(&self) -> usize {
        self.projects.len() - 1
    }

    /// The targets of the user's own project, by index.
    pub fn own_units(&self) -> impl Iterator<Item = (usize, &Unit)> {
        self.units.iter().enumerate().filter(|(_, unit)| unit.project == self.root())
    }

    /// The targets called `name`, or `SECTION.name`.
    pub fn named(&self, name: &str) -> Result<Vec<usize>> {
        let found: Vec<usize> = self
            .own_units()
            .filter(|(_, unit)| unit.name() == name || unit.full_name() == name)
            .map(|(index, _)| index)
            .collect();
        if found.is_empty() {
            return Err(Diagnostic::usage(format!("this build has no target `{name}`"))
                .suggest(name, self.own_units().map(|(_, unit)| unit.name())));
        }
        Ok(found)
    }

    /// Such as "CUDA 12.9.86, gcc 12.2".
    pub fn tools(&self) -> String {
        let cuda = self.cuda.as_ref().map_or("no CUDA".to_owned(), |cuda| format!("CUDA {}", cuda.toolkit.version));
        let cuda = self.summary.clone().unwrap_or(cuda);
        let platform = self.host.cross.as_ref().map(|cross| format!(", for {}", cross.platform));
        format!("{cuda}, {} {}{}", self.host.family, self.host.version, platform.unwrap_or_default())
    }

    /// What goes before a built program to run it. An emulator is installed if need be.
    pub fn runner(&self, session: &Session) -> Result<cubinet_toolchain::Runner> {
        session.runner(&self.host)
    }

    /// Those that are installed, each with its binding.
    pub fn extensions(&self) -> impl Iterator<Item = (&Unit, Binding)> {
        self.own_units().filter_map(|(_, unit)| match &unit.target.kind {
            TargetKind::Extension(binding) if unit.target.install => Some((unit, binding.value)),
            _ => None,
        })
    }
}

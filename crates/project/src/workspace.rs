//! A project with those that it uses, its tools and its packages: all that is known before steps are planned.

use crate::ids::{GeneratorId, PackageId, ProjectId, UnitId};
use crate::packages::FETCHED;
use crate::{Language, Layout, Package, Reach, Unit, Use};
use camino::Utf8Path;
use cubinet_base::installed::PACKAGES;
use cubinet_base::{Diagnostic, Result, paths, unique, variable};
use cubinet_manifest::{self as manifest, At, Binding, Facts, Generation, Linkage, Profile, TargetKind};
use cubinet_toolchain::python::Python;
use cubinet_toolchain::{Cuda, EnvFlags, Host, Runner, Session};
use index_vec::IndexVec;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Workspace {
    pub layout: Layout,
    /// Where Cubinet installs toolkits and packages.
    pub home: PathBuf,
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
    /// Each after those that it uses.
    pub projects: IndexVec<ProjectId, Project>,
    /// The project in the layout's folder, and after it the members of its `[workspace]`.
    pub members: Vec<ProjectId>,
    /// Those of the members that the command is about.
    pub selected: Vec<ProjectId>,
    /// The user's files that were read while loading, besides each project's manifest: a workspace's manifest, patches, and
    /// the sources that CMake builds or that are patched.
    pub loaded_files: Vec<PathBuf>,
    pub packages: IndexVec<PackageId, Package>,
    pub generators: IndexVec<GeneratorId, Generator>,
    pub units: IndexVec<UnitId, Unit>,
    /// The Python, and the command that runs Cython, if anything needs them.
    pub python: Option<Python>,
    pub cython: cubinet_engine::Command,
    /// Empty unless torch comes from its wheel.
    pub reach: Reach,
    /// The Python that generators and tests run.
    pub tool_python: Option<PathBuf>,
    /// Whether tests or benchmarks were left out, as they are not asked for and what they need is not installed.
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
    pub others: BTreeMap<String, ProjectId>,
    /// In a cross build: this machine's copy of each dependency whose programs a generator runs.
    pub tools: BTreeMap<String, PathBuf>,
}

pub struct Generator {
    pub project: ProjectId,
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
    /// Before any manifest is read into it.
    pub fn new(layout: Layout, home: &Path, profile: Profile, cuda: Option<Cuda>, host: Host) -> Self {
        Self { layout, home: home.to_owned(), profile, cuda, host, ..Self::default() }
    }

    pub(crate) fn generators_run_built_programs(&self) -> bool {
        self.generators.iter().filter(|generator| generator.stored.is_none()).any(|generator| {
            let project = &self.projects[generator.project];
            let others = project.others.keys().filter(|name| !project.tools.contains_key(*name));
            others.map(String::as_str).chain(["bin"]).any(|owner| generator.work.runs_program_of(owner))
        })
    }

    /// Whether it is built to be packaged, and not to be used in place.
    pub fn is_for_package(&self) -> bool {
        self.variant.is_some()
    }

    /// The folder that holds `bin` and `lib`.
    pub fn output(&self) -> PathBuf {
        self.variant.iter().fold(self.layout.output.clone(), |output, variant| output.join(variant))
    }

    /// The project in the layout's folder.
    pub fn top(&self) -> ProjectId {
        self.members[0]
    }

    /// The project that is installed or packaged: the one that is selected, or else the top.
    pub fn root(&self) -> ProjectId {
        if let [only] = self.selected[..] { only } else { self.top() }
    }

    pub fn root_project(&self) -> &Project {
        &self.projects[self.root()]
    }

    /// A path as a command in `cwd` is given it. Relative paths make results the same in every checkout.
    pub fn path_arg(&self, path: &Utf8Path, cwd: &Path) -> String {
        let below = cwd.to_str().and_then(|cwd| path.as_str().strip_prefix(cwd)?.strip_prefix('/'));
        let moves_with_cwd = || {
            let is_ours = path.starts_with(&self.layout.top)
                || self.projects.iter().any(|project| path.starts_with(&project.folder));
            let is_fetched =
                |path: &Path| FETCHED.iter().chain([&PACKAGES]).any(|kind| path.starts_with(self.home.join(kind)));
            is_ours && !is_fetched(cwd) && !is_fetched(path.as_ref())
        };
        let arg = match below {
            Some(below) => below.to_owned(),
            None if path == cwd || moves_with_cwd() => paths::text(paths::relative(cwd, path.as_ref())),
            None => path.to_string(),
        };
        if arg.is_empty() || arg.starts_with(['-', '@']) { format!("./{arg}") } else { arg }
    }

    /// The targets of the projects that the command is about.
    pub fn own_units(&self) -> impl Iterator<Item = (UnitId, &Unit)> {
        self.units.iter_enumerated().filter(|(_, unit)| self.selected.contains(&unit.project))
    }

    /// The target's name, after `MEMBER/` if it is a member's.
    pub fn qualified_name(&self, unit: &Unit) -> String {
        match unit.project == self.top() {
            true => unit.name().to_owned(),
            false => format!("{}/{}", self.projects[unit.project].about.name, unit.name()),
        }
    }

    /// The targets called `name` or `SECTION.name`, which may follow `MEMBER/`.
    pub fn named(&self, name: &str) -> Result<Vec<UnitId>> {
        let (member, plain) = name.split_once('/').map_or((None, name), |(member, plain)| (Some(member), plain));
        let is_named = |id: &UnitId| {
            let unit = &self.units[*id];
            (unit.name() == plain || unit.full_name() == plain)
                && member.is_none_or(|member| self.projects[unit.project].about.name == member)
        };
        let found: Vec<UnitId> = self.own_units().map(|(id, _)| id).filter(is_named).collect();
        if found.is_empty() {
            return Err(Diagnostic::usage(format!("this build has no target `{name}`"))
                .suggest(name, self.own_units().map(|(_, unit)| self.qualified_name(unit))));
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

    /// What goes before a built program to run it.
    pub fn runner(&self, session: &Session) -> Result<Runner> {
        let mut runner = Runner::of(session, &self.host)?;
        let lists = self.units.iter().flat_map(Unit::flag_lists);
        let named = lists.flat_map(|flags| [&flags.host, &flags.cxx, &flags.c, &flags.cuda]).flatten();
        let mut flags = named.map(|flag| &flag.value).chain(&self.env_flags.cxx).chain(&self.env_flags.link);
        // CUDA maps memory in a range that AddressSanitizer otherwise keeps unreachable, and then finds no GPU.
        if self.cuda.is_some() && flags.any(|flag| flag.contains("-fsanitize=") && flag.contains("address")) {
            let own = variable("ASAN_OPTIONS").map(|own| format!(":{own}")).unwrap_or_default();
            runner.env.push(("ASAN_OPTIONS".to_owned(), format!("protect_shadow_gap=0{own}")));
        }
        Ok(runner)
    }

    /// Those that are installed, each with its binding.
    pub fn extensions(&self) -> impl Iterator<Item = (&Unit, Binding)> {
        self.own_units().filter_map(|(_, unit)| match &unit.target.kind {
            TargetKind::Extension(binding) if unit.target.install => Some((unit, binding.value)),
            _ => None,
        })
    }

    /// Whether the library has nothing to link.
    pub fn is_header_only(&self, unit: &Unit) -> bool {
        unit.sources.is_empty()
            && self.generated_sources(unit).next().is_none()
            && unit.uses().all(|used| used.kernel().is_none())
    }

    /// The sources that the generators named by the target itself make, each with its generator.
    pub fn generated_sources<'a>(&'a self, unit: &'a Unit) -> impl Iterator<Item = (GeneratorId, &'a At<String>)> {
        let generators = unique(unit.uses().filter_map(Use::generator)).into_iter();
        let outputs = generators.flat_map(|id| self.generators[id].outputs().iter().map(move |output| (id, output)));
        outputs.filter(|(_, output)| matches!(Language::of(output), Ok(Some(_))))
    }

    /// Each kind of the project's installed libraries, and of those that their users link with.
    pub fn installed_libraries(&self) -> Vec<(UnitId, Linkage)> {
        let mut own = Vec::new();
        for (index, unit) in self.own_units().filter(|(_, unit)| unit.target.install) {
            if let TargetKind::Library(library) = &unit.target.kind {
                own.extend(library.kinds.iter().map(|kind| Use::Library(index, *kind)));
            }
        }
        self.linked(own.iter()).iter().filter_map(Use::library).collect()
    }

    /// `start` and all that their users see when compiling, nearest first.
    pub fn visible<'a>(&'a self, start: impl Iterator<Item = &'a Use>) -> Vec<Use> {
        self.reach(start.copied().collect(), |unit, _| self.is_header_only(unit))
    }

    /// `start` and all that must be linked with them, each before those that it needs.
    pub fn linked<'a>(&'a self, start: impl Iterator<Item = &'a Use>) -> Vec<Use> {
        self.reach(start.copied().collect(), |unit, kind| kind == Linkage::Static || self.is_header_only(unit))
    }

    /// `start` and all that they use in any way.
    pub fn needed<'a>(&'a self, start: impl Iterator<Item = &'a Use>) -> Vec<Use> {
        self.reach(start.copied().collect(), |_, _| true)
    }

    /// Follows public uses, and the private ones of libraries that `passes_all` accepts. Gives a topological order.
    fn reach(&self, start: Vec<Use>, passes_all: impl Fn(&Unit, Linkage) -> bool) -> Vec<Use> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<(Use, bool)> = start.into_iter().map(|used| (used, false)).collect();
        while let Some((used, is_expanded)) = stack.pop() {
            if is_expanded {
                order.push(used);
            } else if seen.insert(used) {
                stack.push((used, true));
                if let Use::Library(index, kind) = used {
                    let unit = &self.units[index];
                    let private = if passes_all(unit, kind) { &unit.private[..] } else { &[] };
                    stack.extend(private.iter().chain(&unit.public).map(|used| (*used, false)));
                }
            }
        }
        order.reverse();
        order
    }
}

//! Reads projects into a workspace, each after those that it depends on.

use crate::packages::{self, Contents, Finder, Sources};
use crate::source_packages::{SourcePackage, all_codes};
use crate::workspace::{Generator, Project};
use crate::{Members, ProjectId, Unit, Use, Workspace, stored, targets, uses};
use cubinet_base::arch::Code;
use cubinet_base::{Diagnostic, PlaceContext, Result, Version, paths};
use cubinet_manifest::{self as manifest, At, Dependency, Facts, Generation, Manifest, Options, TargetKind, Tool};
use cubinet_toolchain::Request;
use cubinet_toolchain::archs::ArchChoice;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Each project in a chain is read within the one before it, on the stack.
const LONGEST_CHAIN: usize = 200;

pub struct Loader<'a> {
    request: &'a Request,
    members: &'a Members,
    archs: Option<&'a ArchChoice<'a>>,
    finder: Finder<'a>,
    workspace: Workspace,
    /// The projects that wait for the one being read.
    loading: Vec<PathBuf>,
}

/// What has become of a dependency.
enum Resolved {
    /// What a use of it stands for.
    Found(Vec<Use>),
    Without,
    /// Only tests or benchmarks that are not asked for use it, so it has not been built.
    Deferred,
}

impl<'a> Loader<'a> {
    pub fn new(
        request: &'a Request,
        members: &'a Members,
        archs: Option<&'a ArchChoice<'a>>,
        finder: Finder<'a>,
        workspace: Workspace,
    ) -> Self {
        Self { request, members, archs, finder, workspace, loading: Vec::new() }
    }

    /// Reads every member. `facts` are those of the first.
    pub fn run(mut self, facts: Facts) -> Result<(Workspace, Finder<'a>)> {
        let mut members = vec![self.project(self.members.top(), facts.clone())?];
        for member in &self.members.0[1..] {
            members.push(self.other_project(member, &[], &facts)?);
        }
        Ok((Workspace { members, ..self.workspace }, self.finder))
    }

    fn is_member(&self, manifest: &Manifest) -> bool {
        self.members.0.iter().any(|member| member.folder == manifest.folder)
    }

    /// The sections of the manifest whose targets this command will not build.
    fn unwanted_sections(&self, manifest: &Manifest) -> Result<Vec<&'static str>> {
        let named = &self.request.members;
        let is_chosen = self.is_member(manifest) && (named.is_empty() || named.contains(&manifest.project()?.name));
        let sections = [("test", self.request.wants_tests), ("bench", self.request.wants_benchmarks)];
        Ok(sections.into_iter().filter(|(_, is_wanted)| !(is_chosen && *is_wanted)).map(|(name, _)| name).collect())
    }

    fn project(&mut self, manifest: &Manifest, mut facts: Facts) -> Result<ProjectId> {
        let (folder, about, session) = (manifest.folder.clone(), manifest.project()?, self.finder.search.session);
        facts.project_version = crate::version::for_build(session, &folder, &about)?;
        self.loading.push(folder.clone());
        self.workspace.loaded_files.push(manifest.top_folder().join(manifest::FILE_NAME));
        let (names, others, tools) = Default::default();
        let mut loaded = Project { folder, about, facts, names, others, tools };
        let (mut dependencies, unwanted) = (manifest.dependencies(&loaded.facts)?, self.unwanted_sections(manifest)?);
        // For another machine GoogleTest may have to be built, as a project that is loaded before this one's targets.
        if self.request.platform.is_cross() {
            for target in manifest.targets(&loaded.facts)?.0.iter().filter(|it| !unwanted.contains(&it.section())) {
                let Some(framework) = target.as_test().and_then(|test| test.framework.as_ref()) else { continue };
                let name = framework.with(framework.value.to_string());
                if dependencies.iter().all(|dependency| dependency.name.value != name.value) {
                    dependencies.push(Dependency::named(name));
                }
            }
        }
        let mut has_deferred = false;
        for dependency in &dependencies {
            let name = &dependency.name;
            let uses = match self.dependency(manifest, dependency, &mut loaded).at(&name.place)? {
                Resolved::Found(uses) => {
                    loaded.facts.found.insert(name.value.clone());
                    uses
                }
                Resolved::Without => Vec::new(),
                Resolved::Deferred => {
                    has_deferred = true;
                    Vec::new()
                }
            };
            loaded.names.insert(name.value.clone(), uses);
        }
        self.loading.pop();

        let project = self.workspace.projects.next_idx();
        self.add_generators(manifest, &dependencies, &mut loaded)?;
        let (mut targets, absent) = manifest.targets(&loaded.facts)?;
        if !self.is_member(manifest) {
            // Of another project, only libraries are built, the kernels in them, and programs that its generators may run.
            targets.retain(|target| !matches!(target.kind, TargetKind::Test(_) | TargetKind::Extension(_)));
        } else if has_deferred {
            targets.retain(|target| !unwanted.contains(&target.section()));
            self.workspace.lacks_tests = true;
        }
        for name in absent {
            loaded.names.entry(name.value).or_default();
        }
        self.workspace.projects.push(loaded);
        targets::add(&mut self.workspace, &mut self.finder, targets, &unwanted)?;
        Ok(project)
    }

    /// For the project that is added next.
    fn add_generators(&mut self, manifest: &Manifest, dependencies: &[Dependency], loaded: &mut Project) -> Result<()> {
        let (project, Project { facts, names, tools, .. }) = (self.workspace.projects.next_idx(), loaded);
        for generator in manifest.generators(facts)? {
            let index = self.workspace.generators.next_idx();
            let uses = if generator.work.is_some() { vec![Use::Generator(index)] } else { Vec::new() };
            names.insert(format!("generate.{}", generator.name.value), uses);
            let Some(work) = generator.work else { continue };
            let ships_outputs = generator.ships_outputs || matches!(work, Generation::GitVersion(_));
            let stored =
                if ships_outputs { stored::results(&manifest.folder, &generator.name.value, &work) } else { None };
            for dependency in dependencies.iter().filter(|dependency| work.runs_program_of(&dependency.name.value)) {
                let found = self.finder.for_this_machine(dependency).at(&generator.name.place)?;
                tools.extend(found.map(|folder| (dependency.name.value.clone(), folder)));
            }
            let mut tool = None;
            if let (Generation::Command { run, tool: source, .. }, None) = (&work, &stored) {
                self.finder.pythons.prepare_command(run)?;
                tool = source.as_ref().map(|source| self.tool(source)).transpose()?;
            }
            let manifest::Generator { name, variables, .. } = generator;
            self.workspace.generators.push(Generator { project, name, work, tool, ships_outputs, variables, stored });
        }
        Ok(())
    }

    fn tool(&self, source: &At<Tool>) -> Result<PathBuf> {
        let home = self.finder.search.session.home;
        let folder = match &source.value {
            Tool::Git(git) => home.checkout(&git.url, &git.revision),
            Tool::Conda(specs) => home.packages().install(specs[0].split([' ', '=']).next().unwrap_or_default(), specs),
        };
        folder.at(&source.place)
    }

    /// `user` is the project of `manifest`, as far as it is read.
    fn dependency(&mut self, manifest: &Manifest, dependency: &Dependency, user: &mut Project) -> Result<Resolved> {
        if !dependency.is_wanted {
            return Ok(Resolved::Without);
        }
        let sources = match Sources::of(self.finder.search.session, &user.folder, dependency)? {
            Some(sources) => Some(sources),
            None => self.finder.sources_of(dependency)?.map(|folder| Sources { top: folder.clone(), folder }),
        };
        self.note_files(dependency, sources.as_ref(), &user.folder);
        let mut names = dependency.uses.clone();
        if sources.is_some() {
            names.extend(
                packages::usual_uses(&dependency.name.value).iter().map(|name| dependency.name.with(name.to_string())),
            );
        }
        let needed = uses::resolve(&names, &user.names, &mut self.finder).map_err(|error| {
            error.help("a dependency uses `cuda.NAME`, and dependencies that are declared before it")
        })?;
        let package = match sources {
            None => self.finder.dependency(dependency)?,
            Some(sources) => {
                let contents = sources.contents(dependency);
                if matches!(contents, Contents::Project) {
                    let other = Manifest::load(&sources.folder)?;
                    let libraries = self.libraries_of(&other, dependency, user)?;
                    return Ok(Resolved::Found([libraries, needed].concat()));
                }
                let package = SourcePackage { dependency, sources, uses: &needed, manifest, facts: &user.facts };
                if matches!(contents, Contents::Cmake) {
                    let may_wait =
                        manifest.is_named_only_in(&dependency.name.value, &self.unwanted_sections(manifest)?);
                    let codes = self.codes_for_dependencies(manifest, &user.facts)?;
                    match package.built(&mut self.finder, &self.workspace, codes, may_wait)? {
                        None if may_wait => return Ok(Resolved::Deferred),
                        built => built,
                    }
                } else {
                    package.as_it_is(&mut self.finder)?
                }
            }
        };
        Ok(package.map_or(Resolved::Without, |id| Resolved::Found([vec![Use::Package(id)], needed].concat())))
    }

    /// Those of the user's that no step reads, as the dependency is made from a copy.
    fn note_files(&mut self, dependency: &Dependency, sources: Option<&Sources>, base: &Path) {
        let Workspace { loaded_files, home, .. } = &mut self.workspace;
        loaded_files.extend(dependency.patches.iter().map(|patch| paths::tidy(&base.join(&patch.value))));
        let is_built = sources.is_some_and(|sources| matches!(sources.contents(dependency), Contents::Cmake));
        if let Some(path) = &dependency.path
            && !dependency.is_fetched()
            && (is_built || !dependency.patches.is_empty())
        {
            loaded_files.extend(cubinet_fetch::source_files(&paths::tidy(&base.join(&path.value)), home));
        }
    }

    /// A dependency must run wherever its users do. All members have one list, so that they share one build of it.
    fn codes_for_dependencies(&self, manifest: &Manifest, facts: &Facts) -> Result<Vec<Code>> {
        let Some(archs) = self.archs else { return Ok(Vec::new()) };
        let mut users = Vec::new();
        for member in &self.members.0 {
            users.push((member, Facts { options: self.options_of(member, &[])?, ..facts.clone() }));
        }
        if !self.is_member(manifest) && users[0].0.shared_settings(&users[0].1)?.arch.is_empty() {
            users.push((manifest, facts.clone()));
        }
        all_codes(archs, &users)
    }

    /// What a use of the project stands for. It also gives `user` the names `DEPENDENCY.LIBRARY`.
    fn libraries_of(&mut self, other: &Manifest, dependency: &Dependency, user: &mut Project) -> Result<Vec<Use>> {
        let (name, Project { facts, names, others, .. }) = (&dependency.name.value, user);
        let index = self.other_project(other, &dependency.options, facts)?;
        others.insert(name.clone(), index);
        for unit in self.workspace.units.iter_mut().filter(|unit| unit.project == index) {
            if let TargetKind::Library(library) = &mut unit.target.kind {
                library.whole_archive |= dependency.whole_archive;
            }
        }
        let project = &self.workspace.projects[index];
        let version = &project.facts.project_version;
        if let Some(range) = &dependency.version
            && !Version::leading(version).is_some_and(|version| range.contains(&version))
        {
            return Err(Diagnostic::usage(format!("`{name}` is version {version}, not {range}"))
                .help("change `version`, or point to another copy"));
        }
        let is_its_library =
            |uses: &[Use]| matches!(uses, [Use::Library(unit, _)] if self.workspace.units[*unit].project == index);
        let libraries: BTreeMap<&String, &Vec<Use>> =
            project.names.iter().filter(|(_, uses)| is_its_library(uses)).collect();
        names.extend(libraries.iter().map(|(library, uses)| (format!("{name}.{library}"), (*uses).clone())));
        let all =
            self.workspace.units.iter().filter(|unit| unit.project == index && unit.section() == "lib").map(Unit::name);
        let chosen: Vec<&str> = if libraries.contains_key(name) { vec![name] } else { all.collect() };
        let with_kind = |kind: &str| -> Vec<Use> {
            let of = |library: &&str| {
                libraries.get(&format!("{library}{kind}")).or(libraries.get(&library.to_string())).copied()
            };
            chosen.iter().filter_map(of).flatten().copied().collect()
        };
        names.extend([".static", ".shared"].map(|kind| (format!("{name}{kind}"), with_kind(kind))));
        Ok(with_kind(&dependency.link.map_or(String::new(), |kind| format!(".{kind}"))))
    }

    /// `given` are those that its user sets. The command line's reach every project of the same workspace that has them.
    fn options_of(&self, manifest: &Manifest, given: &[(String, String)]) -> Result<Options> {
        let is_of_workspace = manifest.top_folder() == self.members.top().top_folder();
        let asked = self.request.options.iter().filter(|(name, _)| is_of_workspace && manifest.has_option(name));
        manifest.options(&Vec::from_iter(given.iter().chain(asked).cloned()))
    }

    fn other_project(&mut self, manifest: &Manifest, given: &[(String, String)], facts: &Facts) -> Result<ProjectId> {
        let folder = &manifest.folder;
        if self.loading.contains(folder) {
            let cause = format!("the project in {} depends on itself through this", folder.display());
            return Err(Diagnostic::usage(cause).help("move what both need into a third project"));
        }
        if self.loading.len() >= LONGEST_CHAIN {
            let cause = format!("more than {LONGEST_CHAIN} projects depend on each other in a chain");
            return Err(Diagnostic::usage(cause)
                .help("make some of them libraries of one project, which may be chained at any length"));
        }
        let options = self.options_of(manifest, given)?;
        match self.workspace.projects.position(|project| project.folder == *folder) {
            Some(known) if self.workspace.projects[known].facts.options == options => Ok(known),
            Some(_) => {
                let cause = format!("the project in {} is used twice, with different options", folder.display());
                Err(Diagnostic::usage(cause).help(match self.is_member(manifest) {
                    true => "a member is built once, with its defaults and `-D`; set the option there",
                    false => "give it the same `options` everywhere",
                }))
            }
            None => self.project(manifest, Facts { options, found: Default::default(), ..facts.clone() }),
        }
    }
}

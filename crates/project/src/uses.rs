//! What a target uses: resolving the names, and following them to what it compiles and links with.

use crate::language::Language;
use crate::loader::Loader;
use crate::packages::{CudaLibrary, Finder};
use crate::workspace::{Unit, Workspace};
use cubinet_base::{Result, unique};
use cubinet_manifest::{At, Linkage, Target, TargetKind, find_sources};
use std::collections::HashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Library(usize, Linkage),
    Package(usize),
    /// With its kind, if the name gives one.
    Cuda(&'static CudaLibrary, Option<Linkage>),
    Generator(usize),
}

pub fn kind_suffix(kind: Linkage) -> &'static str {
    if kind == Linkage::Static { ".static" } else { ".shared" }
}

fn cuda_use(name: &str) -> Option<Use> {
    let name = name.strip_prefix("cuda.")?;
    let with_kind = |kind| Some((name.strip_suffix(kind_suffix(kind))?, Some(kind)));
    let (name, kind) = with_kind(Linkage::Static).or_else(|| with_kind(Linkage::Shared)).unwrap_or((name, None));
    Some(Use::Cuda(CudaLibrary::named(name)?, kind))
}

impl Loader<'_> {
    pub(crate) fn add_units(&mut self, project: usize, mut targets: Vec<Target>) -> Result<()> {
        // Until tests are asked for, GoogleTest is not installed for them.
        let needs_gtest = |target: &Target| matches!(&target.kind, TargetKind::Test(test) if test.gtest.is_some());
        let is_declared = self.workspace.projects[project].names.contains_key("gtest");
        if !self.request.wants_tests && !is_declared && targets.iter().any(needs_gtest) && !self.finder.has_gtest() {
            targets.retain(|target| !needs_gtest(target));
            self.workspace.lacks_tests = true;
        }
        let names = &mut self.workspace.projects[project].names;
        for (index, target) in (self.workspace.units.len()..).zip(&targets) {
            let TargetKind::Library(library) = &target.kind else { continue };
            let spellings = library
                .kinds
                .iter()
                .take(1)
                .map(|kind| ("", *kind))
                .chain(library.kinds.iter().map(|kind| (kind_suffix(*kind), *kind)));
            for (suffix, kind) in spellings {
                let old = names.insert(format!("{}{suffix}", target.name.value), vec![Use::Library(index, kind)]);
                if suffix.is_empty() && old.is_some_and(|uses| !uses.is_empty()) {
                    return Err(target
                        .name
                        .error(format!("`{}` names both a library and a dependency", target.name.value))
                        .help("rename one of them"));
                }
            }
        }
        for target in targets {
            let sources = find_sources(&self.workspace.projects[project].folder, &target.settings.sources)?;
            let sources = sources
                .into_iter()
                .filter_map(|source| Language::of(&source).map(|language| language.map(|_| source)).transpose());
            let mut unit = Unit {
                project,
                sources: sources.collect::<Result<_>>()?,
                private: self.resolve(project, &target.settings.uses)?,
                public: self.resolve(project, &target.settings.public_uses)?,
                codes: Vec::new(),
                target,
            };
            match &unit.target.kind {
                TargetKind::Test(test) => {
                    self.finder
                        .prepare_command(&test.run)
                        .or_else(|error| if self.request.wants_tests { Err(error) } else { Ok(()) })?;
                    let gtest = test.gtest.as_ref().map(|at| at.with("gtest".to_owned()));
                    unit.private.extend(self.resolve(project, gtest.as_slice())?);
                }
                TargetKind::Extension(binding) => {
                    unit.private.extend(self.finder.binding(binding)?.into_iter().map(Use::Package))
                }
                _ => {}
            }
            let generated = self.workspace.generated_sources(&unit).map(|(_, source)| source);
            if let Some(source) = unit.sources.iter().chain(generated).find(|source| source.value.ends_with(".pyx")) {
                self.finder.prepare_cython().map_err(|error| error.at(&source.place))?;
            }
            // A library that `[build]` gives to every target is not given to itself.
            let index = self.workspace.units.len();
            unit.private.retain(|used| !matches!(used, Use::Library(library, _) if *library == index));
            self.workspace.units.push(unit);
        }
        Ok(())
    }

    fn resolve(&mut self, project: usize, names: &[At<String>]) -> Result<Vec<Use>> {
        let (known, mut uses) = (&self.workspace.projects[project].names, Vec::new());
        for name in names {
            let within_absent = || {
                name.value
                    .match_indices('.')
                    .find_map(|(end, _)| known.get(&name.value[..end]).filter(|uses| uses.is_empty()))
            };
            if let Some(found) = known.get(&name.value).or_else(within_absent) {
                uses.extend(found);
            } else if let Some(library) = cuda_use(&name.value) {
                uses.extend(self.workspace.cuda.is_some().then_some(library));
            } else if Finder::BUILT_IN.contains(&name.value.as_str()) {
                uses.push(Use::Package(self.finder.built_in(name)?));
            } else {
                let built_in =
                    CudaLibrary::names().map(|name| format!("cuda.{name}")).chain(Finder::BUILT_IN.map(str::to_owned));
                let choices: Vec<String> = known.keys().cloned().chain(built_in).collect();
                let help = match cubinet_base::nearest(&name.value, &choices) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None if name.value.starts_with("cuda.") => {
                        format!("CUDA's libraries are: {}", CudaLibrary::names().collect::<Vec<_>>().join(", "))
                    }
                    None => format!("add [lib.{0}], or `{0} = \"*\"` under [dependencies]", name.value),
                };
                return Err(name
                    .error(format!("no library, dependency or generator is named `{}`", name.value))
                    .help(help));
            }
        }
        Ok(uses)
    }
}

pub fn refuse_cycles(units: &[Unit]) -> Result<()> {
    let libraries = |unit: &Unit| {
        unit.uses().filter_map(|used| if let Use::Library(index, _) = used { Some(*index) } else { None }).collect()
    };
    let needs: Vec<Vec<usize>> = units.iter().map(libraries).collect();
    let Err(waiting) = cubinet_engine::graph::Graph::new(needs.iter().map(Vec::as_slice)) else { return Ok(()) };
    let (first, next) = (&units[waiting[0]], units[waiting[1 % waiting.len()]].name());
    let names: Vec<&str> = waiting.iter().map(|index| units[*index].name()).chain([first.name()]).collect();
    let mut written = first.target.settings.uses.iter().chain(&first.target.settings.public_uses);
    let place = written.find(|name| name.value.starts_with(next)).unwrap_or(&first.target.name);
    Err(place
        .error(format!("libraries use each other in a cycle: {}", names.join(" → ")))
        .help("move what they share into another library, or make them one"))
}

impl Workspace {
    /// Whether the library has nothing to link.
    pub fn is_header_only(&self, unit: &Unit) -> bool {
        unit.sources.is_empty() && self.generated_sources(unit).next().is_none()
    }

    /// The sources that the generators named by the target itself make, each with its generator.
    pub fn generated_sources<'a>(&'a self, unit: &'a Unit) -> impl Iterator<Item = (usize, &'a At<String>)> {
        let generators =
            unit.uses().filter_map(|used| if let Use::Generator(index) = used { Some(*index) } else { None });
        let outputs = unique(generators)
            .into_iter()
            .flat_map(|index| self.generators[index].outputs().iter().map(move |output| (index, output)));
        outputs.filter(|(_, output)| matches!(Language::of(output), Ok(Some(_))))
    }

    /// Each kind of the project's installed libraries, and of those that their users link with.
    pub fn installed_libraries(&self) -> Vec<(usize, Linkage)> {
        let mut own = Vec::new();
        for (index, unit) in self.own_units().filter(|(_, unit)| unit.target.install) {
            if let TargetKind::Library(library) = &unit.target.kind {
                own.extend(library.kinds.iter().map(|kind| Use::Library(index, *kind)));
            }
        }
        let library = |used| if let Use::Library(index, kind) = used { Some((index, kind)) } else { None };
        self.linked(own.iter()).into_iter().filter_map(library).collect()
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

//! Adds a project's targets to the workspace.

use crate::ids::UnitId;
use crate::packages::Finder;
use crate::{Language, Unit, Use, Workspace, uses};
use cubinet_base::{OrLog, PlaceContext, Result};
use cubinet_manifest::{Target, TargetKind, find_sources};

/// `targets` are those of the project that was added last. Nothing is installed for the `unwanted` sections.
pub fn add(workspace: &mut Workspace, finder: &mut Finder, mut targets: Vec<Target>, unwanted: &[&str]) -> Result<()> {
    let (project, count) = (workspace.projects.last_idx(), targets.len());
    targets.retain(|target| {
        let Some(framework) = target.as_test().and_then(|test| test.framework.as_ref()) else { return true };
        let name = framework.value.to_string();
        !unwanted.contains(&target.section())
            || workspace.projects[project].names.contains_key(&name)
            || finder.is_installed(&name)
    });
    workspace.lacks_tests |= targets.len() < count;
    let names = &mut workspace.projects[project].names;
    for (index, target) in (workspace.units.len()..).map(UnitId::new).zip(&targets) {
        if matches!(target.kind, TargetKind::Kernel(_)) {
            let uses = if workspace.cuda.is_some() { vec![Use::Kernel(index)] } else { Vec::new() };
            names.insert(format!("kernel.{}", target.name.value), uses);
        }
        let TargetKind::Library(library) = &target.kind else { continue };
        let suffixed = library.kinds.iter().map(|kind| (format!(".{kind}"), *kind));
        for (suffix, kind) in library.kinds.first().map(|kind| (String::new(), *kind)).into_iter().chain(suffixed) {
            let old = names.insert(format!("{}{suffix}", target.name.value), vec![Use::Library(index, kind)]);
            if suffix.is_empty() && old.is_some_and(|uses| !uses.is_empty()) {
                let cause = format!("`{}` names both a library and a dependency", target.name.value);
                return Err(target.name.error(cause).help("rename one of them"));
            }
        }
    }
    let known = &workspace.projects[project].names;
    for target in targets {
        let mut sources = Vec::new();
        for source in find_sources(&workspace.projects[project].folder, &target.settings.sources)? {
            if Language::of(&source)?.is_some() {
                sources.push(source);
            }
        }
        let mut unit = Unit {
            project,
            sources,
            private: uses::resolve(&target.settings.uses, known, finder)?,
            public: uses::resolve(&target.settings.public_uses, known, finder)?,
            codes: Vec::new(),
            target,
        };
        match &unit.target.kind {
            TargetKind::Test(test) => {
                let prepared = finder.pythons.prepare_command(&test.run);
                if unwanted.contains(&unit.section()) {
                    prepared.or_log("find the Python of a test");
                } else {
                    prepared?;
                }
                let framework = test.framework.as_ref().map(|at| at.with(at.value.to_string()));
                unit.private.extend(uses::resolve(framework.as_slice(), known, finder)?);
            }
            // `[build]` may give a kernel to every target.
            TargetKind::Kernel(_) => unit.private.retain(|used| used.kernel().is_none()),
            TargetKind::Extension(binding) => {
                unit.private.extend(finder.binding(binding)?.into_iter().map(Use::Package))
            }
            _ => {}
        }
        let generated = workspace.generated_sources(&unit).map(|(_, source)| source);
        if let Some(source) = unit.sources.iter().chain(generated).find(|source| source.value.ends_with(".pyx")) {
            finder.prepare_cython().at(&source.place)?;
        }
        // A library that `[build]` gives to every target is not given to itself.
        let index = workspace.units.next_idx();
        unit.private.retain(|used| !matches!(used, Use::Library(library, _) if *library == index));
        workspace.units.push(unit);
    }
    Ok(())
}

pub fn refuse_cycles(units: &[Unit]) -> Result<()> {
    let libraries = |unit: &Unit| unit.uses().filter_map(Use::library).map(|(id, _)| id.index()).collect();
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

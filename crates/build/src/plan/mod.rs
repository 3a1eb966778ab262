//! Turns a workspace into a [`BuildGraph`]. It looks at the project's files, and runs no compiler.

mod archive;
pub mod closure;
mod compile;
mod compiler_command;
mod device_link;
pub(crate) mod flags;
mod kernels;
mod limits;
mod link;
mod link_flags;
mod merge;
mod msvc;
pub(crate) mod nvcc_flag_lists;
mod placeholders;
pub(crate) mod prebuilt;
mod python_links;
mod shipped;
mod steps;
pub(crate) mod stubs;
#[cfg(test)]
mod tests;

pub use merge::merge;
pub use shipped::{Shipped, link_for_packages};

use crate::graph::{Artifacts, BuildGraph, Step, Work};
use crate::locations::{generator_folder, generator_outputs, output_folder, product, utf8};
use camino::Utf8PathBuf;
use closure::{Closure, LinkTarget};
use cubinet_base::{Result, paths, unique};
use cubinet_manifest::{At, Generation, Linkage, TargetKind, Test, Tool, find_sources};
use cubinet_project::{GeneratorId, UnitId, Workspace, git};
use cubinet_toolchain::python;
use placeholders::Placeholders;
use std::collections::HashSet;

pub fn plan(workspace: &Workspace) -> Result<BuildGraph> {
    let mut graph = BuildGraph::new(&workspace.layout);
    let native = workspace.native.as_deref().map(plan).transpose()?;
    for id in workspace.generators.indices() {
        if let Some(step) = generator_step(workspace, id)? {
            graph.add(step)?;
        }
    }
    if let Some(native) = native {
        add_native_steps(&mut graph, &native)?;
    }
    for id in workspace.units.indices() {
        let objects = compile::add_sources(workspace, &mut graph, id)?;
        graph.targets.push(Artifacts { objects, ..Artifacts::default() });
    }
    add_links(workspace, &mut graph)?;
    for id in workspace.units.indices() {
        limits::add_checks(workspace, &mut graph, id)?;
    }
    graph.connect()?;

    let units = workspace.own_units().filter(|(_, unit)| !unit.is_test());
    graph.default_goals = units.flat_map(|(id, _)| graph.targets[id].goals.clone()).collect();
    let generators =
        workspace.generators.indices().filter(|id| workspace.selected.contains(&workspace.generators[*id].project));
    graph.default_goals.extend(generators.flat_map(|id| generator_outputs(workspace, id)));
    Ok(graph)
}

/// Takes over the steps that make the programs which the generators of a cross build run.
fn add_native_steps(graph: &mut BuildGraph, native: &BuildGraph) -> Result<()> {
    let wanted: Vec<Utf8PathBuf> = graph.steps.iter().flat_map(|step| step.inputs.clone()).collect();
    for id in native.steps_for(&wanted) {
        let label = format!("{} for this machine", native.steps[id].label);
        graph.add(Step { label, owners: Vec::new(), is_for_this_machine: true, ..native.steps[id].clone() })?;
    }
    Ok(())
}

fn add_links(workspace: &Workspace, graph: &mut BuildGraph) -> Result<()> {
    let units = &workspace.units;
    let closures = units.indices().map(|id| Closure::of_target(workspace, graph, id)).collect::<Result<Vec<_>>>()?;
    let of_products = closures.iter().zip(units.iter()).filter(|(_, unit)| !unit.is_test());
    let linked_statically: HashSet<UnitId> = of_products.flat_map(|(closure, _)| closure.archives.clone()).collect();
    for (id, closure) in units.indices().zip(&closures) {
        let (unit, has_objects) = (&units[id], graph.has_objects(id));
        let target = LinkTarget { workspace, id, unit, closure };
        graph.targets[id].goals = match &unit.target.kind {
            TargetKind::Library(_) if !has_objects => Vec::new(),
            TargetKind::Library(library) => {
                let is_linked_here = linked_statically.contains(&id);
                let add = |kind| match kind {
                    Linkage::Static => archive::add_library(target, graph, is_linked_here),
                    Linkage::Shared => link::add_link(target, graph),
                };
                unique(library.kinds.iter().copied()).into_iter().map(add).collect::<Result<_>>()?
            }
            TargetKind::Kernel(kind) => kernels::add_files(target, graph, kind)?,
            TargetKind::Test(test) if !test.run.is_empty() => add_test_command(target, graph, test)?,
            _ if !has_objects => {
                let error = unit.target.name.error(format!("`{}` has nothing to compile", unit.name()));
                return Err(error.help("add `sources = [\"src/*.cu\"]`"));
            }
            _ => vec![link::add_link(target, graph)?],
        };
    }
    archive::add_joint_archives(workspace, graph, &closures)
}

/// Returns the files that the command needs.
fn add_test_command(target: LinkTarget, graph: &mut BuildGraph, test: &Test) -> Result<Vec<Utf8PathBuf>> {
    let (LinkTarget { workspace, id, unit, closure }, mut files) = (target, Vec::new());
    if graph.has_objects(id) {
        files.push(link::add_link(target, graph)?);
    }
    let program = files.iter().map(Utf8PathBuf::to_string).collect();
    let given = [("test", program), ("out", vec![output_folder(workspace).into()])];
    let placeholders = Placeholders { workspace, project: unit.project, is_test: true, given: &given };
    graph.targets[id].test_command = Some(placeholders.expand(&test.run, &mut files)?);
    let extensions = workspace.units.iter().filter(|unit| unit.section() == "extension");
    let libraries = closure.shared.iter().map(|library| &workspace.units[*library]);
    files.extend(extensions.chain(libraries).map(|unit| product(workspace, unit, Linkage::Shared)));
    Ok(files)
}

/// `None` if a source package has brought the results.
fn generator_step(workspace: &Workspace, id: GeneratorId) -> Result<Option<Step>> {
    let generator = &workspace.generators[id];
    if generator.stored.is_some() {
        return Ok(None);
    }
    let (project, folder) = (&workspace.projects[generator.project], generator_folder(workspace, id));
    let mut inputs = Vec::new();
    let work = match &generator.work {
        Generation::GitVersion(_) => {
            Work::Write(git::version_header(&project.folder, &project.about.name, &project.facts.project_version))
        }
        Generation::Command { run, inputs: patterns, tool, .. } => {
            let found = find_sources(&project.folder, patterns)?;
            inputs.extend(found.into_iter().map(|input| utf8(project.folder.join(input.value))));
            let mut given = vec![
                ("out", vec![workspace.path_arg(&folder, &project.folder)]),
                ("inputs", inputs.iter().map(|input| workspace.path_arg(input, &project.folder)).collect()),
            ];
            given.extend(generator.tool.as_ref().map(|tool| ("tool", vec![paths::text(tool)])));
            let placeholders = Placeholders { workspace, project: generator.project, is_test: false, given: &given };
            let mut command = placeholders.expand(run, &mut inputs)?;
            let is_from_conda = matches!(tool, Some(At { value: Tool::Conda(_), .. }));
            if is_from_conda && generator.tool.as_ref().is_some_and(|tool| command.program.starts_with(tool)) {
                command.env.extend(python::isolating_variables());
            }
            Work::Generate(command, folder)
        }
    };
    let label = format!("generate.{}", generator.name.value);
    let step = Step::new("Generated", label, work, generator_outputs(workspace, id), &generator.name.place);
    Ok(Some(Step { inputs, variables: generator.variables.clone(), ..step }))
}

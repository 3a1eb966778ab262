//! One step for each source of a target.

use super::compiler_command::compiler_command;
use super::flags::{Options, inherited, is_relocatable};
use super::steps;
use crate::graph::{BuildGraph, Objects, Step, Work};
use crate::kernel_files::{self, kernel_files, kind_of};
use crate::locations::{generator_folder, named_folders, object_folder, output_prefix, project_folder};
use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::installed::PACKAGES;
use cubinet_base::{Digest, Result, paths, strings, unique};
use cubinet_engine::Command;
use cubinet_manifest::{At, Flags, find_sources, is_on};
use cubinet_project::{Language, Unit, UnitId, Use, Workspace};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// A source's path as a path below its target's folder of objects, safe to hand to any tool.
fn object_name(shown: &str) -> String {
    let plain = shown.replace("../", "__/").replace(|c: char| !c.is_alphanumeric() && !"/._-+".contains(c), "_");
    if plain == shown && !shown.starts_with('/') && !shown.contains("__/") {
        return plain;
    }
    format!("{}/{}", Digest::of(shown).short(), paths::name(plain))
}

/// The target's own, its generators', its packages' and its kernels', as absolute paths. The number is that of the first two kinds.
fn sources(workspace: &Workspace, unit: &Unit) -> (Vec<At<String>>, usize) {
    let (folder, mut sources) = (project_folder(workspace, unit), Vec::new());
    for source in &unit.sources {
        let path = folder.join(&source.value);
        let path = if source.value.starts_with(['/', '.']) { paths::tidy(&path) } else { path };
        sources.push(source.with(paths::text(path)));
    }
    for (generator, output) in workspace.generated_sources(unit) {
        sources.push(output.with(generator_folder(workspace, generator).join(&output.value).into()));
    }
    let own = sources.len();
    for id in unique(unit.uses().filter_map(Use::package)) {
        sources.extend(workspace.packages[id].sources.iter().map(|source| unit.target.name.with(source.clone())));
    }
    for kernel in kernel_files::embedded(workspace, unit) {
        sources.push(kernel.target.name.with(kernel_files::assembly(workspace, kernel).into()));
    }
    (sources, own)
}

/// The sources that a `files` block with these patterns is for.
fn block_sources(folder: &Path, unit: &Unit, patterns: &[At<String>]) -> Result<HashSet<String>> {
    let files: HashSet<String> = find_sources(folder, patterns)?.into_iter().map(|file| file.value).collect();
    if let Some(pattern) = patterns.first()
        && !unit.sources.iter().any(|source| files.contains(&source.value))
    {
        let error = pattern.error(format!("none of these files is a source of `{}`", unit.name()));
        return Err(error.help("add them to the target's own `sources` too"));
    }
    Ok(files)
}

/// For each of the target's own sources: the target's flags, with those of the `files` blocks that are for it.
pub fn flags_by_source(workspace: &Workspace, unit: &Unit) -> Result<Vec<Flags>> {
    let mut all = vec![unit.target.settings.flags.clone(); unit.sources.len()];
    for (patterns, more) in &unit.target.files {
        let files = block_sources(project_folder(workspace, unit), unit, patterns)?;
        let matching = all.iter_mut().zip(&unit.sources).filter(|(_, source)| files.contains(&source.value));
        matching.for_each(|(flags, _)| flags.add(more.clone()));
    }
    Ok(all)
}

pub fn check_path_for_nvcc(source: &At<String>) -> Result<()> {
    if ["`", "\"", "\\", "\n", "$(", "${"].iter().any(|special| source.value.contains(special)) {
        let error = source.error(format!("nvcc would let the shell act on the path {}", source.value));
        return Err(error.help("rename it, without backticks, double quotes, backslashes, `$(` and `${`"));
    }
    Ok(())
}

pub fn add_sources(workspace: &Workspace, graph: &mut BuildGraph, id: UnitId) -> Result<Objects> {
    let unit = &workspace.units[id];
    if kind_of(unit).is_some() && (!kernel_files::is_linked(unit) || workspace.cuda.is_none()) {
        return Ok(Objects::default());
    }
    let (cwd, folder, (sources, own)) =
        (project_folder(workspace, unit), object_folder(workspace, unit), sources(workspace, unit));
    let blocks = unit.target.files.iter().map(|(patterns, _)| block_sources(cwd, unit, patterns));
    let (blocks, mut inherited) = (blocks.collect::<Result<Vec<_>>>()?, inherited(workspace, unit)?);
    let has_cuda = workspace.cuda.is_some();
    inherited.sees_cuda |=
        has_cuda && (unit.has_cuda_sources() || sources.iter().any(|source| source.value.ends_with(".cu")));
    let (mut objects, mut compilers) = (Objects::default(), HashMap::new());
    let is_of_package = cwd.starts_with(workspace.home.join(PACKAGES));
    for (position, source) in sources.into_iter().enumerate() {
        let Some(mut language) = Language::of(&source)? else { continue };
        let written = unit.sources.get(position).map(|source| &source.value);
        let matching: Vec<usize> =
            (0..blocks.len()).filter(|block| written.is_some_and(|source| blocks[*block].contains(source))).collect();
        let chosen =
            matching.iter().rev().map(|block| &unit.target.files[*block].1).chain([&unit.target.settings.flags]);
        let as_cuda = chosen.map(|flags| &flags.as_cuda).find(|choice| choice.is_some()).is_some_and(is_on);
        let is_recast = language == Language::Cxx && position < own && (as_cuda || kind_of(unit).is_some());
        if is_recast {
            language = Language::Cuda;
        }
        if language == Language::Assembly && workspace.host.is_msvc() {
            let error = source.error("Microsoft's compiler takes no assembly, and so embeds no kernel");
            return Err(error.help("name it in a `when` block with `os = \"linux\"`"));
        }
        let mut path = Utf8PathBuf::from(&source.value);
        let mut shown = workspace.path_arg(&path, cwd);
        if workspace.is_for_package() {
            // An object has one name in all variants.
            shown = shown.replace(&output_prefix(workspace), "build/");
        }
        let (name, mut beside) = (object_name(&shown), None);
        if language == Language::Cython {
            let parent = source.value.rsplit_once('/').map(|(folder, _)| folder);
            beside = parent.map(|folder| format!("-I{}", workspace.path_arg(folder.into(), cwd)));
            let step = cython_step(workspace, id, &source, folder.join(format!("{name}.d")))?;
            (path, language) = (step.outputs[0].clone(), Language::Cxx);
            graph.add(step)?;
        }
        let unused = workspace.reach.unused_folders(source.value.as_ref());
        let mut command: Command = match compilers.entry((language, matching, unused)) {
            Entry::Occupied(known) => Command::clone(known.get()),
            Entry::Vacant(new) => {
                let mut flags = unit.target.settings.flags.clone();
                new.key().1.iter().for_each(|block| flags.add(unit.target.files[*block].1.clone()));
                let options = Options::new(workspace, unit, &inherited, &flags, language)?.without_folders(unused);
                new.insert(compiler_command(workspace, unit, options)?).clone()
            }
        };
        let is_cuda = has_cuda && language == Language::Cuda;
        if is_cuda {
            check_path_for_nvcc(&source)?;
        }
        if is_cuda && is_recast {
            command.args.extend(strings(["-x", "cu"]));
        }
        command.args.extend(beside.into_iter().chain(["-c".to_owned(), workspace.path_arg(&path, cwd)]));
        let label = if is_of_package {
            format!("{}: {}", workspace.projects[unit.project].about.name, workspace.path_arg(&path, cwd))
        } else {
            workspace.path_arg(&path, &workspace.layout.root)
        };
        let is_its_assembly = |kernel: &&Unit| kernel_files::assembly(workspace, kernel) == path;
        let kernel = if position < own {
            None
        } else {
            kernel_files::embedded(workspace, unit).into_iter().find(is_its_assembly)
        };
        let embedded = kernel.map(|kernel| kernel_files(workspace, kernel)).unwrap_or_default();
        let step = |command, object| Step {
            inputs: [vec![path], inherited.generated.clone(), embedded.into_iter().map(|file| file.path).collect()]
                .concat(),
            ..Step::new("Compiled", label, Work::Compile(command), vec![object], &source.place)
        };
        let object = steps::add_once(workspace, graph, id, command, folder.join(format!("{name}.o")), step)?;
        match language {
            Language::C | Language::Assembly => objects.has_c = true,
            _ if is_cuda => objects.cuda.push(object.clone()),
            _ => objects.has_cxx = true,
        }
        if is_cuda && is_relocatable(unit) {
            objects.relocatable.push(object.clone());
        }
        objects.all.push(object);
    }
    Ok(Objects { has_cuda: !objects.cuda.is_empty(), ..objects })
}

/// Has Cython write a C++ file in `folder`.
fn cython_step(workspace: &Workspace, id: UnitId, source: &At<String>, folder: Utf8PathBuf) -> Result<Step> {
    let (unit, path) = (&workspace.units[id], Utf8Path::new(&source.value));
    let (project, output) = (project_folder(workspace, unit), folder.join("module.cpp"));
    let cwd = match path.parent() {
        // Cython puts its source's path in the module, which in a package must not name the variant.
        Some(folder) if workspace.is_for_package() && path.starts_with(workspace.output()) => folder.as_ref(),
        _ => project,
    };
    let mut command = Command { cwd: cwd.to_owned(), ..workspace.cython.clone() };
    command.args.extend(strings(["-3", "--cplus", "--module-name", unit.name()]));
    for folder in named_folders(project, &unit.target.settings.flags.include)? {
        command.args.push(format!("-I{}", workspace.path_arg(&folder, cwd)));
    }
    command.args.extend([workspace.path_arg(path, cwd), "-o".to_owned(), workspace.path_arg(&output, cwd)]);
    let label = workspace.path_arg(path, &workspace.layout.root);
    let step = Step::new("Translated", label, Work::Generate(command, folder), vec![output], &source.place);
    Ok(Step { inputs: vec![path.to_owned()], owners: vec![id], ..step })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_stay_in_their_folder_and_apart() {
        assert_eq!(object_name("src/é.cu"), "src/é.cu");
        let names = ["../a.cu", "__/a.cu", "/a.cu", "a b.cu", "a_b.cu", "a$b.cu"].map(object_name);
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len());
        assert!(names.iter().all(|name| !name.starts_with('/') && !name.contains("..") && !name.contains([' ', '$'])));
    }
}

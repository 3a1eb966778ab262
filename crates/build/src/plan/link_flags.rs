//! The flags of a link that follow from how its objects were compiled, and those that keep its insides private.

use super::flags::{has_lto, profile_flags, values};
use super::nvcc_flag_lists;
use crate::graph::{BuildGraph, Objects};
use cubinet_base::{paths, strings, unique};
use cubinet_manifest::{Flags, TargetKind, is_on};
use cubinet_project::{Unit, UnitId, Workspace};
use cubinet_toolchain::HIDE_LIBSTDCXX;

/// Objects compiled with one of these call a library that the same flag links.
const WITH_RUNTIME: [&str; 10] = [
    "-pthread",
    "-fopenmp",
    "-fopenacc",
    "-fsanitize",
    "-fno-sanitize",
    "--coverage",
    "-fprofile-arcs",
    "-fprofile-generate",
    "-fprofile-instr-generate",
    "-pg",
];

/// In a link, each adds code that makes the whole process flush small numbers to zero.
const FAST_MATH: [&str; 2] = ["-ffast-math", "-funsafe-math-optimizations"];

pub fn needs_runtime(flag: &str) -> bool {
    WITH_RUNTIME.iter().any(|start| flag.starts_with(start))
}

fn shapes_code(flag: &str) -> bool {
    let is_for_front_end = ["-fpreprocessed", "-fsyntax-only", "-mllvm"].contains(&flag);
    !is_for_front_end && ["-f", "-m", "-O", "-g", "-Wa,", "--param="].iter().any(|start| flag.starts_with(start))
}

/// What the manifest's `flags` give the host compiler, for the languages that the target has.
fn host_compiler_flags(objects: &Objects, flags: &Flags) -> Vec<String> {
    let mut all = Vec::from_iter(values(&flags.host));
    if objects.has_c {
        all.extend(values(&flags.c));
    }
    if objects.has_cxx {
        all.extend(values(&flags.cxx));
    }
    if objects.has_cuda {
        all.extend(nvcc_flag_lists::host_flags(&Vec::from_iter(values(&flags.cuda))));
    }
    all
}

/// The same from the environment.
fn host_compiler_variables(workspace: &Workspace, parts: &[&Objects]) -> Vec<String> {
    let (env, mut all) = (&workspace.env_flags, Vec::new());
    if parts.iter().any(|part| part.has_c) {
        all.extend(workspace.flags_in_cc.iter().chain(&env.c).cloned());
    }
    if parts.iter().any(|part| part.has_cxx) {
        all.extend(workspace.flags_in_cxx.iter().chain(&env.cxx).cloned());
    }
    if parts.iter().any(|part| part.has_cuda) {
        all.extend(nvcc_flag_lists::host_flags(&env.cuda).into_iter().filter(|flag| needs_runtime(flag)));
    }
    all
}

/// Those of a target's compile flags that every link of its objects needs.
pub fn runtime_flags(workspace: &Workspace, unit: &Unit, objects: &Objects) -> Vec<String> {
    let flags = unit.flag_lists().flat_map(|flags| host_compiler_flags(objects, flags));
    unique(host_compiler_variables(workspace, &[objects]).into_iter().chain(flags).filter(|flag| needs_runtime(flag)))
}

/// The target's `public-link-flags` and `link-flags`.
pub fn own_link_flags(unit: &Unit) -> Vec<String> {
    values(&unit.target.settings.public_link_flags).chain(values(&unit.target.settings.link_flags)).collect()
}

/// The flags that stand after a link's inputs. `parts` are the targets whose objects are among those.
pub fn user_link_flags(workspace: &Workspace, graph: &BuildGraph, id: UnitId, parts: &[UnitId]) -> Vec<String> {
    let (unit, objects) = (&workspace.units[id], &graph.targets[id].objects);
    let (settings, all_objects) =
        (&unit.target.settings, Vec::from_iter(parts.iter().map(|part| &graph.targets[*part].objects)));
    let (variables, own) =
        (host_compiler_variables(workspace, &all_objects), host_compiler_flags(objects, &settings.flags));
    let lists = parts.iter().flat_map(|part| {
        let lists = workspace.units[*part].flag_lists();
        lists.map(|flags| [variables.clone(), host_compiler_flags(&graph.targets[*part].objects, flags)].concat())
    });
    let lto = lists.filter(|list| has_lto(list)).flatten().find(|flag| has_lto([flag]));

    let mut flags = Vec::new();
    // With link-time optimisation the code is generated here, by the flags given here.
    if let Some(lto) = &lto {
        flags.extend(profile_flags(&workspace.profile).iter().map(|flag| flag.to_string()));
        flags.push(lto.clone());
    }
    flags.extend(variables);
    flags.extend(values(&settings.flags.host));
    if lto.is_some() {
        flags.extend(own.into_iter().filter(|flag| shapes_code(flag)));
    }
    let runtime: Vec<String> =
        runtime_flags(workspace, unit, objects).into_iter().filter(|flag| !flags.contains(flag)).collect();
    flags.extend(runtime);
    if unit.is_loaded() {
        flags.retain(|flag| !FAST_MATH.contains(&flag.as_str()));
        flags.iter_mut().filter(|flag| *flag == "-Ofast").for_each(|flag| *flag = "-O3".to_owned());
    }
    [flags, workspace.env_flags.link.clone(), own_link_flags(unit)].concat()
}

/// Keeps static libraries' symbols out of the dynamic table. CUDA's always are, as the handles of one copy mean
/// nothing to another.
pub fn hiding_flags(unit: &Unit, cuda_files: &[String], user_flags: &[String]) -> Vec<String> {
    let hide_static = &unit.target.settings.hide_static;
    let is_extension = matches!(unit.target.kind, TargetKind::Extension(_));
    if is_on(hide_static) || hide_static.is_none() && is_extension {
        return strings(["-Wl,--exclude-libs,ALL"]);
    }
    let archives = cuda_files.iter().filter(|file| file.ends_with(".a"));
    let mut flags: Vec<String> = archives.map(|file| format!("-Wl,--exclude-libs,{}", paths::name(file))).collect();
    if user_flags.iter().any(|flag| flag == "-static-libstdc++") {
        flags.push(HIDE_LIBSTDCXX.to_owned());
    }
    flags
}

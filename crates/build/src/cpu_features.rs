//! Finds code that is compiled for newer CPUs than a package's tag promises.

use crate::graph::{BuildGraph, Work};
use crate::locations::project_folder;
use crate::plan::flags::{inherited, values};
use crate::plan::nvcc_flag_lists;
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, Result, strings, unique};
use cubinet_project::{UnitId, Workspace};
use cubinet_toolchain::{Host, Probe, Session};
use std::collections::BTreeSet;
use std::path::Path;

/// The compilers' macros for what lies beyond x86-64-v2 and Armv8.0, with their usual names. The distributions behind
/// the newer manylinux tags ask for that much themselves.
const FEATURES: [(&str, &str); 24] = [
    ("__AVX512F__", "AVX-512"),
    ("__AVX2__", "AVX2"),
    ("__AVX__", "AVX"),
    ("__BMI__", "BMI"),
    ("__BMI2__", "BMI2"),
    ("__LZCNT__", "LZCNT"),
    ("__MOVBE__", "MOVBE"),
    ("__ADX__", "ADX"),
    ("__AES__", "AES-NI"),
    ("__PCLMUL__", "PCLMUL"),
    ("__SHA__", "SHA"),
    ("__GFNI__", "GFNI"),
    ("__RDRND__", "RDRAND"),
    ("__SSE4A__", "SSE4a"),
    ("__AMX_TILE__", "AMX"),
    ("__APX_F__", "APX"),
    ("__ARM_FEATURE_SVE", "SVE"),
    ("__ARM_FEATURE_ATOMICS", "Armv8.1's atomics"),
    ("__ARM_FEATURE_QRDMX", "Armv8.1's RDM"),
    ("__ARM_FEATURE_DOTPROD", "Arm's dot products"),
    ("__ARM_FEATURE_FP16_SCALAR_ARITHMETIC", "Arm's FP16"),
    ("__ARM_FEATURE_BF16_SCALAR_ARITHMETIC", "Arm's BF16"),
    ("__ARM_FEATURE_MATMUL_INT8", "Arm's I8MM"),
    ("__ARM_FEATURE_AES", "Arm's AES"),
];

/// Says why the files at `goals` need more than the oldest CPU of their kind. A feature that only a `files` block
/// turns on is taken to be chosen at run time; the features of this very machine never are.
pub fn newer_cpu(
    session: &Session,
    workspace: &Workspace,
    graph: &BuildGraph,
    goals: &[Utf8PathBuf],
) -> Result<Option<Diagnostic>> {
    for id in targets_within(graph, goals) {
        let unit = &workspace.units[id];
        let inherited = inherited(workspace, unit)?;
        let joined = |public: &[String], own| Vec::from_iter(public.iter().cloned().chain(values(own)));
        for (number, flags) in unit.private_flag_lists().enumerate() {
            let (env, objects) = (&workspace.env_flags, &graph.targets[id].objects);
            let host = joined(&inherited.host, &flags.host);
            let for_nvcc = nvcc_flag_lists::host_flags(&joined(&inherited.cuda, &flags.cuda));
            let (c, cxx) = (joined(&inherited.c, &flags.c), joined(&inherited.cxx, &flags.cxx));
            let languages = [
                (objects.has_c, [&workspace.flags_in_cc[..], &env.c].concat(), c),
                (objects.has_cxx, [&workspace.flags_in_cxx[..], &env.cxx].concat(), cxx),
                (objects.has_cuda, nvcc_flag_lists::host_flags(&env.cuda), for_nvcc),
            ];
            for (_, variable, own) in languages.into_iter().filter(|(is_there, ..)| *is_there) {
                let mut all = [env.preprocessor.clone(), variable, host.clone(), own].concat();
                all.retain(|flag| flag.starts_with("-m") && flag != "-mllvm" || flag.starts_with('@'));
                let cause = match native_flag(&all) {
                    Some(flag) => format!("for this machine's CPU alone, with `{flag}`"),
                    None if number > 0 => continue,
                    None => match first_feature(session, &workspace.host, project_folder(workspace, unit), all)? {
                        Some(feature) => format!("for CPUs with {feature}"),
                        None => continue,
                    },
                };
                let help = "drop the flag; or give a named CPU's flags to a `files` block, and call that code only where the CPU has them";
                let error = unit.target.name.error(format!("`{}` is compiled {cause}", unit.name()));
                return Ok(Some(error.help(help)));
            }
        }
    }
    Ok(None)
}

/// The targets whose objects are in those files. A generator's program is in none.
fn targets_within(graph: &BuildGraph, goals: &[Utf8PathBuf]) -> Vec<UnitId> {
    let (mut seen, mut targets) = (BTreeSet::new(), Vec::new());
    let mut open: Vec<_> = goals.iter().filter_map(|goal| graph.writer(goal)).collect();
    while let Some(id) = open.pop() {
        match &graph.steps[id].work {
            Work::Link(_) if seen.insert(id) => open.extend(&graph.steps[id].needs),
            Work::Compile(_) => targets.extend(&graph.steps[id].owners),
            _ => {}
        }
    }
    unique(targets)
}

fn first_feature(session: &Session, host: &Host, project: &Path, flags: Vec<String>) -> Result<Option<&'static str>> {
    let args = [flags, strings(["-E", "-dM", "-x", "c", "/dev/null"])].concat();
    let mut probe = Probe::of(&host.programs.cxx, args);
    if probe.command.args.iter().any(|flag| flag.starts_with('@')) {
        probe.command.cwd = project.to_owned();
    }
    let macros = probe.stdout(session)?;
    Ok(FEATURES.iter().find(|(name, _)| macros.contains(&format!("#define {name} "))).map(|(_, feature)| *feature))
}

/// The last choice of a CPU counts.
fn native_flag(flags: &[String]) -> Option<&String> {
    let last = |option: &str| flags.iter().rfind(|flag| flag.starts_with(option));
    last("-march=").or_else(|| last("-mcpu=")).filter(|flag| flag.contains("=native"))
}

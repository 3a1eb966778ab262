//! The flags of a link that follow from how its objects were compiled, and those that keep its insides private.

use super::flags::{profile_flags, values};
use super::link::Closure;
use super::{Plan, nvcc_options};
use cubinet_base::{paths, strings, unique};
use cubinet_manifest::{Flags, TargetKind, is_on};
use cubinet_project::Unit;
use cubinet_toolchain::tools::HIDE_LIBSTDCXX;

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

/// Whether the last word on it among `flags` turns link-time optimisation on.
pub fn has_lto<'f>(flags: impl IntoIterator<Item = &'f String>) -> bool {
    let last =
        flags.into_iter().filter(|flag| ["-flto", "-fno-lto"].contains(&flag.split('=').next().unwrap_or(""))).last();
    last.is_some_and(|flag| flag != "-fno-lto")
}

fn shapes_code(flag: &str) -> bool {
    let is_for_front_end = ["-fpreprocessed", "-fsyntax-only", "-mllvm"].contains(&flag);
    !is_for_front_end && ["-f", "-m", "-O", "-g", "-Wa,", "--param="].iter().any(|start| flag.starts_with(start))
}

impl Plan<'_> {
    /// What the manifest's `flags` give the host compiler, for the languages that the target has.
    pub(crate) fn host_compiler_flags(&self, index: usize, flags: &Flags) -> Vec<String> {
        let (objects, mut all) = (&self.objects[index], Vec::from_iter(values(&flags.host)));
        if objects.has_c {
            all.extend(values(&flags.c));
        }
        if objects.has_cxx {
            all.extend(values(&flags.cxx));
        }
        if objects.has_cuda {
            all.extend(nvcc_options::host_words(&Vec::from_iter(values(&flags.cuda))));
        }
        all
    }

    /// The same from the environment.
    pub(crate) fn host_compiler_variables(&self, parts: &[usize]) -> Vec<String> {
        let (env, mut all) = (&self.workspace.env_flags, Vec::new());
        if parts.iter().any(|part| self.objects[*part].has_c) {
            all.extend_from_slice(&self.workspace.flags_in_cc);
            all.extend_from_slice(&env.c);
        }
        if parts.iter().any(|part| self.objects[*part].has_cxx) {
            all.extend_from_slice(&self.workspace.flags_in_cxx);
            all.extend_from_slice(&env.cxx);
        }
        if parts.iter().any(|part| self.objects[*part].has_cuda) {
            all.extend(nvcc_options::host_words(&env.cuda).into_iter().filter(|flag| needs_runtime(flag)));
        }
        all
    }

    /// Those of a target's compile flags that every link of its objects needs.
    pub(super) fn runtime_flags_of(&self, index: usize) -> Vec<String> {
        let lists = self.workspace.units[index].flag_lists();
        let flags = lists.flat_map(|flags| self.host_compiler_flags(index, flags));
        unique(self.host_compiler_variables(&[index]).into_iter().chain(flags).filter(|flag| needs_runtime(flag)))
    }

    /// The flags that stand after a link's inputs.
    pub(super) fn user_link_flags(&self, index: usize, closure: &Closure) -> Vec<String> {
        let (workspace, unit) = (self.workspace, &self.workspace.units[index]);
        let (settings, parts) = (&unit.target.settings, closure.parts(index));
        let (variables, own) = (self.host_compiler_variables(&parts), self.host_compiler_flags(index, &settings.flags));
        let lists = parts.iter().flat_map(|part| {
            let lists = workspace.units[*part].flag_lists();
            lists.map(|flags| [variables.clone(), self.host_compiler_flags(*part, flags)].concat())
        });
        let lto = lists.filter(|list| has_lto(list)).flatten().find(|flag| has_lto([flag]));

        let mut flags = Vec::new();
        // With link-time optimisation the code is generated here, by the flags given here.
        if let Some(lto) = &lto {
            flags.extend(profile_flags(workspace.profile).iter().map(|flag| flag.to_string()));
            flags.push(lto.clone());
        }
        flags.extend(variables);
        flags.extend(values(&settings.flags.host));
        if lto.is_some() {
            flags.extend(own.into_iter().filter(|flag| shapes_code(flag)));
        }
        let runtime: Vec<String> =
            self.runtime_flags_of(index).into_iter().filter(|flag| !flags.contains(flag)).collect();
        flags.extend(runtime);
        if unit.is_loaded() {
            flags.retain(|flag| !FAST_MATH.contains(&flag.as_str()));
            flags.iter_mut().filter(|flag| *flag == "-Ofast").for_each(|flag| *flag = "-O3".to_owned());
        }
        [closure.flags.clone(), flags, workspace.env_flags.link.clone(), values(&settings.link_flags).collect()]
            .concat()
    }

    /// Keeps static libraries' symbols out of the dynamic table. CUDA's always are, as the handles of one copy mean
    /// nothing to another.
    pub(super) fn hiding_flags(&self, unit: &Unit, closure: &Closure, user_flags: &[String]) -> Vec<String> {
        let hide_static = &unit.target.settings.hide_static;
        let is_extension = matches!(unit.target.kind, TargetKind::Extension(_));
        if is_on(hide_static) || hide_static.is_none() && is_extension {
            return strings(["-Wl,--exclude-libs,ALL"]);
        }
        let archives = closure.cuda_files.iter().filter(|file| file.ends_with(".a"));
        let mut flags: Vec<String> = archives.map(|file| format!("-Wl,--exclude-libs,{}", paths::name(file))).collect();
        if user_flags.iter().any(|flag| flag == "-static-libstdc++") {
            flags.push(HIDE_LIBSTDCXX.to_owned());
        }
        flags
    }
}

//! The compiler for a file, and its options up to the source.

use super::flags::{Options, has_lto, profile_flags, values};
use super::msvc;
use super::nvcc_flag_lists::{self, NvccOption};
use crate::locations::project_folder;
use cubinet_base::{Diagnostic, Result, paths, strings};
use cubinet_compiler::{Role, quote};
use cubinet_engine::Command;
use cubinet_manifest::{BaseProfile, Linkage, TargetKind, Texts};
use cubinet_project::{Language, Unit, Workspace};
use cubinet_toolchain::Cuda;

pub fn compiler_command(workspace: &Workspace, unit: &Unit, options: Options) -> Result<Command> {
    refuse_reserved(&unit.target.settings.public_flags.cuda, &[])?;
    let (programs, is_msvc) = (&workspace.host.programs, workspace.host.is_msvc());
    let (program, args) = match (&workspace.cuda, options.language) {
        (Some(Cuda { toolkit, .. }), Language::Cuda) => {
            refuse_reserved(&options.flags.cuda, &workspace.env_flags.cuda)?;
            let args = if is_msvc { msvc::nvcc_args(workspace, unit, options) } else { nvcc_args(workspace, options) };
            (&toolkit.nvcc, args)
        }
        _ if is_msvc => (&programs.cxx, msvc::cl_args(workspace, unit, options)),
        (_, Language::C | Language::Assembly) => (&programs.c, gnu_args(workspace, unit, options)),
        _ => (&programs.cxx, gnu_args(workspace, unit, options)),
    };
    Ok(Command { program: program.clone(), args, cwd: project_folder(workspace, unit).to_owned(), env: Vec::new() })
}

fn gnu_args(workspace: &Workspace, unit: &Unit, options: Options) -> Vec<String> {
    let (env, flags, language) = (&workspace.env_flags, options.flags, options.language);
    let mut args: Vec<String> = profile_flags(&workspace.profile).iter().map(|flag| flag.to_string()).collect();
    let (needs_std, first, variable) = if language == Language::Assembly {
        // Without a note to the contrary, an assembled object makes the whole process's stack executable.
        args.push("-Wa,--noexecstack".to_owned());
        (true, &workspace.flags_in_cc, &Vec::new())
    } else if language == Language::C {
        args.extend(flags.c_std.as_ref().map(|std| format!("-std=gnu{}", std.value)));
        (flags.c_std.is_some(), &workspace.flags_in_cc, &env.c)
    } else {
        args.push(format!("-std=c++{}", options.std));
        (options.needs_std, &workspace.flags_in_cxx, &env.cxx)
    };
    args.extend(options.defines.iter().map(|define| format!("-D{define}")));
    args.extend(options.include.iter().map(|folder| format!("-I{folder}")));
    args.extend(options.system_include.into_iter().flat_map(|folder| ["-isystem".to_owned(), folder]));
    let of_environment = first.iter().chain(&env.preprocessor).chain(variable);
    args.extend(of_environment.filter(|flag| !(needs_std && flag.starts_with("-std="))).cloned());
    args.extend(options.host.into_iter().chain(options.of_language));
    // An archive then serves any linker, and `ar` needs no plugin to index it.
    let is_archived =
        matches!(&unit.target.kind, TargetKind::Library(library) if library.kinds.contains(&Linkage::Static));
    if is_archived && workspace.host.family == "gcc" && has_lto(&args) {
        args.insert(0, "-ffat-lto-objects".to_owned());
    }
    if language == Language::Cuda {
        args.extend(strings(["-x", "c++"]));
    }
    args
}

fn nvcc_args(workspace: &Workspace, options: Options) -> Vec<String> {
    // nvcc complains of an option that is given twice.
    let mut of_environment = NvccOption::all(&workspace.env_flags.cuda);
    let is_std = |option: &NvccOption| option.role() == Role::Standard;
    of_environment.retain(|option| !(options.needs_std && is_std(option)));
    let has_level = of_environment.iter().any(|option| option.spec().is_some_and(|spec| spec.short == "O"));
    let mut args = vec!["-ccbin".to_owned(), paths::text(&workspace.host.programs.cxx)];
    if !of_environment.iter().any(is_std) {
        args.push(format!("-std=c++{}", options.std));
    }
    let profile = profile_flags(&workspace.profile).iter().filter(|flag| !(has_level && flag.starts_with("-O")));
    args.extend(profile.map(|&flag| if flag == "-Os" { quote::for_host(flag) } else { flag.to_owned() }));
    if workspace.profile.base == BaseProfile::Dev && workspace.cuda.iter().any(|cuda| cuda.toolkit.has_fast_compile()) {
        args.push("--Ofast-compile=max".to_owned());
    }
    args.extend(options.device_code);
    args.extend(options.defines.iter().map(|define| quote::define(define)));
    args.extend(quote::folders("-I", &options.include));
    args.extend(quote::folders("-isystem", &options.system_include));
    args.extend(nvcc_flag_lists::from_preprocessor(&workspace.env_flags.preprocessor));
    args.extend(of_environment.iter().flat_map(|option| option.0).cloned());
    args.extend(options.host.iter().map(|flag| quote::for_host(flag)).chain(options.cuda));
    // Each file's GPU code stands in assembly under one name, so two such files cannot be optimised as one.
    if has_lto(&nvcc_flag_lists::host_flags(&args)) {
        args.push(quote::for_host("-fno-lto"));
    }
    args
}

/// The key that stands for the option, as the link must know of it too.
fn key_for(option: NvccOption) -> Option<&'static str> {
    match option.role() {
        role if role.chooses_arch() => Some("arch"),
        Role::Rdc | Role::RelocatableObject => Some("rdc"),
        Role::DeviceLto => Some("device-lto"),
        _ => None,
    }
}

fn refuse_reserved(flags: &Texts, of_environment: &[String]) -> Result<()> {
    let (args, mut position) = (Vec::from_iter(values(flags)), 0);
    for option in NvccOption::all(&args) {
        if let Some(key) = key_for(option) {
            return Err(flags[position]
                .error(format!("`{}` cannot stand among the flags", option.name()))
                .help(format!("set the key `{key}`, which the link follows too")));
        }
        position += option.0.len();
    }
    for option in NvccOption::all(of_environment) {
        let help = match key_for(option) {
            Some("arch") => "pass `--arch`, which the link follows too".to_owned(),
            Some(key) => format!("set the key `{key}`, which the link follows too"),
            None if option.role() == Role::HostCompiler => "name the compiler in CXX".to_owned(),
            None => continue,
        };
        return Err(Diagnostic::usage(format!("`{}` cannot stand in CUDAFLAGS", option.name())).help(help));
    }
    Ok(())
}

//! The commands of Microsoft's tools, and of nvcc on top of them.

use super::closure::LinkTarget;
use super::flags::{Options, values};
use super::steps;
use crate::graph::Step;
use crate::locations::{object_folder, output_folder, project_folder};
use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::{Version, paths, strings};
use cubinet_manifest::{BaseProfile, Linkage, TargetKind};
use cubinet_project::{Language, Unit, UnitId, Workspace};

/// `/Z7` keeps debug information in the object, so that no two compiles write one file.
fn profile_flags(profile: BaseProfile) -> &'static [&'static str] {
    match profile {
        BaseProfile::Release => &["/O2"],
        BaseProfile::Debug => &["/Od", "/Z7", "/RTC1"],
        BaseProfile::RelWithDebInfo => &["/O2", "/Z7"],
        BaseProfile::MinSizeRel => &["/O1"],
        BaseProfile::Dev => &["/Od"],
    }
}

/// nvcc splits an option's value at commas.
fn one_value(option: &str, value: &str) -> String {
    format!("{option}{}", value.replace(',', "\\,"))
}

/// Every object of a program must name the same one.
pub fn runtime(workspace: &Workspace) -> String {
    let kind = workspace.host.cross.as_ref().and_then(|cross| cross.msvc_runtime);
    // Python and torch are built against the release runtime.
    let is_debug = workspace.profile.base == BaseProfile::Debug && workspace.python.is_none();
    format!("{}{}", if kind == Some(Linkage::Static) { "/MT" } else { "/MD" }, if is_debug { "d" } else { "" })
}

/// Adds what every compile by MSVC takes.
fn with_defaults<'a>(workspace: &Workspace, unit: &Unit, mut options: Options<'a>) -> Options<'a> {
    if matches!(&unit.target.kind, TargetKind::Library(library) if library.kinds.contains(&Linkage::Shared)) {
        let name = unit.name().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        options.defines.push(format!("{name}_EXPORTS"));
    }
    if !matches!(workspace.profile.base, BaseProfile::Debug | BaseProfile::Dev) {
        options.defines.insert(0, "NDEBUG".to_owned());
    }
    let mut host: Vec<String> = profile_flags(workspace.profile.base).iter().map(|flag| flag.to_string()).collect();
    host.extend([runtime(workspace), "/utf-8".to_owned()]);
    if options.language != Language::C {
        host.extend(strings(["/EHsc", "/Zc:__cplusplus"]));
    }
    // From CUDA 13 on, Thrust and CUB want the preprocessor that follows the standard.
    if workspace.cuda.as_ref().is_some_and(|cuda| cuda.toolkit.version >= Version(vec![13])) {
        host.push("/Zc:preprocessor".to_owned());
    }
    host.append(&mut options.host);
    // MSVC has no mode older than C++14.
    Options { host, std: options.std.max(14), ..options }
}

pub fn nvcc_args(workspace: &Workspace, unit: &Unit, options: Options) -> Vec<String> {
    let options = with_defaults(workspace, unit, options);
    let mut args = strings(["-ccbin", "cl", &format!("-std=c++{}", options.std)]);
    args.extend(options.device_code);
    args.extend(options.defines.iter().map(|define| one_value("-D", define)));
    args.extend(options.include.iter().chain(&options.system_include).map(|folder| one_value("-I", folder)));
    args.extend(options.host.iter().map(|flag| one_value("-Xcompiler=", flag)));
    [args, options.cuda].concat()
}

pub fn cl_args(workspace: &Workspace, unit: &Unit, options: Options) -> Vec<String> {
    let options @ Options { flags, language, .. } = with_defaults(workspace, unit, options);
    let mut args = vec!["/nologo".to_owned()];
    match (language, flags.c_std.as_ref().map(|std| std.value)) {
        (Language::C, Some(year @ (11 | 17))) => args.push(format!("/std:c{year}")),
        (Language::C, Some(23)) => args.push("/std:clatest".to_owned()),
        (Language::C, _) => {}
        _ if options.std > 20 => args.push("/std:c++latest".to_owned()),
        _ => args.push(format!("/std:c++{}", options.std)),
    }
    args.push(if language == Language::C { "/TC" } else { "/TP" }.to_owned());
    args.extend(options.defines.iter().map(|define| format!("/D{define}")));
    args.extend(options.include.iter().map(|folder| format!("/I{folder}")));
    args.extend(options.system_include.iter().map(|folder| format!("/external:I{folder}")));
    if !options.system_include.is_empty() {
        args.push("/external:W0".to_owned());
    }
    args.extend(options.host);
    args.extend(options.of_language);
    args
}

fn import_library(workspace: &Workspace, unit: &Unit) -> Utf8PathBuf {
    match unit.target.kind {
        TargetKind::Library(_) => output_folder(workspace).join(format!("lib/{}.lib", unit.name())),
        _ => object_folder(workspace, unit).join("import.lib"),
    }
}

/// What both `lib` and `link` start with.
pub fn output_args(workspace: &Workspace, id: UnitId, output: &Utf8Path) -> Vec<String> {
    let cwd = project_folder(workspace, &workspace.units[id]);
    strings(["/NOLOGO", "/MACHINE:X64", &format!("/OUT:{}", workspace.path_arg(output, cwd))])
}

/// Links a program, DLL or extension from `inputs` and the rest of its closure.
pub fn link_step(target: LinkTarget, mut inputs: Vec<Utf8PathBuf>, output: &Utf8Path) -> Step {
    let LinkTarget { workspace, id, unit, closure } = target;
    inputs.extend(closure.shared.iter().map(|library| import_library(workspace, &workspace.units[*library])));
    let (mut args, mut outputs) = (output_args(workspace, id, output), vec![output.to_owned()]);
    args.push("/INCREMENTAL:NO".to_owned());
    if matches!(workspace.profile.base, BaseProfile::Debug | BaseProfile::RelWithDebInfo) {
        args.push("/DEBUG".to_owned());
    }
    if unit.is_loaded() {
        let import = import_library(workspace, unit);
        let shown = workspace.path_arg(&import, project_folder(workspace, unit));
        args.extend(["/DLL".to_owned(), format!("/IMPLIB:{shown}")]);
        outputs.push(import);
    } else {
        args.push("/SUBSYSTEM:CONSOLE".to_owned());
    }
    args.extend(inputs.iter().map(Utf8PathBuf::to_string).chain(closure.package_args(workspace).cloned()));
    // On Windows an extension too is linked with Python.
    if closure.packages.iter().any(|package| workspace.packages[*package].is_for_python) {
        args.extend(workspace.python.iter().flat_map(|python| &python.libraries).map(paths::text));
    }
    args.extend(closure.cuda_files.iter().chain(&closure.flags).cloned());
    args.extend(values(&unit.target.settings.public_link_flags).chain(values(&unit.target.settings.link_flags)));
    Step { inputs, outputs, ..steps::link_step(workspace, id, "link".as_ref(), args, output) }
}

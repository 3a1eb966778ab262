//! Joins relocatable device code.
//!
//! Each program, shared library and extension gets one device link, over its own objects and those of every static
//! library in it. Device code cannot be linked across a shared library's border.

use super::closure::LinkTarget;
use super::flags::{inherited, values};
use super::nvcc_flag_lists::{self, NvccOption};
use super::{msvc, steps};
use crate::graph::{BuildGraph, Step, Work};
use crate::locations::{project_folder, utf8};
use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::arch::Code;
use cubinet_base::{Diagnostic, Result, Version, paths, strings, unique};
use cubinet_compiler::{AtLink, Role, Toolkit, quote};
use cubinet_engine::Command;
use cubinet_manifest::is_on;
use cubinet_project::{Unit, UnitId, Workspace};
use cubinet_toolchain::archs;
use std::collections::HashSet;

pub const DEVICE_LINK: &str = "device-link.o";

/// The host compiler's options that every object of a binary must share, or the linker drops their protection.
const FOR_EVERY_OBJECT: [&str; 3] = ["-fcf-protection", "-mbranch-protection", "-mcmodel"];

/// Returns the object that holds the linked device code, if there is any to link. It goes in `folder`.
pub fn add_device_link(target: LinkTarget, graph: &mut BuildGraph, folder: &Utf8Path) -> Result<Option<Utf8PathBuf>> {
    let LinkTarget { workspace, id, unit, closure } = target;
    if workspace.cuda.is_none() || !closure.needs_device_link {
        return Ok(None);
    }
    let (command, inputs) = command(target, graph, None)?;
    let (label, output) = (format!("the device code of {}", unit.full_name()), folder.join(DEVICE_LINK));
    let step = |command, output| Step {
        inputs,
        ..Step::new("Linked", label, Work::Link(command), vec![output], &unit.target.name.place)
    };
    steps::add_once(workspace, graph, id, command, output, step).map(Some)
}

/// The target's device link without its output, and its inputs. It is for `codes`, or else for all the target's.
pub fn command(target: LinkTarget, graph: &BuildGraph, codes: Option<&[Code]>) -> Result<(Command, Vec<Utf8PathBuf>)> {
    let LinkTarget { workspace, id, unit, closure } = target;
    let Some(cuda) = &workspace.cuda else { return Err(unit.target.name.error("a device link needs CUDA")) };
    let mut parts = closure.parts(id);
    parts.retain(|part| !graph.targets[*part].objects.relocatable.is_empty());
    // A target with no say of its own takes all that any of its libraries is built for.
    let has_say = parts.is_empty() || graph.targets[id].objects.has_cuda || !unit.target.settings.arch.is_empty();
    let leads: Vec<&Unit> =
        if has_say { vec![unit] } else { parts.iter().map(|part| &workspace.units[*part]).collect() };
    for lead in &leads {
        parts.iter().try_for_each(|part| check_codes(lead, &workspace.units[*part]))?;
    }
    let mut inputs = unique(parts.iter().flat_map(|part| graph.targets[*part].objects.relocatable.iter().cloned()));
    inputs.extend(closure.device_archives.iter().cloned());
    let cwd = &workspace.layout.root;
    let mut args = vec!["-ccbin".to_owned(), paths::text(&workspace.host.programs.cxx), "-dlink".to_owned()];
    // Hidden, so that a program and a shared library that hold the same objects each register their own.
    let for_host = if workspace.host.is_msvc() {
        vec![msvc::runtime(workspace)]
    } else {
        strings(["-fPIC", "-fvisibility=hidden"])
    };
    args.extend(for_host.into_iter().chain(workspace.host.target_flags()).map(|flag| quote::for_host(&flag)));
    args.extend(archs::gencodes(codes.unwrap_or(&leads[0].codes), "sm"));
    if parts.iter().any(|part| is_on(&workspace.units[*part].target.settings.device_lto)) {
        args.push("-dlto".to_owned());
    }
    args.extend(compile_options_to_repeat(workspace, id, &parts)?);
    args.extend(inputs.iter().map(|input| workspace.path_arg(input, cwd)));
    let mut command = Command { program: cuda.toolkit.nvcc.clone(), args, cwd: cwd.clone(), env: Vec::new() };
    if workspace.is_for_package() {
        keep_folders_unrecorded(&mut command, &cuda.toolkit);
    }
    Ok((command, inputs))
}

/// Of two values for an option the last counts, so a library's come before its user's.
fn compile_options_to_repeat(workspace: &Workspace, id: UnitId, parts: &[UnitId]) -> Result<Vec<String>> {
    let mut flags = workspace.env_flags.cuda.clone();
    let mut for_host = Vec::new();
    for part in unique([id].iter().chain(parts)).into_iter().rev() {
        let unit = &workspace.units[*part];
        if parts.contains(part) {
            flags.extend(inherited(workspace, unit)?.cuda);
        }
        // The target's `files` blocks count only if its own objects are in the link.
        for list in unit.flag_lists().take(if parts.contains(part) { usize::MAX } else { 1 }) {
            let own: Vec<String> = values(&list.cuda).collect();
            flags.extend(NvccOption::all(&own).into_iter().flat_map(|option| with_full_path(workspace, unit, option)));
            for_host.extend(values(&list.host));
        }
    }
    for_host.extend(nvcc_flag_lists::host_flags(&flags));
    for_host.retain(|flag| FOR_EVERY_OBJECT.iter().any(|start| flag.starts_with(start)));

    let last_first = NvccOption::all(&flags).into_iter().rev().filter(|option| option.at_link() != AtLink::Omitted);
    let (mut options, mut seen) = (unique(last_first), HashSet::new());
    options.retain(|option| option.at_link() != AtLink::LastValue || seen.insert(option.spec().map(|spec| spec.long)));
    let args = options.into_iter().rev().flat_map(|option| option.0).cloned();
    Ok(args.chain(unique(for_host).iter().map(|flag| quote::for_host(flag))).collect())
}

/// The device link runs in the folder of the user's own project.
fn with_full_path(workspace: &Workspace, unit: &Unit, option: NvccOption) -> Vec<String> {
    if option.role() != Role::OptionsFile {
        return option.0.to_vec();
    }
    let path = utf8(paths::tidy(&project_folder(workspace, unit).join(option.value())));
    vec![option.name().to_owned(), workspace.path_arg(&path, &workspace.layout.root)]
}

/// From CUDA 12.8 on nvlink may write its options into the code, with the `-L` folders that `nvcc.profile` adds. So this
/// goes without the profile, and names those folders in the environment.
fn keep_folders_unrecorded(command: &mut Command, toolkit: &Toolkit) {
    let programs = toolkit.nvcc.with_file_name("");
    // Link-time optimization needs the profile to find NVVM.
    let has_lto = command.args.iter().any(|arg| matches!(Role::of(arg), Role::DeviceLto | Role::Lto));
    if toolkit.version < Version(vec![12, 8]) || has_lto || !programs.join("nvlink").is_file() {
        return;
    }
    command.args.push("--dont-use-profile".to_owned());
    command.args.extend(toolkit.include_dirs.iter().map(|folder| format!("-I{}", folder.display())));
    for (name, folders) in [("PATH", &[programs][..]), ("LIBRARY_PATH", &toolkit.library_dirs)] {
        let folders: Vec<String> = folders.iter().map(paths::text).chain(cubinet_base::variable(name)).collect();
        command.env.push((name.to_owned(), folders.join(":")));
    }
}

fn check_codes(lead: &Unit, part: &Unit) -> Result<()> {
    let has = |code: &Code| part.codes.iter().any(|own| own.arch == code.arch && (own.machine || !code.machine));
    let Some(lacking) = lead.codes.iter().find(|code| !has(code)) else { return Ok(()) };
    let place = part.target.settings.arch.first().map_or(&part.target.name.place, |arch| &arch.place);
    let (part, arch, lead) = (part.name(), lacking.arch, lead.name());
    let message = format!("`{part}` has no code for sm_{arch}, which its device link with `{lead}` needs");
    Err(Diagnostic::usage(message).at(place).help("give both the same `arch`, as under [build]"))
}

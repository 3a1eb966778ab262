//! Steps that make shared libraries, programs and extensions.

use super::closure::LinkTarget;
use super::device_link::add_device_link;
use super::link_flags::{hiding_flags, user_link_flags};
use super::python_links::python_links;
use super::{msvc, prebuilt, steps, stubs};
use crate::graph::{BuildGraph, Step, Symlink};
use crate::locations::{
    PACKAGE_LINKS, SharedNames, object_folder, output_folder, product, project_folder, shared_names,
};
use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::{Result, paths, strings, unique};
use cubinet_formats::run_path_between;
use cubinet_manifest::{Binding, Linkage, TargetKind};
use cubinet_project::packages::frameworks::{TORCH, TORCH_STABLE};
use cubinet_project::packages::run_path;
use cubinet_project::{Package, UnitId, Use};
use cubinet_toolchain::python::Python;
use std::collections::HashSet;
use std::path::Path;

/// Returns the linked file.
pub fn add_link(target: LinkTarget, graph: &mut BuildGraph) -> Result<Utf8PathBuf> {
    let LinkTarget { workspace, id, unit, closure } = target;
    let output = product(workspace, unit, Linkage::Shared);
    let mut inputs = graph.targets[id].objects.all.clone();
    inputs.extend(add_device_link(target, graph, &object_folder(workspace, unit))?);
    let file_of = |library: &UnitId, kind| product(workspace, &workspace.units[*library], kind);
    // Archives come first, or a shared library's copy of one would stand in for objects that were device-linked.
    let (whole, archives): (Vec<UnitId>, Vec<UnitId>) =
        closure.archives.iter().partition(|library| workspace.units[**library].is_whole_archive());
    if !whole.is_empty() {
        // Their objects stand for them, as an archive may also hold a device link that must stay out.
        inputs = unique(
            inputs.into_iter().chain(whole.iter().flat_map(|library| graph.targets[*library].objects.all.clone())),
        );
    }
    inputs.extend(archives.iter().map(|library| file_of(library, Linkage::Static)));
    if workspace.host.is_msvc() {
        graph.add(msvc::link_step(target, inputs, &output))?;
        return Ok(output);
    }
    inputs.extend(closure.shared.iter().map(|library| file_of(library, Linkage::Shared)));

    let packages: Vec<_> = closure.packages.iter().map(|package| &workspace.packages[*package]).collect();
    let python = if packages.iter().any(|package| package.is_for_python) { workspace.python.as_ref() } else { None };
    let mut libraries = package_libraries(&packages);
    let (mut args, mut links, cwd) = (Vec::new(), Vec::new(), project_folder(workspace, unit));
    let user_flags = [closure.flags.clone(), user_link_flags(workspace, graph, id, &closure.parts(id))].concat();
    match &unit.target.kind {
        TargetKind::Library(_) => {
            let SharedNames { file, soname, linker_name } = shared_names(workspace, unit);
            args.extend(strings(["-shared", "-Xlinker", "-soname", "-Xlinker", &soname]));
            // clang leaves a sanitizer's functions for the program to supply.
            let is_sanitized =
                workspace.host.family == "clang" && user_flags.iter().any(|flag| flag.starts_with("-fsanitize="));
            if python.is_none() && !is_sanitized {
                args.push("-Wl,-z,defs".to_owned());
            }
            let lib = output_folder(workspace).join("lib");
            for (name, next) in [(&soname, &file), (&linker_name, &soname)] {
                if name != next {
                    links.push(Symlink { path: lib.join(name), target: next.into() });
                }
            }
        }
        TargetKind::Extension(_) => {
            args.push("-shared".to_owned());
            links = python_links(workspace, unit)?;
        }
        _ => libraries.extend(python.into_iter().flat_map(Python::embedding)),
    }
    args.extend(hiding_flags(unit, &closure.cuda_files, &user_flags));
    args.extend(workspace.host.runtime_flags().chain(workspace.host.target_flags()));
    args.extend(workspace.host.cross.iter().flat_map(|cross| cross.link_flags.iter().cloned()));
    // The driver is not there at build time, and libraries that need it cannot be checked.
    args.extend(strings(["-Wl,--allow-shlib-undefined", "-Wl,--enable-new-dtags", "-Wl,--no-as-needed"]));
    let (archives, shared): (Vec<_>, Vec<_>) =
        prebuilt::libraries(&user_flags, cwd).into_iter().partition(|file| file.extension() == Some("a"));
    // An installed program must not need the source tree. A package finds these by itself, when it is packed.
    let packages = closure.packages.iter().map(|package| &workspace.packages[*package]);
    let of_packages = packages.filter(|package| package.is_prebuilt && !workspace.is_for_package());
    let mut ready_made = prebuilt::libraries(&Vec::from_iter(of_packages.flat_map(|it| it.link.clone())), cwd);
    ready_made.retain(|file| file.extension() != Some("a"));
    let is_other = |library: &&String| !ready_made.iter().any(|file| file.as_str() == *library);
    let mut folders =
        run_paths(target, &output, &Vec::from_iter(libraries.iter().filter(is_other).cloned()), &mut links);
    let by_name =
        |library: String| if is_other(&&library) { vec![library] } else { prebuilt::by_name_if_unnamed(library, cwd) };
    let libraries: Vec<String> = libraries.into_iter().flat_map(by_name).collect();
    let shared = [shared, ready_made].concat();
    folders.extend(shared.iter().filter_map(|library| prebuilt_run_path(target, &output, library, &mut links)));
    for folder in unique(folders) {
        args.extend(strings(["-Xlinker", "-rpath", "-Xlinker", &folder]));
    }
    args.extend(inputs.iter().map(Utf8PathBuf::to_string).chain(libraries));
    args.push("-Wl,--as-needed".to_owned());
    args.extend_from_slice(&closure.cuda_files);
    args.extend(stubs::hide(target, graph, &user_flags, &mut inputs)?);
    args.extend(user_flags.into_iter().flat_map(|flag| prebuilt::by_name_if_unnamed(flag, cwd)));
    if !archives.is_empty() {
        // Their objects may call CUDA's libraries too.
        args.extend_from_slice(&closure.cuda_files);
    }
    if workspace.host.static_runtime {
        // An older system's libgcc_s lacks the newer arithmetic helpers. This archive has them, and no unwinder.
        args.push("-lgcc".to_owned());
    }
    args.extend(strings(["-o", output.as_str()]));
    let step = steps::link_step(workspace, id, &workspace.host.programs.cxx, args, &output);
    graph.add(Step { inputs, links, keeps_to_stable_abi: keeps_to_stable_abi(target), ..step })?;
    Ok(output)
}

fn keeps_to_stable_abi(LinkTarget { workspace, unit, .. }: LinkTarget) -> bool {
    let linked = workspace.linked(unit.uses());
    let uses = |name: &str| linked.iter().filter_map(Use::package).any(|id| workspace.packages[id].name == name);
    let has_binding =
        matches!(&unit.target.kind, TargetKind::Extension(binding) if binding.value == Binding::TorchStable);
    // A test may well use all of torch to try a library that does not.
    has_binding || uses(TORCH_STABLE) && !uses(TORCH)
}

/// For a shared library of `link-flags`. One among the sources is reached through `links`, which `install` makes copies.
fn prebuilt_run_path(
    target: LinkTarget,
    output: &Utf8Path,
    library: &Utf8Path,
    links: &mut Vec<Symlink>,
) -> Option<String> {
    let LinkTarget { workspace, unit, .. } = target;
    if !workspace.projects.iter().any(|project| library.starts_with(&project.folder)) {
        let is_of_target = workspace.host.sysroot().is_some_and(|top| library.starts_with(top));
        return if is_of_target { None } else { run_path(library.as_str()) };
    }
    let folder = prebuilt::folder(workspace, unit);
    links.extend(prebuilt::links(library, &folder));
    Some(run_path_between(output.with_file_name("").as_ref(), folder.as_ref()))
}

/// An archive that several packages name stands only with the last, and so after all that use it. Any earlier, its own
/// device link would be taken beside theirs.
fn package_libraries(packages: &[&Package]) -> Vec<String> {
    let archive = |arg: &String| if arg.ends_with(".a") { Path::new(arg).canonicalize().ok() } else { None };
    let (mut later, mut lists) = (HashSet::new(), Vec::new());
    for package in packages.iter().rev() {
        let is_later = |arg: &&String| archive(arg).is_some_and(|file| later.contains(&file));
        lists.push(Vec::from_iter(package.link.iter().filter(|arg| !is_later(arg)).cloned()));
        later.extend(package.link.iter().filter_map(archive));
    }
    lists.into_iter().rev().flatten().collect()
}

/// `lib`, then the folders of packages. Those that Cubinet installed are reached through `links` in `lib`, so that
/// a binary is the same whichever home folder they are in.
fn run_paths(target: LinkTarget, output: &Utf8Path, libraries: &[String], links: &mut Vec<Symlink>) -> Vec<String> {
    let LinkTarget { workspace, unit, closure, .. } = target;
    // What lies in the sysroot here lies in the root folder there.
    let on_target = |arg: &String| {
        let (top, file) = (workspace.host.sysroot()?.canonicalize().ok()?, Path::new(arg).canonicalize().ok()?);
        Some(paths::text(Path::new("/").join(file.strip_prefix(top).ok()?)))
    };
    let args = libraries.iter().chain(&closure.cuda_files);
    let mut folders: Vec<String> = args.filter_map(|arg| run_path(on_target(arg).as_ref().unwrap_or(arg))).collect();
    // A program loads libstdc++ for all its libraries, so it must find the newest that any of them needs.
    for package in workspace.needed(unit.uses()).iter().filter_map(Use::package) {
        let library = workspace.packages[package].link.iter().rfind(|arg| arg.contains("/libstdc++"));
        folders.extend(library.and_then(|library| run_path(library)));
    }
    if !workspace.host.static_runtime {
        folders.extend(workspace.host.programs.installed.iter().map(|(_, folder)| paths::text(folder)));
    }

    let own = output_folder(workspace).join("lib");
    let from_origin = |folder: &Utf8Path| run_path_between(output.with_file_name("").as_ref(), folder.as_ref());
    let through_link = |folder: String| {
        let tree = Utf8Path::new(&folder).strip_prefix(&workspace.home).ok().and_then(|inner| inner.iter().nth(1));
        let Some(path) = tree.map(|tree| own.join(PACKAGE_LINKS).join(tree)) else { return folder };
        match links.iter().find(|known| known.path == path) {
            Some(known) if known.target.as_str() != folder => return folder,
            Some(_) => {}
            None => links.push(Symlink { path: path.clone(), target: folder.into() }),
        }
        from_origin(&path)
    };
    let first = if closure.shared.is_empty() { None } else { Some(from_origin(&own)) };
    first.into_iter().chain(unique(folders).into_iter().map(through_link)).collect()
}

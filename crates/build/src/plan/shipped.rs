//! Links for packages. They have no run path of this machine, so none can be left in a file or change its bytes.

use crate::graph::{BuildGraph, Step, Work};
use crate::locations::{below_output, output_folder, product, utf8};
use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::{Result, paths, strings};
use cubinet_engine::Command;
use cubinet_formats::Link;
use cubinet_manifest::Linkage;
use cubinet_project::Workspace;
use cubinet_toolchain::libraries::{self, Lookup};
use std::collections::HashMap;

/// By the file that a build makes: the one to package, and what its link was given.
pub type Shipped = HashMap<Utf8PathBuf, (Utf8PathBuf, Link)>;

/// Adds a second link for each program, shared library and extension. The first runs only if a step needs its file.
pub fn link_for_packages(workspace: &Workspace, graph: &mut BuildGraph) -> Result<Shipped> {
    let mut shipped = Shipped::new();
    for unit in workspace.units.iter().filter(|unit| !unit.is_test() && unit.section() != "kernel") {
        let product = product(workspace, unit, Linkage::Shared);
        let Some(step) = graph.writer(&product).map(|id| graph.steps[id].clone()) else { continue };
        let Work::Link(command) = &step.work else { continue };
        let output = output_folder(workspace).join("shipped").join(below_output(workspace, &product));
        let (args, link) = without_run_paths(workspace, &step, command, &output);
        let (label, work) = (format!("{} to package", step.label), Work::Link(Command { args, ..command.clone() }));
        graph.add(Step { label, work, outputs: vec![output.clone()], links: Vec::new(), ..step })?;
        shipped.insert(product, (output, link));
    }
    Ok(shipped)
}

/// The arguments of the link that writes `output` in place of the step's file, and what they give the linker.
fn without_run_paths(workspace: &Workspace, step: &Step, command: &Command, output: &Utf8Path) -> (Vec<String>, Link) {
    let (cwd, mut link, mut args) = (&command.cwd, Link::default(), Vec::new());
    let own_name = workspace.path_arg(&step.outputs[0], cwd);
    let mut given = command.args.iter().map(String::as_str).peekable();
    while let Some(arg) = given.next() {
        let run_path = match arg {
            "-Xlinker" if given.next_if_eq(&"-rpath").is_some() => given.nth(1).map(|folder| real_folder(folder, step)),
            "-Wl,-rpath" => given.next_if(|next| next.starts_with("-Wl,/")).map(|next| next["-Wl,".len()..].into()),
            _ if arg.starts_with("-Wl,-rpath,/") || arg.starts_with("-Wl,-rpath=/") => {
                Some(arg["-Wl,-rpath,".len()..].into())
            }
            _ => None,
        };
        if let Some(folders) = run_path {
            link.folders.extend(folders.as_str().split(':').map(Into::into));
            args.extend(strings(["-Xlinker", "-rpath-link", "-Xlinker", &workspace.path_arg(&folders, cwd)]));
            continue;
        }
        let is_file = !arg.starts_with('-') && (arg.contains('/') || cwd.join(arg).is_file());
        if is_file && arg != own_name && paths::name(arg).contains(".so") {
            link.libraries.push(cwd.join(arg));
        }
        if is_file && [".o", ".a"].iter().any(|ending| arg.ends_with(ending)) {
            link.objects.push(cwd.join(arg));
        }
        link.asks_executable_stack |= arg.split(',').any(|part| ["execstack", "-zexecstack"].contains(&part));
        link.folders.extend(arg.strip_prefix("-L").map(|folder| cwd.join(folder)));
        link.allows_undefined |= arg == "-Wl,-z,undefs";
        args.push(if arg == own_name { workspace.path_arg(output, cwd) } else { arg.to_owned() });
    }
    for name in command.args.iter().filter_map(|arg| arg.strip_prefix("-l")) {
        link.objects.extend(libraries::find(&link.folders, name, Lookup::LinkerStatic));
    }
    // Debuggers find symbols that were split off by this number.
    args.push("-Wl,--build-id=sha1".to_owned());
    (args, link)
}

/// Where a run path of `step` leads.
fn real_folder(run_path: &str, step: &Step) -> Utf8PathBuf {
    let origin = step.outputs[0].with_file_name("");
    let folder = utf8(paths::tidy(run_path.replace("$ORIGIN", origin.as_str()).as_ref()));
    step.links.iter().find(|link| link.path == folder).map_or(folder, |link| link.target.clone())
}

//! Steps that write device code to files, and those that let a program embed the files.

use super::closure::LinkTarget;
use super::compile::{check_path_for_nvcc, flags_by_source};
use super::compiler_command::compiler_command;
use super::device_link;
use super::flags::{Options, inherited};
use crate::graph::{BuildGraph, Step, Work};
use crate::kernel_files::{self, KernelFile, kernel_files};
use crate::locations::{project_folder, utf8};
use camino::Utf8PathBuf;
use cubinet_base::{Result, escaped, paths, strings};
use cubinet_manifest::{At, KernelKind, is_on};
use cubinet_project::{Language, Use, Workspace};
use cubinet_toolchain::archs::gencodes;

/// The driver reads a cubin's and a fatbin's headers in place.
const ALIGNMENT: usize = 64;

/// Returns the files.
pub fn add_files(target: LinkTarget, graph: &mut BuildGraph, kind: &At<KernelKind>) -> Result<Vec<Utf8PathBuf>> {
    let LinkTarget { workspace, id, unit, .. } = target;
    let is_for_nvcc = |source: &&At<String>| matches!(Language::of(source), Ok(Some(Language::Cuda | Language::Cxx)));
    if let Some(other) = unit.sources.iter().find(|source| !is_for_nvcc(source)) {
        return Err(other.error(format!("`{}` holds no device code", other.value)).help("a kernel's sources are CUDA"));
    }
    if unit.sources.is_empty() {
        let error = unit.target.name.error(format!("`{}` has nothing to compile", unit.name()));
        return Err(error.help("add `sources = [\"src/*.cu\"]`"));
    }
    let (files, mode) = (kernel_files(workspace, unit), format!("--{}", kind.value));
    let (inherited, flags, cwd) =
        (inherited(workspace, unit)?, flags_by_source(workspace, unit)?, project_folder(workspace, unit));
    for file in &files {
        let (label, outputs) = (file.place(workspace), vec![file.path.clone()]);
        let step = if let Some(position) = file.source {
            let source = &unit.sources[position];
            let path = utf8(paths::tidy(&cwd.join(&source.value)));
            check_path_for_nvcc(&source.with(path.to_string()))?;
            let mut options = Options::new(workspace, unit, &inherited, &flags[position], Language::Cuda)?;
            options.device_code = gencodes(&file.codes, "sm");
            if is_on(&unit.target.settings.rdc) {
                options.device_code.push("-rdc=true".to_owned());
            }
            let mut command = compiler_command(workspace, unit, options)?;
            if path.extension() != Some("cu") {
                command.args.extend(strings(["-x", "cu"]));
            }
            let [input, output] = [&path, &file.path].map(|path| workspace.path_arg(path, cwd));
            command.args.extend(strings([&mode, &input, "-o", &output]));
            let step = Step::new("Compiled", label, Work::Compile(command), outputs, &source.place);
            Step { inputs: [vec![path], inherited.generated.clone()].concat(), ..step }
        } else {
            let (mut command, inputs) = device_link::command(target, graph, Some(&file.codes))?;
            let output = workspace.path_arg(&file.path, &command.cwd);
            command.args.extend(strings([&mode, "-o", &output]));
            Step { inputs, ..Step::new("Linked", label, Work::Link(command), outputs, &unit.target.name.place) }
        };
        graph.add(Step { owners: vec![id], ..step })?;
    }
    if workspace.units.iter().any(|user| user.uses().any(|used| *used == Use::Kernel(id))) {
        let written = [
            (kernel_files::header(workspace, unit), header(workspace, &files)),
            (kernel_files::assembly(workspace, unit), assembly(workspace, cwd, &files)),
        ];
        for (path, text) in written {
            let step =
                Step::new("Generated", paths::name(&path), Work::Write(text), vec![path], &unit.target.name.place);
            graph.add(Step { owners: vec![id], ..step })?;
        }
    }
    Ok(files.into_iter().map(|file| file.path).collect())
}

fn header(workspace: &Workspace, files: &[KernelFile]) -> String {
    let declare = |file: &KernelFile| {
        let name = file.symbol(workspace);
        format!("extern const char {name}[];\nextern const size_t {name}_size;\n")
    };
    let declarations: String = files.iter().map(declare).collect();
    let in_cxx = |line: &str| format!("#ifdef __cplusplus\n{line}\n#endif\n");
    format!("#pragma once\n#include <stddef.h>\n{}{declarations}{}", in_cxx("extern \"C\" {"), in_cxx("}"))
}

/// A zero follows each file and is not counted, as the driver takes PTX as a string. The symbols stay in their binary.
fn assembly(workspace: &Workspace, cwd: &std::path::Path, files: &[KernelFile]) -> String {
    let define = |file: &KernelFile| {
        let (name, path) = (file.symbol(workspace), escaped(&workspace.path_arg(&file.path, cwd), r#"\""#));
        let start = |name: &str| format!(".globl {name}\n.hidden {name}\n.type {name}, %object\n{name}:\n");
        format!(
            ".section .rodata.{name}, \"a\"\n.balign {ALIGNMENT}\n{}.incbin \"{path}\"\n1:\n.byte 0\n.balign 8\n{}.quad 1b - {name}\n",
            start(&name),
            start(&format!("{name}_size")),
        )
    };
    files.iter().map(define).collect()
}

//! Holds a linked file to torch's stable ABI.

use crate::graph::Step;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_formats::symbols;
use cubinet_manifest::{Binding, TargetKind};
use cubinet_project::packages::frameworks::{TORCH, TORCH_STABLE};
use cubinet_project::{Use, Workspace};
use std::collections::BTreeSet;
use std::path::Path;

/// How the names of the ABI's functions start.
const STABLE: [&[u8]; 2] = [b"aoti_torch_", b"torch_"];

/// Refuses, and removes, a file for that ABI which needs anything else of torch, or a function that its torch lacks.
pub fn check(workspace: &Workspace, step: &Step) -> Result<()> {
    let (Some(command), Some(owner)) = (step.command(), step.owners.first()) else { return Ok(()) };
    let unit = &workspace.units[*owner];
    let uses = |name: &str| {
        workspace.linked(unit.uses()).iter().filter_map(Use::package).any(|id| workspace.packages[id].name == name)
    };
    let has_binding =
        matches!(&unit.target.kind, TargetKind::Extension(binding) if binding.value == Binding::TorchStable);
    // A test may well use all of torch to try a library that does not.
    if !has_binding && (!uses(TORCH_STABLE) || uses(TORCH)) {
        return Ok(());
    }
    // In a matrix the workspace is another variant's, so only the command tells which torch it is.
    let Some(library) = command.args.iter().find(|arg| arg.ends_with("/libtorch_cpu.so")) else { return Ok(()) };
    let output = step.outputs[0].as_std_path();
    let needed = symbols::unchecked(output)?;
    let mut undefined = needed.clone();
    for file in paths::entries(&Path::new(library).with_file_name("")) {
        if cubinet_formats::libraries::is_of_torch(&paths::name(&file)) && paths::is_elf(&file) {
            symbols::remove_defined(&file, &mut undefined)?;
        }
    }
    let is_stable = |name: &Vec<u8>| STABLE.iter().any(|start| name.starts_with(start));
    let unstable: BTreeSet<_> = needed.difference(&undefined).filter(|name| !is_stable(name)).cloned().collect();
    undefined.retain(|name| name.starts_with(STABLE[0]));
    let name = paths::name(output);
    let error = if !unstable.is_empty() {
        Diagnostic::failure(format!("{name} needs what is outside torch's stable ABI: {}", symbols::listed(&unstable)))
            .help("keep to the headers in torch/csrc/stable and torch/headeronly, or use `binding = \"torch\"`")
    } else if !undefined.is_empty() {
        Diagnostic::failure(format!("{name} needs what this torch lacks: {}", symbols::listed(&undefined)))
            .help("build against a later torch, or one for CUDA")
    } else {
        return Ok(());
    };
    paths::remove(output).cannot("remove", output)?;
    Err(error.at(&step.place))
}

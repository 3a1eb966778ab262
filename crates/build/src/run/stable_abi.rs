//! Holds a linked file to torch's stable ABI.

use crate::graph::Step;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_formats::symbols;
use std::collections::BTreeSet;
use std::path::Path;

/// How the names of the ABI's functions start.
const STABLE: [&[u8]; 2] = [b"aoti_torch_", b"torch_"];

/// Refuses, and removes, a file for that ABI which needs anything else of torch, or a function that its torch lacks.
pub fn check(step: &Step) -> Result<()> {
    let (Some(command), true) = (step.command(), step.keeps_to_stable_abi) else { return Ok(()) };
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

//! Steps that hold a target's kernels to `max-registers`, `max-stack` and `no-spills`, before anything links them.

use crate::graph::{BuildGraph, KernelCheck, Step, Work};
use crate::kernel_files::kind_of;
use crate::locations::object_folder;
use camino::Utf8PathBuf;
use cubinet_base::Result;
use cubinet_inspect::FIRST_TO_RECORD_SPILLS;
use cubinet_manifest::{At, KernelKind, is_on};
use cubinet_project::{UnitId, Workspace};
use std::collections::HashSet;

/// Older machine code does not show its spills, so `ptxas` itself has to refuse them.
const REFUSE_SPILLS: &str = "-Xptxas=--warn-on-spills,--warning-as-error";

pub fn add_checks(workspace: &Workspace, graph: &mut BuildGraph, id: UnitId) -> Result<()> {
    let unit = &workspace.units[id];
    let limits = &unit.target.settings.limits;
    let number = |limit: &Option<At<u32>>| limit.as_ref().map(|limit| limit.value);
    let set = (number(&limits.registers), number(&limits.stack), is_on(&limits.no_spills));
    let Some(cuda) = &workspace.cuda else { return Ok(()) };
    if set == (None, None, false) {
        return Ok(());
    }
    let (mut objects, kernel) = (graph.targets[id].objects.clone(), kind_of(unit));
    if kernel.is_some_and(KernelKind::has_machine_code) && objects.all.is_empty() {
        objects.all = graph.targets[id].goals.clone();
    } else if !objects.has_cuda {
        return Ok(());
    }
    let [all, relocatable] = [&objects.all, &objects.relocatable].map(HashSet::<&Utf8PathBuf>::from_iter);
    let reads = |step: &Step, files: &HashSet<&Utf8PathBuf>| step.inputs.iter().any(|input| files.contains(input));
    let is_nvcc = |step: &Step| step.command().is_some_and(|command| command.program == cuda.toolkit.nvcc);
    let device_links = graph.steps.iter().filter(|step| is_nvcc(step) && reads(step, &relocatable));
    let device_links: Vec<Utf8PathBuf> = device_links.map(|step| step.outputs[0].clone()).collect();
    if is_on(&limits.no_spills) && cuda.toolkit.version.0[..] < FIRST_TO_RECORD_SPILLS[..] {
        let makes_code = |step: &Step| all.contains(&step.outputs[0]) || device_links.contains(&step.outputs[0]);
        for step in graph.steps.iter_mut().filter(|step| is_nvcc(step) && makes_code(step)) {
            if let Work::Compile(command) | Work::Link(command) = &mut step.work {
                command.args.push(REFUSE_SPILLS.to_owned());
            }
        }
    }

    for device_link in [None].into_iter().chain(device_links.iter().map(Some)) {
        let name = unit.full_name();
        let (label, passed, checked) = match device_link {
            Some(object) => {
                (format!("the linked kernels of {name}"), format!("{object}.{name}.checked").into(), &[object].into())
            }
            None => (format!("the kernels of {name}"), object_folder(workspace, unit).join("limits.checked"), &all),
        };
        for link in graph.steps.iter_mut().filter(|step| matches!(step.work, Work::Link(_)) && reads(step, checked)) {
            link.inputs.push(Utf8PathBuf::clone(&passed));
        }
        // No link waits for a kernel's files.
        if kernel.is_some() {
            graph.targets[id].goals.push(passed.clone());
        }
        let check =
            KernelCheck { limits: limits.clone(), text: format!("{set:?}"), has_device_link: device_link.is_some() };
        let step = Step::new("Checked", label, Work::Check(check), vec![passed], &unit.target.name.place);
        let inputs = objects.all.iter().chain(device_link).cloned().collect();
        graph.add(Step { inputs, owners: vec![id], ..step })?;
    }
    Ok(())
}

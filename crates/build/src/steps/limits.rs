//! Holds a target's kernels to `max-registers`, `max-stack` and `no-spills`, before anything links them.

use super::{Plan, Step, Work};
use cubinet_base::arch::Arch;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_engine::{Engine, Inputs};
use cubinet_inspect::{Code, Contents, FIRST_TO_RECORD_SPILLS, Function, ImageKind, Usage, readable_name};
use cubinet_manifest::{At, KernelLimits, is_on};
use cubinet_store::Moment;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

/// Older machine code does not show its spills, so `ptxas` itself has to refuse them.
const REFUSE_SPILLS: &str = "-Xptxas=--warn-on-spills,--warning-as-error";

/// Kernels that one error names.
const MOST_NAMED: usize = 10;

/// Its step reads the target's objects, then the device link if there is one, and writes an empty file.
#[derive(Clone, Debug)]
pub struct Check {
    limits: KernelLimits,
    /// The limits as text, so that a change of them runs the step again.
    pub text: String,
    /// A kernel's figures are final only there, as they cover the functions that it calls.
    has_device_link: bool,
}

impl Plan<'_> {
    pub(super) fn check_limits(&mut self, index: usize) -> Result<()> {
        let unit = &self.workspace.units[index];
        let limits = &unit.target.settings.limits;
        let number = |limit: &Option<At<u32>>| limit.as_ref().map(|limit| limit.value);
        let set = (number(&limits.registers), number(&limits.stack), is_on(&limits.no_spills));
        let is_wanted = set != (None, None, false) && self.objects[index].has_cuda;
        let Some(cuda) = self.workspace.cuda.as_ref().filter(|_| is_wanted) else { return Ok(()) };

        let objects = self.objects[index].all.clone();
        let takes_objects = |step: &Step| step.inputs.iter().any(|input| objects.contains(input));
        let is_nvcc = |step: &Step| step.command().is_some_and(|command| command.program == cuda.toolkit.nvcc);
        let relocatable = &self.objects[index].relocatable;
        let device_links: Vec<String> = (self.steps.iter())
            .filter(|step| is_nvcc(step) && step.inputs.iter().any(|input| relocatable.contains(input)))
            .map(|step| step.outputs[0].clone())
            .collect();
        if is_on(&limits.no_spills) && cuda.toolkit.version.0[..] < FIRST_TO_RECORD_SPILLS[..] {
            let makes_code =
                |step: &Step| objects.contains(&step.outputs[0]) || device_links.contains(&step.outputs[0]);
            for step in self.steps.iter_mut().filter(|step| is_nvcc(step) && makes_code(step)) {
                if let Work::Compile(command) | Work::Link(command) = &mut step.work {
                    command.args.push(REFUSE_SPILLS.to_owned());
                }
            }
        }

        for device_link in [None].into_iter().chain(device_links.iter().map(Some)) {
            let passed = match device_link {
                Some(object) => format!("{object}.{}.checked", unit.full_name()),
                None => format!("{}/limits.checked", self.object_folder(unit)),
            };
            let waits = |step: &Step| device_link.map_or(takes_objects(step), |object| step.inputs.contains(object));
            let links = self.steps.iter_mut().filter(|step| matches!(step.work, Work::Link(_)) && waits(step));
            links.for_each(|link| link.inputs.push(passed.clone()));
            let check =
                Check { limits: limits.clone(), text: format!("{set:?}"), has_device_link: device_link.is_some() };
            let label = format!("the {}kernels of {}", device_link.map_or("", |_| "linked "), unit.full_name());
            let step = Step::new("Checked", label, Work::Check(check), passed, &unit.target.name.place);
            self.add(Step {
                inputs: objects.iter().chain(device_link).cloned().collect(),
                owners: vec![index],
                ..step
            })?;
        }
        Ok(())
    }
}

impl Check {
    pub(crate) fn perform(&self, step: &Step, engine: &Engine) -> Result<Inputs> {
        Moment::next();
        let passed = Path::new(&step.outputs[0]);
        let inputs = engine.declare(&step.inputs).cannot("read the objects beside", passed)?;
        let files = step.inputs.iter().map(|input| Contents::read(input.as_ref())).collect::<Result<Vec<_>>>()?;
        let (own, linked) = files.split_at(files.len() - usize::from(self.has_device_link));
        let own = || own.iter().flat_map(Contents::codes);
        // A device link also holds other targets' kernels. Those of LTO cannot be told apart.
        let symbols: HashSet<&String> = own().flat_map(Code::kernels).map(|kernel| &kernel.symbol).collect();
        let is_lto = own().any(|code| code.image.kind == ImageKind::Lto);
        let mut functions: Vec<(Arch, &Function)> = Vec::new();
        for code in own().chain(linked.iter().flat_map(Contents::codes)) {
            let is_ours =
                |function: &&Function| code.image.is_relocatable || is_lto || symbols.contains(&function.symbol);
            functions.extend(code.functions.iter().filter(is_ours).map(|function| (code.image.arch, function)));
        }
        self.judge(&functions)?;
        paths::write_if_changed(passed, b"").cannot("write", passed).map(|()| inputs)
    }

    fn judge(&self, functions: &[(Arch, &Function)]) -> Result<()> {
        let KernelLimits { registers, stack, no_spills } = &self.limits;
        if let Some(limit) = registers {
            let fault = |usage: Usage| (usage.registers > limit.value).then(|| format!("uses {}", usage.registers));
            refuse(limit, &format!("more than {} registers", limit.value), functions, fault).map_err(|error| {
                error.help("give it `__launch_bounds__` or `__maxnreg__`, keep fewer values live, or raise the limit")
            })?;
        }
        if let Some(limit) = no_spills.as_ref().filter(|limit| limit.value) {
            let count = |spills: u32| format!("has {spills} instructions that store or reload them");
            let fault = |usage: Usage| usage.spills.filter(|spills| *spills > 0).map(count);
            refuse(limit, "spilled registers", functions, fault).map_err(|error| {
                error.help("keep fewer values live, or allow more registers in `__launch_bounds__` or `-maxrregcount`")
            })?;
        }
        if let Some(limit) = stack {
            let fault = |usage: Usage| match usage.stack {
                Some(bytes) => (bytes > limit.value).then(|| format!("uses {bytes}")),
                None => Some("is recursive, so its stack has no bound".to_owned()),
            };
            refuse(limit, &format!("more than {} bytes of stack", limit.value), functions, fault).map_err(|error| {
                error.help("spills, calls and arrays with a variable index take stack; avoid them, or raise the limit")
            })?;
        }
        Ok(())
    }
}

/// Fails with the functions for which `fault` has something to say.
fn refuse<T>(
    limit: &At<T>,
    what: &str,
    functions: &[(Arch, &Function)],
    fault: impl Fn(Usage) -> Option<String>,
) -> Result<()> {
    let line = |(arch, function): &(Arch, &Function)| {
        fault(function.usage?).map(|fault| format!("{} {fault} on sm_{arch}", readable_name(&function.symbol)))
    };
    let all: BTreeSet<String> = functions.iter().filter_map(line).collect();
    let mut lines: Vec<String> = all.iter().take(MOST_NAMED).cloned().collect();
    lines.extend((all.len() > MOST_NAMED).then(|| format!("and {} more", all.len() - MOST_NAMED)));
    match lines.is_empty() {
        true => Ok(()),
        false => Err(Diagnostic::failure(format!("device code has {what}:\n{}", lines.join("\n"))).at(&limit.place)),
    }
}

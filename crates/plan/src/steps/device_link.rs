//! Joins relocatable device code.
//!
//! Each program, shared library and extension gets one device link, over its own objects and those of every static
//! library in it. Device code cannot be linked across a shared library's border.

use super::link::Closure;
use super::{Plan, Step, Work};
use crate::{archs, unique};
use cubinet_base::{Result, paths};
use cubinet_exec::Command;
use cubinet_manifest::is_on;
use cubinet_toolchain::quote;

/// Options of the compile that the device link must be given too.
const REPEATED: [&str; 6] = [
    "-G",
    "--device-debug",
    "-lineinfo",
    "--generate-line-info",
    "-Wno-deprecated-gpu-targets",
    "--Wno-deprecated-gpu-targets",
];

impl Plan<'_> {
    /// The object that holds the linked device code, if there is any to link.
    pub(super) fn device_link(&mut self, index: usize, closure: &Closure) -> Result<Option<String>> {
        let (workspace, unit) = (self.workspace, &self.workspace.units[index]);
        let parts: Vec<usize> = [index]
            .iter()
            .chain(&closure.archives)
            .copied()
            .filter(|part| !self.objects[*part].relocatable.is_empty())
            .collect();
        let Some(cuda) = workspace.cuda.as_ref().filter(|_| closure.needs_device_link) else { return Ok(None) };
        let lead = &workspace.units[parts.first().copied().unwrap_or(index)];
        for part in parts.iter().map(|part| &workspace.units[*part]) {
            if let Some(lacking) = lead
                .codes
                .iter()
                .find(|code| !part.codes.iter().any(|has| has.arch == code.arch && (has.machine || !code.machine)))
            {
                let place = part.target.settings.arch.first().map_or(&part.target.name.place, |arch| &arch.place);
                let message = format!(
                    "`{}` has no code for sm_{}, which its device link with `{}` needs",
                    part.name(),
                    lacking.arch,
                    lead.name()
                );
                return Err(cubinet_base::Diagnostic::usage(message)
                    .at(place)
                    .help("give both the same `arch`, as under [build]"));
            }
        }
        let settings = || parts.iter().map(|part| &workspace.units[*part].target.settings);
        let mut inputs = unique(parts.iter().flat_map(|part| self.objects[*part].relocatable.iter().cloned()));
        inputs.extend(closure.device_archives.iter().cloned());
        let cwd = &workspace.layout.root;
        let mut args = vec!["-ccbin".to_owned(), paths::text(&workspace.host.programs.cxx), "-dlink".to_owned()];
        // Hidden, so that a program and a shared library that hold the same objects each register their own.
        args.extend(["-fPIC", "-fvisibility=hidden"].map(quote::for_host));
        args.extend(archs::gencodes(&lead.codes, "sm"));
        args.extend(settings().any(|settings| is_on(&settings.device_lto)).then(|| "-dlto".to_owned()));
        let flags = settings().flat_map(|settings| &settings.flags.cuda).map(|flag| flag.value.clone());
        args.extend(unique(flags.filter(|flag| REPEATED.contains(&flag.as_str()) || flag.starts_with("-Xnvlink="))));
        args.extend(inputs.iter().map(|input| self.shown(input, cwd)));
        let command = Command { program: cuda.toolkit.nvcc.clone(), args, cwd: cwd.clone(), env: Vec::new() };
        let (label, output) =
            (format!("the device code of {}", unit.full_name()), format!("{}/device-link.o", self.object_folder(unit)));
        let step = |command, output| Step {
            inputs,
            ..Step::new("Linked", label, Work::Link(command), output, &unit.target.name.place)
        };
        self.add_once(index, command, output, step).map(Some)
    }
}

//! The files of a `[kernel.NAME]`, and the names by which a program that embeds them knows them.

use crate::locations::{object_folder, output_folder};
use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::arch::Code;
use cubinet_base::unique;
use cubinet_manifest::{At, KernelKind, TargetKind, is_on};
use cubinet_project::{ProjectId, Unit, Use, Workspace};

/// In the profile's folder, in a Python package, and in `share/PROJECT`.
pub const KERNELS: &str = "kernels";

pub struct KernelFile {
    pub path: Utf8PathBuf,
    /// The position of its source among the target's. `None` if it is linked from all of them.
    pub source: Option<usize>,
    pub codes: Vec<Code>,
}

impl KernelFile {
    /// From `kernels/` on.
    pub fn place(&self, workspace: &Workspace) -> String {
        self.path.strip_prefix(output_folder(workspace)).unwrap_or(&self.path).to_string()
    }

    /// `scale_sm_90_cubin` for `kernels/scale.sm_90.cubin`.
    pub fn symbol(&self, workspace: &Workspace) -> String {
        let name = self.place(workspace)[KERNELS.len() + 1..].replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
    }
}

pub fn kind_of(unit: &Unit) -> Option<KernelKind> {
    if let TargetKind::Kernel(kind) = &unit.target.kind { Some(kind.value) } else { None }
}

/// Whether its sources are compiled to objects, which a device link joins.
pub fn is_linked(unit: &Unit) -> bool {
    let settings = &unit.target.settings;
    kind_of(unit).is_some_and(KernelKind::has_machine_code) && (is_on(&settings.rdc) || is_on(&settings.device_lto))
}

/// Empty for another target, and in a build without CUDA.
pub fn kernel_files(workspace: &Workspace, unit: &Unit) -> Vec<KernelFile> {
    let (Some(kind), Some(oldest)) = (kind_of(unit), unit.codes.first()) else { return Vec::new() };
    let lists: Vec<Vec<Code>> = match kind {
        KernelKind::Fatbin => vec![unit.codes.clone()],
        KernelKind::Cubin => {
            let machine =
                unit.codes.iter().filter(|code| code.machine || unit.codes.iter().all(|other| !other.machine));
            machine.map(|code| vec![Code::machine(code.arch)]).collect()
        }
        // The driver compiles it for every later GPU.
        KernelKind::Ptx | KernelKind::OptixIr => vec![vec![Code { arch: oldest.arch, machine: false, ptx: true }]],
    };
    let stem = |source: &str| Utf8Path::new(source).file_stem().unwrap_or_default().to_owned();
    let names: Vec<(Option<usize>, String)> = match &unit.sources[..] {
        _ if is_linked(unit) => vec![(None, unit.name().to_owned())],
        [_] => vec![(Some(0), unit.name().to_owned())],
        all => {
            all.iter().enumerate().map(|(n, it)| (Some(n), format!("{}/{}", unit.name(), stem(&it.value)))).collect()
        }
    };
    let (folder, mut files) = (output_folder(workspace).join(KERNELS), Vec::new());
    for (source, name) in names {
        for codes in &lists {
            let arch = if lists.len() > 1 { format!(".sm_{}", codes[0].arch) } else { String::new() };
            let path = folder.join(format!("{name}{arch}.{}", kind.extension()));
            files.push(KernelFile { path, source, codes: codes.clone() });
        }
    }
    files
}

/// The kernels that the target embeds.
pub fn embedded<'w>(workspace: &'w Workspace, unit: &Unit) -> Vec<&'w Unit> {
    unique(unit.uses().filter_map(Use::kernel)).into_iter().map(|id| &workspace.units[id]).collect()
}

/// `NAME.EXTENSION.h`, which declares the embedded files. It is alone in its folder.
pub fn header(workspace: &Workspace, kernel: &Unit) -> Utf8PathBuf {
    let extension = kind_of(kernel).unwrap_or_default().extension();
    object_folder(workspace, kernel).join(format!("include/{}.{extension}.h", kernel.name()))
}

/// The assembly that defines them.
pub fn assembly(workspace: &Workspace, kernel: &Unit) -> Utf8PathBuf {
    object_folder(workspace, kernel).join(format!("{}.s", kernel.name()))
}

/// The files of the kernels that `uses` under `[wheel]` names, each after its path among the Python modules.
pub fn in_python_package(workspace: &Workspace, project: ProjectId, uses: &[At<String>]) -> Vec<(String, Utf8PathBuf)> {
    let mut extensions = workspace.units.iter().filter(|unit| unit.project == project && unit.section() == "extension");
    let project = &workspace.projects[project];
    let package = match extensions.find_map(|unit| unit.name().split_once('.')) {
        Some((package, _)) => package.to_owned(),
        None => project.about.name.replace(['-', '.', '+'], "_"),
    };
    let named = uses.iter().filter_map(|name| project.names.get(&name.value)).flatten();
    let files = named.filter_map(Use::kernel).flat_map(|id| kernel_files(workspace, &workspace.units[id]));
    files.map(|file| (format!("{package}/{}", file.place(workspace)), file.path)).collect()
}

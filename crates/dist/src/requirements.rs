//! The other wheels that a wheel's binaries load: NVIDIA's, torch and tvm-ffi.

use crate::editable::Modules;
use crate::variant::Variant;
use cubinet_base::{Result, Version, paths, unique};
use cubinet_build::plan::closure::Closure;
use cubinet_formats::libraries::{Nvidia, is_external, is_of_torch};
use cubinet_formats::{Outside, Requirement, python_version};
use cubinet_inspect::Host;
use cubinet_project::UnitId;
use cubinet_project::packages::frameworks::{TORCH, TORCH_STABLE, TVM_FFI, TVM_FFI_PROJECT};
use cubinet_toolchain::libraries::{self, Lookup};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// NVIDIA's libraries that the targets `units` and the ready-made files among `modules` may load, as far as is known
/// before the build. A link can only drop some of them.
pub fn expected_libraries(variant: &Variant, units: &[UnitId], modules: &Modules) -> Result<Vec<Outside>> {
    let (workspace, files) = (variant.workspace, modules.sources.iter().map(|(_, file)| PathBuf::from(file)));
    let mut given: Vec<PathBuf> = files.filter(|file| paths::name(file).contains(".so")).collect();
    for &index in units {
        let unit = &workspace.units[index];
        let (closure, base) =
            (Closure::of_target(workspace, &variant.graph, index)?, &workspace.projects[unit.project].folder);
        let of_packages = closure.package_args(workspace);
        let own = unit.target.settings.link_flags.iter().map(|flag| &flag.value);
        let args: Vec<&String> =
            closure.cuda_files.iter().chain(of_packages).chain(&closure.flags).chain(own).collect();
        let mut folders: Vec<PathBuf> =
            args.iter().filter_map(|arg| Some(base.join(arg.strip_prefix("-L")?))).collect();
        folders.extend(workspace.cuda.iter().flat_map(|cuda| cuda.toolkit.library_dirs.clone()));
        for arg in args {
            match arg.strip_prefix("-l") {
                Some(name) => given.extend(libraries::find(&folders, name, Lookup::Shared)),
                None if paths::name(arg).contains(".so") => given.push(base.join(arg)),
                None => {}
            }
        }
    }
    let mut libraries = Vec::new();
    for file in unique(given).into_iter().filter(|file| !is_of_torch(&paths::name(file))) {
        let Ok(host) = Host::read(&file) else { continue };
        let beside = |name: &str| Some(file.with_file_name(name)).filter(|path| path.is_file());
        match host.soname {
            Some(soname) if Nvidia::of(&soname).is_some() => libraries.push(Outside { soname, file: Some(file) }),
            _ => libraries.extend(host.needed.into_iter().map(|soname| Outside { file: beside(&soname), soname })),
        }
    }
    let external = variant.context.manifest.packaging(variant.facts()).external;
    libraries.retain(|library| !is_external(&library.soname, &external));
    Ok(libraries)
}

/// The wheels that hold `libraries`, and the frameworks.
pub fn requirements<'l>(variant: &Variant, libraries: impl Iterator<Item = &'l Outside>) -> Result<Vec<Requirement>> {
    let (torch, stable) = (variant.version_of(TORCH), variant.version_of(TORCH_STABLE));
    let mut texts = BTreeSet::new();
    if let Some(cuda) = variant.cuda()
        && !variant.is_tegra()
    {
        for library in libraries {
            let Some(family) = Nvidia::of(&library.soname) else { continue };
            // torch pins these wheels, and a minor version of ours could rule its choice out.
            let (file, oldest) = match torch.or(stable) {
                Some(_) => (None, Version(vec![cuda.major()])),
                None => (library.file.as_deref(), cuda.clone()),
            };
            texts.insert(family.requirement(&library.soname, file, &oldest));
        }
    }
    // torch keeps its C++ interface for no two releases. An index has no label such as `+cu130` to match.
    if let Some(version) = torch {
        texts.insert(format!("torch=={}", python_version(version)?.without_local()));
    } else if let Some(version) = stable.and_then(Version::leading) {
        texts.insert(format!("torch>={}", version.release()));
    }
    // Before its version 1, each minor version of tvm-ffi may change the ABI.
    if let Some(version) = variant.version_of(TVM_FFI).and_then(Version::leading) {
        let next =
            if version.major() == 0 { format!("0.{}", version.part(1) + 1) } else { (version.major() + 1).to_string() };
        texts.insert(format!("{TVM_FFI_PROJECT}>={version},<{next}"));
    }
    texts.iter().map(|text| Requirement::parse(text)).collect()
}

//! All that is linked with a target's own objects.

use super::flags::values;
use super::link_flags::{needs_runtime, own_link_flags, runtime_flags};
use super::prebuilt;
use crate::graph::BuildGraph;
use crate::locations::project_folder;
use camino::Utf8PathBuf;
use cubinet_base::{OrLog, PlaceContext, Result, paths, strings, unique};
use cubinet_manifest::{Linkage, is_on};
use cubinet_project::{CudaLibrary, PackageId, Unit, UnitId, Use, Workspace};
use itertools::Itertools;

/// What the static CUDA runtime needs on systems before glibc 2.34.
const SYSTEM_LIBRARIES: [&str; 3] = ["-ldl", "-lrt", "-lpthread"];

#[derive(Debug, Default)]
pub struct Closure {
    /// Each before those that it needs.
    pub archives: Vec<UnitId>,
    pub shared: Vec<UnitId>,
    pub packages: Vec<PackageId>,
    pub cuda: Vec<(&'static CudaLibrary, Linkage)>,
    /// The linker's arguments for `cuda`.
    pub cuda_files: Vec<String>,
    /// The `link-flags` that libraries pass on.
    pub flags: Vec<String>,
    /// Archives of packages and of `link-flags` that may hold relocatable device code.
    pub device_archives: Vec<Utf8PathBuf>,
    pub needs_device_link: bool,
}

/// A target, with all that it links.
#[derive(Clone, Copy)]
pub(super) struct LinkTarget<'a> {
    pub workspace: &'a Workspace,
    pub id: UnitId,
    pub unit: &'a Unit,
    pub closure: &'a Closure,
}

impl Closure {
    /// For the target's own link.
    pub fn of_target(workspace: &Workspace, graph: &BuildGraph, id: UnitId) -> Result<Self> {
        let uses: Vec<Use> = workspace.units[id].uses().copied().collect();
        Self::new(workspace, graph, id, &uses, true)
    }

    /// What must be linked where the target is, if `uses` are its uses that count. With `holds_objects`, its own objects are
    /// there too.
    pub(crate) fn new(
        workspace: &Workspace,
        graph: &BuildGraph,
        id: UnitId,
        uses: &[Use],
        holds_objects: bool,
    ) -> Result<Self> {
        let (mut closure, mut cuda, mut named) = (Self::default(), Vec::new(), Vec::new());
        for used in workspace.linked(uses.iter()) {
            match used {
                Use::Library(library, kind) => {
                    let (unit, objects) = (&workspace.units[library], &graph.targets[library].objects);
                    if objects.all.is_empty() || kind == Linkage::Static {
                        closure.flags.extend(passed_on(workspace, unit));
                        closure.flags.extend(runtime_flags(workspace, unit, objects));
                    }
                    closure.flags.extend(public_flags(workspace, unit));
                    match kind {
                        _ if objects.all.is_empty() => {}
                        Linkage::Static => closure.archives.push(library),
                        Linkage::Shared => closure.shared.push(library),
                    }
                }
                Use::Package(package) => closure.packages.push(package),
                Use::Cuda(library, kind) => {
                    cuda.push(library);
                    named.extend(kind.map(|kind| (library, kind)));
                }
                Use::Generator(_) | Use::Kernel(_) => {}
            }
        }
        let Some(toolkit) = &workspace.cuda else { return Ok(closure) };
        let parts = if holds_objects { closure.parts(id) } else { closure.archives.clone() };
        let packages = || closure.packages.iter().map(|package| &workspace.packages[*package]);
        let cuda_link = |part: &UnitId| Some(workspace.units[*part].target.settings.cuda_link.as_ref()?.value);
        let mut requested = closure.parts(id).iter().find_map(cuda_link);
        // torch loads the shared runtime, and a second copy would have its own current device.
        if requested.is_none() && packages().any(|package| package.name == "torch") {
            requested = Some(Linkage::Shared);
        }
        let kind_of = |library: &CudaLibrary| {
            library.linkage(named.iter().find(|(known, _)| *known == library).map(|(_, kind)| *kind).or(requested))
        };
        let is_msvc = workspace.host.is_msvc();
        let unit = &workspace.units[id];
        let flags =
            if holds_objects { [closure.flags.clone(), own_link_flags(unit)].concat() } else { closure.flags.clone() };
        let of_packages = packages().flat_map(|package| &package.link).filter(|arg| arg.starts_with('/'));
        let files =
            of_packages.map(Utf8PathBuf::from).chain(prebuilt::libraries(&flags, project_folder(workspace, unit)));
        // nvcc adds the device runtime by itself, and nvlink takes nothing after it.
        let is_linked = |file: &Utf8PathBuf| file.extension() == Some("a") && !file.ends_with("libcudadevrt.a");
        let real = |file: &Utf8PathBuf| file.canonicalize().unwrap_or_default();
        closure.device_archives = files.filter(is_linked).unique_by(real).collect();
        // A target without device code of its own asks for the device link of such archives with `rdc`.
        let links_archives = holds_objects
            && is_on(&unit.target.settings.rdc)
            && unit.section() != "kernel"
            && closure.device_archives.iter().any(has_relocatable_code);
        closure.needs_device_link = links_archives
            || parts.iter().any(|part| !graph.targets[*part].objects.relocatable.is_empty())
            || !is_msvc && cuda.iter().any(|library| library.needs_device_link(kind_of(library)));
        let needs_runtime = !cuda.is_empty()
            || links_archives
            || parts.iter().any(|part| graph.targets[*part].objects.has_cuda)
            || packages().any(|package| package.needs_cuda);
        cuda.retain(|library| *library != CudaLibrary::RUNTIME);
        if closure.needs_device_link {
            cuda.push(CudaLibrary::DEVICE_RUNTIME);
        }
        if needs_runtime {
            cuda.push(CudaLibrary::RUNTIME);
        }
        let place = &workspace.units[id].target.name.place;
        for library in unique(cuda) {
            let (kind, files) = match kind_of(library) {
                kind if is_msvc => library.on_windows(kind),
                kind => (kind, library.files(toolkit, kind).at(place)?),
            };
            if library.needs_device_link(kind) {
                closure.device_archives.extend(files.first().map(Into::into));
            }
            closure.cuda_files.extend(files);
            closure.cuda.push((library, kind));
        }
        if needs_runtime && !is_msvc {
            closure.cuda_files.extend(strings(SYSTEM_LIBRARIES));
        }
        Ok(closure)
    }

    /// The targets whose objects are in the link of the target `id`, itself first.
    pub(crate) fn parts(&self, id: UnitId) -> Vec<UnitId> {
        unique([id].into_iter().chain(self.archives.iter().copied()))
    }

    /// The linker's arguments for its packages.
    pub fn package_args<'w>(&self, workspace: &'w Workspace) -> impl Iterator<Item = &'w String> {
        self.packages.iter().flat_map(|package| &workspace.packages[*package].link)
    }
}

fn has_relocatable_code(archive: &Utf8PathBuf) -> bool {
    let images = cubinet_inspect::device_code(archive.as_ref()).or_log("read an archive's GPU code");
    images.unwrap_or_default().iter().any(|image| image.is_relocatable)
}

/// What every link of a library's users needs: its `public-link-flags`, and the libraries that its public flags call.
fn public_flags(workspace: &Workspace, library: &Unit) -> Vec<String> {
    let (settings, folder) = (&library.target.settings, project_folder(workspace, library));
    let absolute = |flag: String| match flag.strip_prefix("-L") {
        Some(inner) if !inner.is_empty() => format!("-L{}", paths::tidy(&folder.join(inner)).display()),
        _ if !flag.starts_with('-') && folder.join(&flag).exists() => paths::text(paths::tidy(&folder.join(flag))),
        _ => flag,
    };
    let compile = [&settings.public_flags.host, &settings.public_flags.cxx, &settings.public_flags.c];
    let runtime = compile.into_iter().flat_map(values).filter(|flag| needs_runtime(flag));
    runtime.chain(values(&settings.public_link_flags).map(absolute)).collect()
}

/// The `link-flags` that a library's objects need wherever they are linked. Others are for its own link.
fn passed_on(workspace: &Workspace, library: &Unit) -> impl Iterator<Item = String> {
    let absolute = |path: &str| paths::text(paths::tidy(&project_folder(workspace, library).join(path)));
    library.target.settings.link_flags.iter().filter_map(move |flag| match flag.value.as_str() {
        flag if flag.ends_with(".lib") || flag.to_uppercase().starts_with("/LIBPATH:") => Some(flag.to_owned()),
        flag if flag.starts_with("-l") || needs_runtime(flag) => Some(flag.to_owned()),
        flag if !flag.starts_with('-') && (flag.ends_with(".a") || flag.contains(".so")) => Some(absolute(flag)),
        "-L" => None,
        flag => flag.strip_prefix("-L").map(|folder| format!("-L{}", absolute(folder))),
    })
}

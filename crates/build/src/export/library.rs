//! An installed library: what its users compile and link with.

use super::portable::with_files;
use crate::graph::BuildGraph;
use crate::locations::{below_output, product};
use crate::plan::closure::Closure;
use crate::plan::flags::values;
use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::{Result, paths, unique};
use cubinet_manifest::{Flags, Linkage, TargetKind};
use cubinet_project::{CudaLibrary, PackageId, Unit, UnitId, Use, Workspace};

/// One kind of a library, as another build system is told of it.
pub struct Export<'a> {
    pub id: UnitId,
    pub unit: &'a Unit,
    /// `None` if it is header-only.
    pub kind: Option<Linkage>,
    /// Below the prefix.
    pub file: Utf8PathBuf,
    /// Whether the library's bare name stands for this kind.
    pub is_default: bool,
    /// Whether it is an archive that holds a device link, and so must come after all that use it.
    pub has_device_link: bool,
    /// Its own and those of all that its users see.
    pub defines: Vec<String>,
    /// The public flags of the same libraries.
    pub flags: Flags,
    /// The oldest C++ standard that their headers take.
    pub std: Option<u32>,
    pub sees_cuda: bool,
    /// The packages whose headers its users see.
    pub packages: Vec<PackageId>,
    /// All that its users link with.
    pub closure: Closure,
    /// The project's libraries among that, in the order of a link, each with its file below the prefix.
    pub libraries: Vec<(UnitId, Linkage, Utf8PathBuf)>,
    /// Whether they link objects that need the C++ library.
    pub links_cxx: bool,
    /// Whether they link objects that nvcc made, which need a runtime of the same major version.
    pub links_device_code: bool,
    pub loaded: Loaded,
}

impl<'a> Export<'a> {
    pub fn new(workspace: &'a Workspace, graph: &BuildGraph, id: UnitId, kind: Linkage) -> Result<Self> {
        let (unit, mut defines, mut packages, mut sees_cuda) = (&workspace.units[id], Vec::new(), Vec::new(), false);
        let (mut flags, mut std) = (Flags::default(), None);
        for used in workspace.visible([Use::Library(id, kind)].iter()) {
            match used {
                Use::Library(id, _) => {
                    let settings = &workspace.units[id].target.settings;
                    defines.extend(values(&settings.public_defines));
                    flags.add(settings.public_flags.clone());
                    std = std.max(workspace.units[id].public_std());
                }
                Use::Package(package) => {
                    packages.push(package);
                    std = std.max(workspace.packages[package].std);
                    defines.extend_from_slice(&workspace.packages[package].defines);
                    sees_cuda |= workspace.packages[package].needs_cuda;
                }
                Use::Cuda(..) => sees_cuda = true,
                Use::Generator(_) | Use::Kernel(_) => {}
            }
        }
        let closure = exported_closure(workspace, graph, id, kind)?;
        let archives = closure.archives.iter().map(|library| (*library, Linkage::Static));
        let libraries = archives.chain(closure.shared.iter().map(|library| (*library, Linkage::Shared)));
        let objects = || closure.archives.iter().map(|library| &graph.targets[*library].objects);
        let others = || closure.package_args(workspace).chain(&closure.flags).chain(&closure.cuda_files);
        let links_cxx =
            objects().any(|objects| objects.has_cuda || objects.has_cxx) || others().any(|arg| arg.ends_with(".a"));
        let links_device_code = objects().any(|objects| objects.has_cuda);
        Ok(Self {
            id,
            unit,
            kind: if graph.has_objects(id) { Some(kind) } else { None },
            file: exported_file(workspace, graph, id, kind),
            is_default: matches!(&unit.target.kind, TargetKind::Library(library) if library.kinds[0] == kind),
            has_device_link: kind == Linkage::Static && graph.targets[id].standalone_archive.is_some(),
            defines: unique(defines),
            flags,
            std,
            sees_cuda,
            packages,
            libraries: libraries.map(|(id, kind)| (id, kind, exported_file(workspace, graph, id, kind))).collect(),
            links_cxx,
            links_device_code,
            loaded: Loaded::by(workspace, graph, &closure)?,
            closure,
        })
    }

    pub fn needs_toolkit(&self) -> bool {
        self.sees_cuda || !self.closure.cuda.is_empty()
    }
}

/// A joint archive brings all its libraries, and so all that these need.
fn exported_closure(workspace: &Workspace, graph: &BuildGraph, id: UnitId, kind: Linkage) -> Result<Closure> {
    let mut uses = vec![Use::Library(id, kind)];
    loop {
        let closure = Closure::new(workspace, graph, id, &uses, false)?;
        let is_linked = |library: &UnitId| closure.archives.contains(library);
        let joint = graph.joint_archives.iter().filter(|joint| joint.libraries.iter().any(is_linked));
        match joint.flat_map(|joint| &joint.libraries).find(|library| !is_linked(library)) {
            Some(library) => uses.push(Use::Library(*library, Linkage::Static)),
            None => return Ok(Closure { flags: with_files(&closure.flags), ..closure }),
        }
    }
}

/// The file that CMake and pkg-config name for a library, as a path below the prefix.
fn exported_file(workspace: &Workspace, graph: &BuildGraph, id: UnitId, kind: Linkage) -> Utf8PathBuf {
    match (kind, graph.joint_archive(id)) {
        (Linkage::Static, Some(joint)) => Utf8Path::new("lib").join(paths::name(&joint.file)),
        _ => below_output(workspace, &product(workspace, &workspace.units[id], kind)),
    }
}

/// What the shared libraries of an export load for themselves, and a user's linker would not find.
#[derive(Default)]
pub struct Loaded {
    /// The driver's libraries, which the user's machine may lack, and the toolkit's stubs for them.
    pub drivers: Vec<&'static CudaLibrary>,
    pub driver_stubs: Vec<String>,
    /// Whether some are the toolkit's, with no run path to them.
    pub lacks_run_path: bool,
    /// Each libstdc++ that came with a package, as that needs a newer one than the compiler has.
    pub runtimes: Vec<(PackageId, String)>,
}

impl Loaded {
    fn by(workspace: &Workspace, graph: &BuildGraph, closure: &Closure) -> Result<Self> {
        let (mut loaded, is_for_package) = (Self::default(), workspace.is_for_package());
        let shared: Vec<Use> = closure.shared.iter().map(|library| Use::Library(*library, Linkage::Shared)).collect();
        for id in graph.shared_libraries(workspace, shared.iter()) {
            let own = Closure::of_target(workspace, graph, id)?;
            for (library, _) in own.cuda.iter().filter(|(_, kind)| *kind == Linkage::Shared) {
                if !library.is_of_driver() {
                    loaded.lacks_run_path |= is_for_package && library.members(Linkage::Shared).count() > 0;
                } else if let (false, Some(cuda)) = (loaded.drivers.contains(library), &workspace.cuda) {
                    loaded.drivers.push(library);
                    loaded.driver_stubs.extend(library.files(cuda, Linkage::Shared)?);
                }
            }
        }
        for package in workspace.needed(shared.iter()).iter().filter_map(Use::package) {
            if !is_for_package && !closure.packages.contains(&package) {
                let runtimes = workspace.packages[package].link.iter().filter(|arg| arg.contains("/libstdc++"));
                loaded.runtimes.extend(runtimes.map(|arg| (package, arg.clone())));
            }
        }
        Ok(loaded)
    }

    pub fn needs_toolkit(&self) -> bool {
        self.lacks_run_path || !self.drivers.is_empty()
    }
}

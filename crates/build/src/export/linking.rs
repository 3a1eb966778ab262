//! What the users of an installed library link with.

use super::Export;
use super::portable::with_files;
use crate::Plan;
use crate::steps::Closure;
use cubinet_base::{Result, paths};
use cubinet_manifest::Linkage;
use cubinet_project::packages::CudaLibrary;
use cubinet_project::uses::Use;

/// What the shared libraries of an export load for themselves, and a user's linker would not find.
#[derive(Default)]
pub(super) struct Loaded {
    /// The driver's libraries, which the user's machine may lack, and the toolkit's stubs for them.
    pub drivers: Vec<&'static CudaLibrary>,
    pub driver_stubs: Vec<String>,
    /// Whether some are the toolkit's, with no run path to them.
    pub lacks_run_path: bool,
    /// Each libstdc++ that came with a package, as that needs a newer one than the compiler has.
    pub runtimes: Vec<(usize, String)>,
}

impl Loaded {
    pub fn needs_toolkit(&self) -> bool {
        self.lacks_run_path || !self.drivers.is_empty()
    }
}

impl Export<'_> {
    pub(super) fn needs_toolkit(&self) -> bool {
        self.sees_cuda || !self.closure.cuda.is_empty()
    }
}

impl Plan<'_> {
    /// A joint archive brings all its libraries, and so all that these need.
    pub(super) fn exported_closure(&self, index: usize, kind: Linkage) -> Result<Closure> {
        let mut uses = vec![Use::Library(index, kind)];
        loop {
            let closure = self.closure(index, uses.iter(), false)?;
            let is_linked = |library: &usize| closure.archives.contains(library);
            let joint = self.joint_archives.iter().filter(|joint| joint.libraries.iter().any(is_linked));
            match joint.flat_map(|joint| &joint.libraries).find(|library| !is_linked(library)) {
                Some(library) => uses.push(Use::Library(*library, Linkage::Static)),
                None => return Ok(Closure { flags: with_files(&closure.flags), ..closure }),
            }
        }
    }

    pub(super) fn loaded_by(&self, closure: &Closure) -> Result<Loaded> {
        let (workspace, mut loaded) = (self.workspace, Loaded::default());
        let shared: Vec<Use> = closure.shared.iter().map(|library| Use::Library(*library, Linkage::Shared)).collect();
        for used in workspace.needed(shared.iter()) {
            match used {
                Use::Library(library, Linkage::Shared) if !self.objects[library].all.is_empty() => {
                    let own = self.closure(library, workspace.units[library].uses(), true)?;
                    for (library, _) in own.cuda.iter().filter(|(_, kind)| *kind == Linkage::Shared) {
                        if !library.is_of_driver() {
                            loaded.lacks_run_path |=
                                self.is_for_package() && library.members(Linkage::Shared).count() > 0;
                        } else if let (false, Some(cuda)) = (loaded.drivers.contains(library), &workspace.cuda) {
                            loaded.drivers.push(library);
                            loaded.driver_stubs.extend(library.files(cuda, Linkage::Shared)?);
                        }
                    }
                }
                Use::Package(package) if !self.is_for_package() && !closure.packages.contains(&package) => {
                    let words = workspace.packages[package].link.iter();
                    loaded
                        .runtimes
                        .extend(words.filter(|word| word.contains("/libstdc++")).map(|word| (package, word.clone())));
                }
                _ => {}
            }
        }
        Ok(loaded)
    }

    /// The project's libraries in `closure`, in the order of a link.
    pub(super) fn linked_libraries(&self, closure: &Closure) -> Vec<(usize, Linkage)> {
        let archives = closure.archives.iter().map(|library| (*library, Linkage::Static));
        archives.chain(closure.shared.iter().map(|library| (*library, Linkage::Shared))).collect()
    }

    /// The file that CMake and pkg-config name for a library, as a path below the prefix.
    pub(super) fn exported_file(&self, library: usize, kind: Linkage) -> String {
        match self.joint_archives.iter().find(|joint| kind == Linkage::Static && joint.libraries.contains(&library)) {
            Some(joint) => format!("lib/{}", paths::name(&joint.file)),
            None => self.below_output(&self.product(&self.workspace.units[library], kind)),
        }
    }

    /// Whether its users link objects that need the C++ library.
    pub(super) fn links_cxx(&self, export: &Export) -> bool {
        let packages = export.closure.packages.iter().flat_map(|package| &self.workspace.packages[*package].link);
        self.links_device_code(export)
            || export.closure.archives.iter().any(|library| self.objects[*library].has_cxx)
            || packages.chain(&export.closure.flags).chain(&export.closure.cuda_files).any(|word| word.ends_with(".a"))
    }

    /// Whether its users link objects that nvcc made, which need a runtime of the same major version.
    pub(super) fn links_device_code(&self, export: &Export) -> bool {
        export.closure.archives.iter().any(|library| self.objects[*library].has_cuda)
    }
}

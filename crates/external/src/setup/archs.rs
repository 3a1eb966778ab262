//! The architectures that another tool's build is given, in each tool's spelling.

use crate::python::jit_libraries::dotted;
use cubinet_base::arch::Code;
use cubinet_base::{Result, TargetPlatform, variable};
use cubinet_compiler::Toolkit;
use cubinet_compiler::rewrite::Yielding;
use cubinet_manifest::BaseProfile;
use cubinet_toolchain::Request;
use cubinet_toolchain::archs::ArchChoice;
use itertools::Itertools;

pub struct ArchList {
    pub codes: Vec<Code>,
    /// `All` for the command line's list, and `Native` if nobody asked for them, and they stand in for a GPU that is not there.
    pub yielding: Yielding,
}

impl ArchList {
    /// `None` leaves them to the project.
    pub fn new(toolkit: &Toolkit, request: &Request, is_for_torch: bool, may_be_native: bool) -> Result<Option<Self>> {
        let is_dev = request.profile.base == BaseProfile::Dev;
        // With no list, torch builds for the local GPU.
        let asks_gpu = may_be_native || is_for_torch && variable("TORCH_CUDA_ARCH_LIST").is_none();
        let yielding = if !request.arch.is_empty() {
            Yielding::All
        } else if is_dev || request.platform == TargetPlatform::Jetson {
            Yielding::Unnamed
        } else if asks_gpu && (request.platform.is_cross() || toolkit.local_archs().is_empty()) {
            Yielding::Native
        } else {
            return Ok(None);
        };
        Ok(Some(Self { codes: ArchChoice::new(toolkit, request, is_dev).codes(&[])?, yielding }))
    }

    pub fn is_asked(&self) -> bool {
        self.yielding > Yielding::Native
    }

    /// Part of what build folders remember, so another text would have them all built again.
    pub fn key(&self) -> String {
        format!("ArchOrder {{ codes: {:?}, yielding: {:?} }}", self.codes, self.yielding)
    }

    pub fn for_cmake(&self) -> String {
        self.codes.iter().map(Code::for_cmake).join(";")
    }

    /// torch cannot leave the machine code out.
    pub(crate) fn for_torch(&self) -> String {
        self.codes.iter().map(|code| dotted(code) + if code.ptx { "+PTX" } else { "" }).join(";")
    }
}

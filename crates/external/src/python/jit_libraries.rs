//! What the libraries that compile while a program runs expect of a toolkit and of the environment.

use crate::needs::Needs;
use cubinet_base::arch::Code;
use cubinet_toolchain::python::Python;
use itertools::Itertools;

const FLASHINFER: &str = "flashinfer-python";
const TVM_FFI: &str = "apache-tvm-ffi";

/// FlashInfer's operations include and link these. A server cannot be run again to learn that.
const FLASHINFER_PARTS: [&str; 3] = ["cublas", "curand", "nvrtc"];

/// The variables of FlashInfer and of tvm-ffi. Both take a list such as `8.0 9.0a`.
pub const ARCHITECTURE_VARIABLES: [&str; 2] = ["FLASHINFER_CUDA_ARCH_LIST", "TVM_FFI_CUDA_ARCH_LIST"];

pub fn add_needs(python: &Python, needs: &mut Needs) {
    if python.package_version(FLASHINFER).is_some() {
        FLASHINFER_PARTS.iter().for_each(|part| needs.add_part(part, false));
    }
}

/// Whether one is installed that fails with neither a GPU nor a list.
pub fn asks_for_gpu(python: &Python) -> bool {
    [FLASHINFER, TVM_FFI].iter().any(|name| python.package_version(name).is_some())
}

/// The major version of CUDA that the installed CuPy is built for. It compiles with its own headers for that one.
pub fn cuda_of_cupy(python: &Python) -> Option<u32> {
    (11..20).find(|major| python.package_version(&format!("cupy-cuda{major}x")).is_some())
}

/// Neither has a way to ask for PTX.
pub fn architecture_list(codes: &[Code]) -> String {
    codes.iter().map(dotted).join(" ")
}

/// As in `9.0a`.
pub fn dotted(code: &Code) -> String {
    let (number, suffix) = (code.arch.number, code.arch.suffix.map(String::from).unwrap_or_default());
    format!("{}.{}{suffix}", number / 10, number % 10)
}

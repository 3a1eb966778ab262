//! Builds for other machines.

mod arm;
mod jetson;
mod other_tools;
mod windows;

use crate::sandbox::{Sandbox, toolkit};

const ARM: &str = "--platform aarch64-linux";

/// Prints which CPU it was built for, after a call into the CUDA runtime.
const PROGRAM: &str = r#"
#include <cstdio>
__global__ void fill(int* out) { *out = 1001; }
int main() {
  int version = 0;
  cudaRuntimeGetVersion(&version);
#ifdef __aarch64__
  std::printf("arm");
#endif
}
"#;

fn is_for_arm(sandbox: &Sandbox, path: &str) -> bool {
    let headers = sandbox.run("readelf", &["--file-header", path]).exits(0).stdout;
    headers.contains("AArch64") && !headers.contains("X86-64")
}

/// The instructions of every kernel in a file.
fn machine_code(sandbox: &Sandbox, path: &str) -> Vec<String> {
    let listing = sandbox.run(toolkit("12.9").join("bin/cuobjdump"), &["--dump-sass", path]).exits(0).stdout;
    let code: Vec<_> = listing.lines().filter(|line| line.contains("/*")).map(str::to_owned).collect();
    assert!(!code.is_empty(), "{listing}");
    code
}

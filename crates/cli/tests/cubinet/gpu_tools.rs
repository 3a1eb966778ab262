//! `--under`, and `bench`.

use crate::sandbox::{Sandbox, setting};
use crate::tiers::Gpu;

#[test]
fn any_command_can_go_before_a_program_or_a_case() {
    let source = "#include <stdlib.h>\nint main(int count, char** args) { return atoi(getenv(\"CODE\")) + count - 1; }";
    let sandbox = Sandbox::project("[bin.a]\nsources = 'a.c'\n[test.a]\nsources = 'a.c'", &[("a.c", source)]);
    sandbox.cubinet("run --under 'env CODE=5' -- one").exits(6);
    sandbox.ok("test --under 'env CODE=0'");
    sandbox.cubinet("test --under 'env CODE=3'").exits(1).says("exit code 3");
    sandbox.cubinet("run --under no-such-tool").exits(2).says("there is no program `no-such-tool`");
}

#[test]
fn benchmarks_have_a_gpu_each_or_the_machine_to_themselves() {
    let manifest = "[bench.'gpu_{n}']\nfor-each.n = [1, 2, 3, 4]\nrun = './measure'\ngpus = 1\n\
        [bench.'host_{n}']\nfor-each.n = [1, 2]\nrun = ['./measure', '0', '1']\n[test.unit]\nrun = 'false'";
    let mut sandbox = Sandbox::project(manifest, &[]);
    sandbox
        .script("measure", "set -e; held=${*:-$CUDA_VISIBLE_DEVICES}; mkdir $held; sleep 0.1; rmdir $held; echo 3 ms");
    sandbox.script("bin/nvidia-smi", "echo GPU-a; echo GPU-b");
    sandbox.put_on_path(&sandbox.path("bin"));
    sandbox.set("CUDA_VISIBLE_DEVICES", "0,1");
    assert_eq!(sandbox.ok("bench -j 8").says("6 passed").stdout, "3 ms\n".repeat(6));
    assert_eq!(sandbox.ok("bench host --list").stdout, "host_1\nhost_2\n");
    assert_eq!(sandbox.ok("test --list").stdout, "unit\n");
}

#[test]
fn a_benchmark_is_optimised_and_built_only_when_asked_for() {
    let source = "#if !defined(__OPTIMIZE__) || !defined(NDEBUG)\n#error\n#endif\nint main(void) {}";
    let sandbox = Sandbox::project("[bench.fast]\nsources = 'a.c'", &[("a.c", source)]);
    assert!(sandbox.steps("").is_empty());
    sandbox.ok("bench").says("Linked benches/fast").says("1 passed");
    sandbox.ok("run fast");
}

#[test]
#[ignore = "needs NVIDIA's tools"]
fn nvidias_tools_are_installed_to_match_and_hide_no_result() {
    let manifest =
        "[test.'exits_{code}']\nfor-each.code = [0, 3, 77, 139]\nsources = 'a.cu'\nargs = '{code}'\narch = 80";
    let source = "#include <csignal>\n#include <cstdlib>\n__global__ void k(int* p) { *p = 1; }\n\
        int main(int, char** args) { int code = std::atoi(args[1]); return code == 139 ? std::raise(SIGSEGV) : code; }";
    let sandbox = Sandbox::project(manifest, &[("a.cu", source)]).with_gpu(Gpu::Hidden);
    for tool in ["compute-sanitizer", "cuda-gdb", "nsys"] {
        sandbox.cubinet(&format!("test --under {tool}")).exits(1).says("1 passed, 2 failed, 1 skipped");
    }
    // It starts nothing without a driver.
    sandbox.cubinet("run exits_0 --under 'ncu --version'").says("Nsight Compute").says("2025.2");
    assert!(sandbox.path("build/release/reports/exits_0.nsys-rep").is_file());
    assert!(sandbox.read("cubinet.lock").contains("cuda-sanitizer-api-12.9."));
    sandbox.run("grep", &["-q", "nv_debug_line_sass", "build/release/tests/exits_0"]).exits(0);
}

#[test]
#[ignore = "needs a GPU"]
fn the_sanitizer_fails_a_write_out_of_bounds_until_it_is_mended_on_a_gpu() {
    // It ignores CUDA's errors, so that only the tool can fail it.
    let source = "__global__ void fill(int* out, int count) {\n  if (threadIdx.x <= count) out[threadIdx.x] = 1;\n}\n\
        int main() { int* out; cudaMalloc(&out, 8 * sizeof(int)); fill<<<1, 32>>>(out, 8); cudaDeviceSynchronize(); }";
    let manifest = "[test.fill]\nsources = 'fill.cu'\narch = 'native'\ngpus = 1";
    let sandbox = Sandbox::project(manifest, &[("fill.cu", source)]).with_gpu(Gpu::Real);
    let line = format!("test --cuda {} --under compute-sanitizer", setting("CUDA", "12.9"));
    sandbox.cubinet(&line).exits(1).says("compute-sanitizer found").says("Invalid __global__ write").says("fill.cu:2");
    sandbox.replace("fill.cu", "<= count", "< count");
    sandbox.ok(&line).says("1 passed");
    sandbox.replace("fill.cu", "cudaDeviceSynchronize();", "return 3;");
    sandbox.cubinet(&line).exits(1).says("1 failed");
}

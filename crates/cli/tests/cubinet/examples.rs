//! The examples and the templates of `new` build, and where there is a GPU they give right results.

use crate::packaging;
use crate::sandbox::{Sandbox, home, tool};
use crate::tiers::{Gpu, require_second_tier};
use std::path::PathBuf;
use std::sync::LazyLock;

/// A virtual environment with the newest torch.
pub static TORCH: LazyLock<PathBuf> = LazyLock::new(|| {
    require_second_tier("torch");
    let (sandbox, uv, folder) = (Sandbox::new(&[]), tool("uv", "uv"), home().join("torch"));
    let name = folder.to_str().unwrap();
    sandbox.run(&uv, &["venv", "--allow-existing", "--python", "python3", name]).exits(0);
    sandbox.run(&uv, &["pip", "install", "--no-cache", "--python", name, "torch", "numpy"]).exits(0);
    folder
});

fn run_saxpy(gpu: Gpu) {
    let sandbox = Sandbox::example("saxpy").with_gpu(gpu);
    sandbox.ok("build");
    if gpu == Gpu::Real {
        sandbox.ok("run").says("y[1048575] = 2097151, 0 of 1048576 wrong");
    } else {
        sandbox.cubinet("run").exits(1).says("cannot use a GPU");
    }
}

#[test]
fn saxpy() {
    run_saxpy(Gpu::Hidden);
}

#[test]
#[ignore = "needs a GPU"]
fn saxpy_on_a_gpu() {
    run_saxpy(Gpu::Real);
}

fn test_collectives(gpu: Gpu) {
    let sandbox = Sandbox::example("collectives").with_gpu(gpu);
    sandbox.ok("explain reduce_check --cuda 13.2").says("75, 80, 90, 100, 110, 120+ptx");
    sandbox.ok("explain reduce_check --cuda 12.9").says("60, 70, 80, 90, 100, 120+ptx");
    let steps = sandbox.steps("--cuda 12.9 --arch 90");
    assert_eq!(steps.iter().filter(|label| label.ends_with(".cu")).count(), 7);
    let version = sandbox.ok("run --cuda 12.9 --arch 90 broadcast_check -- --version").stdout;
    let numbers: Vec<&str> =
        version.split([' ', ',', '\n']).filter(|word| word.len() == 5 && word.parse::<u32>().is_ok()).collect();
    assert!(numbers.len() == 2 && numbers[0] == numbers[1], "{version}");
    sandbox.ok("test --cuda 12.9 --arch 90 --allow-none").says(gpu.pick("6 passed", "6 skipped"));
}

#[test]
#[ignore = "needs NCCL and another toolkit"]
fn collectives() {
    test_collectives(Gpu::Hidden);
}

#[test]
#[ignore = "needs a GPU"]
fn collectives_on_a_gpu() {
    test_collectives(Gpu::Real);
}

fn test_spiking(gpu: Gpu) {
    let sandbox = Sandbox::example("spiking").with_gpu(gpu);
    sandbox.ok("test").says(gpu.pick("6 passed", "2 passed, 0 failed, 2 skipped"));
    assert_eq!(sandbox.gpu_code("build/release/lib/libspiking.so.2.1.0"), ["sm_89", "sm_90"]);
    sandbox.ok("install --prefix ../prefix");
    let recipe = "cmake_minimum_required(VERSION 3.24)\nproject(user CXX)\nfind_package(spiking 2 REQUIRED)\n\
        foreach(name spiking spiking_static)\nadd_executable(${name} user.cpp)\ntarget_link_libraries(${name} spiking::${name})\nendforeach()";
    sandbox.write("../user/CMakeLists.txt", recipe);
    sandbox.write("../user/user.cpp", "#include <spiking/gpu.h>\nint main() { spiking::gpu::save(spiking::gpu::count_spikes({{10, 40, 0}}, 100), \"counts\"); }");
    sandbox.plain_cmake("../user", &[&format!("-DCMAKE_PREFIX_PATH={}", sandbox.beside("prefix").display())]);
    packaging::debs::the_library_examples_debs_serve_a_cmake_project(&sandbox);
    sandbox.ok("test -D gpu=false").says("2 passed, 0 failed, 0 skipped");
    assert!(!sandbox.path("build/release/lib/libspiking.so").exists());
}

#[test]
#[ignore = "slow: builds the library three times"]
fn spiking() {
    test_spiking(Gpu::Hidden);
}

#[test]
#[ignore = "needs a GPU"]
fn spiking_on_a_gpu() {
    test_spiking(Gpu::Real);
}

fn test_alignment(gpu: Gpu) {
    let mut sandbox = Sandbox::example("alignment").with_gpu(gpu);
    sandbox.set("VIRTUAL_ENV", &*TORCH);
    let cuda =
        sandbox.run(TORCH.join("bin/python"), &["-c", "import torch; print(torch.version.cuda)"]).exits(0).stdout;
    let ran = sandbox.ok("test --profile dev --arch 90 -D cpp-tests=on").says(&format!("(CUDA {}", &cuda[..3]));
    ran.says(gpu.pick("3 passed", "2 passed, 0 failed, 1 skipped"));
    sandbox.ok("test --profile dev --cuda none").says("1 passed, 0 failed, 1 skipped");
    assert!(!sandbox.dynamic_section("build/dev/lib/libwarp.so").contains("cudart"));
    sandbox.cubinet("build --cuda 12.9").exits(2).says("is built for CUDA").says("cubinet.toml:");
}

#[test]
#[ignore = "needs torch"]
fn alignment() {
    test_alignment(Gpu::Hidden);
}

#[test]
#[ignore = "needs a GPU"]
fn alignment_on_a_gpu() {
    test_alignment(Gpu::Real);
}

fn test_new_projects(gpu: Gpu) {
    for kind in ["", "--lib", "--python"] {
        let mut sandbox = Sandbox::new(&[]).with_gpu(gpu);
        sandbox.ok(&format!("new first-try {kind}"));
        sandbox.ok("-C first-try build --profile dev");
        let wanted = gpu.pick("passed, 0 failed, 0 skipped", "0 failed, 1 skipped");
        sandbox.cubinet("-C first-try test --profile dev --allow-none").exits(0).says(if kind.is_empty() {
            "0 passed"
        } else {
            wanted
        });
        if kind == "--python" {
            packaging::back_end::a_new_project_installs(&mut sandbox, "first-try", None, gpu);
        }
    }
}

#[test]
#[ignore = "slow: builds each template"]
fn each_new_project_builds() {
    test_new_projects(Gpu::Hidden);
}

#[test]
#[ignore = "needs a GPU"]
fn each_new_project_passes_on_a_gpu() {
    test_new_projects(Gpu::Real);
}

fn install_new_torch_project(gpu: Gpu) {
    let mut sandbox = Sandbox::new(&[]).with_gpu(gpu);
    sandbox.ok("new first-try --torch");
    packaging::back_end::a_new_project_installs(&mut sandbox, "first-try", Some(&TORCH), gpu);
}

#[test]
#[ignore = "needs torch"]
fn a_new_torch_project_installs_beside_the_users_torch() {
    install_new_torch_project(Gpu::Hidden);
}

#[test]
#[ignore = "needs a GPU"]
fn a_new_torch_project_passes_on_a_gpu() {
    install_new_torch_project(Gpu::Real);
}

fn test_gemm(gpu: Gpu) {
    let sandbox = Sandbox::example("gemm").with_gpu(gpu);
    sandbox.ok("test --arch 90 --profile checked").says(gpu.pick("3 passed", "2 passed, 0 failed, 1 skipped"));
    sandbox.ok("bench --arch 90 --allow-none").says(gpu.pick("TFLOP/s", "1 skipped"));
    if gpu == Gpu::Real {
        assert_eq!(sandbox.ok("run --arch 90").stdout, "7 0 0 \n");
        sandbox.ok("test --arch 90 --under compute-sanitizer").says("3 passed");
    } else {
        sandbox.cubinet("run --arch 90").exits(1).says("cannot use a GPU");
    }
}

#[test]
#[ignore = "needs CUTLASS and Catch2"]
fn gemm() {
    test_gemm(Gpu::Hidden);
}

#[test]
#[ignore = "needs a GPU"]
fn gemm_on_a_gpu() {
    test_gemm(Gpu::Real);
}

#[test]
#[ignore = "slow: runs clang-tidy on each template"]
fn lint_finds_nothing_in_a_new_project() {
    for kind in ["", "--lib", "--python"] {
        let sandbox = Sandbox::new(&[]);
        sandbox.ok(&format!("new first-try {kind}"));
        sandbox.ok("-C first-try lint").says(", 0 with findings");
    }
}

//! The examples and the templates of `new` build, and where there is a GPU they give right results.

use crate::packaging;
use crate::sandbox::{Sandbox, has_gpu, home, tool};
use std::path::PathBuf;
use std::sync::LazyLock;

/// A virtual environment with the newest torch.
pub static TORCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let (sandbox, uv, folder) = (Sandbox::new(&[]), tool("uv", "uv"), home().join("torch"));
    let name = folder.to_str().unwrap();
    sandbox.run(&uv, &["venv", "--allow-existing", "--python", "python3", name]).exits(0);
    sandbox.run(&uv, &["pip", "install", "--no-cache", "--python", name, "torch", "numpy"]).exits(0);
    folder
});

#[test]
fn saxpy() {
    let sandbox = Sandbox::example("saxpy");
    sandbox.ok("build");
    if has_gpu("saxpy") {
        sandbox.ok("run").says("y[1048575] = 2097151, 0 of 1048576 wrong");
    } else {
        sandbox.cubinet("run").exits(1).says("cannot use a GPU");
    }
}

#[test]
fn collectives() {
    let sandbox = Sandbox::example("collectives");
    sandbox.ok("explain reduce_check --cuda 13.2").says("75, 80, 90, 100, 110, 120+ptx");
    sandbox.ok("explain reduce_check --cuda 12.9").says("60, 70, 80, 90, 100, 120+ptx");
    let steps = sandbox.steps("--cuda 12.9 --arch 90");
    assert_eq!(steps.iter().filter(|label| label.ends_with(".cu")).count(), 7);
    let version = sandbox.ok("run --cuda 12.9 --arch 90 broadcast_check -- --version").stdout;
    let numbers: Vec<&str> =
        version.split([' ', ',', '\n']).filter(|word| word.len() == 5 && word.parse::<u32>().is_ok()).collect();
    assert!(numbers.len() == 2 && numbers[0] == numbers[1], "{version}");
    sandbox.ok("test --cuda 12.9 --arch 90 --allow-none").says(if has_gpu("collectives") {
        "6 passed"
    } else {
        "6 skipped"
    });
}

#[test]
fn spiking() {
    let sandbox = Sandbox::example("spiking");
    sandbox.ok("test").says(if has_gpu("spiking") { "6 passed" } else { "2 passed, 0 failed, 2 skipped" });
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
#[ignore = "long: builds with torch twice"]
fn alignment() {
    let mut sandbox = Sandbox::example("alignment");
    sandbox.set("VIRTUAL_ENV", &*TORCH);
    let cuda =
        sandbox.run(TORCH.join("bin/python"), &["-c", "import torch; print(torch.version.cuda)"]).exits(0).stdout;
    let ran = sandbox.ok("test --profile dev --arch 90 -D cpp-tests=on").says(&format!("(CUDA {}", &cuda[..3]));
    ran.says(if has_gpu("alignment") { "3 passed" } else { "2 passed, 0 failed, 1 skipped" });
    sandbox.ok("test --profile dev --cuda none").says("1 passed, 0 failed, 1 skipped");
    assert!(!sandbox.dynamic_section("build/dev/lib/libwarp.so").contains("cudart"));
    sandbox.cubinet("build --cuda 12.9").exits(2).says("is built for CUDA").says("cubinet.toml:");
}

#[test]
fn each_new_project_builds() {
    for kind in ["", "--lib", "--python"] {
        let mut sandbox = Sandbox::new(&[]);
        sandbox.ok(&format!("new first-try {kind}"));
        sandbox.ok("-C first-try build --profile dev");
        let wanted = if has_gpu("the new projects") { "passed, 0 failed, 0 skipped" } else { "0 failed, 1 skipped" };
        sandbox.cubinet("-C first-try test --profile dev --allow-none").exits(0).says(if kind.is_empty() {
            "0 passed"
        } else {
            wanted
        });
        if kind == "--python" {
            packaging::back_end::a_new_project_installs(&mut sandbox, "first-try", None);
        }
    }
}

#[test]
#[ignore = "long: compiles torch's headers"]
fn a_new_torch_project_installs_beside_the_users_torch() {
    let mut sandbox = Sandbox::new(&[]);
    sandbox.ok("new first-try --torch");
    packaging::back_end::a_new_project_installs(&mut sandbox, "first-try", Some(&TORCH));
}

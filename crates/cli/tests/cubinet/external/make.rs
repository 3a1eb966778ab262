//! Make and Meson, and what `exec` does for any command.

use super::assert_all_hits;
use crate::sandbox::{KERNEL, MAIN, Sandbox};
use serde_json::json;

const MAKEFILE: &str = "NVCC := /usr/local/cuda-12.1/bin/nvcc\nbuild: a.o main.o\n\t$(CXX) $^ -o demo -lcudart -lcuda -Wl,-rpath,/none\n\
    a.o: a.cu\n\t$(NVCC) $(FLAGS) -c $< -o $@\n";

fn project(name: &str, recipe: &str) -> Sandbox {
    Sandbox::new(&[(name, recipe), ("a.cu", KERNEL), ("main.cpp", MAIN)])
}

#[test]
fn a_makefile_builds_with_the_toolkit_and_the_architectures_asked_for() {
    let mut sandbox = project("Makefile", MAKEFILE);
    let summary = sandbox.summary("build --cuda 12.9 --arch 80");
    assert_eq!((&summary["compiles"], &summary["architectures"]), (&json!(2), &json!(["sm_80"])));
    assert!(summary["peak_memory"].as_u64() > Some(1 << 20));
    assert_eq!(sandbox.run(sandbox.path("demo"), &[]).stdout, "7");

    sandbox.ok("build --cuda 12.9 --arch 90+ptx").says("Built sm_90, compute_90 (CUDA 12.9)");
    assert_eq!(sandbox.gpu_code("demo"), ["ptx_90", "sm_90"]);

    sandbox.run("rm", &["a.o", "main.o"]).exits(0);
    sandbox.move_to_clone("another é");
    assert_all_hits(&sandbox.summary("exec --cuda 12.9 --arch 80 -j 2 -- make NVCC=nvcc"), 2);
    sandbox.ok("exec --cuda 12.9 --arch 90 -- make NVCC=nvcc");
    assert_eq!(sandbox.gpu_code("demo"), ["sm_90"]);
    sandbox.cubinet("run").exits(2).says("is a Make project");
}

#[test]
fn make_keeps_no_file_of_other_settings_after_a_failure_or_a_wiped_cache() {
    let sandbox = Sandbox::new(&[("Makefile", "all: a b\n\ttest $(V) != bad\na b:\n\techo $(V) >$@\n")]);
    let files_after = |line: &str| {
        sandbox.cubinet(&format!("build --cuda none {line}"));
        [sandbox.read("a"), sandbox.read("b")].concat().replace('\n', " ")
    };
    assert_eq!(files_after("-D V=bad"), "bad bad ");
    assert_eq!(files_after("-D V=1"), "1 1 ");
    assert_eq!(files_after("-D V=bad"), "bad bad ");
    sandbox.ok("cache clean");
    assert_eq!(files_after("-D V=1"), "1 1 ");
    assert_eq!(files_after("-D V=2 a"), "2 1 ");
    assert_eq!(files_after("-D V=2"), "2 2 ");
}

#[test]
fn a_projects_own_architectures_are_overruled_unless_they_are_to_be_kept() {
    let sandbox = project("Makefile", "all:\n\tnvcc -arch=sm_75 a.cu main.cpp -o demo\n");
    sandbox
        .ok("exec --cuda 12.9 --arch 80 --keep-project-arch -- make")
        .says("asked for (sm_80): the project chose sm_75, compute_75 for a.cu");
    let summary = sandbox.summary("exec --cuda 12.9 --arch 80 -- make");
    assert_eq!((&summary["warnings"], &summary["cuda_staged"]), (&json!([]), &json!(1)));
    assert_eq!(sandbox.gpu_code("demo"), ["sm_80"]);
    assert_eq!(sandbox.run(sandbox.path("demo"), &[]).stdout, "7");

    sandbox.write("options", "-arch=sm_75");
    sandbox
        .cubinet("exec --cuda 12.9 --arch 80 --force-arch -- nvcc -optf options -c a.cu")
        .exits(1)
        .says("an options file");
}

#[test]
fn a_library_that_a_source_turns_out_to_need_is_installed() {
    let sandbox = project("Makefile", "all:\n\tg++ -I$(CUDA_HOME)/include -c b.cpp\n");
    sandbox.write("b.cpp", "#define HEADER <nvtx3/nvToolsExt.h>\n#include HEADER\n");
    sandbox.ok("build --cuda 12.9").says("Retrying with nvtx");
    assert!(!sandbox.ok("build --cuda 12.9").stderr.contains("Retrying"));
}

#[test]
#[ignore = "needs NCCL"]
fn nccl_is_installed_for_a_project_that_cannot_do_without_it() {
    let main =
        "#include <nccl.h>\nint main() { int found; ncclGetVersion(&found); return found != NCCL_VERSION_CODE; }";
    let makefile = "all:\n\tg++ -I$(CUDA_HOME)/include -c main.cpp\n\tg++ main.o -lnccl -o demo\n";
    let mut sandbox = Sandbox::new(&[("Makefile", makefile), ("main.cpp", main)]);
    sandbox.ok("build --cuda 12.9").says("Retrying with nccl");
    sandbox.run(sandbox.path("demo"), &[]).exits(0);

    sandbox.write("FindNCCL.cmake", "find_library(NCCL nccl REQUIRED)\nfind_path(HEADERS nccl.h REQUIRED)");
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(demo CXX)\nset(CMAKE_MODULE_PATH ${CMAKE_SOURCE_DIR})\n\
        find_package(NCCL REQUIRED)\nadd_executable(demo main.cpp)\ntarget_link_libraries(demo ${NCCL})\n\
        target_include_directories(demo PRIVATE ${HEADERS} $ENV{CUDA_HOME}/include)";
    sandbox.write("CMakeLists.txt", lists);
    sandbox.move_to_clone("with CMake");
    sandbox.ok("build --cuda 12.9");
    sandbox.run(sandbox.path("build/release/demo"), &[]).exits(0);

    let home = "exec --cuda 12.9 --with nccl -- sh -c 'echo $NCCL_HOME'";
    assert!(sandbox.ok(home).stdout.contains("/packages/nccl-"));
    sandbox.set("NCCL_HOME", "/own");
    assert_eq!(sandbox.ok(home).stdout, "/own\n");
}

#[test]
#[ignore = "slow: Meson probes nvcc"]
fn meson() {
    let sandbox = project("meson.build", "project('demo', 'cpp', 'cuda')\nexecutable('demo', 'a.cu', 'main.cpp')\n");
    let summary = sandbox.summary("build --cuda 12.9 --arch 80");
    assert_eq!((&summary["compiles"], &summary["fallbacks"]), (&json!(2), &json!({})));
    assert_eq!(sandbox.run(sandbox.path("build/release/demo"), &[]).stdout, "7");
    assert_eq!(sandbox.gpu_code("build/release/demo"), ["sm_80"]);
    sandbox.ok("build --cuda 12.9 --arch 90");
    assert_eq!(sandbox.gpu_code("build/release/demo"), ["sm_90"]);
}

#[test]
fn a_failure_passes_through() {
    let sandbox = project("Makefile", "all:\n\tg++ -c --coverage main.cpp\n\tg++ -c broken.cpp\n");
    sandbox.write("broken.cpp", "nonsense");
    let ran = sandbox.cubinet("exec --cuda none -- make").exits(2).says("broken.cpp:1:1: error");
    ran.says("2 compiles, 0 from the cache, 1 failed").says("Fell back unsupported-option");
    sandbox.cubinet("build --cuda none").exits(1).says("broken.cpp:1:1: error");
    let ran = sandbox.cubinet(r#"exec --cuda none -- sh -c 'printf %s "$1"; exit 42' - 'a $b'"#).exits(42);
    assert_eq!(ran.stdout, "a $b");
    sandbox
        .run("sh", &["-c", "\"$0\" exec --cuda none -- sh -c 'kill $$'; exit $?", &crate::sandbox::program()])
        .exits(143);
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::new(&[("pyproject.toml", "[tool.ruff]")]);
    let ran = sandbox.cubinet("build").exits(2);
    ["cubinet.toml", "CMakeLists.txt", "pyproject.toml", "setup.py", "meson.build", "Makefile"]
        .iter()
        .fold(ran, |ran, name| ran.says(name));
    sandbox.cubinet("exec").exits(2).says("<COMMAND>");
    sandbox.cubinet("exec -- no-such-tool").exits(127).says("there is no program `no-such-tool`");
    sandbox.cubinet("exec --with cublass -- true").exits(2).says("did you mean `cublas`?");
    sandbox.cubinet("exec --platform aarch64-linux -- uv sync").exits(2).says("cannot be installed on this machine");
    sandbox.cubinet("exec -D A=1 -- true").exits(2).says("after `--`");
}

#[test]
fn a_build_tool_that_cannot_be_installed_stops_only_a_command_that_needs_it() {
    let mut sandbox = Sandbox::new(&[]);
    sandbox.set("CUBINET_HOME", sandbox.beside("home"));
    sandbox.ok("exec --cuda none --offline -- true");
}

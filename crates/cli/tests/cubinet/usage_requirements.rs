//! What a library passes on, in its own project and through the files that `install` writes.

use crate::sandbox::{Sandbox, nvcc, tool};

const HEADER: &str = "#include <cstdio>\nstatic_assert(__cplusplus > 202000 && _OPENMP);\n\
    inline int threads() { int count = 0;\n#pragma omp parallel num_threads(2) reduction(+ : count)\ncount += 1;\nreturn count; }\nextern \"C\" int alias();\n";

const LIBRARY: &str = r#"[lib.core]
sources = ['core.cpp', 'plugin.cpp']
std = 20
whole-archive = true
public-include = 'include'
public-host-flags = '-fopenmp'
public-cxx-flags = ['-D', 'A=1', '-D', 'TEXT="<a,b> $x"']
public-cuda-flags = ['--extended-lambda', '-Xptxas', '-O1', '-Xptxas', '-O2', '-DTEXT=\"gpu\"']
public-link-flags = '-Wl,--defsym=alias=real'
"#;

const MAIN: &str = "#include <core.h>\nint main() { std::printf(\"%s %d %d\", TEXT, threads(), alias()); }";

fn library(more: &str) -> Sandbox {
    let files = [
        ("include/core.h", HEADER),
        ("core.cpp", "#include <core.h>\nextern \"C\" int real() { return 7; }"),
        ("plugin.cpp", "#include <cstdio>\nstatic int registered = std::printf(\"plugin \");"),
        ("user/main.cpp", MAIN),
        ("user/gpu.cu", &format!("{MAIN}\nvoid f() {{ [] __device__ {{}}; }}")),
    ];
    Sandbox::project(&format!("{LIBRARY}{more}"), &files)
}

#[test]
fn the_standard_and_public_flags_reach_users() {
    let users = "[lib.middle]\npublic-uses = 'core'\n[bin.host]\nsources = 'user/main.cpp'\nuses = 'middle'\nstd = 14\n\
        [bin.gpu]\nsources = 'user/gpu.cu'\nuses = 'core'\narch = 80";
    let sandbox = library(users);
    sandbox.ok("build");
    assert_eq!([sandbox.output_of("host"), sandbox.output_of("gpu")], ["plugin <a,b> $x 2 7", "plugin gpu 2 7"]);
    sandbox.replace("cubinet.toml", "std = 20", "std = 20\npublic-std = 17");
    sandbox.cubinet("build host").exits(1).says("static assertion failed");
}

#[test]
#[ignore = "slow: CMake tries nvcc out"]
fn they_reach_users_of_the_installed_files() {
    let mut sandbox = library("");
    sandbox.ok("install --prefix ../prefix");
    let lists = "cmake_minimum_required(VERSION 3.24)\nproject(user CXX CUDA)\nfind_package(demo REQUIRED)\n\
        add_executable(host main.cpp)\nadd_executable(gpu gpu.cu)\ntarget_link_libraries(host demo::core)\ntarget_link_libraries(gpu demo::core)";
    sandbox.write("user/CMakeLists.txt", lists);
    sandbox.set("CUDACXX", nvcc("12.9"));
    sandbox.plain_cmake("user", &[&format!("-DCMAKE_PREFIX_PATH={}", sandbox.beside("prefix").display())]);
    let output = |name: &str| sandbox.run(sandbox.path(name), &[]).exits(0).stdout;
    assert_eq!([output("user/out/host"), output("user/out/gpu")], ["plugin <a,b> $x 2 7", "plugin gpu 2 7"]);

    let flags =
        format!("$('{}' --cflags --libs ../prefix/lib/pkgconfig/core.pc)", tool("pkg-config", "pkg-config").display());
    sandbox.run("sh", &["-c", &format!("g++ -std=c++20 '-DTEXT=\"pc\"' user/main.cpp {flags}")]).exits(0);
    assert_eq!(output("a.out"), "plugin pc 2 7");
}

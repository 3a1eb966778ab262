//! Dependencies that know nothing of Cubinet: repositories, archives, CMake projects, headers and prebuilt libraries.

use crate::channel::Channel;
use crate::sandbox::{Sandbox, nvcc};
use cubinet_base::Digest;

const PRINT: &str = "#include <stdio.h>\n#include <up.h>\nint main(void) { printf(\"%d\", up()); }";

const LISTS: &str = "cmake_minimum_required(VERSION 3.20)\nproject(up VERSION 2.5 LANGUAGES C)\nset(UP_BASE 1 CACHE STRING \"\")\n\
    configure_file(config.h.in made/config.h)\nadd_library(inner inner.c)\nadd_library(up up.c)\ntarget_link_libraries(up PRIVATE inner)\n\
    target_include_directories(up PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/made>)\n";

const INSTALL: &str = "install(TARGETS up inner EXPORT up INCLUDES DESTINATION include)\n\
    install(FILES include/up.h ${PROJECT_BINARY_DIR}/made/config.h DESTINATION include)\n\
    install(EXPORT up FILE UpstreamConfig.cmake NAMESPACE up:: DESTINATION lib/cmake/Upstream)";

const PATCH: &str =
    "--- a/inner.c\n+++ b/inner.c\n@@ -1 +1 @@\n-int inner(void) { return 10; }\n+int inner(void) { return 20; }\n";

/// With a home of its own, as what is built there outlives a test.
fn project(files: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = Sandbox::new(files);
    sandbox.write("main.c", PRINT);
    for name in ["cmake", "ninja", "pkg-config"] {
        let link = sandbox.beside("tools").join(name);
        std::fs::create_dir_all(sandbox.beside("tools")).unwrap();
        std::os::unix::fs::symlink(crate::sandbox::tool(name, name), link).unwrap();
    }
    sandbox.put_on_path(&sandbox.beside("tools"));
    sandbox.set("CUBINET_HOME", sandbox.beside("my home"));
    sandbox
}

fn depend(sandbox: &Sandbox, dependency: &str) {
    let text = format!(
        "project.name = 'demo'\ndependencies.up = {{ {dependency} }}\nbin.demo = {{ sources = 'main.c', uses = 'up' }}"
    );
    sandbox.write("cubinet.toml", &text);
}

fn with_upstream(folder: &str, more: &str) -> Sandbox {
    let sandbox = project(&[]);
    for (path, text) in [
        ("CMakeLists.txt", &*format!("{LISTS}{more}")),
        ("config.h.in", "#define BASE @UP_BASE@\n"),
        ("include/up.h", "#include <config.h>\nint up(void);\n"),
        ("up.c", "#include <up.h>\nint inner(void);\nint up(void) { return BASE + inner(); }\n"),
        ("inner.c", "int inner(void) { return 10; }\n"),
    ] {
        sandbox.write(&format!("{folder}/{path}"), text);
    }
    sandbox
}

#[test]
fn a_cmake_repository_is_patched_built_once_and_then_needs_no_network() {
    let mut sandbox = with_upstream("../up", INSTALL);
    sandbox.commit("../up", "v1");
    // A home within a repository must not keep patches from applying.
    sandbox.git("..", "init -q");
    sandbox.write("my.patch", &PATCH.replace('\n', "\r\n"));
    let source = format!("git = 'file://{}', tag = 'v1'", sandbox.beside("up").display());
    depend(&sandbox, &format!("{source}, patches = 'my.patch', options = {{ UP_BASE = 3 }}"));
    sandbox.set("DESTDIR", sandbox.beside("staging"));
    assert_eq!(sandbox.ok("run").says("Building up with CMake").says("no CUDA").stdout, "23");
    assert!(sandbox.read("cubinet.lock").contains(&sandbox.git("../up", "rev-parse HEAD")));

    std::fs::remove_dir_all(sandbox.beside("up")).unwrap();
    sandbox.move_to_clone("other");
    let ran = sandbox.ok("run --offline --locked");
    assert!(ran.stdout == "23" && !ran.stderr.contains("Building"), "{ran:?}");
    sandbox.write("my.patch", &PATCH.replace("20", "30"));
    assert_eq!(sandbox.ok("run --offline").stdout, "33");
    sandbox.write("my.patch", &PATCH.replace("10", "11"));
    sandbox.cubinet("build").exits(2).says("my.patch does not apply").says("cubinet.toml:2:");
}

#[test]
fn a_local_cmake_project_that_installs_nothing_follows_its_edits() {
    let sandbox = with_upstream("vendor/up", "");
    depend(&sandbox, "path = 'vendor/up', version = '2.5', link = 'shared'");
    assert_eq!(sandbox.ok("run").says("Found up 2.5 in vendor/up").stdout, "11");
    assert!(sandbox.dynamic_section("build/release/bin/demo").contains("libup.so"));
    sandbox.replace("vendor/up/inner.c", "10", "40");
    assert_eq!(sandbox.ok("run").stdout, "41");
    depend(&sandbox, "path = 'vendor/up', options = { UP_BSAE = 2 }");
    sandbox.cubinet("build").exits(2).says("has no option `UP_BSAE`").says("`UP_BASE`");
    depend(&sandbox, "path = 'vendor/up'");
    sandbox.write("vendor/up/inner.c", "no C");
    sandbox.cubinet("build").exits(1).says("CMake cannot build `up`").says("inner.c:1");
}

#[test]
fn a_cmake_project_follows_the_files_that_it_reads_elsewhere() {
    let finds = "find_path(INNER inner.h)\ntarget_include_directories(inner PRIVATE ${INNER})\ninclude(${SETTINGS})\n";
    let sandbox = with_upstream("up", &format!("{finds}{INSTALL}"));
    sandbox.write("up/inner.c", "#include <inner.h>\nint inner(void) { return INNER + MORE; }");
    sandbox.write("my headers/include/inner.h", "#define INNER 10");
    sandbox.write("my settings.cmake", "target_compile_definitions(inner PRIVATE MORE=100)");
    let options = format!("options.SETTINGS = '{}'", sandbox.path("my settings.cmake").display());
    depend(&sandbox, &format!("path = 'up', uses = 'headers', {options}"));
    sandbox.replace("cubinet.toml", "dependencies.up", "dependencies.headers.path = 'my headers'\ndependencies.up");
    assert_eq!(sandbox.ok("run").stdout, "111");
    sandbox.replace("my headers/include/inner.h", "10", "20");
    assert_eq!(sandbox.ok("run").stdout, "121");
    sandbox.replace("my headers/include/inner.h", "20", "10");
    let ran = sandbox.ok("run");
    assert!(ran.stdout == "111" && !ran.stderr.contains("Building"), "{ran:?}");
    sandbox.replace("my settings.cmake", "100", "200");
    assert_eq!(sandbox.ok("run").stdout, "211");
}

#[test]
fn a_cmake_project_is_not_built_offline_without_what_it_downloads() {
    let fetches = "include(FetchContent)\nFetchContent_Declare(more URL ${MORE})\nFetchContent_MakeAvailable(more)\n";
    let sandbox = with_upstream("up", fetches);
    sandbox.write("more/CMakeLists.txt", "");
    sandbox.run("tar", &["-czf", "more.tar.gz", "more"]).exits(0);
    depend(&sandbox, &format!("path = 'up', options.MORE = '{}'", sandbox.path("more.tar.gz").display()));
    sandbox.cubinet("build --offline").exits(1).says("build it once without `--offline`");
}

#[test]
fn links_among_sources_survive_the_copies_and_show_a_patch() {
    let sandbox = with_upstream("up", "target_include_directories(inner PRIVATE include)");
    sandbox.write("up/real.h", "int inner(void) { return 10; }\n");
    sandbox.write("up/inner.c", "#include <top/linked.h>");
    for (target, link) in [("real.h", "up/linked.h"), ("..", "up/include/top")] {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    sandbox.write("my.patch", &PATCH.replace("inner.c", "real.h"));
    depend(&sandbox, "path = 'up', patches = 'my.patch'");
    assert_eq!(sandbox.ok("run").stdout, "21");
}

#[test]
fn what_only_tests_use_is_built_only_for_them() {
    let sandbox = with_upstream("up", "");
    sandbox.write(
        "cubinet.toml",
        "project.name = 'demo'\ndependencies.up.path = 'up'\ntest.demo = { sources = 'main.c', uses = 'up' }",
    );
    for line in ["build", "bench --allow-none"] {
        assert!(!sandbox.ok(line).stderr.contains("Building"), "{line}");
    }
    sandbox.ok("test").says("Building up").says("1 passed");
}

#[test]
fn an_archive_of_headers_is_checked_and_downloaded_once() {
    let sandbox = project(&[
        ("../up-1.0/src/up.h", "static int up(void) { return 5; }\n"),
        ("../up-1.0/CMakeLists.txt", "no CMake"),
    ]);
    sandbox.run("tar", &["-czf", "../up.tar.gz", "-C", "..", "up-1.0"]).exits(0);
    let (server, bytes) = (Channel::start(), sandbox.bytes("../up.tar.gz"));
    let (url, checksum) = (server.serve("latest", &bytes), Digest::of(&bytes));
    depend(&sandbox, &format!("url = '{url}', sha256 = '{}', include = 'src'", Digest::of("another")));
    sandbox.cubinet("build").exits(1).says(&format!("has the wrong checksum: {checksum}"));
    depend(&sandbox, &format!("url = '{url}', sha256 = '{checksum}', include = 'src'"));
    sandbox.cubinet("build --offline").exits(1).says("latest is not installed");
    assert_eq!(sandbox.ok("run").stdout, "5");
    assert_eq!(sandbox.ok("run --profile dev").stdout, "5");
    assert_eq!(server.state.lock().unwrap().requests.len(), 2);
    sandbox.replace("cubinet.toml", "'src'", "'inc'");
    sandbox.cubinet("build").exits(2).says("there is no folder `inc`");
}

#[test]
fn a_prebuilt_shared_library_loads_from_any_folder_and_is_installed() {
    let files = [("sdk/include/up.h", "int up(void);"), ("up.c", "int up(void) { return 8; }"), ("main.c", PRINT)];
    let mut sandbox = Sandbox::new(&files);
    sandbox.set("CUBINET_HOME", sandbox.beside("home"));
    sandbox.run("gcc", &["-shared", "-fPIC", "up.c", "-o", "sdk/libvendor.so"]).exits(0);
    depend(&sandbox, "path = 'sdk'");
    assert_eq!(sandbox.ok("-C sdk run").stdout, "8");
    sandbox.ok("install --prefix ../first");
    for flags in ["['-Lsdk', '-lvendor']", "'sdk/libvendor.so'"] {
        sandbox.manifest(&format!("[bin.demo]\nsources = 'main.c'\ninclude = 'sdk/include'\nlink-flags = {flags}"));
        assert_eq!(sandbox.ok("-C sdk/include run").stdout, "8");
    }
    sandbox.ok("install --prefix ../prefix");
    std::fs::remove_dir_all(sandbox.path("sdk")).unwrap();
    for prefix in ["first", "prefix"] {
        assert_eq!(sandbox.run(sandbox.beside(prefix).join("bin/demo"), &[]).exits(0).stdout, "8");
    }
}

#[test]
fn prebuilt_archives_may_call_each_other_in_any_order() {
    let files =
        [("sdk/up.h", "int up(void);"), ("z.c", "int a(void); int up(void) { return a(); }"), ("main.c", PRINT)];
    let sandbox = Sandbox::new(&[&files[..], &[("a.c", "int a(void) { return 9; }")]].concat());
    sandbox.run("sh", &["-c", "gcc -c a.c z.c && ar rc sdk/liba.a a.o && ar rc sdk/libz9.a z.o"]).exits(0);
    depend(&sandbox, "path = 'sdk'");
    assert_eq!(sandbox.ok("run").stdout, "9");
}

#[test]
fn a_prebuilt_archive_reaches_the_device_link() {
    let library = "__device__ int twice(int x) { return 2 * x; }\n__global__ void k(int* p) { *p = twice(*p); }\nextern \"C\" int up() { return cudaFree(0) * 0 + 6; }";
    let manifest = "[bin.demo]\nsources = 'main.c'\ninclude = '.'\narch = 80\nlink-flags = ['-L.', '-lup']\nuses = 'cuda.cudart'\n";
    let sandbox = Sandbox::project(manifest, &[("up.cu", library), ("up.h", "int up(void);"), ("main.c", PRINT)]);
    sandbox.run(nvcc("12.9"), &["-arch=sm_80", "-rdc=true", "-lib", "up.cu", "-o", "libup.a"]).exits(0);
    sandbox.cubinet("build").exits(1).says("set `rdc = true` under [bin.demo]");
    sandbox.manifest(&format!("{manifest}rdc = true"));
    assert_eq!(sandbox.ok("run").stdout, "6");
}

#[test]
fn a_python_module_gives_its_headers() {
    let files = [
        ("site/up/__init__.py", "__version__ = '3.1'"),
        ("site/up/include/up.h", "static int up(void) { return 9; }"),
        ("main.c", PRINT),
    ];
    let mut sandbox = Sandbox::new(&files);
    depend(&sandbox, "python = 'up', version = '>=3'");
    sandbox.cubinet("build").exits(2).says("has no module `up` with headers");
    sandbox.set("PYTHONPATH", sandbox.path("site"));
    assert_eq!(sandbox.ok("run").says("Found up 3.1").stdout, "9");
}

#[test]
#[ignore = "slow: CMake tries nvcc out several times"]
fn a_cmake_project_with_cuda_gets_the_toolkit_and_the_architectures() {
    let lists = "cmake_minimum_required(VERSION 3.24)\nproject(up CXX CUDA)\nfind_package(CUDAToolkit)\nadd_library(up up.cu)\n\
        set_target_properties(up PROPERTIES CUDA_SEPARABLE_COMPILATION ON)\ntarget_compile_features(up PUBLIC cuda_std_20)\n\
        target_compile_options(up INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)\ntarget_link_libraries(up PUBLIC CUDA::nvml)\n";
    let install = "install(TARGETS up EXPORT up)\ninstall(EXPORT up DESTINATION lib/cmake/up)\n\
        file(WRITE ${PROJECT_BINARY_DIR}/up-config.cmake \"find_package(CUDAToolkit)\\ninclude(\\${CMAKE_CURRENT_LIST_DIR}/up.cmake)\")\n\
        install(FILES ${PROJECT_BINARY_DIR}/up-config.cmake DESTINATION lib/cmake/up)";
    let main = "static_assert(__cplusplus > 202000);\n__device__ int up();\ntemplate <class F> __global__ void k(F f) { f(); }\n\
        int main() { k<<<1, 1>>>([] __device__ { return up(); }); }";
    let manifest = "[dependencies]\nup = { path = 'up', uses = 'cuda.nvml' }\n[bin.demo]\nsources = 'main.cu'\nuses = 'up'\nrdc = true\narch = 80";
    let library = "#include <nvml.h>\n__device__ int up() { return NVML_SUCCESS; }";
    let sandbox = Sandbox::project(manifest, &[("main.cu", main), ("up/up.cu", library)]);
    for (more, arch) in [("", "80"), (install, "80"), (install, "90")] {
        sandbox.write("up/CMakeLists.txt", &format!("{lists}{more}"));
        sandbox.ok(&format!("build --arch {arch}"));
        assert_eq!(sandbox.gpu_code("build/release/bin/demo"), [format!("sm_{arch}")]);
    }
}

#[test]
#[ignore = "needs CCCL, CUPTI, cuFile, cuDNN and NumPy"]
fn nvidias_other_libraries_and_numpy_are_had_by_name() {
    let cccl = "#include <cub/version.cuh>\n#include <cuda/std/version>\nstatic_assert(CUB_MAJOR_VERSION == 3 && CCCL_MAJOR_VERSION == 3);\n";
    let main = "#include <cuda_profiler_api.h>\n#include <cudnn.h>\n#include <cufile.h>\n#include <cupti.h>\n\
        int main(int count, char**) { uint32_t version = 0; cuptiGetVersion(&version); if (count > 1) cuFileDriverOpen(); return !version || cudnnGetVersion() != CUDNN_VERSION; }";
    let manifest = "[dependencies]\ncccl = '3.2'\n[lib.newer]\nsources = ['a.cu', 'a.cpp']\nuses = 'cccl'\narch = 80\n\
        [bin.demo]\nsources = 'main.cpp'\nuses = ['cuda.cupti', 'cuda.cufile', 'cuda.profiler', 'cuda.cudnn']\n[lib.arrays]\nsources = 'n.c'\nuses = 'numpy'";
    let files = [
        ("a.cu", cccl),
        ("a.cpp", cccl),
        ("main.cpp", main),
        ("n.c", "#include <numpy/ndarraytypes.h>\nnpy_intp size;"),
    ];
    let sandbox = Sandbox::project(manifest, &files);
    sandbox.ok("build");
    sandbox.ok("run");
}

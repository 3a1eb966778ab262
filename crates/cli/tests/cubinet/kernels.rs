//! Device code as files, and the inputs that are neither `.cu` nor C++ as it stands.

use crate::sandbox::{Sandbox, nvcc};

const SCALE: &str = "extern \"C\" __global__ void scale(float* x) { *x *= 1001; }\n";

#[test]
fn each_kind_is_what_plain_nvcc_writes() {
    let one = |kind: &str| format!("[kernel.{kind}]\nkind = '{kind}'\nsources = 'a.cu'\narch = [90, 80]\n");
    let sandbox = Sandbox::project(&["cubin", "ptx", "fatbin", "optix-ir"].map(one).concat(), &[("a.cu", SCALE)]);
    sandbox.ok("build");
    for (file, options) in
        [("cubin.sm_90.cubin", ["--cubin", "-arch=sm_90"]), ("ptx.ptx", ["--ptx", "-arch=compute_80"])]
    {
        sandbox.run(nvcc("12.9"), &[&options[..], &["-std=c++17", "-O3", "a.cu", "-o", "plain"]].concat()).exits(0);
        assert!(sandbox.bytes("plain") == sandbox.bytes(&format!("build/release/kernels/{file}")), "{file}");
    }
    assert_eq!(sandbox.gpu_code("build/release/kernels/fatbin.fatbin"), ["sm_80", "sm_90"]);
    assert!(!sandbox.bytes("build/release/kernels/optix-ir.optixir").is_empty());
    assert!(sandbox.steps("").is_empty());
    sandbox.ok("install --prefix ../prefix");
    assert!(sandbox.beside("prefix/share/demo/kernels/cubin.sm_80.cubin").is_file());
}

#[test]
fn an_embedded_kernel_follows_its_source_into_programs_and_wheels() {
    let manifest = "[kernel.scale]\nkind = 'ptx'\nsources = 'a.cu'\narch = 80\n[lib.holder]\nsources = 'holder.c'\nuses = 'kernel.scale'\n\
        [bin.demo]\nsources = 'main.cpp'\nuses = 'holder'\n[wheel]\nuses = 'kernel.scale'";
    let holder = "#include <stdio.h>\n#include <string.h>\n#include \"scale.ptx.h\"\n\
        int show(void) { fputs(scale_ptx, stdout); return strlen(scale_ptx) != scale_ptx_size; }";
    let main = "extern \"C\" int show();\nint main() { return show(); }";
    let sandbox = Sandbox::project(
        manifest,
        &[("a.cu", SCALE), ("holder.c", holder), ("main.cpp", main), ("demo/__init__.py", "")],
    );
    for name in ["scale", "renamed"] {
        sandbox.write("a.cu", &SCALE.replace("scale", name));
        assert_eq!(
            sandbox.ok("run").says(&format!(".entry {name}(")).stdout,
            sandbox.read("build/release/kernels/scale.ptx")
        );
    }
    assert!(sandbox.steps("").is_empty());
    sandbox.run("readelf", &["-lW", "build/release/bin/demo"]).says("0x000000 RW  0x10");
    let wheel = sandbox.ok("package --format wheel --json").json()["packages"][0]["path"].as_str().unwrap().to_owned();
    sandbox.run("python3", &["-m", "zipfile", "-e", &wheel, "../site"]).exits(0);
    assert_eq!(sandbox.read("../site/demo/kernels/scale.ptx"), sandbox.read("build/release/kernels/scale.ptx"));
}

#[test]
fn a_test_that_loads_a_kernels_file_gets_the_current_one() {
    let manifest = "[kernel.k]\nkind = 'ptx'\nsources = 'a.cu'\narch = 80\n[test.loads]\nrun = ['grep', 'renamed', '{out}/kernels/k.ptx']";
    let sandbox = Sandbox::project(manifest, &[("a.cu", SCALE)]);
    sandbox.cubinet("test").exits(1).says("exit code 1");
    sandbox.replace("a.cu", "scale", "renamed");
    sandbox.ok("test");
}

#[test]
fn with_rdc_a_kernels_sources_are_linked_and_without_it_each_is_a_file() {
    let manifest = "[kernel.both]\nkind = 'cubin'\nsources = ['near.cu', 'far.cpp']\narch = 80\n";
    let near = "__device__ int far(int);\nextern \"C\" __global__ void near(int* x) { *x = far(*x); }";
    let sandbox =
        Sandbox::project(manifest, &[("near.cu", near), ("far.cpp", "__device__ int far(int x) { return x + 1; }")]);
    sandbox.cubinet("build -k").exits(1).says("set `rdc = true` under [kernel.both]");
    assert!(sandbox.path("build/release/kernels/both/far.cubin").is_file());
    sandbox.manifest(&format!("{manifest}rdc = true"));
    sandbox.ok("build");
    sandbox.run("readelf", &["-hsW", "build/release/kernels/both.cubin"]).says("EXEC").says("_Z3fari").says("near");
    assert!(!sandbox.path("build/release/kernels/both").exists());
    sandbox.manifest(&format!("{manifest}rdc = true\nmax-registers = 1"));
    sandbox.cubinet("build").exits(1).says("more than 1 registers");
}

#[test]
fn cpp_compiles_as_cuda_and_assembly_follows_its_headers() {
    let manifest = "[bin.demo]\nsources = ['gpu.cpp', 'host.cpp', 'data.S']\narch = 80\n";
    let files = [
        ("gpu.cpp", "__global__ void k() {}\nint of_gpu() { return __CUDACC_VER_MAJOR__; }"),
        (
            "host.cpp",
            "#ifdef __CUDACC__\n#error\n#endif\n#include <cstdio>\nint of_gpu();\nextern int value;\nint main() { std::printf(\"%d\", of_gpu() + value); }",
        ),
        ("data.S", "#include \"value.h\"\n.data\n.globl value\nvalue: .long VALUE\n"),
        ("value.h", "#define VALUE 100\n"),
    ];
    let sandbox = Sandbox::project(&format!("toolchain.cuda = '12.9' # [toolchain]\n{manifest}"), &files);
    sandbox.cubinet("build").exits(1).says("set `language = \"cuda\"` under [bin.demo]");
    sandbox.manifest(&format!("{manifest}files = {{ sources = 'gpu.cpp', language = 'cuda' }}"));
    assert_eq!(sandbox.ok("run").stdout, "112");
    assert_eq!(sandbox.gpu_code("build/release/bin/demo"), ["sm_80"]);
    sandbox.replace("value.h", "100", "200");
    assert_eq!(sandbox.steps(""), ["bin/demo", "data.S"]);
    assert_eq!(sandbox.output_of("demo"), "212");
}

//! A wheel loads wherever its tag says, and wherever an installer puts what it requires.

use super::{EXTENSION, Unpacked, module, package, project, written};
use crate::sandbox::{Sandbox, toolkit};

fn stack_flags(sandbox: &Sandbox, file: &str) -> String {
    let headers = sandbox.run("readelf", &["-lW", file]).exits(0).stdout;
    headers.lines().find(|line| line.contains("GNU_STACK")).unwrap().split_whitespace().nth(6).unwrap().to_owned()
}

#[test]
fn a_needless_executable_stack_is_dropped_and_what_cannot_load_is_refused() {
    let sandbox =
        project("link-flags = ['-L.', '-ldata']", "extern char _binary_data_bin_start[];", "*_binary_data_bin_start");
    sandbox
        .run("sh", &["-ec", "printf A > data.bin; ld -r -b binary data.bin -o data.o; ar qcs libdata.a data.o"])
        .exits(0);
    let wheel = Unpacked::of(&sandbox, &package(&sandbox, "--format wheel")[0]);
    assert_eq!(stack_flags(&sandbox, &wheel.path(".so")), "RW");

    let nested = "static int call(int (*volatile f)(void)) { return f(); }\nint outer(int n) { int inner(void) { return n; } return call(inner); }";
    let fixed = "__attribute__((tls_model(\"initial-exec\"))) __thread char block[9000];";
    for (more, start, value, cause) in [
        ("link-flags = 'data.o'\nc-flags = '-O0'", nested, "outer(1)", "asks for an executable stack"),
        ("link-flags = ['data.o', '-Wl,-z,execstack']", "", "1", "asks for an executable stack"),
        ("", fixed, "(long)block", "9000 bytes of static thread-local storage"),
        ("link-flags = '-Wl,-z,nodlopen'", "", "1", "cannot open it"),
        ("defines = 'PyInit__core=PyInit_other'", "", "1", "could not import it as `_core`"),
    ] {
        sandbox.manifest(&format!("{EXTENSION}{more}"));
        sandbox.write("core.c", &module(start, value));
        sandbox.cubinet("package --format wheel").exits(2).says(cause);
    }
    sandbox.manifest(EXTENSION);
    sandbox.run("gcc", &["-shared", "data.o", "-o", "python/demo/plugin.so"]).exits(0);
    sandbox.cubinet("package --format wheel").exits(2).says("demo/plugin.so asks for an executable stack");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_wheel_for_newer_cpus_is_not_tagged_for_all() {
    let mut sandbox = project("", "", "7");
    sandbox.write("wide.c", "int wide;");
    let block = "[lib.wide]\nsources = 'wide.c'\nfiles = [{ sources = 'wide.c', c-flags = '-mavx2' }]";
    let unused = "[bin.tool]\nsources = 'wide.c'\nhost-flags = '-march=native'";
    for (more, variable, cause) in [
        ("host-flags = '-march=native'", "", "for this machine's CPU alone"),
        ("", "-march=x86-64-v3", "for CPUs with AVX2"),
        (
            "uses = 'wide'\n[lib.wide]\nsources = 'wide.c'\nc-flags = '-mfma'",
            "",
            "`wide` is compiled for CPUs with AVX",
        ),
        (&format!("uses = 'wide'\n{}", block.replace("-mavx2", "-march=native")), "", "for this machine's CPU alone"),
        ("uses = 'wide'\n[lib.wide]\npublic-c-flags = '-mavx2'", "", "`demo._core` is compiled for CPUs with AVX2"),
        ("link-flags = '-Wl,-z,x86-64-v4'", "", "x86-64-v4"),
        ("", "-fsanitize=address", "libasan"),
        ("host-flags = '-march=x86-64'", "-march=native -mtune=native", ""),
        ("", "-march=nocona -mtune=haswell", ""),
        (&format!("uses = 'wide'\n{block}\n{unused}"), "", ""),
    ] {
        sandbox.manifest(&format!("{EXTENSION}{more}"));
        sandbox.set("CFLAGS", variable);
        let ran = sandbox.ok("package --format wheel --json").says(cause);
        assert_eq!(
            written(&sandbox, &ran)[0].contains("manylinux"),
            cause.is_empty(),
            "{more} {variable}: {}",
            ran.stderr
        );
    }
}

#[test]
fn nvidias_wheels_are_found_in_any_folder_of_the_path() {
    let start =
        "#include <cuda_runtime_api.h>\nstatic int major(void) { int v; cudaRuntimeGetVersion(&v); return v / 1000; }";
    let more = "[toolchain]\ncuda = '12.9'\n[build]\nuses = 'cuda.cudart.shared'\n[extension._core]\nbinding = 'c'\nsources = 'core.c'\n\
        [bin.tell]\nsources = 'tell.c'\n[wheel]\nuses = 'bin.tell'";
    let mut sandbox = project(more, start, "major()");
    sandbox.write(
        "python/demo/__init__.py",
        "'''Text.'''\nfrom __future__ import annotations\nfrom ._core import value\n",
    );
    sandbox.write("tell.c", &format!("{start}\nint main(void) {{ return major(); }}"));
    let own = Unpacked::of(&sandbox, &package(&sandbox, "--format wheel")[0]).folder;
    let (other, folder) = (sandbox.beside("other site"), "nvidia/cuda_runtime/lib");
    std::fs::create_dir_all(other.join(folder)).unwrap();
    std::fs::copy(toolkit("12.9").join("lib64/libcudart.so.12"), other.join(folder).join("libcudart.so.12")).unwrap();
    sandbox.run("chmod", &["+x", own.join("demo.libs/bin/tell").to_str().unwrap()]).exits(0);
    sandbox.set("PYTHONPATH", std::env::join_paths([&own, &other]).unwrap());

    let python = |code: &str| sandbox.run("python3", &["-B", "-c", code]);
    let is_others = "'other site' in open('/proc/self/maps').read()";
    assert_eq!(
        python(&format!("import demo; print(demo.__doc__, demo.value(), {is_others})")).exits(0).stdout,
        "Text. 12 True\n"
    );
    assert_eq!(
        python("import _core; print(_core.value(), _core.__file__.endswith('.so'))").exits(0).stdout,
        "12 True\n"
    );
    python("import _demo_programs; _demo_programs.program_0()").exits(12);
    sandbox.run("cp", &["-r", other.join("nvidia").to_str().unwrap(), own.to_str().unwrap()]).exits(0);
    assert_eq!(
        python(&format!("import demo, sys; print({is_others}, 'ctypes' in sys.modules)")).exits(0).stdout,
        "False False\n"
    );
}

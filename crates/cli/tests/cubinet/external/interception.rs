//! Compilers that a build calls by their paths, and what `exec` tells make.

use super::assert_all_hits;
use crate::sandbox::{KERNEL, Sandbox, nvcc};

#[test]
fn a_compiler_that_is_called_by_its_path_is_cached() {
    let makefile = "all: a.o b.o c.o\na.o: a.c\n\t/usr/bin/gcc -c a.c\nb.o: a.c\n\ttrue && /usr/bin/gcc -O1 -Iinclude/ -c a.c -o b.o\n\
        c.o: a.c\n\tpython3 -c 'import subprocess; subprocess.check_call([\"/usr/bin/gcc\", \"-O2\", \"-c\", \"a.c\", \"-oc.o\"])'\n";
    let mut sandbox = Sandbox::new(&[("Makefile", makefile), ("a.c", "int a;")]);
    assert_eq!(sandbox.summary("exec --cuda none -- make")["compiles"], 3);
    sandbox.run("rm", &["a.o", "b.o", "c.o"]).exits(0);
    sandbox.move_to_clone("second");
    // The loader's list cannot hold a space.
    sandbox.set("CUBINET_HOME", sandbox.beside("my home"));
    assert_all_hits(&sandbox.summary("exec --cuda none -- make"), 3);
    assert_all_hits(&sandbox.summary("exec --cuda none -- /usr/bin/gcc -c a.c"), 1);
    sandbox.cubinet("exec --cuda none -- sh -c '/none/gcc -c a.c'").exits(127);
}

#[test]
fn a_script_that_is_only_named_like_a_compiler_runs_as_it_would() {
    let sandbox =
        Sandbox::new(&[("gen-cc", "#!/bin/sh\necho \"$@\" >> log\n"), ("my-gcc", "gcc \"$@\"\n"), ("a.c", "int a;")]);
    sandbox.run("chmod", &["+x", "gen-cc", "my-gcc"]).exits(0);
    let summary = sandbox.summary("exec --cuda none -- sh -c './gen-cc -c a.c && ./my-gcc -c a.c'");
    assert_eq!(summary["compiles"], 1);
    assert_eq!(sandbox.read("log"), "-c a.c\n");
}

#[test]
fn only_build_tools_get_the_preloaded_library() {
    let mut sandbox = Sandbox::new(&[("Makefile", "all:\n\t@printenv LD_PRELOAD || echo none\n")]);
    assert_eq!(sandbox.ok("exec --cuda none -- make").stdout, "none\n");
    sandbox.set("LD_PRELOAD", "libm.so.6");
    assert_eq!(sandbox.ok("exec --cuda none -- make").stdout, "libm.so.6\n");
    assert_eq!(sandbox.ok("exec --cuda none -- printenv LD_PRELOAD").stdout, "libm.so.6\n");
}

#[test]
fn a_makefiles_toolkit_is_the_chosen_one_unless_the_user_names_another() {
    let rules = "include common.mk\nk.ptx: k.cu\n\t$(KIT)/bin/nvcc -ptx k.cu\n";
    let sandbox = Sandbox::new(&[
        ("src/Makefile", rules),
        ("src/common.mk", "KIT = /usr/local/cuda-8.0\n"),
        ("src/k.cu", KERNEL),
    ]);
    sandbox.cubinet("exec --cuda 12.9 --arch 80 -- make -C src KIT=/none").exits(2).says("/none/bin/nvcc");
    sandbox.ok("exec --cuda 12.9 --arch 80 -- sh -c 'cd src && make'");
    assert!(sandbox.read("src/k.ptx").contains(".target sm_80"));
    let by_path = format!("exec --cuda 12.9 --arch 80 -- sh -c 'cd src && {} -ptx k.cu'", nvcc("12.9"));
    assert_eq!(sandbox.summary(&by_path)["cuda_staged"], 1);
}

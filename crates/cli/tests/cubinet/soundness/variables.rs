//! A compile depends on the variables that it has read, and a script on the command that it starts.

use super::C_PROGRAM;
use crate::sandbox::{KERNEL, Sandbox, nvcc};

#[test]
fn a_variable_that_nvcc_asks_for_counts_and_others_do_not() {
    let mut sandbox = Sandbox::new(&[("a.cu", "__global__ void k(float* x) { *x = x[1] / x[2] + x[3]; }")]);
    let line = |mode: &str| format!("{} -arch=sm_80 -{mode} a.cu -o out/a", nvcc("12.9"));
    for (mode, name, value) in [("cubin", "OCG_FLAGS", "-O0"), ("ptx", "NV_NVVM_VERSION", "nvvm-latest")] {
        sandbox.same_as_plain(&line(mode));
        sandbox.set(name, value);
        sandbox.same_as_plain(&line(mode));
    }
    sandbox.stats();
    for name in ["NVCC_THREADS", "SOURCE_DATE_EPOCH", "LIBRARY_PATH", "GCC_NOTHING"] {
        sandbox.set(name, "4");
    }
    sandbox.ok(&line("ptx"));
    assert_eq!(sandbox.stats()["file_hits"], 1);
}

#[test]
fn a_build_follows_the_compilers_variables() {
    let main = "#include <n.h>\nint main(void) { return N; }";
    let mut sandbox =
        Sandbox::project(C_PROGRAM, &[("main.c", main), ("1/n.h", "#define N 1"), ("2/n.h", "#define N 2")]);
    for value in [1, 2] {
        sandbox.set("C_INCLUDE_PATH", value.to_string());
        assert_eq!(sandbox.result(), value);
    }
    sandbox.ok("explain").says("the variable C_INCLUDE_PATH changed");
}

#[test]
fn a_script_is_keyed_on_the_command_that_it_starts() {
    let source = "#include <n.h>\nint value = N + M;";
    let mut sandbox = Sandbox::new(&[("a.c", source), ("1/n.h", "#define N 1"), ("2/n.h", "#define N 2")]);
    sandbox.script("bin/gcc", "export CPATH=$SITE\ncase \"$*\" in *-c*) late=$LATE;; esac\ngcc $FLAGS $late \"$@\"");
    let settings =
        [("SITE", "1"), ("FLAGS", "-DM=1"), ("FLAGS", "-DM=2 -g"), ("SITE", "2"), ("LATE", "-UM -DM=5"), ("LATE", "")];
    for (name, value) in settings {
        sandbox.set(name, value);
        sandbox.same_as_plain("bin/gcc -c a.c -o out/a.o");
        sandbox.write("a.c", &format!("\n{}", sandbox.read("a.c")));
        sandbox.same_as_plain("bin/gcc -c a.c -o out/a.o");
    }
    sandbox.stats();
    sandbox.set("UNRELATED", "1");
    sandbox.same_as_plain("bin/gcc -c a.c -o out/a.o");
    assert_eq!(sandbox.stats()["file_hits"], 1);
}

#[test]
fn scripts_in_front_of_nvcc_and_behind_it_are_followed() {
    let mut sandbox =
        Sandbox::new(&[("a.cu", &format!("#include <n.h>\n{KERNEL}")), ("1/n.h", ""), ("2/n.h", "int two;")]);
    sandbox.script("bin/nvcc", &format!("export CPATH=$SITE\nexec {} -ccbin bin/g++ \"$@\"", nvcc("12.9")));
    sandbox.script("bin/g++", "exec g++ $FLAGS \"$@\"");
    sandbox.set("CUBINET_VERIFY", "1");
    for (name, value) in [("SITE", "1"), ("SITE", "2"), ("FLAGS", "-O2"), ("UNRELATED", "1")] {
        sandbox.stats();
        sandbox.set(name, value);
        assert_eq!(sandbox.ok("bin/nvcc -arch=sm_80 -c a.cu").stderr, "");
    }
    assert_eq!(sandbox.stages_run(), ["preprocess"]);
}

#[test]
fn a_script_sees_the_real_output_and_may_work_on_it() {
    let mut sandbox = Sandbox::new(&[("a.c", "int other; int* get(void) { return &other; }")]);
    sandbox.script("pic/gcc", "case \"$*\" in *.pic.o) more=-fPIC;; esac\nexec gcc $more \"$@\"");
    sandbox.script(
        "after/gcc",
        "gcc \"$@\" || exit\nfor out; do :; done\n[ ! -f \"$out\" ] || [ -z \"$STRIP\" ] || strip \"$out\"",
    );
    for strip in ["", "1"] {
        sandbox.set("STRIP", strip);
        sandbox.same_as_plain("pic/gcc -c a.c -o out/a.pic.o");
        sandbox.same_as_plain("after/gcc -c a.c -o out/a.o");
    }
}

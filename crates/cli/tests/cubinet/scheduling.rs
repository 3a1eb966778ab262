//! Limits hold across all processes. A script in front of gcc logs when each of its runs starts and ends.

use crate::sandbox::{Sandbox, program};

fn logged() -> Sandbox {
    let sandbox = Sandbox::new(&[("a.c", "int NAME;\n")]);
    sandbox.script("bin/gcc", "echo + >> \"$LOG\"\nsleep 0.15\ngcc \"$@\"\necho - >> \"$LOG\"");
    sandbox.write("Makefile", &format!("export LOG=$(CURDIR)/log\n.PHONY: all\nall: a.o b.o c.o d.o e.o f.o\n%.o:\n\t+{} bin/gcc -DNAME=$* -c a.c -o $@\n", program()));
    sandbox
}

fn most_at_once(sandbox: &Sandbox) -> i32 {
    let running = |count: &mut i32, line: &str| {
        *count += if line == "+" { 1 } else { -1 };
        Some(*count)
    };
    sandbox.read("log").lines().scan(0, running).max().unwrap()
}

#[test]
fn forty_launchers_share_the_cores() {
    let mut sandbox = logged();
    sandbox.set("CUBINET_JOBS", "2");
    sandbox.run("make", &["-j40"]).exits(0);
    assert!(most_at_once(&sandbox) <= 2);
}

#[test]
fn a_budget_too_small_for_two_runs_them_one_by_one() {
    let mut sandbox = logged();
    sandbox.set("CUBINET_JOBS", "40");
    sandbox.set("CUBINET_MEMORY", "1M");
    sandbox.run("make", &["-j40"]).exits(0);
    assert_eq!(most_at_once(&sandbox), 1);
}

#[test]
fn a_jobserver_is_obeyed() {
    let sandbox = logged();
    sandbox.manifest("[toolchain]\nhost = 'bin/g++'\n[lib.'{name}']\nfor-each = { name = ['a', 'b', 'c', 'd', 'e', 'f'] }\nsources = 'a.c'\ndefines = 'NAME={name}'");
    sandbox.script("bin/g++", "exec g++ \"$@\"");
    sandbox.write("Makefile", &format!("export LOG=$(CURDIR)/log\nall:\n\t+{} build -j 40\n", program()));
    sandbox.run("make", &["-j2"]).exits(0);
    assert!(most_at_once(&sandbox) <= 2);
}

#[test]
fn a_stage_killed_for_memory_runs_again() {
    let sandbox = Sandbox::new(&[("a.c", "int a;\n")]);
    sandbox.script("bin/gcc", "mkdir killed 2>/dev/null && kill -9 $$\nexec gcc \"$@\"");
    sandbox.ok("bin/gcc -c a.c");
    assert!(sandbox.path("a.o").exists() && sandbox.stats()["fallbacks"]["stage-failed"].is_null());
}

#[test]
fn identical_compiles_in_flight_run_once() {
    let sandbox = Sandbox::new(&[("a.cpp", "#include <map>\nstd::map<int, int> all;\n")]);
    sandbox
        .write("Makefile", &format!(".PHONY: all\nall: a.o b.o c.o d.o\n%.o:\n\t{} g++ -c a.cpp -o $@\n", program()));
    sandbox.run("make", &["-j4"]).exits(0);
    let stats = sandbox.stats();
    assert!(stats["stage_runs"]["host"] == 1 && stats["file_hits"] == 3, "{stats}");
}

#[test]
fn the_output_of_steps_is_not_mixed() {
    let sandbox = Sandbox::project(
        "[generate.'{name}']\nfor-each = { name = ['a', 'b'] }\nrun = ['./talk', '{name}', '{out}']\noutputs = 'x'",
        &[],
    );
    sandbox.script("talk", "for line in 1 2 3; do echo $1; sleep 0.1; done; : > $2/x");
    sandbox.ok("build -j 2").says("generate.a\na\na\na\n").says("generate.b\nb\nb\nb\n");
}

//! Commands that meet in one build folder.

use crate::sandbox::{Sandbox, program};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

const MANIFEST: &str = "[options]\nfast = false\n[build]\nwhen = [{ option = 'fast', defines = 'FAST' }]\n\
    [test.a]\nrun = ['sh', 'a.sh']\n[test.b]\nsources = 'b.c'\n[bin.b]\nsources = 'b.c'";
const PASSES_IF_FAST: &str = "int main(void) {\n#ifdef FAST\nreturn 0;\n#endif\nreturn 1; }";

fn project(script: &str) -> Sandbox {
    let mut sandbox = Sandbox::project(MANIFEST, &[("a.sh", script), ("b.c", PASSES_IF_FAST)]);
    sandbox.set("PROGRAM", program());
    sandbox
}

#[test]
fn a_build_or_a_clean_waits_until_the_tests_have_run_and_says_for_whom() {
    for rival in ["build test.b", "clean"] {
        let sandbox = project("echo >started; read line <go");
        sandbox.run("mkfifo", &["started", "go"]).exits(0);
        let start =
            |line: &str| sandbox.command(program()).args(line.split(' ')).stderr(Stdio::piped()).spawn().unwrap();
        let tests = start("test -j 1 -D fast=on");
        sandbox.read("started");
        let mut rival = start(rival);
        let mut said = BufReader::new(rival.stderr.take().unwrap()).lines().map(Result::unwrap);
        let first = said.next().unwrap_or_default();
        sandbox.write("go", "\n");
        assert!(first.contains("Waiting") && first.contains(&format!("process {}", tests.id())), "{first}");
        let tested = tests.wait_with_output().unwrap();
        assert!(tested.status.success(), "{}", String::from_utf8_lossy(&tested.stderr));
        assert!(said.count() > 0 && rival.wait().unwrap().success());
    }
}

#[test]
fn a_test_may_run_cubinet_unless_that_would_change_what_is_tested() {
    let sandbox = project("set -e; $PROGRAM run -D fast=on b; $PROGRAM package; $PROGRAM build --profile debug");
    sandbox.ok("test -D fast=on").says("2 passed");
    for line in ["build test.b", "clean"] {
        sandbox.write("a.sh", &format!("env -u CUBINET_STARTED_BY $PROGRAM {line}"));
        sandbox.cubinet("test -D fast=on").exits(1).says("this one would change them").says("Passed b");
    }
    sandbox.write("a.sh", "$PROGRAM test a");
    sandbox.cubinet("test a").exits(1).says("keep starting each other");
}

#[test]
fn a_generator_that_builds_its_own_project_is_refused() {
    let sandbox =
        Sandbox::project(&format!("[generate.again]\nrun = ['{}', 'build']\noutputs = 'x.h'", program()), &[]);
    sandbox.cubinet("build").exits(1).says("would wait for it forever").says("{bin.NAME}");
}

#[test]
fn a_running_program_keeps_no_build_waiting() {
    let source = "#include <stdlib.h>\nint main(void) { return system(\"$PROGRAM build; echo >started; cat go\"); }";
    let sandbox = project("");
    sandbox.write("b.c", source);
    sandbox.run("mkfifo", &["started", "go"]).exits(0);
    let mut running = sandbox.command(program()).args(["run", "b"]).stderr(Stdio::null()).spawn().unwrap();
    sandbox.read("started");
    let built = sandbox.cubinet("build -D fast=on");
    sandbox.write("go", "");
    assert!(running.wait().unwrap().success() && built.code == 0);
}

#[test]
fn two_commands_whose_tests_need_each_others_folders_do_not_wait_forever() {
    let sandbox = project("touch $OWN; until [ -e $OTHER ]; do sleep 0.05; done; $PROGRAM build --profile $OTHER");
    let start = |[own, other]: [&str; 2]| {
        let mut command = sandbox.command(program());
        command.args(["test", "a", "--profile", own]).envs([("OWN", own), ("OTHER", other)]);
        command.stderr(Stdio::piped()).spawn().unwrap()
    };
    let both = [["debug", "release"], ["release", "debug"]].map(start);
    let said = both.map(|child| String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap()).concat();
    assert!(said.contains("wait for each other's build folders") && !said.contains("Timed out"), "{said}");
}

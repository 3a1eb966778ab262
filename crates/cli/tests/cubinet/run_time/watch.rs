//! `watch`.

use super::{Running, contents, wait_for};
use crate::sandbox::{Sandbox, program};

fn watch(sandbox: &Sandbox, args: &[&str]) -> Running {
    let log = std::fs::File::create(sandbox.beside("log")).unwrap();
    let mut command = sandbox.command(program());
    Running(command.arg("watch").args(args).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
}

#[test]
fn each_save_runs_the_program_again_and_its_own_files_do_not() {
    let main = "#include <cstdio>\n#include \"first.table\"\n#include \"../outside/value.def\"\n\
        int main() { std::fputs(\"x\", std::fopen(\"written.txt\", \"a\")); std::printf(\"value %d\\n\", VALUE + MORE); }\n";
    let files = [("main.cpp", main), ("../outside/value.def", "#define MORE 0\n"), ("first.table", "#error")];
    let sandbox = Sandbox::project("[bin.main]\nsources = '*.cpp'", &files);
    let _running = watch(&sandbox, &["run"]);
    wait_for(&sandbox, "../log", "after exit code 1");
    sandbox.write("first.table", "#define VALUE 1\n");
    wait_for(&sandbox, "../log", "value 1");
    sandbox.write("../outside/value.def", "#define MORE 1\n");
    wait_for(&sandbox, "../log", "value 2");
    sandbox.write("more.cpp", "int broken");
    wait_for(&sandbox, "../log", "more.cpp:1");
    sandbox.write("more.cpp", "#include <cstdio>\nint early = std::puts(\"mended\");\n");
    wait_for(&sandbox, "../log", "mended\nvalue 2");
    assert!(!contents(&sandbox, "../log").contains("Changed written.txt"));
}

#[test]
fn a_newer_save_stops_the_build() {
    let makefile = "all:\n\t@echo begun $$(cat wait.h)\n\t@sleep $$(cat wait.h)\n\t@echo ended $$(cat wait.h)\n";
    let sandbox = Sandbox::new(&[("Makefile", makefile), ("wait.h", "1000")]);
    sandbox.cubinet("watch build --no-such-flag").exits(2);
    sandbox.cubinet("watch clean").exits(2).says("cannot repeat");
    let _running = watch(&sandbox, &["--cuda", "none"]);
    wait_for(&sandbox, "../log", "begun 1000");
    sandbox.write("wait.h", "0");
    wait_for(&sandbox, "../log", "ended 0");
}

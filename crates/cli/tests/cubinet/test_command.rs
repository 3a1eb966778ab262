//! `cubinet test`.

use crate::sandbox::Sandbox;

#[test]
fn gtest_cases_run_one_by_one() {
    let source = "#include <gtest/gtest.h>\nTEST(Sum, Passes) {}\nTEST(Sum, Fails) { FAIL() << \"<&\\x1b\"; }\nTEST(Sum, Crashes) { abort(); }\n\
        TEST(Other, Skips) { GTEST_SKIP(); }\nTEST(Other, DISABLED_Off) { FAIL(); }\nTEST(Other, Hangs) { for (;;) pause(); }\nTEST(Other, Leaves) { exit(0); }";
    let sandbox =
        Sandbox::project("[test.unit]\nsources = 'a.cpp'\nframework = 'gtest'\ntimeout = 5", &[("a.cpp", source)]);
    let ran = sandbox
        .cubinet("test --profile dev --json --junit out/report.xml")
        .exits(1)
        .says("1 passed, 4 failed, 2 skipped");
    let verdicts: Vec<_> = ran.json()["tests"].as_array().unwrap().iter().map(|test| test["verdict"].clone()).collect();
    assert_eq!(verdicts, ["passed", "failed", "failed", "skipped", "skipped", "timed-out", "failed"]);
    let script = "import xml.etree.ElementTree as E; t = E.parse('out/report.xml'); print(*(len(t.findall('.//' + n)) for n in ('testcase', 'failure', 'skipped')))";
    assert_eq!(sandbox.run("python3", &["-c", script]).stdout, "7 4 2\n");
    sandbox.ok("test --profile dev Sum.Pass").says("1 passed, 0 failed, 0 skipped");
    sandbox.cubinet("test --profile dev Nothing").exits(2).says("no test has `Nothing`");
}

#[test]
fn plain_programs_pass_fail_and_skip_by_their_exit_code() {
    let source =
        "#include <stdlib.h>\nint main(int count, char** args) { return atoi(args[1]) + atoi(getenv(\"MORE\")); }";
    let manifest = "[test.'exits_{code}']\nfor-each = { code = [-1, 2, 76] }\nsources = 'a.c'\nargs = '{code}'\nenv = { MORE = '1' }";
    let sandbox = Sandbox::project(manifest, &[("a.c", source)]);
    assert!(sandbox.steps("").is_empty());
    sandbox
        .cubinet("test")
        .exits(1)
        .says("Passed exits_-1")
        .says("Failed exits_2: exit code 3")
        .says("Skipped exits_76");
}

#[test]
fn gpus_are_shared_out_and_tests_skip_without_enough() {
    let manifest = "[test.'one_{n}']\nfor-each = { n = [1, 2, 3, 4] }\nrun = './take'\ngpus = 1\n[test.both]\nrun = './take'\ngpus = 2\n[test.three]\nrun = 'false'\ngpus = 3";
    let mut sandbox = Sandbox::project(manifest, &[]);
    sandbox
        .script("take", "set -e; gpus=$(echo $CUDA_VISIBLE_DEVICES | tr , ' '); mkdir $gpus; sleep 0.1; rmdir $gpus");
    sandbox.script("bin/nvidia-smi", "echo GPU-a; echo GPU-b");
    sandbox.put_on_path(&sandbox.path("bin"));
    sandbox.set("CUDA_VISIBLE_DEVICES", "0,1");
    sandbox
        .ok("test -j 8")
        .says("5 passed, 0 failed, 1 skipped")
        .says("three: it needs 3 GPUs, and this machine has 2");
    sandbox.script("bin/nvidia-smi", "exit 9");
    sandbox.cubinet("test").exits(1).says("0 passed, 0 failed, 6 skipped").says("every test was skipped");
    sandbox.ok("test --allow-none");
}

#[test]
fn a_run_without_tests_fails() {
    Sandbox::project("", &[]).cubinet("test").exits(1).says("no test was found");
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(demo NONE)\nenable_testing()\n";
    let sandbox = Sandbox::new(&[("CMakeLists.txt", lists)]);
    sandbox.cubinet("test --cuda none").exits(1).says("no test was found");
    let test = "add_test(NAME a COMMAND false)\nset_tests_properties(a PROPERTIES SKIP_RETURN_CODE 1)";
    sandbox.write("CMakeLists.txt", &format!("{lists}{test}"));
    sandbox.cubinet("test --cuda none --junit report.xml").exits(1).says("every test was skipped");
    assert!(sandbox.read("report.xml").contains("<skipped"));
    sandbox.ok("test --cuda none --allow-none");
    sandbox.ok("test --cuda none -- -N");
}

#[test]
#[ignore = "needs Catch2"]
fn catch2_cases_are_listed_and_run_one_by_one() {
    let names =
        ["plain", "a \"plain\" one", "-a, [b] \\ <c> & ~é", "~not", "exclude:me", "#tag", "*", "f*", "f**", "*s", "h*"];
    let passing: String =
        names.iter().map(|name| format!("TEST_CASE({name:?}) {{ static int runs; CHECK(++runs == 1); }}\n")).collect();
    let source = format!(
        "#include <catch2/catch_test_macros.hpp>\n#include <cstdlib>\n{passing}TEST_CASE(\"empty\") {{}}\nTEST_CASE(\"skips\") {{ SKIP(); }}\n\
        TEST_CASE(\"fails\") {{ for (int n = 0; n < 4; ++n) CHECK(false); }}\nTEST_CASE(\"leaves\") {{ std::exit(0); }}\nTEST_CASE(\"hidden\", \"[.]\") {{ FAIL(); }}"
    );
    let sandbox = Sandbox::project("[test.unit]\nsources = 'a.cpp'\nframework = 'catch2'", &[("a.cpp", &source)]);
    let listed = names.iter().chain(&["empty", "skips", "fails", "leaves"]).map(|name| format!("unit::{name}\n"));
    assert_eq!(sandbox.ok("test --profile dev --list").stdout, listed.collect::<String>());
    sandbox
        .cubinet("test --profile dev")
        .exits(1)
        .says("12 passed, 2 failed, 1 skipped")
        .says("leaves: it ended before");
    sandbox.ok("test --profile dev plain -- --order rand -r compact").says("2 passed");
    sandbox.cubinet("test --profile dev -- fails,empty").exits(1).says("1 passed, 1 failed");
}

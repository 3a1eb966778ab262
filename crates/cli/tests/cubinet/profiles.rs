//! Ready profiles, a project's own, and the choice of a build folder.

use crate::sandbox::Sandbox;

#[test]
fn each_sanitizer_fails_the_test_that_has_its_fault() {
    let overflow = "#include <stdlib.h>\nint main(int count, char** args) { volatile char* bytes = malloc(4); bytes[3 + count] = 1; free((char*)bytes); }";
    let manifest = "[profile.both]\ninherits = 'asan'\nhost-flags = ['-fsanitize=undefined', '-fno-sanitize-recover']\n\
        [lib.add]\nkind = 'shared'\nsources = 'add.c'\n[test.heap]\nsources = 'heap.c'\n[test.sum]\nsources = 'sum.c'\nuses = 'add'";
    let files = [
        ("heap.c", overflow),
        ("add.c", "int add(int a, int b) { return a + b; }"),
        ("sum.c", "int add(int, int);\nint main(void) { add(2147483647, 1); }"),
    ];
    let sandbox = Sandbox::project(manifest, &files);
    sandbox.cubinet("test --profile asan").exits(1).says("heap-buffer-overflow").says("heap.c:2").says("Passed sum");
    sandbox.cubinet("test --profile ubsan").exits(1).says("signed integer overflow").says("Passed heap");
    sandbox.cubinet("test --profile both").exits(1).says("0 passed, 2 failed");
    sandbox.cubinet("test --profile bath").exits(2).says("did you mean `both`?");
    sandbox.ok("clean --profile both");
    assert!(!sandbox.path("build/both").exists() && sandbox.path("build/asan").exists());
    sandbox.ok("clean");
    assert!(!sandbox.path("build").exists());
}

#[test]
fn coverage_counts_the_lines_of_cuda_and_c_files() {
    let kernel = "__global__ void k() {}\nextern \"C\" int pick(int x) {\n  if (x)\n    return 1;\n  return 0;\n}\n";
    let files = [("a.cu", kernel), ("main.c", "int pick(int);\nint main(void) { return pick(0); }\n")];
    let sandbox = Sandbox::project("[test.unit]\nsources = ['a.cu', 'main.c']\narch = 80", &files);
    sandbox.ok("test --profile coverage");
    let counts =
        |name: &str| sandbox.run("gcov", &["--stdout", &format!("build/coverage/obj/test.unit/{name}.gcda")]).exits(0);
    counts("a.cu").says("#####:    4:    return 1;").says("1:    5:  return 0;");
    counts("main.c").says("1:    2:int main");
}

#[test]
fn a_chosen_build_folder_takes_all_that_a_build_makes() {
    let manifest =
        "[generate.g]\nrun = ['cp', 'main.c', '{out}/copy.c']\noutputs = 'copy.c'\n[bin.demo]\nsources = '**/*.c'";
    let mut sandbox = Sandbox::project(manifest, &[("main.c", "int main(void) { return 7; }")]);
    for folder in ["out", "out", "../else where"] {
        sandbox.cubinet(&format!("run --build-dir '{folder}'")).exits(7);
        sandbox.ok(&format!("build --build-dir '{folder}'"));
        assert!(sandbox.path(folder).join("compile_commands.json").exists());
    }
    sandbox.ok("package --format tar --build-dir '../else where'");
    sandbox.set("CUBINET_BUILD_DIR", "out");
    assert!(sandbox.steps("").is_empty());
    sandbox.ok("clean");
    assert!(!sandbox.path("out").exists() && !sandbox.path("build").exists());
    sandbox.cubinet("build --build-dir ..").exits(2).says("cannot be the build folder");
}

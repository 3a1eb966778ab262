//! A link depends on all that the linker has read.

use super::C_PROGRAM;
use crate::sandbox::Sandbox;

fn linked_with(flags: &str) -> Sandbox {
    let manifest = format!("{C_PROGRAM}\nlink-flags = ['-Lvendor', '-lvalue', {flags}]");
    let sandbox = Sandbox::project(&manifest, &[("main.c", "extern int value;\nint main(void) { return value; }")]);
    set_value(&sandbox, 1);
    sandbox
}

fn set_value(sandbox: &Sandbox, value: i32) {
    sandbox.write("vendor/value.c", &format!("int value = {value};"));
    sandbox.shell("cd vendor; gcc -c value.c; ar rcs libvalue.a value.o").exits(0);
}

#[test]
fn a_map_file_is_an_output_and_hides_no_input() {
    let sandbox = linked_with("'-Wl,-Map=demo.map'");
    assert_eq!(sandbox.result(), 1);
    assert!(sandbox.steps("").is_empty());
    set_value(&sandbox, 2);
    assert_eq!(sandbox.result(), 2);
    std::fs::remove_file(sandbox.path("demo.map")).unwrap();
    sandbox.ok("build");
    assert!(sandbox.read("demo.map").contains("libvalue.a"));
}

#[test]
fn another_linker_on_the_path_links_again_and_another_folder_does_not() {
    let mut sandbox = linked_with("");
    sandbox.ok("build");
    sandbox.script("../bin/unrelated", "");
    sandbox.put_on_path(&sandbox.beside("bin"));
    assert!(sandbox.steps("").is_empty());
    sandbox.script("../newer/ld", "exec /usr/bin/ld --defsym=\"$MARK\"=1 \"$@\"");
    sandbox.put_on_path(&sandbox.beside("newer"));
    for mark in ["first_mark", "second_mark"] {
        sandbox.set("MARK", mark);
        sandbox.ok("build");
        sandbox.run("nm", &["build/release/bin/demo"]).says(mark);
    }
}

#[test]
fn a_linker_that_escapes_the_trace_is_never_up_to_date() {
    let sandbox = linked_with("'-Bbin'");
    sandbox.script("bin/ld", "exec env -i /usr/bin/ld \"$@\"");
    sandbox.replace("cubinet.toml", "'-Bbin'", "'-Bbin', '-fno-use-linker-plugin'");
    assert_eq!(sandbox.result(), 1);
    set_value(&sandbox, 2);
    assert_eq!(sandbox.result(), 2);
    sandbox.ok("explain").says("it starts a program that cannot be traced");
}

#[test]
fn a_static_program_in_front_of_the_linker_is_noticed() {
    let sandbox = linked_with("'-Bbin'");
    sandbox.write(
        "shim.c",
        "#include <unistd.h>\nint main(int count, char** words) { return execv(\"/usr/bin/ld\", words); }",
    );
    sandbox.shell("mkdir bin; gcc -static shim.c -o bin/ld").exits(0);
    assert_eq!(sandbox.result(), 1);
    sandbox.ok("explain").says("it starts a program that cannot be traced");
}

#[test]
fn make_links_again_when_a_ready_made_library_changes() {
    let makefile = "demo: main.c vendor/libvalue.a\n\t$(CC) $^ -o $@\n";
    let sandbox =
        Sandbox::new(&[("Makefile", makefile), ("main.c", "extern int value;\nint main(void) { return value; }")]);
    for value in [1, 2] {
        set_value(&sandbox, value);
        sandbox.ok("build");
        sandbox.run(sandbox.path("demo"), &[]).exits(value);
    }
    let linked = || std::fs::metadata(sandbox.path("demo")).unwrap().modified().unwrap();
    let before = linked();
    sandbox.ok("build");
    assert_eq!(linked(), before);
}

#[test]
fn an_object_of_another_architecture_that_no_rule_remakes_is_refused() {
    let makefile = "demo: stamp\n\tnvcc a.o -o demo\nstamp:\n\tnvcc -c a.cu && touch -d tomorrow stamp\n";
    let sandbox = Sandbox::new(&[("Makefile", makefile), ("a.cu", "__global__ void k() {}\nint main() {}")]);
    sandbox.ok("exec --cuda 12.9 --arch 80 -- make");
    sandbox
        .cubinet("exec --cuda 12.9 --arch 90 -- make")
        .exits(2)
        .says("a.o was built with another toolkit or other settings");
}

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

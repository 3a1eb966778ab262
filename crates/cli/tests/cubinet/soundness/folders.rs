//! Folders and links, as the compiler has seen them.

use super::C_PROGRAM;
use crate::sandbox::Sandbox;

#[test]
fn debug_information_names_its_own_checkout() {
    for flags in ["-g", "-g -gz", "-flto -frandom-seed=1", "-g -fdebug-prefix-map=/=/mnt/"] {
        let sandbox = Sandbox::new(&[("store/a/.git/HEAD", ""), ("store/a/a.c", "int a;")]);
        sandbox.shell("cp -r store/a store/b; ln -s store home").exits(0);
        for folder in ["store/a", "store/b", "home/b", "home/a"] {
            let compile = format!("gcc {flags} -c a.c");
            sandbox
                .shell(&format!("cd {folder}; {compile} -o plain.o; \"$CUBINET\" {compile}; cmp a.o plain.o"))
                .exits(0);
        }
    }
}

#[test]
fn a_renamed_folder_is_shared_all_the_same() {
    let sandbox = Sandbox::new(&[("a/.git/HEAD", ""), ("a/a.c", "int a;")]);
    sandbox
        .shell("cp -r a b; for f in a b; do (cd $f; \"$CUBINET\" gcc -g -gz -fdebug-prefix-map=$PWD=. -c a.c); done")
        .exits(0);
    assert_eq!(sandbox.stats()["file_hits"], 1);
}

#[test]
fn a_depfile_follows_a_retargeted_link() {
    let sandbox = Sandbox::new(&[("a.c", "#include <n.h>"), ("1/n.h", ""), ("2/n.h", "")]);
    for change in ["ln -s 1 current", "ln -sfn 2 current", "rm current; cp -r 1 current"] {
        sandbox.shell(change).exits(0);
        sandbox.same_as_plain("gcc -isystem $PWD/current -MD -c a.c -o out/a.o");
    }
}

#[test]
fn a_link_that_is_retargeted_in_mid_compile_leaves_nothing_stale() {
    let sandbox =
        Sandbox::new(&[("a.c", "#include \"current/n.h\""), ("1/n.h", "int a = 1;"), ("2/n.h", "int a = 2;")]);
    // The assembler waits until another process has swapped the link.
    sandbox.script("bin/as", "echo >> ask; while [ -L ask.wait ]; do sleep 0.01; done; exec /usr/bin/as \"$@\"");
    let swap = "while [ ! -e ask ]; do sleep 0.01; done; ln -sfn 2 current; rm ask.wait";
    sandbox
        .shell(&format!("ln -s 1 current; ln -s x ask.wait; ({swap}) & \"$CUBINET\" gcc -Bbin -dp -c a.c -o a.o; wait"))
        .exits(0);
    sandbox.shell("\"$CUBINET\" gcc -Bbin -dp -c a.c -o a.o; gcc -dp -c a.c -o plain.o; cmp a.o plain.o").exits(0);
}

#[test]
fn sources_in_shared_memory_are_inputs() {
    let (mut sandbox, folder) = (Sandbox::new(&[]), tempfile::tempdir_in("/dev/shm").unwrap());
    sandbox.folder = folder.path().to_owned();
    sandbox.manifest(C_PROGRAM);
    for value in [1, 2] {
        sandbox.write("main.c", &format!("int main(void) {{ return {value}; }}"));
        sandbox.ok("build");
        // Programs may not run from there.
        sandbox.shell(&format!("cp build/release/bin/demo {0}; {0}", sandbox.beside("demo").display())).exits(value);
    }
}

#[test]
fn a_depfile_is_the_compilers_own_byte_for_byte() {
    let sandbox = Sandbox::new(&[("a.c", "#include <stdio.h>\n#include \"a b$.h\""), ("a b$.h", "")]);
    for name in ["a", "a-much-longer-name-that-moves-the-breaks"] {
        sandbox.same_as_plain(&format!("gcc -MD -MP -c a.c -o out/{name}.o"));
    }
}

#[test]
fn gcc_tells_folders_and_headers_apart_by_what_they_are() {
    let header = "#pragma once\nint once = 1;";
    let files = [("1/n.h", "int n = 1;"), ("2/n.h", "int n = 2;"), ("1/once.h", header), ("2/once.h", header)];
    let sandbox = Sandbox::new(&files);
    sandbox.write("a.c", "#include <n.h>\n#include \"1/once.h\"\n#include \"2/once.h\"");
    for change in ["touch -d 2020-01-01 ?/once.h; ln -s 1 current", "ln -sfn 2 current", "touch -d 2021-01-01 2/once.h"]
    {
        sandbox.shell(change).exits(0);
        sandbox.same_as_plain("gcc -Icurrent -isystem 1 -c a.c -o out/a.o");
    }
}

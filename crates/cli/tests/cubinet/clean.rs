//! Only what Cubinet made is removed, and all of it, also after a build that did not end.

use crate::sandbox::{Sandbox, program};
use std::process::Stdio;

const PROGRAM: [(&str, &str); 1] = [("a.c", "int main(void) { return 0; }")];

fn files_in(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = walkdir::WalkDir::new(sandbox.path(folder)).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.map(|file| file.path().strip_prefix(sandbox.path(folder)).unwrap().display().to_string()).collect()
}

#[test]
fn files_that_the_user_put_or_changed_stay() {
    let manifest = "[bin.one]\nsources = 'a.c'\nc-flags = '-fstack-usage'\n[bin.two]\nsources = 'a.c'\n\
        [lib.both]\nsources = 'a.c'\nkind = 'shared'";
    let sandbox = Sandbox::project(manifest, &PROGRAM);
    for line in ["build --timings", "build --profile debug", "package"] {
        sandbox.ok(line);
    }
    let package = files_in(&sandbox, "dist").remove(0);
    sandbox.run("cp", &["-p", &format!("dist/{package}"), "dist/saved.tar.gz"]).exits(0);
    sandbox.run("strip", &["build/release/bin/two"]).exits(0);
    for path in ["build/release/obj/notes", "build/trace.json", "cubinet-generated/own.h"] {
        sandbox.write(path, "mine");
    }
    sandbox.ok("clean");
    sandbox.ok("clean --all").says("Kept dist/saved.tar.gz");
    assert_eq!(files_in(&sandbox, "build"), ["release/bin/two", "release/obj/notes", "trace.json"]);
    assert_eq!(files_in(&sandbox, "dist"), ["saved.tar.gz"]);
    assert_eq!(sandbox.read("cubinet-generated/own.h"), "mine");
}

#[test]
fn links_are_not_followed_and_a_copied_folder_is_cleaned_too() {
    let sandbox = Sandbox::project("[bin.one]\nsources = 'a.c'", &PROGRAM);
    sandbox.ok("build");
    sandbox.run("cp", &["-r", ".", "../copy"]).exits(0);
    sandbox.ok("-C ../copy clean");
    assert!(!sandbox.beside("copy/build").exists());

    sandbox.run("sh", &["-c", "mv build/release/bin ../saved && ln -s ../../../saved build/release/bin"]).exits(0);
    sandbox.ok("clean --all");
    assert!(sandbox.beside("saved/one").is_file());
    assert_eq!(files_in(&sandbox, "build"), ["release/bin"]);
}

#[test]
fn cmakes_files_go_and_what_its_tests_wrote_stays() {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\nadd_executable(one a.c)\nenable_testing()\n\
        add_test(NAME writes COMMAND touch results.csv)";
    let sandbox = Sandbox::new(&[("CMakeLists.txt", lists), PROGRAM[0]]);
    sandbox.ok("test --cuda none");
    sandbox.write("build/release/CMakeFiles/notes", "mine");
    sandbox.ok("build --cuda none");
    sandbox.ok("clean");
    assert_eq!(files_in(&sandbox, "build"), ["release/CMakeFiles/notes", "release/results.csv"]);
}

#[test]
fn what_a_killed_or_failed_build_made_goes_with_its_target() {
    for ending in ["exit 1", "kill -KILL $(cat pid); sleep 60", "kill -TERM $(cat pid); sleep 60"] {
        let manifest = "[bin.old]\nsources = 'a.c'\n[generate.last]\nrun = ['sh', 'last.sh', '{out}', '{bin.old}']\noutputs = 'x.h'";
        let sandbox = Sandbox::project(manifest, &PROGRAM);
        sandbox.write("last.sh", &format!("touch $1/x.h; {ending}"));
        let mut build = sandbox.command("sh");
        build.args(["-c", "echo $$ >pid; exec \"$0\" build", &program()]).stdout(Stdio::null()).stderr(Stdio::null());
        assert!(!build.status().unwrap().success() && sandbox.path("build/release/bin/old").exists());

        sandbox.manifest("[bin.new]\nsources = 'a.c'");
        sandbox.ok("build");
        let mut files = files_in(&sandbox, "build/release");
        files.retain(|file| !file.starts_with(".cubinet/"));
        assert_eq!(files, ["bin/new", "obj/bin.new/a.c.o"], "{ending}");
    }
}

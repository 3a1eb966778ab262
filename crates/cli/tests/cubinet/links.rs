//! A path means what the system takes it for.

use crate::sandbox::Sandbox;
use std::os::unix::fs::{PermissionsExt, symlink};

#[test]
fn dots_after_a_linked_folder_lead_beside_its_target() {
    let main = "#include <stdio.h>\n#include <n.h>\nint f(void);\nint main(void) { printf(\"%d %d\", N, f()); }";
    let manifest =
        "[bin.demo]\nsources = ['main.c', 'vendor/../lib/*.c', '!vendor/../lib/bad.c']\ninclude = 'vendor/../lib'";
    let sandbox = Sandbox::project(manifest, &[("main.c", main)]);
    for (number, top) in [".", "../one", "../two"].into_iter().enumerate() {
        sandbox.write(&format!("{top}/lib/n.h"), &format!("#define N {number}"));
        sandbox.write(&format!("{top}/lib/f.c"), &format!("int f(void) {{ return {number}; }}"));
        sandbox.write(&format!("{top}/lib/bad.c"), "nonsense");
        sandbox.write(&format!("{top}/src/.keep"), "");
    }
    for (target, wanted) in [("../one/src", "1 1"), ("../two/src", "2 2")] {
        sandbox.run("ln", &["-sfn", target, "vendor"]).exits(0);
        sandbox.ok("build");
        assert_eq!(sandbox.output_of("demo"), wanted);
    }
    sandbox.ok("install --prefix vendor/../prefix");
    assert!(sandbox.beside("two/prefix/bin/demo").exists());
}

#[test]
fn the_users_files_are_written_through_links_and_keep_their_mode() {
    let sandbox = Sandbox::new(&[
        ("../dep/cubinet.toml", "[project]\nname = 'dep'\n[lib.dep]"),
        ("../shared.lock", "version = 1"),
    ]);
    sandbox.commit("../dep", "v1");
    let dependency = format!("dependencies.dep = {{ git = 'file://{}', tag = 'v1' }}", sandbox.beside("dep").display());
    sandbox.manifest(&format!("{dependency}\n[test.a]\nrun = 'true'"));
    std::fs::set_permissions(sandbox.beside("shared.lock"), PermissionsExt::from_mode(0o660)).unwrap();
    symlink("../shared.lock", sandbox.path("cubinet.lock")).unwrap();
    symlink("../not-yet.xml", sandbox.path("report.xml")).unwrap();
    sandbox.ok("test --junit report.xml");
    assert!(sandbox.read("../shared.lock").contains("v1") && sandbox.read("../not-yet.xml").contains("<testcase"));
    assert_eq!(sandbox.beside("shared.lock").metadata().unwrap().permissions().mode() & 0o777, 0o660);
}

#[test]
fn a_source_package_is_refused_a_path_that_leaves_by_a_link() {
    let files = [("../sdk/src/.keep", ""), ("../sdk/a.c", "int main(void) {}")];
    let sandbox = Sandbox::project("[bin.demo]\nsources = 'vendor/../a.c'", &files);
    symlink("../sdk/src", sandbox.path("vendor")).unwrap();
    sandbox.cubinet("package --format sdist").exits(2).says("vendor/../a.c");
}

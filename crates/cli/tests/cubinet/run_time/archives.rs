//! `cache export` and `cache import`.

use crate::sandbox::Sandbox;

const COMPILE: &str = "--json exec --cuda none -- g++ -c a.cpp";

#[test]
fn an_archive_carries_what_a_folder_has_used_and_no_more() {
    let mut sandbox =
        Sandbox::new(&[("a.cpp", "#include \"a.h\"\n"), ("a.h", "int one;"), ("../other/a.cpp", "int secret;")]);
    sandbox.cubinet("cache export warm").exits(1).says("has used this cache");
    assert!(!sandbox.path("warm").exists());
    sandbox.ok(COMPILE);
    sandbox.ok(&format!("-C ../other {COMPILE}"));
    let object = sandbox.bytes("a.o");
    sandbox.ok("cache export '../é warm'");

    sandbox.set("CUBINET_CACHE_DIR", sandbox.beside("new cache"));
    sandbox.move_to_clone("image");
    assert!(sandbox.ok("--json cache import '../é warm'").json()["results"].as_u64() > Some(0));
    let hits = |line: &str| sandbox.ok(line).json()["summary"]["hits"].clone();
    sandbox.write("a.o", "");
    assert!(hits(COMPILE) == 1 && sandbox.bytes("a.o") == object);
    assert_eq!(hits(&format!("-C ../other {COMPILE}")), 0);
    sandbox.write("a.h", "int two;");
    assert_eq!(hits(COMPILE), 0);

    let whole = sandbox.bytes("../é warm");
    std::fs::write(sandbox.path("cut"), &whole[..whole.len() - 5]).unwrap();
    sandbox.cubinet("cache import cut").exits(1).says("export it again");
    sandbox.cubinet("cache import a.cpp").exits(1).says("no archive of");
}

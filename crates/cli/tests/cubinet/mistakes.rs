//! Each mistake in a manifest is shown at its place, with its fix, before anything compiles.

use crate::sandbox::Sandbox;

/// The manifest from its third line on, then the place, the cause and the fix.
const MISTAKES: [(&str, [&str; 3]); 28] = [
    ("[bin.a]\nsource = ['a.cpp']", [":4:1", "unknown key `source`", "did you mean `sources`?"]),
    ("[bins.a]", [":3:2", "unknown key `bins`", "did you mean `bin`?"]),
    ("[bin.a]\nrdc = 'yes'", [":4:7", "`rdc` cannot take a string", "write true or false"]),
    ("[bin.a]\nstd = 18", [":4:7", "`18` is no known value of `std`", "help"]),
    ("[bin.a\n", [":3:7", "not valid TOML", ""]),
    ("[bin.a]\nsources = ['src/*.cpp']", [":4:12", "no file matches `src/*.cpp`", "paths start at"]),
    ("[bin.a]\nsources = ['aa.cpp']", [":4:12", "there is no file", "did you mean `a.cpp`?"]),
    ("[bin.a]\nsources = ['*']", [":4:12", "`cubinet.toml` is in no language", "leading `!`"]),
    ("[bin.a]", [":3:6", "has nothing to compile", "add `sources"]),
    ("[bin.'../a']\nsources = 'a.cpp'", [":3:6", "cannot be a name", "letters, digits"]),
    ("[bin.a]\nsources = 'a.cpp'\ninclude = 'inc'", [":5:11", "there is no folder `inc`", "paths start at"]),
    ("[bin.a]\nsources = 'a.cpp'\ndefines = '-DA'", [":5:11", "this is no macro", "without `-D`"]),
    ("[lib.core]\n[bin.a]\nuses = 'cor'", [":5:8", "named `cor`", "did you mean `core`?"]),
    ("[bin.a]\nuses = 'cuda.cublass'", [":4:8", "named `cuda.cublass`", "did you mean `cuda.cublas`?"]),
    ("[bin.a]\nuses = 'cublas'", [":4:8", "named `cublas`", "did you mean `cuda.cublas`?"]),
    ("[dependencies]\na = { url = 'https://example.org/a.zip' }", [":4:13", "needs its checksum", "sha256sum"]),
    ("[dependencies]\na = { patches = 'a.patch' }", [":4:17", "has no sources", "add `git`, `url` or `path`"]),
    ("[profile.relaese]", [":3:10", "lacks `inherits`", "did you mean `release`?"]),
    ("[lib.a]\nuses = 'b'\n[lib.b]\nuses = 'a'", [":4:8", "cycle: a → b → a", "move what they share"]),
    ("[dependencies]\nme = { path = '.' }", [":4:1", "depends on itself", "third project"]),
    ("[dependencies]\nother = { path = '../other' }", [":4:18", "there is no cubinet.toml", "`path` names"]),
    (
        "[dependencies]\nnowhere-at-all = { system = true }",
        [":4:1", "cannot find `nowhere-at-all`", "CMAKE_PREFIX_PATH"],
    ),
    ("[generate.g]\nrun = 'true'\noutputs = ['x.h', 'x.h']", [":3:11", "two steps would write", "rename one"]),
    ("[generate.g]\nrun = 'true'\noutputs = '../x.h'", [":5:11", "must lie within", "without `..`"]),
    (
        "[generate.g]\nrun = '{bin.a}'\noutputs = 'x.h'\n[bin.a]\nsources = 'a.cpp'\nuses = 'generate.g'",
        [":3:11", "in a cycle", "must not use"],
    ),
    ("[[build.when]]\noption = 'fast'", [":4:10", "`fast` is no known option", ""]),
    (
        "[bin.a]\nsources = 'a.cu'\ncuda-flags = ['-arch=sm_80']",
        [":5:15", "`-arch` cannot stand", "set the key `arch`"],
    ),
    (
        "[bin.'{a}{b}{c}{d}{e}']\nfor-each = { a = DIGITS, b = DIGITS, c = DIGITS, d = DIGITS, e = DIGITS }",
        [":4:12", "more than 10000", "fewer values"],
    ),
];

#[test]
fn each_points_at_its_place() {
    for (manifest, parts) in MISTAKES {
        let sandbox = Sandbox::project(
            &manifest.replace("DIGITS", "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"),
            &[("a.cpp", ""), ("a.cu", "")],
        );
        parts.iter().fold(sandbox.cubinet("build").exits(2), |ran, part| ran.says(part));
        assert!(!sandbox.path("build").exists(), "{manifest}");
    }
}

#[test]
fn two_targets_cannot_make_one_file() {
    let files = [
        ("a.cpp", ""),
        ("other/a.cpp", ""),
        ("other/cubinet.toml", "[project]\nname = 'other'\n[lib.a]\nsources = 'a.cpp'"),
    ];
    let sandbox = Sandbox::project("[dependencies]\nother = { path = 'other' }\n[lib.a]\nsources = 'a.cpp'", &files);
    sandbox
        .cubinet("build")
        .exits(2)
        .says("two steps would write build/release/lib/liba.a")
        .says("other/cubinet.toml:3");
}

#[test]
fn a_manifest_that_is_too_large_or_not_text_is_refused() {
    let sandbox = Sandbox::project(&"# padding\n".repeat(120_000), &[]);
    sandbox.cubinet("build").exits(2).says("larger than 1 MiB");
    std::fs::write(sandbox.path("cubinet.toml"), b"[project]\nname = '\xe9'").unwrap();
    sandbox.cubinet("build").exits(2).says("line 2, is not UTF-8");
}

#[test]
fn wrong_commands_say_what_would_work() {
    let mut sandbox = Sandbox::new(&[]);
    sandbox.cubinet("build").exits(2).says("no cubinet.toml or CMakeLists.txt");
    sandbox.manifest("[options]\nfast = false\n[lib.core]");
    sandbox.cubinet("build cor").exits(2).says("did you mean `core`?");
    sandbox.cubinet("build -D fsat=true").exits(2).says("did you mean `fast`?");
    sandbox.cubinet("build -D fast=maybe").exits(2).says("it takes true or false");
    sandbox.cubinet("package --cuda 12.9,13.0").exits(2).says(r#"`cuda = ["12.9", "13.0"]` under [wheel]"#);
    sandbox.cubinet("new --torch class").exits(2).says("is a keyword of Python");
    sandbox.cubinet("new --torch torch").exits(2).says("would take the place of torch");
    sandbox.ok("new '../a b/ok'").says("cubinet -C '../a b/ok' run");
    sandbox.cubinet("new ../project").exits(2).says("is there already");
    sandbox.write("../config/cubinet/config.toml", "cache-sise = '1G'");
    sandbox.cubinet("build").exits(2).says("did you mean `cache-size`?");
    sandbox.write("../config/cubinet/config.toml", "");
    sandbox.set("CUBINET_MEMORY", "lots");
    sandbox.cubinet("build").exits(2).says("CUBINET_MEMORY cannot be `lots`");
}

#[test]
fn a_tool_that_does_not_answer_is_named_and_no_other_is_taken() {
    for (tool, line) in [("g++", "build --offline"), ("nvcc", "exec --offline -- true")] {
        let mut sandbox = Sandbox::project("[bin.a]\nsources = 'a.c'", &[("a.c", "int main(void) {}")]);
        sandbox.script(&format!("tools/{tool}"), "echo 'the licence server is down' >&2; exit 1");
        sandbox.put_on_path(&sandbox.path("tools"));
        sandbox.set("CUBINET_HOME", sandbox.beside("home"));
        let ran = sandbox.cubinet(line);
        assert!(ran.says(&format!("tools/{tool}")).code != 0);
    }
}

#[test]
fn a_chain_of_projects_that_is_too_long_is_refused() {
    let sandbox = Sandbox::project("dependencies.next = { path = '../0' }", &[]);
    for n in 0..300 {
        let manifest = format!("project.name = 'p{n}'\ndependencies.next = {{ path = '../{}' }}", n + 1);
        sandbox.write(&format!("../{n}/cubinet.toml"), &manifest);
    }
    sandbox.cubinet("build").exits(2).says("more than 200 projects");
}

#[test]
fn a_failed_step_names_the_key_that_mends_it() {
    let host = "#include <cuda_runtime.h>\nint main() { return cudaFree(0) * 0; }";
    let sandbox =
        Sandbox::new(&[("host.cpp", host), ("cubinet.toml", "project.name = 'a'\n[bin.a]\nsources = 'host.cpp'\n")]);
    sandbox.cubinet("build").exits(1).says("add \"cuda.cudart\" to `uses` under [bin.a]").says("cubinet.toml:2:6");
    sandbox.manifest("[bin.a]\nsources = 'host.cpp'\nuses = 'cuda.cudart'");
    sandbox.ok("run");
    sandbox.write("host.cpp", "#include <cuda.h>\nint main() { return cuInit(0); }");
    sandbox.cubinet("build").exits(1).says("`cuInit` comes with `cuda.driver`");
}

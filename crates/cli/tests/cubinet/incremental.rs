//! A build runs what an edit reaches and nothing else, gives what a clean build gives, and can say why.

use crate::sandbox::{KERNEL, MAIN, Sandbox};

const MANIFEST: &str = "[options]\nlevel = 1\n[bin.demo]\nsources = 'src/*.cpp'\ninclude = ['first', 'second']\ndefines = 'LEVEL={option.level}'";

fn built() -> Sandbox {
    let value = "#include <value.h>\nint host_value() { return VALUE * LEVEL; }\n";
    let sandbox = Sandbox::project(
        MANIFEST,
        &[
            ("src/value.cpp", value),
            ("src/main.cpp", MAIN),
            ("first/.keep", ""),
            ("second/value.h", "#define VALUE 1\n"),
        ],
    );
    sandbox.ok("build");
    sandbox
}

#[test]
fn each_change_is_seen_and_explained() {
    let mut sandbox = built();
    let check = |sandbox: &Sandbox, flags: &str, value: &str, reason: &str| {
        assert_eq!(sandbox.ok(&format!("run {flags}")).stdout, value);
        sandbox.ok("explain").says(reason);
        assert!(sandbox.steps(flags).is_empty());
    };
    sandbox.write("second/value.h", "#define VALUE 2\n");
    check(&sandbox, "", "2", "src/value.cpp: second/value.h changed");
    sandbox.write("first/value.h", "#define VALUE 3\n");
    check(&sandbox, "", "3", "first/value.h appeared");
    std::fs::remove_file(sandbox.path("first/value.h")).unwrap();
    check(&sandbox, "", "2", "first/value.h was removed");
    sandbox.write("build/release/bin/demo", "junk");
    check(&sandbox, "", "2", "its output build/release/bin/demo was missing or altered");
    sandbox.set("CPATH", "/nowhere");
    check(&sandbox, "", "2", "the variable CPATH changed");
    check(&sandbox, "-D level=5", "10", "added -DLEVEL=5; removed -DLEVEL=1");
    sandbox.ok("explain demo").says("LEVEL=1").says("cubinet.toml:8");
}

#[test]
fn a_header_that_appears_among_many_failed_lookups_is_seen() {
    let sandbox = built();
    (0..40).for_each(|number| sandbox.write(&format!("second/{number}.h"), ""));
    let includes: String = (0..40).map(|number| format!("#include <{number}.h>\n")).collect();
    sandbox.write("src/value.cpp", &(includes + &sandbox.read("src/value.cpp")));
    std::os::unix::fs::symlink("../later.h", sandbox.path("first/8.h")).unwrap();
    sandbox.ok("build");
    for (file, header) in [("first/7.h", "first/7.h"), ("later.h", "first/8.h")] {
        assert!(sandbox.steps("").is_empty());
        sandbox.write(file, "");
        sandbox.ok("build");
        sandbox.ok("explain").says(&format!("{header} appeared"));
    }
}

#[test]
fn a_touch_runs_nothing_and_a_comment_links_nothing() {
    let sandbox = built();
    sandbox.write("second/value.h", "#define VALUE 1\n");
    assert!(sandbox.steps("").is_empty());
    sandbox.write("second/value.h", "// Why.\n#define VALUE 1\n");
    sandbox.ok("build --dry-run").says("src/value.cpp: second/value.h changed").says("2 steps would run");
    assert_eq!(sandbox.steps(""), ["src/value.cpp"]);
}

#[test]
fn what_leaves_the_manifest_leaves_the_build_folder() {
    let sandbox = built();
    sandbox.replace("cubinet.toml", "bin.demo", "bin.renamed");
    sandbox.ok("build");
    assert!(!sandbox.path("build/release/bin/demo").exists() && sandbox.output_of("renamed") == "1");
}

#[test]
fn clean_removes_only_its_own() {
    let sandbox = built();
    sandbox.ok("build --profile debug");
    sandbox.write("build/notes.txt", "mine");
    sandbox.ok("clean --profile debug");
    assert!(sandbox.path("build/release").exists() && !sandbox.path("build/debug").exists());
    sandbox.ok("-C src clean");
    assert_eq!(std::fs::read_dir(sandbox.path("build")).unwrap().count(), 1);
}

#[test]
fn a_failure_stops_the_build_unless_it_is_to_keep_going() {
    let sandbox = Sandbox::project(
        "[bin.'{name}']\nfor-each = { name = ['bad', 'good'] }\nsources = '{name}.cpp'",
        &[("bad.cpp", "nonsense"), ("good.cpp", "int main() {}")],
    );
    sandbox.cubinet("build --keep-going").exits(1).says("Failed bad.cpp").says("bad.cpp:1:1: error");
    assert!(sandbox.path("build/release/bin/good").exists() && !sandbox.path("build/release/bin/bad").exists());
    sandbox.cubinet("run").exits(2).says("name one of them: bad, good");
    sandbox.cubinet("build").exits(1);
}

#[test]
fn clones_and_clean_builds_give_the_same_bytes_and_a_warm_clone_compiles_nothing() {
    let manifest = "[bin.demo]\nsources = ['a.cu', 'main.cpp']\narch = 80\nrdc = true";
    let source =
        format!("namespace {{ __global__ void local() {{}} }}\n{KERNEL}void launch() {{ local<<<1, 1>>>(); }}");
    let mut sandbox = Sandbox::project(manifest, &[("a.cu", &source), ("main.cpp", MAIN)]);
    sandbox.ok("build");
    sandbox.write("a.cu", &format!("// Moved down.\n{}", source.replace("return 7", "return 8")));
    sandbox.ok("build");
    let incremental = sandbox.bytes("build/release/bin/demo");
    sandbox.stats();
    sandbox.move_to_clone("warm");
    sandbox.ok("build").says("4 steps, 4 from the cache");
    assert!(sandbox.stages_run().is_empty() && sandbox.bytes("build/release/bin/demo") == incremental);
    sandbox.move_to_clone("cold");
    sandbox.ok("cache clean");
    sandbox.ok("build");
    assert!(sandbox.bytes("build/release/bin/demo") == incremental);
}

#[test]
fn awkward_text_and_paths_arrive_intact() {
    let text = r#"a "b", 'c' $HOME $(x) `id` \ é; #"#;
    let manifest = format!(
        "[bin.demo]\narch = 80\nsources = 'my $rc é/*.c*'\ninclude = [\"it's, $here\"]\ndefines = ['''TEXT=R\"({text})\"''', 'PAIR=1,2']\nhost-flags = ['-DHOST=\"x, $y\"']"
    );
    let print = |name: &str| {
        format!(
            "#include <cstdio>\n#include \"é.h\"\nvoid {name}() {{ std::printf(\"%s|%d%d|%s|%d\\n\", TEXT, PAIR, HOST, FOUND); }}\n"
        )
    };
    let main = print("on_host") + "void on_gpu();\nint main() { on_host(); on_gpu(); }";
    let mut sandbox = Sandbox::project(
        &manifest,
        &[("my $rc é/a $b.cu", &print("on_gpu")), ("my $rc é/main.cpp", &main), ("it's, $here/é.h", "#define FOUND 3")],
    );
    sandbox.write("cubinet.toml", &format!("\u{feff}{}", sandbox.read("cubinet.toml").replace('\n', "\r\n")));
    sandbox.move_to_clone("dé jà $vu");
    assert_eq!(sandbox.ok("run").stdout, format!("{text}|12|x, $y|3\n").repeat(2));
    assert_eq!(sandbox.stats()["fallbacks"], serde_json::json!({}));
}

#[test]
fn flags_reach_only_their_language_file_and_profile() {
    let manifest = "[profile.debug]\ndefines = 'PROFILE'\n[bin.demo]\nsources = ['*.c', '*.cpp', '*.cu']\narch = 80\nc-std = 11\nstd = 14\n\
        c-flags = '-DFOR_C'\ncxx-flags = '-DFOR_CXX'\ncuda-flags = '-DFOR_CUDA'\nfiles = [{ sources = 'b.cpp', defines = 'FOR_B', std = 20 }]";
    let wants = |defined: &str, standard: &str| {
        let names = ["FOR_C", "FOR_CXX", "FOR_CUDA", "FOR_B", "PROFILE", "NDEBUG"];
        let checks = names.map(|name| {
            format!(
                "#if defined({name}) != {}\n#error {name}\n#endif\n",
                u8::from(defined.split(' ').any(|word| word == name))
            )
        });
        format!("{}#if !({standard})\n#error standard\n#endif\n", checks.concat())
    };
    let files = [
        ("a.c", wants("FOR_C PROFILE", "__STDC_VERSION__ == 201112L") + "int main(void) {}"),
        ("a.cpp", wants("FOR_CXX PROFILE", "__cplusplus == 201402L")),
        ("b.cpp", wants("FOR_CXX FOR_B PROFILE", "__cplusplus > 201703L")),
        ("a.cu", wants("FOR_CUDA PROFILE", "__cplusplus == 201402L")),
    ];
    let sandbox = Sandbox::project(manifest, &files.each_ref().map(|(name, text)| (*name, text.as_str())));
    sandbox.ok("run --profile debug");
    sandbox.cubinet("build").exits(1).says("#error PROFILE");
}

#[test]
fn a_targets_own_macro_wins() {
    let manifest =
        "[build]\ndefines = 'N=4'\n[profile.release]\ndefines = 'N=8'\n[bin.demo]\nsources = '*.cpp'\ndefines = 'N=4'";
    assert_eq!(
        Sandbox::project(manifest, &[("main.cpp", MAIN), ("a.cpp", "int host_value() { return N; }")]).ok("run").stdout,
        "4"
    );
}

#[test]
fn timings_show_the_stages_and_keep_names_as_text() {
    let sandbox = Sandbox::project("[lib.demo]\nsources = '*.cu'\narch = 80", &[("<b>.cu", KERNEL)]);
    sandbox.ok("build --timings");
    let page = sandbox.read("build/timings.html");
    for part in [
        "Timeline",
        "Critical path",
        "Memory",
        "Costliest headers",
        "cuda_runtime.h",
        "&lt;b&gt;.cu",
        "ptxas compute_80.sm_80",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("<b>") && !page.contains("http"));
    let trace: serde_json::Value = serde_json::from_str(&sandbox.read("build/trace.json")).unwrap();
    assert!(
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .any(|event| event["ph"] == "X" && event["cat"] == "cicc" && event["dur"].as_u64() > Some(0))
    );
}

//! Editable installs, and a project that uv manages.

use super::{EXTENSION, Environment, Unpacked, files_in, module, package, python, uv};
use crate::sandbox::{Ran, Sandbox, program};
use std::path::Path;

const OFFLINE: [&str; 2] = ["--no-index", "--no-build-isolation"];

/// What `new --python` writes, with a module in plain C. `more` goes on in the extension's table.
fn new_project(more: &str, start: &str, value: &str) -> Sandbox {
    let mut sandbox = Sandbox::new(&[]);
    sandbox.ok("new --python ../demo");
    sandbox.folder = sandbox.beside("demo");
    sandbox.put_on_path(Path::new(&program()).parent().unwrap());
    sandbox.run("rm", &["-r", "src", "tests"]).exits(0);
    sandbox.manifest(&format!("{}{more}", EXTENSION.replace("core.c", "src/core.c")));
    sandbox.write("src/core.c", &module(start, value));
    sandbox.write("python/demo/__init__.py", "from ._core import value\n");
    sandbox
}

/// What the module gives under `uv run`, and whether uv built it for that.
#[track_caller]
fn run_with_uv(sandbox: &Sandbox, flags: &[&str]) -> (String, bool) {
    let command = ["python", "-Ic", "import demo; print(demo.value())"];
    let ran = uv(sandbox, &[&["run", "--python", "python3"], flags, &command].concat()).exits(0);
    (ran.stdout.trim().to_owned(), ran.stderr.contains("Built demo"))
}

#[test]
#[ignore = "slow: installs for two Pythons"]
fn build_renews_each_editable_install_with_its_own_python_and_settings() {
    let start = "#ifndef MORE\n#define MORE 0\n#endif";
    let sandbox = new_project("defines = 'STEP={option.step}'\n[options]\nstep = 0", start, "MORE + STEP + 1");
    let [first, second] = [python("3.12"), python("3.13")].map(|python| Environment::new(&sandbox, &python));
    first.pip(&[&["install", "-e", ".", "-C", "option.step=10"], &OFFLINE[..]].concat()).exits(0);
    let mut pip = sandbox.command(super::TOOLS.join("pip"));
    pip.args(["--python", &second.python, "install", "-e", ".", "-C", "profile=debug"]).args(OFFLINE);
    Ran::of(pip.env("CPPFLAGS", "-DMORE=100")).exits(0);
    sandbox.replace("src/core.c", "STEP + 1", "STEP + 2");
    sandbox.write("src/more.c", &module("", "5").replace("_core", "_more"));
    sandbox.write(
        "cubinet.toml",
        &(sandbox.read("cubinet.toml") + "\n[extension.'demo._more']\nbinding = 'c'\nsources = 'src/more.c'"),
    );
    sandbox.ok("build");
    assert_eq!(
        [first.value(), second.value(), first.prints("import demo._more as m; print(m.value())")],
        ["12", "102", "5"]
    );

    // Other commands leave it alone, and their own modules come first for what they run.
    sandbox.ok("install --prefix ../prefix -D step=50");
    assert_eq!(first.value(), "12");
    let active = format!("VIRTUAL_ENV={}", first.folder.display());
    sandbox.run("env", &[&active, "cubinet", "install", "--prefix", "../prefix", "-Dstep=50"]).exits(0);
    let code = "import demo; print(demo.value())";
    sandbox.run("env", &["PYTHONPATH=build/release/lib", &first.python, "-Bc", code]).exits(0).says("52");

    second.pip(&["uninstall", "-y", "demo"]).exits(0);
    assert_eq!(sandbox.ok("build").stderr.matches("Renewing").count(), 1);
    sandbox.ok("clean");
    sandbox.run("env", &["CUBINET_REBUILD=0", &first.python, "-Bc", code]).exits(1).says("run `cubinet build`");
    sandbox.run("env", &[&active, "cubinet", "build"]).exits(0);
    assert_eq!(first.value(), "12");
}

#[test]
fn an_import_builds_again_just_when_a_source_has_changed() {
    let sandbox = new_project("include = 'first'", "#include <stddef.h>\n#include \"value.h\"", "VALUE");
    sandbox.replace("cubinet.toml", "src/core.c", "src/**/*.c");
    sandbox.write("first/value.h", "#define VALUE 1\n");
    let environment = Environment::new(&sandbox, "python3");
    environment.pip(&[&["install", "-e", "."], &OFFLINE[..]].concat()).exits(0);
    let import = || sandbox.run(&environment.python, &["-Ic", "import demo; print(demo.value())"]);
    let gives = |value: &str, builds: bool| {
        let ran = import().exits(0);
        assert_eq!((ran.stdout.trim(), ran.stderr.contains("cubinet: building")), (value, builds), "{}", ran.stderr);
    };
    gives("1", false);
    sandbox.write("first/value.h", "#define VALUE 2\n");
    gives("2", true);
    ["log.txt", "src/log.txt", "python/demo/more.py"].iter().for_each(|other| sandbox.write(other, ""));
    gives("2", false);
    sandbox.write("src/value.h", "#define VALUE 3\n");
    gives("3", true);
    sandbox.write("src/value.h", "#define VALUE 4\n");
    let by_another_name = "import sys; sys.path.insert(0, 'src/../python'); import demo; print('is', demo.value())";
    sandbox.run(&environment.python, &["-Ic", by_another_name]).says("is 4");
    sandbox.write("src/value.h", "#define VALUE 3\n");
    sandbox.write("src/dist/notes.txt", "");
    gives("3", true);
    sandbox.write("src/dist/new.c", "int broken = ;");
    import().exits(1).says("new.c:1");
    import().exits(1).says("ImportError");
    sandbox.write("src/dist/new.c", "int mended;");
    gives("3", true);
    sandbox.ok("clean");
    gives("3", true);
}

#[test]
fn a_renewal_keeps_the_compiler_and_search_paths_and_fails_if_it_cannot() {
    let sandbox = new_project("[options]\nstep = 0", "#include <far.h>", "FAR + MARK");
    sandbox.write("../far/far.h", "#define FAR 10");
    for name in ["gcc", "g++"] {
        sandbox.script(&format!("../tools/my-{name}"), &format!("exec {name} -DMARK=100 \"$@\""));
    }
    let environment = Environment::new(&sandbox, "python3");
    let mut pip = sandbox.command(super::TOOLS.join("pip"));
    pip.args(["--python", &environment.python, "install", "-e", ".", "-C", "option.step=1"]).args(OFFLINE);
    Ran::of(pip.env("CXX", sandbox.path("../tools/my-g++")).env("CPATH", sandbox.path("../far"))).exits(0);
    let fallback = "#if __has_include(<far.h>)\n#include <far.h>\n#else\n#define FAR 0\n#endif\n#ifndef MARK\n#define MARK 0\n#endif";
    sandbox.write("src/core.c", &module(fallback, "FAR + MARK + 1"));
    sandbox.ok("-C src build");
    assert_eq!(environment.value(), "111");

    sandbox.replace("cubinet.toml", "step = 0", "other = 0");
    sandbox.cubinet("build").exits(1).says("cannot renew the editable install");
}

#[test]
fn an_editable_package_has_its_generated_files_beside_its_live_ones() {
    let more = "[generate.data]\ninputs = 'word'\noutputs = ['demo/ptx/k.ptx', 'demo/k.txt', 'demo/made.py']\n\
        run = ['sh', '-c', 'for name in ptx/k.ptx k.txt made.py; do install -D word {out}/demo/$name; done']\n\
        [lib.part]\nkind = 'shared'\nsources = 'part.c'\n[wheel]\nuses = ['generate.data', 'lib.part']";
    let sandbox = new_project(more, "", "7");
    sandbox.write("word", "1");
    sandbox.write("part.c", "int part(void) { return 9; }");
    sandbox.write("python/demo/own.txt", "own");
    let environment = Environment::new(&sandbox, "python3");
    environment.pip(&[&["install", "-e", "."], &OFFLINE[..]].concat()).exits(0);
    sandbox.write("python/demo/__init__.py", "from ._core import value\nfrom .added import more\nfrom . import made");
    sandbox.write("python/demo/added.py", "more = 8");
    let code = "import demo, importlib.resources as r, pathlib\nhere = pathlib.Path(demo.__file__).resolve().parent\n\
        files = [r.files('demo') / 'own.txt', r.files('demo.ptx') / 'k.ptx', here / 'k.txt']\n\
        print(demo.value(), demo.more, *(file.read_text() for file in files))";
    assert_eq!(environment.prints(code), "7 8 own 1 1");
    let opens = "import ctypes, demo; print(ctypes.CDLL(demo.__path__[0] + '/../demo.libs/libpart.so.1').part())";
    assert_eq!(environment.prints(opens), "9");
    sandbox.write("word", "2");
    sandbox.ok("build");
    assert_eq!(environment.prints(code), "7 8 own 2 2");
    sandbox.run(&environment.python, &["-c", "import demo"]).exits(0);
    sandbox.ok("clean");
    assert!(!sandbox.path("build").exists() && sandbox.path("python/demo/own.txt").exists());
}

#[test]
fn uv_builds_again_after_any_edit_and_only_then() {
    let sandbox = new_project("", "", "1");
    assert_eq!(run_with_uv(&sandbox, &[]), ("1".to_owned(), true));
    assert_eq!(run_with_uv(&sandbox, &[]), ("1".to_owned(), false));
    sandbox.write("src/core.c", &module("", "2"));
    sandbox.ok("build").says("Renewing the editable install for .venv/");
    sandbox.run(sandbox.path(".venv/bin/python"), &["-c", "import demo; print(demo.value())"]).says("2");
    assert_eq!(run_with_uv(&sandbox, &["--no-editable"]).0, "2");
    assert_eq!(run_with_uv(&sandbox, &["--no-editable"]), ("2".to_owned(), false));
    sandbox.write("python/demo/__init__.py", "value = lambda: 3");
    assert_eq!(run_with_uv(&sandbox, &["--no-editable"]).0, "3");
    sandbox.write("python/demo/new.json", "{}");
    assert!(run_with_uv(&sandbox, &["--no-editable"]).1);

    // A header that `cache-keys` miss counts too, and so does each source in a project with no such keys.
    sandbox.write("python/demo/__init__.py", "from ._core import value");
    sandbox.write("src/core.c", &module("#include \"../other/value.h\"", "VALUE"));
    for value in ["4", "5", "6", "7"] {
        if value == "6" {
            sandbox.replace("pyproject.toml", "cache-keys", "# cache-keys");
        }
        sandbox.write("other/value.h", &format!("#define VALUE {value}"));
        assert_eq!(run_with_uv(&sandbox, &["--no-editable"]).0, value);
    }
}

#[test]
#[ignore = "needs NVIDIA's wheels"]
fn uv_locks_nvidias_wheels_without_compiling() {
    let start = "#include <cuda_runtime_api.h>\n#error not yet\n\
        static int release(void) { int number; cudaRuntimeGetVersion(&number); return number / 1000; }";
    let sandbox = new_project("uses = 'cuda.cudart.shared'", start, "release()");
    uv(&sandbox, &["add", "--no-sync", "--python", "python3", "packaging"]).exits(0);
    let lock = sandbox.read("uv.lock");
    assert!(lock.contains("name = \"nvidia-cuda-runtime-cu12\"") && lock.contains("name = \"packaging\""), "{lock}");
    sandbox.replace("src/core.c", "#error not yet", "");
    for flags in [&["--locked"][..], &["--locked", "--no-editable"]] {
        assert_eq!(run_with_uv(&sandbox, flags).0, "12");
    }
    // With a static list, uv would install a module that cannot load.
    sandbox.replace("pyproject.toml", "\"version\", \"dependencies\"", "\"version\"");
    uv(&sandbox, &["sync", "--no-editable"]).exits(1).says("which uv will not see");
}

#[test]
#[ignore = "slow: installs three times"]
fn a_pyproject_in_a_subfolder_serves_installers_and_source_packages() {
    let mut sandbox = new_project("", "", "7");
    sandbox.run("mv", &["pyproject.toml", "cubinet_backend.py", "python"]).exits(0);
    sandbox.replace("python/pyproject.toml", "name = \"demo\"", "name = 'demo-kit'\nreadme = 'ABOUT.md'");
    sandbox.write("python/ABOUT.md", "All about it");
    sandbox.write("LICENSE", "Terms");
    let packages = package(&sandbox, "");
    let wheel = Unpacked::of(&sandbox, &packages[0]);
    assert!(packages[0].starts_with("dist/demo_kit-") && wheel.text("METADATA").ends_with("All about it"));
    assert!(wheel.has("licenses/LICENSE") && !wheel.has("backend") && !wheel.has("pyproject"));
    for source in ["./python", &packages[1]] {
        let environment = Environment::new(&sandbox, "python3");
        environment.pip(&["install", "--no-index", "--no-cache-dir", source]).exits(0).says("installed demo-kit-1.2.3");
        assert_eq!(environment.value(), "7");
    }
    sandbox.folder.push("python");
    uv(&sandbox, &["build", "--python", "python3", "-o", "../made"]).exits(0);
    assert!(
        files_in(&sandbox.path("../made"))
            .values()
            .any(|bytes| *bytes == sandbox.bytes(&format!("../{}", packages[0])))
    );
}

/// Writes the wheel of a stand-in for torch 2.`minor`, whose header has that number.
fn torch_wheel(sandbox: &Sandbox, minor: u32) {
    let (top, info) = (format!("../torch-{minor}"), format!("torch-2.{minor}.0.dist-info"));
    let module = "class version: cuda = None\n_C = None\ncompiled_with_cxx11_abi = lambda: True";
    for (path, text) in [
        ("torch/__init__.py".to_owned(), module.to_owned()),
        ("torch/utils/cpp_extension.py".to_owned(), String::new()),
        ("torch/include/minor.h".to_owned(), format!("#define MINOR {minor}")),
        (format!("{info}/METADATA"), format!("Metadata-Version: 2.1\nName: torch\nVersion: 2.{minor}.0\n")),
        (format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned()),
        (format!("{info}/RECORD"), String::new()),
    ] {
        sandbox.write(&format!("{top}/{path}"), &text);
    }
    let zip =
        format!("mkdir -p ../index; cd {top}; python3 -m zipfile -c ../index/torch-2.{minor}.0-py3-none-any.whl *");
    sandbox.run("sh", &["-c", &zip]).exits(0);
}

#[test]
#[ignore = "slow: installs seven times"]
fn an_extension_is_built_for_the_torch_that_it_will_run_with() {
    let sandbox = new_project("uses = 'torch'", "#include <minor.h>", "MINOR");
    let index = ["--no-index", "--find-links", "../index", "--no-cache"];
    torch_wheel(&sandbox, 6);
    uv(&sandbox, &[&["lock", "--python", "python3"], &index[..]].concat()).exits(0);
    [7, 8].into_iter().for_each(|minor| torch_wheel(&sandbox, minor));
    // The lock file's, though a newer one has come out.
    assert_eq!(run_with_uv(&sandbox, &[&["--locked"], &index[..]].concat()).0, "6");
    uv(&sandbox, &[&["add", "torch==2.7.0"], &index[..]].concat()).exits(0);
    assert_eq!(run_with_uv(&sandbox, &index).0, "7");

    // Without a lock file the installed one counts, unless the project rules it out.
    for (bound, wanted) in [("torch<2.8", "6"), ("torch<2.8,>2.6", "7")] {
        let about = sandbox.read("pyproject.toml");
        sandbox.replace("pyproject.toml", "torch==2.7.0", bound);
        let [by_uv, by_pip] =
            [(); 2].map(|()| Environment::new(&sandbox, "python3").with(&[&["torch==2.6.0"], &index[..]].concat()));
        by_pip.pip(&[&["install", "."], &index[..3]].concat()).exits(0);
        assert_eq!([by_uv.with(&[&["."], &index[..]].concat()).value(), by_pip.value()], [wanted; 2]);
        sandbox.write("pyproject.toml", &about);
    }
    sandbox.replace("pyproject.toml", "torch==2.7.0", "torch>=2.8");
    sandbox.cubinet("build").exits(2).says("has torch 2.7.0, and pyproject.toml asks for >=2.8");
}

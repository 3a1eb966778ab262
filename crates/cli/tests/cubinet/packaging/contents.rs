//! A package holds what git tracks or the project names.

use super::{EXTENSION, Environment, MAINTAINED, Unpacked, module, package, project};
use crate::sandbox::Sandbox;

fn write_all(sandbox: &Sandbox, paths: &str, text: &str) {
    paths.split(' ').for_each(|path| sandbox.write(path, text));
}

fn link(sandbox: &Sandbox, target: &str, link: &str) {
    sandbox.run("ln", &["-s", target, link]).exits(0);
}

fn listed(sandbox: &Sandbox, format: &str, below: &str) -> String {
    let said = sandbox.ok(&format!("package --list --format {format}")).stdout;
    said.lines().filter_map(|line| line.strip_prefix(below)).collect::<Vec<_>>().join(" ")
}

#[test]
fn no_format_leaks_a_file_and_the_list_is_what_each_holds() {
    let sandbox = project("", "", "7");
    let more = "[lib.part]\nsources = 'part.c'\npublic-include = ['.', 'python/demo']\n\
        [package]\ninclude = 'python/demo/model.bin'\nexclude = ['**/internal']";
    sandbox.write("cubinet.toml", &format!("{MAINTAINED}toolchain.cuda = 'none'\n{EXTENSION}{more}"));
    sandbox.write(".gitignore", "/build\n/dist\n*.bin\n*.key\nignored*\nconfig.h");
    write_all(&sandbox, "part.c LICENSE README settings.json python/demo/table/.zarray ../shared.txt", "");
    sandbox.write("part.h", "#include \"config.h\"");
    sandbox.write("Dense", "#include \"part.h\"");
    write_all(&sandbox, "python/demo/internal/a.py internal/b.h ignored.h", "SECRET");
    link(&sandbox, "../../ignored.h", "python/demo/to_ignored.h");
    link(&sandbox, "../../../../etc", "python/demo/to_nowhere");
    link(&sandbox, "../../../outside.h", "python/demo/to_outside.h");
    link(&sandbox, "../../../shared.txt", "python/demo/shared.txt");
    link(&sandbox, "..", "python/demo/circle");
    // The project is a folder of a larger repository.
    sandbox.write("../.gitignore", "/*\n!/project\n!/shared.txt");
    sandbox.commit("..", "v1");
    let strays = ".env ../outside.h scratch.h part.h~ LICENSE~ LICENSE.key python/demo/.env python/demo/draft.py python/demo/old.bin";
    write_all(&sandbox, strays, "SECRET");
    write_all(&sandbox, "config.h python/demo/model.bin", "");

    assert_eq!(listed(&sandbox, "tar", "include/"), "Dense config.h model.bin part.h");
    let module = listed(&sandbox, "wheel", "demo/");
    assert!(module.ends_with(".so model.bin shared.txt table/.zarray"), "{module}");
    let ran = sandbox.ok("package --list --json --format wheel,sdist,deb,tar");
    let lists = ran.says("git does not track them: python/demo/draft.py").says("python/demo/to_outside.h").json();
    assert!(!sandbox.path("build").exists() && !sandbox.path("dist").exists());
    let packages = package(&sandbox, "--format wheel,sdist,deb,tar");
    assert_eq!(packages.len(), lists["packages"].as_array().unwrap().len());
    for (path, list) in packages.iter().zip(lists["packages"].as_array().unwrap()) {
        let unpacked = Unpacked::of(&sandbox, path);
        assert!(unpacked.files.values().all(|bytes| bytes != b"SECRET"), "{:?}", unpacked.files.keys());
        let top = format!("{}/", list["name"].as_str().unwrap());
        let held = unpacked.files.keys().filter(|name| !name.starts_with("DEBIAN/"));
        let mut held: Vec<&str> = held.map(|name| name.strip_prefix(&top).unwrap_or(name)).collect();
        held.retain(|name| *name != "cubinet.lock" || list["files"].to_string().contains(name));
        assert_eq!(serde_json::json!(held), list["files"]);
    }
    // What stays on this machine needs no `git add`.
    sandbox.ok("install --prefix ../prefix");
    assert!(
        sandbox.path("../prefix/include/scratch.h").exists() && !sandbox.path("../prefix/include/part.h~").exists()
    );
}

#[test]
fn without_git_ignored_and_hidden_files_stay_out() {
    let sandbox = project("", "", "7");
    sandbox.write(".gitignore", "*.log\n!kept.log\n/private/");
    write_all(&sandbox, ".env.local .netrc .clang-format core.c.orig private/key ../outside python/demo/a.log", "");
    write_all(&sandbox, "python/demo/kept.log python/demo/.zattrs", "");
    link(&sandbox, "../outside", "away");
    link(&sandbox, "private/key", "key");
    link(&sandbox, "core.c", "same.c");
    let wanted = ".clang-format .gitignore PKG-INFO core.c cubinet.toml pyproject.toml python/demo/.zattrs \
        python/demo/__init__.py python/demo/kept.log same.c";
    assert_eq!(listed(&sandbox, "sdist", ""), wanted);
}

#[test]
fn a_source_package_has_what_its_build_needs_and_gives_the_same_wheel() {
    let mut sandbox = project("include = 'headers'", "#include <new.h>\n#include \"vendor/part.h\"", "NEW + PART");
    sandbox.write("vendor/part.h", "#define PART 2");
    sandbox.write("vendor/notes.txt", "");
    sandbox.commit("vendor", "v1");
    write_all(&sandbox, "python/demo/.hidden build/release.sh", "");
    sandbox.commit(".", "v1");
    sandbox.write("headers/new.h", "#include \"value.inc\"");
    sandbox.write("headers/value.inc", "#define NEW 40");
    write_all(&sandbox, "headers/unused.h vendor/untracked.txt", "");
    let packages = package(&sandbox, "");
    let (wheel, source) = (sandbox.bytes(&packages[0]), Unpacked::of(&sandbox, &packages[1]));
    assert!(source.has("vendor/notes.txt") && source.has("build/release.sh"), "{:?}", source.files.keys());
    assert!(!source.has("unused.h") && !source.has("untracked.txt") && !source.has("build/release/"));
    assert!(Unpacked::of(&sandbox, &packages[0]).has("demo/.hidden"));
    sandbox.folder = source.folder.join("demo-1.2.3");
    assert!(sandbox.bytes(&package(&sandbox, "--format wheel")[0]) == wheel);
}

#[test]
fn a_wheel_has_every_package_and_imported_module_but_not_the_developers() {
    for top in ["", "src/"] {
        let sandbox = Sandbox::project(EXTENSION, &[("core.c", &module("", "7"))]);
        let files =
            "second/__init__.py space/part.py lone.py command.py tests/__init__.py setup.py script.py notes/a.py";
        files.split(' ').for_each(|file| sandbox.write(&format!("{top}{file}"), ""));
        sandbox.write(&format!("{top}demo/__init__.py"), "from space.part import *");
        sandbox.write(&format!("{top}second/more.py"), "import os, lone as other");
        sandbox.write("pyproject.toml", "[project]\nname = 'kit'\nscripts.kit = 'command:main'");
        let files = listed(&sandbox, "wheel", "");
        let modules: Vec<&str> = files.split(' ').filter(|file| file.ends_with(".py")).collect();
        assert_eq!(
            modules.join(" "),
            "command.py demo/__init__.py lone.py second/__init__.py second/more.py space/part.py"
        );
    }
}

#[test]
fn a_wheel_has_namespaces_and_what_it_imports_even_before_git_add() {
    let sandbox = project("", "", "7");
    sandbox.write("python/demo/__init__.py", "from tools import a\nfrom . import (\n    new,\n)");
    sandbox.write("python/demo/tests/test_all.py", "import examples");
    write_all(&sandbox, "python/tools/__init__.py python/examples/__init__.py python/space/part/__init__.py", "");
    sandbox.commit(".", "v1");
    sandbox.write("python/demo/new.py", "def later():\n    import demo.newer");
    // The last is a mark of a build folder, and must not cost the tracked files beside it.
    write_all(&sandbox, "python/demo/newer.py python/demo/draft.py python/space/CMakeCache.txt", "");
    let files = listed(&sandbox, "wheel", "");
    let modules: Vec<&str> = files.split(' ').filter(|file| file.ends_with(".py")).collect();
    let wanted =
        "demo/__init__.py demo/new.py demo/newer.py demo/tests/test_all.py space/part/__init__.py tools/__init__.py";
    assert_eq!(modules.join(" "), wanted);
    assert!(listed(&sandbox, "sdist", "").contains("python/demo/newer.py"));
    sandbox.write(".gitignore", "newer.py");
    let ran = sandbox.ok("package --list").says("though they are imported: python/demo/newer.py");
    assert!(!ran.stdout.contains("newer.py"));
}

#[test]
fn what_git_ignores_stays_out_before_the_first_commit_and_under_a_wildcard() {
    let sandbox = project("", "", "7");
    sandbox.git("..", "init");
    sandbox.write("../.gitignore", "*.pem");
    sandbox.write("../.git/info/exclude", "notes");
    sandbox.write("pyproject.toml", "[project]\nname = 'demo'\nlicense-files = ['LICENSE*']");
    write_all(&sandbox, "LICENSE LICENSE~ LICENSE.pem notes python/demo/key.pem", "");
    assert_eq!(
        listed(&sandbox, "sdist", ""),
        "LICENSE PKG-INFO core.c cubinet.toml pyproject.toml python/demo/__init__.py"
    );

    sandbox.write("cubinet.toml", &(sandbox.read("cubinet.toml") + "\n[package]\ninclude = 'keys/**'"));
    write_all(&sandbox, "keys/public.pem keys/public.pem~ keys/__pycache__/a.pyc", "");
    assert_eq!(listed(&sandbox, "sdist", "keys/"), "public.pem");

    sandbox.write("../README.md", "");
    sandbox.write("pyproject.toml", "[project]\nname = 'demo'\nreadme = '../README.md'");
    sandbox.cubinet("package --list --format sdist").exits(2).says("cannot hold ../README.md");
    sandbox.ok("package --list").says("so none is made");
}

#[test]
fn a_library_is_one_file_that_loads_once_under_each_of_its_names() {
    let sandbox = project("link-flags = ['-Lpython/demo', '-lcount']", "int count(void);", "count()");
    sandbox.write("count.c", "int count(void) { static int calls; return ++calls; }");
    let build = "gcc -shared -fPIC count.c -Wl,-soname,libcount.so.1 -o python/demo/libcount.so.1.0";
    sandbox.run("sh", &["-c", build]).exits(0);
    link(&sandbox, "libcount.so.1.0", "python/demo/libcount.so.1");
    link(&sandbox, "libcount.so.1", "python/demo/libcount.so");
    let packages = package(&sandbox, "");
    let copies = |path: &str| {
        let files = Unpacked::of(&sandbox, path).files;
        files.iter().filter(|(name, bytes)| name.contains("libcount") && bytes.len() > 4096).count()
    };
    assert_eq!([copies(&packages[0]), copies(&packages[1])], [1, 1]);
    let code = "import ctypes, demo\n\
        print(demo.value(), *(ctypes.CDLL(f'{demo.__path__[0]}/libcount.so{end}').count() for end in ('', '.1', '.1.0')))";
    assert_eq!(Environment::new(&sandbox, "python3").with(&[&packages[0]]).prints(code), "1 2 3 4");

    // The same holds for one that only Python opens, and that has no soname.
    sandbox.run("sh", &["-c", &build.replace(" -Wl,-soname,libcount.so.1", "")]).exits(0);
    sandbox.manifest(EXTENSION);
    sandbox.write("core.c", &module("", "0"));
    let wheel = package(&sandbox, "--format wheel").remove(0);
    assert_eq!(copies(&wheel), 1);
    assert_eq!(Environment::new(&sandbox, "python3").with(&[&wheel]).prints(code), "0 1 2 3");
}

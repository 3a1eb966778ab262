//! A package lacks nothing that it needs, or is refused.

use super::{EXTENSION, MAINTAINED, Unpacked, package, project};
use crate::sandbox::Sandbox;

fn add_to_manifest(sandbox: &Sandbox, text: &str) {
    sandbox.write("cubinet.toml", &format!("{}\n{text}", sandbox.read("cubinet.toml")));
}

#[test]
fn installed_python_has_its_generated_modules_scripts_and_dependencies() {
    let sandbox = project("", "", "7");
    let more = "[wheel]\nuses = 'generate.made'\n\
        [generate.made]\nrun = ['cp', '{inputs}', '{out}/demo/made.py']\ninputs = 'made.in'\noutputs = 'demo/made.py'";
    sandbox.write("cubinet.toml", &format!("{MAINTAINED}toolchain.cuda = 'none'\n{EXTENSION}{more}"));
    sandbox.write("made.in", "NUMBER = 35");
    sandbox.write(
        "python/command.py",
        "import demo\nfrom demo import made\ndef main(): print(made.NUMBER + demo.value())",
    );
    let requirements = r#"['NumPy>=1', 'PyYAML', 'colorama; os_name == "nt"']"#;
    sandbox.write(
        "pyproject.toml",
        &format!("[project]\nname = 'demo'\nscripts.kit = 'command:main'\ndependencies = {requirements}"),
    );
    let deb = Unpacked::of(&sandbox, &package(&sandbox, "--format deb")[0]);
    let control = deb.text("DEBIAN/control");
    assert!(control.contains("python3-numpy, python3-yaml") && !control.contains("colorama"), "{control}");
    sandbox.run("test", &["-x", &deb.path("usr/bin/kit")]).exits(0);
    let modules = format!("PYTHONPATH={}/usr/lib/python3/dist-packages", deb.folder.display());
    sandbox.run("env", &[&modules, "python3", &deb.path("usr/bin/kit")]).exits(0).says("42");
    sandbox.ok("install --prefix ../prefix");
    for modules in ["PYTHONPATH=../prefix/lib", "PYTHONPATH=build/release/lib"] {
        sandbox.run("env", &[modules, "python3", "-c", "from demo.made import *; print(NUMBER)"]).exits(0).says("35");
    }
}

#[test]
fn a_submodule_is_checked_out_or_excluded() {
    let sandbox = project("", "", "7");
    sandbox.write("python/demo/models/weights", "");
    sandbox.commit("python/demo/models", "v1");
    sandbox.commit(".", "v1");
    sandbox.ok("package --list --format wheel").says("demo/models/weights");
    std::fs::remove_dir_all(sandbox.path("python/demo/models")).unwrap();
    std::fs::create_dir(sandbox.path("python/demo/models")).unwrap();
    for format in ["wheel", "sdist", "tar"] {
        sandbox.cubinet(&format!("package --format {format}")).exits(2).says("python/demo/models is not checked out");
    }
    add_to_manifest(&sandbox, "[package]\nexclude = '**/models'");
    sandbox.ok("package --list");
}

#[test]
fn exclude_leaves_out_something_and_nothing_that_the_build_needs() {
    let sandbox = project("", "#include \"a.h\"\n#ifdef PRIVATE\n#include \"private.h\"\n#endif", "7");
    sandbox.write("a.h", "#ifndef A\n#define A\n#include \"b.h\"\n#endif");
    for file in ["b.h", "private.h", "table.txt"] {
        sandbox.write(file, "");
    }
    add_to_manifest(
        &sandbox,
        "[generate.t]\nrun = ['cp', '{inputs}', '{out}/t.h']\ninputs = 'table.txt'\noutputs = 't.h'",
    );
    let manifest = sandbox.read("cubinet.toml");
    let excluding = |name: &str| {
        sandbox.write("cubinet.toml", &format!("{manifest}\n[package]\nexclude = '{name}'"));
        sandbox.cubinet("package --list --format sdist")
    };
    for name in ["core.c", "b.h", "table.txt"] {
        excluding(name).exits(2).says(&format!("this leaves out {name}"));
    }
    assert!(!excluding("private.h").exits(0).stderr.contains("warning"));
    excluding("privat.h").exits(0).says("`privat.h` matches nothing");
}

#[test]
fn a_wheel_has_what_its_modules_and_entry_points_need() {
    let sandbox = project("", "", "7");
    sandbox.write(".gitignore", "_version.py");
    sandbox.write("python/demo/_version.py", "");
    sandbox.write("python/demo/__init__.py", "try:\n    from . import _version\nexcept ImportError:\n    pass");
    sandbox.ok("package --list");
    sandbox.write("python/demo/__init__.py", "from . import _version");
    sandbox.cubinet("package").exits(2).says("imports python/demo/_version.py, which is left out");
    add_to_manifest(&sandbox, "[package]\ninclude = ['python/demo/']");
    sandbox.ok("package --list --format wheel").says("demo/_version.py\n");
    sandbox.write("pyproject.toml", "[project]\nname = 'demo'\nscripts.kit = 'demo.cli:main'");
    sandbox.cubinet("package").exits(2).says("names the module `demo.cli`");
    sandbox.write("python/demo/cli.py", "");
    sandbox.ok("package --list");
}

#[test]
fn a_list_names_its_packages_and_warns_once_of_each_file() {
    let sandbox = project("", "", "7");
    sandbox.commit(".", "v1");
    sandbox.write("python/demo/draft.txt", "");
    sandbox.write("notes.txt", "");
    let ran = sandbox.ok("package --list");
    assert!(ran.stdout.starts_with("wheel demo-1.2.3-") && ran.stdout.contains("\nsdist demo-1.2.3:\n"));
    assert_eq!(["draft.txt", "notes.txt"].map(|name| ran.stderr.matches(name).count()), [1, 1]);
}

//! Versions, licences and requirements.

use super::{EXTENSION, TOOLS, Unpacked, package, project};
use crate::sandbox::Sandbox;

fn with_version(source: &str) -> Sandbox {
    let sandbox = project("", "", "7");
    sandbox.write("cubinet.toml", &format!("project = {{ name = 'demo', version = {source} }}\n{EXTENSION}"));
    sandbox
}

#[track_caller]
fn version(sandbox: &Sandbox) -> String {
    let listed = sandbox.ok("package --list --json --format sdist").json();
    listed["packages"][0]["name"].as_str().unwrap().replacen("demo-", "", 1)
}

#[test]
fn only_a_tagged_commit_has_the_tags_version() {
    let mut sandbox = with_version("{ from = 'git' }");
    sandbox.set("SOURCE_DATE_EPOCH", "1700000000");
    sandbox.cubinet("package").exits(2).says("git cannot tell the version").says("cubinet.toml:1");
    sandbox.write(".git_archival.txt", "node: $Format:%H$\ndescribe-name: $Format:%(describe:tags=true,match=v*)$\n");
    sandbox.write(".gitattributes", ".git_archival.txt export-subst");
    sandbox.commit(".", "nightly-2024-05-01");
    let commit = |sandbox: &Sandbox| sandbox.git(".", "rev-parse HEAD")[..9].to_owned();
    assert_eq!(version(&sandbox), format!("0.1.dev1+g{}", commit(&sandbox)));
    sandbox.git(".", "tag -a v1.2.0-rc.1 -m candidate");
    assert_eq!(version(&sandbox), "1.2.0rc1");
    sandbox.git(".", "tag v1.2.0");
    assert_eq!(version(&sandbox), "1.2.0");
    sandbox.write("python/demo/__init__.py", "");
    assert_eq!(version(&sandbox), format!("1.2.1.dev0+g{}.d20231114", commit(&sandbox)));
    sandbox.commit(".", "tested-77");
    assert_eq!(version(&sandbox), format!("1.2.1.dev1+g{}", commit(&sandbox)));

    sandbox.commit(".", "v2.0");
    sandbox.write("PKG-INFO", "Version: 0.5");
    assert_eq!(version(&sandbox), "2.0");
    sandbox.git(".", "archive --prefix=archive/ -o ../archive.tar HEAD");
    sandbox.run("tar", &["-C", "..", "-xf", "../archive.tar"]).exits(0);
    sandbox.folder = sandbox.beside("archive");
    assert_eq!(version(&sandbox), "2.0");
    sandbox.set("SETUPTOOLS_SCM_PRETEND_VERSION_FOR_DEMO", "3.0-beta1");
    assert_eq!(version(&sandbox), "3.0b1");
}

#[test]
fn the_version_is_not_that_of_another_tag_or_repository() {
    let sandbox = with_version("{ from = 'git' }");
    sandbox.write("../other/file", "");
    sandbox.git("..", "init");
    sandbox.git("..", "add other");
    sandbox.git("..", "commit -m other");
    sandbox.git("..", "tag v9.0");
    sandbox.cubinet("package --list").exits(2).says("git cannot tell the version");
    sandbox.commit(".", "v1.3.0");
    sandbox.git(".", "tag -a docs-2.0 -m docs");
    assert_eq!(version(&sandbox), "1.3.0");
}

#[test]
fn the_version_can_come_from_a_file_or_from_pyproject() {
    let sandbox = with_version("{ file = 'about/version.py' }");
    sandbox.commit(".", "v9.0");
    sandbox.cubinet("build").exits(2).says("cannot read about/version.py").says("cubinet.toml:1");
    sandbox.write("about/version.py", "__version__ = compute()");
    sandbox.cubinet("build").exits(2).says("holds no version");
    sandbox.write("about/version.py", "__version__ = '2.1.0-rc1'\r\n");
    assert_eq!(version(&sandbox), "2.1.0rc1");
    sandbox.ok("package --list --format sdist").says("about/version.py\n");

    sandbox.write("cubinet.toml", &format!("project.name = 'demo'\n{EXTENSION}[tar]\ncomponents = 'python'"));
    sandbox.write("pyproject.toml", "[project]\nname = 'demo'\nversion = '4.5'");
    sandbox.ok("package --list").says("tar demo-4.5-");
}

#[test]
fn a_renamed_wheel_has_metadata_that_an_index_takes() {
    let sandbox = project("[wheel]\nname = 'demo-cu12'", "", "7");
    let about = "[project]\nname = 'demo'\nreadme = { text = 'Hello', content-type = 'text/plain' }\nlicense = 'mit or zlib'\n\
        optional-dependencies = { plot = [], all = ['Demo[plot]; os_name == \"posix\"', 'demo-data'] }\n";
    sandbox.write("pyproject.toml", about);
    let path = package(&sandbox, "--format wheel").remove(0);
    let wheel = Unpacked::of(&sandbox, &path);
    let names: Vec<String> =
        wheel.requirements().iter().map(|text| text.split(' ').next().unwrap().to_owned()).collect();
    assert_eq!(names, ["demo-cu12[plot]", "demo-data"]);
    assert!(wheel.text("METADATA").contains("License-Expression: MIT OR Zlib\n"));
    sandbox.run(TOOLS.join("twine"), &["check", "--strict", &path]).exits(0);

    sandbox.write("pyproject.toml", &format!("{about}classifiers = ['License :: OSI Approved :: MIT License']"));
    sandbox.cubinet("package").exits(2).says("remove that classifier");
    sandbox.write("pyproject.toml", "[build-system]\nrequires = ['cubinet>=1000']");
    sandbox.cubinet("package").exits(2).says("asks for >=1000");
    sandbox.write("pyproject.toml", "");
    sandbox.replace("cubinet.toml", "name = \"demo\"", "name = 'demo', license = 'Apache 2.0'");
    sandbox.cubinet("package").exits(2).says("no licence is named `Apache`").says("cubinet.toml:1");
}

#[test]
fn a_binding_library_of_the_environment_gives_way_to_a_pin() {
    let source = "#include <pybind11/detail/common.h>\nstatic_assert(PYBIND11_VERSION_MAJOR == 2);";
    let mut sandbox = Sandbox::project("[lib.part]\nsources = 'a.cpp'\nuses = 'pybind11'", &[("a.cpp", source)]);
    sandbox.write("../site/pybind11/include/pybind11/detail/common.h", "#error the newer one");
    sandbox.write("../site/pybind11-3.0.dist-info/METADATA", "Name: pybind11\nVersion: 3.0\n");
    sandbox.set("PYTHONPATH", sandbox.beside("site"));
    sandbox.write("pyproject.toml", "[build-system]\nrequires = ['pybind11>=2.13,<3; python_version < \"3\"']");
    sandbox.cubinet("build").exits(1).says("the newer one");
    sandbox.replace("pyproject.toml", "< \"3\"", ">= \"3\"");
    sandbox.ok("build");
}

#[test]
fn the_version_header_heeds_neither_the_lock_file_nor_another_repository() {
    let sandbox = Sandbox::project("[generate.version]\ngit-version = 'version.h'", &[]);
    let header = || {
        sandbox.ok("build");
        let files = super::files_in(&sandbox.path("build"));
        String::from_utf8(files.into_iter().find(|(name, _)| name.ends_with("/version.h")).unwrap().1).unwrap()
    };
    sandbox.git("..", "init -q");
    sandbox.git("..", "commit -q --allow-empty -m outer");
    assert_eq!(header().matches("\"unknown\"").count(), 2);

    sandbox.write("inner/cubinet.lock", "");
    sandbox.write("notes", "");
    sandbox.write(".gitignore", "build");
    sandbox.commit(".", "v1.2.3");
    sandbox.write("inner/cubinet.lock", "# more");
    assert!(header().contains("GIT_VERSION \"v1.2.3\""));
    sandbox.write("notes", "more");
    assert!(header().contains("GIT_VERSION \"v1.2.3-dirty\""));
}

#[test]
fn a_candidate_is_not_its_release_to_pkg_config_or_cmake() {
    let sandbox = Sandbox::project("[lib.part]\npublic-include = 'include'", &[("include/part.h", "")]);
    let finder = "cmake_minimum_required(VERSION 3.20)\nproject(user NONE)\n\
        find_package(demo 1.2.3 EXACT QUIET PATHS ${CMAKE_SOURCE_DIR}/../prefix)\nmessage(\"found=${demo_FOUND}\")";
    sandbox.write("../user/CMakeLists.txt", finder);
    let cmake = crate::sandbox::tool("cmake", "cmake");
    for (version, written, found) in [("1.2.3", "1.2.3", 1), ("1.2.3-rc1", "1.2.3~rc1", 0)] {
        sandbox.replace("cubinet.toml", "1.2.3", version);
        sandbox.ok("install --prefix ../prefix");
        assert!(sandbox.read("../prefix/lib/pkgconfig/part.pc").contains(&format!("Version: {written}\n")));
        sandbox.run(&cmake, &["-S../user", &format!("-B../built{found}")]).says(&format!("found={found}"));
    }
}

//! `package --test`.

use super::{MAINTAINED, package, project};
use crate::sandbox::Sandbox;

#[test]
fn a_wheel_is_tested_as_it_is_installed() {
    let mut sandbox = project(
        "[test.value]\nrun = ['{python}', 'tests/value.py']\n[test.gpu]\nrun = ['{python}', 'x']\ngpus = 1",
        "",
        "7",
    );
    let check = "import demo, os\nassert 'site-packages' in demo.__file__ and demo.value() == 7\n\
        print(open(os.path.dirname(demo.__file__) + '/table.txt').read())";
    sandbox.write("tests/value.py", check);
    sandbox.write("python/demo/table.txt", "1");
    sandbox.set("PYTHONPATH", sandbox.path("python"));
    sandbox.ok("package --test").says("1 passed and 1 skipped").says("builds into a wheel that passes");

    // The build has the file, and the wheel does not.
    std::fs::remove_dir_all(sandbox.path("dist")).unwrap();
    sandbox.write("pyproject.toml", "[project]\nname = 'demo'\n[tool.cubinet]\nexclude = ['python/demo/table.txt']");
    sandbox.cubinet("package --test --format wheel").exits(1).says("fails the test `value`").says("table.txt");
    sandbox.write("python/demo/__init__.py", "import not_declared\n");
    sandbox.cubinet("package --test --format wheel").exits(1).says("cannot be imported").says("not_declared");
    assert!(!sandbox.path("dist").exists());
}

#[test]
fn debs_and_tarballs_load_with_no_driver_and_run_the_tests() {
    let targets = "[lib.answer]\nkind = 'shared'\nsources = 'answer.cpp'\nuses = 'cuda.driver'\n\
        [bin.tool]\nsources = 'main.cpp'\nuses = 'answer'\n\
        [test.compiled]\nsources = 'main.cpp'\nuses = 'answer'\n[test.script]\nrun = ['{bin.tool}']";
    let library = "#include <cuda.h>\nint answer() { return cuInit(0) == CUDA_ERROR_UNKNOWN ? 0 : 42; }";
    let main = "#include <dlfcn.h>\n#include <cstring>\nint answer();\n\
        int main() { Dl_info own; dladdr(dlsym(RTLD_NEXT, \"_Z6answerv\"), &own); return answer() != 42 || !strstr(own.dli_fname, \"/prefix/\"); }";
    let sandbox = Sandbox::new(&[
        ("cubinet.toml", &format!("{MAINTAINED}toolchain.cuda = '12.9'\n{targets}")),
        ("answer.cpp", library),
        ("main.cpp", main),
    ]);
    let ran = sandbox.ok("package --test --format deb,tar");
    assert_eq!(ran.stderr.matches("2 passed and 0 skipped").count(), 2, "{}", ran.stderr);
    sandbox.cubinet("package --test --platform aarch64-linux").exits(2).says("cannot be installed on this machine");
    assert_eq!(package(&sandbox, "--format tar").len(), 1);
}

#[test]
fn only_an_extension_that_nothing_imports_may_define_no_module() {
    let sandbox = project("[tar]\nwheels = 'wheels'\ncomponents = ['runtime']", "", "7");
    sandbox.write("core.c", "int value(void) { return 7; }");
    sandbox.cubinet("package --test --format tar").exits(1).says(".whl cannot be imported");
    sandbox.write("python/demo/__init__.py", "");
    sandbox.ok("package --test --format wheel");
}

#[test]
fn the_tests_of_a_deb_cannot_import_the_sources() {
    let test = "[test.value]\nrun = ['{python}', '-c', 'import demo; assert demo.value() == 7']";
    let sandbox = Sandbox::new(&[
        ("cubinet.toml", &format!("{MAINTAINED}{}{test}", super::EXTENSION)),
        ("core.c", &super::module("", "7")),
        ("demo/__init__.py", "from ._core import value\n"),
    ]);
    sandbox.ok("package --test --format deb").says("1 passed");
    sandbox.write("pyproject.toml", "[project]\nname = 'demo'\nscripts.demo = 'demo:absent'");
    sandbox.cubinet("package --test --format deb").exits(1).says("cannot be imported").says("absent");
}

#[test]
fn a_source_package_without_python_is_tried_as_a_tarball() {
    let sandbox = Sandbox::project("[bin.app]\nsources = 'main.c'", &[("main.c", "int main(void) { return 0; }")]);
    sandbox.ok("package --test --format sdist").says("builds into a tarball that passes");
}

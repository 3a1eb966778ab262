//! Bindings whose wheel serves many Pythons, free-threaded Pythons, and type stubs.

use super::{Environment, Unpacked, package, project, python};
use crate::sandbox::Sandbox;

#[test]
#[ignore = "needs tvm-ffi and three Pythons"]
fn one_wheel_for_tvm_ffi_serves_every_python_with_the_lock() {
    let source = "#include <tvm/ffi/function.h>\nint twice(int value) { return 2 * value; }\nTVM_FFI_DLL_EXPORT_TYPED_FUNC(twice, twice);";
    let manifest = "[extension.'demo._core']\nbinding = 'tvm-ffi'\nsources = 'core.cpp'";
    let files = [("core.cpp", source), ("python/demo/__init__.py", "from ._core import twice\n")];
    let sandbox = Sandbox::project(manifest, &files);
    let wheels = package(&sandbox, "--format wheel");
    assert!(wheels.len() == 1 && wheels[0].contains("-cp39-abi3-manylinux"), "{wheels:?}");
    let unpacked = Unpacked::of(&sandbox, &wheels[0]);
    assert!(unpacked.requirements()[0].starts_with("apache-tvm-ffi>=0.") && !unpacked.has("libtvm_ffi"));
    for version in ["3.12", "3.13"] {
        let environment = Environment::new(&sandbox, &python(version)).with(&[&wheels[0]]);
        assert_eq!(environment.prints("import demo; print(demo.twice(4))"), "8");
    }
    let ran =
        sandbox.ok("package --format wheel --python 3.12,3.13,3.14t --test").says("cp312-abi3").says("cp314-cp314t");
    assert!(!ran.stderr.contains("cp313") && !ran.stderr.contains("global lock"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs a free-threaded Python"]
fn a_free_threaded_python_gets_a_wheel_of_its_own() {
    let value = "#ifndef Py_GIL_DISABLED\n#define Py_GIL_DISABLED 0\n#endif";
    let sandbox = project("[wheel]\nabi3 = true\npython = ['3.14t', '3.12', '3.13']", value, "Py_GIL_DISABLED");
    sandbox.write(
        "value.py",
        "import demo, sysconfig\nassert demo.value() == (sysconfig.get_config_var('Py_GIL_DISABLED') or 0)",
    );
    sandbox.replace("cubinet.toml", "[wheel]", "[test.value]\nrun = ['{python}', 'value.py']\n[wheel]");
    let ran = sandbox.ok("package --format wheel --test").says("turns Python's global lock on again");
    assert_eq!(ran.stderr.matches("1 passed").count(), 2, "{}", ran.stderr);
    ran.says("cp312-abi3-manylinux").says("cp314-cp314t-manylinux");
}

#[test]
#[ignore = "needs nanobind and pybind11"]
fn extensions_get_type_stubs_unless_they_have_their_own() {
    let manifest = "[extension.'demo._nano']\nbinding = 'nanobind'\nsources = 'nano.cpp'\n\
        [extension.'demo._py']\nbinding = 'pybind11'\nsources = 'py.cpp'";
    let body = "{ m.def(\"half\", [](double value) { return value / 2; }); }";
    let files = [
        ("nano.cpp", &format!("#include <nanobind/nanobind.h>\nNB_MODULE(_nano, m) {body}")[..]),
        ("py.cpp", &format!("#include <pybind11/pybind11.h>\nPYBIND11_MODULE(_py, m) {body}")),
        ("python/demo/__init__.py", "import not_installed_here\n"),
    ];
    let sandbox = Sandbox::project(manifest, &files);
    let wheel = || Unpacked::of(&sandbox, &package(&sandbox, "--format wheel --profile dev")[0]);
    let unpacked = wheel();
    for stub in ["demo/_nano.pyi", "demo/_py.pyi"] {
        let text = unpacked.text(stub);
        assert!(text.contains("def half(") && text.contains("-> float"), "{text}");
    }
    assert!(unpacked.has("demo/py.typed"));
    unpacked.names_no_folder_of(&sandbox);
    sandbox.write("python/demo/_py.pyi", "# mine");
    assert_eq!(wheel().text("demo/_py.pyi"), "# mine");
    sandbox.manifest(&format!("{manifest}\n[wheel]\nstubs = false"));
    assert!(!wheel().has("_nano.pyi"));
}

//! `--platform` under Meson, pip and uv.

use crate::sandbox::{KERNEL, MAIN, Sandbox, tool};

const MODULE: &str = "#include <Python.h>\n\
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"demo\", 0, -1};\n\
    PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&module); }\n";

#[test]
#[ignore = "needs a cross toolkit"]
fn meson_builds_a_program_that_runs_on_arm() {
    let project = "project('demo', 'cpp', 'cuda')\ntest('runs', executable('app', 'a.cu', 'main.cpp'))";
    let sandbox = Sandbox::new(&[("meson.build", project), ("a.cu", KERNEL), ("main.cpp", MAIN)]);
    let flags = "--platform aarch64-linux --cuda 13.0 --arch 90";
    sandbox.ok(&format!("build {flags}"));
    let program = "build/aarch64-linux/release/app";
    assert_eq!(cubinet_inspect::Host::read(&sandbox.path(program)).unwrap().cpu, "aarch64");
    assert_eq!(sandbox.gpu_code(program), ["sm_90"]);
    sandbox.ok(&format!("exec {flags} -- meson test -C build/aarch64-linux/release"));
}

#[test]
#[ignore = "needs a cross compiler"]
fn pip_and_uv_make_wheels_for_arm_with_each_back_end() {
    let setup = "from setuptools import setup, Extension\nsetup(ext_modules=[Extension('demo', ['demo.c'])])";
    let meson = "project('demo', 'c')\nimport('python').find_installation(pure: false).extension_module('demo', 'demo.c', install: true)";
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\nfind_package(Python REQUIRED COMPONENTS Interpreter Development.Module)\n\
        python_add_library(demo MODULE demo.c WITH_SOABI)\ninstall(TARGETS demo DESTINATION .)";
    let (pip, uv) =
        ("python3 -m pip wheel -w dist .".to_owned(), format!("{} build --wheel", tool("uv", "uv").display()));
    for (installer, package, backend, file) in [
        (&pip, "setuptools", "setuptools.build_meta", ("setup.py", setup)),
        (&uv, "meson-python", "mesonpy", ("meson.build", meson)),
        (&uv, "scikit-build-core", "scikit_build_core.build", ("CMakeLists.txt", cmake)),
    ] {
        let about = format!(
            "[build-system]\nrequires = ['{package}']\nbuild-backend = '{backend}'\n[project]\nname = 'demo'\nversion = '1'"
        );
        let mut sandbox = Sandbox::new(&[("pyproject.toml", &about), ("demo.c", MODULE), file]);
        let (python, environment) = (tool("python=3.12", "python"), sandbox.beside("environment"));
        sandbox
            .run(
                tool("uv", "uv"),
                &["venv", "--seed", "--python", python.to_str().unwrap(), environment.to_str().unwrap()],
            )
            .exits(0);
        sandbox.put_on_path(&environment.join("bin"));
        sandbox.set("VIRTUAL_ENV", environment);
        let native = "dist/demo-1-cp312-cp312-linux_x86_64.whl";
        sandbox.ok(&format!("exec --cuda none -- {installer}"));
        let before = sandbox.bytes(native);
        sandbox.ok(&format!("exec --cuda none --platform aarch64-linux -- {installer}"));
        assert!(sandbox.bytes(native) == before, "{package}");
        sandbox.run("python3", &["-m", "zipfile", "-e", &native.replace("x86_64", "aarch64"), "out"]).exits(0);
        // In a cross build, CMake gives a module the plain ending.
        let module = if file.0 == "CMakeLists.txt" { "demo.so" } else { "demo.cpython-312-aarch64-linux-gnu.so" };
        assert_eq!(cubinet_inspect::Host::read(&sandbox.path("out").join(module)).unwrap().cpu, "aarch64");
        assert!(sandbox.read("out/demo-1.dist-info/RECORD").contains(module));
        assert!(sandbox.read("out/demo-1.dist-info/WHEEL").contains("cp312-cp312-linux_aarch64"));
    }
}

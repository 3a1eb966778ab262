//! The torch axis, torch's stable ABI, and torch for other machines. PyPI has 2.10 for CUDA 12, and 2.11 for CUDA 13.

use super::{Unpacked, package, project, written};
use crate::examples::TORCH;
use crate::sandbox::{KERNEL, Sandbox};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// It keeps to torch's lightest header.
const BINDINGS: &str = "#include <c10/util/Exception.h>\nint host_value();\n\
    extern \"C\" int value() { TORCH_CHECK(host_value() == 7, \"no value\"); return 7; }";

fn with_kernel(wheel: &str) -> Sandbox {
    let manifest = format!(
        "[extension.'demo._core']\nbinding = 'torch'\nsources = ['a.cu', 'b.cpp']\narch = 80\n[wheel]\n{wheel}"
    );
    let files = [("a.cu", KERNEL), ("b.cpp", BINDINGS), ("python/demo/__init__.py", "")];
    let mut sandbox = Sandbox::project(&manifest, &files);
    sandbox.set("CUBINET_TORCH_INDEX", "off");
    sandbox
}

fn matrix(sandbox: &Sandbox) -> Vec<String> {
    let planned = sandbox.ok("package --dry-run --json").json();
    planned["wheels"].as_array().unwrap().iter().map(|wheel| wheel["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs torch"]
fn only_pairs_that_exist_are_built_and_each_file_once_for_what_it_includes() {
    let sandbox = with_kernel("python = ['3.12', '3.13']\ncuda = ['12.9', '13.0']\ntorch = ['2.11', '2.10']");
    let ran = sandbox.ok("package --dry-run").says("torch 2.11 with CUDA 12.9: PyPI has no such build");
    assert!(ran.stdout.contains("+cu130torch2.11-cp313-cp313  CUDA 13.0, torch 2.11.0, Python 3.13"), "{}", ran.stdout);
    let ran = sandbox.ok("package --format wheel --json");
    let count = |start: &str| ran.stderr.lines().filter(|line| line.trim_start().starts_with(start)).count();
    assert_eq!([count("Compiled a.cu"), count("Compiled b.cpp"), count("Cached")], [2, 2, 0], "{}", ran.stderr);
    let wheels = written(&sandbox, &ran);
    assert!(wheels.len() == 4 && wheels[0].contains("+cu129torch2.10-cp312-"), "{wheels:?}");
    for (wheel, requirement) in [(&wheels[1], "torch==2.10.0"), (&wheels[2], "torch==2.11.0")] {
        let unpacked = Unpacked::of(&sandbox, wheel);
        assert!(unpacked.requirements().contains(&requirement.to_owned()) && !unpacked.has("libc10"));
        unpacked.names_no_folder_of(&sandbox);
    }
    sandbox.ok("lock");
    sandbox.ok("package --format wheel --locked --offline");
    assert!(!sandbox.read("cubinet.lock").contains("cublas"));

    // Through a header of its own, the kernel now needs torch's.
    sandbox.write("check.h", "#include <c10/macros/Macros.h>");
    sandbox.write("a.cu", &format!("#include \"check.h\"\nC10_HOST_DEVICE void both() {{}}\n{KERNEL}"));
    assert_eq!(package(&sandbox, "--format wheel --cuda 12.9 --python 3.12").len(), 1);

    sandbox.replace("cubinet.toml", "[wheel]", "[wheel]\nname = 'demo-torch{torch.major}{torch.minor}-cu{cuda.major}'");
    assert!(matrix(&sandbox)[0].starts_with("demo_torch210_cu12-") && !matrix(&sandbox)[0].contains('+'));
    sandbox.cubinet("package --torch 2.99").exits(2).says("there is no torch 2.99");
    sandbox.cubinet("package --torch 2.11 --cuda 12.9").exits(2).says("none of the listed releases");
}

/// Serves a wheel of torch 2.10 for CUDA 13 as PyTorch's index would. It is made of the files that a build has unpacked.
const INDEX: &str = r#"
import glob, hashlib, http.server, os, sys, zipfile
name, site = 'torch-2.10.0+cu130-cp312-cp312-manylinux_2_28_x86_64.whl', sys.argv[1]
os.makedirs('torch')
with zipfile.ZipFile(name, 'w') as wheel:
    for path in glob.glob(site + '/torch/**', recursive=True):
        if os.path.isfile(path) and not path.endswith('/torch/version.py'):
            wheel.write(path, os.path.relpath(path, site))
    wheel.writestr(zipfile.ZipInfo('torch/version.py'), "__version__ = '2.10.0+cu130'\ncuda = '13.0'\n")
digest = hashlib.sha256(open(name, 'rb').read()).hexdigest()
open('torch/index.html', 'w').write(f'<a href="/{name.replace("+", "%2B")}#sha256={digest}">{name}</a>')
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"#;

#[test]
#[ignore = "needs torch"]
fn the_builds_that_pypi_lacks_come_from_pytorchs_index() {
    let mut sandbox = with_kernel("python = ['3.12', '3.13']\ncuda = ['12.9', '13.0']\ntorch = '2.10'");
    let planned = sandbox.ok("package --dry-run --json").stdout;
    let site = regex::Regex::new(r#""([^"]+)/torch/include""#).unwrap().captures(&planned).unwrap()[1].to_owned();
    // A home remembers what an index has had, and the shared home must not remember this one's answer.
    let (shared, own) = (crate::sandbox::home(), sandbox.beside("home"));
    std::fs::create_dir_all(own.join("resolved")).unwrap();
    for folder in ["toolkits", "packages", "unpacked", "index", "locks"] {
        std::os::unix::fs::symlink(shared.join(folder), own.join(folder)).unwrap();
    }
    sandbox.set("CUBINET_HOME", own);
    std::fs::create_dir(sandbox.beside("served")).unwrap();
    let mut command = Command::new("python3");
    let mut server = command
        .args(["-c", INDEX, &site])
        .current_dir(sandbox.beside("served"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    sandbox.set("CUBINET_TORCH_INDEX", format!("http://127.0.0.1:{port}"));
    let ran = sandbox.cubinet("package --format wheel --json");
    server.kill().and_then(|()| server.wait()).unwrap();
    let wheels = written(&sandbox, &ran.exits(0).says("torch 2.10.0+cu130 with Python 3.13: there is no such build"));
    assert!(wheels.len() == 3 && wheels[2].contains("+cu130torch2.10-cp312-"), "{wheels:?}");
    let lock = sandbox.read("cubinet.lock");
    assert!(
        lock.contains("https://download.pytorch.org/whl/cu130/torch-2.10.0%2Bcu130-") && !lock.contains("127.0.0.1")
    );
    assert_eq!(package(&sandbox, "--format wheel --locked --offline"), wheels);
}

#[test]
#[ignore = "needs torch"]
fn a_wheel_for_the_stable_abi_of_an_older_torch_runs_with_the_newest() {
    let mut sandbox = Sandbox::new(&[]);
    sandbox.set("CUBINET_TORCH_INDEX", "off");
    sandbox.ok("new --torch demo");
    sandbox.ok("-C demo package --format wheel --torch 2.10,2.11 --cuda 12.9 --arch 80 --out ../dist");
    let wheels = cubinet_base::paths::entries(&sandbox.path("dist"));
    let wheel = wheels[0].to_str().unwrap();
    assert!(wheels.len() == 1 && wheel.contains("demo-0.1.0-cp310-abi3-manylinux"), "{wheels:?}");
    let unpacked = Unpacked::of(&sandbox, wheel);
    assert_eq!(unpacked.requirements(), ["torch>=2.10"]);
    sandbox.set("PYTHONPATH", &unpacked.folder);
    sandbox.run(TORCH.join("bin/python"), &["demo/tests/test_scale.py", "Host"]).exits(0);

    sandbox.write(
        "demo/src/more.cpp",
        "namespace at { int get_num_threads(); }\nint threads() { return at::get_num_threads(); }",
    );
    for _ in 0..2 {
        let ran = sandbox.cubinet("-C demo package --format wheel --torch 2.10 --cuda 12.9 --arch 80");
        ran.exits(1).says("outside torch's stable ABI: `at::get_num_threads()`");
    }
}

#[test]
#[ignore = "needs torch"]
fn an_extension_is_built_against_the_torch_for_arm() {
    let sandbox = with_kernel("python = '3.12'\ncuda = '13.0'\ntorch = '2.11'");
    let wheels = package(&sandbox, "--format wheel --platform aarch64-linux");
    assert!(
        wheels[0].contains("+cu130torch2.11-cp312-cp312-manylinux") && wheels[0].ends_with("_aarch64.whl"),
        "{wheels:?}"
    );
    let module = Unpacked::of(&sandbox, &wheels[0]).path("_core.cpython-312-aarch64-linux-gnu.so");
    let dynamic = sandbox.dynamic_section(&module);
    assert!(dynamic.contains("libtorch_cuda.so") && dynamic.contains("$ORIGIN/../torch/lib"), "{dynamic}");
}

#[test]
fn mistakes_in_the_list_of_releases_are_named() {
    let sandbox = project("[wheel]\ntorch = ['2.10']", "", "7");
    sandbox.cubinet("package").exits(2).says("no target uses torch");
    sandbox.replace("cubinet.toml", "'2.10'", "'newest'");
    sandbox.cubinet("package").exits(2).says("`newest` is no release of torch");
}

#[test]
#[ignore = "needs torch"]
fn an_extension_that_defines_no_module_can_be_imported() {
    let mut sandbox = Sandbox::new(&[
        ("cubinet.toml", "project.name = 'demo'\n[extension.'demo._core']\nbinding = 'torch'\nsources = 'b.cpp'"),
        ("b.cpp", &format!("{BINDINGS}\nint host_value() {{ return 7; }}")),
        ("python/demo/__init__.py", ""),
    ]);
    let python = TORCH.join("bin/python");
    let wheels = package(&sandbox, &format!("--format wheel --python '{}'", python.display()));
    let unpacked = Unpacked::of(&sandbox, &wheels[0]);
    sandbox.set("PYTHONPATH", &unpacked.folder);
    sandbox.run(&python, &["-c", "import demo._core"]).exits(0);
}

/// An extension in plain C, with a library from a path dependency. `more` goes on in that library's table.
fn with_dependency(more: &str) -> Sandbox {
    let own = "uses = ['inner', 'torch-stable']\ninclude = 'torch'\n[dependencies]\ninner.path = 'inner'\n\
        [wheel]\npython = '3.12'\ntorch = ['2.10', '2.11', '2.11.0']";
    let mut sandbox = project(own, "", "7");
    sandbox.write("torch/own.h", "");
    sandbox.write("inner/cubinet.toml", &format!("project.name = 'inner'\n[lib.inner]\nsources = 'a.c'\n{more}"));
    sandbox.write("inner/a.c", "int inner;");
    sandbox.set("CUBINET_TORCH_INDEX", "off");
    sandbox
}

#[test]
#[ignore = "needs torch"]
fn what_the_targets_use_decides_whether_each_release_gets_a_wheel() {
    assert_eq!(matrix(&with_dependency("")).len(), 1);
    let names = matrix(&with_dependency("uses = 'torch'"));
    assert!(names.len() == 2 && names[0].contains("torch2.10-") && names[1].contains("torch2.11-"), "{names:?}");
}

#[test]
#[ignore = "needs torch"]
fn each_variant_is_held_to_the_stable_abi() {
    let more = "uses = 'ops'\n[lib.ops]\nkind = 'shared'\nsources = 'a.c'\n\
        when = [{ cuda = '>=13', uses = 'torch-stable', sources = 'b.cpp' }]\n\
        [wheel]\ncuda = ['12.9', '13.0']\ntorch = '2.11'";
    let mut sandbox = project(more, "", "7");
    sandbox.write("a.c", "int ops;");
    sandbox.write("b.cpp", "namespace at { int get_num_threads(); }\nint threads() { return at::get_num_threads(); }");
    sandbox.set("CUBINET_TORCH_INDEX", "off");
    sandbox.cubinet("package --format wheel").exits(1).says("outside torch's stable ABI");
}

//! Libraries that call the compiler while a program runs.

use crate::examples::TORCH;
use crate::sandbox::{Sandbox, home, tool};
use serde_json::Value;
use std::path::Path;

/// Calls nvcc as DeepGEMM does, with a header in its package and each kernel in a folder of a random name.
const IMAGES: &str = r##"
import os, pathlib, subprocess, sys, uuid
user, values = pathlib.Path(sys.argv[1]).resolve(), sys.argv[3:]
include = user / sys.argv[2] / "lib/python3.12/site-packages/gemm/include"
include.mkdir(parents=True, exist_ok=True)
(include / "gemm.cuh").write_text("__device__ const char* place() { return __FILE__; }\n")
calls = []
for index, value in enumerate(values):
    own = user / ".gemm/tmp" / uuid.uuid4().hex
    own.mkdir(parents=True)
    kernel = "__global__ void run(const char** at, int* out) { *at = place(); *out = %s; }" % value
    (own / "kernel.cu").write_text("#include <gemm.cuh>\n" + kernel)
    nvcc = os.environ["CUDA_HOME"] + "/bin/nvcc"
    line = f"cd '{own.parent}' && '{nvcc}' '{own}/kernel.cu' -cubin -o '{own}/kernel.cubin' '-I{include}' -arch=sm_90a"
    calls.append((subprocess.Popen(line, shell=True), own))
for index, (call, own) in enumerate(calls):
    assert call.wait() == 0
    (own / "kernel.cubin").rename(user / f"{index}.cubin")
"##;

fn summary(sandbox: &Sandbox, line: &str) -> Value {
    sandbox.ok(&format!("--json exec --cuda 12.9 {line}")).json()["summary"].clone()
}

#[test]
fn eight_ranks_compile_a_kernel_once_and_another_user_not_at_all() {
    let sandbox = Sandbox::new(&[("serve.py", IMAGES), ("pyproject.toml", ""), (".git/HEAD", "")]);
    let first = summary(&sandbox, "--arch 90 -- python3 serve.py ann env 7 7 7 7 7 7 7 7 8");
    assert!(first["compiles"] == 9 && first["hits"] == 7 && first["stage_runs"]["ptxas"] == 2, "{first:#}");
    assert_eq!(first["architectures"], serde_json::json!(["sm_90a"]));
    let second = summary(&sandbox, "--arch 90 -- python3 serve.py '../b ob' .venv 8 7");
    assert!(second["hits"] == 2 && second["stage_runs"] == serde_json::json!({}), "{second:#}");
    assert!(sandbox.bytes("ann/8.cubin") == sandbox.bytes("../b ob/0.cubin"));
    assert!(sandbox.bytes("ann/0.cubin") == sandbox.bytes("../b ob/1.cubin"));
    assert!(sandbox.bytes("ann/0.cubin") != sandbox.bytes("ann/8.cubin"));
}

/// The folder of torch's `load`, within the user's own, which a source reaches by its name.
#[test]
fn a_path_that_leads_into_a_library_folder_by_name_is_followed() {
    let sandbox = Sandbox::new(&[("a.cpp", "#include \"one/value.h\"\nint main() { return VALUE; }\n")]);
    let value = |folder: &str| {
        ["build.ninja", "lock"].iter().for_each(|name| sandbox.write(&format!("{folder}/{name}"), ""));
        let script = format!("cd {folder} && g++ -c {} -o a.o && g++ a.o && ./a.out", sandbox.path("a.cpp").display());
        sandbox.cubinet(&format!("exec --cuda none -- sh -c '{script}'")).code
    };
    sandbox.write("one/value.h", "#define VALUE 3\n");
    assert_eq!(value("one"), 3);
    sandbox.write("two/value.h", "#define VALUE 3\n");
    sandbox.write("one/value.h", "#define VALUE 4\n");
    assert_eq!(value("two"), 4);
}

#[test]
fn a_relative_search_above_a_kernels_folder_is_followed() {
    let sandbox = Sandbox::new(&[]);
    for (name, value) in [("one", "1001"), ("two", "1002")] {
        sandbox.write(&format!("gen/{name}/k.cu"), "#include <one/value.h>\n__device__ int value = VALUE;\n");
        sandbox.write(&format!("gen/{name}/value.h"), "#define VALUE 1001\n");
        sandbox.write("gen/one/value.h", &format!("#define VALUE {value}\n"));
        let stem = sandbox.path(&format!("gen/{name}/k")).display().to_string();
        sandbox.ok(&format!("exec --cuda 12.9 -- nvcc -arch=sm_90 -ptx {stem}.cu -Igen -o {stem}.ptx"));
        assert!(sandbox.read(&format!("gen/{name}/k.ptx")).contains(&format!("= {value};")));
    }
}

#[test]
fn the_architectures_reach_each_library_by_its_variable() {
    let shown = Sandbox::new(&[]).ok("--json exec -n --cuda 12.9 --arch 80,90a+ptx -- python3").json();
    let variables = ["FLASHINFER_CUDA_ARCH_LIST", "TVM_FFI_CUDA_ARCH_LIST", "TORCH_CUDA_ARCH_LIST"];
    assert_eq!(variables.map(|name| shown["environment"][name].clone()), ["8.0 9.0a", "8.0 9.0a", "8.0;9.0a+PTX"]);
    assert!(
        ["LD_LIBRARY_PATH", "LD_PRELOAD", "CUBINET_MEMORY"].iter().all(|name| shown["environment"][name].is_null())
    );
}

/// Runs the script as two users with environments of different names, and returns what it prints.
fn as_two_users(script: &str, environment: impl Fn(&Sandbox, &Path)) -> String {
    let (mut sandbox, mut printed) = (Sandbox::new(&[]), Vec::new());
    for (user, name) in [("ann", "env"), ("bob", "work/.venv")] {
        let folder = sandbox.beside(user);
        sandbox.write(&format!("../{user}/serve.py"), script);
        environment(&sandbox, &folder.join(name));
        sandbox.set("HOME", &folder);
        sandbox.set("XDG_CACHE_HOME", folder.join(".cache"));
        let ran = summary(&sandbox, &format!("--arch 90 -- ../{user}/{name}/bin/python ../{user}/serve.py"));
        assert!(ran["compiles"] == 2 && ran["hits"] == if user == "ann" { 0 } else { 2 }, "{ran:#}");
        assert_eq!(ran["architectures"], serde_json::json!(["sm_90"]));
        printed.push(sandbox.read("result"));
    }
    assert_eq!(printed[0], printed[1]);
    printed.remove(0)
}

#[test]
#[ignore = "needs tvm-ffi"]
fn tvm_ffi_hits_for_another_user() {
    let script = "import tvm_ffi.cpp\n\
        host = 'int twice(int x) { TVM_FFI_ICHECK(x > 0); return 2 * x; }'\n\
        kernel = '__global__ void fill(int* out) { *out = 1; }'\n\
        module = tvm_ffi.cpp.load_inline('demo', cpp_sources=host, cuda_sources=kernel, functions=[], extra_cflags=[])\n\
        open('result', 'w').write(str(module.kind))";
    let printed = as_two_users(script, |sandbox, folder| {
        let (uv, name) = (tool("uv", "uv"), folder.to_str().unwrap());
        sandbox.run(&uv, &["venv", "--python", which::which("python3").unwrap().to_str().unwrap(), name]).exits(0);
        let cache = format!("--cache-dir={}", home().join("uv").display());
        sandbox.run(&uv, &["pip", "install", &cache, "--python", name, "apache-tvm-ffi"]).exits(0);
    });
    assert_eq!(printed, "library");
}

#[test]
#[ignore = "needs torch"]
fn torchs_load_inline_hits_for_another_user() {
    let script = "import ctypes\nfrom torch.utils.cpp_extension import load_inline\n\
        host = '#include <c10/util/Exception.h>\\nextern \"C\" int twice(int x) { TORCH_CHECK(x > 0); return 2 * x; }'\n\
        kernel = '__global__ void fill(int* out) { *out = 1; }'\n\
        path = load_inline('demo', host, kernel, is_python_module=False, no_implicit_headers=True)\n\
        open('result', 'w').write(str(ctypes.CDLL(path).twice(21)))";
    let printed = as_two_users(script, |sandbox, folder| {
        std::fs::create_dir_all(folder.parent().unwrap()).unwrap();
        sandbox.run("cp", &["-as", TORCH.to_str().unwrap(), folder.to_str().unwrap()]).exits(0);
    });
    assert_eq!(printed, "42");
}

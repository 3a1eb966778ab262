//! Installing, listing and choosing toolkits.

use crate::faults::wait_until;
use crate::sandbox::{KERNEL, Sandbox, program, toolkit};
use serde_json::{Map, json};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A channel whose every download stops halfway: it hangs if `hangs`, and otherwise the connection is cut.
fn broken_channel(hangs: bool, was_asked: Arc<AtomicBool>) -> String {
    let names = "cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-cccl cuda-driver-dev cuda-cuobjdump cuda-nvdisasm cuda-version";
    let record = |name: &str| {
        (
            format!("{name}-12.9-0.conda"),
            json!({ "name": name, "version": "12.9", "build": "0", "build_number": 0, "depends": [], "size": 9999 }),
        )
    };
    let index = json!({ "info": { "subdir": "noarch" }, "packages.conda": names.split(' ').map(record).collect::<Map<_, _>>() }).to_string();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/channel", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut hanging = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let (status, length, body) = match head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("") {
                "/channel/noarch/repodata.json" => (200, index.len(), index.as_str()),
                path if path.ends_with(".conda") => (200, 9999, "PK\x03\x04"),
                _ => (404, 0, ""),
            };
            let _ =
                write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}");
            was_asked.fetch_or(length == 9999, Ordering::SeqCst);
            hanging.extend((hangs && length == 9999).then_some(stream));
        }
    });
    address
}

#[test]
fn an_interrupted_download_leaves_no_toolkit() {
    let mut sandbox = Sandbox::new(&[]);
    sandbox.set("CUBINET_HOME", sandbox.beside("home"));
    let was_asked = Arc::new(AtomicBool::new(false));
    sandbox.set("CUBINET_CONDA_CHANNEL", broken_channel(true, was_asked.clone()));
    let mut install = sandbox.command(program()).args(["toolkit", "install"]).spawn().unwrap();
    wait_until(|| was_asked.load(Ordering::SeqCst));
    install.kill().unwrap();
    install.wait().unwrap();
    assert!(!sandbox.ok("toolkit list").stdout.contains("installed"));

    sandbox.set("CUBINET_CONDA_CHANNEL", broken_channel(false, was_asked));
    sandbox.cubinet("toolkit install").exits(1).says("run the command again");
    let left: Vec<_> =
        std::fs::read_dir(sandbox.beside("home/toolkits")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, [".12.9.lock"]);
}

#[test]
fn an_installed_toolkit_is_a_classic_tree_and_is_listed() {
    let folder = toolkit("12.9");
    assert!(
        ["bin/nvcc", "include/cuda_runtime.h", "lib64/libcudart.so", "nvvm/bin/cicc"]
            .iter()
            .all(|file| folder.join(file).exists())
    );
    let listed = Sandbox::new(&[]).ok("toolkit list --json").json();
    assert!(listed.as_array().unwrap().contains(&json!({ "version": "12.9", "path": folder, "source": "installed" })));
}

#[test]
fn the_systems_toolkit_is_used_and_nothing_is_installed() {
    let mut sandbox =
        Sandbox::project("[toolchain]\ncuda = 'system'\n[lib.a]\nsources = 'a.cu'\narch = 80", &[("a.cu", KERNEL)]);
    sandbox.set("CUDACXX", toolkit("12.9").join("bin/nvcc"));
    sandbox.set("CUBINET_HOME", sandbox.beside("home"));
    sandbox.ok("build --offline").says("CUDA 12.9");
    assert!(!sandbox.beside("home/toolkits").exists());
    sandbox.cubinet("build --offline --cuda 12.4").exits(1).says("CUDA 12.4 is not installed");
}

#[test]
fn a_version_that_does_not_exist_lists_those_that_do() {
    Sandbox::new(&[]).cubinet("toolkit install 12.99").exits(2).says("there is no CUDA 12.99").says("12.9, 13.0");
}

#[test]
fn a_compiler_that_the_toolkit_refuses_is_refused_first() {
    let sandbox =
        Sandbox::project("[toolchain]\ncuda = '12.0'\nhost = 'gcc 14'\n[lib.a]\nsources = 'a.cu'", &[("a.cu", KERNEL)]);
    sandbox.cubinet("build").exits(2).says("CUDA 12.0 works with gcc 12 and older").says("cubinet.toml:5:8");
}

#[test]
fn an_old_glibc_gives_a_program_that_needs_nothing_newer() {
    let manifest =
        "[toolchain]\ncuda = '12.9'\nhost = 'gcc 12'\nglibc = '2.28'\n[bin.demo]\nsources = 'a.cu'\narch = 80";
    let sandbox =
        Sandbox::project(manifest, &[("a.cu", "#include <iostream>\nint main() { cudaFree(0); std::cout << 5; }")]);
    sandbox.ok("build");
    assert_eq!(sandbox.output_of("demo"), "5");
    let versions = sandbox.run("readelf", &["--version-info", "build/release/bin/demo"]).stdout;
    let minors = regex::Regex::new(r"GLIBC_2\.(\d+)")
        .unwrap()
        .captures_iter(&versions)
        .map(|found| found[1].parse::<u32>().unwrap())
        .max();
    assert!(minors.unwrap() <= 28 && !versions.contains("GLIBCXX"), "{versions}");
}

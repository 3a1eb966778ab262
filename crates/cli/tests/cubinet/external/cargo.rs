//! Cargo's build scripts.

use super::assert_all_hits;
use crate::sandbox::{KERNEL, Sandbox};

/// As the kernel builders do it.
const SCRIPT: &str = r#"fn main() {
    let [folder, arch] = ["OUT_DIR", "CUDA_COMPUTE_CAP"].map(|name| std::env::var(name).unwrap());
    println!("cargo:rerun-if-changed=k.cu");
    let args = [&format!("--gpu-architecture=sm_{arch}"), "--ptx", "--output-directory", &folder, "k.cu"];
    assert!(std::process::Command::new("nvcc").args(args).status().unwrap().success());
}"#;

#[test]
fn a_build_script_follows_the_architecture_and_hits_in_another_copy() {
    let mut sandbox = Sandbox::new(&[
        ("Cargo.toml", "[package]\nname = \"demo\"\nedition = \"2021\"\n"),
        ("build.rs", SCRIPT),
        ("k.cu", KERNEL),
        ("src/main.rs", r#"fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/k.ptx"))); }"#),
    ]);
    sandbox.set("CARGO_TARGET_DIR", "build");
    for arch in ["80", "90"] {
        sandbox.ok(&format!("exec --cuda 12.9 --arch {arch} -- cargo run -q")).says(&format!(".target sm_{arch}"));
    }
    assert_eq!(sandbox.summary("exec --cuda 12.9 --arch 90 -- cargo build")["compiles"], 0);
    sandbox.move_to_clone("second");
    assert_all_hits(&sandbox.summary("exec --cuda 12.9 --arch 90 -- cargo build"), 1);
}

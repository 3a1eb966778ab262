//! The shared cache and workers, against real servers that the tests start.

mod cache;
mod execution;
mod faults;
mod project_cache;
mod protocol;
mod servers;
mod settings;
mod simulation;
mod storage;
mod storage_faults;
mod storage_servers;

use crate::sandbox::Sandbox;

/// Outside the project, so that only the server is judged.
const DOCTOR: &str = "-C .. doctor --cuda none";

/// With none of the user's credentials, and no question to a cloud's metadata service.
fn storing_in(address: &str, mut sandbox: Sandbox) -> Sandbox {
    sandbox.set("CUBINET_REMOTE_CACHE", address);
    sandbox.set("CUBINET_REMOTE_WRITE", "1");
    sandbox.set("CUBINET_REMOTE_TIMEOUT", "30");
    sandbox.set("CUBINET_REMOTE_METADATA", "0");
    sandbox.set("AWS_EC2_METADATA_DISABLED", "true");
    sandbox.set("AWS_CONFIG_FILE", sandbox.beside("aws-config"));
    sandbox.set("AWS_SHARED_CREDENTIALS_FILE", sandbox.beside("aws-credentials"));
    sandbox
}

/// Six C files, whose program prints 15.
fn c_project() -> Sandbox {
    let main = "#include <stdio.h>\nint f1(void), f2(void), f3(void), f4(void), f5(void);\n\
        int main(void) { printf(\"%d\", f1() + f2() + f3() + f4() + f5()); }\n";
    let mut sandbox = Sandbox::project("[bin.demo]\nsources = '*.c'", &[("main.c", main)]);
    sandbox.set("CUBINET_REMOTE_WRITE", "1");
    (1..=5).for_each(|n| sandbox.write(&format!("f{n}.c"), &format!("int f{n}(void) {{ return {n}; }}\n")));
    sandbox
}

/// Goes on in another folder with an empty local cache, once the server has all results.
fn change_machine(sandbox: &mut Sandbox, name: &str) {
    if sandbox.env.contains_key("CUBINET_REMOTE_CACHE") {
        sandbox.ok("cache upload");
    }
    sandbox.move_to_clone(name);
    sandbox.set("CUBINET_CACHE_DIR", sandbox.beside(&format!("cache of {name}")));
}

/// Builds [`c_project`], and returns the warnings.
#[track_caller]
fn build_c(sandbox: &Sandbox) -> Vec<String> {
    let stderr = sandbox.ok("build").stderr;
    assert_eq!(sandbox.output_of("demo"), "15");
    stderr.lines().filter(|line| line.starts_with("warning")).map(str::to_owned).collect()
}

#[track_caller]
fn build_c_with_one_warning(sandbox: &Sandbox, words: &str) {
    let warnings = build_c(sandbox);
    assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?}");
}

//! Builds the libraries that are preloaded into compilers, here and on workers; the crate embeds them.

use std::path::PathBuf;

const TRACER: [&str; 6] = [
    "preload/log.c",
    "preload/files.c",
    "preload/variables.c",
    "preload/children.c",
    "preload/full_disk.c",
    "preload/terminal.c",
];

const CHECKPOINT: [&str; 9] = [
    "-DCHECKPOINT",
    "preload/huge_pages.c",
    "preload/checkpoint/arguments.c",
    "preload/checkpoint/parser.c",
    "preload/checkpoint/rename.c",
    "preload/checkpoint/request.c",
    "preload/checkpoint/server.c",
    "preload/checkpoint/stream.c",
    "preload/checkpoint/whole.c",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=preload");
    build("preload.so", &["preload/huge_pages.c"])?;
    build("checkpoint.so", &CHECKPOINT)?;
    build("reroot.so", &["-DREROOT", "preload/reroot.c"])
}

fn build(name: &str, sources: &[&str]) -> Result<(), Box<dyn std::error::Error>> {
    let library = PathBuf::from(std::env::var("OUT_DIR")?).join(name);
    let mut compiler = cc::Build::new().opt_level(2).debug(false).try_get_compiler()?.to_command();
    compiler.args(["-shared", "-s", "-U_FORTIFY_SOURCE"]).args(TRACER).args(sources).arg("-ldl").arg("-o").arg(library);
    if compiler.status()?.success() { Ok(()) } else { Err("cannot build the preloaded library".into()) }
}

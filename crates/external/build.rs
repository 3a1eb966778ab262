//! Builds the library that is preloaded into build tools; the crate embeds it.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=preload");
    let library = PathBuf::from(std::env::var("OUT_DIR")?).join("intercept.so");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).try_get_compiler()?.to_command();
    compiler.args(["-shared", "-s", "preload/intercept.c", "-ldl", "-o"]).arg(library);
    if compiler.status()?.success() { Ok(()) } else { Err("cannot build the preloaded library".into()) }
}

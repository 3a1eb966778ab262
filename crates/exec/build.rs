//! Builds the library that is preloaded into compilers; the crate embeds it.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sources = ["preload/trace.c", "preload/huge_pages.c"];
    let library = PathBuf::from(std::env::var("OUT_DIR")?).join("preload.so");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).try_get_compiler()?.to_command();
    compiler.args(["-shared", "-s", "-U_FORTIFY_SOURCE"]).args(sources).arg("-ldl").arg("-o").arg(library);
    println!("cargo::rerun-if-changed=preload");
    if compiler.status()?.success() { Ok(()) } else { Err("cannot build the preloaded library".into()) }
}

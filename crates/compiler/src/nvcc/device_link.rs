//! Decides in which other folders the result of `nvcc -dlink` holds.

use super::options::Role;
use crate::context::Context;
use crate::search::found_in_output;
use crate::{keys, portable, soundness, tools};
use cubinet_base::{Digest, paths};
use cubinet_engine::{Inputs, Trace};
use std::io;
use std::path::PathBuf;

pub fn key(context: &Context) -> Digest {
    let Context { compile, request, roots, .. } = context;
    let mut key = keys::start("device link");
    key.list(portable(&compile.command().words(), roots)).field(roots.hide_path(&paths::text(&compile.cwd)));
    key.list(request.option_files.iter().map(|file| roots.hide(&file.text))).finish()
}

/// The roots that the result would differ without.
pub fn pinned_roots(context: &Context, trace: &Trace, inputs: &Inputs, outputs: &[PathBuf]) -> io::Result<Vec<String>> {
    let (folders, mut pinned): (Vec<&str>, Vec<&str>) = (context.roots.folders().collect(), Vec::new());
    // It was given a source or PTX, and anything may have been computed from their paths.
    if trace.processes.iter().any(|process| tools::is_among(process, &["cicc", "ptxas"])) {
        pinned.extend(&folders);
    }
    for output in outputs.iter().filter(|output| output.exists()) {
        pinned.extend(found_in_output(output, &folders)?);
    }
    // A thin archive or a file of nvlink's options.
    pinned.extend(soundness::named_in_inputs(context, inputs)?);
    // nvlink may write its options into the code, and no search finds them once that is compressed.
    let images = cubinet_inspect::device_code(&outputs[0]);
    if !images.is_ok_and(|images| images.iter().all(|image| image.size == image.unpacked_size)) {
        let linkers = trace.processes.iter().filter(|process| tools::is_among(process, &["nvlink"]));
        let options: Vec<&String> =
            linkers.flat_map(|linker| &linker.args).filter(|arg| arg.starts_with('-')).collect();
        let compiles = options.iter().any(|arg| matches!(Role::of(arg), Role::DeviceLto | Role::Lto));
        pinned.extend(folders.iter().filter(|root| compiles || options.iter().any(|arg| arg.contains(**root))));
    }
    Ok(pinned.into_iter().map(str::to_owned).collect())
}

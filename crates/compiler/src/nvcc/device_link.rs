//! Decides in which other folders the result of `nvcc -dlink` holds.

use super::options::Role;
use crate::context::Context;
use crate::search::{found_in_output, found_in_text};
use crate::{keys, portable, tools};
use cubinet_base::{Digest, paths};
use cubinet_engine::{Inputs, Roots, Trace};
use std::io;
use std::path::{Path, PathBuf};

pub fn key(context: &Context) -> Digest {
    let Context { compile, request, roots, .. } = context;
    let mut key = keys::start("device link");
    key.list(portable(&compile.command().words(), roots)).field(roots.hide_path(&paths::text(&compile.cwd)));
    key.list(request.option_files.iter().map(|file| roots.hide(&file.text))).finish()
}

/// The roots that the result would differ without.
pub fn pinned_roots(roots: &Roots, trace: &Trace, inputs: &Inputs, outputs: &[PathBuf]) -> io::Result<Vec<String>> {
    let (folders, mut pinned) = (roots.folders().collect::<Vec<_>>(), Vec::new());
    for output in outputs.iter().filter(|output| output.exists()) {
        pinned.extend(found_in_output(output, &folders)?);
    }
    // A thin archive keeps pointing at this checkout from a copy of it.
    for (archive, _) in inputs.files().filter(|(path, _)| path.ends_with(".a")) {
        pinned.extend(found_in_text(Path::new(archive), &folders)?);
    }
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

//! Where a compiler keeps its temporary files.

use crate::Role;
use cubinet_base::{paths, temporary};
use cubinet_engine::Engine;
use cubinet_store::Scratch;
use std::io;

/// In the cache, with two exceptions. `fatbinary` splits a path at its commas. And in a run with device LTO among its `args`,
/// the nvlink of CUDA 11.8 fails if `TMPDIR` has more than about 50 characters.
pub fn scratch_for(engine: &Engine, args: &[String]) -> io::Result<Scratch> {
    if paths::text(engine.store.folder()).contains(',') || args.iter().any(|arg| Role::of(arg) == Role::DeviceLto) {
        return temporary::folder().map_err(|error| io::Error::other(error.message));
    }
    engine.store.scratch()
}

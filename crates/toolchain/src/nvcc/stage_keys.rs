//! The keys of a stage.
//!
//! The exact key covers the tool, its arguments and the bytes that it reads. The loose key leaves out what only
//! messages depend on: lines, columns, white space and the roots' paths.

use super::bitcode;
use super::stage::{Kind, Stage};
use crate::keys;
use crate::launch::Context;
use crate::scan::{Mode, Scan};
use cubinet_base::{Digest, paths};
use cubinet_exec::Roots;
use std::fs::{self, File};
use std::io;
use std::path::Path;

/// A file that one stage wrote and another reads.
#[derive(Clone, Copy, Debug)]
pub struct Intermediate {
    pub exact: Digest,
    /// `None` if positions can reach the program.
    pub loose: Option<Digest>,
    pub bytes: u64,
}

impl From<&Scan> for Intermediate {
    fn from(scan: &Scan) -> Self {
        Self { exact: scan.exact, loose: (!scan.sees_positions).then_some(scan.tokens), bytes: scan.bytes }
    }
}

impl Intermediate {
    pub fn read(path: &Path, roots: &Roots) -> io::Result<Self> {
        let name = paths::name(path);
        if name.ends_with(".cudafe1.cpp") || name.ends_with(".stub.c") {
            return Ok(Self::from(&Scan::of(File::open(path)?, Mode::Generated, &Roots::default())?));
        }
        let (exact, bytes) = (Digest::of_file(path)?, fs::metadata(path)?.len());
        let loose = if name.ends_with(".bc") {
            bitcode::digest_without_positions(&fs::read(path)?, roots)
        } else {
            Some(exact)
        };
        Ok(Self { exact, loose, bytes })
    }
}

pub fn exact(
    context: &Context,
    stage: &Stage,
    tool: Digest,
    inputs: &[Intermediate],
    has_device_positions: bool,
) -> Digest {
    let is_portable = stage.kind.is_past_positions() && !has_device_positions;
    let none = Roots::default();
    let mut key = keys::start("stage, exact", if is_portable { context.roots } else { &none }, &stage.args);
    key.field(stage.kind.name())
        .field(tool)
        .list(&stage.args)
        .list(&stage.writes)
        .list(inputs.iter().map(|input| input.exact));
    key.list((!is_portable).then(|| paths::text(&context.compile.cwd))).finish()
}

pub fn loose(context: &Context, stage: &Stage, tool: Digest, inputs: &[Intermediate]) -> Option<Digest> {
    let (roots, inputs) = (context.roots, inputs.iter().map(|input| input.loose).collect::<Option<Vec<_>>>()?);
    let mut key = keys::start("stage, loose", roots, &stage.args);
    key.field(stage.kind.name()).field(tool).list(keys::portable(&stage.args, roots)).list(&stage.writes).list(inputs);
    // Only the host's tools look for files by relative paths.
    let cwd =
        matches!(stage.kind, Kind::Host | Kind::Assemble).then(|| roots.hide_path(&paths::text(&context.compile.cwd)));
    (!stage.kind.is_past_positions()).then(|| key.list(cwd).finish())
}

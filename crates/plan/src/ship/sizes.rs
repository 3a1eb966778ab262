//! How large a package is, and how much of it each GPU architecture takes.

use super::{Format, Shipment};
use cubinet_base::{Diagnostic, IoContext, Result, paths, size};
use cubinet_inspect::{CodeSize, device_code, size_by_architecture};
use cubinet_manifest::At;
use cubinet_package::{Binary, Files};
use std::path::{Path, PathBuf};

const SHRINKING: &str = "list fewer in `arch`, or compress the code with `cuda-flags = [\"-Xfatbin=-compress-all\"]`, \
    or from CUDA 12.8 on `[\"--compress-mode=size\"]`";

/// With less, a link that overflows has another cause.
const MUCH_GPU_CODE: u64 = 128 << 20;

#[derive(Clone, Debug)]
pub struct Packed {
    pub format: Format,
    pub path: PathBuf,
    pub size: u64,
    /// As it lies in the files, before the package compresses them.
    pub code: Vec<CodeSize>,
}

fn code_in<'p>(files: impl Iterator<Item = &'p Path>) -> Vec<CodeSize> {
    let mut images: Vec<_> = files.flat_map(|file| device_code(file).unwrap_or_default()).collect();
    // Code counts for its architecture whether or not it has been linked.
    for image in &mut images {
        image.is_relocatable = false;
    }
    size_by_architecture(&images)
}

fn table(code: &[CodeSize]) -> String {
    code.iter().map(|code| format!("\n  {:<12} {:>10}", code.label(), size::show(code.size))).collect()
}

/// The GPU code in a package's files.
pub fn code_of(files: &Files, binaries: &[Binary]) -> Vec<CodeSize> {
    let may_have_code = |place: &str| {
        place.ends_with(".a") || place.ends_with(".whl") || binaries.iter().any(|binary| binary.place == place)
    };
    code_in(files.iter().filter(|(place, _)| may_have_code(place)).filter_map(|(_, entry)| entry.path()))
}

impl Packed {
    pub(super) fn of(format: Format, path: PathBuf, code: Vec<CodeSize>) -> Result<Self> {
        Ok(Self { format, size: path.metadata().cannot("read", &path)?.len(), path, code })
    }

    /// The command line's limit replaces the manifest's.
    pub(super) fn within(self, shipment: &Shipment, limit: Option<&At<u64>>) -> Result<Self> {
        let (given, limit) = (shipment.order.size_limit, limit.filter(|_| shipment.order.size_limit.is_none()));
        let Some(most) = given.or(limit.map(|limit| limit.value)).filter(|most| self.size > *most) else {
            return Ok(self);
        };
        let (name, sizes) = (paths::name(&self.path), [self.size, self.size - most, most].map(size::show));
        let mut message = format!("{name} is {}, which is {} over the limit of {}", sizes[0], sizes[1], sizes[2]);
        if !self.code.is_empty() {
            message += &format!("; its GPU code, unpacked:{}", table(&self.code));
        }
        let general = "raise the limit, or leave files out";
        Err(Diagnostic::failure(message).at(limit.map(|limit| &limit.place)).help(if self.code.is_empty() {
            general
        } else {
            SHRINKING
        }))
    }
}

/// The cause of a failed link, if the linker said that addresses lie too far apart and `inputs` have GPU code.
pub fn explain_overflow(linker_said: &[u8], inputs: &[String]) -> Option<Diagnostic> {
    let said = String::from_utf8_lossy(linker_said);
    ["relocation truncated to fit", "offset overflow", "out of range", "relocation overflow"]
        .iter()
        .find(|sign| said.contains(*sign))?;
    let code = code_in(
        inputs
            .iter()
            .map(Path::new)
            .filter(|input| input.extension().is_some_and(|ending| ending == "o" || ending == "a")),
    );
    let total = code.iter().map(|code| code.size).reduce(|a, b| a + b)?;
    let message =
        format!("host code reaches only 2 GiB, and GPU code takes {} of that:{}", size::show(total), table(&code));
    let help = match total >= MUCH_GPU_CODE {
        true => format!("move kernels to a second shared library, {SHRINKING}"),
        false => "the rest is the host's own data: allocate it at run time, or add `-mcmodel=medium` to `host-flags`"
            .to_owned(),
    };
    Some(Diagnostic::failure(message).help(help))
}

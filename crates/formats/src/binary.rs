//! The programs and shared libraries in a package.

use crate::Loading;
use cubinet_base::{Diagnostic, Result, paths};
use cubinet_inspect::Host;
use std::io::Read;
use std::path::{Path, PathBuf};

/// How a package is installed, which decides where its binaries find their libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Wheel,
    Conda,
    Deb,
    Tarball,
}

/// A library that the package needs and does not hold.
#[derive(Clone, Debug)]
pub struct Outside {
    pub soname: String,
    /// The copy that the build used.
    pub file: Option<PathBuf>,
}

/// A program or shared library in the package.
#[derive(Clone, Debug)]
pub struct Binary {
    pub place: String,
    /// As it was before it was relocated.
    pub host: Host,
    pub loading: Loading,
    /// The places of the libraries that it needs in the package.
    pub inside: Vec<String>,
    pub outside: Vec<Outside>,
    /// The file of its debug symbols, and that file's place below a debugger's folder.
    pub debug: Option<(PathBuf, String)>,
}

impl Binary {
    /// With its libraries still to be sorted into `inside` and `outside`.
    pub(crate) fn read(place: String, path: &Path) -> Result<Self> {
        let (host, loading) = (Host::read(path)?, Loading::read(path)?);
        Ok(Self { place, host, loading, inside: Vec::new(), outside: Vec::new(), debug: None })
    }
}

/// Whether it is a program or a shared library. Cubins and objects are ELF files too.
pub(crate) fn is_binary(path: &Path) -> bool {
    let mut start = [0; 20];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(start, [0x7f, b'E', b'L', b'F', 2, 1, .., 2 | 3, 0, machine, 0] if u16::from(machine) != object::elf::EM_CUDA.0)
}

pub(crate) fn folder_of(place: &str) -> &str {
    place.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The run path by which a binary in the folder `from` finds libraries in `to`.
pub fn run_path_between(from: &Path, to: &Path) -> String {
    paths::text(Path::new("$ORIGIN").join(paths::relative(from, to))).trim_end_matches('/').to_owned()
}

/// The CPU that all of them are for.
pub fn cpu_of(binaries: &[Binary]) -> Result<Option<&str>> {
    let Some(first) = binaries.first() else { return Ok(None) };
    let Some(other) = binaries.iter().find(|other| other.host.cpu != first.host.cpu) else {
        return Ok(Some(&first.host.cpu));
    };
    let message = format!("{} is for {}, and {} for {}", first.place, first.host.cpu, other.place, other.host.cpu);
    Err(Diagnostic::usage(message).help("a package is for one CPU; leave the other's file out"))
}

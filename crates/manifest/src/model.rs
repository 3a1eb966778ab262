//! A manifest with its ladders, `when` blocks and repeats resolved.

use crate::At;
use cubinet_base::arch::ArchRequest;
use cubinet_base::{Digest, Place, Result, Version, VersionRange};
use std::str::FromStr;

pub type Texts = Vec<At<String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Component {
    /// Programs and shared libraries.
    Runtime,
    /// Headers, archives, and files for CMake and pkg-config.
    Dev,
    /// Extensions, with their Python files.
    Python,
}

impl Component {
    pub const ALL: [Self; 3] = [Self::Runtime, Self::Dev, Self::Python];
    pub const NAMES: [&str; 3] = ["runtime", "dev", "python"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Project {
    pub name: String,
    pub name_place: Place,
    pub version: Option<At<ProjectVersion>>,
    pub description: Option<String>,
    pub license: Option<At<String>>,
    pub homepage: Option<String>,
    pub maintainer: Option<At<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProjectVersion {
    Given(String),
    FromGit,
    /// A path from the manifest's folder.
    FromFile(String),
}

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum CudaChoice {
    None,
    System,
    #[strum(transparent)]
    Range(VersionRange),
}

impl FromStr for CudaChoice {
    type Err = cubinet_base::Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        let with_help = |error: Self::Err| error.help("write \"12.9\", \">=12.4,<14\", \"system\" or \"none\"");
        match text {
            "none" => Ok(Self::None),
            "system" => Ok(Self::System),
            _ => text.parse().map(Self::Range).map_err(with_help),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Toolchain {
    pub cuda: Option<At<CudaChoice>>,
    pub cuda_source: Option<String>,
    pub cuda_optional: bool,
    pub host: Option<At<String>>,
    pub glibc: Option<At<Version>>,
    pub python: Option<At<String>>,
    pub sysroot: Option<At<String>>,
    pub target_cuda: Option<At<String>>,
    pub runner: Texts,
    pub msvc_runtime: Option<Linkage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Linkage {
    Static,
    Shared,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitSource {
    pub url: String,
    pub revision: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Archive {
    pub url: String,
    pub sha256: Digest,
}

#[derive(Clone, Debug, Default)]
pub struct Dependency {
    pub name: At<String>,
    /// False if its `only` does not hold.
    pub is_wanted: bool,
    pub version: Option<VersionRange>,
    pub optional: bool,
    pub system: bool,
    pub home: Option<String>,
    pub components: Vec<String>,
    pub link: Option<Linkage>,
    pub whole_archive: bool,
    pub conda: Option<String>,
    pub cmake: Option<String>,
    pub targets: Vec<String>,
    pub pkg_config: Option<String>,
    /// The Python module whose headers it is.
    pub python: Option<String>,
    pub path: Option<At<String>>,
    pub git: Option<At<GitSource>>,
    pub archive: Option<At<Archive>>,
    pub patches: Texts,
    /// Folders among its sources. With any, it is header-only.
    pub include: Texts,
    pub options: Vec<(String, String)>,
    pub uses: Texts,
}

impl Dependency {
    /// As if the manifest gave its name alone.
    pub fn named(name: At<String>) -> Self {
        Self { name, is_wanted: true, ..Self::default() }
    }

    /// Whether its sources are downloaded, so that `path` is a folder among them.
    pub fn is_fetched(&self) -> bool {
        self.git.is_some() || self.archive.is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Generator {
    pub name: At<String>,
    /// `None` if its `only` does not hold.
    pub work: Option<Generation>,
    /// Whether a source package holds its results.
    pub ships_outputs: bool,
    /// Those of `pass-env`.
    pub variables: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Tool {
    Git(GitSource),
    /// Packages on conda-forge.
    Conda(Vec<String>),
}

#[derive(Clone, Debug)]
pub enum Generation {
    GitVersion(At<String>),
    Command { run: Texts, inputs: Texts, outputs: Texts, tool: Option<At<Tool>> },
}

impl Generation {
    /// Whether its command has a placeholder `{owner.PROGRAM}`.
    pub fn runs_program_of(&self, owner: &str) -> bool {
        let start = format!("{{{owner}.");
        matches!(self, Self::Command { run, .. } if run.iter().any(|word| word.value.contains(&start)))
    }
}

/// What can differ from one file of a target to the next.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub defines: Texts,
    pub include: Texts,
    pub cuda: Texts,
    pub cxx: Texts,
    pub c: Texts,
    pub host: Texts,
    pub std: Option<At<u32>>,
    pub c_std: Option<At<u32>>,
    /// Whether C++ files are compiled as CUDA.
    pub as_cuda: Option<At<bool>>,
}

impl Flags {
    pub fn add(&mut self, more: Self) {
        self.defines.extend(more.defines);
        self.include.extend(more.include);
        self.cuda.extend(more.cuda);
        self.cxx.extend(more.cxx);
        self.c.extend(more.c);
        self.host.extend(more.host);
        replace(&mut self.std, more.std);
        replace(&mut self.c_std, more.c_std);
        replace(&mut self.as_cuda, more.as_cuda);
    }
}

pub(crate) fn replace<T>(old: &mut Option<T>, new: Option<T>) {
    *old = new.or(old.take());
}

/// What no kernel of a target may pass.
#[derive(Clone, Debug, Default)]
pub struct KernelLimits {
    pub registers: Option<At<u32>>,
    pub stack: Option<At<u32>>,
    pub no_spills: Option<At<bool>>,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub flags: Flags,
    pub arch: Vec<At<ArchRequest>>,
    pub rdc: Option<At<bool>>,
    pub device_lto: Option<At<bool>>,
    pub limits: KernelLimits,
    pub cuda_link: Option<At<Linkage>>,
    pub link_flags: Texts,
    pub hide_static: Option<At<bool>>,
    pub uses: Texts,
    pub sources: Texts,
    pub public_include: Texts,
    pub public_defines: Texts,
    pub public_uses: Texts,
    /// The flags of each language, and `public-std`.
    pub public_flags: Flags,
    pub public_link_flags: Texts,
}

/// Whether a switch that is off by default is on.
pub fn is_on(switch: &Option<At<bool>>) -> bool {
    switch.as_ref().is_some_and(|switch| switch.value)
}

#[derive(Clone, Debug)]
pub struct Target {
    pub name: At<String>,
    pub kind: TargetKind,
    pub settings: Settings,
    /// Patterns, each list with the flags that its matches get on top of the target's.
    pub files: Vec<(Texts, Flags)>,
    pub install: bool,
}

impl Target {
    /// The table that it stands in.
    pub fn section(&self) -> &'static str {
        match &self.kind {
            TargetKind::Library(_) => "lib",
            TargetKind::Program => "bin",
            TargetKind::Test(test) if test.is_benchmark => "bench",
            TargetKind::Test(_) => "test",
            TargetKind::Extension(_) => "extension",
            TargetKind::Kernel(_) => "kernel",
        }
    }

    /// Its settings as a test or a benchmark, if it is one.
    pub fn as_test(&self) -> Option<&Test> {
        if let TargetKind::Test(test) = &self.kind { Some(test) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum TargetKind {
    Library(Library),
    Program,
    Test(Test),
    Extension(At<Binding>),
    Kernel(At<KernelKind>),
}

/// The form in which device code is written to a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum KernelKind {
    Ptx,
    Cubin,
    #[default]
    Fatbin,
    OptixIr,
}

impl KernelKind {
    /// The one that nvcc gives such a file.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Ptx => "ptx",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
            Self::OptixIr => "optixir",
        }
    }

    pub fn has_machine_code(self) -> bool {
        matches!(self, Self::Cubin | Self::Fatbin)
    }
}

#[derive(Clone, Debug)]
pub struct Library {
    pub kinds: Vec<Linkage>,
    pub version: Option<String>,
    pub soversion: Option<String>,
    pub device_link: bool,
    pub whole_archive: bool,
}

/// Its name is also that of its package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Framework {
    Gtest,
    Catch2,
}

#[derive(Clone, Debug)]
pub struct Test {
    pub is_benchmark: bool,
    pub framework: Option<At<Framework>>,
    pub run: Texts,
    pub args: Texts,
    pub env: Vec<(String, String)>,
    pub gpus: Option<usize>,
    pub timeout_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Binding {
    Pybind11,
    Nanobind,
    Torch,
    TorchStable,
    TvmFfi,
    Cython,
    C,
}

//! A target, with its sources found and its names resolved.

use crate::{ProjectId, Use};
use cubinet_base::Result;
use cubinet_base::arch::Code;
use cubinet_manifest::{At, Flags, Target, TargetKind, Texts, is_on};

pub struct Unit {
    pub target: Target,
    pub project: ProjectId,
    pub sources: Texts,
    pub private: Vec<Use>,
    pub public: Vec<Use>,
    /// Empty in a build without CUDA.
    pub codes: Vec<Code>,
}

impl Unit {
    /// The target's own, then those of its `files` blocks.
    pub fn private_flag_lists(&self) -> impl Iterator<Item = &Flags> {
        [&self.target.settings.flags].into_iter().chain(self.target.files.iter().map(|(_, flags)| flags))
    }

    /// The private ones, then the public ones.
    pub fn flag_lists(&self) -> impl Iterator<Item = &Flags> {
        self.private_flag_lists().chain([&self.target.settings.public_flags])
    }

    pub fn name(&self) -> &str {
        &self.target.name.value
    }

    /// The table that it stands in.
    pub fn section(&self) -> &'static str {
        self.target.section()
    }

    /// Whether it is a test or a benchmark, which is built only when it is asked for and is in no package.
    pub fn is_test(&self) -> bool {
        self.target.as_test().is_some()
    }

    pub fn full_name(&self) -> String {
        format!("{}.{}", self.section(), self.name())
    }

    /// Whether it is linked to be loaded into other programs.
    pub fn is_loaded(&self) -> bool {
        matches!(self.target.kind, TargetKind::Library(_) | TargetKind::Extension(_))
    }

    pub fn is_whole_archive(&self) -> bool {
        matches!(&self.target.kind, TargetKind::Library(library) if library.whole_archive)
    }

    /// The oldest C++ standard that a library's users may compile with, if it names one. One in C has no say.
    pub fn public_std(&self) -> Option<u32> {
        let settings = &self.target.settings;
        let is_c = !self.sources.is_empty()
            && self
                .sources
                .iter()
                .all(|source| matches!(Language::of(source), Ok(Some(Language::C | Language::Assembly))));
        let own = if is_c { None } else { settings.flags.std.as_ref() };
        settings.public_flags.std.as_ref().or(own).map(|std| std.value)
    }

    pub fn has_cuda_sources(&self) -> bool {
        let takes_cxx = self.flag_lists().any(|flags| is_on(&flags.as_cuda));
        let is_cxx = |source| matches!(Language::of(source), Ok(Some(Language::Cxx)));
        self.sources.iter().any(|source| source.value.ends_with(".cu") || takes_cxx && is_cxx(source))
    }

    pub fn uses(&self) -> impl DoubleEndedIterator<Item = &Use> {
        self.private.iter().chain(&self.public)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Cuda,
    Cxx,
    C,
    Assembly,
    Cython,
}

impl Language {
    /// `None` for a header.
    pub fn of(source: &At<String>) -> Result<Option<Self>> {
        Ok(Some(match source.value.rsplit('.').next().unwrap_or_default() {
            "cu" => Self::Cuda,
            "cpp" | "cc" | "cxx" | "c++" | "C" => Self::Cxx,
            "c" => Self::C,
            "s" | "S" => Self::Assembly,
            "pyx" => Self::Cython,
            "h" | "hh" | "hpp" | "hxx" | "cuh" | "inl" | "inc" | "ipp" | "tpp" | "pxd" | "pxi" => return Ok(None),
            _ => {
                let error = source.error(format!("`{}` is in no language that can be compiled", source.value));
                let help =
                    "sources end in .cu, .cpp, .cc, .cxx, .c, .s, .S or .pyx; take others out with a leading `!`";
                return Err(error.help(help));
            }
        }))
    }
}

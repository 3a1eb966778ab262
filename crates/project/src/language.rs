//! The language of a source, by its ending.

use cubinet_base::Result;
use cubinet_manifest::At;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Cuda,
    Cxx,
    C,
    Cython,
}

impl Language {
    /// `None` for a header.
    pub fn of(source: &At<String>) -> Result<Option<Self>> {
        Ok(Some(match source.value.rsplit('.').next().unwrap_or_default() {
            "cu" => Self::Cuda,
            "cpp" | "cc" | "cxx" | "c++" | "C" => Self::Cxx,
            "c" => Self::C,
            "pyx" => Self::Cython,
            "h" | "hh" | "hpp" | "hxx" | "cuh" | "inl" | "inc" | "ipp" | "tpp" | "pxd" | "pxi" => return Ok(None),
            _ => {
                let error = source.error(format!("`{}` is in no language that can be compiled", source.value));
                return Err(
                    error.help("sources end in .cu, .cpp, .cc, .cxx, .c or .pyx; take others out with a leading `!`")
                );
            }
        }))
    }
}

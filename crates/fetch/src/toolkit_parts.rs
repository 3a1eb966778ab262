//! The libraries of a toolkit, and their names in each registry.

use cubinet_base::Version;

/// A library of the toolkit that is fetched only for projects that use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ToolkitPart {
    /// Also the extra of PyPI's `cuda-toolkit`.
    pub name: &'static str,
    pub(crate) conda: Option<&'static str>,
    pub(crate) debian: &'static str,
    has_static: bool,
}

/// A part, and whether its static libraries are wanted too.
pub type WantedPart = (ToolkitPart, bool);

impl ToolkitPart {
    /// Static libraries need it. Before CUDA 13 it comes with the runtime.
    const CULIBOS: Self = Self { name: "culibos", conda: None, debian: "", has_static: false };

    /// The header `cuda_profiler_api.h`. Before CUDA 12 it comes with the runtime.
    pub const PROFILER: Self = Self::new("profiler", "cuda-profiler-api", "", false);

    pub const ALL: [Self; 15] = [
        Self::new("cublas", "libcublas", "libcublas11 libcublaslt11", true),
        Self::new("cufft", "libcufft", "libcufft10 libcufftw10", true),
        Self::new("cufile", "libcufile", "", true),
        Self::CULIBOS,
        Self::new("cupti", "cuda-cupti", "libcupti-dev libcupti11.8", true),
        Self::new("curand", "libcurand", "libcurand10", true),
        Self::new("cusolver", "libcusolver", "libcusolver11 libcublas11 libcublaslt11 libcusparse11", true),
        Self::new("cusparse", "libcusparse", "libcusparse11", true),
        Self::new(
            "npp",
            "libnpp",
            "libnppc11 libnppial11 libnppicc11 libnppidei11 libnppif11 libnppig11 libnppim11 libnppist11 libnppisu11 libnppitc11 libnpps11",
            true,
        ),
        Self::new("nvjitlink", "libnvjitlink", "", true),
        Self::new("nvjpeg", "libnvjpeg", "libnvjpeg11", true),
        Self::new("nvml", "cuda-nvml", "libnvidia-ml-dev", false),
        Self::new("nvrtc", "cuda-nvrtc", "libnvrtc11.2 libnvrtc-builtins11.8", true),
        Self::new("nvtx", "cuda-nvtx", "libnvtoolsext1", false),
        Self::PROFILER,
    ];

    const fn new(name: &'static str, conda: &'static str, debian: &'static str, has_static: bool) -> Self {
        Self { name, conda: Some(conda), debian, has_static }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.name == name)
    }
}

/// Sorted, each once, and with what they need of each other.
pub(crate) fn completed(parts: &[WantedPart], release: &Version) -> Vec<WantedPart> {
    let mut parts: Vec<WantedPart> =
        parts.iter().map(|(part, is_static)| (*part, *is_static && part.has_static)).collect();
    for (_, is_static) in parts.clone().into_iter().filter(|(part, _)| part.name == "cusolver") {
        parts.extend(["cublas", "cusparse"].into_iter().filter_map(ToolkitPart::named).map(|part| (part, is_static)));
    }
    if parts.iter().any(|(_, is_static)| *is_static) {
        parts.push((ToolkitPart::CULIBOS, false));
    }
    parts.retain(|(part, _)| *part != ToolkitPart::CULIBOS || release.major() >= 13);
    parts.retain(|(part, _)| *part != ToolkitPart::PROFILER || release.major() >= 12);
    parts.sort_by_key(|(part, is_static)| (*part, !is_static));
    parts.dedup_by_key(|(part, _)| *part);
    parts
}

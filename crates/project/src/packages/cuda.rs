//! The toolkit's own libraries, which `uses` names as `cuda.NAME`.

use cubinet_base::{Diagnostic, Result, paths};
use cubinet_manifest::Linkage;
use cubinet_toolchain::cross::windows::CUDA_LIBRARIES;
use cubinet_toolchain::{Cuda, libraries};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct CudaLibrary {
    pub name: &'static str,
    /// The part of the toolkit that holds it, if it is installed apart.
    pub part: &'static str,
    /// Libraries' names, with spaces between. Only the first must be there, as toolkits differ in the rest.
    shared: &'static str,
    /// Empty if there is no static kind.
    archives: &'static str,
}

const fn library(name: &'static str, part: &'static str, shared: &'static str, archives: &'static str) -> CudaLibrary {
    CudaLibrary { name, part, shared, archives }
}

static LIBRARIES: [CudaLibrary; 20] = [
    library("cudart", "", "cudart", "cudart"),
    library("cudadevrt", "", "", "cudadevrt"),
    library("driver", "", "cuda", ""),
    library("cccl", "", "", ""),
    library("cublas", "cublas", "cublas cublasLt", "cublas cublasLt culibos"),
    library("cublaslt", "cublas", "cublasLt", "cublasLt culibos"),
    library("cufft", "cufft", "cufft", "cufft culibos"),
    library("cufile", "cufile", "cufile", "cufile culibos"),
    library("culibos", "culibos", "", "culibos"),
    library("cupti", "cupti", "cupti", "cupti"),
    library("curand", "curand", "curand", "curand culibos"),
    library(
        "cusolver",
        "cusolver",
        "cusolver cublas cusparse",
        "cusolver cusolver_lapack cusolver_metis metis cublas cublasLt cusparse culibos",
    ),
    library("cusparse", "cusparse", "cusparse", "cusparse culibos"),
    library("npp", "npp", NPP, NPP),
    library("nvjitlink", "nvjitlink", "nvJitLink", "nvJitLink nvptxcompiler"),
    library("nvjpeg", "nvjpeg", "nvjpeg", "nvjpeg culibos"),
    library("nvml", "nvml", "nvidia-ml", ""),
    library("nvrtc", "nvrtc", "nvrtc", "nvrtc nvrtc-builtins nvptxcompiler"),
    library("nvtx", "nvtx", "", ""),
    library("profiler", "profiler", "", ""),
];

const NPP: &str = "nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc npps nppc culibos";

/// Other names that CMake's users know them by.
const ALIASES: [(&str, &str); 7] = [
    ("cuda_driver", "driver"),
    ("cuda", "driver"),
    ("cublasLt", "cublaslt"),
    ("cuFile", "cufile"),
    ("nvtx3", "nvtx"),
    ("thrust", "cccl"),
    ("cub", "cccl"),
];

impl CudaLibrary {
    pub const RUNTIME: &Self = &LIBRARIES[0];
    pub const DEVICE_RUNTIME: &Self = &LIBRARIES[1];

    pub fn named(name: &str) -> Option<&'static Self> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        LIBRARIES.iter().find(|library| library.name == name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        LIBRARIES.iter().map(|library| library.name)
    }

    /// The kind to link, given the manifest's choice.
    pub fn linkage(&self, wanted: Option<Linkage>) -> Linkage {
        match wanted {
            _ if self.archives.is_empty() => Linkage::Shared,
            _ if self.shared.is_empty() => Linkage::Static,
            Some(wanted) => wanted,
            None if self == Self::RUNTIME => Linkage::Static,
            None => Linkage::Shared,
        }
    }

    /// Whether it comes with the driver, so that the toolkit has only a stub.
    pub fn is_of_driver(&self) -> bool {
        ["driver", "nvml"].contains(&self.name)
    }

    /// Static cuFFT holds relocatable device code.
    pub fn needs_device_link(&self, kind: Linkage) -> bool {
        self.name == "cufft" && kind == Linkage::Static
    }

    /// The names of its libraries of this kind.
    pub fn members(&self, kind: Linkage) -> impl Iterator<Item = &'static str> {
        if kind == Linkage::Static { self.archives } else { self.shared }.split_whitespace()
    }

    /// The kind that there is on Windows, and its files. Only the runtimes and the compilers come as archives there.
    pub fn on_windows(&self, kind: Linkage) -> (Linkage, Vec<String>) {
        let has_archive = ["cudart", "cudadevrt", "nvjitlink", "nvrtc"].contains(&self.name);
        let kind = if has_archive { kind } else { Linkage::Shared };
        let ending = if kind == Linkage::Static && self != Self::DEVICE_RUNTIME { "_static" } else { "" };
        let names = self.members(kind).filter(|name| *name != "culibos").map(|name| name.replace("nvidia-ml", "nvml"));
        (kind, names.map(|name| format!("{CUDA_LIBRARIES}/{name}{ending}.lib")).collect())
    }

    /// The folder with its `include` and `lib64`, if NVIDIA's installer has put it apart from the rest of the toolkit.
    pub fn own_prefix(&self, cuda: &Cuda) -> Option<std::path::PathBuf> {
        if self.name != "cupti" {
            return None;
        }
        Some(cuda.toolkit.root().join("extras/CUPTI")).filter(|prefix| prefix.join("include").is_dir())
    }

    /// Its files. The driver's libraries are stubs.
    pub fn files(&self, cuda: &Cuda, kind: Linkage) -> Result<Vec<String>> {
        let mut folders = cuda.toolkit.library_dirs.clone();
        folders.extend(self.own_prefix(cuda).map(|prefix| prefix.join("lib64")));
        // Where the toolkit is part of the system, nvcc names no folders.
        if cuda.installed.is_none() {
            let system = libraries::folders_in_prefix("/usr".as_ref(), std::env::consts::ARCH);
            folders.extend(system.into_iter().flat_map(|folder| [folder.join("stubs"), folder]));
        }
        let mut files =
            self.members(kind).map(|name| libraries::find(&folders, name, kind.into()).map(paths::text)).peekable();
        if files.peek() == Some(&None) {
            let cause = format!("the toolkit in {} has no {kind} {} library", cuda.toolkit.root().display(), self.name);
            return Err(Diagnostic::usage(cause)
                .help("install it there, or name another version with `cuda` under [toolchain]"));
        }
        Ok(files.flatten().collect())
    }
}

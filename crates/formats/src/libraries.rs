//! Who supplies a shared library, by its soname.

use cubinet_base::{Version, paths};
use std::path::Path;

/// The C library's parts, and the compiler's run-time libraries. They are never copied: a process has one of each.
const BASE: [&str; 12] = [
    "libc",
    "libm",
    "libmvec",
    "libdl",
    "librt",
    "libpthread",
    "libutil",
    "libanl",
    "libresolv",
    "libnsl",
    "libstdc++",
    "libgcc_s",
];

/// What every manylinux system has besides.
const MANYLINUX: [&str; 12] = [
    "libz.so.1",
    "libatomic.so.1",
    "libexpat.so.1",
    "libGL.so.1",
    "libX11.so.6",
    "libXext.so.6",
    "libXrender.so.1",
    "libICE.so.6",
    "libSM.so.6",
    "libglib-2.0.so.0",
    "libgobject-2.0.so.0",
    "libgthread-2.0.so.0",
];

/// `libcudart` from `libcudart.so.12`.
pub fn stem(soname: &str) -> &str {
    soname.split_once(".so").map_or(soname, |(stem, _)| stem)
}

/// `12` from `libcudart.so.12`.
pub fn soversion(soname: &str) -> Option<&str> {
    soname.split_once(".so.").map(|(_, version)| version)
}

pub fn is_base(soname: &str) -> bool {
    // The C library has only the first libnsl.
    BASE.contains(&stem(soname)) && (stem(soname) != "libnsl" || soname == "libnsl.so.1")
        || soname.starts_with("ld-linux")
}

pub fn is_on_manylinux(soname: &str) -> bool {
    is_base(soname) || MANYLINUX.contains(&soname)
}

/// The driver's libraries must match the kernel's module, so only the user's machine can supply them.
pub fn is_driver(soname: &str) -> bool {
    ["libcuda", "libcudadebugger", "libnvcuvid", "libnvoptix", "libnvcudla"].contains(&stem(soname))
        || ["libnvidia-", "libnvrm_", "libnvdla_"].iter().any(|start| soname.starts_with(start))
}

/// These work only if they are loaded before all else, so a copy in a package would be of no use.
pub fn is_sanitizer(soname: &str) -> bool {
    ["libasan", "libhwasan", "liblsan", "libtsan"].contains(&stem(soname)) || soname.starts_with("libclang_rt.")
}

/// Whether `external` under `[package]` leaves it to the user's system.
pub fn is_external(soname: &str, external: &[String]) -> bool {
    external.iter().any(|start| soname.starts_with(start.trim_end_matches('*')))
}

pub fn is_of_torch(soname: &str) -> bool {
    ["libtorch", "libc10"].iter().any(|start| stem(soname).split('_').next() == Some(start))
}

/// For a library of torch or tvm-ffi, of which a process must have one copy: its folder in `site-packages`.
pub fn framework_folder(soname: &str) -> Option<&'static str> {
    match stem(soname) {
        "libtvm_ffi" => Some("tvm_ffi/lib"),
        _ if is_of_torch(soname) => Some("torch/lib"),
        _ => None,
    }
}

/// A family of libraries that NVIDIA publishes as wheels and as debs.
#[derive(Debug, PartialEq, Eq)]
pub struct Nvidia {
    /// How their names start.
    start: &'static str,
    /// Less `-cu12`.
    wheel: &'static str,
    /// In `site-packages`.
    folder: &'static str,
    /// For the toolkit's own, less `-12-9`. For others, `{}` stands for the soname's number and `{cuda}` for CUDA's.
    deb: &'static str,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Part of the toolkit, and numbered as it is.
    Core,
    /// Part of the toolkit, with numbers of its own.
    Library,
    Separate,
}

const fn family(
    start: &'static str,
    wheel: &'static str,
    folder: &'static str,
    deb: &'static str,
    kind: Kind,
) -> Nvidia {
    Nvidia { start, wheel, folder, deb, kind }
}

/// A longer start comes before one that it starts with.
static NVIDIA: [Nvidia; 17] = [
    family("libcudart", "nvidia-cuda-runtime", "nvidia/cuda_runtime", "cuda-cudart", Kind::Core),
    family("libnvrtc", "nvidia-cuda-nvrtc", "nvidia/cuda_nvrtc", "cuda-nvrtc", Kind::Core),
    family("libnvJitLink", "nvidia-nvjitlink", "nvidia/nvjitlink", "libnvjitlink", Kind::Core),
    family("libcupti", "nvidia-cuda-cupti", "nvidia/cuda_cupti", "cuda-cupti", Kind::Core),
    family("libcusparseLt", "nvidia-cusparselt", "nvidia/cusparselt", "libcusparselt{}-cuda-{cuda}", Kind::Separate),
    family("libcublas", "nvidia-cublas", "nvidia/cublas", "libcublas", Kind::Library),
    family("libcufft", "nvidia-cufft", "nvidia/cufft", "libcufft", Kind::Library),
    family("libcufile", "nvidia-cufile", "nvidia/cufile", "libcufile", Kind::Library),
    family("libcurand", "nvidia-curand", "nvidia/curand", "libcurand", Kind::Library),
    family("libcusolver", "nvidia-cusolver", "nvidia/cusolver", "libcusolver", Kind::Library),
    family("libcusparse", "nvidia-cusparse", "nvidia/cusparse", "libcusparse", Kind::Library),
    family("libnpp", "nvidia-npp", "nvidia/npp", "libnpp", Kind::Library),
    family("libnvjpeg", "nvidia-nvjpeg", "nvidia/nvjpeg", "libnvjpeg", Kind::Library),
    family("libnccl", "nvidia-nccl", "nvidia/nccl", "libnccl{}", Kind::Separate),
    family("libcudnn", "nvidia-cudnn", "nvidia/cudnn", "libcudnn{}-cuda-{cuda}", Kind::Separate),
    family("libnvshmem_host", "nvidia-nvshmem", "nvidia/nvshmem", "libnvshmem{}-cuda-{cuda}", Kind::Separate),
    family("libcutensor", "cutensor", "cutensor", "libcutensor{}", Kind::Separate),
];

/// Products of their own, whose names start as one of the toolkit's does.
const LOOKALIKES: [&str; 4] = ["libcublasmp", "libcufftMp", "libcusolverMp", "libnvjpeg2k"];

/// Whether the wheel holds a part of the toolkit or one of these libraries. `name` is in PyPI's normal form.
pub(crate) fn is_cuda_wheel(name: &str) -> bool {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches("-cu");
    name.starts_with("nvidia-cuda-")
        || ["nvidia-nvtx", "nvidia-nvvm", "nvidia-nvfatbin"].contains(&name)
        || NVIDIA.iter().any(|family| family.wheel == name)
}

impl Nvidia {
    pub fn of(soname: &str) -> Option<&'static Self> {
        NVIDIA.iter().find(|family| soname.starts_with(family.start) && !LOOKALIKES.contains(&stem(soname)))
    }

    pub fn is_of_toolkit(&self) -> bool {
        self.kind != Kind::Separate
    }

    /// The major version of CUDA that the library is from, if its name tells.
    pub(crate) fn cuda_major(&self, soname: &str) -> Option<u32> {
        if self.kind == Kind::Core { Some(Version::leading(soversion(soname)?)?.major()) } else { None }
    }

    /// From CUDA 13 on, the toolkit's wheels have no `-cu13` in their names, and share a folder.
    fn is_merged(&self, cuda: &Version) -> bool {
        self.is_of_toolkit() && cuda.major() >= 13
    }

    /// Where in `site-packages` its wheel may put it. cuSPARSELt has moved to the shared folder too.
    pub(crate) fn folders(&self, cuda: &Version) -> Vec<String> {
        let (own, shared) = (format!("{}/lib", self.folder), format!("nvidia/cu{}/lib", cuda.major()));
        match cuda.major() {
            _ if self.is_merged(cuda) => vec![shared],
            13.. => vec![own, shared],
            _ => vec![own],
        }
    }

    /// The wheel that has it: no older than the library that was linked, and of the same major version.
    pub fn requirement(&self, soname: &str, file: Option<&Path>, cuda: &Version) -> String {
        let name =
            if self.is_merged(cuda) { self.wheel.to_owned() } else { format!("{}-cu{}", self.wheel, cuda.major()) };
        format!("{name}{}", self.bounds(soname, file, cuda))
    }

    /// The same on conda-forge, which has all of CUDA 11 in one package.
    pub(crate) fn conda_dependency(&self, soname: &str, file: Option<&Path>, cuda: &Version) -> String {
        if self.is_of_toolkit() && cuda.major() < 12 {
            return format!("cudatoolkit >={},<12", cuda.release());
        }
        let name = if self.is_of_toolkit() { self.deb } else { self.wheel.trim_start_matches("nvidia-") };
        format!("{} {}", name.replace("nvshmem", "libnvshmem3"), self.bounds(soname, file, cuda)).trim_end().to_owned()
    }

    fn bounds(&self, soname: &str, file: Option<&Path>, cuda: &Version) -> String {
        let real = file.and_then(|file| file.canonicalize().ok()).map_or(soname.to_owned(), paths::name);
        let version =
            if self.kind == Kind::Core { Some(cuda.clone()) } else { soversion(&real).and_then(Version::leading) };
        version.map(|version| format!(">={},<{}", version.release(), version.major() + 1)).unwrap_or_default()
    }

    /// NVIDIA's deb, or else Debian's and Ubuntu's.
    pub(crate) fn debs(&self, soname: &str, cuda: &Version) -> String {
        let number = soversion(soname).unwrap_or_default();
        if !self.is_of_toolkit() {
            return self.deb.replace("{}", number).replace("{cuda}", &cuda.major().to_string());
        }
        format!("{}-{}-{} | {}{number}", self.deb, cuda.major(), cuda.part(1), stem(soname).to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvidias_libraries_map_to_its_packages() {
        for row in [
            "libcudart.so.11.0; 11.8.89; nvidia-cuda-runtime-cu11>=11.8,<12; nvidia/cuda_runtime/lib; cuda-cudart-11-8 | libcudart11.0",
            "libnvrtc.so.13; 13.2.51; nvidia-cuda-nvrtc>=13.2,<14; nvidia/cu13/lib; cuda-nvrtc-13-2 | libnvrtc13",
            "libcublasLt.so.12; 12.4; nvidia-cublas-cu12>=12.0,<13; nvidia/cublas/lib; libcublas-12-4 | libcublaslt12",
            "libcufft.so.11; 12.9; nvidia-cufft-cu12>=11.0,<12; nvidia/cufft/lib; libcufft-12-9 | libcufft11",
            "libcudnn.so.9; 13.0; nvidia-cudnn-cu13>=9.0,<10; nvidia/cudnn/lib; libcudnn9-cuda-13",
        ] {
            let (soname, cuda) = (row.split("; ").next().unwrap(), row.split("; ").nth(1).unwrap().parse().unwrap());
            let family = Nvidia::of(soname).unwrap();
            let found =
                [family.requirement(soname, None, &cuda), family.folders(&cuda).remove(0), family.debs(soname, &cuda)];
            assert_eq!(format!("{soname}; {cuda}; {}", found.join("; ")), row);
        }
        let conda =
            |soname, cuda: &str| Nvidia::of(soname).unwrap().conda_dependency(soname, None, &cuda.parse().unwrap());
        assert_eq!(conda("libcudart.so.12", "12.9.86"), "cuda-cudart >=12.9,<13");
        assert_eq!(conda("libcufft.so.11", "12.9"), "libcufft >=11.0,<12");
        assert_eq!(conda("libcublas.so.11", "11.8"), "cudatoolkit >=11.8,<12");
        assert_eq!(conda("libnccl.so.2", "13.0"), "nccl >=2.0,<3");
        assert_eq!(Nvidia::of("libnvjpeg2k.so.0"), None);
        assert!(is_driver("libcuda.so.1") && is_driver("libnvidia-ml.so.1") && !is_driver("libcudart.so.12"));
        assert!(is_of_torch("libc10_cuda.so") && !is_of_torch("libtorchvision.so"));
    }
}

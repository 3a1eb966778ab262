//! Debian 12, the only registry with a whole CUDA 11.8. It is scattered over `/usr`, and put together again here.

use super::{TARGET, lacks};
use crate::lock::{Artifact, Platform};
use crate::{Home, Source, ToolkitPart, explain};
use cubinet_base::{Diagnostic, Result, Version};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const SUITE: &str = "bookworm";

/// `nvidia-cuda-dev` holds the headers and static libraries of every part.
const COMPILER: [&str; 7] = [
    "nvidia-cuda-toolkit",
    "nvidia-cuda-dev",
    "libcudart11.0",
    "libnvvm4",
    "libthrust-dev",
    "libcub-dev",
    "libcu++-dev",
];

const TOOLS: [&str; 10] = [
    "__nvcc_device_query",
    "bin2c",
    "cu++filt",
    "cudafe++",
    "cuobjdump",
    "fatbinary",
    "nvdisasm",
    "nvlink",
    "nvprune",
    "ptxas",
];

pub fn release() -> Version {
    Version(vec![11, 8])
}

pub fn toolkit(home: &Home, wanted: &Version, part: Option<ToolkitPart>, platform: Platform) -> Result<Vec<Artifact>> {
    let packages: Vec<&str> = part.map_or(COMPILER.to_vec(), |part| part.debian.split_whitespace().collect());
    if *wanted != release() || packages.is_empty() {
        return Err(lacks("such package"));
    }
    let (network, mut files) = (home.network("Debian's list of packages")?, Vec::new());
    for component in ["non-free", "main"] {
        if files.len() < packages.len() {
            let packed = network.bytes(&format!(
                "{}dists/{SUITE}/{component}/binary-{}/Packages.xz",
                network.debian,
                platform.pick("amd64", "arm64")
            ))?;
            let index = liblzma::decode_all(&packed[..])
                .map_err(|error| explain("cannot read Debian's list of packages", &error))?;
            let index = String::from_utf8_lossy(&index);
            let is_wanted = |entry: &&str| {
                entry
                    .lines()
                    .next()
                    .and_then(|line| line.strip_prefix("Package: "))
                    .is_some_and(|name| packages.contains(&name))
            };
            files.extend(index.split("\n\n").filter(is_wanted).map(artifact).collect::<Result<Vec<_>>>()?);
        }
    }
    if files.len() == packages.len() { Ok(files) } else { Err(lacks("such package")) }
}

fn artifact(entry: &str) -> Result<Artifact> {
    let fields: HashMap<&str, &str> = entry.lines().filter_map(|line| line.split_once(": ")).collect();
    let field = |name: &str| fields.get(name).copied().unwrap_or_default();
    Artifact::new(
        format!("{}{}", Source::Debian.public_address(), field("Filename")),
        field("SHA256"),
        field("Size").parse().unwrap_or(0),
    )
    .map_err(Diagnostic::failure)
}

pub fn place_of(path: &Path) -> Option<PathBuf> {
    let (libraries, target) = (format!("usr/lib/{}-linux-gnu", Platform::LOCAL.cpu()), Path::new(TARGET));
    let moves = [
        ("usr/lib/nvidia-cuda-toolkit/bin/nvcc", "bin/nvcc".into()),
        ("usr/lib/nvidia-cuda-toolkit/bin/crt", "bin/crt".into()),
        ("usr/lib/nvidia-cuda-toolkit/bin/cicc", "nvvm/bin/cicc".into()),
        ("usr/lib/nvidia-cuda-toolkit/libdevice", "nvvm/libdevice".into()),
        ("usr/include", target.join("include")),
        (libraries.as_str(), target.join("lib")),
    ];
    let moved = moves
        .into_iter()
        .find_map(|(from, to): (&str, PathBuf)| Some(to.iter().chain(path.strip_prefix(from).ok()?).collect()));
    moved.or_else(|| {
        TOOLS.iter().find(|tool| path == Path::new("usr/bin").join(tool)).map(|tool| Path::new("bin").join(tool))
    })
}

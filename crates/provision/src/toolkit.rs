//! CUDA toolkits, each laid out as the classic tree: `bin`, `include`, `lib64`, `nvvm` and `targets`.

use crate::Home;
use cubinet_base::{Diagnostic, IoContext, Result, Version, VersionRange, paths};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub const DEFAULT_TOOLKIT: &str = "12.9";

const TARGET: &str = if cfg!(target_arch = "aarch64") { "targets/sbsa-linux" } else { "targets/x86_64-linux" };

const BASE_PACKAGES: [&str; 4] = ["cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-cccl"];

/// The driver's stub, and the tools that show what a binary holds. A channel may lack them for a release.
const EXTRA_PACKAGES: [&str; 3] = ["cuda-driver-dev", "cuda-cuobjdump", "cuda-nvdisasm"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InstalledToolkit {
    #[serde(serialize_with = "as_text")]
    pub version: Version,
    pub path: PathBuf,
}

fn as_text<S: serde::Serializer>(version: &Version, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(version)
}

impl InstalledToolkit {
    pub fn nvcc(&self) -> PathBuf {
        self.path.join("bin/nvcc")
    }
}

/// A library of the toolkit that is fetched only for projects that use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolkitPart {
    pub name: &'static str,
    package: &'static str,
    has_static: bool,
}

impl ToolkitPart {
    pub const ALL: [Self; 11] = [
        Self::new("cublas", "libcublas", true),
        Self::new("cufft", "libcufft", true),
        Self::new("curand", "libcurand", true),
        Self::new("cusolver", "libcusolver", true),
        Self::new("cusparse", "libcusparse", true),
        Self::new("npp", "libnpp", true),
        Self::new("nvjitlink", "libnvjitlink", true),
        Self::new("nvjpeg", "libnvjpeg", true),
        Self::new("nvml", "cuda-nvml", false),
        Self::new("nvrtc", "cuda-nvrtc", true),
        Self::new("nvtx", "cuda-nvtx", false),
    ];

    const fn new(name: &'static str, package: &'static str, has_static: bool) -> Self {
        Self { name, package, has_static }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.name == name)
    }
}

/// The nvcc that this machine's own settings lead to.
pub fn system_nvcc() -> Option<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let named = [
        variable("CUDACXX"),
        variable("CUDA_HOME").map(|home| home.join("bin/nvcc")),
        variable("CUDA_PATH").map(|home| home.join("bin/nvcc")),
    ];
    let candidates = named
        .into_iter()
        .flatten()
        .chain(which::which_all("nvcc").into_iter().flatten())
        .chain([PathBuf::from("/usr/local/cuda/bin/nvcc")]);
    // A link named `nvcc` may lead to a launcher.
    candidates.filter_map(|path| path.canonicalize().ok()).find(|path| path.ends_with("nvcc"))
}

impl Home {
    /// Oldest first.
    pub fn toolkits(&self) -> Vec<InstalledToolkit> {
        let entries = fs::read_dir(self.folder.join("toolkits")).into_iter().flatten().flatten();
        let mut toolkits: Vec<_> = entries
            .filter_map(|entry| {
                Some(InstalledToolkit { version: entry.file_name().to_str()?.parse().ok()?, path: entry.path() })
            })
            .collect();
        toolkits.sort_by(|a, b| a.version.cmp(&b.version));
        toolkits
    }

    /// The installed toolkit that suits `range`: the default if it does, else the newest.
    pub fn installed_toolkit(&self, range: &VersionRange) -> Option<InstalledToolkit> {
        self.toolkits()
            .into_iter()
            .filter(|toolkit| range.contains(&toolkit.version))
            .max_by_key(|toolkit| toolkit.version.to_string() == DEFAULT_TOOLKIT)
    }

    /// A toolkit that suits `range`, installed if there is none.
    pub fn toolkit(&self, range: &VersionRange) -> Result<InstalledToolkit> {
        if let Some(installed) = self.installed_toolkit(range) {
            return Ok(installed);
        }
        let version = self.release_for(range)?;
        let path = self.provide("toolkits", &version.to_string(), &format!("CUDA {version}"), |folder, place| {
            let mut packages = BASE_PACKAGES.map(str::to_owned).to_vec();
            packages.extend(self.offered_for(&EXTRA_PACKAGES, &version)?);
            self.unpack(self.solve(&specs(&packages, &version))?, folder, place)?;
            let link = |name: &str, to: &str| {
                paths::link(&Path::new(TARGET).join(to), &folder.join(name)).cannot("create", &folder.join(name))
            };
            link("include", "include").and(link("lib64", "lib"))
        })?;
        Ok(InstalledToolkit { version, path })
    }

    /// It is renamed first, so that a kill leaves no half of it.
    pub fn remove_toolkit(&self, toolkit: &InstalledToolkit) -> Result<()> {
        let _removing = self.lock("toolkits", &toolkit.version.to_string())?;
        let partial = toolkit.path.with_file_name(format!(".{}.partial", toolkit.version));
        let removed = paths::remove(&partial)
            .and_then(|()| fs::rename(&toolkit.path, &partial))
            .and_then(|()| paths::remove(&partial));
        removed.cannot("remove", &toolkit.path)
    }

    fn release_for(&self, range: &VersionRange) -> Result<Version> {
        let default: Version = DEFAULT_TOOLKIT.parse()?;
        if range.contains(&default) {
            return Ok(default);
        }
        if self.offline {
            return Err(
                Diagnostic::failure(format!("CUDA {range} is not installed")).help("run once without `--offline`")
            );
        }
        let offered = self.versions_of("cuda-nvcc-impl")?;
        let mut releases: Vec<Version> = offered.iter().map(Version::release).collect();
        releases.dedup();
        releases.iter().rev().find(|release| range.contains(release)).cloned().ok_or_else(|| {
            let releases: Vec<String> = releases.iter().map(Version::to_string).collect();
            Diagnostic::usage(format!("there is no CUDA {range} to install"))
                .help(format!("choose among {}, or \"system\"", releases.join(", ")))
        })
    }

    /// Links a library into an installed toolkit, fetching it first if need be.
    pub fn add_to_toolkit(&self, toolkit: &InstalledToolkit, part: ToolkitPart, with_static: bool) -> Result<()> {
        let package = format!("{}-{}", part.package, if with_static && part.has_static { "static" } else { "dev" });
        let mark = toolkit.path.join(".parts").join(&package);
        if mark.exists() {
            return Ok(());
        }
        let name = format!("{package}-{}", toolkit.version);
        let folder = self.provide(
            "packages",
            &name,
            &format!("{} for CUDA {}", part.name, toolkit.version),
            |folder, place| {
                let packages = [package.clone(), format!("{}-dev", part.package)];
                self.unpack(self.solve(&specs(&packages, &toolkit.version))?, folder, place)
            },
        )?;
        let _linking = self.lock("toolkits", &toolkit.version.to_string())?;
        link_tree(&folder.join(TARGET), &toolkit.path.join(TARGET))
            .and_then(|()| paths::write_if_changed(&mark, b""))
            .cannot("add to", &toolkit.path)
    }
}

fn specs(packages: &[String], version: &Version) -> Vec<String> {
    packages.iter().cloned().chain([format!("cuda-version {version}.*")]).collect()
}

/// Links each file under `from` into `to`, where `to` lacks it.
fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let link = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            link_tree(&entry.path(), &link)?;
        } else if link.symlink_metadata().is_err() {
            paths::link(&paths::relative(to, &entry.path()), &link)?;
        }
    }
    Ok(())
}

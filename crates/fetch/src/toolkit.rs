//! CUDA toolkits, each laid out as the classic tree: `bin`, `include`, `lib64`, `nvvm` and `targets`.
//!
//! Each set of parts is a tree of its own, so that no project sees what another has added. `toolkits/12.9` is a link
//! to the one that is used outside projects.

use crate::lock::{Artifact, Want};
use crate::sources::TARGET;
use crate::{Home, LockMode, Source};
use cubinet_base::installed::TOOLKITS;
use cubinet_base::{Diagnostic, IoContext, Result, Version, VersionRange, paths};
use serde::Serialize;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

pub const DEFAULT_TOOLKIT: &str = "12.9";

/// In each tree: its parts' names.
const PARTS: &str = ".cubinet-parts";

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

    pub fn parts(&self) -> Vec<WantedPart> {
        let names = fs::read_to_string(self.path.join(PARTS)).unwrap_or_default();
        names
            .lines()
            .filter_map(|name| Some((ToolkitPart::named(name.trim_end_matches("-static"))?, name.ends_with("-static"))))
            .collect()
    }
}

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

    pub const ALL: [Self; 12] = [
        Self::new("cublas", "libcublas", "libcublas11 libcublaslt11", true),
        Self::new("cufft", "libcufft", "libcufft10 libcufftw10", true),
        Self::CULIBOS,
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
    parts.extend(parts.iter().any(|(_, is_static)| *is_static).then_some((ToolkitPart::CULIBOS, false)));
    parts.retain(|(part, _)| *part != ToolkitPart::CULIBOS || release.major() >= 13);
    parts.sort_by_key(|(part, is_static)| (*part, !is_static));
    parts.dedup_by_key(|(part, _)| *part);
    parts
}

fn compiler_want(release: &Version, source: Option<Source>) -> Want {
    Want { name: "cuda".to_owned(), cuda: Some(release.to_string()), source, ..Want::default() }
}

impl Home {
    /// Whether `path`, which holds no link, is within a toolkit that was installed here.
    pub fn has_installed(&self, path: &Path) -> bool {
        self.folder.join(TOOLKITS).canonicalize().is_ok_and(|own| path.starts_with(own))
    }

    /// Oldest first.
    pub fn toolkits(&self) -> Vec<InstalledToolkit> {
        let entries = fs::read_dir(self.folder.join(TOOLKITS)).into_iter().flatten().flatten();
        let toolkit = |entry: fs::DirEntry| {
            Some(InstalledToolkit { version: entry.file_name().to_str()?.parse().ok()?, path: entry.path() })
        };
        let mut toolkits: Vec<_> = entries.filter_map(toolkit).filter(|toolkit| toolkit.path.is_dir()).collect();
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

    /// The release to take for `range`: one that is installed, else the default, else the newest.
    pub fn release_for(&self, range: &VersionRange) -> Result<Version> {
        let exact = range.to_string().parse::<Version>().ok().filter(|version| version.0.len() == 2);
        let installed = || Some(self.installed_toolkit(range).filter(|_| self.pins.mode != LockMode::Update)?.version);
        if let Some(release) =
            exact.or_else(installed).or(DEFAULT_TOOLKIT.parse().ok().filter(|default| range.contains(default)))
        {
            return Ok(release);
        }
        self.require_network(&format!("CUDA {range}"))?;
        match self.releases()?.into_iter().rfind(|release| range.contains(release)) {
            Some(release) => Ok(release),
            None => Err(Diagnostic::usage(format!("there is no CUDA {range} to install")).help(self.choices()?)),
        }
    }

    /// For use outside projects: a toolkit that suits `range`, installed if there is none.
    pub fn toolkit(&self, range: &VersionRange) -> Result<InstalledToolkit> {
        self.installed_toolkit(range).map_or_else(|| self.install_toolkit(&self.release_for(range)?, None, &[]), Ok)
    }

    /// Makes this the toolkit of its release for use outside projects, with the parts that it had so far too.
    pub fn install_toolkit(
        &self,
        release: &Version,
        source: Option<Source>,
        parts: &[WantedPart],
    ) -> Result<InstalledToolkit> {
        let named =
            InstalledToolkit { version: release.clone(), path: self.folder.join(TOOLKITS).join(release.to_string()) };
        let tree = self.toolkit_tree(release, source, &[&named.parts(), parts].concat())?;
        self.name_toolkit(&tree, true).map(|()| named)
    }

    fn name_toolkit(&self, tree: &InstalledToolkit, replaces: bool) -> Result<()> {
        let link = tree.path.with_file_name(tree.version.to_string());
        if replaces || !link.is_dir() {
            let (_naming, new) = (self.lock("toolkit-names", fs::File::lock)?, link.with_file_name(".new-name"));
            paths::link(paths::name(&tree.path).as_ref(), &new)
                .and_then(|()| fs::rename(&new, &link))
                .cannot("create", &link)?;
        }
        Ok(())
    }

    /// Whether [`Self::toolkit_tree`] has the compiler without a download.
    pub fn has_toolkit(&self, release: &Version, source: Option<Source>) -> bool {
        self.known_files(&compiler_want(release, source))
            .is_some_and(|files| self.installed_tree(TOOLKITS, &release.to_string(), &files).is_some())
    }

    /// The toolkit with just these parts, all of one release.
    pub fn toolkit_tree(
        &self,
        release: &Version,
        source: Option<Source>,
        parts: &[WantedPart],
    ) -> Result<InstalledToolkit> {
        let (compiler, parts) = (compiler_want(release, source), completed(parts, release));
        let mut files = self.files(&compiler)?;
        // Any toolkit may have a stub from conda-forge, which sorts first.
        let source = files.iter().map(Artifact::source).max().unwrap_or(Source::Conda);
        for (part, is_static) in &parts {
            files.extend(self.files(&Want {
                name: part.name.to_owned(),
                is_static: *is_static,
                ..compiler_want(release, Some(source))
            })?);
        }
        // Parts bring their own copies of what they share with the compiler.
        let mut names = HashSet::new();
        files.retain(|file| names.insert(file.package().0.to_owned()));
        let names: Vec<String> = parts
            .iter()
            .map(|(part, is_static)| format!("{}{}", part.name, if *is_static { "-static" } else { "" }))
            .collect();
        let what = if names.is_empty() { compiler.to_string() } else { format!("{} for {compiler}", names.join(", ")) };
        let path = self.tree(TOOLKITS, &release.to_string(), &what, &files, |folder, _| {
            make_classic(folder, source)
                .and_then(|()| fs::write(folder.join(PARTS), names.join("\n")))
                .cannot("write in", folder)?;
            if parts.is_empty() { try_compiler(folder, release) } else { Ok(()) }
        })?;
        let toolkit = InstalledToolkit { version: release.clone(), path };
        self.name_toolkit(&toolkit, false).map(|()| toolkit)
    }

    /// Removes every tree of the release.
    pub fn remove_toolkit(&self, release: &Version) -> Result<()> {
        self.remove_trees(TOOLKITS, |name| name.split('-').next() == Some(&release.to_string()))
    }
}

fn make_classic(folder: &Path, source: Source) -> io::Result<()> {
    let libraries = folder.join(TARGET).join("lib");
    for (name, inner) in [("include", "include"), ("lib64", "lib"), ("lib", "lib")] {
        if name != "lib" || !folder.join(name).exists() {
            paths::link(&Path::new(TARGET).join(inner), &folder.join(name))?;
        }
    }
    // Debian links to the shared libraries of parts that are not installed.
    fs::read_dir(&libraries)?
        .flatten()
        .filter(|entry| !entry.path().exists())
        .try_for_each(|entry| fs::remove_file(entry.path()))?;
    link_unversioned(&libraries)?;
    if source == Source::Conda {
        return Ok(());
    }
    // For device LTO, nvlink loads `libnvvm.so` from there.
    paths::link(&Path::new("..").join(TARGET).join("lib"), &folder.join("nvvm/lib64"))?;
    write_profile(folder, TARGET)
}

/// Tells nvcc that its headers and libraries are below `target`.
pub(crate) fn write_profile(folder: &Path, target: &str) -> io::Result<()> {
    let cccl = if folder.join("include/cccl").is_dir() {
        format!("SYSTEM_INCLUDES += \"-isystem\" \"$(TOP)/{target}/include/cccl\" $(_SPACE_)\n")
    } else {
        String::new()
    };
    let profile = format!(
        "TOP = $(_HERE_)/..\nCICC_PATH = $(TOP)/nvvm/bin\nNVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice\nPATH += $(CICC_PATH):$(_HERE_):\n\
         INCLUDES += \"-I$(TOP)/{target}/include\" $(_SPACE_)\n{cccl}\
         LIBRARIES =+ $(_SPACE_) \"-L$(TOP)/{target}/lib/stubs\" \"-L$(TOP)/{target}/lib\"\nCUDAFE_FLAGS +=\nPTXAS_FLAGS +=\n"
    );
    paths::write_atomically(&folder.join("bin/nvcc.profile"), profile.as_bytes())
}

/// Adds `libNAME.so` beside each `libNAME.so.N` that lacks it.
pub(crate) fn link_unversioned(folder: &Path) -> io::Result<()> {
    let mut names: Vec<String> = fs::read_dir(folder)?.flatten().map(|entry| paths::name(entry.path())).collect();
    names.sort();
    for (name, (stem, _)) in names.iter().filter_map(|name| Some((name, name.split_once(".so.")?))) {
        let link = folder.join(format!("{stem}.so"));
        if !link.exists() {
            paths::link(name.as_ref(), &link)?;
        }
    }
    Ok(())
}

/// Takes a kernel through `cicc` and `ptxas`, which refuses PTX from a later release. No host compiler is needed.
fn try_compiler(folder: &Path, release: &Version) -> Result<()> {
    let scratch = folder.join(".trial");
    paths::write_if_changed(&scratch.join("a.ii"), b"__attribute__((global)) void kernel(int* out) { *out = 1; }\n")
        .cannot("write in", &scratch)?;
    let lines = [
        (
            "nvvm/bin/cicc",
            "--c++17 --gnu_version=110000 -arch compute_80 -m64 --include_file_name a.fatbin.c --gen_module_id_file --module_id_file_name a.id a.ii -o a.ptx",
        ),
        ("bin/ptxas", "-arch=sm_80 a.ptx -o a.cubin"),
    ];
    for (program, args) in lines {
        let output = Command::new(folder.join(program))
            .args(args.split(' '))
            .current_dir(&scratch)
            .output()
            .cannot("run", &folder.join(program))?;
        if !output.status.success() {
            let error = Diagnostic::failure(format!(
                "the parts of CUDA {release} do not work together:\n{}",
                String::from_utf8_lossy(&output.stderr).trim()
            ));
            return Err(error.help("run `cubinet lock --update`, or name another version"));
        }
    }
    paths::remove(&scratch).cannot("remove", &scratch)
}

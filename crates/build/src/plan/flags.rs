//! The options that a target's files are compiled with, whichever the compiler.

use crate::kernel_files;
use crate::locations::{generator_folder, generator_outputs, named_folders, project_folder, utf8};
use camino::Utf8PathBuf;
use cubinet_base::{Result, paths, unique};
use cubinet_manifest::{BaseProfile, Binding, Flags, Profile, TargetKind, Texts, is_on};
use cubinet_project::{DEFAULT_STANDARD, Language, Unit, Use, Workspace};
use cubinet_toolchain::archs;
use std::path::Path;

/// Headers of NCCL, cuDNN and CCCL.
const ALSO_IN_TOOLKITS: [&str; 5] = ["nccl.h", "cudnn.h", "cuda/std/version", "cub/version.cuh", "thrust/version.h"];

/// What a target takes from all that it uses.
#[derive(Default)]
pub struct Inherited {
    include: Vec<Utf8PathBuf>,
    system_include: Vec<Utf8PathBuf>,
    defines: Vec<String>,
    pub host: Vec<String>,
    pub cuda: Vec<String>,
    pub cxx: Vec<String>,
    pub c: Vec<String>,
    std: u32,
    /// Whether its C and C++ files see CUDA's headers.
    pub sees_cuda: bool,
    /// Files that must be generated before it compiles.
    pub generated: Vec<Utf8PathBuf>,
}

/// What a file is compiled with, before it is put in one compiler's syntax.
pub struct Options<'a> {
    pub language: Language,
    /// The target's, with those of the file's `files` blocks.
    pub flags: &'a Flags,
    pub std: u32,
    /// Whether the sources need that standard. If not, the environment's replaces it.
    pub needs_std: bool,
    pub defines: Vec<String>,
    pub include: Vec<String>,
    pub system_include: Vec<String>,
    pub host: Vec<String>,
    pub cuda: Vec<String>,
    /// For C files, or else for C++ files.
    pub of_language: Vec<String>,
    /// nvcc's options for the GPUs, and for relocatable code.
    pub device_code: Vec<String>,
}

pub fn values(texts: &Texts) -> impl DoubleEndedIterator<Item = String> {
    texts.iter().map(|text| text.value.clone())
}

pub fn profile_flags(profile: &Profile) -> &'static [&'static str] {
    match profile.base {
        BaseProfile::Release => &["-O3", "-DNDEBUG"],
        BaseProfile::Debug => &["-O0", "-g"],
        BaseProfile::RelWithDebInfo => &["-O2", "-g", "-DNDEBUG"],
        BaseProfile::MinSizeRel => &["-Os", "-DNDEBUG"],
        BaseProfile::Dev => &["-O0"],
    }
}

pub fn is_relocatable(unit: &Unit) -> bool {
    is_on(&unit.target.settings.rdc) || is_on(&unit.target.settings.device_lto)
}

fn device_code_flags(unit: &Unit) -> Vec<String> {
    let mut flags = archs::gencodes(&unit.codes, if is_on(&unit.target.settings.device_lto) { "lto" } else { "sm" });
    if is_relocatable(unit) {
        flags.push("-rdc=true".to_owned());
    }
    flags
}

/// Whether link-time optimisation is on after `flags`.
pub fn has_lto<'f>(flags: impl IntoIterator<Item = &'f String>) -> bool {
    let last =
        flags.into_iter().filter(|flag| ["-flto", "-fno-lto"].contains(&flag.split('=').next().unwrap_or(""))).last();
    last.is_some_and(|flag| flag != "-fno-lto")
}

pub fn inherited(workspace: &Workspace, unit: &Unit) -> Result<Inherited> {
    let (home, mut inherited) = (&workspace.home, Inherited::default());
    let mut libraries = vec![unit];
    for used in workspace.visible(unit.uses()) {
        match used {
            Use::Library(id, _) => {
                libraries.push(&workspace.units[id]);
                inherited.std = inherited.std.max(workspace.units[id].public_std().unwrap_or(0));
            }
            Use::Generator(id) => {
                inherited.include.push(generator_folder(workspace, id));
                inherited.generated.extend(generator_outputs(workspace, id));
            }
            Use::Kernel(_) => {}
            Use::Cuda(library, _) => {
                inherited.sees_cuda = true;
                let own = workspace.cuda.as_ref().and_then(|cuda| library.own_prefix(cuda));
                inherited.system_include.extend(own.map(|prefix| utf8(prefix.join("include"))));
            }
            Use::Package(id) => {
                let package = &workspace.packages[id];
                // nvcc searches the toolkit before any system folder, and may find another copy there.
                let toolkit = || workspace.cuda.iter().flat_map(|cuda| &cuda.toolkit.include_dirs);
                let is_in_both = |header: &&str| {
                    package
                        .include
                        .iter()
                        .any(|folder| !paths::is_of_system(folder) && Path::new(folder).join(header).exists())
                        && toolkit().any(|folder| folder.join(header).exists())
                };
                // torch's folders include those of NVIDIA's wheels, which are not to replace the toolkit's.
                let is_shadowed = package.name != "torch" && ALSO_IN_TOOLKITS.iter().any(is_in_both);
                if is_shadowed { &mut inherited.include } else { &mut inherited.system_include }
                    .extend(package.include.iter().map(utf8));
                inherited.defines.extend(package.defines.iter().cloned());
                inherited.host.extend(package.host_flags.iter().cloned());
                // Only packages need this, but with it they take the objects of an ordinary build.
                if !workspace.host.is_msvc() {
                    inherited.host.extend(package.hiding_flags("macro", home));
                }
                inherited.cuda.extend(package.cuda_flags.iter().cloned());
                inherited.std = inherited.std.max(package.std.unwrap_or(0));
                inherited.sees_cuda |= package.needs_cuda;
            }
        }
    }
    for library in libraries {
        let settings = &library.target.settings;
        inherited.include.extend(named_folders(project_folder(workspace, library), &settings.public_include)?);
        inherited.defines.extend(values(&settings.public_defines));
        inherited.host.extend(values(&settings.public_flags.host));
        inherited.cuda.extend(values(&settings.public_flags.cuda));
        inherited.cxx.extend(values(&settings.public_flags.cxx));
        inherited.c.extend(values(&settings.public_flags.c));
    }
    inherited.std = inherited.std.max(unit.target.settings.public_flags.std.as_ref().map_or(0, |std| std.value));
    for kernel in kernel_files::embedded(workspace, unit) {
        let header = kernel_files::header(workspace, kernel);
        inherited.include.extend(header.parent().map(Into::into));
        inherited.generated.push(header);
    }
    if let TargetKind::Extension(binding) = &unit.target.kind {
        if !workspace.host.is_msvc() {
            inherited.host.push("-fvisibility=hidden".to_owned());
        }
        let module = unit.name().rsplit('.').next().unwrap_or_default();
        if matches!(binding.value, Binding::Torch | Binding::TorchStable) {
            inherited.defines.push(format!("TORCH_EXTENSION_NAME={module}"));
        }
        if matches!(binding.value, Binding::Torch | Binding::TorchStable | Binding::TvmFfi) {
            inherited.defines.push(format!("CUBINET_EXTENSION_NAME={module}"));
        }
    }
    if workspace.host.is_msvc() {
        return Ok(inherited);
    }
    inherited.host.extend(workspace.host.target_flags());
    // Through `__FILE__` in their headers, the home folder's path would reach the program.
    if let Some(cuda) = &workspace.cuda
        && cuda.installed.is_some()
        && (inherited.sees_cuda || unit.has_cuda_sources())
    {
        inherited.host.push(format!("-fmacro-prefix-map={}=cuda", cuda.toolkit.root().display()));
    }
    if workspace.host.programs.installed.is_some()
        || inherited.system_include.iter().any(|folder| folder.starts_with(home))
    {
        inherited.host.push(format!("-fmacro-prefix-map={}=packages", home.join("packages").display()));
    }
    if unit.is_loaded() {
        inherited.host.push("-fPIC".to_owned());
    }
    Ok(inherited)
}

impl<'a> Options<'a> {
    pub fn new(
        workspace: &Workspace,
        unit: &Unit,
        inherited: &Inherited,
        flags: &'a Flags,
        language: Language,
    ) -> Result<Self> {
        let cwd = project_folder(workspace, unit);
        let own = named_folders(cwd, &flags.include)?;
        let is_macro =
            |text: &str| text.starts_with(|c: char| c.is_alphabetic() || c == '_') && !text.contains(['\n', '\r']);
        if let Some(wrong) = flags.defines.iter().find(|define| !is_macro(&define.value)) {
            let help = "write \"NAME\" or \"NAME=value\" on one line, without `-D`";
            return Err(wrong.error("this is no macro").help(help));
        }
        // Of two values for a macro the last counts, so the last of equal ones is kept.
        let mut defines = unique(inherited.defines.iter().cloned().chain(values(&flags.defines)).rev());
        defines.reverse();
        let of_packages = inherited.system_include.iter().map(paths::text);
        let toolkit = match &workspace.cuda {
            Some(cuda) if inherited.sees_cuda && language != Language::Cuda => &cuda.toolkit.include_dirs[..],
            _ => &[],
        };
        Ok(Self {
            language,
            flags,
            std: flags.std.as_ref().map_or(DEFAULT_STANDARD, |std| std.value).max(inherited.std),
            needs_std: flags.std.is_some() || inherited.std > DEFAULT_STANDARD,
            defines,
            include: unique(own.iter().chain(&inherited.include).map(|folder| workspace.path_arg(folder, cwd))),
            system_include: unique(toolkit.iter().map(paths::text).chain(of_packages)),
            host: inherited.host.iter().cloned().chain(values(&flags.host)).collect(),
            cuda: inherited.cuda.iter().cloned().chain(values(&flags.cuda)).collect(),
            of_language: match language {
                Language::C => inherited.c.iter().cloned().chain(values(&flags.c)).collect(),
                Language::Assembly => Vec::new(),
                _ => inherited.cxx.iter().cloned().chain(values(&flags.cxx)).collect(),
            },
            device_code: device_code_flags(unit),
        })
    }

    /// For a file that includes nothing from these folders of packages.
    pub fn without_folders(mut self, folders: &[String]) -> Self {
        self.system_include.retain(|folder| !folders.contains(folder));
        self.host.retain(|flag| !folders.iter().any(|folder| flag.contains(&format!("-prefix-map={folder}="))));
        self
    }
}

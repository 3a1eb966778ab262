//! The options that a target's files are compiled with.

use super::Plan;
use super::link_flags::has_lto;
use super::nvcc_options::{self, NvccOption};
use cubinet_base::{Diagnostic, Result, paths, strings, unique};
use cubinet_compiler::quote;
use cubinet_engine::Command;
use cubinet_manifest::{At, Binding, Flags, Linkage, Profile, TargetKind, Texts, is_on};
use cubinet_project::Unit;
use cubinet_project::language::Language;
use cubinet_project::uses::Use;
use cubinet_toolchain::archs;
use std::path::Path;

const DEFAULT_STANDARD: u32 = 17;

/// nvcc's options that a key stands for, as the link must know of them too.
const RESERVED: [(&str, &[&str]); 3] = [
    ("arch", &["-arch", "--gpu-architecture", "-gencode", "--generate-code", "-code", "--gpu-code"]),
    ("rdc", &["-rdc", "--relocatable-device-code", "-dc", "--device-c"]),
    ("device-lto", &["-dlto", "--dlink-time-opt"]),
];

/// What a target takes from all that it uses.
#[derive(Default)]
pub struct Inherited {
    include: Vec<String>,
    system_include: Vec<String>,
    defines: Vec<String>,
    pub host: Vec<String>,
    pub cuda: Vec<String>,
    std: u32,
    /// Whether its C and C++ files see CUDA's headers.
    pub sees_cuda: bool,
    /// Files that must be generated before it compiles.
    pub generated: Vec<String>,
}

/// What a file is compiled with, before it is put in one compiler's words.
pub struct Options {
    pub std: u32,
    pub defines: Vec<String>,
    pub include: Vec<String>,
    pub system_include: Vec<String>,
    pub host: Vec<String>,
    pub cuda: Vec<String>,
}

pub fn values(texts: &Texts) -> impl Iterator<Item = String> {
    texts.iter().map(|text| text.value.clone())
}

pub fn profile_flags(profile: Profile) -> &'static [&'static str] {
    match profile {
        Profile::Release => &["-O3", "-DNDEBUG"],
        Profile::Debug => &["-O0", "-g"],
        Profile::RelWithDebInfo => &["-O2", "-g", "-DNDEBUG"],
        Profile::MinSizeRel => &["-Os", "-DNDEBUG"],
        Profile::Dev => &["-O0"],
    }
}

pub fn is_relocatable(unit: &Unit) -> bool {
    is_on(&unit.target.settings.rdc) || is_on(&unit.target.settings.device_lto)
}

impl Plan<'_> {
    /// Absolute paths of folders that a manifest in `base` names.
    pub fn folders(base: &Path, named: &[At<String>]) -> Result<Vec<String>> {
        let folder = |name: &At<String>| match paths::tidy(&base.join(&name.value)) {
            folder if folder.is_dir() => Ok(paths::text(folder)),
            _ => Err(name
                .error(format!("there is no folder `{}`", name.value))
                .help("paths start at the manifest's folder")),
        };
        named.iter().map(folder).collect()
    }

    pub(super) fn inherited(&self, unit: &Unit) -> Result<Inherited> {
        let (workspace, mut inherited) = (self.workspace, Inherited::default());
        let mut libraries = vec![unit];
        for used in workspace.visible(unit.uses()) {
            match used {
                Use::Library(index, _) => libraries.push(&workspace.units[index]),
                Use::Generator(index) => {
                    inherited.include.push(self.generator_folder(index));
                    inherited.generated.extend(self.generator_outputs(index));
                }
                Use::Cuda(..) => inherited.sees_cuda = true,
                Use::Package(index) => {
                    let package = &workspace.packages[index];
                    // nvcc searches the toolkit before any system folder, and another NCCL may be installed there.
                    let is_shadowed = package.name == "nccl"
                        && workspace
                            .cuda
                            .iter()
                            .flat_map(|cuda| &cuda.toolkit.include_dirs)
                            .any(|folder| folder.join("nccl.h").exists());
                    if is_shadowed { &mut inherited.include } else { &mut inherited.system_include }
                        .extend(package.include.iter().cloned());
                    inherited.defines.extend(package.defines.iter().cloned());
                    inherited.host.extend(package.host_flags.iter().cloned());
                    // Only packages need this, but with it they take the objects of an ordinary build.
                    if !workspace.host.is_msvc() {
                        inherited.host.extend(package.hiding_flags("macro", &self.session.home.folder));
                    }
                    inherited.cuda.extend(package.cuda_flags.iter().cloned());
                    inherited.std = inherited.std.max(package.std.unwrap_or(0));
                    inherited.sees_cuda |= package.needs_cuda;
                }
            }
        }
        for library in libraries {
            inherited.include.extend(Self::folders(self.folder_of(library), &library.target.settings.public_include)?);
            inherited.defines.extend(values(&library.target.settings.public_defines));
        }
        if let TargetKind::Extension(binding) = &unit.target.kind {
            inherited.host.extend((!workspace.host.is_msvc()).then(|| "-fvisibility=hidden".to_owned()));
            let module = unit.name().rsplit('.').next().unwrap_or_default();
            inherited
                .defines
                .extend((binding.value == Binding::Torch).then(|| format!("TORCH_EXTENSION_NAME={module}")));
        }
        if workspace.host.is_msvc() {
            return Ok(inherited);
        }
        inherited.host.extend(workspace.host.target_flags());
        // Through `__FILE__` in their headers, the home folder's path would reach the program.
        let (home, has_cuda) = (&self.session.home.folder, inherited.sees_cuda || unit.has_cuda_sources());
        let toolkit = workspace
            .cuda
            .iter()
            .filter(|cuda| has_cuda && cuda.installed.is_some())
            .map(|cuda| (cuda.toolkit.root().to_owned(), "cuda"));
        let has_packages = workspace.host.programs.installed.is_some()
            || inherited.system_include.iter().any(|folder| Path::new(folder).starts_with(home));
        for (folder, name) in toolkit.chain(has_packages.then(|| (home.join("packages"), "packages"))) {
            inherited.host.push(format!("-fmacro-prefix-map={}={name}", folder.display()));
        }
        if unit.is_loaded() {
            inherited.host.push("-fPIC".to_owned());
        }
        Ok(inherited)
    }

    /// The compiler and its options, up to the source.
    pub(super) fn compiler(
        &self,
        unit: &Unit,
        inherited: &Inherited,
        flags: &Flags,
        language: Language,
    ) -> Result<Command> {
        let (workspace, cwd) = (self.workspace, self.folder_of(unit));
        let own = Self::folders(cwd, &flags.include)?;
        let include = unique(own.iter().chain(&inherited.include).map(|folder| self.shown(folder, cwd)));
        // Of two values for a macro the last counts, so the last of equal ones is kept.
        let mut defines =
            unique(inherited.defines.iter().chain(flags.defines.iter().map(|define| &define.value)).rev());
        defines.reverse();
        if let Some(wrong) = flags.defines.iter().find(|define| {
            !define.value.starts_with(|c: char| c.is_alphabetic() || c == '_') || define.value.contains(['\n', '\r'])
        }) {
            return Err(wrong
                .error("this is no macro")
                .help("write \"NAME\" or \"NAME=value\" on one line, without `-D`"));
        }
        let host = inherited.host.iter().cloned().chain(values(&flags.host));
        let year = flags.std.as_ref().map_or(DEFAULT_STANDARD, |std| std.value).max(inherited.std);
        let (std, cuda) = (format!("-std=c++{year}"), workspace.cuda.as_ref().filter(|_| language == Language::Cuda));
        let toolkit = workspace.cuda.iter().filter(|_| inherited.sees_cuda && cuda.is_none());
        let toolkit = toolkit.flat_map(|cuda| &cuda.toolkit.include_dirs).map(paths::text);
        let system_include = unique(toolkit.chain(inherited.system_include.iter().cloned()));
        let env = &workspace.env_flags;
        if cuda.is_some() {
            refuse_reserved(&flags.cuda, &env.cuda)?;
        }
        // The environment's standard replaces the default one, and yields to one that the sources need.
        let needs_std = flags.std.is_some() || inherited.std > DEFAULT_STANDARD;
        let profile = profile_flags(workspace.profile).iter().map(|flag| flag.to_string());
        let command = |program: &Path, args| {
            Ok(Command { program: program.to_owned(), args, cwd: cwd.to_owned(), env: Vec::new() })
        };

        if workspace.host.is_msvc() {
            let (host, for_nvcc, defines) =
                (host.collect(), inherited.cuda.clone(), defines.into_iter().cloned().collect());
            let options = Options { std: year, defines, include, system_include, host, cuda: for_nvcc };
            let program = cuda.map_or(&workspace.host.programs.cxx, |cuda| &cuda.toolkit.nvcc);
            return command(program, self.msvc_options(unit, options, flags, language, cuda.is_some()));
        }
        let Some(cuda) = cuda else {
            let first = if language == Language::C { &workspace.flags_in_cc } else { &workspace.flags_in_cxx };
            let (programs, mut args) = (&workspace.host.programs, profile.collect::<Vec<_>>());
            let (std, needs_std, variable, own) = match language {
                Language::C => (
                    flags.c_std.as_ref().map(|std| format!("-std=gnu{}", std.value)),
                    flags.c_std.is_some(),
                    &env.c,
                    &flags.c,
                ),
                _ => (Some(std), needs_std, &env.cxx, &flags.cxx),
            };
            args.extend(std);
            args.extend(defines.iter().map(|define| format!("-D{define}")));
            args.extend(include.iter().map(|folder| format!("-I{folder}")));
            args.extend(system_include.into_iter().flat_map(|folder| ["-isystem".to_owned(), folder]));
            let of_environment = first.iter().chain(&env.preprocessor).chain(variable);
            args.extend(of_environment.filter(|flag| !(needs_std && flag.starts_with("-std="))).cloned());
            args.extend(host.chain(values(own)));
            // An archive then serves any linker, and `ar` needs no plugin to index it.
            let is_archived =
                matches!(&unit.target.kind, TargetKind::Library(library) if library.kinds.contains(&Linkage::Static));
            if is_archived && workspace.host.family == "gcc" && has_lto(&args) {
                args.insert(0, "-ffat-lto-objects".to_owned());
            }
            if language == Language::Cuda {
                args.extend(strings(["-x", "c++"]));
            }
            return command(if language == Language::C { &programs.c } else { &programs.cxx }, args);
        };

        // nvcc complains of an option that is given twice.
        let mut of_environment = NvccOption::all(&env.cuda);
        let is_std = |option: &NvccOption| option.is(&["-std", "--std"]);
        of_environment.retain(|option| !(needs_std && is_std(option)));
        let has_level = of_environment.iter().any(|option| option.is(&["-O", "--optimize"]));
        let mut args = vec!["-ccbin".to_owned(), paths::text(&workspace.host.programs.cxx)];
        if !of_environment.iter().any(is_std) {
            args.push(std);
        }
        let profile = profile.filter(|flag| !(has_level && flag.starts_with("-O")));
        args.extend(profile.map(|flag| if flag == "-Os" { quote::for_host(&flag) } else { flag }));
        if workspace.profile == Profile::Dev && cuda.toolkit.has_fast_compile() {
            args.push("--Ofast-compile=max".to_owned());
        }
        args.extend(archs::gencodes(&unit.codes, if is_on(&unit.target.settings.device_lto) { "lto" } else { "sm" }));
        if is_relocatable(unit) {
            args.push("-rdc=true".to_owned());
        }
        args.extend(defines.iter().map(|define| quote::define(define)));
        args.extend(quote::folders("-I", &include).into_iter().chain(quote::folders("-isystem", &system_include)));
        args.extend(nvcc_options::from_preprocessor(&env.preprocessor));
        args.extend(of_environment.iter().flat_map(|option| option.0).cloned());
        args.extend(host.map(|flag| quote::for_host(&flag)));
        args.extend(inherited.cuda.iter().cloned().chain(values(&flags.cuda)));
        // Each file's GPU code stands in assembly under one name, so two such files cannot be optimised as one.
        if has_lto(&nvcc_options::host_words(&args)) {
            args.push(quote::for_host("-fno-lto"));
        }
        command(&cuda.toolkit.nvcc, args)
    }
}

fn refuse_reserved(flags: &Texts, of_environment: &[String]) -> Result<()> {
    let key_for = |option: NvccOption| RESERVED.iter().find(|(_, names)| option.is(names)).map(|(key, _)| *key);
    let (words, mut position) = (Vec::from_iter(values(flags)), 0);
    for option in NvccOption::all(&words) {
        if let Some(key) = key_for(option) {
            return Err(flags[position]
                .error(format!("`{}` cannot stand among the flags", option.name()))
                .help(format!("set the key `{key}`, which the link follows too")));
        }
        position += option.0.len();
    }
    for option in NvccOption::all(of_environment) {
        let help = match key_for(option) {
            Some("arch") => "pass `--arch`, which the link follows too".to_owned(),
            Some(key) => format!("set the key `{key}`, which the link follows too"),
            None if option.is(&["-ccbin", "--compiler-bindir"]) => "name the compiler in CXX".to_owned(),
            None => continue,
        };
        return Err(Diagnostic::usage(format!("`{}` cannot stand in CUDAFLAGS", option.name())).help(help));
    }
    Ok(())
}

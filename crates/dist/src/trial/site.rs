//! A place where packages are installed, and how commands run there with nothing of the build on any path.

use crate::Packed;
use crate::variant::Variant;
use cubinet_base::{Diagnostic, IoContext, Result, folders_in, paths, unique};
use cubinet_engine::Command;
use cubinet_formats::libraries::{is_base, is_driver, is_external};
use cubinet_toolchain::driver::Driver;
use std::path::{Path, PathBuf};

pub struct Site<'a> {
    pub variant: &'a Variant<'a>,
    /// The packages, for messages.
    pub name: String,
    /// For the trial's own files.
    pub scratch: PathBuf,
    /// It has `bin` and `lib`.
    pub prefix: PathBuf,
    /// The Python that imports the packages, if they have modules.
    pub python: Option<PathBuf>,
    /// For packages that are only unpacked: the folder of their modules.
    pub python_path: Option<PathBuf>,
    /// Folders that stand for those of the user's system.
    pub libraries: Vec<PathBuf>,
}

impl<'a> Site<'a> {
    /// With `leaves_all`, the system is to have each library that the packages lack. Otherwise it has only the driver
    /// and what `external` names.
    pub fn new(variant: &'a Variant<'a>, packages: &[&Packed], scratch: &Path, leaves_all: bool) -> Result<Self> {
        // Containers find the driver by this variable.
        let mut libraries = folders_in("LD_LIBRARY_PATH");
        libraries.retain(|folder| folder.join("libcuda.so.1").exists());
        let (stubs, has_driver) = (scratch.join("driver"), Driver::of_this_machine().is_some());
        let external = variant.context.manifest.packaging(variant.facts()).external;
        for library in packages.iter().flat_map(|package| &package.binaries).flat_map(|binary| &binary.outside) {
            let Some(file) = &library.file else { continue };
            if is_driver(&library.soname) {
                if !has_driver {
                    std::fs::create_dir_all(&stubs)
                        .and_then(|()| paths::link(file, &stubs.join(&library.soname)))
                        .cannot("write in", &stubs)?;
                    libraries.push(stubs.clone());
                }
            } else if leaves_all && !is_base(&library.soname) || is_external(&library.soname, &external) {
                libraries.push(file.with_file_name(""));
            }
        }
        Ok(Self {
            variant,
            name: packages.iter().map(|package| paths::name(&package.path)).collect::<Vec<_>>().join(", "),
            scratch: scratch.to_owned(),
            prefix: scratch.join("prefix"),
            python: None,
            python_path: None,
            libraries: unique(libraries),
        })
    }

    pub fn command(&self, program: impl Into<PathBuf>, args: Vec<String>) -> Command {
        let Self { variant, prefix, .. } = self;
        let of_build = [&variant.workspace.layout.root, &variant.context.session.home.folder];
        let mut programs = folders_in("PATH");
        programs.retain(|folder| folder.is_absolute() && !of_build.iter().any(|own| folder.starts_with(own)));
        programs.insert(0, prefix.join("bin"));
        let list = |folders: &[PathBuf]| folders.iter().map(paths::text).collect::<Vec<_>>().join(":");
        let env = [
            ("PATH", list(&programs)),
            ("LD_LIBRARY_PATH", list(&self.libraries)),
            ("LD_PRELOAD", String::new()),
            ("PYTHONPATH", list(self.python_path.as_slice())),
            ("PYTHONHOME", String::new()),
            ("PYTHONNOUSERSITE", "1".to_owned()),
            ("PYTHONDONTWRITEBYTECODE", "1".to_owned()),
        ];
        let env = env.map(|(name, value)| (name.to_owned(), value)).into();
        Command { program: program.into(), args, cwd: self.scratch.clone(), env }
    }

    /// Gives the command's output. `failure` completes "PACKAGE …".
    pub fn run(&self, command: &Command, failure: &str) -> Result<String> {
        cubinet_base::try_run(&mut command.to_std())?.map_err(|said| self.error(&format!("{failure}:\n{said}")))
    }

    pub fn error(&self, failure: &str) -> Diagnostic {
        Diagnostic::failure(format!("{} {failure}", self.name))
            .help("no package was written; leave out `--test` to get them as they are")
    }
}

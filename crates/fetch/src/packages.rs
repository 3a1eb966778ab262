//! Tools, libraries and compilers from conda-forge.

use crate::lock::Want;
use crate::sources::conda::PLATFORM;
use crate::{Home, LockMode};
use cubinet_base::installed::PACKAGES;
use cubinet_base::{Blame, Diagnostic, IoContext, Result, TargetPlatform, Version, paths};
use std::path::{Path, PathBuf};

/// The C library that an installed compiler builds against, unless another is asked for.
const DEFAULT_GLIBC: &str = "2.28";

/// gcc's own specs, less the run path to its folder that conda-forge adds to every link.
const PORTABLE_SPECS: &str = "portable.specs";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostCompiler {
    pub c: PathBuf,
    pub cxx: PathBuf,
    pub archiver: PathBuf,
    /// For one that Cubinet installed: the file for `-specs=`, and the folder of its libstdc++.
    pub installed: Option<(PathBuf, PathBuf)>,
}

fn want(what: &str, specs: &[String]) -> Want {
    Want { name: what.to_owned(), specs: specs.to_vec(), ..Want::default() }
}

fn gcc_want(major: u32, glibc: Option<&Version>, target: TargetPlatform) -> Want {
    let glibc = glibc.map_or(DEFAULT_GLIBC.to_owned(), Version::to_string);
    let (name, system) = match target.is_cross() {
        true => (format!("gcc {major} for {}", target.cpu()), format!("linux-{}", target.cpu().replace("x86_", ""))),
        false => (format!("gcc {major}"), PLATFORM.to_owned()),
    };
    want(&name, &[format!("gxx_impl_{system} {major}.*"), format!("sysroot_{system} <={glibc}")])
}

impl Home {
    fn install(&self, want: &Want, finish: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
        match self.files(want)? {
            files if files.is_empty() => Err(Diagnostic::usage(format!("conda-forge has no {want}"))
                .help("if it has now, run `cubinet lock --update`")),
            files => self.tree(PACKAGES, &want.name, &want.name, &files, finish),
        }
    }

    /// The folder that holds the packages of `specs` and all that they need. `what` names them for the user.
    pub fn packages(&self, what: &str, specs: &[String]) -> Result<PathBuf> {
        self.install(&want(what, specs), |_, _| Ok(()))
    }

    /// Like [`Self::packages`], for the other machine of a cross build.
    pub fn target_packages(&self, what: &str, specs: &[String], target: TargetPlatform) -> Result<PathBuf> {
        self.install(&Want { target: Some(target), ..want(what, specs) }, |_, _| Ok(()))
    }

    /// The sources that Debian builds `package` from, as their authors released them, and their version.
    /// `manifest` is put among them as `cubinet.toml`.
    pub fn source_project(&self, package: &str, manifest: &str) -> Result<(PathBuf, String)> {
        let want = Want { source_package: Some(package.to_owned()), ..want(&format!("{package} sources"), &[]) };
        let files = self.files(&want)?;
        let version = files.first().map_or("", |file| file.package().1).trim_end_matches(".orig.tar.gz").to_owned();
        let label = format!("{package}-{}", cubinet_base::Digest::of(manifest).short());
        let folder = self.tree(PACKAGES, &label, &want.name, &files, |folder, _| {
            let text = format!("project = {{ name = \"{package}\", version = \"{version}\" }}\n{manifest}");
            std::fs::write(folder.join("cubinet.toml"), text).cannot("write in", folder)
        })?;
        Ok((folder, version))
    }

    /// Whether [`Self::packages`] would have nothing to install.
    pub fn has_packages(&self, what: &str, specs: &[String]) -> bool {
        self.known_files(&want(what, specs)).is_some_and(|files| self.installed_tree(PACKAGES, what, &files).is_some())
    }

    /// For what this machine has of its own: `cubinet lock` locks it for machines that do not.
    pub fn keep_in_reserve(&self, what: &str, specs: &[String]) -> Result<()> {
        if self.pins.is_thorough() { self.files(&want(what, specs)).map(drop) } else { Ok(()) }
    }

    /// A project's dependency: its folder and version, or why it must be looked for elsewhere. What is locked must be had.
    pub fn dependency(
        &self,
        name: &str,
        specs: &[String],
        cuda: Option<&Version>,
        target: TargetPlatform,
    ) -> Result<Result<(PathBuf, Option<String>), String>> {
        let target = target.is_cross().then_some(target);
        let want = Want { cuda: cuda.map(|cuda| cuda.major().to_string()), target, ..want(name, specs) };
        let files = match self.files(&want) {
            Err(error)
                if self.pins.mode == LockMode::Frozen || self.pins.is_thorough() && error.blame == Blame::Failure =>
            {
                return Err(error);
            }
            Err(error) if error.blame == Blame::Failure => return Ok(Err(error.message)),
            // Otherwise a package that only the system has would cost a query in every build.
            files => files.inspect_err(|_| self.pin(&want, &[])).unwrap_or_default(),
        };
        if files.is_empty() {
            return Ok(Err(format!("nothing meets `{}`", specs.join(", "))));
        }
        let main = specs.first().and_then(|spec| spec.split([' ', '=', '<', '>']).next());
        let version = files
            .iter()
            .map(|file| file.package())
            .find(|(name, _)| Some(*name) == main)
            .map(|(_, version)| version.to_owned());
        Ok(Ok((self.install(&want, |_, _| Ok(()))?, version)))
    }

    /// `program` from `PATH`, or else from `package`.
    pub fn tool(&self, program: &str, package: &str) -> Result<PathBuf> {
        let specs = [package.to_owned()];
        match which::which(program) {
            Ok(found) => self.keep_in_reserve(package, &specs).map(|()| found),
            Err(_) => Ok(self.packages(package, &specs)?.join("bin").join(program)),
        }
    }

    pub fn keep_gcc_in_reserve(&self, major: u32) -> Result<()> {
        let want = gcc_want(major, None, TargetPlatform::LOCAL);
        self.keep_in_reserve(&want.name, &want.specs)
    }

    /// gcc of this major version, with the headers and libraries of `glibc`.
    pub fn gcc(&self, major: u32, glibc: Option<&Version>, target: TargetPlatform) -> Result<HostCompiler> {
        let want = gcc_want(major, glibc, target);
        let folder = self.install(&want, write_portable_specs).inspect_err(|error| {
            // The system's cross compiler may serve, and should not cost a query in every build.
            if target.is_cross() && error.blame == Blame::Usage && self.pins.mode != LockMode::Frozen {
                self.pin(&want, &[]);
            }
        })?;
        let program = |name: &str| folder.join(format!("bin/{}-conda-linux-gnu-{name}", target.cpu()));
        Ok(HostCompiler {
            c: program("gcc"),
            cxx: program("g++"),
            archiver: program("ar"),
            installed: Some((folder.join(PORTABLE_SPECS), folder.join("lib"))),
        })
    }
}

fn write_portable_specs(folder: &Path, place: &Path) -> Result<()> {
    let files = walkdir::WalkDir::new(folder.join("lib/gcc")).max_depth(3).into_iter().flatten();
    let specs: String = files
        .filter(|file| file.file_name() == "specs")
        .filter_map(|file| std::fs::read_to_string(file.path()).ok())
        .collect();
    let run_path = format!("-rpath {}/lib", place.display());
    let changed: String = specs
        .split_inclusive("\n\n")
        .filter(|spec| spec.contains(&run_path))
        .map(|spec| spec.replace(&run_path, ""))
        .collect();
    paths::write_if_changed(&folder.join(PORTABLE_SPECS), changed.as_bytes()).cannot("write in", folder)
}

//! Tools, libraries and compilers from conda-forge.

use crate::lock::{Artifact, Request};
use crate::pins::LockMode;
use crate::registries::conda::PLATFORM;
use crate::resolver::Resolver;
use crate::trees;
use cubinet_base::installed::PACKAGES;
use cubinet_base::{Blame, Diagnostic, IoContext, OrLog, Result, TargetPlatform, Version, paths};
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

fn request(what: &str, specs: &[String]) -> Request {
    Request { name: what.to_owned(), specs: specs.to_vec(), ..Request::default() }
}

fn gcc_request(major: u32, glibc: Option<&Version>, target: TargetPlatform) -> Request {
    let glibc = glibc.map_or(DEFAULT_GLIBC.to_owned(), Version::to_string);
    let (name, system) = match target.is_cross() {
        true => (format!("gcc {major} for {}", target.cpu()), format!("linux-{}", target.cpu().replace("x86_", ""))),
        false => (format!("gcc {major}"), PLATFORM.to_owned()),
    };
    request(&name, &[format!("gxx_impl_{system} {major}.*"), format!("sysroot_{system} <={glibc}")])
}

/// The packages of one home.
pub struct Packages<'a> {
    pub(crate) resolver: Resolver<'a>,
}

impl Packages<'_> {
    fn install_tree(&self, request: &Request, finish: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
        match self.resolver.files(request)? {
            files if files.is_empty() => Err(Diagnostic::usage(format!("conda-forge has no {request}"))
                .help("if it has now, run `cubinet lock --update`")),
            files => trees::install(self.resolver.downloader, PACKAGES, &request.name, &request.name, &files, finish),
        }
    }

    /// The folder that holds the packages of `specs` and all that they need. `what` names them for the user.
    pub fn install(&self, what: &str, specs: &[String]) -> Result<PathBuf> {
        self.install_tree(&request(what, specs), |_, _| Ok(()))
    }

    /// Like [`Self::install`], for the other machine of a cross build.
    pub fn install_for_target(&self, what: &str, specs: &[String], target: TargetPlatform) -> Result<PathBuf> {
        self.install_tree(&Request { target: Some(target), ..request(what, specs) }, |_, _| Ok(()))
    }

    /// The sources that Debian builds `package` from, as their authors released them, and their version.
    /// `manifest` is put among them as `cubinet.toml`.
    pub fn source_project(&self, package: &str, manifest: &str) -> Result<(PathBuf, String)> {
        let request =
            Request { source_package: Some(package.to_owned()), ..request(&format!("{package} sources"), &[]) };
        let files = self.resolver.files(&request)?;
        let version = files.first().map_or("", |file| file.package().1).trim_end_matches(".orig.tar.gz").to_owned();
        let label = format!("{package}-{}", cubinet_base::Digest::of(manifest).short());
        let folder = trees::install(self.resolver.downloader, PACKAGES, &label, &request.name, &files, |folder, _| {
            let text = format!("project = {{ name = \"{package}\", version = \"{version}\" }}\n{manifest}");
            std::fs::write(folder.join("cubinet.toml"), text).cannot("write in", folder)
        })?;
        Ok((folder, version))
    }

    /// Whether [`Self::dependency`] would have nothing to install, in a build for this machine.
    pub fn has_dependency(&self, name: &str, specs: &[String], cuda: Option<&Version>) -> bool {
        let request = Request { cuda: cuda.map(|cuda| cuda.major().to_string()), ..request(name, specs) };
        let files = self.resolver.known_files(&request);
        files.is_some_and(|files| trees::is_installed(&self.resolver.downloader.home, PACKAGES, name, &files))
    }

    /// For what this machine has of its own: `cubinet lock` locks it for machines that do not.
    pub fn lock_fallback(&self, what: &str, specs: &[String]) -> Result<()> {
        if self.resolver.pins.is_thorough() { self.resolver.files(&request(what, specs)).map(drop) } else { Ok(()) }
    }

    /// A project's dependency: its folder and version, or why it must be looked for elsewhere. What is locked must be had.
    pub fn dependency(
        &self,
        name: &str,
        specs: &[String],
        cuda: Option<&Version>,
        target: TargetPlatform,
    ) -> Result<Result<(PathBuf, Option<String>), String>> {
        let target = if target.is_cross() { Some(target) } else { None };
        let request = Request { cuda: cuda.map(|cuda| cuda.major().to_string()), target, ..request(name, specs) };
        let pins = self.resolver.pins;
        let files = match self.resolver.files(&request) {
            Err(error) if pins.mode == LockMode::Frozen => return Err(error),
            Err(error) if error.blame == Blame::Failure && pins.is_thorough() => return Err(error),
            Err(error) if error.blame == Blame::Failure => return Ok(Err(error.message)),
            // Otherwise a package that only the system has would cost a query in every build.
            Err(_) => {
                self.resolver.pin(&request, &[]);
                Vec::new()
            }
            Ok(files) => files,
        };
        if files.is_empty() {
            return Ok(Err(format!("nothing meets `{}`", specs.join(", "))));
        }
        let main = specs.first().and_then(|spec| spec.split([' ', '=', '<', '>']).next());
        let package = files.iter().map(Artifact::package).find(|(name, _)| Some(*name) == main);
        let version = package.map(|(_, version)| version.to_owned());
        Ok(Ok((self.install_tree(&request, |_, _| Ok(()))?, version)))
    }

    /// `program` from `PATH`, or else from `package`.
    pub fn tool(&self, program: &str, package: &str) -> Result<PathBuf> {
        let specs = [package.to_owned()];
        match which::which(program) {
            Ok(found) => self.lock_fallback(package, &specs).map(|()| found),
            Err(_) => Ok(self.install(package, &specs)?.join("bin").join(program)),
        }
    }

    pub fn lock_fallback_gcc(&self, major: u32) -> Result<()> {
        let request = gcc_request(major, None, TargetPlatform::LOCAL);
        self.lock_fallback(&request.name, &request.specs)
    }

    /// gcc of this major version, with the headers and libraries of `glibc`.
    pub fn gcc(&self, major: u32, glibc: Option<&Version>, target: TargetPlatform) -> Result<HostCompiler> {
        let request = gcc_request(major, glibc, target);
        let folder = self.install_tree(&request, write_portable_specs).inspect_err(|error| {
            // The system's cross compiler may serve, and should not cost a query in every build.
            if target.is_cross() && error.blame == Blame::Usage && self.resolver.pins.mode != LockMode::Frozen {
                self.resolver.pin(&request, &[]);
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
    let files = files.filter(|file| file.file_name() == "specs");
    let specs: String =
        files.filter_map(|file| std::fs::read_to_string(file.path()).or_log("read gcc's specs")).collect();
    let run_path = format!("-rpath {}/lib", place.display());
    let with_run_path = specs.split_inclusive("\n\n").filter(|spec| spec.contains(&run_path));
    let changed = with_run_path.collect::<String>().replace(&run_path, "");
    paths::write_if_changed(&folder.join(PORTABLE_SPECS), changed.as_bytes()).cannot("write in", folder)
}

//! Chooses the place that each dependency comes from, and keeps what was found.

use super::frameworks::{self, FoundTorch, TORCH, TORCH_STABLE, TVM_FFI};
use super::search::{Answer, PREFIX_VARIABLES, Place, Search};
use super::{Interpreters, Package, cmake, known, pkg_config, plain, python, recipes};
use crate::ids::PackageId;
use cubinet_base::{
    Diagnostic, OrLog, PlaceContext, Result, TargetPlatform, Version, folders_in, paths, strings, variable,
};
use cubinet_manifest::{At, Binding, Dependency};
use index_vec::IndexVec;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const SUPPLY_FOR_TARGET: &str = "build it for the target and add its folder to CMAKE_PREFIX_PATH or its `home` variable; \
    name a `sysroot` that has it under [toolchain]; or depend on its sources, with `git`, `url` or `path`";

pub struct Finder<'a> {
    pub search: Search<'a>,
    folder: &'a Path,
    pub pythons: Interpreters<'a>,
    pub cython: cubinet_engine::Command,
    pub packages: IndexVec<PackageId, Package>,
    /// The parts of the toolkit whose headers the packages include.
    pub parts: Vec<&'static str>,
    /// Of each dependency that was found, as conda-forge counts it if it comes from there.
    versions: BTreeMap<String, String>,
    /// The dependencies that are built from their sources, without their programs.
    from_sources: Vec<String>,
}

impl<'a> Finder<'a> {
    /// Names that `uses` takes with no entry under `[dependencies]`.
    pub const BUILT_IN: [&'static str; 9] =
        ["gtest", "catch2", "python", "numpy", "pybind11", "nanobind", TORCH, TORCH_STABLE, TVM_FFI];

    pub fn new(search: Search<'a>, folder: &'a Path, pythons: Interpreters<'a>) -> Self {
        let (cython, packages, parts, versions, from_sources) = Default::default();
        Self { search, folder, pythons, cython, packages, parts, versions, from_sources }
    }

    fn platform(&self) -> TargetPlatform {
        self.search.host.platform()
    }

    /// In a cross build, or for one built from source: this machine's copy of a package that was found, at the target's version, as
    /// what a generator writes must suit the library. Without one, its programs are looked for on PATH.
    pub fn for_this_machine(&self, dependency: &Dependency) -> Result<Option<PathBuf>> {
        let (name, platform) = (&dependency.name.value, self.platform());
        if !platform.is_cross() && !self.from_sources.contains(name) {
            return Ok(None);
        }
        let Some(version) = self.versions.get(name) else { return Ok(None) };
        if platform == TargetPlatform::Windows {
            return Ok(Some(cubinet_toolchain::cross::windows::root_of(name, dependency.home.as_deref()).into()));
        }
        let specs = known::specs_for(dependency);
        let package = specs.first().and_then(|spec| spec.split(' ').next()).unwrap_or(name);
        let spec = format!("{package} {version}").trim_end().to_owned();
        let found = self.search.session.home.packages().dependency(name, &[spec], None, TargetPlatform::LOCAL)?;
        Ok(found.or_log("get a package for this machine").map(|(folder, _)| folder))
    }

    fn add(&mut self, package: Package) -> PackageId {
        self.packages.position(|known| *known == package).unwrap_or_else(|| self.packages.push(package))
    }

    pub fn built_in(&mut self, name: &At<String>) -> Result<PackageId> {
        if let Some(known) = self.packages.position(|package| package.name == name.value) {
            return Ok(known);
        }
        let found = self.find(&Dependency::named(name.clone())).at(&name.place)?;
        Ok(self.add(found.map_err(|reasons| missing(name, &reasons, self.platform()))?))
    }

    /// Whether a package that is named alone can be had without a download.
    pub fn is_installed(&self, name: &str) -> bool {
        let packages = self.search.session.home.packages();
        !self.platform().is_cross() && packages.has_dependency(name, &known::conda_specs(name, ""), self.cuda_for(name))
    }

    /// The toolkit that a package from conda-forge must suit.
    fn cuda_for(&self, name: &str) -> Option<&'a Version> {
        if known::may_need_cuda(name) { self.search.cuda.map(|cuda| &cuda.toolkit.version) } else { None }
    }

    /// What a folder of the user's holds, by its own CMake or pkg-config files if it has any.
    pub fn prebuilt(&mut self, dependency: &Dependency, folder: &Path) -> Result<Option<Package>> {
        let is_described =
            |file: walkdir::DirEntry| file.path().extension().is_some_and(|it| it == "cmake" || it == "pc");
        if walkdir::WalkDir::new(folder).max_depth(5).into_iter().flatten().any(is_described)
            && let Ok(package) = self.look(dependency, Place::Prefix(folder))?
        {
            return Ok(Some(package));
        }
        Ok(plain::prebuilt(&dependency.name.value, folder, self.platform().cpu()))
    }

    /// Takes the package that was made of a dependency's own sources.
    pub fn accept(&mut self, dependency: &Dependency, package: Package) -> Result<PackageId> {
        let name = &dependency.name;
        let needs_cuda = package.needs_cuda || self.search.cuda.is_some() && known::is_for_cuda(&name.value);
        let package =
            checked(dependency, Package { name: name.value.clone(), needs_cuda, ..package }).map_err(|reason| {
                name.error(format!("cannot use `{}`: {reason}", name.value))
                    .help("change its `version` or `link`, or its sources")
            })?;
        let version = package.version.as_ref().map_or(String::new(), |version| format!(" {version}"));
        let place = dependency.path.as_ref().map_or("", |path| path.value.as_str());
        let place = if dependency.is_fetched() { "from its sources".to_owned() } else { format!("in {place}") };
        self.search.session.observer.note("Found", &format!("{}{version} {place}", name.value));
        Ok(self.add(linked_whole(dependency, package)))
    }

    pub fn dependency(&mut self, dependency: &Dependency) -> Result<Option<PackageId>> {
        let (name, session) = (&dependency.name.value, self.search.session);
        let package = match self.find(dependency)? {
            Ok(package) => package,
            Err(reasons) if dependency.optional => {
                session.observer.note("Without", &format!("{name}, which is optional: {reasons}"));
                return Ok(None);
            }
            Err(reasons) => return Err(missing(&dependency.name, &reasons, self.platform())),
        };
        let place = match &package.prefix {
            Some(prefix) if prefix.starts_with(&session.home.folder) => " from conda-forge".to_owned(),
            Some(prefix) => format!(" in {}", prefix.display()),
            None => String::new(),
        };
        let version = package.version.as_ref().map_or(String::new(), |version| format!(" {version}"));
        self.versions.entry(name.clone()).or_insert(package.version.clone().unwrap_or_default());
        let verb = if self.platform() == TargetPlatform::Windows { "Assumed" } else { "Found" };
        session.observer.note(verb, &format!("{name}{version}{place}"));
        Ok(Some(self.add(linked_whole(dependency, package))))
    }

    /// The folder of a project that builds the dependency, if that is how it must be had.
    pub fn sources_of(&mut self, dependency: &Dependency) -> Result<Option<PathBuf>> {
        let (name, platform) = (&dependency.name.value, self.platform());
        let recipe = recipes::for_dependency(dependency, platform, || Ok(self.on_conda_forge(dependency)?.is_ok()))?;
        let Some((package, manifest)) = recipe else { return Ok(None) };
        if self.in_users_prefixes(dependency)?.is_some() {
            return Ok(None);
        }
        let (folder, version) = self.search.session.home.packages().source_project(package, manifest)?;
        if let Some(range) = &dependency.version
            && !Version::leading(&version).is_some_and(|it| range.contains(&it))
        {
            let cause = format!("for {platform}, `{name}` is built from the sources of {version}, not of {range}");
            return Err(Diagnostic::usage(cause).help(SUPPLY_FOR_TARGET));
        }
        self.search.session.observer.note("Found", &format!("{name} {version} as sources, to build for {platform}"));
        self.versions.insert(name.clone(), version);
        self.from_sources.push(name.clone());
        Ok(Some(folder))
    }

    pub fn prepare_cython(&mut self) -> Result<()> {
        self.cython = python::cython(self.search.session, self.pythons.for_tools()?, &self.pythons.build_config())?;
        Ok(())
    }

    /// The packages that an extension with this binding uses.
    pub fn binding(&mut self, binding: &At<Binding>) -> Result<Vec<PackageId>> {
        let name = match binding.value {
            Binding::Pybind11 => "pybind11",
            Binding::Nanobind => "nanobind",
            Binding::Torch => TORCH,
            Binding::TorchStable => TORCH_STABLE,
            Binding::TvmFfi => TVM_FFI,
            Binding::Cython | Binding::C => "python",
        };
        let mut packages = vec![self.built_in(&binding.with(name.to_owned()))?];
        if binding.value == Binding::Torch
            && let Some(prefix) = self.packages[packages[0]].prefix.clone()
        {
            let python = self.pythons.for_extensions(Some(self.search.host))?;
            let python = python::headers(&python, self.platform()).map_err(|reason| binding.error(reason))?;
            let library = if self.platform().os() == "linux" { "libtorch_python.so" } else { "torch_python.lib" };
            let (link, defines) =
                (vec![paths::text(prefix.join("lib").join(library))], strings(["TORCH_API_INCLUDE_EXTENSION_H"]));
            packages.insert(0, self.add(Package { name: "torch-python".to_owned(), link, defines, ..python }));
        }
        if [TORCH, TORCH_STABLE, TVM_FFI].contains(&name) && self.platform().os() == "linux" {
            let python = self.pythons.for_extensions(Some(self.search.host))?;
            let headers = python::headers(&python, self.platform()).map_err(|reason| binding.error(reason))?;
            packages.insert(0, self.add(frameworks::module(self.search.session, headers, name)?));
        }
        Ok(packages)
    }

    /// `None` if no package of this name comes with Python.
    fn of_python(&mut self, dependency: &Dependency) -> Result<Option<Answer>> {
        let (name, search, pythons) = (dependency.name.value.as_str(), self.search, &mut self.pythons);
        let mut python = || pythons.for_extensions(Some(search.host));
        let found = match name {
            _ if dependency.python.is_some() || name == "numpy" && dependency.conda.is_none() => {
                let module = dependency.python.as_deref().unwrap_or(name);
                python::module_headers(search, module, &python()?, &pythons.build_config())?
            }
            "python" => python::headers(&python()?, search.host.platform()),
            "pybind11" | "nanobind" => python::binding_library(search, name, python()?, &pythons.build_config())?,
            TORCH | TORCH_STABLE => {
                let (python, bounds, is_stable) = (python()?, pythons.torch_bounds()?, name == TORCH_STABLE);
                match FoundTorch::find(search, &python, bounds.as_deref(), &pythons.build_config(), is_stable)? {
                    Ok(torch) if is_stable => Ok(torch.stable(search)?),
                    Ok(torch) => Ok(torch.whole(search, &mut self.parts)?),
                    Err(reason) => Err(reason),
                }
            }
            TVM_FFI => frameworks::tvm_ffi(search, &python()?, &pythons.build_config())?,
            _ => return Ok(None),
        };
        Ok(Some(found.map(|package| Package { name: name.to_owned(), ..package })))
    }

    fn find(&mut self, dependency: &Dependency) -> Result<Answer> {
        let is_of_python = dependency.python.is_some()
            || ["python", "numpy", "pybind11", "nanobind"].contains(&dependency.name.value.as_str());
        if self.platform() == TargetPlatform::Windows && !is_of_python {
            return Ok(match dependency.optional {
                true => Err("a plan for Windows cannot look for it".to_owned()),
                false => Ok(known::assumed_on_windows(dependency)),
            });
        }
        if let Some(package) = self.of_python(dependency)? {
            return Ok(package.and_then(|package| checked(dependency, package)));
        }
        if let Some((name, folder)) = dependency.home.as_ref().and_then(|name| Some((name, variable(name)?))) {
            let found = self.look(dependency, Place::Prefix(&paths::tidy(&self.folder.join(&folder))))?;
            // A wrong setting must not pass for an optional package's absence.
            let wrong = |reason| {
                Diagnostic::usage(format!("{name} is {folder}, but {reason}"))
                    .help(format!("point {name} at the folder that holds its `include` and `lib`, or unset it"))
            };
            return found.map(Ok).map_err(wrong);
        }
        let mut reasons = Vec::new();
        if !dependency.system && !known::is_of_the_system(&dependency.name.value) {
            if let Some(package) = self.in_users_prefixes(dependency)? {
                return Ok(Ok(package));
            }
            match self.on_conda_forge(dependency)? {
                Ok(package) => return Ok(Ok(package)),
                Err(reason) => reasons.push(format!("on conda-forge, {reason}")),
            }
        }
        Ok(self.look(dependency, Place::System)?.map_err(|reason| {
            let place = if self.platform().is_cross() { "in the sysroot" } else { "on this system" };
            reasons.push(format!("{place}, {reason}"));
            reasons.join("; ")
        }))
    }

    fn in_users_prefixes(&mut self, dependency: &Dependency) -> Result<Option<Package>> {
        let folders: Vec<PathBuf> =
            PREFIX_VARIABLES.into_iter().flat_map(folders_in).filter_map(|folder| folder.canonicalize().ok()).collect();
        if folders.is_empty() {
            return Ok(None);
        }
        let Ok(package) = self.look(dependency, Place::System)? else { return Ok(None) };
        let Some(Ok(prefix)) = package.prefix.as_deref().map(Path::canonicalize) else { return Ok(None) };
        let is_listed = folders.iter().any(|folder| folder.starts_with(&prefix) || prefix.starts_with(folder));
        Ok(if is_listed && !plain::is_system_prefix(&prefix) { Some(package) } else { None })
    }

    fn on_conda_forge(&mut self, dependency: &Dependency) -> Result<Answer> {
        let name = &dependency.name.value;
        let cuda = self.cuda_for(name);
        let specs = known::specs_for(dependency);
        let packages = self.search.session.home.packages();
        let (prefix, version) = match packages.dependency(name, &specs, cuda, self.platform())? {
            Ok(installed) => installed,
            Err(reason) => return Ok(Err(reason)),
        };
        self.versions.extend(version.clone().map(|version| (name.clone(), version)));
        // conda-forge has held its own number against the range already.
        let range = if known::is_numbered_alike(name) { None } else { dependency.version.clone() };
        let dependency = Dependency { version: range, ..dependency.clone() };
        let found = self.look(&dependency, Place::Prefix(&prefix))?;
        let found = found.map(|package| Package { version: package.version.clone().or(version), ..package });
        Ok(found.map(|package| self.with_its_runtime(package, &prefix)))
    }

    /// conda-forge's libraries may need a newer libstdc++ than the compiler has, and come with one.
    fn with_its_runtime(&self, mut package: Package, prefix: &Path) -> Package {
        let version =
            |path: &Path| Version::leading(paths::name(path.canonicalize().ok()?).strip_prefix("libstdc++.so.")?);
        let theirs = prefix.join("lib/libstdc++.so.6");
        let Search { session, host, .. } = self.search;
        if !package.link.is_empty()
            && !host.static_runtime
            && let Some(Some(ours)) = host.own_library(session, "libstdc++.so").or_log("find libstdc++")
            && version(&theirs) > version(&ours)
        {
            package.link.push(paths::text(theirs));
        }
        package
    }

    fn look(&mut self, dependency: &Dependency, place: Place) -> Result<Answer> {
        let (name, search) = (dependency.name.value.as_str(), self.search);
        let for_cmake = dependency.cmake.is_some()
            || !dependency.components.is_empty()
            || !dependency.targets.is_empty()
            || known::named(name).is_some();
        let mut found = Err("no CMake or pkg-config file describes it".to_owned());
        if name == "nccl" || name == "cudnn" && !for_cmake && dependency.pkg_config.is_none() {
            let mut python = || self.pythons.for_extensions(Some(search.host)).or_log("look in NVIDIA's wheels");
            found = plain::of_nvidia(name, search, place, || Some(python()?.nvidia_folders()));
        } else {
            if dependency.pkg_config.is_some() || !for_cmake {
                found = pkg_config::find(search, dependency, place)?;
            }
            if found.is_err()
                && dependency.pkg_config.is_none()
                && (for_cmake || !known::is_for_cuda(name) || matches!(place, Place::System))
            {
                found = cmake::find(search, dependency, place)?;
            }
            if let (Err(_), Place::Prefix(prefix), false) = (&found, place, for_cmake) {
                let plain = plain::library(name, prefix, self.platform().cpu())
                    .map(|package| Package { needs_cuda: known::is_for_cuda(name), ..package });
                found = plain.ok_or_else(|| found.err().unwrap_or_default());
            }
        }
        Ok(found.and_then(|package| checked(dependency, Package { name: name.to_owned(), ..package })))
    }
}

/// The package as the dependency asks for it, if it can be.
fn checked(dependency: &Dependency, mut package: Package) -> Answer {
    if let Some(range) = dependency.version.as_ref().filter(|range| range.to_string() != "*") {
        match package.version.as_deref() {
            Some(version) if Version::leading(version).is_some_and(|version| range.contains(&version)) => {}
            Some(version) => return Err(format!("it is version {version}, not {range}")),
            None => return Err(format!("it tells no version to hold against {range}")),
        }
    }
    package.include.retain(|folder| folder != "/usr/include");
    let Some(linkage) = dependency.link else { return Ok(package) };
    let mut libraries = package.link.iter_mut().filter(|arg| arg.starts_with('/'));
    if let Some(main) = libraries.next() {
        *main = plain::of_kind(main, linkage).ok_or_else(|| format!("there is no {linkage} library beside {main}"))?;
    }
    // The system's own libraries stay shared.
    let is_own = |library: &str| package.prefix.as_ref().is_some_and(|prefix| Path::new(library).starts_with(prefix));
    for library in libraries.filter(|library| is_own(library) && !plain::is_runtime(library)) {
        *library = plain::of_kind(library, linkage).unwrap_or(library.clone());
    }
    Ok(package)
}

/// With `whole-archive`, its first archive is linked whole. The others are those that it needs.
fn linked_whole(dependency: &Dependency, mut package: Package) -> Package {
    if dependency.whole_archive
        && let Some(first) = package.link.iter().position(|arg| arg.ends_with(".a"))
    {
        package.link.insert(first + 1, "-Wl,--no-whole-archive".to_owned());
        package.link.insert(first, "-Wl,--whole-archive".to_owned());
    }
    package
}

fn missing(name: &At<String>, reasons: &str, platform: TargetPlatform) -> Diagnostic {
    if platform.is_cross() {
        let help = match name.value.as_str() {
            "torch" => "build on the target, in an environment that has its torch",
            _ => SUPPLY_FOR_TARGET,
        };
        return name.error(format!("cannot find `{}` for {platform}: {reasons}", name.value)).help(help);
    }
    let help = if Finder::BUILT_IN[2..].contains(&name.value.as_str()) {
        "activate an environment that has it, or name that Python with `python` under [toolchain]"
    } else {
        "check the name, or give its other names with `conda`, `cmake` or `pkg-config`; for a copy of your own, add its folder to CMAKE_PREFIX_PATH"
    };
    name.error(format!("cannot find `{}`: {reasons}", name.value)).help(help)
}

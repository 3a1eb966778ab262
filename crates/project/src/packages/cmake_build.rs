//! Builds a dependency's CMake project in the home folder, once for all projects with the same tools and settings.
//!
//! It is installed in a prefix of its own, and found there as any package is. One that installs nothing is built as a
//! subproject of the probe, and used from its build tree.

use super::outside_files::{self, OutsideFiles};
use super::search::{Answer, Place, Search};
use super::sources::Sources;
use super::{Package, cmake, cmake_options, known, pkg_config, plain};
use cubinet_base::arch::Code;
use cubinet_base::installed::PACKAGES;
use cubinet_base::{Diagnostic, Digest, Hasher, IoContext, OrLog, Result, paths, strings, variable};
use cubinet_engine::{Command, Streams};
use cubinet_manifest::{Dependency, Linkage};
use cubinet_store::Moment;
use cubinet_toolchain::{Cuda, cross};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Describes the package. It is written last, so a folder without it is that of a build that was stopped.
const DESCRIPTION: &str = ".cubinet-package.json";

/// Of CMake's output, in an error.
const LAST_LINES: usize = 60;

/// Entries of `CMakeCache.txt` that show that a project has looked for CUDA.
const SIGNS_OF_CUDA: [&str; 3] = ["CMAKE_CUDA_COMPILER:", "CUDAToolkit_", "CUDA_TOOLKIT_ROOT_DIR:"];

/// Variables by which the user steers CMake's searches and the compilers.
const VARIABLES: [&str; 8] = [
    "CMAKE_TOOLCHAIN_FILE",
    "PKG_CONFIG_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
];

type Settings = Vec<(String, String)>;

#[derive(Serialize, Deserialize)]
struct Description {
    package: Package,
    outside_files: OutsideFiles,
    /// It uses FetchContent and was built offline, where CMake before 3.30 goes on without what it cannot fetch.
    may_lack_downloads: bool,
}

enum Lookup {
    Built(Box<Package>),
    /// The folder to build it in.
    Missing(PathBuf),
}

fn setting(name: &str, value: impl Into<String>) -> (String, String) {
    (name.to_owned(), value.into())
}

fn list(paths: impl IntoIterator<Item = PathBuf>) -> String {
    Vec::from_iter(paths.into_iter().map(paths::text)).join(";")
}

pub struct CmakeBuild<'a> {
    /// Its toolkit has the libraries that the dependency uses.
    pub search: Search<'a>,
    pub dependency: &'a Dependency,
    pub sources: &'a Sources,
    /// What [`Sources::identity`] gives.
    pub identity: String,
    pub codes: Vec<Code>,
    pub std: u32,
    /// Where the packages that it needs are.
    pub prefixes: Vec<PathBuf>,
    /// `CFLAGS` and its kin.
    pub flags: Vec<(&'static str, Vec<String>)>,
}

impl CmakeBuild<'_> {
    /// The package, if it has been built before.
    pub fn finished(&self) -> Option<Package> {
        for cuda in [None].into_iter().chain(self.search.cuda.map(Some)) {
            if let Lookup::Built(package) = self.look_up(cuda) {
                return Some(*package);
            }
        }
        None
    }

    /// What a build reads is known only afterwards. So a build whose files have changed leads, by those changes, to
    /// the folder of the next, and no finished folder ever changes under its users.
    fn look_up(&self, cuda: Option<&Cuda>) -> Lookup {
        let (session, mut key) = (self.search.session, self.key(cuda));
        loop {
            let name = format!("{}-{}", self.dependency.name.value, key.short());
            let folder = session.home.folder.join(PACKAGES).join(name);
            let Some(built) = read_description(&folder) else { return Lookup::Missing(folder) };
            let changes = built.outside_files.changes(session);
            let is_partial = built.may_lack_downloads && !session.home.is_offline();
            if changes.is_none() && !is_partial {
                return Lookup::Built(Box::new(built.package));
            }
            key = Hasher::new("next CMake build").field(key).list(changes).finish();
        }
    }

    /// A project that never looks for CUDA is built once for all toolkits and architectures.
    pub fn run(&self) -> Result<Package> {
        let (name, cuda) = (&self.dependency.name.value, self.search.cuda);
        self.search.session.observer.note("Building", &format!("{name} with CMake"));
        if (cuda.is_none() || !self.sources.asks_for_cuda())
            && let Some(package) = self.run_for(None)?
        {
            return Ok(package);
        }
        self.run_for(cuda)?.ok_or_else(|| Diagnostic::failure(format!("CMake made nothing of `{name}`")))
    }

    /// `None` if the result would depend on the toolkit, and `cuda` is not given.
    fn run_for(&self, cuda: Option<&Cuda>) -> Result<Option<Package>> {
        let (folder, _alone) = loop {
            let folder = match self.look_up(cuda) {
                Lookup::Built(package) => return Ok(Some(*package)),
                Lookup::Missing(folder) => folder,
            };
            // Build trees and installed files hold the folder's path, so it cannot be filled elsewhere and then renamed.
            let lock = self.search.session.home.lock(&format!("{PACKAGES}-{}", paths::name(&folder)))?;
            if read_description(&folder).is_none() {
                break (folder, lock);
            }
        };
        paths::remove(&folder).cannot("remove", &folder)?;
        let built = self.fill(&folder, cuda);
        if let Ok(Some(description)) = &built {
            let (path, text) = (folder.join(DESCRIPTION), serde_json::to_vec(description).unwrap_or_default());
            paths::write_atomically(&path, &text).cannot("write", &path)?;
        } else {
            paths::remove(&folder).or_log("remove an unfinished build");
        }
        Ok(built?.map(|description| description.package))
    }

    /// Stands for all that is known beforehand to decide the result, and is the same in every home.
    fn key(&self, cuda: Option<&Cuda>) -> Digest {
        let (Search { session, host, .. }, dependency) = (self.search, self.dependency);
        let home = paths::text(&session.home.folder);
        let mut key = Hasher::new("CMake build 2");
        key.field(&self.identity).field(paths::text(paths::relative(&self.sources.top, &self.sources.folder)));
        let settings = [self.cache_entries(cuda), self.environment(cuda), cmake::question(dependency)].concat();
        key.list(settings.iter().map(|(name, value)| format!("{name}={}", value.replace(&home, ""))));
        key.list(VARIABLES.map(|name| variable(name).unwrap_or_default()));
        key.field(format!("{:?} {}", dependency.pkg_config, self.search.cuda.is_some()));
        key.field(format!("{} {} {} {:?}", host.family, host.version, host.glibc_minor, host.cross).replace(&home, ""));
        key.list(cuda.map(|cuda| cuda.toolkit.version.to_string()));
        key.finish()
    }

    /// Of two values for a name the last counts, so the manifest's come last.
    fn cache_entries(&self, cuda: Option<&Cuda>) -> Settings {
        let (programs, dependency) = (&self.search.host.programs, self.dependency);
        let of_toolkit = cuda.iter().flat_map(|cuda| &cuda.toolkit.library_dirs).filter(|lib| !lib.ends_with("stubs"));
        let of_packages = self.prefixes.iter().map(|prefix| prefix.join("lib"));
        let run_paths = ["$ORIGIN/../lib".into()].into_iter().chain(of_toolkit.cloned()).chain(of_packages);
        let mut entries = vec![
            setting("CMAKE_BUILD_TYPE", "Release"),
            setting("CMAKE_C_COMPILER", paths::text(&programs.c)),
            setting("CMAKE_CXX_COMPILER", paths::text(&programs.cxx)),
            setting("CMAKE_CXX_STANDARD", self.std.to_string()),
            setting("CMAKE_POSITION_INDEPENDENT_CODE", "ON"),
            setting("BUILD_SHARED_LIBS", (dependency.link == Some(Linkage::Shared)).to_string()),
            setting("BUILD_TESTING", "OFF"),
            setting("CMAKE_PREFIX_PATH", list(self.prefixes.clone())),
            setting("CMAKE_INSTALL_LIBDIR", "lib"),
            setting("CMAKE_INSTALL_RPATH", list(run_paths)),
            setting("CMAKE_EXPORT_NO_PACKAGE_REGISTRY", "ON"),
            // CMake 4 otherwise refuses the projects that were written for its oldest versions.
            setting("CMAKE_POLICY_VERSION_MINIMUM", "3.5"),
        ];
        if cuda.is_some() {
            let archs = Vec::from_iter(self.codes.iter().map(Code::for_cmake)).join(";");
            entries.push(setting("CMAKE_CUDA_ARCHITECTURES", archs));
        }
        let usual = known::cmake_options(&dependency.name.value).iter().map(|(name, value)| setting(name, *value));
        entries.into_iter().chain(usual).chain(dependency.options.iter().cloned()).collect()
    }

    /// The toolkit is named here and not in the cache, where it then shows only if the project asks for it.
    fn environment(&self, cuda: Option<&Cuda>) -> Settings {
        let mut environment = Vec::new();
        for (name, flags) in self.flags.iter().filter(|(name, _)| cuda.is_some() || *name != "CUDAFLAGS") {
            environment.push(setting(name, shlex::try_join(flags.iter().map(String::as_str)).unwrap_or_default()));
        }
        if let Some(Cuda { toolkit, .. }) = cuda {
            environment.push(setting("CUDACXX", paths::text(&toolkit.nvcc)));
            environment.push(setting("CUDAHOSTCXX", paths::text(&self.search.host.programs.cxx)));
            environment
                .extend(["CUDAToolkit_ROOT", "CUDA_PATH"].map(|name| setting(name, paths::text(toolkit.root()))));
        }
        environment
    }

    fn fill(&self, folder: &Path, cuda: Option<&Cuda>) -> Result<Option<Description>> {
        let (session, started) = (self.search.session, Moment::next());
        // Some projects write among their sources.
        let (work, home) = (folder.join("work"), &session.home.folder);
        cubinet_fetch::copy_sources(&self.sources.top, home, &work.join("source"), cubinet_fetch::Links::Followed)?;
        let source = work.join("source").join(paths::relative(&self.sources.top, &self.sources.folder));
        let build = work.join("build");
        let entries = vec![setting("CMAKE_INSTALL_PREFIX", paths::text(folder))];
        let warnings = self.configure(&source, &build, entries)?;
        let cache = fs::read_to_string(build.join("CMakeCache.txt")).unwrap_or_default();
        let has_entry = |start: &str| cache.lines().any(|line| line.starts_with(start));
        if cuda.is_none() && self.search.cuda.is_some() && SIGNS_OF_CUDA.into_iter().any(has_entry) {
            return Ok(None);
        }
        cmake_options::refuse_unknown(self.dependency, &warnings, &cache, &work.join("source"))?;
        let enables_cuda = cuda.is_some() && has_entry(SIGNS_OF_CUDA[0]);
        let mut answer = None;
        if has_install_rules(&build) {
            self.build(&build, strings(["install"]))?;
            answer = self.find_installed(folder, enables_cuda)?;
        }
        let mut read = BTreeSet::from_iter(outside_files::read_by(session, &build)?);
        let is_installed = answer.is_some();
        let answer = match answer {
            Some(answer) => answer,
            None => {
                paths::remove(&build).cannot("remove", &build)?;
                self.build_as_subproject(&source, &work.join("probe"), enables_cuda)?
            }
        };
        read.extend(outside_files::read_by(session, &work.join("probe/build"))?);
        if is_installed {
            paths::remove(&work).cannot("remove", &work)?;
        }
        let name = &self.dependency.name.value;
        let package = answer.map_err(|reason| {
            Diagnostic::usage(format!("`{name}` is built, but {reason}"))
                .help("name what to link with `targets`; if it is header-only, name its folders with `include`")
        })?;
        Ok(Some(Description {
            package: without_runtime(Package { prefix: Some(folder.to_owned()), ..package }, cuda),
            outside_files: OutsideFiles::new(session, read, started),
            may_lack_downloads: session.home.is_offline() && has_entry("FETCHCONTENT_SOURCE_DIR_"),
        }))
    }

    /// `None` if nothing in the prefix is the package.
    fn find_installed(&self, prefix: &Path, enables_cuda: bool) -> Result<Option<Answer>> {
        let (dependency, probe) = (self.dependency, prefix.join("work/probe"));
        let mut names = installed_configs(prefix);
        let wanted = dependency.cmake.as_ref().unwrap_or(&dependency.name.value);
        names.sort_by_key(|name| !name.eq_ignore_ascii_case(wanted));
        if !names.is_empty() && dependency.pkg_config.is_none() {
            let prefixes = list([prefix.to_owned()].into_iter().chain(self.prefixes.clone()));
            let mut entries = vec![setting("PROBE_NAMES", names.join(";")), setting("CMAKE_PREFIX_PATH", prefixes)];
            if self.search.host.cross.is_some() {
                entries.push(setting("CMAKE_STAGING_PREFIX", paths::text(prefix)));
            }
            let found = self.probe(&probe, entries, enables_cuda)?;
            if !found.is_empty() {
                return Ok(Some(cmake::read(&found, &probe.join("build"), &dependency.components)));
            }
        }
        let described = pkg_config::find(self.search, dependency, Place::Prefix(prefix))?.ok();
        Ok(described
            .or_else(|| plain::library(&dependency.name.value, prefix, self.search.host.platform().cpu()))
            .map(Ok))
    }

    fn build_as_subproject(&self, source: &Path, probe: &Path, enables_cuda: bool) -> Result<Answer> {
        let found = self.probe(probe, vec![setting("PROBE_SOURCE", paths::text(source))], enables_cuda)?;
        let build = probe.join("build");
        let mut package = match cmake::read(&found, &build, &[]) {
            Ok(package) => Package { cmake: None, ..package },
            // It has no library at all, as when it only builds the tests of its headers.
            Err(reason) if found.ends_with("\n\n\n") => return Ok(plain::headers(source).ok_or(reason)),
            Err(reason) => return Ok(Err(reason)),
        };
        // The probe's object waits for the generated headers of all that it uses.
        let mut goals = strings(["CMakeFiles/probe.dir/probe.cpp.o"]);
        for file in package.link.iter_mut().filter(|arg| !arg.starts_with(['-', '/'])) {
            goals.push(file.clone());
            *file = paths::text(build.join(&*file));
        }
        self.build(&build, goals).map(|()| Ok(package))
    }

    /// Configures the probe in `folder`, and returns what it has found.
    fn probe(&self, folder: &Path, more: Settings, enables_cuda: bool) -> Result<String> {
        paths::remove(folder).cannot("remove", folder)?;
        for (name, text) in cmake::FILES {
            paths::write_if_changed(&folder.join(name), text.as_bytes()).cannot("write in", folder)?;
        }
        let entries = [cmake::question(self.dependency), more, vec![setting("PROBE_CUDA", enables_cuda.to_string())]];
        self.configure(folder, &folder.join("build"), entries.concat())?;
        fs::read_to_string(folder.join("build/found.txt")).cannot("read the answer in", folder)
    }

    fn configure(&self, source: &Path, build: &Path, more: Settings) -> Result<String> {
        let Search { session, host, cuda } = self.search;
        let launcher = std::env::current_exe().cannot("find", "cubinet".as_ref())?;
        let mut entries = self.cache_entries(cuda);
        entries.push(setting("CMAKE_MAKE_PROGRAM", paths::text(session.home.packages().tool("ninja", "ninja")?)));
        entries.extend(
            ["C", "CXX", "CUDA"]
                .map(|name| setting(&format!("CMAKE_{name}_COMPILER_LAUNCHER"), paths::text(&launcher))),
        );
        let toolchain = cross::cmake::toolchain_file(session, host, cuda, &self.prefixes)?;
        entries.extend(toolchain.map(|file| setting("CMAKE_TOOLCHAIN_FILE", paths::text(file))));
        if session.home.is_offline() {
            entries.push(setting("FETCHCONTENT_FULLY_DISCONNECTED", "ON"));
            // What cannot be fetched is then an error, and not left out in silence.
            entries.push(setting("CMAKE_POLICY_DEFAULT_CMP0170", "NEW"));
        }
        let mut args = strings(["-S", &paths::text(source), "-B", &paths::text(build), "-GNinja"]);
        args.extend(entries.iter().chain(&more).map(|(name, value)| format!("-D{name}={value}")));
        self.call("configure", args, source)
    }

    fn build(&self, build: &Path, goals: Vec<String>) -> Result<()> {
        let jobs = self.search.session.engine.limits().jobs.to_string();
        let args = strings(["--build", &paths::text(build), "--parallel", &jobs, "--target"]);
        self.call("build", [args, goals].concat(), build).map(drop)
    }

    /// Returns CMake's warnings.
    fn call(&self, verb: &str, args: Vec<String>, cwd: &Path) -> Result<String> {
        let Search { session, cuda, .. } = self.search;
        let (program, limits) = (session.home.packages().tool("cmake", "cmake")?, session.engine.limits());
        let mut env = self.environment(cuda);
        // What an outer command has set for its own build and install is not meant for this one.
        env.extend(
            ["DESTDIR", "CMAKE_INSTALL_MODE", "CUBINET_HOSTED", "CUBINET_PROJECT_DIR"].map(|name| setting(name, "")),
        );
        env.extend([
            setting("CUBINET_JOBS", limits.jobs.to_string()),
            setting("CUBINET_MEMORY", limits.memory.to_string()),
        ]);
        if session.home.is_offline() {
            env.extend(["CUBINET_REMOTE_CACHE", "CUBINET_REMOTE_EXECUTOR"].map(|name| setting(name, "off")));
        }
        let command = Command { program, args, cwd: cwd.to_owned(), env };
        let finished = session.engine.run_at_once(&command, Streams::Captured).cannot("run", &command.program)?;
        if finished.status.is_success() {
            return Ok(String::from_utf8_lossy(&finished.stderr).into_owned());
        }
        let is_configuring = verb == "configure" && !finished.stderr.is_empty();
        let said = if is_configuring { finished.stderr } else { [finished.stdout, finished.stderr].concat() };
        let said = String::from_utf8_lossy(&said);
        let lines: Vec<&str> = said.trim().lines().collect();
        let last = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
        let help = match cuda {
            _ if said.contains("FETCHCONTENT_FULLY_DISCONNECTED") => {
                "its CMake files download other sources, so build it once without `--offline`"
            }
            None if said.contains("CUDA") => "if it needs CUDA, name a toolkit with `cuda` under [toolchain]",
            _ => {
                "set its `options`, name what it needs in its `uses`, or if it is header-only, name its folders with `include`"
            }
        };
        Err(Diagnostic::failure(format!("CMake cannot {verb} `{}`:\n{last}", self.dependency.name.value)).help(help))
    }
}

/// One that was built in a home that has since been moved holds the old paths.
fn read_description(folder: &Path) -> Option<Description> {
    let built: Description = serde_json::from_slice(&fs::read(folder.join(DESCRIPTION)).ok()?).ok()?;
    if built.package.prefix.as_deref() == Some(folder) { Some(built) } else { None }
}

fn has_install_rules(build: &Path) -> bool {
    let mut files = walkdir::WalkDir::new(build).into_iter().flatten();
    files.any(|file| {
        file.file_name() == "cmake_install.cmake"
            && fs::read_to_string(file.path()).is_ok_and(|script| script.contains("file(INSTALL"))
    })
}

/// The names under which `find_package` finds something in `prefix`.
fn installed_configs(prefix: &Path) -> Vec<String> {
    let files = walkdir::WalkDir::new(prefix).max_depth(5).sort_by_file_name().into_iter();
    let files = files.filter_entry(|entry| entry.depth() != 1 || entry.file_name() != "work").flatten();
    let name = |file: walkdir::DirEntry| {
        let file = paths::name(file.path());
        Some(file.strip_suffix("Config.cmake").or(file.strip_suffix("-config.cmake"))?.to_owned())
    };
    files.filter_map(name).collect()
}

/// The toolkit's headers and runtime come with each target that needs them, in the kind that it chooses.
fn without_runtime(mut package: Package, cuda: Option<&Cuda>) -> Package {
    let Some(Cuda { toolkit, .. }) = cuda else { return package };
    let is_of_toolkit = |path: &str| Path::new(path).starts_with(toolkit.root());
    let is_runtime = |arg: &str| {
        let name = paths::name(arg);
        let name = name.strip_prefix("-l").or(name.strip_prefix("lib")).unwrap_or_default();
        name.starts_with("cudart") || name.starts_with("cudadevrt")
    };
    package.include.retain(|folder| !is_of_toolkit(folder));
    package.link.retain(|arg| !is_runtime(arg) && !arg.strip_prefix("-L").is_some_and(is_of_toolkit));
    Package { needs_cuda: true, ..package }
}

//! The part of a config file that finds the toolkit, and the packages that the libraries need.
//!
//! A prefix has a link to each copy that it was built with, and uses that while it is there. A package has none.

use super::cmake_text::{Script, literal, quoted};
use super::installation::{Content, Installation};
use super::library::Export;
use super::portable::{LinkArg, exported_arg};
use crate::locations::PACKAGE_LINKS;
use cubinet_base::paths::is_of_system;
use cubinet_base::{Result, Version, paths};
use cubinet_manifest::Component;
use cubinet_project::packages::{Recipe, is_system_prefix};
use cubinet_project::{Package, PackageId, Workspace};
use std::fs;
use std::path::Path;

/// A config file that is being written.
pub struct Config<'a> {
    pub workspace: &'a Workspace,
    pub project: &'a str,
    /// The variable that holds the prefix, as it is read.
    pub prefix: &'a str,
    pub script: Script,
    /// The links are added to these.
    pub files: &'a mut Installation,
}

/// Two projects may each use a package in their own way.
pub fn package_target(workspace: &Workspace, id: PackageId) -> String {
    format!("{}::_{}", workspace.root_project().about.name, unique_name(workspace, id))
}

fn unique_name(workspace: &Workspace, id: PackageId) -> String {
    format!("{}_{}", workspace.packages[id].name, id.index())
}

impl Config<'_> {
    /// Links the prefix to `folder`, and returns what reads as the folder's path in the file.
    fn link_to(&mut self, name: &str, folder: &Path) -> Result<String> {
        let (place, variable) =
            (format!("lib/{PACKAGE_LINKS}/{}.{name}", self.project), format!("_{}_{name}", self.project));
        self.script.line(format!("get_filename_component({variable} \"{}/{place}\" REALPATH)", self.prefix));
        self.files.add(place, Component::Dev, Content::Link(paths::text(folder)))?;
        Ok(format!("${{{variable}}}"))
    }

    /// The same for a package's folder, unless every system has that.
    fn link_to_package(&mut self, id: PackageId) -> Result<Option<String>> {
        let Some(folder) = &self.workspace.packages[id].prefix else { return Ok(None) };
        if self.workspace.is_for_package() || is_system_prefix(folder) {
            return Ok(None);
        }
        self.link_to(&unique_name(self.workspace, id), folder).map(Some)
    }

    /// A file of the package, as the config file names it.
    pub fn through_link(&mut self, id: PackageId, file: &str) -> Result<String> {
        let link = self.link_to_package(id)?;
        Ok(below_link(&self.workspace.packages[id], link.as_deref(), file))
    }

    fn note_lack_if(&mut self, condition: &str, what: &str) {
        self.script.line_if(condition, format!("string(APPEND _{}_lacks \" {what}\")", self.project));
    }

    pub fn find_toolkit(&mut self, exports: &[Export]) -> Result<()> {
        let (workspace, project) = (self.workspace, self.project);
        let Some(cuda) = &workspace.cuda else { return Ok(()) };
        if !exports.iter().any(|export| export.needs_toolkit() || export.loaded.needs_toolkit()) {
            return Ok(());
        }
        self.script.line("");
        if workspace.is_for_package() {
            self.script.line("find_package(CUDAToolkit QUIET)");
        } else {
            self.script.line("# The toolkit that built it, unless the project names one.");
            let root = self.link_to("cuda", cuda.toolkit.root())?;
            let is_free =
                "NOT DEFINED CUDAToolkit_ROOT AND NOT DEFINED ENV{CUDAToolkit_ROOT} AND NOT CMAKE_CUDA_COMPILER_LOADED";
            self.script.begin_if(format!("{is_free} AND EXISTS \"{root}\""));
            self.script.line(format!("set(CUDAToolkit_ROOT \"${{_{project}_cuda}}\")"));
            self.script.line("find_package(CUDAToolkit QUIET)");
            self.script.line("unset(CUDAToolkit_ROOT)");
            self.script.begin_else();
            self.script.line("find_package(CUDAToolkit QUIET)");
            self.script.end_if();
        }
        let major = cuda.toolkit.version.major();
        let is_missing = format!("NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_VERSION_MAJOR EQUAL {major}");
        self.note_lack_if(&is_missing, &format!("CUDA {major} was not found: set CUDAToolkit_ROOT."));
        Ok(())
    }

    /// Defines the package's target if it can be had. `is_seen` says whether users compile with its headers.
    pub fn find_package(&mut self, id: PackageId, is_seen: bool) -> Result<()> {
        let (workspace, target) = (self.workspace, package_target(self.workspace, id));
        let package = &workspace.packages[id];
        let of_cubinet = recipe_of_cubinet(package);
        let recipe = of_cubinet.as_ref().or(package.cmake.as_ref());
        let names_a_folder =
            |arg: &String| matches!(exported_arg(workspace, arg), Some(LinkArg::Plain(arg)) if arg.contains('/'));
        self.script.line("");
        self.script.begin_if(format!("NOT TARGET {target}"));
        match (self.link_to_package(id)?, recipe) {
            // Its own targets know the order of its archives, also where the user names them too.
            (Some(link), Some(recipe)) if of_cubinet.is_some() => {
                let version =
                    package.version.as_deref().and_then(Version::leading).map(|version| format!(" {version}"));
                self.by_recipe(&target, recipe, &format!("{} CONFIG HINTS \"{link}\"", version.unwrap_or_default()));
            }
            (Some(link), _) => {
                self.script.begin_if(format!("EXISTS \"{link}\""));
                self.as_built(&target, package, Some(&link));
                self.script.begin_else();
                match recipe {
                    Some(recipe) => self.by_recipe(&target, recipe, ""),
                    None => self.by_files(id, is_seen),
                }
                self.script.end_if();
            }
            (None, _) if !workspace.is_for_package() => self.as_built(&target, package, None),
            (None, Some(recipe)) if is_seen || package.link.iter().any(names_a_folder) => {
                self.by_recipe(&target, recipe, "")
            }
            (None, _) => self.by_files(id, is_seen),
        }
        let lack = format!("{} was not found: add its folder to CMAKE_PREFIX_PATH.", literal(&package.name));
        self.note_lack_if(&format!("NOT TARGET {target}"), &lack);
        self.script.end_if();
        Ok(())
    }

    fn as_built(&mut self, target: &str, package: &Package, link: Option<&str>) {
        let linked = |args: &[String]| Vec::from_iter(args.iter().map(|arg| below_link(package, link, arg)));
        self.script.interface(target, &linked(&package.include), &linked(&package.link));
    }

    fn by_recipe(&mut self, target: &str, recipe: &Recipe, options: &str) {
        let (name, upper) = (&recipe.name, recipe.name.to_uppercase());
        let components: String = recipe.components.iter().map(|component| format!(" {}", quoted(component))).collect();
        let components = if components.is_empty() { components } else { format!(" COMPONENTS{components}") };
        self.script.line(format!("find_package({name}{options} QUIET{components})"));
        let has_targets: String = recipe.targets.iter().map(|target| format!(" AND TARGET {target}")).collect();
        self.script.begin_if(format!("{name}_FOUND{has_targets}"));
        self.script.interface(target, &[], &recipe.targets);
        if recipe.targets.is_empty() {
            // Older packages set variables in place of targets.
            let folders = format!("${{{name}_INCLUDE_DIRS}} ${{{upper}_INCLUDE_DIRS}} ${{{upper}_INCLUDE_DIR}}");
            let libraries = format!("${{{name}_LIBRARIES}} ${{{upper}_LIBRARIES}}");
            self.script.line(format!("target_include_directories({target} INTERFACE {folders})"));
            self.script.line(format!("target_link_libraries({target} INTERFACE {libraries})"));
        }
        self.script.end_if();
    }

    /// For a package that has no CMake files: looks for its headers, and for those of its libraries that are not bundled.
    fn by_files(&mut self, id: PackageId, is_seen: bool) {
        let (workspace, target) = (self.workspace, package_target(self.workspace, id));
        let package = &workspace.packages[id];
        let start = format!("{}_{}", self.project, unique_name(workspace, id));
        if let Some(module) = &package.pkg_config {
            self.script.line("find_package(PkgConfig QUIET)");
            self.script.line_if("PKG_CONFIG_FOUND", format!("pkg_check_modules(_{start}_pc QUIET {})", quoted(module)));
        }
        let (mut required, mut folders, mut libraries) = (Vec::new(), Vec::new(), Vec::new());
        // Python's packages lie in no prefix, and their users find them in their own way.
        let is_findable = !package.is_for_python && !["torch", "torch-stable", "tvm-ffi"].contains(&&*package.name);
        let include = if is_seen && is_findable { &package.include[..] } else { &[] };
        for folder in include {
            let Some(header) = sample_header(folder.as_ref(), &package.name) else { continue };
            let variable = format!("{start}_INCLUDE_DIR_{}", folders.len());
            let below = folder.rsplit_once("/include/").map(|(_, below)| format!(" PATH_SUFFIXES {}", quoted(below)));
            let hints = format!("HINTS ${{_{start}_pc_INCLUDE_DIRS}}{}", below.unwrap_or_default());
            self.script.line(format!("find_path({variable} NAMES {} {hints})", quoted(&header)));
            folders.push(format!("${{{variable}}}"));
            required.push(variable);
        }
        for arg in package.link.iter().filter_map(|arg| exported_arg(workspace, arg)) {
            let arg = match arg {
                LinkArg::Bundled(place) => {
                    libraries.push(format!("{}/{}", self.prefix, literal(&place)));
                    continue;
                }
                LinkArg::Plain(arg) => arg,
            };
            let file =
                if arg.starts_with('/') { Some(paths::name(&arg)) } else { arg.strip_prefix("-l:").map(str::to_owned) };
            match file {
                Some(file) if is_findable => {
                    let variable = format!("{start}_LIBRARY_{}", libraries.len());
                    let hints = format!("HINTS ${{_{start}_pc_LIBRARY_DIRS}}");
                    self.script.line(format!("find_library({variable} NAMES {} {hints})", quoted(&file)));
                    libraries.push(format!("${{{variable}}}"));
                    required.push(variable);
                }
                _ if arg.contains('/') && !is_of_system(&arg) => {}
                _ => libraries.push(literal(&arg)),
            }
        }
        self.script.begin_if(if required.is_empty() { "TRUE".to_owned() } else { required.join(" AND ") });
        self.script.interface(&target, &folders, &libraries);
        self.script.end_if();
    }
}

/// `arg` for a config file, with `link` in the place of the package's folder.
fn below_link(package: &Package, link: Option<&str>, arg: &str) -> String {
    let (Some(link), Some(folder)) = (link, &package.prefix) else { return literal(arg) };
    arg.split(&format!("{}/", folder.display())).map(literal).collect::<Vec<_>>().join(&format!("{link}/"))
}

/// A header by which another copy of `folder` can be told: the nearest that has the package's name, or else any.
fn sample_header(folder: &Path, name: &str) -> Option<String> {
    let files = walkdir::WalkDir::new(folder).max_depth(3).into_iter().flatten().filter(|file| file.path().is_file());
    let headers = files.map(|file| paths::text(paths::relative(folder, file.path())));
    let name = name.trim_start_matches("lib").to_lowercase();
    headers.min_by_key(|header| {
        (!header.to_lowercase().contains(&name), header.matches('/').count(), header.len(), header.clone())
    })
}

/// How CMake finds the package, if Cubinet installed it. pkg-config may have described it here.
fn recipe_of_cubinet(package: &Package) -> Option<Recipe> {
    let configs = package.prefix.as_ref()?.join("lib/cmake");
    let config_of = |name: &str| {
        let text = fs::read_to_string(configs.join(format!("{name}/{name}Config.cmake"))).ok()?;
        if text.contains(&format!("add_library({name}::_prefix ")) { Some(text) } else { None }
    };
    if let Some(recipe) = &package.cmake {
        return config_of(&recipe.name).map(|_| recipe.clone());
    }
    let library = package.pkg_config.as_ref()?.trim_end_matches("-static").trim_end_matches("-shared");
    let own_file = package.link.iter().map(paths::name).find(|file| file.starts_with(&format!("lib{library}.")));
    let ending = match own_file {
        Some(file) if file.ends_with(".a") => "_static",
        Some(_) => "_shared",
        None => "",
    };

    let target = |name: &str| format!("{name}::{library}{ending}");
    let has_target =
        |name: &String| config_of(name).is_some_and(|text| text.contains(&format!("add_library({} ", target(name))));
    let name = paths::entries(&configs).iter().map(paths::name).find(has_target)?;
    Some(Recipe { targets: vec![target(&name)], components: Vec::new(), name })
}

//! The commands by which `build` drives Make, Meson and Python's build back ends.

use super::Setup;
use super::makefiles::NAMES as MAKEFILES;
use super::python::Backend;
use cubinet_base::{Diagnostic, Result, paths, strings};
use cubinet_manifest::Profile;
use cubinet_project::Layout;
use cubinet_toolchain::Request;
use std::path::Path;

const USUAL_TOOLKIT: &str = "/usr/local/cuda";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Python,
    Meson,
    Make,
}

/// What the command line says of how to build.
pub struct RecipeOptions<'a> {
    pub targets: &'a [String],
    /// The words after `--`.
    pub extra: &'a [String],
    pub jobs: usize,
    pub keep_going: bool,
    pub verbose: bool,
}

/// Commands, each as its words.
pub struct Recipe {
    /// Run first, and again whenever it changes.
    pub configure: Option<Vec<String>>,
    pub build: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// For a tool that would build for this machine with the other's compiler.
pub fn cannot_cross(tool: &str) -> Diagnostic {
    Diagnostic::usage(format!("`--platform` does not reach a build by {tool}"))
        .help("it works with a cubinet.toml, CMake and Make; `cubinet package` makes wheels for other machines")
}

impl Tool {
    /// The tool for the folder's own build file, if that is not CMake's.
    pub fn of(folder: &Path) -> Option<Self> {
        let has = |name: &str| folder.join(name).is_file();
        if has("setup.py") || has("pyproject.toml") && !Backend::of(folder).name.is_empty() {
            Some(Self::Python)
        } else if has("meson.build") {
            Some(Self::Meson)
        } else {
            MAKEFILES.into_iter().any(has).then_some(Self::Make)
        }
    }

    /// Whether the folder's CMake files are there for a Python build back end.
    pub fn wraps_cmake(folder: &Path) -> bool {
        Backend::of(folder).name.starts_with("scikit_build_core")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "Python",
            Self::Meson => "Meson",
            Self::Make => "Make",
        }
    }

    pub fn recipe(
        self,
        layout: &Layout,
        request: &Request,
        recipe_options: &RecipeOptions,
        setup: &Setup,
    ) -> Result<Recipe> {
        if request.platform.is_cross() && self != Self::Make {
            return Err(cannot_cross(self.name()));
        }
        let (python, uses_torch) = (setup.python.as_ref(), setup.needs.uses_torch);
        let options =
            |prefix: &'static str| request.options.iter().map(move |(name, value)| format!("{prefix}{name}={value}"));
        let switch = |is_on: bool, word: &str| is_on.then(|| word.to_owned());
        let (jobs, output) = (recipe_options.jobs.to_string(), paths::text(&layout.output));
        let mut recipe = Recipe { configure: None, build: Vec::new(), env: Vec::new() };
        match self {
            Self::Make => {
                recipe.build = strings(["make", "-j", &jobs]);
                recipe.build.extend(
                    switch(recipe_options.keep_going, "-k")
                        .into_iter()
                        .chain(Self::redirections(&layout.root, setup))
                        .chain(options("")),
                );
                recipe.build.extend([recipe_options.extra, recipe_options.targets].concat());
            }
            Self::Meson => {
                let kind = ["release", "debug", "debugoptimized", "minsize", "plain"][request.profile as usize];
                let is_named = recipe_options.extra.iter().any(|word| word.contains("buildtype"));
                let own = strings(["meson", "setup", &output])
                    .into_iter()
                    .chain(switch(!is_named, &format!("--buildtype={kind}")));
                recipe.configure = Some(own.chain(options("-D")).chain(recipe_options.extra.iter().cloned()).collect());
                recipe.build = strings(["meson", "compile", "-C", &output, "-j", &jobs]);
                recipe.build.extend(
                    [switch(recipe_options.keep_going, "--ninja-args=-k0"), switch(recipe_options.verbose, "-v")]
                        .into_iter()
                        .flatten(),
                );
                recipe.build.extend_from_slice(recipe_options.targets);
            }
            Self::Python => {
                if let Some(target) = recipe_options.targets.first() {
                    return Err(Diagnostic::usage(format!("a Python project has no target `{target}`"))
                        .help("`build` makes its wheel; name no target"));
                }
                let backend = Backend::of(&layout.root);
                let has = |name: &str| python.is_some_and(|python| python.packages.contains_key(name));
                recipe.build = match python.map(|python| paths::text(&python.program)) {
                    Some(program) if has("pip") => {
                        strings([&program, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "."])
                    }
                    Some(program) => strings(["uv", "build", "--wheel", "--python", &program]),
                    None => strings(["uv", "build", "--wheel"]),
                };
                // An environment of its own would hold a second torch, or none if the project does not list it.
                let is_equipped = has("torch")
                    && (backend.requirements.iter().all(|name| has(name) || name == "wheel" || name == "ninja")
                        || !backend.requirements.iter().any(|name| name == "torch"));
                recipe.build.extend(
                    [switch(uses_torch && is_equipped, "--no-build-isolation"), switch(recipe_options.verbose, "-v")]
                        .into_iter()
                        .flatten(),
                );
                if Self::wraps_cmake(&layout.root) {
                    let kind =
                        format!("--config-settings=cmake.build-type={}", crate::cmake::build_type(request.profile));
                    recipe.build.extend(
                        options("--config-settings=cmake.define.")
                            .chain(switch(request.profile != Profile::Release, &kind)),
                    );
                } else if backend.name == "mesonpy" {
                    recipe.build.extend(options("--config-settings=setup-args=-D"));
                } else {
                    recipe.env = request.options.clone();
                }
                recipe.build.extend_from_slice(recipe_options.extra);
            }
        }
        Ok(recipe)
    }

    /// For make's command line: the variables that the makefile sets to the usual toolkit, set to the view.
    fn redirections(folder: &Path, setup: &Setup) -> Vec<String> {
        let bytes =
            MAKEFILES.iter().find_map(|name| std::fs::read(folder.join(name)).ok()).filter(|_| setup.cuda.is_some());
        String::from_utf8_lossy(&bytes.unwrap_or_default())
            .trim_start_matches('\u{feff}')
            .lines()
            .filter_map(|line| redirection(line, &setup.view))
            .collect()
    }
}

fn redirection(line: &str, view: &Path) -> Option<String> {
    let (name, value) = line.split('#').next()?.split_once('=')?;
    let name = name.trim_end_matches([':', '?']).trim().trim_start_matches("export ");
    let rest = value.trim().trim_matches('"').strip_prefix(USUAL_TOOLKIT)?;
    let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '.');
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_name && !rest.contains(' ')).then(|| format!("{name}={}{rest}", view.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_makefiles() {
        cubinet_fuzz::text(&["export NVCC ?= \"/usr/local/cuda-12.1/bin/nvcc\" # the compiler"], |line| {
            redirection(line, "/view".as_ref())
                .inspect(|word| assert!(!word.starts_with('-') && word.contains("=/view")))
                .is_some()
        });
    }
}

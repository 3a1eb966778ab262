//! What a build has read, for those who must notice a change without running Cubinet's own checks.

use crate::{BuildGraph, BuildState, Step};
use camino::Utf8PathBuf;
use cubinet_base::{OrLog, paths, variable};
use cubinet_engine::{Engine, Fact};
use cubinet_manifest::{Generation, WILDCARDS};
use cubinet_project::Workspace;
use cubinet_store::Stamp;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Names the file in which `watch` wants the paths that each build has read. It is named after its process.
pub const WATCHER_VARIABLE: &str = "CUBINET_WATCHER";

const SOURCE_ENDINGS: [&str; 8] = ["c", "cc", "cpp", "cxx", "cu", "pyx", "s", "S"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    /// As [`Stamp::text`] gives it.
    File(String),
    Absent,
    /// A folder in which a glob may find more: the endings that count, and the files with those and the folders in it.
    Listing {
        endings: BTreeSet<String>,
        left_out: Vec<&'static str>,
        names: BTreeSet<String>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct BuildInputs {
    pub seen: BTreeMap<PathBuf, Seen>,
    /// Set if a step has failed, or has read what is not known.
    pub is_incomplete: bool,
}

impl BuildInputs {
    /// What the plan rests on. Call at once after planning, as it looks at the files as they are now.
    pub fn of_plan(workspace: &Workspace, graph: &BuildGraph) -> Self {
        let mut inputs = Self::default();
        for project in &workspace.projects {
            ["cubinet.toml", "pyproject.toml"].iter().for_each(|name| inputs.add_as_it_is(&project.folder.join(name)));
        }
        workspace.loaded_files.iter().for_each(|file| inputs.add_as_it_is(file));
        let declared = || graph.steps.iter().flat_map(|step| &step.inputs).filter(|path| graph.writer(path).is_none());
        let endings = declared().filter_map(|path| path.extension()).chain(SOURCE_ENDINGS);
        let mut endings: BTreeSet<String> = endings.map(|ending| format!(".{ending}")).collect();
        let mut folders: BTreeSet<PathBuf> = declared().filter_map(|path| Some(path.parent()?.into())).collect();
        folders.retain(|folder| is_in_project(workspace, folder));
        let of_units = workspace.units.iter().map(|unit| (unit.project, &unit.target.settings.sources));
        let of_generators = workspace.generators.iter().filter_map(|generator| match &generator.work {
            Generation::Command { inputs, .. } => Some((generator.project, inputs)),
            Generation::GitVersion(_) => None,
        });
        for (project, globs) in of_units.chain(of_generators) {
            for glob in globs.iter().map(|glob| glob.value.as_str()).filter(|glob| glob.contains(WILDCARDS)) {
                folders.extend(searched_folders(&workspace.projects[project].folder, glob));
                // Where its ending is not plain, any file may match.
                let ending = glob.rsplit(WILDCARDS).next().filter(|ending| !ending.contains([']', '}', '/']));
                endings.insert(ending.unwrap_or_default().to_owned());
            }
        }
        for folder in folders {
            let mut left_out = vec!["__pycache__"];
            if workspace.projects.iter().any(|project| project.folder == folder) {
                left_out.push("build");
            }
            let counts = |path: &PathBuf| {
                let name = paths::name(path);
                let has_ending = endings.iter().any(|ending| name.ends_with(ending));
                !name.starts_with('.') && !left_out.contains(&name.as_str()) && (has_ending || path.is_dir())
            };
            let names = paths::entries(&folder).into_iter().filter(counts).map(paths::name).collect();
            inputs.seen.insert(folder, Seen::Listing { endings: endings.clone(), left_out, names });
        }
        inputs
    }

    /// Adds the files that the steps of `goals` read when they last ran, as they were then.
    pub fn add_steps(&mut self, engine: &Engine, workspace: &Workspace, graph: &BuildGraph, goals: &[Utf8PathBuf]) {
        let state = BuildState::load(engine, &workspace.layout);
        let steps = graph.steps_for(goals);
        let (facts, is_complete) = state.facts_of(steps.iter().map(|id| &graph.steps[*id]));
        self.is_incomplete |= !is_complete;
        // Cubinet's own installs never change.
        let is_outside =
            |path: &Path| !path.starts_with(&workspace.layout.output) && !path.starts_with(&workspace.home);
        for (subject, fact) in facts.into_iter().filter(|(subject, _)| is_outside(subject.as_ref())) {
            let path = PathBuf::from(subject);
            match fact {
                Fact::Content(_, stamp) | Fact::Dated(_, stamp) | Fact::Twin(_, stamp) => {
                    _ = self.seen.insert(path, Seen::File(stamp.text()))
                }
                Fact::Absent if !is_installed(workspace, &path) => _ = self.seen.insert(path, Seen::Absent),
                Fact::Listing(_) => self.add_as_it_is(&path),
                _ => {}
            }
        }
    }

    pub fn add_as_it_is(&mut self, path: &Path) {
        self.seen.insert(path.to_owned(), Stamp::of_file(path).map_or(Seen::Absent, |stamp| Seen::File(stamp.text())));
    }
}

fn is_in_project(workspace: &Workspace, path: &Path) -> bool {
    workspace.projects.iter().any(|project| path.starts_with(&project.folder))
}

/// Whether a package manager has put it there.
fn is_installed(workspace: &Workspace, path: &Path) -> bool {
    path.iter().any(|name| name == "site-packages" || name == "dist-packages")
        || !is_in_project(workspace, path) && paths::is_of_system(&paths::text(path))
}

/// The folders that `glob` can find files in. None if it is a plain path.
fn searched_folders(top: &Path, glob: &str) -> Vec<PathBuf> {
    let Some(wildcard) = glob.find(WILDCARDS) else { return Vec::new() };
    let (base, rest) = glob.split_at(glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let depth = if rest.contains("**") { usize::MAX } else { rest.matches('/').count() };
    let walk = WalkDir::new(paths::tidy(&top.join(base))).max_depth(depth).follow_links(true).into_iter();
    let is_entered = |entry: &walkdir::DirEntry| {
        let name = paths::name(entry.path());
        let is_left_out = name.starts_with('.') || name == "__pycache__" || entry.path() == top.join("build");
        entry.file_type().is_dir() && (entry.depth() == 0 || !is_left_out)
    };
    walk.filter_entry(is_entered).flatten().map(walkdir::DirEntry::into_path).collect()
}

/// Tells `watch`, if that has started this build, which files and folders to look at.
pub fn tell_watcher(engine: &Engine, workspace: &Workspace, graph: &BuildGraph, goals: &[Utf8PathBuf]) {
    let Some(file) = variable(WATCHER_VARIABLE) else { return };
    // The program that it runs may build projects of its own.
    if paths::name(&file) != std::os::unix::process::parent_id().to_string() {
        return;
    }
    let mut inputs = BuildInputs::default();
    inputs.add_steps(engine, workspace, graph, goals);
    let files = inputs.seen.into_iter().filter(|(path, seen)| *seen != Seen::Absent && path.is_file());
    let files = files.map(|(path, _)| path).filter(|path| !is_installed(workspace, path));
    let files = files.chain(workspace.loaded_files.iter().filter(|file| !file.starts_with(&workspace.home)).cloned());
    // A compile that has only failed has left no list of its headers.
    let searched = graph.steps.iter().filter_map(Step::command).flat_map(|command| {
        let named = command.args.iter().filter_map(|arg| arg.strip_prefix("-I").filter(|folder| !folder.is_empty()));
        named.map(|folder| paths::tidy(&command.cwd.join(folder)))
    });
    let is_elsewhere = |folder: &PathBuf| {
        let is_ours = folder.starts_with(&workspace.home) || folder.starts_with(&workspace.layout.output);
        !is_ours && !is_in_project(workspace, folder) && !is_installed(workspace, folder)
    };
    let files = files.chain(cubinet_base::unique(searched).into_iter().filter(is_elsewhere));
    let paths = files.chain(workspace.projects.iter().map(|project| project.folder.clone()));
    let text: String = paths.map(|path| paths::text(path) + "\0").collect();
    let opened = std::fs::File::options().append(true).open(file);
    opened.and_then(|mut file| file.write_all(text.as_bytes())).or_log("tell `watch` of the inputs");
}

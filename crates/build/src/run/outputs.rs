//! Keeps the journal of made files in step with a build.

use crate::graph::{BuildGraph, Step, Symlink, Work};
use crate::locations::output_folder;
use camino::Utf8Path;
use cubinet_base::{IoContext, OrLog, Result, lock, paths, starts_with_any};
use cubinet_engine::Inputs;
use cubinet_project::{Made, Maker, Workspace};
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;

/// Whether a file that an earlier build made still belongs in the build folder.
pub(super) fn is_planned(workspace: &Workspace, graph: &BuildGraph, path: &Utf8Path) -> bool {
    let is_of_test = || {
        let inner = path.strip_prefix(output_folder(workspace)).map_or("", Utf8Path::as_str);
        let mut folders = inner.split('/').filter(|folder| !folder.starts_with('+'));
        match folders.next() {
            Some("obj") => folders.next().is_some_and(|target| starts_with_any(target, &["test.", "bench."])),
            first => matches!(first, Some("tests" | "benches")),
        }
    };
    graph.writer(path).is_some() || workspace.lacks_tests && is_of_test()
}

pub(super) fn make_links(step: &Step) -> Result<()> {
    // Extensions of one package make the same links.
    static LINKING: Mutex<()> = Mutex::new(());
    step.links.iter().try_for_each(|Symlink { path, target }| {
        let (_linking, path) = (lock(&LINKING), path.as_std_path());
        paths::create_parent(path).and_then(|()| paths::link(target.as_ref(), path)).cannot("create", path)
    })
}

/// Removes what earlier builds made and this one does not, so that the folder holds what a clean build's would.
/// Returns whether there was any.
pub(super) fn remove_leftovers(made: &Made, graph: &BuildGraph, is_planned: impl Fn(&str) -> bool) -> Result<bool> {
    let links: HashSet<&str> = graph.steps.iter().flat_map(|step| &step.links).map(|link| link.path.as_str()).collect();
    let is_left_over = |path: &str, maker: &Maker| match maker {
        Maker::Step => !is_planned(path) && !links.contains(path),
        Maker::Beside(output) => !is_planned(output) && !is_planned(path),
        Maker::Tool => false,
    };
    Ok(!made.remove(is_left_over)?.is_empty())
}

/// For a step that is up to date, whose links may still be new.
pub(super) fn keep_step(made: &Made, step: &Step) -> Result<()> {
    for output in step.outputs.iter().filter(|output| made.maker(output.as_str()) != Some(Maker::Step)) {
        made.note(output.as_str(), Maker::Step);
    }
    make_links(step)?;
    step.links.iter().for_each(|link| made.note(link.path.as_str(), Maker::Step));
    Ok(())
}

/// Notes what a step was seen to write besides its outputs, and all in a generator's folder.
pub(super) fn note_side_files(made: &Made, step: &Step, inputs: Option<&Inputs>) {
    let mut written: Vec<PathBuf> = inputs.iter().flat_map(|inputs| inputs.side_outputs()).map(PathBuf::from).collect();
    if matches!(step.work, Work::Compile(_)) {
        // The counts of the old object would not fit the new one.
        paths::remove(step.outputs[0].with_extension("gcda").as_ref()).or_log("remove old coverage counts");
    }
    if let Work::Generate(_, folder) = &step.work {
        written.extend(walkdir::WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path));
    }
    for path in written.iter().map(|path| paths::text(paths::tidy(path))) {
        if made.maker(&path) != Some(Maker::Step) {
            made.note(&path, Maker::Beside(step.outputs[0].to_string()));
        }
    }
}

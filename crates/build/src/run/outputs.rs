//! Keeps the journal of made files in step with a build.

use super::make_links;
use crate::steps::Work;
use crate::{Plan, Step};
use cubinet_base::{Result, paths};
use cubinet_engine::Inputs;
use cubinet_project::made::{Made, Maker};
use std::collections::HashSet;
use std::path::PathBuf;

fn files(step: &Step) -> impl Iterator<Item = &String> {
    step.outputs.iter().chain(step.links.iter().map(|(link, _)| link))
}

/// Removes what earlier builds made and this plan does not, so that the folder holds what a clean build's would.
pub(super) fn remove_leftovers(made: &Made, plan: &Plan) -> Result<()> {
    let links: HashSet<&str> = plan.steps.iter().flat_map(|step| &step.links).map(|(link, _)| &**link).collect();
    let is_left_over = |path: &str, maker: &Maker| match maker {
        Maker::Step => !plan.keeps(path) && !links.contains(path),
        Maker::Beside(output) => !plan.keeps(output) && !plan.keeps(path),
        Maker::Tool => false,
    };
    made.remove(is_left_over).map(drop)
}

pub(super) fn begin_step(made: &Made, step: &Step) {
    files(step).for_each(|path| made.expect(path));
}

pub(super) fn end_step(made: &Made, step: &Step) {
    files(step).for_each(|path| made.note(path, Maker::Step));
}

/// For a step that is up to date, whose links may still be new.
pub(super) fn keep_step(made: &Made, step: &Step) -> Result<()> {
    for output in step.outputs.iter().filter(|output| made.maker(output) != Some(Maker::Step)) {
        made.note(output, Maker::Step);
    }
    make_links(step)?;
    step.links.iter().for_each(|(link, _)| made.note(link, Maker::Step));
    Ok(())
}

/// Notes what a step was seen to write besides its outputs, and all in a generator's folder.
pub(super) fn note_side_files(made: &Made, step: &Step, inputs: Option<&Inputs>) {
    let mut written: Vec<PathBuf> = inputs.iter().flat_map(|inputs| inputs.side_outputs()).map(PathBuf::from).collect();
    if let Work::Generate(_, folder) = &step.work {
        written.extend(walkdir::WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path));
    }
    for path in written.iter().map(|path| paths::text(paths::tidy(path))) {
        if made.maker(&path) != Some(Maker::Step) {
            made.note(&path, Maker::Beside(step.outputs[0].clone()));
        }
    }
}

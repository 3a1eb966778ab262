//! Keeps the journal of made files in step with a build.

use super::make_links;
use crate::made::{Made, Maker};
use crate::steps::Work;
use crate::{Plan, Step};
use cubinet_base::{Result, paths};
use cubinet_exec::Inputs;
use std::collections::HashSet;
use std::path::PathBuf;

fn files(step: &Step) -> impl Iterator<Item = &String> {
    step.outputs.iter().chain(step.links.iter().map(|(link, _)| link))
}

impl Made {
    /// Removes what earlier builds made and this plan does not, so that the folder holds what a clean build's would.
    pub(super) fn remove_leftovers(&self, plan: &Plan) -> Result<()> {
        let links: HashSet<&str> = plan.steps.iter().flat_map(|step| &step.links).map(|(link, _)| &**link).collect();
        let is_left_over = |path: &str, maker: &Maker| match maker {
            Maker::Step => !plan.keeps(path) && !links.contains(path),
            Maker::Beside(output) => !plan.keeps(output) && !plan.keeps(path),
            Maker::Tool => false,
        };
        self.remove(is_left_over).map(drop)
    }

    pub(super) fn begin_step(&self, step: &Step) {
        files(step).for_each(|path| self.expect(path));
    }

    pub(super) fn end_step(&self, step: &Step) {
        files(step).for_each(|path| self.note(path, Maker::Step));
    }

    /// For a step that is up to date, whose links may still be new.
    pub(super) fn keep_step(&self, step: &Step) -> Result<()> {
        for output in step.outputs.iter().filter(|output| self.maker(output) != Some(Maker::Step)) {
            self.note(output, Maker::Step);
        }
        make_links(step)?;
        step.links.iter().for_each(|(link, _)| self.note(link, Maker::Step));
        Ok(())
    }

    /// Notes what a step was seen to write besides its outputs, and all in a generator's folder.
    pub(super) fn note_side_files(&self, step: &Step, inputs: Option<&Inputs>) {
        let mut written: Vec<PathBuf> =
            inputs.iter().flat_map(|inputs| inputs.side_outputs()).map(PathBuf::from).collect();
        if let Work::Generate(_, folder) = &step.work {
            written.extend(walkdir::WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path));
        }
        for path in written.iter().map(|path| paths::text(paths::tidy(path))) {
            if self.maker(&path) != Some(Maker::Step) {
                self.note(&path, Maker::Beside(step.outputs[0].clone()));
            }
        }
    }
}

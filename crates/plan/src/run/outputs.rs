//! Keeps the journal of made files in step with a build.

use super::make_links;
use crate::made::{Made, Maker, Time};
use crate::steps::Work;
use crate::{Plan, Step};
use cubinet_base::{Result, paths};
use std::collections::{HashMap, HashSet};
use std::path::Path;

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

    /// Notes what `steps` have written besides their outputs: all in a generator's folder, and new files that are named
    /// after an output, as a compiler's side files are.
    pub(super) fn note_side_files<'a>(&self, steps: impl Iterator<Item = &'a Step>, since: Time) {
        let note = |path: &Path, output: &str| {
            let text = paths::text(path);
            if self.maker(&text) != Some(Maker::Step) && Time::of_file(path) >= Some(since) {
                self.note(&text, Maker::Beside(output.to_owned()));
            }
        };
        let mut by_folder: HashMap<&Path, HashMap<String, &str>> = HashMap::new();
        for step in steps {
            let output = &step.outputs[0];
            if let Work::Generate(_, folder) = &step.work {
                walkdir::WalkDir::new(folder).into_iter().flatten().for_each(|entry| note(entry.path(), output));
            } else if let Some(folder) = Path::new(output).parent() {
                by_folder.entry(folder).or_default().insert(stem(output.as_ref()), output);
            }
        }
        for (folder, outputs) in by_folder {
            for path in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
                if let Some(output) = outputs.get(&stem(&path)) {
                    note(&path, output);
                }
            }
        }
    }
}

fn stem(path: &Path) -> String {
    path.file_prefix().map(paths::text).unwrap_or_default()
}

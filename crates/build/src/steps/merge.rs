//! One graph from the plans of several variants of a project, in which work that they share is one step.

use super::{Plan, Step, Work};
use cubinet_base::{Diagnostic, Digest, Hasher, Result, paths};
use cubinet_engine::graph::Graph;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

impl<'a> Plan<'a> {
    /// Two steps are one if they differ only in their variant's folder, and wait for the same steps. The later variant's
    /// outputs are then links to the earlier's. All plans have one layout; the result is fit only to be run.
    pub fn merged(first: &Self, others: &[&Self]) -> Result<Self> {
        let mut all = Self::empty(first.session, first.workspace);
        let (mut known, mut sharers) = (HashMap::<Digest, usize>::new(), Vec::<Vec<&str>>::new());
        for plan in [first].iter().chain(others) {
            let graph = Graph::new(plan.needs.iter().map(Vec::as_slice))
                .map_err(|_| Diagnostic::failure("the steps form a cycle"))?;
            let (variant, mut moved) =
                (plan.workspace.variant.as_deref().unwrap_or_default(), vec![0; plan.steps.len()]);
            for &index in graph.order() {
                let step = &plan.steps[index];
                let needs: Vec<usize> = plan.needs[index].iter().map(|need| moved[*need]).collect();
                moved[index] = match known.entry(plan.signature(step, &needs)) {
                    Entry::Occupied(same) => {
                        let Step { outputs, links, .. } = &mut all.steps[*same.get()];
                        let own = step.outputs.iter().cloned().zip(outputs.iter().cloned());
                        links.extend(own.filter(|(link, target)| link != target).chain(step.links.iter().cloned()));
                        sharers[*same.get()].retain(|part| variant.split('-').any(|other| other == *part));
                        *same.get()
                    }
                    Entry::Vacant(new) => {
                        let same_target = |owner: &usize| {
                            let name = plan.workspace.units[*owner].full_name();
                            first.workspace.units.iter().position(|unit| unit.full_name() == name)
                        };
                        let label = step.label.replace(&plan.own_folder(), "");
                        all.steps.push(Step {
                            label,
                            owners: step.owners.iter().filter_map(same_target).collect(),
                            ..step.clone()
                        });
                        all.needs.push(needs);
                        sharers.push(variant.split('-').collect());
                        *new.insert(all.steps.len() - 1)
                    }
                };
                all.writers.extend(step.outputs.iter().map(|output| (output.clone(), moved[index])));
            }
        }
        for (step, parts) in
            all.steps.iter_mut().zip(sharers).filter(|(_, parts)| !others.is_empty() && !parts.is_empty())
        {
            step.label += &format!(" ({})", parts.join(", "));
        }
        Ok(all)
    }

    /// The variant's, as commands name it.
    fn own_folder(&self) -> String {
        paths::text(paths::relative(&self.workspace.layout.root, self.output.as_ref())) + "/"
    }

    /// A path that is the same whichever variant it lies in.
    pub(super) fn without_variant(&self, path: &str) -> String {
        if self.is_for_package() { path.replace(&self.own_folder(), "build/") } else { path.to_owned() }
    }

    fn signature(&self, step: &Step, needs: &[usize]) -> Digest {
        let folder = self.own_folder();
        let hidden = |word: &String| word.replace(&folder, "\0");
        let mut signature = Hasher::new("shared step");
        signature.list(step.outputs.iter().map(hidden)).list(step.inputs.iter().map(hidden));
        signature.list(needs.iter().map(|need| need.to_le_bytes()));
        match &step.work {
            Work::Write(text) => signature.field(text),
            Work::Check(check) => signature.field(&check.text),
            Work::ListStubs => signature.field("stubs"),
            Work::Compile(command) | Work::Link(command) | Work::Generate(command, _) => signature
                .list(command.words().iter().map(hidden))
                .field(hidden(&paths::text(command.cwd.join(""))))
                .list(command.env.iter().flat_map(|(name, value)| [name, value])),
        };
        signature.finish()
    }
}

//! A build as plain data. A step names the files that it reads and writes, and the edges follow from those.

use camino::{Utf8Path, Utf8PathBuf};
use cubinet_base::{Diagnostic, Place, Result, paths};
use cubinet_engine::Command;
use cubinet_engine::graph::Graph;
use cubinet_manifest::{KernelLimits, Linkage};
use cubinet_project::{Layout, UnitId, Use, Workspace};
use index_vec::IndexVec;
use std::collections::HashMap;

/// For `ar`: append to a new archive, with an index and without times.
pub(crate) const ARCHIVE_MODE: &str = "qcsD";

index_vec::define_index_type! { pub struct StepId = usize; DISPLAY_FORMAT = "#{}"; }

#[derive(Clone, Debug)]
pub enum Work {
    Compile(Command),
    Link(Command),
    /// With the folder that it fills.
    Generate(Command, Utf8PathBuf),
    Write(String),
    /// Reads a target's objects, then the device link if there is one, and writes an empty file.
    Check(KernelCheck),
    /// Writes a version script that hides the kernel stubs in its inputs.
    ListStubs,
}

#[derive(Clone, Debug)]
pub struct KernelCheck {
    pub limits: KernelLimits,
    /// The limits as text, so that a change of them runs the step again.
    pub text: String,
    /// A kernel's figures are final only there, as they cover the functions that it calls.
    pub has_device_link: bool,
}

#[derive(Clone, Debug)]
pub struct Symlink {
    pub path: Utf8PathBuf,
    pub target: Utf8PathBuf,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// What it has done, as in "Compiled".
    pub verb: &'static str,
    pub label: String,
    pub work: Work,
    /// Absolute paths, as all below. For a compile: its source, and what must be generated first.
    pub inputs: Vec<Utf8PathBuf>,
    pub outputs: Vec<Utf8PathBuf>,
    pub links: Vec<Symlink>,
    /// The steps that write its inputs.
    pub needs: Vec<StepId>,
    /// The variables that a generator is to get besides those that it names.
    pub variables: Vec<String>,
    /// The targets that it is part of.
    pub owners: Vec<UnitId>,
    /// Whether it makes a generator's program in a cross build.
    pub is_for_this_machine: bool,
    /// Whether it links a file that may need nothing of torch but the stable ABI.
    pub keeps_to_stable_abi: bool,
    pub place: Place,
}

impl Step {
    pub(crate) fn new(verb: &'static str, label: String, work: Work, outputs: Vec<Utf8PathBuf>, place: &Place) -> Self {
        Self {
            verb,
            label,
            work,
            inputs: Vec::new(),
            outputs,
            links: Vec::new(),
            needs: Vec::new(),
            variables: Vec::new(),
            owners: Vec::new(),
            is_for_this_machine: false,
            keeps_to_stable_abi: false,
            place: place.clone(),
        }
    }

    pub fn command(&self) -> Option<&Command> {
        match &self.work {
            Work::Compile(command) | Work::Link(command) | Work::Generate(command, _) => Some(command),
            Work::Write(_) | Work::Check(_) | Work::ListStubs => None,
        }
    }

    /// Its outputs and its links.
    pub(crate) fn made_files(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().chain(self.links.iter().map(|link| &link.path)).map(|path| path.as_str())
    }
}

/// A target's compiled sources.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub all: Vec<Utf8PathBuf>,
    /// Those that nvcc compiles.
    pub cuda: Vec<Utf8PathBuf>,
    /// Those with relocatable device code.
    pub relocatable: Vec<Utf8PathBuf>,
    pub has_cuda: bool,
    pub has_cxx: bool,
    pub has_c: bool,
}

/// What the steps make of one target.
#[derive(Clone, Debug, Default)]
pub struct Artifacts {
    pub objects: Objects,
    /// The files that building it makes.
    pub goals: Vec<Utf8PathBuf>,
    /// For a test with `run`.
    pub test_command: Option<Command>,
    /// The archive that holds its device link, which `install` takes.
    pub standalone_archive: Option<Utf8PathBuf>,
}

/// Static libraries that share relocatable device code without one using the other. Their own device links cannot be in
/// one program, so the files that `install` writes name one archive of them all, with one device link.
#[derive(Clone, Debug)]
pub struct JointArchive {
    pub libraries: Vec<UnitId>,
    pub file: Utf8PathBuf,
}

#[derive(Debug, Default)]
pub struct BuildGraph {
    pub(crate) layout: Layout,
    pub(crate) steps: IndexVec<StepId, Step>,
    pub targets: IndexVec<UnitId, Artifacts>,
    pub(crate) joint_archives: Vec<JointArchive>,
    /// What `cubinet build` makes when it is given no target: all of the project but its tests.
    pub default_goals: Vec<Utf8PathBuf>,
    /// By a path's text, which is quicker to hash than its parts.
    pub(crate) writers: HashMap<String, StepId>,
    /// Steps by their command less its output, so that identical ones run once.
    pub(crate) by_command: HashMap<Command, StepId>,
}

impl BuildGraph {
    pub(crate) fn new(layout: &Layout) -> Self {
        Self { layout: layout.clone(), ..Self::default() }
    }

    pub(crate) fn add(&mut self, step: Step) -> Result<StepId> {
        for output in &step.outputs {
            if let Some(other) = self.writers.insert(output.to_string(), self.steps.next_idx()) {
                let first = &self.steps.get(other).unwrap_or(&step).place;
                let file = self.layout.short(&paths::text(&first.file.path));
                return Err(Diagnostic::usage(format!("two steps would write {}", self.layout.short(output.as_str())))
                    .at(&step.place)
                    .help(format!("the other is at {file}:{}; rename one of them", first.line())));
            }
        }
        Ok(self.steps.push(step))
    }

    /// Gives each step its `needs`, and refuses a cycle.
    pub(crate) fn connect(&mut self) -> Result<()> {
        for id in self.ids() {
            self.steps[id].needs = self.steps[id].inputs.iter().filter_map(|input| self.writer(input)).collect();
        }
        self.tasks(&self.ids()).map(drop)
    }

    pub fn ids(&self) -> Vec<StepId> {
        self.steps.indices().collect()
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id]
    }

    pub fn writer(&self, path: &Utf8Path) -> Option<StepId> {
        self.writers.get(path.as_str()).copied()
    }

    /// Whether the target has anything to link.
    pub(crate) fn has_objects(&self, id: UnitId) -> bool {
        !self.targets[id].objects.all.is_empty()
    }

    pub(crate) fn joint_archive(&self, library: UnitId) -> Option<&JointArchive> {
        self.joint_archives.iter().find(|joint| joint.libraries.contains(&library))
    }

    /// The shared libraries that `uses` load, less any that have no objects.
    pub fn shared_libraries<'a>(&self, workspace: &'a Workspace, uses: impl Iterator<Item = &'a Use>) -> Vec<UnitId> {
        let libraries = workspace.needed(uses).into_iter().filter_map(|used| used.library());
        let shared = libraries.filter(|(id, kind)| *kind == Linkage::Shared && self.has_objects(*id));
        shared.map(|(id, _)| id).collect()
    }

    /// The files that building these targets makes.
    pub fn goals(&self, units: &[UnitId]) -> Vec<Utf8PathBuf> {
        units.iter().flat_map(|unit| self.targets[*unit].goals.clone()).collect()
    }

    /// The same for targets that are to run, and so may load the files of any kernel.
    pub fn goals_to_run(&self, workspace: &Workspace, units: &[UnitId]) -> Vec<Utf8PathBuf> {
        let kernels = workspace.units.iter_enumerated().filter(|(_, unit)| unit.section() == "kernel");
        self.goals(&Vec::from_iter(units.iter().copied().chain(kernels.map(|(id, _)| id))))
    }

    /// The generated files that any compile waits for.
    pub fn needed_by_compiles(&self) -> Vec<Utf8PathBuf> {
        let compiles = self.steps.iter().filter(|step| matches!(step.work, Work::Compile(_)));
        compiles.flat_map(|step| &step.inputs).filter(|input| self.writer(input).is_some()).cloned().collect()
    }

    /// The steps that `goals` take, sorted.
    pub(crate) fn steps_for(&self, goals: &[Utf8PathBuf]) -> Vec<StepId> {
        let mut is_needed = index_vec::index_vec![false; self.steps.len()];
        let mut open: Vec<StepId> = goals.iter().filter_map(|goal| self.writer(goal)).collect();
        while let Some(id) = open.pop() {
            if !std::mem::replace(&mut is_needed[id], true) {
                open.extend(&self.steps[id].needs);
            }
        }
        self.steps.indices().filter(|id| is_needed[*id]).collect()
    }

    /// The `chosen` steps, which are sorted, as the engine schedules them. A task's number is its position among them.
    pub(crate) fn tasks(&self, chosen: &[StepId]) -> Result<Graph> {
        let position = |id: &StepId| chosen.binary_search(id).ok();
        let needs: Vec<Vec<usize>> =
            chosen.iter().map(|id| self.steps[*id].needs.iter().filter_map(position).collect()).collect();
        Graph::new(needs.iter().map(Vec::as_slice)).map_err(|cycle| {
            let labels: Vec<&str> =
                cycle.iter().chain(cycle.first()).map(|task| &*self.steps[chosen[*task]].label).collect();
            Diagnostic::usage(format!("steps wait for each other in a cycle: {}", labels.join(" → ")))
                .at(&self.steps[chosen[cycle[0]]].place)
                .help("a generator's program must not use what the generator makes")
        })
    }

    /// The same steps, each after those that it needs.
    pub(crate) fn in_order(&self, chosen: &[StepId]) -> Result<Vec<StepId>> {
        Ok(self.tasks(chosen)?.order().iter().map(|task| chosen[*task]).collect())
    }
}

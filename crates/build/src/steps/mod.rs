//! Turns a workspace into steps. A step names the files that it reads and writes, and the graph follows from those.

mod archive;
mod compile;
mod cpu_features;
mod device_link;
mod flags;
mod generate;
mod limits;
mod link;
mod link_flags;
mod merge;
mod msvc;
mod nvcc_options;
mod shipped;
mod stubs;

pub use archive::JointArchive;
pub use link::{Closure, PACKAGE_LINKS};
pub use shipped::Shipped;
pub(crate) use stubs::list_stubs;

use cubinet_base::installed::PACKAGES;
use cubinet_base::{Diagnostic, Place, Result, paths};
use cubinet_engine::Command;
use cubinet_engine::graph::Graph;
use cubinet_manifest::{Linkage, ProjectVersion, TargetKind};
use cubinet_project::Unit;
use cubinet_project::workspace::Workspace;
use cubinet_toolchain::Session;
use std::collections::HashMap;
use std::path::Path;

/// For `ar`: append to a new archive, with an index and without times.
pub(crate) const ARCHIVE_MODE: &str = "qcsD";

#[derive(Clone, Debug)]
pub enum Work {
    Compile(Command),
    Link(Command),
    /// With the folder that it fills.
    Generate(Command, String),
    Write(String),
    Check(limits::Check),
    /// Writes a version script that hides the kernel stubs in its inputs.
    ListStubs,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// What it has done, as in "Compiled".
    pub verb: &'static str,
    pub label: String,
    pub work: Work,
    /// Absolute paths, as all below. For a compile: its source, and what must be generated first.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Symbolic links to make, each with where it leads.
    pub(crate) links: Vec<(String, String)>,
    /// The variables that a generator is to get besides those that it names.
    pub variables: Vec<String>,
    /// The targets that it is part of.
    pub owners: Vec<usize>,
    /// Whether it makes a generator's program in a cross build.
    pub(crate) is_for_this_machine: bool,
    place: Place,
}

impl Step {
    fn new(verb: &'static str, label: String, work: Work, output: String, place: &Place) -> Self {
        Self {
            verb,
            label,
            work,
            inputs: Vec::new(),
            outputs: vec![output],
            links: Vec::new(),
            variables: Vec::new(),
            owners: Vec::new(),
            is_for_this_machine: false,
            place: place.clone(),
        }
    }

    pub fn command(&self) -> Option<&Command> {
        match &self.work {
            Work::Compile(command) | Work::Link(command) | Work::Generate(command, _) => Some(command),
            Work::Write(_) | Work::Check(_) | Work::ListStubs => None,
        }
    }
}

/// A target's compiled sources.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub all: Vec<String>,
    /// Those that nvcc compiles.
    pub cuda: Vec<String>,
    /// Those with relocatable device code.
    pub relocatable: Vec<String>,
    pub has_cuda: bool,
    pub has_cxx: bool,
    pub has_c: bool,
}

pub struct Plan<'a> {
    pub session: Session<'a>,
    pub workspace: &'a Workspace,
    pub steps: Vec<Step>,
    pub needs: Vec<Vec<usize>>,
    /// By target.
    pub objects: Vec<Objects>,
    /// By target: the files that building it makes.
    goals: Vec<Vec<String>>,
    /// By target: the command of a test.
    pub(crate) test_commands: HashMap<usize, Command>,
    /// By target: the archive that holds its device link, which `install` takes.
    pub(crate) standalone_archives: HashMap<usize, String>,
    pub(crate) joint_archives: Vec<JointArchive>,
    writers: HashMap<String, usize>,
    /// Steps by their command less its output, so that identical ones run once.
    known: HashMap<Command, usize>,
    output: String,
    /// The plan of the workspace's `native`, while the generators are planned.
    native: Option<Box<Plan<'a>>>,
}

impl<'a> Plan<'a> {
    fn empty(session: Session<'a>, workspace: &'a Workspace) -> Self {
        Self {
            session,
            workspace,
            steps: Vec::new(),
            needs: Vec::new(),
            objects: Vec::new(),
            goals: vec![Vec::new(); workspace.units.len()],
            test_commands: HashMap::new(),
            standalone_archives: HashMap::new(),
            joint_archives: Vec::new(),
            writers: HashMap::new(),
            known: HashMap::new(),
            output: paths::text(workspace.output()),
            native: None,
        }
    }

    pub fn new(session: Session<'a>, workspace: &'a Workspace) -> Result<Self> {
        let (count, mut plan) = (workspace.units.len(), Self::empty(session, workspace));
        plan.native = workspace.native.as_ref().map(|native| Self::new(session, native).map(Box::new)).transpose()?;
        (0..workspace.generators.len()).try_for_each(|generator| plan.generate(generator))?;
        plan.add_native_steps()?;
        plan.objects = (0..count).map(|unit| plan.compile(unit)).collect::<Result<_>>()?;
        plan.link_all()?;
        (0..count).try_for_each(|unit| plan.check_limits(unit))?;
        plan.needs = plan
            .steps
            .iter()
            .map(|step| step.inputs.iter().filter_map(|input| plan.writers.get(input).copied()).collect())
            .collect();
        if let Err(cycle) = Graph::new(plan.needs.iter().map(Vec::as_slice)) {
            let labels: Vec<&str> =
                cycle.iter().chain(cycle.first()).map(|step| plan.steps[*step].label.as_str()).collect();
            let error = Diagnostic::usage(format!("steps wait for each other in a cycle: {}", labels.join(" → ")));
            return Err(error
                .at(&plan.steps[cycle[0]].place)
                .help("a generator's program must not use what the generator makes"));
        }
        Ok(plan)
    }

    /// Takes over the steps that make the programs which the generators run.
    fn add_native_steps(&mut self) -> Result<()> {
        let Some(native) = self.native.take() else { return Ok(()) };
        let wanted: Vec<String> = self.steps.iter().flat_map(|step| step.inputs.iter().cloned()).collect();
        native.steps_for(&wanted).into_iter().map(|index| native.steps[index].clone()).try_for_each(|step| {
            let label = format!("{} for this machine", step.label);
            self.add(Step { label, owners: Vec::new(), is_for_this_machine: true, ..step })
        })
    }

    fn add(&mut self, step: Step) -> Result<()> {
        for output in &step.outputs {
            if let Some(other) = self.writers.insert(output.clone(), self.steps.len()) {
                let first = &self.steps.get(other).unwrap_or(&step).place;
                let error = Diagnostic::usage(format!("two steps would write {}", self.workspace.layout.short(output)))
                    .at(&step.place);
                let file = self.workspace.layout.short(&paths::text(&first.file.path));
                return Err(error.help(format!("the other is at {file}:{}; rename one of them", first.line())));
            }
        }
        self.steps.push(step);
        Ok(())
    }

    /// Adds the step that `make` gives for `command` with `-o output`, unless that command is planned already. Returns the output.
    fn add_once(
        &mut self,
        owner: usize,
        command: Command,
        output: String,
        make: impl FnOnce(Command, String) -> Step,
    ) -> Result<String> {
        if let Some(known) = self.known.get(&command) {
            self.steps[*known].owners.push(owner);
            return Ok(self.steps[*known].outputs[0].clone());
        }
        let mut full = command.clone();
        let output = if self.workspace.host.is_msvc() { output + "bj" } else { output };
        match self.shown(&output, &command.cwd) {
            shown if command.program == Path::new("cl") => full.args.push(format!("/Fo{shown}")),
            shown => full.args.extend(["-o".to_owned(), shown]),
        }
        self.known.insert(command, self.steps.len());
        self.add(Step { owners: vec![owner], ..make(full, output.clone()) }).map(|()| output)
    }

    /// A path as a command in `cwd` is given it. Relative paths make results the same in every checkout.
    fn shown(&self, path: &str, cwd: &Path) -> String {
        let below = cwd.to_str().and_then(|cwd| path.strip_prefix(cwd)?.strip_prefix('/'));
        let moves_with_cwd = || {
            let is_ours = self.workspace.projects.iter().any(|project| Path::new(path).starts_with(&project.folder));
            let is_fetched = |path: &Path| {
                ["git", PACKAGES].iter().any(|kind| path.starts_with(self.session.home.folder.join(kind)))
            };
            is_ours && !is_fetched(cwd) && !is_fetched(path.as_ref())
        };
        let shown = match below {
            Some(below) => below.to_owned(),
            None if Path::new(path) == cwd || moves_with_cwd() => paths::text(paths::relative(cwd, path.as_ref())),
            None => path.to_owned(),
        };
        if shown.is_empty() || shown.starts_with(['-', '@']) { format!("./{shown}") } else { shown }
    }

    fn folder_of(&self, unit: &Unit) -> &'a Path {
        &self.workspace.projects[unit.project].folder
    }

    /// `folder/name` in the build folder, with the name of any other project in between.
    fn private_folder(&self, folder: &str, project: usize, name: &str) -> String {
        match project == self.workspace.root() {
            true => format!("{}/{folder}/{name}", self.output),
            false => format!("{}/{folder}/+{}/{name}", self.output, self.workspace.projects[project].about.name),
        }
    }

    fn object_folder(&self, unit: &Unit) -> String {
        self.private_folder("obj", unit.project, &unit.full_name())
    }

    /// The file that a target links to. `kind` matters only for libraries.
    pub fn product(&self, unit: &Unit, kind: Linkage) -> String {
        if let Some(product) = self.workspace.host.is_msvc().then(|| self.msvc_product(unit, kind)).flatten() {
            return product;
        }
        let (output, name) = (&self.output, unit.name());
        match &unit.target.kind {
            TargetKind::Library(_) if kind == Linkage::Static => format!("{output}/lib/lib{name}.a"),
            TargetKind::Library(_) => format!("{output}/lib/{}", self.shared_names(unit)[0]),
            TargetKind::Program if unit.project != self.workspace.root() => {
                format!("{}/{name}", self.private_folder("tools", unit.project, "bin"))
            }
            TargetKind::Program => format!("{output}/bin/{name}"),
            TargetKind::Test(_) => format!("{output}/tests/{name}"),
            TargetKind::Extension(_) => {
                format!(
                    "{output}/lib/{}{}",
                    name.replace('.', "/"),
                    self.workspace.python.as_ref().map_or(".so", |python| &python.suffix)
                )
            }
        }
    }

    /// A shared library's file, its soname, and the name that linkers look for.
    pub fn shared_names(&self, unit: &Unit) -> [String; 3] {
        let (project, plain) = (&self.workspace.projects[unit.project], format!("lib{}.so", unit.name()));
        let library = if let TargetKind::Library(library) = &unit.target.kind { Some(library) } else { None };
        let of_project = project.about.version.as_ref().map(|version| {
            let whole = project.facts.project_version.as_str();
            match version.value {
                // The commit is no part of a file's name.
                ProjectVersion::FromGit => {
                    whole.split(char::is_alphabetic).next().unwrap_or(whole).trim_end_matches('.')
                }
                _ => whole,
            }
        });
        let version = library.and_then(|library| library.version.as_deref()).or(of_project);
        let soversion = library
            .and_then(|library| library.soversion.as_deref())
            .or(version.and_then(|version| version.split(['.', '-', '+']).next()));
        [version.or(soversion), soversion, None]
            .map(|ending| ending.map_or(plain.clone(), |ending| format!("{plain}.{ending}")))
    }

    /// The files that building these targets makes.
    pub fn goals(&self, units: &[usize]) -> Vec<String> {
        units.iter().flat_map(|unit| self.goals[*unit].clone()).collect()
    }

    /// What `cubinet build` makes when it is given no target: all of the project but its tests.
    pub fn default_goals(&self) -> Vec<String> {
        let units: Vec<usize> =
            self.workspace.own_units().filter(|(_, unit)| unit.section() != "test").map(|(index, _)| index).collect();
        let own = (0..self.workspace.generators.len())
            .filter(|index| self.workspace.generators[*index].project == self.workspace.root());
        self.goals(&units).into_iter().chain(own.flat_map(|generator| self.generator_outputs(generator))).collect()
    }

    /// The generated files that any compile waits for.
    pub fn needed_by_compiles(&self) -> Vec<String> {
        let compiles = self.steps.iter().filter(|step| matches!(step.work, Work::Compile(_)));
        compiles.flat_map(|step| &step.inputs).filter(|input| self.writes(input)).cloned().collect()
    }

    /// The steps that `goals` take, in the plan's order.
    pub(crate) fn steps_for(&self, goals: &[String]) -> Vec<usize> {
        let mut is_needed = vec![false; self.steps.len()];
        let mut open: Vec<usize> = goals.iter().filter_map(|goal| self.writers.get(goal).copied()).collect();
        while let Some(step) = open.pop() {
            if !std::mem::replace(&mut is_needed[step], true) {
                open.extend(&self.needs[step]);
            }
        }
        (0..is_needed.len()).filter(|step| is_needed[*step]).collect()
    }

    /// Whether a file that an earlier build made still belongs in the build folder.
    pub fn keeps(&self, path: &str) -> bool {
        let is_of_test = || {
            path.strip_prefix(&self.output)
                .is_some_and(|rest| rest.starts_with("/tests/") || rest.starts_with("/obj/test."))
        };
        self.writes(path) || self.workspace.lacks_tests && is_of_test()
    }

    fn writes(&self, path: &str) -> bool {
        self.writers.contains_key(path)
    }
}

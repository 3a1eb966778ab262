//! What each step last ran with, and so whether it must run again.
//!
//! Steps share most of their arguments and facts. Each is stored once and checked once, which is what makes a no-op quick.

use crate::graph::{Step, Work};
use cubinet_base::{Digest, Hasher, IoContext, OrLog, Result, lock, paths};
use cubinet_compiler::{Reason, Report};
use cubinet_engine::{Engine, Fact, Inputs, surely_absent};
use cubinet_project::Layout;
use cubinet_store::{Stamp, seal, unseal};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    args: Vec<u32>,
    /// The facts within the project, then the others. Empty if they are not known.
    sets: Vec<u32>,
    outputs: Vec<(String, Option<Stamp>)>,
    millis: u64,
}

/// The file's content. Numbers are indices into the lists.
#[derive(Default, Serialize, Deserialize)]
struct Tables {
    args: Vec<String>,
    facts: Vec<(String, Fact)>,
    sets: Vec<Vec<u32>>,
    records: Vec<Record>,
}

/// The item's index, once it is among the `known`.
fn intern<T: Eq + Hash>(known: &mut IndexSet<T>, item: T) -> u32 {
    known.insert_full(item).0 as u32
}

/// The next file's content, as it grows.
#[derive(Default)]
struct Next {
    args: IndexSet<String>,
    facts: IndexSet<(String, Fact)>,
    sets: IndexSet<Vec<u32>>,
    /// By first output.
    records: BTreeMap<String, Record>,
}

pub struct BuildState<'a> {
    engine: &'a Engine,
    layout: &'a Layout,
    old: Tables,
    by_output: HashMap<String, usize>,
    /// Each fact as it stands today, or `None` if it no longer holds.
    confirmed: Vec<OnceLock<Option<Fact>>>,
    /// For each set, its first fact that no longer holds.
    broken: Vec<OnceLock<Option<u32>>>,
    /// A generator may write anywhere, and a link may lead to its files, so what was confirmed before it no longer counts. This holds
    /// what has been since.
    reconfirmed: Mutex<Option<HashMap<u32, bool>>>,
    next: Mutex<Next>,
}

/// A state from another version, or from a folder that has since been moved, is not read.
fn key(layout: &Layout) -> Digest {
    Hasher::new("build state 3").field(env!("CARGO_PKG_VERSION")).field(paths::text(&layout.root)).finish()
}

/// All that says what a step does. A change of it runs the step again.
fn args(step: &Step) -> impl Iterator<Item = &str> {
    let text = match &step.work {
        Work::Write(text) => text,
        Work::Check(check) => &check.text,
        _ => "",
    };
    let paths = step.command().into_iter().flat_map(|command| [&command.cwd, &command.program]);
    let args = step.command().into_iter().flat_map(|command| &command.args);
    let command = paths.filter_map(|path| path.to_str()).chain(args.map(String::as_str));
    // The inputs and outputs of a generator or a check need not stand in its command.
    let (inputs, outputs) = match step.work {
        Work::Generate(..) | Work::Check(_) | Work::ListStubs => (&step.inputs[..], &step.outputs[..]),
        Work::Compile(_) | Work::Link(_) | Work::Write(_) => Default::default(),
    };
    let files = inputs.iter().chain(outputs).map(|file| file.as_str());
    // The version header is written by Cubinet, which reads no variable.
    let variables = if matches!(step.work, Work::Generate(..)) { &step.variables[..] } else { &[] };
    text.lines().chain(command).chain(files).chain(variables.iter().map(String::as_str))
}

impl<'a> BuildState<'a> {
    pub fn load(engine: &'a Engine, layout: &'a Layout) -> Self {
        let bytes = std::fs::read(layout.own("state")).or_log("read the state of the last build");
        let old: Tables = bytes.and_then(|bytes| unseal(&key(layout), &bytes)).unwrap_or_default();
        Self {
            engine,
            layout,
            by_output: old.records.iter().map(|record| record.outputs[0].0.clone()).zip(0..).collect(),
            confirmed: old.facts.iter().map(|_| OnceLock::new()).collect(),
            broken: old.sets.iter().map(|_| OnceLock::new()).collect(),
            old,
            reconfirmed: Mutex::default(),
            next: Mutex::default(),
        }
    }

    fn old_record(&self, step: &Step) -> Option<&Record> {
        self.by_output.get(step.outputs[0].as_str()).map(|index| &self.old.records[*index])
    }

    pub fn millis(&self, step: &Step) -> Option<u64> {
        self.old_record(step).map(|record| record.millis).filter(|millis| *millis > 0)
    }

    /// The facts of these steps' last runs, each once, and whether every step has left its own.
    pub fn facts_of<'s>(&self, steps: impl Iterator<Item = &'s Step>) -> (Vec<&(String, Fact)>, bool) {
        let (mut sets, mut is_complete) = (IndexSet::new(), true);
        for step in steps {
            let own = self.old_record(step).map_or(&[][..], |record| &record.sets);
            is_complete &= !own.is_empty();
            sets.extend(own);
        }
        let facts: IndexSet<u32> =
            sets.into_iter().flat_map(|set: &u32| self.old.sets[*set as usize].clone()).collect();
        (facts.into_iter().map(|index| &self.old.facts[index as usize]).collect(), is_complete)
    }

    /// `None` if the step is up to date. Ask only once the steps that it needs are done.
    pub fn reason_to_run(&self, step: &Step) -> Option<Reason> {
        let Some(record) = self.old_record(step) else { return Some(Reason::FirstRun) };
        let old_args = || record.args.iter().map(|arg| self.old.args[*arg as usize].as_str());
        if !old_args().eq(args(step)) {
            let (old, new): (Vec<_>, Vec<_>) =
                (old_args().map(String::from).collect(), args(step).map(String::from).collect());
            return Reason::between_flags(&old, &new);
        }
        if record.sets.is_empty() {
            return Some(Reason::Unrecorded);
        }
        if let Some(broken) = record.sets.iter().find_map(|set| self.first_broken(*set)) {
            let (subject, fact) = &self.old.facts[broken as usize];
            return Some(Reason::of_fact(subject, fact, |path| self.layout.short(path)));
        }
        let (path, _) =
            record.outputs.iter().find(|(path, stamp)| stamp.is_none() || Stamp::of_file(path.as_ref()) != *stamp)?;
        Some(Reason::OutputChanged { path: self.layout.short(path) })
    }

    fn holds(&self, index: usize) -> bool {
        let (path, fact) = &self.old.facts[index];
        self.confirmed[index].get_or_init(|| self.engine.confirm(path, fact.clone())).is_some()
    }

    /// Checks the facts that no step can change until `is_done` is set, last first to meet the build halfway.
    pub fn check_ahead(&self, is_done: &AtomicBool) {
        let facts = self.outside_facts().rev().take_while(|_| !is_done.load(Ordering::Relaxed));
        facts.filter(|(_, (_, fact))| *fact != Fact::Absent).for_each(|(index, _)| _ = self.holds(index));
    }

    /// Checks most failed lookups at once, by listing their folders.
    pub fn check_lookups(&self) {
        let is_open = |index: usize, fact: &Fact| *fact == Fact::Absent && self.confirmed[index].get().is_none();
        let lookups = self.outside_facts().filter(|(index, (_, fact))| is_open(*index, fact));
        for index in surely_absent(lookups.map(|(index, (path, _))| (index, path.as_str()))) {
            _ = self.confirmed[index].set(Some(Fact::Absent));
        }
    }

    fn outside_facts(&self) -> impl DoubleEndedIterator<Item = (usize, &(String, Fact))> {
        let (facts, output) = (self.old.facts.iter().enumerate(), paths::text(&self.layout.output));
        facts.filter(move |(_, (path, _))| !path.starts_with(&output) && !path.contains("/../"))
    }

    fn first_broken(&self, set: u32) -> Option<u32> {
        if let Some(known) = &mut *lock(&self.reconfirmed) {
            let holds_now = |index: u32| {
                let (subject, fact) = &self.old.facts[index as usize];
                self.engine.confirm(subject, fact.clone()).is_some()
            };
            let mut facts = self.old.sets[set as usize].iter().copied();
            return facts.find(|index| !*known.entry(*index).or_insert_with(|| holds_now(*index)));
        }
        let is_broken = |index: &u32| !self.holds(*index as usize);
        *self.broken[set as usize].get_or_init(|| self.old.sets[set as usize].iter().copied().find(is_broken))
    }

    /// Notes a step that ran. Without `inputs` it will run again.
    pub fn record(&self, step: &Step, inputs: Option<Inputs>, report: &Report) {
        if matches!(step.work, Work::Generate(..) | Work::Write(_)) {
            *lock(&self.reconfirmed) = Some(HashMap::new());
        }
        let outputs = step.outputs.iter().map(|output| (output.to_string(), Stamp::of_file(output.as_ref()))).collect();
        let root = paths::text(&self.layout.root);
        let next = &mut *lock(&self.next);
        let parts = inputs
            .map(|inputs| <[Vec<_>; 2]>::from(inputs.0.into_iter().partition(|(path, _)| path.starts_with(&root))));
        let mut set = |facts: Vec<_>| {
            intern(&mut next.sets, facts.into_iter().map(|fact| intern(&mut next.facts, fact)).collect())
        };
        let record = Record {
            sets: parts.into_iter().flatten().map(&mut set).collect(),
            args: args(step).map(|arg| intern(&mut next.args, arg.to_owned())).collect(),
            outputs,
            millis: ((report.timing.cpu_seconds * 1e3) as u64).max(self.millis(step).unwrap_or(0)),
        };
        next.records.insert(step.outputs[0].to_string(), record);
    }

    pub fn save(self, is_planned: impl Fn(&str) -> bool) -> Result<()> {
        let mut next = std::mem::take(&mut *lock(&self.next));
        let today =
            |index: usize| self.confirmed[index].get().and_then(Option::as_ref).unwrap_or(&self.old.facts[index].1);
        let is_planned = |record: &&Record| is_planned(&record.outputs[0].0);
        let is_unchanged = next.records.is_empty() && self.old.records.iter().all(|record| is_planned(&record));
        // A file that was only touched has a new stamp, and keeping that spares hashing it next time.
        if is_unchanged && self.old.facts.iter().enumerate().all(|(index, (_, fact))| today(index) == fact) {
            // Freeing it piece by piece would be a tenth of a build with nothing to do.
            std::mem::forget(self);
            return Ok(());
        }
        let mut moved_sets = vec![None; self.old.sets.len()];
        for old in self.old.records.iter().filter(is_planned) {
            let name = &old.outputs[0].0;
            if next.records.contains_key(name) {
                continue;
            }
            let mut moved = |set: &u32| {
                *moved_sets[*set as usize].get_or_insert_with(|| {
                    let facts = self.old.sets[*set as usize]
                        .iter()
                        .map(|fact| (self.old.facts[*fact as usize].0.clone(), today(*fact as usize).clone()));
                    intern(&mut next.sets, facts.map(|fact| intern(&mut next.facts, fact)).collect())
                })
            };
            let record = Record {
                sets: old.sets.iter().map(&mut moved).collect(),
                args: old.args.iter().map(|arg| intern(&mut next.args, self.old.args[*arg as usize].clone())).collect(),
                ..old.clone()
            };
            next.records.insert(name.clone(), record);
        }
        let tables = Tables {
            args: next.args.into_iter().collect(),
            facts: next.facts.into_iter().collect(),
            sets: next.sets.into_iter().collect(),
            records: next.records.into_values().collect(),
        };
        let path = self.layout.own("state");
        seal(&key(self.layout), &tables).and_then(|bytes| paths::write_atomically(&path, &bytes)).cannot("write", &path)
    }
}

//! A build on a simulated clock. What starts when and where is decided by the scheduler's own `graph`, `admission`
//! and `placement`; only the cores, the network and the workers are made up.

use super::recording::{CHAINS, Recording, Stage};
use cubinet_engine::admission::{self, Claim, State};
use cubinet_engine::graph::{Graph, Progress};
use cubinet_engine::placement::{self, RemoteStatus, Urgency};
use cubinet_engine::{Limits, Workers};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// A worker's time to set an action up and capture its outputs, and the requests around it.
const ACTION_MILLIS: u64 = 300;

#[derive(Clone, Copy)]
pub struct Setup {
    pub files: usize,
    pub cores: usize,
    pub workers: usize,
    pub files_in_flight: usize,
    pub gigabits: u64,
}

/// Busy times are added up over all cores or workers. All are microseconds.
#[derive(Default)]
pub struct Outcome {
    pub wall: u64,
    /// On what no worker can do.
    pub cores_bound: u64,
    pub workers_busy: u64,
    pub uplink_busy: u64,
    pub downlink_busy: u64,
    pub stages: usize,
}

/// A file, and a stage of it.
type Task = (usize, usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    RanHere,
    Uploaded,
    RanThere,
    Downloaded,
}

struct Compile<'a> {
    progress: Progress<'a>,
    idle_threads: usize,
    begun: u64,
}

struct Build<'a> {
    setup: Setup,
    recording: &'a Recording,
    now: u64,
    events: BTreeSet<(u64, Task, Event)>,
    compiles: BTreeMap<usize, Compile<'a>>,
    /// For what must run here, and for spare cores. As the engine's gates, each lets its first into the ledger.
    lines: [BTreeSet<(Reverse<u64>, Task)>; 2],
    leases: Vec<(Task, Claim)>,
    /// Sent, but with no worker yet. Each has its priority in the line for spare cores.
    on_offer: BTreeMap<Task, u64>,
    to_upload: VecDeque<Task>,
    is_uploading: bool,
    downlink_free: u64,
    queue: VecDeque<Task>,
    idle_workers: usize,
    outcome: Outcome,
}

pub fn simulate(recording: &Recording, setup: Setup) -> Outcome {
    let graphs: Vec<Graph> = recording.files.iter().map(|file| file.graph(setup.workers > 0)).collect();
    let mut build = Build {
        setup,
        recording,
        now: 0,
        events: BTreeSet::new(),
        compiles: BTreeMap::new(),
        lines: Default::default(),
        leases: Vec::new(),
        on_offer: BTreeMap::new(),
        to_upload: VecDeque::new(),
        is_uploading: false,
        downlink_free: 0,
        queue: VecDeque::new(),
        idle_workers: setup.workers,
        outcome: Outcome::default(),
    };
    // A first build does not know which files are long.
    let all = Graph::independent(setup.files);
    let mut files = all.progress(&vec![1; setup.files]);
    loop {
        while build.compiles.len() < setup.files_in_flight
            && let Some((file, _)) = files.start_next()
        {
            build.begin(file, &graphs[file % graphs.len()]);
        }
        build.grant();
        build.feed_workers();
        let Some((time, task, event)) = build.events.pop_first() else { break };
        build.now = time;
        if build.handle(task, event) && build.finish(task) {
            files.finish(task.0, true);
        }
    }
    assert!(files.is_over());
    Outcome { wall: build.now, ..build.outcome }
}

impl<'a> Build<'a> {
    fn stages(&self, file: usize) -> &'a [Stage] {
        &self.recording.files[file % self.recording.files.len()].0
    }

    fn stage(&self, (file, stage): Task) -> &'a Stage {
        &self.stages(file)[stage]
    }

    fn workers(&self) -> Option<Workers> {
        (self.setup.workers > 0).then_some(Workers { files: self.setup.files_in_flight, shares_cores: true })
    }

    fn after(&mut self, micros: u64, task: Task, event: Event) {
        self.events.insert((self.now + micros, task, event));
    }

    fn transfer_micros(&self, bytes: u64) -> u64 {
        bytes * 8 / (self.setup.gigabits * 1000)
    }

    fn begin(&mut self, file: usize, graph: &'a Graph) {
        let costs: Vec<u64> = self.stages(file).iter().map(|stage| stage.millis).collect();
        let idle_threads = if self.workers().is_some() { CHAINS } else { self.setup.cores };
        self.compiles.insert(file, Compile { progress: graph.progress(&costs), idle_threads, begun: self.now / 1000 });
        self.start_stages(file);
    }

    fn start_stages(&mut self, file: usize) {
        loop {
            let compile = self.compiles.get_mut(&file).unwrap();
            let Some((index, tail)) = (compile.idle_threads > 0).then(|| compile.progress.start_next()).flatten()
            else {
                return;
            };
            compile.idle_threads -= 1;
            let (task, begun) = ((file, index), compile.begun);
            let (stage, path) = (self.stage(task), self.stage(task).millis + tail);
            let Some(workers) = self.workers() else {
                self.lines[0].insert((Reverse(path), task));
                continue;
            };
            if stage.can_offload() && placement::is_worth_sending(stage.millis, workers) {
                let priority = RemoteStatus::Queued.urgency(workers).unwrap().priority(begun, path);
                self.lines[1].insert((Reverse(priority), task));
                self.on_offer.insert(task, priority);
                self.to_upload.push_back(task);
            } else {
                self.lines[0].insert((Reverse(Urgency::Needed.priority(begun, path)), task));
            }
        }
    }

    fn grant(&mut self) {
        let limits = Limits { jobs: self.setup.cores, memory: (self.setup.cores as u64) << 31 };
        loop {
            let first = |line: usize| self.lines[line].first().map(|(priority, task)| (line, priority.0, *task));
            let firsts: Vec<_> = (0..2).filter_map(first).collect();
            let claim = |&(line, priority, task): &(usize, u64, Task)| Claim {
                process: 0,
                holder: 0,
                serial: 0,
                priority,
                memory: self.stage(task).memory,
                resident: 0,
                own_memory: 0,
                limits: [Urgency::Needed, Urgency::Spare][line].limits(limits),
                seen: 0,
                state: State::Waiting,
            };
            let leases = self.leases.iter().map(|(_, claim)| claim.clone());
            let mut claims: Vec<Claim> = firsts.iter().map(claim).chain(leases).collect();
            let Some(&granted) = admission::grant(&mut claims).first() else { return };
            let (line, _, task) = firsts[granted];
            self.lines[line].pop_first();
            self.leases.push((task, claims.swap_remove(granted)));
            let micros = (self.stage(task).millis + self.own_millis(task)) * 1000;
            self.outcome.cores_bound += if self.on_offer.remove(&task).is_none() { micros } else { 0 };
            self.after(micros, task, Event::RanHere);
        }
    }

    /// A file's first stage, which always runs here, bears Cubinet's own time.
    fn own_millis(&self, task: Task) -> u64 {
        let Recording { own_millis_alone, own_millis_with_workers, .. } = *self.recording;
        if task.1 == 0 { self.workers().map_or(own_millis_alone, |_| own_millis_with_workers) } else { 0 }
    }

    /// Skips what a core here has taken meanwhile.
    fn feed_workers(&mut self) {
        while !self.is_uploading
            && let Some(task) = self.to_upload.pop_front()
        {
            if self.on_offer.contains_key(&task) {
                let micros = self.transfer_micros(self.stage(task).sent);
                (self.is_uploading, self.outcome.uplink_busy) = (true, self.outcome.uplink_busy + micros);
                self.after(micros, task, Event::Uploaded);
            }
        }
        while self.idle_workers > 0
            && let Some(task) = self.queue.pop_front()
        {
            if let Some(priority) = self.on_offer.remove(&task) {
                self.lines[1].remove(&(Reverse(priority), task));
                let micros = (self.stage(task).millis + ACTION_MILLIS) * 1000;
                self.idle_workers -= 1;
                self.outcome.workers_busy += micros;
                self.after(micros, task, Event::RanThere);
            }
        }
    }

    /// Says whether the stage is done.
    fn handle(&mut self, task: Task, event: Event) -> bool {
        match event {
            Event::RanHere => self.leases.retain(|(other, _)| *other != task),
            Event::Uploaded => {
                self.is_uploading = false;
                self.queue.push_back(task);
            }
            Event::RanThere => {
                self.idle_workers += 1;
                let micros = self.transfer_micros(self.stage(task).received);
                self.downlink_free = self.downlink_free.max(self.now) + micros;
                self.outcome.downlink_busy += micros;
                self.events.insert((self.downlink_free, task, Event::Downloaded));
            }
            Event::Downloaded => {}
        }
        matches!(event, Event::RanHere | Event::Downloaded)
    }

    /// Says whether the file is done.
    fn finish(&mut self, (file, stage): Task) -> bool {
        self.outcome.stages += 1;
        let compile = self.compiles.get_mut(&file).unwrap();
        compile.progress.finish(stage, true);
        compile.idle_threads += 1;
        self.start_stages(file);
        self.compiles[&file].progress.is_over() && self.compiles.remove(&file).is_some()
    }
}

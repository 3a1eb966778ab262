//! Runs commands within the machine's CPU and memory limits, and answers them from the cache where it can.

mod absences;
mod action;
pub mod admission;
mod cache;
pub mod environment;
mod facts;
mod gate;
pub mod graph;
mod ledger;
mod limits;
pub mod locale;
mod observe;
pub mod placement;
mod probe;
pub mod process;
pub mod remote;
mod roots;
mod run;
mod scheduler;
mod slots;
mod system;
mod trace;

pub use absences::surely_absent;
pub use action::{Action, Performed, Terms};
pub use cache::{Hit, Keys, Miss, Origin, Saved};
pub use facts::{Fact, Incomplete, Inputs, Lookup, alias_of, name_of};
pub use limits::Limits;
pub use probe::{PROBE_FOLDER, Probe, answer_of};
pub use process::{Command, Status};
pub use remote::{Portable, Remote, RemoteUse, Workers};
pub use roots::Roots;
pub use run::{Finished, Streams, Timing};
pub use scheduler::{Cost, Job};
pub use system::boot_id;
pub use trace::{Process, Tools, Trace, Tracer};

use cubinet_base::installed::{PACKAGES, TOOLKITS};
use cubinet_store::{FileHashes, Store};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

/// Set for every command that Cubinet runs under a lease, so that a launcher within it takes no second one.
pub const INSIDE_VARIABLE: &str = "CUBINET_INSIDE";

/// Enough that look-ups overlap.
const FILES_WITH_A_SERVER: usize = 8;

/// The cache and the scheduler, shared by all the work of one process.
pub struct Engine {
    pub store: Store,
    pub hashes: FileHashes,
    remote: Option<Arc<dyn Remote>>,
    workers: Option<Workers>,
    /// With workers: one for each urgency, as the first of one may fit where that of another does not.
    gates: [gate::Gate; 4],
    slots: slots::Slots,
    is_nested: OnceLock<bool>,
    inherited_lease_is_taken: AtomicBool,
    jobs: Option<usize>,
    memory: Option<u64>,
    // A cache hit needs none of these, and does not pay for them.
    limits: OnceLock<Limits>,
    ledger: OnceLock<Option<ledger::Ledger>>,
    preload: OnceLock<Option<system::Preload>>,
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.remote.iter().for_each(|remote| remote.conclude());
    }
}

impl Engine {
    /// `jobs` and `memory` default to what the machine and its cgroup allow.
    ///
    /// Call this before opening files: an inherited jobserver is found by descriptor numbers.
    pub fn new(store: Store, jobs: Option<usize>, memory: Option<u64>) -> Self {
        Self {
            slots: slots::Slots::inherited(),
            is_nested: OnceLock::new(),
            inherited_lease_is_taken: AtomicBool::new(false),
            hashes: FileHashes::new(store.clone()),
            store,
            remote: None,
            workers: None,
            gates: Default::default(),
            jobs,
            memory,
            limits: OnceLock::new(),
            ledger: OnceLock::new(),
            preload: OnceLock::new(),
        }
    }

    /// Lets results hold in another machine's `home` too.
    pub fn with_home(mut self, home: &Path) -> Self {
        self.hashes.set_home(home);
        self
    }

    /// Looks results up on `remote` too, and sends it what its workers can do.
    pub fn with_remote(mut self, remote: Option<impl Remote + 'static>) -> Self {
        self.workers = remote.as_ref().and_then(Remote::workers).inspect(|_| system::allow_many_files());
        self.remote = remote.map(|remote| Arc::new(remote) as _);
        self
    }

    /// Adds the folders of installed toolkits and packages, which another machine keeps elsewhere.
    pub fn with_installed(&self, roots: Roots) -> Roots {
        let Some(home) = self.hashes.home() else { return roots };
        roots.with(b'k', &home.join(TOOLKITS)).with(Roots::PACKAGES, &home.join(PACKAGES))
    }

    pub fn has_workers(&self) -> bool {
        self.workers.is_some()
    }

    /// How many files a build keeps under way: enough that no core waits for the one stage that a file's others need.
    pub fn files_in_flight(&self) -> usize {
        let waiting_for_server = self.remote.as_ref().map_or(0, |_| FILES_WITH_A_SERVER);
        (self.limits().jobs * 2).max(self.workers.map_or(waiting_for_server, |workers| workers.files))
    }

    pub fn limits(&self) -> Limits {
        *self.limits.get_or_init(|| Limits::new(self.jobs, self.memory))
    }
}

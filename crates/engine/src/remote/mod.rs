//! Work beyond this machine. The protocol is another crate's; here is what is asked of it, and when.

pub(crate) mod cache;
mod mirror;
pub(crate) mod offload;
pub(crate) mod remote_action;
mod trial;

pub use mirror::Node;
pub use remote_action::Portable;
pub use trial::trial_action;

use cubinet_base::{Digest, OrLog, lock};
use cubinet_store::{BlobId, RemoteStats, Store};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// Brings a result's outputs into the local store, and says whether all have arrived. They are worth waiting for as long as
/// it would take to make them.
pub type Download<'a> = &'a mut dyn FnMut(&[BlobId], Duration) -> bool;

/// Is offered a key's result by its description, and says whether it has taken it.
pub type Take<'a> = &'a dyn Fn(&Digest, &[u8], Download) -> bool;

/// A shared cache. Its faults are its own to report: here they are misses.
pub trait Remote: Send + Sync {
    /// Offers the results of each key in turn, the newest first, and says whether one was taken.
    fn look_up(&self, keys: &[Digest], take: Take, used: &mut RemoteUse) -> bool;

    /// Has a result uploaded from the local store, without waiting for it.
    fn publish(&self, result: &Published);

    /// Stands for the cache's address, if this machine may write there.
    fn destination(&self) -> Option<Digest>;

    /// False if it allows too few requests for more than whole files and links.
    fn holds_stages(&self) -> bool;

    /// The workers that go with it, if there are any.
    fn executor(&self) -> Option<Arc<dyn Executor>>;

    /// Called when this process has no more work.
    fn finish(&self);
}

/// Workers. Blobs come from and go to the local store.
pub trait Executor: Send + Sync {
    fn workers(&self) -> Workers;

    /// False while the workers are left alone after a fault.
    fn takes_work(&self) -> bool;

    fn execute(&self, remote_action: &RemoteAction, watch: &Watch, used: &mut RemoteUse) -> Option<Executed>;

    /// Notes that a command which failed on a worker, with this message, has succeeded here.
    fn blame_worker(&self, message: &str);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workers {
    /// How many files a build keeps under way.
    pub files: usize,
    /// Whether idle cores here take work that a worker could do.
    pub shares_cores: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    pub keys: Vec<Digest>,
    pub description: BlobId,
    pub outputs: Vec<BlobId>,
    /// As in [`crate::Keys::is_of_stage`].
    pub is_of_stage: bool,
}

/// What the server did for a stage or a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RemoteUse {
    /// The result came from its cache.
    pub hit: bool,
    /// The result came from a worker.
    pub ran: bool,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// On look-ups, transfers and queues: all but the command's own run.
    pub wait_seconds: f64,
}

impl RemoteUse {
    /// Adds the traffic of an earlier attempt.
    pub fn add_traffic(&mut self, other: Self) {
        self.bytes_sent += other.bytes_sent;
        self.bytes_received += other.bytes_received;
        self.wait_seconds += other.wait_seconds;
    }

    /// Adds the traffic to the cache's statistics, which `count` may change further.
    fn record(self, store: &Store, count: impl FnOnce(&mut RemoteStats)) {
        let updated = store.update_stats(|stats| {
            stats.remote.bytes_sent += self.bytes_sent;
            stats.remote.bytes_received += self.bytes_received;
            stats.remote.wait_seconds += self.wait_seconds;
            count(&mut stats.remote);
        });
        updated.or_log("update the statistics");
    }
}

/// A command with all that it needs. Paths start at the action's folder, where it is started.
pub struct RemoteAction {
    pub tool: &'static str,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub nodes: BTreeMap<String, Node>,
    pub outputs: Vec<String>,
}

pub struct Executed {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// In the order of [`RemoteAction::outputs`].
    pub outputs: Vec<Option<cubinet_store::Blob>>,
    pub seconds: f64,
}

/// What a server last said of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionStage {
    Queued,
    Running,
    /// Some do not tell the two apart.
    Accepted,
}

/// Joins a command under way to the thread that waits for it.
pub struct Watch {
    /// And since when.
    stage: Mutex<(ExecutionStage, Instant)>,
    bytes_sent: AtomicU64,
    is_called_off: AtomicBool,
    waiter: Thread,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            stage: Mutex::new((ExecutionStage::Queued, Instant::now())),
            bytes_sent: AtomicU64::new(0),
            is_called_off: AtomicBool::new(false),
            waiter: std::thread::current(),
        }
    }
}

impl Watch {
    /// A command whose worker is lost goes back to the queue.
    pub fn set_stage(&self, stage: ExecutionStage) {
        let mut last = lock(&self.stage);
        if last.0 != stage {
            *last = (stage, Instant::now());
            self.waiter.unpark();
        }
    }

    /// Lets the traffic be counted even if the command is then done here.
    pub fn note_sent(&self, bytes: u64) {
        self.bytes_sent.store(bytes, Ordering::Relaxed);
    }

    pub fn is_called_off(&self) -> bool {
        self.is_called_off.load(Ordering::Relaxed)
    }
}

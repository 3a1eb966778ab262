//! The list of claims that all Cubinet processes on a machine share, in place of a daemon.
//!
//! Whoever changes the list also grants what can now run, and wakes those claims' threads through a futex.
//! Each process holds a lock for as long as it lives, so a dead one's claims are dropped by the next visitor.

use crate::admission::{self, Claim, State};
use crate::checkpoint::Registry;
use crate::system::{self, SharedFutex};
use crate::{Limits, limits};
use cubinet_base::{Digest, OrLog, lock};
use cubinet_store::{HeldLock, LockFile, Store};
use std::collections::HashMap;
use std::io;
use std::num::NonZeroU32;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// A holder silent for this many seconds is suspended, and others may use its share.
const SILENCE: u64 = 5;

pub struct Ledger {
    store: Store,
    name: String,
    holder: u64,
    serials: AtomicU32,
    _alive: HeldLock,
    holders: LockFile,
    shared_futex: SharedFutex,
    visiting: Mutex<()>,
    /// Given if this process's budget is also bounded by the memory that is free.
    free_memory: Option<fn(&Store, u64) -> u64>,
}

/// A core and some memory, given back when dropped.
pub struct Lease<'a> {
    ledger: &'a Ledger,
    claim: Claim,
    /// The most that the claim's limit on memory can be.
    budget: u64,
    renewed: Instant,
    /// What all leases together held when this one was last renewed.
    leased: u64,
}

impl Ledger {
    pub fn open(store: &Store) -> io::Result<Self> {
        // Machines that share a cache over the network each keep a ledger. Containers on one machine share it.
        let name = format!("ledger-{}", Digest::of(system::boot_id()).short());
        let path = store.folder().join(format!("{name}.holders"));
        let holder = Digest::of(format!("{} {:?}", std::process::id(), std::time::SystemTime::now())).as_u64();
        let alive = LockFile::open(&path)?.lock_briefly(holder)?;
        let shared_futex = SharedFutex::open(&path)?;
        let holders = LockFile::open(&path)?;
        let (store, serials, visiting) = (store.clone(), AtomicU32::new(0), Mutex::new(()));
        Ok(Self { store, name, holder, serials, _alive: alive, holders, shared_futex, visiting, free_memory: None })
    }

    /// Keeps this process's claims within the memory that other programs leave, such as a server with its model.
    pub fn following_free_memory(self) -> Self {
        let with_paused = |store: &Store, budget: u64| {
            let free = limits::free_memory();
            // Counting them takes a while, and matters only when memory is short.
            if free / 10 * 9 >= budget { free } else { free + Registry::of(store).held().memory }
        };
        Self { free_memory: Some(with_paused), ..self }
    }

    /// Waits for a lease. Gives `None` if `is_cancelled` says so first.
    pub fn acquire(
        &self,
        priority: u64,
        memory: u64,
        limits: Limits,
        is_cancelled: &dyn Fn() -> bool,
    ) -> io::Result<Option<Lease<'_>>> {
        let serial = self.serials.fetch_add(1, Ordering::Relaxed);
        let claim = Claim {
            holder: self.holder,
            process: std::process::id(),
            serial,
            priority,
            memory,
            resident: 0,
            own_memory: system::own_memory(),
            limits,
            seen: 0,
            state: State::Waiting,
        };
        let mut lease = Lease { ledger: self, claim, budget: limits.memory, renewed: Instant::now(), leased: 0 };
        loop {
            let rings = self.shared_futex.rings()?;
            lease.renew()?;
            if lease.claim.state != State::Waiting {
                return Ok(Some(lease));
            }
            loop {
                if is_cancelled() {
                    return Ok(None);
                }
                if self.shared_futex.wait(rings, channel(&lease.claim)) || lease.renewed.elapsed() >= HEARTBEAT {
                    break;
                }
            }
        }
    }

    /// Whether a process that has started this one, directly or not, holds a lease.
    pub fn is_below_lease(&self) -> bool {
        let holders = |claims: &[Claim]| admission::leases(claims).map(|(_, claim)| claim.process).collect();
        let holders: Vec<u32> = self.visit(|_, _| (), holders).unwrap_or_default();
        !holders.is_empty() && system::ancestors().any(|ancestor| holders.contains(&ancestor))
    }

    /// Applies `change` to the living claims, then grants. `read` sees the outcome.
    fn visit<R>(&self, change: impl FnOnce(&mut Vec<Claim>, u64), read: impl FnOnce(&[Claim]) -> R) -> io::Result<R> {
        let _visiting = lock(&self.visiting);
        self.store.update(&self.name, |claims: &mut Option<Vec<Claim>>| {
            let (claims, now) = (claims.get_or_insert_default(), system::uptime_seconds());
            let mut living = HashMap::new();
            claims.retain(|claim| {
                let is_alive = || self.holders.is_held(claim.holder).unwrap_or(true);
                now.abs_diff(claim.seen) <= SILENCE && *living.entry(claim.holder).or_insert_with(is_alive)
            });
            change(claims, now);
            let granted = admission::grant(claims);
            if let Some(channels) = granted.iter().map(|index| channel(&claims[*index])).reduce(|a, b| a | b) {
                self.shared_futex.ring(channels)?;
            }
            Ok(read(claims))
        })?
    }
}

/// One of 32 channels, so that a grant wakes few threads besides its own.
fn channel(claim: &Claim) -> NonZeroU32 {
    NonZeroU32::new(1 << (claim.holder.wrapping_add(claim.serial.into()) % 32)).unwrap_or(NonZeroU32::MAX)
}

fn is_same(a: &Claim, b: &Claim) -> bool {
    (a.holder, a.serial) == (b.holder, b.serial)
}

impl Lease<'_> {
    /// Reports the memory in use. Returns whether the command must stop and wait for a larger lease.
    pub fn report(&mut self, memory: u64) -> bool {
        // By the time that the next report is acted on, the command will have grown as it just has.
        let growth = memory.saturating_sub(std::mem::replace(&mut self.claim.resident, memory));
        let memory = memory + growth.min(memory / 4);
        let is_tight = self.claim.memory.max(memory) > self.claim.limits.memory / (self.claim.limits.jobs as u64 * 2);
        let is_due = memory > self.claim.memory || is_tight || self.renewed.elapsed() >= HEARTBEAT;
        self.claim.memory = self.claim.memory.max(memory);
        is_due && self.renew().unwrap_or(false)
    }

    /// The budget as it stood when the lease was last renewed.
    pub fn budget(&self) -> u64 {
        self.claim.limits.memory
    }

    /// The part of the budget that no lease holds.
    pub fn spare_memory(&self) -> u64 {
        self.claim.limits.memory.saturating_sub(self.leased)
    }

    /// Writes the claim to the ledger, also if it was dropped while this process was suspended.
    fn renew(&mut self) -> io::Result<bool> {
        let mine = Claim { own_memory: system::own_memory(), ..self.claim.clone() };
        let free = self.ledger.free_memory.map(|free_memory| free_memory(&self.ledger.store, self.budget));
        let write = |claims: &mut Vec<Claim>, seen| {
            let index = claims.iter().position(|claim| is_same(claim, &mine)).unwrap_or_else(|| {
                claims.push(mine.clone());
                claims.len() - 1
            });
            claims[index] = Claim { seen, state: claims[index].state, ..mine.clone() };
            if let Some(free) = free {
                claims[index].limits.memory = self.budget.min(admission::budget_with(free, claims));
            }
        };
        let read = |claims: &[Claim]| {
            let claim = claims.iter().find(|claim| is_same(claim, &mine)).unwrap_or(&mine);
            (claim.state, claim.limits, admission::must_yield(claims, claim), admission::leased_memory(claims))
        };
        let (state, limits, must_yield, leased) = self.ledger.visit(write, read)?;
        (self.claim.state, self.claim.limits, self.renewed, self.leased) = (state, limits, Instant::now(), leased);
        Ok(must_yield)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // If this fails, the claim falls silent and is dropped by others.
        self.ledger
            .visit(|claims, _| claims.retain(|claim| !is_same(claim, &self.claim)), |_| ())
            .or_log("give a lease back");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_JOB: Limits = Limits { jobs: 1, memory: 100 };

    #[test]
    fn a_dead_holders_lease_is_free() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1 << 20).unwrap();
        let (dying, living) = (Ledger::open(&store).unwrap(), Ledger::open(&store).unwrap());
        std::mem::forget(dying.acquire(0, 1, ONE_JOB, &|| true).unwrap().unwrap());
        assert!(living.acquire(0, 1, ONE_JOB, &|| true).unwrap().is_none());
        drop(dying);
        assert!(living.acquire(0, 1, ONE_JOB, &|| true).unwrap().is_some());
    }

    #[test]
    fn with_little_memory_free_commands_take_turns() {
        let folder = tempfile::tempdir().unwrap();
        let (store, limits) = (Store::open(folder.path(), 1 << 20).unwrap(), Limits { jobs: 8, memory: 64 << 30 });
        let fits_twice = |free_memory: fn(&Store, u64) -> u64| {
            let ledger = Ledger { free_memory: Some(free_memory), ..Ledger::open(&store).unwrap() };
            let _first = ledger.acquire(0, 2 << 30, limits, &|| true).unwrap().unwrap();
            ledger.acquire(0, 2 << 30, limits, &|| true).unwrap().is_some()
        };
        assert_eq!(
            [fits_twice(|_, _| 8 << 30), fits_twice(|_, _| 3 << 30), fits_twice(|_, _| 0)],
            [true, false, false]
        );
    }

    #[test]
    fn separate_ledgers_share_one_limit() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1 << 20).unwrap();
        let running = AtomicU32::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let ledger = Ledger::open(&store).unwrap();
                    for _ in 0..10 {
                        let _lease =
                            ledger.acquire(0, 40, Limits { jobs: 8, memory: 100 }, &|| false).unwrap().unwrap();
                        assert!(running.fetch_add(1, Ordering::SeqCst) < 2);
                        std::thread::sleep(Duration::from_millis(1));
                        running.fetch_sub(1, Ordering::SeqCst);
                    }
                });
            }
        });
    }
}

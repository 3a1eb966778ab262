//! Decides which claims on the machine may run. It touches no file, clock or process.

use crate::Limits;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Waiting,
    /// Holds a lease. A later lease has a higher number.
    Running(u64),
}

/// One command's request for a core and some memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub holder: u64,
    /// The holder's process id.
    pub process: u32,
    pub serial: u32,
    pub priority: u64,
    pub memory: u64,
    /// What the command held when it was last measured.
    pub resident: u64,
    /// What the process that asks takes itself, whether it runs a command or waits.
    pub own_memory: u64,
    /// The limits of the process that asks.
    pub limits: Limits,
    /// When the holder last showed that it is not suspended, in seconds.
    pub seen: u64,
    pub state: State,
}

pub(crate) fn leases(claims: &[Claim]) -> impl Iterator<Item = (u64, &Claim)> {
    claims.iter().filter_map(|claim| match claim.state {
        State::Running(order) => Some((order, claim)),
        State::Waiting => None,
    })
}

/// What the processes that ask take themselves, each counted once.
fn memory_of_holders(claims: &[Claim]) -> u64 {
    let holders: HashMap<u64, u64> = claims.iter().map(|claim| (claim.holder, claim.own_memory)).collect();
    holders.values().sum()
}

pub(crate) fn leased_memory(claims: &[Claim]) -> u64 {
    leases(claims).fold(memory_of_holders(claims), |sum, (_, claim)| sum.saturating_add(claim.memory))
}

/// The budget when `free` bytes are free, or held by paused compilers. What the claims hold already is theirs to use.
pub(crate) fn budget_with(free: u64, claims: &[Claim]) -> u64 {
    let held = leases(claims).map(|(_, claim)| claim.resident).chain([memory_of_holders(claims)]);
    held.fold(free, u64::saturating_add) / 10 * 9
}

/// Starts waiting claims, highest priority first, and returns their indices.
pub fn grant(claims: &mut [Claim]) -> Vec<usize> {
    let (mut running, mut memory) = (leases(claims).count(), leased_memory(claims));
    let mut order = leases(claims).map(|(order, _)| order).max().unwrap_or(0);
    let mut waiting: Vec<usize> = (0..claims.len()).filter(|index| claims[*index].state == State::Waiting).collect();
    waiting.sort_by_key(|index| Reverse(claims[*index].priority));
    let mut granted = Vec::new();
    for index in waiting {
        let claim = &mut claims[index];
        if running >= claim.limits.jobs {
            continue;
        }
        // One that is larger than the whole budget runs alone. Nothing overtakes, or large claims would starve.
        // A tenth is left for commands that outgrow their estimates.
        if running > 0 && memory.saturating_add(claim.memory) > claim.limits.memory - claim.limits.memory / 10 {
            break;
        }
        (running, memory, order) = (running + 1, memory.saturating_add(claim.memory), order + 1);
        claim.state = State::Running(order);
        granted.push(index);
    }
    granted
}

/// Whether leases have outgrown the budget, and this one has least work to lose by starting over.
pub fn must_yield(claims: &[Claim], claim: &Claim) -> bool {
    let newest = leases(claims).max_by_key(|(order, _)| *order).map(|(_, newest)| newest);
    // A twentieth is left for what they take until the newest has stopped.
    let most = claim.limits.memory - claim.limits.memory / 20;
    newest == Some(claim) && leases(claims).count() > 1 && leased_memory(claims) > most
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn claim(serial: usize, priority: u64, memory: u64, limits: Limits) -> Claim {
        Claim {
            holder: 0,
            process: 0,
            serial: serial as u32,
            priority,
            memory,
            resident: 0,
            own_memory: 0,
            limits,
            seen: 0,
            state: State::Waiting,
        }
    }

    #[test]
    fn the_newest_lease_yields_but_never_the_only_one() {
        let limits = Limits { jobs: 4, memory: 100 };
        let mut claims = vec![claim(0, 1, 40, limits), claim(1, 2, 40, limits)];
        assert_eq!(grant(&mut claims), [1, 0]);
        assert!(!must_yield(&claims, &claims[0]));
        claims[1].memory = 170;
        assert!(must_yield(&claims, &claims[0]) && !must_yield(&claims, &claims[1]));
        claims.remove(0);
        assert!(!must_yield(&claims, &claims[0]));
    }

    #[test]
    fn the_budget_stays_as_a_command_takes_up_its_lease() {
        let mut claims = vec![claim(0, 1, 60, Limits { jobs: 8, memory: 100 })];
        grant(&mut claims);
        assert_eq!(budget_with(100, &claims), 90);
        claims[0].resident = 60;
        assert_eq!([budget_with(40, &claims), budget_with(0, &claims)], [90, 54]);
    }

    #[test]
    fn waiting_launchers_take_their_share() {
        let limits = Limits { jobs: 8, memory: 100 };
        let mut claims: Vec<Claim> =
            (0..4).map(|n| Claim { holder: n as u64, own_memory: 10, ..claim(n, 1, 20, limits) }).collect();
        assert_eq!(grant(&mut claims), [0, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn limits_hold_and_all_run_in_order_of_priority(
            wanted in prop::collection::vec((0..20u64, 1..150u64, 0..100usize), 1..40),
            jobs in 1..6usize,
        ) {
            let limits = Limits { jobs, memory: 100 };
            let mut claims: Vec<Claim> = wanted.iter().enumerate().map(|(n, w)| claim(n, w.0, w.1, limits)).collect();
            let mut started = Vec::new();
            for (_, _, pick) in &wanted {
                let granted = grant(&mut claims);
                started.extend(granted.iter().map(|index| claims[*index].priority));
                let running: Vec<u32> = leases(&claims).map(|(_, claim)| claim.serial).collect();
                prop_assert!((1..=jobs).contains(&running.len()));
                prop_assert!(running.len() == 1 || leased_memory(&claims) <= 100);
                claims.retain(|claim| claim.serial != running[pick % running.len()]);
            }
            prop_assert!(claims.is_empty() && started.iter().rev().is_sorted());
        }
    }
}

//! What hundreds of workers would gain. No cluster is run: see `cluster`.

mod cluster;
mod recording;

use crate::sandbox::repository;
use cluster::{Outcome, Setup, simulate};
use recording::{Recording, Run};

const ALONE: Setup = Setup { files: 500, cores: 16, workers: 0, files_in_flight: 32, gigabits: 1 };

const MANY: Setup = Setup { workers: 128, files_in_flight: 64, ..ALONE };

const SETUPS: [Setup; 7] = [
    ALONE,
    Setup { workers: 16, ..MANY },
    MANY,
    Setup { gigabits: 10, ..MANY },
    Setup { workers: 1024, files_in_flight: 256, gigabits: 10, ..MANY },
    Setup { cores: 8, files_in_flight: 16, ..ALONE },
    Setup { cores: 8, gigabits: 10, ..MANY },
];

/// Stands for the loopback interface.
const LOCAL_GIGABITS: u64 = 10;

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

/// The busiest part, and the share of the time that it is busy.
fn limit(setup: Setup, outcome: &Outcome) -> (&'static str, u64) {
    let here = if setup.workers == 0 { "the cores" } else { "the cores here" };
    let parts = [
        (here, outcome.cores_bound / setup.cores as u64),
        ("the workers", outcome.workers_busy / setup.workers.max(1) as u64),
        ("the uplink", outcome.uplink_busy),
        ("the downlink", outcome.downlink_busy),
    ];
    let (name, busy) = parts.into_iter().max_by_key(|(_, busy)| *busy).unwrap();
    assert!(busy <= outcome.wall, "{name} did more than it can");
    (name, busy * 100 / outcome.wall)
}

#[test]
fn the_manual_has_the_simulated_figures() {
    let recording: Recording = serde_json::from_str(&read("bench/stages.json")).unwrap();
    let stages: usize = recording.files.iter().cycle().take(ALONE.files).map(|file| file.0.len()).sum();
    let outcomes = SETUPS.map(|setup| simulate(&recording, setup));
    let row = |(setup, outcome): (Setup, &Outcome)| {
        assert_eq!(outcome.stages, stages);
        let Setup { workers, cores, gigabits, files_in_flight, .. } = setup;
        let alone = &outcomes[SETUPS.iter().position(|other| other.cores == cores && other.workers == 0).unwrap()];
        let (seconds, gain) = (outcome.wall / 1_000_000, alone.wall as f64 / outcome.wall as f64);
        let (part, busy) = limit(setup, outcome);
        format!("| {workers} | {cores} | {gigabits} | {files_in_flight} | {seconds} | {gain:.1}× | {part}, {busy}% |\n")
    };
    let table: String = SETUPS.into_iter().zip(&outcomes).map(row).collect();
    assert!(read("docs/remote.md").contains(&table), "docs/remote.md needs these rows:\n{table}");
}

#[test]
fn the_manual_holds_the_simulation_against_real_builds() {
    let recording: Recording = serde_json::from_str(&read("bench/stages-check.json")).unwrap();
    let row = |&Run { cores, workers, seconds }: &Run| {
        let files_in_flight = if workers == 0 { cores * 2 } else { MANY.files_in_flight };
        let setup = Setup { files: recording.files.len(), cores, workers, files_in_flight, gigabits: LOCAL_GIGABITS };
        format!("| {workers} | {cores} | {seconds:.1} | {:.1} |\n", simulate(&recording, setup).wall as f64 / 1e6)
    };
    let table: String = recording.runs.iter().map(row).collect();
    assert!(!table.is_empty() && read("docs/remote.md").contains(&table), "docs/remote.md needs these rows:\n{table}");
}

//! `cache`.

use crate::args::Cache;
use crate::settings::Settings;
use crate::ui;
use cubinet_base::{IoContext, Result};
use cubinet_store::{Stats, Store, Usage};
use serde_json::json;
use std::collections::BTreeSet;

pub fn run(command: &Cache, json: bool) -> Result<i32> {
    let store = Settings::load()?.store()?;
    let entries = |usage: Usage| {
        format!(
            "{} {} ({})",
            usage.entries,
            if usage.entries == 1 { "entry" } else { "entries" },
            ui::size(usage.bytes)
        )
    };
    let collect = |bytes: u64| {
        store.collect(bytes).map(|removed| (json!({ "removed": removed }), format!("Removed {}.", entries(removed))))
    };
    let outcome = match command {
        Cache::Stats { reset } => store
            .update_stats(|stats| if *reset { std::mem::take(stats) } else { stats.clone() })
            .map(|stats| describe(&store, &stats)),
        Cache::Gc { size } => collect(size.unwrap_or(store.limit())),
        Cache::Clean => store.update_stats(std::mem::take).and_then(|_| collect(0)),
        Cache::Verify => store.verify().map(|(sound, damaged)| {
            (
                json!({ "sound": sound, "damaged": damaged }),
                format!("Sound: {}. Damaged and removed: {}.", entries(sound), entries(damaged)),
            )
        }),
    };
    let (value, text) = outcome.cannot("use the cache in", store.folder())?;
    if json {
        ui::print_json(&value)
    } else {
        ui::print(text)
    }
    Ok(0)
}

fn describe(store: &Store, stats: &Stats) -> (serde_json::Value, String) {
    let usage = store.usage();
    let mut value = json!(stats);
    (value["folder"], value["entries"]) = (json!(store.folder().parent()), json!(usage.entries));
    (value["bytes"], value["limit"]) = (json!(usage.bytes), json!(store.limit()));

    let mut lines = vec![
        format!("Folder    {}", store.folder().parent().unwrap_or(store.folder()).display()),
        format!("Size      {} of {}", ui::size(usage.bytes), ui::size(store.limit())),
        format!("Compiles  {}: {} whole from the cache, {} failed", stats.compiles, stats.file_hits, stats.failures),
    ];
    let stages: BTreeSet<&String> = stats.stage_runs.keys().chain(stats.stage_hits.keys()).collect();
    lines.extend((!stages.is_empty()).then(|| format!("\n{:<20}{:>8}{:>8}", "Stage", "Runs", "Hits")));
    for stage in stages {
        let [runs, hits] = [&stats.stage_runs, &stats.stage_hits].map(|counts| counts.get(stage).copied().unwrap_or(0));
        lines.push(format!("{stage:<20}{runs:>8}{hits:>8}"));
    }
    lines.extend((!stats.fallbacks.is_empty()).then(|| "\nFallback".to_owned()));
    lines.extend(stats.fallbacks.iter().map(|(reason, count)| format!("{reason:<20}{count:>8}")));
    (value, lines.join("\n"))
}

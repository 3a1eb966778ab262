//! `cache`.

use crate::ui;
use cubinet_base::{Diagnostic, IoContext, Result, size};
use cubinet_engine::archive::{self, Carried};
use cubinet_engine::checkpoint::Registry;
use cubinet_project::{Project, Settings};
use cubinet_store::{RemoteStats, Stats, Store, Usage, upkeep};
use serde_json::json;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Cache {
    /// Show hits, stages, fallbacks and size
    Stats {
        /// Then set the counters to zero
        #[arg(long)]
        reset: bool,
    },
    /// Remove the entries unused for longest, until the rest fit
    Gc {
        /// Default: the cache's size limit
        #[arg(long, value_parser = size::parse)]
        size: Option<u64>,
    },
    /// Read every entry, and remove the damaged ones
    Verify,
    /// Remove every entry
    Clean,
    /// End the paused compilers, and free their memory
    Stop,
    /// Write the results that commands in this project have used to one file
    Export { file: PathBuf },
    /// Add the results in a file of `cache export`
    Import { file: PathBuf },
    /// Wait until the remote cache has every result made here; for the end of a CI job
    Upload {
        #[arg(long, hide = true)]
        background: bool,
    },
    /// Use the shared cache that this project names; whoever can write to it decides what you build
    Trust,
    /// Do without the shared cache that this project names
    Distrust,
}

pub fn run(command: &Cache, json: bool) -> Result<i32> {
    let settings = Settings::load()?;
    let store = settings.store()?;
    let client = settings.client(&store, None);
    let waiting = client.as_ref().map(|client| client.waiting_uploads());
    let entries = |usage: Usage| {
        let noun = if usage.entries == 1 { "entry" } else { "entries" };
        format!("{} {noun} ({})", usage.entries, ui::size(usage.bytes))
    };
    let collect = |bytes: u64| {
        upkeep::collect(&store, bytes)
            .map(|removed| (json!({ "removed": removed }), format!("Removed {}.", entries(removed))))
    };
    let outcome = match command {
        Cache::Stats { reset: false } => Ok(describe(&store, &store.stats(), waiting)),
        Cache::Stats { reset: true } => {
            store.update_stats(std::mem::take).map(|stats| describe(&store, &stats, waiting))
        }
        Cache::Gc { size } => collect(size.unwrap_or(store.limit())),
        Cache::Clean => {
            Registry::of(&store).stop_all();
            store.update_stats(std::mem::take).and_then(|_| collect(0))
        }
        Cache::Stop => {
            let held = Registry::of(&store).stop_all();
            let stopped = ui::count(held.processes, "paused compiler");
            let text = format!("Stopped {stopped} ({}).", ui::size(held.memory));
            Ok((json!({ "stopped": held.processes, "memory": held.memory }), text))
        }
        Cache::Upload { background } => {
            let client =
                client.ok_or_else(|| Diagnostic::usage("there is no remote cache").help("set CUBINET_REMOTE_CACHE"))?;
            let (mut uploaded, mut refusals) = (0, Vec::new());
            if *background {
                client.work_in_background();
            } else if settings.remote.as_ref().is_some_and(|remote| remote.is_read_only) {
                let help = "set CUBINET_REMOTE_WRITE=1 for the build and for this command";
                ui::warn(&Diagnostic::failure("this machine only reads the remote cache").help(help));
            } else {
                refusals = client.upload_all()?;
                uploaded = waiting.unwrap_or(0).saturating_sub(refusals.len());
            }
            refusals.iter().for_each(ui::warn);
            let text = format!(
                "Uploaded {} that had been waiting, and {} in all.",
                ui::count(uploaded, "result"),
                store.stats().remote.uploads
            );
            Ok((json!({ "uploaded": uploaded, "refused": refusals.len() }), text))
        }
        Cache::Export { file } => Ok(export(&store, file)?),
        Cache::Import { file } => {
            let help = "export it again, with this release of Cubinet; CUBINET_CACHE_SIZE must leave room for it";
            std::fs::File::open(file).cannot("read", file)?;
            let carried = archive::import(&store, file).cannot("import", file).map_err(|error| error.help(help))?;
            Ok((json!(carried), format!("Imported {}.", results(carried))))
        }
        Cache::Trust | Cache::Distrust => {
            let is_trusted = matches!(command, Cache::Trust);
            let address = settings.trust_project_cache(is_trusted)?;
            let text = format!("Builds {} {address}.", if is_trusted { "now use" } else { "do without" });
            Ok((json!({ "cache": address, "trusted": is_trusted }), text))
        }
        Cache::Verify => upkeep::verify(&store).map(|(sound, damaged)| {
            let text = format!("Sound: {}. Damaged and removed: {}.", entries(sound), entries(damaged));
            (json!({ "sound": sound, "damaged": damaged }), text)
        }),
    };
    let (value, text) = outcome.cannot("use the cache in", store.folder())?;
    ui::print_result(json, &value, text);
    Ok(0)
}

fn export(store: &Store, file: &Path) -> Result<(serde_json::Value, String)> {
    let folder = Project::find_or_here()?.folder;
    let carried = archive::export(store, &folder, file).cannot("write", file)?;
    if carried.results == 0 {
        return Err(Diagnostic::failure(format!("no command in {} has used this cache", folder.display()))
            .help("run `cubinet build` or `cubinet exec` there first, or name another folder with -C"));
    }
    Ok((json!(carried), format!("Exported {} to {}.", results(carried), file.display())))
}

fn results(carried: Carried) -> String {
    format!("{} ({})", ui::count(carried.results, "result"), ui::size(carried.bytes))
}

/// `waiting` counts the results still to be uploaded, if there is a server.
fn describe(store: &Store, stats: &Stats, waiting: Option<usize>) -> (serde_json::Value, String) {
    let usage = upkeep::usage(store);
    let mut value = json!(stats);
    (value["folder"], value["entries"]) = (json!(store.folder().parent()), json!(usage.entries));
    (value["bytes"], value["limit"]) = (json!(usage.bytes), json!(store.limit()));
    value["remote"]["waiting_uploads"] = json!(waiting.unwrap_or(0));
    let (held, checkpoints) = (Registry::of(store).held(), &stats.checkpoints);
    (value["checkpoints"]["paused"], value["checkpoints"]["memory"]) = (json!(held.processes), json!(held.memory));
    let has_server = waiting.is_some() || stats.remote != RemoteStats::default();

    let (paused, resumed) = (ui::count(held.processes, "compiler"), ui::count(checkpoints.resumed as usize, "stage"));
    let mut lines = vec![
        format!("Folder    {}", store.folder().parent().unwrap_or(store.folder()).display()),
        format!("Size      {} of {}", ui::size(usage.bytes), ui::size(store.limit())),
        format!("Compiles  {}: {} whole from the cache, {} failed", stats.compiles, stats.file_hits, stats.failures),
        format!("Paused    {paused} ({}); {resumed} resumed", ui::size(held.memory)),
    ];
    let hits = stats.comment_hits;
    if hits > 0 {
        lines.push(format!("Comments  {hits} of the hits came after an edit to comments or white space"));
    }
    if has_server {
        lines.extend(describe_server(&stats.remote, waiting.unwrap_or(0)));
    }
    let row = |stage: &str, [runs, hits, remote_runs, remote_hits]: [String; 4]| {
        let remote = if has_server { format!("{remote_runs:>14}{remote_hits:>14}") } else { String::new() };
        format!("{stage:<20}{runs:>8}{hits:>8}{remote}")
    };
    let stages: BTreeSet<&String> = stats.stage_runs.keys().chain(stats.stage_hits.keys()).collect();
    if !stages.is_empty() {
        lines.push(format!("\n{}", row("Stage", ["Runs", "Hits", "Remote runs", "Remote hits"].map(str::to_owned))));
    }
    for stage in stages {
        let counts = [&stats.stage_runs, &stats.stage_hits, &stats.remote.stage_runs, &stats.remote.stage_hits];
        lines.push(row(stage, counts.map(|counts| counts.get(stage).unwrap_or(&0).to_string())));
    }
    for (title, counts) in [("Fallback", &stats.fallbacks), ("Without a checkpoint", &checkpoints.fallbacks)] {
        if !counts.is_empty() {
            lines.push(format!("\n{title}"));
        }
        lines.extend(counts.iter().map(|(reason, count)| format!("{reason:<20}{count:>8}")));
    }
    (value, lines.join("\n"))
}

fn describe_server(stats: &RemoteStats, waiting: usize) -> Vec<String> {
    let RemoteStats { hits, misses, file_hits, run_again, uploads, wait_seconds, faults, .. } = stats;
    let [received, sent] = [stats.bytes_received, stats.bytes_sent].map(ui::size);
    let mut lines = vec![
        format!("Remote    {hits} of {} look-ups hit, {file_hits} for a whole file", hits + misses),
        format!("Traffic   {received} received, {sent} sent, {wait_seconds:.1} s of waits"),
        format!("Uploads   {uploads} done, {waiting} to do"),
    ];
    lines.extend(stats.last_repeat.as_ref().map(|last| format!("Repeated  {run_again}; the last: {last}")));
    lines.extend(stats.last_fault.as_ref().map(|last| format!("Faults    {faults}; the last: {last}")));
    lines
}

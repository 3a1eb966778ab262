//! What launchers have compiled, kept to explain their misses. Another tool runs the build, so there is no state of a
//! build folder to compare with.

use crate::{Compile, Outcome, Reason, Report};
use cubinet_base::{Hasher, OrLog, paths};
use cubinet_engine::{Fact, Inputs};
use cubinet_store::Store;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// In the cache's folder, the older first. Each line is a [`Miss`].
const FILES: [&str; 2] = ["misses.old", "misses"];

/// At this size a file becomes the older one.
const MOST_BYTES: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Miss {
    folder: PathBuf,
    report: Report,
}

/// Compares the compile with the last one that had the same output, and keeps it for the next.
pub fn reason(store: &Store, compile: &Compile, outcome: &Outcome) -> Reason {
    let Some(mut inputs) = outcome.inputs.clone() else { return Reason::Unrecorded };
    let output = compile.args.iter().skip_while(|arg| *arg != "-o").nth(1);
    let key = Hasher::new("recipe").field(paths::text(&compile.cwd)).field(&outcome.report.label).list(output).finish();
    inputs.0.retain(|_, fact| !matches!(fact, Fact::Absent | Fact::Folder | Fact::File | Fact::SideOutput(..)));
    let recipe = Recipe { args: compile.command().words(), inputs };
    let reason = store.record(&key).map_or(Reason::FirstRun, |old| recipe.reason_since(&old));
    store.put_record(&key, &recipe).or_log("keep what a compile has read");
    reason
}

pub fn add_miss(store: &Store, compile: &Compile, report: &Report) -> io::Result<()> {
    let [old, new] = FILES.map(|name| store.folder().join(name));
    if fs::metadata(&new).is_ok_and(|metadata| metadata.len() > MOST_BYTES) {
        fs::rename(&new, old)?;
    }
    let miss = Miss { folder: compile.cwd.clone(), report: Report { headers: Vec::new(), ..report.clone() } };
    // One write, so that the lines of many launchers do not mix.
    let line = serde_json::to_string(&miss)? + "\n";
    File::options().append(true).create(true).open(new)?.write_all(line.as_bytes())
}

/// The last miss of each source that is below `top`, or was compiled there. Their labels are whole paths.
pub fn last_misses(store: &Store, top: &Path) -> Vec<Report> {
    let mut last = BTreeMap::new();
    for text in FILES.map(|name| fs::read_to_string(store.folder().join(name)).unwrap_or_default()) {
        for Miss { folder, report } in text.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            let source = paths::tidy(&folder.join(&report.label));
            if folder.starts_with(top) || source.starts_with(top) {
                last.insert(source.clone(), Report { label: paths::text(source), ..report });
            }
        }
    }
    last.into_values().collect()
}

/// What went into a compile.
#[derive(Serialize, Deserialize)]
struct Recipe {
    args: Vec<String>,
    inputs: Inputs,
}

impl Recipe {
    fn reason_since(&self, old: &Self) -> Reason {
        let differs = |(subject, fact): &(&String, &Fact)| match (old.inputs.0.get(*subject), fact) {
            (
                Some(Fact::Content(old, _) | Fact::Dated(old, _) | Fact::Twin(old, _)),
                Fact::Content(new, _) | Fact::Dated(new, _) | Fact::Twin(new, _),
            ) => old != new,
            (Some(old), new) => old != *new,
            (None, _) => false,
        };
        let changed = self.inputs.0.iter().find(differs);
        let missing_from = |these: &Self, those: &Self| {
            these.inputs.files().find(|(path, _)| !those.inputs.0.contains_key(*path)).map(|(path, _)| path.to_owned())
        };
        Reason::between_flags(&old.args, &self.args)
            .or_else(|| changed.map(|(subject, fact)| Reason::of_fact(subject, fact, str::to_owned)))
            .or_else(|| missing_from(self, old).map(|path| Reason::FileAppeared { path }))
            .or_else(|| missing_from(old, self).map(|path| Reason::FileRemoved { path }))
            .unwrap_or(Reason::Requested)
    }
}

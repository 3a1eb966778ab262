//! What a step did and why, for `explain`, `--timings` and the statistics.

use crate::Fallback;
use cubinet_engine::{Fact, Incomplete, Lookup, Origin, Performed, RemoteUse, Timing, name_of};
use cubinet_store::Stats;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub label: String,
    pub reason: Option<Reason>,
    /// Whether the whole result came from the cache.
    pub hit: bool,
    /// Whether it did though sources have changed, in comments and white space only.
    #[serde(default)]
    pub comment_hit: bool,
    pub failed: bool,
    pub fallback: Option<Fallback>,
    /// Why a link or a generator will run again in the next build.
    #[serde(default)]
    pub incomplete: Option<Incomplete>,
    pub timing: Timing,
    pub stages: Vec<StageReport>,
    /// The largest headers, each with its share of the preprocessed text, what it includes counted in.
    pub headers: Vec<(String, f64)>,
    /// The GPU code in the output, as `sm_90`, `compute_90` for PTX, or `lto_90`. Empty if there were no stages.
    #[serde(default)]
    pub archs: Vec<String>,
    /// How long the stages that came from the cache took when they ran, added up.
    #[serde(default)]
    pub saved_seconds: f64,
    /// Whether a library asked for it while a program ran. Such a one chooses the architectures itself.
    #[serde(default)]
    pub is_jit: bool,
    /// For the whole file. Each stage has its own.
    #[serde(default)]
    pub remote: RemoteUse,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StageReport {
    pub tool: String,
    pub arch: Option<String>,
    pub hit: bool,
    /// Whether it is on its step's longest chain of stages.
    pub critical: bool,
    pub timing: Timing,
    #[serde(default)]
    pub saved_seconds: f64,
    #[serde(default)]
    pub remote: RemoteUse,
}

impl StageReport {
    pub fn ran(tool: &str, timing: Timing) -> Self {
        Self { tool: tool.to_owned(), critical: true, timing, ..Self::default() }
    }

    pub fn of(tool: &str, performed: &Performed) -> Self {
        Self {
            hit: performed.origin != Origin::Ran,
            saved_seconds: performed.saved_seconds,
            remote: performed.finished.remote,
            ..Self::ran(tool, performed.finished.timing)
        }
    }
}

impl Report {
    pub fn starting(label: String) -> Self {
        Self { label, timing: Timing { start: Timing::now(), ..Timing::default() }, ..Self::default() }
    }

    pub fn finish(&mut self, succeeded: bool) {
        self.failed = !succeeded;
        self.timing.seconds = Timing::now() - self.timing.start;
        self.timing.cpu_seconds = self.stages.iter().map(|stage| stage.timing.cpu_seconds).sum();
        self.timing.memory = self.stages.iter().map(|stage| stage.timing.memory).max().unwrap_or(0);
        self.saved_seconds += self.stages.iter().map(|stage| stage.saved_seconds).sum::<f64>();
    }

    /// How long all the stages take without a cache, added up.
    pub fn uncached_millis(&self) -> u64 {
        (self.stages.iter().map(|stage| stage.timing.seconds + stage.saved_seconds).sum::<f64>() * 1e3) as u64
    }

    pub fn count(&self, stats: &mut Stats) {
        stats.compiles += 1;
        stats.file_hits += u64::from(self.hit);
        stats.comment_hits += u64::from(self.comment_hit);
        stats.remote.file_hits += u64::from(self.hit && self.remote.hit);
        stats.failures += u64::from(self.failed);
        if let Some(fallback) = self.fallback {
            *stats.fallbacks.entry(fallback.name().to_owned()).or_default() += 1;
        }
        for stage in &self.stages {
            let counts = if stage.hit { &mut stats.stage_hits } else { &mut stats.stage_runs };
            *counts.entry(stage.tool.clone()).or_default() += 1;
            if stage.remote.hit || stage.remote.ran {
                let counts = if stage.hit { &mut stats.remote.stage_hits } else { &mut stats.remote.stage_runs };
                *counts.entry(stage.tool.clone()).or_default() += 1;
            }
        }
    }
}

/// Why a step ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    FirstRun,
    FileChanged {
        path: String,
    },
    /// A file now stands where a search found nothing before.
    FileAppeared {
        path: String,
    },
    FileRemoved {
        path: String,
    },
    ProgramMoved {
        name: String,
    },
    FlagsChanged {
        added: Vec<String>,
        removed: Vec<String>,
    },
    VariableChanged {
        name: String,
    },
    /// The command includes a script, which may read any variable.
    EnvironmentChanged,
    ProcessorChanged,
    OutputChanged {
        path: String,
    },
    /// The last run failed, or its inputs are not known.
    Unrecorded,
    /// Another build tool asked for it, though no input's content differs.
    Requested,
    /// The result in the cache shows the path of another checkout.
    OtherFolder,
    /// The result in the cache has messages in another language, or for another terminal.
    OtherMessages,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FirstRun => write!(f, "it had not run before"),
            Self::FileChanged { path } => write!(f, "{path} changed"),
            Self::FileAppeared { path } => write!(f, "{path} appeared"),
            Self::FileRemoved { path } => write!(f, "{path} was removed"),
            Self::ProgramMoved { name } => write!(f, "PATH leads to another `{name}`"),
            Self::FlagsChanged { added, removed } => match (&added[..], &removed[..]) {
                ([], []) => write!(f, "its flags changed order"),
                (_, []) => write!(f, "its flags changed: added {}", added.join(" ")),
                ([], _) => write!(f, "its flags changed: removed {}", removed.join(" ")),
                _ => write!(f, "its flags changed: added {}; removed {}", added.join(" "), removed.join(" ")),
            },
            Self::VariableChanged { name } => write!(f, "the variable {name} changed"),
            Self::EnvironmentChanged => write!(f, "a variable changed, and it runs a script that may read any"),
            Self::ProcessorChanged => write!(f, "it is built for the processor that builds it, which is another now"),
            Self::OutputChanged { path } => write!(f, "its output {path} was missing or altered"),
            Self::Unrecorded => write!(f, "its last run failed or left no record of its inputs"),
            Self::Requested => write!(f, "the build tool asked for it, though no input differs"),
            Self::OtherFolder => {
                write!(f, "the cached result holds another folder's path, as from __FILE__, -g or -lineinfo")
            }
            Self::OtherMessages => write!(f, "the cached result has messages for another locale or terminal"),
        }
    }
}

impl Reason {
    pub fn between_flags(old: &[String], new: &[String]) -> Option<Self> {
        let only_in =
            |these: &[String], those: &[String]| these.iter().filter(|arg| !those.contains(arg)).cloned().collect();
        let (added, removed) = (only_in(new, old), only_in(old, new));
        if old == new { None } else { Some(Self::FlagsChanged { added, removed }) }
    }

    /// For a fact that no longer holds.
    pub fn of_fact(subject: &str, fact: &Fact, short: impl Fn(&str) -> String) -> Self {
        let name = name_of(subject);
        let variable = || name.trim_start_matches('$').split('/').next().unwrap_or_default().to_owned();
        match fact {
            Fact::Leads(Lookup::Program, _) if name == "." => Self::VariableChanged { name: "PATH".to_owned() },
            Fact::Leads(Lookup::Program, _) => Self::ProgramMoved { name: name.to_owned() },
            Fact::Leads(Lookup::Alias, _) => Self::VariableChanged { name: "PWD".to_owned() },
            Fact::Leads(Lookup::Search, _) | Fact::Variable(_) | Fact::Encoding(_) => {
                Self::VariableChanged { name: variable() }
            }
            Fact::Environment(_) => Self::EnvironmentChanged,
            Fact::Processor(_) => Self::ProcessorChanged,
            Fact::SideOutput(..) => Self::OutputChanged { path: short(name) },
            Fact::Absent => Self::FileAppeared { path: short(name) },
            _ if std::path::Path::new(name).exists() => Self::FileChanged { path: short(name) },
            _ => Self::FileRemoved { path: short(name) },
        }
    }
}

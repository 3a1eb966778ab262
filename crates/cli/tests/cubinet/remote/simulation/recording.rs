//! Stage times as `python3 -m bench.remote record` wrote them down.

use cubinet_engine::graph::Graph;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Recording {
    /// Cubinet's own CPU time for each file: scanning, hashing and, with workers, the protocol.
    pub own_millis_alone: u64,
    pub own_millis_with_workers: u64,
    pub files: Vec<File>,
    /// Real builds of these files, by `python3 -m bench.remote check`.
    #[serde(default)]
    pub runs: Vec<Run>,
}

#[derive(Deserialize)]
pub struct Run {
    pub cores: usize,
    pub workers: usize,
    pub seconds: f64,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct File(pub Vec<Stage>);

/// The tool, its architecture's number, milliseconds, bytes of memory, bytes sent and bytes received.
#[derive(Deserialize)]
#[serde(from = "(String, String, u64, u64, u64, u64)")]
pub struct Stage {
    pub tool: String,
    arch: String,
    pub millis: u64,
    pub memory: u64,
    pub sent: u64,
    pub received: u64,
}

impl From<(String, String, u64, u64, u64, u64)> for Stage {
    fn from((tool, arch, millis, memory, sent, received): (String, String, u64, u64, u64, u64)) -> Self {
        Self { tool, arch, millis, memory, sent, received }
    }
}

impl Stage {
    pub fn can_offload(&self) -> bool {
        self.sent > 0
    }

    fn needs(&self, other: &Self, last_arch: &str) -> bool {
        match (self.tool.as_str(), other.tool.as_str()) {
            ("cudafe++" | "cicc", "preprocess") | ("cicc-optimiser", "cicc") | ("ptxas", "cicc-optimiser") => {
                self.arch == other.arch
            }
            // For the module id, and for the kernels' stubs.
            ("cicc", "cudafe++") => true,
            ("host", "cicc") => other.arch == last_arch,
            ("host", "cudafe++" | "fatbinary-wrapper") | ("fatbinary", "ptxas") => true,
            ("assemble", "host" | "fatbinary") => true,
            _ => false,
        }
    }
}

/// Seven preprocessors and the fat binary's wrapper each start a chain of stages.
pub const CHAINS: usize = 8;

impl File {
    /// With workers, the first preprocessor tells what the others need.
    pub fn graph(&self, has_workers: bool) -> Graph {
        let last_arch = &self.0.iter().rfind(|stage| stage.tool == "cicc").unwrap().arch;
        let needs = |stage: &Stage| match stage.tool.as_str() {
            "preprocess" if has_workers && stage.can_offload() => vec![0],
            _ => (0..self.0.len()).filter(|other| stage.needs(&self.0[*other], last_arch)).collect(),
        };
        assert!(self.0[0].tool == "preprocess" && !self.0[0].can_offload());
        Graph::new(self.0.iter().map(needs).collect::<Vec<Vec<usize>>>().iter().map(Vec::as_slice)).unwrap()
    }
}

//! Projects that another tool builds.

mod cargo;
mod checks;
mod cmake;
mod compilers;
mod import;
mod interception;
mod make;
mod misses;
mod python;
mod run_paths;
mod settings;
mod torch;

use crate::sandbox::Sandbox;
use serde_json::Value;

impl Sandbox {
    /// The closing summary of `exec` or `build`.
    #[track_caller]
    fn summary(&self, line: &str) -> Value {
        self.ok(&format!("--json {line}")).json()["summary"].clone()
    }
}

#[track_caller]
fn assert_all_hits(summary: &Value, compiles: u64) {
    assert!(summary["compiles"] == compiles && summary["hits"] == compiles, "{summary:#}");
    assert!(summary["saved_seconds"].as_f64() > Some(0.0), "{summary:#}");
}

//! How a case has ended.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
    TimedOut,
}

impl Verdict {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct TestResult {
    pub target: String,
    /// The target's name, then with a framework `::` and the case's.
    pub name: String,
    pub verdict: Verdict,
    /// Why it failed or was skipped.
    pub detail: String,
    pub seconds: f64,
    pub output: String,
}

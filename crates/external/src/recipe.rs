//! The commands by which `build` drives Make, Meson or a Python build back end.

use crate::ToolOptions;
use cubinet_project::Context;

/// Each `-D NAME=VALUE`, with `prefix` in place of `-D`.
pub fn defines(context: &Context, prefix: &str) -> Vec<String> {
    context.request.options.iter().map(|(name, value)| format!("{prefix}{name}={value}")).collect()
}

/// For the tool's `-j`. `-j 1` is the way out for a makefile that cannot run in parallel.
pub fn jobs(context: &Context, options: &ToolOptions) -> String {
    if options.jobs == Some(1) { 1 } else { context.engine.files_in_flight() }.to_string()
}

/// Each command is its program and arguments.
#[derive(Default)]
pub struct Recipe {
    /// Run first, and again whenever it changes.
    pub configure: Option<Vec<String>>,
    pub build: Vec<String>,
    pub env: Vec<(String, String)>,
}

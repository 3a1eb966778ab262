//! `new`.

use crate::ui;
use cubinet_base::Result;
use cubinet_project::templates::{self, Template};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct New {
    /// The new folder, whose last part names the project
    name: PathBuf,
    /// A library with a test
    #[arg(long, group = "kind")]
    lib: bool,
    /// A Python extension with pybind11
    #[arg(long, group = "kind")]
    python: bool,
    /// A torch extension
    #[arg(long, group = "kind")]
    torch: bool,
}

pub fn run(new: &New) -> Result<i32> {
    let (template, next) = match new {
        New { lib: true, .. } => (Template::Library, "test"),
        New { python: true, .. } => (Template::Python, "test"),
        New { torch: true, .. } => (Template::Torch, "test"),
        _ => (Template::Program, "run"),
    };
    templates::create(&new.name, template)?;
    let folder = new.name.to_string_lossy();
    let quoted = shlex::try_quote(&folder).unwrap_or(folder.clone());
    ui::status("Created", format!("{folder}; try `cubinet -C {quoted} {next}`"));
    Ok(0)
}

//! `install`.

use super::build::{build, build_cmake};
use crate::flags::BuildFlags;
use crate::ui;
use cubinet_base::{IoContext, Result, paths};
use cubinet_build::export::{components, destination};
use cubinet_project::Kind;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Install {
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// runtime (programs and shared libraries) or dev (headers, archives, CMake and pkg-config files). Default: both
    #[arg(long, value_delimiter = ',')]
    component: Vec<String>,
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(install: &Install, json: bool) -> Result<i32> {
    let context = install.flags.context()?;
    let prefix = paths::tidy(&std::path::absolute(&install.prefix).cannot("find", &install.prefix)?);
    if context.project.kind == Kind::Cmake {
        let (code, cmake) = build_cmake(&context, &[], &install.flags)?;
        return if code != 0 || install.flags.dry_run { Ok(code) } else { cmake.install(&prefix, &install.component) };
    }
    let components = components(&install.component)?;
    let mut workspace = context.workspace()?;
    let graph = cubinet_build::plan(&workspace)?;
    let mut installation = cubinet_build::Installation::default();
    for member in workspace.selected.clone() {
        workspace.selected = vec![member];
        installation.merge(cubinet_build::export::installation(context.session(), &workspace, &graph)?)?;
    }
    if !components.is_empty() {
        installation.keep_only(&components);
    }
    let code = build(&context, &workspace, &graph, &installation.goals(), &install.flags, false)?;
    if code != 0 {
        return Ok(code);
    }
    let folder = destination(&prefix);
    let files: Vec<PathBuf> = installation.paths().map(|path| folder.join(path)).collect();
    if !install.flags.dry_run {
        installation.write(&folder)?;
        ui::status("Installed", format!("{} in {}", ui::count(files.len(), "file"), folder.display()));
    }
    if json {
        ui::print_json(&serde_json::json!({ "files": files }));
    } else if install.flags.dry_run || install.flags.verbose {
        files.iter().for_each(|file| ui::print(file.display()));
    }
    Ok(0)
}

//! `index`.

use crate::ui;
use cubinet_base::{IoContext, Result, paths};
use cubinet_project::Project;
use cubinet_project::layout::DIST;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Index {
    /// The folder of the wheels and conda packages. Default: the project's dist/
    #[arg(value_name = "FOLDER")]
    packages: Option<PathBuf>,
    /// Write the indexes here, in place of index/ in that folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The address that the wheels are served from. Default: relative links to the folder
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
}

pub fn run(index: &Index, json: bool) -> Result<i32> {
    let absolute = |path: &Path| std::path::absolute(path).map(|path| paths::tidy(&path)).cannot("find", path);
    let folder = match &index.packages {
        Some(folder) => absolute(folder)?,
        None => Project::find_or_here()?.folder.join(DIST),
    };
    let out = index.out.as_deref().map_or(Ok(folder.join("index")), absolute)?;
    let indexes = cubinet_dist::write_indexes(&folder, &out, index.base_url.as_deref())?;
    indexes.iter().for_each(|index| ui::status("Indexed", ui::short(index)));
    if json {
        ui::print_json(&serde_json::json!({ "indexes": indexes }));
    }
    Ok(0)
}

//! `clean`.

use crate::ui::{self, Terminal};
use cubinet_base::Result;
use cubinet_project::clean::Cleaned;
use cubinet_project::{Kind, Members, Project, Reporter, Settings, Tool};
use std::path::PathBuf;

const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Clean {
    /// Only this profile's files
    #[arg(long)]
    profile: Option<String>,
    /// The folder that the builds were given, in place of build/
    #[arg(long, value_name = "DIR")]
    build_dir: Option<PathBuf>,
    /// Also the packages in dist/
    #[arg(long)]
    dist: bool,
    /// Also the generated files that came with a source package, so that their tools run again
    #[arg(long)]
    generated: bool,
    /// Both of those
    #[arg(long, conflicts_with = "profile")]
    all: bool,
}

pub fn run(clean: &Clean, json: bool) -> Result<i32> {
    let (Project { folder, kind }, mut cleaned) = (Project::find()?, Cleaned::default());
    // A member has a build folder of its own for the commands that are run there. A broken manifest stops no cleaning.
    let members = Members::load(&folder).map_or(Vec::new(), |members| members.0.into_iter().skip(1).collect());
    // Before anything is removed. A folder on the command line is the one of this project alone.
    let mut tops = vec![(
        crate::flags::build_folder(&Project { folder: folder.clone(), kind }, clean.build_dir.as_ref())?,
        folder,
    )];
    let members = if clean.build_dir.is_none() { members } else { Vec::new() };
    for folder in members.into_iter().map(|member| member.folder) {
        tops.push((crate::flags::build_folder(&Project { folder: folder.clone(), kind }, None)?, folder));
    }
    for (top, folder) in &tops {
        cleaned.builds(folder, top.as_deref(), clean.profile.as_deref(), &|folder, holder| {
            Terminal.waiting(folder, holder)
        })?;
        if clean.dist || clean.all {
            cleaned.packages(&Settings::load()?.home(true, &Terminal), folder)?;
        }
        if clean.generated || clean.all {
            cleaned.generated(folder)?;
        }
    }
    let Cleaned { mut removed, kept } = cleaned;
    if json {
        ui::print_json(&serde_json::json!({ "removed": removed, "kept": kept }));
    }
    removed.retain(|path| !path.ends_with(".cubinet"));
    list("Removed", &removed, "");
    list("Kept", &kept, ", which no build made as it is now");
    if kind == Kind::Other(Tool::Make) {
        ui::status("Kept", "what make has built; `make clean` removes that, if the makefile has such a rule");
    } else if removed.is_empty() && kept.is_empty() {
        ui::status("Finished", "nothing to remove");
    }
    Ok(0)
}

fn list(verb: &str, paths: &[PathBuf], remark: &str) {
    paths.iter().take(MOST_LISTED).for_each(|path| ui::status(verb, format!("{}{remark}", ui::short(path))));
    if paths.len() > MOST_LISTED {
        ui::status(verb, format!("{} more; `--json` lists them all", paths.len() - MOST_LISTED));
    }
}

//! `import`.

use crate::flags::Choices;
use crate::ui;
use cubinet_base::Result;
use cubinet_external::import::{Comparison, check_folder, import};
use cubinet_manifest::FILE_NAME;
use cubinet_project::{Kind, Project, Settings};

#[derive(clap::Args)]
#[command(mut_arg("profile", |arg| arg.hide(true)), mut_arg("arch", |arg| arg.help("GPU architectures, for a project that leaves them open")))]
pub struct Import {
    /// Replace a cubinet.toml that is there
    #[arg(long)]
    force: bool,
    /// Print the manifest, and write nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten)]
    choices: Choices,
    /// For CMake's configure step
    #[arg(last = true)]
    tool_args: Vec<String>,
}

pub fn run(Import { force, dry_run, choices, tool_args }: &Import, json: bool) -> Result<i32> {
    let folder = Project::find_or_here()?.folder;
    check_folder(&folder, *force || *dry_run)?;
    let path = folder.join(FILE_NAME);
    let choices = Choices { profile: "release".to_owned(), ..choices.clone() };
    let context = choices.context(Project { folder, kind: Kind::Cmake }, Settings::load()?)?;
    let imported = import(&context, tool_args)?;
    if !dry_run {
        imported.write(&context.project.folder, *force)?;
        ui::status("Wrote", format!("{} with {}", ui::short(&path), ui::count(imported.targets, "target")));
    }
    imported.left_out.iter().for_each(|what| ui::caution("Left out", what));
    let Comparison { compiles, links, differences } = &imported.comparison;
    differences.iter().for_each(|what| ui::caution("Differs", what));
    let compared = format!("{} and {} with CMake's", ui::count(*compiles, "compile"), ui::count(*links, "link"));
    ui::status("Compared", format!("{compared}: {}", ui::count(differences.len(), "difference")));
    if json {
        let (manifest, copies, left_out) =
            (&imported.manifest, Vec::from_iter(imported.copies.keys()), &imported.left_out);
        ui::print_json(
            &serde_json::json!({ "path": path, "manifest": manifest, "copies": copies, "left_out": left_out, "comparison": imported.comparison }),
        );
    } else if *dry_run {
        ui::print(imported.manifest.trim_end());
    }
    Ok(0)
}

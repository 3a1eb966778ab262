//! `import`.

use crate::args::Choices;
use crate::hosting::launcher;
use crate::progress::Progress;
use crate::project::{Context, Kind, Project};
use crate::settings::Settings;
use crate::ui;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_engine::INSIDE_VARIABLE;
use cubinet_external::cmake::{self, CmakeProject};
use cubinet_external::import::import;
use cubinet_manifest::FILE_NAME;
use cubinet_project::Layout;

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
    let here = std::env::current_dir().cannot("find", ".".as_ref())?;
    let folder = Project::find().map_or(here, |project| project.folder);
    if !folder.join(cmake::FILE_NAME).is_file() {
        return Err(Diagnostic::usage(format!("there is no CMakeLists.txt in {}", folder.display()))
            .help("`import` reads a CMake project; go to its folder"));
    }
    let path = folder.join(FILE_NAME);
    let refusal = |path: &std::path::Path| {
        Diagnostic::usage(format!("{} is there already", ui::short(path)))
            .help("`--force` replaces it, and `--dry-run` prints the new manifest")
    };
    if path.symlink_metadata().is_ok() && !force && !dry_run {
        return Err(refusal(&path));
    }
    let choices = Choices { profile: Default::default(), ..choices.clone() };
    let context = Context::of(
        Project { folder: folder.clone(), kind: Kind::Cmake },
        &choices,
        Settings::load()?,
        Progress::new(false),
    )?;
    let scratch = cubinet_base::temporary::folder()?;
    let output = scratch.path().canonicalize().cannot("find", scratch.path())?;
    let layout = Layout { output, ..context.layout.clone() };
    let project = CmakeProject::in_layout(context.session(), layout, &context.request, &launcher()?, tool_args)?;
    ui::status("Configuring", folder.display());
    project.prepare()?;
    let configured =
        project.configure.to_std().env(INSIDE_VARIABLE, "1").output().cannot("run", &project.configure.program)?;
    if !configured.status.success() {
        ui::relay(b"", &[configured.stdout, configured.stderr].concat());
        return Err(Diagnostic::failure("CMake could not configure the project")
            .help("give it what it needs with -D NAME=VALUE, or after `--`"));
    }
    let imported = import(&project)?;
    if imported.targets == 0 {
        return Err(Diagnostic::failure("the project has no program or library to import")
            .help("an option may switch them on: -D NAME=ON"));
    }
    if !dry_run {
        let is_other = |(name, bytes): &&(std::path::PathBuf, Vec<u8>)| {
            std::fs::read(folder.join(name)).is_ok_and(|old| old != *bytes)
        };
        if let Some((name, _)) = imported.copies.iter().find(is_other).filter(|_| !force) {
            return Err(refusal(&folder.join(name)));
        }
        for (name, bytes) in &imported.copies {
            paths::write_through(&folder.join(name), bytes).cannot("write", &folder.join(name))?;
        }
        paths::write_through(&path, imported.manifest.as_bytes()).cannot("write", &path)?;
        ui::status("Wrote", format!("{} with {}", ui::short(&path), ui::count(imported.targets, "target")));
    }
    imported.left_out.iter().for_each(|what| ui::caution("Left out", what));
    if json {
        let copies: Vec<_> = imported.copies.iter().map(|(name, _)| name).collect();
        ui::print_json(
            &serde_json::json!({ "path": path, "manifest": imported.manifest, "copies": copies, "left_out": imported.left_out }),
        );
    } else if *dry_run {
        ui::print(imported.manifest.trim_end());
    }
    Ok(0)
}

//! `lock`.

use crate::flags::Choices;
use crate::ui;
use cubinet_base::{OrLog, Result};
use cubinet_dist::Packager;
use cubinet_external::cmake::CmakeProject;
use cubinet_external::recipe_build;
use cubinet_fetch::{LOCK_FILE, LockMode, Pins};
use cubinet_manifest::{Facts, Manifest};
use cubinet_project::relock::{LockOptions, lock_all};
use cubinet_project::{Kind, Layout, Members, Project, Settings};
use cubinet_toolchain::Request;

pub fn run(update: bool, choices: &Choices, json: bool) -> Result<i32> {
    let settings = Settings::load()?;
    // One file serves a whole workspace, so it is always made for all the members.
    let mut context = Choices { platform: Vec::new(), members: Vec::new(), ..choices.clone() }
        .context(Project::find()?.top(), settings)?;
    let folder = context.project.folder.clone();
    if !choices.locked {
        context.home.pins = Pins::load(&folder, if update { LockMode::Update } else { LockMode::Complete })?;
    }
    let resolve = |request: Request| match context.project.kind {
        Kind::Manifest => {
            let session = context.session();
            for member in Members::load(&folder)?.0 {
                let mut request = Request { members: vec![member.project()?.name], ..request.clone() };
                request.options.retain(|(name, _)| member.has_option(name));
                Packager::lock_tools(session, &member.folder, &request)?;
            }
            let request = Request { wants_tests: true, wants_benchmarks: true, ..request };
            let load = |torch| cubinet_project::load(&session, &folder, &Request { torch, ..request.clone() });
            // A machine that only makes the wheels has no torch of its own, and one of theirs stands in.
            let listed = Manifest::load(&folder)?.wheel(&Facts::default())?.torch;
            let with_listed =
                || listed.iter().find_map(|release| load(Some(release.value.clone())).or_log("lock a torch"));
            let workspace = load(None).or_else(|error| with_listed().ok_or(error))?;
            workspace.runner(&session).map(drop)
        }
        Kind::Other(tool) => recipe_build::set_up(&context, tool, &request).map(drop),
        Kind::Cmake => {
            let layout = Layout::of(&folder, &request);
            CmakeProject::new(context.session(), layout, &request, &[]).map(drop)
        }
    };
    let options = LockOptions { update, locked: choices.locked, platforms: &choices.platform };
    let (is_changed, path) = (lock_all(&context, &options, resolve)?, folder.join(LOCK_FILE));
    ui::status(if is_changed { "Wrote" } else { "Unchanged" }, ui::short(&path));
    if json {
        ui::print_json(&serde_json::json!({ "path": path, "changed": is_changed }));
    }
    Ok(0)
}

//! `lock`.

use crate::args::Choices;
use crate::progress::Progress;
use crate::project::{Context, Kind};
use crate::settings::Settings;
use crate::ui;
use cubinet_base::Result;
use cubinet_plan::cmake::CmakeProject;
use cubinet_plan::{NO_CHOICE, Request, Workspace};
use cubinet_provision::{LOCK_FILE, LockMode, Pins, Platform};

pub fn run(update: bool, platforms: &[String], choices: &Choices, json: bool) -> Result<i32> {
    let mut context = Context::new(choices, Settings::load()?, Progress::new(false))?;
    let folder = context.project.folder.clone();
    if !choices.locked {
        context.home.pins = Pins::load(&folder, if update { LockMode::Update } else { LockMode::Complete })?;
    }
    let load = |request: Request| match context.project.kind {
        Kind::Manifest => {
            Workspace::load(&context.session(), &folder, &Request { wants_tests: true, ..request }).map(drop)
        }
        Kind::Cmake => CmakeProject::new(context.session(), &folder, &request, "cubinet".as_ref(), &[]).map(drop),
    };
    load(context.request.clone())?;
    // The other toolkits that the project has been built with stay locked.
    let pins = &context.home.pins;
    for asked in pins.asked_toolkits().filter(|asked| update && pins.toolkit(asked).is_none()) {
        load(Request { cuda: (asked != NO_CHOICE).then(|| asked.parse()).transpose()?, ..context.request.clone() })?;
    }
    let named = Platform::ALL.into_iter().filter(|platform| platforms.contains(&platform.name()));
    named
        .chain(pins.platforms())
        .filter(|_| !choices.locked)
        .try_for_each(|platform| context.home.lock_platform(platform))?;

    let (is_changed, path) = (pins.save(&folder)?, folder.join(LOCK_FILE));
    ui::status(if is_changed { "Wrote" } else { "Unchanged" }, ui::short(&path));
    if json {
        ui::print_json(&serde_json::json!({ "path": path, "changed": is_changed }));
    }
    Ok(0)
}

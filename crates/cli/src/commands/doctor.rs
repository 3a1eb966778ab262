//! `doctor`.

use crate::args::Choices;
use crate::progress::Progress;
use crate::project::{Context, Kind, Project};
use crate::settings::Settings;
use crate::ui;
use cubinet_base::{IoContext, Result};
use cubinet_plan::doctor::{self, Level};

pub fn run(choices: &Choices, json: bool) -> Result<i32> {
    let here =
        || std::env::current_dir().cannot("find", ".".as_ref()).map(|folder| Project { folder, kind: Kind::Cmake });
    let choices = Choices { offline: true, ..choices.clone() };
    let context = Context::of(Project::find().or_else(|_| here())?, &choices, Settings::load()?, Progress::new(false))?;
    let findings = doctor::examine(&context.session(), &context.project.folder, &context.request);
    if json {
        ui::print_json(&serde_json::json!({ "findings": findings }));
    }
    for finding in findings.iter().filter(|_| !json) {
        ui::print(format!(
            "{:<8} {:<13} {}",
            format!("{:?}", finding.level).to_lowercase(),
            finding.topic,
            finding.text
        ));
        finding.fix.iter().for_each(|fix| ui::print(format!("{:22} fix: {fix}", "")));
    }
    Ok(i32::from(findings.iter().any(|finding| finding.level == Level::Error)))
}

//! `doctor`.

use crate::args::Choices;
use crate::progress::Progress;
use crate::project::{Context, Kind, Project};
use crate::settings::Settings;
use crate::{remote, ui};
use cubinet_base::{IoContext, Result};
use cubinet_build::doctor::{self, Finding, Level};

pub fn run(choices: &Choices, json: bool) -> Result<i32> {
    let here =
        || std::env::current_dir().cannot("find", ".".as_ref()).map(|folder| Project { folder, kind: Kind::Cmake });
    let choices = Choices { offline: true, ..choices.clone() };
    let settings = Settings::load()?;
    let server = settings.remote.clone();
    let context = Context::of(Project::find().or_else(|_| here())?, &choices, settings, Progress::new(false))?;
    let mut findings = doctor::examine(&context.session(), &context.project.folder, &context.request);
    findings.extend(server.iter().flat_map(|server| examine_server(server, &context.engine)));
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

fn examine_server(config: &cubinet_remote::Config, engine: &cubinet_engine::Engine) -> Vec<Finding> {
    let client = remote::client(config, &engine.store, false).leading_build();
    let finding = |topic, outcome: Result<String>| match outcome {
        Ok(text) => Finding { level: Level::Ok, topic, text, fix: None },
        Err(problem) => {
            let fix = problem.help.filter(|help| !help.contains("cubinet doctor"));
            let fix = fix.or(Some("check the address, the instance and the certificates".to_owned()));
            Finding { level: Level::Error, topic, text: problem.message, fix }
        }
    };
    let mut findings = vec![finding("remote cache", client.check_cache())];
    findings.extend(client.check_executor(engine).map(|outcome| finding("executor", outcome)));
    if config.token.is_some() && !config.cache.is_encrypted {
        let (text, fix) = ("it is sent unencrypted".to_owned(), Some("use a grpcs:// address".to_owned()));
        findings.push(Finding { level: Level::Warning, topic: "token", text, fix });
    }
    findings
}

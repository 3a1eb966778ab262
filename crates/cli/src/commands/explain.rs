//! `explain`.

use crate::args::Choices;
use crate::progress::Progress;
use crate::project::{Context, Kind, Project};
use crate::settings::Settings;
use crate::ui;
use cubinet_base::{IoContext, Place, Result};
use cubinet_compiler::{Report, history};
use cubinet_external::foreign::Tool;
use cubinet_manifest::{At, Texts};
use cubinet_project::{StepReport, Unit};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
struct Setting {
    target: String,
    key: &'static str,
    value: String,
    /// `FILE:LINE`, or what else decided it.
    from: String,
}

pub fn run(target: Option<&str>, choices: &Choices, json: bool) -> Result<i32> {
    // A launcher needs no project.
    let here = std::env::current_dir().cannot("find", ".".as_ref())?;
    let project = Project::find().unwrap_or(Project::at(&here));
    let mut context = Context::of(project, choices, Settings::load()?, Progress::new(false))?;
    let (mut settings, mut names) = (Vec::new(), Vec::new());
    if let Some(target) = target.filter(|_| context.project.kind == Kind::Manifest) {
        context.request.wants_tests = context.names_test(&[target.to_owned()]);
        let workspace = context.workspace()?;
        for unit in workspace.named(target)?.into_iter().map(|index| &workspace.units[index]) {
            names.push(unit.full_name());
            settings.extend(settings_of(unit, !choices.arch.is_empty()));
        }
    }
    // A Make project has no folder for the record of a build.
    let is_make = context.project.kind == Kind::Other(Tool::Make);
    let mut steps =
        last_steps(&context).or_else(|error| if names.is_empty() && !is_make { Err(error) } else { Ok(Vec::new()) })?;
    steps.retain(|step| match target {
        Some(target) if names.is_empty() => step.report.label.contains(target),
        Some(_) => step.targets.iter().any(|name| names.contains(name)),
        None => true,
    });
    if json {
        ui::print_json(&serde_json::json!({ "steps": steps, "settings": settings }));
        return Ok(0);
    }
    if steps.is_empty() && is_make {
        let subject = target.map(|target| format!(" of {target}")).unwrap_or_default();
        ui::print(format!("No compile{subject} in this folder has missed the cache."));
    } else if steps.is_empty() {
        ui::print(format!(
            "The last build ran no step{}.",
            target.map(|target| format!(" of {target}")).unwrap_or_default()
        ));
    }
    steps.iter().for_each(show);
    for group in settings.chunk_by(|a, b| a.target == b.target) {
        ui::print(format!("\n[{}]", group[0].target));
        group
            .iter()
            .for_each(|setting| ui::print(format!("{:<15} {:<40} {}", setting.key, setting.value, setting.from)));
    }
    Ok(0)
}

/// Those of the last `build`, unless launchers have missed in this folder since.
fn last_steps(context: &Context) -> Result<Vec<StepReport>> {
    let built = context.layout.last_build().map(|build| build.steps);
    let mut missed = history::last_misses(&context.engine.store, &context.project.folder);
    let built_at = context.layout.last_build_time();
    missed.retain(|report| report.timing.start > built_at);
    if missed.is_empty() {
        return built;
    }
    let step = |mut report: Report| {
        report.label = context.layout.short(&report.label);
        StepReport { targets: Vec::new(), after: Vec::new(), report }
    };
    Ok(missed.into_iter().map(step).collect())
}

fn show(StepReport { report, .. }: &StepReport) {
    ui::print(format!("{}: {}", report.label, report.reason.as_ref().map(ToString::to_string).unwrap_or_default()));
    if report.hit {
        return ui::print("    its result was in the cache");
    }
    for (verb, hit) in [("ran", false), ("reused", true)] {
        let mut counts = BTreeMap::new();
        report
            .stages
            .iter()
            .filter(|stage| stage.hit == hit)
            .for_each(|stage| *counts.entry(&stage.tool).or_insert(0) += 1);
        let tools: Vec<String> = counts
            .iter()
            .map(|(tool, count)| if *count == 1 { tool.to_string() } else { format!("{tool} ×{count}") })
            .collect();
        if !tools.is_empty() {
            ui::print(format!("    {verb} {}", tools.join(", ")));
        }
    }
    report.incomplete.inspect(|reason| ui::print(format!("    runs in every build: {}", reason.meaning())));
    report
        .fallback
        .inspect(|fallback| ui::print(format!("    fell back: {}, as {}", fallback.name(), fallback.meaning())));
}

fn settings_of(unit: &Unit, has_arch_flag: bool) -> Vec<Setting> {
    fn text<T>(value: &Option<At<T>>, show: impl Fn(&T) -> String) -> Texts {
        value.iter().map(|at| at.with(show(&at.value))).collect()
    }
    let (settings, flags) = (&unit.target.settings, &unit.target.settings.flags);
    let place = |place: &Place| format!("{}:{}", ui::short(&place.file.path), place.line());
    let keys = [
        ("sources", settings.sources.clone()),
        ("std", text(&flags.std, u32::to_string)),
        ("c-std", text(&flags.c_std, u32::to_string)),
        ("defines", flags.defines.clone()),
        ("include", flags.include.clone()),
        ("cuda-flags", flags.cuda.clone()),
        ("cxx-flags", flags.cxx.clone()),
        ("c-flags", flags.c.clone()),
        ("host-flags", flags.host.clone()),
        ("link-flags", settings.link_flags.clone()),
        ("rdc", text(&settings.rdc, bool::to_string)),
        ("device-lto", text(&settings.device_lto, bool::to_string)),
        ("hide-static", text(&settings.hide_static, bool::to_string)),
        ("cuda-link", text(&settings.cuda_link, |kind| format!("{kind:?}").to_lowercase())),
        ("uses", settings.uses.clone()),
        ("public-uses", settings.public_uses.clone()),
        ("public-include", settings.public_include.clone()),
        ("public-defines", settings.public_defines.clone()),
    ];
    let arch_from = if has_arch_flag {
        "--arch".to_owned()
    } else {
        settings.arch.first().map_or("the default".to_owned(), |arch| place(&arch.place))
    };
    let arch = ("arch", unit.codes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "), arch_from);
    let listed =
        keys.into_iter().flat_map(|(key, values)| values.into_iter().map(move |at| (key, at.value, place(&at.place))));
    let rows = (!unit.codes.is_empty()).then_some(arch).into_iter().chain(listed);
    rows.map(|(key, value, from)| Setting { target: unit.full_name(), key, value, from }).collect()
}

//! Why the steps of the last build ran, and where a target's settings come from.

use crate::reporter::short_path;
use crate::{Context, Kind, StepReport, Tool, Unit};
use cubinet_base::{Place, Result};
use cubinet_compiler::{Report, history};
use cubinet_manifest::{At, Texts};
use serde::Serialize;

pub struct Explanation {
    pub steps: Vec<StepReport>,
    pub settings: Vec<Setting>,
}

#[derive(Serialize)]
pub struct Setting {
    pub target: String,
    pub key: &'static str,
    pub value: String,
    /// `FILE:LINE`, or what else decided it.
    pub from: String,
}

pub fn explain(context: &Context, target: Option<&str>, has_arch_flag: bool) -> Result<Explanation> {
    let (mut settings, mut names) = (Vec::new(), Vec::new());
    if let (Some(target), Kind::Manifest) = (target, context.project.kind) {
        let workspace = context.workspace()?;
        for unit in workspace.named(target)?.into_iter().map(|index| &workspace.units[index]) {
            names.push(unit.full_name());
            settings.extend(settings_of(unit, has_arch_flag));
        }
    }
    let mut steps = match last_steps(context) {
        Ok(steps) => steps,
        // A Make project has no folder for the record of a build.
        Err(_) if !names.is_empty() || context.project.kind == Kind::Other(Tool::Make) => Vec::new(),
        Err(error) => return Err(error),
    };
    steps.retain(|step| match target {
        Some(target) if names.is_empty() => step.report.label.contains(target),
        Some(_) => step.targets.iter().any(|name| names.contains(name)),
        None => true,
    });
    Ok(Explanation { steps, settings })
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

fn settings_of(unit: &Unit, has_arch_flag: bool) -> Vec<Setting> {
    fn text(value: &Option<At<impl ToString>>) -> Texts {
        value.iter().map(|at| at.with(at.value.to_string())).collect()
    }
    let (settings, flags) = (&unit.target.settings, &unit.target.settings.flags);
    let place = |place: &Place| format!("{}:{}", short_path(&place.file.path), place.line());
    let keys = [
        ("sources", settings.sources.clone()),
        ("std", text(&flags.std)),
        ("c-std", text(&flags.c_std)),
        ("defines", flags.defines.clone()),
        ("include", flags.include.clone()),
        ("cuda-flags", flags.cuda.clone()),
        ("cxx-flags", flags.cxx.clone()),
        ("c-flags", flags.c.clone()),
        ("host-flags", flags.host.clone()),
        ("link-flags", settings.link_flags.clone()),
        ("rdc", text(&settings.rdc)),
        ("device-lto", text(&settings.device_lto)),
        ("hide-static", text(&settings.hide_static)),
        ("cuda-link", text(&settings.cuda_link)),
        ("uses", settings.uses.clone()),
        ("public-uses", settings.public_uses.clone()),
        ("public-include", settings.public_include.clone()),
        ("public-defines", settings.public_defines.clone()),
        ("public-std", text(&settings.public_flags.std)),
        ("public-cuda-flags", settings.public_flags.cuda.clone()),
        ("public-cxx-flags", settings.public_flags.cxx.clone()),
        ("public-c-flags", settings.public_flags.c.clone()),
        ("public-host-flags", settings.public_flags.host.clone()),
        ("public-link-flags", settings.public_link_flags.clone()),
    ];
    let in_manifest = settings.arch.first().map_or("the default".to_owned(), |arch| place(&arch.place));
    let arch_from = if has_arch_flag { "--arch".to_owned() } else { in_manifest };
    let row = |key, value, from| Setting { target: unit.full_name(), key, value, from };
    let mut rows = Vec::new();
    if !unit.codes.is_empty() {
        rows.push(row("arch", unit.codes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "), arch_from));
    }
    for (key, values) in keys {
        rows.extend(values.into_iter().map(|at| row(key, at.value, place(&at.place))));
    }
    rows
}

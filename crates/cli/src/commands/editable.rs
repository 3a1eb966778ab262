//! The part of `build` that renews editable installs.

use crate::args::BuildFlags;
use crate::project::Context;
use crate::ui;
use cubinet_base::{Diagnostic, Result};
use cubinet_plan::Workspace;
use cubinet_plan::ship::{Editable, Shipment};

/// Returns the exit code. `ordinary` is `None` if the project cannot be loaded as the command asks.
pub fn renew(context: &Context, ordinary: Option<&Workspace>, targets: &[String], flags: &BuildFlags) -> Result<i32> {
    let may_be_loaded = |name: &String| {
        let Some(workspace) = ordinary else { return true };
        let named = workspace.named(name).unwrap_or_default();
        named.iter().any(|index| ["lib", "extension"].contains(&workspace.units[*index].section()))
    };
    if flags.dry_run || context.request.platform.is_cross() || !targets.is_empty() && !targets.iter().any(may_be_loaded)
    {
        return Ok(0);
    }
    for editable in Editable::all(&context.project.folder) {
        match renew_one(context, &editable, flags) {
            Ok(0) => {}
            Ok(code) => return Ok(code),
            // The ordinary build is about to say what is wrong.
            Err(_) if ordinary.is_none() => {}
            Err(error) => {
                let message =
                    format!("the editable install for {} is out of date: {error}", ui::short(editable.python()));
                ui::warn(&Diagnostic { message, ..error });
            }
        }
    }
    Ok(0)
}

fn renew_one(context: &Context, editable: &Editable, flags: &BuildFlags) -> Result<i32> {
    let (request, order) = editable.renewal(&context.request)?;
    let shipment = Shipment::load(context.session(), &context.project.folder, &request, order)?;
    let prepared = shipment.prepare()?;
    ui::status("Renewing", format!("the editable install for {}", ui::short(editable.python())));
    let code = prepared.graph.as_ref().map_or(Ok(0), |graph| context.build(graph, &prepared.goals, flags, false))?;
    if code == 0 {
        prepared.publish()?;
    }
    Ok(code)
}

//! `lint`.

use super::build::{build, build_cmake};
use crate::flags::BuildFlags;
use crate::ui;
use cubinet_base::{Result, lock};
use cubinet_build::lint;
use cubinet_project::Kind;
use serde_json::json;
use std::sync::Mutex;

pub fn run(flags: &BuildFlags, args: &[String], json: bool) -> Result<i32> {
    let mut context = flags.context()?;
    (context.request.wants_tests, context.request.wants_benchmarks) = (true, true);
    let mut skipped = Vec::new();
    // Generated headers must be there first, and only a whole build tells which CMake has.
    let code = if context.project.kind == Kind::Cmake {
        build_cmake(&context, &[], flags)?.0
    } else {
        let workspace = context.workspace()?;
        let others = workspace.members.iter().filter(|member| !workspace.selected.contains(member));
        skipped.extend(others.map(|member| workspace.projects[*member].folder.clone()));
        let graph = cubinet_build::plan(&workspace)?;
        build(&context, &workspace, &graph, &graph.needed_by_compiles(), flags, false)?
    };
    if code != 0 || flags.dry_run {
        return Ok(code);
    }
    let printing = Mutex::new(());
    let files = lint::run(&context, &skipped, args, |linted| {
        let _printing = lock(&printing);
        if linted.is_clean {
            ui::status("Checked", &linted.file)
        } else {
            ui::alarm("Findings", &linted.file)
        }
        ui::relay(b"", linted.output.as_bytes());
    })?;
    if context.project.kind == Kind::Manifest {
        context.save_lock_file();
    }
    let faulty = files.iter().filter(|linted| !linted.is_clean).count();
    ui::status("Linted", format!("{}, {faulty} with findings", ui::count(files.len(), "file")));
    if json {
        let files = files.iter().map(|it| json!({ "file": it.file, "clean": it.is_clean, "output": it.output }));
        ui::print_json(&json!({ "files": files.collect::<Vec<_>>() }));
    }
    Ok(i32::from(faulty > 0))
}

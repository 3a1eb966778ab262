//! `package`.

use super::build::{build, steps_as_json};
use crate::flags::BuildFlags;
use crate::ui;
use clap::builder::PossibleValuesParser;
use cubinet_base::{Diagnostic, IoContext, Result, Version, paths, size};
use cubinet_dist::{
    BuildConfig, Listed, MatrixRow, PackageOptions, Packager, Packed, Purpose, TorchSource, chosen_pyproject,
    format_names, torch_source,
};
use cubinet_manifest::Manifest;
use cubinet_project::layout::DIST;
use cubinet_project::{Context, Kind, Project};
use itertools::Itertools;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Package {
    /// Default: those that the manifest describes
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(format_names()))]
    format: Vec<String>,
    /// The Pythons to make wheels for, in place of the manifest's: versions or paths
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    python: Vec<String>,
    /// The releases of torch to make wheels for, in place of the manifest's
    #[arg(long, value_delimiter = ',', value_name = "LIST", value_parser = release)]
    torch: Vec<Version>,
    /// Install each package in a fresh environment, load it, and run the project's tests against it
    #[arg(long, conflicts_with_all = ["list", "for_installer"])]
    test: bool,
    /// Write the packages here, in place of dist/
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Refuse a package larger than this, such as 100M
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    size_limit: Option<u64>,
    /// Put debug symbols in files of their own, beside the stripped packages
    #[arg(long)]
    debug_symbols: bool,
    /// Print the files that each package would hold, and build nothing
    #[arg(long, conflicts_with = "dry_run")]
    list: bool,
    /// For the build back end: one wheel, under the name in pyproject.toml
    #[arg(long, hide = true)]
    for_installer: bool,
    #[arg(long, hide = true, requires = "for_installer", conflicts_with = "debug_symbols")]
    editable: bool,
    /// Write only the wheel's .dist-info folder
    #[arg(long, hide = true, requires = "for_installer")]
    metadata: bool,
    #[arg(long, hide = true, requires = "for_installer")]
    uv_installs: bool,
    /// Only say where a build for this version of Python gets its torch
    #[arg(long, hide = true, requires = "for_installer")]
    torch_for: Option<String>,
    #[arg(long, hide = true, requires = "torch_for")]
    installed_torch: Option<String>,
    #[arg(long, hide = true, requires = "torch_for")]
    uv_lock: Option<PathBuf>,
    #[command(flatten)]
    flags: BuildFlags,
}

fn release(text: &str) -> Result<Version, &'static str> {
    text.parse::<Version>().ok().filter(|version| version.0.len() > 1).ok_or("write it as 2.10 or 2.9.1")
}

pub fn run(package: &Package, json: bool) -> Result<i32> {
    let describes_one =
        |member: &Manifest| member.has_section("extension") || format_names().any(|name| member.has_section(name));
    let contexts = if package.for_installer {
        vec![package.flags.choices.context(installers_project()?, package.flags.settings()?)?]
    } else {
        package.flags.member_contexts(describes_one)?
    };
    contexts.into_iter().try_fold(0, |code, context| if code == 0 { run_in(context, package, json) } else { Ok(code) })
}

/// An installer starts at the top of a source package, where `pyproject.toml` may lead to a member of the workspace.
fn installers_project() -> Result<Project> {
    let top = Project::find()?;
    let named = BuildConfig::find(&top.folder).folder;
    let nearest = named.ancestors().find(|folder| folder.join(cubinet_manifest::FILE_NAME).is_file());
    let nearest = nearest.map(|folder| Project { folder: folder.to_owned(), kind: Kind::Manifest });
    Ok(nearest.filter(|member| member.top().folder == top.folder).unwrap_or(top))
}

fn run_in(mut context: Context, package: &Package, json: bool) -> Result<i32> {
    let flags = &package.flags;
    if context.project.kind != Kind::Manifest {
        return Err(Diagnostic::usage("`package` needs a cubinet.toml").help(
            "write one with `cubinet import`, or run the project's own tool, as in `cubinet exec -- pip wheel .`",
        ));
    }
    let absolute =
        |path: &std::path::Path| std::path::absolute(path).map(|path| paths::tidy(&path)).cannot("find", path);
    context.request.pyproject = chosen_pyproject(&context.project.folder, package.for_installer)?;
    if let Some(python) = &package.torch_for {
        return tell_of_torch(package, &context, python).map(|()| 0);
    }
    let python =
        |name: &String| if name.contains('/') { absolute(name.as_ref()).map(paths::text) } else { Ok(name.clone()) };
    let options = PackageOptions {
        formats: package.format.clone(),
        purpose: match (package.editable, package.for_installer) {
            (true, _) => Purpose::Edit,
            (_, true) => Purpose::Install,
            _ => Purpose::Release,
        },
        pythons: package.python.iter().map(python).collect::<Result<_>>()?,
        torches: package.torch.clone(),
        test: package.test,
        build_flags: flags.choices.words(),
        size_limit: package.size_limit,
        debug_symbols: package.debug_symbols,
        out: package.out.as_deref().map_or(Ok(context.project.folder.join(DIST)), absolute)?,
        uv_installs: package.uv_installs,
        renews: None,
    };
    let packager = Packager::load(context.session(), &context.project.folder, &context.request, options)?;
    let prepared = packager.prepare()?;
    if package.list {
        list(&prepared.list()?, json);
        return Ok(0);
    }
    if package.metadata {
        // uv may be watching the lock file, which should then not change under the build.
        context.save_lock_file();
        ui::print_json(&json!({ "path": prepared.write_metadata()? }));
        return Ok(0);
    }
    if flags.dry_run && json {
        let steps = match &prepared.graph {
            Some((workspace, graph)) => {
                cubinet_build::dry_run(&context.engine, &workspace.layout, graph, &prepared.goals)?
            }
            None => Vec::new(),
        };
        ui::print_json(&json!({ "wheels": prepared.matrix(), "steps": steps_as_json(&steps) }));
        return Ok(0);
    }
    if flags.dry_run {
        show_matrix(&prepared.matrix());
    }
    let code = match &prepared.graph {
        Some((workspace, graph)) => build(&context, workspace, graph, &prepared.goals, flags, false)?,
        None => 0,
    };
    if flags.dry_run {
        return Ok(code);
    }
    let packed = if code == 0 { prepared.pack()? } else { Vec::new() };
    for package in &packed {
        cubinet_project::clean::note_package(&context.home, &context.project.folder, &package.path);
        show(package);
    }
    if json {
        ui::print_json(&json!({ "success": code == 0, "packages": packed.iter().map(as_json).collect::<Vec<_>>() }));
    }
    Ok(code)
}

fn tell_of_torch(package: &Package, context: &Context, python: &str) -> Result<()> {
    let root = &context.project.folder;
    let pyproject = context.request.pyproject.clone().unwrap_or_else(|| BuildConfig::find(root).folder);
    let (installed, lock) = (package.installed_torch.as_deref(), package.uv_lock.as_deref());
    ui::print_json(&match torch_source(&Manifest::load(root)?, &pyproject, python, installed, lock) {
        TorchSource::Unused => json!({ "is_installed": false, "requires": [] }),
        TorchSource::Installed => json!({ "is_installed": true, "requires": [] }),
        TorchSource::Fetched(requirement) => json!({ "is_installed": false, "requires": [requirement] }),
    });
    Ok(())
}

fn list(packages: &[Listed], json: bool) {
    if json {
        let as_json = |one: &Listed| json!({ "format": one.format, "name": one.name, "files": one.files });
        return ui::print_json(&json!({ "packages": packages.iter().map(as_json).collect::<Vec<_>>() }));
    }
    for package in packages {
        // As with `ls`, several lists have headings, and one alone is only its files.
        match packages {
            [_] => ui::status("Listing", format!("{} {}", package.format, package.name)),
            _ => ui::print(format!("{} {}:", package.format, package.name)),
        }
        package.files.iter().for_each(ui::print);
    }
}

fn show_matrix(rows: &[MatrixRow]) {
    let width = rows.iter().map(|row| row.name.len()).max().unwrap_or_default();
    for MatrixRow { name, cuda, torch, python } in rows {
        let axes = [("CUDA", cuda), ("torch", torch), ("Python", python)];
        let axes = axes.iter().filter_map(|(axis, value)| Some(format!("{axis} {}", value.as_ref()?))).join(", ");
        ui::print(format!("{name:width$}  {axes}").trim_end());
    }
}

fn show(package: &Packed) {
    ui::status("Packaged", format!("{}, {}", ui::short(&package.path), ui::size(package.size)));
    if !package.code.is_empty() {
        ui::status("", package.code.iter().map(|code| format!("{} {}", code.label(), ui::size(code.size))).join(", "));
    }
}

fn as_json(package: &Packed) -> serde_json::Value {
    let code: Vec<_> = package.code.iter().map(|code| json!({ "arch": code.label(), "size": code.size })).collect();
    json!({ "format": package.format, "path": package.path, "size": package.size, "gpu_code": code })
}

//! Runs the project's tests against what is installed.

use super::site::Site;
use crate::variant::Variant;
use camino::Utf8PathBuf;
use cubinet_base::{IoContext, Result, paths};
use cubinet_build::locations::product;
use cubinet_build::testing::GpuPool;
use cubinet_engine::Status;
use cubinet_manifest::{Linkage, TargetKind, Test, replace_placeholders};
use cubinet_project::{Unit, Use};
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

/// The exit code by which a test skips.
const SKIPPED: i32 = 77;

fn tests<'v>(variant: &'v Variant) -> impl Iterator<Item = (&'v Unit, &'v Test)> {
    variant.workspace.own_units().filter_map(|(_, unit)| match &unit.target.kind {
        TargetKind::Test(test) if !test.is_benchmark => Some((unit, test)),
        _ => None,
    })
}

/// The program of a compiled test, if it loads a library that is installed.
fn program(variant: &Variant, unit: &Unit, test: &Test) -> Option<Utf8PathBuf> {
    let workspace = variant.workspace;
    let is_installed = |used: &Use| matches!(used, Use::Library(id, Linkage::Shared) if workspace.units[*id].target.install && !workspace.is_header_only(&workspace.units[*id]));
    let loads_one = test.run.is_empty() && workspace.linked(unit.uses()).iter().any(is_installed);
    if loads_one { Some(product(workspace, unit, Linkage::Static)) } else { None }
}

/// What must be built to test debs, tarballs and their like.
pub fn goals(variant: &Variant) -> Vec<Utf8PathBuf> {
    tests(variant).filter_map(|(unit, test)| program(variant, unit, test)).collect()
}

/// What the tests need installed beside a Python package.
pub fn requirements(variant: &Variant) -> Vec<String> {
    let listed = variant.context.manifest.packaging(variant.facts()).test_dependencies;
    let has_pytest = tests(variant).any(|(_, test)| test.run.iter().any(|arg| arg.value == "pytest"));
    listed.into_iter().map(|text| text.value).chain(if has_pytest { Some("pytest".to_owned()) } else { None }).collect()
}

/// The test's command with the installed Python and programs. `None` if it uses neither, or anything else of the build.
fn command_line(site: &Site, test: &Test) -> Option<Vec<String>> {
    let (mut uses_package, mut uses_build) = (false, false);
    let mut installed = |name: &str| {
        let found = match name.strip_prefix("bin.") {
            Some(program) => Some(site.prefix.join("bin").join(program)).filter(|path| path.is_file()),
            None if name == "python" => site.python.clone(),
            None if ["out", "test"].contains(&name) || is_of_build(site.variant, name) => None,
            None => return None,
        };
        *(if found.is_some() { &mut uses_package } else { &mut uses_build }) = true;
        found.map(paths::text)
    };
    let mut words: Vec<String> = test.run.iter().map(|arg| replace_placeholders(&arg.value, &mut installed)).collect();
    let first = words.first_mut()?;
    if ["pytest", "python", "python3"].contains(&first.as_str()) && site.prefix.join("bin").join(&first).is_file() {
        (*first, uses_package) = (paths::text(site.prefix.join("bin").join(&first)), true);
    }
    if uses_package && !uses_build { Some(words) } else { None }
}

/// Whether the placeholder names a generator's folder or a dependency's program.
fn is_of_build(variant: &Variant, name: &str) -> bool {
    let names = &variant.workspace.root_project().names;
    name.split_once('.').is_some_and(|(owner, _)| owner == "generate" || names.contains_key(owner))
}

/// A copy of the project without `packaged`, the files and folders that a test could import in place of the package.
fn copy_project(site: &Site, packaged: &HashSet<PathBuf>) -> Result<PathBuf> {
    let (context, copy) = (site.variant.context, site.scratch.join("project"));
    let folder = &context.manifest.folder;
    let is_kept = |file: &&PathBuf| !file.ancestors().any(|path| packaged.contains(path));
    for file in context.working_tree()?.files_in(folder)?.iter().filter(is_kept) {
        let path = copy.join(paths::relative(folder, file));
        paths::create_parent(&path).cannot("write", &path)?;
        // Python follows the link of a script, and would then find the modules beside it.
        if paths::name(file).ends_with(".py") {
            std::fs::copy(file, &path).cannot("write", &path)?;
        } else {
            paths::link(file, &path).cannot("write", &path)?;
        }
    }
    std::fs::create_dir_all(&copy).cannot("create", &copy).map(|()| copy)
}

/// With `has_libraries`, compiled tests run too. Returns how many passed, and how many were skipped.
pub fn run(site: &Site, packaged: &HashSet<PathBuf>, has_libraries: bool) -> Result<(usize, usize)> {
    let (variant, mut cases) = (site.variant, Vec::new());
    for (unit, test) in tests(variant) {
        let compiled = if has_libraries { program(variant, unit, test) } else { None };
        let words = compiled.as_ref().map(|program| vec![program.to_string()]).or_else(|| command_line(site, test));
        cases.extend(words.map(|words| (unit.name(), test, words, compiled.is_some())));
    }
    if cases.is_empty() {
        return Ok((0, 0));
    }
    let (cwd, gpus, mut passed) = (copy_project(site, packaged)?, GpuPool::of_this_machine().total, 0);
    for (name, test, words, is_compiled) in &cases {
        if test.gpus.unwrap_or(0) > gpus {
            continue;
        }
        let args = words[1..].iter().cloned().chain(test.args.iter().map(|arg| arg.value.clone())).collect();
        let mut command =
            site.command(if words[0].contains('/') { cwd.join(&words[0]) } else { words[0].clone().into() }, args);
        command.cwd = cwd.clone();
        for (_, folders) in command.env.iter_mut().filter(|(name, _)| *is_compiled && name == "LD_LIBRARY_PATH") {
            // This goes before the test's own run path.
            *folders = format!("{}:{folders}", site.prefix.join("lib").display()).trim_end_matches(':').to_owned();
        }
        command.env.extend(test.env.iter().cloned());
        let finished = variant.context.session.engine.run_within(&command, Duration::from_secs(test.timeout_seconds));
        let finished = finished.cannot("run", &command.program)?;
        let failure = match finished.status {
            _ if finished.was_stopped => format!("runs for more than {} s", test.timeout_seconds),
            Status::Exited(SKIPPED) => continue,
            Status::Exited(0) => {
                passed += 1;
                continue;
            }
            Status::Exited(code) => format!("exits with {code}"),
            Status::Signalled(signal) => format!("ends by signal {signal}"),
        };
        let output = String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into_owned();
        return Err(site.error(&format!("fails the test `{name}`, which {failure}:\n{}", output.trim_end())));
    }
    Ok((passed, cases.len() - passed))
}

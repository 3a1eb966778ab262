//! Type stubs for a wheel's nanobind and pybind11 extensions. Each library's own generator imports the built module.

use crate::variant::Variant;
use cubinet_base::{Diagnostic, IoContext, Result, TargetPlatform, paths, try_run};
use cubinet_formats::libraries::is_driver;
use cubinet_formats::{Entry, Files, Origin};
use cubinet_manifest::{Binding, Manifest};
use cubinet_toolchain::Session;
use std::path::{Path, PathBuf};

/// Installs what the project's generators need from PyPI, and returns the folders.
pub fn tools(session: &Session, manifest: &Manifest) -> Result<Vec<PathBuf>> {
    let wanted = [("pybind11", "pybind11-stubgen"), ("nanobind", "typing-extensions")];
    let wanted = wanted.into_iter().filter(|(binding, _)| manifest.has_binding(binding));
    wanted.map(|(_, project)| session.home.wheels().install_newest(project, "", TargetPlatform::LOCAL)).collect()
}

/// Adds stubs to `files`, whose Python packages lie below `site`. A failure costs only the stubs.
pub fn add(variant: &Variant, files: &mut Files, site: &str, scratch: &Path) -> Result<()> {
    let Some(tools) = &variant.context.stub_tools else { return Ok(()) };
    for (unit, binding) in variant.workspace.extensions() {
        let stem = format!("{site}{}", unit.name().replace('.', "/"));
        let has_own = [".pyi", "/__init__.pyi"].iter().any(|ending| files.contains_key(&format!("{stem}{ending}")));
        if has_own || !matches!(binding, Binding::Nanobind | Binding::Pybind11) {
            continue;
        }
        let folder = scratch.join(format!("stubs-{}", unit.name()));
        if let Err(said) = generate(variant, files, (unit.name(), binding), &folder, site, tools)? {
            let cause = format!("`{}` gets no type stubs: {}", unit.name(), said.lines().last().unwrap_or_default());
            let help = "put a .pyi file of your own in its package, or set `stubs = false` under [wheel]";
            variant.context.session.observer.warn(&Diagnostic::failure(cause).help(help));
            continue;
        }
        let out = folder.join("out");
        for file in walkdir::WalkDir::new(&out).into_iter().flatten().filter(|file| file.file_type().is_file()) {
            let place = paths::text(paths::relative(&out, file.path()));
            // Type checkers look for a top module's stubs only in a package of this name.
            if !unit.name().contains('.') {
                let inner = place.split_once('/').map_or("__init__.pyi", |(_, inner)| inner);
                files.add(format!("{stem}-stubs/{inner}"), Entry::file(file.path())?)?;
            }
            files.add(format!("{site}{place}"), Entry::file(file.path())?)?;
        }
        if let Some((package, _)) = unit.name().split_once('.') {
            let marker = format!("{site}{package}/py.typed");
            if !files.contains_key(&marker) {
                files.add(marker, Entry::bytes(""))?;
            }
        }
    }
    Ok(())
}

/// Writes them in `folder/out`, or gives the generator's complaint.
fn generate(
    variant: &Variant,
    files: &Files,
    (name, binding): (&str, Binding),
    folder: &Path,
    site: &str,
    tools: &[PathBuf],
) -> Result<Result<String, String>> {
    let workspace = variant.workspace;
    let Some(python) = &workspace.python else { return Ok(Err("there is no Python".to_owned())) };
    let (tree, driver) = (folder.join("wheel"), folder.join("driver"));
    let link = |target: &Path, link: PathBuf| {
        paths::create_parent(&link).and_then(|()| paths::link(target, &link)).cannot("write", &link)
    };
    let mut libraries = Vec::new();
    for (place, entry) in files.iter() {
        entry.path().map_or(Ok(()), |file| link(file, tree.join(place)))?;
        let Origin::Built(linked) = &entry.origin else { continue };
        libraries.extend(linked.folders.iter().map(paths::text));
        // Only the module's definitions run, so a stub will do for the driver.
        for stub in linked.libraries.iter().filter(|library| is_driver(&paths::name(library))) {
            link(stub, driver.join(format!("{}.1", paths::name(stub))))?;
        }
    }
    libraries.extend([paths::text(driver)].into_iter().chain(cubinet_base::variable("LD_LIBRARY_PATH")));
    let mut command = std::process::Command::new(&python.program);
    command.args(["-B", "-c", include_str!("type_stubs.py")]).current_dir(folder);
    command.args([if binding == Binding::Nanobind { "nanobind" } else { "pybind11" }, name]);
    command.args([tree.join(site), folder.join("out")]).args(tools);
    let nanobind = workspace.packages.iter().find(|package| package.name == "nanobind");
    command.args(nanobind.and_then(|package| package.prefix.as_deref()?.parent()));
    try_run(command.env("LD_LIBRARY_PATH", libraries.join(":")).env("PYTHONHASHSEED", "0"))
}

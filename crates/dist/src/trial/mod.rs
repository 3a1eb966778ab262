//! `package --test`: installs each package in a fresh place, loads it, and runs the project's tests against it.

mod install;
mod loading;
mod modules;
mod project_tests;
mod site;

pub use project_tests::goals;

use crate::format::Staged;
use crate::packed::new_folder;
use crate::wheels::PlannedWheel;
use crate::{Packed, torch_axis};
use cubinet_base::{Diagnostic, IoContext, Result, paths, strings, temporary, try_run, unique};
use cubinet_formats::conda::SITE_PACKAGES;
use modules::Modules;
use site::Site;
use std::path::{Path, PathBuf};

pub fn run(staged: &Staged, packed: &[Packed]) -> Result<()> {
    // Outside the project, and on the disk where installers have their caches to link from.
    let home = &staged.context.session.home.folder;
    temporary::sweep(home);
    let in_fresh_folder = |trial: &dyn Fn(&Path) -> Result<()>| {
        trial(temporary::folder_in(home).cannot("create a folder in", home)?.path())
    };
    for package in packed {
        let wheel = staged.wheels.iter().find(|wheel| wheel.variant.workspace.variant == package.variant);
        match (package.format, wheel) {
            ("wheel", Some(wheel)) => {
                for torch in releases_to_try(staged, wheel)? {
                    in_fresh_folder(&|scratch| try_wheel(wheel, package, torch.as_ref(), scratch))?;
                }
            }
            ("conda", _) => in_fresh_folder(&|scratch| try_conda(staged, wheel, package, scratch))?,
            ("sdist", _) => in_fresh_folder(&|scratch| try_sdist(staged, package, scratch))?,
            _ => {}
        }
    }
    for format in ["deb", "tar"] {
        let packages: Vec<_> = packed.iter().filter(|it| it.format == format && it.variant.is_some()).collect();
        if !packages.is_empty() {
            in_fresh_folder(&|scratch| try_unpacked(staged, &packages, scratch))?;
        }
    }
    Ok(())
}

/// A wheel for the stable ABI is tried with each listed release. `None` leaves the choice to the installer.
fn releases_to_try(staged: &Staged, wheel: &PlannedWheel) -> Result<Vec<Option<cubinet_base::Version>>> {
    let (context, facts) = (staged.context, wheel.variant.facts());
    if torch_axis::is_tied(wheel.variant.workspace) || facts.torch.is_none() {
        return Ok(vec![None]);
    }
    let listed = torch_axis::listed(context, &context.manifest.wheel(facts)?)?;
    Ok(listed.into_iter().map(|(release, _)| Some(release)).filter(|release| *release >= facts.torch).collect())
}

fn site_packages(prefix: &Path) -> PathBuf {
    let mut folders = paths::entries(&prefix.join("lib")).into_iter().map(|folder| folder.join("site-packages"));
    folders.find(|folder| folder.is_dir()).unwrap_or_default()
}

fn try_wheel(
    wheel: &PlannedWheel,
    package: &Packed,
    torch: Option<&cubinet_base::Version>,
    scratch: &Path,
) -> Result<()> {
    let mut site = Site::new(&wheel.variant, &[package], scratch, false)?;
    site.name += &torch.map(|release| format!(" with torch {release}")).unwrap_or_default();
    install::wheel(&mut site, package, torch, &project_tests::requirements(&wheel.variant))?;
    let top = site_packages(&site.prefix);
    let places = package.binaries.iter().map(|binary| &binary.place).filter(|place| !place.contains(".data/"));
    conclude(&site, Modules::of_wheel(wheel), &places.map(|place| top.join(place)).collect::<Vec<_>>(), false)
}

fn try_conda(staged: &Staged, wheel: Option<&PlannedWheel>, package: &Packed, scratch: &Path) -> Result<()> {
    let variant = wheel.map_or_else(|| staged.prefix(), |wheel| Ok(&wheel.variant))?;
    let mut site = Site::new(variant, &[package], scratch, false)?;
    let more = if wheel.is_some() { project_tests::requirements(variant) } else { Vec::new() };
    install::conda(&mut site, package, &more)?;
    let installed = |place: &String| match Path::new(place).strip_prefix(SITE_PACKAGES) {
        Ok(inner) => site_packages(&site.prefix).join(inner),
        Err(_) => site.prefix.join(place),
    };
    let binaries: Vec<_> = package.binaries.iter().map(|binary| installed(&binary.place)).collect();
    conclude(&site, wheel.map(Modules::of_wheel).unwrap_or_default(), &binaries, wheel.is_none())
}

fn try_unpacked(staged: &Staged, packages: &[&Packed], scratch: &Path) -> Result<()> {
    let mut site = Site::new(staged.prefix()?, packages, scratch, true)?;
    let root = install::unpacked(&mut site, packages)?;
    let files = packages.iter().flat_map(|package| &package.binaries).map(|binary| root.join(&binary.place));
    let has_scripts = packages.iter().any(|package| package.format == "deb");
    let modules =
        if site.python.is_some() { Modules::of_prefix(site.variant, has_scripts)? } else { Modules::default() };
    conclude(&site, modules, &unique(files), true)
}

/// Builds a wheel from it, as the first of this run's was built, and tries that. Without Python, it is a tarball.
fn try_sdist(staged: &Staged, package: &Packed, scratch: &Path) -> Result<()> {
    let (context, name, folder) = (staged.context, paths::name(&package.path), new_folder(scratch, "source")?);
    let is_for_python = context.manifest.has_section("extension") || context.manifest.has_section("wheel");
    let (flag, product) = if is_for_python { ("--format=wheel", "wheel") } else { ("--format=tar", "tarball") };
    let failure =
        |said: String| Diagnostic::failure(format!("{name} does not build into a {product} that passes:\n{said}"));
    let mut tar = std::process::Command::new("tar");
    try_run(tar.arg("-xf").arg(&package.path).arg("--strip-components=1").current_dir(&folder))?.map_err(failure)?;
    let mut args = [strings(["package", flag, "--test"]), context.options.build_flags.clone()].concat();
    if let Some(PlannedWheel { variant, .. }) = staged.wheels.first() {
        args.extend(variant.workspace.python.iter().map(|python| format!("--python={}", python.program.display())));
        args.extend(variant.facts().torch.iter().map(|release| format!("--torch={release}")));
        let listed = context.manifest.wheel(&context.facts)?.cuda;
        if listed.len() > 1 && !args.iter().any(|arg| arg.starts_with("--cuda=")) {
            args.push(format!(
                "--cuda={}",
                variant.cuda().map_or("none".to_owned(), |cuda| cuda.release().to_string())
            ));
        }
    }
    let program = std::env::current_exe().cannot("find", "cubinet".as_ref())?;
    let start = folder.join(paths::relative(context.manifest.top_folder(), &context.about.folder));
    try_run(std::process::Command::new(program).args(args).current_dir(start))?.map_err(failure)?;
    context.session.observer.note("Tested", &format!("{name}: it builds into a {product} that passes"));
    Ok(())
}

/// Loads `binaries`, imports the modules, and runs the tests. With `has_libraries`, compiled tests run too.
fn conclude(site: &Site, modules: Modules, binaries: &[PathBuf], has_libraries: bool) -> Result<()> {
    loading::load(site, binaries)?;
    loading::import(site, modules.names)?;
    let (passed, skipped) = project_tests::run(site, &modules.sources, has_libraries)?;
    let imports = if site.python.is_some() { " and imports" } else { "" };
    let text = format!("{}: it loads{imports}; of the tests, {passed} passed and {skipped} skipped", site.name);
    site.variant.context.session.observer.note("Tested", &text);
    Ok(())
}

//! The variants that a project is built in for packages.

use crate::context::Context;
use crate::{Purpose, torch_axis};
use cubinet_base::{Diagnostic, Place, PlaceContext, Result, Version, paths, unique};
use cubinet_compiler::Toolkit;
use cubinet_fetch::Release;
use cubinet_manifest::{At, Binding, CudaChoice, Pythons, Wheel};
use cubinet_project::layout::PACKAGE_FOLDER;
use cubinet_project::{Use, Workspace};
use cubinet_toolchain::Request;
use cubinet_toolchain::python::{self, Python, PythonName, PythonVersion};
use std::collections::HashSet;

/// The minor version of the oldest Python that torch's stable ABI and tvm-ffi are published for.
const FIRST_FOR_FRAMEWORKS: u32 = 9;

/// The first Python whose stable ABI each binding can use. pybind11 and torch use more than any has.
fn first_stable(binding: Binding) -> Option<Version> {
    match binding {
        Binding::C | Binding::Cython => Some(Version(vec![3, 7])),
        Binding::TorchStable | Binding::TvmFfi => Some(Version(vec![3, FIRST_FOR_FRAMEWORKS])),
        Binding::Nanobind => Some(Version(vec![3, 12])),
        Binding::Pybind11 | Binding::Torch => None,
    }
}

/// The newest gcc that every listed toolkit takes. With one compiler, what needs no CUDA is the same step for all.
pub fn common_gcc(toolkits: &[At<CudaChoice>]) -> Option<u32> {
    let newest = |choice: &At<CudaChoice>| {
        let release: Version = choice.value.to_string().parse().ok()?;
        // A major version alone stands for a late release of it.
        Toolkit::expected(&Version(vec![release.major(), release.0.get(1).copied().unwrap_or(9)])).newest_gcc
    };
    toolkits.iter().filter_map(newest).min()
}

/// Unless wheels are made, only generators will run, and one Python does for all.
pub fn load(context: &Context, request: &Request) -> Result<Vec<Workspace>> {
    let (wheel, is_release) = (context.manifest.wheel(&context.facts)?, context.options.purpose == Purpose::Release);
    let (mut toolkits, mut pythons) = (Vec::new(), Vec::new());
    if is_release && request.cuda.is_none() {
        toolkits.extend(wheel.cuda.iter().map(Some));
    }
    if is_release && context.makes_wheels {
        pythons = wanted_pythons(context, &wheel)?;
    }
    toolkits.resize(toolkits.len().max(1), None);
    pythons.resize(pythons.len().max(1), (None, None));
    let mut releases = torch_axis::listed(context, &wheel)?;
    if !context.makes_wheels {
        releases.truncate(1);
    }
    let (named, mut workspaces) = (context.manifest.toolchain(&context.facts)?.cuda, Vec::new());
    for toolkit in toolkits {
        let cuda = toolkit.map(|choice| choice.value.clone()).or(request.cuda.clone());
        let choice = cuda.as_ref().or(named.as_ref().map(|choice| &choice.value));
        let load_with = |torch: Option<Version>, published: Option<Release>| {
            let request = Request { cuda: cuda.clone(), torch, ..request.clone() };
            let cell = Cell { request, published, place: toolkit.map(|choice| &choice.place) };
            for_each_python(context, &wheel, &cell, &pythons)
        };
        if releases.is_empty() {
            workspaces.extend(load_with(None, None)?);
        }
        let mut seen = HashSet::new();
        for (release, place) in &releases {
            let Some(published) = torch_axis::published(context, release, place.as_ref(), choice)? else { continue };
            // 2.11 and 2.11.0 may be one release.
            if !seen.insert(published.version()) {
                continue;
            }
            let loaded = load_with(Some(release.clone()), Some(published))?;
            let serves_later_releases = loaded.iter().any(|workspace| !torch_axis::is_tied(workspace));
            workspaces.extend(loaded);
            if serves_later_releases {
                break;
            }
        }
    }
    if workspaces.is_empty() {
        return Err(Diagnostic::usage(
            "none of the listed releases of torch is published for these toolkits and Pythons",
        )
        .at(releases.first().and_then(|(_, place)| place.as_ref()))
        .help("leave out `cuda`, and each release is built with the toolkit of its wheel on PyPI"));
    }
    if workspaces.len() > 1 {
        workspaces[0].summary = Some(summary(&workspaces));
    }
    Ok(workspaces)
}

/// One toolkit with one torch.
struct Cell<'a> {
    request: Request,
    /// The wheels of that torch, if it is fetched.
    published: Option<Release>,
    /// Where the toolkit is listed.
    place: Option<&'a Place>,
}

fn for_each_python(
    context: &Context,
    wheel: &Wheel,
    cell: &Cell,
    pythons: &[(Option<String>, Option<Place>)],
) -> Result<Vec<Workspace>> {
    let (metadata, mut workspaces, mut stable_since) = (&context.about.pyproject.metadata, Vec::new(), None);
    for (name, place) in pythons {
        let is_covered = |version: &Version| stable_since.as_ref().is_some_and(|since| version >= since);
        if name.as_ref().and_then(|name| name.parse().ok()).is_some_and(|version| is_covered(&version)) {
            continue;
        }
        let request = Request { target_python: name.clone(), ..cell.request.clone() };
        let mut workspace = cubinet_project::load(&context.session, &context.manifest.folder, &request)
            .at(cell.place.or(place.as_ref()))?;
        let Some(python) = extensions_python(&workspace) else {
            workspaces.push(as_wheel(context, workspace));
            break;
        };
        let version = python.release();
        if context.makes_wheels && !metadata.allows_python(&python.version) {
            let cause = format!("`requires-python` in pyproject.toml rules out Python {}", python.version);
            return Err(Diagnostic::usage(cause).at(place.as_ref()).help("change one of the two"));
        }
        if let Some(torch) = &cell.published
            && torch_axis::is_tied(&workspace)
            && !torch.has_python(&python.name().abi_tag())
        {
            let pair = format!("torch {} with Python {}", torch.version(), python.name());
            context.session.observer.note("Skipped", &format!("{pair}: there is no such build of torch"));
            continue;
        }
        let is_for_framework =
            workspace.extensions().all(|(_, it)| matches!(it, Binding::TorchStable | Binding::TvmFfi));
        let wants_stable = (wheel.abi3 || is_for_framework) && context.options.purpose != Purpose::Edit;
        if wants_stable && has_stable_abi(&workspace, &version) {
            if is_covered(&version) {
                continue;
            }
            // Such a module calls next to nothing of Python, so it serves older ones than the one that is here.
            let is_allowed = |minor: &u32| metadata.allows_python(&PythonVersion::new([3, u64::from(*minor), 999]));
            let oldest = (FIRST_FOR_FRAMEWORKS..version.part(1)).find(is_allowed).map(|minor| Version(vec![3, minor]));
            let since = if is_for_framework && name.is_none() { oldest.unwrap_or(version) } else { version };
            keep_to_stable_abi(&mut workspace, stable_since.insert(since));
        }
        workspaces.push(as_wheel(context, workspace));
    }
    Ok(workspaces)
}

/// Those named by their version come oldest first.
fn wanted_pythons(context: &Context, wheel: &Wheel) -> Result<Vec<(Option<String>, Option<Place>)>> {
    let placed = |name: &At<String>| (Some(name.value.clone()), Some(name.place.clone()));
    let mut pythons: Vec<_> = match &wheel.pythons {
        _ if !context.options.pythons.is_empty() => {
            context.options.pythons.iter().map(|name| (Some(name.clone()), None)).collect()
        }
        Pythons::Named(names) => names.iter().map(placed).collect(),
        Pythons::Installed(range) => {
            let is_allowed = |version: &PythonVersion| context.about.pyproject.metadata.allows_python(version);
            let found = python::installed(&context.session, &context.manifest.folder, range, is_allowed)?;
            found.iter().map(placed).collect()
        }
    };
    pythons.sort_by_key(|(name, _)| name.as_deref().and_then(PythonName::parse));
    Ok(pythons)
}

/// An editable wheel's files are linked as an ordinary build's are, to run where they lie.
fn as_wheel(context: &Context, workspace: Workspace) -> Workspace {
    let cuda =
        workspace.cuda.as_ref().map_or("cpu".to_owned(), |cuda| format!("cuda{}", cuda.toolkit.version.release()));
    let torch = workspace.root_project().facts.torch.as_ref().map(|torch| format!("-torch{torch}")).unwrap_or_default();
    let name = format!(
        "{cuda}{torch}-{}",
        python_tag_of(&workspace).split('-').rfind(|part| *part != "none").unwrap_or_default()
    );
    if context.options.purpose == Purpose::Edit { workspace } else { as_variant(context, workspace, name) }
}

/// Gives it a folder of its own, and keeps this machine's paths out of what it compiles.
pub fn as_variant(context: &Context, mut workspace: Workspace, name: String) -> Workspace {
    workspace.layout.output.push(PACKAGE_FOLDER);
    // Within the variant's folder, the steps for this machine are shared as all others are.
    if let Some(native) = &mut workspace.native {
        (native.layout, native.variant) = (workspace.layout.clone(), Some(format!("{name}/native")));
    }
    workspace.variant = Some(name);
    let (home, debug_symbols) = (&context.session.home.folder, context.options.debug_symbols);
    let has_debug_info = debug_symbols || workspace.profile.base.has_debug_info();
    if has_debug_info {
        for package in workspace.packages.iter_mut() {
            package.host_flags.extend(package.hiding_flags("debug", home));
        }
    }
    for index in workspace.units.indices() {
        let unit = &workspace.units[index];
        let folder = &workspace.projects[unit.project].folder;
        let mut flags = if debug_symbols { vec!["-g".to_owned()] } else { Vec::new() };
        if has_debug_info {
            flags.push(format!("-fdebug-prefix-map={}=cubinet", home.display()));
            flags.push(format!("-fdebug-prefix-map={}=.", folder.display()));
        }
        // A wheel is then the same whichever others it is built with.
        let is_generated = workspace.visible(unit.uses()).iter().any(|used| matches!(used, Use::Generator(_)));
        if is_generated || unit.sources.iter().any(|source| source.value.ends_with(".pyx")) {
            flags.push(format!("-ffile-prefix-map={}/=build/", paths::relative(folder, &workspace.output()).display()));
        }
        let target = &mut workspace.units[index].target;
        target.settings.flags.host.extend(flags.into_iter().map(|flag| target.name.with(flag)));
    }
    workspace
}

/// Such as "CUDA 11.8, 12.9 × Python 3.11, 3.12".
fn summary(workspaces: &[Workspace]) -> String {
    let list = |of: fn(&Workspace) -> Option<String>| {
        unique(workspaces.iter().map(|workspace| of(workspace).unwrap_or("none".to_owned()))).join(", ")
    };
    let cuda = list(|workspace| Some(workspace.cuda.as_ref()?.toolkit.version.release().to_string()));
    let torch = list(|workspace| Some(workspace.root_project().facts.torch.as_ref()?.to_string()));
    let torch = if torch == "none" { String::new() } else { format!(" × torch {torch}") };
    let python = list(|workspace| Some(workspace.python.as_ref()?.name().to_string()));
    format!("CUDA {cuda}{torch} × Python {python}")
}

/// `None` if the wheel has no extension, and so suits any Python.
pub fn extensions_python(workspace: &Workspace) -> Option<&Python> {
    if workspace.extensions().next().is_some() { workspace.python.as_ref() } else { None }
}

/// Such as `cp312-cp312`.
pub fn python_tag_of(workspace: &Workspace) -> String {
    extensions_python(workspace).map_or("py3-none".to_owned(), Python::wheel_tag)
}

/// Python without the global lock has none, and neither has PyPy.
fn has_stable_abi(workspace: &Workspace, python: &Version) -> bool {
    python_tag_of(workspace) == format!("cp{0}{1}-cp{0}{1}", python.major(), python.part(1))
        && workspace.extensions().all(|(_, binding)| first_stable(binding).is_some_and(|first| *python >= first))
}

fn keep_to_stable_abi(workspace: &mut Workspace, since: &Version) {
    if let Some(python) = &mut workspace.python {
        (python.suffix, python.stable_since) = (".abi3.so".to_owned(), Some(since.clone()));
    }
    let limit = format!("Py_LIMITED_API=0x{:02X}{:02X}0000", since.major(), since.part(1));
    for package in workspace.packages.iter_mut().filter(|package| package.is_for_python) {
        package.defines.extend([limit.clone(), "CYTHON_LIMITED_API=1".to_owned()]);
    }
}

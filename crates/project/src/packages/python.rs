//! The packages that come with a Python: its headers, Cython, binding libraries and torch.

use super::search::{Answer, Search};
use super::{Interpreters, Package};
use cubinet_base::{Diagnostic, OrLog, Result, TargetPlatform, paths, strings};
use cubinet_engine::Command;
use cubinet_formats::BuildConfig;
use cubinet_manifest::CudaChoice;
use cubinet_toolchain::python::{Module, Python, TorchWheel, isolating_variables};
use cubinet_toolchain::{Probe, Session, toolkit};
use std::path::Path;

/// The command that runs Cython.
pub fn cython(session: &Session, python: Python, config: &BuildConfig) -> Result<Command> {
    let pin = config.build_pin("cython", &python.version);
    let specs = [pin.conda_spec("cython")];
    let (packages, args) = (session.home.packages(), strings(["-m", "cython"]));
    if python.modules.get("Cython").is_some_and(|cython| pin.allows(&cython.version)) {
        packages.lock_fallback("cython", &specs)?;
        return Ok(Command { program: python.program, args, ..Command::default() });
    }
    let program = packages.install("cython", &specs)?.join("bin/python");
    Ok(Command { program, args, env: isolating_variables(), ..Command::default() })
}

/// The toolkit that the torch in use was built with, if it is there.
pub fn torch_cuda(session: &Session, pythons: &mut Interpreters, is_optional: bool) -> Result<Option<CudaChoice>> {
    if let Some(bounds) = pythons.torch_bounds()? {
        let wheel = TorchWheel::find(session, &bounds, None, pythons.platform())?;
        return wheel.and_then(|wheel| wheel.torch.cuda).map(|cuda| cuda.to_string().parse()).transpose();
    }
    let Some(python) = pythons.for_extensions(None).or_log("find the Python that has torch") else { return Ok(None) };
    if python.torch.is_none() {
        return Ok(None);
    }
    let Some(cuda) = python.import_torch(session)?.cuda else {
        return Ok(if is_optional { Some(CudaChoice::None) } else { None });
    };
    let (release, pins) = (cuda.release().to_string(), &session.home.pins);
    // Any toolkit of the same major version will do, and one that is here spares a download.
    if !pins.is_thorough()
        && pins.toolkit(&release).is_none()
        && toolkit::system_if_any(session)?.is_some_and(|system| system.toolkit.version.major() == cuda.major())
    {
        return Ok(Some(CudaChoice::System));
    }
    release.parse().map(Some)
}

pub fn headers(python: &Python, platform: TargetPlatform) -> Answer {
    if platform.os() == "linux" && !python.has_headers() {
        return Err(format!("{} has no Python.h; on Debian and Ubuntu it is in python3-dev", python.program.display()));
    }
    let include = python.include.iter().map(paths::text).collect();
    Ok(Package { version: Some(python.version.to_string()), include, is_for_python: true, ..Package::default() })
}

/// From the Python in use if `build-system.requires` allows its version, or else from conda-forge: they are
/// sources, and suit any Python.
pub fn binding_library(search: Search, name: &str, mut python: Python, config: &BuildConfig) -> Result<Answer> {
    let mut package = match headers(&python, search.host.platform()) {
        Ok(headers) => headers,
        missing => return Ok(missing),
    };
    let pin = config.build_pin(name, &python.version);
    let specs = [pin.conda_spec(name)];
    let Module { folder, version } = match python.modules.remove(name) {
        Some(found) if pin.allows(&found.version) => {
            search.session.home.packages().lock_fallback(name, &specs).map(|()| found)?
        }
        _ => {
            let program = search.session.home.packages().install(name, &specs)?.join("bin/python");
            let found = Python::probe(search.session, &program, isolating_variables())?.modules.remove(name);
            found.ok_or_else(|| Diagnostic::failure(format!("conda-forge's {name} has no module of that name")))?
        }
    };
    package.include.push(paths::text(folder.join("include")));
    if name == "nanobind" {
        package.include.push(paths::text(folder.join("ext/robin_map/include")));
        package.sources.push(paths::text(folder.join("src/nb_combined.cpp")));
        if search.host.platform().os() == "linux" {
            package.host_flags.push("-fno-strict-aliasing".to_owned());
        }
        if python.name().is_free_threaded {
            package.defines.push("NB_FREE_THREADED".to_owned());
        }
        package.std = Some(17);
    }
    Ok(Ok(Package { version: Some(version), prefix: Some(folder), ..package }))
}

/// Prints the folder of a module's headers, and its version.
const FIND_HEADERS: &str = concat!("import sys; sys.path[:] = filter(None, sys.path)\n", include_str!("headers.py"));

/// The headers that come with a Python module. NumPy's suit any Python, and come from conda-forge if this one has none.
pub fn module_headers(search: Search, module: &str, python: &Python, config: &BuildConfig) -> Result<Answer> {
    let package = match headers(python, search.host.platform()) {
        Ok(headers) => headers,
        missing => return Ok(missing),
    };
    let ask = |program: &Path, env: Vec<(String, String)>| {
        let variables = &["PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE"];
        let mut probe = Probe { variables, ..Probe::of(program, strings(["-B", "-c", FIND_HEADERS, module])) };
        probe.command.env = env;
        let said = probe.stdout(search.session)?;
        Ok(said.lines().next_back().and_then(|line| serde_json::from_str::<(String, String)>(line).ok()))
    };
    let mut found: Result<_> = ask(&python.program, Vec::new());
    if module == "numpy" {
        let (pin, packages) = (config.build_pin(module, &python.version), search.session.home.packages());
        let specs = [pin.conda_spec(module)];
        match &found {
            Ok(Some((_, version))) if pin.allows(version) => packages.lock_fallback(module, &specs)?,
            _ => found = ask(&packages.install(module, &specs)?.join("bin/python"), isolating_variables()),
        }
    }
    let Some((folder, version)) = found? else {
        return Ok(Err(format!("{} has no module `{module}` with headers", python.program.display())));
    };
    let include = [package.include.clone(), vec![folder]].concat();
    Ok(Ok(Package { version: Some(version).filter(|version| !version.is_empty()), include, ..package }))
}

//! Finds this machine's Pythons, or the one that a name, a version or the environment stands for. It may install one.

use super::{Python, PythonName};
use crate::{Probe, Session};
use cubinet_base::{Diagnostic, OrLog, Result, VersionRange, paths, strings, variable};
use cubinet_manifest::At;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// `named` is a version, or a program as seen from `folder`. `own` are the places of the project's own environment.
pub fn locate(session: &Session, folder: &Path, named: Option<&str>, own: Vec<PathBuf>) -> Result<Python> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).map(PathBuf::from);
    // With uv, nobody activates the project's environment. conda's first one is active in every shell.
    let (conda, active): (Vec<_>, Vec<_>) = active.partition(|prefix| prefix.join("condabin").is_dir());
    let programs = active.into_iter().chain(own).chain(conda).map(|prefix| prefix.join("bin/python3"));
    let active = programs.filter(|path| path.is_file()).map(paths::text).next();
    let name = named.map(str::to_owned).or(active).unwrap_or("python3".to_owned());
    let version = PythonName::parse(&name);
    let found = interpreter(session, folder, &if version.is_some() { format!("python{name}") } else { name.clone() });
    let specs = [version.as_ref().map_or("python 3.*".to_owned(), PythonName::conda_spec)];
    let program = match found {
        Some(found) => session.home.packages().lock_fallback("python", &specs).map(|()| found),
        None if version.is_some() || named.is_none() => {
            session.home.packages().install("python", &specs).map(|folder| folder.join("bin/python3"))
        }
        None => Err(Diagnostic::usage(format!("there is no `{name}`"))
            .help("give an interpreter's path, or a version such as \"3.12\"")),
    }?;
    Python::probe(session, &program, Vec::new())
}

/// A version manager's script is asked which interpreter it stands for in the project's folder.
fn interpreter(session: &Session, folder: &Path, name: &str) -> Option<PathBuf> {
    let (found, mut start) = (which::which_in(name, std::env::var_os("PATH"), folder).ok()?, [0; 2]);
    std::io::Read::read_exact(&mut std::fs::File::open(&found).ok()?, &mut start).ok()?;
    if start != *b"#!" {
        return Some(found);
    }
    let args = strings(["-IS", "-c", "import sys; print(sys.executable)"]);
    let mut probe = Probe { variables: &["PYENV_VERSION", "ASDF_PYTHON_VERSION"], ..Probe::of(&found, args) };
    probe.command.cwd = folder.to_owned();
    let answer = probe.run(session, |finished, _| {
        let path = PathBuf::from(String::from_utf8_lossy(&finished.stdout).trim());
        Ok(if finished.status.is_success() { Some(path) } else { None })
    });
    answer.or_log("ask a script for its Python")?
}

/// Those on `PATH`, then those of pyenv and uv.
fn folders() -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = std::env::split_paths(&variable("PATH").unwrap_or_default()).collect();
    let managers = [("PYENV_ROOT", ".pyenv", "versions"), ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "")];
    for (setting, usual, inner) in managers {
        if let Some(top) = variable(setting).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(usual))) {
            folders.extend(paths::entries(&top.join(inner)).iter().map(|version| version.join("bin")));
        }
    }
    folders
}

/// The path of one Python with headers for each minor version in `range`, oldest first, and one more if it is there free-threaded.
pub fn installed(
    session: &Session,
    project: &Path,
    range: &At<VersionRange>,
    is_allowed: impl Fn(&pep440_rs::Version) -> bool,
) -> Result<Vec<At<String>>> {
    let mut found = BTreeMap::new();
    for program in folders().iter().flat_map(|folder| paths::entries(folder)) {
        let version = paths::name(&program).strip_prefix("python").and_then(PythonName::parse);
        let Some(name) = version.filter(|name| name.version.0.len() == 2 && range.value.contains(&name.version)) else {
            continue;
        };
        if !found.contains_key(&name)
            && is_allowed(&pep440_rs::Version::new(name.version.0.iter().copied().map(u64::from)))
        {
            let python = locate(session, project, Some(&paths::text(&program)), Vec::new()).or_log("use a Python");
            found.extend(python.filter(Python::has_headers).map(|python| (python.name(), python.program)));
        }
    }
    if found.is_empty() {
        let error = range.error(format!("this machine has no Python {} with its headers", range.value));
        return Err(error.help("name versions, as in `python = [\"3.12\"]`, and they are installed"));
    }
    Ok(found.into_values().map(|program| range.with(paths::text(program))).collect())
}

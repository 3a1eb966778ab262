//! What a Python says of itself.

use super::PythonName;
use super::torch::{Torch, TorchAbi, installed_version};
use crate::{Probe, Session, complaint};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, IoContext, Result, Version, paths, strings};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// With `-c` the current folder is searched first, and a project's own `json.py` would hide the standard one.
const SCRIPT: &str = concat!("import sys; sys.path[:] = filter(None, sys.path)\n", include_str!("describe.py"));

/// As `describe.py` prints it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Python {
    #[serde(skip)]
    pub program: PathBuf,
    /// In a cross build: the interpreter that can load the extensions. `program` runs on this machine.
    #[serde(skip)]
    pub target_program: Option<PathBuf>,
    pub version: pep440_rs::Version,
    pub include: Vec<Utf8PathBuf>,
    /// The end of an extension's file name.
    pub suffix: String,
    pub libraries: Vec<Utf8PathBuf>,
    pub(super) system_libraries: Vec<String>,
    /// Those that a build may use, by the names that they are imported under.
    pub modules: BTreeMap<String, Module>,
    pub(super) search_path: Vec<Utf8PathBuf>,
    #[serde(skip)]
    pub torch: Option<Torch>,
    /// The oldest Python that can load its extensions, if they keep to the stable ABI.
    #[serde(skip)]
    pub stable_since: Option<Version>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    pub folder: PathBuf,
    /// Empty if no installer has recorded one.
    pub version: String,
}

/// For a Python that came with a tool. The user's settings are meant for another, and pip's would break it.
pub fn isolating_variables() -> Vec<(String, String)> {
    [("PYTHONPATH", ""), ("PYTHONHOME", ""), ("PYTHONNOUSERSITE", "1")]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
}

fn probe<T: Serialize + DeserializeOwned>(
    session: &Session,
    program: &Path,
    what: &str,
    env: Vec<(String, String)>,
) -> Result<T> {
    let variables = &["PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE"];
    let mut probe = Probe { variables, ..Probe::of(program, strings(["-B", "-c", SCRIPT, what])) };
    probe.command.env = env;
    probe.run(session, |finished, _| {
        last_line(&finished.stdout)
            .ok_or_else(|| complaint(&format!("{} cannot describe its {what}", program.display()), finished))
    })
}

/// A `.pth` file may have printed others.
fn last_line<T: DeserializeOwned>(output: &[u8]) -> Option<T> {
    serde_json::from_slice(output.trim_ascii_end().rsplit(|byte| *byte == b'\n').next()?).ok()
}

impl Python {
    /// The answer is kept until a file that the Python looked at changes. `env` is added to the user's variables.
    pub fn probe(session: &Session, program: &Path, env: Vec<(String, String)>) -> Result<Self> {
        probe(session, program, "setup", env).map(|python: Self| python.at(program))
    }

    /// The Python as another tool will meet it: asked anew, in the current folder.
    pub fn probe_here(program: &Path) -> Result<Self> {
        let mut command = std::process::Command::new(program);
        command.args(["-B", "-c", SCRIPT]);
        let answer = cubinet_engine::answer_of(&mut command);
        if let Some(python) = answer.and_then(|text| last_line::<Self>(text.as_bytes())) {
            return Ok(python.at(program));
        }
        let stderr = command.output().cannot("run", program)?.stderr;
        let stderr = String::from_utf8_lossy(&stderr);
        Err(Diagnostic::failure(format!("{} could not list its packages:\n{}", program.display(), stderr.trim()))
            .help("its torch decides the toolkit; repair that Python, or put another first on PATH"))
    }

    fn at(self, program: &Path) -> Self {
        let torch = self.modules.get("torch").and_then(|torch| Torch::read(&torch.folder, &torch.version));
        Self { program: program.to_owned(), torch, ..self }
    }

    /// This is slow, and fails if its torch is missing or broken.
    pub fn import_torch(&self, session: &Session) -> Result<TorchAbi> {
        probe(session, &self.program, "torch", Vec::new())
    }

    /// The version of the installed package with this name, which is in PyPI's normal form.
    pub fn package_version(&self, name: &str) -> Option<pep440_rs::Version> {
        let version = self.search_path.iter().find_map(|folder| installed_version(folder.as_ref(), name));
        version?.parse().ok()
    }

    /// Such as 3.12.
    pub fn release(&self) -> Version {
        Version(self.version.release().iter().map(|part| *part as u32).collect()).release()
    }

    pub fn name(&self) -> PythonName {
        let abi = self.suffix.strip_prefix(".cpython-").and_then(|rest| rest.split(['-', '.']).next());
        PythonName { version: self.release(), is_free_threaded: abi.is_some_and(|abi| abi.contains('t')) }
    }

    /// The first two parts of a wheel's tag, such as `cp312-cp312`.
    pub fn wheel_tag(&self) -> String {
        let release = self.stable_since.clone().unwrap_or(self.release());
        let number = format!("{}{}", release.major(), release.part(1));
        match self.suffix.split('.').nth(1).unwrap_or_default().split('-').collect::<Vec<_>>()[..] {
            ["abi3"] => format!("cp{number}-abi3"),
            ["cpython", abi, ..] => format!("cp{number}-cp{abi}"),
            [name, abi, ..] if name.starts_with("pypy") => format!("pp{number}-{name}_{abi}"),
            _ => format!("py{number}-none"),
        }
    }

    /// The prefixes of NVIDIA's wheels.
    pub fn nvidia_folders(&self) -> Vec<PathBuf> {
        self.modules.get("nvidia").map_or(Vec::new(), |nvidia| paths::entries(&nvidia.folder))
    }

    pub fn has_headers(&self) -> bool {
        self.include.iter().any(|folder| folder.join("Python.h").is_file())
    }

    /// What a program that embeds Python links with.
    pub fn embedding(&self) -> Vec<String> {
        let library = self.libraries.iter().find(|library| library.is_file());
        let mut args: Vec<String> = library.iter().map(ToString::to_string).collect();
        args.extend(self.system_libraries.iter().cloned());
        if library.is_some_and(|library| library.extension() == Some("a")) {
            args.push("-rdynamic".to_owned());
        }
        args
    }

    #[cfg(test)]
    pub(super) fn sample(version: &str, suffix: &str) -> Self {
        let lists = r#""include": [], "libraries": [], "system_libraries": [], "search_path": [], "modules": {}"#;
        last_line(format!("noise\n{{\"version\": {version:?}, \"suffix\": {suffix:?}, {lists}}}\n").as_bytes()).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tag_follows_the_suffix() {
        let tag = |version, suffix| Python::sample(version, suffix).wheel_tag();
        assert_eq!(tag("3.12.1", ".cpython-312-aarch64-linux-gnu.so"), "cp312-cp312");
        assert_eq!(tag("3.14.0", ".cpython-314t-x86_64-linux-gnu.so"), "cp314-cp314t");
        assert_eq!(tag("3.9.18", ".abi3.so"), "cp39-abi3");
        assert_eq!(tag("3.10.14", ".pypy310-pp73-x86_64-linux-gnu.so"), "pp310-pypy310_pp73");
    }
}

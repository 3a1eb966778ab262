//! `build/compile_commands.json`, with nvcc's entries in clang's syntax.

use crate::graph::{BuildGraph, Work};
use camino::Utf8PathBuf;
use cubinet_base::{Digest, Hasher, IoContext, OrLog, Result, paths, strings};
use cubinet_compiler::{Compile, Family, editor};
use cubinet_project::{Layout, Workspace};
use cubinet_toolchain::{Cuda, Host, Probe, Session};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub const DATABASE: &str = "compile_commands.json";

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub directory: PathBuf,
    pub file: Utf8PathBuf,
    #[serde(default)]
    pub arguments: Vec<String>,
    /// CMake gives this in place of `arguments`.
    #[serde(default, skip_serializing)]
    pub command: String,
}

pub fn read_database(path: &Path) -> Result<Vec<Entry>> {
    std::fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).cannot("read", path)
}

pub struct Database<'a> {
    pub session: &'a Session<'a>,
    pub layout: &'a Layout,
    pub cuda: Option<&'a Cuda>,
    pub host: &'a Host,
}

impl Database<'_> {
    /// `digest` stands for the entries, which are made only if it is new.
    pub fn write(&self, digest: Digest, entries: impl FnOnce() -> Result<Vec<Entry>>) -> Result<()> {
        let (path, mark) = (self.layout.shared(DATABASE), self.layout.shared_own("database"));
        if path.is_file() && std::fs::read(&mark).is_ok_and(|old| old == digest.0) {
            return Ok(());
        }
        let stand_ins = self.layout.shared_own("include");
        for header in editor::WRAPPER_HEADERS.map(|name| stand_ins.join(name)) {
            paths::write_if_changed(&header, b"").cannot("write", &header)?;
        }
        let (mut entries, library) = (entries()?, self.standard_library());
        for entry in &mut entries {
            if entry.arguments.is_empty() {
                entry.arguments = shlex::split(&entry.command).unwrap_or_default();
            }
            let family = entry.arguments.first().and_then(|program| Family::named(program.as_ref()));
            if let (Some(cuda), Some(Family::Nvcc)) = (self.cuda, family) {
                let compile =
                    Compile { args: entry.arguments[1..].to_vec(), cwd: entry.directory.clone(), ..Compile::default() };
                entry.arguments = editor::for_clang(&compile, &cuda.toolkit, &stand_ins);
                entry.arguments.extend(library.iter().cloned().chain(strings(["-c", entry.file.as_str()])));
            }
        }
        self.layout.write_shared(DATABASE, &serde_json::to_vec_pretty(&entries).unwrap_or_default())?;
        paths::write_atomically(&mark, &digest.0).cannot("write", &mark)
    }

    /// Left alone, clang takes the newest gcc's headers, which may be missing or too new for the toolkit.
    fn standard_library(&self) -> Vec<String> {
        let ask = |option: &str| {
            let probe = Probe::of(&self.host.programs.cxx, strings([option]));
            let path = probe.stdout(self.session).or_log("ask the compiler for its folders")?;
            let path = paths::tidy(path.as_ref());
            if self.host.family == "gcc" && path.is_absolute() { Some(path) } else { None }
        };
        let libgcc = ask("-print-libgcc-file-name");
        let gcc = libgcc.as_deref().and_then(Path::parent);
        let sysroot = self.host.sysroot().map(Path::to_owned).or_else(|| ask("-print-sysroot"));
        let mut flags = Vec::from_iter(gcc.map(|folder| format!("--gcc-install-dir={}", folder.display())));
        flags.extend(self.host.cross.iter().map(|cross| format!("--target={}-linux-gnu", cross.platform.cpu())));
        flags.extend(sysroot.map(|folder| format!("--sysroot={}", folder.display())));
        flags
    }
}

/// Editors follow the ordinary build: a package never takes them away from it, and an editable install only stands in.
pub(crate) fn write_database(session: &Session, workspace: &Workspace, graph: &BuildGraph) -> Result<()> {
    let layout = &workspace.layout;
    if workspace.is_for_package() || layout.is_editable() && layout.shared(DATABASE).exists() {
        return Ok(());
    }
    let steps = graph.steps.iter().filter(|step| !step.is_for_this_machine && matches!(step.work, Work::Compile(_)));
    let steps = steps.filter(|step| !matches!(step.inputs[0].extension(), Some("s" | "S")));
    let compiles: Vec<_> = steps.filter_map(|step| Some((&step.inputs[0], step.command()?))).collect();
    let mut digest = Hasher::new("database");
    for (_, command) in &compiles {
        digest.list([&command.cwd, &command.program].map(|path| path.as_os_str().as_encoded_bytes()));
        digest.list(&command.args);
    }
    let entries = compiles.into_iter().map(|(file, command)| Entry {
        directory: command.cwd.clone(),
        file: file.clone(),
        arguments: command.words(),
        command: String::new(),
    });
    let database = Database { session, layout, cuda: workspace.cuda.as_ref(), host: &workspace.host };
    database.write(digest.finish(), || Ok(entries.collect()))
}

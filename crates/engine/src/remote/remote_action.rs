//! Packs a command for a worker that has no tools, and checks that it saw there what it would have seen here.
//!
//! The command keeps its own arguments and paths: `preload/reroot.c` shows it a mirror of its inputs, and traces it.
//! What a tool reads besides its declared inputs is learned from runs on this machine only, so a server cannot ask
//! for a file.

use super::mirror::{Mirror, Node};
use super::{Executed, RemoteAction};
use crate::system::is_kernels;
use crate::trace::{Access, log};
use crate::{Command, Job, Streams, Trace, environment, locale, runner};
use cubinet_base::{Digest, Hasher, OrLog, paths};
use cubinet_store::{FileHashes, Moment, Store};
use itertools::Itertools;
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const REROOT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/reroot.so"));

/// A folder that a tool lists is sent whole, up to this many entries.
const MOST_LISTED: usize = 64;

/// Linux takes no variable of more than 128 KiB.
const MOST_DATES_BYTES: usize = 100 << 10;

/// What a worker needs to know of a command, beyond its arguments.
#[derive(Clone, Copy)]
pub struct Portable<'a> {
    pub tool: &'static str,
    /// Files and folders that it may use. Its tools need not be among them.
    pub inputs: &'a [PathBuf],
    /// All are in `scratch`.
    pub outputs: &'a [PathBuf],
    pub scratch: &'a Path,
    /// Sets up, in an empty folder, a quick command that reads the same tools.
    pub input_probe: &'a (dyn Fn(&Path) -> io::Result<Command> + Sync),
}

/// The paths that a tool has used here, and with a `$` the variables that it has asked for.
pub type KnownInputs = BTreeMap<String, Access>;

/// What is kept of an action, to judge its result by.
pub struct Packed<'a> {
    mirror: Mirror<'a>,
    pub known_inputs: KnownInputs,
    started: Moment,
}

/// Why a run on a worker does not stand for one here.
pub enum Unfaithful {
    Untraced,
    /// This path or program was not there as it is here.
    Lacked(String),
}

static CODESET: LazyLock<Option<String>> = LazyLock::new(|| {
    let name = crate::answer_of(std::process::Command::new("locale").arg("charmap"))?;
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
});

fn variable(command: &Command, name: &str) -> Option<String> {
    let set = command.env.iter().rfind(|(other, _)| other == name).map(|(_, value)| value.clone());
    set.or_else(|| std::env::var(name).ok())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[derive(Clone, Copy)]
pub struct Packer<'a> {
    pub store: &'a Store,
    pub hashes: &'a FileHashes,
    pub job: &'a Job<'a>,
    pub portable: &'a Portable<'a>,
}

impl<'a> Packer<'a> {
    fn known_inputs_key(&self) -> io::Result<Digest> {
        let Self { job, portable, .. } = self;
        let Command { program, cwd, .. } = &job.command;
        let mut key = Hasher::new("what a tool reads");
        key.field(portable.tool).field(self.hashes.of(program)?).list([program, cwd].map(paths::text));
        Ok(key.list(variable(&job.command, "PATH")).finish())
    }

    /// Adds what a run here has used, beyond its `declared` inputs.
    pub fn learn(&self, trace: &Trace, declared: &[PathBuf]) -> io::Result<()> {
        let key = self.known_inputs_key()?;
        let declared: HashSet<&PathBuf> = declared.iter().collect();
        let is_new = |path: PathBuf| !path.starts_with(self.portable.scratch) && !declared.contains(&path);
        let mut known_inputs: KnownInputs = self.store.record(&key).unwrap_or_default();
        known_inputs
            .extend(trace.found().filter(|(path, _)| is_new(path.into())).map(|(path, how)| (path.to_owned(), how)));
        known_inputs.extend(trace.variables.iter().map(|name| (format!("${name}"), Access::Present)));
        self.store.put_record(&key, &known_inputs)
    }

    pub fn known_inputs(&self) -> io::Result<KnownInputs> {
        let Self { job, portable, .. } = self;
        let key = self.known_inputs_key()?;
        let _probing = self.store.lock(&key).or_log("wait for the probe of a tool");
        if self.store.record::<KnownInputs>(&key).is_none() {
            let folder = tempfile::tempdir_in(portable.scratch)?;
            let probed = runner::run_at_once(self.store, &(portable.input_probe)(folder.path())?, job.streams)?;
            if probed.was_killed() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            // Each input of the probe is learned, as the next command may not declare it.
            self.learn(&probed.trace.ok_or(io::ErrorKind::Unsupported)?, &[])?;
        }
        Ok(self.store.record(&key).unwrap_or_default())
    }

    /// The loader and libraries of a program, by the names that it asks for. None for any other file.
    fn libraries(&self, program: &Path, digest: Digest, command: &Command) -> io::Result<Vec<(String, PathBuf)>> {
        let mut key = Hasher::new("libraries");
        let key = key.field(digest).field(paths::text(program)).list(variable(command, "LD_LIBRARY_PATH")).finish();
        let known: Option<Vec<(String, PathBuf)>> = self.store.record(&key);
        if let Some(known) = known.filter(|known| known.iter().all(|(_, path)| path.exists())) {
            return Ok(known);
        }
        let ldd = Command { program: "ldd".into(), args: vec![paths::text(program)], ..command.clone() };
        let listed = runner::run_at_once(self.store, &ldd, Streams::Captured)?;
        let mut libraries: Vec<_> =
            String::from_utf8_lossy(&listed.stdout).lines().filter_map(listed_library).collect();
        // Built for an older glibc, our own library asks for this one.
        let libc = libraries.iter().find(|(name, _)| name == "libc.so.6");
        let libdl = libc.map(|(_, libc)| libc.with_file_name("libdl.so.2")).filter(|libdl| libdl.exists());
        libraries.extend(libdl.map(|libdl| (paths::name(&libdl), libdl)));
        if listed.status.is_success() {
            self.store.put_record(&key, &libraries)?;
        }
        Ok(libraries)
    }

    /// Fails for a command that cannot be sent, as a script cannot.
    pub fn pack(&self) -> io::Result<(RemoteAction, Packed<'a>)> {
        let (command, portable, known_inputs) = (&self.job.command, self.portable, self.known_inputs()?);
        let (started, mut mirror) = (Moment::now(), Mirror::new(self.hashes, portable.scratch));
        let unfit = || io::Error::from(io::ErrorKind::Unsupported);
        let program = mirror.add(&command.program).ok_or_else(unfit)?;
        let scratch = mirror.add(portable.scratch).ok_or_else(unfit)?;
        let listed = known_inputs.iter().filter(|(path, how)| **how == Access::Listed && !is_kernels(path.as_ref()));
        let listed = listed.flat_map(|(folder, _)| entries(folder.as_ref()).take(MOST_LISTED));
        let working = [Some(command.cwd.clone()), variable(command, "PWD").map(PathBuf::from)].into_iter().flatten();
        let learned = known_inputs.keys().filter(|name| name.starts_with('/')).map(PathBuf::from);
        for path in learned.chain(listed).chain(working).chain(portable.inputs.to_vec()) {
            mirror.add(&path);
        }

        let mut nodes = BTreeMap::new();
        for (path, node) in &mirror.nodes {
            let text = path.to_str().ok_or_else(unfit)?;
            nodes.insert(format!("root{text}"), node.clone());
            let Node::File { blob, is_executable, .. } = node else { continue };
            // Some headers and all libraries are marked executable too.
            if *is_executable && !paths::name(path).contains(".so") && paths::is_elf(path) {
                for (name, library) in self.libraries(path, blob.digest, command)? {
                    let library = mirror.read(&library.canonicalize()?).ok_or_else(unfit)?;
                    nodes.insert(format!("loaders{text}/{name}"), library);
                }
            }
        }
        let libraries = format!("loaders{}", program.display());
        // The loader reads these in a list of folders.
        if !nodes.contains_key(&format!("{libraries}/ld.so")) || libraries.contains([':', ';', '$']) {
            return Err(unfit());
        }
        let blob = self.store.blob_id(&Digest::of(REROOT)).map_or_else(|| self.store.put_bytes(REROOT), Ok)?;
        let source = self.store.blob_path(&blob.digest).ok_or_else(unfit)?;
        nodes.insert("reroot.so".to_owned(), Node::File { source, blob, is_executable: true, is_common: true });

        let (loader, mirrored) = (format!("./{libraries}/ld.so"), format!("./root{}", program.display()));
        let start = [&loader, "--library-path", &libraries, "--preload", "./reroot.so", &mirrored].map(str::to_owned);
        let output = |path: &PathBuf| {
            let name = path.strip_prefix(portable.scratch).map_err(|_| unfit())?;
            Ok(format!("root{}", scratch.join(name).display()))
        };
        let outputs = portable.outputs.iter().map(output).chain([Ok("trace".to_owned())]).collect::<io::Result<_>>()?;
        let mut environment = environment(command, &known_inputs);
        environment.extend(dates(&mirror, &known_inputs)?.map(|dates| ("CUBINET_DATES".to_owned(), dates)));
        let remote_action = RemoteAction {
            tool: portable.tool,
            arguments: start.into_iter().chain(command.args.iter().cloned()).collect(),
            environment,
            nodes,
            outputs,
        };
        Ok((remote_action, Packed { mirror, known_inputs, started }))
    }
}

/// gcc tells equal headers with `#pragma once` apart by their times, and Thrust has dozens. `preload/reroot.c` shows it those.
/// Other compilers go by the inode, which a worker may share between equal files.
fn dates(mirror: &Mirror, known_inputs: &KnownInputs) -> io::Result<Option<String>> {
    let headers = mirror.equal_guarded_headers()?;
    if headers.is_empty() {
        return Ok(None);
    }
    let is_gcc = known_inputs.keys().any(|path| paths::name(path).starts_with("cc1"));
    let seconds: Vec<i64> = headers.iter().map(|(_, second)| *second).sorted().dedup().collect();
    let line =
        |(path, second): &(&Path, i64)| format!("\n{}\t{}", path.display(), seconds.partition_point(|it| it <= second));
    let table: String = headers.iter().map(line).collect();
    let is_readable = table.matches(['\n', '\t']).count() == 2 * headers.len() && table.len() <= MOST_DATES_BYTES;
    if is_gcc && is_readable { Ok(Some(table)) } else { Err(io::ErrorKind::Unsupported.into()) }
}

/// Of the user's variables, only those leave this machine that the tool has asked for here.
fn environment(command: &Command, known_inputs: &KnownInputs) -> BTreeMap<String, String> {
    let asked =
        known_inputs.keys().filter_map(|name| name.strip_prefix('$')).filter(|name| environment::is_input(name));
    let set = asked.chain(locale::VARIABLES).filter_map(|name| Some((name, environment::value(name)?)));
    let mut variables: BTreeMap<_, _> = set.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    variables.extend(command.env.iter().cloned());
    variables.remove("LD_LIBRARY_PATH");
    let ours = [
        ("PATH", variable(command, "PATH")),
        ("PWD", variable(command, "PWD")),
        ("CUBINET_CWD", Some(paths::text(&command.cwd))),
        ("CUBINET_PROGRAM", Some(paths::text(&command.program))),
        ("CUBINET_ARGV0", Some(paths::text(&command.program))),
        ("CUBINET_CODESET", CODESET.clone()),
    ];
    variables.extend(ours.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    variables
}

impl Packed<'_> {
    /// The worker's trace, if each look at the file system had the answer that it would have had here.
    pub fn faithful_trace(&self, packer: Packer, ran: &Executed) -> Result<Trace, Unfaithful> {
        let Packer { store, job, portable, .. } = packer;
        let log = ran.outputs.last().and_then(|log| store.blob_path(&log.as_ref()?.digest));
        let Streams::Traced(tracer) = job.streams else { return Err(Unfaithful::Untraced) };
        let trace = log.and_then(|log| log::read(&std::fs::read(log).ok()?, &job.command, tracer, self.started));
        let mut trace = trace.ok_or(Unfaithful::Untraced)?;
        let is_sent = |path: &Path| self.mirror.find(path).is_some();
        let is_same = |(path, access): (&String, &Access)| {
            let path = Path::new(path);
            let is_own = paths::tidy(path).starts_with(portable.scratch);
            match access {
                _ if is_kernels(path) => true,
                Access::Absent => !path.exists(),
                Access::Written | Access::Appended => is_own,
                Access::Listed => is_sent(path) && entries(path).all(|entry| is_sent(&entry) || !entry.exists()),
                _ => is_own || is_sent(path),
            }
        };
        let is_same_program = |name: &String| {
            which::which_in(name, variable(&job.command, "PATH"), &job.command.cwd).is_ok_and(|path| is_sent(&path))
        };
        let other_path = trace.paths.iter().find(|look| !is_same(*look)).map(|(path, _)| path);
        if let Some(name) = other_path.or_else(|| trace.programs.iter().find(|name| !is_same_program(name))) {
            return Err(Unfaithful::Lacked(name.clone()));
        }
        let is_unsent = |name: &&String| {
            environment::is_input(name)
                && environment::value(name).is_some()
                && !self.known_inputs.contains_key(&format!("${name}"))
        };
        if let Some(name) = trace.variables.iter().find(is_unsent) {
            return Err(Unfaithful::Lacked(format!("${name}")));
        }
        // There the libraries that do a tool's work had other paths.
        let libraries = self.known_inputs.iter().filter(|(path, how)| **how == Access::Read && path.contains(".so"));
        let sent = libraries.filter(|(path, _)| is_sent(path.as_ref()));
        trace.paths.extend(sent.map(|(path, how)| (path.clone(), *how)));
        Ok(trace)
    }
}

/// The name and the path in a line of `ldd`.
fn listed_library(line: &str) -> Option<(String, PathBuf)> {
    let line = line.trim().rsplit_once(" (0x")?.0;
    let (name, path) = line.split_once(" => ").unwrap_or((line, line));
    let name = if name.starts_with('/') { "ld.so" } else { name };
    if path.starts_with('/') { Some((name.to_owned(), PathBuf::from(path))) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_lists_of_libraries() {
        cubinet_fuzz::text(
            &["\tlibm.so.6 => /a b/libm.so.6 (0x00007f)", "\t/lib64/ld-linux-x86-64.so.2 (0x00007f)"],
            |line| {
                listed_library(line)
                    .inspect(|(name, path)| assert!(path.is_absolute() && !name.starts_with('/')))
                    .is_some()
            },
        );
    }
}

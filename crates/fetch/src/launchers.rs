//! A view of a toolkit and a host compiler in which each compiler is a script that calls the launcher.
//!
//! Its top is fit for `CUDA_HOME`. It stays, so that a build folder that was configured with it goes on working.

use crate::classic_layout::link_entries;
use crate::folders;
use cubinet_base::{Hasher, IoContext, Result, paths, starts_with_any};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const PREFIX: &str = "launchers-";

/// Scripts in the place of the host's compilers. It goes first on `PATH`.
pub const HOST: &str = "host";
/// Takes the place of [`HOST`] for the compilers' own commands. It has only those that `PATH` would not lead to.
const PLAIN: &str = "plain";
/// Build tools that the machine lacks. It goes last on `PATH`.
pub const TOOLS: &str = "tools";

/// A toolkit that is part of the system shares its `bin` with programs that must not come first on `PATH`.
const TOOLKIT_PROGRAMS: [&str; 11] =
    ["nv", "__nv", "cuda", "cuobjdump", "cu++", "ptxas", "fatbinary", "bin2c", "compute-sanitizer", "ncu", "crt"];

const COMPILER_NAMES: &str =
    "nvcc|cc|c++|gcc|g++|clang|clang++|*-gcc|*-g++|gcc-[0-9]*|g++-[0-9]*|clang-[0-9]*|clang++-[0-9]*";

/// Programs are given by the name that they go by, and their path.
#[derive(Debug, Default)]
pub struct View {
    pub launcher: PathBuf,
    /// Its classic tree and its nvcc.
    pub toolkit: Option<(PathBuf, PathBuf)>,
    /// The toolkit's.
    pub version: Option<String>,
    pub compilers: BTreeMap<String, PathBuf>,
    /// ccache and its like, whose compiles go to the launcher instead.
    pub other_launchers: BTreeMap<String, PathBuf>,
    pub tools: BTreeMap<String, PathBuf>,
}

/// Whether it is one of a view's folders of programs.
pub fn is_in_view(folder: &Path) -> bool {
    folder.parent().is_some_and(|view| paths::name(view).starts_with(PREFIX))
}

/// The compiler that `program` stands for, if it is a view's script.
pub fn behind(program: PathBuf) -> PathBuf {
    if !program.parent().is_some_and(is_in_view) {
        return program;
    }
    let script = fs::read_to_string(&program).ok();
    match script.as_deref().and_then(shlex::split).as_deref() {
        Some([_, _, compiler, _]) => compiler.into(),
        _ => program,
    }
}

/// `PATH` as the compilers are to see it, if it leads into a view.
pub fn plain_path(path: &OsStr) -> Option<OsString> {
    let is_host = |folder: &PathBuf| folder.ends_with(HOST) && is_in_view(folder);
    let plain = |folder: PathBuf| if is_host(&folder) { folder.with_file_name(PLAIN) } else { folder };
    if !std::env::split_paths(path).any(|folder| is_host(&folder)) {
        return None;
    }
    std::env::join_paths(std::env::split_paths(path).map(plain)).ok()
}

/// The folders that a command has put on `PATH` before a view's.
pub fn added_to_path(path: &OsStr) -> Vec<PathBuf> {
    std::env::split_paths(path).take_while(|folder| !is_in_view(folder)).collect()
}

fn quoted(path: &Path) -> String {
    format!("'{}'", paths::text(path).replace('\'', r"'\''"))
}

fn script(path: &Path, text: &str) -> io::Result<()> {
    paths::replace_with(path, true, |file, _| writeln!(file, "#!/bin/sh\n{text}"))
}

impl View {
    /// Returns its top.
    pub fn install(&self, home: &Path) -> Result<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_found = |name: &str, compiler: &PathBuf| {
            let outside = std::env::split_paths(&path).filter(|folder| !is_in_view(folder));
            outside.map(|folder| folder.join(name)).find(|found| found.is_file()).as_ref() == Some(compiler)
        };
        let hidden: Vec<_> = self.compilers.iter().filter(|(name, compiler)| !is_found(name, compiler)).collect();
        let name = Hasher::new("launchers 1").field(format!("{self:?} {hidden:?}")).finish().short();
        let launcher = quoted(&self.launcher);
        let launch =
            |path: PathBuf, compiler: &Path| script(&path, &format!("exec {launcher} {} \"$@\"", quoted(compiler)));
        folders::provide(home, "views", &format!("{PREFIX}{name}"), |top, _| {
            let fill = || {
                ["bin", HOST, PLAIN, TOOLS].iter().try_for_each(|folder| fs::create_dir(top.join(folder)))?;
                if let Some((root, nvcc)) = &self.toolkit {
                    link_entries(root, top, |name| name != "bin" && !name.starts_with('.'))?;
                    // A site's wrapper of nvcc may lie in a folder of any name.
                    let usual = root.join("bin");
                    let programs = if usual.is_dir() { &usual } else { nvcc.parent().unwrap_or(root) };
                    link_entries(programs, &top.join("bin"), |name| starts_with_any(name, &TOOLKIT_PROGRAMS))?;
                    launch(top.join("bin/nvcc"), nvcc)?;
                }
                // Meson looks for the version in the headers too, but follows no link to a folder.
                if let Some(version) = &self.version {
                    paths::write_atomically(&top.join("version.txt"), format!("CUDA Version {version}\n").as_bytes())?;
                }
                self.compilers.iter().try_for_each(|(name, compiler)| launch(top.join(HOST).join(name), compiler))?;
                for (name, other) in &self.other_launchers {
                    let ours = format!("case ${{1##*/}} in {COMPILER_NAMES}) exec {launcher} \"$@\";; esac");
                    script(&top.join(HOST).join(name), &format!("{ours}\nexec {} \"$@\"", quoted(other)))?;
                }
                hidden.iter().try_for_each(|(name, compiler)| paths::link(compiler, &top.join(PLAIN).join(name)))?;
                self.tools.iter().try_for_each(|(name, tool)| paths::link(tool, &top.join(TOOLS).join(name)))
            };
            fill().cannot("write in", top)
        })
    }
}

//! Leads a build tool to the launcher when it calls a compiler by a path, or by a name that no view has.
//!
//! `preload/intercept.c` does that within the tool.

use crate::setup::environment::entry;
use cubinet_base::{Digest, IoContext, OrLog, Result, paths, variable};
use cubinet_compiler::Family;
use cubinet_engine::Command;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/intercept.so"));

/// The programs that get the library, besides scripts. A version may follow a name.
#[rustfmt::skip]
const BUILD_TOOLS: [&str; 28] = [
    "bash", "busybox", "dash", "ksh", "sh", "zsh",
    "ccache", "env", "flock", "nice", "nohup", "time", "timeout", "xargs",
    "cmake", "gmake", "make", "muon", "ninja", "ninja-build", "samu", "xmake",
    "perl", "uv", "uvx",
    "build-script-build", "cargo", "rustup",
];

/// Python gets it only in a command with one of these words. It may otherwise be a server, whose libraries are its own affair.
#[rustfmt::skip]
const WORDS_OF_BUILDS: [&str; 17] = [
    "pip", "pip3", "setup.py", "build", "build.py", "pyproject-build", "sync", "scons", "waf", "meson",
    "cmake", "ctest", "make", "gmake", "ninja", "cargo", "xmake",
];

/// Keep it for as long as the command runs.
pub struct Interception {
    _library: File,
}

impl Interception {
    /// Changes `command` so that its compilers go through `launcher`.
    pub fn of(command: &mut Command, launcher: &Path, home: &Path) -> Result<Option<Self>> {
        // The toolkit's own is the launcher already, and with no toolkit there is to be none.
        if Family::named(&command.program).is_some() && command.program != Path::new("nvcc") {
            command.args.insert(0, paths::text(std::mem::replace(&mut command.program, launcher.to_owned())));
        }
        let mut tools = BUILD_TOOLS.to_vec();
        let words = command.words();
        if words
            .iter()
            .flat_map(|word| word.split([' ', ';', '&']))
            .any(|word| WORDS_OF_BUILDS.contains(&&*paths::name(word)))
        {
            tools.push("python");
        }
        if !is_build_tool(command, &tools) {
            return Ok(None);
        }
        let file = home.join("views").join(format!("intercept-{}.so", Digest::of(LIBRARY).short()));
        let library =
            paths::write_if_changed(&file, LIBRARY).and_then(|()| File::open(&file)).cannot("write", &file)?;
        let mut path = paths::text(&file);
        // The loader splits its list at these, and expands a dollar sign.
        if path.contains([' ', ':', '$']) {
            path = format!("/proc/{}/fd/{}", std::process::id(), library.as_raw_fd());
        }
        let libraries: Vec<String> = variable("LD_PRELOAD").into_iter().chain([path]).collect();
        command.env.extend([
            entry("LD_PRELOAD", libraries.join(":")),
            entry("CUBINET_LAUNCHER", paths::text(launcher)),
            entry("CUBINET_BUILD_TOOLS", format!("/{}/", tools.join("/"))),
        ]);
        Ok(Some(Self { _library: library }))
    }
}

fn is_build_tool(command: &Command, tools: &[&str]) -> bool {
    let name = paths::name(&command.program);
    if tools.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-')) {
        return true;
    }
    let path = command.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| value.clone());
    let Ok(program) = which::which_in(&command.program, path.or(variable("PATH")), &command.cwd) else { return false };
    let mut start = Vec::new();
    File::open(program).and_then(|file| file.take(255).read_to_end(&mut start)).or_log("read the start of a program");
    let text = String::from_utf8_lossy(&start);
    let line = text.lines().next().unwrap_or_default();
    line.starts_with("#!") && (!line.contains("python") || tools.contains(&"python"))
}

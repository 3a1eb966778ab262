//! Runs the other machine's programs: through the user's command, or else under QEMU.

use crate::libraries::folders_in_prefix;
use crate::{Host, Session};
use cubinet_base::{Diagnostic, Result, TargetPlatform, paths, strings, variable};
use std::path::Path;

/// What goes before a program that was built.
#[derive(Clone, Debug, Default)]
pub struct Runner {
    /// Empty if the program runs here as it is.
    pub command: Vec<String>,
    /// Whether the user has named it. Such a one may lead to a machine with GPUs of its own.
    pub is_named: bool,
    /// The variables that it needs.
    pub env: Vec<(String, String)>,
}

impl Runner {
    /// An emulator is installed if need be.
    pub fn of(session: &Session, host: &Host) -> Result<Self> {
        let Some(cross) = &host.cross else { return Ok(Self::default()) };
        if let Some(program) = cross.runner.first() {
            let found = which::which(program).map_err(|_| {
                Diagnostic::usage(format!("there is no runner `{program}`"))
                    .help("correct CUBINET_RUNNER, or `runner` under [toolchain]")
            })?;
            let command = [paths::text(found)].into_iter().chain(cross.runner[1..].iter().cloned()).collect();
            return Ok(Self { command, is_named: true, ..Self::default() });
        }
        let cpu = cross.platform.cpu();
        if cpu == TargetPlatform::LOCAL.cpu() {
            return Ok(Self::default());
        }
        // conda-forge's program is named after its package.
        let (system, package) = (format!("qemu-{cpu}"), format!("qemu-execve-{cpu}"));
        let emulator =
            session.home.packages().tool(if which::which(&system).is_ok() { &system } else { &package }, &package)?;
        let mut command = strings([&paths::text(emulator), "-L", &paths::text(host.target_root(session)?)]);
        // A compiler keeps libgcc_s and libstdc++ outside its sysroot.
        let has_own = |top: &Path| folders_in_prefix(top, cpu).iter().any(|lib| lib.join("libgcc_s.so.1").exists());
        let runtime =
            if host.sysroot().is_some_and(has_own) { None } else { host.own_library(session, "libgcc_s.so.1")? };
        if let Some(folder) = runtime.as_deref().and_then(Path::parent) {
            let folders: Vec<_> = variable("LD_LIBRARY_PATH").into_iter().chain([paths::text(folder)]).collect();
            command.extend(["-E".to_owned(), format!("LD_LIBRARY_PATH={}", folders.join(":"))]);
        }
        Ok(Self { command, ..Self::default() })
    }
}

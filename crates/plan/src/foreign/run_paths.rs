//! Keeps Cubinet's home out of the run paths of wheels that other back ends build.
//!
//! It gets there when a project names the toolkit's folder, and through the compilers that Cubinet installs.

use super::ForeignCommand;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_exec::Command;
use cubinet_inspect::Host;
use cubinet_package::{remove_run_paths, remove_run_paths_in_wheel};
use cubinet_toolchain::{Family, holds_text};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

fn is_in(home: &Path, folder: &str) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| paths::tidy(path));
    folder.starts_with('/')
        && (paths::tidy(folder.as_ref()).starts_with(home) || real(folder.as_ref()).starts_with(real(home)))
}

/// Follows a link whose `output` goes into a wheel, which an installer may keep where Cubinet cannot see it.
pub(super) fn clean_linked(mut link: Command, output: &Path, home: &Path) -> Result<()> {
    let Ok(host) = Host::read(output) else { return Ok(()) };
    if !host.run_paths.iter().any(|folder| is_in(home, folder)) {
        return Ok(());
    }
    // Without the run path it would not find the libstdc++ that came with its compiler.
    if needs_newer_libstdcxx(&host) {
        let through = if Family::named(&link.program) == Some(Family::Nvcc) { "-Xcompiler=" } else { "" };
        link.args.push(format!("{through}-static-libstdc++"));
        link.args.extend(crate::words(["-Xlinker", "--exclude-libs=libstdc++.a"]));
        let again = link.to_std().output().cannot("run", &link.program)?;
        if !again.status.success() {
            let said = String::from_utf8_lossy(&again.stderr);
            return Err(Diagnostic::failure(format!(
                "cannot link {} with a libstdc++ of its own:\n{}",
                output.display(),
                said.trim()
            )));
        }
    }
    // CMake sets the run path again as it installs the file, and fails unless it finds the one that it gave.
    if link.args.iter().any(|word| word.contains("CMakeFiles/")) {
        return Ok(());
    }
    remove_run_paths(output, &|folder| is_in(home, folder)).map(drop)
}

fn needs_newer_libstdcxx(host: &Host) -> bool {
    let folders = [format!("/usr/lib/{}-linux-gnu", host.cpu), "/usr/lib64".to_owned(), "/usr/lib".to_owned()];
    let own = folders.iter().map(|folder| Path::new(folder).join("libstdc++.so.6")).find(|file| file.is_file());
    let mut versions = host.versions.iter().filter(|(library, _)| library == "libstdc++.so.6");
    versions.any(|(_, version)| !own.as_ref().is_some_and(|own| holds_text(own, version)))
}

/// Cleans the wheels that `command` has written, and returns those that it changed.
pub fn clean_wheels(command: &ForeignCommand, since: SystemTime, home: &Path) -> Result<Vec<PathBuf>> {
    let mut changed = Vec::new();
    for entry in command.wheel_folder().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten() {
        let path = entry.path();
        let is_new = entry.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|time| time >= since);
        // An index holds no wheel with this tag, so it was built here.
        let is_built_here =
            paths::name(&path).rsplit('-').next().is_some_and(|tag| tag.starts_with("linux_") && tag.ends_with(".whl"));
        if is_new
            && is_built_here
            && remove_run_paths_in_wheel(&path, &|folder| is_in(home, folder)).cannot("rewrite", &path)?
        {
            changed.push(path);
        }
    }
    Ok(changed)
}

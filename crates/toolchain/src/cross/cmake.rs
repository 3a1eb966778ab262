//! Tells CMake of the other machine, so that it finds programs here and libraries only there.

use super::Runner;
use crate::{Cuda, Host, Session};
use cubinet_base::{Digest, IoContext, Result, escaped, paths};
use cubinet_compiler::quote;
use std::path::PathBuf;

/// The variables of a toolchain file. `prefixes` hold packages for the target. Empty for a native build.
pub fn variables(
    session: &Session,
    host: &Host,
    cuda: Option<&Cuda>,
    prefixes: &[PathBuf],
) -> Result<Vec<(&'static str, String)>> {
    let Some(cross) = &host.cross else { return Ok(Vec::new()) };
    let roots = prefixes.iter().cloned().chain(cuda.map(|cuda| cuda.toolkit.root().to_owned()));
    let roots: Vec<String> = roots.chain([host.target_root(session)?]).map(paths::text).collect();
    let mut variables = vec![
        ("CMAKE_SYSTEM_NAME", "Linux".to_owned()),
        ("CMAKE_SYSTEM_PROCESSOR", cross.platform.cpu().to_owned()),
        ("CMAKE_LIBRARY_ARCHITECTURE", format!("{}-linux-gnu", cross.platform.cpu())),
        ("CMAKE_C_COMPILER", paths::text(&host.programs.c)),
        ("CMAKE_CXX_COMPILER", paths::text(&host.programs.cxx)),
        ("CMAKE_C_FLAGS_INIT", shell_line(&cross.flags)),
        ("CMAKE_CXX_FLAGS_INIT", shell_line(&cross.flags)),
        ("CMAKE_FIND_ROOT_PATH", roots.join(";")),
        ("CMAKE_FIND_ROOT_PATH_MODE_PROGRAM", "NEVER".to_owned()),
    ];
    let only_there =
        ["CMAKE_FIND_ROOT_PATH_MODE_LIBRARY", "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE", "CMAKE_FIND_ROOT_PATH_MODE_PACKAGE"];
    variables.extend(only_there.map(|name| (name, "ONLY".to_owned())));
    variables.extend(cross.sysroot.as_ref().map(|top| ("CMAKE_SYSROOT", paths::text(top))));
    // A probe's answer must hold only what its package adds to a link, so it compiles and does not link.
    variables.push(("CMAKE_TRY_COMPILE_TARGET_TYPE", "STATIC_LIBRARY".to_owned()));
    Ok(variables)
}

/// A toolchain file for a project's own CMake, or `None` in a native build. `prefixes` hold packages for the target.
pub fn toolchain_file(
    session: &Session,
    host: &Host,
    cuda: Option<&Cuda>,
    prefixes: &[PathBuf],
) -> Result<Option<PathBuf>> {
    let Some(cross) = &host.cross else { return Ok(None) };
    let mut variables = variables(session, host, cuda, prefixes)?;
    variables.retain(|(name, _)| *name != "CMAKE_TRY_COMPILE_TARGET_TYPE");
    let link = shell_line(&Vec::from_iter(cross.link_flags.iter().cloned().chain(host.runtime_flags())));
    let links = ["CMAKE_EXE_LINKER_FLAGS_INIT", "CMAKE_SHARED_LINKER_FLAGS_INIT", "CMAKE_MODULE_LINKER_FLAGS_INIT"];
    variables.extend(links.map(|name| (name, link.clone())));
    variables.push(("CMAKE_CROSSCOMPILING_EMULATOR", Runner::of(session, host)?.command.join(";")));
    if let Some(cuda) = cuda {
        let for_host = cross.flags.iter().chain(&cross.link_flags).map(|flag| quote::for_host(flag));
        let libraries = cuda.toolkit.library_dirs.iter().filter(|folder| !folder.ends_with("stubs"));
        variables.extend([
            ("CMAKE_BUILD_RPATH", libraries.map(paths::text).collect::<Vec<_>>().join(";")),
            ("CMAKE_CUDA_HOST_COMPILER", paths::text(&host.programs.cxx)),
            ("CMAKE_CUDA_FLAGS_INIT", shell_line(&Vec::from_iter(for_host))),
            ("CUDAToolkit_ROOT", paths::text(cuda.toolkit.root())),
            ("CUDA_TOOLKIT_ROOT_DIR", paths::text(cuda.toolkit.root())),
        ]);
    }
    let set = |(name, value): &(&str, String)| format!("set({name} \"{}\")\n", escaped(value, r#"\"$"#));
    let text: String = variables.iter().map(set).collect();
    let path =
        session.home.folder.join("cross").join(format!("{}-{}.cmake", cross.platform, Digest::of(&text).short()));
    paths::write_if_changed(&path, text.as_bytes()).cannot("write", &path).map(|()| Some(path))
}

fn shell_line(flags: &[String]) -> String {
    shlex::try_join(flags.iter().map(String::as_str)).unwrap_or_default()
}

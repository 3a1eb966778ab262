//! The other machine's Python, described from its files, as it cannot be asked.

use super::{Python, PythonName};
use crate::cross::windows;
use crate::{Host, Session};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, Result, TargetPlatform, paths};
use std::path::Path;

/// `native` runs generators and supplies binding libraries. All that a module is built with becomes the target's:
/// the sysroot's Python, or else one from conda-forge. Its version is `named`, or else `native`'s.
/// Unless `is_chosen`, any version in the sysroot will do.
pub fn for_target(
    session: &Session,
    host: &Host,
    mut native: Python,
    named: Option<&str>,
    is_chosen: bool,
) -> Result<Python> {
    let platform = host.platform();
    let name = named.and_then(PythonName::parse).unwrap_or(native.name()).release();
    let version = name.to_string();
    native.torch = None;
    native.modules.retain(|name, _| !["torch", "nvidia", "tvm_ffi"].contains(&name.as_str()));
    if platform == TargetPlatform::Windows {
        let (root, tag) = (windows::root_of("python", None), version.replace('.', ""));
        return Ok(Python {
            include: vec![format!("{root}/include").into()],
            suffix: format!(".cp{tag}-win_amd64.pyd"),
            libraries: vec![format!("{root}/libs/python{tag}.lib").into()],
            ..native
        });
    }
    let in_sysroot = host.sysroot().and_then(|top| {
        let others = if is_chosen { 0..0 } else { 8..30 }.rev().map(|minor| format!("3.{minor}"));
        [version.clone()].into_iter().chain(others).find_map(|version| describe(&top.join("usr"), &version, &native))
    });
    if let Some(python) = in_sysroot {
        return Ok(python);
    }
    let prefix = session.home.packages().install_for_target("python", &[name.conda_spec()], platform);
    let prefix = prefix.map_err(|error| {
        error.help("name another version with `python` under [toolchain], or a `sysroot` that has python3-dev")
    })?;
    describe(&prefix, &version, &native)
        .ok_or_else(|| Diagnostic::failure(format!("{} holds no whole Python {version}", prefix.display())))
}

fn describe(prefix: &Path, version: &str, native: &Python) -> Option<Python> {
    let name = format!("python{version}");
    let include = prefix.join("include").join(&name);
    let header = std::fs::read_to_string(include.join("patchlevel.h")).ok()?;
    let files = paths::entries(&prefix.join("lib").join(&name));
    let settings = files.iter().find(|file| paths::name(file).starts_with("_sysconfigdata_"))?;
    let settings = std::fs::read_to_string(settings).ok()?;
    let setting = |key: &str| Some(settings.split_once(&format!("'{key}': '"))?.1.split_once('\'')?.0.to_owned());
    let folders = ["lib".to_owned(), format!("lib/{}", setting("MULTIARCH").unwrap_or_default())];
    Some(Python {
        version: header.split_once("#define PY_VERSION ")?.1.split('"').nth(1)?.trim_end_matches('+').parse().ok()?,
        include: vec![include.try_into().ok()?],
        suffix: setting("EXT_SUFFIX")?,
        libraries: folders
            .map(|folder| Utf8PathBuf::from(paths::text(prefix.join(folder))).join(format!("lib{name}.so")))
            .into(),
        system_libraries: Vec::new(),
        target_program: Some(prefix.join("bin").join(name)),
        ..native.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_headers_and_settings() {
        let prefix = tempfile::tempdir().unwrap();
        let native = Python::sample("3.11.7", "");
        let sample =
            "#define PY_VERSION \"3.12.4\"\n{'EXT_SUFFIX': '.cpython-312-aarch64-linux-gnu.so', 'MULTIARCH': 'arm'}";
        cubinet_fuzz::text(&[sample], |text| {
            for name in ["include/python3.12/patchlevel.h", "lib/python3.12/_sysconfigdata__linux.py"] {
                paths::write_if_changed(&prefix.path().join(name), text.as_bytes()).unwrap();
            }
            describe(prefix.path(), "3.12", &native)
                .inspect(|python| assert!(text.contains(&python.suffix)))
                .is_some_and(|python| python.version.to_string() == "3.12.4" && python.suffix.contains("aarch64"))
        });
    }
}

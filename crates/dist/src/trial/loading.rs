//! Proves that installed binaries load and that modules import. Neither takes a GPU.

use super::site::Site;
use cubinet_base::{Diagnostic, IoContext, Result, paths, strings};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Has the loader find each file's libraries and bind all its symbols.
pub fn load(site: &Site, files: &[PathBuf]) -> Result<()> {
    let workspace = site.variant.workspace;
    let mut flags = workspace.units.iter().flat_map(|unit| &unit.target.settings.link_flags);
    let allows_undefined = flags.any(|flag| flag.value.ends_with("undefs"));
    for file in files {
        let mut command = site.command("ldd", strings(["-r", &paths::text(file)])).to_std();
        let output = command.env("LC_ALL", "C").output().cannot("run", "ldd".as_ref())?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let faults = faults(&said, file, &workspace.layout.output, allows_undefined);
        if !faults.is_empty() {
            return Err(site.error(&format!("has {}, which does not load: {}", paths::name(file), faults.join("; "))));
        }
    }
    Ok(())
}

/// What is wrong in the output of `ldd -r file`.
fn faults(said: &str, file: &Path, build: &Path, allows_undefined: bool) -> Vec<String> {
    let fault = |line: &str| match (line.split_once(" => "), line.strip_prefix("undefined symbol: ")) {
        (Some((name, "not found")), _) => Some(format!("{name} is not found")),
        (Some((name, found)), _) if Path::new(found).starts_with(build) => Some(format!("{name} comes from the build")),
        (_, Some(rest)) if rest.ends_with(&format!("({})", file.display())) && !allows_undefined => {
            let symbol = rest.split(['\t', ',']).next()?;
            let is_of_python = symbol.starts_with("Py") || symbol.starts_with("_Py");
            if is_of_python {
                None
            } else {
                Some(format!("nothing defines `{}`", cubinet_inspect::readable_name(symbol)))
            }
        }
        _ if line.contains("' not found (required by ") => Some(line.to_owned()),
        _ => None,
    };
    said.lines().map(str::trim).filter_map(fault).take(5).collect()
}

/// Imports `names`, which are modules and entry points as in `module:function`, and then the extensions.
pub fn import(site: &Site, names: Vec<String>) -> Result<()> {
    let Some(python) = &site.python else { return Ok(()) };
    let extensions = site.variant.workspace.extensions().map(|(unit, _)| unit.name()).join(",");
    let args = [strings(["-c", include_str!("imports.py"), &paths::text(&site.prefix), &extensions]), names].concat();
    if site.run(&site.command(python, args), "cannot be imported")?.ends_with("the global lock is on again") {
        let warning = Diagnostic::usage(format!("importing {} turns Python's global lock on again", site.name));
        let help =
            "once the module is safe without it, say so: `py::mod_gil_not_used()`, or `Py_MOD_GIL_NOT_USED` in C";
        site.variant.context.session.observer.warn(&warning.help(help));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loaders_complaints_are_found() {
        let said = "\tlibc.so.6 => /lib/libc.so.6 (0x1)\n\tliba.so => not found\n\tlibb.so => /p/build/lib/libb.so (0x2)\n\
            undefined symbol: PyLong_FromLong\t(/e/m.so)\nundefined symbol: _Z1fv\t(/e/m.so)\nundefined symbol: g\t(/e/other.so)\n";
        let found = |said: &str| faults(said, "/e/m.so".as_ref(), "/p/build".as_ref(), false);
        assert_eq!(found(said), ["liba.so is not found", "libb.so comes from the build", "nothing defines `f()`"]);
        cubinet_fuzz::text(&[said], |said| !found(said).is_empty());
    }
}

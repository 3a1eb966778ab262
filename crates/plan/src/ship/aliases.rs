//! A shared library's other names in a wheel, which can hold no links.
//!
//! Copies would each load with state of their own. So the library goes in once, and each other name is an empty library
//! that needs it: `dlsym` looks through that.

use crate::tools::Host;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_package::Entry;
use cubinet_package::libraries::stem;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Alias {
    pub place: String,
    /// The file that stays, beside it.
    library: PathBuf,
}

/// Takes the other names out of `files`, which have each file's place and its path.
pub fn take(files: &mut Vec<(String, String)>) -> Result<Vec<Alias>> {
    let mut families: BTreeMap<&str, Vec<&(String, String)>> = BTreeMap::new();
    for file in files.iter().filter(|(place, _)| place.ends_with(".so") || paths::name(place).contains(".so.")) {
        let folder = file.0.len() - paths::name(&file.0).len();
        families.entry(&file.0[..folder + stem(&file.0[folder..]).len()]).or_default().push(file);
    }
    let mut aliases = Vec::new();
    for mut family in families.into_values().filter(|family| family.len() > 1) {
        // The loader asks for the soname. Without one, the longest name is the file's own.
        family.sort_by_cached_key(|(place, file)| {
            let soname = cubinet_inspect::Host::read(file.as_ref()).ok().and_then(|host| host.soname);
            (soname != Some(paths::name(place)), std::cmp::Reverse(place.len()))
        });
        let mut kept: Vec<(&String, Entry)> = Vec::new();
        for (place, file) in family.into_iter().filter(|(_, file)| cubinet_inspect::Host::read(file.as_ref()).is_ok()) {
            let entry = Entry::file(file)?;
            match kept.iter().find(|(_, known)| known.has_same_bytes(&entry)) {
                Some((library, _)) => aliases.push(Alias { place: place.clone(), library: library.into() }),
                None => kept.push((file, entry)),
            }
        }
    }
    files.retain(|(place, _)| aliases.iter().all(|alias| alias.place != *place));
    Ok(aliases)
}

impl Alias {
    pub fn link(&self, host: &Host, output: &Path) -> Result<Entry> {
        let mut command = std::process::Command::new(&host.programs.cxx);
        command.args(host.runtime_flags().chain(host.target_flags()));
        command.args(["-shared", "-nostdlib", "-s", "-Wl,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN"]);
        command.arg("-Wl,-z,noexecstack,-z,noseparate-code,-z,norelro");
        command.arg("-L").arg(self.library.with_file_name("")).arg(format!("-l:{}", paths::name(&self.library)));
        let linked = command.arg("-o").arg(output).output().cannot("run", &host.programs.cxx)?;
        if !linked.status.success() {
            let said = String::from_utf8_lossy(&linked.stderr);
            return Err(Diagnostic::failure(format!("cannot link the stand-in for {}:\n{}", self.place, said.trim()))
                .help("if nothing opens the library by this name, list it in `exclude` under [package]"));
        }
        Entry::file(output)
    }
}

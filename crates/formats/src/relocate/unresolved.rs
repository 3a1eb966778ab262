//! Holds a binary's symbols against those of its libraries.

use super::{Binary, Relocator};
use crate::{Link, symbols};
use cubinet_base::{Diagnostic, Result};
use cubinet_inspect::Host;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::{Path, PathBuf};

/// Python has loaded these before it loads any extension.
const ALWAYS_LOADED: [&str; 6] =
    ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"];

impl Relocator<'_> {
    /// Takes from `names` those that a library defines which the binary at `path` loads, unless it is `passed_over`.
    pub(super) fn remove_supplied(
        &self,
        names: &mut BTreeSet<Vec<u8>>,
        path: &Path,
        link: &Link,
        passed_over: &[PathBuf],
        in_package: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<()> {
        let (mut users, mut seen) = (VecDeque::from([path.to_owned()]), HashSet::new());
        while !names.is_empty()
            && let Some(user) = users.pop_front()
        {
            let host = Host::read(&user)?;
            for needed in host.needed.iter().filter(|needed| seen.insert((*needed).clone())) {
                if let Some(library) = in_package(needed).or_else(|| self.locate(needed, &user, &host, link)) {
                    if !passed_over.contains(&library) {
                        symbols::remove_defined(&library, names)?;
                    }
                    users.push_back(library);
                }
            }
        }
        Ok(())
    }

    /// An extension links with undefined symbols, since Python's own are among them.
    pub(super) fn check_symbols(
        &self,
        binary: &Binary,
        path: &Path,
        link: &Link,
        in_package: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<()> {
        let mut names = symbols::unchecked(path)?;
        names.retain(|name| !name.starts_with(b"Py") && !name.starts_with(b"_Py"));
        self.remove_supplied(&mut names, path, link, &[], in_package)?;
        for soname in ALWAYS_LOADED {
            if let Some(library) = (!names.is_empty()).then(|| (self.find)(soname)).flatten() {
                symbols::remove_defined(&library, &mut names)?;
            }
        }
        if names.is_empty() {
            return Ok(());
        }
        Err(Diagnostic::failure(format!(
            "{} would not load: nothing defines {}",
            binary.place,
            symbols::listed(&names)
        ))
        .help("add the source that does to `sources`, or its library to `uses`"))
    }
}

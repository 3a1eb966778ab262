//! The variables that Cubinet was started with, as far as a command's result can depend on them.

use crate::{Roots, locale};
use cubinet_base::{Digest, Hasher, paths};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// Of these lists of folders, what counts is the file that each search finds.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// These say where and how a command runs, and not what it makes.
const INCIDENTAL: [&str; 17] = [
    "TMPDIR",
    "TMP",
    "TEMP",
    "TEMPDIR",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
    "TERM",
    "COLORTERM",
    "COLUMNS",
    "MAKEFLAGS",
    "MFLAGS",
    "MAKELEVEL",
    "MAKE_TERMOUT",
    "MAKE_TERMERR",
    "CARGO_MAKEFLAGS",
];

pub fn all() -> &'static BTreeMap<String, String> {
    static ALL: LazyLock<BTreeMap<String, String>> =
        LazyLock::new(|| std::env::vars_os().map(|(name, value)| (paths::text(name), paths::text(value))).collect());
    &ALL
}

pub fn value(name: &str) -> Option<&'static str> {
    all().get(name).map(String::as_str)
}

/// The locale is left out as the C library reads it unseen, so it has facts of its own.
pub fn is_incidental(name: &str) -> bool {
    INCIDENTAL.contains(&name) || locale::VARIABLES.contains(&name) || name.starts_with("CUBINET_")
}

/// Whether the value counts once a compiler has asked for it.
pub fn is_input(name: &str) -> bool {
    !is_incidental(name) && !SEARCH_PATHS.contains(&name)
}

/// A digest, as a value may be a secret and facts are stored and shared.
pub(crate) fn digest(name: &str, roots: &Roots) -> Option<Digest> {
    value(name).map(|value| Hasher::new("variable").field(name).field(roots.hide(value)).finish())
}

pub(crate) fn digest_of_all(roots: &Roots) -> Digest {
    let counted = all().iter().filter(|(name, _)| !is_incidental(name));
    Hasher::new("environment").list(counted.map(|(name, value)| format!("{name}={}", roots.hide(value)))).finish()
}

/// What `-march=native` looks at.
pub(crate) fn processor() -> Digest {
    const FIELDS: [&str; 6] = ["model", "cpu family", "flags", "cache size", "Features", "CPU "];
    static PROCESSOR: LazyLock<Digest> = LazyLock::new(|| {
        let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let first = text.lines().take_while(|line| !line.is_empty());
        Hasher::new("processor").list(first.filter(|line| FIELDS.iter().any(|name| line.starts_with(name)))).finish()
    });
    *PROCESSOR
}

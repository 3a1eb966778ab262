//! Lets a wheel find NVIDIA's wheels in any folder of `sys.path`, as installers take them there to be enough.
//!
//! A run path reaches only the wheel's own site folder. So the wheel gets a module that opens the libraries from
//! elsewhere, and each of its packages starts with a call of that.

use super::Relocation;
use crate::binary::{Binary, folder_of};
use crate::libraries::{Nvidia, framework_folder, is_external, is_of_torch};
use crate::{Entry, Files, Origin};
use cubinet_base::{IoContext, Result, paths};
use cubinet_inspect::{Host, Role};
use std::path::Path;

pub fn add_library_finder(relocation: &Relocation, binaries: &[Binary], files: &mut Files) -> Result<()> {
    let Relocation { ref bundle_folder, cuda, external, .. } = *relocation;
    let (outside, mut sonames) = (|| binaries.iter().flat_map(|binary| &binary.outside), Vec::new());
    for library in outside().filter(|library| !is_external(&library.soname, external)) {
        add_with_needs(&library.soname, library.file.as_deref(), &mut Vec::new(), &mut sonames);
    }
    let entry = |soname: &String| Some(format!("{soname:?}: {:?}", Nvidia::of(soname)?.folders(cuda?)));
    let mut entries: Vec<String> = sonames.iter().filter_map(entry).collect();
    let of_torch = outside().find(|library| is_of_torch(&library.soname));
    let of_tvm = outside().find(|library| framework_folder(&library.soname).is_some() && !is_of_torch(&library.soname));
    for library in of_torch.into_iter().chain(of_tvm) {
        entries.extend(framework_folder(&library.soname).map(|folder| format!("{:?}: [{folder:?}]", library.soname)));
    }
    if entries.is_empty() {
        return Ok(());
    }

    let (top, name) = (folder_of(bundle_folder), paths::name(bundle_folder));
    let name = name.trim_end_matches(".libs");
    let (module, in_top) = (format!("_{name}_libraries"), |file: String| paths::text(Path::new(top).join(file)));
    let to_site = Path::new(".").join(paths::relative(top.as_ref(), "".as_ref()));
    let text = include_str!("other_sites.py")
        .replace("TO_SITE = \".\"", &format!("TO_SITE = {to_site:?}"))
        .replace("]] = {}", &format!("]] = {{{}}}", entries.join(", ")))
        .replace("NEEDS_TORCH = False", if of_torch.is_some() { "NEEDS_TORCH = True" } else { "NEEDS_TORCH = False" });
    files.add(in_top(format!("{module}.py")), Entry::bytes(text))?;

    let call = |function: &str| format!("import {module}; {module}.{function}(); del {module}  # Added by Cubinet.\n");
    let packages = outermost_packages(files, top);
    for package in &packages {
        insert_line(files, &format!("{package}/__init__.py"), &call("load"))?;
    }
    insert_line(files, &in_top(format!("_{name}_programs.py")), &call("prepare_for_programs"))?;

    // Python prefers a package to a module of the same name, so one can stand in for an extension that is in none.
    for Binary { place, .. } in binaries.iter().filter(|binary| binary.host.role == Role::Library) {
        let is_built = files.get(place).is_some_and(|entry| matches!(entry.origin, Origin::Built(_)));
        let is_within = |folder: &str| Path::new(place).starts_with(folder);
        if !is_built || is_within(bundle_folder) || packages.iter().any(|package| is_within(package)) {
            continue;
        }
        let stem =
            paths::text(Path::new(place).with_file_name(paths::name(place).split('.').next().unwrap_or_default()));
        let file = paths::text(paths::relative(top.as_ref(), place.as_ref()));
        let text = format!("import {module}\n\n{module}.import_extension(__name__, {file:?})\n");
        files.add(format!("{stem}/__init__.py"), Entry::bytes(text))?;
        // Type checkers prefer the package too.
        if let Some(stub) = files.get(&format!("{stem}.pyi")).cloned() {
            files.add(format!("{stem}/__init__.pyi"), stub)?;
        }
    }
    Ok(())
}

/// Adds a library of NVIDIA's to `sonames`, after those that it needs. They lie beside it here, and apart in wheels.
fn add_with_needs(soname: &str, file: Option<&Path>, users: &mut Vec<String>, sonames: &mut Vec<String>) {
    if Nvidia::of(soname).is_none() || users.iter().chain(sonames.iter()).any(|known| known == soname) {
        return;
    }
    users.push(soname.to_owned());
    for needed in file.and_then(|file| Host::read(file).ok()).map(|host| host.needed).unwrap_or_default() {
        add_with_needs(&needed, file.map(|file| file.with_file_name(&needed)).as_deref(), users, sonames);
    }
    sonames.extend(users.pop());
}

/// The folders below `top` that have an `__init__.py`, and lie in no other such folder.
fn outermost_packages(files: &Files, top: &str) -> Vec<String> {
    let is_below = |folder: &&str| *folder != top && Path::new(folder).starts_with(top) && !folder.contains(".data/");
    let all: Vec<&str> = files.keys().filter_map(|place| place.strip_suffix("/__init__.py")).filter(is_below).collect();
    let is_inner = |folder: &str| all.iter().any(|other| *other != folder && Path::new(folder).starts_with(other));
    all.iter().filter(|folder| !is_inner(folder)).map(|folder| folder.to_string()).collect()
}

/// Makes `line` the first that runs in the module at `place`, if there is one.
fn insert_line(files: &mut Files, place: &str, line: &str) -> Result<()> {
    let Some(entry) = files.0.get_mut(place) else { return Ok(()) };
    let mut source = Vec::new();
    entry.open().and_then(|(_, mut reader)| reader.read_to_end(&mut source)).cannot("read", place.as_ref())?;
    entry.content = crate::Content::Bytes(with_first_line(&source, line));
    Ok(())
}

/// Only comments, the docstring and imports from `__future__` must stay before it.
fn with_first_line(source: &[u8], line: &str) -> Vec<u8> {
    let mut start = if source.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    while start < source.len() {
        let statement = &source[start..start + statement_length(&source[start..])];
        let text = statement.trim_ascii_start();
        let is_string = matches!(text, [b'"' | b'\'', ..] | [b'r' | b'R' | b'u' | b'U' | b'(', b'"' | b'\'', ..]);
        let is_future =
            text.strip_prefix(b"from").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"__future__"));
        if !(text.is_empty() || text.starts_with(b"#") || is_string || is_future) {
            break;
        }
        start += statement.len();
    }
    let (before, after) = source.split_at(start);
    let gap = if before.is_empty() || before.ends_with(b"\n") { "" } else { "\n" };
    [before, gap.as_bytes(), line.as_bytes(), after].concat()
}

/// Up to and with the first line break that is in no string or brackets, and follows no backslash.
fn statement_length(source: &[u8]) -> usize {
    let (mut at, mut depth, mut quote) = (0, 0_usize, None::<&[u8]>);
    while let Some(byte) = source.get(at) {
        let rest = &source[at..];
        match (byte, quote) {
            (b'(' | b'[' | b'{', None) => depth += 1,
            (b')' | b']' | b'}', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += match (byte, quote) {
            (b'\\', _) if rest.starts_with(b"\\\r\n") => 3,
            (b'\\', _) => 2,
            (_, Some(end)) if rest.starts_with(end) => quote.take().map_or(1, <[u8]>::len),
            (_, Some(_)) => 1,
            (b'"' | b'\'', None) => quote.insert(&rest[..if rest.starts_with(&[*byte; 3]) { 3 } else { 1 }]).len(),
            (b'#', None) => rest.iter().position(|byte| *byte == b'\n').unwrap_or(rest.len()),
            (b'\n', None) if depth == 0 => return at + 1,
            _ => 1,
        };
    }
    source.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_follows_all_that_must_come_first() {
        for marked in [
            "@",
            "@import a\n'''no docstring'''\n",
            "\u{feff}# coding: utf-8\r\n\r\nr'''It's\n# \\''' \"\"\"\n'''  # (\r\n@x = 1",
            "\"a\" \\\n \"b\"\nfrom __future__ import (\n  annotations,  # )\n)\n\n@from . import core\n",
        ] {
            let source = marked.replace('@', "");
            assert_eq!(with_first_line(source.as_bytes(), "LINE\n"), marked.replace('@', "LINE\n").as_bytes());
        }
        assert_eq!(with_first_line(b"# no end", "LINE\n"), b"# no end\nLINE\n");
    }

    #[test]
    fn fuzz_python_sources() {
        cubinet_fuzz::text(&["'''Text'''\nfrom __future__ import (a)\nimport b\n"], |source| {
            let changed = with_first_line(source.as_bytes(), "LINE\n");
            assert!((5..=6).contains(&(changed.len() - source.len())));
            changed.ends_with(b"(a)\nLINE\nimport b\n")
        });
    }
}

//! The dynamic symbols of an ELF file. Only their table is read, as libraries can have gigabytes.

use crate::loading::{Header, with_file};
use cubinet_base::{IoContext, Result};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache, elf};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;

const MOST_SHOWN: usize = 5;

type Symbol = elf::Sym64<LE>;

/// Calls `visit` with each symbol, its name, and whether it has a version.
fn each(path: &Path, mut visit: impl FnMut(&Symbol, &[u8], bool)) -> Result<()> {
    let cache = ReadCache::new(File::open(path).cannot("read", path)?);
    let mut read = || -> object::Result<()> {
        let sections = Header::parse(&cache)?.sections(LE, &cache)?;
        let (table, versions) = (sections.symbols(LE, &cache, elf::SHT_DYNSYM)?, sections.versions(LE, &cache)?);
        if table.is_empty() {
            return Ok(());
        }
        let names = sections.strings(LE, &cache, table.string_section())?;
        for (index, symbol) in table.enumerate().skip(1) {
            let version = versions.as_ref().map(|all| all.version(all.version_index(LE, index).index())).transpose()?;
            visit(symbol, symbol.name(LE, names)?, version.flatten().is_some());
        }
        Ok(())
    };
    read().map_err(io::Error::other).cannot("read the symbols of", path)
}

fn names_where(path: &Path, is_wanted: impl Fn(&Symbol, bool) -> bool) -> Result<BTreeSet<Vec<u8>>> {
    let mut names = BTreeSet::new();
    each(path, |symbol, name, has_version| {
        if is_wanted(symbol, has_version) {
            names.insert(name.to_vec());
        }
    })?;
    Ok(names)
}

/// What the file cannot load without. A symbol with a version is left out: the linker saw it in a library.
pub fn unchecked(path: &Path) -> Result<BTreeSet<Vec<u8>>> {
    let is_needed = |symbol: &Symbol| symbol.is_undefined(LE) && symbol.st_bind() == elf::STB_GLOBAL;
    names_where(path, |symbol, has_version| is_needed(symbol) && !has_version)
}

/// Those of which the loader keeps one in the whole process, such as the static variables of inline functions.
pub(crate) fn unique(path: &Path) -> Result<BTreeSet<Vec<u8>>> {
    names_where(path, |symbol, _| symbol.st_bind() == elf::STB_GNU_UNIQUE)
}

/// The names of the Python modules that the library defines. A weak one is Cubinet's stand-in, which must not hide
/// that the sources define theirs under another name.
pub(crate) fn python_modules(path: &Path) -> Result<Vec<String>> {
    let (mut modules, mut weak) = (Vec::new(), Vec::new());
    each(path, |symbol, name, _| {
        if let (Some(module), false) = (name.strip_prefix(b"PyInit_"), symbol.is_undefined(LE)) {
            let list = if symbol.st_bind() == elf::STB_WEAK { &mut weak } else { &mut modules };
            list.push(String::from_utf8_lossy(module).into_owned());
        }
    })?;
    Ok(if modules.is_empty() { weak } else { modules })
}

/// Whether `text` is among the constants of the file's code.
pub(crate) fn has_text(path: &Path, text: &str) -> Result<bool> {
    with_file(path, |data| {
        let sections = Header::parse(data)?.sections(LE, data)?;
        let Some((_, constants)) = sections.section_by_name(LE, b".rodata") else { return Ok(false) };
        Ok(memchr::memmem::find(constants.data(LE, data)?, text.as_bytes()).is_some())
    })
}

/// Takes from `names` those that the library defines.
pub fn remove_defined(library: &Path, names: &mut BTreeSet<Vec<u8>>) -> Result<()> {
    each(library, |symbol, name, _| {
        if !symbol.is_undefined(LE) {
            names.remove(name);
        }
    })
}

/// The first few, for a message.
pub fn listed(names: &BTreeSet<Vec<u8>>) -> String {
    let readable = |name: &Vec<u8>| format!("`{}`", cubinet_inspect::readable_name(&String::from_utf8_lossy(name)));
    let shown = names.iter().take(MOST_SHOWN).map(readable).collect::<Vec<_>>().join(", ");
    if names.len() > MOST_SHOWN { format!("{shown}, and {} more", names.len() - MOST_SHOWN) } else { shown }
}

/// In hexadecimal.
pub fn build_id(path: &Path) -> Option<String> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let file = object::read::elf::ElfFile64::<LE, _>::parse(&cache).ok()?;
    object::Object::build_id(&file).ok()?.map(hex::encode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_libraries() {
        let folder = tempfile::tempdir().unwrap();
        let (source, path) = (folder.path().join("a.c"), folder.path().join("a.so"));
        std::fs::write(&source, "int getpid(void), other(void);\nint own(void) { return getpid() + other(); }")
            .unwrap();
        let mut gcc = std::process::Command::new("gcc");
        gcc.args(["-shared", "-fPIC", "-s", "-Wl,--build-id", "-o"]).args([&path, &source]);
        assert!(gcc.status().unwrap().success());
        cubinet_fuzz::bytes(&std::fs::read(&path).unwrap(), |bytes| {
            std::fs::write(&path, bytes).unwrap();
            let names = unchecked(&path).inspect_err(|error| assert!(error.message.contains("a.so")));
            build_id(&path).is_some() && names.is_ok_and(|names| names.iter().eq([b"other"]))
        });
    }
}

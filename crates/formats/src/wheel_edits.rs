//! Changes to a wheel that another back end has written.

use crate::loading::{without_run_paths, write_patches};
use crate::wheel::record_line;
use cubinet_base::{Digest, Version, paths};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// Takes the unwanted folders out of the run paths of the wheel's binaries. Returns whether there were any.
pub fn remove_run_paths_in_wheel(path: &Path, is_unwanted: &dyn Fn(&str) -> bool) -> io::Result<bool> {
    let (mut wheel, mut changed) = (zip::ZipArchive::new(File::open(path)?)?, BTreeMap::new());
    for index in 0..wheel.len() {
        let (mut file, mut bytes) = (wheel.by_index(index)?, Vec::new());
        (&mut file).take(4).read_to_end(&mut bytes)?;
        if bytes != object::elf::ELFMAG {
            continue;
        }
        file.read_to_end(&mut bytes)?;
        // What is no 64-bit binary has no run path that Cubinet gave it.
        let (patches, _) = without_run_paths(&bytes[..], is_unwanted).unwrap_or_default();
        if !patches.is_empty() {
            write_patches(io::Cursor::new(&mut bytes[..]), &patches)?;
            changed.insert(file.name()?.to_string(), bytes);
        }
    }
    if changed.is_empty() {
        return Ok(false);
    }
    replace_files(path, changed, &str::to_owned).map(|()| true)
}

pub(crate) fn file_names(wheel: &mut zip::ZipArchive<File>) -> io::Result<Vec<String>> {
    (0..wheel.len()).map(|index| Ok(wheel.by_index_raw(index)?.name()?.to_string())).collect()
}

/// The wheel's own file of this name.
pub(crate) fn in_dist_info<'n>(names: &'n [String], file: &str) -> Option<&'n String> {
    let ending = format!(".dist-info/{file}");
    names.iter().find(|name| name.strip_suffix(&ending).is_some_and(|folder| !folder.contains('/')))
}

/// Gives the files of these names other contents, and `RECORD` their digests. `renamed` gives the new form of a
/// name, or of a line that starts with one.
fn replace_files(
    path: &Path,
    mut changed: BTreeMap<String, Vec<u8>>,
    renamed: &dyn Fn(&str) -> String,
) -> io::Result<()> {
    let mut wheel = zip::ZipArchive::new(File::open(path)?)?;
    let names = file_names(&mut wheel)?;
    let record_name = in_dist_info(&names, "RECORD").ok_or(io::ErrorKind::InvalidData)?;
    let entry = |old: &str| {
        let place = old.rsplitn(3, ',').last().unwrap_or_default();
        let place =
            place.strip_prefix('"').and_then(|place| place.strip_suffix('"')).unwrap_or(place).replace("\"\"", "\"");
        match changed.get(&place) {
            Some(bytes) => record_line(&place, &Digest::of(bytes).0, bytes.len() as u64),
            None => format!("{}\n", renamed(old)),
        }
    };
    let record: String = io::read_to_string(wheel.by_name(record_name)?)?.lines().map(entry).collect();
    changed.insert(record_name.clone(), record.into_bytes());
    paths::replace_with(path, false, |file, _| {
        let mut writer = zip::ZipWriter::new(file);
        for (index, name) in names.iter().enumerate() {
            let old = wheel.by_index_raw(index)?;
            match changed.get(name) {
                Some(bytes) => {
                    writer.start_file(name, old.options())?;
                    writer.write_all(bytes)?;
                }
                None => writer.raw_copy_file_rename(old, renamed(name))?,
            }
        }
        Ok(writer.finish().map(drop)?)
    })
}

/// If the wheel's binaries are for another CPU than its tag says, gives it that CPU's tag, and its extensions the ending
/// `theirs` in place of `ours`. Returns its new path.
pub fn retag(path: &Path, ours: &str, theirs: &str) -> io::Result<Option<PathBuf>> {
    let (mut wheel, mut cpus) = (zip::ZipArchive::new(File::open(path)?)?, Vec::new());
    for index in 0..wheel.len() {
        let mut start = Vec::new();
        wheel.by_index(index)?.take(20).read_to_end(&mut start)?;
        match start[..] {
            [0x7f, b'E', b'L', b'F', .., 62, 0] => cpus.push("x86_64"),
            [0x7f, b'E', b'L', b'F', .., 183, 0] => cpus.push("aarch64"),
            _ => {}
        }
    }
    let name = paths::name(path);
    let Some((start, tagged)) = name.trim_end_matches(".whl").rsplit_once("-linux_") else { return Ok(None) };
    let Some(cpu) = cpus.iter().find(|cpu| **cpu != tagged) else { return Ok(None) };
    if cpus.contains(&tagged) {
        return Err(io::Error::other(format!(
            "it has binaries for both {tagged} and {cpu}; clean the project's build"
        )));
    }
    let names = file_names(&mut wheel)?;
    let about_name = in_dist_info(&names, "WHEEL").ok_or(io::ErrorKind::InvalidData)?;
    let about =
        io::read_to_string(wheel.by_name(about_name)?)?.replace(&format!("linux_{tagged}"), &format!("linux_{cpu}"));
    replace_files(path, [(about_name.clone(), about.into_bytes())].into(), &|text| text.replace(ours, theirs))?;
    let renamed = path.with_file_name(format!("{start}-linux_{cpu}.whl"));
    std::fs::rename(path, &renamed).map(|()| Some(renamed))
}

/// Ties the wheel to this release of torch, if it uses torch's C++ interface and is not yet tied. Returns whether it did.
pub fn require_torch(path: &Path, release: &Version) -> io::Result<bool> {
    let mut wheel = zip::ZipArchive::new(File::open(path)?)?;
    let names = file_names(&mut wheel)?;
    let mut read = |name: &str| -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        wheel.by_name(name)?.read_to_end(&mut bytes).map(|_| bytes)
    };
    // An extension that keeps to torch's stable interface has no symbol of this namespace.
    let mut is_bound = false;
    for name in names.iter().filter(|name| name.ends_with(".so")) {
        is_bound = is_bound || memchr::memmem::find(&read(name)?, b"\0_ZN3c10").is_some();
    }
    let Some(metadata_name) = in_dist_info(&names, "METADATA") else { return Ok(false) };
    let mut metadata = String::from_utf8(read(metadata_name)?).map_err(io::Error::other)?;
    let line = format!("Requires-Dist: torch=={release}.*\n");
    if !is_bound || metadata.contains(&line) {
        return Ok(false);
    }
    let version_line =
        metadata.find("\nVersion:").and_then(|start| Some(start + 2 + metadata[start + 1..].find('\n')?));
    metadata.insert_str(version_line.ok_or(io::ErrorKind::InvalidData)?, &line);
    replace_files(path, [(metadata_name.clone(), metadata.into_bytes())].into(), &str::to_owned)?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn fuzz_wheels() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.whl");
        let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        let wheel = |metadata: &str| {
            let mut wheel = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
            for (name, text) in [
                ("a.so", "\0_ZN3c10"),
                ("a.dist-info/METADATA", metadata),
                ("a.dist-info/RECORD", "a.dist-info/METADATA,,\n"),
            ] {
                wheel.start_file(name, options).unwrap();
                wheel.write_all(text.as_bytes()).unwrap();
            }
            wheel.finish().unwrap().into_inner()
        };
        let add = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            let is_changed = require_torch(&path, &Version(vec![2, 6])).unwrap_or(false);
            assert_eq!(fs::read(&path).unwrap() != bytes, is_changed);
            is_changed
        };
        let metadata = "Metadata-Version: 2.1\nName: a\nVersion: 1\n\nText\n";
        cubinet_fuzz::text(&[metadata], |text| add(&wheel(text)));
        cubinet_fuzz::bytes(&wheel(metadata), add);
    }
}

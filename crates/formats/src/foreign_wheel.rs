//! Changes to a wheel that another back end has written.

use crate::loading::{without_run_paths, write_patches};
use crate::wheel::record_line;
use cubinet_base::{Digest, paths};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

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
    replace_files(path, changed).map(|()| true)
}

/// Gives the files of these names other contents, and `RECORD` their digests.
pub(crate) fn replace_files(path: &Path, mut changed: BTreeMap<String, Vec<u8>>) -> io::Result<()> {
    let mut wheel = zip::ZipArchive::new(File::open(path)?)?;
    let names = (0..wheel.len()).map(|index| Ok(wheel.by_index_raw(index)?.name()?.to_string()));
    let names = names.collect::<io::Result<Vec<String>>>()?;
    let is_record = |name: &&String| name.strip_suffix(".dist-info/RECORD").is_some_and(|folder| !folder.contains('/'));
    let record_name = names.iter().find(is_record).ok_or(io::ErrorKind::InvalidData)?;
    let entry = |old: &str| {
        let place = old.rsplitn(3, ',').last().unwrap_or_default();
        let place =
            place.strip_prefix('"').and_then(|place| place.strip_suffix('"')).unwrap_or(place).replace("\"\"", "\"");
        match changed.get(&place) {
            Some(bytes) => record_line(&place, &Digest::of(bytes).0, bytes.len() as u64),
            None => format!("{old}\n"),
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
                None => writer.raw_copy_file(old)?,
            }
        }
        Ok(writer.finish().map(drop)?)
    })
}

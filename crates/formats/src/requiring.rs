//! Ties a wheel that another back end has built to the torch that it is linked with.

use crate::foreign_wheel::replace_files;
use cubinet_base::Version;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Adds the requirement, if the wheel uses torch's C++ interface and does not have it. Returns whether it did.
pub fn require_torch(path: &Path, release: &Version) -> io::Result<bool> {
    let mut wheel = zip::ZipArchive::new(File::open(path)?)?;
    let names = (0..wheel.len())
        .map(|index| Ok(wheel.by_index_raw(index)?.name()?.to_string()))
        .collect::<io::Result<Vec<String>>>()?;
    let mut read = |name: &str| -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        wheel.by_name(name)?.read_to_end(&mut bytes).map(|_| bytes)
    };
    // An extension that keeps to torch's stable interface has no symbol of this namespace.
    let mut is_bound = false;
    for name in names.iter().filter(|name| name.ends_with(".so")) {
        is_bound = is_bound || memchr::memmem::find(&read(name)?, b"\0_ZN3c10").is_some();
    }
    let Some(folder) = names.iter().find_map(|name| {
        name.strip_suffix("/METADATA").filter(|folder| folder.ends_with(".dist-info") && !folder.contains('/'))
    }) else {
        return Ok(false);
    };
    let metadata_name = format!("{folder}/METADATA");
    let mut metadata = String::from_utf8(read(&metadata_name)?).map_err(io::Error::other)?;
    let line = format!("Requires-Dist: torch=={release}.*\n");
    if !is_bound || metadata.contains(&line) {
        return Ok(false);
    }
    let version_line =
        metadata.find("\nVersion:").and_then(|start| Some(start + 2 + metadata[start + 1..].find('\n')?));
    metadata.insert_str(version_line.ok_or(io::ErrorKind::InvalidData)?, &line);
    replace_files(path, [(metadata_name, metadata.into_bytes())].into())?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::io::Write;

    #[test]
    fn fuzz_wheels() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.whl");
        let wheel = |metadata: &str| {
            let mut wheel = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
            for (name, text) in [
                ("a.so", "\0_ZN3c10"),
                ("a.dist-info/METADATA", metadata),
                ("a.dist-info/RECORD", "a.dist-info/METADATA,,\n"),
            ] {
                wheel
                    .start_file(
                        name,
                        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
                    )
                    .unwrap();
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

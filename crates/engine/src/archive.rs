//! Results as one file, which warms the cache of a container image or of a machine with no network.
//!
//! It is a tar file compressed with zstd: `format`, then each result after the blobs of its outputs.

use crate::entry::Entry;
use crate::uses;
use cubinet_base::{Digest, paths};
use cubinet_store::{BlobId, Store, seal, unseal};
use serde::Serialize;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

/// Keys hold the version, so another's results would never hit.
const FORMAT: &str = concat!("Cubinet ", env!("CARGO_PKG_VERSION"), ", results 1\n");

/// No result's description comes near this.
const MOST_RESULT_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Carried {
    pub results: usize,
    /// Of their outputs, uncompressed.
    pub bytes: u64,
}

fn append(archive: &mut tar::Builder<impl Write>, name: &str, bytes: u64, content: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes);
    header.set_mode(0o644);
    archive.append_data(&mut header, name, content)
}

/// Writes the results that commands in `folder` and below it have used. With none, it writes no file.
pub fn export(store: &Store, folder: &Path, file: &Path) -> io::Result<Carried> {
    let is_sound = |digest: &Digest| {
        store.blob_path(digest).is_some_and(|path| Digest::of_file(&path).is_ok_and(|found| found == *digest))
    };
    let whole = |(key, name): (Digest, Digest)| {
        let entry: Entry = store.record(&name)?;
        if entry.saved.outputs.iter().flatten().all(|blob| is_sound(&blob.digest)) { Some((key, entry)) } else { None }
    };
    let mut results = uses::below(store, folder).into_iter().filter_map(whole).peekable();
    let (mut carried, mut written) = (Carried::default(), HashSet::new());
    if results.peek().is_none() {
        return Ok(carried);
    }
    let write = |file: &mut File, _: &Path| {
        let mut encoder = zstd::Encoder::new(file, 9)?;
        encoder.include_checksum(true)?;
        let mut archive = tar::Builder::new(encoder);
        append(&mut archive, "format", FORMAT.len() as u64, FORMAT.as_bytes())?;
        for (key, mut entry) in results {
            for blob in entry.saved.outputs.iter().flatten().filter(|blob| written.insert(blob.digest)) {
                let content = File::open(store.blob_path(&blob.digest).ok_or(io::ErrorKind::NotFound)?)?;
                let bytes = content.metadata()?.len();
                append(&mut archive, &format!("blobs/{}", blob.digest), bytes, content)?;
                carried.bytes += bytes;
            }
            entry.forget_stamps();
            let sealed = seal(&key, &entry)?;
            append(&mut archive, &format!("results/{key}"), sealed.len() as u64, &sealed[..])?;
            carried.results += 1;
        }
        archive.into_inner()?.finish().map(drop)
    };
    // A rename would replace a link, a pipe or a device.
    if file.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        write(&mut File::create(file)?, file)?;
    } else {
        paths::replace_with(file, false, write)?;
    }
    Ok(carried)
}

/// Adds an archive's results to the cache. Those before a damaged place stay, as each is checked by itself.
pub fn import(store: &Store, file: &Path) -> io::Result<Carried> {
    let invalid = |cause: &str| io::Error::new(io::ErrorKind::InvalidData, cause);
    let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(file)?)?);
    let mut members = archive.entries()?;
    let mut format = String::new();
    let first = members.next().and_then(Result::ok).and_then(|first| first.take(200).read_to_string(&mut format).ok());
    if first.is_none() || !format.starts_with("Cubinet ") {
        return Err(invalid("it is no archive of `cubinet cache export`"));
    }
    if format != FORMAT {
        return Err(invalid(&format!("it was written by another release ({})", format.trim_end().escape_debug())));
    }
    let mut carried = Carried::default();
    for member in members {
        let member = member?;
        let (name, bytes) = (paths::text(member.path()?), member.size());
        match name.split_once('/').and_then(|(kind, name)| Some((kind, Digest::from_hex(name)?))) {
            Some(("blobs", digest)) => {
                store.receive(&BlobId { digest, bytes }, member)?;
                carried.bytes += bytes;
            }
            Some(("results", key)) => {
                let mut sealed = Vec::new();
                member.take(MOST_RESULT_BYTES).read_to_end(&mut sealed)?;
                let mut entry: Entry = unseal(&key, &sealed).ok_or_else(|| invalid("a result in it is damaged"))?;
                entry.forget_stamps();
                entry.put(store, &[key])?;
                carried.results += 1;
            }
            _ => return Err(invalid("it is damaged")),
        }
    }
    // A cut between two members shows only at the end of the compressed stream.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(carried)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Saved, entry};

    #[test]
    fn fuzz_archives() {
        let folder = tempfile::tempdir().unwrap();
        let (store, file) = (Store::open(&folder.path().join("a"), 1 << 20).unwrap(), folder.path().join("file"));
        std::fs::write(&file, "object").unwrap();
        let saved = Saved { outputs: vec![Some(store.put_file(&file).unwrap())], ..Saved::default() };
        let key = Digest::of("key");
        let name = Entry { facts: Vec::new(), saved, locale: None }.put(&store, &[key]).unwrap();
        uses::note_in(&store, Some(folder.path()), &key, &name);
        assert_eq!(export(&store, &folder.path().join("elsewhere"), &file).unwrap().results, 0);
        assert_eq!(export(&store, folder.path(), &file).unwrap().results, 1);

        let other = Store::open(&folder.path().join("b"), 1 << 20).unwrap();
        cubinet_fuzz::bytes(&std::fs::read(&file).unwrap(), |bytes| {
            std::fs::write(&file, bytes).unwrap();
            let imported = import(&other, &file).is_ok_and(|carried| carried.results == 1);
            assert!(entry::candidates(&other, &key).iter().all(|found| *found == name));
            imported
        });
    }
}

//! Unpacks conda packages, wheels, debs and archives of sources. Nothing lands outside the folder, and no link leads out of it.

use crate::lock::Source;
use cubinet_base::paths;
use itertools::Itertools;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;
use walkdir::WalkDir;

/// The name of `archive` tells conda's two formats apart.
pub fn unpack(source: Source, archive: &Path, folder: &Path) -> io::Result<()> {
    match source {
        Source::Conda => rattler_package_streaming::fs::extract(archive, folder).map(drop).map_err(io::Error::other)?,
        Source::Pypi if paths::name(archive).contains("-torch-") => crate::torch_wheel::unpack(archive, folder)?,
        Source::Pypi => zip::ZipArchive::new(BufReader::new(File::open(archive)?))?.extract(folder)?,
        Source::Debian if paths::name(archive).ends_with(".tar.gz") => {
            tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?)).unpack(folder)?
        }
        Source::Debian => unpack_deb(archive, folder)?,
    }
    remove_links_that_lead_out(folder)
}

/// The first bytes tell the format, as many addresses do not.
pub fn unpack_sources(archive: &Path, folder: &Path) -> io::Result<()> {
    let (mut file, mut start) = (BufReader::new(File::open(archive)?), [0; 4]);
    file.read_exact(&mut start).and_then(|()| file.rewind())?;
    let tar: Box<dyn Read> = match &start {
        [b'P', b'K', 3, 4] => return Ok(zip::ZipArchive::new(file)?.extract(folder)?),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        b"\xfd7zX" => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(file)),
        [b'B', b'Z', b'h', _] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd] => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => Box::new(file),
    };
    tar::Archive::new(tar).unpack(folder)
}

fn unpack_deb(archive: &Path, folder: &Path) -> io::Result<()> {
    let mut members = ar::Archive::new(BufReader::new(File::open(archive)?));
    while let Some(member) = members.next_entry().transpose()? {
        if member.header().identifier() == b"data.tar.xz" {
            let threads = std::thread::available_parallelism().map_or(1, |count| count.get().min(8)) as u32;
            let stream = liblzma::stream::MtStreamBuilder::new()
                .threads(threads)
                .memlimit_threading(1 << 30)
                .memlimit_stop(u64::MAX)
                .decoder()?;
            return tar::Archive::new(liblzma::read::XzDecoder::new_stream(member, stream)).unpack(folder);
        }
    }
    Err(io::Error::new(io::ErrorKind::InvalidData, "it holds no data.tar.xz"))
}

/// Another package's files could otherwise be written through them.
pub fn remove_links_that_lead_out(folder: &Path) -> io::Result<()> {
    let top = folder.canonicalize()?;
    for link in WalkDir::new(&top).into_iter().filter_ok(walkdir::DirEntry::path_is_symlink) {
        let link = link?.into_path();
        let target = link
            .canonicalize()
            .or_else(|_| fs::read_link(&link).map(|target| paths::tidy(&link.with_file_name("").join(target))))?;
        if !target.starts_with(&top) {
            fs::remove_file(link)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    /// Each entry's name, and where it leads if it is a link.
    fn tar_of(entries: &[(&str, Option<&Path>)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, target) in entries {
            let mut header = tar::Header::new_gnu();
            // The crate's own setter refuses such names.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(0);
            header.set_mode(0o644);
            header.set_entry_type(if target.is_some() { tar::EntryType::Symlink } else { tar::EntryType::Regular });
            target.inspect(|target| header.set_link_name(target).unwrap());
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    fn zip_of(files: &[(&str, &[u8])]) -> Vec<u8> {
        let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        for (name, bytes) in files {
            let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
            archive.start_file(*name, stored).unwrap();
            archive.write_all(bytes).unwrap();
        }
        archive.finish().unwrap().into_inner()
    }

    fn deb_of(tar: &[u8]) -> Vec<u8> {
        let (data, mut deb) = (liblzma::encode_all(tar, 0).unwrap(), ar::Builder::new(Vec::new()));
        deb.append(&ar::Header::new(b"data.tar.xz".into(), data.len() as u64), &data[..]).unwrap();
        deb.into_inner().unwrap()
    }

    #[test]
    fn no_archive_writes_outside_its_folder() {
        let top = tempfile::tempdir().unwrap();
        let (outside, folder) = (top.path().join("outside"), top.path().join("folder"));
        fs::create_dir(&outside).unwrap();
        let mut archives = vec![(Source::Pypi, "a.whl", zip_of(&[("../outside/x", b"")]))];
        for tar in [
            tar_of(&[("../outside/x", None)]),
            tar_of(&[("door", Some(&outside)), ("door/x", None)]),
            tar_of(&[("door", Some("../outside".as_ref()))]),
        ] {
            let conda = zip_of(&[("pkg-a-1-0.tar.zst", &zstd::encode_all(&tar[..], 1).unwrap())]);
            archives.extend([(Source::Debian, "a.deb", deb_of(&tar)), (Source::Conda, "a-1-0.conda", conda)]);
        }
        for (source, name, bytes) in archives {
            fs::write(top.path().join(name), bytes).unwrap();
            paths::remove(&folder).and_then(|()| fs::create_dir(&folder)).unwrap();
            let is_unpacked = unpack(source, &top.path().join(name), &folder).is_ok();
            assert_eq!(fs::read_dir(&outside).unwrap().count(), 0, "{name}");
            assert!(!is_unpacked || !folder.join("door").is_symlink(), "{name}");
        }
    }

    #[test]
    fn sources_are_unpacked_whatever_their_format_and_name() {
        let (top, tar) = (tempfile::tempdir().unwrap(), tar_of(&[("a/b", None)]));
        let read = |encoder: &mut dyn Read| {
            let mut bytes = Vec::new();
            encoder.read_to_end(&mut bytes).map(|_| bytes).unwrap()
        };
        let archives = [
            zip_of(&[("a/b", b"")]),
            read(&mut flate2::read::GzEncoder::new(&tar[..], Default::default())),
            read(&mut bzip2::read::BzEncoder::new(&tar[..], Default::default())),
            liblzma::encode_all(&tar[..], 0).unwrap(),
            zstd::encode_all(&tar[..], 1).unwrap(),
            tar.clone(),
        ];
        let (archive, folder) = (top.path().join("download"), top.path().join("folder"));
        for bytes in archives {
            fs::write(&archive, bytes).and_then(|()| paths::remove(&folder)).unwrap();
            unpack_sources(&archive, &folder).unwrap();
            assert!(folder.join("a/b").is_file());
        }
        fs::write(&archive, "<html>Not found</html>".repeat(100)).unwrap();
        assert!(unpack_sources(&archive, &folder).is_err());
    }

    #[test]
    fn fuzz_archives() {
        let top = tempfile::tempdir().unwrap();
        let deb = deb_of(&tar_of(&[("a/b", None), ("a/c", Some("b".as_ref()))]));
        for (source, sample) in [(Source::Debian, deb), (Source::Pypi, zip_of(&[("a/b", b"text")]))] {
            let (archive, folder) = (top.path().join("archive"), top.path().join("folder"));
            cubinet_fuzz::bytes(&sample, |bytes| {
                paths::remove(&folder).and_then(|()| fs::create_dir(&folder)).unwrap();
                fs::write(&archive, bytes).unwrap();
                let is_unpacked = unpack(source, &archive, &folder).is_ok();
                assert_eq!(fs::read_dir(top.path()).unwrap().count(), 2);
                is_unpacked
            });
        }
    }
}

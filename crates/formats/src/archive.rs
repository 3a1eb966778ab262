//! Tar files that hold nothing of the machine or the moment that made them.

use crate::{Content, Files};
use cubinet_base::{Diagnostic, IoContext, Result};
use jiff::Timestamp;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use tar::{EntryType, Header};

const XZ_LEVEL: u32 = 6;

/// The time that every file in a package has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(Timestamp);

impl Default for Time {
    /// The start of 2020. lintian takes the start of 1970 for a fault, and zip files cannot hold it.
    fn default() -> Self {
        Self(Timestamp::constant(1_577_836_800, 0))
    }
}

impl Time {
    /// From the value of `SOURCE_DATE_EPOCH`.
    pub fn parse(text: &str) -> Result<Self> {
        text.trim().parse::<u32>().map(|seconds| Self(Timestamp::constant(seconds.into(), 0))).map_err(|_| {
            Diagnostic::usage(format!("SOURCE_DATE_EPOCH cannot be `{text}`"))
                .help("it takes seconds since 1970, as `git log -1 --format=%ct` prints them")
        })
    }

    pub fn now() -> Self {
        Self(Timestamp::now())
    }

    pub(crate) fn seconds(self) -> u64 {
        self.0.as_second().unsigned_abs()
    }

    /// Zip's times start in 1980.
    pub(crate) fn for_zip(self) -> zip::DateTime {
        let time = jiff::tz::TimeZone::UTC.to_datetime(self.0);
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::unsigned_abs);
        zip::DateTime::from_date_and_time(time.year().unsigned_abs(), month, day, hour, minute, second)
            .unwrap_or_default()
    }

    pub(crate) fn for_version(self) -> String {
        self.0.strftime("%Y%m%d").to_string()
    }

    pub(crate) fn for_changelog(self) -> String {
        self.0.strftime("%a, %d %b %Y %H:%M:%S +0000").to_string()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Xz,
}

pub fn write_tarball(files: &Files, compression: Compression, time: Time, path: &Path) -> Result<()> {
    let write = |file: File| {
        let file = BufWriter::new(file);
        match compression {
            Compression::Gzip => tar(files, time, flate2::write::GzEncoder::new(file, Default::default()))?.finish(),
            Compression::Xz => tar(files, time, liblzma::write::XzEncoder::new(file, XZ_LEVEL))?.finish(),
        }?
        .flush()
    };
    File::create(path).and_then(write).cannot("write", path)
}

pub(crate) fn tar<W: Write>(files: &Files, time: Time, writer: W) -> io::Result<W> {
    let header = |kind: EntryType, mode: u32, size: u64| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_mtime(time.seconds());
        header.set_uid(0);
        header.set_gid(0);
        header.set_username("root").and(header.set_groupname("root")).map(|()| header)
    };
    let (mut builder, mut folders) = (tar::Builder::new(writer), HashSet::new());
    // As with dpkg's own archives, a link comes after the file that it leads to.
    let (links, plain): (Vec<_>, Vec<_>) =
        files.iter().partition(|(_, entry)| matches!(entry.content, Content::Link(_)));
    for (place, entry) in plain.into_iter().chain(links) {
        for folder in place.match_indices('/').map(|(end, _)| &place[..=end]).filter(|folder| folders.insert(*folder)) {
            builder.append_data(&mut header(EntryType::Directory, 0o755, 0)?, folder, io::empty())?;
        }
        if let Content::Link(target) = &entry.content {
            builder.append_link(&mut header(EntryType::Symlink, 0o777, 0)?, place, target)?;
        } else {
            let (size, reader) = entry.open()?;
            builder.append_data(&mut header(EntryType::Regular, entry.mode(), size)?, place, reader)?;
        }
    }
    builder.into_inner()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_told_in_each_format() {
        let time = Time::parse("1700000000").unwrap();
        assert_eq!(time.for_changelog(), "Tue, 14 Nov 2023 22:13:20 +0000");
        assert_eq!(time.for_zip().to_string(), "2023-11-14 22:13:20");
        assert_eq!(Time::parse("0").unwrap().for_zip().year(), 1980);
        assert!(["", "-1", "yesterday", "1700000000000"].iter().all(|text| Time::parse(text).is_err()));
    }

    #[test]
    fn fuzz_times() {
        cubinet_fuzz::text(&["1700000000"], |text| {
            Time::parse(text).inspect(|time| assert!(time.for_changelog().ends_with("+0000"))).is_ok()
        });
    }
}

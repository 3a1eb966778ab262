//! Writes a `.conda` package, and reads what one says of itself.

use crate::archive::tar;
use crate::libraries::{Nvidia, stem};
use crate::{Binary, Content, Entry, Files, Time};
use cubinet_base::{Diagnostic, Digest, IoContext, Result, Version, paths};
use serde_json::{Value, json};
use sha2::Sha256;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use zip::write::SimpleFileOptions;

const ZSTD_LEVEL: i32 = 10;

/// Where a package's Python files are while it is put together. Every Python's folder lies as deep, so run paths hold.
pub const SITE_PACKAGES: &str = "lib/python3/site-packages";

/// The installer writes the environment's folder in place of this.
const PREFIX_PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

pub struct Package<'a> {
    pub name: String,
    pub version: String,
    /// What sets it apart from others of its version, such as `cuda129_py312`.
    pub variant: Vec<String>,
    /// What else does, and is not spelled out in its name.
    pub detail: Option<String>,
    pub build_number: u32,
    pub cpu: &'a str,
    pub depends: Vec<String>,
    /// Set if it has Python files: its commands, as in `name = module:function`.
    pub entry_points: Option<Vec<String>>,
    pub summary: Option<&'a str>,
    pub homepage: Option<&'a str>,
    pub license: Option<&'a str>,
    pub licenses: &'a Files,
}

pub fn check_name(name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(Diagnostic::usage(format!("{name:?} cannot name a conda package"))
        .help("give `name` under [conda] lower-case ASCII letters, digits, `-`, `_` and `.`"))
}

pub fn check_dependency(text: &str) -> Result<()> {
    let (name, bounds) = text.split_at(text.find([' ', '=', '<', '>', '!', '~']).unwrap_or(text.len()));
    if check_name(name).is_ok() && bounds.chars().all(|c| c.is_ascii_alphanumeric() || " =<>!~.,|*_+".contains(c)) {
        return Ok(());
    }
    Err(Diagnostic::usage(format!("{text:?} is not a dependency of conda's")).help("write it as \"numpy >=2\""))
}

/// conda-forge's packages for the libraries that `binaries` leave to the environment. `gcc` is the compiler's major version.
pub fn library_dependencies(binaries: &[Binary], cuda: Option<&Version>, gcc: Option<u32>) -> BTreeSet<String> {
    let mut depends = BTreeSet::new();
    let at_least = gcc.map_or(String::new(), |major| format!(" >={major}"));
    for library in binaries.iter().flat_map(|binary| &binary.outside) {
        match (stem(&library.soname), Nvidia::of(&library.soname).zip(cuda)) {
            ("libstdc++", _) => depends.insert(format!("libstdcxx{at_least}")),
            ("libgcc_s", _) => depends.insert(format!("libgcc{at_least}")),
            (_, Some((family, cuda))) => {
                depends.insert(family.conda_dependency(&library.soname, library.file.as_deref(), cuda))
            }
            _ => false,
        };
    }
    let glibc = binaries.iter().filter_map(|binary| binary.host.newest("GLIBC")).max();
    depends.extend(glibc.map(|version| format!("__glibc >={}", version.release())));
    depends
}

/// A wheel's script that starts with `#!python`, made to run with the environment's Python. `None` for any other file.
fn python_script(entry: &Entry) -> io::Result<Option<Entry>> {
    let (mut reader, mut start) = (BufReader::new(entry.open()?.1), Vec::new());
    reader.by_ref().take("#!python".len() as u64).read_to_end(&mut start)?;
    if start != b"#!python" {
        return Ok(None);
    }
    reader.skip_until(b'\n')?;
    let mut text = format!("#!{PREFIX_PLACEHOLDER}/bin/python\n").into_bytes();
    reader.read_to_end(&mut text)?;
    Ok(Some(Entry { is_executable: true, ..Entry::bytes(text) }))
}

impl Package<'_> {
    fn subdir(&self) -> String {
        format!("linux-{}", self.cpu.replace("x86_", ""))
    }

    /// The digest tells apart packages for two CPUs, which lie in one folder here. It covers nothing that an edit
    /// of the project changes, so that a new package replaces the old one.
    fn build(&self) -> String {
        let digest =
            Digest::of(format!("{} {}", self.subdir(), self.detail.as_deref().unwrap_or_default())).to_string();
        [&self.variant[..], &[format!("h{}", &digest[..7]), self.build_number.to_string()]].concat().join("_")
    }

    /// The file's name, less its ending.
    pub fn stem(&self) -> String {
        format!("{}-{}-{}", self.name, self.version, self.build())
    }

    /// The installer moves `site-packages` to that of the environment's Python, and writes the commands (CEP 20).
    pub fn place(place: &str) -> String {
        place.strip_prefix(SITE_PACKAGES).map_or(place.to_owned(), |inner| format!("site-packages{inner}"))
    }

    /// `scripts` are the places of the files that hold the placeholder.
    fn info(&self, files: &Files, scripts: &[&String], time: Time) -> Result<Files> {
        let mut index = json!({
            "name": self.name, "version": self.version, "build": self.build(), "build_number": self.build_number,
            "depends": self.depends, "subdir": self.subdir(), "arch": self.cpu, "platform": "linux",
            "license": self.license.unwrap_or_default(), "timestamp": time.seconds() * 1000,
        });
        let mut info = self.licenses.clone().within("licenses")?;
        if let Some(entry_points) = &self.entry_points {
            index["noarch"] = json!("python");
            let link =
                json!({ "noarch": { "type": "python", "entry_points": entry_points }, "package_metadata_version": 1 });
            info.add("link.json", Entry::bytes(format!("{link:#}")))?;
        }
        let mut described = Vec::new();
        for (place, entry) in files.iter() {
            if let Content::Link(_) = entry.content {
                described.push(json!({ "_path": place, "path_type": "softlink", "size_in_bytes": 0 }));
                continue;
            }
            let (digest, size) = entry.copy_and_hash::<Sha256>(io::sink()).cannot("read", place.as_ref())?;
            let mut file = json!({ "_path": place, "path_type": "hardlink", "sha256": hex::encode(digest), "size_in_bytes": size });
            if scripts.contains(&place) {
                file["prefix_placeholder"] = json!(PREFIX_PLACEHOLDER);
                file["file_mode"] = json!("text");
            }
            described.push(file);
        }
        let mut about = json!({ "summary": self.summary, "home": self.homepage, "license": self.license });
        about.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let paths = json!({ "paths": described, "paths_version": 1 });
        for (name, value) in [("index.json", index), ("paths.json", paths), ("about.json", about)] {
            info.add(name, Entry::bytes(format!("{value:#}")))?;
        }
        info.add("files", Entry::bytes(files.keys().map(|place| format!("{place}\n")).collect::<String>()))?;
        info.within("info")
    }

    pub fn write(&self, files: &Files, time: Time, path: &Path) -> Result<()> {
        let (mut placed, mut scripts) = (Files::default(), Vec::new());
        for (place, entry) in files.iter() {
            if place.starts_with("bin/")
                && let Some(script) = python_script(entry).cannot("read", place.as_ref())?
            {
                scripts.push(place);
                placed.add(place, script)?;
            } else {
                placed.add(Self::place(place), entry.clone())?;
            }
        }
        let info = self.info(&placed, &scripts, time)?;
        let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        let options = stored.last_modified_time(time.for_zip());
        let write = |file: File| {
            let mut zip = zip::ZipWriter::new(BufWriter::new(file));
            zip.start_file("metadata.json", options)?;
            zip.write_all(br#"{"conda_pkg_format_version": 2}"#)?;
            for (part, files) in [("pkg", &placed), ("info", &info)] {
                zip.start_file(format!("{part}-{}.tar.zst", self.stem()), options.large_file(part == "pkg"))?;
                tar(files, time, zstd::Encoder::new(&mut zip, ZSTD_LEVEL)?)?.finish()?;
            }
            zip.finish()?.flush()
        };
        File::create(path).and_then(write).cannot("write", path)
    }
}

/// The package's entry in a channel's `repodata.json`.
pub fn record(path: &Path) -> Result<Value> {
    let read = || -> io::Result<Value> {
        let mut zip = zip::ZipArchive::new(File::open(path)?)?;
        let info = zip.by_name(&format!("info-{}.tar.zst", paths::name(path).trim_end_matches(".conda")))?;
        for entry in ::tar::Archive::new(zstd::Decoder::new(info)?).entries()? {
            let entry = entry?;
            if entry.path()? == Path::new("info/index.json") {
                let mut record: serde_json::Map<String, Value> = serde_json::from_reader(entry)?;
                record.insert("sha256".to_owned(), json!(Digest::of_file(path)?.to_string()));
                record.insert("size".to_owned(), json!(path.metadata()?.len()));
                return Ok(record.into());
            }
        }
        Err(io::Error::other("it has no info/index.json"))
    };
    read().cannot("read the conda package", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(licenses: &Files) -> Package<'_> {
        Package {
            name: "a".to_owned(),
            version: "1".to_owned(),
            variant: Vec::new(),
            detail: None,
            build_number: 0,
            cpu: "x86_64",
            depends: vec!["b >=2".to_owned()],
            entry_points: None,
            summary: None,
            homepage: None,
            license: None,
            licenses,
        }
    }

    #[test]
    fn a_package_keeps_its_name_when_its_requirements_change() {
        let none = &Files::default();
        assert_eq!(sample(none).stem(), Package { depends: Vec::new(), ..sample(none) }.stem());
        assert_ne!(sample(none).stem(), Package { cpu: "aarch64", ..sample(none) }.stem());
    }

    #[test]
    fn a_script_gets_the_environments_python() {
        let script = python_script(&Entry::bytes("#!pythonw\r\npass\n")).unwrap().unwrap();
        assert!(script.has_same_bytes(&Entry::bytes(format!("#!{PREFIX_PLACEHOLDER}/bin/python\npass\n"))));
        assert_eq!(python_script(&Entry::bytes("#!/bin/sh\n")).unwrap(), None);
    }

    #[test]
    fn fuzz_packages() {
        let (folder, licenses) = (tempfile::tempdir().unwrap(), &Files::default());
        let package = sample(licenses);
        let path = folder.path().join(format!("{}.conda", package.stem()));
        package.write(licenses, Time::default(), &path).unwrap();
        cubinet_fuzz::bytes(&std::fs::read(&path).unwrap(), |bytes| {
            std::fs::write(&path, bytes).unwrap();
            record(&path).is_ok_and(|record| record["subdir"] == "linux-64" && record["depends"][0] == "b >=2")
        });
    }
}

//! Static indexes of a folder of packages: simple indexes (PEP 503) for wheels, and a channel for conda's packages.

use crate::{Entry, Files, Metadata, conda, python_version};
use cubinet_base::{Diagnostic, Digest, IoContext, Result, paths};
use itertools::Itertools;
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// The index of the wheels whose version names neither CUDA nor torch.
const FOR_ANY: &str = "simple";

const JETSON: &str = "jetson";

/// What a wheel is built for, by the local part of its version: `cu128torch2.10`, or either half, and `jetson`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Variant {
    cuda: Option<String>,
    torch: Option<String>,
    is_for_jetson: bool,
}

impl Variant {
    fn of(version: &str) -> Self {
        let label = version.split_once('+').map_or("", |(_, label)| label);
        // Cubinet's label follows any that the project's own version has.
        let last = |word: &str, is_part: fn(char) -> bool| {
            label.rmatch_indices(word).find_map(|(start, _)| {
                let rest = &label[start + word.len()..];
                let number = rest[..rest.find(|c| !is_part(c)).unwrap_or(rest.len())].trim_end_matches('.');
                let is_number = number.starts_with(|c: char| c.is_ascii_digit());
                if is_number { Some((start, format!("{word}{number}"))) } else { None }
            })
        };
        let without_cuda = format!(".{label}").rfind(".cpu").map(|start| (start, "cpu".to_owned()));
        Self {
            cuda: last("cu", |c| c.is_ascii_digit()).max(without_cuda).map(|(_, name)| name),
            torch: last("torch", |c| c.is_ascii_digit() || c == '.').map(|(_, name)| name),
            is_for_jetson: label.split('.').any(|part| part == JETSON),
        }
    }

    fn folder(&self) -> String {
        let board = if self.is_for_jetson { Some(JETSON) } else { None };
        let parts = [self.cuda.as_deref(), self.torch.as_deref(), board];
        if *self == Self::default() { FOR_ANY.to_owned() } else { parts.iter().flatten().join("-") }
    }

    /// Whether a wheel of this variant belongs in the index of `other`. An installer cannot tell a Jetson from an Arm
    /// server, so they share only a wheel that `is_pure`.
    fn suits(&self, other: &Self, is_pure: bool) -> bool {
        (self.cuda.is_none() || self.cuda == other.cuda)
            && (self.torch.is_none() || self.torch == other.torch)
            && (self.is_for_jetson == other.is_for_jetson || is_pure && !self.is_for_jetson)
    }
}

struct IndexedWheel {
    file_name: String,
    /// In PyPI's normal form.
    project: String,
    variant: Variant,
    sha256: Digest,
    requires_python: Option<String>,
}

impl IndexedWheel {
    fn read(path: &Path) -> Result<Self> {
        let file_name = paths::name(path);
        let parts: Vec<&str> = file_name.split('-').collect();
        let is_tag = |part: &&str| part.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        if !(5..=6).contains(&parts.len())
            || Metadata::check_name(parts[0]).is_err()
            || python_version(parts[1]).is_err()
            || !parts[2..].iter().all(is_tag)
        {
            return Err(Diagnostic::usage(format!("{} is not named as a wheel is", path.display()))
                .help("give it back the name that it was built with, or move it out of the folder"));
        }
        let metadata = || -> io::Result<String> {
            let mut wheel = zip::ZipArchive::new(File::open(path)?)?;
            let names = crate::wheel_edits::file_names(&mut wheel)?;
            let name =
                crate::wheel_edits::in_dist_info(&names, "METADATA").ok_or(io::Error::other("it has no METADATA"))?;
            io::read_to_string(wheel.by_name(name)?)
        };
        let metadata = metadata().cannot("read the wheel", path)?;
        let mut fields = metadata.lines().take_while(|line| !line.is_empty());
        Ok(Self {
            project: Metadata::escaped(parts[0]).replace('_', "-"),
            variant: Variant::of(&parts[1].to_lowercase()),
            sha256: Digest::of_file(path).cannot("read", path)?,
            requires_python: fields.find_map(|line| Some(line.strip_prefix("Requires-Python:")?.trim().to_owned())),
            file_name,
        })
    }

    fn anchor(&self, base: &str) -> String {
        let address = format!("{base}{}#sha256={}", percent_encoded(&self.file_name), self.sha256);
        let python = self.requires_python.as_ref().map(|range| format!(" data-requires-python=\"{}\"", escaped(range)));
        format!("<a href=\"{}\"{}>{}</a>", escaped(&address), python.unwrap_or_default(), escaped(&self.file_name))
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// A path as it stands in an address.
pub fn percent_encoded(path: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(encode).collect()
}

fn page(title: &str, anchors: impl Iterator<Item = String>) -> Entry {
    let head = format!(
        "<meta charset=\"utf-8\"><meta name=\"pypi:repository-version\" content=\"1.0\"><title>{title}</title>"
    );
    let body: String = anchors.map(|anchor| format!("{anchor}<br>\n")).collect();
    Entry::bytes(format!("<!DOCTYPE html>\n<html>\n<head>{head}</head>\n<body>\n{body}</body>\n</html>\n"))
}

/// A folder for each pair of CUDA and torch among `wheels`. `base` is the address of the wheels' folder as a project's
/// page sees it, with its slash.
pub fn simple_indexes(wheels: &[PathBuf], base: &str) -> Result<Files> {
    let wheels = wheels.iter().map(|path| IndexedWheel::read(path)).collect::<Result<Vec<_>>>()?;
    let mut files = Files::default();
    for variant in wheels.iter().map(|wheel| &wheel.variant).collect::<BTreeSet<_>>() {
        let (folder, mut projects) = (variant.folder(), BTreeMap::<&str, Vec<&IndexedWheel>>::new());
        for wheel in wheels.iter().filter(|wheel| wheel.variant.suits(variant, wheel.file_name.ends_with("-any.whl"))) {
            projects.entry(&wheel.project).or_default().push(wheel);
        }
        for (project, own) in &projects {
            files.add(
                format!("{folder}/{project}/index.html"),
                page(project, own.iter().map(|wheel| wheel.anchor(base))),
            )?;
        }
        let anchors = projects.keys().map(|project| format!("<a href=\"{project}/\">{project}</a>"));
        files.add(format!("{folder}/index.html"), page(&folder, anchors))?;
    }
    Ok(files)
}

/// A channel with a copy of each of `packages`.
pub fn conda_channel(packages: &[PathBuf]) -> Result<Files> {
    // Installers take a folder for a channel only if it has this one.
    let mut subdirs = BTreeMap::from([("noarch".to_owned(), Map::<String, Value>::new())]);
    let mut files = Files::default();
    for path in packages {
        let (record, name) = (conda::record(path)?, paths::name(path));
        let subdir = record["subdir"].as_str().unwrap_or("noarch").to_owned();
        files.add(format!("{subdir}/{name}"), Entry::file(path)?)?;
        subdirs.entry(subdir).or_default().insert(name, record);
    }
    for (subdir, records) in subdirs {
        let repodata =
            json!({ "info": { "subdir": subdir }, "packages": {}, "packages.conda": records, "repodata_version": 1 });
        files.add(format!("{subdir}/repodata.json"), Entry::bytes(format!("{repodata:#}\n")))?;
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_local_version_tells_the_index() {
        for (version, folder) in [
            ("1.0+cu128torch2.10", "cu128-torch2.10"),
            ("2.8.3+cu12torch2.8cxx11abitrue", "cu12-torch2.8"),
            ("1.0.dev3+g1a2b.cu130torch2.9.1", "cu130-torch2.9.1"),
            ("1.0+cputorch2.10", "cpu-torch2.10"),
            ("1.0+custom.cu129", "cu129"),
            ("1.0+jetson", "jetson"),
            ("1.0+cu129torch2.10.jetson", "cu129-torch2.10-jetson"),
            ("1.0+cu12.cu130torch2.11", "cu130-torch2.11"),
            ("1.0+cu12.cputorch2.11", "cpu-torch2.11"),
        ] {
            assert_eq!(Variant::of(version).folder(), folder);
        }
        let pair = Variant::of("1+cu128torch2.10");
        assert_eq!(
            ["1", "1+cu128", "1+cu130", "1+cu128torch2.1"].map(|it| Variant::of(it).suits(&pair, false)),
            [true, true, false, false]
        );
        let (server, jetson) = (Variant::of("1"), Variant::of("1+jetson"));
        assert!(!jetson.suits(&server, false) && !server.suits(&jetson, false) && server.suits(&jetson, true));
        let copy = IndexedWheel::read("a-1-py3-none-any (1).whl".as_ref());
        assert!(copy.is_err_and(|error| error.message.contains("is not named as a wheel is")));
        cubinet_fuzz::text(&["1.0+cu128torch2.10"], |text| {
            let folder = Variant::of(text).folder();
            assert!(folder.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)));
            folder != FOR_ANY
        });
    }
}

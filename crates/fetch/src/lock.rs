//! `cubinet.lock`: what it holds, and how it is read and written.

use crate::toolkit_parts::ToolkitPart;
use cubinet_base::{Diagnostic, Digest, Place, Result, SourceFile, TargetPlatform, Version};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use toml::{Spanned, Value};

pub const LOCK_FILE: &str = "cubinet.lock";

/// Raise it only with a migration from every earlier one. Format 2 adds `target` and `source-package`; a file that
/// needs neither is written as format 1.
const FORMAT: i64 = 2;

/// It has the builds of torch that PyPI lacks.
pub const TORCH_INDEX: &str = "https://download.pytorch.org/whl/";

const REPAIR: &str = "restore it from version control, or remove it and run `cubinet lock`";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Platform {
    #[serde(rename = "x86_64-linux")]
    X86,
    #[serde(rename = "aarch64-linux")]
    Arm,
}

impl Platform {
    pub const LOCAL: Self = if cfg!(target_arch = "aarch64") { Self::Arm } else { Self::X86 };
    pub const ALL: [Self; 2] = [Self::X86, Self::Arm];

    pub fn name(self) -> String {
        format!("{}-linux", self.cpu())
    }

    pub(crate) fn cpu(self) -> &'static str {
        self.pick("x86_64", "aarch64")
    }

    pub(crate) fn pick<T>(self, x86: T, arm: T) -> T {
        if self == Self::X86 { x86 } else { arm }
    }
}

/// A file to download. Its address is the public one, whichever mirror it comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Artifact {
    pub url: String,
    pub sha256: String,
    pub size: u64,
}

#[derive(Deserialize)]
struct Unchecked {
    url: String,
    sha256: String,
    size: u64,
}

impl TryFrom<Unchecked> for Artifact {
    type Error = String;

    fn try_from(Unchecked { url, sha256, size }: Unchecked) -> Result<Self, String> {
        Self::new(url, &sha256, size)
    }
}

impl Artifact {
    pub fn new(url: String, sha256: &str, size: u64) -> Result<Self, String> {
        let checksum = Digest::from_hex(sha256).ok_or_else(|| format!("{url} has no SHA-256 checksum"))?;
        let mut public = Source::ALL.into_iter().map(Source::public_address).chain([TORCH_INDEX]);
        if !public.any(|address| url.starts_with(address)) || url.contains("/../") {
            return Err("an address is not on conda-forge, PyPI, Debian or PyTorch's index".to_owned());
        }
        Ok(Self { url, sha256: checksum.to_string(), size })
    }

    /// PyTorch's wheels count as PyPI's.
    pub fn source(&self) -> Source {
        Source::ALL.into_iter().find(|source| self.url.starts_with(source.public_address())).unwrap_or(Source::Pypi)
    }

    pub fn file_name(&self) -> &str {
        self.url.rsplit('/').next().unwrap_or_default()
    }

    /// The package's name and version.
    pub fn package(&self) -> (&str, &str) {
        let name = self.file_name();
        let split = match self.source() {
            Source::Conda => name.rsplit_once('-').and_then(|(rest, _)| rest.rsplit_once('-')),
            Source::Pypi => name.split_once('-').map(|(name, rest)| (name, rest.split('-').next().unwrap_or(rest))),
            Source::Debian => name.split_once('_').map(|(name, rest)| (name, rest.split('_').next().unwrap_or(rest))),
        };
        split.unwrap_or((name, ""))
    }
}

/// Something that a project needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Request {
    /// `cuda`, one of its parts, or what `specs` are for.
    pub name: String,
    /// For the toolkit and its parts, the release. For packages, the major version that they must suit.
    pub cuda: Option<String>,
    pub source: Option<Source>,
    #[serde(default, rename = "static")]
    pub is_static: bool,
    /// conda's, or with the source PyPI a wheel's; empty for the toolkit and its parts.
    #[serde(default)]
    pub specs: Vec<String>,
    /// Set for what a cross build links with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<TargetPlatform>,
    /// Debian's name for the sources that are wanted.
    #[serde(rename = "source-package", skip_serializing_if = "Option::is_none")]
    pub source_package: Option<String>,
}

impl Request {
    pub fn part(&self) -> Option<ToolkitPart> {
        ToolkitPart::named(&self.name)
    }
    /// The platform whose files meet it here.
    pub fn platform(&self) -> Platform {
        let of = |target: TargetPlatform| Platform::ALL.into_iter().find(|platform| platform.cpu() == target.cpu());
        self.target.and_then(of).unwrap_or(Platform::LOCAL)
    }
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, cuda, .. } = self;
        match cuda {
            Some(release) if self.specs.is_empty() && name == "cuda" => write!(f, "CUDA {release}")?,
            Some(release) if self.specs.is_empty() && self.is_static => write!(f, "static {name} for CUDA {release}")?,
            Some(release) if self.specs.is_empty() => write!(f, "{name} for CUDA {release}")?,
            _ => f.write_str(name)?,
        }
        self.target.map_or(Ok(()), |target| write!(f, " on {target}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lock {
    /// The release for each way in which a toolkit was asked for.
    pub toolkits: BTreeMap<String, Version>,
    /// The commit for each address and tag.
    pub commits: BTreeMap<(String, String), String>,
    /// No files means that conda-forge has no such package.
    pub files: BTreeMap<(Request, Platform), Vec<Artifact>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    toolkits: BTreeMap<String, Spanned<String>>,
    git: Vec<WrittenCommit>,
    install: Vec<WrittenFiles>,
}

#[derive(Deserialize)]
struct WrittenCommit {
    url: String,
    tag: String,
    commit: Spanned<String>,
}

#[derive(Deserialize)]
struct WrittenFiles {
    #[serde(flatten)]
    request: Request,
    platform: Platform,
    files: Vec<Artifact>,
}

#[derive(Deserialize)]
struct Head {
    version: Spanned<i64>,
}

impl Lock {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let file = Arc::new(SourceFile { path: path.to_owned(), text: text.trim_start_matches('\u{feff}').to_owned() });
        let (text, wrong) =
            (&file.text, |message: String, span| Diagnostic::usage(message).at(&Place { file: file.clone(), span }));
        let damaged = |cause: &str, span| wrong(format!("{LOCK_FILE} is damaged: {cause}"), span).help(REPAIR);
        let unreadable = |error: toml::de::Error| damaged(error.message(), error.span().unwrap_or_default());
        if let Some((start, _)) =
            text.match_indices("<<<<<<<").find(|(start, _)| *start == 0 || text[..*start].ends_with('\n'))
        {
            let help = format!("take one side, as with `git checkout --ours {LOCK_FILE}`, then run `cubinet lock`");
            return Err(wrong(format!("{LOCK_FILE} has merge markers"), start..start + 7).help(help));
        }
        let version = toml::from_str::<Head>(text).map_err(unreadable)?.version;
        if *version.get_ref() > FORMAT {
            let formats = format!("its format is {version}, and this one reads {FORMAT}");
            let message = format!("{LOCK_FILE} is from a newer Cubinet: {formats}");
            return Err(wrong(message, version.span()).help("update Cubinet"));
        }
        let written: Written = toml::from_str(text).map_err(unreadable)?;
        let release = |(asked, release): (String, Spanned<String>)| {
            Ok((asked, release.get_ref().parse().map_err(|_| damaged("this is no version", release.span()))?))
        };
        let commit = |git: WrittenCommit| match git.commit.get_ref() {
            commit if commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(((git.url, git.tag), commit.clone()))
            }
            _ => Err(damaged("this is no commit id", git.commit.span())),
        };
        Ok(Self {
            toolkits: written.toolkits.into_iter().map(release).collect::<Result<_>>()?,
            commits: written.git.into_iter().map(commit).collect::<Result<_>>()?,
            files: written.install.into_iter().map(|entry| ((entry.request, entry.platform), entry.files)).collect(),
        })
    }

    /// Sorted, with one file to a line, so that a diff shows what changed.
    pub fn to_text(&self) -> String {
        // JSON's strings are TOML's too, and never span lines.
        let quoted = |text: &str| serde_json::to_string(text).unwrap_or_default().replace('\x7f', "\\u007f");
        let is_first =
            self.files.keys().all(|(request, _)| request.target.is_none() && request.source_package.is_none());
        let format = if is_first { 1 } else { FORMAT };
        let mut text =
            format!("# Written by Cubinet. Commit it; `cubinet lock --update` renews it.\nversion = {format}\n");
        text += if self.toolkits.is_empty() { "" } else { "\n[toolkits]\n" };
        for (asked, release) in &self.toolkits {
            let _ = writeln!(text, "{} = \"{release}\"", quoted(asked));
        }
        for ((url, tag), commit) in &self.commits {
            let _ = write!(text, "\n[[git]]\nurl = {}\ntag = {}\ncommit = \"{commit}\"\n", quoted(url), quoted(tag));
        }
        for ((request, platform), files) in &self.files {
            let specs = Value::from(request.specs.clone()).to_string();
            let keys = [
                ("name", Some(quoted(&request.name))),
                ("cuda", request.cuda.as_deref().map(quoted)),
                ("source", request.source.map(|source| quoted(source.name()))),
                ("static", if request.is_static { Some(true.to_string()) } else { None }),
                ("specs", if request.specs.is_empty() { None } else { Some(specs) }),
                ("target", request.target.map(|target| quoted(target.name()))),
                ("source-package", request.source_package.as_deref().map(quoted)),
                ("platform", Some(quoted(&platform.name()))),
            ];
            let keys: String =
                keys.iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value.as_ref()?))).collect();
            let line = |file: &Artifact| {
                format!("  {{ url = {}, sha256 = \"{}\", size = {} }},\n", quoted(&file.url), file.sha256, file.size)
            };
            let _ = write!(text, "\n[[install]]\n{keys}files = [\n{}]\n", files.iter().map(line).collect::<String>());
        }
        text
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[serde(rename = "conda-forge")]
    Conda,
    Pypi,
    Debian,
}

impl Source {
    pub const ALL: [Self; 3] = [Self::Conda, Self::Pypi, Self::Debian];
    pub const NAMES: [&str; 3] = ["conda-forge", "pypi", "debian"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|source| source.name() == name)
    }

    pub(crate) fn public_address(self) -> &'static str {
        match self {
            Self::Conda => "https://conda.anaconda.org/conda-forge/",
            Self::Pypi => "https://files.pythonhosted.org/packages/",
            Self::Debian => "https://deb.debian.org/debian/",
        }
    }

    /// Those that may have a whole compiler of this release, the preferred first. PyPI's wheels before 13 hold no nvcc.
    pub(crate) fn for_release(release: &Version) -> &'static [Self] {
        match release.major() {
            ..12 => &[Self::Debian],
            12 => &[Self::Conda],
            _ => &[Self::Conda, Self::Pypi],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// As the first release wrote it. Every later one must read it.
    const FIRST_FORMAT: &str = include_str!("../tests/format-1.lock");

    fn parse(text: &str) -> Result<Lock> {
        Lock::parse(LOCK_FILE.as_ref(), text)
    }

    #[test]
    fn the_first_format_is_read_whole_however_it_was_saved() {
        let lock = parse(FIRST_FORMAT).unwrap();
        assert_eq!(lock.to_text(), FIRST_FORMAT);
        assert_eq!(parse(&format!("\u{feff}{}", FIRST_FORMAT.replace('\n', "\r\n"))).unwrap(), lock);
        let packages: Vec<_> = lock.files.values().flatten().map(Artifact::package).collect();
        assert_eq!(packages, [("libcub-dev", "1.17.2-2"), ("nvidia_nvvm", "13.5.79"), ("libnpp-static", "12.4.1.87")]);
    }

    #[test]
    fn the_second_format_is_read_whole() {
        let text = include_str!("../tests/format-2.lock");
        let lock = parse(text).unwrap();
        assert_eq!(lock.to_text(), text);
        let targets: Vec<_> = lock.files.keys().map(|(request, _)| request.target).collect();
        assert_eq!(targets, [Some(TargetPlatform::ArmLinux), Some(TargetPlatform::Jetson), None]);
    }

    #[test]
    fn only_public_addresses_are_taken() {
        assert!(parse(&FIRST_FORMAT.replace("deb.debian.org", "deb.example.org")).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), ..Default::default() })]

        #[test]
        fn any_text_is_written_as_text(text in "[a\"'\\\\\n\x7f#<é]{0,9}") {
            let request = Request { name: text.clone(), specs: vec![text.clone()], ..Request::default() };
            let commits = [((text.clone(), text), "0".repeat(40))].into();
            let lock = Lock { commits, files: [((request, Platform::X86), Vec::new())].into(), ..Lock::default() };
            prop_assert_eq!(parse(&lock.to_text()).unwrap(), lock);
        }

        #[test]
        fn a_cut_file_is_read_or_refused_at_a_place(end in 0..FIRST_FORMAT.len()) {
            prop_assert!(parse(&FIRST_FORMAT[..end]).err().is_none_or(|error| error.place.is_some()));
        }
    }

    #[test]
    fn fuzz_lock_files() {
        cubinet_fuzz::text(&[FIRST_FORMAT, include_str!("../tests/format-2.lock")], |text| {
            let read = parse(text).inspect_err(|error| assert!(error.place.is_some()));
            read.inspect(|lock| {
                assert!(lock.files.values().flatten().all(|file| file.file_name().starts_with(file.package().0)));
                assert_eq!(&parse(&lock.to_text()).unwrap(), lock);
            })
            .is_ok()
        });
    }
}

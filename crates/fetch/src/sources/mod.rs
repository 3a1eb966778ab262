//! The registries: what each offers, and where its files go in a tree.

pub mod conda;
pub mod debian;
pub mod pypi;

use crate::lock::{Artifact, Platform, Want};
use crate::network::Network;
use crate::{Home, ToolkitPart};
use cubinet_base::{Blame, Diagnostic, Result, TargetPlatform, Version};
use serde::{Deserialize, Serialize};

/// Where a toolkit keeps the headers and libraries for this machine.
pub const TARGET: &str = if cfg!(target_arch = "aarch64") { "targets/sbsa-linux" } else { "targets/x86_64-linux" };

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
        [
            "https://conda.anaconda.org/conda-forge/",
            "https://files.pythonhosted.org/packages/",
            "https://deb.debian.org/debian/",
        ][self as usize]
    }

    /// Those that may have a whole compiler of this release, the preferred first. PyPI's wheels before 13 hold no nvcc.
    fn for_release(release: &Version) -> &'static [Self] {
        match release.major() {
            ..12 => &[Self::Debian],
            12 => &[Self::Conda],
            _ => &[Self::Conda, Self::Pypi],
        }
    }
}

impl Network {
    /// Where this machine gets the file.
    pub fn address_of(&self, file: &Artifact) -> Result<String> {
        let path = &file.url[file.source().public_address().len()..];
        match file.source() {
            Source::Conda => Ok(format!("{}{path}", self.conda)),
            Source::Debian => Ok(format!("{}{path}", self.debian)),
            Source::Pypi => pypi::address_of(self, file),
        }
    }
}

impl Home {
    /// The newest files for `want`. If there are none, the user is to blame.
    pub(crate) fn resolve(&self, want: &Want, platform: Platform) -> Result<Vec<Artifact>> {
        self.network(&want.to_string())?;
        let cuda = want.cuda.as_deref().map(str::parse::<Version>).transpose()?;
        let mut files = match (&want.source_package, cuda.as_ref().filter(|_| want.specs.is_empty()), want.target) {
            (Some(package), ..) => vec![debian::sources(self, package)?],
            (_, Some(release), Some(target)) => self.resolve_target_cuda(want, release, target)?,
            (_, Some(release), None) => self.resolve_toolkit(want, release, platform)?,
            (_, None, target) => {
                let limits = cuda.map(|cuda| conda::limits(&cuda, target)).unwrap_or_default();
                conda::solve(self, &want.specs, &limits, platform)?
            }
        };
        files.sort();
        files.dedup();
        Ok(files)
    }

    fn resolve_toolkit(&self, want: &Want, release: &Version, platform: Platform) -> Result<Vec<Artifact>> {
        let (part, possible) = (ToolkitPart::named(&want.name), Source::for_release(release));
        let mut sources = possible.to_vec();
        match want.source {
            Some(source) if !possible.contains(&source) => {
                let error = Diagnostic::usage(format!("{} has no whole compiler of CUDA {release}", source.name()));
                return Err(error.help(format!("take it from {}, or name no source", possible[0].name())));
            }
            // A part may come from elsewhere than its toolkit, as long as it is of the same release.
            Some(source) if part.is_some() => sources.sort_by_key(|other| *other != source),
            Some(source) => sources = vec![source],
            None => {}
        }
        for source in sources {
            let found = match source {
                Source::Conda => conda::toolkit(self, release, part, want.is_static, platform),
                Source::Pypi => pypi::toolkit(self, release, part, want.is_static, platform),
                Source::Debian => debian::toolkit(self, release, part, platform),
            };
            match found {
                Err(error) if error.blame == Blame::Usage => {}
                found => return found,
            }
        }
        let error = Diagnostic::usage(format!("there is no {want} to install"));
        Err(match part {
            Some(_) => error.help(if want.is_static {
                "link it shared, or name another version of CUDA"
            } else {
                "name another version of CUDA"
            }),
            None => error.help(self.choices()?),
        })
    }

    /// The runtime or a part, for the target of a cross build. Only conda-forge has Jetson's own.
    fn resolve_target_cuda(&self, want: &Want, release: &Version, target: TargetPlatform) -> Result<Vec<Artifact>> {
        let (part, platform) = (ToolkitPart::named(&want.name), want.platform());
        let is_tegra = target.is_tegra(release.major());
        let sources: &[Source] = if release.major() < 12 { &[Source::Debian] } else { &[Source::Conda, Source::Pypi] };
        for source in sources.iter().filter(|source| !is_tegra || **source == Source::Conda) {
            let found = match source {
                Source::Conda => conda::target_cuda(self, release, want, target),
                Source::Pypi if !want.is_static => pypi::target_cuda(self, release, part, platform),
                Source::Pypi => continue,
                Source::Debian => debian::target_cuda(self, release, part, platform),
            };
            match found {
                Err(error) if error.blame == Blame::Usage => {}
                found => return found,
            }
        }
        let other_way = if want.is_static { "link it shared" } else { "name another version of CUDA" };
        Err(Diagnostic::usage(format!("there is no {want} to install")).help(format!(
            "{other_way}, or copy the target's own toolkit here and name it with `target-cuda` under [toolchain]"
        )))
    }

    /// Every release that some registry lists, oldest first.
    pub(crate) fn releases(&self) -> Result<Vec<Version>> {
        let mut releases = [vec![debian::release()], conda::releases(self)?, pypi::releases(self)?].concat();
        releases.sort();
        releases.dedup();
        Ok(releases)
    }

    pub(crate) fn choices(&self) -> Result<String> {
        Ok(format!(
            "choose among {}, or \"system\"",
            self.releases()?.iter().map(Version::to_string).collect::<Vec<_>>().join(", ")
        ))
    }
}

/// A registry's answer that it lacks something.
fn lacks(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::usage(format!("there is no {what}"))
}

//! NVIDIA's wheels on PyPI: toolkits from 13.0 on.
//!
//! The wheels accept each other in any mix, so each is taken at the version that the `cuda-toolkit` wheel names.

use super::{TARGET, conda, lacks};
use crate::lock::{Artifact, Platform};
use crate::network::Network;
use crate::{Home, Source, ToolkitPart, explain};
use cubinet_base::{Diagnostic, IoContext, Result, Version};
use regex::Regex;
use reqwest::Url;
use std::path::{Path, PathBuf};

const FIRST_MAJOR: u32 = 13;

/// Extras of `cuda-toolkit`. Some releases lack the last two.
const COMPILER: [&str; 8] = ["nvcc", "crt", "nvvm", "cudart", "cccl", "culibos", "cuobjdump", "nvdisasm"];

/// A file on a project's page of the Simple Repository API.
#[derive(Debug, PartialEq)]
struct Link {
    url: Url,
    is_yanked: bool,
}

impl Link {
    fn file_name(&self) -> &str {
        self.url.path().rsplit('/').next().unwrap_or_default()
    }

    /// Its numbers, then that of a post-release. `None` for a pre-release, or what is no wheel.
    fn version(&self) -> Option<(Version, u32)> {
        let text = self.file_name().strip_suffix(".whl")?.split('-').nth(1)?;
        let (numbers, post) = text.split_once(".post").unwrap_or((text, "0"));
        Some((numbers.parse().ok()?, post.parse().ok()?))
    }

    fn suits(&self, platform: Platform) -> bool {
        let tags = self.file_name().rsplit('-').next().unwrap_or_default();
        !self.is_yanked && (tags == "any.whl" || tags.contains("linux") && tags.contains(platform.cpu()))
    }
}

fn parse_page(address: &Url, page: &str) -> Vec<Link> {
    let Ok(anchor) = Regex::new(r#"<a\s(?:"[^"]*"|[^">])*?href="([^"]*)"(?:"[^"]*"|[^">])*>"#) else {
        return Vec::new();
    };
    let link = |found: regex::Captures| {
        Some(Link {
            url: address.join(&found[1].replace("&amp;", "&")).ok()?,
            is_yanked: found[0].contains("data-yanked"),
        })
    };
    anchor.captures_iter(page).filter_map(link).collect()
}

fn links(network: &Network, project: &str) -> Result<Vec<Link>> {
    let address = Url::parse(&format!("{}{project}/", network.pypi))
        .map_err(|error| explain("the index of PyPI is no address", &error))?;
    Ok(parse_page(&address, &String::from_utf8_lossy(&network.bytes(address.as_str())?)))
}

/// Every index has its own addresses, so the file is looked up by its name.
pub fn address_of(network: &Network, file: &Artifact) -> Result<String> {
    let link = links(network, &file.package().0.replace('_', "-"))?
        .into_iter()
        .find(|link| link.file_name() == file.file_name());
    link.map(|link| link.url.into()).ok_or_else(|| {
        Diagnostic::failure(format!("the index of PyPI lacks {}", file.file_name())).help("run `cubinet lock --update`")
    })
}

/// The wheels whose version starts with `start`, oldest first.
fn wheels(network: &Network, project: &str, start: &Version, platform: Platform) -> Result<Vec<Artifact>> {
    let mut links = links(network, project)?;
    links.retain(|link| {
        link.suits(platform) && link.version().is_some_and(|(version, _)| version.0.starts_with(&start.0))
    });
    links.sort_by_key(Link::version);
    let artifact = |link: &Link| {
        // PyPI redirects this form of address to the file.
        let url = format!(
            "{}py3/{}/{project}/{}",
            Source::Pypi.public_address(),
            project.chars().next().unwrap_or('n'),
            link.file_name()
        );
        Artifact::new(
            url,
            link.url.fragment().and_then(|fragment| fragment.strip_prefix("sha256=")).unwrap_or_default(),
            0,
        )
        .map_err(Diagnostic::failure)
    };
    links.iter().map(artifact).collect()
}

pub fn releases(home: &Home) -> Result<Vec<Version>> {
    let links = links(home.network("the list of toolkits")?, "cuda-toolkit")?;
    Ok(links
        .iter()
        .filter(|link| !link.is_yanked)
        .filter_map(|link| Some(link.version()?.0.release()))
        .filter(|release| release.major() >= FIRST_MAJOR)
        .collect())
}

/// The projects that `metadata` requires for `extras` on Linux, each with its lowest version.
fn requirements(metadata: &str, extras: &[&str]) -> std::collections::BTreeMap<String, Version> {
    let requirement = |line: &str| {
        let (spec, markers) = line.strip_prefix("Requires-Dist: ")?.split_once(';')?;
        let extra = markers.rsplit_once("extra == ")?.1.trim().trim_matches(['\'', '"']);
        let name = spec
            .split(['=', '<', '>', ' '])
            .next()
            .filter(|_| extras.contains(&extra) && (markers.contains("linux") || !markers.contains("sys_platform")))?;
        Some((name.to_owned(), Version::leading(spec.split_once("==").or(spec.split_once(">="))?.1)?))
    };
    metadata.lines().filter_map(requirement).collect()
}

pub fn toolkit(
    home: &Home,
    release: &Version,
    part: Option<ToolkitPart>,
    is_static: bool,
    platform: Platform,
) -> Result<Vec<Artifact>> {
    if is_static {
        return Err(lacks("static library in a wheel"));
    }
    let files = newest_whole(home, release, &COMPILER, part, platform)?;
    // No wheel has the stubs of the driver's libraries.
    let stub = part.map_or(Some(conda::DRIVER_STUB), |part| (part.name == "nvml").then_some("cuda-nvml-dev"));
    let stub = stub.map(|package| conda::stub(home, package, release, platform)).transpose()?;
    Ok(files.into_iter().chain(stub.flatten()).collect())
}

/// The wheels for CUDA 12 hold no compiler, but serve as a target's libraries.
pub fn target_cuda(
    home: &Home,
    release: &Version,
    part: Option<ToolkitPart>,
    platform: Platform,
) -> Result<Vec<Artifact>> {
    newest_whole(home, release, &["cudart", "culibos"], part, platform)
}

/// The wheels of `part`, or else of the extras in `base`, from the newest update that has all of both.
fn newest_whole(
    home: &Home,
    release: &Version,
    base: &[&str],
    part: Option<ToolkitPart>,
    platform: Platform,
) -> Result<Vec<Artifact>> {
    let network = home.network("the list of toolkits")?;
    // Where one of an update's wheels has been yanked, the update before it is taken.
    for listing in wheels(network, "cuda-toolkit", release, platform)?.iter().rev() {
        let path =
            home.fetch(listing, |_| ())?.join(format!("cuda_toolkit-{}.dist-info/METADATA", listing.package().1));
        let metadata = std::fs::read_to_string(&path).cannot("read", &path)?;
        let newest = |extras: &[&str]| -> Result<Option<Vec<Artifact>>> {
            requirements(&metadata, extras)
                .iter()
                .map(|(project, version)| Ok(wheels(network, project, version, platform)?.pop()))
                .collect()
        };
        let files = match (newest(base)?, part) {
            (Some(_), Some(part)) => newest(&[part.name])?,
            (files, _) => files,
        };
        if let Some(files) = files.filter(|files| !files.is_empty()) {
            return Ok(files);
        }
    }
    Err(lacks("such wheel"))
}

/// Wheels keep the toolkit in `nvidia/cu13`, or before 13 in a folder for each part.
pub fn place_of(path: &Path) -> Option<PathBuf> {
    let inner: PathBuf = path.strip_prefix("nvidia").ok()?.iter().skip(1).collect();
    match inner.iter().next()?.to_str()? {
        "bin" | "nvvm" => Some(inner),
        "include" | "lib" => Some(Path::new(TARGET).join(inner)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_gives_its_wheels() {
        let page = r#"<a data-requires-python=">=3" href="../../f/a_b-13.5.79.post1-py3-none-manylinux2014_x86_64.whl#sha256=ab">x</a>
            <a href="https://other/a_b-13.5.79-py3-none-any.whl" data-yanked="use > this">x</a><a href="a_b-13.6.0rc1-py3-none-any.whl">x</a>"#;
        let links = parse_page(&Url::parse("https://me:secret@index/simple/a-b/").unwrap(), page);
        assert_eq!(
            links[0].url.as_str(),
            "https://me:secret@index/f/a_b-13.5.79.post1-py3-none-manylinux2014_x86_64.whl#sha256=ab"
        );
        assert_eq!(
            links.iter().map(|link| link.version().map(|version| version.1)).collect::<Vec<_>>(),
            [Some(1), Some(0), None]
        );
        assert!(links[0].suits(Platform::X86) && !links[0].suits(Platform::Arm) && !links[1].suits(Platform::X86));
    }

    #[test]
    fn a_loose_requirement_is_taken_at_its_own_release() {
        let metadata = "Requires-Dist: a==13.0.88.*; (sys_platform == 'linux') and extra == 'nvcc'\n\
            Requires-Dist: b<14,>=13.0.88; extra == 'nvcc'\nRequires-Dist: c==1.*; extra == 'npp'\nRequires-Dist: d==1.*; sys_platform == 'win32' and extra == 'nvcc'";
        let version = Version(vec![13, 0, 88]);
        assert_eq!(
            requirements(metadata, &["nvcc"]),
            [("a".to_owned(), version.clone()), ("b".to_owned(), version)].into()
        );
    }

    #[test]
    fn fuzz_pages_and_requirements() {
        let address = Url::parse("https://index/simple/a-b/").unwrap();
        let page =
            r#"<a data-requires-python=">=3" href="../f/a_b-13.5.79.post1-py3-none-linux_x86_64.whl#sha256=ab">x</a>"#;
        cubinet_fuzz::text(&[page], |page| {
            let links = parse_page(&address, page);
            assert!(links.len() <= page.matches("href").count());
            links.iter().any(|link| link.suits(Platform::X86) && link.version().is_some())
        });
        cubinet_fuzz::text(
            &["Requires-Dist: a<14,>=13.0.88; (sys_platform == 'linux') and extra == 'nvcc'\n"],
            |text| requirements(text, &["nvcc"]).keys().inspect(|name| assert!(text.contains(*name))).count() > 0,
        );
    }
}

//! NVIDIA's wheels on PyPI: toolkits from 13.0 on.
//!
//! The wheels accept each other in any mix, so each is taken at the version that the `cuda-toolkit` wheel names.

use super::{Search, conda, lacks};
use crate::classic_layout::TARGET;
use crate::lock::{Artifact, Platform, Request, Source};
use crate::network::Network;
use crate::simple_index::{Link, links};
use crate::toolkit_parts::ToolkitPart;
use cubinet_base::{Diagnostic, IoContext, Result, Version};
use pep440_rs::Operator::{Equal, EqualStar, GreaterThanEqual};
use pep440_rs::VersionSpecifiers;
use pep508_rs::{ExtraName, MarkerTree};
use std::path::{Path, PathBuf};

const FIRST_MAJOR: u32 = 13;

/// Extras of `cuda-toolkit`. Some releases lack the last two.
const COMPILER: [&str; 8] = ["nvcc", "crt", "nvvm", "cudart", "cccl", "culibos", "cuobjdump", "nvdisasm"];

/// The wheels whose version starts with `start`, oldest first.
fn wheels(network: &Network, project: &str, start: &Version, platform: Platform) -> Result<Vec<Artifact>> {
    let mut links = links(network, project)?;
    links.retain(|link| link.suits(platform) && link.numbers().is_some_and(|numbers| numbers.0.starts_with(&start.0)));
    links.sort_by_key(Link::version);
    let artifact = |link: &Link| {
        // PyPI redirects this form of address to the file.
        let (server, letter) = (Source::Pypi.public_address(), project.chars().next().unwrap_or('n'));
        let url = format!("{server}py3/{letter}/{project}/{}", link.file_name());
        let checksum = link.url.fragment().and_then(|fragment| fragment.strip_prefix("sha256="));
        Artifact::new(url, checksum.unwrap_or_default(), 0).map_err(Diagnostic::failure)
    };
    links.iter().map(artifact).collect()
}

pub fn releases(search: Search) -> Result<Vec<Version>> {
    let links = links(search.downloader.network("the list of toolkits")?, "cuda-toolkit")?;
    let releases = links.iter().filter(|link| !link.is_yanked).filter_map(|link| Some(link.numbers()?.release()));
    Ok(releases.filter(|release| release.major() >= FIRST_MAJOR).collect())
}

pub fn toolkit(search: Search, release: &Version, request: &Request) -> Result<Vec<Artifact>> {
    let part = request.part();
    if request.is_static {
        return Err(lacks("static library in a wheel"));
    }
    // The wheels for CUDA 12 hold no compiler, but serve as a target's libraries.
    if request.target.is_some() {
        return newest_whole(search, release, &["cudart", "culibos"], part);
    }
    let mut files = newest_whole(search, release, &COMPILER, part)?;
    // No wheel has the stubs of the driver's libraries.
    let stub = match part {
        None => conda::DRIVER_STUB,
        Some(part) if part.name == "nvml" => "cuda-nvml-dev",
        Some(_) => return Ok(files),
    };
    files.extend(conda::stub(search, stub, release)?);
    Ok(files)
}

/// The wheels of `part`, or else of the extras in `base`, from the newest update that has all of both.
fn newest_whole(search: Search, release: &Version, base: &[&str], part: Option<ToolkitPart>) -> Result<Vec<Artifact>> {
    let network = search.downloader.network("the list of toolkits")?;
    // Where one of an update's wheels has been yanked, the update before it is taken.
    for listing in wheels(network, "cuda-toolkit", release, search.platform)?.iter().rev() {
        let unpacked = search.downloader.fetch(listing, |_| ())?;
        let path = unpacked.join(format!("cuda_toolkit-{}.dist-info/METADATA", listing.package().1));
        let metadata = std::fs::read_to_string(&path).cannot("read", &path)?;
        let wheel = |(project, version): (String, _)| Ok(wheels(network, &project, &version, search.platform)?.pop());
        let newest = |extras: &[&str]| -> Result<Option<Vec<Artifact>>> {
            requirements(&metadata, extras).into_iter().map(wheel).collect()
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

/// The projects that `metadata` requires for `extras` on Linux, each with its lowest version.
fn requirements(metadata: &str, extras: &[&str]) -> std::collections::BTreeMap<String, Version> {
    let extras: Vec<ExtraName> = extras.iter().filter_map(|extra| extra.parse().ok()).collect();
    let requirement = |line: &str| {
        let (spec, marker) = line.strip_prefix("Requires-Dist: ")?.split_once(';')?;
        let (name, bounds) = spec.split_at(spec.find(['=', '<', '>', ' '])?);
        let on_linux: MarkerTree = format!("sys_platform == 'linux' and ({marker})").parse().ok()?;
        if !on_linux.evaluate_extras(&extras) || on_linux.evaluate_extras(&[]) {
            return None;
        }
        let bounds: VersionSpecifiers = bounds.trim_matches([' ', '(', ')']).parse().ok()?;
        let lowest = bounds.iter().find(|bound| matches!(bound.operator(), Equal | EqualStar | GreaterThanEqual))?;
        Some((name.to_owned(), Version::leading(&lowest.version().to_string())?))
    };
    // The parser of markers panics on some errors beside letters past ASCII.
    metadata.lines().filter(|line| line.is_ascii()).filter_map(requirement).collect()
}

/// Wheels keep the toolkit in `nvidia/cu13`, or before 13 in a folder for each part. Other packages stay as they are.
pub fn place_of(path: &Path) -> Option<PathBuf> {
    let Ok(inner) = path.strip_prefix("nvidia") else {
        return if path.to_str()?.starts_with("nvidia_") { None } else { Some(path.to_owned()) };
    };
    let inner: PathBuf = inner.iter().skip(1).collect();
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
    fn a_loose_requirement_is_taken_at_its_own_release() {
        let metadata = "Requires-Dist: a==13.0.88.*; (sys_platform == 'linux') and extra == 'nvcc'\n\
            Requires-Dist: b (<14,>=13.0.88) ; extra == 'nvcc'\nRequires-Dist: c==1.*; extra == 'npp'\nRequires-Dist: d==1.*; sys_platform == 'win32' and extra == 'nvcc'";
        let version = Version(vec![13, 0, 88]);
        assert_eq!(
            requirements(metadata, &["nvcc"]),
            [("a".to_owned(), version.clone()), ("b".to_owned(), version)].into()
        );
    }

    #[test]
    fn fuzz_requirements() {
        cubinet_fuzz::text(
            &["Requires-Dist: a<14,>=13.0.88; (sys_platform == 'linux') and extra == 'nvcc'\n"],
            |text| requirements(text, &["nvcc"]).keys().inspect(|name| assert!(text.contains(*name))).count() > 0,
        );
    }
}

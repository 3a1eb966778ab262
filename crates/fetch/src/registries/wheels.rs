//! The wheels of Python packages that a build needs: from PyPI, and from PyTorch's index the builds of torch that PyPI lacks.

use super::Search;
use crate::lock::{Artifact, Request, Source, TORCH_INDEX};
use crate::simple_index::{Link, links_at};
use cubinet_base::{Diagnostic, Result};
use itertools::Itertools;
use pep440_rs::VersionSpecifiers;

/// The wheels of the newest release that meets the request, one for each Python. Empty if there is none.
/// With a major version of CUDA, they are PyTorch's for the newest such toolkit.
pub fn newest(search: Search, request: &Request) -> Result<Vec<Artifact>> {
    let spec = request.specs.first().map_or("", String::as_str);
    let (project, bounds) = spec.split_once(' ').unwrap_or((spec, ""));
    let bounds: VersionSpecifiers =
        bounds.parse().map_err(|_| Diagnostic::usage(format!("`{spec}` names no release of a package")))?;
    let network = search.downloader.network(project)?;
    let index = if request.cuda.is_some() { &network.torch } else { &network.pypi };
    let mut links = links_at(network, index, project)?;
    links.retain(|link| link.suits(search.platform));
    let chosen = choose(links, &bounds, request.cuda.as_deref());
    let artifact = |link: &Link| {
        let (name, letter) = (link.file_name(), project.chars().next().unwrap_or_default());
        let url = match label(link) {
            Some(label) if request.cuda.is_some() => format!("{TORCH_INDEX}{label}/{}", name.replace('+', "%2B")),
            // PyPI redirects this form of address to the file.
            _ => format!("{}{}/{letter}/{project}/{name}", Source::Pypi.public_address(), tags(&name).0),
        };
        let checksum = link.url.fragment().and_then(|fragment| fragment.strip_prefix("sha256="));
        Artifact::new(url, checksum.unwrap_or_default(), 0).map_err(Diagnostic::failure)
    };
    chosen.iter().map(artifact).collect()
}

/// The Python and the ABI in a wheel's name, such as `cp314` and `cp314t`.
pub fn tags(file_name: &str) -> (&str, &str) {
    let mut parts = file_name.rsplit('-').skip(1);
    let abi = parts.next().unwrap_or_default();
    (parts.next().unwrap_or_default(), abi)
}

/// The local part of its version, such as `cu130`.
fn label(link: &Link) -> Option<String> {
    Some(link.version()?.to_string().split_once('+')?.1.to_owned())
}

fn choose(mut links: Vec<Link>, bounds: &VersionSpecifiers, cuda: Option<&str>) -> Vec<Link> {
    let is_for_toolkit = |link: &Link| {
        let Some(major) = cuda else { return true };
        let label = label(link).unwrap_or_default();
        label.strip_prefix(&format!("cu{major}")).is_some_and(|minor| minor.len() == 1)
    };
    links.retain(|link| link.version().is_some_and(|it| bounds.contains(&it.without_local())) && is_for_toolkit(link));
    let newest = links.iter().filter_map(Link::version).max();
    links.retain(|link| link.version() == newest);
    // A wheel that was built again has a number after its version, and replaces the first.
    let build = |link: &Link| link.file_name().split('-').nth(2).and_then(|part| part.parse::<u32>().ok());
    links.sort_by_key(|link| std::cmp::Reverse(build(link)));
    links.into_iter().unique_by(|link| tags(&link.file_name()).1.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_build_for_the_toolkit_is_chosen() {
        let chosen = |names: &str, bounds: &str, cuda| {
            let link = |name: &str| {
                let url = format!("https://index/torch-{name}-manylinux_2_28_x86_64.whl").parse().unwrap();
                Link { url, is_yanked: false }
            };
            let chosen = choose(names.split(' ').map(link).collect(), &bounds.parse().unwrap(), cuda);
            chosen.iter().map(|link| link.file_name().replace("-manylinux_2_28_x86_64.whl", "")).join(" ")
        };
        let on_pypi =
            "2.1.0-cp311-cp311 2.10.0-cp312-cp312 2.10.0-3-cp312-cp312 2.10.0-cp314-cp314t 2.11.0-cp312-cp312";
        assert_eq!(chosen(on_pypi, "==2.10.*", None), "torch-2.10.0-3-cp312-cp312 torch-2.10.0-cp314-cp314t");
        assert_eq!(chosen(on_pypi, "==2.1.*", None), "torch-2.1.0-cp311-cp311");
        assert_eq!(chosen(on_pypi, "==2.12.*", None), "");
        let own =
            "2.10.0%2Bcpu-cp312-cp312 2.10.0%2Bcu126-cp312-cp312 2.10.0%2Bcu128-cp312-cp312 2.10.0%2Bcu130-cp312-cp312";
        assert_eq!(chosen(own, "==2.10.*", Some("12")), "torch-2.10.0+cu128-cp312-cp312");
        assert_eq!(chosen(own, "==2.10.*", Some("11")), "");
    }
}

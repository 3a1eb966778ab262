//! Reads the pages of a Python package index.

use crate::errors::explain;
use crate::lock::{Artifact, Platform, TORCH_INDEX};
use crate::network::Network;
use cubinet_base::{Diagnostic, Result, Version};
use regex::Regex;
use reqwest::Url;

/// A file on a project's page of the Simple Repository API.
#[derive(Debug, PartialEq)]
pub struct Link {
    pub url: Url,
    pub is_yanked: bool,
}

impl Link {
    pub fn file_name(&self) -> String {
        self.url.path().rsplit('/').next().unwrap_or_default().replace("%2B", "+")
    }

    /// `None` for a pre-release, or what is no wheel.
    pub fn version(&self) -> Option<pep440_rs::Version> {
        let version: pep440_rs::Version = self.file_name().strip_suffix(".whl")?.split('-').nth(1)?.parse().ok()?;
        if version.any_prerelease() { None } else { Some(version) }
    }

    /// The numbers that its version starts with.
    pub fn numbers(&self) -> Option<Version> {
        Version::leading(&self.version()?.to_string())
    }

    pub fn suits(&self, platform: Platform) -> bool {
        let name = self.file_name();
        let tags = name.rsplit('-').next().unwrap_or_default();
        let is_for_glibc = tags.contains("linux") && !tags.starts_with("musl");
        !self.is_yanked && (tags == "any.whl" || is_for_glibc && tags.contains(platform.cpu()))
    }
}

fn parse_page(address: &Url, page: &str) -> Vec<Link> {
    let Ok(anchor) = Regex::new(r#"<a\s(?:"[^"]*"|[^">])*?href="([^"]*)"(?:"[^"]*"|[^">])*>"#) else {
        return Vec::new();
    };
    let link = |found: regex::Captures| {
        let url = address.join(&found[1].replace("&amp;", "&")).ok()?;
        Some(Link { url, is_yanked: found[0].contains("data-yanked") })
    };
    anchor.captures_iter(page).filter_map(link).collect()
}

pub fn links(network: &Network, project: &str) -> Result<Vec<Link>> {
    links_at(network, &network.pypi, project)
}

pub fn links_at(network: &Network, index: &str, project: &str) -> Result<Vec<Link>> {
    let address = Url::parse(&format!("{index}{project}/"))
        .map_err(|error| explain("the index of Python's packages is no address", &error))?;
    Ok(parse_page(&address, &String::from_utf8_lossy(&network.bytes(address.as_str())?)))
}

/// Every index has its own addresses, so the file is looked up by its name.
pub fn address_of(network: &Network, file: &Artifact) -> Result<String> {
    let (owner, index) =
        if file.url.starts_with(TORCH_INDEX) { ("PyTorch", &network.torch) } else { ("PyPI", &network.pypi) };
    let (links, name) =
        (links_at(network, index, &file.package().0.replace('_', "-"))?, file.file_name().replace("%2B", "+"));
    links.into_iter().find(|link| link.file_name() == name).map(|link| link.url.into()).ok_or_else(|| {
        Diagnostic::failure(format!("the index of {owner} lacks {name}")).help("run `cubinet lock --update`")
    })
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
        let versions: Vec<_> = links.iter().map(Link::version).collect();
        assert_eq!(versions, ["13.5.79.post1".parse().ok(), "13.5.79".parse().ok(), None]);
        assert!(links[0].suits(Platform::X86) && !links[0].suits(Platform::Arm) && !links[1].suits(Platform::X86));
    }

    #[test]
    fn fuzz_pages() {
        let address = Url::parse("https://index/simple/a-b/").unwrap();
        let page =
            r#"<a data-requires-python=">=3" href="../f/a_b-13.5.79.post1-py3-none-linux_x86_64.whl#sha256=ab">x</a>"#;
        cubinet_fuzz::text(&[page], |page| {
            let links = parse_page(&address, page);
            assert!(links.len() <= page.matches("href").count());
            links.iter().any(|link| link.suits(Platform::X86) && link.version().is_some())
        });
    }
}

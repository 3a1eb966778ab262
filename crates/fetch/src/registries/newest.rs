//! Asks the registries, in order of preference, for the newest files that meet a request.

use super::{Search, conda, debian, pypi, wheels};
use crate::downloader::Downloader;
use crate::lock::{Artifact, Platform, Request, Source};
use cubinet_base::{Blame, Diagnostic, Result, Version};
use itertools::{Itertools, chain};

/// The newest files for `request`. If there are none, the user is to blame.
pub fn files(downloader: &Downloader, request: &Request, platform: Platform) -> Result<Vec<Artifact>> {
    downloader.network(&request.to_string())?;
    let cuda = request.cuda.as_deref().map(str::parse::<Version>).transpose()?;
    let search = Search { downloader, platform };
    let files = match (&request.source_package, &cuda, request.target) {
        (Some(package), ..) => vec![debian::sources(search, package)?],
        (_, Some(release), _) if request.specs.is_empty() => toolkit(search, release, request)?,
        _ if request.source == Some(Source::Pypi) => wheels::newest(search, request)?,
        (_, cuda, target) => {
            let limits = cuda.as_ref().map(|cuda| conda::limits(cuda, target)).unwrap_or_default();
            conda::solve(search, &request.specs, &limits, cuda.as_ref())?
        }
    };
    Ok(files.into_iter().sorted().dedup().collect())
}

/// The toolkit or one of its parts. For the target of a cross build, the runtime stands for the toolkit.
fn toolkit(search: Search, release: &Version, request: &Request) -> Result<Vec<Artifact>> {
    for source in sources(request, release)? {
        let found = match source {
            Source::Conda => conda::toolkit(search, release, request),
            Source::Pypi => pypi::toolkit(search, release, request),
            Source::Debian => debian::toolkit(search, release, request),
        };
        // If a registry only lacks the files, the next is asked.
        if !found.as_ref().is_err_and(|error| error.blame == Blame::Usage) {
            return found;
        }
    }
    let other_way = if request.is_static { "link it shared" } else { "name another version of CUDA" };
    let help = match request.part() {
        _ if request.target.is_some() => format!(
            "{other_way}, or copy the target's own toolkit here and name it with `target-cuda` under [toolchain]"
        ),
        Some(_) if request.is_static => "link it shared, or name another version of CUDA".to_owned(),
        Some(_) => other_way.to_owned(),
        None => choices(search.downloader)?,
    };
    Err(Diagnostic::usage(format!("there is no {request} to install")).help(help))
}

/// The registries to ask, in order.
fn sources(request: &Request, release: &Version) -> Result<Vec<Source>> {
    if let Some(target) = request.target {
        let mut sources = if release.major() < 12 { vec![Source::Debian] } else { vec![Source::Conda, Source::Pypi] };
        // Only conda-forge has Jetson's own.
        sources.retain(|source| *source == Source::Conda || !target.is_tegra(release.major()));
        return Ok(sources);
    }
    let mut sources = Source::for_release(release).to_vec();
    match request.source {
        Some(source) if !sources.contains(&source) => {
            let error = Diagnostic::usage(format!("{} has no whole compiler of CUDA {release}", source.name()));
            return Err(error.help(format!("take it from {}, or name no source", sources[0].name())));
        }
        // A part may come from elsewhere than its toolkit, as long as it is of the same release.
        Some(source) if request.part().is_some() => sources.sort_by_key(|other| *other != source),
        Some(source) => sources = vec![source],
        None => {}
    }
    Ok(sources)
}

/// Every release that some registry lists, oldest first.
pub fn releases(downloader: &Downloader) -> Result<Vec<Version>> {
    let search = Search { downloader, platform: Platform::LOCAL };
    Ok(chain!([debian::release()], conda::releases(search)?, pypi::releases(search)?).sorted().dedup().collect())
}

pub fn choices(downloader: &Downloader) -> Result<String> {
    Ok(format!("choose among {}, or \"system\"", releases(downloader)?.iter().join(", ")))
}

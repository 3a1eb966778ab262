//! Python packages that a build takes from their wheels, with no installer and no environment.

use crate::lock::{Artifact, Request, Source};
use crate::registries::wheels::tags;
use crate::resolver::Resolver;
use crate::trees;
use cubinet_base::installed::PACKAGES;
use cubinet_base::{Diagnostic, Result, TargetPlatform};
use std::path::PathBuf;

/// The wheels of one release, for each Python.
#[derive(Clone, Debug)]
pub struct Release {
    project: String,
    /// At least one.
    files: Vec<Artifact>,
}

impl Release {
    /// As an installer knows it.
    pub fn version(&self) -> String {
        self.files[0].package().1.replace("%2B", "+")
    }

    /// Whether it has a wheel for the Python with this tag of its ABI, such as `cp312`.
    pub fn has_python(&self, abi: &str) -> bool {
        self.files.iter().any(|file| [abi, "none", "abi3"].contains(&tags(file.file_name()).1))
    }
}

/// The wheels of one home.
pub struct Wheels<'a> {
    pub(crate) resolver: Resolver<'a>,
}

fn request(project: &str, bounds: &str, platform: TargetPlatform) -> Request {
    Request {
        name: project.to_owned(),
        source: Some(Source::Pypi),
        specs: vec![format!("{project} {bounds}").trim_end().to_owned()],
        target: if platform.is_cross() { Some(platform) } else { None },
        ..Request::default()
    }
}

impl Wheels<'_> {
    fn release(&self, request: Request) -> Result<Option<Release>> {
        let files = self.resolver.files(&request)?;
        Ok(if files.is_empty() { None } else { Some(Release { project: request.name, files }) })
    }

    /// The newest release on PyPI within `bounds`, which are as in a requirement.
    pub fn on_pypi(&self, project: &str, bounds: &str, platform: TargetPlatform) -> Result<Option<Release>> {
        self.release(request(project, bounds, platform))
    }

    /// The same from PyTorch's index, for a major version of CUDA.
    pub fn torch_for(&self, bounds: &str, cuda: u32, platform: TargetPlatform) -> Result<Option<Release>> {
        let request = Request { cuda: Some(cuda.to_string()), ..request("torch", bounds, platform) };
        if self.resolver.downloader.mirrors.is_torch_off() && self.resolver.known_files(&request).is_none() {
            return Ok(None);
        }
        self.release(request)
    }

    /// The folder that holds the release's packages, as `site-packages` would. Any one wheel stands for all.
    pub fn install(&self, release: &Release) -> Result<PathBuf> {
        let name = format!("{} {}", release.project, release.version());
        trees::install(self.resolver.downloader, PACKAGES, &name, &name, &release.files[..1], |_, _| Ok(()))
    }

    /// [`Self::on_pypi`], then [`Self::install`].
    pub fn install_newest(&self, project: &str, bounds: &str, platform: TargetPlatform) -> Result<PathBuf> {
        let release = self.on_pypi(project, bounds, platform)?.ok_or_else(|| {
            Diagnostic::usage(format!("PyPI has no wheel of {project}{bounds} for {platform}"))
                .help("name another version; if it has one now, run `cubinet lock --update`")
        })?;
        self.install(&release)
    }

    /// For what this machine has of its own: `cubinet lock` locks it for machines that do not.
    pub fn lock_fallback(&self, project: &str, bounds: &str) -> Result<()> {
        if self.resolver.pins.is_thorough() {
            self.on_pypi(project, bounds, TargetPlatform::LOCAL)?;
        }
        Ok(())
    }
}

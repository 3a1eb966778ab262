//! Makes a package of sources that are no Cubinet project: headers, a prebuilt library or a CMake project.

use crate::packages::{CmakeBuild, Contents, Finder, Package, Search, Sources};
use crate::{PackageId, Use, Workspace};
use cubinet_base::arch::{self, Code};
use cubinet_base::{Result, folders_in, paths};
use cubinet_fetch::ToolkitPart;
use cubinet_manifest::{Dependency, FILE_NAME, Facts, Linkage, Manifest};
use cubinet_toolchain::archs::ArchChoice;

/// The C++ standard of a project that names none.
pub const DEFAULT_STANDARD: u32 = 17;

/// A dependency, with the project that has it.
pub struct SourcePackage<'a> {
    pub dependency: &'a Dependency,
    pub sources: Sources,
    /// What its own `uses` stand for.
    pub uses: &'a [Use],
    pub manifest: &'a Manifest,
    pub facts: &'a Facts,
}

impl SourcePackage<'_> {
    /// For all that need no build. `None` if it is optional, and not there.
    pub fn as_it_is(&self, finder: &mut Finder) -> Result<Option<PackageId>> {
        let (dependency, folder) = (self.dependency, &self.sources.folder);
        let found = match self.sources.contents(dependency) {
            Contents::Headers(names) => {
                if let Some(missing) = dependency.include.iter().find(|name| !folder.join(&name.value).is_dir()) {
                    let error =
                        missing.error(format!("there is no folder `{}` in {}", missing.value, folder.display()));
                    return Err(error.help("name folders among the dependency's own sources, or \".\" for their top"));
                }
                let include = names.iter().map(|name| paths::text(paths::tidy(&folder.join(name)))).collect();
                Some(Package { prefix: Some(folder.clone()), include, ..Package::default() })
            }
            Contents::Prebuilt => finder.prebuilt(dependency, folder)?,
            _ => None,
        };
        match found {
            Some(package) => finder.accept(dependency, package).map(Some),
            None if dependency.optional => {
                let text = format!("{}: there is no project in {}", dependency.name.value, folder.display());
                finder.search.session.observer.note("Without", &text);
                Ok(None)
            }
            None => {
                let cause = format!("there is no {FILE_NAME}, CMakeLists.txt or header in {}", folder.display());
                let start = if dependency.is_fetched() { "the top of the sources" } else { "this manifest's folder" };
                let help = format!("`path` names the folder of a project or a library, from {start}");
                Err(dependency.path.as_ref().unwrap_or(&dependency.name).error(cause).help(help))
            }
        }
    }

    /// Builds it with CMake, unless that has been done. `None` if it has not, and `may_wait` is set.
    pub fn built(
        &self,
        finder: &mut Finder,
        workspace: &Workspace,
        codes: Vec<Code>,
        may_wait: bool,
    ) -> Result<Option<PackageId>> {
        let Search { session, host, cuda } = finder.search;
        if host.is_msvc() {
            return finder.dependency(self.dependency);
        }
        let parts = self.uses.iter().filter_map(|used| match used {
            Use::Cuda(library, kind) => Some((ToolkitPart::named(library.part)?, *kind == Some(Linkage::Static))),
            _ => None,
        });
        let cuda = cuda.map(|cuda| cuda.clone().with_parts(session, &Vec::from_iter(parts))).transpose()?;
        let packages = self.uses.iter().filter_map(Use::package);
        let prefixes = packages.filter_map(|package| finder.packages[package].prefix.clone());
        let env = &workspace.env_flags;
        let build = CmakeBuild {
            search: Search { session, host, cuda: cuda.as_ref() },
            dependency: self.dependency,
            sources: &self.sources,
            identity: self.sources.identity(session)?,
            codes,
            std: self.manifest.shared_settings(self.facts)?.flags.std.map_or(DEFAULT_STANDARD, |std| std.value),
            prefixes: prefixes.chain(folders_in("CMAKE_PREFIX_PATH")).collect(),
            flags: vec![
                ("CFLAGS", [&workspace.flags_in_cc[..], &env.preprocessor, &env.c].concat()),
                ("CXXFLAGS", [&workspace.flags_in_cxx[..], &env.preprocessor, &env.cxx].concat()),
                ("CUDAFLAGS", env.cuda.clone()),
                ("LDFLAGS", host.runtime_flags().chain(env.link.iter().cloned()).collect()),
            ],
        };
        // `lock` builds nothing, and chooses the tools with which another machine will.
        if session.home.pins.is_thorough() {
            ["cmake", "ninja"].iter().try_for_each(|tool| session.home.packages().tool(tool, tool).map(drop))?;
        }
        let package = match build.finished() {
            Some(package) => package,
            None if may_wait => return Ok(None),
            None if session.home.pins.is_thorough() => return Ok(Some(finder.packages.push(Package::default()))),
            None => build.run()?,
        };
        finder.accept(self.dependency, package).map(Some)
    }
}

/// Every architecture that a target of these manifests is built for.
pub fn all_codes(choice: &ArchChoice, manifests: &[(&Manifest, Facts)]) -> Result<Vec<Code>> {
    let mut codes = Vec::new();
    for (manifest, facts) in manifests {
        for target in manifest.targets(facts)?.0 {
            let settings = &target.settings;
            if !settings.arch.is_empty() || settings.sources.iter().any(|source| source.value.ends_with(".cu")) {
                codes.extend(choice.codes(&settings.arch)?);
            }
        }
    }
    if codes.is_empty() { choice.codes(&[]) } else { Ok(arch::merge(codes)) }
}

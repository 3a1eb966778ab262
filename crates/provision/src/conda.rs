//! Solves, downloads and unpacks conda packages.

use crate::{Home, Progress};
use cubinet_base::{Diagnostic, Result, Version, lock};
use rattler::install::{Installer, Reporter, Transaction};
use rattler::package_cache::PackageCache;
use rattler_conda_types::{
    Channel, ChannelConfig, GenericVirtualPackage, MatchSpec, ParseStrictness, PrefixRecord, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::{Gateway, RepoDataQueryOutput};
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// Packages are chosen to run on any system at least this recent, and so alike on all of them.
const ASSUMED_SYSTEM: [(&str, &str); 3] = [("__unix", "0"), ("__linux", "4.18"), ("__glibc", "2.28")];

pub const SUBDIR: Subdir = if cfg!(target_arch = "aarch64") { Subdir::LinuxAarch64 } else { Subdir::Linux64 };

/// An error with its causes, which say more than it does.
fn explain(what: &str, error: &(dyn Error + 'static)) -> Diagnostic {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    causes.dedup();
    Diagnostic::failure(format!("{what}: {}", causes.join(": ").trim_end()))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    runtime.map_err(|error| explain("cannot start a download", &error))?.block_on(work)
}

impl Home {
    /// The packages that may meet `specs`, and with `recursive` all that those may need.
    fn query(&self, specs: &[String], recursive: bool) -> Result<(Vec<MatchSpec>, RepoDataQueryOutput)> {
        let parse = |spec: &String| {
            MatchSpec::from_str(spec, ParseStrictness::Lenient)
                .map_err(|error| explain(&format!("`{spec}` names no package"), &error))
        };
        let wanted = specs.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let channel = Channel::from_str(&self.channel, &ChannelConfig::default_with_root_dir(self.folder.clone()));
        let channel = channel.map_err(|error| explain("CUBINET_CONDA_CHANNEL is no channel's address", &error))?;
        let found = block_on(async {
            let gateway = Gateway::builder().with_cache_dir(self.folder.join("downloads/index")).finish();
            let found = gateway.query([channel], [SUBDIR, Subdir::NoArch], wanted.clone()).recursive(recursive).await;
            found.map_err(|error| {
                explain("cannot read the list of packages", &error)
                    .help("check the network, or name a mirror in CUBINET_CONDA_CHANNEL")
            })
        })?;
        Ok((wanted, found))
    }

    /// Oldest first.
    pub(crate) fn versions_of(&self, package: &str) -> Result<Vec<Version>> {
        let (_, found) = self.query(&[package.to_owned()], false)?;
        let records = found.iter().flat_map(|repodata| repodata.iter());
        let mut versions: Vec<Version> =
            records.filter_map(|record| Version::leading(&record.package_record.version.to_string())).collect();
        versions.sort();
        Ok(versions)
    }

    /// Those of `packages` that have a build for this release of CUDA, which they are numbered after.
    pub(crate) fn offered_for(&self, packages: &[&str], release: &Version) -> Result<Vec<String>> {
        let (_, found) =
            self.query(&packages.iter().map(|name| format!("{name} {release}.*")).collect::<Vec<_>>(), false)?;
        let has = |name: &&&str| {
            found
                .iter()
                .flat_map(|repodata| repodata.iter())
                .any(|record| record.package_record.name.as_normalized() == **name)
        };
        Ok(packages.iter().filter(has).map(|name| name.to_string()).collect())
    }

    /// The newest packages that meet `specs`, with all that they need. If there are none, the user is to blame.
    pub(crate) fn solve(&self, specs: &[String]) -> Result<Vec<RepoDataRecord>> {
        let (wanted, found) = self.query(specs, true)?;
        let system = |(name, version): (&str, &str)| {
            Some(GenericVirtualPackage {
                name: name.parse().ok()?,
                version: version.parse().ok()?,
                build_string: "0".parse().ok()?,
            })
        };
        let task = SolverTask {
            specs: wanted,
            virtual_packages: ASSUMED_SYSTEM.into_iter().filter_map(system).collect(),
            ..found.iter().collect()
        };
        let solved = resolvo::Solver.solve(task).map_err(|error| {
            Diagnostic::usage(explain(&format!("conda-forge cannot supply {}", specs.join(", ")), &error).message)
        })?;
        Ok(solved.records)
    }

    /// Unpacks `records` in `folder`, made to work once it is moved to `place`.
    pub(crate) fn unpack(&self, records: Vec<RepoDataRecord>, folder: &Path, place: &Path) -> Result<()> {
        let sizes = records.iter().map(|record| record.package_record.size.unwrap_or(0)).sum();
        let installer = Installer::new()
            .with_package_cache(PackageCache::new(self.folder.join("downloads/packages")))
            .with_target_platform(SUBDIR)
            .with_alternative_target_prefix(place)
            .with_execute_link_scripts(false)
            .with_reporter(Downloads { progress: self.progress.clone(), total: sizes, each: Mutex::default() });
        block_on(async {
            let installed = installer.install(folder, records).await;
            installed.map(drop).map_err(|error| {
                explain("the installation failed", &error).help("run the command again; finished downloads are kept")
            })
        })
    }
}

struct Downloads {
    progress: Arc<dyn Progress>,
    total: u64,
    /// Each package's bytes that are here, and in all.
    each: Mutex<Vec<(u64, u64)>>,
}

impl Downloads {
    fn set(&self, index: usize, bytes: u64) {
        let mut each = lock(&self.each);
        each.get_mut(index).into_iter().for_each(|(done, size)| *done = bytes.min(*size));
        self.progress.advanced(each.iter().map(|(done, _)| done).sum(), self.total);
    }
}

impl Reporter for Downloads {
    fn on_populate_cache_start(&self, _: usize, record: &RepoDataRecord) -> usize {
        let mut each = lock(&self.each);
        each.push((0, record.package_record.size.unwrap_or(0)));
        each.len() - 1
    }
    fn on_download_start(&self, package: usize) -> usize {
        package
    }
    fn on_download_progress(&self, package: usize, bytes: u64, _: Option<u64>) {
        self.set(package, bytes);
    }
    fn on_populate_cache_complete(&self, package: usize) {
        self.set(package, u64::MAX);
    }

    // The trait has no defaults for the events that take no time.
    fn on_transaction_start(&self, _: &Transaction<PrefixRecord, RepoDataRecord>) {}
    fn on_transaction_operation_start(&self, _: usize) {}
    fn on_validate_start(&self, _: usize) -> usize {
        0
    }
    fn on_validate_complete(&self, _: usize) {}
    fn on_download_completed(&self, _: usize) {}
    fn on_unlink_start(&self, _: usize, _: &PrefixRecord) -> usize {
        0
    }
    fn on_unlink_complete(&self, _: usize) {}
    fn on_link_start(&self, _: usize, _: &RepoDataRecord) -> usize {
        0
    }
    fn on_link_complete(&self, _: usize) {}
    fn on_transaction_operation_complete(&self, _: usize) {}
    fn on_transaction_complete(&self) {}
    fn on_post_link_start(&self, _: &str, _: &str) -> usize {
        0
    }
    fn on_post_link_complete(&self, _: usize, _: bool) {}
    fn on_pre_unlink_start(&self, _: &str, _: &str) -> usize {
        0
    }
    fn on_pre_unlink_complete(&self, _: usize, _: bool) {}
}

//! conda-forge: toolkits from 12.0 on, compilers, libraries and tools.

use super::{Search, lacks};
use crate::errors::explain;
use crate::lock::{Artifact, Platform, Request, Source};
use crate::network::hold;
use crate::toolkit_parts::ToolkitPart;
use cubinet_base::{Diagnostic, IoContext, Result, TargetPlatform, Version};
use itertools::Itertools;
use rattler::install::{InstallDriver, InstallOptions, PythonInfo, link_package};
use rattler_conda_types::package::{IndexJson, PackageFile, PathsJson};
use rattler_conda_types::prefix::Prefix;
use rattler_conda_types::{
    Channel, ChannelConfig, GenericVirtualPackage, MatchSpec, ParseStrictness, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::RepoDataQueryOutput;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

/// Packages are chosen to run on any system at least this recent, and so alike on all of them.
const ASSUMED_SYSTEM: [(&str, &str); 3] = [("__unix", "0"), ("__linux", "4.18"), ("__glibc", "2.28")];

const COMPILER: [&str; 4] = ["cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-cccl"];

/// They show what a binary holds. A channel may lack them for a release.
const INSPECTORS: [&str; 2] = ["cuda-cuobjdump", "cuda-nvdisasm"];

/// In a spec, this stands for conda's name of the platform.
pub const PLATFORM: &str = "PLATFORM";

pub const DRIVER_STUB: &str = "cuda-driver-dev_PLATFORM";

fn subdir(platform: Platform) -> Subdir {
    platform.pick(Subdir::Linux64, Subdir::LinuxAarch64)
}

fn parse(specs: &[String], platform: Platform) -> Result<Vec<MatchSpec>> {
    let parse = |spec: &String| {
        let parsed = MatchSpec::from_str(&spec.replace(PLATFORM, subdir(platform).as_str()), ParseStrictness::Lenient);
        parsed.map_err(|error| Diagnostic::usage(explain(&format!("`{spec}` names no package"), &error).message))
    };
    specs.iter().map(parse).collect()
}

/// The packages that may meet `specs`, and with `recursive` all that those may need.
fn query(search: Search, specs: &[String], recursive: bool) -> Result<RepoDataQueryOutput> {
    let sought = specs.first().and_then(|spec| spec.split(' ').next()).unwrap_or_default();
    let sought = sought.replace(PLATFORM, subdir(search.platform).as_str());
    let (network, specs) = (search.downloader.network("the list of packages")?, parse(specs, search.platform)?);
    let unreachable = |error: &(dyn std::error::Error + 'static)| {
        explain(&format!("cannot read conda-forge's list of packages, to find `{sought}`"), error)
            .help("check the network, or name a mirror in CUBINET_CONDA_CHANNEL")
    };
    let config = ChannelConfig::default_with_root_dir(search.downloader.home.clone());
    let channel =
        Channel::from_str(network.conda.trim_end_matches('/'), &config).map_err(|error| unreachable(&error))?;
    let _held = hold(&network.index);
    let query = network.gateway.query([channel], [subdir(search.platform), Subdir::NoArch], specs).recursive(recursive);
    network.runtime.block_on(query.into_future()).map_err(|error| unreachable(&error))
}

/// Each build of `package` with its version, oldest first.
fn builds(search: Search, package: &str) -> Result<Vec<(Version, Artifact)>> {
    let found = query(search, &[package.to_owned()], false)?;
    let build = |record: &RepoDataRecord| {
        Some((Version::leading(&record.package_record.version.to_string())?, artifact(record).ok()?))
    };
    Ok(found.iter().flat_map(|repodata| repodata.iter()).filter_map(build).sorted().collect())
}

pub fn releases(search: Search) -> Result<Vec<Version>> {
    Ok(builds(search, COMPILER[0])?.iter().map(|(version, _)| version.release()).collect())
}

/// The newest packages that meet `specs`, with all that they need. `limits` hold for those among them that they name.
/// With `cuda`, builds for GPUs can be had, which ask for a driver of that major version.
pub fn solve(search: Search, specs: &[String], limits: &[String], cuda: Option<&Version>) -> Result<Vec<Artifact>> {
    let driver = cuda.map(|cuda| format!("{}.99", cuda.major()));
    let assumed = ASSUMED_SYSTEM.into_iter().chain(driver.as_deref().map(|version| ("__cuda", version)));
    let found = query(search, specs, true)?;
    let system = |(name, version): (&str, &str)| {
        let (name, version) = (name.parse().ok()?, version.parse().ok()?);
        Some(GenericVirtualPackage { name, version, build_string: "0".parse().ok()? })
    };
    let task = SolverTask {
        specs: parse(specs, search.platform)?,
        constraints: parse(limits, search.platform)?,
        virtual_packages: assumed.filter_map(system).collect(),
        ..found.iter().collect()
    };
    let solved = resolvo::Solver.solve(task).map_err(|error| {
        let specs = specs.join(", ").replace(PLATFORM, subdir(search.platform).as_str());
        Diagnostic::usage(explain(&format!("conda-forge cannot supply {specs}"), &error).message)
    })?;
    solved.records.iter().map(artifact).collect()
}

pub fn toolkit(search: Search, release: &Version, request: &Request) -> Result<Vec<Artifact>> {
    let with_limits =
        |packages: Vec<String>| solve(search, &[packages, limits(release, request.target)].concat(), &[], None);
    if let Some(part) = request.part() {
        let package = part.conda.ok_or_else(|| lacks(part.name))?;
        let endings: &[&str] = match (part, request.is_static) {
            (ToolkitPart::PROFILER, _) => &[""],
            (_, true) => &["-dev", "-static"],
            (_, false) => &["-dev"],
        };
        return with_limits(endings.iter().map(|ending| format!("{package}{ending}")).collect());
    }
    if request.target.is_some() {
        return with_limits(cubinet_base::strings(["cuda-cudart-dev", "cuda-cudart-static"]));
    }
    let offered = query(search, &INSPECTORS.map(|name| format!("{name} {release}.*")), false)?;
    let records = offered.iter().flat_map(|repodata| repodata.iter());
    let inspectors = BTreeSet::from_iter(records.map(|record| record.package_record.name.as_normalized()));
    let files = with_limits(COMPILER.into_iter().chain(inspectors).map(str::to_owned).collect())?;
    Ok(files.into_iter().chain(stub(search, DRIVER_STUB, release)?).collect())
}

/// A stub only lists the driver's functions, so that of the nearest release will do.
pub fn stub(search: Search, package: &str, release: &Version) -> Result<Option<Artifact>> {
    let stubs = builds(search, package)?.into_iter().filter(|(version, _)| version.major() == release.major());
    Ok(stubs.rev().min_by_key(|(version, _)| version.part(1).abs_diff(release.part(1))).map(|(_, stub)| stub))
}

fn artifact(record: &RepoDataRecord) -> Result<Artifact> {
    let (subdir, file) = record.url.path().split('/').tuple_windows().last().unwrap_or_default();
    let url = format!("{}{subdir}/{file}", Source::Conda.public_address());
    let checksum = record.package_record.sha256.as_ref().map(hex::encode).unwrap_or_default();
    Artifact::new(url, &checksum, record.package_record.size.unwrap_or(0)).map_err(Diagnostic::failure)
}

/// The specs that hold packages to one CUDA, and to the right one of its two kinds for Arm.
pub fn limits(cuda: &Version, target: Option<TargetPlatform>) -> Vec<String> {
    let variant = target
        .filter(|target| target.cpu() == "aarch64")
        .map(|target| format!("arm-variant * {}", if target.is_tegra(cuda.major()) { "tegra" } else { "sbsa" }));
    [format!("cuda-version {cuda}.*")].into_iter().chain(variant).collect()
}

/// Links unpacked packages into `folder`, made to work once it is moved to `place`. No script of theirs runs.
pub fn link(packages: &[PathBuf], folder: &Path, place: &Path) -> Result<()> {
    let subdir = subdir(Platform::LOCAL);
    let read = |package: &PathBuf| {
        let index = IndexJson::from_package_directory(package)?;
        Ok((index, PathsJson::from_package_directory_with_deprecated_fallback(package)?))
    };
    let described = packages.iter().map(|package| read(package).cannot("read", package)).collect::<Result<Vec<_>>>()?;
    let python = described.iter().map(|(index, _)| index).find(|index| index.name.as_normalized() == "python");
    let python_info = python.and_then(|python| {
        PythonInfo::from_version(&python.version, python.python_site_packages_path.as_deref(), subdir).ok()
    });
    let prefix = Prefix::create(folder).cannot("create", folder)?;
    let runtime = tokio::runtime::Runtime::new().cannot("install into", folder)?;
    let driver = InstallDriver::default();
    for (package, (index, mut files)) in packages.iter().zip(described) {
        // Unpacking has dropped the links that lead out; a path that does is dropped here.
        let is_inside = |path: &Path| {
            path.components().all(|part| matches!(part, Component::Normal(_)))
                && package.join(path).symlink_metadata().is_ok()
        };
        files.paths.retain(|entry| is_inside(&entry.relative_path));
        let name = index.name.as_normalized().to_owned();
        let options = InstallOptions {
            target_prefix: Some(place.to_owned()),
            platform: Some(subdir),
            python_info: python_info.clone(),
            index_json: Some(index),
            paths_json: Some(files),
            ..InstallOptions::default()
        };
        runtime
            .block_on(link_package(package, &prefix, &driver, options))
            .map_err(|error| explain(&format!("cannot install {name}"), &error))?;
    }
    Ok(())
}

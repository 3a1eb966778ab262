//! Packages that are just headers and a library in one folder, as NCCL is.

use super::Package;
use super::search::{Answer, PREFIX_VARIABLES, Place, Search};
use cubinet_base::{folders_in, paths, strings, unique};
use cubinet_manifest::Linkage;
use cubinet_toolchain::libraries::{self, Lookup};
use std::path::{Path, PathBuf};

pub fn is_system_prefix(prefix: &Path) -> bool {
    ["/", "/usr"].iter().any(|system| prefix == Path::new(system))
}

pub fn is_runtime(library: &str) -> bool {
    let starts = ["libstdc++", "libm.", "libc.", "libdl.", "librt.", "libpthread.", "libgomp."];
    starts.iter().any(|start| paths::name(library).starts_with(start))
}

/// The library of this kind beside `library`.
pub fn of_kind(library: &str, kind: Linkage) -> Option<String> {
    let (folder, file) = library.rsplit_once('/')?;
    let (name, now) = match file.strip_prefix("lib")?.split_once(".so") {
        Some((name, _)) => (name, Linkage::Shared),
        None => (file.strip_prefix("lib")?.strip_suffix(".a")?.trim_end_matches("_static"), Linkage::Static),
    };
    if kind == now { Some(library.to_owned()) } else { libraries::find([folder], name, kind.into()).map(paths::text) }
}

/// The folder above the `lib` or `include` that `path` lies in.
pub fn prefix_of(path: &str) -> Option<PathBuf> {
    let is_below_prefix = |folder: &&Path| ["lib", "lib64", "include", "share"].contains(&paths::name(folder).as_str());
    Some(paths::tidy(path.as_ref()).ancestors().find(is_below_prefix)?.parent()?.to_owned())
}

pub fn library(name: &str, prefix: &Path, cpu: &str) -> Option<Package> {
    let include = Some(prefix.join("include")).filter(|folder| folder.is_dir())?;
    let file = libraries::find(libraries::folders_in_prefix(prefix, cpu), name, Lookup::Any);
    let has_headers = || {
        [name.to_owned(), format!("{name}.h"), format!("{name}.hpp")].iter().any(|header| include.join(header).exists())
    };
    let package = Package {
        prefix: Some(prefix.to_owned()),
        include: vec![paths::text(&include)],
        link: file.iter().map(paths::text).collect(),
        ..Package::default()
    };
    if file.is_some() || has_headers() { Some(package) } else { None }
}

/// Headers alone: in `include`, or else at the top of `folder` or in a folder there.
pub fn headers(folder: &Path) -> Option<Package> {
    let is_header = |file: walkdir::DirEntry| {
        file.path()
            .extension()
            .is_some_and(|ending| ["h", "hh", "hpp", "hxx", "cuh"].iter().any(|known| ending == *known))
    };
    let include = match folder.join("include") {
        usual if usual.is_dir() => usual,
        _ if walkdir::WalkDir::new(folder).max_depth(2).into_iter().flatten().any(is_header) => folder.to_owned(),
        _ => return None,
    };
    Some(Package { prefix: Some(folder.to_owned()), include: vec![paths::text(include)], ..Package::default() })
}

/// A folder of the user's with headers, and with the library of this name or else all that it has.
pub fn prebuilt(name: &str, folder: &Path, cpu: &str) -> Option<Package> {
    let folders = Vec::from_iter(libraries::folders_in_prefix(folder, cpu).into_iter().chain([folder.to_owned()]));
    let name_of = |file: &PathBuf| {
        let file = paths::name(file);
        let rest = file.strip_prefix("lib")?;
        Some(rest.split_once(".so").map(|(name, _)| name).or(rest.strip_suffix(".a"))?.to_owned())
    };
    let names = match libraries::find(&folders, name, Lookup::Any) {
        Some(_) => vec![name.to_owned()],
        None => unique(folders.iter().flat_map(|folder| paths::entries(folder)).filter_map(|file| name_of(&file))),
    };
    let mut link =
        Vec::from_iter(names.iter().filter_map(|name| libraries::find(&folders, name, Lookup::Any)).map(paths::text));
    if link.iter().filter(|file| file.ends_with(".a")).count() > 1 {
        // Nothing tells which archive calls which.
        link = [strings(["-Wl,--start-group"]), link, strings(["-Wl,--end-group"])].concat();
    }
    match headers(folder) {
        None if link.is_empty() => None,
        headers => {
            Some(Package { prefix: Some(folder.to_owned()), link, is_prebuilt: true, ..headers.unwrap_or_default() })
        }
    }
}

/// NCCL or cuDNN. The header and the library always come from one folder. `in_wheels` gives the prefixes of NVIDIA's wheels.
pub fn of_nvidia(name: &str, search: Search, place: Place, in_wheels: impl FnOnce() -> Option<Vec<PathBuf>>) -> Answer {
    let platform = search.host.platform();
    let in_prefixes =
        |prefixes: Vec<PathBuf>| prefixes.iter().find_map(|prefix| of_nvidia_in(name, prefix, platform.cpu()));
    let found = match place {
        // A source tree of NCCL has them under `build`.
        Place::Prefix(prefix) => in_prefixes(vec![prefix.to_owned(), prefix.join("build")]),
        Place::System => {
            let users = folders_in(PREFIX_VARIABLES[0]);
            let toolkit = search.cuda.map(|cuda| cuda.toolkit.root().to_owned());
            let top = if platform.is_cross() { search.host.sysroot() } else { Some("/".as_ref()) };
            let system = top.into_iter().flat_map(|top| ["usr/local", "usr"].map(|folder| top.join(folder)));
            in_prefixes(users.into_iter().chain(toolkit).chain(system).collect()).or_else(|| {
                if platform.is_cross() || which::which("python3").is_err() {
                    return None;
                }
                in_prefixes(in_wheels()?)
            })
        }
    };
    found.ok_or_else(|| format!("no one folder has both include/{name}.h and lib/lib{name}"))
}

fn of_nvidia_in(name: &str, prefix: &Path, cpu: &str) -> Option<Package> {
    let folders = ["include".to_owned(), format!("include/{cpu}-linux-gnu")].map(|folder| prefix.join(folder));
    let include = folders.into_iter().find(|folder| folder.join(format!("{name}.h")).is_file())?;
    let file = libraries::find(libraries::folders_in_prefix(prefix, cpu), name, Lookup::Any)?;
    let read = |ending: &str| std::fs::read_to_string(include.join(format!("{name}{ending}.h"))).unwrap_or_default();
    let (header, start) = (read("_version") + &read(""), format!("#define {}_", name.to_uppercase()));
    let number = |part: &str| {
        let mut macros = header.lines().filter_map(|line| line.strip_prefix(&start)?.split_once(' '));
        macros.find(|(name, _)| name.trim_end_matches("LEVEL") == part).map(|(_, value)| value.trim())
    };
    let numbers: Option<Vec<_>> = ["MAJOR", "MINOR", "PATCH"].into_iter().map(number).collect();
    Some(Package {
        version: numbers.map(|numbers| numbers.join(".")),
        prefix: Some(prefix.to_owned()),
        include: vec![paths::text(&include)],
        link: vec![paths::text(file)],
        needs_cuda: true,
        ..Package::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_nccls_header() {
        let prefix = tempfile::tempdir().unwrap();
        paths::write_if_changed(&prefix.path().join("lib/libnccl.so"), b"").unwrap();
        cubinet_fuzz::text(&["#define NCCL_MAJOR 2\n#define NCCL_MINOR 27\n#define NCCL_PATCH 5\n"], |text| {
            paths::write_if_changed(&prefix.path().join("include/nccl.h"), text.as_bytes()).unwrap();
            of_nvidia_in("nccl", prefix.path(), "x86_64").unwrap().version.as_deref() == Some("2.27.5")
        });
    }
}

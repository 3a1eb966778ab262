//! The Debian packages that binaries need.

use crate::libraries::{self, Nvidia, soversion, stem};
use crate::{Binary, Requirement};
use cubinet_base::{Version, paths};
use std::collections::BTreeSet;
use std::path::Path;

const DPKG_DATABASE: &str = "/var/lib/dpkg/info";

/// The last number of a version of libstdc++'s symbols, and the first gcc that has it.
const GLIBCXX: [(u32, &str); 15] = [
    (21, "5"),
    (22, "6"),
    (23, "7"),
    (24, "7.2"),
    (25, "8"),
    (26, "9"),
    (27, "9.2"),
    (28, "9.3"),
    (29, "11"),
    (30, "12"),
    (31, "13"),
    (32, "13.2"),
    (33, "14"),
    (34, "15"),
    (35, "16"),
];
const CXXABI: [(u32, &str); 7] = [(9, "5"), (10, "6"), (11, "7"), (12, "9"), (13, "11"), (14, "13"), (15, "14")];

/// Debian names a Python package after its module, which for these is not the name on PyPI.
const PYTHON_MODULES: [(&str, &str); 8] = [
    ("attrs", "attr"),
    ("beautifulsoup4", "bs4"),
    ("opencv-python", "opencv"),
    ("pillow", "pil"),
    ("pyyaml", "yaml"),
    ("pyzmq", "zmq"),
    ("scikit-image", "skimage"),
    ("scikit-learn", "sklearn"),
];

/// The entry that the system's own package gives for a library in the system's folders.
pub(crate) fn of_system(soname: &str, file: &Path) -> Option<String> {
    file.canonicalize().ok().filter(|real| real.starts_with("/usr/lib") || real.starts_with("/lib"))?;
    let start = format!("{} ", shlibs_name(soname)?);
    let mut lists = paths::entries(DPKG_DATABASE.as_ref());
    lists.retain(|list| list.extension().is_some_and(|ending| ending == "shlibs"));

    let mut texts = lists.iter().filter_map(|list| std::fs::read_to_string(list).ok());
    texts.find_map(|text| text.lines().find_map(|line| line.strip_prefix(&start)).map(str::to_owned))
}

/// `libz 1` for `libz.so.1`, and `libdb 5.3` for `libdb-5.3.so`.
pub(crate) fn shlibs_name(soname: &str) -> Option<String> {
    let dashed = stem(soname).rsplit_once('-').filter(|(_, number)| number.starts_with(|c: char| c.is_ascii_digit()));
    let (name, number) = soversion(soname).map(|number| (stem(soname), number)).or(dashed)?;
    Some(format!("{name} {number}"))
}

/// Every series of the driver provides these names, on Debian, on Ubuntu and from NVIDIA.
fn of_driver(soname: &str) -> String {
    format!("{}{} | {}", stem(soname), soversion(soname).unwrap_or_default(), soname).to_lowercase().replace('_', "-")
}

#[derive(Debug, Default)]
pub struct DebDepends {
    pub entries: Vec<String>,
    /// Libraries from outside that no known package has.
    pub unknown: BTreeSet<String>,
}

impl DebDepends {
    pub fn driver() -> String {
        of_driver("libcuda.so.1")
    }

    /// `None` if this version of Python does not need it, and for torch and NVIDIA's wheels, which are left to the system.
    pub fn of_python(requirement: &Requirement, python: &pep440_rs::Version, cpu: &str) -> Option<String> {
        let name = requirement.name();
        if !requirement.applies_to(python, cpu) || name == "torch" || name.starts_with("nvidia-") {
            return None;
        }
        let module = PYTHON_MODULES.iter().find(|(known, _)| *known == name).map(|(_, module)| *module);
        Some(format!("python3-{}", module.or(name.strip_prefix("python-")).unwrap_or(name)))
    }

    /// The headers and link files of one of the toolkit's libraries, which is named as in `uses`: NVIDIA's, or Debian's.
    pub fn to_build_with(library: &str, cuda: &Version) -> String {
        let name = match library {
            "cudart" | "cudadevrt" | "cccl" | "nvtx" => "cuda-cudart".to_owned(),
            "culibos" if cuda.major() < 13 => "cuda-cudart".to_owned(),
            "driver" | "nvml" | "nvrtc" | "culibos" => format!("cuda-{library}"),
            _ => format!("lib{}", library.trim_end_matches("lt")),
        };
        format!("{name}-dev-{}-{} | nvidia-cuda-dev", cuda.major(), cuda.part(1))
    }

    pub fn of(binaries: &[&Binary], cuda: Option<&Version>) -> Self {
        let newest = |family: &str| binaries.iter().filter_map(|binary| binary.host.newest(family)).max();
        let gcc_for = |family: &str, table: &[(u32, &str)]| {
            let number = newest(family)?.part(2);
            table.iter().rfind(|(since, _)| number >= *since)?.1.parse::<Version>().ok()
        };
        let at_least = |name: &str, version: Option<Version>| {
            version.map_or(name.to_owned(), |version| format!("{name} (>= {version})"))
        };
        let (mut entries, mut unknown) = (BTreeSet::new(), BTreeSet::new());
        let libstdcxx = gcc_for("GLIBCXX", &GLIBCXX).max(gcc_for("CXXABI", &CXXABI));
        for library in binaries.iter().flat_map(|binary| &binary.outside) {
            let soname = library.soname.as_str();
            let entry = match (stem(soname), Nvidia::of(soname).zip(cuda)) {
                ("libstdc++", _) => Some(at_least("libstdc++6", libstdcxx.clone())),
                ("libgcc_s", _) => Some(at_least("libgcc-s1", newest("GCC").map(|gcc| Version(vec![gcc.major()])))),
                _ if libraries::is_base(soname) => Some(at_least("libc6", newest("GLIBC"))),
                _ if libraries::is_driver(soname) => Some(of_driver(soname)),
                (_, Some((family, cuda))) => Some(family.debs(soname, cuda)),
                _ => library.file.as_ref().and_then(|file| of_system(soname, file)),
            };
            match entry {
                Some(entry) => entries.insert(entry),
                None => unknown.insert(soname.to_owned()),
            };
        }
        Self { entries: entries.into_iter().collect(), unknown }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_names_of_libraries() {
        cubinet_fuzz::text(&["libcudart.so.12", "libdb-5.3.so"], |soname| {
            let cuda = Version(vec![12, 9]);
            Nvidia::of(soname).inspect(|family| {
                assert!(!family.debs(soname, &cuda).is_empty() && !family.requirement(soname, None, &cuda).is_empty())
            });
            assert!(soname.starts_with(stem(soname)));
            shlibs_name(soname).is_some()
        });
    }
}

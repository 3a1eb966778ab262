//! Packages whose names differ from one place to another.

use super::Package;
use cubinet_base::Version;
use cubinet_manifest::{CUDA_PACKAGES, Dependency, Linkage};
use cubinet_toolchain::cross::windows::root_of;

pub struct Known {
    name: &'static str,
    /// Empty for what comes with the system's compiler.
    conda: &'static [&'static str],
    pub cmake: &'static str,
    pub targets: &'static [&'static str],
}

const KNOWN: [Known; 13] = [
    Known { name: "boost", conda: &["libboost-devel"], cmake: "Boost", targets: &["Boost::headers"] },
    Known { name: "catch2", conda: &["catch2"], cmake: "Catch2", targets: &["Catch2::Catch2WithMain"] },
    Known { name: "cccl", conda: &["cccl"], cmake: "CCCL", targets: &["CCCL::CCCL"] },
    Known { name: "eigen", conda: &["eigen"], cmake: "Eigen3", targets: &["Eigen3::Eigen"] },
    Known { name: "fmt", conda: &["fmt"], cmake: "fmt", targets: &["fmt::fmt"] },
    Known {
        name: "gtest",
        conda: &["gtest", "gmock"],
        cmake: "GTest",
        targets: &["GTest::gtest_main", "GTest::gtest", "GTest::gmock"],
    },
    Known { name: "mpi", conda: &["mpich"], cmake: "MPI", targets: &["MPI::MPI_CXX"] },
    Known { name: "nvbench", conda: &["nvbench"], cmake: "nvbench", targets: &["nvbench::main"] },
    Known { name: "openmp", conda: &[], cmake: "OpenMP", targets: &["OpenMP::OpenMP_CXX"] },
    Known { name: "protobuf", conda: &["libprotobuf"], cmake: "Protobuf", targets: &["protobuf::libprotobuf"] },
    Known { name: "spdlog", conda: &["spdlog"], cmake: "spdlog", targets: &["spdlog::spdlog"] },
    Known { name: "threads", conda: &[], cmake: "Threads", targets: &["Threads::Threads"] },
    Known { name: "zlib", conda: &["zlib"], cmake: "ZLIB", targets: &["ZLIB::ZLIB"] },
];

pub fn named(name: &str) -> Option<&'static Known> {
    KNOWN.iter().find(|known| known.name.eq_ignore_ascii_case(name))
}

pub fn is_of_the_system(name: &str) -> bool {
    named(name).is_some_and(|known| known.conda.is_empty())
}

/// `range` is in conda's syntax, or empty.
pub fn conda_specs(name: &str, range: &str) -> Vec<String> {
    let lower = name.to_lowercase();
    let packages = named(name).map_or(vec![lower.as_str()], |known| known.conda.to_vec());
    packages.iter().map(|package| format!("{package} {range}").trim_end().to_owned()).collect()
}

/// Libraries that are built for one version of CUDA, and whose headers include its own.
pub fn is_for_cuda(name: &str) -> bool {
    CUDA_PACKAGES.contains(&name)
}

/// False for those that one copy serves whatever the toolkit.
pub fn may_need_cuda(name: &str) -> bool {
    named(name).is_none() || ["mpi", "catch2"].contains(&name) || is_for_cuda(name)
}

/// For header-only libraries whose CMake projects build far more: the folders of headers among their sources.
pub fn headers_among_sources(name: &str) -> &'static [&'static str] {
    match name.to_lowercase().as_str() {
        "cccl" => &["libcudacxx/include", "cub", "thrust"],
        "cutlass" => &["include", "tools/util/include"],
        _ => &[],
    }
}

/// What keeps a project that ignores `BUILD_TESTING` to its library.
pub fn cmake_options(name: &str) -> &'static [(&'static str, &'static str)] {
    match name.to_lowercase().as_str() {
        "benchmark" => &[("BENCHMARK_ENABLE_TESTING", "OFF")],
        "cutlass" => &[("CUTLASS_ENABLE_HEADERS_ONLY", "ON")],
        "fmt" => &[("FMT_TEST", "OFF"), ("FMT_DOC", "OFF")],
        "nvbench" => &[("NVBench_ENABLE_EXECUTABLES", "OFF")],
        "spdlog" => &[("SPDLOG_BUILD_EXAMPLE", "OFF")],
        _ => &[],
    }
}

/// The toolkit's libraries that its sources need.
pub fn usual_uses(name: &str) -> &'static [&'static str] {
    if name.eq_ignore_ascii_case("nvbench") {
        &["cuda.cupti", "cuda.nvml", "cuda.profiler", "cuda.driver"]
    } else {
        &[]
    }
}

/// MPI's version is the standard's, and conda-forge puts a number of its own before protobuf's.
pub fn is_numbered_alike(name: &str) -> bool {
    !["mpi", "protobuf"].contains(&name)
}

/// Whether it asks for protobuf 3.21: the last that needs no Abseil, and whose number is the same everywhere.
pub fn is_old_protobuf(dependency: &Dependency) -> bool {
    let Some(range) = &dependency.version else { return false };
    dependency.name.value == "protobuf"
        && range.contains(&Version(vec![3, 21, 12]))
        && !range.contains(&Version(vec![3, 22]))
}

pub fn specs_for(dependency: &Dependency) -> Vec<String> {
    let name = dependency.name.value.as_str();
    let range = match &dependency.version {
        Some(range) if is_numbered_alike(name) || is_old_protobuf(dependency) => range.for_conda(),
        _ => String::new(),
    };
    match &dependency.conda {
        Some(spec) if spec.contains(' ') => vec![spec.clone()],
        Some(package) => vec![format!("{package} {range}").trim_end().to_owned()],
        None if name == "protobuf" && dependency.link == Some(Linkage::Static) => {
            [conda_specs(name, &range), vec!["libprotobuf-static".to_owned()]].concat()
        }
        None => conda_specs(name, &range),
    }
}

/// The package in a plan for Windows, where nothing can be looked up.
pub fn assumed_on_windows(dependency: &Dependency) -> Package {
    let name = dependency.name.value.as_str();
    let root = root_of(name, dependency.home.as_deref());
    let mut package = Package { name: name.to_owned(), include: vec![format!("{root}/include")], ..Package::default() };
    let libraries: &[&str] = match name {
        "threads" => return Package { include: Vec::new(), ..package },
        "openmp" => return Package { include: Vec::new(), host_flags: vec!["/openmp".to_owned()], ..package },
        // Boost's headers name its libraries to the linker themselves.
        "boost" => return Package { link: vec![format!("/LIBPATH:{root}/lib")], ..package },
        "eigen" => &[],
        _ if dependency.targets.iter().any(|target| target.contains("header")) => &[],
        "gtest" => &["gtest_main", "gtest", "gmock"],
        "mpi" => &["msmpi"],
        "protobuf" => &["libprotobuf"],
        "torch" => &["torch", "torch_cpu", "c10", "torch_cuda", "c10_cuda"],
        _ => &[name],
    };
    package.link = libraries.iter().map(|library| format!("{root}/lib/{library}.lib")).collect();
    if name == "torch" {
        package.include.push(format!("{root}/include/torch/csrc/api/include"));
        (package.needs_cuda, package.prefix) = (true, Some(root.into()));
    }
    if name == "protobuf" && dependency.link != Some(Linkage::Static) {
        package.defines.push("PROTOBUF_USE_DLLS".to_owned());
    }
    package
}

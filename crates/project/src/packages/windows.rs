//! Packages in a plan for Windows, where nothing can be looked up.

use super::Package;
use cubinet_manifest::{Dependency, Linkage};
use cubinet_toolchain::cross::windows::root_of;

pub fn assumed_package(dependency: &Dependency) -> Package {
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

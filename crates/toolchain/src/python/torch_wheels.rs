//! A torch that no Python here has: for a matrix of wheels, or for another machine. It comes from its wheel.

use super::{Torch, TorchAbi};
use crate::Session;
use cubinet_base::{Diagnostic, IoContext, Result, TargetPlatform, Version};
use cubinet_fetch::{PYBIND11_NAME, Release};

/// One build of torch, unpacked.
pub struct TorchWheel {
    pub torch: Torch,
    pub release: Release,
}

impl TorchWheel {
    /// The newest torch within `bounds` that is built for the major version `cuda`, or without one PyPI's.
    /// PyPI has one build of each release, and PyTorch's index has the others.
    pub fn find(session: &Session, bounds: &str, cuda: Option<u32>, platform: TargetPlatform) -> Result<Option<Self>> {
        let wheels = session.home.wheels();
        let unpack = |release: Release| {
            let folder = wheels.install(&release)?.join("torch");
            let torch = Torch::read(&folder, &release.version())
                .ok_or_else(|| Diagnostic::failure(format!("{} names no version of torch", folder.display())))?;
            Ok(Self { torch, release })
        };
        let on_pypi = wheels.on_pypi("torch", bounds, platform)?.map(unpack).transpose()?;
        let Some(major) = cuda else { return Ok(on_pypi) };
        match on_pypi {
            Some(wheel) if wheel.torch.cuda.as_ref().map(Version::major) == cuda => Ok(Some(wheel)),
            _ => wheels.torch_for(bounds, major, platform).map_err(with_index_help)?.map(unpack).transpose(),
        }
    }

    /// What an import would tell, read from its files.
    pub fn abi(&self) -> Result<TorchAbi> {
        let read = |name: &str| {
            let path = self.torch.folder.join(name);
            std::fs::read(&path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).cannot("read", &path)
        };
        let builder = read("utils/cpp_extension.py")?;
        let standards = builder.split("-std=c++").skip(1).filter_map(|rest| rest.get(..2)?.parse().ok());
        let has_new_strings = read("lib/libc10.so")?.contains("St7__cxx1112basic_string");
        let mut defines = vec![format!("_GLIBCXX_USE_CXX11_ABI={}", u8::from(has_new_strings))];
        defines.extend(pybind11_defines(&read(PYBIND11_NAME)?));
        Ok(TorchAbi { cuda: self.torch.cuda.clone(), std: standards.max().unwrap_or(17), defines })
    }
}

fn with_index_help(error: Diagnostic) -> Diagnostic {
    if error.blame == cubinet_base::Blame::Usage {
        return error;
    }
    error.help(
        "name a mirror of PyTorch's index in CUBINET_TORCH_INDEX, or set that to `off` to take only PyPI's builds",
    )
}

/// Before its third version, pybind11 shares types only with modules that name the same compiler, library and ABI.
fn pybind11_defines(internals: &str) -> Vec<String> {
    let parts: Vec<&str> = internals.trim_matches('_').split('_').skip(3).collect();
    if parts.len() != 3 || !parts[2].starts_with("cxxabi") {
        return Vec::new();
    }
    let names = ["COMPILER_TYPE", "STDLIB", "BUILD_ABI"];
    names.iter().zip(parts).map(|(name, part)| format!("PYBIND11_{name}=\"_{part}\"")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_old_pybind11_needs_its_names() {
        assert_eq!(
            pybind11_defines("__pybind11_internals_v5_gcc_libstdcpp_cxxabi1011__").join(" "),
            r#"PYBIND11_COMPILER_TYPE="_gcc" PYBIND11_STDLIB="_libstdcpp" PYBIND11_BUILD_ABI="_cxxabi1011""#
        );
        assert!(
            pybind11_defines("__pybind11_internals_v11_system_libstdcpp_gxx_abi_1xxx_use_cxx11_abi_1__").is_empty()
        );
    }
}

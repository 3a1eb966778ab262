//! Tools, libraries and compilers from conda-forge.

use crate::Home;
use crate::conda::SUBDIR;
use cubinet_base::{Hasher, Result, Version};
use std::path::PathBuf;

/// The C library that an installed compiler builds against, unless another is asked for.
const DEFAULT_GLIBC: &str = "2.28";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostCompiler {
    pub c: PathBuf,
    pub cxx: PathBuf,
    pub archiver: PathBuf,
}

fn folder_name(what: &str, specs: &[String]) -> String {
    let readable = what.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{readable}-{}", Hasher::new("packages").list(specs).finish().short())
}

impl Home {
    /// The folder that holds the packages of `specs` and all that they need. `what` names them for the user.
    pub fn packages(&self, what: &str, specs: &[String]) -> Result<PathBuf> {
        self.provide("packages", &folder_name(what, specs), what, |folder, place| {
            self.unpack(self.solve(specs)?, folder, place)
        })
    }

    /// What [`Self::packages`] would give without installing anything.
    pub fn installed_packages(&self, what: &str, specs: &[String]) -> Option<PathBuf> {
        Some(self.folder.join("packages").join(folder_name(what, specs))).filter(|folder| folder.is_dir())
    }

    /// `program` from `PATH`, or else from `package`.
    pub fn tool(&self, program: &str, package: &str) -> Result<PathBuf> {
        which::which(program).or_else(|_| Ok(self.packages(package, &[package.to_owned()])?.join("bin").join(program)))
    }

    /// gcc of this major version, with the headers and libraries of `glibc`.
    pub fn gcc(&self, major: u32, glibc: Option<&Version>) -> Result<HostCompiler> {
        let sysroot = glibc.map_or(format!("<={DEFAULT_GLIBC}"), |glibc| format!("<={glibc}"));
        let specs = [format!("gxx_impl_{SUBDIR} {major}.*"), format!("sysroot_{SUBDIR} {sysroot}")];
        let folder = self.packages(&format!("gcc {major}"), &specs)?;
        let program = |name: &str| folder.join(format!("bin/{}-conda-linux-gnu-{name}", std::env::consts::ARCH));
        Ok(HostCompiler { c: program("gcc"), cxx: program("g++"), archiver: program("ar") })
    }
}

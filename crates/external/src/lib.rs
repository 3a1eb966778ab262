//! Drives other build systems and Python's installers, and writes a manifest from a CMake project.

pub mod cmake;
pub mod foreign;
pub mod import;

//! The options for C++20's modules, which CMake gives gcc for every file, whether or not the project has a module.

use std::path::Path;

const MAPPER: &str = "-fmodule-mapper=";

/// It only chooses the form of a list of imports, and CMake has taken that from an earlier scan.
pub const LIST_FORMAT: &str = "-fdeps-format=p1689r5";

pub fn is_option(arg: &str) -> bool {
    ["-fmodules-ts", "-fmodules", LIST_FORMAT].contains(&arg) || arg.starts_with(MAPPER)
}

/// Whether gcc is given a map that names no module. It can then neither read nor write one.
pub fn are_unused(cwd: &Path, args: &[String]) -> bool {
    let mut mappers = args.iter().filter_map(|arg| arg.strip_prefix(MAPPER)).peekable();
    let is_empty = |mapper: &str| {
        // The other forms name a program, a socket or a part of a file.
        let is_file =
            !mapper.starts_with(['|', '=', '<']) && !mapper.contains([':', '?']) && cwd.join(mapper).is_file();
        is_file
            && std::fs::read_to_string(cwd.join(mapper))
                .is_ok_and(|text| text.lines().all(|line| line.is_empty() || line.starts_with("$root ")))
    };
    mappers.peek().is_some() && mappers.all(is_empty)
}

/// The arguments that can matter to the cache.
pub fn without_unused(cwd: &Path, args: &[String]) -> Vec<String> {
    let are_unused = are_unused(cwd, args);
    args.iter().filter(|arg| !are_unused || !is_option(arg)).cloned().collect()
}

//! Finds a misspelt option of a dependency, with which CMake would build another library than was meant.

use cubinet_base::{Result, nearest};
use cubinet_manifest::Dependency;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Refuses one that CMake has not read, and that no script in `source` names. `warnings` and `cache` are CMake's.
pub fn refuse_unknown(dependency: &Dependency, warnings: &str, cache: &str, source: &Path) -> Result<()> {
    let unread = warnings.split_once("were not used by the project:").map_or("", |(_, list)| list);
    let is_unread = |name: &str| unread.split_whitespace().any(|word| word == name);
    let is_cmakes = |name: &str| name.starts_with("CMAKE_") || name.starts_with("FETCHCONTENT_");
    let mut names = dependency.options.iter().map(|(name, _)| name.as_str());
    let Some(unknown) = names.find(|name| is_unread(name) && !is_cmakes(name) && !is_named_in(source, name)) else {
        return Ok(());
    };
    let known = cache.lines().filter_map(|line| Some(line.split_once(':')?.0));
    let known: Vec<String> = known.filter(|name| *name != unknown && !name.contains(' ')).map(str::to_owned).collect();
    let help = match nearest(unknown, &known) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "take it out of `options`".to_owned(),
    };
    Err(dependency.name.error(format!("`{}` has no option `{unknown}`", dependency.name.value)).help(help))
}

/// An option may be read only on another platform, or only with another option.
fn is_named_in(source: &Path, name: &str) -> bool {
    let is_script =
        |path: &PathBuf| path.ends_with("CMakeLists.txt") || path.extension().is_some_and(|it| it == "cmake");
    let mut scripts = WalkDir::new(source).into_iter().flatten().map(walkdir::DirEntry::into_path).filter(is_script);
    scripts.any(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains(name))
}

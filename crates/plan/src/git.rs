//! What git knows of a project's version and files.

use cubinet_base::Version;
use cubinet_exec::answer_of;
use std::path::Path;
use std::process::Command;

fn ask(folder: &Path, args: &[&str]) -> Option<String> {
    // Without the first option, `--dirty` would write to the index.
    let answer = answer_of(Command::new("git").arg("--no-optional-locks").args(args).current_dir(folder))?;
    Some(answer.trim_end().to_owned())
}

/// The numbers of the last tag that has any, as in `v2.1.0`.
pub fn last_version(folder: &Path) -> Option<Version> {
    version_of(&ask(folder, &["describe", "--tags", "--abbrev=0", "--match=*[0-9]*"])?)
}

fn version_of(tag: &str) -> Option<Version> {
    Version::leading(&tag[tag.find(|c: char| c.is_ascii_digit())?..])
}

/// The paths below `folder` that git does not ignore. `None` outside a repository.
pub fn files(folder: &Path) -> Option<Vec<String>> {
    let listed = ask(folder, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    Some(listed.split_terminator('\0').map(str::to_owned).collect())
}

/// Those of them that git tracks.
pub fn tracked_files(folder: &Path) -> Vec<String> {
    ask(folder, &["ls-files", "-z"]).unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
}

/// A header that names the version and the commit. Outside a repository they are `unknown`.
pub fn version_header(folder: &Path, project: &str, version: &str) -> String {
    let prefix = project.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let prefix = if prefix.starts_with(|c: char| c.is_ascii_digit()) { format!("_{prefix}") } else { prefix };
    let values = [
        ("VERSION", Some(version.to_owned())),
        ("GIT_VERSION", ask(folder, &["describe", "--tags", "--always", "--dirty"])),
        ("GIT_COMMIT", ask(folder, &["rev-parse", "HEAD"])),
    ];
    // git allows quotes in a tag's name, but no backslash or line break.
    let line = |(name, value): (&str, Option<String>)| {
        format!("#define {prefix}_{name} \"{}\"\n", value.as_deref().unwrap_or("unknown").replace('"', "\\\""))
    };
    format!("#pragma once\n{}", values.map(line).concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_tags() {
        cubinet_fuzz::text(&["v2.1.0", "édition-2.1.0-rc1"], |tag| version_of(tag) == Some(Version(vec![2, 1, 0])));
    }
}

//! What git knows of a project's version and files.

use cubinet_base::paths;
use cubinet_exec::answer_of;
use cubinet_package::{Checkout, Tag};
use cubinet_provision::LOCK_FILE;
use std::path::{Path, PathBuf};
use std::process::Command;

/// How many tags that name no version are passed over.
const MOST_OTHER_TAGS: usize = 200;

fn ask(folder: &Path, args: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    // Without the first option, `status` would write to the index.
    command.arg("--no-optional-locks").args(args).current_dir(folder);
    // A hook sets these for its own repository, and as paths from its top.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    Some(answer_of(&mut command)?.trim_end_matches('\n').to_owned())
}

/// `None` outside a repository, and in a folder that is no part of its repository.
pub fn checkout(folder: &Path) -> Option<Checkout> {
    // A build may add to the lock file, and the next must still have the same version.
    let changes =
        ask(folder, &["status", "--porcelain", "--untracked-files=no", "--", ":/", &format!(":!{LOCK_FILE}")])?;
    if ask(folder, &["check-ignore", "--quiet", cubinet_manifest::FILE_NAME]).is_some() {
        return None;
    }
    // A copy that was unpacked in someone else's checkout must not take that one's version.
    if !folder.join(".git").exists() && tracked_files(folder).is_empty() {
        return None;
    }
    let Some(commit) = ask(folder, &["rev-parse", "--verify", "HEAD"]) else {
        return Some(Checkout { is_dirty: true, ..Checkout::default() });
    };
    let (tag, distance) = match last_tag(folder) {
        Some((tag, distance)) => (Some(tag), distance),
        None => (None, ask(folder, &["rev-list", "--count", "HEAD"])?.parse().ok()?),
    };
    Some(Checkout { tag, distance, commit, is_dirty: !changes.is_empty() })
}

/// The nearest tag that names a version, and the number of commits since.
fn last_tag(folder: &Path) -> Option<(Tag, u64)> {
    let mut args = crate::words(["describe", "--tags", "--long", "--match=*[0-9]*"]);
    for _ in 0..MOST_OTHER_TAGS {
        let described = ask(folder, &args.iter().map(String::as_str).collect::<Vec<_>>())?;
        let (name, distance, _) = split_description(&described)?;
        let Some(tag) = Tag::parse(name) else {
            args.push(format!("--exclude={name}"));
            continue;
        };
        // A release often has the commit of its last candidate.
        let others = ask(folder, &["tag", &format!("--points-at=refs/tags/{name}^{{commit}}")]).unwrap_or_default();
        let mut others: Vec<Tag> = others.lines().filter_map(Tag::parse).collect();
        // Beside `v1.3.0`, a tag such as `docs-2.0` is that of something else.
        let has_plain = others.iter().any(|other| other.prefix.is_empty());
        others.retain(|other| if has_plain { other.prefix.is_empty() } else { other.prefix == tag.prefix });
        let highest = others.into_iter().max();
        return Some((highest.unwrap_or(tag), distance));
    }
    None
}

/// The tag, the distance and the commit in `v1.2-3-gabcdef0`.
pub fn split_description(text: &str) -> Option<(&str, u64, &str)> {
    let (rest, commit) = text.rsplit_once("-g")?;
    let (tag, distance) = rest.rsplit_once('-')?;
    Some((tag, distance.parse().ok()?, commit))
}

pub fn is_shallow(folder: &Path) -> bool {
    ask(folder, &["rev-parse", "--is-shallow-repository"]).is_some_and(|answer| answer == "true")
}

/// All that the repository around `folder` tracks. A submodule is one entry. `None` outside a repository.
pub fn tracked(folder: &Path) -> Option<Vec<PathBuf>> {
    list(folder, &["ls-files", "-z", "--cached", "--", ":/"])
}

/// The files below `folder` that git neither tracks nor ignores.
pub fn untracked(folder: &Path) -> Vec<PathBuf> {
    list(folder, &["ls-files", "-z", "--others", "--exclude-standard"]).unwrap_or_default()
}

fn list(folder: &Path, args: &[&str]) -> Option<Vec<PathBuf>> {
    Some(ask(folder, args)?.split_terminator('\0').map(|name| paths::tidy(&folder.join(name))).collect())
}

/// What git tracks below `folder`, as paths from there.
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

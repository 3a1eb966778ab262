//! Turns lists of files and globs into files.

use crate::{At, Texts};
use cubinet_base::{Diagnostic, Result, paths};
use globset::{GlobBuilder, GlobMatcher};
use std::collections::HashSet;
use std::path::Path;
use walkdir::WalkDir;

pub const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The files that `patterns` name, as paths from `folder`: in the patterns' order, and sorted within each.
pub fn find_sources(folder: &Path, patterns: &[At<String>]) -> Result<Texts> {
    let mut files = Texts::new();
    for pattern in patterns {
        if let Some(unwanted) = pattern.value.strip_prefix('!') {
            let unwanted = matcher(pattern, &paths::text(paths::tidy_from(folder, unwanted.as_ref())))?;
            files.retain(|file| !unwanted.is_match(&file.value));
        } else {
            files.extend(matches(folder, pattern)?.into_iter().map(|file| pattern.with(file)));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.value.clone()));
    Ok(files)
}

/// `glob` is what `pattern` stands for. `*` stays within a folder.
pub fn matcher(pattern: &At<String>, glob: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(glob).literal_separator(true).build().map_err(|error| {
        pattern.error(format!("this is not a glob: {}", error.kind())).help("write one such as \"src/**/*.cu\"")
    })?;
    Ok(glob.compile_matcher())
}

fn matches(folder: &Path, pattern: &At<String>) -> Result<Vec<String>> {
    let text = paths::text(paths::tidy_from(folder, pattern.value.as_ref()));
    if folder.join(&text).is_file() {
        return Ok(vec![text]);
    }
    let Some(wildcard) = text.find(WILDCARDS) else { return Err(missing(folder, pattern, &text)) };
    let (base, rest) = text.split_at(text[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    // Most globs are `*.ENDING`, and building a matcher takes longer than reading their folder.
    let ending =
        rest.strip_prefix('*').filter(|ending| !ending.contains(WILDCARDS) && !ending.contains(['/', '\\', '}']));
    let glob = if ending.is_none() { Some(matcher(pattern, rest)?) } else { None };
    let (top, output) = (folder.join(base), folder.join("build"));
    let is_match = |path: &Path| match &glob {
        Some(glob) => glob.is_match(path),
        None => path.as_os_str().as_encoded_bytes().ends_with(ending.unwrap_or_default().as_bytes()),
    };
    let depth = if rest.contains("**") { usize::MAX } else { rest.split('/').count() };
    // As in a shell, hidden files are left out; editors keep their lock files so.
    let is_searched = |entry: &walkdir::DirEntry| {
        let is_built =
            || entry.file_type().is_dir() && (entry.path() == output || entry.path().join(".cubinet").is_dir());
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_built()
    };
    let mut found = Vec::new();
    for entry in WalkDir::new(&top).max_depth(depth).follow_links(true).into_iter().filter_entry(is_searched).flatten()
    {
        if entry.file_type().is_file()
            && let Ok(path) = entry.path().strip_prefix(&top)
            && is_match(path)
        {
            let not_text = || {
                pattern.error(format!("the name of {} is not UTF-8", entry.path().display())).help("rename the file")
            };
            found.push(format!("{base}{}", path.to_str().ok_or_else(not_text)?));
        }
    }
    found.sort();
    if found.is_empty() {
        return Err(pattern.error(format!("no file matches `{}`", pattern.value)).help(
            "paths start at the manifest's folder; `*` stays within a folder, and `**/` goes into all below it",
        ));
    }
    Ok(found)
}

fn missing(folder: &Path, pattern: &At<String>, text: &str) -> Diagnostic {
    if folder.join(text).is_dir() {
        let help = format!("name its files, as in \"{text}/**/*.cu\"");
        return pattern.error(format!("`{text}` is a folder")).help(help);
    }
    let parent = Path::new(text).parent().unwrap_or(Path::new(""));
    let neighbours = paths::entries(&folder.join(parent));
    let neighbours: Vec<String> = neighbours.iter().map(|path| paths::text(parent.join(paths::name(path)))).collect();
    let help = cubinet_base::nearest(text, &neighbours).map_or_else(
        || "paths start at the manifest's folder, and use `/`".to_owned(),
        |near| format!("did you mean `{near}`?"),
    );
    pattern.error(format!("there is no file `{text}`")).help(help)
}

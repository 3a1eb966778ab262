//! The files that a dependency's CMake build has read besides its own sources: headers, libraries and CMake files.

use cubinet_base::{Diagnostic, Digest, Hasher, IoContext, Result, paths, strings};
use cubinet_engine::{Command, Streams};
use cubinet_store::{Moment, Stamp};
use cubinet_toolchain::Session;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
struct OutsideFile {
    path: String,
    /// While the file has this, it need not be read.
    stamp: Option<Stamp>,
    digest: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct OutsideFiles(Vec<OutsideFile>);

/// Empty for a file that is gone.
fn digest_of(session: &Session, path: &Path) -> String {
    session.engine.hashes.of(path).map_or(String::new(), |digest| digest.to_string())
}

impl OutsideFiles {
    /// Of `paths`, for a build that began at `started`. What lies in the home never changes, so it is left out.
    pub fn new(session: &Session, paths: BTreeSet<PathBuf>, started: Moment) -> Self {
        let home = session.home.folder.canonicalize().unwrap_or(session.home.folder.clone());
        let is_outside = |path: &PathBuf| path.is_file() && !path.canonicalize().is_ok_and(|it| it.starts_with(&home));
        let file = |path: PathBuf| {
            let digest = digest_of(session, &path);
            let stamp = Stamp::of_file(&path).filter(|stamp| stamp.is_before(started));
            // Of a file that was saved during the build, nobody knows which version was read.
            let digest = if stamp.is_some() { digest } else { "unknown".to_owned() };
            OutsideFile { path: paths::text(path), stamp, digest }
        };
        Self(paths.into_iter().filter(is_outside).map(file).collect())
    }

    /// Stands for how they differ now from what the build has read. `None` if they do not.
    pub fn changes(&self, session: &Session) -> Option<Digest> {
        let (mut changes, mut has_any) = (Hasher::new("changes"), false);
        for file in &self.0 {
            if file.stamp.is_some() && file.stamp == Stamp::of_file(file.path.as_ref()) {
                continue;
            }
            let digest = digest_of(session, file.path.as_ref());
            if digest != file.digest {
                changes.field(&file.path).field(digest);
                has_any = true;
            }
        }
        if has_any { Some(changes.finish()) } else { None }
    }
}

/// All that Ninja would watch in the build tree `build`, if there is one.
pub fn read_by(session: &Session, build: &Path) -> Result<Vec<PathBuf>> {
    let Ok(rules) = fs::read(build.join("build.ninja")) else { return Ok(Vec::new()) };
    let program = session.home.packages().tool("ninja", "ninja")?;
    let command = Command { program, args: strings(["-t", "deps"]), cwd: build.to_owned(), env: Vec::new() };
    let listed = session.engine.run_at_once(&command, Streams::Captured).cannot("run", &command.program)?;
    if !listed.status.is_success() {
        let said = String::from_utf8_lossy(&listed.stderr);
        return Err(Diagnostic::failure(format!("Ninja cannot list the headers of {}:\n{said}", build.display())));
    }
    let headers = String::from_utf8_lossy(&listed.stdout);
    let headers = headers.lines().filter_map(|line| line.strip_prefix("    ")).map(str::to_owned);
    let names: BTreeSet<String> = headers.chain(named_in_statements(&String::from_utf8_lossy(&rules))).collect();
    Ok(names.iter().map(|name| paths::tidy(&build.join(name))).collect())
}

/// The words after the colon of each `build` statement, which CMake writes on one line. Its inputs are among them.
fn named_in_statements(rules: &str) -> Vec<String> {
    let mut names = Vec::new();
    for statement in rules.lines().filter_map(|line| line.strip_prefix("build ")) {
        let (mut characters, mut words) = (statement.chars(), vec![String::new()]);
        while let Some(character) = characters.next() {
            let literal = match character {
                '$' => characters.next(),
                ':' | ' ' => {
                    if character == ':' {
                        words.clear();
                    }
                    words.push(String::new());
                    None
                }
                _ => Some(character),
            };
            if let Some(word) = words.last_mut() {
                word.extend(literal);
            }
        }
        names.extend(words.into_iter().filter(|word| !word.is_empty()));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: &str = "# build no: a\nbuild o$:ut: LINK a.o | /my$ é/$$x$:.a\n  FLAGS = b\n";

    #[test]
    fn a_statement_names_its_inputs() {
        assert_eq!(named_in_statements(RULES), ["LINK", "a.o", "|", "/my é/$x:.a"]);
    }

    #[test]
    fn fuzz_statements() {
        cubinet_fuzz::text(&[RULES], |text| !named_in_statements(text).is_empty());
    }
}

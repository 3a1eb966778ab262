//! Finds a stored result that still holds because only comments and white space have changed.

use super::edit::{self, Edit};
use super::lexer::{Spliced, contains, directive, lines};
use super::macros::{Macros, possible_directives};
use super::options;
use super::sources::Sources;
use crate::context::Context;
use cubinet_base::{Digest, OrLog, paths};
use cubinet_engine::{Candidate, Fact, Hit, Inputs};
use cubinet_store::{Moment, Stamp};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use tracing::debug;

/// Programs, libraries and bitcode.
const TOOL_MAGICS: [&[u8]; 2] = [b"\x7fELF", b"BC\xc0\xde"];
const PRECOMPILED_MAGIC: &[u8] = b"gpch";

/// What is read of a file to learn its kind. Most headers are shorter.
const HEAD_BYTES: usize = 32 << 10;

/// A file whose tokens are what they were.
struct Edited {
    path: String,
    old: Digest,
    new: Digest,
    stamp: Stamp,
    source: Spliced,
    edit: Edit,
}

/// The candidate as a hit, if it holds but for edits that the compiler could not tell. Also gives what is to be
/// stored with it for today's sources.
pub fn despite_edits(context: &Context, candidate: &Candidate, sources: &Sources) -> Option<(Hit, Sources)> {
    let mut files = Vec::new();
    let hit = candidate.confirm(&context.engine.hashes, &mut |path, old| {
        let file = edited(context, sources, path, old)?;
        // A file written within this tick of the clock could change again and keep its stamp.
        let stamp = if file.stamp.is_before(Moment::now()) { file.stamp } else { Stamp::default() };
        let fact = Fact::Content(file.new, stamp);
        files.push(file);
        Some(fact)
    })?;
    if let Err(reason) = check(sources, &hit, &files) {
        debug!("passed over a result with the same tokens: {reason}");
        return None;
    }
    debug!("hit: only comments and white space have changed");
    let mut renewed = sources.clone();
    for file in &files {
        context.engine.store.put_file(file.path.as_ref()).or_log("keep a copy of a source");
        renewed.editable.iter_mut().filter(|digest| **digest == file.old).for_each(|digest| *digest = file.new);
    }
    Some((hit, renewed))
}

fn edited(context: &Context, sources: &Sources, path: &str, old: &Digest) -> Option<Edited> {
    if !sources.editable.contains(old) {
        return None;
    }
    let old_text = fs::read(context.engine.store.blob_path(old)?).ok()?;
    let (stamp, new_text) = read_stamped(path)?;
    if Digest::of(&old_text) != *old {
        return None;
    }
    let source = Spliced::new(&new_text)?;
    let edit = edit::between(&Spliced::new(&old_text)?, &source, sources.dialect)?;
    Some(Edited { path: path.to_owned(), old: *old, new: Digest::of(&new_text), stamp, source, edit })
}

fn read_stamped(path: &str) -> Option<(Stamp, Vec<u8>)> {
    // Opening a pipe would wait for its writer.
    let stamp = Stamp::of(&fs::metadata(path).ok().filter(fs::Metadata::is_file)?);
    let text = fs::read(path).ok()?;
    if Stamp::of_file(path.as_ref())? == stamp { Some((stamp, text)) } else { None }
}

fn check(sources: &Sources, hit: &Hit, files: &[Edited]) -> Result<(), String> {
    let messages = [&hit.saved.stdout[..], &hit.saved.stderr].concat();
    for file @ Edited { path, edit, .. } in files {
        if sources.sees_positions && *edit != Edit::default() {
            return Err(format!("the program may see positions, which have changed in {path}"));
        }
        if !messages.is_empty() && may_be_quoted(file, &messages, sources) {
            return Err(format!("a message may be about {path}"));
        }
        if has_twin(file, files, &hit.inputs) {
            return Err(format!("`#pragma once` may take {path} for another file"));
        }
    }
    let macros = read_macros(sources, &hit.inputs)?;
    let shows_line =
        |file: &&Edited| file.edit.first_moved.is_some_and(|from| macros.may_expand_line(&file.source, from));
    match files.iter().find(shows_line) {
        Some(file) => Err(format!("`__LINE__` may have moved in {}", file.path)),
        None => Ok(()),
    }
}

/// A message that gives or quotes a line names its file, unless `#line` has renamed that.
fn may_be_quoted(file: &Edited, messages: &[u8], sources: &Sources) -> bool {
    let name = paths::name(&file.path);
    let Some(tokens) = file.source.tokens(sources.dialect.has_raw_strings) else { return true };
    // Other names may be escaped or wrapped.
    !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte))
        || contains(messages, &name)
        || lines(&tokens).filter_map(directive).any(|(name, _)| matches!(name, b"line" | [b'0'..=b'9', ..]))
}

/// Whether another file had, or now has, the same bytes.
fn has_twin(file: &Edited, files: &[Edited], inputs: &Inputs) -> bool {
    let is_other = |path: &str| Stamp::of_file(Path::new(path)) != Some(file.stamp);
    files.iter().any(|other| other.old == file.old && other.stamp != file.stamp)
        || inputs.files().any(|(path, digest)| [file.old, file.new].contains(digest) && is_other(path))
}

/// Reads every source of the compile, as any may define a macro that an edited one uses.
fn read_macros(sources: &Sources, inputs: &Inputs) -> Result<Macros, String> {
    let mut macros = Macros::new(sources.dialect.has_raw_strings, sources.has_ndebug);
    let mut add = |text: &[u8]| {
        let source = Spliced::new(text).ok_or("may have a trigraph")?;
        if possible_directives(&source.text, "embed").next().is_some() {
            return Err("may embed a file");
        }
        if options::may_be_in_pragma(&source.text) {
            return Err("may turn on a warning about comments");
        }
        macros.add(&source);
        Ok(())
    };
    add(sources.definitions.as_bytes()).map_err(|reason| format!("the command line {reason}"))?;
    let mut seen = HashSet::new();
    for (path, fact) in &inputs.0 {
        let (Fact::Content(digest, stamp) | Fact::Dated(digest, stamp) | Fact::Twin(digest, stamp)) = fact else {
            continue;
        };
        if !seen.insert(digest) {
            continue;
        }
        let text = read_source(path, digest, *stamp).map_err(|error| format!("{path}: {error}"))?;
        add(&text).map_err(|reason| format!("{path} {reason}"))?;
    }
    Ok(macros)
}

/// The file that was seen with this digest and stamp, or no text if it is a tool.
fn read_source(path: &str, digest: &Digest, stamp: Stamp) -> io::Result<Vec<u8>> {
    let (mut file, mut text) = (File::open(path)?, Vec::with_capacity(HEAD_BYTES));
    file.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut text)?;
    if TOOL_MAGICS.iter().any(|magic| text.starts_with(magic)) {
        return Ok(Vec::new());
    }
    if text.starts_with(PRECOMPILED_MAGIC) {
        return Err(io::Error::other("the macros of a precompiled header cannot be read"));
    }
    if text.len() == HEAD_BYTES {
        file.read_to_end(&mut text)?;
    }
    if Stamp::of(&file.metadata()?) != stamp && Digest::of(&text) != *digest {
        return Err(io::Error::other("it has changed again"));
    }
    Ok(text)
}

//! The facts that a result depends on, and whether they still hold.

use crate::{Roots, environment, locale};
use cubinet_base::{Digest, Hasher, paths};
use cubinet_store::{FileHashes, Moment, Stamp};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What was so of a subject: a path, a program's name, or `$` and a variable's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fact {
    /// The stamp only spares hashing the file again.
    Content(Digest, Stamp),
    /// The content, and the second at which it was last modified.
    Dated(Digest, Stamp),
    /// The command wrote this file besides its outputs. The cache could not restore it, so the result is not stored.
    SideOutput(Digest, Stamp),
    File,
    Folder,
    /// A lookup that failed. A header that appears here would shadow another.
    Absent,
    Listing(Digest),
    Executable(bool),
    Leads(Lookup, Option<String>),
    /// The digest of the value, if it is set.
    Variable(Option<Digest>),
    /// The digest of all variables, for a command that may have read any.
    Environment(Digest),
    /// The locale's, which the C library reads unseen.
    Encoding(String),
    Processor(Digest),
    /// Like [`Self::Dated`], but a cached result only needs to know which files with this content have the same second.
    Twin(Digest, Stamp),
}

/// A way from a name to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lookup {
    /// Where `PATH` leads for the program of this name.
    Program,
    /// The subject is `$VARIABLE/NAME`: the first file of that name in the variable's folders.
    Search,
    /// The path without links, if there are any on the way.
    Resolved,
    /// What the link holds.
    Link,
    /// The name that `PWD` has for the folder, if that is not its real one.
    Alias,
}

/// Why what a command depends on is not known. Such a result is never stored, and never up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Incomplete {
    Untraced,
    /// It started a program that the tracer did not reach.
    ChildEscaped,
    ChildKilled,
    InputChanged,
    /// It talked to another process, or read from a pipe.
    Socket,
}

impl Incomplete {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Untraced => "what it reads cannot be traced",
            Self::ChildEscaped => "it starts a program that cannot be traced",
            Self::ChildKilled => "a signal ended one of its programs",
            Self::InputChanged => "a file that it read changed while it ran",
            Self::Socket => "it reads from a socket or a pipe",
        }
    }
}

/// Facts by subject. Where a path has more than one, the others' subjects go on after a NUL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs(pub BTreeMap<String, Fact>);

/// The path or name that a subject is about.
pub fn name_of(subject: &str) -> &str {
    subject.split_once('\0').map_or(subject, |(name, _)| name)
}

impl Lookup {
    fn follow(self, name: &str) -> Option<String> {
        let found = match self {
            Self::Program => find_program(name),
            Self::Search => {
                let (variable, file) = name.strip_prefix('$')?.split_once('/')?;
                let mut candidates =
                    std::env::split_paths(environment::value(variable)?).map(|folder| folder.join(file));
                candidates.find(|candidate| candidate.exists())
            }
            Self::Resolved => match fs::canonicalize(name) {
                Ok(real) if real == paths::fold(name.as_ref()) => None,
                real => Some(real.unwrap_or_default()),
            },
            Self::Link => fs::read_link(name).ok(),
            Self::Alias => alias_of(name.as_ref()),
        };
        found.map(paths::text)
    }
}

/// The relative folders of `PATH` that come first stand before the path. What they hold depends on where a command runs,
/// and is among its other facts.
fn find_program(name: &str) -> Option<PathBuf> {
    let mut way = Vec::new();
    for folder in std::env::split_paths(environment::value("PATH")?) {
        let candidate = folder.join(name);
        let is_program = || candidate.metadata().is_ok_and(|file| file.is_file() && paths::is_executable(&file));
        if folder.is_relative() {
            way.push(candidate);
        } else if is_program() {
            way.push(candidate);
            break;
        }
    }
    if way.is_empty() { None } else { std::env::join_paths(way).ok().map(PathBuf::from) }
}

/// The name by which a shell has reached `folder`, if that is through a link. Compilers put it in debug information.
pub fn alias_of(folder: &Path) -> Option<PathBuf> {
    let alias = Path::new(environment::value("PWD")?);
    let place = |path: &Path| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let is_alias = alias != folder && alias.is_absolute() && place(alias)? == place(folder)?;
    if is_alias { Some(alias.to_owned()) } else { None }
}

impl Inputs {
    pub const ENVIRONMENT: &str = "$*";

    /// Adds where `name` leads today.
    pub fn look_up(&mut self, lookup: Lookup, name: &str) {
        let subject = if name.starts_with('/') { format!("{name}\0{lookup:?}") } else { name.to_owned() };
        self.0.insert(subject, Fact::Leads(lookup, lookup.follow(name)));
    }

    /// Adds the variable's value of today.
    pub fn add_variable(&mut self, name: &str) {
        self.0.insert(format!("${name}"), Fact::Variable(environment::digest(name, &Roots::default())));
    }

    /// Adds the facts of another command. Fails if the two saw different things.
    pub fn merge(&mut self, other: Self) -> Result<(), Incomplete> {
        for (path, fact) in other.0 {
            match (self.0.get(&path), &fact) {
                (
                    Some(Fact::File | Fact::Folder),
                    Fact::Content(..) | Fact::Dated(..) | Fact::Twin(..) | Fact::Listing(_),
                )
                | (None, _) => drop(self.0.insert(path, fact)),
                (Some(Fact::Content(old, _)), Fact::Dated(new, _) | Fact::Twin(new, _)) if old == new => {
                    drop(self.0.insert(path, fact))
                }
                (Some(Fact::Twin(old, a)), Fact::Dated(new, b)) if old == new && a.second() == b.second() => {
                    drop(self.0.insert(path, fact))
                }
                (Some(Fact::Content(..) | Fact::Dated(..) | Fact::Twin(..)), Fact::File)
                | (Some(Fact::Listing(_)), Fact::Folder) => {}
                (Some(Fact::Content(old, _) | Fact::Dated(old, _) | Fact::Twin(old, _)), Fact::Content(new, _))
                    if old == new => {}
                (Some(Fact::Dated(old, a) | Fact::Twin(old, a)), Fact::Dated(new, b) | Fact::Twin(new, b))
                    if old == new && a.second() == b.second() => {}
                (Some(old), new) if old == new => {}
                _ => return Err(Incomplete::InputChanged),
            }
        }
        Ok(())
    }

    pub fn digest(&self, path: &str) -> Option<&Digest> {
        if let Fact::Content(digest, _) = self.0.get(path)? { Some(digest) } else { None }
    }

    /// The files that were read.
    pub fn files(&self) -> impl Iterator<Item = (&str, &Digest)> {
        self.0.iter().filter_map(|(path, fact)| match fact {
            Fact::Content(digest, _) | Fact::Dated(digest, _) | Fact::Twin(digest, _) => Some((path.as_str(), digest)),
            _ => None,
        })
    }

    /// Makes the times of these files count too, as a [`Fact::Dated`] or a [`Fact::Twin`].
    pub fn add_dates(&mut self, dated: fn(Digest, Stamp) -> Fact, is_dated: impl Fn(&str, &Digest) -> bool) {
        for (path, fact) in &mut self.0 {
            if let Fact::Content(digest, stamp) = *fact
                && is_dated(path, &digest)
            {
                *fact = dated(digest, stamp);
            }
        }
    }

    /// The files that the command wrote besides its outputs.
    pub fn side_outputs(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, fact)| matches!(fact, Fact::SideOutput(..))).map(|(path, _)| path.as_str())
    }

    /// The names and values of the variables that were read, and are set.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all = environment::all().iter().map(|(name, value)| (name.as_str(), value.as_str()));
        all.filter(|(name, _)| self.0.contains_key(&format!("${name}")))
    }

    /// The facts as they are stored, with placeholders for the roots.
    pub(crate) fn hidden(&self, roots: &Roots) -> Vec<(String, Fact)> {
        // Another checkout has other folders above it.
        let is_above_root = |path: &str| roots.folders().any(|root| root != path && Path::new(root).starts_with(path));
        let kept = self.0.iter().filter(|(path, fact)| {
            !matches!(fact, Fact::Folder | Fact::Leads(Lookup::Resolved, None)) || !is_above_root(name_of(path))
        });
        let hide = |(subject, fact): (&String, &Fact)| {
            let fact = match fact {
                Fact::Leads(lookup, Some(found)) => Fact::Leads(*lookup, Some(roots.hide_path(found))),
                Fact::Variable(_) | Fact::Environment(_) => Fact::of_variables(subject, roots),
                other => other.clone(),
            };
            (roots.hide_path(subject), fact)
        };
        // The project's own files come first: they are the ones that change.
        kept.map(hide).sorted_by(|a, b| a.0.cmp(&b.0)).collect()
    }
}

impl Fact {
    /// Today's, for one variable or for [`Inputs::ENVIRONMENT`].
    pub(crate) fn of_variables(subject: &str, roots: &Roots) -> Self {
        if subject == Inputs::ENVIRONMENT {
            Self::Environment(environment::digest_of_all(roots))
        } else {
            Self::Variable(environment::digest(subject.strip_prefix('$').unwrap_or(subject), roots))
        }
    }

    /// With each entry's kind, which `find -type` reads from the listing alone.
    pub(crate) fn of_listing(folder: &Path) -> Option<Self> {
        let described = |entry: fs::DirEntry| {
            let kind = entry.file_type().map_or(0, |kind| u8::from(kind.is_dir()) + 2 * u8::from(kind.is_symlink()));
            [entry.file_name().as_encoded_bytes(), &[kind]].concat()
        };
        let entries = fs::read_dir(folder).ok()?.flatten().map(described).sorted();
        Some(Self::Listing(Hasher::new("listing").list(entries).finish()))
    }
}

/// The fact as it stands today, if it still holds.
pub fn confirm(hashes: &FileHashes, subject: &str, fact: Fact) -> Option<Fact> {
    let path = Path::new(subject);
    let holds = match &fact {
        Fact::Content(digest, old) => {
            return Some(Fact::Content(*digest, confirm_content(hashes, path, digest, old)?));
        }
        Fact::SideOutput(digest, old) => confirm_content(hashes, path, digest, old).is_some(),
        Fact::Dated(digest, old) => {
            Stamp::of_file(path)?.second() == old.second() && confirm_content(hashes, path, digest, old).is_some()
        }
        Fact::Twin(digest, old) => {
            let stamp = confirm_content(hashes, path, digest, old)?;
            let has_its_date = Stamp::of_file(path)?.second() == old.second();
            return if has_its_date { Some(Fact::Twin(*digest, stamp)) } else { None };
        }
        Fact::File => path.is_file(),
        Fact::Folder => path.is_dir(),
        Fact::Absent => !path.exists(),
        Fact::Listing(_) => Fact::of_listing(path).as_ref() == Some(&fact),
        Fact::Executable(was) => paths::is_executable(&fs::metadata(name_of(subject)).ok()?) == *was,
        Fact::Leads(lookup, found) => lookup.follow(name_of(subject)) == *found,
        Fact::Variable(_) | Fact::Environment(_) => Fact::of_variables(subject, &Roots::default()) == fact,
        Fact::Encoding(encoding) => locale::encoding() == *encoding,
        Fact::Processor(processor) => environment::processor() == *processor,
    };
    if holds { Some(fact) } else { None }
}

/// Gives the twins among hidden facts today's dates, if the same files share a second as did then.
pub fn redate_twins(facts: &mut [(String, Fact)], roots: &Roots) {
    let (mut moves, mut twins) = (BTreeSet::new(), Vec::new());
    for (subject, fact) in facts {
        match fact {
            Fact::Dated(digest, old) => _ = moves.insert((*digest, old.second(), old.second())),
            Fact::Twin(digest, old) => {
                let Some(today) = Stamp::of_file(roots.reveal(subject.clone()).as_ref()) else { return };
                moves.insert((*digest, old.second(), today.second()));
                twins.push((old, today));
            }
            _ => {}
        }
    }
    let have_parted = !moves.iter().map(|(digest, then, _)| (digest, then)).all_unique();
    let have_met = !moves.iter().map(|(digest, _, today)| (digest, today)).all_unique();
    if !have_parted && !have_met {
        let moved = twins.into_iter().filter(|(old, today)| old.second() != today.second());
        moved.for_each(|(old, today)| *old = today.date_alone());
    }
}

/// Whether a header may have `#pragma once`, however that is spaced or spelled.
pub fn may_have_pragma_once(holds: impl Fn(&str) -> bool) -> bool {
    holds("ragma") && holds("once")
}

/// Like [`confirm`], for a fact as [`Inputs::hidden`] gave it.
pub fn confirm_hidden(hashes: &FileHashes, subject: &str, fact: Fact, roots: &Roots) -> Option<Fact> {
    match fact {
        Fact::Variable(Some(_)) | Fact::Environment(_) if Fact::of_variables(subject, roots) != fact => None,
        Fact::Variable(Some(_)) | Fact::Environment(_) => Some(Fact::of_variables(subject, &Roots::default())),
        Fact::Leads(lookup, found) => {
            confirm(hashes, subject, Fact::Leads(lookup, found.map(|found| roots.reveal(found))))
        }
        other => confirm(hashes, subject, other),
    }
}

/// The stamp to keep, if the file has that content.
fn confirm_content(hashes: &FileHashes, path: &Path, digest: &Digest, old: &Stamp) -> Option<Stamp> {
    let stamp = Stamp::of_file(path)?;
    if stamp == *old {
        return Some(stamp);
    }
    // A file written within this tick of the clock could change again and keep its stamp.
    let kept = if stamp.is_before(Moment::now()) { stamp } else { *old };
    if hashes.of_stamped(path, stamp).ok()? == *digest { Some(kept) } else { None }
}

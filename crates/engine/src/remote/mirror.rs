//! A copy of some of this machine's paths, with the folders and links that lead to them.

use crate::may_have_pragma_once;
use crate::system::is_kernels;
use cubinet_base::paths;
use cubinet_store::{BlobId, FileHashes, Stamp};
use itertools::Itertools;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// As many as Linux follows.
const MOST_LINKS: u32 = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    Folder,
    /// Its target is relative.
    Link(String),
    File {
        source: PathBuf,
        blob: BlobId,
        is_executable: bool,
        /// Whether other commands need it too, as they do a tool or a header.
        is_common: bool,
    },
}

pub struct Mirror<'a> {
    hashes: &'a FileHashes,
    /// Files here belong to this command alone.
    scratch: PathBuf,
    /// By path with no links in it.
    pub nodes: HashMap<PathBuf, Node>,
}

/// Follows `path` through the nodes that `node` gives, and returns where it ends.
fn follow(path: &Path, links_left: u32, node: &mut dyn FnMut(&Path) -> Option<Node>) -> Option<PathBuf> {
    let mut here = PathBuf::from("/");
    for part in path.components() {
        match part {
            Component::ParentDir => drop(here.pop()),
            Component::Normal(name) => {
                here.push(name);
                if let Node::Link(target) = node(&here)? {
                    here = follow(&here.with_file_name(target), links_left.checked_sub(1)?, node)?;
                }
            }
            _ => {}
        }
    }
    Some(here)
}

impl<'a> Mirror<'a> {
    pub fn new(hashes: &'a FileHashes, scratch: &Path) -> Self {
        Self { hashes, scratch: scratch.canonicalize().unwrap_or_default(), nodes: HashMap::new() }
    }

    /// Adds `path`, if it exists, and returns where it leads.
    pub fn add(&mut self, path: &Path) -> Option<PathBuf> {
        follow(path, MOST_LINKS, &mut |path| {
            if !self.nodes.contains_key(path) {
                let node = self.read(path)?;
                self.nodes.insert(path.to_owned(), node);
            }
            self.nodes.get(path).cloned()
        })
    }

    /// Where `path` leads in the mirror.
    pub fn find(&self, path: &Path) -> Option<PathBuf> {
        follow(path, MOST_LINKS, &mut |path| self.nodes.get(path).cloned())
    }

    /// The headers with `#pragma once` that have the bytes of another, each with the second of its last change.
    pub fn equal_guarded_headers(&self) -> io::Result<Vec<(&Path, i64)>> {
        let files = self.nodes.iter().filter_map(|(path, node)| match node {
            Node::File { blob, is_common: true, .. } => Some((blob.digest, path.as_path())),
            _ => None,
        });
        let mut headers = Vec::new();
        for equal in files.into_group_map().into_values().filter(|equal| equal.len() > 1) {
            let text = fs::read(equal[0])?;
            if may_have_pragma_once(|word| memchr::memmem::find(&text, word.as_bytes()).is_some()) {
                for path in equal {
                    headers.push((path, Stamp::of(&fs::metadata(path)?).second()));
                }
            }
        }
        headers.sort();
        Ok(headers)
    }

    /// The node for what is at `path` now.
    pub fn read(&self, path: &Path) -> Option<Node> {
        if is_kernels(path) {
            return None;
        }
        let metadata = path.symlink_metadata().ok()?;
        if metadata.is_symlink() {
            let target = fs::read_link(path).ok()?;
            let relative = match target.strip_prefix("/") {
                Ok(from_top) => paths::relative(path.parent()?, Path::new("/")).join(from_top),
                Err(_) => target,
            };
            return Some(Node::Link(relative.to_str()?.to_owned()));
        }
        if !metadata.is_file() {
            return if metadata.is_dir() { Some(Node::Folder) } else { None };
        }
        Some(Node::File {
            source: path.to_owned(),
            blob: BlobId { digest: self.hashes.of_bytes(path, Stamp::of(&metadata)).ok()?, bytes: metadata.len() },
            is_executable: paths::is_executable(&metadata),
            is_common: !path.starts_with(&self.scratch),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cubinet_store::Store;

    #[test]
    fn links_and_the_folders_on_the_way_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        for file in ["real/include/a.h", "real/include/unused.h", "real/bin/tool"] {
            paths::write_if_changed(&top.join(file), b"text").unwrap();
        }
        paths::link(&top.join("real/bin"), &top.join("bin")).unwrap();
        paths::link("loop".as_ref(), &top.join("loop")).unwrap();
        let hashes = FileHashes::new(Store::open(&top.join("cache"), 1 << 20).unwrap());
        let mut mirror = Mirror::new(&hashes, &top.join("cache"));

        assert_eq!(mirror.add(&top.join("bin/../include/a.h")), Some(top.join("real/include/a.h")));
        assert!(matches!(&mirror.nodes[&top.join("bin")], Node::Link(target) if target.starts_with("../")));
        assert_eq!(mirror.find(&top.join("bin")), Some(top.join("real/bin")));
        for left_out in ["bin/tool", "real/include/unused.h"] {
            assert_eq!(mirror.find(&top.join(left_out)), None);
        }
        assert_eq!([mirror.add(&top.join("loop")), mirror.add("/dev/null".as_ref())], [None, None]);
    }
}

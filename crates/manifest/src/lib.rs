//! Reads `cubinet.toml`.
//!
//! Loading checks the whole file against [`schema`], also the parts that this build will not use. The rest is
//! resolved in steps, as facts become known: options, then the toolchain, then dependencies, then targets.

mod check;
pub mod describe;
mod facts;
mod model;
mod node;
mod packaging;
mod resolve;
mod schema;
mod sources;
mod targets;

pub use facts::{Facts, Options, Profile};
pub use globset::GlobMatcher;
pub use model::*;
pub use node::At;
pub use packaging::{Component, Deb, Packaging, Pythons, Sdist, Tar, Wheel};
pub use resolve::check_version;
pub use sources::{find_sources, matcher};

use cubinet_base::{Diagnostic, IoContext, Result, SourceFile};
use node::Node;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const FILE_NAME: &str = "cubinet.toml";

const MOST_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub struct Manifest {
    pub folder: PathBuf,
    root: Node,
}

impl Manifest {
    pub fn load(folder: &Path) -> Result<Self> {
        let (path, mut bytes) = (folder.join(FILE_NAME), Vec::new());
        std::fs::File::open(&path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
            .cannot("read", &path)?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err(Diagnostic::usage(format!("{} is larger than 1 MiB", path.display()))
                .help("shorten it with globs and `for-each`"));
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
            Diagnostic::usage(format!("{}, line {line}, is not UTF-8", path.display())).help("save the file as UTF-8")
        })?;
        Self::parse(folder, &text)
    }

    pub fn parse(folder: &Path, text: &str) -> Result<Self> {
        let file = SourceFile { path: folder.join(FILE_NAME), text: text.trim_start_matches('\u{feff}').to_owned() };
        let root = Node::parse(&Arc::new(file))?;
        check::check(&root)?;
        Ok(Self { folder: folder.to_owned(), root })
    }
}

/// Replaces each `{name}` that `value_of` knows. Other braces are the user's own, and stay.
pub fn replace_placeholders(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut pieces = text.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((value_of(name)?, rest))) {
            Some((value, rest)) => filled.extend([&value, rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}

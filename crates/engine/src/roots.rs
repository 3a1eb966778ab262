//! Takes the folders that differ between checkouts out of keys and entries, and puts today's back.

use cubinet_base::paths;
use memchr::memmem;
use std::path::Path;

/// Starts a placeholder; the root's letter follows.
const MARK: u8 = 1;

/// Folders that may be elsewhere next time, each under a letter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roots {
    folders: Vec<(u8, String)>,
    /// Tells this use of a key from others. It counts only for a result that is pinned to it.
    label: Option<String>,
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'+' | b'~' | 0x80..)
}

impl Roots {
    /// The letter of the folder of installed packages.
    pub const PACKAGES: u8 = b'h';

    /// Adds `folder`, unless it overlaps a root or holds the system's headers: those do not move with it.
    pub fn with(mut self, letter: u8, folder: &Path) -> Self {
        let overlaps =
            self.folders.iter().any(|(_, root)| folder.starts_with(root) || Path::new(root).starts_with(folder));
        if !overlaps && folder.is_absolute() && !Path::new("/usr/local").starts_with(folder) {
            self.folders.push((letter, paths::text(folder)));
        }
        self
    }

    /// Like [`Self::with`], but `folder` may hold roots. Those keep their own letters.
    pub fn around(mut self, letter: u8, folder: &Path) -> Self {
        if !self.holds(folder) {
            self.folders.extend(Self::default().with(letter, folder).folders);
        }
        self
    }

    /// Whether the path is within a root.
    pub fn holds(&self, path: &Path) -> bool {
        self.folders().any(|root| path.starts_with(root))
    }

    /// The same roots, as they are written after `escape`.
    pub fn escaped(&self, escape: impl Fn(&str) -> String) -> Self {
        Self { folders: self.folders.iter().map(|(letter, root)| (*letter, escape(root))).collect(), ..self.clone() }
    }

    pub fn labelled(self, label: String) -> Self {
        Self { label: Some(label), ..self }
    }

    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// A root's placeholder and its path: the same folder in another role is no match.
    pub(crate) fn pin(&self, root: &str) -> String {
        self.hide_path(root) + root
    }

    pub(crate) fn has_pin(&self, pin: &str) -> bool {
        self.folders().chain(self.label()).any(|root| self.pin(root) == pin)
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.folders.iter().map(|(_, root)| root.as_str())
    }

    pub fn lettered(&self) -> impl Iterator<Item = (u8, &str)> {
        self.folders.iter().map(|(letter, root)| (*letter, root.as_str()))
    }

    /// Replaces each path's root in `text` by its placeholder.
    pub fn hide_bytes(&self, text: &[u8]) -> Vec<u8> {
        self.folders.iter().fold(text.to_vec(), |text, (letter, root)| {
            let (mut hidden, mut done) = (Vec::with_capacity(text.len()), 0);
            for start in memmem::find_iter(&text, root) {
                let (before, end) = (&text[..start], start + root.len());
                // What stands before a path, such as `-I`, holds no slash.
                let starts_path = before.iter().rev().find(|byte| !is_in_name(**byte)) != Some(&b'/');
                if starts_path && !text.get(end).is_some_and(|next| is_in_name(*next)) {
                    hidden.extend_from_slice(&text[done..start]);
                    hidden.extend([MARK, *letter]);
                    done = end;
                }
            }
            hidden.extend_from_slice(&text[done..]);
            hidden
        })
    }

    pub fn reveal_bytes(&self, text: &[u8]) -> Vec<u8> {
        let mut pieces = text.split(|byte| *byte == MARK);
        let mut revealed = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            match self.folders.iter().find(|(letter, _)| piece.first() == Some(letter)) {
                Some((_, root)) => revealed.extend(root.bytes().chain(piece[1..].iter().copied())),
                None => revealed.extend([MARK].iter().chain(piece)),
            }
        }
        revealed
    }

    pub fn hide(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.hide_bytes(text.as_bytes())).into_owned()
    }

    /// Like [`Self::hide`], for a text that is one path.
    pub fn hide_path(&self, path: &str) -> String {
        let under = |(letter, root): &(u8, String)| {
            let rest = path.strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with(['/', '\0']))?;
            Some(format!("{}{}{rest}", char::from(MARK), char::from(*letter)))
        };
        self.folders.iter().find_map(under).unwrap_or_else(|| path.to_owned())
    }

    pub fn reveal(&self, text: String) -> String {
        if text.contains(char::from(MARK)) {
            String::from_utf8_lossy(&self.reveal_bytes(text.as_bytes())).into_owned()
        } else {
            text
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn roots(folder: &str) -> Roots {
        Roots::default().with(b'p', Path::new(folder))
    }

    #[test]
    fn only_whole_leading_folders_move() {
        let moved = |text: &str| roots("/b").reveal(roots("/a é").hide(text));
        assert_eq!(moved("-I/a é/x,-I/a é /a é/y.h:3"), "-I/b/x,-I/b /b/y.h:3");
        for text in ["/a éz/x", "/other/a é/x", "/a é.old"] {
            assert_eq!(moved(text), text);
        }
    }

    #[test]
    fn system_and_nested_folders_are_no_roots() {
        let all = ["/", "/usr", "/p/q", "/p", "/p/q/build", "/t"]
            .iter()
            .fold(Roots::default(), |all, folder| all.with(b'x', Path::new(folder)));
        assert_eq!(all.folders().collect::<Vec<_>>(), ["/p/q", "/t"]);
    }

    #[test]
    fn a_root_within_another_moves_by_itself() {
        let nested = |inner: &str, outer: &str| roots(inner).around(b'o', Path::new(outer));
        let hidden = nested("/a/tmp/1", "/a").hide("/a/tmp/1/k.cu /a/tmp/12 /a");
        assert_eq!(nested("/b/tmp/2", "/b").reveal(hidden), "/b/tmp/2/k.cu /b/tmp/12 /b");
        assert_eq!(nested("/a", "/a/tmp").folders().count(), 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn hiding_loses_nothing(text in "[/ab =é]{0,16}") {
            prop_assert_eq!(roots("/a").reveal(roots("/a").hide(&text)), text.clone());
            prop_assert_eq!(roots("/a").reveal(roots("/a").hide_path(&text)), text);
        }
    }
}

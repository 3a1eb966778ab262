//! One pass over preprocessed C++: its digests, its headers, and what makes a shortcut unsound.

use crate::gnu::outline::defined_name;
use crate::gnu::pragmas::Pragmas;
use cubinet_base::{Digest, Hasher, paths};
use cubinet_engine::Roots;
use memchr::memmem::{self, Finder};
use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};

/// With these a program sees where its own text stands, after preprocessing.
const POSITION_BUILTINS: [&[u8]; 4] = [b"LINE", b"COLUMN", b"FILE", b"source_location"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Tokens,
    /// Keeps line breaks and indentation, which gcc and clang warn about when they read the source itself.
    Layout,
    /// The output of `cudafe++`, which keeps device code between `#if 0` and `#endif`.
    Generated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub path: String,
    pub is_system: bool,
    /// Its preprocessed size, with what it includes.
    pub bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub exact: Digest,
    /// The same for texts that differ only in white space and in the lines and files that they claim to come from.
    pub tokens: Digest,
    /// Like `tokens`, with placeholders for the checkout's folders. Given if they show in the code.
    pub tokens_of_any_checkout: Option<Digest>,
    pub bytes: u64,
    pub headers: Vec<Header>,
    /// Whether line numbers and file names can reach the program, so that `tokens` is no key for it.
    pub sees_positions: bool,
    /// Whether a string looks like a date or a time.
    pub shows_clock: bool,
    /// Whether the source itself has code, and not only its headers.
    pub has_own_code: bool,
    /// The roots that show in the code itself, as through `__FILE__`.
    pub shown_roots: Vec<String>,
    /// These two are filled in only with [`Mode::Layout`], the macros only for the text of `gcc -E -dU`.
    pub pragmas: Pragmas,
    pub used_macros: HashSet<Vec<u8>>,
}

impl Scan {
    pub fn of(text: impl Read, mode: Mode, roots: &Roots) -> io::Result<Self> {
        let mut scanner = Scanner::new(mode, roots);
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, text), Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 {
            scanner.line(&line);
            line.clear();
        }
        Ok(scanner.finish())
    }

    /// The headers worth showing in a profile, each with its share of the text.
    pub fn largest_headers(&self) -> Vec<(String, f64)> {
        let mut headers: Vec<&Header> = self.headers.iter().collect();
        headers.sort_by_key(|header| std::cmp::Reverse(header.bytes));
        headers
            .iter()
            .take(30)
            .map(|header| {
                (paths::text(paths::tidy(header.path.as_ref())), header.bytes as f64 / self.bytes.max(1) as f64)
            })
            .collect()
    }
}

struct Scanner<'a> {
    mode: Mode,
    scan: Scan,
    exact: Hasher,
    tokens: Hasher,
    /// It parts from `tokens` where the checkout first shows.
    tokens_of_any_checkout: Option<Hasher>,
    checkout: Roots,
    /// Token text that is not hashed yet.
    pending: Vec<u8>,
    last: u8,
    is_after_space: bool,
    /// What ends the raw string or comment that is open.
    closer: Option<Vec<u8>>,
    is_system: bool,
    skipped_depth: usize,
    /// The files being included, each with the offset at which it began.
    open_headers: Vec<(usize, u64)>,
    header_indices: HashMap<String, usize>,
    roots: Vec<(&'a str, Finder<'a>)>,
}

/// Of `roots`, those of the project and its build. Others than ASCII ones might be spelled otherwise in a compiler's output.
pub fn checkout(roots: &Roots) -> Roots {
    let own = roots.lettered().filter(|(letter, root)| b"pb".contains(letter) && root.is_ascii());
    own.fold(Roots::default(), |checkout, (letter, root)| checkout.with(letter, root.as_ref()))
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// No token runs on through one of these, so white space beside it means nothing.
fn stands_alone(byte: u8) -> bool {
    matches!(byte, b'(' | b')' | b'{' | b'}' | b';' | b',' | b'[' | b']' | b'\n')
}

impl<'a> Scanner<'a> {
    fn new(mode: Mode, roots: &'a Roots) -> Self {
        let none = Digest([0; 32]);
        Self {
            mode,
            scan: Scan {
                exact: none,
                tokens: none,
                tokens_of_any_checkout: None,
                bytes: 0,
                headers: Vec::new(),
                sees_positions: false,
                shows_clock: false,
                has_own_code: false,
                shown_roots: Vec::new(),
                pragmas: Pragmas::default(),
                used_macros: HashSet::new(),
            },
            exact: Hasher::new("text"),
            tokens: Hasher::new("tokens"),
            tokens_of_any_checkout: None,
            checkout: checkout(roots),
            pending: Vec::new(),
            last: b'\n',
            is_after_space: false,
            closer: None,
            is_system: false,
            skipped_depth: 0,
            open_headers: Vec::new(),
            header_indices: HashMap::new(),
            roots: roots.folders().map(|root| (root, Finder::new(root))).collect(),
        }
    }

    fn finish(mut self) -> Scan {
        self.flush();
        let tokens_of_any_checkout = self.tokens_of_any_checkout.map(|tokens| tokens.finish());
        Scan { exact: self.exact.finish(), tokens: self.tokens.finish(), tokens_of_any_checkout, ..self.scan }
    }

    /// Called between lines only, so no name or path is cut in two.
    fn flush(&mut self) {
        let text = &self.pending;
        let shows_checkout = || self.checkout.folders().any(|root| memmem::find(text, root.as_bytes()).is_some());
        if self.mode == Mode::Tokens && (self.tokens_of_any_checkout.is_some() || shows_checkout()) {
            let tokens = self.tokens_of_any_checkout.get_or_insert_with(|| self.tokens.clone());
            tokens.stream(&self.checkout.hide_bytes(text));
        }
        self.tokens.stream(text);
        let names_position =
            |start: usize| POSITION_BUILTINS.iter().any(|name| text[start + "__builtin_".len()..].starts_with(name));
        self.scan.sees_positions |= memmem::find_iter(text, "__builtin_").any(names_position);
        let shown = self.roots.extract_if(.., |(_, finder)| finder.find(text).is_some());
        self.scan.shown_roots.extend(shown.map(|(root, _)| root.to_owned()));
        self.pending.clear();
    }

    fn line(&mut self, line: &[u8]) {
        self.exact.stream(line);
        self.scan.bytes += line.len() as u64;
        let trimmed = line.trim_ascii();
        if self.closer.is_none() && trimmed.starts_with(b"#") {
            self.directive(trimmed);
        } else {
            self.scan.has_own_code |= self.open_headers.is_empty() && !trimmed.is_empty();
            let before = (self.pending.len(), self.last, self.is_after_space);
            if self.mode == Mode::Layout && !trimmed.is_empty() {
                self.emit(b"\n");
                self.pending.extend(line.iter().take_while(|byte| byte.is_ascii_whitespace()));
            }
            // Skipped text is read too: a raw string in it may hold a line that looks like `#endif`.
            self.code(line);
            if self.skipped_depth > 0 {
                self.pending.truncate(before.0);
                (self.last, self.is_after_space) = (before.1, before.2);
            }
        }
        if self.pending.len() > 1 << 16 {
            self.flush();
        }
    }

    fn directive(&mut self, line: &[u8]) {
        let rest = line[1..].trim_ascii_start();
        if rest.first().is_some_and(u8::is_ascii_digit) {
            if self.skipped_depth == 0 {
                self.line_marker(rest);
            }
        } else if self.skipped_depth > 0 && rest.starts_with(b"if") || self.mode == Mode::Generated && rest == b"if 0" {
            self.skipped_depth += 1;
        } else if self.skipped_depth > 0 && rest.starts_with(b"endif") {
            self.skipped_depth -= 1;
        } else if self.skipped_depth == 0 || self.skipped_depth == 1 && rest.starts_with(b"el") {
            self.skipped_depth = 0;
            if self.mode == Mode::Layout {
                self.scan.used_macros.extend(defined_name(line).map(<[u8]>::to_vec));
                if let Some(text) = rest.strip_prefix(b"pragma") {
                    self.scan.pragmas.note(text);
                }
            }
            for part in [b"\n", line, b"\n"] {
                self.emit(part);
            }
        }
    }

    /// `12 "file" 1 3`: a line, a file, and flags for entering (1), returning (2) and system headers (3).
    fn line_marker(&mut self, marker: &[u8]) {
        let (Some(open), Some(close)) = (memchr::memchr(b'"', marker), memchr::memrchr(b'"', marker)) else { return };
        let (path, flags) = (marker.get(open + 1..close).unwrap_or_default(), &marker[close + 1..]);
        let is_system = flags.contains(&b'3');
        // Other markers only say where a macro's tokens came from.
        if flags.contains(&b'1') || flags.contains(&b'2') {
            self.scan.pragmas.enter_file(is_system);
        }
        // System headers are forgiven warnings and some errors.
        if std::mem::replace(&mut self.is_system, is_system) != is_system {
            self.emit(b"\n#system\n");
        }
        if flags.contains(&b'1') {
            let (path, headers) = (unescape(path), &mut self.scan.headers);
            let index = *self.header_indices.entry(path).or_insert_with_key(|path| {
                headers.push(Header { path: path.clone(), is_system, bytes: 0 });
                headers.len() - 1
            });
            self.open_headers.push((index, self.scan.bytes));
        } else if flags.contains(&b'2')
            && let Some((index, start)) = self.open_headers.pop()
        {
            self.scan.headers[index].bytes += self.scan.bytes - start;
        }
    }

    fn emit(&mut self, text: &[u8]) {
        let (Some(&first), Some(&last)) = (text.first(), text.last()) else { return };
        if std::mem::take(&mut self.is_after_space) && !stands_alone(self.last) && !stands_alone(first) {
            self.pending.push(b' ');
        }
        self.pending.extend_from_slice(text);
        self.last = last;
    }

    fn code(&mut self, mut rest: &[u8]) {
        while let Some(&first) = rest.first() {
            let length = if let Some(closer) = &self.closer {
                let end = memmem::find(rest, closer).map(|start| start + closer.len());
                if end.is_some() {
                    self.closer = None;
                }
                end.unwrap_or(rest.len())
            } else if first.is_ascii_whitespace() {
                self.is_after_space = true;
                rest = rest.trim_ascii_start();
                continue;
            } else {
                self.token_length(rest)
            };
            self.emit(&rest[..length]);
            rest = &rest[length..];
        }
    }

    fn token_length(&mut self, text: &[u8]) -> usize {
        match text {
            [quote @ (b'"' | b'\''), ..] => {
                let mut end = 1;
                while let Some(byte) = text.get(end).filter(|byte| *byte != quote) {
                    end += 1 + usize::from(*byte == b'\\');
                }
                let length = text.len().min(end + 1);
                self.scan.shows_clock |= looks_like_clock(&text[..length]);
                length
            }
            // Comments are left only by `-C`.
            [b'/', b'/', ..] => text.len(),
            [b'/', b'*', ..] => {
                self.closer = Some(b"*/".to_vec());
                2
            }
            // An apostrophe within a number separates digits.
            [b'0'..=b'9', ..] => {
                let goes_on = |at: usize| {
                    is_word(text[at])
                        || text[at] == b'.'
                        || text[at] == b'\'' && text.get(at + 1).is_some_and(u8::is_ascii_alphanumeric)
                };
                (1..text.len()).find(|at| !goes_on(*at)).unwrap_or(text.len())
            }
            [first, ..] if is_word(*first) => {
                let (word, rest) = text.split_at(text.iter().position(|byte| !is_word(*byte)).unwrap_or(text.len()));
                let is_raw = rest.starts_with(b"\"") && matches!(word, b"R" | b"LR" | b"uR" | b"UR" | b"u8R");
                if !is_raw {
                    return word.len();
                }
                let Some(open) = memchr::memchr(b'(', rest) else { return word.len() };
                self.closer = Some([b")", &rest[1..open], b"\""].concat());
                word.len() + open + 1
            }
            _ => 1,
        }
    }
}

/// Whether a string holds the like of `12:00:00` or ` 5 2026`.
fn looks_like_clock(string: &[u8]) -> bool {
    let fits = |shape: &[u8]| {
        string.windows(shape.len()).any(|text| {
            text.iter()
                .zip(shape)
                .all(|(byte, wanted)| if *wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted })
        })
    };
    fits(b"00:00:00") || fits(b"0 0000")
}

/// gcc escapes quotes and backslashes in a line marker; clang also writes other bytes in octal.
fn unescape(mut text: &[u8]) -> String {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, rest)
            }
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn scan(text: &str, mode: Mode) -> Scan {
        Scan::of(text.as_bytes(), mode, &Roots::default().with(b'p', "/my/project".as_ref())).unwrap()
    }

    fn tokens(text: &str) -> Digest {
        scan(text, Mode::Tokens).tokens
    }

    #[test]
    fn positions_and_spacing_do_not_count() {
        assert_eq!(
            tokens("# 1 \"a.cu\"\nint f(int a) { return a; }\n"),
            tokens("# 9 \"b.cu\"\n\nint  f (int\n# 30 \"b.cu\"\n a)\n{\nreturn a ;}")
        );
    }

    #[test]
    fn everything_else_counts() {
        for (a, b) in [
            ("a + +b", "a ++b"),
            ("\"a  b\"", "\"a b\""),
            ("\"\\\"  b\"", "\"\\\" b\""),
            ("'\"' , \"a  b\"", "'\"' , \"a b\""),
            ("1'000, \"'  \"", "1'000, \"' \""),
            ("R\"x(\n\n)\" )x\"", "R\"x(\n)\" )x\""),
            ("R\"(\n# 1 \"a\"\n)\"", "R\"(\n# 2 \"a\"\n)\""),
            ("#pragma unroll\n2;", "#pragma unroll 2\n;"),
            ("// a\nb", "// a b"),
            ("# 1 \"a.h\" 1 3\nint a;", "# 1 \"a.h\" 1\nint a;"),
            ("#if 0\na\n#endif", "#if 0\nb\n#endif"),
        ] {
            assert_ne!(tokens(a), tokens(b), "{a}");
        }
    }

    #[test]
    fn layout_keeps_indentation_but_not_blank_lines() {
        let layout = |text| scan(text, Mode::Layout).tokens;
        assert_eq!(layout("if (a)\n  b;\nc;\n"), layout("\n\nif (a)\n\n  b;\nc;\n"));
        assert_ne!(layout("if (a)\n  b;\nc;\n"), layout("if (a)\n  b;\n  c;\n"));
    }

    #[test]
    fn generated_text_drops_device_bodies_alone() {
        let generated = |body: &str, after: &str| {
            scan(&format!("void k();\n#if 0\n{body}\n#endif\n{after}\n"), Mode::Generated).tokens
        };
        assert_eq!(generated("{ 1; }", "a"), generated("#if 0\n{ R\"(\n#endif\n)\"; }\n#endif", "a"));
        assert_ne!(generated("{ 1; }", "a"), generated("{ 1; }", "b"));
        assert_ne!(generated("#else\na", ""), generated("#else\nb", ""));
    }

    #[test]
    fn hazards_are_seen() {
        let calm = scan("# 1 \"/my/project/a.cu\"\nint a = __builtin_expect(1, 1);", Mode::Tokens);
        assert!(!calm.sees_positions && !calm.shows_clock && calm.shown_roots.is_empty());
        assert!(scan("int a = __builtin_LINE();", Mode::Tokens).sees_positions);
        assert!(scan("f(\"Jan  1 1970\");", Mode::Tokens).shows_clock);
        assert_eq!(scan("f(\"/my/project/a.cu\");", Mode::Tokens).shown_roots, ["/my/project"]);
    }

    #[test]
    fn headers_are_listed_once() {
        let text =
            "# 1 \"a\\\\\\303\\251.h\" 1\n# 1 \"s.h\" 1 3\nint a;\n# 2 \"a.h\" 2\n# 1 \"s.h\" 1 3\n# 5 \"fake.y\"\n";
        let headers = scan(text, Mode::Tokens).headers;
        assert_eq!(
            headers.iter().map(|h| (h.path.as_str(), h.is_system)).collect::<Vec<_>>(),
            [("a\\é.h", false), ("s.h", true)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn any_text_is_scanned(text in "(R\"|[\"'\\\\()#/*0 \n1aé]|if 0|endif|__builtin_){0,30}") {
            for mode in [Mode::Tokens, Mode::Layout, Mode::Generated] {
                prop_assert_eq!(scan(&text, mode).bytes, text.len() as u64);
            }
        }

        #[test]
        fn token_lists_and_digests_match_one_to_one(
            lists in prop::array::uniform2(prop::collection::vec((prop::sample::select(vec!["a", "b", "+", "(", "1'0", "\" \"", "\"  \"", "R\"(\n)\""]), "[ \n]{1,2}"), 0..3))
        ) {
            let [a, b] = lists.each_ref().map(|list| tokens(&list.iter().map(|(token, gap)| format!("{token}{gap}")).collect::<String>()));
            prop_assert_eq!(a == b, lists[0].iter().map(|t| t.0).eq(lists[1].iter().map(|t| t.0)));
        }
    }

    #[test]
    fn fuzz_preprocessed_text() {
        let sample = "# 1 \"/my/project/a\\303\\251.cu\"\n# 1 \"/usr/b.h\" 1 3 4\n#pragma once\n#line 7 \"c.h\"\n#if 0\nint a = 1'0;\n#endif\n\
    auto b = R\"x(\n)x\" u8\"\\\"\" '\\''; /* c */ int d = __builtin_LINE() + 1e+5;\n";
        cubinet_fuzz::text(&[sample], |text| {
            [Mode::Tokens, Mode::Layout, Mode::Generated]
                .into_iter()
                .for_each(|mode| assert_eq!(scan(text, mode).bytes, text.len() as u64));
            true
        });
    }
}

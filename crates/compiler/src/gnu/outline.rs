//! A source without its comments, as gcc's warnings see it.
//!
//! Preprocessed text does not show which tokens came from a macro, nor how lines were indented. Many warnings depend on both.

use cubinet_base::{Digest, Hasher};
use memchr::memmem;
use std::collections::HashSet;

/// A comment with one of these may silence the warning about falling through to the next `case`.
const SPEAKING: [&[u8]; 2] = [b"fall", b"no break"];

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of the comment or literal at `start`, if one begins there.
fn piece_at(text: &[u8], start: usize) -> Option<usize> {
    let (before, rest) = text.split_at(start);
    let until =
        |from: usize, end: &[u8]| memmem::find(&rest[from..], end).map_or(rest.len(), |at| from + at + end.len());
    match rest {
        [b'/', b'*', ..] => Some(until(2, b"*/")),
        [b'/', b'/', ..] => Some(memchr::memchr(b'\n', rest).unwrap_or(rest.len())),
        [b'"', ..] if before.ends_with(b"R") => {
            let open = memchr::memchr(b'(', rest)?;
            Some(until(open, &[b")", &rest[1..open], b"\""].concat()))
        }
        // An apostrophe within a number separates digits.
        [b'\'', ..] if before.last().is_some_and(u8::is_ascii_hexdigit) => None,
        [quote @ (b'"' | b'\''), ..] => {
            let mut end = 1;
            while let Some(byte) = rest.get(end).filter(|byte| *byte != quote && **byte != b'\n') {
                end += 1 + usize::from(*byte == b'\\');
            }
            Some(rest.len().min(end + 1))
        }
        _ => None,
    }
}

/// `text` with spaces in place of comments, so that all else keeps its line and column.
fn without_comments(text: &[u8]) -> Vec<u8> {
    let (mut code, mut done) = (text.to_vec(), 0);
    while let Some(start) = memchr::memchr3(b'/', b'"', b'\'', &text[done..]).map(|offset| done + offset) {
        let length = piece_at(text, start);
        done = start + length.unwrap_or(1);
        if text[start] == b'/' && length.is_some() {
            let comment = text[start..done].to_ascii_lowercase();
            if !SPEAKING.iter().any(|words| memmem::find(&comment, words).is_some()) {
                code[start..done].iter_mut().filter(|byte| !byte.is_ascii_whitespace()).for_each(|byte| *byte = b' ');
            }
        }
    }
    code
}

fn indentation(line: &[u8]) -> usize {
    let blanks = line.iter().take_while(|byte| byte.is_ascii_whitespace());
    blanks.fold(0, |column, byte| if *byte == b'\t' { column / 8 * 8 + 8 } else { column + 1 })
}

/// The name that a line defines.
pub fn defined_name(line: &[u8]) -> Option<&[u8]> {
    let name =
        line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start().strip_prefix(b"define")?.trim_ascii_start();
    name.split(|byte| !is_word(*byte)).next()
}

/// Leaves out blank lines, comments, and the definitions of macros that are not among `used`.
pub fn digest(text: &[u8], used: &HashSet<Vec<u8>>) -> Digest {
    let (mut outline, code) = (Hasher::new("outline"), without_comments(text));
    let (mut is_skipping, mut comment_column) = (false, usize::MAX);
    for (line, written) in code.split(|byte| *byte == b'\n').zip(text.split(|byte| *byte == b'\n')) {
        let line = line.trim_ascii_end();
        is_skipping |= defined_name(line).is_some_and(|name| !name.is_empty() && !used.contains(name));
        if is_skipping || line.is_empty() {
            is_skipping &= line.ends_with(b"\\");
            if !written.trim_ascii().is_empty() {
                comment_column = comment_column.min(indentation(written));
            }
            continue;
        }
        // A line further left between two statements silences `-Wmisleading-indentation`.
        if comment_column < indentation(line) {
            outline.field(comment_column.to_le_bytes());
        }
        comment_column = usize::MAX;
        outline.field(line);
    }
    outline.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(text: &str) -> Digest {
        digest(text.as_bytes(), &HashSet::from([b"USED".to_vec()]))
    }

    #[test]
    fn comments_blank_lines_and_unused_macros_do_not_count() {
        let plain = outline("int a = 1'0;\n  f(\"x\");\n");
        assert_eq!(
            plain,
            outline("/* a\n b */\n#define OTHER \\\n 1\nint a = 1'0; // it's\n\n  // c\n  f(\"x\");\r\n")
        );
    }

    #[test]
    fn all_that_a_warning_can_see_counts() {
        for (a, b) in [
            ("#define USED(a) a == a\nUSED(x)", "x == x"),
            ("#define USED 1", "#define USED  1"),
            ("if (a)\n  b;\n  c;", "if (a)\n  b;\n// note\n  c;"),
            ("/* a */ b;", "/* ab */ b;"),
            ("++a; // Falls through", "++a; // goes on"),
            ("f(\"// a\");", "f(\"// b\");"),
            ("R\"x()\" /* a */)x\"", "R\"x()\" /* b */)x\""),
        ] {
            assert_ne!(outline(a), outline(b), "{a}");
        }
    }

    #[test]
    fn fuzz_sources() {
        cubinet_fuzz::text(&["#define A \\\n 'a' /* b */ R\"x(\n)x\" // c\n\t\"\\\"\" 1'0"], |text| {
            assert_eq!(without_comments(text.as_bytes()).len(), text.len());
            assert_eq!(outline(text), outline(&format!("\n{text}")));
            true
        });
    }
}

//! Tells whether a checkout's path in preprocessed text is only handed to functions at run time, as by `assert`.
//!
//! Then nothing is computed from it while compiling: not its length, a hash or a template's argument. It reaches the device
//! code as a string or not at all, and a front end's result that lacks the string holds in other checkouts too.

use cubinet_base::starts_with_any;
use memchr::{memchr, memmem, memrchr};
use std::collections::BTreeSet;

/// A front end may work these out itself, though they are declared as any other function is.
const FOLDED: [&str; 6] = ["str", "mem", "wcs", "index", "rindex", "bcmp"];

/// A name after one of these is used, and not declared.
const BEFORE_A_USE: [&[u8]; 4] = [b"return", b"else", b"do", b"throw"];

/// A statement follows the brackets after one of these.
const BEFORE_A_CONDITION: [&[u8]; 5] = [b"if", b"constexpr", b"while", b"for", b"switch"];

/// A function's name, and the position of an argument.
type Parameter<'a> = (&'a [u8], usize);

/// Whether each of `folders` in `text` stands in a string that is a whole argument for a `const char*` or for `...`.
pub fn are_only_passed_on(text: &[u8], folders: &[&str]) -> bool {
    let is_plain = |(name, position): Parameter| {
        !starts_with_any(&String::from_utf8_lossy(name), &FOLDED) && is_plain_parameter(text, name, position)
    };
    parameters_given(text, folders).is_some_and(|parameters| parameters.into_iter().all(is_plain))
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn line_start(text: &[u8], at: usize) -> usize {
    memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)
}

fn is_line_marker(line: &[u8]) -> bool {
    matches!(line, [b'#', b' ', b'0'..=b'9', ..])
}

/// Words, literals, directives and single signs. Line markers are left out.
fn tokens(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    let next = move || {
        rest = rest.trim_ascii_start();
        let length = match *rest.first()? {
            b'#' => memchr(b'\n', rest).unwrap_or(rest.len()),
            quote @ (b'"' | b'\'') => {
                let mut end = 1;
                while rest.get(end).is_some_and(|byte| *byte != quote && *byte != b'\n') {
                    end += 1 + usize::from(rest[end] == b'\\');
                }
                rest.len().min(end + 1)
            }
            first if is_word(first) => {
                // An apostrophe within a number separates digits.
                let goes_on = |byte: &&u8| is_word(**byte) || **byte == b'\'' && first.is_ascii_digit();
                rest.iter().take_while(goes_on).count()
            }
            _ => 1,
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    };
    std::iter::from_fn(next).filter(|token| !is_line_marker(token))
}

/// The start of a line at or before the statement that first names a folder. The headers before it need no reading.
fn first_statement(text: &[u8], folders: &[&str]) -> usize {
    let in_code = |at: &usize| !is_line_marker(&text[line_start(text, *at)..]);
    let first = folders.iter().filter_map(|folder| memmem::find_iter(text, folder).find(in_code)).min();
    let before = &text[..first.unwrap_or(text.len())];
    memmem::rfind(before, b";\n").map_or(0, |end| end + 2)
}

/// `None` if a folder stands anywhere but in a whole argument of a call by name.
fn parameters_given<'a>(text: &'a [u8], folders: &[&str]) -> Option<BTreeSet<Parameter<'a>>> {
    let code = &text[first_statement(text, folders)..];
    // For each open bracket, the call and its argument under way, as long as those are certain.
    let mut open: Vec<Option<Parameter>> = Vec::new();
    let (mut parameters, mut before) = (BTreeSet::new(), &b""[..]);
    let mut tokens = tokens(code).peekable();
    while let Some(token) = tokens.next() {
        match token {
            b"(" if before.first().is_some_and(|first| is_word(*first)) => open.push(Some((before, 0))),
            b"(" | b"[" | b"{" => open.push(None),
            b")" | b"]" | b"}" => drop(open.pop()),
            b"," => open.last_mut().into_iter().flatten().for_each(|(_, position)| *position += 1),
            // Commas between a template's arguments, and a pack, would upset the count.
            b"<" => open.last_mut().into_iter().for_each(|call| *call = None),
            b"." if before == b"." => open.last_mut().into_iter().for_each(|call| *call = None),
            // Raw strings, and the comments that `-C` leaves, are not read here.
            [b'"', ..] if before.ends_with(b"R") => return None,
            b"/" | b"*" if before == b"/" => return None,
            [first @ (b'"' | b'\'' | b'#'), ..]
                if folders.iter().any(|name| memmem::find(token, name.as_bytes()).is_some()) =>
            {
                let is_whole = matches!(before, b"(" | b",") && matches!(tokens.peek().copied(), Some(b"," | b")"));
                if *first != b'"' || !is_whole {
                    return None;
                }
                parameters.insert((*open.last()?)?);
            }
            _ => {}
        }
        before = token;
    }
    // A path that no literal holds, as in `a/tmp/b`, is code.
    let count = |text: &[u8]| folders.iter().map(|folder| memmem::find_iter(text, folder).count()).sum::<usize>();
    let in_lines = code.split(|byte| *byte == b'\n').filter(|line| !is_line_marker(line)).map(count).sum::<usize>();
    let in_literals = self::tokens(code).filter(|token| token.starts_with(b"\"")).map(count).sum::<usize>();
    if in_lines == in_literals { Some(parameters) } else { None }
}

/// Whether `name` is declared, and each time as a function that takes a pointer at `position` and is not `constexpr`.
fn is_plain_parameter(text: &[u8], name: &[u8], position: usize) -> bool {
    let mut is_declared = false;
    for start in memmem::find_iter(text, name) {
        let (head, rest) = (&text[..start], &text[start + name.len()..]);
        let is_in_word = head.last().into_iter().chain(rest.first()).any(|byte| is_word(*byte));
        if is_in_word || is_line_marker(&text[line_start(text, start)..]) {
            continue;
        }
        let (head, next) = (statement_so_far(head), tokens(rest).next());
        let is_constant =
            |at: usize| matches!(head[at], b"constexpr" | b"consteval") && (at == 0 || head[at - 1] != b"if");
        // The statement began before a lambda's body, so it may be anything.
        let is_cut = matches!(head[..], [b"}", b")" | b">" | b",", ..] | [b"}", b"(", b")", ..]);
        if (0..head.len()).any(is_constant) || is_cut || next == Some(b"=") {
            return false;
        }
        let declares = match head.last().copied().unwrap_or_default() {
            b"*" | b"&" | b">" | b"]" => true,
            b"(" => next == Some(b")"),
            b"}" => next != Some(b"("),
            b")" => next != Some(b"(") || ends_in_specifier(&head),
            word => may_be_specifier(word),
        };
        if declares && !takes_pointer(rest, position) {
            return false;
        }
        is_declared |= declares;
    }
    is_declared
}

/// The tokens of the statement in which `text` ends, less directives. Braces without a `;` may be a value's, as in `A<B{}>`.
fn statement_so_far(text: &[u8]) -> Vec<&[u8]> {
    let lines = &text[memmem::rfind(text, b";\n").unwrap_or(0)..];
    let mut tokens: Vec<&[u8]> = tokens(lines).filter(|token| !token.starts_with(b"#")).collect();
    let mut depth = 0;
    let before = tokens.iter().rposition(|token| {
        depth += i32::from(*token == b"}") - i32::from(*token == b"{");
        depth < 0 || *token == b";"
    });
    tokens.split_off(before.map_or(0, |at| at + 1))
}

fn may_be_specifier(token: &[u8]) -> bool {
    token.first().is_some_and(|first| is_word(*first)) && !BEFORE_A_USE.contains(&token)
}

/// Whether the brackets at the end are those of `decltype` or of an attribute such as `__device__`, and no cast or condition.
fn ends_in_specifier(tokens: &[&[u8]]) -> bool {
    let mut depth = 0;
    let opening = tokens.iter().rposition(|token| {
        depth += i32::from(*token == b")") - i32::from(*token == b"(");
        depth == 0
    });
    let before = opening.and_then(|at| tokens[..at].last());
    before.is_some_and(|word| may_be_specifier(word) && !BEFORE_A_CONDITION.contains(word))
}

/// `declaration` starts after a function's name.
fn takes_pointer(declaration: &[u8], position: usize) -> bool {
    let mut tokens = tokens(declaration);
    if tokens.next() != Some(b"(") {
        return false;
    }
    for index in 0..=position {
        let (mut parameter, mut is_last) = (Vec::new(), true);
        for token in tokens.by_ref() {
            match token {
                b"," | b")" => {
                    is_last = token == b")";
                    break;
                }
                b"(" | b"<" | b"[" => return false,
                _ => parameter.push(token),
            }
        }
        match parameter[..] {
            [b".", b".", b"."] => return true,
            [b"const", b"char", b"*", ..] | [b"char", b"const", b"*", ..] if index == position => return true,
            _ if is_last || parameter.contains(&&b"."[..]) => return false,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECLARATIONS: &str = "# 1 \"/p/a.cu\"\nextern void fail (const char *__text, const char *__file, unsigned __line);\n\
        int print(FILE *stream, const char* format, ...) __attribute__((format(print, 2, 3)));\nusing ::print;\n\
        size_t strlen(const char*);\nconstexpr int hash(const char* text) { return *text; }\n\
        template <int N> void sized(const char (&text)[N]);\ntemplate <class... All> void any(All... all);\n";

    fn passes_on(code: &str) -> bool {
        are_only_passed_on(format!("{DECLARATIONS}{}", code.replace("FILE", "\"/p/a.cu\"")).as_bytes(), &["/p"])
    }

    #[test]
    fn assertions_and_messages_pass_the_path_on() {
        for code in [
            "void f() { (a ? void(0) : fail(\n# 4 \"/p/a.cu\" 3\n\"g(a, \\\")\", FILE, 4)); }",
            "void f() { if constexpr (true) print(out, \"%d %s\", g(1'0, ','), FILE); else print(out, FILE); }",
            "void f() { for (;; g()) print(out, FILE); while (g()) print(out, FILE); (void) print(out, FILE); }",
        ] {
            assert!(passes_on(code), "{code}");
        }
    }

    #[test]
    fn whatever_may_be_computed_from_it_counts() {
        for code in [
            "int a = sizeof(FILE);",
            "int a = hash(FILE);",
            "int a = strlen(FILE);",
            "int a = __builtin_strlen(FILE);",
            "const char* a = FILE;",
            "void f() { sized(FILE); }",
            "void f() { any(1, FILE); }",
            "void f() { print(FILE, \"\"); }",
            "void f() { print(out, FILE[3]); }",
            "void f() { print(out, \"a\" FILE); }",
            "void f() { print(out, Place{1, FILE}); }",
            "void f() { fail(g<1, 2>(), FILE); }",
            "void f() { print(out, R\"(\", FILE, \")\"); }",
            "template <class T> void fail(int, const T&);\nvoid f() { fail(1, FILE); }",
            "void f() { auto fail = g; fail(1, FILE); }",
            "struct fail {};\nvoid f() { fail(1, FILE); }",
            "template <int N> S<N> __attribute__((device)) fail(int, const char (&)[N]);\nint a = sizeof fail(1, FILE);",
            "template <int N> S<N> [[gnu::cold]] fail(int, const char (&)[N]);\nint a = sizeof fail(1, FILE);",
            "template <int N> S<N> (fail)(int, const char (&)[N]);\nint a = sizeof fail(1, FILE);",
            "template <class T> constexpr If<Ok<T>{}, int> size(const char*, T);\nenum { A = size(FILE, 0) };",
            "constexpr If<';'> size(const char*);\nenum { A = size(FILE) };",
            "constexpr decltype([] { return 1; }()) size(const char*);\nenum { A = size(FILE) };",
            "#pragma message FILE",
            "int a = b/p/c;",
        ] {
            assert!(!passes_on(code), "{code}");
        }
    }

    #[test]
    fn fuzz_preprocessed_text() {
        let sample = format!("{DECLARATIONS}void f() {{ fail(\"\\\"\", \"/p/a.cu\", 1'0); }}");
        cubinet_fuzz::text(&[&sample], |text| {
            assert!(!are_only_passed_on(format!("{text};\nint a = sizeof(\"/p\");").as_bytes(), &["/p"]));
            are_only_passed_on(text.as_bytes(), &["/p"])
        });
    }
}

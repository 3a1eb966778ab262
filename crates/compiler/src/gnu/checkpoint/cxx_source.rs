//! A C++ source with heavy headers, whose compiler is paused between its leading includes.

use super::includes::{self, Cut};
use super::parser::{Parser, Parts};
use super::suited_options;
use crate::context::Context;
use crate::gnu::flags;
use crate::scan::Scan;
use crate::{Family, search, tools};
use cubinet_base::{Hasher, OrLog, paths};
use cubinet_engine::checkpoint::{Fallback, Invocation, Pausable};
use cubinet_engine::{Command, Finished, Trace};
use std::fs;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// Of preprocessed text. Less is parsed in about a quarter of a second.
const HEAVY_BYTES: u64 = 768 << 10;

/// Has `preload/checkpoint/parser.c` check that parsing the piece changes no macro, as an unpaired pragma could.
const END_OF_LEXING: &str = "#if __has_builtin(__cubinet_end_of_lexing)\n#endif\n";

pub struct CxxSource<'a> {
    parser: Parser<'a>,
    assemble: Command,
    scan: &'a Scan,
    /// Whether the preprocessor has had nothing to say. In parts, the compiler could say it otherwise.
    was_silent: bool,
    /// The source, as the invocation was given it.
    text: OnceLock<String>,
    was_accepted: AtomicBool,
}

impl<'a> CxxSource<'a> {
    /// `command` compiles the source to `object`. `None` if a checkpoint would gain little, or the compiler is not gcc's.
    pub fn new(
        context: &'a Context<'a>,
        command: &Command,
        object: &Path,
        preprocessed: &Finished,
        scan: &'a Scan,
    ) -> Option<Self> {
        let Context { engine, request, family, wrapper, .. } = *context;
        let is_cxx = |trace: &Trace| trace.processes.iter().any(|process| paths::name(&process.program) == "cc1plus");
        let is_gcc = family == Family::Gcc && wrapper.is_none() && !tools::is_wrapper(&command.program);
        if !engine.has_checkpoints()
            || scan.bytes < HEAVY_BYTES
            || !is_gcc
            || command.args.iter().any(|arg| crate::gnu::modules::is_option(arg))
            || !preprocessed.trace.as_ref().is_some_and(is_cxx)
        {
            return None;
        }
        let (scratch, assembly) = (object.parent()?.to_owned(), object.with_file_name("compiled.s"));
        let to_assembly =
            command.args.iter().map(|arg| if Path::new(arg) == object { paths::text(&assembly) } else { arg.clone() });
        let compile = Command { args: to_assembly.chain(["-S".to_owned()]).collect(), ..command.clone() };
        let assemble = Command {
            args: flags::to_assemble(&command.args, &request.source, &paths::text(&assembly)),
            ..command.clone()
        };
        let program = engine.hashes.of(&command.program).or_log("identify a compiler")?;
        let tool = Hasher::new("tool").field(program).field(paths::text(&command.program)).finish();
        let parser = Parser { context, command: compile, source: request.source.clone(), assembly, tool, scratch };
        let was_silent = preprocessed.is_silent();
        Some(Self { parser, assemble, scan, was_silent, text: OnceLock::new(), was_accepted: AtomicBool::new(false) })
    }

    /// Whether the result is from a compiler that was given the source in parts.
    pub fn was_accepted(&self) -> bool {
        self.was_accepted.load(Ordering::Relaxed)
    }

    /// Whether the text can tell that it is read in parts.
    fn sees_parts(&self, text: &str) -> bool {
        let (Scan { headers, pragmas, shows_clock, has_own_code, .. }, Parser { command, source, .. }) =
            (self.scan, &self.parser);
        let names_base_file = |path: &str| search::mentions(&paths::text(command.cwd.join(path)), &["__BASE_FILE__"]);
        let mut files = headers.iter().filter(|header| !header.path.starts_with('<'));
        pragmas.has_unknown
            || *shows_clock
            // What is made at the end of a source is placed at its last token.
            || !has_own_code
            || pragmas.warnings.iter().any(|pragma| suited_options::warns_of_the_whole(pragma))
            || command.args.iter().map(String::as_str).chain([text]).any(|text| text.contains("__BASE_FILE__"))
            || files.any(|header| {
                paths::name(&header.path) == paths::name(source) || names_base_file(&header.path)
            })
    }

    /// Gives each "In file included from" the source's name and line.
    fn restore_includers(&self, messages: &[u8]) -> Result<Vec<u8>, Fallback> {
        let (_, lines) = parts(self.text.get().ok_or(Fallback::UnsuitedInput)?);
        let (alias, mut restored) = (format!("{}:", self.parser.alias()), String::new());
        for line in str::from_utf8(messages).map_err(|_| Fallback::Messages)?.split_inclusive('\n') {
            let Some((before, after)) = line.split_once(&alias).filter(|(before, _)| before.contains(" from ")) else {
                restored.push_str(line);
                continue;
            };
            let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let number = after[..after.len() - rest.len()].parse::<usize>().ok();
            let number = number.and_then(|number| lines.get(number.checked_sub(1)?)).ok_or(Fallback::Messages)?;
            restored.push_str(&format!("{before}{}:{number}{rest}", self.parser.source));
        }
        Ok(restored.into_bytes())
    }
}

impl Pausable for CxxSource<'_> {
    fn invocation(&self) -> Result<Invocation, Fallback> {
        let text = includes::read_source(&self.parser.command.cwd, &self.parser.source)?;
        if !self.was_silent || self.sees_parts(&text) {
            return Err(Fallback::UnsuitedInput);
        }
        self.parser.invocation(parts(self.text.get_or_init(|| text)).0)
    }

    fn accept(&self, finished: &mut Finished) -> Result<(), Fallback> {
        let Parser { context, command, source, assembly, .. } = &self.parser;
        finished.stderr = self.restore_includers(&finished.stderr)?;
        self.parser.accept(finished)?;
        includes::note_source(&command.cwd.join(source), self.text.get(), finished)?;
        let assembled = context.engine.run_at_once(&self.assemble, tools::COMPILE)?;
        fs::remove_file(assembly)?;
        if !assembled.status.is_success() || !assembled.is_silent() {
            return Err(Fallback::Messages);
        }
        let (Some(trace), Some(later)) = (&mut finished.trace, assembled.trace) else { return Err(Fallback::Lost) };
        trace.append(later);
        self.was_accepted.store(true, Ordering::Relaxed);
        Ok(())
    }
}

/// Also gives the source's line for each line of the pieces, which are numbered as if they were one file.
///
/// Blank lines put text in its place, as gcc stops looking at indentation once it has seen `#line`.
fn parts(text: &str) -> (Parts, Vec<usize>) {
    let (Cut { pieces, body, line }, mut lines) = (includes::cut(text), Vec::new());
    let mut parts = Parts { body: "\n".repeat(line - 1) + body, ..Parts::default() };
    for piece in pieces {
        let mut text = "\n".repeat(lines.len());
        for directive in piece {
            if directive.sees_line {
                text.push_str(&"\n".repeat(directive.line - 1 - lines.len()));
                lines.resize(directive.line - 1, 0);
            }
            text.push_str(directive.text);
            lines.extend((directive.line..).take(directive.text.lines().count()));
        }
        parts.pieces.push(text + END_OF_LEXING);
    }
    (parts, lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_lines_keep_the_body_and_a_condition_in_place() {
        let (parts, lines) = parts("// a\n#include <a>\n\n#include <b>\n#if HERE\n#include <c>\n#endif\nint x;\n");
        let pieces: Vec<_> = parts.pieces.iter().filter_map(|piece| piece.strip_suffix(END_OF_LEXING)).collect();
        assert_eq!(pieces, ["#include <a>\n", "\n#include <b>\n", "\n\n\n\n#if HERE\n#include <c>\n#endif\n"]);
        assert_eq!((&parts.body[..], &lines[..]), ("\n\n\n\n\n\n\nint x;\n", &[2, 4, 0, 0, 5, 6, 7][..]));
    }
}

//! What the user sees: messages, errors and progress. Results go to standard output, all else to standard error.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use cubinet_base::{Blame, Diagnostic, Result, lock, paths};
use indicatif::{ProgressBar, ProgressStyle};
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

/// Prints a line of a command's result. A reader that has gone, as `head` does, is no error.
pub fn print(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub fn print_json(value: &impl serde::Serialize) {
    print(serde_json::to_string_pretty(value).unwrap_or_default());
}

/// Passes on what a command printed.
pub fn relay(stdout: &[u8], stderr: &[u8]) {
    let _ = std::io::stdout().write_all(stdout).and_then(|()| std::io::stdout().flush());
    let _ = std::io::stderr().write_all(stderr);
}

pub fn status(verb: &str, text: impl Display) {
    let _ = writeln!(anstream::stderr(), "\x1b[1;32m{verb:>12}\x1b[0m {text}");
}

pub fn alarm(verb: &str, text: impl Display) {
    let _ = writeln!(anstream::stderr(), "\x1b[1;31m{verb:>12}\x1b[0m {text}");
}

pub fn caution(verb: &str, text: impl Display) {
    let _ = writeln!(anstream::stderr(), "\x1b[1;33m{verb:>12}\x1b[0m {text}");
}

pub fn error(diagnostic: &Diagnostic) {
    show(Level::ERROR, diagnostic);
}

pub fn warn(diagnostic: &Diagnostic) {
    show(Level::WARNING, diagnostic);
}

fn show(level: Level, diagnostic: &Diagnostic) {
    let _ = writeln!(anstream::stderr(), "{}", render(level, diagnostic));
}

pub fn render(level: Level, diagnostic: &Diagnostic) -> String {
    let mut group = Group::with_title(level.primary_title(&diagnostic.message));
    if let Some(place) = &diagnostic.place {
        let snippet = Snippet::source(&place.file.text).path(short(&place.file.path));
        let within = |offset: usize| place.file.text.floor_char_boundary(offset);
        group = group.element(
            snippet.annotation(AnnotationKind::Primary.span(within(place.span.start)..within(place.span.end))),
        );
    }
    let group = group.elements(diagnostic.help.iter().map(|help| Level::HELP.message(help)));
    Renderer::styled().render(&[group])
}

/// A path from the working folder, if it is below it.
pub fn short(path: &Path) -> String {
    match std::env::current_dir().ok().and_then(|cwd| path.strip_prefix(cwd).ok()) {
        Some(rest) if !rest.as_os_str().is_empty() => paths::text(rest),
        _ => paths::text(path),
    }
}

pub fn size(bytes: u64) -> String {
    cubinet_base::size::show(bytes)
}

/// "1 step", "2 steps".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn exit_code(result: Result<i32>) -> ExitCode {
    let code = result.unwrap_or_else(|diagnostic| {
        error(&diagnostic);
        if diagnostic.blame == Blame::Usage { 2 } else { 1 }
    });
    ExitCode::from(code as u8)
}

/// A bar that draws only in a terminal.
pub fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0).with_style(style.progress_chars("=> "));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

#[derive(Default)]
pub struct Installation(Mutex<Option<ProgressBar>>);

impl cubinet_fetch::Progress for Installation {
    fn started(&self, what: &str) {
        status("Installing", what);
        *lock(&self.0) = Some(bar("{spinner:>12.cyan} [{bar:30}] {bytes} of {total_bytes}, {bytes_per_sec}"));
    }

    fn advanced(&self, done: u64, total: u64) {
        if let Some(bar) = &*lock(&self.0) {
            bar.set_length(total);
            bar.set_position(done);
        }
    }

    fn ended(&self) {
        lock(&self.0).take().inspect(|bar| bar.finish_and_clear());
    }
}

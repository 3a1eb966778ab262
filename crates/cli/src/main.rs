//! The `cubinet` program: it parses arguments, calls the other crates, and prints.

mod args;
mod commands;
mod flags;
mod log;
mod outcome;
mod progress;
mod ui;
mod windows_line;

use clap::Parser;
use cubinet_external::launcher;
use std::io::IsTerminal;
use std::process::ExitCode;

fn main() -> ExitCode {
    // SAFETY: it sets no handler. Were the signal ignored, as it can be by inheritance, no child could be waited for.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let argv: Vec<_> = std::env::args_os().collect();
    ui::exit_code(log::start().and_then(|()| match launcher::called_as(&argv) {
        Some(call) => launcher::run(call, std::io::stderr().is_terminal(), &ui::Terminal),
        None => commands::run(args::Arguments::parse_from(argv)),
    }))
}

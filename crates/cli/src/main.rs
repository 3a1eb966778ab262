//! The `cubinet` program: arguments, progress and messages.

mod args;
mod commands;
mod hosting;
mod launcher;
mod log;
mod progress;
mod project;
mod remote;
mod settings;
mod summary;
mod timings;
mod ui;
mod windows_line;

use clap::Parser;
use std::process::ExitCode;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    ui::exit_code(log::start().and_then(|()| match launcher::called_as(&words) {
        Some(call) => launcher::run(call),
        None => commands::run(args::Arguments::parse_from(words)),
    }))
}

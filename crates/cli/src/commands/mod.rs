//! One module for each command. Each returns the exit code.

mod build;
pub mod cache;
pub mod clean;
mod doctor;
pub mod exec;
mod explain;
pub mod import;
pub mod index;
pub mod inspect;
pub mod install;
mod lint;
mod lock;
pub mod new;
pub mod package;
mod run;
pub mod test;
pub mod toolkit;
pub mod watch;

use crate::args::{Arguments, Command};
use crate::ui::{self, Terminal};
use clap::CommandFactory;
use cubinet_base::{Diagnostic, Result};
use cubinet_manifest::describe;
use cubinet_project::Settings;

pub fn run(Arguments { folder, json, command }: Arguments) -> Result<i32> {
    let started_in = std::env::current_dir().unwrap_or_default();
    if let Some(folder) = folder {
        std::env::set_current_dir(&folder).map_err(|error| {
            Diagnostic::usage(format!("cannot go to {}: {error}", folder.display())).help("`-C` takes a folder")
        })?;
    }
    match command {
        Command::New(new) => new::run(&new),
        Command::Build { only_editable: Some(id), flags, .. } => build::only_editable(&id, &flags),
        Command::Build { targets, flags, tool_args, .. } => build::run(&targets, &flags, &tool_args, &started_in, json),
        Command::Exec(exec) => exec::run(&exec, json),
        Command::Import(import) => import::run(&import, json),
        Command::Run { target, under, flags, args } => run::run(target.as_deref(), under.as_deref(), &flags, &args),
        Command::Test(test) => test::run(&test, test::Suite::Tests, json),
        Command::Bench(bench) => test::run(&bench, test::Suite::Benchmarks, json),
        Command::Watch(watch) => watch::run(&watch, json, |args| {
            drop(Arguments::command().get_matches_from([&["cubinet".to_owned()], args].concat()))
        }),
        Command::Lint { flags, args } => lint::run(&flags, &args, json),
        Command::Install(install) => install::run(&install, json),
        Command::Package(package) => package::run(&package, json),
        Command::Index(index) => index::run(&index, json),
        Command::Clean(clean) => clean::run(&clean, json),
        Command::Explain { target, choices } => explain::run(target.as_deref(), &choices, json),
        Command::Inspect(inspect) => inspect::run(&inspect, json),
        Command::Lock { update, choices } => lock::run(update, &choices, json),
        Command::Doctor { choices } => doctor::run(&choices, json),
        Command::Toolkit(command) => toolkit::run(&command, json),
        Command::Tool { packages } => tool(&packages, json),
        Command::Cache(command) => cache::run(&command, json),
        Command::Schema { markdown } => {
            ui::print_result(!markdown, &describe::json_schema(), describe::reference().trim_end());
            Ok(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "cubinet", &mut script);
            ui::print(String::from_utf8_lossy(&script).trim_end());
            Ok(0)
        }
    }
}

fn tool(packages: &[String], json: bool) -> Result<i32> {
    let folder = Settings::load()?.home(false, &Terminal).packages().install(&packages[0], packages)?;
    ui::print_result(json, &serde_json::json!({ "path": folder }), folder.display());
    Ok(0)
}

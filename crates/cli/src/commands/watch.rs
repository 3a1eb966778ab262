//! `watch`.

use crate::ui;
use cubinet_base::{Diagnostic, IoContext, OrLog, Result, temporary};
use cubinet_build::inputs::WATCHER_VARIABLE;
use cubinet_build::watch::{Save, Watcher};
use cubinet_engine::process;
use cubinet_project::Project;
use cubinet_store::Moment;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const COMMANDS: [&str; 6] = ["build", "run", "test", "bench", "lint", "exec"];

/// A command that has not ended this long after SIGTERM is killed.
const GRACE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cubinet watch\n  cubinet watch run --profile dev -- 1024\n  cubinet watch test scale"
)]
pub struct Watch {
    /// build (the default), run, test, bench, lint or exec, with its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// `check` ends the program if a command line has a mistake, which no save could mend.
pub fn run(watch: &Watch, json: bool, check: impl Fn(&[String])) -> Result<i32> {
    let args = arguments(watch, json)?;
    check(&args);
    let project = if args.contains(&"exec".to_owned()) { Project::find_or_here()? } else { Project::find()? };
    let program = std::env::current_exe().cannot("find", "cubinet".as_ref())?;
    let scratch = temporary::folder()?;
    let told = scratch.path().join(std::process::id().to_string());
    let mut command = std::process::Command::new(&program);
    command.args(&args).env(WATCHER_VARIABLE, &told);
    process::stop_children_on_interrupt(|| temporary::abandon(&std::env::temp_dir()));
    let mut watcher = Watcher::new(&project.folder);
    loop {
        std::fs::write(&told, "").cannot("write", &told)?;
        let (began, mut stopped) = (Moment::next(), None::<(Save, Instant)>);
        let ended = process::run(&mut command, |pid| {
            add_inputs(&mut watcher, &told, began);
            if stopped.is_none()
                && let Some(save) = watcher.saves().into_iter().find(|save| save.is_edit)
            {
                process::ask_to_end(pid);
                stopped = Some((save, Instant::now()));
            }
            stopped.as_ref().is_some_and(|(_, since)| since.elapsed() > GRACE)
        });
        let code = ended.cannot("run", &program)?.status.code();
        add_inputs(&mut watcher, &told, began);
        let save = match stopped {
            Some((save, _)) => save,
            None => wait_for_save(&mut watcher, code),
        };
        ui::status("Changed", ui::short(&save.path));
    }
}

fn arguments(watch: &Watch, json: bool) -> Result<Vec<String>> {
    let mut args = watch.command.clone();
    match args.first() {
        Some(first) if COMMANDS.contains(&first.as_str()) => {}
        Some(first) if !first.starts_with('-') => {
            let error = Diagnostic::usage(format!("`watch` cannot repeat `{first}`"));
            return Err(error.help(format!("it takes {}; for a target, write `watch build NAME`", COMMANDS.join(", "))));
        }
        _ => args.insert(0, "build".to_owned()),
    }
    if json {
        args.insert(0, "--json".to_owned());
    }
    Ok(args)
}

fn add_inputs(watcher: &mut Watcher, told: &Path, began: Moment) {
    let text = std::fs::read_to_string(told).unwrap_or_default();
    if text.ends_with('\0') {
        std::fs::write(told, "").or_log("empty the list of inputs");
        watcher.add(text.split_terminator('\0').map(PathBuf::from), began);
    }
}

fn wait_for_save(watcher: &mut Watcher, code: i32) -> Save {
    // What the command has written without changing it, just before its end, is no reason to run it again.
    if let Some(save) = watcher.saves_now().into_iter().find(|save| save.is_edit) {
        return save;
    }
    let outcome = if code == 0 { String::new() } else { format!(" after exit code {code}") };
    ui::status("Watching", format!("for changes{outcome}; Ctrl-C ends it"));
    loop {
        std::thread::sleep(Duration::from_millis(20));
        if let Some(save) = watcher.saves().into_iter().next() {
            return save;
        }
    }
}

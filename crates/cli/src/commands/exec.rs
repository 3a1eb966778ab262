//! `exec`.

use crate::flags::BuildFlags;
use crate::outcome;
use crate::ui::{self, command_line};
use cubinet_base::{Diagnostic, Result};
use cubinet_engine::process;
use cubinet_external::{ExternalCommand, Run};
use cubinet_project::{Project, working_folder};
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(mut_arg("options", |arg| arg.hide(true)), mut_arg("keep_going", |arg| arg.hide(true)))]
#[command(mut_arg("profile", |arg| arg.hide(true)), mut_arg("members", |arg| arg.hide(true)))]
#[command(mut_arg("dry_run", |arg| arg.help("Print the command's environment, and run nothing")))]
#[command(mut_arg("arch", |arg| arg.help("GPU architectures, such as 80,90+ptx or native")))]
#[command(
    after_help = "Examples:\n  cubinet exec -- pip install .\n  cubinet exec --cuda 13.0 --arch 90 --memory 16G -- make -j40"
)]
pub struct Exec {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// Leave the architectures that the project names as they are, and use --arch only where it names none
    #[arg(long, requires = "arch")]
    keep_project_arch: bool,
    /// Build for --arch even where the project names other architectures, as is the default
    #[arg(long, requires = "arch", conflicts_with = "keep_project_arch")]
    force_arch: bool,
    /// NVIDIA's libraries that the project's files do not show, such as cublas,cufft_static,nccl
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    with: Vec<String>,
    /// For `cubinet.activate()`: print the variables for the calling process, whose launchers are to use this folder
    #[arg(long, hide = true, value_name = "DIR")]
    activate: Option<PathBuf>,
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(exec: &Exec, json: bool) -> Result<i32> {
    let (flags, activated_in) = (&exec.flags, &exec.activate);
    if !flags.choices.options.is_empty() || flags.keep_going || flags.choices.profile != "release" {
        return Err(Diagnostic::usage("`exec` takes no -D, --profile or --keep-going")
            .help("give them to the command, after `--`"));
    }
    let command = ExternalCommand::new(exec.command.clone(), working_folder()?);
    if !command.can_start() {
        let error = Diagnostic::failure(format!("there is no program `{}` to run", exec.command[0]));
        ui::error(&error.help("install it, or give its path; for a shell's syntax, write `sh -c '…'`"));
        return Ok(127);
    }
    let project = command.projects().first().map_or_else(Project::find_or_here, |folder| Ok(Project::at(folder)))?;
    let context = flags.choices.context(project, flags.settings()?)?;
    let exec = cubinet_external::exec::Exec {
        context: &context,
        command: &command,
        options: flags.tool_options(&[], &[]),
        libraries: &exec.with,
        keep_project_arch: exec.keep_project_arch,
    };
    let setup = exec.set_up()?;
    if let Some(folder) = activated_in {
        show(&exec.environment_for_caller(&setup, folder), &command, json);
        return Ok(0);
    }
    if flags.dry_run {
        show(&exec.environment(&setup)?, &command, json);
        return Ok(0);
    }
    let run = exec.run(&setup, json)?;
    let signal = if let Run::Ended(outcome) = &run { outcome.signal } else { None };
    let code = outcome::show_external(&context, run, flags, json)?;
    if let Some(signal) = signal {
        drop(context);
        process::end_by(signal);
    }
    Ok(code)
}

fn show(env: &[(String, String)], command: &ExternalCommand, json: bool) {
    if json {
        let env: BTreeMap<_, _> = env.iter().cloned().collect();
        return ui::print_json(&serde_json::json!({ "environment": env, "command": command.argv }));
    }
    env.iter().for_each(|(name, value)| ui::print(format!("{name}={}", command_line(std::slice::from_ref(value)))));
    ui::print(command_line(&command.argv));
}

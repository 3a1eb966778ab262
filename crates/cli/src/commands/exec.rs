//! `exec`.

use crate::args::BuildFlags;
use crate::hosting::{Hosting, launcher, leave_interrupts_to_the_command};
use crate::progress::command_line;
use crate::project::{Context, Kind, Project};
use crate::ui;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_compiler::rewrite::Yielding;
use cubinet_external::foreign::{Caller, ForeignCommand, Needs, SEPARATE_LIBRARIES, Setup, cannot_cross};
use cubinet_fetch::ToolkitPart;
use std::collections::BTreeMap;

#[derive(clap::Args)]
#[command(mut_arg("options", |arg| arg.hide(true)), mut_arg("keep_going", |arg| arg.hide(true)))]
#[command(mut_arg("profile", |arg| arg.hide(true)), mut_arg("dry_run", |arg| arg.help("Print the command's environment, and run nothing")))]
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
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(exec: &Exec, json: bool) -> Result<i32> {
    let flags = &exec.flags;
    if !flags.choices.options.is_empty() || flags.keep_going || flags.choices.profile != Default::default() {
        return Err(Diagnostic::usage("`exec` takes no -D, --profile or --keep-going")
            .help("give them to the command, after `--`"));
    }
    let cwd = std::env::current_dir().cannot("find", ".".as_ref())?;
    let command = ForeignCommand::new(exec.command.clone(), cwd.clone());
    if !command.can_start() {
        ui::error(
            &Diagnostic::failure(format!("there is no program `{}` to run", exec.command[0]))
                .help("install it, or give its path; for a shell's syntax, write `sh -c '…'`"),
        );
        return Ok(127);
    }
    let named = command.projects().first().map(|folder| Project::at(folder));
    let project = named.or_else(|| Project::find().ok()).unwrap_or(Project { folder: cwd, kind: Kind::Cmake });
    let context = Context::for_build_of(|| Ok(project), flags)?;
    if context.request.platform.is_cross() && (command.is_installer() || command.name() == "meson") {
        return Err(cannot_cross(&command.name()));
    }
    // What an installer fetches depends on its arguments, and what any other command builds on the folder.
    let mut subject = vec![paths::text(&context.project.folder)];
    subject.extend(command.essentials().into_iter().filter(|_| command.is_installer()));
    let mut setup = set_up(exec, &context, &command, &subject)?;
    let mut hosting = Hosting::new(&context, flags)?;
    let is_parallel = flags.jobs.is_some_and(|jobs| jobs > 1) && std::env::var_os("MAKEFLAGS").is_none();
    let more = Vec::from_iter(
        is_parallel.then(|| ("MAKEFLAGS".to_owned(), format!("-j{}", context.engine.files_in_flight()))),
    );
    if flags.dry_run {
        show(
            &[hosting.environment(&setup, &command)?.0, context.launcher_environment(), more].concat(),
            &command,
            json,
        );
        return Ok(0);
    }

    leave_interrupts_to_the_command();
    let mut code = hosting.run(&setup, &command, &more, json)?;
    while code != 0 && code < 128 && hosting.learn(&subject) {
        // The command's own failure is what counts, whatever becomes of this.
        let Ok(next) = set_up(exec, &context, &command, &subject).inspect_err(ui::warn) else { break };
        if !command.is_installer() && setup.environment() != next.environment() {
            ui::caution(
                "Prepared",
                format!("{}, which the build turned out to need: configure and run it again", next.beyond(&setup)),
            );
        }
        if !command.is_installer() || !hosting.tries_again(&setup, &next) {
            break;
        }
        setup = next;
        code = hosting.run(&setup, &command, &more, json)?;
    }
    Ok(hosting.conclude(&setup, &command.name(), code, json)?.1)
}

fn show(env: &[(String, String)], command: &ForeignCommand, json: bool) {
    if json {
        let env: BTreeMap<_, _> = env.iter().cloned().collect();
        return ui::print_json(&serde_json::json!({ "environment": env, "command": command.words }));
    }
    env.iter().for_each(|(name, value)| ui::print(format!("{name}={}", command_line(std::slice::from_ref(value)))));
    ui::print(command_line(&command.words));
}

fn set_up(exec: &Exec, context: &Context, command: &ForeignCommand, subject: &[String]) -> Result<Setup> {
    let (store, named) = (&context.engine.store, command.projects());
    let mut needs = Needs::learned(&context.home, subject);
    let own = Some(&context.project.folder).filter(|_| named.is_empty() && context.project.has_build_file());
    named.iter().chain(own).for_each(|folder| needs.merge(Needs::of_project(store, folder)));
    needs.tools.extend(command.tools());
    for name in &exec.with {
        let part = name.trim_end_matches("_static");
        if SEPARATE_LIBRARIES.contains(&name.as_str()) {
            needs.libraries.insert(name.clone());
        } else if ToolkitPart::named(part).is_some() {
            needs.add_part(part, part != name);
        } else {
            let known = ToolkitPart::ALL.map(|part| part.name).into_iter().chain(SEPARATE_LIBRARIES);
            return Err(Diagnostic::usage(format!("the toolkit has no library `{name}`")).suggest(part, known));
        }
    }
    // A script, or a package from an index, may use torch with no sign of it here.
    let is_known = command.caller == Caller::Native || command.is_installer() && !named.is_empty();
    let python = if needs.uses_torch || command.is_installer() && !is_known {
        command.python()?
    } else if is_known {
        None
    } else {
        // The command may have nothing to do with Python.
        command.python().inspect_err(ui::warn).unwrap_or_default()
    };
    let mut setup =
        Setup::new(context.session(), &context.project.folder, &context.request, &launcher()?, needs, python)?;
    if exec.keep_project_arch
        && let Some(order) = &mut setup.archs
    {
        order.yielding = Yielding::Unnamed;
    }
    Ok(setup)
}

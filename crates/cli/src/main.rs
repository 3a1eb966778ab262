mod launcher;
mod settings;
mod ui;
fn main() -> std::process::ExitCode {
    let a: Vec<_> = std::env::args_os().collect();
    match launcher::called_as(&a) {
        Some(c) => ui::exit_code(launcher::run(c)),
        None => 2.into(),
    }
}

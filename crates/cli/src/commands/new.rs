//! `new`.

use crate::args::New;
use crate::ui;
use cubinet_base::{Diagnostic, IoContext, Result, paths};

/// Each file's path and text. In both, `my-project` stands for the name and `my_project` for the name as an identifier.
type Template = &'static [(&'static str, &'static str)];

macro_rules! template {
    ($kind:literal: $($path:literal),+) => {
        &[(".gitignore", "/build/\n/dist/\n__pycache__/\n"), $(($path, include_str!(concat!("../../templates/", $kind, "/", $path)))),+]
    };
}

const PROGRAM: Template = template!("program": "cubinet.toml", "src/main.cu");
const LIBRARY: Template =
    template!("library": "cubinet.toml", "include/my_project.h", "src/scale.cu", "tests/host.cpp", "tests/scale.cpp");
const PYTHON: Template = template!("python": "cubinet.toml", "pyproject.toml", "src/core.cu", "python/my_project/__init__.py", "tests/test_scale.py");
const TORCH: Template = template!("torch": "cubinet.toml", "pyproject.toml", "src/bindings.cpp", "src/scale.cu", "python/my_project/__init__.py", "tests/test_scale.py");

/// With a copy of its own, a project installs wherever `cubinet` is on PATH, and needs no index for it.
const BACK_END: (&str, &str) = ("cubinet_backend.py", include_str!("../../../../python/cubinet/__init__.py"));

pub fn run(new: &New) -> Result<i32> {
    let (folder, name) = (&new.name, paths::name(&new.name));
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        || (new.python || new.torch) && name.ends_with(['-', '_'])
        || name.len() > 100
    {
        return Err(Diagnostic::usage(format!("`{name}` cannot name a project"))
            .help("start with a letter, and go on with letters, digits, `-` and `_`; a Python package cannot end in those two"));
    }
    if folder.exists() && !std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Diagnostic::usage(format!("{} is there already", folder.display()))
            .help("choose another name, or write a cubinet.toml in that folder"));
    }
    let kinds = [(new.lib, LIBRARY, "test"), (new.python, PYTHON, "test"), (new.torch, TORCH, "test")];
    let (_, template, next) = kinds.into_iter().find(|(is_chosen, ..)| *is_chosen).unwrap_or((true, PROGRAM, "run"));
    let filled = |text: &str| {
        text.replace("my_project", "\0").replace("my-project", &name).replace('\0', &name.replace('-', "_"))
    };
    for (path, text) in template.iter().chain((new.python || new.torch).then_some(&BACK_END)) {
        let path = folder.join(filled(path));
        paths::write_if_changed(&path, filled(text).as_bytes()).cannot("write", &path)?;
    }
    ui::status("Created", format!("{}; try `cubinet -C {0} {next}`", folder.display()));
    Ok(0)
}

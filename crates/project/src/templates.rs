//! The small working projects that `new` writes.

use cubinet_base::{Diagnostic, IoContext, Result, paths};
use std::path::Path;

/// Each file's path and text. In both, `my-project` stands for the name and `my_project` for the name as an identifier.
type Files = &'static [(&'static str, &'static str)];

macro_rules! template {
    ($kind:literal: $($path:literal),+) => {
        &[(".gitignore", "/build/\n/dist/\n__pycache__/\n"), $(($path, include_str!(concat!("../templates/", $kind, "/", $path)))),+]
    };
}

const PROGRAM: Files = template!("program": "cubinet.toml", "src/main.cu");
const LIBRARY: Files =
    template!("library": "cubinet.toml", "include/my_project.h", "src/scale.cu", "tests/host.cpp", "tests/scale.cpp");
const PYTHON: Files = template!("python": "cubinet.toml", "pyproject.toml", "src/core.cu", "python/my_project/__init__.py", "tests/test_scale.py");
const TORCH: Files = template!("torch": "cubinet.toml", "pyproject.toml", "src/bindings.cpp", "src/scale.cu", "python/my_project/__init__.py", "tests/test_scale.py");

/// With a copy of its own, a project installs wherever `cubinet` is on PATH, and needs no index for it.
const BACK_END: (&str, &str) = ("cubinet_backend.py", include_str!("../../../python/cubinet/_backend.py"));

const PYTHON_KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Template {
    Program,
    Library,
    Python,
    Torch,
}

/// The last part of `folder` names the project.
pub fn create(folder: &Path, template: Template) -> Result<()> {
    let name = paths::name(folder);
    let (files, back_end) = match template {
        Template::Program => (PROGRAM, None),
        Template::Library => (LIBRARY, None),
        Template::Python => (PYTHON, Some(&BACK_END)),
        Template::Torch => (TORCH, Some(&BACK_END)),
    };
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        || back_end.is_some() && name.ends_with(['-', '_'])
        || name.len() > 100
    {
        return Err(Diagnostic::usage(format!("`{name}` cannot name a project"))
            .help("start with a letter, and go on with letters, digits, `-` and `_`; a Python package cannot end in those two"));
    }
    if back_end.is_some() && PYTHON_KEYWORDS.split(' ').any(|keyword| keyword == name) {
        return Err(Diagnostic::usage(format!("`{name}` is a keyword of Python, which could not import the package"))
            .help("choose another name"));
    }
    if template == Template::Torch && name.eq_ignore_ascii_case("torch") {
        return Err(Diagnostic::usage(format!("a package named `{name}` would take the place of torch"))
            .help("choose another name, such as `torch-ops`"));
    }
    if folder.exists() && !std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Diagnostic::usage(format!("{} is there already", folder.display()))
            .help("choose another name, or write a cubinet.toml in that folder"));
    }
    let filled = |text: &str| {
        text.replace("my_project", "\0").replace("my-project", &name).replace('\0', &name.replace('-', "_"))
    };
    for (path, text) in files.iter().chain(back_end) {
        let path = folder.join(filled(path));
        paths::write_if_changed(&path, filled(text).as_bytes()).cannot("write", &path)?;
    }
    Ok(())
}

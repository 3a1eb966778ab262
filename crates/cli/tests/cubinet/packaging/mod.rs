//! `package` and the Python back end, checked with the tools that take the packages.

pub mod arm;
pub mod back_end;
mod bindings;
mod completeness;
mod conda;
mod contents;
pub mod debs;
mod index;
mod installers;
mod loading;
mod matrix;
mod metadata;
mod neighbours;
mod refusals;
mod side_by_side;
mod source;
mod torch;
mod trials;
mod wheels;

use crate::sandbox::{Ran, Sandbox, home, tool};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const EXTENSION: &str = "[extension.'demo._core']\nbinding = 'c'\nsources = 'core.c'\n";
const MAINTAINED: &str =
    "project = { name = 'demo', version = '1.2.3', license = 'MIT', maintainer = 'Demo <demo@example.org>' }\n";

/// The `bin` folder of an environment with Python's packaging tools.
static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let (sandbox, folder) = (Sandbox::new(&[]), home().join("packaging-tools"));
    let name = folder.to_str().unwrap();
    uv(&sandbox, &["venv", "--allow-existing", "--python", "python3", name]).exits(0);
    uv(&sandbox, &["pip", "install", "--python", name, "auditwheel", "build", "pip", "twine"]).exits(0);
    folder.join("bin")
});

/// Its cache is kept between runs, as NVIDIA's wheels are large.
fn uv(sandbox: &Sandbox, args: &[&str]) -> Ran {
    let settings = [("UV_CACHE_DIR", home().join("uv-cache")), ("UV_LINK_MODE", "copy".into())];
    Ran::of(sandbox.command(tool("uv", "uv")).args(args).envs(settings))
}

/// The module `demo._core`, whose function `value` gives the C expression.
fn module(start: &str, value: &str) -> String {
    format!(
        "#include <Python.h>\n{start}\n\
         static PyObject* get(PyObject* self, PyObject* none) {{ return PyLong_FromLong({value}); }}\n\
         static PyMethodDef methods[] = {{{{\"value\", get, METH_NOARGS}}, {{0}}}};\n\
         static PyModuleDef module = {{PyModuleDef_HEAD_INIT, \"_core\", 0, -1, methods}};\n\
         PyMODINIT_FUNC PyInit__core(void) {{ return PyModule_Create(&module); }}\n"
    )
}

/// A Python package with that module. `more` goes on in the extension's table.
fn project(more: &str, start: &str, value: &str) -> Sandbox {
    let files = [("core.c", &module(start, value)[..]), ("python/demo/__init__.py", "from ._core import value\n")];
    Sandbox::project(&format!("{EXTENSION}{more}"), &files)
}

/// The paths of the packages that a run has written, from the project's folder.
fn written(sandbox: &Sandbox, ran: &Ran) -> Vec<String> {
    let path = |package: &serde_json::Value| {
        Path::new(package["path"].as_str().unwrap()).strip_prefix(&sandbox.folder).unwrap().display().to_string()
    };
    ran.json()["packages"].as_array().unwrap().iter().map(path).collect()
}

#[track_caller]
fn package(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    written(sandbox, &sandbox.ok(&format!("package --json {flags}")))
}

/// By their paths below `folder`.
fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|file| file.file_type().is_file());
    let name = |path: &Path| path.strip_prefix(folder).unwrap().display().to_string();
    files.map(|file| (name(file.path()), std::fs::read(file.path()).unwrap())).collect()
}

/// A package as the system's own tools unpack it.
struct Unpacked {
    folder: PathBuf,
    files: BTreeMap<String, Vec<u8>>,
}

impl Unpacked {
    fn of(sandbox: &Sandbox, package: &str) -> Self {
        let folder = sandbox.beside("unpacked").join(cubinet_base::paths::name(package));
        cubinet_base::paths::remove(&folder).and_then(|()| std::fs::create_dir_all(&folder)).unwrap();
        let name = folder.to_str().unwrap();
        let ran = match package.rsplit('.').next() {
            Some("whl") => sandbox.run(TOOLS.join("python"), &["-m", "zipfile", "-e", package, name]),
            Some("deb") => sandbox.run("dpkg-deb", &["--raw-extract", package, name]),
            _ => sandbox.run("tar", &["-xf", package, "-C", name]),
        };
        ran.exits(0);
        Self { files: files_in(&folder), folder }
    }

    #[track_caller]
    fn path(&self, ending: &str) -> String {
        let name = self.files.keys().find(|name| name.ends_with(ending));
        self.folder.join(name.unwrap_or_else(|| panic!("no {ending} in {:?}", self.files.keys()))).display().to_string()
    }

    #[track_caller]
    fn text(&self, ending: &str) -> String {
        std::fs::read_to_string(self.path(ending)).unwrap()
    }

    fn has(&self, part: &str) -> bool {
        self.files.keys().any(|name| name.contains(part))
    }

    fn requirements(&self) -> Vec<String> {
        self.text("METADATA")
            .lines()
            .filter_map(|line| Some(line.strip_prefix("Requires-Dist: ")?.to_owned()))
            .collect()
    }

    #[track_caller]
    fn names_no_folder_of(&self, sandbox: &Sandbox) {
        let folders = [&sandbox.folder, &home()].map(|folder| regex::escape(folder.to_str().unwrap()));
        let pattern = regex::bytes::Regex::new(&folders.join("|")).unwrap();
        let guilty: Vec<_> =
            self.files.iter().filter(|(_, bytes)| pattern.is_match(bytes)).map(|(name, _)| name).collect();
        assert!(guilty.is_empty(), "{guilty:?}");
    }
}

/// A new virtual environment.
struct Environment<'a> {
    sandbox: &'a Sandbox,
    folder: PathBuf,
    python: String,
}

impl<'a> Environment<'a> {
    fn new(sandbox: &'a Sandbox, python: &str) -> Self {
        let folder = tempfile::tempdir_in(sandbox.beside("")).unwrap().keep();
        uv(sandbox, &["venv", "--python", python, folder.to_str().unwrap()]).exits(0);
        Self { sandbox, python: format!("{}/bin/python", folder.display()), folder }
    }

    #[track_caller]
    fn with(self, wheels: &[&str]) -> Self {
        uv(self.sandbox, &[&["pip", "install", "--python", &self.python], wheels].concat()).exits(0);
        self
    }

    fn pip(&self, args: &[&str]) -> Ran {
        self.sandbox.run(TOOLS.join("pip"), &[&["--python", &self.python], args].concat())
    }

    #[track_caller]
    fn prints(&self, code: &str) -> String {
        self.sandbox.run(&self.python, &["-IB", "-c", code]).exits(0).stdout.trim().to_owned()
    }

    #[track_caller]
    fn value(&self) -> String {
        self.prints("import demo; print(demo.value())")
    }
}

/// conda-forge's.
fn python(version: &str) -> String {
    tool(&format!("python={version}"), "python").display().to_string()
}

/// auditwheel gives the tag in the wheel's name.
#[track_caller]
fn audit(sandbox: &Sandbox, wheel: &str, libraries: &Path) {
    let mut command = sandbox.command(TOOLS.join("auditwheel"));
    let said = Ran::of(command.args(["show", wheel]).env("LD_LIBRARY_PATH", libraries)).exits(0).stdout;
    let (said, tag) = (said.replace('\n', " "), wheel.trim_end_matches(".whl").rsplit('-').next().unwrap());
    let pattern = regex::Regex::new(r#"(?:following platform tag:|constrains the platform tag to) +"(manylinux\w+)""#);
    assert_eq!(pattern.unwrap().captures(&said).map(|found| found[1].to_owned()).as_deref(), Some(tag), "{said}");
}

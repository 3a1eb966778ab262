//! Recognises the compiles of libraries that build their kernels while a program runs.
//!
//! Each works in a folder of its own, whose path holds the user's name or a random one.

use cubinet_base::paths;
use cubinet_compiler::{Compile, Family, Role, options_of};
use cubinet_project::processes::Process;
use std::path::{Path, PathBuf};

pub struct JitCompile {
    /// Holds the library's generated sources and its outputs.
    pub folder: PathBuf,
    /// False if the call merely looks like one, so that its command line must stay as it is.
    pub is_certain: bool,
    /// Whether it makes a cubin or PTX, rather than an object.
    pub is_of_image: bool,
}

impl JitCompile {
    pub fn of(call: &Compile) -> Option<Self> {
        let certain = |folder: &Path| Some(Self { folder: folder.to_owned(), is_certain: true, is_of_image: false });
        if call.cwd.join("build.ninja").is_file() {
            // FlashInfer has `generated` beside `cached_ops`.
            let workspace = call.cwd.parent().filter(|folder| folder.ends_with("cached_ops")).and_then(Path::parent);
            if let Some(workspace) = workspace {
                return certain(workspace);
            }
            // torch's `load` and `load_inline`, and tvm-ffi.
            if call.cwd.join("lock").is_file() {
                return certain(&call.cwd);
            }
        }
        // CuPy and DeepGEMM write a source to a new temporary folder, and have one image made beside it.
        let folder = folder_of_image(call)?;
        let is_temporary = folder.parent().is_some_and(|above| above.ends_with("tmp") || above == std::env::temp_dir());
        Some(Self { is_certain: is_temporary && is_called_by_python(), is_of_image: true, folder })
    }
}

/// The source's folder, if nvcc is given its full path and writes a cubin or PTX there.
fn folder_of_image(call: &Compile) -> Option<PathBuf> {
    if Family::named(&call.compiler) != Some(Family::Nvcc) {
        return None;
    }
    let options = options_of(&call.args, true);
    let has_role = |option: &[String], roles: &[Role]| roles.contains(&Role::of(&option[0]));
    options.iter().find(|option| has_role(option, &[Role::Cubin, Role::Ptx, Role::OtherImage]))?;
    let source = options.iter().map(|option| &option[0]).find(|arg| arg.starts_with('/') && arg.ends_with(".cu"))?;
    let output = match options.iter().rfind(|option| has_role(option, &[Role::Output])) {
        Some([_, path]) => call.cwd.join(path),
        Some([joined]) => call.cwd.join(joined.split_once('=')?.1),
        _ => call.cwd.join(paths::name(source)),
    };
    let folder = Path::new(source).parent()?;
    if output.parent() == Some(folder) { Some(folder.to_owned()) } else { None }
}

/// With at most a shell between them. Servers rename their processes, so the program's file is what tells.
fn is_called_by_python() -> bool {
    let program = |process: Process| std::fs::read_link(format!("/proc/{}/exe", process.id)).map(paths::name).ok();
    let mut callers = Process::ancestors().map_while(program);
    let caller = callers.find(|name| !["sh", "dash", "bash", "busybox"].contains(&name.as_str()));
    caller.is_some_and(|name| name.starts_with("python"))
}

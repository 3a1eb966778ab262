//! Toolkits that run on this machine and build for another.
//!
//! Such a tree has this machine's compiler and the target's headers and libraries, and no library for this machine. So
//! neither nvcc nor another build tool can find one.

use crate::lock::Want;
use crate::toolkit::{completed, link_unversioned, write_profile};
use crate::trees::link_files;
use crate::{Home, WantedPart};
use cubinet_base::installed::TOOLKITS;
use cubinet_base::{Diagnostic, Hasher, IoContext, Result, TargetPlatform, Version, paths};
use object::{Object, ObjectSymbol};
use std::path::{Path, PathBuf};
use std::{fs, io};

const PROGRAMS: &str = "nvcc crt bin2c cu++filt cudafe++ cuobjdump fatbinary nvdisasm nvlink nvprune ptxas tileiras";

/// They belong to the compiler, and are the same for every target.
const COMPILER_HEADERS: &str = "crt fatbinary_section.h nvPTXCompiler.h cccl cub cuda nv thrust";

/// The driver's libraries, each with its code for "the driver is not there".
const STUBS: [(&str, u32); 2] = [("libcuda.so", 34), ("libnvidia-ml.so", 9)];

pub struct CrossToolkit<'a> {
    pub release: &'a Version,
    pub target: TargetPlatform,
    /// The top of this machine's toolkit, and its folders of headers and libraries.
    pub native: &'a Path,
    pub native_include: &'a Path,
    pub native_libraries: &'a [PathBuf],
    /// A folder with the target's `include` and `lib`.
    pub target_files: &'a Path,
    /// The target's C compiler.
    pub compiler: &'a Path,
}

impl Home {
    /// A folder with the `include` and `lib` of the target's runtime and of `parts`.
    pub fn target_cuda(&self, release: &Version, target: TargetPlatform, parts: &[WantedPart]) -> Result<PathBuf> {
        let want = |name: &str, is_static| Want {
            name: name.to_owned(),
            cuda: Some(release.to_string()),
            is_static,
            target: Some(target),
            ..Want::default()
        };
        let runtime = want("cuda", false);
        let mut files = self.files(&runtime)?;
        for (part, is_static) in completed(parts, release) {
            files.extend(self.files(&want(part.name, is_static))?);
        }
        let mut names = std::collections::HashSet::new();
        files.retain(|file| names.insert(file.package().0.to_owned()));
        let label = format!("{release}-{target}-files");
        let tree = self.tree(TOOLKITS, &label, &runtime.to_string(), &files, |_, _| Ok(()))?;
        // conda's packages name the folder themselves; the others are put where this machine's would be.
        let folders = [target.cuda_folder(release.major()), crate::sources::TARGET.to_owned()];
        folders.iter().map(|folder| tree.join(folder)).find(|folder| folder.join("lib").is_dir()).ok_or_else(|| {
            Diagnostic::failure(format!("the packages of {runtime} hold no {}", folders[0]))
                .help("name the target's own toolkit with `target-cuda` under [toolchain]")
        })
    }

    /// Returns the top of the tree.
    pub fn cross_toolkit(&self, toolkit: &CrossToolkit) -> Result<PathBuf> {
        let mut name = Hasher::new("cross toolkit 1");
        let (include, lib) = (toolkit.target_files.join("include"), toolkit.target_files.join("lib"));
        for folder in [&toolkit.native.join("bin"), &include, &lib] {
            // Installed trees never change. A file that is added to another folder changes its time.
            match folder.strip_prefix(&self.folder) {
                Ok(inner) => name.field(paths::text(inner)),
                Err(_) => {
                    name.field(format!("{folder:?} {:?}", fs::metadata(folder).and_then(|at| at.modified()).ok()))
                }
            };
        }
        let name = format!("{}-{}-{}", toolkit.release, toolkit.target, name.finish().short());
        self.provide(TOOLKITS, &name, |tree, _| {
            let inner = toolkit.target.cuda_folder(toolkit.release.major());
            toolkit.fill(tree, &inner, toolkit.target_files.starts_with(&self.folder)).cannot("write in", tree)?;
            STUBS.iter().try_for_each(|(name, code)| toolkit.add_stub(&tree.join(&inner).join("lib"), name, *code))
        })
    }
}

/// Links a file, or all of a folder, if it is there.
fn graft(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(from) = from.canonicalize() else { return Ok(()) };
    paths::remove(to)?;
    if from.is_dir() {
        return link_files(&from, to, |path| Some(path.to_owned()));
    }
    paths::create_parent(to)?;
    fs::hard_link(&from, to).or_else(|_| fs::copy(&from, to).map(drop))
}

impl CrossToolkit<'_> {
    fn fill(&self, tree: &Path, inner: &str, is_installed: bool) -> io::Result<()> {
        let programs = PROGRAMS.split(' ').map(|name| format!("bin/{name}"));
        for path in programs.chain(["nvvm/bin", "nvvm/libdevice"].map(str::to_owned)) {
            graft(&self.native.join(&path), &tree.join(path))?;
        }
        if let Ok(folder) = self.native.join("nvvm/lib64").canonicalize() {
            let only_nvvm = |path: &Path| paths::text(path).starts_with("libnvvm").then(|| path.to_owned());
            link_files(&folder, &tree.join("nvvm/lib64"), only_nvvm)?;
        }
        for folder in ["include", "lib"] {
            let (from, to) = (self.target_files.join(folder), tree.join(inner).join(folder));
            if is_installed {
                graft(&from, &to)?;
                continue;
            }
            // The user's files may change, so they are not copied.
            fs::create_dir_all(&to)?;
            for entry in fs::read_dir(&from)? {
                let path = entry?.path();
                paths::link(&path, &to.join(paths::name(&path)))?;
            }
        }
        for name in COMPILER_HEADERS.split(' ') {
            graft(&self.native_include.join(name), &tree.join(inner).join("include").join(name))?;
        }
        link_unversioned(&tree.join(inner).join("lib"))?;
        for (name, folder) in [("include", "include"), ("lib64", "lib"), ("lib", "lib")] {
            paths::link(&Path::new(inner).join(folder), &tree.join(name))?;
        }
        write_profile(tree, inner)
    }

    /// No wheel has the stubs. One only lists functions, so the target's is compiled from this machine's list.
    fn add_stub(&self, lib: &Path, name: &str, code: u32) -> Result<()> {
        let (stubs, native) = (lib.join("stubs"), self.native_libraries.iter().map(|folder| folder.join(name)));
        let is_needed = !stubs.is_symlink() && !stubs.join(name).exists();
        let Some(native) = native.rev().find(|path| is_needed && path.is_file()) else { return Ok(()) };
        let bytes = fs::read(&native).cannot("read", &native)?;
        let library = object::File::parse(&*bytes).map_err(io::Error::other).cannot("read", &native)?;
        let functions = library.dynamic_symbols().filter(|symbol| symbol.is_definition());
        let source: String = functions
            .filter_map(|symbol| symbol.name().ok())
            .filter(|name| name.starts_with(['c', 'n']) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
            .map(|name| format!("int {name}(void) {{ return {code}; }}\n"))
            .collect();
        let file = stubs.join("stub.c");
        paths::write_if_changed(&file, source.as_bytes()).cannot("write", &file)?;
        let output = std::process::Command::new(self.compiler)
            .args(["-shared", "-fPIC", "-nostdlib", "-s", &format!("-Wl,-soname,{name}.1"), "stub.c", "-o", name])
            .current_dir(&stubs)
            .output()
            .cannot("run", self.compiler)?;
        if !output.status.success() {
            let cause = String::from_utf8_lossy(&output.stderr);
            return Err(Diagnostic::failure(format!("cannot compile a stub of {name}:\n{}", cause.trim())));
        }
        fs::remove_file(&file).cannot("remove", &file)
    }
}

//! Editable installs.
//!
//! Each is built in a folder of its own, which no other build changes. The wheel only points there, and records its
//! settings, so that `build` can renew the folder with them.

use camino::Utf8PathBuf;
use cubinet_base::arch::ArchRequest;
use cubinet_base::{Diagnostic, Digest, Hasher, IoContext, Result, paths, unique, variable};
use cubinet_manifest::Manifest;
use cubinet_project::layout::EDITABLE_FOLDER;
use cubinet_project::packages::project_environments;
use cubinet_project::{Layout, Made, Maker, Workspace};
use cubinet_toolchain::{EnvFlags, Request};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// What `editable.py` reads in an install's folder: a list of the built modules, and a tree of whole packages.
const MODULES: &str = "modules";
const TREE: &str = "tree";

/// Besides `CFLAGS` and its kin, these choose a build's compilers, headers and libraries, and where they are kept.
const VARIABLES: [&str; 15] = [
    "CUBINET_HOME",
    "CUBINET_CACHE_DIR",
    "CC",
    "CXX",
    "CUDACXX",
    "CUDA_HOME",
    "CUDA_PATH",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "CMAKE_PREFIX_PATH",
    "PKG_CONFIG_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Editable {
    /// Names its folder.
    pub id: String,
    profile: String,
    arch: Vec<ArchRequest>,
    cuda: Option<String>,
    options: Vec<(String, String)>,
    flags: EnvFlags,
    #[serde(default)]
    variables: BTreeMap<String, String>,
    pyproject: Option<PathBuf>,
    pub python: PathBuf,
    /// What `python` links to. It outlives the environment that uv makes for one build.
    base_python: PathBuf,
    /// Whether an environment was found that has it.
    #[serde(skip)]
    pub is_in_use: bool,
}

/// In `site-packages`: the install's settings.
fn record_name(root: &Path) -> String {
    format!("_cubinet_editable_{}.json", Digest::of(paths::text(root)).short())
}

fn records_folder(root: &Path) -> PathBuf {
    Layout::new(root, None, "").shared_own(EDITABLE_FOLDER)
}

impl Editable {
    pub(crate) fn new(request: &Request, workspace: &Workspace) -> Self {
        let python = PathBuf::from(request.python.clone().unwrap_or_default());
        let mut editable = Self {
            id: String::new(),
            profile: request.profile.name().to_owned(),
            arch: request.arch.clone(),
            cuda: request.cuda.as_ref().map(ToString::to_string),
            options: request.options.clone(),
            flags: workspace.env_flags.clone(),
            variables: VARIABLES.iter().filter_map(|name| Some((name.to_string(), variable(name)?))).collect(),
            is_in_use: true,
            pyproject: request.pyproject.clone(),
            base_python: python.canonicalize().unwrap_or_default(),
            python: PathBuf::new(),
        };
        let torch = workspace.packages.iter().filter(|package| package.name == "torch");
        let mut id = Hasher::new("editable");
        id.field(editable.text()).list(torch.filter_map(|package| package.version.as_ref()));
        (editable.id, editable.python) = (id.finish().short()[..8].to_owned(), python);
        editable
    }

    fn read(path: &Path) -> Option<Self> {
        let read: Self = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
        if read.id.bytes().all(|byte| byte.is_ascii_hexdigit()) { Some(read) } else { None }
    }

    fn text(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default()
    }

    /// The virtual environment that built it, if that is still there.
    fn environment(&self) -> Option<&Path> {
        self.python.ancestors().nth(2).filter(|prefix| prefix.join("pyvenv.cfg").is_file())
    }

    /// The installs of the project in `root` that may be in use, each with the Python to renew it with.
    pub fn all(root: &Path) -> Vec<Self> {
        let recorded: Vec<Self> =
            paths::entries(&records_folder(root)).iter().filter_map(|path| Self::read(path)).collect();
        let mut prefixes: Vec<PathBuf> =
            ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).map(PathBuf::from).collect();
        prefixes.extend(project_environments(root, Some(root)));
        for editable in &recorded {
            prefixes.extend(editable.environment().map(Path::to_owned));
            prefixes.extend(editable.pyproject.iter().flat_map(|folder| project_environments(root, Some(folder))));
        }
        let mut all: Vec<Self> = Vec::new();
        for prefix in unique(prefixes).into_iter().filter(|prefix| prefix.is_dir()) {
            let sites =
                (8..30).flat_map(|minor| ["", "t"].map(|kind| format!("lib/python3.{minor}{kind}/site-packages")));
            let mut records = sites.map(|site| prefix.join(site).join(record_name(root)));
            if let Some(installed) = records.find_map(|record| Self::read(&record))
                && all.iter().all(|known| known.id != installed.id)
            {
                all.push(Self { python: prefix.join("bin/python3"), is_in_use: true, ..installed });
            }
        }
        // One that no environment here has is gone, or replaced, or lies in an environment that only the installer knew.
        let is_elsewhere = |editable: &Self| {
            let is_replaced = all.iter().any(|known| known.base_python == editable.base_python);
            editable.environment().is_none() && !is_replaced && editable.base_python.is_file()
        };
        let elsewhere: Vec<Self> = recorded.into_iter().filter(is_elsewhere).collect();
        all.extend(elsewhere.into_iter().map(|editable| Self { python: editable.base_python.clone(), ..editable }));
        all
    }

    pub fn named(root: &Path, id: &str) -> Result<Self> {
        Self::all(root).into_iter().find(|editable| editable.id == id).ok_or_else(|| {
            Diagnostic::failure(format!("{} does not know this editable install", root.display()))
                .help("install the project again")
        })
    }

    /// How to build it again. What a build of the same profile is asked for holds for it too.
    pub fn request(&self, root: &Path, asked: &Request) -> Result<Request> {
        let mut request = Request {
            profile: Manifest::load(root)?.profile(&self.profile)?,
            arch: self.arch.clone(),
            cuda: self.cuda.as_deref().map(str::parse).transpose()?,
            options: self.options.clone(),
            pyproject: self.pyproject.clone(),
            ..Request::default()
        };
        if asked.profile == request.profile {
            request.options.extend(asked.options.iter().cloned());
            request.cuda = asked.cuda.clone().or(request.cuda);
            if !asked.arch.is_empty() {
                request.arch = asked.arch.clone();
            }
        }
        Ok(request)
    }

    /// The variables that it was installed with, and that are not set now.
    pub fn missing_variables(&self) -> Vec<(&String, &String)> {
        let is_missing = |name: &str| VARIABLES.contains(&name) && variable(name).is_none();
        self.variables.iter().filter(|(name, _)| is_missing(name)).collect()
    }

    /// Makes an import say that its modules are not built, until the next renewal.
    pub fn withdraw(&self, root: &Path) -> Result<()> {
        let output = Layout::new(root, None, &self.profile).output;
        let list = output.join(EDITABLE_FOLDER).join(&self.id).join(MODULES);
        paths::remove(&list).cannot("remove", &list)
    }

    pub(crate) fn move_in(&self, workspace: &mut Workspace) {
        workspace.layout.output.extend([EDITABLE_FOLDER, &self.id]);
        workspace.env_flags = std::mem::take(&mut workspace.env_flags).or(self.flags.clone());
    }

    /// The wheel's files, each with its text.
    pub(crate) fn pointers(&self, name: &str, layout: &Layout, modules: &Modules) -> [(String, String); 3] {
        let top = modules.top.as_ref().map(paths::text);
        // Editors read the line with the path. Older Pythons read it in the locale's encoding, so the module adds it too.
        let is_plain = |folder: &&String| folder.chars().all(|c| c == ' ' || c.is_ascii_graphic());
        let line: String = top.iter().filter(is_plain).map(|folder| format!("{folder}\n")).collect();
        let expected: Vec<String> = modules.list(layout).into_keys().collect();
        let sources = top.map_or("None".to_owned(), |top| serde_json::json!(top).to_string());
        let [root, built] = [&layout.root, &layout.output].map(|folder| serde_json::json!(folder));
        let call = format!("install({sources}, {root}, {built}, {})", serde_json::json!(expected));
        [
            (format!("_{name}_editable.pth"), format!("{line}import _{name}_editable\n")),
            (format!("_{name}_editable.py"), format!("{}\n\n{call}\n", include_str!("editable.py"))),
            (record_name(&layout.root), self.text()),
        ]
    }

    /// Call once its modules are built, with the layout's lock.
    pub(crate) fn publish(&self, layout: &Layout, modules: &Modules) -> Result<()> {
        let (tree, files, made) = (layout.output.join(TREE), modules.tree(layout), Made::open(&layout.output)?);
        for old in walkdir::WalkDir::new(&tree).contents_first(true).into_iter().flatten() {
            if old.file_type().is_dir() {
                // This fails, rightly, unless the folder is empty.
                let _ = std::fs::remove_dir(old.path());
            } else if !files.contains_key(&paths::text(paths::relative(&tree, old.path()))) {
                paths::remove(old.path()).cannot("remove", old.path())?;
            }
        }
        for (place, file) in files {
            let path = tree.join(&place);
            // A module is read from its source. The copy is there so that `Path(__file__).resolve()` stays in the tree.
            let written = match place.ends_with(".py") {
                true => std::fs::read(&file).and_then(|bytes| paths::write_if_changed(&path, &bytes)),
                false => paths::create_parent(&path).and_then(|()| paths::link(file.as_ref(), &path)),
            };
            written.cannot("write", &path)?;
            made.note(&paths::text(path), Maker::Tool);
        }
        let list: String =
            modules.list(layout).iter().map(|(name, [file, shown])| format!("{name}\0{file}\0{shown}\0")).collect();
        let record = records_folder(&layout.root).join(format!("{}.json", self.id));
        for (path, text) in [(layout.output.join(MODULES), list), (record, self.text())] {
            paths::write_if_changed(&path, text.as_bytes()).cannot("write", &path)?;
            made.note(&paths::text(path), Maker::Tool);
        }
        Ok(())
    }
}

/// What an ordinary wheel would hold. Each file has its path there, and its own.
#[derive(Default)]
pub(crate) struct Modules {
    /// The folder that `sources` are imported from.
    pub top: Option<PathBuf>,
    pub sources: Vec<(String, Utf8PathBuf)>,
    pub built: Vec<(String, Utf8PathBuf)>,
    /// The folder of its shared libraries, if Python code may look there.
    pub libraries: Option<String>,
}

/// The name that the file at `place` is imported by.
fn module_name(place: &str) -> Option<String> {
    let (folder, file) = place.rsplit_once('/').unwrap_or(("", place));
    let (stem, ending) = file.split_once('.')?;
    if ending != "py" && !ending.ends_with("so") {
        return None;
    }
    let parts = folder.split('/').chain([stem]).filter(|part| !["", "__init__"].contains(part));
    Some(parts.collect::<Vec<_>>().join("."))
}

fn package_of(place: &str) -> Option<&str> {
    Some(place.split_once('/')?.0)
}

impl Modules {
    /// Code finds a data file or a library from its own path. So a package that has built ones is laid out in a tree,
    /// as in an ordinary wheel. Each file has its path there, and its own.
    fn tree(&self, layout: &Layout) -> BTreeMap<String, String> {
        let all = || self.sources.iter().chain(&self.built);
        let data = self.built.iter().filter(|(place, _)| module_name(place).is_none());
        let packages: BTreeSet<&str> = data.filter_map(|(place, _)| package_of(place)).collect();
        let is_laid_out = |package: &str| packages.contains(package) || self.libraries.is_some();
        let files = all().filter(|(place, _)| package_of(place).is_some_and(is_laid_out));
        let files = files.map(|(place, file)| (place.clone(), file.to_string()));
        let libraries = self.libraries.iter().map(|folder| (folder.clone(), paths::text(layout.output.join("lib"))));
        files.chain(libraries).collect()
    }

    /// The modules that Python would not find among the sources, each with its file and its `__file__`. For a package
    /// without `__init__.py`, both are its folder.
    fn list(&self, layout: &Layout) -> BTreeMap<String, [String; 2]> {
        let mut list = BTreeMap::new();
        for (place, file) in &self.built {
            list.extend(module_name(place).map(|name| (name, [file.to_string(), file.to_string()])));
        }
        let in_tree = |place: &str| paths::text(layout.output.join(TREE).join(place));
        for (place, file) in self.tree(layout) {
            for folder in place.match_indices('/').map(|(end, _)| &place[..end]) {
                list.entry(folder.replace('/', ".")).or_insert([in_tree(folder), in_tree(folder)]);
            }
            // An extension finds its libraries from where it was linked.
            if place.ends_with(".py") {
                list.extend(module_name(&place).map(|name| (name, [file, in_tree(&place)])));
            }
        }
        list
    }
}

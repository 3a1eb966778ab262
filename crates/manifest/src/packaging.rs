//! Reads what `cubinet package` makes: `[package]`, `[wheel]`, `[sdist]`, `[deb.NAME]` and `[tar]`.

use crate::node::{At, Node, Value};
use crate::resolve::Reader;
use crate::{CudaChoice, Facts, Manifest, Texts};
use cubinet_base::{Result, VersionRange, paths, size};

/// zlib's own default.
const DEFAULT_COMPRESSION: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    /// Programs and shared libraries.
    Runtime,
    /// Headers, archives, and files for CMake and pkg-config.
    Dev,
    /// Extensions, with their Python files.
    Python,
}

impl Component {
    pub const ALL: [Self; 3] = [Self::Runtime, Self::Dev, Self::Python];
    pub const NAMES: [&str; 3] = ["runtime", "dev", "python"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|component| component.name() == name)
    }
}

/// What holds for every format.
#[derive(Clone, Debug, Default)]
pub struct Packaging {
    pub include: Texts,
    pub exclude: Texts,
    pub debug_symbols: bool,
    pub external: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Pythons {
    /// Versions or paths. With none, the one that a build takes.
    Named(Texts),
    Installed(At<VersionRange>),
}

#[derive(Clone, Debug)]
pub struct Wheel {
    pub name: Option<At<String>>,
    pub python_source: Option<At<String>>,
    pub pythons: Pythons,
    pub cuda: Vec<At<CudaChoice>>,
    pub abi3: bool,
    pub uses: Texts,
    pub dependencies: Texts,
    pub bundle_cuda: bool,
    pub side_by_side: bool,
    pub compression: u32,
    pub size_limit: Option<At<u64>>,
}

#[derive(Clone, Debug)]
pub struct Sdist {
    pub include: Texts,
    pub exclude: Texts,
    pub size_limit: Option<At<u64>>,
}

#[derive(Clone, Debug)]
pub struct Deb {
    pub name: At<String>,
    pub components: Vec<Component>,
    pub description: Option<String>,
    pub section: Option<At<String>>,
    pub revision: Option<At<String>>,
    /// Each field of the control file that lists packages, and its entries.
    pub relations: Vec<(&'static str, Texts)>,
    pub size_limit: Option<At<u64>>,
}

#[derive(Clone, Debug)]
pub struct Tar {
    pub name: Option<At<String>>,
    pub components: Vec<Component>,
    pub split: bool,
    pub wheels: Option<At<String>>,
    pub bundle_cuda: bool,
    pub is_xz: bool,
    pub size_limit: Option<At<u64>>,
}

const RELATIONS: [(&str, &str); 5] = [
    ("depends", "Depends"),
    ("recommends", "Recommends"),
    ("provides", "Provides"),
    ("conflicts", "Conflicts"),
    ("replaces", "Replaces"),
];

/// The keys whose values are files or folders that a build reads.
const PATH_KEYS: [&str; 7] = ["sources", "file", "include", "public-include", "inputs", "path", "python-source"];

impl Deb {
    /// As if the manifest gave its name and its component alone.
    pub fn named(name: At<String>, component: Component) -> Self {
        Self {
            name,
            components: vec![component],
            description: None,
            section: None,
            revision: None,
            relations: RELATIONS.map(|(_, field)| (field, Texts::new())).into(),
            size_limit: None,
        }
    }
}

fn outside_path<'a>(folder: &std::path::Path, node: &'a Node, is_path: bool) -> Option<&'a Node> {
    match &node.value {
        Value::List(items) => items.iter().find_map(|item| outside_path(folder, item, is_path)),
        Value::Table(entries) => entries.iter().find_map(|(key, inner)| {
            outside_path(folder, inner, PATH_KEYS.contains(&key.value.as_str()) || is_path && key.value == "use")
        }),
        _ => (is_path && paths::tidy_from(folder, node.text().as_ref()).starts_with("..")).then_some(node),
    }
}

impl Reader<'_> {
    fn size_limit(&self) -> Result<Option<At<u64>>> {
        let parse = |text: At<String>| match size::parse(&text.value) {
            Ok(bytes) => Ok(text.with(bytes)),
            Err(help) => Err(text.error(format!("`{}` is not a size", text.value)).help(help)),
        };
        self.text("size-limit").map(parse).transpose()
    }

    fn components(&self, key: &str, default: &[Component]) -> Vec<Component> {
        let named = || self.texts(key).iter().filter_map(|name| Component::named(&name.value)).collect();
        self.get(key).map_or(default.to_vec(), |_| named())
    }
}

impl Manifest {
    pub fn has_section(&self, name: &str) -> bool {
        self.root.get(name).is_some()
    }

    /// Whether a source package would hold the results of any generator.
    pub fn ships_generated_files(&self) -> bool {
        self.root.section("generate").iter().any(|(_, generator)| {
            generator.get("git-version").is_some()
                || generator.get("sdist").is_some_and(|side| side.text() == "outputs")
        })
    }

    /// A path that leads out of the project's folder, whichever build it is for.
    pub fn first_outside_path(&self) -> Option<At<String>> {
        outside_path(&self.folder, &self.root, false).map(|node| node.with(node.text()))
    }

    /// A section that is not there reads as an empty one.
    fn read_section<T>(&self, name: &str, facts: &Facts, read: impl FnOnce(Reader) -> T) -> T {
        let empty: Node = self.root.with(Value::Table(Vec::new()));
        read(self.reader(facts).on(self.root.get(name).unwrap_or(&empty)))
    }

    pub fn packaging(&self, facts: &Facts) -> Packaging {
        self.read_section("package", facts, |reader| Packaging {
            include: reader.texts("include"),
            exclude: reader.texts("exclude"),
            debug_symbols: reader.value_or("debug-symbols", false),
            external: reader.texts("external").into_iter().map(|name| name.value).collect(),
        })
    }

    pub fn wheel(&self, facts: &Facts) -> Result<Wheel> {
        self.read_section("wheel", facts, |reader| {
            let installed = reader.table.get("python").map(|python| reader.on(python).parsed("installed"));
            let cuda = |text: &At<String>| {
                text.value.parse::<CudaChoice>().map(|choice| text.with(choice)).map_err(|error| error.at(&text.place))
            };
            Ok(Wheel {
                name: reader.text("name"),
                python_source: reader.text("python-source"),
                pythons: installed
                    .transpose()?
                    .flatten()
                    .map_or_else(|| Pythons::Named(reader.texts("python")), Pythons::Installed),
                cuda: reader.texts("cuda").iter().map(cuda).collect::<Result<_>>()?,
                abi3: reader.value_or("abi3", false),
                uses: reader.texts("uses"),
                dependencies: reader.texts("dependencies"),
                bundle_cuda: reader.value_or("bundle-cuda", false),
                side_by_side: reader.value_or("side-by-side", true),
                compression: reader.value_or("compression", DEFAULT_COMPRESSION),
                size_limit: reader.size_limit()?,
            })
        })
    }

    /// Whether the wheels' name differs from one toolkit or set of options to the next.
    pub fn wheel_name_varies(&self) -> bool {
        let name = self.root.get("wheel").and_then(|wheel| wheel.get("name"));
        name.is_some_and(|name| name.ladder().is_some() || name.text().contains('{'))
    }

    pub fn sdist(&self, facts: &Facts) -> Result<Sdist> {
        self.read_section("sdist", facts, |reader| {
            Ok(Sdist {
                include: reader.texts("include"),
                exclude: reader.texts("exclude"),
                size_limit: reader.size_limit()?,
            })
        })
    }

    pub fn debs(&self, facts: &Facts) -> Result<Vec<Deb>> {
        let debs = self.each_copy("deb", facts, |name, reader| {
            let deb = Deb {
                name,
                components: reader.components("component", &[Component::Runtime]),
                description: reader.string("description"),
                section: reader.text("section"),
                revision: reader.text("revision"),
                relations: RELATIONS.map(|(key, field)| (field, reader.texts(key))).into(),
                size_limit: reader.size_limit()?,
            };
            Ok(reader.is_wanted().then_some(deb))
        })?;
        Ok(debs.into_iter().flatten().collect())
    }

    pub fn tar(&self, facts: &Facts) -> Result<Tar> {
        self.read_section("tar", facts, |reader| {
            Ok(Tar {
                name: reader.text("name"),
                components: reader.components("components", &[Component::Runtime, Component::Dev]),
                split: reader.value_or("split", false),
                wheels: reader.text("wheels"),
                bundle_cuda: reader.value_or("bundle-cuda", false),
                is_xz: reader.string("compression").is_some_and(|kind| kind == "xz"),
                size_limit: reader.size_limit()?,
            })
        })
    }
}

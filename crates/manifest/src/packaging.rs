//! Reads what `cubinet package` makes: `[package]`, `[wheel]`, `[sdist]`, `[deb.NAME]` and `[tar]`.

use crate::model::{Component, CudaChoice, Texts};
use crate::node::{At, Node, Value};
use crate::reader::Reader;
use cubinet_base::{Result, Version, VersionRange, paths, size};

/// zlib's own default.
const DEFAULT_COMPRESSION: u32 = 6;

/// What holds for every format.
#[derive(Clone, Debug, Default)]
pub struct Packaging {
    pub include: Texts,
    pub exclude: Texts,
    pub debug_symbols: bool,
    pub external: Vec<String>,
    pub test_dependencies: Texts,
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
    pub torch: Vec<At<Version>>,
    pub abi3: bool,
    pub stubs: bool,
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

#[derive(Clone, Debug, Default)]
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

#[derive(Clone, Debug)]
pub struct Conda {
    pub name: Option<At<String>>,
    /// `None` leaves it to what the project has.
    pub components: Option<Vec<Component>>,
    pub build_number: u32,
    pub depends: Texts,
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
const PATH_KEYS: [&str; 8] =
    ["sources", "file", "include", "public-include", "inputs", "path", "patches", "python-source"];

impl Deb {
    /// As if the manifest gave its name and its component alone.
    pub fn named(name: At<String>, component: Component) -> Self {
        let relations = RELATIONS.map(|(_, field)| (field, Texts::new())).into();
        Self { name, components: vec![component], relations, ..Self::default() }
    }
}

pub fn outside_path<'a>(folder: &std::path::Path, node: &'a Node, is_path: bool) -> Option<&'a Node> {
    match &node.value {
        Value::List(items) => items.iter().find_map(|item| outside_path(folder, item, is_path)),
        Value::Table(entries) => entries.iter().find_map(|(key, inner)| {
            outside_path(folder, inner, PATH_KEYS.contains(&key.value.as_str()) || is_path && key.value == "use")
        }),
        _ if is_path => {
            let written_in = paths::relative(folder, node.place.file.path.parent()?);
            if paths::tidy_from(folder, &written_in.join(node.text())).starts_with("..") { Some(node) } else { None }
        }
        _ => None,
    }
}

fn size_limit(reader: Reader) -> Result<Option<At<u64>>> {
    let parse = |text: At<String>| match size::parse(&text.value) {
        Ok(bytes) => Ok(text.with(bytes)),
        Err(help) => Err(text.error(format!("`{}` is not a size", text.value)).help(help)),
    };
    reader.text("size-limit").map(parse).transpose()
}

pub fn packaging(reader: Reader) -> Packaging {
    Packaging {
        include: reader.texts("include"),
        exclude: reader.texts("exclude"),
        debug_symbols: reader.value_or("debug-symbols", false),
        external: reader.strings("external"),
        test_dependencies: reader.texts("test-dependencies"),
    }
}

pub fn wheel(reader: Reader) -> Result<Wheel> {
    let installed = reader.table.get("python").map(|python| reader.on(python).parsed("installed"));
    let cuda = |text: &At<String>| Ok(text.with(text.read(str::parse)?));
    let torch = |text: &At<String>| match text.value.parse::<Version>() {
        Ok(version) if version.0.len() > 1 => Ok(text.with(version)),
        _ => Err(text
            .error(format!("`{}` is no release of torch", text.value))
            .help("write it as \"2.10\" or \"2.9.1\"")),
    };
    Ok(Wheel {
        name: reader.text("name"),
        python_source: reader.text("python-source"),
        pythons: match installed.transpose()?.flatten() {
            Some(range) => Pythons::Installed(range),
            None => Pythons::Named(reader.texts("python")),
        },
        cuda: reader.texts("cuda").iter().map(cuda).collect::<Result<_>>()?,
        torch: reader.texts("torch").iter().map(torch).collect::<Result<_>>()?,
        abi3: reader.value_or("abi3", false),
        stubs: reader.value_or("stubs", true),
        uses: reader.texts("uses"),
        dependencies: reader.texts("dependencies"),
        bundle_cuda: reader.value_or("bundle-cuda", false),
        side_by_side: reader.value_or("side-by-side", true),
        compression: reader.value_or("compression", DEFAULT_COMPRESSION),
        size_limit: size_limit(reader)?,
    })
}

pub fn conda(reader: Reader) -> Result<Conda> {
    Ok(Conda {
        name: reader.text("name"),
        components: reader.values("components"),
        build_number: reader.value_or("build-number", 0),
        depends: reader.texts("depends"),
        size_limit: size_limit(reader)?,
    })
}

pub fn sdist(reader: Reader) -> Result<Sdist> {
    Ok(Sdist { include: reader.texts("include"), exclude: reader.texts("exclude"), size_limit: size_limit(reader)? })
}

pub fn debs(top: Reader) -> Result<Vec<Deb>> {
    let debs = top.each_copy("deb", |name, reader| {
        let deb = Deb {
            name,
            components: reader.values("component").unwrap_or(vec![Component::Runtime]),
            description: reader.string("description"),
            section: reader.text("section"),
            revision: reader.text("revision"),
            relations: RELATIONS.map(|(key, field)| (field, reader.texts(key))).into(),
            size_limit: size_limit(reader)?,
        };
        Ok(if reader.is_wanted() { Some(deb) } else { None })
    })?;
    Ok(debs.into_iter().flatten().collect())
}

pub fn tar(reader: Reader) -> Result<Tar> {
    Ok(Tar {
        name: reader.text("name"),
        components: reader.values("components").unwrap_or(vec![Component::Runtime, Component::Dev]),
        split: reader.value_or("split", false),
        wheels: reader.text("wheels"),
        bundle_cuda: reader.value_or("bundle-cuda", false),
        is_xz: reader.string("compression").is_some_and(|kind| kind == "xz"),
        size_limit: size_limit(reader)?,
    })
}

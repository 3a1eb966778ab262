//! What `install` puts under a prefix. Nothing in it names the prefix, so the folder can be moved.

mod cmake;
mod cmake_dependencies;
mod cmake_text;
mod linking;
mod pkg_config;
mod portable;
mod prefix;
mod sources;

use crate::Plan;
use crate::contents::may_be_header;
use crate::steps::Closure;
use cubinet_base::{Diagnostic, Result, paths, unique};
use cubinet_manifest::{Component, Linkage, TargetKind};
use cubinet_project::Unit;
use cubinet_project::uses::Use;
use linking::Loaded;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Copy(String),
    /// A library of someone else's.
    Bundle(String),
    Link(String),
    Text(String),
}

#[derive(Default)]
pub struct Installation {
    /// By their path below the prefix.
    files: BTreeMap<String, (Component, Content)>,
    /// Whether users of its libraries need the toolkit's headers.
    pub headers_need_cuda: bool,
    /// The toolkit's libraries that they may link with.
    pub cuda_libraries: Vec<&'static str>,
}

/// One kind of a library, as another build system is told of it.
struct Export<'a> {
    index: usize,
    unit: &'a Unit,
    /// `None` if it is header-only.
    kind: Option<Linkage>,
    /// Whether the library's bare name stands for this kind.
    is_default: bool,
    /// Its own and those of all that its users see.
    defines: Vec<String>,
    include: Vec<String>,
    sees_cuda: bool,
    /// The packages whose headers its users see.
    packages: Vec<usize>,
    /// All that its users link with.
    closure: Closure,
    loaded: Loaded,
}

impl Installation {
    fn add(&mut self, path: String, component: Component, content: Content) -> Result<()> {
        match self.files.insert(path.clone(), (component, content.clone())) {
            Some((_, other)) if other != content => {
                Err(Diagnostic::usage(format!("two different files would be installed as {path}"))
                    .help("rename one, or set `install = false` for its target"))
            }
            _ => Ok(()),
        }
    }

    pub fn keep_only(&mut self, components: &[Component]) {
        self.files.retain(|_, (component, _)| components.contains(component));
    }

    /// The files that must be built first.
    pub fn goals(&self) -> Vec<String> {
        self.files
            .values()
            .filter_map(|(_, content)| if let Content::Copy(file) = content { Some(file.clone()) } else { None })
            .collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (String, Component, Content)> {
        self.files.into_iter().map(|(place, (component, content))| (place, component, content))
    }
}

impl Plan<'_> {
    pub fn installation(&self) -> Result<Installation> {
        let (workspace, mut files) = (self.workspace, Installation::default());
        let own: Vec<(usize, &Unit)> = workspace.own_units().filter(|(_, unit)| unit.target.install).collect();
        let mut libraries = Vec::new();
        for (index, unit) in &own {
            if let TargetKind::Library(library) = &unit.target.kind {
                libraries.extend(library.kinds.iter().map(|kind| Use::Library(*index, *kind)));
                continue;
            }
            let product = self.product(unit, Linkage::Shared);
            let component = if unit.section() == "extension" { Component::Python } else { Component::Runtime };
            files.add(self.below_output(&product), component, Content::Copy(product))?;
        }
        for (place, content) in self.installed_python_files()? {
            files.add(place, Component::Python, content)?;
        }
        // Whatever they cannot run or be used without is installed with them.
        let loaded = workspace.needed(own.iter().flat_map(|(_, unit)| unit.uses()).chain(&libraries));
        for used in loaded {
            if let Use::Library(index, Linkage::Shared) = used
                && !self.objects[index].all.is_empty()
            {
                let [file, soname, _] = self.shared_names(&workspace.units[index]);
                files.add(
                    format!("lib/{file}"),
                    Component::Runtime,
                    Content::Copy(self.product(&workspace.units[index], Linkage::Shared)),
                )?;
                if soname != file {
                    files.add(format!("lib/{soname}"), Component::Runtime, Content::Link(file))?;
                }
            }
        }
        let linking = if self.is_for_package() { Vec::new() } else { files.goals() };
        for (link, target) in linking.iter().flat_map(|file| self.package_links(file)) {
            files.add(self.below_output(link), Component::Runtime, Content::Link(target.clone()))?;
        }
        let linked = workspace.installed_libraries().into_iter();
        let exports = linked.map(|(index, kind)| self.export(index, kind, &mut files)).collect::<Result<Vec<_>>>()?;
        let exports: Vec<Export> =
            exports.into_iter().filter(|export| export.kind.is_some() || export.is_default).collect();
        files.headers_need_cuda = exports.iter().any(|export| export.sees_cuda);
        files.cuda_libraries =
            unique(exports.iter().flat_map(|export| &export.closure.cuda).map(|(library, _)| library.name));
        self.carry_libraries(&exports, &mut files)?;
        for export in &exports {
            let (place, text) = self.pkg_config_file(export, &exports);
            files.add(place, Component::Dev, Content::Text(text))?;
        }
        if !exports.is_empty() {
            self.add_cmake_files(&exports, &mut files)?;
        }
        Ok(files)
    }

    fn below_output(&self, path: &str) -> String {
        paths::text(paths::relative(&self.workspace.output(), path.as_ref()))
    }

    /// Adds what a user of the library needs to build with it.
    fn export(&self, index: usize, kind: Linkage, files: &mut Installation) -> Result<Export<'_>> {
        let (workspace, unit) = (self.workspace, &self.workspace.units[index]);
        let (itself, has_objects) = (Use::Library(index, kind), !self.objects[index].all.is_empty());
        let (mut defines, mut include, mut sees_cuda) = (Vec::new(), Vec::new(), false);
        let mut packages = Vec::new();
        for used in workspace.visible([itself].iter()) {
            match used {
                Use::Library(other, _) => {
                    let other = &workspace.units[other];
                    defines.extend(other.target.settings.public_defines.iter().map(|define| define.value.clone()));
                    for (place, file) in self.public_headers(other)? {
                        files.add(place, Component::Dev, Content::Copy(file))?;
                    }
                }
                Use::Generator(generator) => {
                    let outputs =
                        workspace.generators[generator].outputs().iter().zip(self.generator_outputs(generator));
                    for (name, file) in outputs.filter(|(name, _)| may_be_header(name.value.as_ref())) {
                        files.add(format!("include/{}", name.value), Component::Dev, Content::Copy(file))?;
                    }
                }
                Use::Package(package) => {
                    packages.push(package);
                    let package = &workspace.packages[package];
                    defines.extend(package.defines.iter().cloned());
                    include.extend(package.include.iter().cloned());
                    sees_cuda |= package.needs_cuda;
                }
                Use::Cuda(..) => sees_cuda = true,
            }
        }
        let [_, soname, plain] = self.shared_names(unit);
        if has_objects && kind == Linkage::Static {
            let archive = self.product(unit, kind);
            let file = self.standalone_archives.get(&index).unwrap_or(&archive).clone();
            files.add(self.below_output(&archive), Component::Dev, Content::Copy(file))?;
            if let Some(joint) = self.joint_archives.iter().find(|joint| joint.libraries.contains(&index)) {
                files.add(self.exported_file(index, kind), Component::Dev, Content::Copy(joint.file.clone()))?;
            }
        } else if has_objects && plain != soname {
            files.add(format!("lib/{plain}"), Component::Dev, Content::Link(soname))?;
        }
        let is_default = matches!(&unit.target.kind, TargetKind::Library(library) if library.kinds[0] == kind);
        let closure = self.exported_closure(index, kind)?;
        Ok(Export {
            index,
            loaded: self.loaded_by(&closure)?,
            unit,
            kind: has_objects.then_some(kind),
            is_default,
            defines: unique(defines),
            include: unique(include),
            sees_cuda,
            packages,
            closure,
        })
    }
}

/// Whether a package's compile option is one word that names nothing of this machine, as `-fopenmp` is.
fn is_switch(flag: &str) -> bool {
    let is_plain = flag.chars().all(|c| c.is_ascii_alphanumeric() || "-_=".contains(c));
    is_plain && ["-f", "-pthread", "--expt-", "--extended-lambda"].iter().any(|start| flag.starts_with(start))
}

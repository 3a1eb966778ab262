//! From the built files of one variant to the files of a package.

use crate::context::Context;
use camino::Utf8PathBuf;
use cubinet_base::paths::is_of_system;
use cubinet_base::{Diagnostic, OrLog, Result, TargetPlatform, Version, paths, unique};
use cubinet_build::BuildGraph;
use cubinet_build::export::{Content, installation};
use cubinet_build::plan::{Shipped, link_for_packages, plan};
use cubinet_formats::{self as package, Binary, Destination, Entry, Files, Origin, Relocation};
use cubinet_manifest::{Component, Facts};
use cubinet_project::Workspace;
use cubinet_toolchain::python::Python;
use std::path::Path;

pub const PATCHELF: &str = "patchelf";

pub struct Variant<'a> {
    pub context: &'a Context<'a>,
    pub workspace: &'a Workspace,
    pub graph: BuildGraph,
    shipped: Shipped,
}

impl<'a> Variant<'a> {
    pub fn new(context: &'a Context<'a>, workspace: &'a Workspace) -> Result<Self> {
        let mut graph = plan(workspace)?;
        let shipped =
            if workspace.is_for_package() { link_for_packages(workspace, &mut graph)? } else { Shipped::new() };
        Ok(Self { context, workspace, graph, shipped })
    }

    pub fn facts(&self) -> &'a Facts {
        &self.workspace.root_project().facts
    }

    pub fn cuda(&self) -> Option<&'a Version> {
        self.facts().cuda.as_ref()
    }

    /// That of a package that more than the tests use.
    pub fn version_of(&self, package: &str) -> Option<&'a str> {
        let workspace = self.workspace;
        let uses = workspace.units.iter().filter(|unit| !unit.is_test()).flat_map(|unit| unit.uses());
        let mut packages = uses.filter_map(|used| Some(&workspace.packages[used.package()?]));
        packages.find(|known| known.name == package)?.version.as_deref()
    }

    /// `None` if it has no extension, and so suits any Python.
    pub fn extensions_python(&self) -> Option<&'a Python> {
        crate::matrix::extensions_python(self.workspace)
    }

    /// What sets its packages apart from those for Arm servers, whose CPU is the same.
    pub fn label(&self) -> Option<&'static str> {
        if self.facts().platform == TargetPlatform::Jetson { Some("jetson") } else { None }
    }

    /// Whether it takes JetPack's CUDA libraries, which no wheel has.
    pub fn is_tegra(&self) -> bool {
        self.cuda().is_some_and(|cuda| self.facts().platform.is_tegra(cuda.major()))
    }

    /// The CPU of the binaries, or with none that of the build's target.
    pub fn cpu<'b>(&self, binaries: &'b [Binary]) -> Result<&'b str> {
        Ok(package::cpu_of(binaries)?.unwrap_or(self.facts().platform.cpu()))
    }

    /// What `install` would copy of these components, with the libraries that they cannot run without.
    pub fn installed(&self, components: &[Component]) -> Result<Vec<(String, Component, Content)>> {
        let mut installation = installation(self.context.session, self.workspace, &self.graph)?;
        installation.keep_only(&[components, &[Component::Runtime]].concat());
        Ok(installation.into_entries().collect())
    }

    pub fn installed_goals(&self, components: &[Component]) -> Result<Vec<Utf8PathBuf>> {
        Ok(self.goals(self.installed(components)?.iter().map(|(_, _, content)| content)))
    }

    pub fn goals<'c>(&self, contents: impl Iterator<Item = &'c Content>) -> Vec<Utf8PathBuf> {
        let shipped = |file| self.shipped.get(file).map_or(file, |(shipped, _)| shipped).clone();
        contents.filter_map(Content::copied).map(shipped).collect()
    }

    /// Ask only after the build.
    pub fn entry(&self, content: &Content) -> Result<Entry> {
        if let Content::Copy(file) = content
            && let Some((shipped, link)) = self.shipped.get(file)
        {
            return Ok(Entry { origin: Origin::Built(link.clone()), ..Entry::file(shipped)? });
        }
        entry_of(content)
    }

    pub fn relocate(
        &self,
        files: &mut Files,
        destination: Destination,
        bundle_folder: String,
        bundles_cuda: bool,
        scratch: &Path,
    ) -> Result<Vec<Binary>> {
        let (session, workspace, splits_debug) =
            (self.context.session, self.workspace, self.context.options.debug_symbols);
        let find = |soname: &str| {
            let found = workspace.host.own_library(&session, soname).or_log("ask the compiler for a library")?;
            found.filter(|path| path.is_file())
        };
        let linker: Vec<String> =
            [paths::text(&workspace.host.programs.cxx)].into_iter().chain(workspace.host.runtime_flags()).collect();
        let named = self.context.manifest.wheel(self.facts())?.uses;
        let named: Vec<String> = named.iter().map(|name| name.value.trim_start_matches("lib.").to_owned()).collect();
        let relocation = Relocation {
            destination,
            bundle_folder,
            bundles_cuda,
            system_has_cuda: self.is_tegra(),
            external: &self.context.manifest.packaging(self.facts()).external,
            cuda: self.cuda(),
            strips: splits_debug || !workspace.profile.base.has_debug_info(),
            splits_debug,
            objcopy: &workspace.host.objcopy(),
            patchelf: &|| session.home.packages().tool(PATCHELF, PATCHELF),
            linker: &linker,
            named_libraries: &named,
            find: &find,
            scratch,
        };
        let binaries = package::relocate(&relocation, files)?;
        self.warn_of_private_paths(files);
        Ok(binaries)
    }

    /// Cubinet puts none in, but a project's own flags and generators can.
    fn warn_of_private_paths(&self, files: &Files) {
        let (session, workspace) = (self.context.session, self.workspace);
        let packages = workspace.packages.iter().filter_map(|package| package.prefix.as_ref());
        let folders = [&workspace.layout.root, &session.home.folder].into_iter().chain(packages).map(paths::text);
        let folders = unique(folders.filter(|folder| !is_of_system(folder) && folder.matches('/').count() > 1));
        for (place, entry) in files.iter().filter(|(_, entry)| entry.origin != Origin::Bundled) {
            let holds = |folder: &&String| entry.path().is_some_and(|file| cubinet_compiler::holds_text(file, folder));
            if let Some(folder) = folders.iter().find(holds) {
                let warning = Diagnostic::usage(format!("{place} holds a path of this machine, {folder}"));
                let help = "look for it in `defines` and in generated files; `-lineinfo` and `-G` put it in GPU code";
                session.observer.warn(&warning.help(help));
            }
        }
    }
}

pub fn entry_of(content: &Content) -> Result<Entry> {
    Ok(match content {
        Content::Copy(file) => Entry::file(file)?,
        Content::Bundle(file) => Entry { origin: Origin::Bundled, ..Entry::file(file)? },
        Content::Link(target) => Entry::of(package::Content::Link(target.clone())),
        Content::Text(text) => Entry::bytes(text.as_str()),
    })
}

/// The debug symbols of `binaries`, below `folder`.
pub fn debug_files<'b>(binaries: impl IntoIterator<Item = &'b Binary>, folder: &str) -> Result<Files> {
    let mut files = Files::default();
    for (file, place) in binaries.into_iter().filter_map(|binary| binary.debug.as_ref()) {
        files.add(format!("{folder}/{place}"), Entry { is_executable: false, ..Entry::file(file)? })?;
    }
    Ok(files)
}

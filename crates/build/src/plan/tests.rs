use super::*;
use crate::graph::StepId;
use crate::locations::utf8;
use cubinet_base::arch::{Arch, Code};
use cubinet_base::{Version, temporary};
use cubinet_compiler::Toolkit;
use cubinet_engine::Command;
use cubinet_fetch::HostCompiler;
use cubinet_manifest::{Facts, Manifest, Profile};
use cubinet_project::workspace::Project;
use cubinet_project::{Layout, Unit, Use};
use cubinet_toolchain::{Cuda, Host};
use std::fmt;
use std::path::Path;

const MANIFEST: &str = r#"
[project]
name = "demo"
version = "1.2.3"

[lib.scan]
kind = "shared"
sources = ["scan.cu"]
rdc = true

[bin.app]
sources = ["main.cpp"]
uses = ["scan"]
"#;

/// Each step with its command and files, whose paths start at the project's folder.
impl fmt::Display for BuildGraph {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let short = |path: &Utf8PathBuf| self.layout.short(path.as_str());
        for (id, step) in self.steps.iter_enumerated() {
            writeln!(out, "{id} {} {}", step.verb, step.label)?;
            let links = step.links.iter().map(|link| format!("{} -> {}", short(&link.path), link.target));
            for (name, items) in [
                ("needs", step.needs.iter().map(StepId::to_string).collect()),
                ("runs", step.command().map(Command::words).unwrap_or_default()),
                ("reads", step.inputs.iter().map(short).collect()),
                ("writes", step.outputs.iter().map(short).collect()),
                ("links", links.collect()),
            ] {
                if !items.is_empty() {
                    writeln!(out, "  {name} {}", items.join(" "))?;
                }
            }
        }
        Ok(())
    }
}

/// The project in `root`, with tools that are only described. Its toolkit is two empty archives in `root/cuda`.
fn workspace(root: &Path, manifest: &str) -> Workspace {
    for library in ["libcudart_static.a", "libcudadevrt.a"] {
        cubinet_base::paths::write_if_changed(&root.join("cuda").join(library), b"").unwrap();
    }
    let toolkit = Toolkit {
        nvcc: "nvcc".into(),
        library_dirs: vec![root.join("cuda")],
        ..Toolkit::expected(&Version(vec![12, 9]))
    };
    let programs = HostCompiler { c: "gcc".into(), cxx: "g++".into(), archiver: "ar".into(), installed: None };
    let host = Host { programs, family: "gcc", ..Host::default() };
    let manifest = Manifest::parse(root, manifest).unwrap();
    let facts = Facts { project_version: "1.2.3".to_owned(), ..Facts::default() };
    let targets = manifest.targets(&facts).unwrap().0;
    let cuda = Cuda { toolkit, installed: None, cross: None };
    let mut workspace =
        Workspace::new(Layout::new(root, None, "release"), "/home".as_ref(), Profile::default(), Some(cuda), host);
    let (about, (names, others, tools)) = (manifest.project().unwrap(), Default::default());
    let project = workspace.projects.push(Project { folder: root.to_owned(), about, facts, names, others, tools });
    (workspace.members, workspace.selected) = (vec![project], vec![project]);
    for target in targets {
        let uses = target.settings.uses.iter().map(|name| workspace.named(&name.value).unwrap()[0]);
        let unit = Unit {
            project: workspace.root(),
            sources: target.settings.sources.clone(),
            private: uses.map(|library| Use::Library(library, Linkage::Shared)).collect(),
            public: Vec::new(),
            codes: vec![Code::machine(Arch::plain(80))],
            target,
        };
        workspace.units.push(unit);
    }
    workspace
}

#[test]
fn a_project_is_planned_without_its_tools() {
    let root = temporary::folder().unwrap();
    let graph = plan(&workspace(root.path(), MANIFEST)).unwrap();
    let printed = graph.to_string().replace(utf8(root.path()).as_str(), "ROOT");
    assert_eq!(printed, include_str!("tests.txt"), "\n{printed}");
}

#[test]
fn variants_share_the_steps_that_are_alike() {
    let root = temporary::folder().unwrap();
    let variants = [("a", MANIFEST.to_owned()), ("b", format!("{MANIFEST}defines = [\"B\"]"))];
    let [a, b] = variants.map(|(name, manifest)| {
        let workspace = Workspace { variant: Some(name.to_owned()), ..workspace(root.path(), &manifest) };
        (plan(&workspace).unwrap(), workspace)
    });
    let merged = merge(&a.1, &[(&a.1, &a.0), (&b.1, &b.0)]).unwrap();
    let compiles = merged.steps.iter().filter(|step| step.verb == "Compiled");
    let mut labels: Vec<&str> = compiles.map(|step| step.label.as_str()).collect();
    labels.sort();
    assert_eq!(labels, ["main.cpp (a)", "main.cpp (b)", "scan.cu"]);
}

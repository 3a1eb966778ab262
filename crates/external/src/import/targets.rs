//! One of CMake's targets in the manifest's words.

use super::packages::Packages;
use super::reply::{self, Reply, shortened};
use super::table::{Table, Target, quoted};
use crate::cmake::CmakeProject;
use cubinet_base::paths;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What the names of the targets start with that `include(CTest)` adds.
const DASHBOARD_TARGETS: [&str; 3] = ["Continuous", "Experimental", "Nightly"];

pub struct Reader<'a> {
    reply: &'a Reply,
    pub project: &'a CmakeProject<'a>,
    pub packages: Packages<'a>,
    pub copies: BTreeMap<PathBuf, Vec<u8>>,
    pub left_out: Vec<String>,
    pub uses_cuda: bool,
}

/// A name that a manifest takes.
pub fn plain_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "_")
}

impl<'a> Reader<'a> {
    pub fn new(reply: &'a Reply, project: &'a CmakeProject<'a>) -> Self {
        Self {
            reply,
            project,
            packages: Packages::new(reply),
            copies: BTreeMap::new(),
            left_out: Vec::new(),
            uses_cuda: false,
        }
    }

    pub fn targets(&mut self) -> Vec<Target> {
        let reply = self.reply;
        let is_ctests = |name: &str| DASHBOARD_TARGETS.iter().any(|start| name.starts_with(start));
        let custom = reply.targets.iter().filter(|target| target.kind == "UTILITY" && !is_ctests(&target.name));
        let custom: Vec<String> = custom.map(|target| target.name.clone()).collect();
        if !custom.is_empty() {
            self.left_out.push(format!("the custom targets {}; see [generate]", shortened(&custom)));
        }
        let mut targets: Vec<Target> = reply.targets.iter().filter_map(|target| self.target(target)).collect();
        targets.sort_by_key(|target| (target.section != "lib", target.section));
        targets
    }

    /// The name of its file, if no other target's is the same.
    pub(super) fn name(&self, target: &reply::Target) -> String {
        let stem = |target: &reply::Target| {
            let file = target.name_on_disk.as_deref()?;
            let is_library = ["STATIC_LIBRARY", "SHARED_LIBRARY"].contains(&target.kind.as_str());
            let file = if is_library { file.strip_prefix("lib")? } else { file };
            Some(plain_name(if target.kind == "EXECUTABLE" { file } else { file.split('.').next()? }))
        };
        let is_own = |name: &String| {
            !self
                .reply
                .targets
                .iter()
                .any(|other| other.id != target.id && (stem(other).as_ref() == Some(name) || other.name == *name))
        };
        stem(target).filter(is_own).unwrap_or_else(|| plain_name(&target.name))
    }

    /// The target that makes this file of the build.
    pub(super) fn maker(&self, path: &str) -> Option<&'a reply::Target> {
        let in_build = |path: &str| paths::fold(&self.project.layout.output.join(path));
        let path = in_build(path);
        let makes = |artifact: &reply::Named| {
            let made = in_build(&artifact.path);
            made == path
                || made.extension().is_some_and(|ending| ending == "so")
                    && paths::text(&path).starts_with(&format!("{}.", made.display()))
        };
        self.reply.targets.iter().find(|target| target.artifacts.iter().any(makes))
    }

    fn target(&mut self, target: &'a reply::Target) -> Option<Target> {
        let mut table = Table::default();
        let mut section = match target.kind.as_str() {
            "EXECUTABLE" => "bin",
            "STATIC_LIBRARY" | "SHARED_LIBRARY" | "MODULE_LIBRARY" => "lib",
            _ => return None,
        };
        self.link(target, &mut table);
        let parts = self.parts(target, &mut table);
        if parts.is_empty() && section == "bin" {
            return None;
        }
        let uses = |table: &Table, name: &str| table.get("uses").iter().any(|used| used[0] == name);
        let binding = ["torch", "pybind11", "nanobind", "python"].into_iter().find(|name| uses(&table, name));
        match (target.kind.as_str(), binding) {
            ("MODULE_LIBRARY", Some(binding)) => {
                section = "extension";
                table.set("binding", quoted(if binding == "python" { "c" } else { binding }));
                table.lists.entry("uses").or_default().retain(|used| used[0] != binding && used[0] != "python");
            }
            ("SHARED_LIBRARY" | "MODULE_LIBRARY", _) => table.set("kind", quoted("shared")),
            _ => {}
        }
        let has_cuda = parts.iter().any(|part| part.language == "cuda-flags");
        self.uses_cuda |= has_cuda || table.get("uses").iter().any(|used| used[0].starts_with("cuda."));
        table.lists.entry("uses").or_default().retain(|used| !has_cuda || used[0] != "cuda.cudart");
        let mut languages: Vec<_> = parts.iter().map(|part| part.language).collect();
        languages.sort();
        languages.dedup();
        let files = self.settle(&target.name, parts, &mut table);
        Some(Target { section, name: self.name(target), table, files, languages })
    }
}

//! A target's sources and their flags, with what they share set once.

use super::flags::Flags;
use super::table::{Item, Table};
use super::targets::Reader;
use super::tidy::shared_start;
use super::{COPIES, reply};
use cubinet_base::arch::Arch;
use cubinet_base::{paths, unique};
use cubinet_compiler::quote;
use std::path::Path;

/// Each language, its key for flags, and the endings by which a manifest knows its files.
const LANGUAGES: [(&str, &str, &[&str]); 3] =
    [("CUDA", "cuda-flags", &[".cu"]), ("CXX", "cxx-flags", &[".cpp", ".cc", ".cxx"]), ("C", "c-flags", &[".c"])];

/// Sources that are compiled alike.
pub(super) struct Part {
    pub language: &'static str,
    sources: Vec<String>,
    flags: Flags,
}

impl<'a> Reader<'a> {
    /// Its sources and those of its object libraries. What they take from elsewhere goes in `table`.
    pub(super) fn parts(&mut self, target: &'a reply::Target, table: &mut Table) -> Vec<Part> {
        let objects = target
            .sources
            .iter()
            .filter_map(|source| self.maker(&paths::text(self.project.layout.root.join(&source.path))));
        let mut owners: Vec<&reply::Target> =
            [target].into_iter().chain(objects.filter(|maker| maker.kind == "OBJECT_LIBRARY")).collect();
        let mut seen = std::collections::HashSet::new();
        owners.retain(|owner| seen.insert(&owner.id));
        let mut parts = Vec::new();
        for (owner, group) in
            owners.into_iter().flat_map(|owner| owner.compile_groups.iter().map(move |group| (owner, group)))
        {
            let language = LANGUAGES.iter().find(|(name, ..)| *name == group.language);
            let mut sources = Vec::new();
            for source in group.source_indexes.iter().filter_map(|index| owner.sources.get(*index)) {
                let is_known =
                    language.is_some_and(|(_, _, endings)| endings.iter().any(|ending| source.path.ends_with(ending)));
                let path = self.own_path(&source.path).filter(|path| {
                    self.copies.contains_key(Path::new(path)) || self.project.layout.root.join(path).is_file()
                });
                let reason = match path {
                    Some(path) if is_known => {
                        sources.push(path);
                        continue;
                    }
                    Some(_) => format!("is compiled as {}, which its name does not tell a manifest", group.language),
                    None => "is made by the build or lies outside the project; see [generate]".to_owned(),
                };
                self.left_out.push(format!("{}: {} {reason}", owner.name, self.shown(&source.path)));
            }
            if let Some((name, key, _)) = language.filter(|_| !sources.is_empty()) {
                let flags = self.flags(&owner.name, group, *name == "CUDA", table);
                parts.push(Part { language: key, sources, flags });
            }
        }
        parts
    }

    fn flags(&mut self, target: &str, group: &reply::Group, is_cuda: bool, table: &mut Table) -> Flags {
        let words: Vec<String> = group.compile_command_fragments.iter().flat_map(reply::Fragment::words).collect();
        let mut flags = Flags::read(&words, is_cuda);
        flags.defines.splice(0..0, group.defines.iter().map(|define| define.define.clone()));
        let folders: Vec<String> =
            group.includes.iter().map(|include| include.path.clone()).chain(flags.include.drain(..)).collect();
        for folder in folders {
            if self.is_in_toolkit(&folder) {
                table.add("uses", "cuda.cudart");
            } else if let Some(own) = self.own_path(&folder) {
                let exists = own.starts_with(COPIES) || self.project.layout.root.join(&own).is_dir();
                flags.include.extend(exists.then_some(own));
            } else if Path::new(&folder).starts_with(&self.project.layout.output) {
                self.left_out.push(format!(
                    "any headers that the build fetches or makes in {}; see [dependencies] and [generate]",
                    self.shown(&folder)
                ));
            } else {
                let names = self.packages.of_headers(&folder);
                self.left_out.extend(names.is_empty().then(|| {
                    format!("the headers in {folder}, which are of no package that CMake names; see [dependencies]")
                }));
                names.into_iter().for_each(|name| table.add("uses", name));
            }
        }
        flags.include = unique(flags.include);
        if !flags.defines.iter().any(|define| define == "NDEBUG") {
            flags.rest.push(vec!["-UNDEBUG".to_owned()]);
        }
        flags.defines =
            unique(flags.defines.into_iter().filter(|define| define != "NDEBUG" && !self.packages.sets(define)));
        flags.defines.retain_mut(|define| self.make_relative(target, define));
        flags.rest.retain_mut(|option| option.iter_mut().all(|word| self.make_relative(target, word)));
        flags
    }

    /// Puts what all parts share in `table`, and returns a block for each that has more.
    pub(super) fn settle(&mut self, name: &str, mut parts: Vec<Part>, table: &mut Table) -> Vec<Table> {
        parts.sort_by_key(|part| LANGUAGES.iter().position(|(_, key, _)| *key == part.language));
        let cuda: Vec<&Flags> =
            parts.iter().filter(|part| part.language == "cuda-flags").map(|part| &part.flags).collect();
        if let Some(first) = cuda.first() {
            let is_recent = self.project.setup.toolkit_version().is_some_and(|release| release.major() >= 13);
            let default = Arch::plain(if is_recent { 75 } else { 52 });
            table.set("arch", first.arch(default));
            if cuda.iter().any(|flags| flags.arch(default) != first.arch(default)) {
                self.left_out.push(format!("{name}: architectures that differ from file to file; all get the first's"));
            }
            if cuda.iter().any(|flags| flags.is_lto) {
                table.set("device-lto", true);
            } else if cuda.iter().any(|flags| flags.is_rdc) {
                table.set("rdc", true);
            }
        }
        let items = |words: &[String]| words.iter().map(|word| vec![word.clone()]).collect::<Vec<Item>>();
        let std_key = |part: &Part| if part.language == "c-flags" { "c-std" } else { "std" };
        // With no option, the compilers that CUDA works with take C++17.
        let std = |part: &Part| {
            part.flags.std.or((std_key(part) == "std").then_some(17)).map(|year| if year == 89 { 90 } else { year })
        };
        for part in parts.iter().rev() {
            std(part).inspect(|year| table.set(std_key(part), year));
        }
        let defines = parts.first().map(|part| part.flags.defines.clone()).unwrap_or_default();
        let defines: Vec<String> =
            defines.into_iter().filter(|define| parts.iter().all(|part| part.flags.defines.contains(define))).collect();
        table.extend("defines", items(&defines));
        let include = shared_start(parts.iter().map(|part| &part.flags.include[..]));
        table.extend("include", items(&include));

        let mut files = Vec::new();
        for same in parts.chunk_by(|a, b| a.language == b.language) {
            let (key, is_cuda) = (same[0].language, same[0].language == "cuda-flags");
            let own = |part: &Part| {
                let defines = part.flags.defines.iter().filter(|define| !defines.contains(define));
                let defines = defines.map(|define| if is_cuda { quote::define(define) } else { format!("-D{define}") });
                let folders = part.flags.include[include.len()..].iter().map(|folder| format!("-I{folder}"));
                [part.flags.rest.clone(), items(&defines.chain(folders).collect::<Vec<_>>())].concat()
            };
            let own: Vec<Vec<Item>> = same.iter().map(own).collect();
            let shared = shared_start(own.iter().map(Vec::as_slice));
            for (part, own) in same.iter().zip(own) {
                let mut block = Table::default();
                block.extend(key, own[shared.len()..].iter().cloned());
                let year = std(part).filter(|year| table.values.get(std_key(part)) != Some(&year.to_string()));
                year.inspect(|year| block.set(std_key(part), year));
                if year.is_some() || !block.get(key).is_empty() {
                    block.extend("sources", items(&part.sources));
                    files.push(block);
                }
                table.extend("sources", items(&part.sources));
            }
            table.extend(key, shared);
        }
        files
    }
}

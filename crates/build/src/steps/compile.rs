//! One step for each source of a target.

use super::flags::is_relocatable;
use super::{Objects, Plan, Step, Work};
use cubinet_base::installed::PACKAGES;
use cubinet_base::{Digest, Result, paths, strings, unique};
use cubinet_engine::Command;
use cubinet_manifest::{At, find_sources};
use cubinet_project::Unit;
use cubinet_project::language::Language;
use cubinet_project::uses::Use;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// A source's path as a path below its target's folder of objects, safe to hand to any tool.
fn object_name(shown: &str) -> String {
    let plain = shown.replace("../", "__/").replace(|c: char| !c.is_alphanumeric() && !"/._-+".contains(c), "_");
    if plain == shown && !shown.starts_with('/') && !shown.contains("__/") {
        return plain;
    }
    format!("{}/{}", Digest::of(shown).short(), paths::name(plain))
}

impl Plan<'_> {
    /// The target's own, its generators' and its packages', as absolute paths.
    fn sources(&self, unit: &Unit) -> Vec<At<String>> {
        let folder = paths::text(self.folder_of(unit));
        let absolute = |path: &str| {
            if path.starts_with(['/', '.']) {
                paths::text(paths::tidy(&self.folder_of(unit).join(path)))
            } else {
                format!("{folder}/{path}")
            }
        };
        let mut sources: Vec<_> = unit.sources.iter().map(|source| source.with(absolute(&source.value))).collect();
        let generated = self.workspace.generated_sources(unit);
        sources.extend(
            generated.map(|(generator, output)| {
                output.with(format!("{}/{}", self.generator_folder(generator), output.value))
            }),
        );
        for used in unique(unit.uses().copied()) {
            if let Use::Package(index) = used {
                sources.extend(
                    self.workspace.packages[index].sources.iter().map(|source| unit.target.name.with(source.clone())),
                );
            }
        }
        sources
    }

    /// For each `files` block, the sources that it is for.
    fn blocks(&self, unit: &Unit) -> Result<Vec<HashSet<String>>> {
        let matches = |(patterns, _): &(Vec<At<String>>, _)| {
            let files: HashSet<String> =
                find_sources(self.folder_of(unit), patterns)?.into_iter().map(|file| file.value).collect();
            match patterns.first().filter(|_| !unit.sources.iter().any(|source| files.contains(&source.value))) {
                Some(pattern) => Err(pattern
                    .error(format!("none of these files is a source of `{}`", unit.name()))
                    .help("add them to the target's own `sources` too")),
                None => Ok(files),
            }
        };
        unit.target.files.iter().map(matches).collect()
    }

    pub(super) fn compile(&mut self, index: usize) -> Result<Objects> {
        let unit = &self.workspace.units[index];
        let (cwd, folder, sources) = (self.folder_of(unit), self.object_folder(unit), self.sources(unit));
        let (blocks, mut inherited) = (self.blocks(unit)?, self.inherited(unit)?);
        let has_cuda = self.workspace.cuda.is_some() && sources.iter().any(|source| source.value.ends_with(".cu"));
        inherited.sees_cuda |= has_cuda;
        let (mut objects, mut compilers) = (Objects { has_cuda, ..Objects::default() }, HashMap::new());
        let is_of_package = cwd.starts_with(self.session.home.folder.join(PACKAGES));
        for (position, mut source) in sources.into_iter().enumerate() {
            let Some(mut language) = Language::of(&source)? else { continue };
            let written = unit.sources.get(position).map(|source| &source.value);
            let matching: Vec<usize> = (0..blocks.len())
                .filter(|block| written.is_some_and(|source| blocks[*block].contains(source)))
                .collect();
            let name = object_name(&self.without_variant(&self.shown(&source.value, cwd)));
            let mut beside = None;
            if language == Language::Cython {
                beside = source.value.rsplit_once('/').map(|(folder, _)| format!("-I{}", self.shown(folder, cwd)));
                (source.value, language) =
                    (self.cythonize(index, &source, &format!("{folder}/{name}.d"))?, Language::Cxx);
            }
            let mut command: Command = match compilers.entry((language, matching)) {
                Entry::Occupied(known) => Command::clone(known.get()),
                Entry::Vacant(new) => {
                    let mut flags = unit.target.settings.flags.clone();
                    new.key().1.iter().for_each(|block| flags.add(unit.target.files[*block].1.clone()));
                    new.insert(self.compiler(unit, &inherited, &flags, language)?).clone()
                }
            };
            let is_cuda = has_cuda && language == Language::Cuda;
            if is_cuda
                && (source.value.contains(['`', '"', '\\', '\n'])
                    || source.value.contains("$(")
                    || source.value.contains("${"))
            {
                let error = source.error(format!("nvcc would let the shell act on the path {}", source.value));
                return Err(error.help("rename it, without backticks, double quotes, backslashes, `$(` and `${`"));
            }
            command.args.extend(beside.into_iter().chain(["-c".to_owned(), self.shown(&source.value, cwd)]));
            let label = match is_of_package {
                true => {
                    format!("{}: {}", self.workspace.projects[unit.project].about.name, self.shown(&source.value, cwd))
                }
                false => self.shown(&source.value, &self.workspace.layout.root),
            };
            let object = self.add_once(index, command, format!("{folder}/{name}.o"), |command, object| Step {
                inputs: [source.value].into_iter().chain(inherited.generated.iter().cloned()).collect(),
                ..Step::new("Compiled", label, Work::Compile(command), object, &source.place)
            })?;
            match language {
                Language::C => objects.has_c = true,
                _ if is_cuda => objects.cuda.push(object.clone()),
                _ => objects.has_cxx = true,
            }
            if is_cuda && is_relocatable(unit) {
                objects.relocatable.push(object.clone());
            }
            objects.all.push(object);
        }
        Ok(objects)
    }

    /// Returns the C++ file that Cython will write in `folder`.
    fn cythonize(&mut self, index: usize, source: &At<String>, folder: &str) -> Result<String> {
        let unit = &self.workspace.units[index];
        let (project, output) = (self.folder_of(unit), format!("{folder}/module.cpp"));
        // Cython puts its source's path in the module, which in a package must not name the variant.
        let is_in_variant = self.is_for_package() && source.value.starts_with(&self.output);
        let cwd = Path::new(&source.value).parent().filter(|_| is_in_variant).unwrap_or(project);
        let mut words = self.workspace.cython.args.clone();
        words.extend(strings(["-3", "--cplus", "--module-name", unit.name()]));
        words.extend(
            Self::folders(project, &unit.target.settings.flags.include)?
                .iter()
                .map(|folder| format!("-I{}", self.shown(folder, cwd))),
        );
        words.extend([self.shown(&source.value, cwd), "-o".to_owned(), self.shown(&output, cwd)]);
        let command = Command { args: words, cwd: cwd.to_owned(), ..self.workspace.cython.clone() };
        let label = self.shown(&source.value, &self.workspace.layout.root);
        let step =
            Step::new("Translated", label, Work::Generate(command, folder.to_owned()), output.clone(), &source.place);
        self.add(Step { inputs: vec![source.value.clone()], owners: vec![index], ..step }).map(|()| output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_stay_in_their_folder_and_apart() {
        assert_eq!(object_name("src/é.cu"), "src/é.cu");
        let names = ["../a.cu", "__/a.cu", "/a.cu", "a b.cu", "a_b.cu", "a$b.cu"].map(object_name);
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len());
        assert!(names.iter().all(|name| !name.starts_with('/') && !name.contains("..") && !name.contains([' ', '$'])));
    }
}

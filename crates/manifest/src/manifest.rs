//! A checked manifest, and all that can be asked of it.

use crate::dependencies::{self, Entry, git};
use crate::facts::{Facts, Options};
use crate::members::{self, Parent, rebase};
use crate::model::{Dependency, Generation, Generator, Project, ProjectVersion, Settings, Target, Tool, Toolchain};
use crate::node::{At, Node, Value};
use crate::packaging::{self, Deb, Packaging, Sdist, Tar, Wheel};
use crate::profile::{self, Profile, READY};
use crate::reader::{Reader, check_name, check_version, refuse_conditions};
use crate::{check, cuda_signs, targets};
use cubinet_base::{Diagnostic, Result};
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Manifest {
    pub folder: PathBuf,
    root: Node,
    /// Set for a member of a workspace.
    parent: Option<Parent>,
}

impl Manifest {
    /// A member of a workspace is read on top of the workspace's manifest.
    pub fn load(folder: &Path) -> Result<Self> {
        let root = Node::read_manifest(folder)?;
        let parent = members::enclosing(folder, |parent| check::check(&[&READY, parent]))?;
        Self { folder: folder.to_owned(), root, parent }.checked()
    }

    /// For a manifest that is in no workspace.
    pub fn parse(folder: &Path, text: &str) -> Result<Self> {
        Self { folder: folder.to_owned(), root: Node::parse_manifest(folder, text)?, parent: None }.checked()
    }

    fn checked(self) -> Result<Self> {
        check::check(&self.layers())?;
        self.parent.iter().try_for_each(|parent| members::check_member(&self.root, parent))?;
        Ok(self)
    }

    /// The ready profiles, the workspace's manifest if there is one, and this one.
    fn layers(&self) -> Vec<&Node> {
        [&*READY].into_iter().chain(self.parent.iter().map(|parent| &parent.root)).chain([&self.root]).collect()
    }

    /// The folder that has the lock file: the workspace's, or else its own.
    pub fn top_folder(&self) -> &Path {
        self.parent.as_ref().map_or(&self.folder, |parent| &parent.folder)
    }

    /// The folders of the members, if it is a workspace's own manifest.
    pub fn members(&self) -> Result<Vec<At<PathBuf>>> {
        members::listed(&self.folder, &self.root)
    }

    pub fn profile(&self, name: &str) -> Result<Profile> {
        Profile::resolve(&self.layers(), name)
    }

    pub fn profile_names(&self) -> Vec<&str> {
        profile::names(&self.layers())
    }

    pub fn project(&self) -> Result<Project> {
        let (root, facts) = (&self.root, Facts::default());
        let reader = Reader::new(root.get("project").unwrap_or(root), &facts);
        // Only a workspace's own manifest can lack `[project]`.
        let name = reader.text("name").unwrap_or(root.with("workspace".to_owned()));
        check_name(&name)?;
        let version = match reader.table.get("version") {
            Some(node) if node.is_table() => match (node.get("from"), node.get("file")) {
                (Some(_), None) => Some(node.with(ProjectVersion::FromGit)),
                (None, Some(file)) => Some(file.with(ProjectVersion::FromFile(file.text()))),
                _ => {
                    let help = "write { from = \"git\" } or { file = \"VERSION\" }";
                    return Err(node.error("the version needs one source").help(help));
                }
            },
            Some(node) => Some(node.with(ProjectVersion::Given(check_version(node.with(node.text()))?))),
            None => None,
        };
        Ok(Project {
            name: name.value,
            name_place: name.place,
            version,
            description: reader.string("description"),
            license: reader.text("license"),
            homepage: reader.string("homepage"),
            maintainer: reader.text("maintainer"),
        })
    }

    /// Its own options, after those of its workspace that it does not declare anew.
    fn declared_options(&self) -> Vec<&(At<String>, Node)> {
        let own = self.root.get("options");
        let shared = self.parent.iter().flat_map(|parent| parent.root.section("options"));
        let shared = shared.filter(|(name, _)| own.is_none_or(|own| own.get(&name.value).is_none()));
        shared.chain(self.root.section("options")).collect()
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.declared_options().iter().any(|(known, _)| known.value == name)
    }

    /// Every option's value, given those that the user sets.
    pub fn options(&self, given: &[(String, String)]) -> Result<Options> {
        let declared = self.declared_options();
        if let Some((unknown, _)) = given.iter().find(|(name, _)| !self.has_option(name)) {
            let error =
                Diagnostic::usage(format!("the project has no option `{unknown}`")).help("declare it under [options]");
            return Err(error.suggest(unknown, declared.iter().map(|(name, _)| &name.value)));
        }
        let value_of = |(name, option): &(At<String>, Node)| {
            let default = option.get("default").unwrap_or(option);
            let last = given.iter().rfind(|(known, _)| *known == name.value);
            let text = last.map_or_else(|| default.text(), |(_, text)| text.clone());
            let wrong = || name.error(format!("the option `{}` cannot be `{text}`", name.value));
            let value = match (&default.value, text.to_lowercase().as_str()) {
                (Value::Switch(_), "true" | "on" | "yes" | "1") => "true".to_owned(),
                (Value::Switch(_), "false" | "off" | "no" | "0") => "false".to_owned(),
                (Value::Switch(_), _) => return Err(wrong().help("it takes true or false")),
                (Value::Integer(_), _) => {
                    text.parse::<i64>().map_err(|_| wrong().help("it takes a whole number"))?.to_string()
                }
                _ => text.clone(),
            };
            let choices: Vec<String> =
                option.get("choices").into_iter().flat_map(Node::items).map(Node::text).collect();
            if choices.is_empty() || choices.contains(&value) {
                Ok((name.value.clone(), value))
            } else {
                Err(wrong().suggest(&text, choices))
            }
        };
        declared.into_iter().map(value_of).collect()
    }

    pub fn toolchain(&self, facts: &Facts) -> Result<Toolchain> {
        let root = self.parent.as_ref().map_or(&self.root, |parent| &parent.root);
        let Some(table) = root.get("toolchain") else { return Ok(Toolchain::default()) };
        refuse_conditions(table, &["cuda", "compiler", "found"], "the toolchain")?;
        let reader = Reader::new(table, facts);
        let mut toolchain = Toolchain {
            cuda: reader.parsed("cuda")?,
            cuda_source: reader.string("cuda-source"),
            cuda_optional: reader.value_or("cuda-optional", false),
            host: reader.text("host"),
            glibc: reader.parsed("glibc")?,
            python: reader.text("python"),
            sysroot: reader.text("sysroot"),
            target_cuda: reader.text("target-cuda"),
            runner: reader.texts("runner"),
            msvc_runtime: reader.value("msvc-runtime").map(|kind| kind.value),
        };
        let Toolchain { host, python, runner, sysroot, target_cuda, .. } = &mut toolchain;
        let programs = host.iter_mut().chain(python).chain(runner.first_mut()).filter(|name| name.value.contains('/'));
        programs.chain(sysroot).chain(target_cuda).for_each(|path| rebase(&self.folder, path));
        Ok(toolchain)
    }

    /// The tables whose settings and commands may name a dependency, but for the sections in `left_out`.
    fn users_of_dependencies(&self, left_out: &[&str]) -> Vec<&Node> {
        let is_user = |name: &str| name != "dependencies" && !left_out.contains(&name);
        let own = self.root.entries().iter().filter(|(name, _)| is_user(&name.value)).map(|(_, table)| table);
        let shared = self.parent.iter().flat_map(|parent| ["build", "profile"].map(|name| parent.root.get(name)));
        own.chain(shared.flatten()).collect()
    }

    /// What a workspace declares is there for all its members, and each has only those that it names.
    fn dependency_entries(&self) -> Vec<&Entry> {
        let (own, mut users) = (self.root.section("dependencies"), self.users_of_dependencies(&[]));
        if self.has_section("workspace") {
            return dependencies::named_by(own, users);
        }
        let Some(parent) = &self.parent else { return own.iter().collect() };
        users.extend(own.iter().map(|(_, table)| table));
        let is_shadowed = |name: &str| {
            ["dependencies", "lib"].iter().any(|key| self.root.get(key).is_some_and(|table| table.get(name).is_some()))
        };
        let is_itself = |table: &Node| {
            let path = table.get("path").map(|path| parent.folder.join(path.text()).canonicalize());
            path.is_some_and(|path| path.ok() == self.folder.canonicalize().ok())
        };
        let mut entries = dependencies::named_by(parent.root.section("dependencies"), users);
        entries.retain(|(name, table)| !is_shadowed(&name.value) && !is_itself(table));
        entries.into_iter().chain(own).collect()
    }

    pub fn dependencies(&self, facts: &Facts) -> Result<Vec<Dependency>> {
        self.dependency_entries().into_iter().map(|entry| dependencies::read(entry, facts, &self.folder)).collect()
    }

    /// Whether the dependency is named in these sections, and nowhere else.
    pub fn is_named_only_in(&self, dependency: &str, sections: &[&str]) -> bool {
        let names_it = |table: &Node| dependencies::is_named_in(table, dependency);
        let entries = self.dependency_entries().into_iter().map(|(_, table)| table);
        sections.iter().filter_map(|name| self.root.get(name)).any(names_it)
            && !self.users_of_dependencies(sections).into_iter().chain(entries).any(names_it)
    }

    pub fn generators(&self, facts: &Facts) -> Result<Vec<Generator>> {
        Reader::new(&self.root, facts).each_copy("generate", |name, reader| {
            let (run, outputs) = (reader.texts("run"), reader.texts("outputs"));
            let work = match reader.text("git-version") {
                _ if !reader.is_wanted() => None,
                Some(header) if run.is_empty() => Some(Generation::GitVersion(check_output(header)?)),
                None if !run.is_empty() && !outputs.is_empty() => Some(Generation::Command {
                    run,
                    inputs: reader.texts("inputs"),
                    outputs: outputs.into_iter().map(check_output).collect::<Result<_>>()?,
                    tool: reader.table.get("tool").map(|table| tool(reader.on(table))).transpose()?,
                }),
                _ => {
                    let error = name.error(format!("the generator `{}` has no one thing to do", name.value));
                    return Err(error.help("give `git-version`, or `run` with `outputs`"));
                }
            };
            let ships_outputs = reader.string("sdist").is_some_and(|side| side == "outputs");
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if let Some(wrong) = reader.texts("pass-env").iter().find(|variable| !is_name(&variable.value)) {
                let error = wrong.error(format!("`{}` is not the name of a variable", wrong.value));
                return Err(error.help("give the name alone, as in \"LEVEL\"; to set a value, start `run` with `env`"));
            }
            let variables = reader.strings("pass-env");
            Ok(Generator { name, work, ships_outputs, variables })
        })
    }

    /// The settings that every target starts from.
    pub fn shared_settings(&self, facts: &Facts) -> Result<Settings> {
        targets::shared_settings(&self.layers(), facts, &self.folder)
    }

    /// The targets that exist under these facts, then the names in `uses` of the libraries and kernels that do not.
    pub fn targets(&self, facts: &Facts) -> Result<(Vec<Target>, Vec<At<String>>)> {
        targets::targets(Reader::new(&self.root, facts), &self.shared_settings(facts)?)
    }

    pub fn packaging(&self, facts: &Facts) -> Packaging {
        self.read_section("package", facts, packaging::packaging)
    }

    pub fn wheel(&self, facts: &Facts) -> Result<Wheel> {
        self.read_section("wheel", facts, packaging::wheel)
    }

    pub fn sdist(&self, facts: &Facts) -> Result<Sdist> {
        self.read_section("sdist", facts, packaging::sdist)
    }

    pub fn tar(&self, facts: &Facts) -> Result<Tar> {
        self.read_section("tar", facts, packaging::tar)
    }

    pub fn conda(&self, facts: &Facts) -> Result<packaging::Conda> {
        self.read_section("conda", facts, packaging::conda)
    }

    pub fn debs(&self, facts: &Facts) -> Result<Vec<Deb>> {
        packaging::debs(Reader::new(&self.root, facts))
    }

    /// A section that is not there reads as an empty one.
    fn read_section<T>(&self, name: &str, facts: &Facts, read: fn(Reader) -> T) -> T {
        let empty: Node = self.root.with(Value::Table(Vec::new()));
        read(Reader::new(self.root.get(name).unwrap_or(&empty), facts))
    }

    /// False only if nothing in the manifest could lead to CUDA code. The sources of its dependencies still may.
    pub fn may_need_cuda(&self) -> bool {
        cuda_signs::has_any(&self.folder, &self.root)
            || self.parent.iter().any(|parent| cuda_signs::has_any(&parent.folder, &parent.root))
    }

    pub fn uses_torch(&self) -> bool {
        let sections = ["build", "lib", "bin", "test", "bench", "extension"];
        self.targets_mention(&sections, "torch") || self.targets_mention(&sections, "torch-stable")
    }

    pub fn has_binding(&self, name: &str) -> bool {
        self.root.section("extension").iter().any(|(_, it)| it.get("binding").is_some_and(|it| it.text() == name))
    }

    fn targets_mention(&self, sections: &[&str], name: &str) -> bool {
        let shared = self.parent.iter().filter_map(|parent| parent.root.get("build"));
        let mut targets = sections.iter().filter_map(|section| self.root.get(section)).chain(shared);
        targets.any(|section| section.mentions(&|text| text == name))
    }

    /// Whether the profile, or one that it inherits from, has an `arch` of its own.
    pub fn profile_sets_arch(&self, facts: &Facts) -> bool {
        targets::profile_tables(&self.layers(), facts).any(|table| table.get("arch").is_some())
    }

    /// Whether a target of `section` may be called `name`, before the facts that would tell are known.
    pub fn may_have_target(&self, section: &str, name: &str) -> bool {
        let name = name.strip_prefix(&format!("{section}.")).unwrap_or(name);
        self.root.section(section).iter().any(|(target, _)| target.value == name || target.value.contains('{'))
    }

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

    /// A path that a build reads outside `top`, whichever build it is. `top` is the project's folder, or one above it.
    pub fn first_outside_path(&self, top: &Path) -> Option<At<String>> {
        let shared = self.parent.iter().flat_map(|parent| ["build", "profile"].map(|name| parent.root.get(name)));
        let dependencies = self.dependency_entries().into_iter().map(|(_, table)| table);
        let mut tables = [&self.root].into_iter().chain(shared.flatten()).chain(dependencies);
        tables.find_map(|table| packaging::outside_path(top, table, false)).map(|node| node.with(node.text()))
    }

    /// Whether the wheels' name has this placeholder, or one that starts so.
    pub fn wheel_name_has(&self, placeholder: &str) -> bool {
        let name = self.root.get("wheel").and_then(|wheel| wheel.get("name"));
        name.is_some_and(|name| name.mentions(&|text| text.contains(&format!("{{{placeholder}"))))
    }

    /// Whether the wheels' name differs from one toolkit or set of options to the next.
    pub fn wheel_name_varies(&self) -> bool {
        let name = self.root.get("wheel").and_then(|wheel| wheel.get("name"));
        name.is_some_and(|name| name.ladder().is_some() || name.text().contains('{'))
    }
}

fn tool(reader: Reader) -> Result<At<Tool>> {
    let specs = reader.strings("conda");
    match (git(reader)?, specs.is_empty()) {
        (Some(git), true) => Ok(git.with(Tool::Git(git.value.clone()))),
        (None, false) => Ok(reader.table.with(Tool::Conda(specs))),
        _ => Err(reader.table.error("a tool needs one source").help("give `git` with `tag`, or `conda`")),
    }
}

fn check_output(path: At<String>) -> Result<At<String>> {
    let mut parts = std::path::Path::new(&path.value).components();
    if !path.value.is_empty() && parts.all(|part| matches!(part, std::path::Component::Normal(_))) {
        return Ok(path);
    }
    Err(path.error("a generator's output must lie within `{out}`").help("name it as a path from there, without `..`"))
}

//! Reads a checked manifest under a set of facts: everything but its targets.

use crate::node::{At, Node, Value};
use crate::{
    Dependency, Facts, Generation, Generator, GitSource, Linkage, Manifest, Options, Project, ProjectVersion, Texts,
    Tool, Toolchain, replace_placeholders,
};
use cubinet_base::{Diagnostic, Result};
use std::str::FromStr;

/// Copies that one `for-each` may make, and that all of a kind may make together.
const MOST_COPIES: usize = 10_000;

/// A table, read with the facts and the values of its `for-each`.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub table: &'a Node,
    pub facts: &'a Facts,
    pub variables: &'a [(String, String)],
}

impl<'a> Reader<'a> {
    pub fn on(self, table: &'a Node) -> Self {
        Self { table, ..self }
    }

    /// The value of `key`. For a ladder, that of its first row that holds.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        let node = self.table.get(key)?;
        node.ladder().map_or(Some(node), |rows| rows.iter().find(|row| self.facts.hold(row))?.get("use"))
    }

    pub fn filled(&self, text: &str) -> String {
        let variable =
            |name: &str| self.variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        replace_placeholders(text, |name| variable(name).or_else(|| self.facts.placeholder(name)))
    }

    pub fn text(&self, key: &str) -> Option<At<String>> {
        self.get(key).map(|node| node.with(self.filled(&node.text())))
    }

    pub fn string(&self, key: &str) -> Option<String> {
        self.text(key).map(|text| text.value)
    }

    pub fn texts(&self, key: &str) -> Texts {
        self.get(key).into_iter().flat_map(Node::items).map(|node| node.with(self.filled(&node.text()))).collect()
    }

    /// A number or a switch, which checking has shown to be one.
    pub fn value<T: FromStr>(&self, key: &str) -> Option<At<T>> {
        self.get(key).and_then(|node| Some(node.with(node.text().parse().ok()?)))
    }

    pub fn value_or<T: FromStr>(&self, key: &str, default: T) -> T {
        self.value(key).map_or(default, |found| found.value)
    }

    pub fn parsed<T: FromStr<Err = Diagnostic>>(&self, key: &str) -> Result<Option<At<T>>> {
        self.text(key)
            .map(|text| {
                text.value.parse().map(|value| text.with(value)).map_err(|error: Diagnostic| error.at(&text.place))
            })
            .transpose()
    }

    pub fn linkages(&self, key: &str) -> Vec<At<Linkage>> {
        self.texts(key)
            .iter()
            .map(|text| text.with(if text.value == "static" { Linkage::Static } else { Linkage::Shared }))
            .collect()
    }

    pub fn pairs(&self, key: &str) -> Vec<(String, String)> {
        self.table.section(key).iter().map(|(name, value)| (name.value.clone(), self.filled(&value.text()))).collect()
    }

    pub fn is_wanted(&self) -> bool {
        self.table.get("only").is_none_or(|only| self.facts.hold(only))
    }

    fn tool(&self) -> Result<At<Tool>> {
        let specs: Vec<String> = self.texts("conda").into_iter().map(|spec| spec.value).collect();
        match (self.git()?, specs.is_empty()) {
            (Some(git), true) => Ok(git.with(Tool::Git(git.value.clone()))),
            (None, false) => Ok(self.table.with(Tool::Conda(specs))),
            _ => Err(self.table.error("a tool needs one source").help("give `git` with `tag`, or `conda`")),
        }
    }

    fn git(&self) -> Result<Option<At<GitSource>>> {
        match (self.text("git"), self.text("tag"), self.text("rev")) {
            (None, None, None) => Ok(None),
            (None, Some(pin), _) | (None, _, Some(pin)) => {
                Err(pin.error("this pins no repository").help("add `git = \"ADDRESS\"`"))
            }
            (Some(url), Some(tag), None) => {
                Ok(Some(url.with(GitSource { url: url.value.clone(), revision: format!("refs/tags/{}", tag.value) })))
            }
            (Some(url), None, Some(rev))
                if rev.value.len() >= 40 && rev.value.bytes().all(|byte| byte.is_ascii_hexdigit()) =>
            {
                Ok(Some(url.with(GitSource { url: url.value.clone(), revision: rev.value })))
            }
            (Some(url), _, rev) => Err(rev
                .unwrap_or(url)
                .error("a git source needs one pin")
                .help("give `tag`, or `rev` with a full commit id")),
        }
    }
}

/// Names become file names, and names in CMake and pkg-config files.
pub(crate) fn check_name(name: &At<String>) -> Result<()> {
    let is_allowed = |c: char| c.is_alphanumeric() || "_-+.".contains(c);
    if name.value.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && name.value.chars().all(is_allowed)
        && name.value.len() <= 200
    {
        return Ok(());
    }
    let help = if name.value.contains('{') {
        "give each placeholder its values in `for-each`"
    } else {
        "use up to 200 letters, digits, `_`, `-`, `+` and `.`, starting with a letter or digit"
    };
    Err(name.error(format!("`{}` cannot be a name", name.value)).help(help))
}

impl Manifest {
    pub(crate) fn reader<'a>(&'a self, facts: &'a Facts) -> Reader<'a> {
        Reader { table: &self.root, facts, variables: &[] }
    }

    pub fn project(&self) -> Result<Project> {
        let facts = Facts::default();
        let reader = self.reader(&facts).on(self.root.get("project").unwrap_or(&self.root));
        let name = reader.text("name").unwrap_or(self.root.with(String::new()));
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

    /// Every option's value, given those that the user sets.
    pub fn options(&self, given: &[(String, String)]) -> Result<Options> {
        let declared = self.root.section("options");
        if let Some((unknown, _)) =
            given.iter().find(|(name, _)| !declared.iter().any(|(known, _)| known.value == *name))
        {
            let error =
                Diagnostic::usage(format!("the project has no option `{unknown}`")).help("declare it under [options]");
            return Err(error.suggest(unknown, declared.iter().map(|(name, _)| &name.value)));
        }
        let value_of = |(name, option): &(At<String>, Node)| {
            let default = option.get("default").unwrap_or(option);
            let text = given
                .iter()
                .rfind(|(known, _)| *known == name.value)
                .map_or_else(|| default.text(), |(_, text)| text.clone());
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
        declared.iter().map(value_of).collect()
    }

    pub fn toolchain(&self, facts: &Facts) -> Result<Toolchain> {
        let Some(table) = self.root.get("toolchain") else { return Ok(Toolchain::default()) };
        refuse_conditions(table, &["cuda", "compiler", "found"], "the toolchain")?;
        let reader = self.reader(facts).on(table);
        Ok(Toolchain {
            cuda: reader.parsed("cuda")?,
            cuda_source: reader.string("cuda-source"),
            cuda_optional: reader.value_or("cuda-optional", false),
            host: reader.text("host"),
            glibc: reader.parsed("glibc")?,
            python: reader.text("python"),
            sysroot: reader.text("sysroot"),
            target_cuda: reader.text("target-cuda"),
            runner: reader.texts("runner"),
            msvc_runtime: reader.linkages("msvc-runtime").pop().map(|kind| kind.value),
        })
    }

    /// False only if nothing in the manifest could lead to CUDA code, so that no toolkit need be fetched.
    pub fn may_need_cuda(&self) -> bool {
        let may_match = |text: &str| text.contains(".cu") || text.ends_with(['*', '?', '}', ']']);
        self.root.mentions(&|text| {
            may_match(text) || text.starts_with("cuda") || ["arch", "path", "git", "nccl", "torch"].contains(&text)
        })
    }

    pub fn uses_torch(&self) -> bool {
        let mut targets =
            ["build", "lib", "bin", "test", "extension"].into_iter().filter_map(|section| self.root.get(section));
        targets.any(|section| section.mentions(&|text| text == "torch"))
    }

    pub fn dependencies(&self, facts: &Facts) -> Result<Vec<Dependency>> {
        let dependency = |(name, node): &(At<String>, Node)| {
            check_name(name)?;
            refuse_conditions(node, &["found"], "a dependency")?;
            if !node.is_table() {
                return Ok(Dependency { version: Some(node.text().parse()?), ..Dependency::named(name.clone()) });
            }
            let reader = self.reader(facts).on(node);
            let strings = |key: &str| reader.texts(key).into_iter().map(|text| text.value).collect();
            Ok(Dependency {
                name: name.clone(),
                is_wanted: reader.is_wanted(),
                version: reader.parsed("version")?.map(|version| version.value),
                optional: reader.value_or("optional", false),
                system: reader.value_or("system", false),
                home: reader.string("home"),
                components: strings("components"),
                link: reader.linkages("link").pop().map(|link| link.value),
                conda: reader.string("conda"),
                cmake: reader.string("cmake"),
                targets: strings("targets"),
                pkg_config: reader.string("pkg-config"),
                path: reader.text("path"),
                git: reader.git()?,
                options: reader.pairs("options"),
            })
        };
        self.root.section("dependencies").iter().map(dependency).collect()
    }

    pub fn generators(&self, facts: &Facts) -> Result<Vec<Generator>> {
        self.each_copy("generate", facts, |name, reader| {
            let (run, outputs) = (reader.texts("run"), reader.texts("outputs"));
            let work = match reader.text("git-version") {
                _ if !reader.is_wanted() => None,
                Some(header) if run.is_empty() => Some(Generation::GitVersion(check_output(header)?)),
                None if !run.is_empty() && !outputs.is_empty() => Some(Generation::Command {
                    run,
                    inputs: reader.texts("inputs"),
                    outputs: outputs.into_iter().map(check_output).collect::<Result<_>>()?,
                    tool: reader.table.get("tool").map(|tool| reader.on(tool).tool()).transpose()?,
                }),
                _ => {
                    return Err(name
                        .error(format!("the generator `{}` has no one thing to do", name.value))
                        .help("give `git-version`, or `run` with `outputs`"));
                }
            };
            let ships_outputs = reader.string("sdist").is_some_and(|side| side == "outputs");
            let variables = reader.texts("pass-env");
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if let Some(wrong) = variables.iter().find(|variable| !is_name(&variable.value)) {
                let error = wrong.error(format!("`{}` is not the name of a variable", wrong.value));
                return Err(error.help("give the name alone, as in \"LEVEL\"; to set a value, start `run` with `env`"));
            }
            Ok(Generator {
                name,
                work,
                ships_outputs,
                variables: variables.into_iter().map(|name| name.value).collect(),
            })
        })
    }

    /// Calls `read` for each entry of a section, once for each combination of its `for-each`.
    pub(crate) fn each_copy<T>(
        &self,
        section: &str,
        facts: &Facts,
        read: impl Fn(At<String>, Reader) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut copies, mut names) = (Vec::new(), std::collections::HashSet::new());
        for (name, table) in self.root.section(section) {
            let lists = table.section("for-each");
            let count = lists.iter().fold(1usize, |count, (_, values)| count.saturating_mul(values.items().len()));
            if count.saturating_add(copies.len()) > MOST_COPIES {
                let place = table.get("for-each").map_or(&name.place, |node| &node.place);
                return Err(Diagnostic::usage(format!("[{section}] would have more than {MOST_COPIES} entries"))
                    .at(place)
                    .help("give `for-each` fewer values"));
            }
            for number in 0..count {
                let mut rest = number;
                let pick = |(variable, values): &(At<String>, Node)| {
                    let (values, index) = (values.items(), rest);
                    rest /= values.len();
                    (variable.value.clone(), values[index % values.len()].text())
                };
                let variables: Vec<(String, String)> = lists.iter().rev().map(pick).collect();
                let reader = Reader { table, facts, variables: &variables };
                let name = name.with(reader.filled(&name.value));
                check_name(&name)?;
                if !names.insert(name.value.clone()) {
                    return Err(name
                        .error(format!("two entries of [{section}] are named `{}`", name.value))
                        .help("put every variable of `for-each` in the name, as in \"{op}_bench\""));
                }
                copies.push(read(name, reader)?);
            }
        }
        Ok(copies)
    }
}

pub fn check_version(version: At<String>) -> Result<String> {
    let is_plain = version.value.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c));
    if is_plain && cubinet_base::Version::leading(&version.value).is_some() {
        return Ok(version.value);
    }
    Err(version.error(format!("`{}` is not a version", version.value)).help("write it as \"2.1.0\" or \"2.1.0-rc1\""))
}

fn check_output(path: At<String>) -> Result<At<String>> {
    let mut parts = std::path::Path::new(&path.value).components();
    if !path.value.is_empty() && parts.all(|part| matches!(part, std::path::Component::Normal(_))) {
        return Ok(path);
    }
    Err(path.error("a generator's output must lie within `{out}`").help("name it as a path from there, without `..`"))
}

/// Some facts are known only after `what` is settled.
fn refuse_conditions(table: &Node, late: &[&str], what: &str) -> Result<()> {
    let rows = table.entries().iter().filter_map(|(_, node)| node.ladder()).flatten().chain(table.get("only"));
    match rows.flat_map(Node::entries).find(|(key, _)| late.contains(&key.value.as_str())) {
        Some((key, _)) => Err(key
            .error(format!("{what} cannot depend on `{}`, which is settled later", key.value))
            .help("use an option")),
        None => Ok(()),
    }
}

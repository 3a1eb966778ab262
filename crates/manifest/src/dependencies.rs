//! Reads `[dependencies]`, and tells which parts of a manifest name one.

use crate::facts::Facts;
use crate::members::rebase;
use crate::model::{Archive, Dependency, GitSource};
use crate::node::{At, Node};
use crate::reader::{Reader, check_name, refuse_conditions};
use cubinet_base::{Digest, Result};
use std::path::Path;

/// An entry of `[dependencies]`.
pub(crate) type Entry = (At<String>, Node);

/// Its paths start at `folder`, whichever manifest it stands in.
pub(crate) fn read((name, node): &Entry, facts: &Facts, folder: &Path) -> Result<Dependency> {
    check_name(name)?;
    refuse_conditions(node, &["found"], "a dependency")?;
    if !node.is_table() {
        return Ok(Dependency { version: Some(node.text().parse()?), ..Dependency::named(name.clone()) });
    }
    let reader = Reader::new(node, facts);
    let mut dependency = Dependency {
        name: name.clone(),
        is_wanted: reader.is_wanted(),
        version: reader.parsed("version")?.map(|version| version.value),
        optional: reader.value_or("optional", false),
        system: reader.value_or("system", false),
        home: reader.string("home"),
        components: reader.strings("components"),
        link: reader.value("link").map(|link| link.value),
        whole_archive: reader.value_or("whole-archive", false),
        conda: reader.string("conda"),
        cmake: reader.string("cmake"),
        targets: reader.strings("targets"),
        pkg_config: reader.string("pkg-config"),
        python: reader.string("python"),
        path: reader.text("path"),
        git: git(reader)?,
        archive: archive(reader)?,
        patches: reader.texts("patches"),
        include: reader.texts("include"),
        options: reader.pairs("options"),
        uses: reader.texts("uses"),
    };
    if let (Some(_), Some(archive)) = (&dependency.git, &dependency.archive) {
        return Err(archive.error(format!("`{}` has two sources", name.value)).help("give `git` or `url`"));
    }
    if !dependency.is_fetched() {
        match (&mut dependency.path, dependency.patches.iter().chain(&dependency.include).next()) {
            (Some(path), _) => rebase(folder, path),
            (None, Some(text)) => {
                let error = text.error(format!("`{}` has no sources for this to apply to", name.value));
                return Err(error.help("add `git`, `url` or `path`"));
            }
            (None, None) => {}
        }
    }
    dependency.patches.iter_mut().for_each(|patch| rebase(folder, patch));
    Ok(dependency)
}

pub(crate) fn git(reader: Reader) -> Result<Option<At<GitSource>>> {
    let (tag, rev) = (reader.text("tag"), reader.text("rev"));
    let Some(url) = reader.text("git") else {
        let Some(pin) = tag.or(rev) else { return Ok(None) };
        return Err(pin.error("this pins no repository").help("add `git = \"ADDRESS\"`"));
    };
    let is_commit = |id: &str| id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let revision = match (tag, rev) {
        (Some(tag), None) => format!("refs/tags/{}", tag.value),
        (None, Some(rev)) if is_commit(&rev.value) => rev.value,
        (_, rev) => {
            let error = rev.unwrap_or(url).error("a git source needs one pin");
            return Err(error.help("give `tag`, or `rev` with a full commit id"));
        }
    };
    Ok(Some(url.with(GitSource { url: url.value.clone(), revision })))
}

fn archive(reader: Reader) -> Result<Option<At<Archive>>> {
    let help = "give the 64 digits that `sha256sum` prints for the file, as `sha256 = \"…\"`";
    match (reader.text("url"), reader.text("sha256")) {
        (None, None) => Ok(None),
        (None, Some(checksum)) => Err(checksum.error("this checks no archive").help("add `url = \"ADDRESS\"`")),
        (Some(url), None) => Err(url.error("an archive needs its checksum").help(help)),
        (Some(url), Some(checksum)) => match Digest::from_hex(&checksum.value) {
            Some(sha256) => Ok(Some(url.with(Archive { url: url.value.clone(), sha256 }))),
            None => Err(checksum.error("this is no SHA-256 checksum").help(help)),
        },
    }
}

/// Whether anything within `table` may name the dependency, whatever the facts.
pub(crate) fn is_named_in(table: &Node, name: &str) -> bool {
    let is_it = |text: &str| {
        let text = text.trim_start_matches('!');
        let rest = text.strip_prefix("cuda.").unwrap_or(text).strip_prefix(name);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let named = table.values_of(&["uses", "public-uses", "found", "framework"]);
    // A placeholder stands for a value of `for-each`, or of an option.
    let is_filled_in = named.iter().any(|text| text.text().contains('{')) && table.mentions(&is_it);
    let program = format!("{{{name}.");
    is_filled_in
        || named.iter().any(|text| is_it(&text.text()))
        || table.values_of(&["run"]).iter().any(|word| word.text().contains(&program))
}

/// Those of `entries` that `users` name, and those that these name in turn. An entry names only earlier ones.
pub(crate) fn named_by<'a>(entries: &'a [Entry], mut users: Vec<&'a Node>) -> Vec<&'a Entry> {
    let mut named = Vec::new();
    for entry in entries.iter().rev() {
        if users.iter().any(|user| is_named_in(user, &entry.0.value)) {
            users.push(&entry.1);
            named.insert(0, entry);
        }
    }
    named
}

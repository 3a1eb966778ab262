//! Reads the values of a checked manifest under a set of facts: ladders, placeholders and `for-each`.

use crate::facts::Facts;
use crate::model::Texts;
use crate::node::{At, Node};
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
    pub fn new(table: &'a Node, facts: &'a Facts) -> Self {
        Self { table, facts, variables: &[] }
    }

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

    pub fn strings(&self, key: &str) -> Vec<String> {
        self.texts(key).into_iter().map(|text| text.value).collect()
    }

    /// A number, a switch or a choice, which checking has shown to be one.
    pub fn value<T: FromStr>(&self, key: &str) -> Option<At<T>> {
        self.get(key).and_then(|node| Some(node.with(node.text().parse().ok()?)))
    }

    pub fn value_or<T: FromStr>(&self, key: &str, default: T) -> T {
        self.value(key).map_or(default, |found| found.value)
    }

    pub fn parsed<T: FromStr<Err = Diagnostic>>(&self, key: &str) -> Result<Option<At<T>>> {
        self.text(key).map(|text| Ok(text.with(text.read(str::parse)?))).transpose()
    }

    /// The same for a list of choices.
    pub fn values<T: FromStr>(&self, key: &str) -> Option<Vec<T>> {
        Some(self.get(key)?.items().iter().filter_map(|node| node.text().parse().ok()).collect())
    }

    pub fn pairs(&self, key: &str) -> Vec<(String, String)> {
        self.table.section(key).iter().map(|(name, value)| (name.value.clone(), self.filled(&value.text()))).collect()
    }

    pub fn is_wanted(&self) -> bool {
        self.table.get("only").is_none_or(|only| self.facts.hold(only))
    }

    /// Calls `read` for each entry of a section, once for each combination of its `for-each`.
    pub fn each_copy<T>(&self, section: &str, read: impl Fn(At<String>, Reader) -> Result<T>) -> Result<Vec<T>> {
        let (mut copies, mut names) = (Vec::new(), std::collections::HashSet::new());
        for (name, table) in self.table.section(section) {
            let lists = table.section("for-each");
            let count = lists.iter().fold(1usize, |count, (_, values)| count.saturating_mul(values.items().len()));
            if count.saturating_add(copies.len()) > MOST_COPIES {
                let place = table.get("for-each").map_or(&name.place, |node| &node.place);
                let error = Diagnostic::usage(format!("[{section}] would have more than {MOST_COPIES} entries"));
                return Err(error.at(place).help("give `for-each` fewer values"));
            }
            for number in 0..count {
                let mut rest = number;
                let pick = |(variable, values): &(At<String>, Node)| {
                    let (values, index) = (values.items(), rest);
                    rest /= values.len();
                    (variable.value.clone(), values[index % values.len()].text())
                };
                let variables: Vec<(String, String)> = lists.iter().rev().map(pick).collect();
                let reader = Reader { table, facts: self.facts, variables: &variables };
                let name = name.with(reader.filled(&name.value));
                check_name(&name)?;
                if !names.insert(name.value.clone()) {
                    let error = name.error(format!("two entries of [{section}] are named `{}`", name.value));
                    return Err(error.help("put every variable of `for-each` in the name, as in \"{op}_bench\""));
                }
                copies.push(read(name, reader)?);
            }
        }
        Ok(copies)
    }
}

/// Names become file names, and names in CMake and pkg-config files.
pub(crate) fn check_name(name: &At<String>) -> Result<()> {
    let starts_well = name.value.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    if starts_well && name.value.chars().all(|c| c.is_alphanumeric() || "_-+.".contains(c)) && name.value.len() <= 200 {
        return Ok(());
    }
    let help = if name.value.contains('{') {
        "give each placeholder its values in `for-each`"
    } else {
        "use up to 200 letters, digits, `_`, `-`, `+` and `.`, starting with a letter or digit"
    };
    Err(name.error(format!("`{}` cannot be a name", name.value)).help(help))
}

/// Some facts are known only after `what` is chosen.
pub(crate) fn refuse_conditions(table: &Node, late: &[&str], what: &str) -> Result<()> {
    let rows = table.entries().iter().filter_map(|(_, node)| node.ladder()).flatten().chain(table.get("only"));
    let mut keys = rows.flat_map(Node::entries).map(|(key, _)| key);
    let Some(key) = keys.find(|key| late.contains(&key.value.as_str())) else { return Ok(()) };
    Err(key.error(format!("{what} cannot depend on `{}`, which is settled later", key.value)).help("use an option"))
}

pub fn check_version(version: At<String>) -> Result<String> {
    let is_plain = version.value.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c));
    if is_plain && cubinet_base::Version::leading(&version.value).is_some() {
        return Ok(version.value);
    }
    Err(version.error(format!("`{}` is not a version", version.value)).help("write it as \"2.1.0\" or \"2.1.0-rc1\""))
}

/// Replaces each `{name}` that `value_of` knows. Other braces are the user's own, and stay.
pub fn replace_placeholders(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut pieces = text.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((value_of(name)?, rest))) {
            Some((value, rest)) => filled.extend([&value, rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}

//! Checks a whole manifest against the schema.

use crate::node::{Node, Value};
use crate::schema::shape::{Section, Shape};
use crate::schema::{CONDITIONS, MANIFEST};
use crate::{facts, profile};
use cubinet_base::{Diagnostic, PlaceContext, Result, VersionRange, arch};

/// Checks the last of the `layers`. The manifests before it may declare the options, dependencies and profiles that it names.
pub fn check(layers: &[&Node]) -> Result<()> {
    let Some(root) = layers.last() else { return Ok(()) };
    check_table(layers, root, &MANIFEST)?;
    if root.get("project").or(root.get("workspace")).is_none() {
        return Err(root.error("the manifest lacks `project`").help("start the file with [project] and a name"));
    }
    profile::check(layers)
}

fn check_table(layers: &[&Node], node: &Node, section: &Section) -> Result<()> {
    for (name, value) in node.entries() {
        let Some(key) = section.keys().find(|key| key.name == name.value) else {
            let error = name.error(format!("unknown key `{}` in {}", name.value, section.name));
            return Err(error.suggest(&name.value, section.keys().map(|key| key.name)));
        };
        check_value(layers, value, key.name, key.shape)?;
    }
    if let Some(missing) = section.required.iter().find(|key| node.get(key).is_none()) {
        let example = format!("add `{missing} = …`");
        return Err(node.error(format!("{} lacks `{missing}`", section.name)).help(example));
    }
    let has_conditions = section.groups.iter().any(|group| std::ptr::eq(*group, &CONDITIONS));
    if has_conditions { check_conditions(layers, node) } else { Ok(()) }
}

fn check_value(layers: &[&Node], node: &Node, key: &str, shape: &Shape) -> Result<()> {
    let is_scalar = !matches!(node.value, Value::List(_) | Value::Table(_));
    match (shape, &node.value) {
        (Shape::Text, Value::Text(_)) | (Shape::Switch, Value::Switch(_)) => Ok(()),
        (Shape::Integer(least, most), Value::Integer(number)) if (least..=most).contains(&number) => Ok(()),
        (Shape::Scalar, _) if is_scalar => Ok(()),
        (Shape::Choice(choices), _) if is_scalar => one_of(node, &node.text(), &format!("value of `{key}`"), choices),
        (Shape::Range, _) if is_scalar => node.text().parse::<VersionRange>().map(drop).at(&node.place),
        // A placeholder is checked once it has its value.
        (Shape::Arch, Value::Text(text)) if text.contains('{') => Ok(()),
        (Shape::Arch, _) if is_scalar => arch::parse_list(&node.text()).map(drop).at(&node.place),
        (Shape::Many(item), _) => node.items().iter().try_for_each(|node| check_value(layers, node, key, item)),
        (Shape::Table(section), Value::Table(_)) => check_table(layers, node, section),
        (Shape::Named(item), Value::Table(entries)) => entries
            .iter()
            .try_for_each(|(name, node)| check_value(layers, node, &format!("{key}.{}", name.value), item)),
        (Shape::Either(plain, table), _) => check_value(layers, node, key, if node.is_table() { table } else { plain }),
        (Shape::Ladder(plain), _) => match node.ladder() {
            Some(rows) => rows.iter().try_for_each(|row| check_row(layers, row, key, plain)),
            None => check_value(layers, node, key, plain),
        },
        _ => Err(wrong_type(node, key, shape)),
    }
}

fn check_row(layers: &[&Node], row: &Node, key: &str, shape: &Shape) -> Result<()> {
    for (name, value) in row.entries().iter().filter(|(name, _)| name.value != "use") {
        let Some(condition) = CONDITIONS.keys.iter().find(|key| key.name == name.value) else {
            let known = CONDITIONS.keys.iter().map(|key| key.name).chain(["use"]);
            return Err(name.error(format!("unknown condition `{}`", name.value)).suggest(&name.value, known));
        };
        check_value(layers, value, condition.name, condition.shape)?;
    }
    let value = row.get("use").ok_or_else(|| {
        row.error(format!("this row of `{key}` has no `use`")).help("write each row as { cuda = \">=13\", use = … }")
    })?;
    check_value(layers, value, key, shape).and(check_conditions(layers, row))
}

/// A misspelt name would make a condition quietly false.
fn check_conditions(layers: &[&Node], node: &Node) -> Result<()> {
    let declared = |section: &str| -> Vec<&str> {
        layers.iter().flat_map(|layer| layer.section(section)).map(|(name, _)| name.value.as_str()).collect()
    };
    for (key, values) in node.entries() {
        for value in values.items() {
            let text = value.text();
            let text = text.strip_prefix('!').unwrap_or(&text);
            match key.value.as_str() {
                "cuda" => facts::cuda_matches(&value.text(), None).map(drop).at(&value.place)?,
                "os" => one_of(value, text, "system", &["linux", "windows", "macos"])?,
                "cpu" => one_of(value, text, "CPU", &["x86_64", "aarch64"])?,
                "platform" => one_of(value, text, "platform", &cubinet_base::TargetPlatform::NAMES)?,
                "profile" => one_of(value, text, "profile", &profile::names(layers))?,
                "option" => one_of(value, text.split('=').next().unwrap_or(text), "option", &declared("options"))?,
                "found" => one_of(value, text, "dependency", &declared("dependencies"))?,
                "compiler" => {
                    let (name, _) = facts::compiler_and_range(text).at(&value.place)?;
                    one_of(value, name, "compiler", &["gcc", "clang", "msvc"])?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn one_of(node: &Node, word: &str, what: &str, choices: &[&str]) -> Result<()> {
    if choices.contains(&word) {
        return Ok(());
    }
    Err(node.error(format!("`{word}` is no known {what}")).suggest(word, choices))
}

fn wrong_type(node: &Node, key: &str, shape: &Shape) -> Diagnostic {
    let found = match node.value {
        Value::Text(_) => "a string",
        Value::Integer(_) | Value::Decimal(_) => "this number",
        Value::Switch(_) => "a switch",
        Value::List(_) => "a list",
        Value::Table(_) => "a table",
    };
    let help = match shape {
        Shape::Text if !node.text().is_empty() => format!("write \"{}\"", node.text()),
        Shape::Switch => "write true or false, without quotes".to_owned(),
        Shape::Table(_) | Shape::Named(_) => format!("write [{key}] on a line of its own, with its keys below"),
        _ => format!("it takes: {}", crate::describe::type_name(shape)),
    };
    node.error(format!("`{key}` cannot take {found}")).help(help)
}

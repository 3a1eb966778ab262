//! TOML values that know where they stand.

use cubinet_base::{Diagnostic, IoContext, Place, PlaceContext, Result, SourceFile};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub const FILE_NAME: &str = "cubinet.toml";

const MOST_BYTES: u64 = 1 << 20;

/// A value and its place in the manifest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct At<T> {
    pub value: T,
    pub place: Place,
}

impl<T> At<T> {
    /// An error that points at the value.
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::usage(message).at(&self.place)
    }

    pub fn with<U>(&self, value: U) -> At<U> {
        At { value, place: self.place.clone() }
    }
}

impl At<String> {
    /// What `read` makes of the text. Its error points here.
    pub fn read<U>(&self, read: impl FnOnce(&str) -> Result<U>) -> Result<U> {
        read(&self.value).at(&self.place)
    }
}

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Integer(i64),
    /// As it is written, since 12.10 is not 12.1.
    Decimal(String),
    Switch(bool),
    List(Vec<Node>),
    /// In the order of the file.
    Table(Vec<(At<String>, Node)>),
}

pub type Node = At<Value>;

impl At<Value> {
    /// The manifest in `folder`, unchecked.
    pub(crate) fn read_manifest(folder: &Path) -> Result<Self> {
        let (path, mut bytes) = (folder.join(FILE_NAME), Vec::new());
        std::fs::File::open(&path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
            .cannot("read", &path)?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err(Diagnostic::usage(format!("{} is larger than 1 MiB", path.display()))
                .help("shorten it with globs and `for-each`"));
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
            Diagnostic::usage(format!("{}, line {line}, is not UTF-8", path.display())).help("save the file as UTF-8")
        })?;
        Self::parse_manifest(folder, &text)
    }

    pub(crate) fn parse_manifest(folder: &Path, text: &str) -> Result<Self> {
        let file = SourceFile { path: folder.join(FILE_NAME), text: text.trim_start_matches('\u{feff}').to_owned() };
        Self::parse(&Arc::new(file))
    }

    pub(crate) fn parse(file: &Arc<SourceFile>) -> Result<Self> {
        let table = DeTable::parse(&file.text).map_err(|error| {
            let place = Place { file: file.clone(), span: error.span().unwrap_or_default() };
            Diagnostic::usage(format!("the manifest is not valid TOML: {}", error.message())).at(&place)
        })?;
        Self::convert(file, &Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }

    fn convert(file: &Arc<SourceFile>, value: &Spanned<DeValue>) -> Result<Self> {
        let place = Place { file: file.clone(), span: value.span() };
        let refuse =
            |what: &str| Diagnostic::usage(format!("no key takes {what}")).at(&place).help("put the value in quotes");
        let value = match value.get_ref() {
            DeValue::String(text) if text.contains('\0') => {
                return Err(Diagnostic::usage("a string cannot hold NUL").at(&place).help("remove it"));
            }
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(number) => Value::Integer(
                i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| refuse("so large a number"))?,
            ),
            DeValue::Float(number) => Value::Decimal(number.as_str().to_owned()),
            DeValue::Boolean(switch) => Value::Switch(*switch),
            DeValue::Datetime(_) => return Err(refuse("a date")),
            DeValue::Array(items) => {
                Value::List(items.iter().map(|item| Self::convert(file, item)).collect::<Result<_>>()?)
            }
            DeValue::Table(table) => {
                let mut entries = Vec::new();
                for (key, item) in table.iter() {
                    let place = Place { file: file.clone(), span: key.span() };
                    entries.push((At { value: key.get_ref().to_string(), place }, Self::convert(file, item)?));
                }
                entries.sort_by_key(|(key, _)| key.place.span.start);
                Value::Table(entries)
            }
        };
        Ok(Self { value, place })
    }

    pub(crate) fn entries(&self) -> &[(At<String>, Node)] {
        if let Value::Table(entries) = &self.value { entries } else { &[] }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name.value == key).map(|(_, node)| node)
    }

    /// The entries of the table under `key`.
    pub(crate) fn section(&self, key: &str) -> &[(At<String>, Node)] {
        self.get(key).map_or(&[], Node::entries)
    }

    /// A list's items, or the value alone.
    pub(crate) fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { std::slice::from_ref(self) }
    }

    /// A string, number or switch as text.
    pub(crate) fn text(&self) -> String {
        match &self.value {
            Value::Text(text) | Value::Decimal(text) => text.clone(),
            Value::Integer(number) => number.to_string(),
            Value::Switch(switch) => switch.to_string(),
            Value::List(_) | Value::Table(_) => String::new(),
        }
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    /// The rows, if this list of tables stands where a plain value could.
    pub(crate) fn ladder(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(rows) if rows.first().is_some_and(Node::is_table) => Some(rows),
            _ => None,
        }
    }

    /// The values of these keys anywhere within, with those of every row of a ladder.
    pub(crate) fn values_of(&self, keys: &[&str]) -> Vec<&Node> {
        fn collect<'a>(node: &'a Node, keys: &[&str], is_wanted: bool, found: &mut Vec<&'a Node>) {
            match &node.value {
                Value::List(items) => items.iter().for_each(|item| collect(item, keys, is_wanted, found)),
                Value::Table(entries) => {
                    for (key, inner) in entries {
                        let key = key.value.as_str();
                        collect(inner, keys, keys.contains(&key) || is_wanted && key == "use", found);
                    }
                }
                _ if is_wanted => found.push(node),
                _ => {}
            }
        }
        let mut found = Vec::new();
        collect(self, keys, false, &mut found);
        found
    }

    /// Whether the two say the same, wherever they stand.
    pub(crate) fn equals(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::List(a), Value::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.equals(b)),
            (Value::Table(a), Value::Table(b)) => {
                a.len() == b.len() && a.iter().all(|(key, a)| other.get(&key.value).is_some_and(|b| a.equals(b)))
            }
            (Value::List(_) | Value::Table(_), _) | (_, Value::List(_) | Value::Table(_)) => false,
            _ => self.text() == other.text(),
        }
    }

    /// Whether `test` holds for any key or value within.
    pub(crate) fn mentions(&self, test: &impl Fn(&str) -> bool) -> bool {
        match &self.value {
            Value::List(items) => items.iter().any(|item| item.mentions(test)),
            Value::Table(entries) => entries.iter().any(|(key, node)| test(&key.value) || node.mentions(test)),
            _ => test(&self.text()),
        }
    }
}

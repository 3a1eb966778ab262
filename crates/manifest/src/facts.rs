//! What conditions can ask about a build.

use crate::node::Node;
use crate::profile::Profile;
use crate::schema::CONDITIONS;
use cubinet_base::{Result, TargetPlatform, Version, VersionRange};
use std::collections::{BTreeMap, BTreeSet};

/// Each option's value as text; a switch is `true` or `false`.
pub type Options = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub platform: TargetPlatform,
    pub profile: Profile,
    pub options: Options,
    pub cuda: Option<Version>,
    /// In a matrix of wheels, the release of torch.
    pub torch: Option<Version>,
    pub compiler: Option<(&'static str, Version)>,
    pub found: BTreeSet<String>,
    pub project_version: String,
}

pub(crate) fn cuda_matches(wanted: &str, cuda: Option<&Version>) -> Result<bool> {
    match wanted {
        "true" => Ok(cuda.is_some()),
        "false" | "none" => Ok(cuda.is_none()),
        range => range.parse::<VersionRange>().map(|range| cuda.is_some_and(|cuda| range.contains(cuda))),
    }
}

/// Splits `gcc >=13`.
pub(crate) fn compiler_and_range(text: &str) -> Result<(&str, VersionRange)> {
    let (name, range) = text.split_once(' ').unwrap_or((text, "*"));
    Ok((name, range.parse()?))
}

impl Facts {
    /// The facts of a build for this machine, before its toolchain is chosen.
    pub fn local(profile: Profile, options: Options) -> Self {
        Self { profile, options, ..Self::default() }
    }

    /// Whether every condition in the table holds. Its other keys are passed over.
    pub(crate) fn hold(&self, table: &Node) -> bool {
        let mut conditions =
            table.entries().iter().filter(|(key, _)| CONDITIONS.keys.iter().any(|known| known.name == key.value));
        conditions.all(|(key, values)| {
            let key = key.value.as_str();
            let values: Vec<String> = values.items().iter().map(Node::text).collect();
            let (denied, wanted): (Vec<&String>, Vec<&String>) =
                values.iter().partition(|value| key != "cuda" && value.starts_with('!'));
            let is_wanted = if matches!(key, "option" | "found") {
                wanted.iter().all(|value| self.is(key, value))
            } else {
                wanted.is_empty() || wanted.iter().any(|value| self.is(key, value))
            };
            is_wanted && !denied.iter().any(|value| self.is(key, &value[1..]))
        })
    }

    fn is(&self, key: &str, value: &str) -> bool {
        match key {
            "cuda" => cuda_matches(value, self.cuda.as_ref()).unwrap_or(false),
            "os" => value == self.platform.os(),
            "cpu" => value == self.platform.cpu(),
            "platform" => value == self.platform.name(),
            "profile" => self.profile.lineage().any(|name| name == value),
            "found" => self.found.contains(value),
            "compiler" => match (compiler_and_range(value), &self.compiler) {
                (Ok((name, range)), Some((family, version))) => name == *family && range.contains(version),
                _ => false,
            },
            _ => match value.split_once('=') {
                Some((name, wanted)) => self.options.get(name).is_some_and(|value| value == wanted),
                None => self.options.get(value).is_some_and(|value| !["false", "0", ""].contains(&value.as_str())),
            },
        }
    }

    /// The value of a placeholder that any string may hold.
    pub(crate) fn placeholder(&self, name: &str) -> Option<String> {
        match name {
            "profile" => Some(self.profile.name().to_owned()),
            "project.version" => Some(self.project_version.clone()),
            "cuda.major" => self.cuda.as_ref().map(|cuda| cuda.major().to_string()),
            "cuda.minor" => self.cuda.as_ref().map(|cuda| cuda.part(1).to_string()),
            "torch.major" => self.torch.as_ref().map(|torch| torch.major().to_string()),
            "torch.minor" => self.torch.as_ref().map(|torch| torch.part(1).to_string()),
            _ => self.options.get(name.strip_prefix("option.")?).cloned(),
        }
    }
}

//! Python's core metadata: `METADATA` in a wheel, and `PKG-INFO` in a source package.

use crate::Requirement;
use crate::text::one_line;
use cubinet_base::{Diagnostic, Result};
use itertools::Itertools;
use std::collections::BTreeMap;

/// It is shown in PEP 440's normal form.
pub fn python_version(text: &str) -> Result<pep440_rs::Version> {
    text.parse().map_err(|_| {
        Diagnostic::usage(format!("{text:?} is not a version that Python's tools take"))
            .help("write it as \"2.1.0\", \"2.1.0-rc1\" or \"2.1.0+local\"")
    })
}

#[derive(Clone, Debug, Default)]
pub struct Metadata {
    pub name: String,
    pub version: String,
    /// The fields that are plain text, in their order.
    pub fields: Vec<(&'static str, String)>,
    pub requires_python: Option<pep440_rs::VersionSpecifiers>,
    pub requirements: Vec<Requirement>,
    pub extras: BTreeMap<String, Vec<Requirement>>,
    pub readme: String,
    /// By group, then by name.
    pub entry_points: BTreeMap<String, BTreeMap<String, String>>,
}

impl Metadata {
    pub fn check_name(name: &str) -> Result<()> {
        // The crate takes an empty name.
        if !name.is_empty() && name.parse::<pep508_rs::PackageName>().is_ok() {
            return Ok(());
        }
        Err(Diagnostic::usage(format!("{name:?} cannot name a Python package"))
            .help("use ASCII letters, digits, `-`, `_` and `.`, starting and ending with a letter or digit"))
    }

    /// A name as it stands in file names.
    pub fn escaped(name: &str) -> String {
        name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).join("_")
    }

    /// Such as `name_cu12-2.1.0`.
    pub fn stem(&self) -> String {
        format!("{}-{}", Self::escaped(&self.name), self.version)
    }

    pub fn allows_python(&self, version: &pep440_rs::Version) -> bool {
        self.requires_python.as_ref().is_none_or(|range| range.contains(version))
    }

    /// An extra that gathers others requires the project itself, and so follows it to the new name.
    pub fn rename(&mut self, name: &str) -> Result<()> {
        for requirement in self.extras.values_mut().flatten().filter(|requirement| requirement.is_for(&self.name)) {
            *requirement = requirement.renamed(name)?;
        }
        self.name = name.to_owned();
        Ok(())
    }

    /// The older way to name a licence, which an expression must not stand beside.
    pub fn license_classifier(&self) -> Option<&String> {
        let found = self.fields.iter().find(|(field, text)| *field == "Classifier" && text.starts_with("License ::"));
        found.map(|(_, text)| text)
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields.iter().any(|(known, _)| *known == field)
    }

    pub fn text(&self) -> String {
        let mut fields = vec![
            ("Metadata-Version", "2.4".to_owned()),
            ("Name", self.name.clone()),
            ("Version", self.version.clone()),
        ];
        fields.extend(self.fields.iter().cloned());
        fields.extend(self.requires_python.iter().map(|range| ("Requires-Python", range.to_string())));
        fields.extend(self.requirements.iter().map(|requirement| ("Requires-Dist", requirement.to_string())));
        for (extra, requirements) in &self.extras {
            fields.push(("Provides-Extra", extra.clone()));
            fields.extend(requirements.iter().map(|requirement| ("Requires-Dist", requirement.for_extra(extra))));
        }
        let line = |(field, value): &(&str, String)| match *field {
            // The one field that may run over several lines.
            "License" => format!("{field}: {}\n", value.trim().lines().map(one_line).join("\n        ")),
            _ => format!("{field}: {}\n", one_line(value)),
        };
        let head: String = fields.iter().filter(|(_, value)| !one_line(value).is_empty()).map(line).collect();
        if self.readme.is_empty() { head } else { format!("{head}\n{}", self.readme) }
    }

    /// Each command, with its `module:function`.
    pub fn scripts(&self) -> impl Iterator<Item = (&str, String)> {
        let groups = ["console_scripts", "gui_scripts"].into_iter().filter_map(|group| self.entry_points.get(group));
        groups
            .flatten()
            .map(|(name, target)| (name.as_str(), target.split('[').next().unwrap_or_default().replace(' ', "")))
    }

    pub(crate) fn entry_points_text(&self) -> String {
        let mut text = String::new();
        for (group, points) in self.entry_points.iter().filter(|(_, points)| !points.is_empty()) {
            let lines: String = points.iter().map(|(name, target)| format!("{name} = {target}\n")).collect();
            text += &format!("[{group}]\n{lines}\n");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn no_text_starts_a_field_or_ends_the_head(text in "[a: \t\r\n\x0b\x1c\u{85}\u{2028}é]{0,24}") {
            let fields = vec![("Summary", text.clone()), ("License", text), ("Keywords", "end".to_owned())];
            let text = Metadata { fields, ..Metadata::default() }.text();
            let starts = ["Metadata-Version: ", "Summary: ", "License: ", "Keywords: ", " "];
            prop_assert!(text.lines().all(|line| starts.iter().any(|start| line.starts_with(start))));
            prop_assert!(!text.contains(|c: char| c != '\n' && c != ' ' && (c.is_control() || c.is_whitespace())));
        }
    }
}

//! Python's core metadata: `METADATA` in a wheel, and `PKG-INFO` in a source package.

use crate::one_line;
use cubinet_base::{Diagnostic, Result};
use std::collections::BTreeMap;

/// A requirement that PEP 508 accepts, as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement(String);

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        let line = one_line(text);
        let wrong = |cause: &str| {
            Diagnostic::usage(format!("{text:?} is not a requirement: {cause}")).help("write it as \"numpy>=2\"")
        };
        // The crate panics on such a name, and on some errors beside letters past ASCII, for which `%` can stand in.
        let names =
            line.split(|c: char| !c.is_ascii_alphanumeric() && !"-_. [],".contains(c)).next().unwrap_or_default();
        if names.split([' ', '[', ']', ',']).any(|name| name.ends_with(['-', '_', '.'])) {
            return Err(wrong("a name must end in a letter or a digit"));
        }
        let read = line.replace(|c: char| !c.is_ascii(), "%").parse::<pep508_rs::Requirement>();
        read.map(|_| Self(line)).map_err(|error| wrong(&error.message.to_string()))
    }

    pub(crate) fn name(&self) -> &str {
        self.0.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default()
    }

    pub fn is_for(&self, package: &str) -> bool {
        Metadata::escaped(self.name()) == Metadata::escaped(package)
    }

    pub fn is_for_same_package(&self, other: &Self) -> bool {
        self.is_for(other.name())
    }

    /// Its bounds, unless its marker rules out this version of Python on Linux.
    pub(crate) fn bounds_under(&self, python: &str) -> Vec<pep440_rs::VersionSpecifier> {
        match self.read_under(python).and_then(|read| read.version_or_url) {
            Some(pep508_rs::VersionOrUrl::VersionSpecifier(bounds)) => bounds.to_vec(),
            _ => Vec::new(),
        }
    }

    /// `None` if its marker rules out this version of Python on Linux.
    pub(crate) fn read_under(&self, python: &str) -> Option<pep508_rs::Requirement> {
        let environment = pep508_rs::MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: python,
            os_name: "posix",
            platform_machine: std::env::consts::ARCH,
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system: "Linux",
            platform_version: "",
            python_full_version: python,
            python_version: &python.split('.').take(2).collect::<Vec<_>>().join("."),
            sys_platform: "linux",
        };
        let read = self.0.replace(|c: char| !c.is_ascii(), "%").parse::<pep508_rs::Requirement>();
        let (Ok(read), Ok(environment)) = (read, environment.try_into()) else { return None };
        if read.evaluate_markers(&environment, &[]) { Some(read) } else { None }
    }

    pub(crate) fn for_extra(&self, extra: &str) -> String {
        // An address may hold a semicolon, so there a space must come before the marker's.
        let has_address = self.0.split(';').next().is_some_and(|start| start.contains('@'));
        match self.0.split_once(if has_address { " ;" } else { ";" }) {
            Some((start, marker)) => format!("{} ; ({}) and extra == \"{extra}\"", start.trim(), marker.trim()),
            None => format!("{} ; extra == \"{extra}\"", self.0),
        }
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// The version in PEP 440's normal form.
pub fn python_version(text: &str) -> Result<String> {
    text.parse::<pep440_rs::Version>().map(|version| version.to_string()).map_err(|_| {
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
        let is_letter = |c: char| c.is_ascii_alphanumeric();
        if name.starts_with(is_letter)
            && name.ends_with(is_letter)
            && name.chars().all(|c| is_letter(c) || "-_.".contains(c))
        {
            return Ok(());
        }
        Err(Diagnostic::usage(format!("{name:?} cannot name a Python package"))
            .help("use ASCII letters, digits, `-`, `_` and `.`, starting and ending with a letter or digit"))
    }

    /// A name as it stands in file names.
    pub fn escaped(name: &str) -> String {
        name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
    }

    /// Such as `name_cu12-2.1.0`.
    pub fn stem(&self) -> String {
        format!("{}-{}", Self::escaped(&self.name), self.version)
    }

    pub fn allows_python(&self, version: &str) -> bool {
        self.requires_python.as_ref().zip(version.parse().ok()).is_none_or(|(range, version)| range.contains(&version))
    }

    /// An extra that gathers others requires the project itself, and so follows it to the new name.
    pub fn rename(&mut self, name: &str) {
        for requirement in self.extras.values_mut().flatten().filter(|requirement| requirement.is_for(&self.name)) {
            requirement.0 = format!("{name}{}", &requirement.0[requirement.name().len()..]);
        }
        self.name = name.to_owned();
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
            "License" => {
                format!("{field}: {}\n", value.trim().lines().map(one_line).collect::<Vec<_>>().join("\n        "))
            }
            _ => format!("{field}: {}\n", one_line(value)),
        };
        let head: String = fields.iter().filter(|(_, value)| !one_line(value).is_empty()).map(line).collect();
        if self.readme.is_empty() { head } else { format!("{head}\n{}", self.readme) }
    }

    pub(crate) fn entry_points_text(&self) -> String {
        let group = |(group, points): (&String, &BTreeMap<String, String>)| {
            format!(
                "[{group}]\n{}\n",
                points.iter().map(|(name, target)| format!("{name} = {target}\n")).collect::<String>()
            )
        };
        self.entry_points.iter().filter(|(_, points)| !points.is_empty()).map(group).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn an_extra_joins_the_marker() {
        let for_gpu = |text| Requirement::parse(text).unwrap().for_extra("gpu");
        assert_eq!(
            for_gpu("a>1;os_name=='nt' or os_name=='x'"),
            "a>1 ; (os_name=='nt' or os_name=='x') and extra == \"gpu\""
        );
        assert_eq!(for_gpu("a @ https://example.org/a;b.whl"), "a @ https://example.org/a;b.whl ; extra == \"gpu\"");
    }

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

    #[test]
    fn fuzz_requirements() {
        cubinet_fuzz::text(
            &["a[b]>=1.2,<3 ; os_name == 'nt' or python_version < '3.10'", "a @ https://example.org/a;b.whl"],
            |text| {
                let is_sound =
                    |requirement: &Requirement| assert!(Requirement::parse(&requirement.for_extra("gpu")).is_ok());
                Requirement::parse(text).inspect(is_sound).is_ok()
            },
        );
    }
}

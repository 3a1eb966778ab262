//! A Python package's requirement of another.

use crate::text::one_line;
use cubinet_base::{Diagnostic, Result};
use pep440_rs::{Version, VersionSpecifier};
use pep508_rs::{MarkerEnvironmentBuilder, PackageName, VersionOrUrl};

/// One that PEP 508 accepts. It is shown as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    text: String,
    parsed: pep508_rs::Requirement,
}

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
        read.map(|parsed| Self { text: line, parsed }).map_err(|error| wrong(&error.message.to_string()))
    }

    /// In PyPI's normal form.
    pub fn name(&self) -> &str {
        self.parsed.name.as_ref()
    }

    pub fn is_for(&self, package: &str) -> bool {
        package.parse::<PackageName>().is_ok_and(|name| name == self.parsed.name)
    }

    pub(crate) fn bounds(&self) -> &[VersionSpecifier] {
        match &self.parsed.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(bounds)) => bounds,
            _ => &[],
        }
    }

    /// Whether its marker allows this version of Python on Linux.
    pub(crate) fn applies_to(&self, python: &Version) -> bool {
        let (full, minor) = (python.to_string(), Version::new(python.release().iter().take(2)).to_string());
        let environment = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &full,
            os_name: "posix",
            platform_machine: std::env::consts::ARCH,
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system: "Linux",
            platform_version: "",
            python_full_version: &full,
            python_version: &minor,
            sys_platform: "linux",
        };
        environment.try_into().is_ok_and(|environment| self.parsed.evaluate_markers(&environment, &[]))
    }

    /// As conda writes it. `None` if this version of Python does not need it, and for NVIDIA's wheels, whose libraries
    /// come from other packages there.
    pub fn for_conda(&self, python: &Version) -> Option<String> {
        let name = match self.name() {
            name if name.starts_with("nvidia-") || !self.applies_to(python) => return None,
            "torch" => "pytorch",
            name if name.starts_with("cupy-cuda") => "cupy",
            name => name,
        };
        let bounds: Vec<String> = self.bounds().iter().map(|bound| bound.to_string().replace("===", "==")).collect();
        Some(format!("{name} {}", bounds.join(",")).trim_end().to_owned())
    }

    /// The same, of the package `name`.
    pub(crate) fn renamed(&self, name: &str) -> Result<Self> {
        let rest = self.text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_.".contains(c));
        Self::parse(&format!("{name}{rest}"))
    }

    pub(crate) fn for_extra(&self, extra: &str) -> String {
        // An address may hold a semicolon, so there a space must come before the marker's.
        let has_address = self.text.split(';').next().is_some_and(|start| start.contains('@'));
        match self.text.split_once(if has_address { " ;" } else { ";" }) {
            Some((start, marker)) => format!("{} ; ({}) and extra == \"{extra}\"", start.trim(), marker.trim()),
            None => format!("{} ; extra == \"{extra}\"", self.text),
        }
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extra_joins_the_marker() {
        let for_gpu = |text| Requirement::parse(text).unwrap().for_extra("gpu");
        assert_eq!(
            for_gpu("a>1;os_name=='nt' or os_name=='x'"),
            "a>1 ; (os_name=='nt' or os_name=='x') and extra == \"gpu\""
        );
        assert_eq!(for_gpu("a @ https://example.org/a;b.whl"), "a @ https://example.org/a;b.whl ; extra == \"gpu\"");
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

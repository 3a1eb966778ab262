//! A Python package's requirement of another.

use crate::libraries::is_cuda_wheel;
use crate::text::one_line;
use cubinet_base::{Diagnostic, Result};
use pep440_rs::{Version, VersionSpecifier};
use pep508_rs::{MarkerEnvironmentBuilder, PackageName, VersionOrUrl};
use std::collections::HashMap;

const LIST_FOR_CONDA: &str = "list all that the package needs in `depends` under [conda]";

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

    /// Whether its marker allows this version of Python on Linux with this CPU.
    pub(crate) fn applies_to(&self, python: &Version, cpu: &str) -> bool {
        let (full, minor) = (python.to_string(), Version::new(python.release().iter().take(2)).to_string());
        let environment = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &full,
            os_name: "posix",
            platform_machine: cpu,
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

    /// As conda writes it. `None` for the wheels of CUDA's parts, which come from other packages there.
    fn for_conda(&self) -> Result<Option<String>> {
        let name = match self.name() {
            name if is_cuda_wheel(name) => return Ok(None),
            "torch" => "pytorch",
            name if name.starts_with("cupy-cuda") => "cupy",
            name => name,
        };
        if let Some(VersionOrUrl::Url(_)) = self.parsed.version_or_url {
            let cause = format!("`{}` is required from an address, which a conda package cannot do", self.name());
            return Err(Diagnostic::usage(cause).help(LIST_FOR_CONDA));
        }
        let bounds: Vec<String> = self.bounds().iter().map(|bound| bound.to_string().replace("===", "==")).collect();
        Ok(Some(format!("{name} {}", bounds.join(",")).trim_end().to_owned()))
    }

    /// conda has no markers, so a package for several `pythons` requires what any of them needs.
    pub fn all_for_conda(requirements: &[Self], pythons: &[Version], cpu: &str) -> Result<Vec<String>> {
        let (mut depends, mut partial) = (Vec::new(), HashMap::new());
        for requirement in requirements {
            let applies: Vec<bool> = pythons.iter().map(|python| requirement.applies_to(python, cpu)).collect();
            if !applies.contains(&true) {
                continue;
            }
            let Some(text) = requirement.for_conda()? else { continue };
            if applies.contains(&false)
                && let Some(other) = partial.insert(requirement.name(), text.clone())
                && other != text
            {
                let cause =
                    format!("one conda package serves Pythons that need `{other}` and others that need `{text}`");
                return Err(Diagnostic::usage(cause).help(LIST_FOR_CONDA));
            }
            depends.push(text);
        }
        Ok(depends)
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
    fn conda_gets_what_any_python_needs_on_the_target() {
        let for_conda = |texts: &[&str]| {
            let requirements: Vec<_> = texts.iter().map(|text| Requirement::parse(text).unwrap()).collect();
            Requirement::all_for_conda(&requirements, &[Version::new([3, 10]), Version::new([3, 13])], "aarch64")
        };
        let markers =
            ["a; platform_machine == 'aarch64'", "b; platform_machine == 'x86_64'", "c>1; python_version > '3.12'"];
        assert_eq!(for_conda(&markers).unwrap(), ["a", "c >1"]);
        assert_eq!(for_conda(&["nvidia-ml-py", "nvidia-cublas-cu12", "nvidia-cuda-nvrtc"]).unwrap(), ["nvidia-ml-py"]);
        assert!(for_conda(&["a @ https://example.org/a.whl"]).is_err());
        assert!(for_conda(&["a<2; python_version < '3.12'", "a>=2; python_version >= '3.12'"]).is_err());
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

//! A Python as its version names it: `3.12`, or `3.14t` for the free-threaded build.

use cubinet_base::Version;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PythonName {
    pub version: Version,
    pub is_free_threaded: bool,
}

impl PythonName {
    /// `None` for a program's name or path.
    pub fn parse(text: &str) -> Option<Self> {
        let version = text.strip_suffix('t').unwrap_or(text).parse().ok()?;
        Some(Self { version, is_free_threaded: text.ends_with('t') })
    }

    /// Without the number of a patch.
    pub fn release(&self) -> Self {
        Self { version: self.version.release(), ..*self }
    }

    /// As in a wheel's name, such as `cp314t`.
    pub fn abi_tag(&self) -> String {
        format!("cp{}", self.release().to_string().replace('.', ""))
    }

    pub(super) fn conda_spec(&self) -> String {
        let build = if self.is_free_threaded { format!(" *_{}", self.abi_tag()) } else { String::new() };
        format!("python {}.*{build}", self.version)
    }
}

impl fmt::Display for PythonName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.version, if self.is_free_threaded { "t" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_t_names_the_free_threaded_build() {
        let spec = |text| PythonName::parse(text).map(|name| name.conda_spec());
        assert_eq!(spec("3.12").unwrap(), "python 3.12.*");
        assert_eq!(spec("3.14.2t").unwrap(), "python 3.14.2.* *_cp314t");
        assert_eq!([spec("t"), spec("python3.14t"), spec("3.14tt")], [None, None, None]);
    }
}

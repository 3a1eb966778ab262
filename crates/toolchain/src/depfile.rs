//! Makefile fragments that list a compile's headers.

use crate::scan::Header;
use cubinet_exec::Roots;
use std::collections::HashSet;

/// The depfile that a command line asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Depfile {
    pub path: String,
    /// What stands before the colon, ready to be written.
    pub target: String,
    pub lists_system_headers: bool,
    pub has_phony_targets: bool,
}

/// nvcc escapes spaces and nothing else.
pub fn escape_as_nvcc(path: &str) -> String {
    path.replace(' ', "\\ ")
}

pub fn escape_as_gcc(path: &str) -> String {
    path.replace('$', "$$").replace(' ', "\\ ").replace('\t', "\\\t").replace('#', "\\#")
}

impl Depfile {
    /// What follows the target in the depfile that nvcc makes from its passes' line markers.
    pub fn nvcc_body<'a>(&self, source: &str, headers: impl Iterator<Item = &'a Header>) -> String {
        let mut seen = HashSet::from([source]);
        let listed =
            headers.filter(|header| (self.lists_system_headers || !header.is_system) && seen.insert(&header.path));
        let paths: Vec<String> = listed.map(|header| escape_as_nvcc(&header.path)).collect();
        let mut body = format!(" : {}", escape_as_nvcc(source));
        body.extend(paths.iter().map(|path| format!(" \\\n    {path}")));
        body.push('\n');
        body.extend(paths.iter().filter(|_| self.has_phony_targets).map(|path| format!("\n{path}:\n")));
        body
    }
}

/// The roots as they are written in the depfiles of this family.
pub fn roots_in_depfile(roots: &Roots, family: crate::Family) -> Roots {
    roots.escaped(if family == crate::Family::Nvcc { escape_as_nvcc } else { escape_as_gcc })
}

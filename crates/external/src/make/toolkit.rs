//! Leads to the chosen toolkit where a makefile takes NVIDIA's usual folder for granted.

use super::makefiles::{Makefiles, is_in_name};
use cubinet_base::variable;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const USUAL_TOOLKIT: &str = "/usr/local/cuda";

/// These lead to the view whatever the user has set.
const OUR_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "NVCC"];

struct Assignment<'a> {
    name: &'a str,
    /// What stands before the `=`: `?`, `+`, colons or nothing.
    operator: &'a str,
    value: &'a str,
}

impl<'a> Assignment<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (left, value) = line.split('#').next()?.split_once('=')?;
        let name = left.trim_end_matches([':', '?', '+']);
        let (operator, name) = (&left[name.len()..], name.trim().trim_start_matches("export ").trim());
        let is_name = !name.is_empty() && name.chars().all(is_in_name);
        if is_name { Some(Self { name, operator, value: value.trim().trim_matches('"') }) } else { None }
    }

    /// What follows the toolkit's folder, if the value is one path within it.
    fn within_toolkit(&self) -> Option<&'a str> {
        let rest = within_usual(self.value)?;
        let is_users = self.operator == "?" && variable(self.name).is_some() && !OUR_VARIABLES.contains(&self.name);
        if !rest.contains(' ') && !is_users { Some(rest) } else { None }
    }
}

/// What follows the usual toolkit's folder, which may have a version.
fn within_usual(path: &str) -> Option<&str> {
    let rest =
        path.strip_prefix(USUAL_TOOLKIT)?.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '.');
    if rest.is_empty() || rest.starts_with('/') { Some(rest) } else { None }
}

/// Has a compiler search `toolkit` where it is told to search a usual one that this machine lacks.
pub fn redirect_searches(args: &mut [String], toolkit: &str) {
    const SEARCHES: [&str; 3] = ["-I", "-L", "-isystem"];
    let mut is_value = false;
    for arg in args {
        let path =
            if is_value { Some(arg.as_str()) } else { SEARCHES.iter().find_map(|option| arg.strip_prefix(option)) };
        is_value = SEARCHES.contains(&arg.as_str());
        if let Some((path, rest)) = path.and_then(|path| Some((path, within_usual(path)?)))
            && !Path::new(&path[..path.len() - rest.len()]).exists()
        {
            *arg = format!("{}{toolkit}{rest}", &arg[..arg.len() - path.len()]);
        }
    }
}

/// Each is `NAME=VALUE`, for make's command line. make runs in `top`, and is also given the files `named`.
pub fn redirections(top: &Path, named: &[PathBuf], view: &Path) -> Vec<String> {
    let makefiles = Makefiles::read(top);
    let named: Vec<String> = named.iter().filter_map(|file| std::fs::read_to_string(file).ok()).collect();
    let own = makefiles.lines_read_in(top).chain(named.iter().flat_map(|text| text.lines()));
    redirected(own, makefiles.lines(), view)
}

/// A value on the command line holds in all makefiles, so one of a subfolder counts only if `all` agree on it.
fn redirected<'a>(own: impl Iterator<Item = &'a str>, all: impl Iterator<Item = &'a str>, view: &Path) -> Vec<String> {
    let own: Vec<Assignment> = own.filter_map(Assignment::parse).collect();
    let all = all.filter_map(Assignment::parse).into_group_map_by(|assignment| assignment.name);
    let agreed = all.values().filter(|same| same.iter().map(Assignment::within_toolkit).all_equal()).flatten();
    let mut values: BTreeMap<&str, &str> =
        agreed.chain(&own).filter_map(|assignment| Some((assignment.name, assignment.within_toolkit()?))).collect();
    // make would drop what a makefile appends, such as nvcc's flags.
    for appended in own.iter().chain(all.values().flatten()).filter(|assignment| assignment.operator == "+") {
        values.remove(appended.name);
    }
    values.into_iter().map(|(name, rest)| format!("{name}={}{rest}", view.display())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_redirected_only_where_nothing_is_lost() {
        let own = "KIT ?= /opt/cuda\nKIT := /usr/local/cuda-12.1\nNV = /usr/local/cuda/bin/nvcc\nNV += -O3";
        let all = format!("{own}\nINC = /usr/local/cuda/include\nLIB = /usr/local/cuda/lib64\nLIB = libown.a");
        assert_eq!(redirected(own.lines(), all.lines(), "/view".as_ref()), ["INC=/view/include", "KIT=/view"]);
    }

    #[test]
    fn only_searches_of_a_missing_toolkit_are_redirected() {
        let line =
            "-I/usr/local/cuda-0.1/include -L /usr/local/cuda-0.1/lib64 -DTOP=/usr/local/cuda-0.1 -I/usr/local/cudax";
        let mut args = shlex::split(line).unwrap();
        redirect_searches(&mut args, "/t");
        assert_eq!(args.join(" "), "-I/t/include -L /t/lib64 -DTOP=/usr/local/cuda-0.1 -I/usr/local/cudax");
    }

    #[test]
    fn fuzz_makefiles() {
        cubinet_fuzz::text(&["export NVCC ?= \"/usr/local/cuda-12.1/bin/nvcc\" # the compiler"], |text| {
            let args = redirected(text.lines(), text.lines(), "/view".as_ref());
            assert!(args.iter().all(|arg| !arg.starts_with('-') && arg.contains("=/view")));
            !args.is_empty()
        });
    }
}

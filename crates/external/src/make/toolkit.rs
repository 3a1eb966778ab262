//! Leads to the chosen toolkit where a makefile takes NVIDIA's usual folder for granted.

use super::makefiles::{Makefiles, is_in_name};
use cubinet_base::variable;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const USUAL_TOOLKIT: &str = "/usr/local/cuda";

/// These lead to the view whatever the user has set.
const OUR_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "NVCC"];

/// make gives these a value of its own, which holds wherever a makefile sets none.
const BUILT_IN: [&str; 4] = ["CC", "CPP", "CXX", "LD"];

struct Assignment<'a> {
    name: &'a str,
    /// What stands before the `=`: `?`, `+`, colons or nothing.
    operator: &'a str,
    value: &'a str,
    /// As in `host.o: CC = gcc`.
    is_for_target: bool,
    is_conditional: bool,
}

fn assignments<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Assignment<'a>> {
    let (mut found, mut depth) = (Vec::new(), 0_usize);
    for line in lines {
        match line.trim_start().split(|c| !is_in_name(c)).next() {
            Some("ifdef" | "ifndef" | "ifeq" | "ifneq") => depth += 1,
            Some("endif") => depth = depth.saturating_sub(1),
            _ => found.extend(Assignment::parse(line, depth > 0)),
        }
    }
    found
}

fn speaks_of_cuda(text: &str) -> bool {
    ["cuda", "nvcc"].iter().any(|word| text.to_lowercase().contains(word))
}

impl<'a> Assignment<'a> {
    fn parse(line: &'a str, is_conditional: bool) -> Option<Self> {
        let (left, value) = line.split('#').next()?.split_once('=')?;
        let subject = left.trim_end_matches([':', '?', '+']);
        let (targets, name) = subject.rsplit_once(':').unwrap_or(("", subject));
        let assignment = Self {
            name: name.trim().trim_start_matches("export ").trim(),
            operator: &left[subject.len()..],
            value: value.trim().trim_matches('"'),
            is_for_target: !targets.is_empty(),
            is_conditional,
        };
        let is_name = !assignment.name.is_empty() && assignment.name.chars().all(is_in_name);
        // In a recipe, `NAME=VALUE command` is the shell's. A conditional's lines may start with a tab too.
        let is_shells = left.trim_start() == assignment.name && assignment.value.contains(' ');
        let is_recipe = line.starts_with('\t') && (is_shells || assignment.is_for_target);
        if is_name && !is_recipe { Some(assignment) } else { None }
    }

    fn extends_variable(&self) -> bool {
        let references = [format!("$({})", self.name), format!("${{{}}}", self.name)];
        self.operator == "+" || references.iter().any(|reference| self.value.contains(reference))
    }

    /// Whether its value is nothing but another place for the toolkit's `part`, as in the branch for another system.
    fn is_replaced_by(&self, part: &str) -> bool {
        let (first_word, others) = self.value.split_once(' ').unwrap_or((self.value, ""));
        let is_function = first_word.starts_with("$(") && !first_word.contains(')');
        if !others.is_empty() && !is_function {
            return false;
        }
        if let Some(own) = within_usual(self.value) {
            let plain = |part: &str| part.trim_end_matches('/').replace("lib64", "lib");
            return plain(own) == plain(part);
        }
        let is_place = self.value.starts_with(['/', '$']) || self.value == "nvcc";
        let is_top = part.trim_end_matches('/').is_empty() && speaks_of_cuda(self.name);
        is_top || is_place && speaks_of_cuda(self.value)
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

/// Whether the variable says where to install. The toolkit is shared with other projects, and is never to be written to.
fn is_destination(name: &str) -> bool {
    !speaks_of_cuda(name) && ["PREFIX", "DEST", "INSTALL"].iter().any(|word| name.to_uppercase().contains(word))
}

/// A value on the command line holds in all makefiles, so one of a subfolder counts only if `all` agree on it.
fn redirected<'a>(own: impl Iterator<Item = &'a str>, all: impl Iterator<Item = &'a str>, view: &Path) -> Vec<String> {
    let own: Vec<&str> = own.collect();
    let calls_make = own.iter().any(|line| ["$(MAKE)", "${MAKE}", "make "].iter().any(|call| line.contains(call)));
    let (own, all) = (assignments(own.into_iter()), assignments(all));
    let by_name = all.iter().into_group_map_by(|assignment| assignment.name);
    let agreed = by_name.values().filter(|same| same.iter().map(|it| it.within_toolkit()).all_equal());
    let agreed = agreed.flatten().copied().filter(|it| !BUILT_IN.contains(&it.name));
    let settled = own.iter().filter(|it| !it.is_conditional || !BUILT_IN.contains(&it.name));
    let sources = agreed.chain(settled).filter(|it| !it.is_for_target && !is_destination(it.name));
    let mut values: BTreeMap<&str, &str> = sources.filter_map(|it| Some((it.name, it.within_toolkit()?))).collect();
    // make drops every assignment to a variable of its command line, such as one that adds nvcc's flags.
    values.retain(|name, part| {
        let mut reached = own.iter().chain(if calls_make { &all[..] } else { &[] }).filter(|it| it.name == *name);
        !own.iter().chain(&all).any(|it| it.name == *name && it.extends_variable())
            && reached.all(|it| it.is_replaced_by(part))
    });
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
    fn a_variable_that_has_other_uses_is_left_alone() {
        let of = |own: &str, below: &str| {
            let [own, below] = [own, below].map(|text| text.replace("TOP", USUAL_TOOLKIT));
            redirected(own.lines(), own.lines().chain(below.lines()), "/view".as_ref())
        };
        for (own, below) in [
            ("export PATH := TOP/bin:$(PATH)", ""),
            ("NVCC = TOP/bin/nvcc\nNVCC := ${NVCC} -DFAST", ""),
            ("NVCC = TOP/bin/nvcc\nifdef DEBUG\nNVCC = TOP/bin/nvcc -G\nendif", ""),
            ("ifdef HIP\nNVCC = hipcc\nelse\nNVCC = TOP/bin/nvcc\nendif", ""),
            ("CC = TOP/bin/nvcc\nhost.o: CC = gcc", ""),
            ("k.o: COMPILER = TOP/bin/nvcc", ""),
            ("ifdef GPU\nCC = TOP/bin/nvcc\nendif", ""),
            ("", "CC = TOP/bin/nvcc"),
            ("LIB = TOP/lib64\nall:\n\t$(MAKE) -C sub", "LIB = libown.a"),
            ("PREFIX ?= TOP", ""),
        ] {
            assert!(of(own, below).is_empty(), "{own}");
        }
        for (own, below, wanted) in [
            ("ifdef MAC\nCUDA = /opt/kit\nelse\n\tCUDA=TOP\nendif\na:\n\tCUDA=$(CUDA) ./run", "", "CUDA=/view"),
            ("NV := $(shell which nvcc)\nifeq ($(NV),)\nNV := TOP/bin/nvcc\nendif", "", "NV=/view/bin/nvcc"),
            ("ifdef A\nendif\nCC = TOP/bin/nvcc", "CC = gcc", "CC=/view/bin/nvcc"),
            ("CUDA_INSTALL_PATH = TOP", "", "CUDA_INSTALL_PATH=/view"),
        ] {
            assert_eq!(of(own, below), [wanted]);
        }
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

//! Finds the headers that each source can reach, from the `#include` lines alone.
//!
//! Every line counts, whatever its condition, and every folder that has the name, so the answer errs only towards too many.

use crate::packages::frameworks::{TORCH, TORCH_STABLE};
use crate::{Language, Package, Reach, Unit, Use, Workspace};
use cubinet_base::installed::PACKAGES;
use cubinet_base::{OrLog, lock, paths};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

/// The names that a file includes or tests for. `None` if a macro gives one, or the file cannot be read.
type Names = Option<Arc<[String]>>;

/// For installed packages, which never change and which each variant of a matrix reads.
static KNOWN: LazyLock<Mutex<HashMap<PathBuf, Names>>> = LazyLock::new(Mutex::default);

pub fn scan(workspace: &Workspace) -> Reach {
    let varies = |package: &&Package| package.is_for_python || [TORCH, TORCH_STABLE].contains(&&*package.name);
    let varying: Vec<&String> = workspace.packages.iter().filter(varies).flat_map(|it| &it.include).collect();
    let mut scan =
        Scan { folders: folders(workspace), found: HashMap::new(), installed: workspace.home.join(PACKAGES) };
    let mut reach = Reach { unused: HashMap::new(), names: Some(HashSet::new()) };
    let mut unknown = Vec::new();
    for unit in workspace.units.iter() {
        let is_opaque = has_hidden_includes(workspace, unit);
        if is_opaque {
            reach.names = None;
        }
        for source in &unit.sources {
            let path = paths::tidy(&workspace.projects[unit.project].folder.join(&source.value));
            let is_plain = !is_opaque && !matches!(Language::of(source), Ok(Some(Language::Cython)));
            let Some((files, names)) = (if is_plain { scan.walk(&path) } else { None }) else {
                reach.names = None;
                unknown.push(path);
                continue;
            };
            reach.names.iter_mut().for_each(|all| all.extend(names.iter().cloned()));
            let is_unused = |folder: &&&String| !files.iter().any(|file| file.starts_with(folder));
            reach.unused.insert(path, varying.iter().filter(is_unused).map(ToString::to_string).collect());
        }
    }
    reach.unused.retain(|path, _| !unknown.contains(path));
    reach
}

/// Whether headers come to it from a generator or a flag, where they cannot be read yet.
fn has_hidden_includes(workspace: &Workspace, unit: &Unit) -> bool {
    let is_for_headers = |flag: &str| {
        flag.split([',', '=', ' '])
            .any(|part| cubinet_base::starts_with_any(part, &["-I", "-i", "--include", "--pre-", "--sys", "@"]))
    };
    let mut flags = unit.flag_lists().flat_map(|flags| flags.host.iter().chain(&flags.cuda));
    let mut variables = ["CFLAGS", "CXXFLAGS", "CPPFLAGS", "CUDAFLAGS", "NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"]
        .into_iter()
        .filter_map(cubinet_base::variable);
    flags.any(|flag| is_for_headers(&flag.value))
        || variables.any(|line| is_for_headers(&line))
        || workspace.visible(unit.uses()).iter().any(|used| matches!(used, Use::Generator(_)))
}

/// Those of all targets and packages. The toolkit's and the system's headers include none of these.
fn folders(workspace: &Workspace) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = workspace.packages.iter().flat_map(|it| &it.include).map(PathBuf::from).collect();
    for unit in workspace.units.iter() {
        let named = unit.flag_lists().flat_map(|flags| &flags.include).chain(&unit.target.settings.public_include);
        folders.extend(named.map(|folder| paths::tidy(&workspace.projects[unit.project].folder.join(&folder.value))));
    }
    folders.extend(["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().flat_map(cubinet_base::folders_in));
    cubinet_base::unique(folders)
}

struct Scan {
    folders: Vec<PathBuf>,
    /// The files of each name in `folders`.
    found: HashMap<String, Vec<PathBuf>>,
    installed: PathBuf,
}

impl Scan {
    /// The files that `source` reaches, and the names that they include.
    fn walk(&mut self, source: &Path) -> Option<(HashSet<PathBuf>, HashSet<String>)> {
        let (mut files, mut names) = (HashSet::from([source.to_owned()]), HashSet::new());
        let mut open = vec![source.to_owned()];
        while let Some(file) = open.pop() {
            let own = if file.starts_with(&self.installed) {
                lock(&KNOWN).entry(file.clone()).or_insert_with(|| names_of(&file)).clone()
            } else {
                names_of(&file)
            };
            for name in own?.iter() {
                let mut found = vec![paths::tidy(&file.with_file_name(name))];
                found.retain(|beside| beside.is_file());
                if names.insert(name.clone()) {
                    found.extend_from_slice(self.in_folders(name));
                }
                open.extend(found.into_iter().filter(|file| files.insert(file.clone())));
            }
        }
        Some((files, names))
    }

    fn in_folders(&mut self, name: &str) -> &[PathBuf] {
        let files = self.folders.iter().map(|folder| paths::tidy(&folder.join(name))).filter(|file| file.is_file());
        self.found.entry(name.to_owned()).or_insert_with(|| files.collect())
    }
}

fn names_of(file: &Path) -> Names {
    names_in(&String::from_utf8_lossy(&std::fs::read(file).or_log("read a header")?))
}

fn names_in(text: &str) -> Names {
    let quoted = |rest: &str| Some(rest.trim_start().strip_prefix(['<', '"'])?.split(['>', '"']).next()?.to_owned());
    let mut names = Vec::new();
    for line in text.trim_start_matches('\u{feff}').replace("\\\r\n", "").replace("\\\n", "").lines() {
        // A comment may stand before a directive.
        let after_comment = line.split_once("*/").and_then(|(_, rest)| rest.trim_start().strip_prefix('#'));
        let Some(directive) = line.trim_start().strip_prefix('#').or(after_comment) else { continue };
        if let Some(rest) = directive.trim_start().strip_prefix("include") {
            names.push(quoted(rest.trim_start_matches("_next"))?);
        }
        for rest in directive.split("__has_include").skip(1) {
            if let Some(rest) = rest.trim_start_matches("_next").trim_start().strip_prefix('(') {
                names.push(quoted(rest)?);
            }
        }
    }
    Some(names.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_name_a_header_is_seen_or_makes_the_answer_unknown() {
        let text = "\u{feff}#include <a.h>\r\n #  include\"b.h\" // c\n/* x */ #include_next \\\n<c.h>\n\
            #if defined(__has_include) && __has_include (<d.h>)\n// #include <no.h>\n";
        assert_eq!(names_in(text).unwrap().join(" "), "a.h b.h c.h d.h");
        assert!(names_in("#include HEADER").is_none() && names_in("#if __has_include(HEADER)").is_none());
        cubinet_fuzz::text(&[text], |text| names_in(text).is_some());
    }
}

//! Lists the files of a folder that are part of the project.

use super::filter::Filter;
use cubinet_base::{Diagnostic, IoContext, Result, paths};
use cubinet_project::{git, stored};
use cubinet_toolchain::Observer;
use ignore::gitignore::Gitignore;
use itertools::Itertools;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

/// Without git, other hidden files are taken for the user's own. The last four are parts of a Zarr array.
const SHARED_HIDDEN_FILES: [&str; 9] = [
    ".gitignore",
    ".gitattributes",
    cubinet_project::version::ARCHIVAL_FILE,
    ".clang-format",
    ".clang-tidy",
    ".zarray",
    ".zattrs",
    ".zgroup",
    ".zmetadata",
];

/// A folder that holds one of these is an environment, a cache, or a build's.
const MARKS_OF_TOOLS: [&str; 4] = ["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta", "CMakeCache.txt"];

#[derive(Default)]
pub(super) struct Listing {
    pub files: BTreeSet<PathBuf>,
    /// Left out, though git does not ignore them.
    pub untracked: Vec<PathBuf>,
    /// Left out for where they lead.
    pub stray_links: Vec<PathBuf>,
    /// Left out, though a Python module that is listed imports them.
    pub ignored_imports: Vec<PathBuf>,
    /// Submodules whose files would count, if they were checked out.
    pub absent_submodules: Vec<PathBuf>,
}

impl Listing {
    pub fn append(&mut self, other: Self) {
        self.files.extend(other.files);
        self.untracked.extend(other.untracked);
        self.stray_links.extend(other.stray_links);
        self.absent_submodules.extend(other.absent_submodules);
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.files.retain(|file| is_wanted(file));
        self.untracked.retain(|file| is_wanted(file));
        self.stray_links.retain(|link| link.is_dir() || is_wanted(link));
    }
}

/// What tells the project's files from others. It is asked about paths that have no link above their last part.
enum Record {
    /// The files, and the folders above them.
    Git(HashSet<PathBuf>),
    /// An unpacked source package, whose files were chosen when it was made.
    SourcePackage,
    /// Only the `.gitignore` files; and what a repository around the listed folder does not ignore, unless that is nothing.
    None(HashSet<PathBuf>),
}

struct Walk<'w> {
    filter: &'w Filter,
    observer: &'w dyn Observer,
    record: Record,
    /// The project's folder and the listed one. Without git, links must stay within them.
    bounds: [PathBuf; 2],
    /// The folders being listed, outermost first, each with its `.gitignore`.
    open: Vec<(PathBuf, Gitignore)>,
    listing: Listing,
}

/// What Python and its tools leave behind, and editors too.
pub(super) fn is_litter(path: &Path) -> bool {
    let name = paths::name(path);
    name == "__pycache__"
        || [".pyc", ".egg-info", "~", ".orig", ".rej", ".bak", ".swp"].iter().any(|ending| name.ends_with(ending))
        || name.starts_with('#') && name.ends_with('#')
}

fn is_private(path: &Path) -> bool {
    let name = paths::name(path);
    is_litter(path) || name.ends_with(".env") || name.starts_with('.') && !SHARED_HIDDEN_FILES.contains(&name.as_str())
}

pub(super) fn is_of_tool(folder: &Path) -> bool {
    MARKS_OF_TOOLS.iter().any(|mark| folder.join(mark).exists())
}

fn with_folders(files: Vec<PathBuf>) -> HashSet<PathBuf> {
    files.iter().flat_map(|file| file.ancestors()).unique().map(Path::to_owned).collect()
}

/// A folder in which git tracks nothing is listed as if there were no git, since the project has named it.
pub(super) fn list(filter: &Filter, observer: &dyn Observer, folder: &Path) -> Result<Listing> {
    let real = folder.canonicalize().cannot("find", folder)?;
    let root = filter.root.canonicalize().cannot("find", &filter.root)?;
    let (mut listing, tracked) = (Listing::default(), git::tracked(&real));
    if tracked.is_none() && root.join(".git").exists() && real.starts_with(&root) {
        let warning = Diagnostic::failure("git cannot list the project's files, so only .gitignore keeps any out");
        observer.warn(&warning.help("see that `git status` works in this folder"));
    }
    if tracked.is_some() {
        let absent = git::absent_submodules(&real).into_iter();
        let absent = absent.map(|path| paths::tidy(&folder.join(paths::relative(&real, &path))));
        // One whose files were copied in can be named in `include`.
        let is_named = |path: &Path| filter.included.iter().any(|file| file.starts_with(path));
        // A pattern such as `docs/**` matches only what is in it.
        let is_excluded = |path: &Path| filter.excludes(path) || filter.excludes(&path.join("*"));
        listing.absent_submodules = absent.filter(|path| !is_excluded(path) && !is_named(path)).collect();
    }
    let record = match tracked {
        Some(mut files) if files.iter().any(|file| file.starts_with(&real) && *file != real) => {
            for file in git::untracked(&real) {
                let inner = paths::relative(&real, &file);
                let path = folder.join(&inner);
                let is_wanted = |part: &Path| {
                    !is_private(part) && !filter.skips(&folder.join(part)) && !is_of_tool(&folder.join(part))
                };
                if !inner.ancestors().filter(|part| *part != Path::new("")).all(is_wanted) {
                    continue;
                }
                if filter.takes_untracked { files.push(file) } else { listing.untracked.push(path) }
            }
            Record::Git(with_folders(files))
        }
        _ if stored::version(&root).is_some() => Record::SourcePackage,
        Some(_) => Record::None(with_folders(git::untracked(&real))),
        None => Record::None(HashSet::new()),
    };
    let mut walk = Walk { filter, observer, record, bounds: [root.clone(), real.clone()], open: Vec::new(), listing };
    let above: Vec<&Path> = real.ancestors().skip(1).take_while(|above| above.starts_with(&root)).collect();
    above.into_iter().rev().for_each(|above| walk.open(above));
    walk.folder(folder, &real)?;
    walk.listing.files.extend(filter.included.iter().filter(|file| file.starts_with(folder)).cloned());
    Ok(walk.listing)
}

impl Walk<'_> {
    fn open(&mut self, real: &Path) {
        let ignored = match self.record {
            Record::None(_) => Gitignore::new(real.join(".gitignore")).0,
            _ => Gitignore::empty(),
        };
        self.open.push((real.to_owned(), ignored));
    }

    /// Whether an entry of a folder that is part of the project is so too.
    fn holds(&self, real: &Path) -> bool {
        let is_build_folder = real == self.bounds[0].join("build");
        match &self.record {
            Record::Git(known) => known.contains(Path::new(&paths::text(real))),
            Record::None(_) if is_build_folder || real != self.bounds[0] && real.join(".cubinet").exists() => false,
            Record::SourcePackage if is_build_folder && real.join(".cubinet").exists() => false,
            // Further down, such a folder is a test's data, which came with the package.
            Record::SourcePackage => {
                let is_tools_at_top = real.parent() == Some(&self.bounds[0]) && is_of_tool(real);
                !is_litter(real) && !is_tools_at_top
            }
            Record::None(unignored) => {
                let is_known = !unignored.is_empty() && real.starts_with(&self.bounds[1]);
                if is_of_tool(real) || is_known && !unignored.contains(Path::new(&paths::text(real))) {
                    return false;
                }
                let above = self.open.iter().rev().filter(|(folder, _)| real.starts_with(folder));
                let verdict = above.map(|(_, rules)| rules.matched(real, real.is_dir())).find(|found| !found.is_none());
                !is_private(real) && !verdict.is_some_and(|verdict| verdict.is_ignore())
            }
        }
    }

    /// Where a link leads, if that is part of the project too.
    fn follow(&self, link: &Path) -> Option<PathBuf> {
        let target = link.canonicalize().ok()?;
        let is_held = match self.record {
            Record::Git(_) => self.holds(&target) || self.is_in_submodule(&target),
            _ => self.bounds.iter().any(|bound| {
                target.starts_with(bound)
                    && target.ancestors().take_while(|above| above != bound).all(|above| self.holds(above))
            }),
        };
        let is_circle = self.open.iter().any(|(folder, _)| folder.starts_with(&target));
        if is_held && !is_circle { Some(target) } else { None }
    }

    fn is_in_submodule(&self, real: &Path) -> bool {
        let Some(top) = real.ancestors().find(|above| above.join(".git").exists()) else { return false };
        self.holds(top) && git::tracked(top).is_some_and(|files| files.iter().any(|file| file.starts_with(real)))
    }

    /// `folder` is its path as the package will have it, which may go through links.
    fn folder(&mut self, folder: &Path, real: &Path) -> Result<()> {
        let entries = std::fs::read_dir(real).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let mut names: Vec<_> = entries.cannot("read", folder)?.iter().map(std::fs::DirEntry::file_name).collect();
        names.sort();
        self.open(real);
        for name in names {
            let (path, mut real) = (folder.join(&name), real.join(&name));
            if !self.holds(&real) || self.filter.skips(&path) {
                continue;
            }
            if name.to_str().is_none() {
                return Err(Diagnostic::usage(format!("the name of {} is not UTF-8", path.display())).help("rename it"));
            }
            if real.is_symlink() {
                let Some(target) = self.follow(&real) else {
                    self.listing.stray_links.push(path);
                    continue;
                };
                real = target;
            }
            if real.is_file() {
                self.listing.files.insert(path);
            } else if real.join(".git").exists() || real.is_dir() && !self.holds(&real) {
                // A submodule has a record of its own.
                let inner = list(self.filter, self.observer, &path)?;
                self.listing.files.extend(inner.files);
                self.listing.stray_links.extend(inner.stray_links);
                self.listing.absent_submodules.extend(inner.absent_submodules);
            } else if real.is_dir() {
                self.folder(&path, &real)?;
            }
        }
        self.open.pop();
        Ok(())
    }
}

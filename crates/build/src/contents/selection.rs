//! The files of a project that go into each part of a package.

use super::filter::Filter;
use super::includes;
use super::walk::{self, Listing, is_of_tool};
use cubinet_base::{Diagnostic, Result, lock, paths};
use cubinet_manifest::{At, Facts, Manifest, Texts, find_sources, matcher};
use cubinet_toolchain::{Observer, Session};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// How many files a warning names.
const MOST_NAMED: usize = 5;

const HEADERS: [&str; 14] =
    ["h", "hh", "hpp", "hxx", "h++", "cuh", "inl", "inc", "ipp", "tpp", "tcc", "txx", "icc", "def"];

/// Files that stand beside headers and are none.
const NOT_HEADERS: [&str; 12] = ["c", "cc", "cpp", "cxx", "cu", "o", "py", "pyc", "toml", "md", "txt", "lock"];

/// The rule, with one project's `include` and `exclude`.
#[derive(Clone)]
pub struct Selection<'a> {
    pub(super) filter: Filter,
    pub(super) observer: &'a dyn Observer,
}

impl<'a> Selection<'a> {
    pub fn new(session: Session<'a>, manifest: &Manifest, facts: &Facts, takes_untracked: bool) -> Result<Self> {
        let (root, settings) = (manifest.folder.clone(), manifest.packaging(facts));
        let outputs = vec![root.join(cubinet_project::layout::DIST), session.home.folder.clone()];
        let all =
            Self { filter: Filter { root, takes_untracked, outputs, ..Filter::default() }, observer: session.observer };
        all.including(&settings.include)?.excluding(&manifest.folder, &settings.exclude)
    }

    pub fn including(mut self, patterns: &Texts) -> Result<Self> {
        let is_folder = |pattern: &str| self.filter.root.join(pattern.trim_start_matches('!')).is_dir();
        let with_files = |pattern: &At<String>| match is_folder(&pattern.value) {
            true => pattern.with(format!("{}/**", pattern.value.trim_end_matches('/'))),
            false => pattern.clone(),
        };
        let mut found = find_sources(&self.filter.root, &patterns.iter().map(with_files).collect::<Texts>())?;
        // A backup or a compiled module is meant only by a pattern that has its ending.
        found.retain(|file| {
            let ending = file.value.rsplit('.').next().unwrap_or_default();
            !walk::is_litter(file.value.as_ref()) || patterns.iter().any(|pattern| pattern.value.ends_with(ending))
        });
        self.filter.included.extend(found.iter().map(|file| paths::tidy(&self.filter.root.join(&file.value))));
        Ok(self)
    }

    /// `patterns` start at `folder`.
    pub fn excluding(mut self, folder: &Path, patterns: &[At<String>]) -> Result<Self> {
        let start = cubinet_base::escaped(&paths::text(paths::relative(&self.filter.root, folder)), "*?[]{}\\");
        for pattern in patterns {
            let glob = paths::tidy(&Path::new(&start).join(pattern.value.trim_start_matches('/')));
            self.filter.excluded.push((pattern.clone(), matcher(pattern, &paths::text(glob))?));
        }
        Ok(self)
    }

    pub fn without_exclusions(mut self) -> Self {
        self.filter.excluded.clear();
        self
    }

    pub fn without_output(mut self, folder: &Path) -> Self {
        self.filter.outputs.push(folder.to_owned());
        self
    }

    pub(super) fn list(&self, folder: &Path) -> Result<Listing> {
        walk::list(&self.filter, self.observer, folder)
    }

    /// A misspelt pattern lets through what was to stay private.
    pub fn warn_of_idle_exclusions(&self) {
        // What they matched is no longer in an unpacked source package.
        if cubinet_project::stored::version(&self.filter.root).is_some() {
            return;
        }
        let mut idle: Vec<_> = self.filter.excluded.iter().collect();
        let mut entries = walkdir::WalkDir::new(&self.filter.root).min_depth(1).into_iter();
        while !idle.is_empty()
            && let Some(entry) = entries.next()
        {
            let Ok(entry) = entry else { continue };
            let (path, inner) = (entry.path(), paths::relative(&self.filter.root, entry.path()));
            idle.retain(|(_, glob)| !glob.is_match(&inner));
            let is_built = || path.join(".cubinet").exists() && inner.starts_with("build");
            if entry.file_type().is_dir() && (entry.file_name() == ".git" || is_built() || is_of_tool(path)) {
                entries.skip_current_dir();
            }
        }
        for (pattern, _) in idle {
            let warning = pattern.error(format!("`{}` matches nothing, so it excludes nothing", pattern.value));
            self.observer.warn(&warning.help("correct it; for a name in any folder, start it with `**/`"));
        }
    }

    /// The files below a folder that the project names.
    pub fn files_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        self.conclude(self.list(folder)?)
    }

    /// The files whose names `is_wanted` accepts, in `folder` itself or else in the project's.
    pub fn files_at_top(&self, folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
        let mut listing = self.list(&self.filter.root)?;
        let is_at_top = |file: &Path| match file.parent() {
            Some(above) if above == self.filter.root => folder == above || !folder.join(paths::name(file)).exists(),
            above => above == Some(folder),
        };
        let is_kept = |file: &Path| is_at_top(file) && is_wanted(&paths::name(file));
        listing.retain(is_kept);
        listing.stray_links.retain(|link| is_kept(link));
        listing.absent_submodules.clear();
        self.conclude(listing)
    }

    /// The files that `patterns` name from `folder`. A wildcard takes none that git ignores, and no backup.
    pub fn matching(&self, folder: &Path, patterns: &Texts) -> Result<Texts> {
        let (mut found, listing) = (find_sources(folder, patterns)?, self.list(&self.filter.root)?);
        found.retain(|name| {
            let file = paths::tidy(&folder.join(&name.value));
            let is_named = patterns.iter().any(|pattern| paths::tidy(&folder.join(&pattern.value)) == file);
            let is_left_out = listing.stray_links.contains(&file) || listing.untracked.contains(&file);
            is_named || !file.starts_with(&self.filter.root) || listing.files.contains(&file) || is_left_out
        });
        Ok(found)
    }

    /// The files of a source package: those of the project's folder, and `named`.
    pub fn sources(&self, named: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let is_own = |file: &PathBuf| file.starts_with(&self.filter.root) && !self.filter.excludes(file);
        let mut listing = self.list(&self.filter.root)?;
        listing.files.extend(named.into_iter().filter(is_own));
        self.conclude(listing)
    }

    /// The files of a `public-include` folder that its users need.
    pub fn headers(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let (mut listing, holds_project) = (self.list(folder)?, self.filter.root.starts_with(folder));
        listing.retain(|file| match file.extension() {
            // These are to be installed as the user has asked, but not the sources of a source package.
            _ if self.filter.included.contains(file) && !holds_project => may_be_header(file),
            _ if paths::name(file).starts_with('.') => false,
            Some(ending) if holds_project => HEADERS.iter().any(|known| ending.eq_ignore_ascii_case(known)),
            None if holds_project => includes::has_directives(file),
            _ => may_be_header(file),
        });
        let more = includes::reached(listing.files.iter().cloned(), &[folder.to_owned()], folder);
        listing.files.extend(more.into_iter().filter(|file| !self.filter.excludes(file)));
        self.conclude(listing)
    }

    /// The listing's files, after a warning of those that the user may be counting on.
    pub(super) fn conclude(&self, listing: Listing) -> Result<Vec<PathBuf>> {
        // The formats' listings overlap, and each file is worth one warning.
        static WARNED_OF: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        if let Some(submodule) = listing.absent_submodules.first() {
            let name = paths::relative(&self.filter.root, submodule);
            let cause = format!("the submodule {} is not checked out, so its files are missing", name.display());
            let error = Diagnostic::usage(cause)
                .help("run `git submodule update --init --recursive`, or list it in `exclude` under [package]");
            if !self.filter.takes_untracked {
                return Err(error);
            }
            self.observer.warn(&error);
        }
        let name_them = "list them in `include` or `exclude`";
        for (left_out, cause, help) in [
            (&listing.untracked, "git does not track them", "`git add` them, or list them in `include` or `exclude`"),
            (&listing.stray_links, "they are links to what is not part of the project", name_them),
            (&listing.ignored_imports, "git ignores them, though they are imported", name_them),
        ] {
            let missing = left_out.iter().filter(|path| !listing.files.iter().any(|file| file.starts_with(path)));
            let missing = missing.filter(|path| lock(&WARNED_OF).insert(path.to_path_buf()));
            let mut names: Vec<String> =
                missing.map(|path| paths::text(paths::relative(&self.filter.root, path))).collect();
            if names.len() > MOST_NAMED {
                let rest = names.split_off(MOST_NAMED);
                names.push(format!("and {} more", rest.len()));
            }
            if !names.is_empty() {
                let warning = Diagnostic::usage(format!("these are left out, as {cause}: {}", names.join(", ")));
                self.observer.warn(&warning.help(format!("{help} under [package]")));
            }
        }
        Ok(listing.files.into_iter().collect())
    }
}

/// False for the endings of sources, and of the files that usually stand beside them.
pub fn may_be_header(path: &Path) -> bool {
    !path.extension().is_some_and(|ending| NOT_HEADERS.iter().any(|other| ending == *other))
}

/// Where a link such as `libx.so.1` leads, if that is beside it and among `files`.
pub fn library_link<'f>(file: &Path, mut files: impl Iterator<Item = &'f Path>) -> Option<String> {
    let (name, target) = (paths::name(file), paths::text(std::fs::read_link(file).ok()?));
    let is_library = name.ends_with(".so") || name.contains(".so.");
    if is_library && !target.contains('/') && files.any(|other| other == file.with_file_name(&target)) {
        return Some(target);
    }
    None
}

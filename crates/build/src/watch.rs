//! Notices saves.
//!
//! It looks at the files' stamps again and again, as the kernel tells of no save from another machine on a shared disk.

use cubinet_base::{Digest, paths};
use cubinet_store::{Moment, Stamp};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[rustfmt::skip]
const ENDINGS: [&str; 26] = [
    "c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hh", "hpp", "hxx", "inc", "inl", "ipp", "tpp", "S", "s", "py", "pyx", "pxd",
    "cmake", "in", "mk", "toml", "build", "options", "lock",
];
const NAMES: [&str; 5] = ["CMakeLists.txt", "CMakePresets.json", "Makefile", "makefile", "GNUmakefile"];
const MARKS_OF_MADE_FOLDERS: [&str; 5] = ["CMakeCache.txt", "pyvenv.cfg", "conda-meta", "meson-private", ".cubinet"];

const LEAST_PAUSE: Duration = Duration::from_millis(100);

/// An editor may remove a file and write it anew, or save several.
const SETTLING: Duration = Duration::from_millis(50);

pub struct Save {
    pub path: PathBuf,
    /// Whether it makes a build that is under way stale. A build writes the lock file itself.
    pub is_edit: bool,
}

pub struct Watcher {
    /// Folders to search, and files that builds have read.
    watched: BTreeSet<PathBuf>,
    known: BTreeMap<PathBuf, (Stamp, Option<Digest>)>,
    /// The usual ones, and those of the files that sources include.
    endings: BTreeSet<String>,
    next_look: Instant,
}

fn sources_below(folder: &Path, endings: &BTreeSet<String>) -> Vec<PathBuf> {
    let outputs = ["build", "dist"].map(|name| folder.join(name));
    let is_searched = move |entry: &ignore::DirEntry| {
        let is_made = || MARKS_OF_MADE_FOLDERS.iter().any(|mark| entry.path().join(mark).exists());
        entry.file_type().is_none_or(|kind| !kind.is_dir())
            || !outputs.iter().any(|it| it == entry.path()) && !is_made()
    };
    let mut walk = ignore::WalkBuilder::new(folder);
    let entries = walk.require_git(false).parents(false).follow_links(true).filter_entry(is_searched).build();
    let is_source = |path: &PathBuf| {
        path.extension().is_some_and(|own| endings.contains(&paths::text(own)))
            || NAMES.contains(&paths::name(path).as_str())
    };
    entries.flatten().map(ignore::DirEntry::into_path).filter(is_source).collect()
}

fn included_endings(text: &str) -> impl Iterator<Item = String> {
    let names =
        text.lines().filter_map(|line| line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include"));
    names.filter_map(|name| Some(paths::text(Path::new(name.split(['"', '<', '>']).nth(1)?).extension()?)))
}

impl Watcher {
    pub fn new(folder: &Path) -> Self {
        let mut watcher = Self {
            watched: [folder.to_owned()].into(),
            known: BTreeMap::new(),
            endings: ENDINGS.map(str::to_owned).into(),
            next_look: Instant::now(),
        };
        // Each round may show more endings.
        let mut count = 0;
        while std::mem::replace(&mut count, watcher.endings.len()) != watcher.endings.len() {
            watcher.take(watcher.stamps());
        }
        watcher
    }

    /// Also watches these files and folders, of a build that began at `began`. A later save to one is reported next.
    pub fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>, began: Moment) {
        let (before, count) = (self.stamps(), self.watched.len());
        self.watched.extend(paths.into_iter().map(|path| paths::tidy(&path)));
        if self.watched.len() == count {
            return;
        }
        for (path, stamp) in self.stamps() {
            if !before.contains_key(&path) && stamp.is_before(began) {
                self.known.insert(path.clone(), (stamp, Digest::of_file(&path).ok()));
            }
        }
    }

    /// What has been saved since the last call. It takes at most a tenth of a core, however often it is called.
    pub fn saves(&mut self) -> Vec<Save> {
        if Instant::now() < self.next_look { Vec::new() } else { self.saves_now() }
    }

    pub fn saves_now(&mut self) -> Vec<Save> {
        let (started, stamps) = (Instant::now(), self.stamps());
        self.next_look = started + LEAST_PAUSE.max(started.elapsed() * 10);
        if stamps.iter().eq(self.known.iter().map(|(path, (stamp, _))| (path, stamp))) {
            return Vec::new();
        }
        std::thread::sleep(SETTLING);
        self.take(self.stamps())
    }

    fn stamps(&self) -> BTreeMap<PathBuf, Stamp> {
        let files =
            |path: &PathBuf| if path.is_dir() { sources_below(path, &self.endings) } else { vec![path.clone()] };
        let stamped = |path: PathBuf| Some((path.clone(), Stamp::of_file(&path)?));
        self.watched.iter().flat_map(files).filter(|path| path.is_file()).filter_map(stamped).collect()
    }

    /// Keeps `stamps`, and returns what differs from before.
    fn take(&mut self, stamps: BTreeMap<PathBuf, Stamp>) -> Vec<Save> {
        let (mut before, mut saves) = (std::mem::take(&mut self.known), Vec::new());
        for (path, stamp) in stamps {
            let content = match before.remove(&path) {
                Some((old, content)) if old == stamp => content,
                old => {
                    let content = Digest::of_file(&path).ok();
                    if path.extension().is_some_and(|own| self.endings.contains(&paths::text(own))) {
                        let text = std::fs::read(&path).unwrap_or_default();
                        self.endings.extend(included_endings(&String::from_utf8_lossy(&text)));
                    }
                    let is_edit = old.is_none_or(|(_, old)| old != content) && !paths::name(&path).ends_with(".lock");
                    saves.push(Save { path: path.clone(), is_edit });
                    content
                }
            };
            self.known.insert(path, (stamp, content));
        }
        saves.extend(before.into_keys().map(|path| Save { path, is_edit: true }));
        saves
    }
}

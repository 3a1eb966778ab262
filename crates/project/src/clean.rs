//! Removes what Cubinet has made, and nothing that the user has put or changed among it.

use crate::layout::{DIST, EDITABLE_FOLDER, PACKAGE_FOLDER};
use crate::made::OWN_FOLDER;
use crate::{Layout, Made, stored};
use cubinet_base::{Digest, Hasher, IoContext, OrLog, Result, TargetPlatform, paths, temporary, unique};
use cubinet_fetch::Home;
use cubinet_manifest::BaseProfile;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Cleaned {
    /// Files, and folders that are gone with all in them.
    pub removed: Vec<PathBuf>,
    /// The files that stay in those places.
    pub kept: Vec<PathBuf>,
}

/// This fails, rightly, if the folder holds files of the user's.
fn remove_if_empty(folder: &Path) {
    fs::remove_dir(folder).or_log("remove a folder");
}

/// The file whose presence says that Cubinet wrote this package. `dist/` holds nothing but packages, and `build/` may
/// be cleaned first, so it is in the home.
fn receipt(home: &Home, package: &Path) -> Option<PathBuf> {
    let digest = Hasher::new("package").field(paths::name(package)).field(Digest::of_file(package).ok()?).finish();
    Some(home.folder.join("marks/packages").join(digest.to_string()))
}

/// Lets `clean --dist` remove a package, for as long as it stays as it is.
pub fn note_package(home: &Home, project: &Path, package: &Path) {
    if package.parent() == Some(&project.join(DIST))
        && let Some(receipt) = receipt(home, package)
    {
        // Without it, the package is only kept.
        paths::write_if_changed(&receipt, b"").or_log("note a package");
    }
}

/// The names of the profiles that have been built in `top`, for any platform.
fn profiles_in(top: &Path) -> Vec<String> {
    let folders =
        TargetPlatform::NAMES.into_iter().chain([""]).flat_map(|platform| paths::entries(&top.join(platform)));
    let is_built = |folder: &PathBuf| {
        let own = |inner: &str| folder.join(inner).join(OWN_FOLDER);
        // Another build folder within this one has no lock of its own.
        BaseProfile::named(&paths::name(folder)).is_some()
            || own("").join("lock").exists()
            || own(PACKAGE_FOLDER).is_dir()
            || paths::entries(&folder.join(EDITABLE_FOLDER)).iter().any(|inner| inner.join(OWN_FOLDER).is_dir())
    };
    unique(folders.filter(is_built).map(paths::name))
}

impl Cleaned {
    /// The folders of all profiles or of one, each once no other command uses it. `top` is as in [`Layout::new`].
    pub fn builds(
        &mut self,
        root: &Path,
        top: Option<&Path>,
        only: Option<&str>,
        on_wait: &dyn Fn(&Path, &str),
    ) -> Result<()> {
        let top = Layout::new(root, top, "").top;
        let mut profiles = profiles_in(&top);
        if let Some(only) = only {
            // It may name one that the manifest no longer has, or one that has not been built.
            if !profiles.iter().any(|name| name == only) {
                crate::discovery::Project::in_folder(root).profile(only)?;
            }
            profiles.retain(|name| name == only);
        }
        for profile in profiles {
            for platform in TargetPlatform::ALL {
                self.profile(&Layout::new(root, Some(&top), &profile).on(platform), on_wait)?;
            }
        }
        if only.is_none() && top.join(OWN_FOLDER).is_dir() {
            self.removed.extend(Made::open(&top)?.remove(|_, _| true)?);
            paths::remove(&top.join(OWN_FOLDER)).cannot("remove", &top.join(OWN_FOLDER))?;
            self.removed.push(top.join(OWN_FOLDER));
        }
        for name in TargetPlatform::NAMES.into_iter().chain([""]) {
            remove_if_empty(&top.join(name));
        }
        Ok(())
    }

    fn profile(&mut self, layout: &Layout, on_wait: &dyn Fn(&Path, &str)) -> Result<()> {
        let editables = layout.output.join(EDITABLE_FOLDER);
        let mut inner = if editables.is_symlink() { Vec::new() } else { paths::entries(&editables) };
        inner.push(layout.output.join(PACKAGE_FOLDER));
        let inner = inner.into_iter().filter(|output| !output.is_symlink());
        let mut layouts: Vec<Layout> = inner.map(|output| Layout { output, ..layout.clone() }).collect();
        layouts.push(layout.clone());
        layouts.retain(|layout| layout.output.join(OWN_FOLDER).is_dir());
        let mut removed = Vec::new();
        // One lock at a time, as a test may start a `package` and the other way round.
        for layout in &layouts {
            let (folder, own) = (&layout.output, layout.output.join(OWN_FOLDER));
            let _lock = layout.lock(Digest::of("clean"), &|holder| on_wait(folder, holder))?;
            removed.extend(Made::open(folder)?.remove(|_, _| true)?);
            let below = walkdir::WalkDir::new(folder).min_depth(1).contents_first(true).into_iter().flatten();
            for entry in below.filter(|entry| entry.file_type().is_dir() && entry.path() != own) {
                temporary::sweep(entry.path());
                remove_if_empty(entry.path());
            }
            // Renamed first, as a waiting build makes the folder anew once the lock file is gone.
            let aside = temporary::folder_in(folder);
            if !aside.is_ok_and(|aside| fs::rename(&own, aside.path().join("own")).is_ok()) {
                paths::remove(&own).cannot("remove", &own)?;
            }
            remove_if_empty(folder);
        }
        if !layouts.is_empty() {
            remove_if_empty(&editables);
            self.conclude(&layout.output, removed);
        }
        Ok(())
    }

    /// Removes `folder` if it is empty, and else notes what went and what stays.
    fn conclude(&mut self, folder: &Path, mut removed: Vec<PathBuf>) {
        if fs::remove_dir(folder).is_ok() || !folder.exists() {
            return self.removed.push(folder.to_owned());
        }
        removed.sort();
        self.removed.extend(removed);
        let below = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().flatten();
        self.kept.extend(below.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path));
    }

    /// The packages in `dist/`.
    pub fn packages(&mut self, home: &Home, root: &Path) -> Result<()> {
        let folder = root.join(DIST);
        temporary::sweep(&folder);
        for path in paths::entries(&folder) {
            let is_file = fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_file());
            if is_file && receipt(home, &path).is_some_and(|receipt| receipt.exists()) {
                fs::remove_file(&path).cannot("remove", &path)?;
                self.removed.push(path);
            } else {
                self.kept.push(path);
            }
        }
        remove_if_empty(&folder);
        Ok(())
    }

    /// The generated files that came with a source package, so that their tools run again.
    pub fn generated(&mut self, root: &Path) -> Result<()> {
        let folder = root.join(stored::FOLDER);
        if folder.is_symlink() {
            self.kept.push(folder);
        } else if folder.is_dir() {
            let files: Vec<PathBuf> =
                paths::entries(&folder).iter().flat_map(|file| stored::untouched_files(file)).collect();
            for file in &files {
                fs::remove_file(file).cannot("remove", file)?;
                let _ = file.ancestors().skip(1).take_while(|above| *above != folder).try_for_each(fs::remove_dir);
            }
            self.conclude(&folder, files);
        }
        Ok(())
    }
}

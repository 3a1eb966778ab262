//! The files of an installation. Writing them repairs whatever differs: content, mode, target or type.

use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, Digest, IoContext, Result, paths, temporary, unique};
use cubinet_manifest::Component;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Copy(Utf8PathBuf),
    /// A library of someone else's.
    Bundle(Utf8PathBuf),
    Link(String),
    Text(String),
}

impl Content {
    /// The project's own file, which may have to be built.
    pub fn copied(&self) -> Option<&Utf8PathBuf> {
        if let Self::Copy(file) = self { Some(file) } else { None }
    }
}

#[derive(Default)]
pub struct Installation {
    /// By their path below the prefix. It is text, as packages list their files in the order of text.
    files: BTreeMap<String, (Component, Content)>,
    /// Whether users of its libraries need the toolkit's headers.
    pub headers_need_cuda: bool,
    /// The toolkit's libraries that they may link with.
    pub cuda_libraries: Vec<&'static str>,
}

impl Installation {
    pub(super) fn add(&mut self, path: impl Into<String>, component: Component, content: Content) -> Result<()> {
        let path = path.into();
        match self.files.insert(path.clone(), (component, content.clone())) {
            Some((_, other)) if other != content => {
                Err(Diagnostic::usage(format!("two different files would be installed as {path}"))
                    .help("rename one, or set `install = false` for its target"))
            }
            _ => Ok(()),
        }
    }

    /// Adds the files of another member of the workspace.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        other.into_entries().try_for_each(|(place, component, content)| self.add(place, component, content))
    }

    pub(super) fn has(&self, place: &str) -> bool {
        self.files.contains_key(place)
    }

    pub fn keep_only(&mut self, components: &[Component]) {
        self.files.retain(|_, (component, _)| components.contains(component));
    }

    /// The files that must be built first.
    pub fn goals(&self) -> Vec<Utf8PathBuf> {
        self.files.values().filter_map(|(_, content)| content.copied()).cloned().collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (String, Component, Content)> {
        self.files.into_iter().map(|(place, (component, content))| (place, component, content))
    }

    pub fn write(&self, prefix: &Path) -> Result<()> {
        for folder in unique(self.files.keys().filter_map(|place| Path::new(place).parent())) {
            create_folder(prefix, folder)?;
            temporary::sweep(&prefix.join(folder));
        }
        for (place, (_, content)) in &self.files {
            let path = prefix.join(place);
            remove_empty_folder(&path)?;
            match content {
                Content::Copy(file) | Content::Bundle(file) => {
                    let source = Path::new(file);
                    let is_executable = paths::is_executable(&source.metadata().cannot("read", source)?);
                    let digest = Digest::of_file(source).cannot("read", source)?;
                    put(&path, digest, is_executable, File::open(source).cannot("read", source)?)
                }
                Content::Text(text) => put(&path, Digest::of(text), false, text.as_bytes()),
                Content::Link(target) => paths::link(target.as_ref(), &path),
            }
            .cannot("write", &path)?;
        }
        Ok(())
    }
}

/// A link to a folder serves as one. A link to nothing gives way.
fn create_folder(prefix: &Path, folder: &Path) -> Result<()> {
    let mut path = prefix.to_owned();
    for part in folder {
        path.push(part);
        if path.is_symlink() && !path.exists() {
            fs::remove_file(&path).cannot("remove", &path)?;
        } else if path.is_file() {
            let cause = format!("{} is a file, where a folder is to be installed", path.display());
            return Err(Diagnostic::failure(cause).help("move it away, or choose another prefix"));
        }
    }
    fs::create_dir_all(&path).cannot("create", &path)
}

/// A folder with anything in it is the user's.
fn remove_empty_folder(path: &Path) -> Result<()> {
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Ok(());
    }
    fs::remove_dir(path).map_err(|error| {
        Diagnostic::failure(format!("cannot install {} in the place of a folder: {error}", path.display()))
            .help("move the folder away, or choose another prefix")
    })
}

/// A file that is right already keeps its time, so that its users do not rebuild.
fn put(path: &Path, digest: Digest, is_executable: bool, mut content: impl io::Read) -> io::Result<()> {
    let mode = if is_executable { 0o755 } else { 0o644 };
    let is_right_kind = path.symlink_metadata().is_ok_and(|old| old.is_file() && old.mode() & 0o7777 == mode);
    if is_right_kind && Digest::of_file(path).is_ok_and(|old| old == digest) {
        return Ok(());
    }
    paths::replace_with(path, is_executable, |new, _| {
        // A prefix is for all users, whatever the umask of the one who installs.
        new.set_permissions(fs::Permissions::from_mode(mode))?;
        io::copy(&mut content, new).map(drop)
    })
}

/// Extensions come with `runtime`.
pub fn components(names: &[String]) -> Result<Vec<Component>> {
    let mut components = Vec::new();
    for name in names {
        let unknown = Diagnostic::usage(format!("there is no component `{name}`"));
        match name.as_str() {
            "runtime" => components.extend([Component::Runtime, Component::Python]),
            "dev" => components.push(Component::Dev),
            _ => return Err(unknown.suggest(name, ["runtime", "dev"])),
        }
    }
    Ok(components)
}

/// `prefix`, with DESTDIR before it.
pub fn destination(prefix: &Path) -> PathBuf {
    match std::env::var_os("DESTDIR") {
        Some(staging) if !staging.is_empty() => Path::new(&staging).join(prefix.strip_prefix("/").unwrap_or(prefix)),
        _ => prefix.to_owned(),
    }
}

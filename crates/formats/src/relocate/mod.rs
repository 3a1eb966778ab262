//! Makes binaries fit for another machine: each library that one needs is in the package and reached by a relative run
//! path, or is known to come from outside.

mod loadable;
mod other_sites;
mod own_names;
mod patch;
mod unresolved;

use crate::libraries::{self, Nvidia, stem};
use crate::{Content, Entry, Files, Link, Loading, Origin, deb_depends, symbols};
use cubinet_base::{Diagnostic, Digest, IoContext, Result, Version, paths};
use cubinet_inspect::{Host, Role};
use patch::Edits;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Wheel,
    Deb,
    Tarball,
}

/// A library that the package needs and does not hold.
#[derive(Clone, Debug)]
pub struct Outside {
    pub soname: String,
    /// The copy that the build used.
    pub file: Option<PathBuf>,
}

/// A program or shared library in the package.
#[derive(Clone, Debug)]
pub struct Binary {
    pub place: String,
    /// As it was before it was relocated.
    pub host: Host,
    pub loading: Loading,
    /// The places of the libraries that it needs in the package.
    pub inside: Vec<String>,
    pub outside: Vec<Outside>,
    /// The file of its debug symbols, and that file's place below a debugger's folder.
    pub debug: Option<(PathBuf, String)>,
}

pub struct Relocator<'a> {
    pub destination: Destination,
    /// The folder of the package that other people's libraries are copied to.
    pub bundle_folder: String,
    pub bundles_cuda: bool,
    /// Whether a wheel too takes NVIDIA's libraries from the system.
    pub system_has_cuda: bool,
    /// The starts of sonames that the user's system supplies.
    pub external: &'a [String],
    pub cuda: Option<&'a Version>,
    pub strips: bool,
    pub splits_debug: bool,
    /// The one for the binaries' CPU.
    pub objcopy: &'a Path,
    /// The compiler that linked them, and the flags that it always takes.
    pub linker: &'a [String],
    /// The project's libraries that the manifest names for a wheel, as Python code may open them.
    pub named_libraries: &'a [String],
    /// Called only if a file must be changed.
    pub patchelf: &'a dyn Fn() -> Result<PathBuf>,
    /// Finds a library where the linker would.
    pub find: &'a dyn Fn(&str) -> Option<PathBuf>,
    /// An empty folder for the changed copies.
    pub scratch: &'a Path,
}

enum Supply {
    System,
    /// Another wheel has it, in one of these folders.
    Wheel(Vec<String>),
    Bundle,
}

/// A binary that waits its turn.
struct Pending {
    place: String,
    /// The link of the binary that led to it.
    link: Link,
}

/// Whether it is a program or a shared library. Cubins and objects are ELF files too.
fn is_binary(path: &Path) -> bool {
    let mut start = [0; 20];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(start, [0x7f, b'E', b'L', b'F', 2, 1, .., 2 | 3, 0, machine, 0] if u16::from(machine) != object::elf::EM_CUDA.0)
}

fn folder_of(place: &str) -> &str {
    place.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The CPU that all of them are for.
pub fn cpu_of(binaries: &[Binary]) -> Result<Option<&str>> {
    let Some(first) = binaries.first() else { return Ok(None) };
    let Some(other) = binaries.iter().find(|other| other.host.cpu != first.host.cpu) else {
        return Ok(Some(&first.host.cpu));
    };
    let message = format!("{} is for {}, and {} for {}", first.place, first.host.cpu, other.place, other.host.cpu);
    Err(Diagnostic::usage(message).help("a package is for one CPU; leave the other's file out"))
}

impl Relocator<'_> {
    /// Replaces each binary among `files` with a changed copy, and adds the libraries to bundle.
    pub fn relocate(&self, files: &mut Files) -> Result<Vec<Binary>> {
        let is_wheel = self.destination == Destination::Wheel;
        let renamed = if is_wheel { self.rename_own(files)? } else { Vec::new() };
        let (mut queue, mut places, mut own_files) = (VecDeque::new(), HashMap::new(), Vec::new());
        for (place, entry) in files.iter() {
            let Some(path) = entry.path().filter(|path| is_binary(path)) else { continue };
            let soname = Host::read(path)?.soname;
            if libraries::is_driver(soname.as_ref().unwrap_or(&paths::name(place))) {
                return Err(Diagnostic::usage(format!("{} is a library of the driver", path.display()))
                    .help("leave it out; only the copy on the user's machine matches its kernel module"));
            }
            places.extend(soname.into_iter().chain([paths::name(place)]).map(|name| (name, place.clone())));
            let link = if let Origin::Built(link) = &entry.origin { link.clone() } else { Link::default() };
            queue.push_back(Pending { place: place.clone(), link });
            own_files.push(path.to_owned());
        }
        places.extend(renamed.iter().map(|library| (library.soname.clone(), library.place.clone())));
        let together = if is_wheel { self.loaded_together(files, &renamed)? } else { Vec::new() };
        let (mut binaries, mut copies) = (Vec::new(), Vec::new());
        while let Some(Pending { place, link }) = queue.pop_front() {
            let Some((entry, path)) =
                files.get(&place).and_then(|entry| Some((entry.clone(), entry.path()?.to_owned())))
            else {
                continue;
            };
            let (host, loading) = (Host::read(&path)?, Loading::read(&path)?);
            let mut binary = Binary { place, host, loading, inside: Vec::new(), outside: Vec::new(), debug: None };
            let mut edits = Edits {
                has_new_name: renamed.iter().any(|library| library.place == binary.place),
                clears_executable_stack: self.check_loadable(&binary, &path, &entry.origin)?,
                ..Edits::default()
            };
            for needed in self.wanted_by(&path, &binary.host, &entry.origin)? {
                let soname = paths::name(&needed);
                if !places.contains_key(&soname) {
                    let file = self.locate(&needed, &path, &binary.host, &link);
                    match self.supply(&soname, file.as_deref(), &binary.place)? {
                        Supply::Bundle => {
                            let file = file.ok_or_else(|| missing_library(&binary.place, &soname))?;
                            let place = self.bundle(&soname, &file, files)?;
                            places.insert(soname.clone(), place.clone());
                            queue.push_back(Pending { place, link: link.clone() });
                        }
                        supply => {
                            edits.folders.extend(if let Supply::Wheel(folders) = supply {
                                folders
                            } else {
                                Vec::new()
                            });
                            edits.renamed.extend((needed != soname).then(|| (needed, soname.clone())));
                            binary.outside.push(Outside { soname, file });
                            continue;
                        }
                    }
                }
                let (place, folder) = (&places[&soname], folder_of(&places[&soname]));
                let name = if files.get(&format!("{folder}/{soname}")).is_some() { soname } else { paths::name(place) };
                edits.renamed.extend((name != needed).then_some((needed, name)));
                edits.folders.push(folder.to_owned());
                binary.inside.push(place.clone());
            }
            let in_package = |soname: &str| Some(files.get(places.get(soname)?)?.path()?.into());
            if matches!(entry.origin, Origin::Built(_)) && !link.allows_undefined {
                self.check_symbols(&binary, &path, &link, in_package)?;
                // The loader makes a unique symbol one for all wheels, so it stays only where nothing else would join its copies.
                if is_wheel {
                    edits.weakened = symbols::unique(&path)?;
                    self.remove_supplied(&mut edits.weakened, &path, &link, &together, in_package)?;
                    for other in own_files.iter().filter(|other| **other != path && !together.contains(other)) {
                        symbols::remove_defined(other, &mut edits.weakened)?;
                    }
                }
            }
            let copy = self.rewrite(&mut binary, &entry, &path, edits, binaries.len())?;
            let is_executable = binary.host.role == Role::Program || self.destination != Destination::Deb;
            copies.push((binary.place.clone(), Entry { content: Content::File(copy), is_executable, ..entry }));
            binaries.push(binary);
        }
        files.0.extend(copies);
        if is_wheel {
            binaries.extend(self.add_forwarders(&renamed, files)?);
            self.add_library_finder(&binaries, files)?;
        }
        cpu_of(&binaries)?;
        Ok(binaries)
    }

    /// The libraries that it needs, and those of NVIDIA's that it opens by name.
    fn wanted_by(&self, path: &Path, host: &Host, origin: &Origin) -> Result<Vec<String>> {
        let mut wanted = host.needed.clone();
        let is_nvidia = |library: &&PathBuf| Nvidia::of(&paths::name(library)).is_some();
        let is_needed = |library: &&PathBuf| host.needed.iter().any(|name| stem(name) == stem(&paths::name(library)));
        let candidates: Vec<PathBuf> = match origin {
            Origin::Built(link) => {
                link.libraries.iter().filter(is_nvidia).filter(|library| !is_needed(library)).cloned().collect()
            }
            // NVRTC opens its built-in functions, and cuDNN its engines, which lie beside them.
            Origin::Bundled => {
                let Some(family) = host.soname.as_deref().and_then(Nvidia::of) else { return Ok(wanted) };
                let beside = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
                let is_kin = |file: &PathBuf| Nvidia::of(&paths::name(file)) == Some(family) && is_binary(file);
                beside.map(|entry| entry.path()).filter(is_kin).collect()
            }
            Origin::Project => Vec::new(),
        };
        if candidates.is_empty() {
            return Ok(wanted);
        }
        let (bytes, mut opened) = (std::fs::read(path).cannot("read", path)?, BTreeSet::new());
        for library in candidates {
            let soname = Host::read(&library)?.soname.filter(|name| Some(name) != host.soname.as_ref());
            opened.extend(
                soname.filter(|name| memchr::memmem::find(&bytes, format!("{}.so", stem(name)).as_bytes()).is_some()),
            );
        }
        wanted.extend(opened.into_iter().filter(|name| !host.needed.contains(name)));
        Ok(wanted)
    }

    /// The file that the build machine has for a library that the binary at `user` needs.
    fn locate(&self, needed: &str, user: &Path, host: &Host, link: &Link) -> Option<PathBuf> {
        let origin = paths::text(user.parent()?);
        let own = host.run_paths.iter().map(|folder| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin));
        let linked = link.libraries.iter().filter_map(|library| library.parent()).map(Path::to_owned);
        let mut candidates =
            linked.chain(own.map(PathBuf::from)).chain(link.folders.clone()).map(|dir| dir.join(needed));
        // A stub has no file by its soname.
        let by_stem = || link.libraries.iter().find(|library| paths::name(library) == format!("{}.so", stem(needed)));
        candidates
            .find(|file| is_binary(file))
            .or_else(|| by_stem().filter(|_| libraries::is_driver(needed)).cloned())
            .or_else(|| (self.find)(needed))
    }

    fn is_external(&self, soname: &str) -> bool {
        self.external.iter().any(|start| soname.starts_with(start.trim_end_matches('*')))
    }

    fn supply(&self, soname: &str, file: Option<&Path>, user: &str) -> Result<Supply> {
        let is_systems = libraries::is_driver(soname) || libraries::is_base(soname) || libraries::is_sanitizer(soname);
        if is_systems || self.is_external(soname) {
            return Ok(Supply::System);
        }
        if let Some((family, cuda)) = Nvidia::of(soname).zip(self.cuda) {
            if let Some(major) = family.cuda_major(soname).filter(|major| *major != cuda.major()) {
                let message = format!("{user} needs {soname} of CUDA {major}, in a package for CUDA {}", cuda.major());
                return Err(Diagnostic::usage(message).help("build all of the package with one major version"));
            }
            return Ok(match self.destination {
                _ if self.bundles_cuda => Supply::Bundle,
                Destination::Wheel if !self.system_has_cuda => Supply::Wheel(family.folders(cuda)),
                _ => Supply::System,
            });
        }
        Ok(match self.destination {
            Destination::Wheel if libraries::is_of_torch(soname) => Supply::Wheel(vec!["torch/lib".to_owned()]),
            Destination::Wheel if soname.starts_with("libpython") => {
                return Err(Diagnostic::usage(format!("{user} needs {soname}, which a wheel cannot count on"))
                    .help("do not link Python's library; the interpreter supplies its symbols"));
            }
            _ if libraries::is_of_torch(soname) => Supply::System,
            Destination::Deb if file.is_some_and(|file| deb_depends::of_system(soname, file).is_some()) => {
                Supply::System
            }
            Destination::Wheel | Destination::Tarball if libraries::is_on_manylinux(soname) => Supply::System,
            _ => Supply::Bundle,
        })
    }

    /// Adds the library to `files`, and returns its place.
    fn bundle(&self, soname: &str, file: &Path, files: &mut Files) -> Result<String> {
        // The loader takes a library once for its name, so another wheel's copy must not share it. NVIDIA's libraries
        // open each other by name.
        let name = if self.destination != Destination::Wheel || Nvidia::of(soname).is_some() {
            soname.to_owned()
        } else if Host::read(file)?.needed.iter().all(|needed| libraries::is_on_manylinux(needed)) {
            // Equal copies are then one, as the OpenMP runtimes insist.
            own_names::with_digest(soname, Digest::of_file(file).cannot("read", file)?)
        } else {
            own_names::with_digest(soname, self.digest_in_wheel(file)?)
        };
        let place = format!("{}/{name}", self.bundle_folder);
        files.add(&place, Entry { origin: Origin::Bundled, ..Entry::file(file)? }).map(|()| place)
    }
}

fn missing_library(user: &str, soname: &str) -> Diagnostic {
    Diagnostic::failure(format!("{user} needs {soname}, which is nowhere to be found")).help(format!(
        "add its package to `uses`; or, if users' systems have it, set `external = [\"{soname}\"]` under [package]"
    ))
}

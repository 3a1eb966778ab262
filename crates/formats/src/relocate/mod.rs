//! Makes binaries fit for another machine: each library that one needs is in the package and reached by a relative run
//! path, or is known to come from outside.

mod loadable;
mod other_sites;
mod own_names;
mod patch;
mod relocation;
mod resolve;

pub use relocation::Relocation;

use crate::binary::{Binary, Destination, Outside, cpu_of, folder_of, is_binary};
use crate::libraries::{self, Nvidia, stem};
use crate::{Content, Entry, Files, Link, Origin, deb_depends, symbols};
use cubinet_base::{Diagnostic, Digest, IoContext, Result, paths};
use cubinet_inspect::{Host, Role};
use patch::Edits;
use resolve::Resolver;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};

enum Supply {
    System,
    /// Another package of the environment has it, in one of these folders.
    Environment(Vec<String>),
    Bundle,
}

/// Replaces each binary among `files` with a changed copy, and adds the libraries to bundle.
pub fn relocate(relocation: &Relocation, files: &mut Files) -> Result<Vec<Binary>> {
    let is_wheel = relocation.destination == Destination::Wheel;
    let renamed = if is_wheel { own_names::rename(relocation, files)? } else { Vec::new() };
    // Each binary waits in the queue with its own link, or that of the binary which led to it.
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
        queue.push_back((place.clone(), link));
        own_files.push(path.to_owned());
    }
    places.extend(renamed.iter().map(|library| (library.soname.clone(), library.place.clone())));
    let together = if is_wheel { own_names::loaded_together(files, &renamed)? } else { Vec::new() };
    let (mut binaries, mut copies) = (Vec::new(), Vec::new());
    while let Some((place, link)) = queue.pop_front() {
        let Some(entry) = files.get(&place).cloned() else { continue };
        let Some(path) = entry.path().map(Path::to_owned) else { continue };
        let mut binary = Binary::read(place, &path)?;
        let clears_executable_stack = loadable::check(relocation, &binary, &path, &entry.origin)?;
        let has_new_name = renamed.iter().any(|library| library.place == binary.place);
        let mut edits = Edits { has_new_name, clears_executable_stack, ..Edits::default() };
        let resolver = Resolver { link: &link, find: relocation.find };
        for needed in wanted_by(&path, &binary.host, &entry.origin)? {
            let soname = paths::name(&needed);
            if !places.contains_key(&soname) {
                let file = resolver.locate(&needed, &path, &binary.host);
                let supply = supply(relocation, &soname, file.as_deref(), &binary.place)?;
                if let Supply::Environment(folders) = &supply {
                    edits.folders.extend_from_slice(folders);
                }
                if !matches!(supply, Supply::Bundle) {
                    if needed != soname {
                        edits.renamed.push((needed, soname.clone()));
                    }
                    binary.outside.push(Outside { soname, file });
                    continue;
                }
                let file = file.ok_or_else(|| missing_library(&binary.place, &soname))?;
                let place = bundle(relocation, &soname, &file, files)?;
                places.insert(soname.clone(), place.clone());
                queue.push_back((place, link.clone()));
            }
            let (place, folder) = (&places[&soname], folder_of(&places[&soname]));
            let name = if files.get(&format!("{folder}/{soname}")).is_some() { soname } else { paths::name(place) };
            if name != needed {
                edits.renamed.push((needed, name));
            }
            edits.folders.push(folder.to_owned());
            binary.inside.push(place.clone());
        }
        let in_package = |soname: &str| Some(files.get(places.get(soname)?)?.path()?.into());
        if matches!(entry.origin, Origin::Built(_)) && !link.allows_undefined {
            resolver.check_symbols(&binary, &path, in_package)?;
            // The loader makes a unique symbol one for all wheels, so it stays only where nothing else would join its copies.
            if is_wheel {
                edits.weakened = symbols::unique(&path)?;
                resolver.remove_supplied(&mut edits.weakened, &path, &together, in_package)?;
                for other in own_files.iter().filter(|other| **other != path && !together.contains(other)) {
                    symbols::remove_defined(other, &mut edits.weakened)?;
                }
            }
        }

        let copy = patch::rewrite(relocation, &mut binary, &entry.origin, &path, edits, binaries.len())?;
        let is_executable = binary.host.role == Role::Program || relocation.destination != Destination::Deb;
        copies.push((binary.place.clone(), Entry { content: Content::File(copy), is_executable, ..entry }));
        binaries.push(binary);
    }
    files.0.extend(copies);
    if is_wheel {
        binaries.extend(own_names::add_forwarders(relocation, &renamed, files)?);
        if !relocation.system_has_cuda {
            other_sites::add_library_finder(relocation, &binaries, files)?;
        }
    }
    cpu_of(&binaries)?;
    Ok(binaries)
}

fn supply(relocation: &Relocation, soname: &str, file: Option<&Path>, user: &str) -> Result<Supply> {
    let in_conda = |folders: &[&str]| Supply::Environment(folders.iter().map(ToString::to_string).collect());
    if relocation.destination == Destination::Conda && ["libstdc++", "libgcc_s"].contains(&stem(soname)) {
        return Ok(in_conda(&["lib"]));
    }
    let is_systems = libraries::is_driver(soname) || libraries::is_base(soname) || libraries::is_sanitizer(soname);
    if is_systems || libraries::is_external(soname, relocation.external) {
        return Ok(Supply::System);
    }
    if let Some((family, cuda)) = Nvidia::of(soname).zip(relocation.cuda) {
        if let Some(major) = family.cuda_major(soname).filter(|major| *major != cuda.major()) {
            let message = format!("{user} needs {soname} of CUDA {major}, in a package for CUDA {}", cuda.major());
            return Err(Diagnostic::usage(message).help("build all of the package with one major version"));
        }
        return Ok(match relocation.destination {
            _ if relocation.bundles_cuda => Supply::Bundle,
            Destination::Wheel if !relocation.system_has_cuda => Supply::Environment(family.folders(cuda)),
            Destination::Conda if !relocation.system_has_cuda => in_conda(&["lib"]),
            _ => Supply::System,
        });
    }
    if let Some(folder) = libraries::framework_folder(soname) {
        return Ok(match relocation.destination {
            Destination::Wheel => Supply::Environment(vec![folder.to_owned()]),
            Destination::Conda => in_conda(&[&format!("{}/{folder}", crate::conda::SITE_PACKAGES), "lib"]),
            Destination::Deb | Destination::Tarball => Supply::System,
        });
    }
    Ok(match relocation.destination {
        Destination::Conda if soname.starts_with("libpython") => in_conda(&["lib"]),
        Destination::Wheel if soname.starts_with("libpython") => {
            return Err(Diagnostic::usage(format!("{user} needs {soname}, which a wheel cannot count on"))
                .help("do not link Python's library; the interpreter supplies its symbols"));
        }
        Destination::Deb if file.is_some_and(|file| deb_depends::of_system(soname, file).is_some()) => Supply::System,
        Destination::Wheel | Destination::Tarball if libraries::is_on_manylinux(soname) => Supply::System,
        _ => Supply::Bundle,
    })
}

/// Adds the library to `files`, and returns its place.
fn bundle(relocation: &Relocation, soname: &str, file: &Path, files: &mut Files) -> Result<String> {
    // The loader takes a library once for its name, so another wheel's copy must not share it. NVIDIA's libraries
    // open each other by name.
    let name = if relocation.destination != Destination::Wheel || Nvidia::of(soname).is_some() {
        soname.to_owned()
    } else if Host::read(file)?.needed.iter().all(|needed| libraries::is_on_manylinux(needed)) {
        // Equal copies are then one, as the OpenMP runtimes insist.
        own_names::with_digest(soname, Digest::of_file(file).cannot("read", file)?)
    } else {
        own_names::with_digest(soname, own_names::digest_in_wheel(file, &relocation.bundle_folder)?)
    };
    let place = format!("{}/{name}", relocation.bundle_folder);
    files.add(&place, Entry { origin: Origin::Bundled, ..Entry::file(file)? }).map(|()| place)
}

/// The libraries that it needs, and those of NVIDIA's that it opens by name.
fn wanted_by(path: &Path, host: &Host, origin: &Origin) -> Result<Vec<String>> {
    let mut wanted = host.needed.clone();
    let is_needed = |name: &str| host.needed.iter().any(|needed| stem(needed) == stem(name));
    let may_be_opened = |file: &&PathBuf| Nvidia::of(&paths::name(file)).is_some() && !is_needed(&paths::name(file));
    let candidates: Vec<PathBuf> = match origin {
        Origin::Built(link) => link.libraries.iter().filter(may_be_opened).cloned().collect(),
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
    let is_mentioned = |name: &String| memchr::memmem::find(&bytes, format!("{}.so", stem(name)).as_bytes()).is_some();
    for library in candidates {
        opened.extend(Host::read(&library)?.soname.filter(is_mentioned));
    }
    wanted.extend(opened.into_iter().filter(|name| !host.needed.contains(name) && Some(name) != host.soname.as_ref()));
    Ok(wanted)
}

fn missing_library(user: &str, soname: &str) -> Diagnostic {
    Diagnostic::failure(format!("{user} needs {soname}, which is nowhere to be found")).help(format!(
        "add its package to `uses`; or, if users' systems have it, set `external = [\"{soname}\"]` under [package]"
    ))
}

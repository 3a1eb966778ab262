//! Tarballs of what `install` would write.

use super::sizes::code_of;
use super::staging::{Target, Variant, debug_files};
use crate::{Format, Listed, Packed};
use cubinet_base::{Diagnostic, Result, paths};
use cubinet_formats::{Compression, Destination, Entry, Files, write_tarball};
use cubinet_manifest::{Component, Tar};
use std::collections::HashMap;
use std::path::Path;

fn top_folder(variant: &Variant, settings: &Tar) -> Result<String> {
    let about = &variant.packager.about;
    let top = match &settings.name {
        Some(name) if name.value.is_empty() || name.value.starts_with('.') || name.value.contains(['/', '{', '\n']) => {
            return Err(name
                .error(format!("{:?} cannot name a tarball", name.value))
                .help("give a file's name, less its ending"));
        }
        Some(name) => name.value.clone(),
        None => {
            let cuda = variant.cuda().map(|cuda| format!("-cuda{}", cuda.major())).unwrap_or_default();
            format!("{}-{}-{}{cuda}", about.project.name, about.version, variant.facts().platform)
        }
    };
    Ok(top)
}

pub fn list(variant: &Variant) -> Result<Vec<Listed>> {
    let settings = variant.packager.manifest.tar(variant.facts())?;
    let (top, installed) = (top_folder(variant, &settings)?, variant.installed(&settings.components)?);
    let mut all = Vec::new();
    for group in settings.components.chunks(if settings.split { 1 } else { settings.components.len().max(1) }) {
        let own = installed.iter().filter(|(_, component, _)| group.contains(component));
        let mut files: Vec<String> = own.map(|(place, ..)| place.clone()).collect();
        if !files.is_empty() {
            files.extend(variant.packager.about.licenses.iter().map(|(place, _)| place.clone()));
            let name = if settings.split { format!("{top}-{}", group[0].name()) } else { top.clone() };
            all.push(Listed { format: Format::Tar, name, files });
        }
    }
    Ok(all)
}

pub fn pack(variant: &Variant, wheels: &[Packed], scratch: &Path) -> Result<Vec<Packed>> {
    let (packager, about) = (variant.packager, &variant.packager.about);
    let settings = packager.manifest.tar(variant.facts())?;
    let (mut files, mut parts) = (Files::default(), HashMap::new());
    for (place, component, content) in variant.installed(&settings.components)? {
        files.add(&place, variant.entry(&content)?)?;
        parts.insert(place, component.name());
    }
    let (bundle_folder, bundles_cuda) = (variant.plan.bundle_folder(), settings.bundle_cuda);
    let binaries = variant.relocate(
        &mut files,
        Target { destination: Destination::Tarball, bundle_folder, bundles_cuda },
        scratch,
    )?;
    let mut names: Vec<&str> = settings.components.iter().map(|component| component.name()).collect();
    if let Some(folder) = &settings.wheels {
        names.push("wheels");
        for wheel in wheels.iter().filter(|packed| packed.format == Format::Wheel) {
            let place = paths::text(paths::tidy(&Path::new(&folder.value).join(paths::name(&wheel.path))));
            files.add(&place, Entry::file(&wheel.path)?).map_err(|error| error.at(&folder.place))?;
            parts.insert(place, "wheels");
        }
    }
    let top = top_folder(variant, &settings)?;
    let compression = if settings.is_xz { Compression::Xz } else { Compression::Gzip };
    let write = |name: String, files: Files| {
        let (path, code) = (scratch.join(format!("{name}.{}", compression.ending())), code_of(&files, &binaries));
        write_tarball(&files.within(&top)?, compression, packager.time, &path)?;
        Packed::of(Format::Tar, path, code)
    };
    let (mut packed, part_of) =
        (Vec::new(), |place: &str| parts.get(place).copied().unwrap_or(Component::Runtime.name()));
    for group in names.chunks(if settings.split { 1 } else { names.len().max(1) }) {
        let mut own = files.part(|place| group.contains(&part_of(place)));
        if !own.is_empty() {
            about.licenses.iter().try_for_each(|(place, entry)| own.add(place, entry.clone()))?;
            let name = if settings.split { format!("{top}-{}", group[0]) } else { top.clone() };
            packed.push(write(name, own)?.within(packager, settings.size_limit.as_ref())?);
        }
    }
    if packed.is_empty() {
        return Err(Diagnostic::usage("the tarball would be empty")
            .help("check `components` under [tar], and each target's `install`"));
    }
    let symbols = debug_files(binaries.iter().filter(|binary| names.contains(&part_of(&binary.place))), "lib/debug")?;
    packed.extend((!symbols.is_empty()).then(|| write(format!("{top}-debug"), symbols)).transpose()?);
    Ok(packed)
}

//! Tarballs of what `install` would write.

use super::wheel;
use crate::format::{Format, Input, Staged};
use crate::packed::code_of;
use crate::variant::{Variant, debug_files};
use crate::{Listed, Packed};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, PlaceContext, Result, paths};
use cubinet_build::export::bundle_folder;
use cubinet_formats::{Compression, Destination, Entry, Files, write_tarball};
use cubinet_manifest::{Component, Tar};
use std::collections::HashMap;
use std::path::Path;

pub const FORMAT: Format = Format {
    name: "tar",
    input: Input::Prefix,
    holds_wheels: |manifest, facts| Ok(manifest.tar(facts)?.wheels.is_some()),
    goals,
    list,
    pack,
};

fn goals(staged: &Staged) -> Result<Vec<Utf8PathBuf>> {
    let variant = staged.prefix()?;
    variant.installed_goals(&staged.context.manifest.tar(variant.facts())?.components)
}

fn top_folder(variant: &Variant, settings: &Tar) -> Result<String> {
    let about = &variant.context.about;
    let Some(name) = &settings.name else {
        let cuda = variant.cuda().map(|cuda| format!("-cuda{}", cuda.major())).unwrap_or_default();
        return Ok(format!("{}-{}-{}{cuda}", about.project.name, about.version, variant.facts().platform));
    };
    if name.value.is_empty() || name.value.starts_with('.') || name.value.contains(['/', '{', '\n']) {
        let error = name.error(format!("{:?} cannot name a tarball", name.value));
        return Err(error.help("give a file's name, less its ending"));
    }
    Ok(name.value.clone())
}

fn list(staged: &Staged) -> Result<Vec<Listed>> {
    let variant = staged.prefix()?;
    let settings = variant.context.manifest.tar(variant.facts())?;
    let (top, installed) = (top_folder(variant, &settings)?, variant.installed(&settings.components)?);
    let mut all = Vec::new();
    for group in settings.components.chunks(if settings.split { 1 } else { settings.components.len().max(1) }) {
        let own = installed.iter().filter(|(_, component, _)| group.contains(component));
        let mut files: Vec<String> = own.map(|(place, ..)| place.clone()).collect();
        if !files.is_empty() {
            files.extend(variant.context.about.licenses.keys().cloned());
            let name = if settings.split { format!("{top}-{}", group[0].name()) } else { top.clone() };
            all.push(Listed { format: FORMAT.name, name, files });
        }
    }
    Ok(all)
}

fn pack(staged: &Staged, wheels: &[Packed], scratch: &Path) -> Result<Vec<Packed>> {
    let (variant, context, about) = (staged.prefix()?, staged.context, &staged.context.about);
    let settings = context.manifest.tar(variant.facts())?;
    let (mut files, mut parts) = (Files::default(), HashMap::new());
    for (place, component, content) in variant.installed(&settings.components)? {
        files.add(&place, variant.entry(&content)?)?;
        parts.insert(place, component.name());
    }
    let bundled = bundle_folder(variant.workspace);
    let binaries = variant.relocate(&mut files, Destination::Tarball, bundled, settings.bundle_cuda, scratch)?;
    let mut names: Vec<&str> = settings.components.iter().map(|component| component.name()).collect();
    if let Some(folder) = &settings.wheels {
        names.push("wheels");
        for wheel in wheels.iter().filter(|packed| packed.format == wheel::FORMAT.name) {
            let place = paths::text(paths::tidy(&Path::new(&folder.value).join(paths::name(&wheel.path))));
            files.add(&place, Entry::file(&wheel.path)?).at(&folder.place)?;
            parts.insert(place, "wheels");
        }
    }
    let top = top_folder(variant, &settings)?;
    let (compression, ending) = if settings.is_xz { (Compression::Xz, "xz") } else { (Compression::Gzip, "gz") };
    let write = |name: String, files: Files| {
        let (path, code) = (scratch.join(format!("{name}.tar.{ending}")), code_of(&files, &binaries));
        let own = binaries.iter().filter(|binary| files.contains_key(&binary.place));
        let own: Vec<_> = own.cloned().collect();
        write_tarball(&files.within(&top)?, compression, context.time, &path)?;
        Ok::<_, Diagnostic>(Packed::of(FORMAT.name, path, code)?.made_of(variant.workspace, &own))
    };
    let (mut packed, part_of) =
        (Vec::new(), |place: &str| parts.get(place).copied().unwrap_or(Component::Runtime.name()));
    for group in names.chunks(if settings.split { 1 } else { names.len().max(1) }) {
        let mut own = files.part(|place| group.contains(&part_of(place)));
        if !own.is_empty() {
            about.licenses.iter().try_for_each(|(place, entry)| own.add(place, entry.clone()))?;
            let name = if settings.split { format!("{top}-{}", group[0]) } else { top.clone() };
            packed.push(write(name, own)?.within(context, settings.size_limit.as_ref())?);
        }
    }
    if packed.is_empty() {
        return Err(Diagnostic::usage("the tarball would be empty")
            .help("check `components` under [tar], and each target's `install`"));
    }
    let symbols = debug_files(binaries.iter().filter(|binary| names.contains(&part_of(&binary.place))), "lib/debug")?;
    if !symbols.is_empty() {
        packed.push(write(format!("{top}-debug"), symbols)?);
    }
    Ok(packed)
}

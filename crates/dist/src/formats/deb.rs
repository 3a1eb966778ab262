//! Debian packages of what `install` would write below `/usr`.

use crate::format::{Format, Input};
use crate::packed::code_of;
use crate::variant::{Variant, debug_files};
use crate::{Listed, Packed};
use cubinet_base::{Diagnostic, IoContext, Result, unique};
use cubinet_build::export::{bundle_folder, installation};
use cubinet_formats::deb::{self, Control};
use cubinet_formats::{Binary, DebDepends, Destination, Entry, Files, Metadata, Pyproject, Requirement};
use cubinet_manifest::{At, Component, Deb};
use cubinet_toolchain::python::PythonVersion;
use serde_json::json;
use std::collections::HashMap;
use std::path::Path;

pub const FORMAT: Format = Format {
    name: "deb",
    input: Input::Prefix,
    holds_wheels: |_, _| Ok(false),
    goals: |staged| staged.prefix()?.installed_goals(&components(&described(staged.prefix()?)?)),
    list: |staged| list(staged.prefix()?),
    pack: |staged, _, scratch| pack(staged.prefix()?, scratch),
};

/// Where Debian's Python finds packages, below the prefix.
const PYTHON_FOLDER: &str = "lib/python3/dist-packages/";

/// The manifest's, checked; with none, one for each component that has files.
fn described(variant: &Variant) -> Result<Vec<Deb>> {
    let (manifest, project) = (&variant.context.manifest, &variant.context.about.project);
    let (mut debs, installed) = (manifest.debs(variant.facts())?, variant.installed(&Component::ALL)?);
    let has_files = |component: &Component| installed.iter().any(|(_, known, _)| known == component);
    if !manifest.has_section(FORMAT.name) {
        let plain = project.name.to_lowercase().replace('_', "-");
        let names = [plain.clone(), format!("{plain}-dev"), format!("python3-{plain}")];
        let named = |(name, component)| Deb::named(At { value: name, place: project.name_place.clone() }, component);
        debs.extend(names.into_iter().zip(Component::ALL).filter(|(_, component)| has_files(component)).map(named));
    }
    let maintainer = project.maintainer.as_ref().ok_or_else(|| {
        Diagnostic::usage("a deb needs a maintainer")
            .at(&project.name_place)
            .help("add `maintainer = \"Name <name@example.org>\"` under [project]")
    })?;

    maintainer.read(deb::check_maintainer)?;
    for (index, one) in debs.iter().enumerate() {
        one.name.read(deb::check_name)?;
        one.revision.iter().try_for_each(|text| text.read(|text| deb::check_token(text, ".+~")))?;
        one.section.iter().try_for_each(|text| text.read(|text| deb::check_token(text, "-/")))?;
        for (field, entries) in &one.relations {
            entries.iter().try_for_each(|text| text.read(|text| deb::check_relation(field, text)))?;
        }
        if !one.components.iter().any(has_files) {
            let error = one.name.error(format!("`{}` would be empty", one.name.value));
            return Err(error.help("check its `component`, or give it an `only`"));
        }
        let shares_files = |other: &&Deb| other.components.iter().any(|known| one.components.contains(known));
        if let Some(Deb { name: other, .. }) = debs[..index].iter().find(shares_files) {
            let error = one.name.error(format!("`{}` and `{}` would hold the same files", other.value, one.name.value));
            return Err(error.help(format!("give each its own `component`: {}", Component::NAMES.join(", "))));
        }
    }
    if debs.is_empty() {
        return Err(Diagnostic::usage("this build has nothing to put in a deb").help("check each `only` and `install`"));
    }
    Ok(debs)
}

fn components(debs: &[Deb]) -> Vec<Component> {
    debs.iter().flat_map(|deb| deb.components.clone()).collect()
}

fn place_in_deb(below_prefix: &str, component: Component) -> String {
    match component {
        Component::Python => format!("usr/{}", below_prefix.replacen("lib/", PYTHON_FOLDER, 1)),
        _ => format!("usr/{below_prefix}"),
    }
}

fn list(variant: &Variant) -> Result<Vec<Listed>> {
    let (debs, mut all) = (described(variant)?, Vec::new());
    let installed = variant.installed(&components(&debs))?;
    for deb in debs {
        let own = installed.iter().filter(|(_, component, _)| deb.components.contains(component));
        let mut files: Vec<String> = own.map(|(place, component, _)| place_in_deb(place, *component)).collect();
        if deb.components.contains(&Component::Python) {
            files.extend(python_scripts(variant)?.into_iter().map(|(place, _)| place));
        }
        files.extend(deb::documents(&deb.name.value));
        all.push(Listed { format: FORMAT.name, files, name: deb.name.value });
    }
    Ok(all)
}

/// The files of all debs together.
struct Tree<'a> {
    variant: &'a Variant<'a>,
    debs: Vec<Deb>,
    files: Files,
    components: HashMap<String, Component>,
    binaries: Vec<Binary>,
}

fn pack(variant: &Variant, scratch: &Path) -> Result<Vec<Packed>> {
    let debs = described(variant)?;
    let (held, mut files, mut known) = (components(&debs), Files::default(), HashMap::new());
    for (place, component, content) in variant.installed(&held)? {
        let place = place_in_deb(&place, component);
        files.add(&place, variant.entry(&content)?)?;
        known.insert(place, component);
    }
    if held.contains(&Component::Python) {
        for (place, script) in python_scripts(variant)? {
            files.add(&place, script)?;
            known.insert(place, Component::Python);
        }
    }
    let bundled = format!("usr/{}", bundle_folder(variant.workspace));
    let binaries = variant.relocate(&mut files, Destination::Deb, bundled, false, scratch)?;
    // A bundled library goes with the programs if there are any, and else with the first deb.
    let of_bundled = if held.contains(&Component::Runtime) { Component::Runtime } else { held[0] };
    for (place, _) in files.iter() {
        known.entry(place.clone()).or_insert(of_bundled);
    }
    let tree = Tree { variant, debs, files, components: known, binaries };
    Ok(tree.debs.iter().map(|deb| tree.write(deb, scratch)).collect::<Result<Vec<_>>>()?.concat())
}

impl Tree<'_> {
    fn version_of(&self, deb: &Deb) -> String {
        let revision = deb.revision.as_ref().map_or("1", |revision| &revision.value);
        let label = self.variant.label().map(|label| format!("+{label}")).unwrap_or_default();
        deb::version(&self.variant.context.about.version, revision) + &label
    }

    fn exactly(&self, deb: &Deb) -> String {
        format!("{} (= {})", deb.name.value, self.version_of(deb))
    }

    /// The deb, and that of its debug symbols if they are split off.
    fn write(&self, deb: &Deb, scratch: &Path) -> Result<Vec<Packed>> {
        let (context, project) = (self.variant.context, &self.variant.context.about.project);
        let files = self.files.part(|place| deb.components.contains(&self.components[place]));
        let binaries: Vec<&Binary> = self.binaries.iter().filter(|binary| files.get(&binary.place).is_some()).collect();
        let code = code_of(&files, &self.binaries);
        let is_for_any_cpu = self.binaries.is_empty() && !files.iter().any(|(place, _)| place.ends_with(".a"));
        let has_programs = binaries.iter().any(|binary| binary.place.starts_with("usr/bin/"));
        let has_libraries = binaries.iter().any(|binary| Path::new(&binary.place).parent() == Some("usr/lib".as_ref()));
        let (section, holds) = match deb.components[0] {
            Component::Runtime if has_programs && has_libraries => ("misc", "the programs and the shared libraries"),
            Component::Runtime if has_programs => ("misc", "the programs"),
            Component::Runtime => ("libs", "the shared libraries"),
            Component::Dev => ("libdevel", "the files for building with it"),
            Component::Python => ("python", "the Python modules"),
        };
        let description = deb.description.as_ref().or(project.description.as_ref()).map_or("", |text| text.trim());
        let body = format!("Of {}, this package holds {holds}.", project.name);
        let read = |file: &Path| {
            std::fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).cannot("read", file)
        };
        let cpu = self.variant.cpu(&self.binaries)?;
        let mut control = Control {
            name: deb.name.value.clone(),
            source: project.name.to_lowercase(),
            version: self.version_of(deb),
            architecture: deb::architecture(if is_for_any_cpu { None } else { Some(cpu) }),
            maintainer: project.maintainer.as_ref().map(|text| text.value.clone()).unwrap_or_default(),
            section: deb.section.as_ref().map_or(section, |section| &section.value).to_owned(),
            homepage: project.homepage.clone(),
            description: match description {
                "" => format!("{} for CUDA\n{body}", project.name),
                text if text.contains('\n') => text.to_owned(),
                line => format!("{line}\n{body}"),
            },
            relations: Vec::new(),
            license: project.license.as_ref().map(|text| text.value.clone()),
            license_texts: context.about.license_files().map(read).collect::<Result<_>>()?,
        };
        let (depends, recommends) = self.needs(deb, &binaries, !binaries.is_empty() && !code.is_empty())?;
        for (field, listed) in &deb.relations {
            let found = match *field {
                "Depends" => &depends[..],
                "Recommends" => &recommends,
                _ => &[],
            };
            let listed = listed.iter().map(|entry| entry.value.trim().to_owned());
            control.relations.push((field, unique(found.iter().cloned().chain(listed))));
        }
        let path = scratch.join(control.file_name());
        control.write(files, &binaries, context.time, &path)?;
        let package = Packed::of(FORMAT.name, path, code)?.made_of(self.variant.workspace, binaries.iter().copied());
        let mut packed = vec![package.within(context, deb.size_limit.as_ref())?];

        let symbols = debug_files(binaries, "usr/lib/debug")?;
        if !symbols.is_empty() {
            control.description =
                format!("debug symbols for {0}\nWith these, a debugger shows the source lines of {0}.", control.name);
            (control.name, control.section) = (format!("{}-dbgsym", control.name), "debug".to_owned());
            control.relations = vec![("Depends", vec![self.exactly(deb)])];
            let path = scratch.join(control.file_name());
            control.write(symbols, &[], context.time, &path)?;
            packed.push(Packed::of(FORMAT.name, path, Vec::new())?);
        }
        Ok(packed)
    }

    /// What it depends on, and what it recommends.
    fn needs(&self, deb: &Deb, binaries: &[&Binary], has_kernels: bool) -> Result<(Vec<String>, Vec<String>)> {
        let (variant, has) = (self.variant, |component: Component| deb.components.contains(&component));
        let DebDepends { entries: mut depends, unknown } = DebDepends::of(binaries, self.variant.cuda());
        let names_depends = deb.relations.iter().any(|(field, listed)| *field == "Depends" && !listed.is_empty());
        if let Some(soname) = unknown.first()
            && !names_depends
        {
            let warning = deb.name.error(format!("`{}` needs {soname}, whose package is not known", deb.name.value));
            variant.context.session.observer.warn(&warning.help("name it in `depends`"));
        }
        // The CUDA runtime opens the driver only when it is first called.
        let mut recommends = Vec::new();
        if has_kernels && !depends.contains(&DebDepends::driver()) {
            recommends.push(DebDepends::driver());
        }
        let has_runtime = self.components.values().any(|component| *component == Component::Runtime);
        let mut needed: Vec<_> =
            binaries.iter().flat_map(|binary| &binary.inside).map(|place| self.components[place]).collect();
        if has(Component::Dev) && has_runtime {
            needed.push(Component::Runtime);
        }
        for component in needed.into_iter().filter(|other| !has(*other)) {
            let other = self.debs.iter().find(|other| other.components.contains(&component)).ok_or_else(|| {
                let cause =
                    format!("`{}` needs the component `{}`, which no deb holds", deb.name.value, component.name());
                deb.name.error(cause).help("add a deb for it, or list both in `component`")
            })?;
            depends.push(self.exactly(other));
        }
        if has(Component::Dev)
            && let Some(cuda) = self.variant.cuda()
        {
            let installation = installation(variant.context.session, variant.workspace, &variant.graph)?;
            if installation.headers_need_cuda {
                depends.push(DebDepends::to_build_with("cudart", cuda));
            }
            let linked = installation.cuda_libraries.iter().map(|library| DebDepends::to_build_with(library, cuda));
            recommends.extend(linked.filter(|entry| !depends.contains(entry)));
        }
        if has(Component::Python)
            && let Some(python) = &variant.workspace.python
        {
            let minor = python.release().part(1);
            depends.extend([format!("python3 (>= 3.{minor}~)"), format!("python3 (<< 3.{})", minor + 1)]);
            // Debian's names are a guess, which the project's own list replaces.
            if !names_depends {
                depends.extend(python_depends(self.variant, &PythonVersion::new([3, minor.into(), 0]))?);
            }
        }
        Ok((depends, recommends))
    }
}

/// What `pyproject.toml` says, if the project has modules to install.
pub fn python_metadata(variant: &Variant) -> Result<Option<Metadata>> {
    if variant.workspace.extensions().next().is_none() {
        return Ok(None);
    }
    Ok(Some(Pyproject::load(&variant.context.about.folder)?.metadata))
}

/// A command for each script, with its place in the deb.
fn python_scripts(variant: &Variant) -> Result<Vec<(String, Entry)>> {
    let Some(metadata) = python_metadata(variant)? else { return Ok(Vec::new()) };
    let script = |(name, target): (&str, String)| {
        let target = json!(target);
        let text = format!(
            "#!/usr/bin/python3\nimport pkgutil\nimport sys\n\nif __name__ == \"__main__\":\n    sys.exit(pkgutil.resolve_name({target})())\n"
        );
        (format!("usr/bin/{name}"), Entry { is_executable: true, ..Entry::bytes(text) })
    };
    Ok(metadata.scripts().map(script).collect())
}

/// Debian's packages for what the modules require under this version of Python.
fn python_depends(variant: &Variant, python: &PythonVersion) -> Result<Vec<String>> {
    let Some(Metadata { mut requirements, .. }) = python_metadata(variant)? else { return Ok(Vec::new()) };
    for text in variant.context.manifest.wheel(variant.facts())?.dependencies {
        requirements.push(text.read(Requirement::parse)?);
    }
    let cpu = variant.facts().platform.cpu();
    Ok(requirements.iter().filter_map(|requirement| DebDepends::of_python(requirement, python, cpu)).collect())
}

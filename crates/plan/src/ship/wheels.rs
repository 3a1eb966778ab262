//! One wheel for each variant.

use super::python_files::PythonFiles;
use super::sizes::{Packed, code_of};
use super::staging::{Target, Variant, debug_files};
use super::{Format, Purpose, editable};
use crate::export::Content;
use crate::uses::Use;
use cubinet_base::{Diagnostic, Result, Version, paths};
use cubinet_manifest::{self as manifest, At, Linkage, TargetKind};
use cubinet_package::libraries::Nvidia;
use cubinet_package::wheel::Wheel;
use cubinet_package::{
    Binary, Compression, Destination, Files, Metadata, Requirement, platform_tag, python_version, write_tarball,
};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A wheel, as far as it is known before the build.
pub struct Planned<'a> {
    pub variant: Variant<'a>,
    settings: manifest::Wheel,
    metadata: Metadata,
    /// Where its shared libraries go.
    library_folder: String,
    /// Whether it is one of several that can be installed together.
    is_apart: bool,
    contents: Vec<(String, Content)>,
}

pub struct Made {
    name: String,
    python_tag: String,
    /// Empty unless it can be installed beside its variants.
    files: Files,
    pub packed: Vec<Packed>,
}

/// What the build makes for a wheel. Each has its place, and its file.
#[derive(Default)]
struct Products {
    modules: Vec<(String, String)>,
    libraries: Vec<(String, String)>,
    programs: Vec<(String, String)>,
}

impl Products {
    fn of(variant: &Variant, uses: &[At<String>]) -> Result<Self> {
        let (plan, workspace, mut products) = (&variant.plan, variant.plan.workspace, Self::default());
        let (names, mut loaded) = (&workspace.projects[workspace.root()].names, Vec::new());
        for (unit, _) in workspace.extensions() {
            let file = plan.product(unit, Linkage::Shared);
            products.modules.push((paths::text(paths::relative(&workspace.output().join("lib"), file.as_ref())), file));
            loaded.extend(unit.uses());
        }
        for name in uses {
            if let Some(generators) = names.get(&name.value).filter(|_| name.value.starts_with("generate.")) {
                for index in generators
                    .iter()
                    .filter_map(|used| if let Use::Generator(index) = used { Some(*index) } else { None })
                {
                    let places = workspace.generators[index].outputs().iter().map(|output| output.value.clone());
                    products.modules.extend(places.zip(plan.generator_outputs(index)));
                }
                continue;
            }
            for index in workspace.named(&name.value).map_err(|error| error.at(&name.place))? {
                let unit = &workspace.units[index];
                match &unit.target.kind {
                    TargetKind::Library(library) if library.kinds.contains(&Linkage::Shared) => {
                        loaded.push(Use::Library(index, Linkage::Shared))
                    }
                    TargetKind::Program => {
                        products.programs.push((unit.name().to_owned(), plan.product(unit, Linkage::Shared)));
                        loaded.extend(unit.uses());
                    }
                    _ => {
                        let error = name.error(format!("`{}` is no generator, program or shared library", name.value));
                        return Err(error.help("take it out; extensions and what they link are in the wheel unasked"));
                    }
                }
            }
        }
        for used in workspace.needed(loaded.iter()) {
            if let Use::Library(index, Linkage::Shared) = used
                && !plan.objects[index].all.is_empty()
            {
                let unit = &workspace.units[index];
                products.libraries.push((plan.shared_names(unit)[1].clone(), plan.product(unit, Linkage::Shared)));
            }
        }
        Ok(products)
    }
}

impl<'a> Planned<'a> {
    pub fn new(variant: Variant<'a>) -> Result<Self> {
        let (shipment, purpose) = (variant.shipment, variant.shipment.order.purpose);
        let (settings, mut metadata) =
            (shipment.manifest.wheel(variant.facts())?, shipment.about.pyproject.metadata.clone());
        let (plain, has_toolkits) = (Metadata::escaped(&metadata.name), settings.cuda.len() > 1);
        match settings.name.as_ref() {
            _ if purpose != Purpose::Release => {}
            Some(name) => {
                Metadata::check_name(&name.value).map_err(|error| error.at(&name.place))?;
                metadata.name = name.value.clone();
            }
            None => {
                metadata.name.extend(variant.cuda().filter(|_| has_toolkits).map(|cuda| format!("-cu{}", cuda.major())))
            }
        }
        if let Some(label) = variant.label() {
            metadata.version += &format!("{}{label}", if metadata.version.contains('+') { '.' } else { '+' });
        }
        for text in &settings.dependencies {
            metadata.requirements.push(Requirement::parse(&text.value).map_err(|error| error.at(&text.place))?);
        }
        let varies = shipment.manifest.wheel_name_varies() || has_toolkits && settings.name.is_none();
        let (own, is_apart) =
            (Metadata::escaped(&metadata.name), varies && settings.side_by_side && purpose == Purpose::Release);
        let site = if is_apart { format!("{own}.site/") } else { String::new() };
        let library_folder = format!("{site}{plain}.libs");

        let (sources, products) =
            (PythonFiles::find(&variant, settings.python_source.as_ref())?, Products::of(&variant, &settings.uses)?);
        let copies = |folder: &str, files: &[(String, String)]| -> Vec<(String, Content)> {
            files.iter().map(|(place, file)| (format!("{folder}{place}"), Content::Copy(file.clone()))).collect()
        };
        let mut contents = copies(&format!("{}.data/", metadata.stem()), &sources.data);
        if purpose == Purpose::Edit {
            let pointers = editable::pointers(&plain, sources.top.as_deref(), &products.modules);
            contents.extend(pointers.map(|(place, text)| (place, Content::Text(text))));
        } else {
            contents.extend(copies(&site, &sources.modules).into_iter().chain(copies(&site, &products.modules)));
            contents.extend(copies(&format!("{library_folder}/"), &products.libraries));
            contents.extend(copies(&format!("{library_folder}/bin/"), &products.programs));
        }
        if !products.programs.is_empty() {
            let (module, mut text) = (format!("_{plain}_programs"), include_str!("programs.py").to_owned());
            for (number, (name, file)) in products.programs.iter().enumerate() {
                let path = if purpose == Purpose::Edit { file.clone() } else { format!("{plain}.libs/bin/{name}") };
                text += &format!("\n\ndef program_{number}() -> None:\n    run({})\n", serde_json::json!(path));
                let scripts = metadata.entry_points.entry("console_scripts".to_owned()).or_default();
                if scripts.insert(name.clone(), format!("{module}:program_{number}")).is_some() {
                    return Err(Diagnostic::usage(format!(
                        "`{name}` is both a program and a script in pyproject.toml"
                    ))
                    .help("rename one"));
                }
            }
            contents.push((format!("{site}{module}.py"), Content::Text(text)));
        }
        if contents.is_empty() && shipment.makes_wheels()? {
            return Err(Diagnostic::usage("the wheel would be empty")
                .help("add an [extension], or give [wheel] a `python-source` or `uses`"));
        }
        contents.extend(is_apart.then(|| (format!("{own}.pth"), Content::Text(format!("{own}.site\n")))));
        Ok(Self { variant, settings, metadata, library_folder, is_apart, contents })
    }

    pub fn goals(&self) -> Vec<String> {
        match self.variant.shipment.order.purpose {
            Purpose::Edit => self.variant.plan.default_goals(),
            _ => self.variant.goals(self.contents.iter().map(|(_, content)| content)),
        }
    }

    pub fn pack(&self, scratch: &Path) -> Result<Made> {
        let (variant, shipment, mut files) = (&self.variant, self.variant.shipment, Files::default());
        self.contents.iter().try_for_each(|(place, content)| files.add(place, variant.entry(content)?))?;
        let (bundle_folder, bundles_cuda) = (self.library_folder.clone(), self.settings.bundle_cuda);
        let binaries = variant.relocate(
            &mut files,
            Target { destination: Destination::Wheel, bundle_folder, bundles_cuda },
            scratch,
        )?;
        let (mut metadata, python_tag) = (self.metadata.clone(), variant.plan.workspace.python_tag());
        metadata.requirements.extend(self.run_time_requirements(&binaries)?);
        let own = &shipment.about.pyproject;
        if let Some(place) = own.fixed_dependencies.as_ref().filter(|_| shipment.order.purpose != Purpose::Release)
            && metadata.requirements != own.metadata.requirements
        {
            let warning =
                Diagnostic::usage("the wheel needs more than `dependencies` lists, which uv will not see").at(place);
            shipment.session.observer.warn(&warning.help("add \"dependencies\" to `dynamic`"));
        }
        let cpu = variant.cpu(&binaries)?;
        let platform = match variant.plan.newer_cpu(&self.goals())?.map_or_else(|| platform_tag(cpu, &binaries), Err) {
            _ if shipment.order.purpose == Purpose::Edit || variant.is_tegra() => format!("linux_{cpu}"),
            _ if binaries.is_empty() => "any".to_owned(),
            Ok(tag) => tag,
            Err(cause) => {
                let message =
                    format!("{}, so the wheel is tagged linux_{cpu} and PyPI will not take it", cause.message);
                shipment.session.observer.warn(&Diagnostic { message, ..cause });
                format!("linux_{cpu}")
            }
        };
        let (tag, licenses) = (format!("{python_tag}-{platform}"), &shipment.about.licenses);
        let wheel = Wheel { metadata: &metadata, tag, licenses, compression: self.settings.compression };
        let path = scratch.join(wheel.file_name());
        wheel.write(&files, shipment.time, &path)?;
        let (symbols, symbols_path) = (debug_files(&binaries, "debug")?, path.with_extension("debug.tar.xz"));
        let mut packed = vec![
            Packed::of(Format::Wheel, path, code_of(&files, &binaries))?
                .within(shipment, self.settings.size_limit.as_ref())?,
        ];
        if !symbols.is_empty() {
            write_tarball(&symbols, Compression::Xz, shipment.time, &symbols_path)?;
            packed.push(Packed::of(Format::Tar, symbols_path, Vec::new())?);
        }
        Ok(Made { name: metadata.name, python_tag, files: files.part(|_| self.is_apart), packed })
    }

    /// The wheels that its run paths lead to.
    fn run_time_requirements(&self, binaries: &[Binary]) -> Result<Vec<Requirement>> {
        let packages = &self.variant.plan.workspace.packages;
        let torch =
            packages.iter().find(|package| package.name == "torch").and_then(|package| package.version.as_ref());
        let mut texts = BTreeSet::new();
        for library in binaries.iter().flat_map(|binary| &binary.outside).filter(|_| !self.variant.is_tegra()) {
            let Some((family, cuda)) = Nvidia::of(&library.soname).zip(self.variant.cuda()) else { continue };
            // torch pins these wheels, and a minor version of ours could rule its choice out.
            let (file, oldest) = match torch {
                Some(_) => (None, Version(vec![cuda.major()])),
                None => (library.file.as_deref(), cuda.clone()),
            };
            texts.insert(family.requirement(&library.soname, file, &oldest));
        }
        // torch keeps its C++ interface for no two releases. An index has no label such as `+cu130` to match.
        if let Some(version) = torch {
            texts.insert(format!("torch=={}", python_version(version.split('+').next().unwrap_or_default())?));
        }
        texts.iter().map(|text| Requirement::parse(text)).collect()
    }
}

/// Two wheels of one name and tag would be one file.
pub fn refuse_twins(wheels: &[Planned]) -> Result<()> {
    let mut seen = BTreeSet::new();
    for wheel in wheels {
        let name = format!("{}-{}", wheel.metadata.stem(), wheel.variant.plan.workspace.python_tag());
        if !seen.insert(name.clone()) {
            return Err(Diagnostic::usage(format!("two wheels would be named {name}"))
                .at(wheel.settings.name.as_ref().map(|name| &name.place))
                .help("list each Python once, and put `{cuda.major}` in `name` under [wheel], with `{cuda.minor}` if need be"));
        }
    }
    Ok(())
}

/// Data files are installed outside a variant's folder, where the last wheel's would win.
pub fn refuse_shared_paths(wheels: &[Made]) -> Result<()> {
    let mut owners = BTreeMap::new();
    for wheel in wheels {
        for (place, entry) in wheel.files.iter() {
            let installed = place.split_once(".data/").map_or(place.as_str(), |(_, rest)| rest);
            let (other, known) = *owners.entry((&wheel.python_tag, installed)).or_insert((&wheel.name, entry));
            if !known.has_same_bytes(entry) {
                return Err(Diagnostic::usage(format!(
                    "{other} and {} would both install {installed}, with different bytes",
                    wheel.name
                ))
                .help("move it into the Python package"));
            }
        }
    }
    Ok(())
}

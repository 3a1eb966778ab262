//! One wheel for each variant.

use crate::editable::Modules;
use crate::installers::keep_uv_from_going_stale;
use crate::matrix::python_tag_of;
use crate::packed::{Packed, code_of};
use crate::requirements::{expected_libraries, requirements};
use crate::variant::{Variant, debug_files};
use crate::wheel_contents::{Products, data_files, python_files, side_by_side};
use crate::{Listed, MatrixRow, Purpose, torch_axis, type_stubs};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, Result};
use cubinet_build::contents::refuse_missing_modules;
use cubinet_build::cpu_features::newer_cpu;
use cubinet_build::export::Content;
use cubinet_formats::conda::SITE_PACKAGES;
use cubinet_formats::wheel::{Wheel, dist_info};
use cubinet_formats::{Compression, Destination, Entry, Files, Metadata, Requirement, platform_tag, write_tarball};
use cubinet_manifest as manifest;
use cubinet_project::packages::frameworks::{TORCH, TORCH_STABLE};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A wheel, as far as it is known before the build.
pub struct PlannedWheel<'a> {
    pub variant: Variant<'a>,
    settings: manifest::Wheel,
    pub metadata: Metadata,
    /// The folder that holds its Python packages, with its slash, or nothing.
    site: String,
    /// Where its shared libraries go.
    library_folder: String,
    /// Whether it is one of several that can be installed together.
    is_apart: bool,
    contents: Vec<(String, Content)>,
    pub modules: Modules,
    /// The files of the data folder, each with its path from there.
    data: Vec<(String, Utf8PathBuf)>,
}

pub struct PackedWheel {
    name: String,
    python_tag: String,
    /// Empty unless it can be installed beside its variants.
    files: Files,
    pub packed: Vec<Packed>,
}

impl<'a> PlannedWheel<'a> {
    pub fn new(variant: Variant<'a>) -> Result<Self> {
        let (context, purpose) = (variant.context, variant.context.options.purpose);
        let (settings, mut metadata) =
            (context.manifest.wheel(variant.facts())?, context.about.pyproject.metadata.clone());
        // With a torch axis, the wheels have one name, and their versions tell them apart.
        let torch = variant.facts().torch.as_ref();
        let (plain, has_toolkits) = (Metadata::escaped(&metadata.name), settings.cuda.len() > 1 && torch.is_none());
        match (&settings.name, variant.cuda()) {
            _ if purpose != Purpose::Release => {}
            (Some(name), _) => {
                name.read(Metadata::check_name)?;
                metadata.rename(&name.value)?;
            }
            (None, Some(cuda)) if has_toolkits => metadata.rename(&format!("{}-cu{}", metadata.name, cuda.major()))?,
            (None, _) => {}
        }
        let of_torch = torch_axis::label(context, &settings, variant.workspace);
        for label in of_torch.as_deref().into_iter().chain(variant.label()) {
            metadata.version += &format!("{}{label}", if metadata.version.contains('+') { '.' } else { '+' });
        }
        for text in &settings.dependencies {
            metadata.requirements.push(text.read(Requirement::parse)?);
        }
        // An environment has one torch, which leaves nothing to choose at import.
        let varies = torch.is_none() && context.manifest.wheel_name_varies() || has_toolkits && settings.name.is_none();
        let (own, is_apart) =
            (Metadata::escaped(&metadata.name), varies && settings.side_by_side && purpose == Purpose::Release);
        let site = if is_apart { format!("{own}.site/") } else { String::new() };
        let library_folder = format!("{site}{plain}.libs");

        let selection = context.wheel_selection()?;
        let sources = python_files(&variant, &selection, settings.python_source.as_ref())?;
        let (data, products) = (data_files(&variant, &selection)?, Products::of(&variant, &settings.uses)?);
        // Python code may open a library that `uses` names, where an ordinary wheel has it.
        let names_library = products.libraries.iter().any(|(soname, _)| {
            let name = cubinet_formats::libraries::stem(soname).strip_prefix("lib");
            settings.uses.iter().any(|used| Some(used.value.trim_start_matches("lib.")) == name)
        });
        if purpose != Purpose::Edit && context.makes_wheels {
            refuse_missing_modules(&sources, &selection, &products.modules, &metadata)?;
        }
        let libraries = if names_library { Some(library_folder.clone()) } else { None };
        let modules = Modules { top: sources.top, sources: sources.modules, built: products.modules, libraries };
        // An installer is told the requirements before the build, and the wheel must then have the same.
        if purpose != Purpose::Release {
            let libraries = if settings.bundle_cuda {
                Vec::new()
            } else {
                expected_libraries(&variant, &products.units, &modules)?
            };
            metadata.requirements.extend(requirements(&variant, libraries.iter())?);
        }
        let copies = |folder: &str, files: &[(String, Utf8PathBuf)]| -> Vec<(String, Content)> {
            files.iter().map(|(place, file)| (format!("{folder}{place}"), Content::Copy(file.clone()))).collect()
        };
        let mut contents = copies(&format!("{}.data/", metadata.stem()), &data);
        if let Some(editable) = &context.editable {
            let pointers = editable.pointers(&plain, &variant.workspace.layout, &modules);
            contents.extend(pointers.map(|(place, text)| (place, Content::Text(text))));
        } else {
            contents.extend(copies(&site, &modules.sources).into_iter().chain(copies(&site, &modules.built)));
            contents.extend(copies(&format!("{library_folder}/"), &products.libraries));
            contents.extend(copies(&format!("{library_folder}/bin/"), &products.programs));
        }
        if !products.programs.is_empty() {
            let (module, mut text) = (format!("_{plain}_programs"), include_str!("programs.py").to_owned());
            for (number, (name, file)) in products.programs.iter().enumerate() {
                let path = if purpose == Purpose::Edit { file.to_string() } else { format!("{plain}.libs/bin/{name}") };
                text += &format!("\n\ndef program_{number}() -> None:\n    run({})\n", serde_json::json!(path));
                let scripts = metadata.entry_points.entry("console_scripts".to_owned()).or_default();
                if scripts.insert(name.clone(), format!("{module}:program_{number}")).is_some() {
                    let cause = format!("`{name}` is both a program and a script in pyproject.toml");
                    return Err(Diagnostic::usage(cause).help("rename one"));
                }
            }
            contents.push((format!("{site}{module}.py"), Content::Text(text)));
        }
        if contents.is_empty() && context.makes_wheels {
            return Err(Diagnostic::usage("the wheel would be empty")
                .help("add an [extension], or give [wheel] a `python-source` or `uses`"));
        }
        if is_apart {
            let files = side_by_side(&variant, &plain, &own, &contents);
            contents.extend(files.map(|(place, text)| (place, Content::Text(text))));
        }
        Ok(Self { variant, settings, metadata, site, library_folder, is_apart, contents, modules, data })
    }

    /// The files that it takes from the source tree.
    pub fn sources(&self) -> impl Iterator<Item = PathBuf> {
        self.modules.sources.iter().chain(&self.data).map(|(_, file)| file.into())
    }

    fn dist_info(&self) -> Result<(String, Files)> {
        let files = dist_info(&self.metadata, &self.variant.context.about.licenses)?;
        Ok((format!("{}.dist-info", self.metadata.stem()), files))
    }

    pub fn write_metadata(&self, out: &Path) -> Result<PathBuf> {
        let (folder, files) = self.dist_info()?;
        keep_uv_from_going_stale(self.variant.context, std::iter::empty())?;
        files.write_in(&out.join(&folder)).map(|()| out.join(folder))
    }

    pub fn list(&self) -> Result<Listed> {
        let (folder, own) = self.dist_info()?;
        let own = own.keys().map(String::as_str).chain(["RECORD", "WHEEL"]);
        let places = self.contents.iter().map(|(place, _)| place);
        let files = places.cloned().chain(own.map(|place| format!("{folder}/{place}"))).collect();
        Ok(Listed { format: "wheel", name: self.name(), files })
    }

    /// How its file's name starts.
    fn name(&self) -> String {
        format!("{}-{}", self.metadata.stem(), python_tag_of(self.variant.workspace))
    }

    pub fn row(&self) -> MatrixRow {
        let variant = &self.variant;
        let from =
            |version: &str| cubinet_base::Version::leading(version).map(|version| format!(">={}", version.release()));
        let python = variant.extensions_python().map(|python| match &python.stable_since {
            Some(since) => format!(">={since}"),
            None => python.name().to_string(),
        });
        MatrixRow {
            name: self.name(),
            cuda: variant.cuda().map(|cuda| cuda.release().to_string()),
            torch: variant.version_of(TORCH).map(str::to_owned).or_else(|| from(variant.version_of(TORCH_STABLE)?)),
            python,
        }
    }

    /// Where a file of the wheel lies in a conda package. That holds one variant, so it needs none of the files that
    /// choose among several.
    fn conda_place(&self, place: &str) -> Option<String> {
        if let Some(data) = place.strip_prefix(&format!("{}.data/", self.metadata.stem())) {
            return match data.split_once('/')? {
                ("scripts", file) => Some(format!("bin/{file}")),
                ("headers", file) => Some(format!("include/{file}")),
                (_, file) => Some(file.to_owned()),
            };
        }
        let inner = place.strip_prefix(&self.site)?;
        let chooser = format!("_{}_variant.py", Metadata::escaped(&self.metadata.name));
        if self.is_apart && inner == chooser { None } else { Some(format!("{SITE_PACKAGES}/{inner}")) }
    }

    /// Its `.dist-info` folder in a conda package, under the name in `pyproject.toml`.
    fn conda_dist_info(&self) -> Result<Files> {
        let about = &self.variant.context.about;
        let mut files = dist_info(&about.pyproject.metadata, &about.licenses)?;
        files.add("INSTALLER", Entry::bytes("conda\n"))?;
        files.within(&format!("{SITE_PACKAGES}/{}.dist-info", about.pyproject.metadata.stem()))
    }

    pub fn conda_library_folder(&self) -> &str {
        &self.library_folder[self.site.len()..]
    }

    pub fn conda_places(&self) -> Result<Vec<String>> {
        let own = self.contents.iter().filter_map(|(place, _)| self.conda_place(place));
        Ok(own.chain(self.conda_dist_info()?.keys().cloned()).collect())
    }

    pub fn conda_files(&self, scratch: &Path) -> Result<Files> {
        let mut files = self.conda_dist_info()?;
        for (place, entry) in self.files(scratch)?.iter() {
            self.conda_place(place).map_or(Ok(()), |place| files.add(place, entry.clone()))?;
        }
        Ok(files)
    }

    /// Ask only after the build.
    fn files(&self, scratch: &Path) -> Result<Files> {
        let mut files = Files::default();
        self.contents.iter().try_for_each(|(place, content)| files.add(place, self.variant.entry(content)?))?;
        type_stubs::add(&self.variant, &mut files, &self.site, scratch).map(|()| files)
    }

    pub fn goals(&self) -> Vec<Utf8PathBuf> {
        match self.variant.context.options.purpose {
            Purpose::Edit => self.variant.graph.default_goals.clone(),
            _ => self.variant.goals(self.contents.iter().map(|(_, content)| content)),
        }
    }

    pub fn pack(&self, scratch: &Path) -> Result<PackedWheel> {
        let (variant, context, mut files) = (&self.variant, self.variant.context, self.files(scratch)?);
        let (bundle_folder, bundles_cuda) = (self.library_folder.clone(), self.settings.bundle_cuda);

        let binaries = variant.relocate(&mut files, Destination::Wheel, bundle_folder, bundles_cuda, scratch)?;
        let (mut metadata, python_tag) = (self.metadata.clone(), python_tag_of(variant.workspace));
        let mut needed = requirements(variant, binaries.iter().flat_map(|binary| &binary.outside))?;
        if context.options.purpose == Purpose::Release {
            metadata.requirements.extend(needed);
        } else {
            needed.retain(|one| !metadata.requirements.iter().any(|known| known.name() == one.name()));
            metadata.requirements.extend(needed);
            self.check_static_dependencies(&metadata)?;
            let copies = self.contents.iter().filter_map(|(_, content)| content.copied()).map(PathBuf::from);
            let sources: BTreeSet<PathBuf> = self.sources().collect();
            keep_uv_from_going_stale(context, copies.filter(|file| sources.contains(file)))?;
        }
        let cpu = variant.cpu(&binaries)?;
        let needs_newer = newer_cpu(&context.session, variant.workspace, &variant.graph, &self.goals())?;
        let platform = match needs_newer.map_or_else(|| platform_tag(cpu, &binaries), Err) {
            _ if context.options.purpose == Purpose::Edit || variant.is_tegra() => format!("linux_{cpu}"),
            _ if binaries.is_empty() => "any".to_owned(),
            Ok(tag) => tag,
            Err(cause) => {
                let message =
                    format!("{}, so the wheel is tagged linux_{cpu} and PyPI will not take it", cause.message);
                context.session.observer.warn(&Diagnostic { message, ..cause });
                format!("linux_{cpu}")
            }
        };
        let (tag, licenses) = (format!("{python_tag}-{platform}"), &context.about.licenses);
        let wheel = Wheel { metadata: &metadata, tag, licenses, compression: self.settings.compression };
        let path = scratch.join(wheel.file_name());
        wheel.write(&files, context.time, &path)?;
        let (symbols, symbols_path) = (debug_files(&binaries, "debug")?, path.with_extension("debug.tar.xz"));
        let package = Packed::of("wheel", path, code_of(&files, &binaries))?.made_of(variant.workspace, &binaries);
        let mut packed = vec![package.within(context, self.settings.size_limit.as_ref())?];
        if !symbols.is_empty() {
            write_tarball(&symbols, Compression::Xz, context.time, &symbols_path)?;
            packed.push(Packed::of("tar", symbols_path, Vec::new())?);
        }
        let files = if self.is_apart { files } else { Files::default() };
        Ok(PackedWheel { name: metadata.name, python_tag, files, packed })
    }

    /// uv never reads the wheel's requirements if `pyproject.toml` has a static list.
    fn check_static_dependencies(&self, metadata: &Metadata) -> Result<()> {
        let (context, own) = (self.variant.context, &self.variant.context.about.pyproject);
        let Some(place) = &own.fixed_dependencies else { return Ok(()) };
        let listed = &own.metadata.requirements;
        let has_torch = listed.iter().any(|known| known.is_for("torch"));
        let is_missing = |one: &&Requirement| {
            let comes_with_torch = has_torch && one.to_string().starts_with("nvidia-");
            !comes_with_torch && !listed.iter().any(|known| known.name() == one.name())
        };
        let missing: Vec<String> = metadata.requirements.iter().filter(is_missing).map(ToString::to_string).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let cause = format!("the wheel needs {}, which uv will not see", missing.join(" and "));
        let error = Diagnostic::usage(cause).at(place).help("add \"dependencies\" to `dynamic`");
        // An editable install loads the toolkit's own libraries.
        if context.options.uv_installs && context.options.purpose == Purpose::Install {
            return Err(error);
        }
        context.session.observer.warn(&error);
        Ok(())
    }
}

/// Two wheels of one name and tag would be one file.
pub fn refuse_twins(wheels: &[PlannedWheel]) -> Result<()> {
    let mut seen = BTreeSet::new();
    for wheel in wheels {
        let name = wheel.name();
        if !seen.insert(name.clone()) {
            return Err(Diagnostic::usage(format!("two wheels would be named {name}"))
                .at(wheel.settings.name.as_ref().map(|name| &name.place))
                .help("list each Python and torch once, and put `{cuda.major}` in `name` under [wheel], with `{cuda.minor}` if need be"));
        }
    }
    Ok(())
}

/// Data files are installed outside a variant's folder, where the last wheel's would win.
pub fn refuse_shared_paths(wheels: &[PackedWheel]) -> Result<()> {
    let mut owners = BTreeMap::new();
    for wheel in wheels {
        for (place, entry) in wheel.files.iter() {
            let installed = place.split_once(".data/").map_or(place.as_str(), |(_, rest)| rest);
            let (other, known) = *owners.entry((&wheel.python_tag, installed)).or_insert((&wheel.name, entry));
            if !known.has_same_bytes(entry) {
                let cause = format!("{other} and {} would both install {installed}, with different bytes", wheel.name);
                return Err(Diagnostic::usage(cause).help("move it into the Python package"));
            }
        }
    }
    Ok(())
}

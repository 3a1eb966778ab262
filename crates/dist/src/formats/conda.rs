//! conda packages: one for each wheel, and one of what `install` would write.

use crate::format::{Format, Input, Staged};
use crate::packed::code_of;
use crate::variant::Variant;
use crate::wheels::PlannedWheel;
use crate::{Listed, Packed};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, PlaceContext, Result, Version, unique};
use cubinet_build::export::bundle_folder;
use cubinet_formats::conda::{self, Package, SITE_PACKAGES};
use cubinet_formats::{Binary, Destination, Files, Requirement, python_version};
use cubinet_manifest::{Component, Facts, Manifest};
use cubinet_project::packages::frameworks::{TORCH, TORCH_STABLE, TVM_FFI, TVM_FFI_PROJECT};
use cubinet_toolchain::python::PythonVersion;
use std::ops::RangeInclusive;
use std::path::Path;

/// The minor versions of Python that markers are judged for, if a package serves any.
const ANY_PYTHON: RangeInclusive<u32> = 9..=30;

pub const FORMAT: Format = Format {
    name: "conda",
    input: Input::Either(|manifest, facts| Ok(!prefix_components(manifest, facts)?.is_empty())),
    holds_wheels: |manifest, facts| Ok(components(manifest, facts)?.contains(&Component::Python)),
    goals,
    list,
    pack,
};

fn components(manifest: &Manifest, facts: &Facts) -> Result<Vec<Component>> {
    let is_for_python = manifest.has_section("extension") || manifest.has_section("wheel");
    let usual = if is_for_python { vec![Component::Python] } else { vec![Component::Runtime, Component::Dev] };
    Ok(manifest.conda(facts)?.components.unwrap_or(usual))
}

fn prefix_components(manifest: &Manifest, facts: &Facts) -> Result<Vec<Component>> {
    Ok(components(manifest, facts)?.into_iter().filter(|component| *component != Component::Python).collect())
}

/// What the packages are made from.
struct Plan<'a> {
    wheels: &'a [PlannedWheel<'a>],
    prefix: Option<(&'a Variant<'a>, Vec<Component>)>,
}

impl<'a> Plan<'a> {
    fn of(staged: &'a Staged<'a>) -> Result<Self> {
        let (manifest, facts) = (&staged.context.manifest, &staged.context.facts);
        let wheels = if (FORMAT.holds_wheels)(manifest, facts)? { &staged.wheels[..] } else { &[] };
        let components = prefix_components(manifest, facts)?;
        let prefix = if components.is_empty() { None } else { Some((staged.prefix()?, components)) };
        Ok(Self { wheels, prefix })
    }

    fn name(&self, variant: &Variant, is_for_python: bool) -> Result<String> {
        let (settings, project) = (variant.context.manifest.conda(variant.facts())?, &variant.context.about.project);
        let name = settings.name.as_ref().map_or(project.name.to_lowercase(), |name| name.value.clone());
        conda::check_name(&name).at(settings.name.as_ref().map_or(&project.name_place, |name| &name.place))?;
        settings.depends.iter().try_for_each(|text| text.read(conda::check_dependency))?;
        Ok(if is_for_python || self.wheels.is_empty() { name } else { format!("lib{name}") })
    }
}

fn goals(staged: &Staged) -> Result<Vec<Utf8PathBuf>> {
    let plan = Plan::of(staged)?;
    for wheel in plan.wheels {
        plan.name(&wheel.variant, true)?;
        guessed_dependencies(wheel)?;
    }
    let Some((variant, components)) = &plan.prefix else { return Ok(Vec::new()) };
    plan.name(variant, false)?;
    variant.installed_goals(components)
}

fn list(staged: &Staged) -> Result<Vec<Listed>> {
    let (plan, mut all) = (Plan::of(staged)?, Vec::new());
    let mut add = |variant: &Variant, is_for_python: bool, files: Vec<String>| {
        let name = format!(
            "{}-{}-{}",
            plan.name(variant, is_for_python)?,
            version(variant),
            labels(variant, is_for_python).join("_")
        );
        all.push(Listed { format: FORMAT.name, name, files });
        Ok::<_, Diagnostic>(())
    };
    for wheel in plan.wheels {
        add(&wheel.variant, true, wheel.conda_places()?.iter().map(|place| Package::place(place)).collect())?;
    }
    if let Some((variant, components)) = &plan.prefix {
        add(variant, false, variant.installed(components)?.into_iter().map(|(place, ..)| place).collect())?;
    }
    Ok(all)
}

fn pack(staged: &Staged, _: &[Packed], scratch: &Path) -> Result<Vec<Packed>> {
    let (plan, mut packed) = (Plan::of(staged)?, Vec::new());
    for (index, wheel) in plan.wheels.iter().enumerate() {
        let scratch = &crate::packed::new_folder(scratch, &index.to_string())?;
        let (mut files, variant) = (wheel.conda_files(scratch)?, &wheel.variant);
        let bundled = format!("{SITE_PACKAGES}/{}", wheel.conda_library_folder());
        let binaries = variant.relocate(&mut files, Destination::Conda, bundled, false, scratch)?;
        packed.push(write(variant, Some(wheel), plan.name(variant, true)?, &files, &binaries, scratch)?);
    }
    if let Some((variant, components)) = &plan.prefix {
        let mut files = Files::default();
        for (place, _, content) in variant.installed(components)? {
            files.add(place, variant.entry(&content)?)?;
        }
        if files.is_empty() {
            return Err(Diagnostic::usage("the conda package would be empty")
                .help("check `components` under [conda], and each target's `install`"));
        }
        let binaries =
            variant.relocate(&mut files, Destination::Conda, bundle_folder(variant.workspace), false, scratch)?;
        packed.push(write(variant, None, plan.name(variant, false)?, &files, &binaries, scratch)?);
    }
    Ok(packed)
}

/// conda reads PEP 440's versions, and takes no `-` in any.
fn version(variant: &Variant) -> String {
    let version = &variant.context.about.version;
    python_version(version).map_or_else(|_| version.replace('-', "_"), |version| version.to_string())
}

fn labels(variant: &Variant, is_for_python: bool) -> Vec<String> {
    let digits = |version: &Version| format!("{}{}", version.major(), version.part(1));
    let mut labels = vec![variant.cuda().map_or("cpu".to_owned(), |cuda| format!("cuda{}", digits(cuda)))];
    labels.extend(variant.label().map(str::to_owned));
    labels.extend(variant.version_of(TORCH).and_then(Version::leading).map(|torch| format!("torch{}", digits(&torch))));
    if is_for_python && let Some(python) = variant.extensions_python() {
        labels.push(if python.stable_since.is_some() {
            "abi3".to_owned()
        } else {
            python.name().abi_tag().replace("cp", "py")
        });
    }
    labels
}

fn write(
    variant: &Variant,
    wheel: Option<&PlannedWheel>,
    name: String,
    files: &Files,
    binaries: &[Binary],
    scratch: &Path,
) -> Result<Packed> {
    let (context, project) = (variant.context, &variant.context.about.project);
    let settings = context.manifest.conda(variant.facts())?;
    let mut depends = native_dependencies(variant, binaries);
    if let Some(wheel) = wheel {
        depends.extend(python_dependencies(variant));
        depends.extend(guessed_dependencies(wheel)?);
    }
    depends.extend(settings.depends.iter().map(|text| text.value.clone()));
    let scripts =
        |wheel: &PlannedWheel| wheel.metadata.scripts().map(|(name, target)| format!("{name} = {target}")).collect();
    let package = Package {
        name,
        version: version(variant),
        variant: labels(variant, wheel.is_some()),
        // Two patches of one release of torch have one label.
        detail: variant.version_of(TORCH).and(variant.facts().torch.as_ref()).map(Version::to_string),
        build_number: settings.build_number,
        cpu: variant.cpu(binaries)?,
        depends: unique(depends),
        entry_points: wheel.map(scripts),
        summary: project.description.as_deref(),
        homepage: project.homepage.as_deref(),
        license: project.license.as_ref().map(|text| text.value.as_str()),
        licenses: &context.about.licenses,
    };
    let path = scratch.join(format!("{}.conda", package.stem()));
    package.write(files, context.time, &path)?;
    let packed = Packed::of(FORMAT.name, path, code_of(files, binaries))?.made_of(variant.workspace, binaries);
    packed.within(context, settings.size_limit.as_ref())
}

/// CUDA, the compiler's runtime and the frameworks.
fn native_dependencies(variant: &Variant, binaries: &[Binary]) -> Vec<String> {
    let host = &variant.workspace.host;
    let gcc = if host.family == "gcc" { Some(host.version.major()) } else { None };
    let cuda = if variant.is_tegra() { None } else { variant.cuda() };
    let mut depends = Vec::from_iter(conda::library_dependencies(binaries, cuda, gcc));
    let needs =
        |start: &str| binaries.iter().flat_map(|it| &it.outside).any(|library| library.soname.starts_with(start));
    let build = if needs("libtorch_cuda") { " cuda*" } else { "" };
    let torch = |name| variant.version_of(name).and_then(Version::leading);
    match (torch(TORCH), torch(TORCH_STABLE)) {
        (Some(torch), _) => depends.push(format!("pytorch =={torch}{build}")),
        (None, Some(torch)) => depends.push(format!("pytorch >={}{build}", torch.release())),
        (None, None) => {}
    }
    depends.extend(variant.version_of(TVM_FFI).map(|version| format!("{TVM_FFI_PROJECT} >={version}")));
    // The installer holds this package against the driver. The stable ABI runs beside a torch for any later CUDA.
    if let Some(cuda) = cuda {
        let is_open = torch(TORCH).is_none() && torch(TORCH_STABLE).is_some();
        let limit = if is_open { String::new() } else { format!(",<{}", cuda.major() + 1) };
        depends.push(format!("cuda-version >={}{limit}", cuda.release()));
    }
    depends
}

/// The wheel's requirements under conda-forge's names. Those are a guess, which the project's own list replaces.
fn guessed_dependencies(wheel: &PlannedWheel) -> Result<Vec<String>> {
    let (variant, metadata) = (&wheel.variant, &wheel.metadata);
    if !variant.context.manifest.conda(variant.facts())?.depends.is_empty() {
        return Ok(Vec::new());
    }
    let minors = match variant.extensions_python().map(|python| (&python.stable_since, python.release().part(1))) {
        Some((None, minor)) => minor..=minor,
        Some((Some(since), _)) => since.part(1)..=*ANY_PYTHON.end(),
        None => ANY_PYTHON,
    };
    let ends = |minor: u32| [0, 999].map(|patch| PythonVersion::new([3, minor.into(), patch]));
    let mut pythons: Vec<_> = minors.flat_map(ends).collect();
    pythons.extend(variant.extensions_python().map(|python| python.version.clone()));
    pythons.retain(|python| metadata.allows_python(python));
    Requirement::all_for_conda(&metadata.requirements, &pythons, variant.facts().platform.cpu())
}

fn python_dependencies(variant: &Variant) -> Vec<String> {
    let Some(python) = variant.extensions_python() else {
        let range = variant.context.about.pyproject.metadata.requires_python.as_ref();
        return vec![
            range.map_or("python".to_owned(), |range| format!("python {}", range.to_string().replace(' ', ""))),
        ];
    };
    match (&python.stable_since, python.name()) {
        (Some(since), _) => vec![format!("python >={since}"), "_python_abi3_support 1.*".to_owned()],
        (None, name) => {
            vec![format!("python {}.*", name.version), format!("python_abi {}.* *_{}", name.version, name.abi_tag())]
        }
    }
}

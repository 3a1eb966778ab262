//! Decides which packages to make, and loads a workspace for each variant that they need.

use crate::about::About;
use crate::context::Context;
use crate::format::{Format, Staged};
use crate::formats::{self, sdist, wheel};
use crate::variant::{PATCHELF, Variant};
use crate::wheels::PlannedWheel;
use crate::{Editable, PackageOptions, Prepared, Purpose, format_names, matrix, torch_axis, type_stubs};
use cubinet_base::{Diagnostic, Result, variable};
use cubinet_build::contents::Selection;
use cubinet_formats::{BuildConfig, PYPROJECT, Time};
use cubinet_manifest::{Facts, Manifest};
use cubinet_project::Workspace;
use cubinet_toolchain::python::PythonVersion;
use cubinet_toolchain::{Request, Session};
use std::path::Path;

pub struct Packager<'a> {
    context: Context<'a>,
    formats: Vec<&'static Format>,
    for_wheels: Vec<Workspace>,
    /// The project as `install` has it.
    for_prefix: Option<Workspace>,
}

impl<'a> Packager<'a> {
    pub fn load(session: Session<'a>, folder: &Path, request: &Request, mut options: PackageOptions) -> Result<Self> {
        if request.platform.os() != "linux" {
            return Err(Diagnostic::usage(format!("there are no packages for {}", request.platform))
                .help("`cubinet build --dry-run` prints the commands of its build"));
        }
        if options.test && request.platform.is_cross() {
            return Err(Diagnostic::usage(format!(
                "packages for {} cannot be installed on this machine",
                request.platform
            ))
            .help("run `package --test` on such a machine; `cubinet test --platform` runs the tests under QEMU"));
        }
        let manifest = Manifest::load(folder)?;
        let time = variable("SOURCE_DATE_EPOCH").map_or(Ok(Time::default()), |text| Time::parse(&text))?;
        let project = manifest.project()?;
        let config = request.pyproject.as_deref().map_or_else(|| BuildConfig::find(folder), BuildConfig::read);
        refuse_other_cubinet(&config)?;
        let project_version = match (config.version(), options.purpose) {
            (Some(version), _) if project.version.is_none() => {
                cubinet_formats::python_version(version).map_or(version.to_owned(), |version| version.to_string())
            }
            (_, Purpose::Edit) => cubinet_project::version::for_build(&session, folder, &project)?,
            _ => cubinet_project::version::for_package(&session, folder, &project)?,
        };
        let chosen = manifest.options(&request.options)?;
        let facts =
            Facts { project_version, platform: request.platform, ..Facts::local(request.profile.clone(), chosen) };
        let is_sdist_optional = options.formats.is_empty() && !manifest.has_section(sdist::FORMAT.name);
        let mut formats = match &options.formats[..] {
            [] => formats::described_by(&manifest),
            names => formats::ALL.iter().filter(|format| names.iter().any(|name| name == format.name)).collect(),
        };
        options.debug_symbols |= manifest.packaging(&facts).debug_symbols && options.purpose == Purpose::Release;
        let (mut makes_wheels, mut has_prefix) = (false, false);
        for format in &formats {
            makes_wheels = makes_wheels || (format.holds_wheels)(&manifest, &facts)?;
            has_prefix |= format.needs_prefix(&manifest, &facts)?;
        }
        let mut has_sdist = formats.iter().any(|format| format.is_of_sources());
        let selection = Selection::new(session, &manifest, &facts, options.purpose == Purpose::Edit)?;
        let selection = selection.without_output(&options.out);
        let about =
            About::load(&selection, &config.folder, project, &facts.project_version, makes_wheels || has_sdist)?;
        if has_sdist && let Err(error) = sdist::refuse_outside_files(&manifest, &facts, &about) {
            // A source package that nobody asked for must not cost the wheels.
            if !is_sdist_optional {
                return Err(error);
            }
            formats.retain(|format| !format.is_of_sources());
            has_sdist = false;
            session.observer.warn(&Diagnostic { message: format!("{}, so none is made", error.message), ..error });
        }
        let needs_generators = has_sdist && manifest.ships_generated_files();
        let toolkits = if options.purpose == Purpose::Release { manifest.wheel(&facts)?.cuda } else { Vec::new() };
        let python =
            if options.purpose == Purpose::Release { request.python.as_ref() } else { options.pythons.first() };
        let request = &Request {
            newest_gcc: matrix::common_gcc(&toolkits),
            python: python.cloned(),
            pyproject: Some(config.folder),
            // Later builds look for editable installs in `build/`.
            build_folder: if options.purpose == Purpose::Edit { None } else { request.build_folder.clone() },
            ..request.clone()
        };
        let mut stub_tools = None;
        // Stubs come from importing a module, which takes a Python for its CPU.
        if makes_wheels
            && options.purpose != Purpose::Edit
            && !request.platform.is_cross()
            && manifest.wheel(&facts)?.stubs
        {
            match type_stubs::tools(&session, &manifest) {
                Ok(tools) => stub_tools = Some(tools),
                Err(error) => {
                    let message = format!("the wheels get no type stubs: {}", error.message);
                    session.observer.warn(&Diagnostic { message, ..error });
                }
            }
        }
        let editable = None;
        let mut context =
            Context { session, manifest, facts, about, selection, editable, options, time, makes_wheels, stub_tools };
        let mut for_wheels =
            if makes_wheels || needs_generators { matrix::load(&context, request)? } else { Vec::new() };
        if let ([workspace], Purpose::Edit) = (&mut for_wheels[..], context.options.purpose) {
            let editable = context.options.renews.clone().unwrap_or_else(|| Editable::new(request, workspace));
            editable.move_in(workspace);
            context.editable = Some(editable);
        }
        let mut for_prefix = None;
        if has_prefix {
            let newest = torch_axis::listed(&context, &context.manifest.wheel(&context.facts)?)?.pop();
            let torch = newest.map(|(release, _)| release);
            let request = Request { torch, wants_tests: context.options.test, ..request.clone() };
            let workspace = cubinet_project::load(&session, folder, &request)?;
            for_prefix = Some(matrix::as_variant(&context, workspace, "prefix".to_owned()));
        }
        Ok(Self { context, formats, for_wheels, for_prefix })
    }

    /// Locks what packaging the project would install. One that describes no package has nothing to lock.
    pub fn lock_tools(session: Session<'a>, folder: &Path, request: &Request) -> Result<()> {
        let manifest = Manifest::load(folder)?;
        if request.cuda.is_none() && manifest.has_section(wheel::FORMAT.name) {
            let formats = vec![wheel::FORMAT.name.to_owned()];
            Self::load(session, folder, request, PackageOptions { formats, ..PackageOptions::default() })?;
        }
        if manifest.wheel(&Facts::default())?.stubs {
            type_stubs::tools(&session, &manifest)?;
        }
        match format_names().any(|name| manifest.has_section(name)) {
            true => session.home.packages().lock_fallback(PATCHELF, &[PATCHELF.to_owned()]),
            false => Ok(()),
        }
    }

    /// Whatever can be refused without building is refused here.
    pub fn prepare(&'a self) -> Result<Prepared<'a>> {
        let (context, variant) = (&self.context, |workspace| Variant::new(&self.context, workspace));
        let wheels = self.for_wheels.iter().map(|workspace| PlannedWheel::new(variant(workspace)?));
        let wheels = wheels.collect::<Result<_>>()?;
        let prefix = self.for_prefix.as_ref().map(variant).transpose()?;
        if context.options.purpose == Purpose::Release {
            context.wheel_selection()?.warn_of_idle_exclusions();
        }
        Prepared::new(Staged { context, wheels, prefix }, &self.formats)
    }
}

fn refuse_other_cubinet(config: &BuildConfig) -> Result<()> {
    // No marker will tell one Python from another for this.
    let (pin, own) = (config.build_pin("cubinet", &PythonVersion::new([3, 12, 0])), env!("CARGO_PKG_VERSION"));
    if pin.allows(own) {
        return Ok(());
    }
    Err(Diagnostic::usage(format!("this is Cubinet {own}, and {PYPROJECT} asks for {pin}"))
        .help("use that version, or change `requires` under [build-system]"))
}

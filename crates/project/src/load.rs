//! Makes a workspace: chooses the tools, reads the projects, and adds to the toolkit what they use.

use crate::cuda_need::may_need_cuda;
use crate::loader::Loader;
use crate::packages::{self, Finder, Interpreters, Search};
use crate::{Layout, Members, ProjectId, Unit, Use, Workspace, targets};
use cubinet_base::{Diagnostic, Result};
use cubinet_compiler::Toolkit;
use cubinet_fetch::{ToolkitPart, WantedPart};
use cubinet_manifest::{BaseProfile, CudaChoice, Facts, Linkage, Manifest};
use cubinet_toolchain::archs::{self, ArchChoice};
use cubinet_toolchain::{EnvFlags, Request, Session, host_compiler, tools};
use std::path::Path;

pub fn load(session: &Session, folder: &Path, request: &Request) -> Result<Workspace> {
    load_for(session, folder, &Members::load(folder)?, request, false)
}

/// For a manifest that is not on disk, and is in no workspace.
pub fn load_unsaved(session: &Session, manifest: Manifest, request: &Request) -> Result<Workspace> {
    let folder = manifest.top_folder().to_owned();
    load_for(session, &folder, &Members(vec![manifest]), request, false)
}

/// With `is_for_generators`, for the programs that a cross build runs here.
fn load_for(
    session: &Session,
    folder: &Path,
    members: &Members,
    request: &Request,
    is_for_generators: bool,
) -> Result<Workspace> {
    let (manifest, selected) = (members.top(), members.named(&request.members)?);
    let options = members.options(&request.options)?;
    let mut facts = Facts { platform: request.platform, ..Facts::local(request.profile.clone(), options) };
    facts.torch = request.torch.clone();
    let toolchain = manifest.toolchain(&facts)?;
    let mut pythons = Interpreters::new(session, folder, request, toolchain.python.clone());
    let named = toolchain.cuda.as_ref().map(|choice| choice.value.clone());
    let needs_cuda = || may_need_cuda(session, &members.0, &facts, &request.options);
    let choice = match request.cuda.clone().or(named.clone()) {
        None if !needs_cuda()? => Some(CudaChoice::None),
        None if members.0.iter().any(Manifest::uses_torch) && request.platform.os() == "linux" => {
            packages::torch_cuda(session, &mut pythons, toolchain.cuda_optional)?
        }
        Some(CudaChoice::None) if named != Some(CudaChoice::None) && !toolchain.cuda_optional && needs_cuda()? => {
            return Err(Diagnostic::usage("the project does not build without CUDA")
                .help("set `cuda-optional = true` under [toolchain] once its sources allow it"));
        }
        choice => choice,
    };
    let precheck = |toolkit: &Toolkit| {
        host_compiler::check_named(&toolchain, toolkit)?;
        let facts = Facts { cuda: Some(toolkit.version.clone()), ..facts.clone() };
        let (targets, _) = manifest.targets(&facts)?;
        targets.iter().try_for_each(|target| archs::check_list(toolkit, request, &target.settings.arch))
    };
    let (cuda, mut host) = tools::choose(session, request, choice.as_ref(), &toolchain, folder, &precheck)?;
    let [flags_in_cc, flags_in_cxx] =
        if is_for_generators { Default::default() } else { host.follow_environment(&toolchain, folder)? };
    facts.cuda = cuda.as_ref().map(|cuda| cuda.toolkit.version.clone());
    facts.compiler = Some((host.family, host.version.clone()));
    let finder = Finder::new(Search { session, host: &host, cuda: cuda.as_ref() }, folder, pythons);

    let env_flags = match is_for_generators {
        true => EnvFlags::for_build_machine()?,
        false if host.is_msvc() => EnvFlags::default(),
        false => EnvFlags::for_target()?,
    };
    let layout = Layout::of(folder, request);
    let empty = Workspace::new(layout, &session.home.folder, request.profile.clone(), cuda.clone(), host.clone());
    let workspace = Workspace { env_flags, flags_in_cc, flags_in_cxx, ..empty };
    let wants_one = request.profile.base == BaseProfile::Dev && !manifest.profile_sets_arch(&facts);
    let archs = cuda.as_ref().map(|cuda| ArchChoice::new(&cuda.toolkit, request, wants_one));
    let (mut workspace, finder) = Loader::new(request, members, archs.as_ref(), finder, workspace).run(facts)?;
    let is_selected = |id: &ProjectId| selected.iter().any(|member| member.folder == workspace.projects[*id].folder);
    workspace.selected = workspace.members.iter().copied().filter(is_selected).collect();
    targets::refuse_cycles(&workspace.units.raw)?;
    if let Some(archs) = &archs {
        let shared = manifest.shared_settings(&workspace.projects[workspace.top()].facts)?.arch;
        for unit in workspace.units.iter_mut() {
            // A library of another project must run wherever its user does.
            let has_say = workspace.members.contains(&unit.project) || shared.is_empty();
            unit.codes = archs.codes(if has_say { &unit.target.settings.arch } else { &shared })?;
        }
    }
    if request.line_info && !host.is_msvc() {
        workspace.units.iter_mut().for_each(add_line_info);
    }
    (workspace.cython, workspace.packages) = (finder.cython, finder.packages);
    if request.torch.is_some() || request.platform.is_cross() && !finder.parts.is_empty() {
        workspace.reach = crate::include_scan::scan(&workspace);
    }
    // These have gigabytes, and few extensions include the headers of torch that need them.
    let reached: Vec<&str> = finder.parts.into_iter().filter(|part| workspace.reach.may_include(part)).collect();
    let parts = wanted_parts(&workspace.units.raw, &reached);
    workspace.cuda = workspace.cuda.map(|cuda| cuda.with_parts(session, &parts)).transpose()?;
    workspace.python = finder.pythons.for_extensions;
    workspace.tool_python = finder.pythons.for_tools.map(|python| python.program);
    if request.platform.is_cross() && !workspace.host.is_msvc() && workspace.generators_run_built_programs() {
        let request = Request {
            platform: Default::default(),
            wants_tests: false,
            wants_benchmarks: false,
            target_python: None,
            ..request.clone()
        };
        let (layout, variant) = (workspace.layout.clone(), Some("native".to_owned()));
        workspace.native =
            Some(Box::new(Workspace { layout, variant, ..load_for(session, folder, members, &request, true)? }));
    }
    Ok(workspace)
}

/// Lets a tool name the source line of host and device code. The code itself stays as it is.
fn add_line_info(unit: &mut Unit) {
    // These hold the lines already, and nvcc warns of both together.
    let has_device_debug = |flag: &str| ["-G", "--device-debug"].contains(&flag);
    let has_lines = unit.flag_lists().flat_map(|flags| &flags.cuda).any(|flag| has_device_debug(&flag.value));
    let (name, flags) = (&unit.target.name, &mut unit.target.settings.flags);
    flags.host.insert(0, name.with("-g".to_owned()));
    if !has_lines {
        flags.cuda.push(name.with("-lineinfo".to_owned()));
    }
}

/// The toolkit's libraries that the targets use, and those whose headers the packages include.
fn wanted_parts(units: &[Unit], of_packages: &[&str]) -> Vec<WantedPart> {
    // Which kind a link takes is decided later, so one request for static libraries fetches them for all.
    let mut kinds = units.iter().filter_map(|unit| unit.target.settings.cuda_link.as_ref());
    let is_static = kinds.any(|kind| kind.value == Linkage::Static);
    let used = units.iter().flat_map(Unit::uses).filter_map(|used| match used {
        Use::Cuda(library, kind) => Some((library.part, kind.map_or(is_static, |kind| kind == Linkage::Static))),
        _ => None,
    });
    let names = used.chain(of_packages.iter().map(|part| (*part, false)));
    names.filter_map(|(name, is_static)| Some((ToolkitPart::named(name)?, is_static))).collect()
}

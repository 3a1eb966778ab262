//! The releases of torch that wheels are built for, and which of them exist for a toolkit.

use crate::Purpose;
use crate::context::Context;
use cubinet_base::{Blame, Diagnostic, Place, PlaceContext, Result, Version, variable};
use cubinet_fetch::Release;
use cubinet_manifest::{Binding, CudaChoice, Facts, Manifest, Target, TargetKind, Wheel};
use cubinet_project::packages::frameworks::{TORCH, bounds_of, suitable_wheel};
use cubinet_project::{Use, Workspace};
use cubinet_toolchain::python::TorchWheel;
use cubinet_toolchain::toolkit;
use std::collections::HashSet;
use std::path::PathBuf;

/// Oldest first, each with its place in the manifest. Empty if each Python's own torch is taken.
pub fn listed(context: &Context, wheel: &Wheel) -> Result<Vec<(Version, Option<Place>)>> {
    let mut releases: Vec<_> = match &context.options.torches[..] {
        _ if context.options.purpose != Purpose::Release => Vec::new(),
        [] => wheel.torch.iter().map(|release| (release.value.clone(), Some(release.place.clone()))).collect(),
        given => given.iter().map(|release| (release.clone(), None)).collect(),
    };
    if let Some((_, place)) = releases.first()
        && !context.manifest.uses_torch()
        && !will_be_tied(&context.manifest, &context.facts, &mut HashSet::new())
    {
        return Err(Diagnostic::usage("releases of torch are listed, and no target uses torch")
            .at(place.as_ref())
            .help("give an extension `binding = \"torch\"` or `\"torch-stable\"`, or take the list out"));
    }
    releases.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(releases)
}

/// Whether what it ships uses more of torch than the stable ABI, and so runs with one release alone.
pub fn is_tied(workspace: &Workspace) -> bool {
    let uses = workspace.units.iter().filter(|unit| !unit.is_test()).flat_map(|unit| unit.uses());
    uses.filter_map(Use::package).any(|id| workspace.packages[id].name == TORCH)
}

/// The same before a torch is chosen to load the project with, from its manifest and those of its path dependencies.
/// What is wrong in them is for loading to say.
fn will_be_tied(manifest: &Manifest, facts: &Facts, seen: &mut HashSet<PathBuf>) -> bool {
    let ties = |target: &Target| match &target.kind {
        TargetKind::Test(_) => false,
        TargetKind::Extension(binding) if binding.value == Binding::Torch => true,
        _ => target.settings.uses.iter().any(|name| name.value == TORCH),
    };
    if manifest.targets(facts).is_ok_and(|(targets, _)| targets.iter().any(ties)) {
        return true;
    }
    let wanted = manifest.dependencies(facts).unwrap_or_default().into_iter().filter(|it| it.is_wanted);
    for folder in wanted.filter_map(|dependency| manifest.folder.join(dependency.path?.value).canonicalize().ok()) {
        if seen.insert(folder.clone())
            && let Ok(other) = Manifest::load(&folder)
            && let Ok(options) = other.options(&[])
            && will_be_tied(&other, &Facts { options, ..facts.clone() }, seen)
        {
            return true;
        }
    }
    false
}

/// The wheels of `release` to build against with the toolkit. `None`, with a note, if there are none.
pub fn published(
    context: &Context,
    release: &Version,
    place: Option<&Place>,
    choice: Option<&CudaChoice>,
) -> Result<Option<Release>> {
    let (session, platform, bounds) = (&context.session, context.facts.platform, bounds_of(release));
    let cuda = match choice {
        Some(CudaChoice::System) => Some(toolkit::system(session)?.toolkit.version.release()),
        // The toolkit for a range is not chosen yet, and the build refuses a torch that does not suit it.
        choice => choice.and_then(|choice| choice.to_string().parse::<Version>().ok()),
    };
    if TorchWheel::find(session, &bounds, None, platform).at(place)?.is_none() {
        return Err(Diagnostic::usage(format!("there is no torch {release} for {platform}"))
            .at(place)
            .help("name a release that PyPI has; if it has this one now, run `cubinet lock --update`"));
    }
    let facts = Facts { cuda: cuda.clone(), torch: Some(release.clone()), ..context.facts.clone() };
    let is_stable = !will_be_tied(&context.manifest, &facts, &mut HashSet::new());
    let pair = format!("torch {release} with CUDA {}", cuda.as_ref().map(Version::to_string).unwrap_or_default());
    match suitable_wheel(session, &bounds, cuda.as_ref().map(Version::major), platform, is_stable) {
        Ok(Some(wheel)) => return Ok(Some(wheel.release)),
        Ok(None) => {
            let cause = match variable("CUBINET_TORCH_INDEX").as_deref() {
                Some("off") => "PyPI has no such build, and CUBINET_TORCH_INDEX is off",
                _ => "there is no such build of torch",
            };
            session.observer.note("Skipped", &format!("{pair}: {cause}"));
        }
        // Many machines reach only a mirror of PyPI, and the other pairs are still worth having.
        Err(error) if error.blame == Blame::Failure => {
            let message = format!("no wheel is made for {pair}, which PyPI lacks: {}", error.message);
            session.observer.warn(&Diagnostic { message, ..error });
        }
        Err(error) => return Err(error.at(place)),
    }
    Ok(None)
}

/// The local part of a wheel's version, such as `cu128torch2.10`: what varies and is not in its name.
pub fn label(context: &Context, wheel: &Wheel, workspace: &Workspace) -> Option<String> {
    let (manifest, facts) = (&context.manifest, &workspace.root_project().facts);
    let torch = facts.torch.as_ref()?;
    let cuda = facts.cuda.as_ref().map_or("cpu".to_owned(), |cuda| format!("cu{}{}", cuda.major(), cuda.part(1)));
    if is_tied(workspace) && !manifest.wheel_name_has("torch.") {
        Some(format!("{cuda}torch{torch}"))
    } else if wheel.cuda.len() > 1 && !manifest.wheel_name_has("cuda.") {
        Some(cuda)
    } else {
        None
    }
}

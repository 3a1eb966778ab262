//! The releases of torch that wheels are built for, and which of them exist for a toolkit.

use crate::Purpose;
use crate::context::Context;
use cubinet_base::{Blame, Diagnostic, Place, PlaceContext, Result, Version};
use cubinet_fetch::Release;
use cubinet_manifest::{CudaChoice, Wheel};
use cubinet_project::packages::frameworks::{bounds_of, suitable_wheel};
use cubinet_toolchain::python::TorchWheel;
use cubinet_toolchain::toolkit;

/// Oldest first, each with its place in the manifest. Empty if each Python's own torch is taken.
pub fn listed(context: &Context, wheel: &Wheel) -> Result<Vec<(Version, Option<Place>)>> {
    let mut releases: Vec<_> = match &context.options.torches[..] {
        _ if context.options.purpose != Purpose::Release => Vec::new(),
        [] => wheel.torch.iter().map(|release| (release.value.clone(), Some(release.place.clone()))).collect(),
        given => given.iter().map(|release| (release.clone(), None)).collect(),
    };
    if let Some((_, place)) = releases.first()
        && !context.manifest.uses_torch()
    {
        return Err(Diagnostic::usage("releases of torch are listed, and no target uses torch")
            .at(place.as_ref())
            .help("give an extension `binding = \"torch\"` or `\"torch-stable\"`, or take the list out"));
    }
    releases.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(releases)
}

/// Those of `releases` that are published for the toolkit. For the stable ABI, the oldest serves the others.
pub fn for_toolkit(
    context: &Context,
    releases: &[(Version, Option<Place>)],
    choice: Option<&CudaChoice>,
) -> Result<Vec<(Version, Release)>> {
    let (session, platform, is_stable) =
        (&context.session, context.facts.platform, !context.manifest.is_tied_to_torch());
    let cuda = match choice {
        Some(CudaChoice::System) => Some(toolkit::system(session)?.toolkit.version.release()),
        // The toolkit for a range is not chosen yet, and the build refuses a torch that does not suit it.
        choice => choice.and_then(|choice| choice.to_string().parse::<Version>().ok()),
    };
    let mut found = Vec::new();
    for (release, place) in releases {
        let bounds = bounds_of(release);
        if TorchWheel::find(session, &bounds, None, platform).at(place.as_ref())?.is_none() {
            return Err(Diagnostic::usage(format!("there is no torch {release} for {platform}"))
                .at(place.as_ref())
                .help("name a release that PyPI has; if it has this one now, run `cubinet lock --update`"));
        }
        let pair = format!("torch {release} with CUDA {}", cuda.as_ref().map(Version::to_string).unwrap_or_default());
        match suitable_wheel(session, &bounds, cuda.as_ref().map(Version::major), platform, is_stable) {
            Ok(Some(wheel)) => found.push((release.clone(), wheel.release)),
            Ok(None) => session.observer.note("Skipped", &format!("{pair}: there is no such build of torch")),
            // Many machines reach only a mirror of PyPI, and the other pairs are still worth having.
            Err(error) if error.blame == Blame::Failure => {
                let message = format!("no wheel is made for {pair}, which PyPI lacks: {}", error.message);
                session.observer.warn(&Diagnostic { message, ..error });
            }
            Err(error) => return Err(error.at(place.as_ref())),
        }
        if is_stable && !found.is_empty() {
            break;
        }
    }
    Ok(found)
}

/// The local part of a wheel's version, such as `cu128torch2.10`: what varies and is not in its name.
pub fn label(context: &Context, wheel: &Wheel, torch: &Version, cuda: Option<&Version>) -> Option<String> {
    let manifest = &context.manifest;
    let cuda = cuda.map_or("cpu".to_owned(), |cuda| format!("cu{}{}", cuda.major(), cuda.part(1)));
    if manifest.is_tied_to_torch() && !manifest.wheel_name_has("torch.") {
        Some(format!("{cuda}torch{torch}"))
    } else if wheel.cuda.len() > 1 && !manifest.wheel_name_has("cuda.") {
        Some(cuda)
    } else {
        None
    }
}

//! Whether a build needs a toolkit, for its own sake or for that of the sources that it depends on.

use crate::packages::{Contents, Sources};
use cubinet_base::{PlaceContext, Result};
use cubinet_manifest::{Facts, Manifest};
use cubinet_toolchain::Session;
use std::collections::HashSet;
use std::path::PathBuf;

/// `facts` are those of the first manifest. This fetches the sources of dependencies, but only if nothing else tells.
pub fn may_need_cuda(
    session: &Session,
    manifests: &[Manifest],
    facts: &Facts,
    given: &[(String, String)],
) -> Result<bool> {
    if manifests.iter().any(Manifest::may_need_cuda) {
        return Ok(true);
    }
    let mut open: Vec<(PathBuf, Vec<(String, String)>)> = Vec::new();
    for manifest in manifests {
        open.push((
            manifest.folder.clone(),
            given.iter().filter(|(name, _)| manifest.has_option(name)).cloned().collect(),
        ));
    }
    let mut seen: HashSet<PathBuf> = open.iter().map(|(folder, _)| folder.clone()).collect();
    while let Some((folder, given)) = open.pop() {
        let loaded;
        let manifest = match manifests.iter().find(|manifest| manifest.folder == folder) {
            Some(manifest) => manifest,
            None => {
                loaded = Manifest::load(&folder)?;
                &loaded
            }
        };
        if manifest.may_need_cuda() {
            return Ok(true);
        }
        let facts = Facts { options: manifest.options(&given)?, ..facts.clone() };
        for dependency in manifest.dependencies(&facts)?.into_iter().filter(|dependency| dependency.is_wanted) {
            let Some(sources) = Sources::of(session, &folder, &dependency).at(&dependency.name.place)? else {
                continue;
            };
            match sources.contents(&dependency) {
                Contents::Project if seen.insert(sources.folder.clone()) => {
                    open.push((sources.folder, dependency.options))
                }
                Contents::Cmake if sources.asks_for_cuda() => return Ok(true),
                _ => {}
            }
        }
    }
    Ok(false)
}

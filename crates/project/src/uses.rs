//! What the names in a target's `uses` stand for.

use crate::CudaLibrary;
use crate::ids::{GeneratorId, PackageId, UnitId};
use crate::packages::Finder;
use cubinet_base::Result;
use cubinet_manifest::{At, Linkage};
use std::collections::BTreeMap;

/// NVIDIA's libraries that are packages of their own, and that `cuda.NAME` stands for all the same.
const BESIDE_TOOLKIT: [&str; 2] = ["cudnn", "nccl"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Library(UnitId, Linkage),
    Package(PackageId),
    /// With its kind, if the name gives one.
    Cuda(&'static CudaLibrary, Option<Linkage>),
    Generator(GeneratorId),
    /// Its files are embedded in the target that names it.
    Kernel(UnitId),
}

impl Use {
    pub fn library(&self) -> Option<(UnitId, Linkage)> {
        if let Self::Library(id, kind) = *self { Some((id, kind)) } else { None }
    }

    pub fn package(&self) -> Option<PackageId> {
        if let Self::Package(id) = *self { Some(id) } else { None }
    }

    pub fn kernel(&self) -> Option<UnitId> {
        if let Self::Kernel(id) = *self { Some(id) } else { None }
    }

    pub fn generator(&self) -> Option<GeneratorId> {
        if let Self::Generator(id) = *self { Some(id) } else { None }
    }
}

fn cuda_use(name: &str) -> Option<Use> {
    let name = name.strip_prefix("cuda.")?;
    let with_kind = |kind| Some((name.strip_suffix(&format!(".{kind}"))?, Some(kind)));
    let (name, kind) = with_kind(Linkage::Static).or_else(|| with_kind(Linkage::Shared)).unwrap_or((name, None));
    Some(Use::Cuda(CudaLibrary::named(name)?, kind))
}

/// `known` are the project's own names. In a build without CUDA, its libraries stand for nothing.
pub fn resolve(names: &[At<String>], known: &BTreeMap<String, Vec<Use>>, finder: &mut Finder) -> Result<Vec<Use>> {
    let mut uses = Vec::new();
    for name in names {
        let mut owners = name.value.match_indices('.').filter_map(|(end, _)| known.get(&name.value[..end]));
        if let Some(found) = known.get(&name.value).or_else(|| owners.find(|uses| uses.is_empty())) {
            uses.extend(found);
        } else if let Some(library) = cuda_use(&name.value) {
            if finder.search.cuda.is_some() {
                uses.push(library);
            }
        } else if let Some(package) = name.value.strip_prefix("cuda.").filter(|name| BESIDE_TOOLKIT.contains(name)) {
            if let Some(declared) = known.get(package) {
                uses.extend(declared);
            } else if finder.search.cuda.is_some() {
                uses.push(Use::Package(finder.built_in(&name.with(package.to_owned()))?));
            }
        } else if Finder::BUILT_IN.contains(&name.value.as_str()) {
            uses.push(Use::Package(finder.built_in(name)?));
        } else {
            let of_cuda = || CudaLibrary::names().chain(BESIDE_TOOLKIT);
            let built_in = of_cuda().map(|name| format!("cuda.{name}")).chain(Finder::BUILT_IN.map(str::to_owned));
            let choices: Vec<String> = known.keys().cloned().chain(built_in).collect();
            let with_prefix = format!(
                "cuda.{}",
                name.value.trim_start_matches("CUDA::").to_lowercase().replace("_static", ".static")
            );
            let is_of_cuda = cuda_use(&with_prefix).is_some() || choices.contains(&with_prefix);
            let help = match cubinet_base::nearest(&name.value, &choices) {
                _ if is_of_cuda => format!("did you mean `{with_prefix}`?"),
                Some(near) => format!("did you mean `{near}`?"),
                None if name.value.starts_with("cuda.") => {
                    format!("CUDA's libraries are: {}", of_cuda().collect::<Vec<_>>().join(", "))
                }
                None if name.value.contains("::") => {
                    format!(
                        "name it as the manifest does, as in `{}`",
                        name.value.split("::").next().unwrap_or_default()
                    )
                }
                None if name.value.starts_with("kernel.") => {
                    "a target can embed only its own project's kernels".to_owned()
                }
                None => format!("add [lib.{0}], or `{0} = \"*\"` under [dependencies]", name.value),
            };
            let cause = format!("no library, dependency or generator is named `{}`", name.value);
            return Err(name.error(cause).help(help));
        }
    }
    Ok(uses)
}

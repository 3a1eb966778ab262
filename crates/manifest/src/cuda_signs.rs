//! Tells from a manifest alone whether a build could need a toolkit, before one is chosen.

use crate::node::Node;
use crate::sources::find_sources;
use std::path::Path;

/// Packages that are built on CUDA, or whose headers include its own.
pub const CUDA_PACKAGES: [&str; 8] =
    ["nccl", "cudnn", "cutlass", "cutensor", "cusparselt", "nvshmem", "cccl", "nvbench"];

/// The sections that say what is built.
const BUILT: [&str; 8] = ["build", "profile", "generate", "lib", "bin", "test", "bench", "extension"];

/// Their values are the user's own words.
const FREE_TEXT: [&str; 3] = ["env", "for-each", "options"];

/// For the manifest in `folder`, without the sources of its dependencies.
pub(crate) fn has_any(folder: &Path, root: &Node) -> bool {
    let in_section = |name: &str| {
        let Some(section) = root.get(name) else { return false };
        let texts = |keys: &[&str]| section.values_of(keys).into_iter().map(Node::text);
        let tables: Vec<&Node> =
            if name == "build" { vec![section] } else { section.entries().iter().map(|(_, table)| table).collect() };
        tables.into_iter().any(has_cuda_key)
            || section.values_of(&["sources"]).into_iter().any(|pattern| may_match_cuda(folder, pattern))
            || texts(&["outputs"]).any(|output| output.ends_with(".cu") || output.ends_with('}'))
            || texts(&["language"]).any(|language| language == "cuda")
            || texts(&["binding"]).any(|binding| binding.starts_with("torch"))
            || texts(&["uses", "public-uses"]).any(|name| name.starts_with("cuda.") || name == "torch")
            || section.mentions(&|text| text.contains("{cuda."))
    };
    let is_for_cuda = |(name, table): &(crate::At<String>, Node)| {
        let mut texts = table.values_of(&["conda", "uses"]).into_iter().map(Node::text);
        name.value == "torch"
            || CUDA_PACKAGES.contains(&name.value.as_str())
            || name.value.starts_with("cuda")
            || texts.any(|text| text.contains("cuda") || CUDA_PACKAGES.iter().any(|name| text.starts_with(name)))
            || has_cuda_key(table)
    };
    root.get("kernel").is_some()
        || ["toolchain", "wheel"].into_iter().filter_map(|name| root.get(name)).any(has_cuda_key)
        || BUILT.into_iter().any(in_section)
        || root.section("dependencies").iter().any(is_for_cuda)
}

fn has_cuda_key(node: &Node) -> bool {
    let tables = node.items().iter().flat_map(Node::entries);
    tables.filter(|(key, _)| !FREE_TEXT.contains(&key.value.as_str())).any(|(key, inner)| {
        key.value.contains("cuda") || ["arch", "rdc", "device-lto"].contains(&key.value.as_str()) || has_cuda_key(inner)
    })
}

fn may_match_cuda(folder: &Path, pattern: &Node) -> bool {
    let text = pattern.text();
    let ending = text.rsplit('.').next().unwrap_or_default();
    if text.starts_with('!') {
        return false;
    }
    if !ending.contains(['*', '?', '}', ']']) {
        return ending == "cu";
    }
    // With a placeholder it matches nothing yet.
    let found = find_sources(folder, &[pattern.with(text)]);
    found.map_or(true, |files| files.iter().any(|file| file.value.ends_with(".cu")))
}

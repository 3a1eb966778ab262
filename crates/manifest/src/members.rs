//! `[workspace]`: which projects belong to one, and what a member takes from it.

use crate::model::Texts;
use crate::node::{At, FILE_NAME, Node};
use crate::sources::find_sources;
use cubinet_base::{IoContext, Result, paths};
use std::path::{Path, PathBuf};

/// The manifest at the top of a member's workspace.
#[derive(Debug)]
pub(crate) struct Parent {
    pub folder: PathBuf,
    pub root: Node,
}

/// The real folders of the members that the manifest in `folder` lists.
pub(crate) fn listed(folder: &Path, root: &Node) -> Result<Vec<At<PathBuf>>> {
    let Some(names) = root.get("workspace").and_then(|workspace| workspace.get("members")) else {
        return Ok(Vec::new());
    };
    let mut manifests: Texts =
        names.items().iter().map(|name| name.with(format!("{}/{FILE_NAME}", name.text()))).collect();
    // The source package of one member holds only those that it needs.
    if folder.join("PKG-INFO").is_file() {
        manifests
            .retain(|name| name.value.starts_with('!') || find_sources(folder, std::slice::from_ref(name)).is_ok());
    }
    let (top, mut members) = (folder.canonicalize().cannot("find", folder)?, Vec::<At<PathBuf>>::new());
    for manifest in find_sources(folder, &manifests)? {
        let member = folder.join(&manifest.value).with_file_name("");
        let member = member.canonicalize().cannot("find", &member)?;
        // A member finds its workspace by looking upwards.
        if !member.starts_with(&top) {
            let error = manifest.error(format!("{} lies outside the workspace's folder", member.display()));
            return Err(error.help("move it inside, or name it under [dependencies] with `path`"));
        }
        if member != top && members.iter().all(|known| known.value != member) {
            members.push(manifest.with(member));
        }
    }
    Ok(members)
}

/// The workspace that has the project in `folder` as a member. `check` is given each that could.
pub(crate) fn enclosing(folder: &Path, check: impl Fn(&Node) -> Result<()>) -> Result<Option<Parent>> {
    for above in folder.ancestors().skip(1) {
        // What is wrong with another project's manifest is no concern of this one.
        let text = std::fs::read_to_string(above.join(FILE_NAME)).unwrap_or_default();
        let starts_workspace =
            |line: &str| line.trim_start_matches(['\u{feff}', '[', ' ', '\t']).starts_with("workspace");
        if !text.lines().any(starts_workspace) {
            continue;
        }
        let root = Node::read_manifest(above)?;
        check(&root)?;
        let real = folder.canonicalize().cannot("find", folder)?;
        if listed(above, &root)?.iter().any(|member| member.value == real) {
            return Ok(Some(Parent { folder: above.to_owned(), root }));
        }
    }
    Ok(None)
}

/// Refuses what only the workspace's own manifest can decide.
pub(crate) fn check_member(member: &Node, parent: &Parent) -> Result<()> {
    let file = parent.folder.join(FILE_NAME);
    if let Some(inner) = member.get("workspace") {
        let error = inner.error(format!("this workspace is a member of that in {}", file.display()));
        return Err(error.help("list its members there, and remove this table"));
    }
    let shared = |key: &str| parent.root.get("toolchain")?.get(key);
    let differs = |(key, value): &&(At<String>, Node)| !shared(&key.value).is_some_and(|shared| shared.equals(value));
    let Some((key, _)) = member.section("toolchain").iter().find(differs) else { return Ok(()) };
    let error = key.error("all members of a workspace are built with one toolchain");
    Err(error.help(format!("move `{}` to [toolchain] in {}", key.value, file.display())))
}

/// Makes `path` start at `folder`, if it stands in the manifest of another.
pub(crate) fn rebase(folder: &Path, path: &mut At<String>) {
    rebase_after("", folder, path);
}

/// The same for a flag of a link, if it names a library or a folder of them.
pub(crate) fn rebase_link_flag(folder: &Path, flag: &mut At<String>) {
    if flag.value.len() > 2 && flag.value.starts_with("-L") {
        rebase_after("-L", folder, flag);
    } else if !flag.value.starts_with('-') && flag.place.file.path.with_file_name(&flag.value).exists() {
        rebase(folder, flag);
    }
}

fn rebase_after(option: &str, folder: &Path, text: &mut At<String>) {
    let (Some(written_in), path) = (text.place.file.path.parent(), Path::new(&text.value[option.len()..])) else {
        return;
    };
    if written_in != folder && path.is_relative() {
        text.value = format!("{option}{}", paths::relative(folder, written_in).join(path).display());
    }
}

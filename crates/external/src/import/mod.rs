//! A manifest from a configured CMake project.
//!
//! `reply` reads what CMake's File API says, `targets` puts each target in the manifest's words, and `tidy` lifts what
//! they share and folds those that follow a pattern.

mod flags;
mod link;
mod packages;
mod places;
mod reply;
mod sources;
mod table;
mod targets;
mod tidy;

use crate::cmake::CmakeProject;
use cubinet_base::{Result, unique};
use reply::Reply;
use std::path::PathBuf;
use table::{Table, quoted};

/// Copies of the files that CMake wrote while it configured go in this folder of the project.
pub const COPIES: &str = "configured";

pub struct Imported {
    pub manifest: String,
    /// Each file's place in the project, and its content.
    pub copies: Vec<(PathBuf, Vec<u8>)>,
    /// What the manifest does not do as CMake did.
    pub left_out: Vec<String>,
    pub targets: usize,
}

/// `project` has been configured.
pub fn import(project: &CmakeProject) -> Result<Imported> {
    let reply = Reply::read(&project.layout)?;
    let mut reader = targets::Reader::new(&reply, project);
    let mut targets = reader.targets();
    let count = targets.len();
    let shared = tidy::lift(&mut targets);
    targets.iter_mut().for_each(|target| tidy::use_globs(target, &project.layout.root));
    let targets = tidy::gather(tidy::fold(targets));

    let mut about = Table::default();
    about.set("name", quoted(&targets::plain_name(&reply.project)));
    let version = reply.variable("CMAKE_PROJECT_VERSION").filter(|version| !version.is_empty());
    version.inspect(|version| about.set("version", quoted(version)));
    let mut toolchain = Table::default();
    let cuda = project.setup.toolkit_version().filter(|_| reader.uses_cuda);
    cuda.inspect(|release| toolchain.set("cuda", quoted(&release.to_string())));
    let mut sections =
        vec![about.text("project"), toolchain.text("toolchain"), shared.text("build"), reader.packages.text()];
    sections.extend(targets.iter().map(table::Target::text));
    sections.retain(|section| !section.is_empty());

    let mut left_out = unique(reader.left_out);
    left_out.extend(reply.of_the_whole_project(&project.layout));
    Ok(Imported {
        manifest: sections.join("\n"),
        copies: reader.copies.into_iter().collect(),
        left_out,
        targets: count,
    })
}

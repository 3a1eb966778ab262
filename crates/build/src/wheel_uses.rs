//! The built files that `uses` under `[wheel]` puts among a project's Python modules.

use crate::kernel_files::in_python_package;
use crate::locations::generator_outputs;
use camino::Utf8PathBuf;
use cubinet_manifest::At;
use cubinet_project::{ProjectId, Use, Workspace};

/// The outputs of generators and the files of kernels, each after its path among the modules.
pub fn generated_modules(workspace: &Workspace, project: ProjectId, uses: &[At<String>]) -> Vec<(String, Utf8PathBuf)> {
    let (names, mut modules) = (&workspace.projects[project].names, in_python_package(workspace, project, uses));
    let named = uses.iter().filter(|name| name.value.starts_with("generate."));
    for id in named.filter_map(|name| names.get(&name.value)).flatten().filter_map(Use::generator) {
        let places = workspace.generators[id].outputs().iter().map(|output| output.value.clone());
        modules.extend(places.zip(generator_outputs(workspace, id)));
    }
    modules
}

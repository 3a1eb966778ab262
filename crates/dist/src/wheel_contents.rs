//! What goes in a wheel: built files, Python sources and data.

use crate::about::at;
use crate::variant::Variant;
use camino::Utf8PathBuf;
use cubinet_base::{Result, paths};
use cubinet_build::contents::{PythonFiles, Selection};
use cubinet_build::export::Content;
use cubinet_build::locations::{named_folder, product, shared_names};
use cubinet_build::wheel_uses::generated_modules;
use cubinet_manifest::{At, Linkage, TargetKind};
use cubinet_project::{UnitId, Use};
use serde_json::json;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// The folders that a wheel's data can be installed to.
const DATA_FOLDERS: [&str; 3] = ["data", "headers", "scripts"];

/// What the build makes for a wheel. Each has its place, and its file.
#[derive(Default)]
pub struct Products {
    pub modules: Vec<(String, Utf8PathBuf)>,
    pub libraries: Vec<(String, Utf8PathBuf)>,
    pub programs: Vec<(String, Utf8PathBuf)>,
    /// The targets among all these.
    pub units: Vec<UnitId>,
}

impl Products {
    pub fn of(variant: &Variant, uses: &[At<String>]) -> Result<Self> {
        let (workspace, mut products) = (variant.workspace, Self::default());
        let (names, mut loaded) = (&workspace.root_project().names, Vec::new());
        for (unit, _) in workspace.extensions() {
            let file = product(workspace, unit, Linkage::Shared);
            products.modules.push((paths::text(paths::relative(&workspace.output().join("lib"), file.as_ref())), file));
            loaded.extend(unit.uses());
        }
        let is_extension = |unit: &cubinet_project::Unit| unit.section() == "extension" && unit.target.install;
        products.units.extend(workspace.own_units().filter(|(_, unit)| is_extension(unit)).map(|(index, _)| index));
        products.modules.extend(generated_modules(workspace, workspace.root(), uses));
        for name in uses {
            if cubinet_base::starts_with_any(&name.value, &["generate.", "kernel."]) && names.contains_key(&name.value)
            {
                continue;
            }
            for index in name.read(|name| workspace.named(name))? {
                let unit = &workspace.units[index];
                match &unit.target.kind {
                    TargetKind::Library(library) if library.kinds.contains(&Linkage::Shared) => {
                        loaded.push(Use::Library(index, Linkage::Shared))
                    }
                    TargetKind::Program => {
                        products.units.push(index);
                        products.programs.push((unit.name().to_owned(), product(workspace, unit, Linkage::Shared)));
                        loaded.extend(unit.uses());
                    }
                    _ => {
                        let error = name.error(format!(
                            "`{}` is no generator, program or shared library, nor `kernel.NAME`",
                            name.value
                        ));
                        return Err(error.help("take it out; extensions and what they link are in the wheel unasked"));
                    }
                }
            }
        }
        for index in variant.graph.shared_libraries(workspace, loaded.iter()) {
            let unit = &workspace.units[index];
            let file = product(workspace, unit, Linkage::Shared);
            products.units.push(index);
            products.libraries.push((shared_names(workspace, unit).soname, file));
        }
        Ok(products)
    }
}

/// The Python files, unless one of them would hide an extension.
pub fn python_files(variant: &Variant, selection: &Selection, named: Option<&At<String>>) -> Result<PythonFiles> {
    let (workspace, about) = (variant.workspace, &variant.context.about);
    let found = PythonFiles::find(selection, workspace, named, &about.folder, &about.pyproject.metadata)?;
    for (unit, _) in workspace.extensions() {
        if let Some(file) = found.twin_of(unit.name()) {
            let cause = format!("two files would be the module `{}`: this one, and {file}", unit.name());
            return Err(unit.target.name.error(cause).help("remove that file, which another build has left"));
        }
    }
    Ok(found)
}

/// The files of the folder that `data` names, each with its path from there.
pub fn data_files(variant: &Variant, selection: &Selection) -> Result<Vec<(String, Utf8PathBuf)>> {
    let about = &variant.context.about;
    let Some(name) = about.pyproject.data.as_ref().map(at) else { return Ok(Vec::new()) };
    let top = PathBuf::from(named_folder(&about.folder, &name)?);
    let mut data = Vec::new();
    for file in selection.files_in(&top)? {
        let place = paths::text(paths::relative(&top, &file));
        if place.split_once('/').is_some_and(|(folder, _)| DATA_FOLDERS.contains(&folder)) {
            data.push((place, paths::text(file).into()));
        } else if !place.starts_with('.') {
            let error = name.error(format!("a wheel has no place for {}", file.display()));
            return Err(error.help(format!("move it to one of these folders there: {}", DATA_FOLDERS.join(", "))));
        }
    }
    Ok(data)
}

/// The files that put a variant's folder on Python's path, so that variants can be installed together, each with its
/// text. `plain` is the name that all variants share, `own` this one's, and `others` are the wheel's other files.
pub fn side_by_side(variant: &Variant, plain: &str, own: &str, others: &[(String, Content)]) -> [(String, String); 2] {
    let site = format!("{own}.site/");
    let names: BTreeSet<&str> =
        others.iter().filter_map(|(place, _)| place.strip_prefix(&site)?.split(['/', '.']).next()).collect();
    let units = variant.workspace.units.iter().filter(|unit| !unit.is_test() && unit.has_cuda_sources());
    let codes: Vec<_> = units.flat_map(|unit| &unit.codes).collect();
    let machine: BTreeSet<u16> = codes.iter().filter(|code| code.machine).map(|code| code.arch.number).collect();
    let ptx: BTreeSet<u16> = codes.iter().filter(|code| code.ptx).map(|code| code.arch.number).collect();
    let cuda = variant.cuda().map_or(Vec::new(), |cuda| cuda.release().0);
    let arguments =
        [json!(plain), json!(names), json!(cuda), json!(machine), json!(ptx)].map(|value| value.to_string());
    let call = format!("sys.meta_path.insert(0, Variant({}))", arguments.join(", "));
    [
        (format!("{own}.pth"), format!("{own}.site\nimport _{own}_variant\n")),
        (format!("{site}_{own}_variant.py"), format!("{}\n\n{call}\n", include_str!("side_by_side.py"))),
    ]
}

//! The Python side of a package under trial.

use crate::formats::deb::python_metadata;
use crate::variant::Variant;
use crate::wheels::PlannedWheel;
use camino::Utf8PathBuf;
use cubinet_base::{Result, unique};
use cubinet_formats::Metadata;
use cubinet_manifest::Component;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Modules {
    /// What must import: the top packages and modules, and entry points as in `module:function`.
    pub names: Vec<String>,
    /// The project's files and folders that a test could take in place of what is installed.
    pub sources: HashSet<PathBuf>,
}

impl Modules {
    pub fn of_wheel(wheel: &PlannedWheel) -> Self {
        let files = [&wheel.modules.sources[..], &wheel.modules.built].concat();
        let mut modules = Self::of(&files, Some(&wheel.metadata));
        modules.sources.extend(wheel.sources());
        modules
    }

    /// For debs and tarballs. `has_scripts` says whether they have commands for the entry points.
    pub fn of_prefix(variant: &Variant, has_scripts: bool) -> Result<Self> {
        let mut files = Vec::new();
        for (place, component, content) in variant.installed(&[Component::Python])? {
            if let (Component::Python, Some(place), Some(file)) =
                (component, place.strip_prefix("lib/"), content.copied())
            {
                files.push((place.to_owned(), file.clone()));
            }
        }
        let metadata = if has_scripts { python_metadata(variant)? } else { None };
        Ok(Self::of(&files, metadata.as_ref()))
    }

    /// Each of `files` comes with its path from the folder that Python imports from.
    fn of(files: &[(String, Utf8PathBuf)], metadata: Option<&Metadata>) -> Self {
        let names =
            files.iter().filter_map(|(place, _)| place.strip_suffix("/__init__.py").or(place.strip_suffix(".py")));
        let names = names.filter(|name| !name.contains(['/', '-']) && *name != "__main__").map(str::to_owned);
        let scripts = metadata.into_iter().flat_map(Metadata::scripts).map(|(_, target)| target);
        // A package's whole folder counts, as Python would find there what the package lacks.
        let tops: BTreeSet<&str> = files.iter().filter_map(|(place, file)| file.as_str().strip_suffix(place)).collect();
        let firsts: BTreeSet<&str> = files.iter().filter_map(|(place, _)| place.split('/').next()).collect();
        let sources = tops.iter().flat_map(|top| firsts.iter().map(move |first| Path::new(top).join(first)));
        Self { names: unique(names.chain(scripts)), sources: sources.collect() }
    }
}

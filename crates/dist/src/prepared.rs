//! Packages that are planned, and that can be listed at once or packed after the build.

use crate::format::{Format, Staged};
use crate::formats::{conda, tar};
use crate::packed::new_folder;
use crate::wheels::{self, PlannedWheel};
use crate::{Listed, MatrixRow, Packed, import_check, trial};
use camino::Utf8PathBuf;
use cubinet_base::{Diagnostic, IoContext, Result, paths, unique};
use cubinet_build::inputs::BuildInputs;
use cubinet_build::{BuildGraph, parallel, plan};
use cubinet_engine::graph::OnFailure;
use cubinet_project::Workspace;
use cubinet_toolchain::Session;
use itertools::Itertools;
use std::path::{Path, PathBuf};

pub struct Prepared<'a> {
    staged: Staged<'a>,
    /// In the order of packing.
    formats: Vec<&'static Format>,
    /// What must be built first, if anything.
    pub graph: Option<(&'a Workspace, BuildGraph)>,
    pub goals: Vec<Utf8PathBuf>,
    /// For an editable install, what the plan has rested on.
    planned: BuildInputs,
}

impl<'a> Prepared<'a> {
    pub(crate) fn new(staged: Staged<'a>, formats: &[&'static Format]) -> Result<Self> {
        let mut goals = Vec::new();
        if staged.context.makes_wheels {
            wheels::refuse_twins(&staged.wheels)?;
            goals.extend(staged.wheels.iter().flat_map(PlannedWheel::goals));
        }
        for format in formats {
            goals.extend((format.goals)(&staged)?);
        }
        if staged.context.options.test {
            goals.extend(staged.prefix.iter().flat_map(trial::goals));
        }
        let variants = staged.wheels.iter().map(|wheel| &wheel.variant).chain(&staged.prefix);
        let graphs: Vec<_> = variants.map(|variant| (variant.workspace, &variant.graph)).collect();
        let graph = graphs.first().map(|&(first, _)| Ok((first, plan::merge(first, &graphs)?))).transpose()?;
        let mut formats = formats.to_vec();
        // A source package holds the lock file, which grows by any tool that packing takes.
        formats.sort_by_key(|format| format.is_of_sources());
        let planned = match (&staged.context.editable, &graph) {
            (Some(_), Some((workspace, graph))) => BuildInputs::of_plan(workspace, graph),
            _ => BuildInputs::default(),
        };
        Ok(Self { staged, formats, graph, goals: unique(goals), planned })
    }

    pub fn list(&self) -> Result<Vec<Listed>> {
        let mut all = Vec::new();
        for format in &self.formats {
            all.extend((format.list)(&self.staged)?);
        }
        for listed in &mut all {
            listed.files.sort();
            listed.files.dedup();
        }
        Ok(all)
    }

    pub fn matrix(&self) -> Vec<MatrixRow> {
        let wheels = if self.staged.context.makes_wheels { &self.staged.wheels[..] } else { &[] };
        wheels.iter().map(PlannedWheel::row).collect()
    }

    /// For an installer: writes the wheel's `.dist-info` folder, with no build, and returns its path.
    pub fn write_metadata(&self) -> Result<PathBuf> {
        let wheel =
            self.staged.wheels.first().ok_or_else(|| Diagnostic::usage("only a wheel has metadata of its own"))?;
        wheel.write_metadata(&self.staged.context.options.out)
    }

    /// Lets an editable install find what has been built for it.
    pub fn publish(&self) -> Result<()> {
        let Staged { context, wheels, .. } = &self.staged;
        let Some(editable) = &context.editable else { return Ok(()) };
        let mut inputs = self.planned.clone();
        if let Some((workspace, graph)) = &self.graph {
            inputs.add_steps(context.session.engine, workspace, graph, &self.goals);
        }
        self.goals.iter().for_each(|goal| inputs.add_as_it_is(goal.as_ref()));
        for wheel in wheels {
            editable.publish(&wheel.variant.workspace.layout, &wheel.modules)?;
            import_check::write(&wheel.variant.workspace.layout, &inputs, &context.session.home.folder)?;
        }
        Ok(())
    }

    pub fn pack(&self) -> Result<Vec<Packed>> {
        let (context, Session { engine, home, observer }) = (self.staged.context, self.staged.context.session);
        // Not in the cache, which may be emptied meanwhile.
        let scratch = match self.graph.as_ref().map(|(workspace, _)| workspace.layout.own("")) {
            Some(own) => cubinet_base::temporary::folder_in(&own).cannot("create a folder in", &own)?,
            None => cubinet_base::temporary::folder()?,
        };
        let folder = |name: String| new_folder(scratch.path(), &name);
        // conda's packages are made from the planned wheels, and need no finished one.
        let takes_wheels =
            self.formats.iter().any(|format| format.name != conda::FORMAT.name && !format.is_of_sources());
        let planned = if context.makes_wheels && takes_wheels { &self.staged.wheels[..] } else { &[] };
        let planned: Vec<_> = planned.iter().enumerate().collect();
        let pack = |(index, wheel): &(usize, &PlannedWheel)| wheel.pack(&folder(format!("wheel-{index}"))?);
        let wheels = parallel::try_map(&planned, engine.limits().jobs, OnFailure::Stop, pack)?;
        if wheels.len() < planned.len() {
            return Err(Diagnostic::failure("packing stopped early"));
        }
        wheels::refuse_shared_paths(&wheels)?;
        let wheels: Vec<Packed> = wheels.into_iter().flat_map(|wheel| wheel.packed).collect();

        let (mut packed, built) = (Vec::new(), self.formats.partition_point(|format| !format.is_of_sources()));
        let mut pack = |format: &&Format| {
            (format.pack)(&self.staged, &wheels, &folder(format.name.to_owned())?).map(|more| packed.extend(more))
        };
        self.formats[..built].iter().try_for_each(&mut pack)?;
        if let Err(warning) = home.pins.save(&context.manifest.folder) {
            observer.warn(&warning);
        }
        self.formats[built..].iter().try_for_each(&mut pack)?;
        if context.options.test {
            let mut tried = packed.clone();
            // The wheels inside a tarball are tried as any others.
            if self.formats.iter().any(|format| format.name == tar::FORMAT.name)
                && (tar::FORMAT.holds_wheels)(&context.manifest, &context.facts)?
            {
                tried.extend(wheels.into_iter().filter(|wheel| packed.iter().all(|known| known.path != wheel.path)));
            }
            trial::run(&self.staged, &tried)?;
        }
        self.publish()?;
        deliver(packed, &context.options.out)
    }
}

fn deliver(mut packed: Vec<Packed>, out: &Path) -> Result<Vec<Packed>> {
    if let Some(twin) = packed.iter().map(|package| paths::name(&package.path)).duplicates().next() {
        return Err(Diagnostic::usage(format!("two packages would be named {twin}")).help("give one another `name`"));
    }
    std::fs::create_dir_all(out).cannot("create", out)?;
    cubinet_base::temporary::sweep(out);
    for package in &mut packed {
        let path = out.join(paths::name(&package.path));
        paths::copy_atomically(&package.path, &path).cannot("write", &path)?;
        package.path = path;
    }
    Ok(packed)
}

//! The closing summary of a build that another tool ran.

use crate::setup::Setup;
use cubinet_base::arch::Code;
use cubinet_base::{Diagnostic, paths};
use cubinet_build::timings;
use cubinet_compiler::rewrite::Yielding;
use cubinet_compiler::{Fallback, Reason, Report};
use cubinet_project::LastBuild;
use cubinet_project::reporter::command_line;
use itertools::Itertools;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

#[derive(Default, Serialize)]
pub struct Summary {
    pub compiles: usize,
    pub hits: usize,
    pub failures: usize,
    pub cuda_compiles: usize,
    /// The CUDA compiles that ran in stages, or are hits of such a run.
    pub cuda_staged: usize,
    pub stage_runs: BTreeMap<String, usize>,
    pub stage_hits: BTreeMap<String, usize>,
    /// Summed over the stages that ran, and the hits.
    pub compile_seconds: f64,
    pub saved_seconds: f64,
    pub peak_memory: u64,
    pub memory_limit: u64,
    pub fallbacks: BTreeMap<&'static str, FallbackGroup>,
    /// By the kind of reason: each compile that succeeded, and is neither a hit nor a fallback.
    pub misses: BTreeMap<&'static str, Vec<Missed>>,
    pub checks: Checks,
    pub cuda: Option<String>,
    pub torch: Option<String>,
    pub architectures: BTreeSet<String>,
    pub asked_architectures: Option<BTreeSet<String>>,
    pub warnings: Vec<String>,
    /// For each warning.
    #[serde(skip)]
    pub advice: Vec<String>,
    #[serde(skip)]
    pub has_default_architectures: bool,
    /// Why the build fails, though its command may have succeeded.
    #[serde(skip)]
    pub refusal: Option<Diagnostic>,
}

#[derive(Serialize)]
pub struct FallbackGroup {
    pub meaning: &'static str,
    pub files: Vec<String>,
}

#[derive(Serialize)]
pub struct Missed {
    pub file: String,
    pub reason: String,
}

/// The compiles by which a build tool tries the compiler out. The other figures leave them out.
#[derive(Default, Serialize)]
pub struct Checks {
    pub compiles: usize,
    pub hits: usize,
    pub saved_seconds: f64,
}

impl Checks {
    pub(crate) fn add(&mut self, hit: bool, saved_seconds: f64) {
        self.compiles += 1;
        self.hits += usize::from(hit);
        self.saved_seconds += saved_seconds;
    }
}

fn names(codes: &[Code]) -> BTreeSet<String> {
    let machine = codes.iter().filter(|code| code.machine).map(|code| format!("sm_{}", code.arch));
    let ptx = codes.iter().filter(|code| code.ptx).map(|code| format!("compute_{}", code.arch));
    machine.chain(ptx).collect()
}

/// Code for LTO becomes machine code at the device link.
fn built(report: &Report) -> BTreeSet<String> {
    report.archs.iter().map(|name| name.replace("lto_", "sm_")).collect()
}

/// Machine code first, oldest first.
pub fn listed(names: &BTreeSet<String>) -> String {
    names.iter().sorted_by_key(|name| (!name.starts_with("sm_"), name.trim_end_matches(['a', 'f']).len())).join(", ")
}

pub fn shortened(names: &[String], most: usize) -> String {
    match names.split_at_checked(most) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

impl Summary {
    /// `torches` are those that installers put in their own environments.
    pub(crate) fn of(build: &LastBuild, setup: &Setup, torches: BTreeSet<String>, memory_limit: u64) -> Self {
        let reports = || build.steps.iter().map(|step| &step.report);
        let stages = |hit: bool| {
            let stages = reports().flat_map(|report| &report.stages).filter(|stage| stage.hit == hit);
            BTreeMap::from_iter(stages.counts_by(|stage| stage.tool.clone()))
        };
        let mut fallbacks = BTreeMap::new();
        for report in reports().filter(|report| !report.failed) {
            let Some(fallback) = report.fallback else { continue };
            let empty = FallbackGroup { meaning: fallback.meaning(), files: Vec::new() };
            fallbacks.entry(fallback.name()).or_insert(empty).files.push(report.label.clone());
        }
        let mut misses = BTreeMap::<_, Vec<_>>::new();
        for report in reports().filter(|report| !report.hit && !report.failed && report.fallback.is_none()) {
            let reason = report.reason.as_ref().unwrap_or(&Reason::FirstRun);
            misses
                .entry(reason.into())
                .or_default()
                .push(Missed { file: report.label.clone(), reason: reason.to_string() });
        }
        let cuda = reports().filter(|it| !it.archs.is_empty() || it.label.ends_with(".cu") || it.label == "nvcc");
        let seconds = |report: &Report| match report.hit {
            true => report.timing.seconds,
            false => report.stages.iter().map(|stage| stage.timing.seconds).sum(),
        };
        let own_torch = setup.torch().map(|torch| &torch.version);
        let list = setup.archs.as_ref();
        let mut summary = Self {
            compiles: reports().count(),
            hits: reports().filter(|report| report.hit).count(),
            failures: reports().filter(|report| report.failed).count(),
            cuda_compiles: cuda.clone().count(),
            cuda_staged: cuda.filter(|report| report.fallback.is_none_or(Fallback::is_staged)).count(),
            stage_runs: stages(false),
            stage_hits: stages(true),
            compile_seconds: reports().map(seconds).fold(0.0, |sum, seconds| sum + seconds),
            saved_seconds: reports().fold(0.0, |sum, report| sum + report.saved_seconds),
            peak_memory: timings::peak_memory(build),
            memory_limit,
            fallbacks,
            misses,
            cuda: setup.toolkit_version().map(|version| version.to_string()),
            torch: torches.first().or(own_torch).cloned(),
            architectures: reports().flat_map(built).collect(),
            asked_architectures: list.filter(|list| list.is_asked()).map(|list| names(&list.codes)),
            ..Self::default()
        };
        summary.has_default_architectures =
            list.is_some_and(|list| !list.is_asked() && names(&list.codes) == summary.architectures);
        summary.check_architectures(build, setup);
        if let Some((own, other)) = own_torch.and_then(|own| Some((own, torches.iter().find(|other| *other != own)?))) {
            summary.warn(
                format!("the build installed torch {other} for itself, and this environment has torch {own}"),
                "the extension runs only with the first; add --no-build-isolation to build for the second",
            );
        }
        summary
    }

    /// Holds what was built against what the command line and torch's variable ask for.
    fn check_architectures(&mut self, build: &LastBuild, setup: &Setup) {
        let reports = || build.steps.iter().map(|step| &step.report).filter(|report| !report.is_jit);
        if let Some(asked) = self.asked_architectures.clone() {
            // `-ptx` and `-cubin` make one image, which is all that can be asked of them.
            let number = |name: &String| name.split_once('_').map(|(_, number)| number.to_owned());
            let is_one_image = |report: &Report| matches!(&report.archs[..], [only] if asked.iter().all(|name| number(name) == number(only)));
            let differs =
                |report: &&Report| !report.archs.is_empty() && built(report) != asked && !is_one_image(report);
            let others: Vec<&Report> = reports().filter(differs).collect();
            if let Some(first) = others.first() {
                let files: Vec<String> = others.iter().map(|report| report.label.clone()).collect();
                let (asked, chosen, files) = (listed(&asked), listed(&built(first)), shortened(&files, 1));
                let message = format!(
                    "the architectures differ from those asked for ({asked}): the project chose {chosen} for {files}"
                );
                if setup.archs.as_ref().is_none_or(|list| list.yielding != Yielding::All) {
                    self.warn(message, "set the project's own option, or overrule it with `--arch LIST` alone");
                } else if others.iter().all(|report| report.archs.len() == 1) {
                    self.warn(message, "a file of one image, as from `-ptx` or `-cubin`, cannot hold a list");
                } else {
                    let help = "they stand in an options file, NVCC_PREPEND_FLAGS or NVCC_APPEND_FLAGS, or beside `-dlto` in a link; take them out there, or drop `--arch`";
                    self.refusal = Some(Diagnostic::failure(message).help(help));
                }
            }
        }
        let for_torch = names(&setup.archs_for_torch());
        let lacking = |report: &&Report| !report.archs.is_empty() && !for_torch.is_subset(&built(report));
        if let Some(first) = reports().find(lacking) {
            let files: Vec<String> = reports().filter(lacking).map(|report| report.label.clone()).collect();
            let (missing, files) = (listed(&(&for_torch - &built(first))), shortened(&files, 1));
            let message = format!("TORCH_CUDA_ARCH_LIST asks for {missing}, which the project left out of {files}");
            self.warn(message, "`--arch LIST` overrules the project's own choice");
        }
    }

    pub(crate) fn warn_of_libraries(&mut self, files: &BTreeSet<PathBuf>) {
        let names = files.iter().map(paths::name).join(", ");
        let folders: BTreeSet<String> = files.iter().filter_map(|file| file.parent()).map(paths::text).collect();
        let setting = command_line(&[folders.iter().join(":")]);
        let help = format!("if it does not find them by itself, set LD_LIBRARY_PATH={setting}");
        self.warn(format!("the package loads {names}, which this system may lack"), &help);
    }

    fn warn(&mut self, message: String, help: &str) {
        self.warnings.push(message);
        self.advice.push(help.to_owned());
    }
}

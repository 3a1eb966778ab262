//! Checks the driver, GPUs, toolkit, compiler, glibc and torch against each other.

use cubinet_base::arch::Code;
use cubinet_base::{Diagnostic, IoContext, OrLog, Result, Version, paths, strings};
use cubinet_engine::{Command, Engine, Streams};
use cubinet_manifest::{Facts, Manifest, Toolchain};
use cubinet_project::Settings;
use cubinet_project::packages::Interpreters;
use cubinet_toolchain::archs::{ArchChoice, gencodes};
use cubinet_toolchain::driver::{Driver, Fit};
use cubinet_toolchain::python::Python;
use cubinet_toolchain::{Cuda, Host, Request, Session, complaint, host_compiler, toolkit};
use itertools::Itertools;
use serde::Serialize;
use std::path::Path;

const TEST_PROGRAM: &str = r#"#include <cmath>
#include <cstdio>
#include <vector>
__global__ void root(float* value) { *value = sqrtf(49); }
int main() {
    float *device, value = 0;
    cudaError_t status = cudaMalloc(&device, sizeof value);
    if (!status) root<<<1, 1>>>(device), status = cudaGetLastError();
    if (!status) status = cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);
    std::fputs(status ? cudaGetErrorString(status) : "a wrong result", stderr);
    return value != 7;
}
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub level: Level,
    pub topic: &'static str,
    pub text: String,
    pub fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, topic: &'static str, text: String) {
        self.0.push(Finding { level: Level::Ok, topic, text, fix: None });
    }

    fn warn(&mut self, topic: &'static str, problem: Diagnostic) {
        self.0.push(Finding { level: Level::Warning, topic, text: problem.message, fix: problem.help });
    }

    fn error(&mut self, topic: &'static str, problem: Diagnostic) {
        self.0.push(Finding { level: Level::Error, topic, text: problem.message, fix: problem.help });
    }

    /// Nothing is downloaded here, so what a build would install is only a warning.
    fn take<T>(&mut self, topic: &'static str, result: Result<T>) -> Option<T> {
        let help = "`cubinet build` or `cubinet toolkit install` installs it";
        match result {
            Ok(value) => return Some(value),
            Err(problem) if problem.message.ends_with(" is not installed") => self.warn(topic, problem.help(help)),
            Err(problem) => self.error(topic, problem),
        }
        None
    }
}

/// Checks the tools that a build in `folder` would take, which need not hold a project.
pub fn examine(session: &Session, folder: &Path, request: &Request) -> Vec<Finding> {
    let (mut findings, driver) = (Findings::default(), Driver::of_this_machine());
    if let Some(driver) = &driver {
        let cuda = driver.cuda.as_ref().map(|cuda| format!(", for CUDA {cuda}")).unwrap_or_default();
        findings.ok("driver", format!("{}{cuda}", driver.version));
    } else {
        let problem = Diagnostic::failure("nvidia-smi finds none, so code can be built here but not run");
        findings.warn("driver", problem.help("to run it, install NVIDIA's driver; in a container, pass the GPU in"));
    }
    let toolchain = Manifest::load(folder)
        .and_then(|manifest| {
            manifest.toolchain(&Facts::local(request.profile.clone(), manifest.options(&request.options)?))
        })
        .or_log("read the manifest's toolchain")
        .unwrap_or_default();
    let tools = if folder.join(cubinet_manifest::FILE_NAME).is_file() {
        tools_of_project(session, folder, request, &mut findings)
    } else {
        tools_of_machine(session, folder, request, &mut findings)
    };
    if let Some((cuda, host, lists)) = &tools {
        findings.ok("compiler", format!("{} {} at {}", host.family, host.version, host.programs.cxx.display()));
        findings.ok("glibc", format!("2.{} is the oldest that the output is sure to run on", host.glibc_minor));
        if let Some(cuda) = cuda {
            findings.ok("toolkit", format!("CUDA {} in {}", cuda.toolkit.version, cuda.toolkit.root().display()));
            let can_run = driver.as_ref().is_some_and(|driver| check_gpus(driver, cuda, lists, &mut findings));
            let outcome = test_compile(session, cuda, host, lists.first().map_or(&[], Vec::as_slice), can_run);
            if let Some(text) = findings.take("test compile", outcome) {
                findings.ok("test compile", text.to_owned());
            }
        }
    }
    let release = tools.and_then(|(cuda, ..)| Some(cuda?.toolkit.version.release()));
    if let Ok(python) = Interpreters::new(session, folder, &Request::default(), toolchain.python).for_extensions(None) {
        check_torch(session, &python, driver.and_then(|driver| driver.cuda), release, &mut findings);
    }
    findings.0
}

/// With each list of architectures that is built for.
type Tools = (Option<Cuda>, Host, Vec<Vec<Code>>);

fn tools_of_project(session: &Session, folder: &Path, request: &Request, findings: &mut Findings) -> Option<Tools> {
    let workspace = findings.take("project", cubinet_project::load(session, folder, request))?;
    let lists = workspace.units.iter().filter(|unit| unit.has_cuda_sources()).map(|unit| &unit.codes).dedup();
    Some((workspace.cuda, workspace.host, lists.cloned().collect()))
}

fn tools_of_machine(session: &Session, folder: &Path, request: &Request, findings: &mut Findings) -> Option<Tools> {
    let cuda = findings.take("toolkit", toolkit::choose(session, request.cuda.as_ref(), None, &|_| Ok(()))).flatten();
    let toolkit = cuda.as_ref().map(|cuda| &cuda.toolkit);
    let host = findings.take("compiler", host_compiler::native(session, &Toolchain::default(), folder, toolkit))?;
    let codes = toolkit.and_then(|toolkit| findings.take("gpu", ArchChoice::new(toolkit, request, false).codes(&[])));
    Some((cuda, host, codes.into_iter().collect()))
}

/// Says whether the code can run on them all.
fn check_gpus(driver: &Driver, cuda: &Cuda, lists: &[Vec<Code>], findings: &mut Findings) -> bool {
    let (version, before) = (&cuda.toolkit.version, findings.0.len());
    if let Some(newest) = driver.cuda.as_ref().filter(|newest| newest.major() < version.major()) {
        let problem =
            Diagnostic::failure(format!("driver {} cannot run programs of CUDA {}", driver.version, version.major()));
        findings.error("driver", problem.help(format!("update the driver, or build with `--cuda {newest}`")));
    }
    for (name, gpu) in &driver.gpus {
        let has = |fit: Fit| lists.iter().any(|codes| driver.fit(*gpu, codes, version) == fit);
        let add_it = |text: &str| {
            Diagnostic::failure(format!("{name} (sm_{gpu}) {text}"))
                .help(format!("add {gpu} to `arch`, or build with `--arch native`"))
        };
        match cuda.toolkit.resolve(cubinet_base::arch::ArchRequest::Code(Code::machine(*gpu))) {
            Err(problem) if has(Fit::NoCode) => findings.error("gpu", problem),
            _ if has(Fit::NoCode) => findings.error("gpu", add_it("gets no code that it can run")),
            _ if has(Fit::PtxTooNew) => findings.error("gpu", driver.ptx_too_new(name, *gpu, version)),
            _ if has(Fit::Ptx) => findings.warn("gpu", add_it("must compile PTX when a program first starts")),
            _ => findings.ok("gpu", format!("{name} (sm_{gpu}) gets machine code")),
        }
    }
    findings.0[before..].iter().all(|finding| finding.level != Level::Error)
}

fn test_compile(session: &Session, cuda: &Cuda, host: &Host, codes: &[Code], can_run: bool) -> Result<&'static str> {
    let scratch = cubinet_base::temporary::folder()?;
    let run = |program: &Path, args: Vec<String>, what: &str, fix: &str| {
        let command = Command { program: program.to_owned(), args, cwd: scratch.path().to_owned(), env: Vec::new() };
        let finished = session.engine.run_at_once(&command, Streams::Captured).cannot("run", program)?;
        if finished.status.is_success() { Ok(()) } else { Err(complaint(what, &finished).help(fix)) }
    };
    std::fs::write(scratch.path().join("a.cu"), TEST_PROGRAM).cannot("write in", scratch.path())?;
    let args = [strings(["-ccbin", &paths::text(&host.programs.cxx), "a.cu"]), gencodes(codes, "sm")].concat();
    let fix = "name a version with `--cuda`, and a whole toolkit is installed; `glibc = \"2.28\"` under [toolchain] installs a compiler too";
    run(&cuda.toolkit.nvcc, args, "nvcc cannot build a small program", fix)?;
    if !can_run {
        return Ok("a small program builds");
    }
    let fix = "check CUDA_VISIBLE_DEVICES, and restart if the driver was updated";
    run(&scratch.path().join("a.out"), Vec::new(), "a small program builds, but does not run", fix)?;
    Ok("a small program builds, and runs right on the GPU")
}

/// `newest` is the newest release that the driver takes, and `ours` the toolkit's.
fn check_torch(session: &Session, python: &Python, newest: Option<Version>, ours: Option<Version>, out: &mut Findings) {
    let Some(version) = python.torch.as_ref().map(|torch| &torch.version) else { return };
    let imported = python.import_torch(session).map_err(|error| error.help("install torch again in this environment"));
    let Some(abi) = out.take("torch", imported) else { return };
    let Some(theirs) = abi.cuda else { return out.ok("torch", format!("{version}, without CUDA")) };
    let built = format!("torch {version} is built for CUDA {theirs}");
    if let Some(newest) = newest.filter(|newest| newest.major() < theirs.major()) {
        let problem = Diagnostic::failure(format!("{built}, which the driver cannot run"));
        out.error("torch", problem.help(format!("update the driver, or install a torch for CUDA {}", newest.major())));
    } else if let Some(ours) = ours.filter(|ours| ours.major() != theirs.major()) {
        let problem = Diagnostic::failure(format!("{built}, so its extensions cannot be built with CUDA {ours}"));
        let help = format!("build them with `--cuda {theirs}`; a manifest that uses torch takes that unasked");
        out.warn("torch", problem.help(help));
    } else {
        out.ok("torch", format!("{version}, for CUDA {theirs}"));
    }
}

/// Tries out the remote cache and its workers.
pub fn examine_remote(settings: &Settings, engine: &Engine) -> Vec<Finding> {
    let mut findings = Findings::default();
    if let Some(question) = settings.project_cache_warning() {
        findings.warn("remote cache", question);
    }
    let (Some(config), Some(client)) = (&settings.remote, settings.client(&engine.store, None)) else {
        return findings.0;
    };
    let client = client.leading_build();
    let checks = [("remote cache", Some(client.check_cache())), ("executor", client.check_executor(engine))];
    for (topic, outcome) in checks {
        match outcome {
            Some(Ok(text)) => findings.ok(topic, text),
            Some(Err(mut problem)) => {
                problem.help.take_if(|help| help.contains("cubinet doctor"));
                findings.error(topic, problem.or_help("check the address, and the other CUBINET_REMOTE_ settings"));
            }
            None => {}
        }
    }
    if config.token.is_some() && config.cache.takes_plain_token() {
        findings
            .warn("token", Diagnostic::failure("it is sent unencrypted").help("use a grpcs:// or https:// address"));
    }
    findings.0
}

//! `--platform` under Meson, pip and uv.
//!
//! Meson gets a cross file. A Python back end runs with this machine's Python, and so do the tools that its installer
//! fetches. It compiles with the target's compiler and headers, and its wheel is then given the target's tags.

use crate::command::{Caller, ExternalCommand};
use crate::setup::Setup;
use crate::setup::environment::{Variables, entry, with_flags};
use cubinet_base::{Diagnostic, Digest, IoContext, Result, TargetPlatform, Version, escaped, paths, variable};
use cubinet_fetch::launchers::HOST;
use cubinet_formats::BuildConfig;
use cubinet_project::packages::frameworks::bounds_of;
use cubinet_toolchain::python::{self, Python, TorchWheel};
use cubinet_toolchain::{Runner, Session};
use std::path::{Path, PathBuf};

/// An installer would put the other machine's binaries in an environment of this one.
pub fn refuse_installing(command: &ExternalCommand, platform: TargetPlatform) -> Result<()> {
    if platform.is_cross() && command.is_installer() && command.wheel_folder().is_none() {
        return Err(Diagnostic::usage(format!("what is built for {platform} cannot be installed on this machine"))
            .help("make a wheel, with `pip wheel` or `uv build`"));
    }
    Ok(())
}

/// The launcher's script for `CC` or `CXX`, and its flags.
fn compiler(setup: &Setup, variable: &str) -> Vec<String> {
    let named = setup.named_compilers.iter().filter(|named| named.variable == variable);
    named
        .flat_map(|it| {
            [vec![paths::text(setup.view.join(HOST).join(paths::name(&it.program)))], it.flags.clone()].concat()
        })
        .collect()
}

fn write_in_home(session: &Session, ending: &str, text: &str) -> Result<String> {
    let path = session.home.folder.join("cross").join(format!("{}.{ending}", Digest::of(text).short()));
    paths::write_if_changed(&path, text.as_bytes()).cannot("write", &path).map(|()| paths::text(path))
}

fn meson_file(session: &Session, setup: &Setup, python: Option<&Python>, link: &[String]) -> Result<String> {
    let (host, cpu) = (&setup.host, setup.host.platform().cpu());
    let list = |words: &[String]| {
        words.iter().map(|word| format!("'{}'", escaped(word, r"\'"))).collect::<Vec<_>>().join(", ")
    };
    let strip = host.objcopy().with_file_name(paths::name(host.objcopy()).replace("objcopy", "strip"));
    let binaries = [
        ("c", compiler(setup, "CC")),
        ("cpp", compiler(setup, "CXX")),
        ("cuda", setup.cuda.iter().map(|_| paths::text(setup.view.join("bin/nvcc"))).collect()),
        ("ar", vec![paths::text(&host.programs.archiver)]),
        ("strip", vec![paths::text(strip)]),
        ("exe_wrapper", Runner::of(session, host)?.command),
        ("python", python.iter().map(|python| paths::text(&python.program)).collect()),
    ];
    let mut text = "[binaries]\n".to_owned();
    text.extend(
        binaries
            .iter()
            .filter(|(_, words)| !words.is_empty())
            .map(|(name, words)| format!("{name} = [{}]\n", list(words))),
    );
    text += &format!("\n[host_machine]\nsystem = 'linux'\ncpu_family = '{cpu}'\ncpu = '{cpu}'\nendian = 'little'\n");
    let link = [shlex::split(&variable("LDFLAGS").unwrap_or_default()).unwrap_or_default(), link.to_vec()].concat();
    // Meson escapes the commas in `-Xcompiler` once too often.
    let for_nvcc = |flag: &String| match flag.strip_prefix("-Wl,") {
        Some(words) => words.split(',').map(|word| format!("-Xlinker={word}")).collect(),
        None => vec![cubinet_compiler::quote::for_host(flag)],
    };
    let for_nvcc: Vec<String> = link.iter().flat_map(for_nvcc).collect();
    text += &format!(
        "\n[built-in options]\nc_link_args = [{0}]\ncpp_link_args = [{0}]\ncuda_link_args = [{1}]\n",
        list(&link),
        list(&for_nvcc)
    );
    text.extend(host.sysroot().map(|top| format!("\n[properties]\nsys_root = {}\n", list(&[paths::text(top)]))));
    write_in_home(session, "ini", &text)
}

/// What a command needs to build for the other machine.
#[derive(Default)]
pub struct CrossCommand {
    /// After the command's own.
    pub args: Vec<String>,
    pub env: Variables,
    /// For an installer: how the names of extensions end here, and on the target.
    suffixes: Option<(String, String)>,
}

impl CrossCommand {
    /// Empty in a native build, and for tools that the usual variables lead.
    pub fn new(session: &Session, setup: &Setup, command: &ExternalCommand) -> Result<Self> {
        let (mut cross, is_meson) = (Self::default(), command.name() == "meson");
        let Some(target) = setup.host.cross.as_ref() else { return Ok(cross) };
        if !is_meson && !command.is_for_python() {
            return Ok(cross);
        }
        let mut link: Vec<String> = target.link_flags.iter().cloned().chain(setup.host.runtime_flags()).collect();
        let native =
            if is_meson { None } else { setup.python.clone().map_or_else(|| command.python(), |it| Ok(Some(it)))? };
        if let Some(native) = &native {
            link.extend(torch_libraries(session, setup)?.map(|folder| format!("-L{}", folder.display())));
            cross.add_python(session, setup, command, native.clone())?;
        }
        let project = command.projects().first().unwrap_or(&command.cwd).clone();
        let wraps_meson = command.is_installer() && BuildConfig::read(&project).backend() == "mesonpy";
        let configures = wraps_meson || is_meson && command.argv.get(1).is_some_and(|arg| arg == "setup");
        if configures && !command.argv.iter().any(|arg| arg.contains("--cross-file")) {
            let start = if wraps_meson { "-Csetup-args=" } else { "" };
            cross.args.push(format!("{start}--cross-file={}", meson_file(session, setup, native.as_ref(), &link)?));
        }
        // Meson would hand these to nvcc as they are.
        if !is_meson && !wraps_meson {
            cross.env.push(appended("LDFLAGS", &link));
        }
        Ok(cross)
    }

    fn add_python(
        &mut self,
        session: &Session,
        setup: &Setup,
        command: &ExternalCommand,
        native: Python,
    ) -> Result<()> {
        let platform = setup.host.platform();
        let theirs = python::for_target(session, &setup.host, native.clone(), None, true)?;
        let include: Vec<String> = theirs.include.iter().map(|folder| format!("-I{folder}")).collect();
        let linker = |name| {
            let words = [compiler(setup, name), vec!["-shared".to_owned()]].concat();
            with_flags(words[0].clone(), &words[1..])
        };
        self.env.extend([
            appended("CPPFLAGS", &include),
            // setuptools would take those that this machine's Python was built with, which may be for its CPU alone.
            entry("CFLAGS", variable("CFLAGS").unwrap_or("-O2 -DNDEBUG".to_owned())),
            entry("CXXFLAGS", variable("CXXFLAGS").unwrap_or("-O2 -DNDEBUG".to_owned())),
            entry("LDSHARED", linker("CC")),
            entry("LDCXXSHARED", linker("CXX")),
            entry("SETUPTOOLS_EXT_SUFFIX", &theirs.suffix),
        ]);
        let mut settings = format!("[build]\nbuild_base = build/{platform}\n[build_ext]\nforce = 1\n");
        if command.is_installer() {
            self.suffixes = Some((native.suffix, theirs.suffix));
            // Its cache would serve the wheel to this machine, whose tag it has until the end.
            if command.caller == Caller::Pip {
                self.env.push(entry("PIP_NO_CACHE_DIR", "1"));
            }
        } else {
            settings += &format!("[bdist_wheel]\nplat_name = linux_{}\n", platform.cpu());
        }
        if variable("DIST_EXTRA_CONFIG").is_none() {
            self.env.push(entry("DIST_EXTRA_CONFIG", write_in_home(session, "cfg", &settings)?));
        }
        Ok(())
    }

    /// Runs `build`, and gives the wheels that it makes the target's tags. Until then they have the names of this
    /// machine's wheels, so those are kept in `scratch` meanwhile.
    pub fn with_tags(
        &self,
        session: &Session,
        command: &ExternalCommand,
        scratch: &Path,
        build: impl FnOnce() -> Result<i32>,
    ) -> Result<i32> {
        let (Some((ours, theirs)), Some(folder)) = (&self.suffixes, command.wheel_folder()) else { return build() };
        let ending = format!("-linux_{}.whl", TargetPlatform::LOCAL.cpu());
        let wheels = || -> Vec<PathBuf> {
            paths::entries(&folder).into_iter().filter(|path| paths::name(path).ends_with(&ending)).collect()
        };
        let (earlier, aside) = (wheels(), |wheel: &Path| scratch.join(paths::name(wheel)));
        for wheel in &earlier {
            std::fs::copy(wheel, aside(wheel)).cannot("copy", wheel)?;
        }
        let code = build();
        for wheel in wheels() {
            if let Some(renamed) = cubinet_formats::retag(&wheel, ours, theirs).cannot("rewrite", &wheel)? {
                session.observer.note("Tagged", &paths::name(renamed));
            }
        }
        for wheel in earlier.iter().filter(|wheel| !wheel.exists()) {
            paths::copy_atomically(&aside(wheel), wheel).cannot("restore", wheel)?;
        }
        code
    }
}

/// The folder of the target's copy of the torch that runs the build. The linker passes over this machine's.
fn torch_libraries(session: &Session, setup: &Setup) -> Result<Option<PathBuf>> {
    let (Some(torch), true) = (setup.torch(), setup.needs.uses_torch) else { return Ok(None) };
    let (platform, bounds) = (setup.host.platform(), Version::leading(&torch.version).map(|it| bounds_of(&it)));
    let wheel =
        TorchWheel::find(session, &bounds.unwrap_or_default(), torch.cuda.as_ref().map(Version::major), platform)?;
    let wheel = wheel.ok_or_else(|| {
        Diagnostic::usage(format!("there is no torch {} for {platform}", torch.version))
            .help("install a release that is published for both machines")
    })?;
    Ok(Some(wheel.torch.folder.join("lib")))
}

/// A variable of flags, with these after its own.
fn appended(name: &str, flags: &[String]) -> (String, String) {
    let own = shlex::try_join(flags.iter().map(String::as_str)).unwrap_or_default();
    entry(name, format!("{} {own}", variable(name).unwrap_or_default()).trim())
}

//! A folder with a cache of its own, and the ways to run programs in it.

use crate::tiers::{self, Gpu};
use serde_json::Value;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const KERNEL: &str = "__global__ void fill(int* out) { *out = 1001; }\nint host_value() { return 7; }\n";
pub const MAIN: &str = "#include <cstdio>\nint host_value();\nint main() { std::printf(\"%d\", host_value()); }\n";

pub const CLANG: &str = "clang-tools=22 clang=22";

pub fn setting(name: &str, default: &str) -> String {
    std::env::var(format!("CUBINET_TEST_{name}")).unwrap_or(default.to_owned())
}

pub fn program() -> String {
    setting("PROGRAM", env!("CARGO_BIN_EXE_cubinet"))
}

/// Shared by all tests and kept between runs, as downloads are large.
pub fn home() -> PathBuf {
    setting("HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/home")).into()
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

fn ask(args: &[&str]) -> PathBuf {
    let output = Command::new(program()).args(args).env("CUBINET_HOME", home()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[track_caller]
pub fn toolkit(version: &str) -> PathBuf {
    tiers::check_toolkit(version);
    ask(&["toolkit", "path", version])
}

pub fn nvcc(version: &str) -> String {
    format!("{}/bin/nvcc", toolkit(version).display())
}

/// A program from conda-forge. `packages` have spaces between them.
pub fn tool(packages: &str, name: &str) -> PathBuf {
    ask(&["tool"].into_iter().chain(packages.split(' ')).collect::<Vec<_>>()).join("bin").join(name)
}

/// Writes past the capture of output.
pub fn say(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text) || self.stdout.contains(text),
            "no `{text}` in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub struct Sandbox {
    top: tempfile::TempDir,
    pub folder: PathBuf,
    pub env: BTreeMap<String, String>,
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            tiers::check_lock(&fs::read_to_string(self.path("cubinet.lock")).unwrap_or_default());
        }
    }
}

impl Sandbox {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let top = tempfile::tempdir().unwrap();
        let env = [
            ("CUBINET_HOME", home()),
            ("CUBINET_CACHE_DIR", top.path().join("cache")),
            ("XDG_CONFIG_HOME", top.path().join("config")),
        ];
        let env = env.map(|(name, path)| (name.to_owned(), path.display().to_string())).into();
        let sandbox = Self { folder: top.path().join("project"), top, env };
        fs::create_dir(&sandbox.folder).unwrap();
        files.iter().for_each(|(path, text)| sandbox.write(path, text));
        sandbox
    }

    /// `manifest` follows the name of the project, and a choice of toolkit if it has none of its own.
    pub fn project(manifest: &str, files: &[(&str, &str)]) -> Self {
        let sandbox = Self::new(files);
        sandbox.manifest(manifest);
        sandbox
    }

    pub fn manifest(&self, text: &str) {
        let cuda =
            if text.contains(".cu") || text.contains("cuda") { setting("CUDA", "12.9") } else { "none".to_owned() };
        let toolchain =
            if text.contains("[toolchain]") { String::new() } else { format!("toolchain.cuda = \"{cuda}\"") };
        self.write(
            "cubinet.toml",
            &format!("project = {{ name = \"demo\", version = \"1.2.3\" }}\n{toolchain}\n{text}"),
        );
    }

    pub fn example(name: &str) -> Self {
        let sandbox = Self::new(&[]);
        copy_sources(&repository().join("examples").join(name), &sandbox.folder);
        cubinet_base::paths::remove(&sandbox.path("cubinet.lock")).unwrap();
        sandbox
    }

    pub fn with_gpu(mut self, gpu: Gpu) -> Self {
        match gpu {
            Gpu::Hidden => self.set("CUDA_VISIBLE_DEVICES", "-1"),
            Gpu::Real => {
                let listed = self.command("nvidia-smi").arg("-L").output();
                assert!(listed.is_ok_and(|listed| listed.status.success()), "no GPU here: add `--skip on_a_gpu`");
            }
        }
        self
    }

    /// A path next to the project's folder.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.top.path().join(name)
    }

    /// Goes on in a copy of the sources, with the same cache.
    pub fn move_to_clone(&mut self, name: &str) {
        let clone = self.beside(name);
        copy_sources(&self.folder, &clone);
        self.folder = clone;
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.to_owned(), value.as_ref().to_str().unwrap().to_owned());
    }

    pub fn put_on_path(&mut self, folder: &Path) {
        let rest = self.env.get("PATH").cloned().unwrap_or(std::env::var("PATH").unwrap());
        self.set("PATH", format!("{}:{rest}", folder.display()));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn script(&self, path: &str, text: &str) {
        // Written by another process: a child that this one forks meanwhile could keep the file busy.
        self.write("script.txt", &format!("#!/bin/sh\n{text}\n"));
        self.run("install", &["-D", "script.txt", path]).exits(0);
    }

    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&self.bytes(path)).into_owned()
    }

    #[track_caller]
    pub fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn replace(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} lacks {old}");
        self.write(path, &text.replace(old, new));
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // No test is to reach a cloud as the user.
        let is_clouds = |name: &String| cubinet_base::starts_with_any(name, &["AWS_", "AZURE_", "GOOGLE_", "ACTIONS_"]);
        for name in std::env::vars_os().map(|(name, _)| cubinet_base::paths::text(name)).filter(is_clouds) {
            command.env_remove(name);
        }
        // cargo's would hide a missing run path.
        command.current_dir(&self.folder).env_remove("LD_LIBRARY_PATH").envs(&self.env);
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Ran {
        Ran::of(self.command(program).args(args))
    }

    /// `line` is split as a shell would.
    pub fn cubinet(&self, line: &str) -> Ran {
        Ran::of(self.command(program()).args(shlex::split(line).unwrap()))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        self.cubinet(line).exits(0)
    }

    /// What a built program prints.
    #[track_caller]
    pub fn output_of(&self, name: &str) -> String {
        self.run(self.path("build/release/bin").join(name), &[]).exits(0).stdout
    }

    /// The labels of the steps that a build runs, sorted.
    #[track_caller]
    pub fn steps(&self, flags: &str) -> Vec<String> {
        let build = self.ok(&format!("build --json {flags}")).json();
        let mut labels: Vec<String> =
            build["steps"].as_array().unwrap().iter().map(|step| step["label"].as_str().unwrap().to_owned()).collect();
        labels.sort();
        labels
    }

    /// The counters since the last call.
    pub fn stats(&self) -> Value {
        self.ok("cache stats --json --reset").json()
    }

    /// The stages that have run since the counters were last read.
    pub fn stages_run(&self) -> Vec<String> {
        self.stats()["stage_runs"].as_object().unwrap().keys().cloned().collect()
    }

    /// Other tests, and the user, have some too. Only this sandbox's have its path in their environment.
    pub fn paused_compilers(&self) -> Vec<i32> {
        let own = self.beside("").display().to_string();
        let is_own = |pid: &i32| {
            let read = |name| fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
            read("comm") == b"cubinet-paused\n" && String::from_utf8_lossy(&read("environ")).contains(&own)
        };
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(is_own).collect()
    }

    /// The architectures in a file, as `sm_90` for machine code and `ptx_90` for PTX.
    pub fn gpu_code(&self, path: &str) -> Vec<String> {
        let listed = self.run(toolkit("12.9").join("bin/cuobjdump"), &["--list-elf", "--list-ptx", path]).stdout;
        let pattern = regex::Regex::new(r"sm_(\w+)\.(cubin|ptx)").unwrap();
        let codes = pattern
            .captures_iter(&listed)
            .map(|found| format!("{}_{}", if &found[2] == "ptx" { "ptx" } else { "sm" }, &found[1]));
        codes.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    pub fn dynamic_section(&self, path: &str) -> String {
        self.run("readelf", &["--dynamic", path]).exits(0).stdout
    }

    pub fn git(&self, folder: &str, line: &str) -> String {
        let identity = ["-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"];
        Ran::of(self.command("git").args(identity).args(line.split(' '))).exits(0).stdout.trim().to_owned()
    }

    /// Commits all of `folder`, as a new repository if it is none.
    pub fn commit(&self, folder: &str, tag: &str) {
        for line in ["init -q", "add -A", "commit -q --allow-empty -m change", &format!("tag {tag}")] {
            self.git(folder, line);
        }
    }

    /// Configures and builds `source` with plain CMake.
    #[track_caller]
    pub fn plain_cmake(&self, source: &str, options: &[&str]) {
        let (cmake, build) = (tool("cmake", "cmake"), format!("{source}/out"));
        self.run(&cmake, &[&["-S", source, "-B", &build], options].concat()).exits(0);
        self.run(&cmake, &["--build", &build]).exits(0);
    }
}

pub fn copy_sources(from: &Path, to: &Path) {
    let files = walkdir::WalkDir::new(from).into_iter().filter_entry(|entry| entry.file_name() != "build").flatten();
    for file in files.filter(|file| file.file_type().is_file()) {
        let copy = to.join(file.path().strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file.path(), copy).unwrap();
    }
}

//! What a toolkit is and can do, asked of the toolkit itself.

use super::listing::Listing;
use cubinet_base::arch::{self, Arch, ArchRequest, Code};
use cubinet_base::{Diagnostic, Hasher, IoContext, Result, Version, paths};
use cubinet_exec::Engine;
use cubinet_store::Stamp;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The last release that builds for architectures below each number.
const REMOVALS: [(u16, &str, &str); 2] = [(50, "12.0", "11.8"), (75, "13.0", "12.9")];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toolkit {
    pub nvcc: PathBuf,
    pub version: Version,
    /// Every architecture that it builds for, with the `a` and `f` forms.
    pub archs: Vec<Arch>,
    pub include_dirs: Vec<PathBuf>,
    /// The stubs of the driver's libraries come last.
    pub library_dirs: Vec<PathBuf>,
    pub newest_gcc: Option<u32>,
}

fn ask(program: &Path, args: &[&str]) -> Result<String> {
    let output = Command::new(program).args(args).output().cannot("run", program)?;
    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

impl Toolkit {
    /// The answer is kept for as long as `nvcc` stays the same file.
    pub fn query(engine: &Engine, nvcc: &Path) -> Result<Self> {
        let key = Hasher::new("toolkit").field(paths::text(nvcc)).field(format!("{:?}", Stamp::of_file(nvcc))).finish();
        engine
            .store
            .record(&key)
            .map_or_else(|| Self::ask_nvcc(nvcc).inspect(|toolkit| drop(engine.store.put_record(&key, toolkit))), Ok)
    }

    fn ask_nvcc(nvcc: &Path) -> Result<Self> {
        let version = ask(nvcc, &["--version"])?.split_once(", V").and_then(|(_, rest)| Version::leading(rest));
        let version =
            version.ok_or_else(|| Diagnostic::failure(format!("{} does not answer as nvcc does", nvcc.display())))?;
        let plain: Vec<Arch> = ask(nvcc, &["--list-gpu-arch"])?
            .lines()
            .filter_map(|line| Arch::parse(line.strip_prefix("compute_")?))
            .collect();
        // The forms with a suffix are listed only in the help.
        let help = ask(nvcc, &["--help"])?;
        let suffixed = help
            .split('\'')
            .filter_map(|word| Arch::parse(word.strip_prefix("sm_")?))
            .filter(|arch| arch.suffix.is_some());
        let mut archs: Vec<Arch> = plain.into_iter().chain(suffixed).collect();
        archs.sort();
        archs.dedup();

        // nvcc prints its folders before it looks for a host compiler, so this works without one.
        let dry_run = ask(nvcc, &["--dryrun", "-E", "-x", "cu", "/dev/null"])?;
        let variables: Vec<&str> =
            dry_run.lines().filter(|line| line.contains("INCLUDES=") || line.contains("LIBRARIES=")).collect();
        let listing = Listing::parse(&variables.join("\n")).unwrap_or_default();
        let folders = |variables: &[&str]| -> Vec<PathBuf> {
            let words = variables.iter().filter_map(|name| shlex::split(listing.variable(name)?)).flatten();
            words.filter_map(|word| Path::new(&word[word.find('/')?..]).canonicalize().ok()).collect()
        };
        let (include_dirs, mut library_dirs) = (folders(&["INCLUDES", "SYSTEM_INCLUDES"]), folders(&["LIBRARIES"]));
        library_dirs.sort_by_key(|folder| folder.ends_with("stubs"));
        let config = include_dirs
            .iter()
            .find_map(|folder| std::fs::read_to_string(folder.join("crt/host_config.h")).ok())
            .unwrap_or_default();
        let newest_gcc = config
            .split_once("#if __GNUC__ > ")
            .and_then(|(_, rest)| Version::leading(rest))
            .map(|version| version.major());
        Ok(Self { nvcc: nvcc.to_owned(), version, archs, include_dirs, library_dirs, newest_gcc })
    }

    /// The folder that `CUDA_HOME` would name.
    pub fn root(&self) -> &Path {
        self.nvcc.ancestors().nth(2).unwrap_or(&self.nvcc)
    }

    /// Whether nvcc takes `--Ofast-compile`.
    pub fn has_fast_compile(&self) -> bool {
        self.version >= Version(vec![12, 9])
    }

    /// Machine code for each generation from Turing on, and PTX for those to come.
    pub fn default_codes(&self) -> Vec<Code> {
        let archs = [75, 80, 90, 100, 120].map(Arch::plain).into_iter().filter(|arch| self.archs.contains(arch));
        with_ptx_for_newest(archs.collect())
    }

    /// The GPUs of this machine; none if it has none, or no driver.
    pub fn local_archs(&self) -> Vec<Arch> {
        let query = self.nvcc.canonicalize().unwrap_or_default().with_file_name("__nvcc_device_query");
        let listed =
            Command::new(query).output().ok().filter(|output| output.status.success()).map(|output| output.stdout);
        String::from_utf8_lossy(&listed.unwrap_or_default()).trim().split(',').filter_map(Arch::parse).collect()
    }

    /// What one entry of an architecture list stands for.
    pub fn resolve(&self, request: ArchRequest) -> Result<Vec<Code>> {
        let plain = self.archs.iter().copied().filter(|arch| arch.suffix.is_none());
        let codes = match request {
            ArchRequest::Code(code) => vec![code],
            ArchRequest::All => with_ptx_for_newest(plain.collect()),
            ArchRequest::AllMajor => with_ptx_for_newest(
                plain
                    .enumerate()
                    .filter(|(index, arch)| *index == 0 || arch.number % 10 == 0)
                    .map(|(_, arch)| arch)
                    .collect(),
            ),
            ArchRequest::Native => self.local_archs().into_iter().map(Code::machine).collect(),
        };
        if codes.is_empty() {
            return Err(Diagnostic::usage("`native` needs a GPU, and none is visible")
                .help("name the architectures, as in `--arch 90` or `arch = [90]` under [build]"));
        }
        match codes.iter().find(|code| !self.archs.contains(&code.arch)) {
            Some(code) => Err(self.cannot_build(code.arch)),
            None => Ok(arch::merge(codes)),
        }
    }

    fn cannot_build(&self, arch: Arch) -> Diagnostic {
        let error = Diagnostic::usage(format!("CUDA {} cannot build for sm_{arch}", self.version.release()));
        let is_too_old = self.archs.first().is_some_and(|oldest| arch < *oldest);
        match REMOVALS.iter().find(|(below, ..)| is_too_old && arch.number < *below) {
            Some((_, removal, last)) => error.help(format!(
                "it was removed in CUDA {removal}: drop it, or set `cuda = \"{last}\"` under [toolchain]"
            )),
            None => error.help(format!(
                "this toolkit has {}",
                self.archs.iter().map(Arch::to_string).collect::<Vec<_>>().join(", ")
            )),
        }
    }
}

fn with_ptx_for_newest(archs: Vec<Arch>) -> Vec<Code> {
    archs.iter().map(|arch| Code { ptx: Some(arch) == archs.last(), ..Code::machine(*arch) }).collect()
}

//! `--under`: the command that goes before a program, and for NVIDIA's tools, where they come from.

use cubinet_base::{Diagnostic, OrLog, Result, paths, strings};
use cubinet_project::Workspace;
use cubinet_toolchain::{Runner, Session};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuTool {
    Sanitizer,
    Ncu,
    Nsys,
    Debugger,
}

/// Each with its program, and its package on conda-forge. Nsight Compute brings Nsight Systems' command line.
const TOOLS: [(GpuTool, &str, &str); 4] = [
    (GpuTool::Sanitizer, "compute-sanitizer", "cuda-sanitizer-api"),
    (GpuTool::Ncu, "ncu", "nsight-compute"),
    (GpuTool::Nsys, "nsys", "nsight-compute"),
    (GpuTool::Debugger, "cuda-gdb", "cuda-gdb"),
];

#[derive(Clone, Debug)]
pub struct Under {
    pub tool: Option<GpuTool>,
    program: String,
    args: Vec<String>,
}

impl Under {
    /// `line` is split as a shell would split it.
    pub fn parse(line: &str) -> Result<Self> {
        let words = shlex::split(line).unwrap_or_default();
        let Some((program, args)) = words.split_first() else {
            return Err(Diagnostic::usage("`--under` names no command, or has a quote that is not closed")
                .help("write it as for a shell, as in `--under 'compute-sanitizer --tool racecheck'`"));
        };
        let tool = TOOLS.iter().find(|(_, name, _)| *name == paths::name(program)).map(|(tool, ..)| *tool);
        Ok(Self { tool, program: program.clone(), args: args.to_vec() })
    }

    /// With the path of its program, which is installed if need be.
    pub fn locate(self, session: &Session, workspace: &Workspace, runner: &Runner) -> Result<Self> {
        if runner.is_named {
            // It runs on the other machine.
            return Ok(self);
        }
        if !runner.command.is_empty() {
            return Err(Diagnostic::usage(format!("`{}` cannot run under an emulator", self.program))
                .help("name a `runner` under [toolchain] that leads to a machine that has it"));
        }
        let on_path = || which::which(&self.program).ok().and_then(|path| std::path::absolute(path).ok());
        let known = TOOLS.iter().find(|(_, name, _)| *name == self.program);
        let program = match (known, &workspace.cuda) {
            (Some((_, name, package)), Some(cuda)) => {
                let own = Some(cuda.toolkit.root().join("bin").join(name)).filter(|path| path.is_file());
                let installed = || install(session, name, package, &cuda.toolkit.version.release().to_string());
                match own {
                    Some(own) => own,
                    // One on PATH belongs to the system's toolkit. For another it is the last resort.
                    None if cuda.installed.is_none() => on_path().map_or_else(installed, Ok)?,
                    None => installed().or_else(|error| on_path().ok_or(error))?,
                }
            }
            _ => on_path().ok_or_else(|| {
                let error = Diagnostic::usage(format!("there is no program `{}` to run under", self.program));
                match known {
                    Some(_) => error.help("this build has no toolkit to take it from; name one with `--cuda`"),
                    None => error.help("install it, or give its path; NVIDIA's compute-sanitizer, ncu, nsys and cuda-gdb are installed for you"),
                }
            })?,
        };
        Ok(Self { program: paths::text(program), ..self })
    }

    /// Adds an option, unless the user has given it under one of its `names`. The tools refuse one that is given twice.
    fn or_default(&self, words: &mut Vec<String>, names: &[&str], value: &str) {
        if !self.args.iter().any(|arg| names.contains(&arg.split('=').next().unwrap_or(arg))) {
            words.extend(strings([names[0], value]));
        }
    }

    /// What goes before a program that the user attends.
    pub fn for_run(&self) -> Vec<String> {
        let mut words = [vec![self.program.clone()], self.args.clone()].concat();
        match self.tool {
            Some(GpuTool::Sanitizer) => {
                self.or_default(&mut words, &["--error-exitcode"], "1");
                self.or_default(&mut words, &["--target-processes"], "all");
            }
            Some(GpuTool::Nsys) if self.args.first().is_none_or(|first| first.starts_with('-')) => {
                words.insert(1, "profile".to_owned())
            }
            Some(GpuTool::Debugger) => {
                words.retain(|word| word != "--args");
                words.push("--args".to_owned());
            }
            _ => {}
        }
        words
    }

    /// What goes before a test. A profiler that writes a file is told `report`, to which it adds its own ending.
    pub fn for_test(&self, report: &Path) -> Vec<String> {
        let mut words = self.for_run();
        match self.tool {
            Some(GpuTool::Nsys) => {
                paths::create_parent(report).or_log("make the folder of reports");
                self.or_default(&mut words, &["--output", "-o"], &paths::text(report).replace('%', "%%"));
                self.or_default(&mut words, &["--force-overwrite", "-f"], "true");
            }
            Some(GpuTool::Debugger) => {
                // The debugger fails if its last command does, as `backtrace` does once the program has ended.
                let batch = ["--batch", "--return-child-result", "-ex", "run", "-ex", "backtrace", "-ex", "echo"];
                words.splice(words.len() - 1..words.len() - 1, strings(batch));
            }
            // It would pass a test whatever it has found. Of two values, it takes the later.
            None if paths::name(&self.program) == "valgrind" => words.insert(1, "--error-exitcode=1".to_owned()),
            _ => {}
        }
        words
    }

    /// Whether what it prints is the point of running it.
    pub fn always_reports(&self) -> bool {
        matches!(self.tool, Some(GpuTool::Ncu | GpuTool::Nsys))
    }
}

fn install(session: &Session, name: &str, package: &str, release: &str) -> Result<PathBuf> {
    let specs = [package.to_owned(), format!("cuda-version {release}.*")];
    let help = format!("install {name} for CUDA {release} yourself, and put it on PATH");
    let folder = session.home.packages().install(package, &specs).map_err(|error| error.or_help(&help))?;
    let files = walkdir::WalkDir::new(&folder).max_depth(4).sort_by_file_name().into_iter().flatten();
    let mut candidates = [folder.join("bin").join(name)].into_iter().chain(files.map(walkdir::DirEntry::into_path));
    let found = candidates.find(|path| path.ends_with(name) && path.is_file());
    found.ok_or_else(|| {
        Diagnostic::failure(format!("conda-forge's {package} for CUDA {release} has no {name}")).help(help)
    })
}

/// What compute-sanitizer says of a run.
#[derive(Debug, PartialEq, Eq)]
pub enum Sanitized {
    Clean,
    Errors(u64),
    /// The program made no call to CUDA. The tool then hides how it has ended.
    Untouched,
}

impl Sanitized {
    pub fn of(output: &str) -> Self {
        // "ERROR SUMMARY: 2 errors", or for racecheck "RACECHECK SUMMARY: 3 hazards displayed (2 errors, 1 warning)".
        let errors = |line: &str| {
            let (_, counts) = line.split_once("========= ")?.1.split_once(" SUMMARY: ")?;
            let number = counts.split_once(" error")?.0.rsplit(['(', ' ']).next()?;
            number.parse::<u64>().ok().filter(|count| *count > 0)
        };
        match output.lines().find_map(errors) {
            Some(count) => Self::Errors(count),
            None if output.contains("terminated before first instrumented API call") => Self::Untouched,
            None => Self::Clean,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_options_replace_the_usual_ones() {
        let for_run = |line| Under::parse(line).unwrap().for_run().join(" ");
        assert_eq!(
            for_run("compute-sanitizer --error-exitcode=9"),
            "compute-sanitizer --error-exitcode=9 --target-processes all"
        );
        assert_eq!(for_run("nsys --stats=true"), "nsys profile --stats=true");
        assert_eq!(for_run("/opt/nsys launch"), "/opt/nsys launch");
        assert_eq!(for_run("cuda-gdb --args -q"), "cuda-gdb -q --args");
        assert_eq!(for_run("taskset -c 0"), "taskset -c 0");
        assert!(Under::parse(" ").is_err() && Under::parse("a 'b").is_err());
    }

    #[test]
    fn a_summary_tells_the_errors() {
        for (summary, told) in [
            ("ERROR SUMMARY: 0 errors", Sanitized::Clean),
            ("ERROR SUMMARY: 1 error", Sanitized::Errors(1)),
            ("RACECHECK SUMMARY: 3 hazards displayed (2 errors, 1 warning)", Sanitized::Errors(2)),
            ("RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)", Sanitized::Clean),
            ("Error: Target application terminated before first instrumented API call", Sanitized::Untouched),
        ] {
            assert_eq!(Sanitized::of(&format!("========= COMPUTE-SANITIZER\n========= {summary}\n")), told);
        }
    }

    #[test]
    fn fuzz_summaries() {
        cubinet_fuzz::text(&["é========= ERROR SUMMARY: 12 errors"], |text| Sanitized::of(text) != Sanitized::Clean);
    }
}

//! Reads just enough of nvcc's command line to find the mode, the source and the outputs.
//!
//! nvcc itself interprets the rest. What is read here is checked against its plan before anything is stored.

use super::options::{Caching, OptionSpec, Role, Value};
use crate::depfile::Depfile;
use crate::gnu::flags;
use crate::request::{self, HOST_EXTENSIONS, Request};
use crate::{Compile, Fallback};
use cubinet_base::{OrLog, paths};
use cubinet_engine::environment;
use std::path::Path;

/// Each mode that makes one file from one source, with that file's extension.
const MODES: [(Role, &str); 6] = [
    (Role::Object, "o"),
    (Role::RelocatableObject, "o"),
    (Role::Ptx, "ptx"),
    (Role::Cubin, "cubin"),
    (Role::Fatbin, "fatbin"),
    (Role::OtherImage, "optixir"),
];

#[derive(Default)]
struct Parser {
    request: Request,
    options: Vec<(&'static OptionSpec, String)>,
    has_unknown: bool,
    inputs: Vec<String>,
}

/// An option with its value, or an input.
pub struct Argument<'a> {
    pub args: &'a [String],
    pub option: Option<&'static OptionSpec>,
    pub value: &'a str,
}

impl Argument<'_> {
    pub fn role(&self) -> Role {
        self.option.map_or(Role::Other, |option| option.role)
    }

    pub fn is_input(&self) -> bool {
        !self.args[0].starts_with('-')
    }

    /// Whether it is an input, an option of nvcc, or one that nvcc can pass on to the host compiler.
    pub fn is_known(&self) -> bool {
        self.is_input() || self.option.is_some() || flags::is_known(&self.args[0])
    }
}

pub fn grouped(mut rest: &[String]) -> impl Iterator<Item = Argument<'_>> {
    std::iter::from_fn(move || {
        let first = rest.first()?;
        let (name, assigned) =
            first.split_once('=').map_or((first.as_str(), None), |(name, value)| (name, Some(value)));
        let (option, value, length) = match (OptionSpec::find(name), assigned) {
            (Some(option), None) if option.value == Value::None => (Some(option), "", 1),
            (Some(option), None) => (Some(option), rest.get(1).map_or("", String::as_str), 2),
            (Some(option), Some(value)) if option.value != Value::None => (Some(option), value, 1),
            _ => OptionSpec::find_joined(first).map_or((None, "", 1), |(option, value)| (Some(option), value, 1)),
        };
        let args;
        (args, rest) = rest.split_at(rest.len().min(length));
        Some(Argument { args, option, value })
    })
}

impl Parser {
    fn take(&mut self, compile: &Compile, args: &[String], is_command_line: bool) -> Result<(), Fallback> {
        for argument in grouped(args) {
            self.has_unknown |= !argument.is_known();
            let role = argument.role();
            let names_output =
                matches!(role, Role::Output | Role::OutputFolder | Role::DepfilePath | Role::DepfileTarget);
            // Elsewhere these could not be replaced for a check against the plain compiler.
            if names_output && (!is_command_line || self.has(role)) {
                return Err(Fallback::UnsupportedOption);
            }
            // The scheduler decides how many stages run at once, so `--threads` stays out of the key.
            if is_command_line && !names_output && role != Role::Threads {
                self.request.args.extend_from_slice(argument.args);
            }
            if let Some(option) = argument.option {
                self.options.push((option, argument.value.to_owned()));
            } else if argument.is_input() || argument.args[0] == "-" {
                self.inputs.push(argument.args[0].clone());
            }
            if role == Role::OptionsFile {
                for file in argument.value.split(',') {
                    let args = self.request.read_option_file(compile.cwd.join(file))?;
                    self.take(compile, &args, false)?;
                }
            }
        }
        Ok(())
    }

    fn value(&self, role: Role) -> Option<&str> {
        self.options.iter().rfind(|(option, _)| option.role == role).map(|(_, value)| value.as_str())
    }

    fn has(&self, role: Role) -> bool {
        self.value(role).is_some()
    }
}

/// The known options and their values, with those of options files in their place.
pub fn options(compile: &Compile) -> Vec<(&'static OptionSpec, String)> {
    let mut parser = Parser::default();
    // What was read before a file that cannot be is still of use.
    parser.take(compile, &compile.args, true).map_err(Fallback::meaning).or_log("read all options");
    parser.options
}

/// The arguments that nvcc puts before and after those of its command line.
pub fn flags_from_variables() -> Option<[Vec<String>; 2]> {
    let args = |name| shlex::split(environment::value(name).unwrap_or_default());
    Some([args("NVCC_PREPEND_FLAGS")?, args("NVCC_APPEND_FLAGS")?])
}

pub fn read(compile: &Compile) -> Result<Request, Fallback> {
    let mut parser = Parser::default();
    let [before, after] = flags_from_variables().ok_or(Fallback::UnsupportedOption)?;
    parser.take(compile, &before, false)?;
    parser.take(compile, &compile.args, true)?;
    parser.take(compile, &after, false)?;

    let has_any = |caching| parser.options.iter().any(|(option, _)| option.caching == caching);
    if parser.inputs.is_empty() || has_any(Caching::Query) {
        return Err(Fallback::NoCompile);
    }
    if has_any(Caching::Unsupported) {
        return Err(Fallback::UnsupportedOption);
    }
    let mode = MODES.iter().find(|(mode, _)| parser.has(*mode));
    let (source, output, unstaged) = match (mode, &parser.inputs[..], parser.value(Role::Output)) {
        _ if parser.has(Role::Link) => return Err(Fallback::Link),
        (_, [first, ..], Some(output)) if parser.has(Role::DeviceLink) => {
            (first, output.to_owned(), Some(Fallback::DeviceLink))
        }
        _ if parser.has(Role::DeviceLink) || mode.is_none() => return Err(Fallback::Link),
        (Some((_, extension)), [source], output) => {
            let language = parser.value(Role::Language).unwrap_or(request::extension(source));
            if source == "-" || language != "cu" && !HOST_EXTENSIONS.contains(&language) {
                return Err(Fallback::UnsupportedSource);
            }
            let folder = Path::new(parser.value(Role::OutputFolder).unwrap_or_default());
            let unnamed = || paths::text(folder.join(request::default_output(source, extension)));
            let output = output.map_or_else(unnamed, str::to_owned);
            let unstaged = match language {
                "cu" if parser.has_unknown => Some(Fallback::UnknownOption),
                "cu" if parser.has(Role::OtherImage) => Some(Fallback::UnknownPlan),
                "cu" => None,
                _ => Some(Fallback::HostSource),
            };
            (source, output, unstaged)
        }
        _ => return Err(Fallback::SeveralSources),
    };
    // The folder also goes into a depfile's target and the names of a device link's files, by rules of nvcc's own.
    let has_more_names = parser.has(Role::Output) || parser.has(Role::DepfileTarget);
    if parser.has(Role::OutputFolder) && has_more_names {
        return Err(Fallback::UnsupportedOption);
    }
    let mut depfile = None;
    if parser.has(Role::Depfile) || parser.has(Role::UserDepfile) {
        // With no output named, nvcc takes it for an object, whatever it makes.
        let folder = parser.value(Role::OutputFolder).map(|folder| format!("{folder}/")).unwrap_or_default();
        let target =
            parser.value(Role::Output).map_or_else(|| folder + &request::default_output(source, "o"), str::to_owned);
        depfile = Some(Depfile {
            path: parser.value(Role::DepfilePath).map_or_else(|| request::with_extension(&output, "d"), str::to_owned),
            target: parser.value(Role::DepfileTarget).map_or(target, str::to_owned),
            lists_system_headers: !parser.has(Role::UserDepfile),
            has_phony_targets: parser.has(Role::PhonyTargets),
        });
    } else if parser.has(Role::DepfilePath) {
        return Err(Fallback::UnsupportedOption);
    }
    Ok(Request { source: source.clone(), output, depfile, unstaged, ..parser.request })
}

/// Whether the architecture depends on the GPU that is present, which no file shows.
pub fn asks_for_local_gpu(request: &Request) -> bool {
    let variables = flags_from_variables().unwrap_or_default().concat();
    let args: Vec<String> = request.all_args().cloned().chain(variables).collect();
    grouped(&args).any(|argument| argument.role() == Role::Arch && argument.value == "native")
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn read_line(line: &str) -> Result<Request, Fallback> {
        read(&Compile { args: line.split(' ').map(str::to_owned).collect(), ..Compile::default() })
    }

    #[test]
    fn long_and_short_spellings_agree() {
        for line in [
            "-diag-suppress 177 -MD -MF a.d -c a.cu -o x.o",
            "--diag-suppress=177 --generate-dependencies-with-compile --dependency-output=a.d --compile a.cu --output-file x.o",
            "-Xcompiler -o -MD -MF=a.d -x cu -dc a.cu -o=x.o",
        ] {
            let request = read_line(line).unwrap();
            let depfile = request.depfile.unwrap();
            assert_eq!(
                [request.source, request.output, depfile.path, depfile.target],
                ["a.cu", "x.o", "a.d", "x.o"],
                "{line}"
            );
        }
    }

    #[test]
    fn fallbacks_have_their_reasons() {
        for (line, reason) in [
            ("--version", Fallback::NoCompile),
            ("a.cu -o a", Fallback::Link),
            ("-lib a.cu", Fallback::Link),
            ("-c a.cu b.cu", Fallback::SeveralSources),
            ("-c a.cu --keep", Fallback::UnsupportedOption),
            ("-cubin a.ptx", Fallback::UnsupportedSource),
        ] {
            assert_eq!(read_line(line).err(), Some(reason), "{line}");
        }
        assert_eq!(read_line("-dlink a.o b.o -o c.o").unwrap().unstaged, Some(Fallback::DeviceLink));
        assert_eq!(read_line("-c a.cpp").unwrap().unstaged, Some(Fallback::HostSource));
    }

    #[test]
    fn the_local_gpu_is_told_from_the_local_cpu() {
        let asks = |line| asks_for_local_gpu(&read_line(line).unwrap());
        assert!(asks("-arch=native -c a.cu") && asks("--gpu-architecture native -c a.cu"));
        assert!(!asks("-Xcompiler -march=native -c a.cu"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn an_accepted_line_keeps_its_source(line in "((-c|-o|-o=|-x|cu|-MD|-MF|-I|a\\.cu|é|-|=|) ){1,7}") {
            if let Ok(request) = read_line(line.trim_end()) {
                prop_assert!(request.args.contains(&request.source));
            }
        }
    }

    #[test]
    fn fuzz_options_files() {
        let folder = tempfile::tempdir().unwrap();
        let args = ["-c", "a.cu", "--options-file", "a.rsp"].map(str::to_owned).into();
        let compile = Compile { args, cwd: folder.path().to_owned(), ..Compile::default() };
        let toolkit = crate::nvcc::toolkit::Toolkit::expected(&cubinet_base::Version(vec![12, 9]));
        let sample = "-I\"a b\",c -DA=\\\"1,2\\\" -Xcompiler -O2,-DB -gencode arch=compute_90,code=[sm_90,compute_90] -MD -ccbin a.rsp";
        cubinet_fuzz::text(&[sample], |text| {
            std::fs::write(folder.path().join("a.rsp"), text).unwrap();
            crate::nvcc::editor::for_clang(&compile, &toolkit, folder.path());
            read(&compile).inspect(|request| assert_eq!(request.source, "a.cu")).is_ok()
        });
    }
}

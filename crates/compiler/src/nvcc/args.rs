//! Reads just enough of nvcc's command line to find the mode, the source and the outputs.
//!
//! nvcc itself interprets the rest. What is read here is checked against its plan before anything is stored.

use super::options::{self, Kind};
use crate::depfile::Depfile;
use crate::gnu::flags;
use crate::request::{self, HOST_EXTENSIONS, Request};
use crate::{Compile, Fallback};
use cubinet_engine::environment;

/// Each mode that makes one file from one source, with that file's extension.
const MODES: [(&str, &str); 6] =
    [("c", "o"), ("dc", "o"), ("dw", "o"), ("ptx", "ptx"), ("cubin", "cubin"), ("fatbin", "fatbin")];

#[derive(Default)]
struct Reading {
    request: Request,
    /// Known options by their short name.
    options: Vec<(&'static str, String)>,
    kinds: Vec<Kind>,
    has_unknown: bool,
    inputs: Vec<String>,
}

/// An option with its value, or an input.
pub struct Argument<'a> {
    pub words: &'a [String],
    /// The short name of a known option.
    pub short: Option<&'static str>,
    pub kind: Option<Kind>,
    pub value: &'a str,
}

impl Argument<'_> {
    /// Whether it is an input, an option of nvcc, or one that nvcc can pass on to the host compiler.
    pub fn is_known(&self) -> bool {
        let Some(name) = self.words[0].strip_prefix('-') else { return true };
        self.kind.is_some()
            || options::GLUED.iter().any(|short| name.starts_with(short))
            || flags::is_known(&self.words[0])
    }
}

pub fn grouped(mut rest: &[String]) -> impl Iterator<Item = Argument<'_>> {
    std::iter::from_fn(move || {
        let word = rest.first()?;
        let (name, joined) = word.split_once('=').map_or((word.as_str(), None), |(name, value)| (name, Some(value)));
        let (short, kind) = options::find(name).filter(|(_, kind)| kind.takes_value() || joined.is_none()).unzip();
        let words;
        (words, rest) =
            rest.split_at(rest.len().min(1 + usize::from(kind.is_some_and(Kind::takes_value) && joined.is_none())));
        let value = joined.or(words.get(1).map(String::as_str)).unwrap_or_default();
        Some(Argument { words, short, kind, value })
    })
}

impl Reading {
    fn take(&mut self, compile: &Compile, words: &[String], is_command_line: bool) -> Result<(), Fallback> {
        for argument in grouped(words) {
            self.has_unknown |= !argument.is_known();
            let Argument { words: option, short, kind, value } = argument;
            self.kinds.extend(kind);
            let word = &option[0];
            let names_output = matches!(short, Some("o" | "MF" | "MT"));
            // Elsewhere these could not be replaced for a check against the plain compiler.
            if names_output && (!is_command_line || self.has(short.unwrap_or_default())) {
                return Err(Fallback::UnsupportedOption);
            }
            // The scheduler decides how many stages run at once, so `--threads` stays out of the key.
            if is_command_line && !names_output && short != Some("t") {
                self.request.args.extend_from_slice(option);
            }
            let glued = || {
                ["D", "U", "I"]
                    .into_iter()
                    .find_map(|short| Some((short, word.strip_prefix('-')?.strip_prefix(short)?)))
            };
            self.options.extend(
                short.map(|short| (short, value)).or_else(glued).map(|(short, value)| (short, value.to_owned())),
            );
            self.inputs.extend((!word.starts_with('-') || word == "-").then(|| word.clone()));
            for file in value.split(',').filter(|_| short == Some("optf")) {
                let words = self.request.read_option_file(compile.cwd.join(file))?;
                self.take(compile, &words, false)?;
            }
        }
        Ok(())
    }

    fn value(&self, short: &str) -> Option<&str> {
        self.options.iter().rfind(|(name, _)| *name == short).map(|(_, value)| value.as_str())
    }

    fn has(&self, short: &str) -> bool {
        self.value(short).is_some()
    }
}

/// The known options by their short names, with those of options files in their place.
pub fn options(compile: &Compile) -> Vec<(&'static str, String)> {
    let mut reading = Reading::default();
    // What was read before a file that cannot be is still of use.
    let _ = reading.take(compile, &compile.args, true);
    reading.options
}

/// The arguments that nvcc puts before and after those of its command line.
pub fn flags_from_variables() -> Option<[Vec<String>; 2]> {
    let words = |name| shlex::split(environment::value(name).unwrap_or_default());
    Some([words("NVCC_PREPEND_FLAGS")?, words("NVCC_APPEND_FLAGS")?])
}

pub fn read(compile: &Compile) -> Result<Request, Fallback> {
    let mut reading = Reading::default();
    let [before, after] = flags_from_variables().ok_or(Fallback::UnsupportedOption)?;
    reading.take(compile, &before, false)?;
    reading.take(compile, &compile.args, true)?;
    reading.take(compile, &after, false)?;

    if reading.inputs.is_empty() || reading.kinds.contains(&Kind::Query) {
        return Err(Fallback::NoCompile);
    }
    if reading.kinds.iter().any(|kind| matches!(kind, Kind::Unsupported | Kind::UnsupportedValued)) {
        return Err(Fallback::UnsupportedOption);
    }
    let mode = MODES.iter().find(|(mode, _)| reading.has(mode));
    let (source, output, unstaged) = match (mode, &reading.inputs[..], reading.value("o")) {
        _ if ["lib", "run", "link"].iter().any(|mode| reading.has(mode)) => return Err(Fallback::Link),
        (_, [first, ..], Some(output)) if reading.has("dlink") => {
            (first, output.to_owned(), Some(Fallback::DeviceLink))
        }
        _ if reading.has("dlink") => return Err(Fallback::Link),
        (None, ..) => return Err(Fallback::Link),
        (Some((_, extension)), [source], output) => {
            let language = reading.value("x").unwrap_or(request::extension(source));
            if source == "-" || language != "cu" && !HOST_EXTENSIONS.contains(&language) {
                return Err(Fallback::UnsupportedSource);
            }
            let output = output.map_or_else(|| request::default_output(source, extension), str::to_owned);
            let unstaged = match language {
                "cu" if reading.has_unknown => Some(Fallback::UnknownOption),
                "cu" => None,
                _ => Some(Fallback::HostSource),
            };
            (source, output, unstaged)
        }
        _ => return Err(Fallback::SeveralSources),
    };
    let depfile = (reading.has("MD") || reading.has("MMD")).then(|| Depfile {
        path: reading.value("MF").map_or_else(|| request::with_extension(&output, "d"), str::to_owned),
        target: reading.value("MT").unwrap_or(&output).to_owned(),
        lists_system_headers: !reading.has("MMD"),
        has_phony_targets: reading.has("MP"),
    });
    if depfile.is_none() && reading.has("MF") {
        return Err(Fallback::UnsupportedOption);
    }
    Ok(Request { source: source.clone(), output, depfile, unstaged, ..reading.request })
}

/// Whether the architecture depends on the GPU that is present, which no file shows.
pub fn asks_for_local_gpu(request: &Request) -> bool {
    let variables = flags_from_variables().unwrap_or_default().concat();
    let words: Vec<String> = request.words().cloned().chain(variables).collect();
    grouped(&words).any(|argument| argument.short == Some("arch") && argument.value == "native")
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

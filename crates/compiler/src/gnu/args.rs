//! Reads a command line of gcc or clang.

use super::flags::{self, Flag};
use super::modules;
use super::options::{Effect, effect};
use crate::depfile::{Depfile, escape_as_gcc};
use crate::request::{self, HOST_EXTENSIONS, Request};
use crate::{Compile, Fallback};

/// The value of `-o x` or `-ox`.
fn value<'a>(flag: Flag<'a>, option: &str) -> Option<&'a str> {
    match flag {
        [name, value] if name == option => Some(value),
        [joined] => joined.strip_prefix(option).filter(|value| !value.is_empty()),
        _ => None,
    }
}

fn expand(compile: &Compile, args: &[String], request: &mut Request) -> Result<Vec<String>, Fallback> {
    let mut expanded = Vec::new();
    for arg in args {
        let Some(file) = arg.strip_prefix('@') else {
            expanded.push(arg.clone());
            continue;
        };
        let args = request.read_option_file(compile.cwd.join(file))?;
        // gcc and the shell read these differently, and gcc is handed the arguments, not the file.
        if request.option_files.last().is_some_and(|file| file.text.contains(['\\', '#'])) {
            return Err(Fallback::UnsupportedOption);
        }
        expanded.extend(expand(compile, &args, request)?);
    }
    Ok(expanded)
}

pub fn read(compile: &Compile) -> Result<Request, Fallback> {
    let mut request = Request::default();
    let mut args = expand(compile, &compile.args, &mut request)?;
    if modules::are_unused(&compile.cwd, &args) {
        // With it, gcc writes a file beside the object that nothing reads.
        args.retain(|arg| arg != modules::LIST_FORMAT);
    }
    let has = |name: &str| flags::grouped(&args).any(|flag| flag[0] == name);
    let (mut output, mut depfile_path, mut language) = (None, None, None);
    let (mut sources, mut targets) = (Vec::new(), Vec::new());
    for flag in flags::grouped(&args) {
        if let Some(path) = value(flag, "-o") {
            output = Some(path.to_owned());
        } else if let Some(path) = value(flag, "-MF") {
            depfile_path = Some(path.to_owned());
        } else if let Some(target) = value(flag, "-MT").map(str::to_owned).or(value(flag, "-MQ").map(escape_as_gcc)) {
            targets.push(target);
        } else {
            if sources.is_empty() {
                language = value(flag, "-x").or(language);
            }
            sources.extend(flag.first().filter(|arg| !arg.starts_with('-') || *arg == "-"));
            request.args.extend_from_slice(flag);
        }
    }
    let counted = modules::without_unused(&compile.cwd, &args);
    let effects: Vec<Effect> = flags::grouped(&counted).map(|flag| effect(&flag[0])).collect();
    if sources.is_empty() || effects.contains(&Effect::Query) {
        return Err(Fallback::NoCompile);
    }
    if has("-S") || effects.contains(&Effect::Unsupported) {
        return Err(Fallback::UnsupportedOption);
    }
    if !has("-c") {
        return Err(Fallback::Link);
    }
    let [source] = sources[..] else { return Err(Fallback::SeveralSources) };
    let has_extension = HOST_EXTENSIONS.contains(&request::extension(source));
    if source == "-" || !language.map_or(has_extension, |language| matches!(language, "c" | "c++")) {
        return Err(Fallback::UnsupportedSource);
    }
    request.source = source.clone();
    request.output = output.unwrap_or_else(|| request::default_output(source, "o"));
    if has("-MD") || has("-MMD") {
        let path = depfile_path.unwrap_or_else(|| request::with_extension(&request.output, "d"));
        if targets.is_empty() {
            targets.push(escape_as_gcc(request.output.trim_start_matches("./")));
        }
        request.depfile = Some(Depfile { path, target: targets.join(" "), ..Depfile::default() });
    } else if depfile_path.is_some() || !targets.is_empty() {
        return Err(Fallback::UnsupportedOption);
    }
    Ok(request)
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
    fn outputs_are_taken_out() {
        let request = read_line("-I -o -MD -MQ a$ -MTb -c src/a.cpp -oout/a.o").unwrap();
        assert_eq!(request.args, ["-I", "-o", "-MD", "-c", "src/a.cpp"]);
        let depfile = request.depfile.unwrap();
        assert_eq!([request.output, depfile.path, depfile.target], ["out/a.o", "out/a.d", "a$$ b"]);
    }

    #[test]
    fn fallbacks_have_their_reasons() {
        for (line, reason) in [
            ("--version", Fallback::NoCompile),
            ("-E a.c", Fallback::NoCompile),
            ("a.o b.o", Fallback::Link),
            ("-c a.c b.c", Fallback::SeveralSources),
            ("-x c++-header -c a.cpp", Fallback::UnsupportedSource),
            ("-x c -c -", Fallback::UnsupportedSource),
            ("--coverage -c a.c", Fallback::UnsupportedOption),
        ] {
            assert_eq!(read_line(line).err(), Some(reason), "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn an_accepted_line_keeps_its_source(line in "((-c|-o|-x|-MD|-MF|-I|c|a\\.c|é|-|) ){1,7}") {
            if let Ok(request) = read_line(line.trim_end()) {
                prop_assert!(request.args.contains(&request.source));
            }
        }
    }

    #[test]
    fn fuzz_response_files() {
        let folder = tempfile::tempdir().unwrap();
        let args = ["-c", "a.c", "@a.rsp"].map(str::to_owned).into();
        let compile = Compile { args, cwd: folder.path().to_owned(), ..Compile::default() };
        cubinet_fuzz::text(&["-I 'a b' -DA=\"1 2\" -MD -MF a.d -MQ a.rsp -include b.h -O2 -o out/a.o"], |text| {
            std::fs::write(folder.path().join("a.rsp"), text).unwrap();
            read(&compile).inspect(|request| assert_eq!(request.source, "a.c")).is_ok()
        });
    }
}

//! Options, as the compilers' own help lists them.

use crate::sandbox::Sandbox;
use cubinet_fuzz::Random;
use regex::Regex;

/// Stands for a file's name, which differs by language so that no two compiles write one file.
const FILE: &str = "FILE";

/// Those that talk of the compiler's own run (times, memory, commands), start or reach other programs, or take the
/// place of the build's own input, output or architectures.
const LEFT_OUT: &str = "help|version|verbose|time|report|stat|dryrun|^--?run|clean|wrapper|plugin|mapper|^-v$|^-###|^-Q$|\
    ^-o$|^--output(-file)?=?$|^--?x$|^--language|^--gpu-|^--generate-code|^--list-|self-test|completion|^--compiler-bindir";

/// Values for nvcc's options whose help gives only a placeholder.
const NVCC_VALUES: [(&str, &[&str]); 12] = [
    ("--ptxas-options", &["-O1", "-v", "-dlcm=cg", "--warn-on-spills", "--maxrregcount=24"]),
    ("--compiler-options", &["-O1", "-Wall", "-fstack-usage", "-fno-inline", "-gsplit-dwarf"]),
    ("--pre-include", &["third/optional.h"]),
    ("--define-macro", &["SITE=5"]),
    ("--include-path", &["third"]),
    ("--Werror", &["all-warnings", "reorder"]),
    ("--Ofast-compile", &["max", "min"]),
    ("--dopt", &["on"]),
    ("--optimization-info", &["inline"]),
    ("--maxrregcount", &["24"]),
    ("--diag-", &["177", "550"]),
    ("--keep-dir", &["third"]),
];

/// In classes, or the hundreds of warnings would crowd out the few options that write files. Each option has all its
/// spellings, and a space parts a spelling's words.
pub struct Options(Vec<Vec<Vec<String>>>);

/// What may stand for a placeholder such as `<number>`, `<0,3>` or `[on|off]`.
fn values(placeholder: &str) -> Vec<&str> {
    let inner = placeholder.trim_matches(['<', '>', '[', ']', '{', '}', ',', '.']);
    if inner.contains(['|', ',']) {
        inner.split(['|', ',']).collect()
    } else if inner.contains("dir") || inner.contains("path") {
        vec!["third"]
    } else if inner.contains("file") {
        vec![FILE]
    } else if inner == "letters" {
        vec!["a", "p", "A", "D"]
    } else if inner.is_empty() {
        vec!["1", "all", FILE]
    } else {
        vec!["1", "2"]
    }
}

impl Options {
    pub fn of_gcc(sandbox: &Sandbox) -> Self {
        let (line, left_out) =
            (Regex::new(r"(?m)^  (-[^\s<\[{]+)( ?)([<\[{]\S*)?").unwrap(), Regex::new(LEFT_OUT).unwrap());
        let class = |help: &str| -> Vec<Vec<String>> {
            let text = sandbox.run("gcc", &[help]).exits(0).stdout;
            let spellings = |found: regex::Captures| match (&found[1], found.get(3)) {
                (name, Some(placeholder)) => {
                    values(placeholder.as_str()).iter().map(|value| format!("{name}{}{value}", &found[2])).collect()
                }
                (name, None) if name.ends_with('=') => {
                    values("").iter().map(|value| format!("{name}{value}")).collect()
                }
                (name, None) => vec![name.to_owned()],
            };
            line.captures_iter(&text).filter(|found| !left_out.is_match(&found[1])).map(spellings).collect()
        };
        let classes =
            ["common,^warnings,^optimizers", "optimizers", "warnings", "c,^warnings", "target", "undocumented"];
        let mut classes: Vec<_> = classes.iter().map(|name| class(&format!("--help={name}"))).collect();
        classes.push(class("--help"));
        let of_files = Regex::new("dump|profile|coverage|dependencies|^-M|temps|info|usage|^-g|^-d<?|record").unwrap();
        classes.push(classes.iter().flatten().filter(|spellings| of_files.is_match(&spellings[0])).cloned().collect());
        assert!(classes.iter().all(|class| class.len() > 10), "gcc's help has another form");
        Self(classes)
    }

    pub fn of_nvcc(sandbox: &Sandbox, nvcc: &str) -> Self {
        let (line, left_out) =
            (Regex::new(r"(?m)^(--\S+) +([^(\n]*?) *\((-\S+)\)").unwrap(), Regex::new(LEFT_OUT).unwrap());
        let text = sandbox.run(nvcc, &["--help"]).exits(0).stdout;
        let spellings = |found: regex::Captures| {
            let names = [&found[1], &found[3]];
            if found[2].is_empty() {
                return names.map(str::to_owned).to_vec();
            }
            let known = NVCC_VALUES.iter().find(|(start, _)| names[0].starts_with(start));
            let values = known.map_or_else(|| values(&found[2]), |(_, values)| values.to_vec());
            values.iter().flat_map(|value| [format!("{}={value}", names[0]), format!("{} {value}", names[1])]).collect()
        };
        let all: Vec<_> =
            line.captures_iter(&text).filter(|found| !left_out.is_match(&found[1])).map(spellings).collect();
        assert!(all.len() > 50, "nvcc's help has another form");
        Self(vec![all])
    }

    pub fn pick(&self, language: &str, random: &mut Random) -> String {
        let class = &self.0[random.below(self.0.len())];
        let option = random.below(class.len());
        random.pick(&class[option]).replace(FILE, &format!("{language}.side"))
    }
}

//! What the flags of gcc and clang mean for caching.

use crate::Family;
use std::path::Path;

/// Options whose value is the next word.
#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "-o", "-x", "-I", "-D", "-U", "-B", "-L", "-l", "-T", "-u", "-z", "-e", "-A", "-MF", "-MT", "-MQ", "-MJ", "-include", "-imacros",
    "-isystem", "-iquote", "-idirafter", "-iprefix", "-iwithprefix", "-iwithprefixbefore", "-isysroot", "-imultilib",
    "-cxx-isystem", "-Xassembler", "-Xpreprocessor", "-Xlinker", "-Xclang", "-mllvm", "-target", "-arch", "-aux-info",
    "-dumpbase", "-dumpbase-ext", "-dumpdir", "-wrapper", "-include-pch", "-gcc-toolchain", "-specs", "--param", "--sysroot",
    "--include", "--output", "--language", "--define-macro", "--undefine-macro", "--include-directory", "--config",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    /// It prints or writes what no cache can replay, or changes what preprocessing gives.
    Unsupported,
    /// It has done its work once the source is preprocessed.
    Preprocessing,
    Uses(PositionUse),
}

/// How much of the source's position can reach the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PositionUse {
    Tokens,
    /// Paths too, but only as text that a search of the output finds.
    Lines,
    /// Any path that no prefix map renames.
    Debug,
    /// Nothing is known. It may even depend on the name of the output, or write other files.
    Paths,
}

/// The first match counts. A name that ends in `*` stands for all that begin so. What is not here has [`PositionUse::Paths`].
#[rustfmt::skip]
const EFFECTS: &[(Effect, &[&str])] = &[
    (Effect::Unsupported, &[
        "-P", "-H", "-Q", "-dM", "-dD", "-dI", "-dU", "-dN", "-time*", "-save-temps*", "--save-temps*", "--coverage", "-coverage",
        "-ftest-coverage", "-fprofile-arcs", "-fprofile-generate*", "-fprofile-use*", "-fauto-profile*", "-gsplit-dwarf*",
        "-fdump-*", "-fstack-usage", "-fcallgraph-info*", "-ftime-*", "-fmem-report*", "-fopt-info*",
        "-fsave-optimization-record*", "-fmodule*", "-fdeps-*", "-fdirectives-only", "-fpreprocessed", "-fpch-preprocess",
        "-fsyntax-only", "-fplugin*", "-emit-*", "-include-pch", "-Xclang", "-Xpreprocessor", "-Wp,-M*", "-traditional*",
        "-aux-info*", "-wrapper", "-MJ*", "--serialize-diagnostics*", "--analyze*", "-fdiagnostics-format*", "--output*",
        "-fdiagnostics-add-output*", "-fdiagnostics-set-output*",
    ]),
    (Effect::Preprocessing, &[
        "-I*", "-D*", "-U*", "-include*", "-imacros*", "-isystem*", "-iquote*", "-idirafter*", "-fmacro-prefix-map=*",
        "-MD", "-MMD", "-MP", "-MF*", "-MT*", "-MQ*", "-Wp,-D_FORTIFY_SOURCE*", "-Wp,-U_FORTIFY_SOURCE*",
        "-Wp,-D_GLIBCXX_ASSERTIONS",
    ]),
    (Effect::Uses(PositionUse::Tokens), &["-g0", "-ggdb0", "-Wa,--noexecstack", "-Wa,-mbig-obj", "-Wa,-mrelax-relocations=*"]),
    (Effect::Uses(PositionUse::Paths), &["-Wa,*", "-Wp,*", "-mllvm*", "-fopenmp-targets*", "-fsanitize-coverage-*"]),
    (Effect::Uses(PositionUse::Debug), &[
        "-g", "-g1", "-g2", "-g3", "-ggdb*", "-gdwarf*", "-gz*", "-gno-*", "-gline-tables-only", "-gmlt", "-gcolumn-info",
        "-gstrict-dwarf", "-gpubnames", "-ggnu-pubnames", "-grecord-gcc-switches", "-flto*", "-ffat-lto-objects",
    ]),
    // With the last, any comment silences the warning.
    (Effect::Uses(PositionUse::Lines), &["-fsanitize*", "-Wimplicit-fallthrough=1", "-Werror=implicit-fallthrough=1"]),
    (Effect::Uses(PositionUse::Tokens), &[
        "-c", "-o", "-x*", "-O*", "-W*", "-w", "-m*", "-std=*", "--std=*", "-ansi", "-pedantic*", "-pthread", "-pipe", "-pg",
        "-nostdinc*", "-stdlib=*", "--param*", "--sysroot*", "-isysroot*", "-target", "--target=*", "--gcc-toolchain=*", "-B*",
        "-L*", "-l*", "-shared*", "-static*", "-rdynamic", "-pie", "-no-pie", "-s", "-nostdlib*", "-Qunused-arguments",
        "-no-canonical-prefixes", "-fuse-*", "-fno-*", "-fPIC", "-fpic", "-fPIE", "-fpie", "-fplt", "-fcommon", "-fvisibility*",
        "-fexceptions", "-fnon-call-exceptions", "-frtti", "-fstack-*", "-fcf-protection*", "-ffunction-sections",
        "-fdata-sections", "-ffast-math", "-ffp-*", "-ffinite-*", "-funsafe-math-optimizations", "-fassociative-math",
        "-freciprocal-math", "-frounding-math", "-fsignaling-nans", "-ftrapping-math", "-fsigned-zeros", "-fmath-errno",
        "-fexcess-precision=*", "-fcx-*", "-ffloat-store", "-fsingle-precision-constant", "-funroll-*", "-funswitch-loops",
        "-fpeel-loops", "-fsplit-*", "-floop-*", "-fgraphite*", "-fprefetch-loop-arrays", "-fvect*", "-fslp-vectorize",
        "-ftree-*", "-fipa-*", "-fgcse*", "-fsched*", "-falign-*", "-finline*", "-fkeep-*", "-fmerge-*", "-fdevirtualize*",
        "-foptimize-*", "-fexpensive-optimizations", "-fdelete-null-pointer-checks", "-fsemantic-interposition", "-fwrapv*",
        "-ftrapv", "-fomit-frame-pointer", "-fopenmp", "-fopenmp-simd", "-fopenmp=*", "-fdiagnostics-*", "-fcolor-diagnostics",
        "-fansi-escape-codes", "-fmessage-length=*", "-fmax-errors=*", "-ferror-limit=*", "-fmacro-backtrace-limit=*",
        "-fstrict-*", "-fsigned-char", "-funsigned-char", "-fshort-*", "-fpermissive", "-fms-extensions", "-fdeclspec",
        "-flax-vector-conversions*", "-fext-numeric-literals", "-fgnu*", "-fchar8_t", "-fbuiltin*", "-ffreestanding",
        "-ftemplate-*", "-fconstexpr-*", "-fbracket-depth=*", "-fasynchronous-unwind-tables", "-funwind-tables",
        "-fsized-deallocation", "-faligned-*", "-fthreadsafe-statics", "-ftls-model=*", "-fcheck-new", "-flifetime-dse*",
        "-ftrivial-auto-var-init=*", "-fzero-*", "-fhardened", "-frandom-seed*", "-fdebug-prefix-map=*", "-ffile-prefix-map=*",
        "-fabi-*", "-fcoroutines*", "-fconcepts*", "-fvar-tracking*", "-fdebug-types-section", "-finput-charset=*",
        "-fexec-charset=*",
    ]),
];

/// An option with its value, or an input.
pub type Flag<'a> = &'a [String];

/// Groups each option with the word that holds its value.
pub fn grouped(mut words: &[String]) -> impl Iterator<Item = Flag<'_>> {
    std::iter::from_fn(move || {
        let has_value = WITH_VALUE.contains(&words.first()?.as_str());
        let flag;
        (flag, words) = words.split_at(words.len().min(1 + usize::from(has_value)));
        Some(flag)
    })
}

fn effect(word: &str) -> Effect {
    let matches = |name: &&str| name.strip_suffix('*').map_or(word == *name, |start| word.starts_with(start));
    match EFFECTS.iter().find(|(_, names)| names.iter().any(matches)) {
        Some((effect, _)) => *effect,
        None if word.starts_with(['-', '@']) => Effect::Uses(PositionUse::Paths),
        None => Effect::Uses(PositionUse::Tokens),
    }
}

pub fn is_for_preprocessor(flag: Flag) -> bool {
    effect(&flag[0]) == Effect::Preprocessing
}

pub fn is_unsupported(flag: Flag) -> bool {
    effect(&flag[0]) == Effect::Unsupported
}

/// Whether a compile with this option can be taken apart.
pub fn is_known(word: &str) -> bool {
    !matches!(effect(word), Effect::Unsupported | Effect::Uses(PositionUse::Paths))
}

pub fn position_use(family: Family, words: &[String]) -> PositionUse {
    let of_flag = |flag: Flag| match effect(&flag[0]) {
        Effect::Unsupported => PositionUse::Paths,
        Effect::Preprocessing => PositionUse::Tokens,
        Effect::Uses(position_use) => position_use,
    };
    // clang names a lambda by its line in `__PRETTY_FUNCTION__`.
    let least = if family == Family::Clang { PositionUse::Lines } else { PositionUse::Tokens };
    grouped(words).map(of_flag).fold(least, PositionUse::max)
}

/// The folders that `option`, a prefix map, or `-ffile-prefix-map` gives another name.
pub fn renamed_folders<'a>(words: &'a [String], option: &str) -> Vec<&'a Path> {
    let maps = words.iter().filter_map(|word| word.strip_prefix(option).or(word.strip_prefix("-ffile-prefix-map=")));
    maps.filter_map(|map| Some(Path::new(map.rsplit_once('=')?.0))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_flags_are_blind() {
        let seen = |line: &str| position_use(Family::Gcc, &shlex::split(line).unwrap());
        assert_eq!(seen("-O3 -fPIC -I -g -D X -Wall -c a.cpp -g0"), PositionUse::Tokens);
        assert_eq!([seen("-g -gz"), seen("-flto=auto")], [PositionUse::Debug; 2]);
        assert_eq!(seen("-fsanitize=address"), PositionUse::Lines);
        for unknown in
            ["-fbrand-new", "-Wa,-al", "@file", "-da", "--write-dependencies", "-gen-decls", "-Wp,-C", "-coverage"]
        {
            assert_eq!(seen(unknown), PositionUse::Paths, "{unknown}");
        }
        assert_eq!(position_use(Family::Clang, &[]), PositionUse::Lines);
    }
}

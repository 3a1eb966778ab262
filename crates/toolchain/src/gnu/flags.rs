//! What the flags of gcc and clang mean for caching.

use crate::Family;

/// Options whose value is the next word.
const WITH_VALUE: &str = "-o -x -I -D -U -B -L -l -T -u -z -A -MF -MT -MQ -include -imacros -isystem -iquote -idirafter -iprefix \
    -iwithprefix -iwithprefixbefore -isysroot -imultilib -cxx-isystem -Xassembler -Xpreprocessor -Xlinker -Xclang -mllvm \
    -target -arch -aux-info -dumpbase -dumpdir -wrapper -include-pch -gcc-toolchain --param --sysroot --include";

/// Options that have done their work once the source is preprocessed.
const FOR_PREPROCESSOR: [&str; 10] =
    ["-I", "-D", "-U", "-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-fmacro-prefix-map=", "-M"];

/// Options that are known to leave no line number or path in the output.
const BLIND: &str = "-O -W -w -m -std= -ansi -pedantic -pthread -pipe -nostdinc -stdlib= -x -c -o -L -l -g0 --param --sysroot -isysroot \
    -target --target= --gcc-toolchain= -B -fno- -fPIC -fpic -fPIE -fpie -fvisibility -fexceptions -frtti -fstack- -fcf-protection \
    -ffunction-sections -fdata-sections -ffast-math -ffp-contract -funroll-loops -fwrapv -fomit-frame-pointer -fopenmp -ftree- \
    -fdiagnostics- -fcolor-diagnostics -fmessage-length -fmax-errors -fstrict- -fsigned-char -funsigned-char -fpermissive \
    -ftemplate- -fconstexpr- -fasynchronous-unwind-tables -funwind-tables -fsized-deallocation -faligned-new -finline \
    -frandom-seed -fdebug-prefix-map= -ffile-prefix-map= -fplt -fcommon -fabi-version -fcoroutines -fconcepts";

/// Options that leave line numbers in the output, and paths only as plain text.
const WITH_LINES: [&str; 4] = ["-g", "-flto", "-ffat-lto-objects", "-fsanitize"];

/// Options that print or write what a stage cannot replay, or that change what preprocessing gives.
const UNSUPPORTED: &str = "-save-temps --save-temps --coverage -coverage -ftest-coverage -fprofile-arcs -fprofile-generate -fprofile-use \
    -fauto-profile -gsplit-dwarf -fdump- -fstack-usage -fcallgraph-info -ftime- -fmem-report -fopt-info -fsave-optimization-record \
    -fmodule -fdeps- -fdirectives-only -fpreprocessed -fpch-preprocess -fsyntax-only -fplugin -emit- -include-pch -Xclang \
    -Xpreprocessor -Wp,-M -traditional -aux-info -wrapper -MJ --serialize-diagnostics --analyze -fdiagnostics-format";

/// An option with its value, or an input.
pub type Flag<'a> = &'a [String];

/// Groups each option with the word that holds its value.
pub fn grouped(mut words: &[String]) -> impl Iterator<Item = Flag<'_>> {
    std::iter::from_fn(move || {
        let has_value = WITH_VALUE.split(' ').any(|option| words.first().is_some_and(|word| word == option));
        let flag;
        (flag, words) = words.split_at(words.len().min(1 + usize::from(has_value)));
        Some(flag).filter(|flag| !flag.is_empty())
    })
}

pub fn is_for_preprocessor(flag: Flag) -> bool {
    FOR_PREPROCESSOR.iter().any(|prefix| flag[0].starts_with(prefix))
}

pub fn is_unsupported(flag: Flag) -> bool {
    let word = flag[0].as_str();
    matches!(word, "-P" | "-H" | "-Q" | "-dM" | "-dD" | "-dI" | "-time")
        || UNSUPPORTED.split(' ').any(|prefix| word.starts_with(prefix))
}

/// How much of the source's position can reach the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    Tokens,
    /// Paths too, but only as text that a search of the output finds.
    Lines,
    Paths,
}

/// An unknown flag is taken to see everything.
pub fn sight(family: Family, words: &[String]) -> Sight {
    let of_flag = |flag: Flag| {
        let word = flag[0].as_str();
        if word.starts_with("-gz") || word.starts_with("-Wa,") && word != "-Wa,--noexecstack" {
            Sight::Paths
        } else if !word.starts_with('-')
            || is_for_preprocessor(flag)
            || BLIND.split(' ').any(|prefix| word.starts_with(prefix))
        {
            Sight::Tokens
        } else if WITH_LINES.iter().any(|prefix| word.starts_with(prefix)) {
            Sight::Lines
        } else {
            Sight::Paths
        }
    };
    // clang names a lambda by its line in `__PRETTY_FUNCTION__`.
    let least = if family == Family::Clang { Sight::Lines } else { Sight::Tokens };
    grouped(words).map(of_flag).fold(least, Sight::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_flags_are_blind() {
        let seen = |line: &str| sight(Family::Gcc, &shlex::split(line).unwrap());
        assert_eq!(seen("-O3 -fPIC -I -g -D X -Wall -c a.cpp -g0"), Sight::Tokens);
        assert_eq!([seen("-g"), seen("-flto=auto"), seen("-fsanitize=address")], [Sight::Lines; 3]);
        assert_eq!([seen("-fbrand-new"), seen("-g -gz"), seen("-Wa,--compress-debug-sections")], [Sight::Paths; 3]);
        assert_eq!(sight(Family::Clang, &[]), Sight::Lines);
    }
}

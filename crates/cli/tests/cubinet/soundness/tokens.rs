//! gcc sees more of a source than `-E` prints.

use crate::sandbox::Sandbox;

#[test]
fn texts_with_the_same_tokens_may_still_differ() {
    let under_pragma = |value: u8| format!("#pragma GCC target(\"avx2\")\n#ifdef __AVX2__\nint a = {value};\n#endif\n");
    let guarded =
        |between: &str| format!("void g(void);\nvoid f(int a) {{\n  if (a)\n    g();\n{between}    g();\n}}\n");
    for (old, new) in [
        (
            "#define EQUAL(a) a == a\nint f(int x) { return EQUAL(x); }".to_owned(),
            "int f(int x) { return x == x; }".to_owned(),
        ),
        (under_pragma(1), under_pragma(2)),
        (guarded("// Always.\n"), guarded("")),
        ("asm(\".incbin \\\"a.c\\\"\"); // One.".to_owned(), "asm(\".incbin \\\"a.c\\\"\"); // Two.".to_owned()),
    ] {
        let sandbox = Sandbox::new(&[]);
        for text in [old, new] {
            sandbox.write("a.c", &text);
            sandbox.same_as_plain("gcc -Wall -Werror -c a.c -o out/a.o");
        }
    }
}

#[test]
fn the_assembler_searches_the_folders_of_headers() {
    let sandbox = Sandbox::new(&[("a.c", "asm(\".incbin \\\"data\\\"\");"), ("one/data", "1"), ("two/data", "2")]);
    for folder in ["one", "two"] {
        sandbox.same_as_plain(&format!("gcc -I{folder} -c a.c -o out/a.o"));
    }
}

#[test]
fn comments_and_unused_macros_cost_only_the_preprocessor() {
    let sandbox =
        Sandbox::new(&[("a.c", "#include <immintrin.h>\n#include \"a.h\"\nint a = A;"), ("a.h", "#define A 1")]);
    sandbox.same_as_plain("gcc -Wall -Wextra -c a.c -o out/a.o");
    sandbox.stats();
    sandbox.write("a.h", "/* New. */\n#define UNUSED 2\n\n#define A 1 // One.\n");
    sandbox.same_as_plain("gcc -Wall -Wextra -DALSO_UNUSED -c a.c -o out/a.o");
    assert_eq!(sandbox.stages_run(), ["preprocess"]);
}

#[test]
fn a_precompiled_header_in_another_folder_counts() {
    let sandbox =
        Sandbox::new(&[("a.c", "#include <n.h>\nint a = N;"), ("1/n.h", "#define N 1"), ("2/n.h", "#define N 2")]);
    sandbox.shell("gcc -x c-header 2/n.h; cp 1/n.h 2/n.h").exits(0);
    for folder in ["1", "2"] {
        sandbox.same_as_plain(&format!("gcc -I{folder} -c a.c -o out/a.o"));
    }
}

#[test]
fn a_specs_file_may_ask_for_lines() {
    let sandbox = Sandbox::new(&[("a.c", "int a;"), ("own/specs", "*cc1_options:\n+ -g\n\n")]);
    sandbox.shell("gcc -dumpspecs | cat - own/specs > own/all; mv own/all own/specs").exits(0);
    for text in ["int a;", "\n\nint a;"] {
        sandbox.write("a.c", text);
        sandbox.same_as_plain("gcc -Bown/ -c a.c -o out/a.o");
    }
}

#[test]
fn a_clock_macro_counts_however_it_is_spelled() {
    let sandbox = Sandbox::new(&[("a.c", "#define JOIN(a, b) a##b\nconst char* now = JOIN(__TI, ME__);")]);
    sandbox.ok("gcc -c a.c");
    assert_eq!(sandbox.stats()["fallbacks"]["clock-macro"], 1);
}

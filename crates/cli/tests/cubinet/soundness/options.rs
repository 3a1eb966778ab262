//! An option that is not known costs speed, and nothing else.

use super::C_PROGRAM;
use crate::sandbox::{KERNEL, Sandbox, nvcc};

const LOOP: &str = "int main(int n, char** v) { int s = 0; while (n--) s += v[n][0]; return s == 1; }";

#[test]
fn side_files_are_written_every_time() {
    let mut sandbox = Sandbox::new(&[("a.c", LOOP)]);
    let options =
        ["--write-dependencies", "--test-coverage -frandom-seed=1", "-fstack-usage", "-gsplit-dwarf -g", "-dp -dA"];
    for option in options.iter().chain(&options) {
        sandbox.same_as_plain(&format!("gcc {option} -c a.c -o out/a.o"));
    }
    sandbox.set("DEPENDENCIES_OUTPUT", "out/list");
    (0..2).for_each(|_| sandbox.same_as_plain("gcc -c a.c -o out/a.o"));
}

#[test]
fn a_profile_is_read_and_followed() {
    let sandbox = Sandbox::new(&[("a.c", LOOP)]);
    sandbox.shell("gcc -O2 -fprofile-arcs -c a.c; gcc -fprofile-arcs a.o").exits(0);
    for run in ["./a.out", "./a.out $(seq 300)"] {
        sandbox.shell(&format!("{run}; gcc -O2 -fbranch-probabilities -c a.c; mv a.o plain.o")).exits(0);
        assert_eq!(sandbox.ok("gcc -O2 -fbranch-probabilities -c a.c").stderr, "");
        assert!(sandbox.bytes("a.o") == sandbox.bytes("plain.o"));
    }
    assert_eq!(sandbox.stats()["fallbacks"]["unknown-option"], 2);
}

#[test]
fn a_response_file_is_an_input() {
    let sandbox =
        Sandbox::project(&format!("{C_PROGRAM}\nc-flags = '@flags'"), &[("main.c", "int main(void) { return N; }")]);
    for value in [1, 2, 1] {
        sandbox.write("flags", &format!("-DN={value}"));
        assert_eq!(sandbox.result(), value);
    }
}

#[test]
fn lines_reach_the_object_through_a_response_file_of_the_host_compiler() {
    let sandbox = Sandbox::new(&[("flags", "-g")]);
    for (lead, line) in [("", "DW_AT_decl_line   : 2"), ("\n\n\n\n\n\n", "DW_AT_decl_line   : 8")] {
        sandbox.write("a.cu", &format!("{lead}{KERNEL}"));
        sandbox.nvcc("-arch=sm_80 -Xcompiler @flags -c a.cu").exits(0);
        sandbox.shell("readelf --debug-dump=info a.o | grep -A3 ': host_value$'").says(line);
    }
}

#[test]
fn every_option_in_the_help_of_nvcc_is_known() {
    let sandbox = Sandbox::new(&[]);
    let help = sandbox.run(nvcc(&crate::sandbox::setting("CUDA", "12.9")), &["--help"]).stdout;
    let pattern = regex::Regex::new(r"(?m)^(--\S+) +([<{\[e]\S*)?").unwrap();
    let options: Vec<_> = pattern.captures_iter(&help).collect();
    assert!(options.len() > 100);
    for option in options.iter().filter(|option| &option[1] != "--dependency-output") {
        let words = [option[1].to_owned(), "value".to_owned()];
        let takes_value = cubinet_compiler::options_of(&words, true).len() == 1;
        assert_eq!(takes_value, option.get(2).is_some(), "{}", &option[1]);
    }
}

#[test]
fn variants_without_symbols_link_together() {
    let sandbox = Sandbox::new(&[("op.cu", "static __device__ int unused;"), ("main.cpp", "int main() {}")]);
    for line in ["-o a.o", "-o b.o", "-DOTHER -o b.o", "-o a.o"] {
        sandbox.nvcc(&format!("-arch=sm_80 -dc op.cu {line}")).exits(0);
        if line == "-o b.o" {
            std::fs::rename(sandbox.path("b.o"), sandbox.path("c.o")).unwrap();
        }
    }
    assert_eq!(sandbox.stats()["file_hits"], 1);
    sandbox.run(nvcc("12.9"), &["-arch=sm_80", "a.o", "b.o", "c.o", "main.cpp"]).exits(0);
}

#[test]
fn verifying_says_what_it_has_not_compared() {
    let mut sandbox = Sandbox::new(&[("a.c", LOOP)]);
    sandbox.ok("gcc -dp -c a.c");
    sandbox.set("CUBINET_VERIFY", "1");
    sandbox.ok("gcc -dp -c a.c").says("a.c was not compared with a plain compile: an option is not known");
    assert_eq!(sandbox.stats()["file_hits"], 0);
    assert_eq!(sandbox.ok("gcc -g -c a.c").stderr, "");
}

#[test]
fn a_flag_that_stops_the_compiler_leaves_no_old_object() {
    let sandbox = Sandbox::project(C_PROGRAM, &[("main.c", "int main(void) {}")]);
    sandbox.ok("build");
    sandbox.manifest(&format!("{C_PROGRAM}\nc-flags = '-dumpmachine'"));
    sandbox.cubinet("build").exits(1).says("the compiler wrote no object for main.c");
}

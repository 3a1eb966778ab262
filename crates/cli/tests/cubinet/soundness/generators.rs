//! A generator runs again whenever its result could differ, and only then.

use crate::sandbox::Sandbox;

const MANIFEST: &str = "[generate.n]\nrun = ['sh', 'make.sh', '{out}/n.h']\noutputs = 'n.h'\n[bin.demo]\nsources = 'main.c'\nuses = 'generate.n'";

/// The program returns what the shell's `expression` prints.
fn generated(expression: &str) -> Sandbox {
    let script = format!("echo \"#define N $({expression})\" > \"$1\"");
    let main = "#include \"n.h\"\nint main(void) { return N; }";
    Sandbox::project(MANIFEST, &[("make.sh", &script), ("main.c", main), ("data/one", "1")])
}

#[test]
fn any_way_to_read_a_file_is_seen() {
    let reader = "#include <stdio.h>\nint main(void) { putchar(fgetc(fopen(\"data/one\", \"r\"))); }";
    for (expression, change) in [
        ("find data -type f | wc -l", "touch data/two"),
        ("env -i cat data/one", "echo 2 > data/one"),
        ("../static", "echo 2 > data/one"),
        ("cd data; cat /proc/self/cwd/one", "echo 2 > data/one"),
        ("[ -d data/empty ] && echo 1 || echo 2", "rmdir data/empty"),
        ("[ -x data/one ] && echo 2 || echo 1", "chmod +x data/one"),
        ("[ -x hook ] && ./hook || echo 2", "chmod -x hook"),
        ("cd current && cat one", "mkdir other; echo 2 > other/one; ln -sfn other current"),
        ("[ -L data/one ] && echo 2 || echo 1", "mv data/one one; ln -s ../one data/one"),
        ("readlink data/link", "ln -sfn 2 data/link"),
        ("env late 2>/dev/null || echo 1", "printf '#!/bin/sh\\necho 2' > ../bin/late; chmod +x ../bin/late"),
    ] {
        let mut sandbox = generated(expression);
        sandbox.write("../static.c", reader);
        sandbox
            .shell(
                "gcc -static ../static.c -o ../static; mkdir data/empty ../bin; ln -s 1 data/link; ln -s data current",
            )
            .exits(0);
        sandbox.script("hook", "echo 1");
        sandbox.put_on_path(&sandbox.beside("bin"));
        assert_eq!(sandbox.result(), 1, "{expression}");
        assert!(sandbox.steps("").is_empty(), "{expression}");
        sandbox.shell(change).exits(0);
        assert_eq!(sandbox.result(), 2, "{expression}");
    }
}

#[test]
fn it_sees_the_variables_that_it_names_and_no_others() {
    let mut sandbox = generated(". data/more.sh; echo $((NEAR + far + $(env | grep -c '^UN.*=')))");
    sandbox.write("data/more.sh", "far=${FAR:-0}");
    sandbox.set("FAR", "10");
    assert_eq!(sandbox.result(), 10);
    sandbox.set("UNNAMED", "1");
    assert!(sandbox.steps("").is_empty());
    sandbox.set("NEAR", "2");
    assert_eq!(sandbox.result(), 12);
    sandbox.env.remove("FAR");
    assert_eq!(sandbox.result(), 2);
    sandbox.replace("cubinet.toml", "outputs", "pass-env = ['UNNAMED']\noutputs");
    assert_eq!(sandbox.result(), 3);
    sandbox.replace("cubinet.toml", "'UNNAMED'", "'A=1'");
    sandbox.cubinet("build").exits(2).says("`A=1` is not the name of a variable");
}

#[test]
fn what_cannot_be_known_runs_every_time() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("bash -c ': > /dev/tcp/127.0.0.1/{}'; echo 1", server.local_addr().unwrap().port());
    for (expression, reason) in [
        ("sh -c 'kill $$' 2>/dev/null; echo 1", "a signal ended one of its programs"),
        (&connect, "it reads from a socket"),
        ("n=$(cat data/one); echo $n > data/one; echo $n", "a file that it read changed"),
    ] {
        let sandbox = generated(expression);
        assert_eq!(sandbox.result(), 1);
        assert_eq!(sandbox.steps(""), ["generate.n"]);
        sandbox.ok("explain").says(reason);
    }
}

#[test]
fn a_file_that_it_writes_elsewhere_is_an_output() {
    let mut sandbox = generated("cp data/one side.h; yes 0 | head -1");
    sandbox.write("main.c", "int main(void) { return\n#include \"side.h\"\n; }");
    assert_eq!(sandbox.result(), 1);
    sandbox.write("data/one", "2");
    assert_eq!(sandbox.result(), 2);
    std::fs::remove_file(sandbox.path("side.h")).unwrap();
    sandbox.move_to_clone("clone");
    assert_eq!(sandbox.result(), 2);
}

#[test]
fn a_program_that_uses_ptrace_itself_can_generate() {
    let sandbox = generated("../checked");
    sandbox.write("../checked.c", "#include <stdio.h>\nint main(void) { puts(\"1\"); }");
    sandbox.write("make.sh", "../checked > ../n && echo \"#define N $(cat ../n)\" > \"$1\"");
    sandbox.shell("gcc -fsanitize=address ../checked.c -o ../checked").exits(0);
    assert_eq!(sandbox.result(), 1);
}

#[test]
fn an_output_that_is_a_link_follows_its_target() {
    let sandbox = generated("");
    sandbox.write("make.sh", "ln -s \"$(pwd)/config.h\" \"$1\"");
    for value in [1, 2] {
        sandbox.write("config.h", &format!("#define N {value}"));
        assert_eq!(sandbox.result(), value);
    }
}

#[test]
fn the_name_of_the_checkout_counts_if_it_is_used() {
    let mut sandbox = generated("echo \"$(basename \"$(pwd)\")\" | sed 's/.*/sizeof \"&\"/'");
    assert_eq!(sandbox.result(), 8);
    sandbox.move_to_clone("copy");
    assert_eq!(sandbox.result(), 5);
}

#[test]
fn a_header_that_is_reached_through_a_link_into_the_build_is_current() {
    let sandbox = generated("cat data/one");
    sandbox.write("main.c", "#include \"made/n.h\"\nint main(void) { return N; }");
    sandbox.shell("ln -s build/release/generated/n made").exits(0);
    for value in 1..6 {
        sandbox.write("data/one", &value.to_string());
        assert_eq!(sandbox.result(), value);
    }
}

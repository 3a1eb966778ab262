//! No build hangs or fails for what another process does.

use super::C_PROGRAM;
use crate::sandbox::Sandbox;

#[test]
fn a_suspended_compile_holds_up_no_other() {
    let sandbox = Sandbox::new(&[("a.c", "int a;")]);
    sandbox.script("bin/as", "[ -z \"$STOP\" ] || kill -STOP $(cat launcher)\nexec /usr/bin/as \"$@\"");
    let first = "STOP=1 sh -c 'echo $$ > launcher; exec \"$CUBINET\" gcc -Bbin -c a.c' & job=$!";
    let wait = "until grep -qs 'State:.T' /proc/$job/status; do sleep 0.05; done";
    let second = "timeout 60 \"$CUBINET\" gcc -Bbin -c a.c -o b.o || code=$?";
    sandbox
        .shell(&format!("{first}; {wait}; {second}; kill -CONT $job; wait $job; cmp a.o b.o; exit ${{code:-0}}"))
        .exits(0);
}

#[test]
fn a_generator_may_build_another_project_while_it_holds_the_only_core() {
    let manifest = "[generate.n]\nrun = ['sh', '-c', 'env -u CUBINET_INSIDE \"$CUBINET\" -C tool run > $0', '{out}/n.h']\noutputs = 'n.h'";
    let tool = format!("project.name = 'tool'\n{C_PROGRAM}");
    let main = "#include <stdio.h>\nint main(void) { puts(\"made\"); }";
    let sandbox = Sandbox::project(manifest, &[("tool/cubinet.toml", &tool), ("tool/main.c", main)]);
    sandbox.shell("CUBINET_JOBS=1 timeout 120 \"$CUBINET\" build").exits(0);
    assert_eq!(sandbox.read("build/release/generated/n/n.h"), "made\n");
}

#[test]
fn a_cache_that_is_deleted_in_mid_build_costs_only_time() {
    let mut sandbox = Sandbox::project(C_PROGRAM, &[("main.c", "int main(void) { return 3; }")]);
    for tool in ["as", "ld"] {
        let once = format!("! mkdir ../{tool}.done 2>/dev/null || rm -rf \"$CUBINET_CACHE_DIR\"");
        sandbox.script(&format!("../bin/{tool}"), &format!("{once}\nexec /usr/bin/{tool} \"$@\""));
    }
    sandbox.put_on_path(&sandbox.beside("bin"));
    assert_eq!(sandbox.result(), 3);
}

#[test]
fn an_interrupted_build_gives_its_tokens_back() {
    let manifest = format!(
        "{C_PROGRAM}\n[generate.'{{n}}']\nfor-each = {{ n = ['a', 'b'] }}\nrun = ['sh', '-c', 'touch ../{{n}}; sleep 60']\noutputs = 'x'"
    );
    let sandbox = Sandbox::project(&manifest, &[("main.c", "int main(void) {}")]);
    let start = "mkfifo ../jobs; exec 5<> ../jobs; printf + >&5; MAKEFLAGS=--jobserver-auth=fifo:../jobs \"$CUBINET\" build -j 2 & job=$!";
    let stop = "until [ -e ../a ] && [ -e ../b ]; do sleep 0.05; done; kill $job; wait $job || :";
    assert_eq!(sandbox.shell(&format!("{start}; {stop}; timeout 10 head -c 1 <&5")).exits(0).stdout, "+");
}

#[test]
fn a_folder_for_temporary_files_that_is_gone_fails_nothing() {
    let mut sandbox = Sandbox::project(C_PROGRAM, &[("main.c", "int main(void) { return 3; }")]);
    sandbox.set("TMPDIR", sandbox.beside("gone"));
    assert_eq!(sandbox.result(), 3);
}

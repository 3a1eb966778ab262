//! Damage, lack of space and signals cost a rebuild and nothing more.

mod campaign;
mod disk;
mod kills;
mod site;

use crate::sandbox::{KERNEL, MAIN, Ran, Sandbox, program, tool, toolkit};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

fn project() -> Sandbox {
    Sandbox::project("[bin.demo]\nsources = ['a.cu', 'main.cpp']\narch = 80", &[("a.cu", KERNEL), ("main.cpp", MAIN)])
}

/// A job in a shell's background starts with SIGINT ignored, and so would its children.
fn heeding_interrupts(mut command: Command) -> Command {
    // SAFETY: `signal` takes no pointer, and may be called between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
    command
}

fn cache_entries(sandbox: &Sandbox) -> Vec<walkdir::DirEntry> {
    let files = ["blobs", "records"]
        .into_iter()
        .flat_map(|bucket| walkdir::WalkDir::new(sandbox.beside("cache/v2").join(bucket)));
    files.flatten().filter(|file| file.file_type().is_file()).collect()
}

pub fn wait_until(condition: impl Fn() -> bool) {
    assert!(
        (0..12_000).any(|_| condition() || (std::thread::sleep(Duration::from_millis(10)), false).1),
        "it never happened"
    );
}

fn wait_until_ended(pids: &str) {
    for pid in pids.split_whitespace() {
        wait_until(|| fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z ")));
    }
}

/// A build whose clock is as libfaketime's variable says. Files keep their true times.
fn build_with_false_clock(sandbox: &Sandbox, variable: &str, value: impl AsRef<OsStr>) -> Ran {
    // Through the loader, as LD_PRELOAD would reach `cicc` too, which crashes with this library.
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let mut command = sandbox.command(maps.split_whitespace().find(|path| path.contains("/ld-")).unwrap());
    command.arg("--preload").arg(tool("libfaketime", "../lib/faketime/libfaketimeMT.so.1")).args([&program(), "build"]);
    let switches = ["FAKETIME_DONT_FAKE_MONOTONIC", "FAKETIME_DISABLE_SHM", "FAKETIME_NO_CACHE", "NO_FAKE_STAT"];
    Ran::of(command.envs(switches.map(|name| (name, "1"))).env(variable, value))
}

fn signal(child: &Child, signal: i32) {
    // SAFETY: the process is our child, and has not been waited for.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

#[test]
fn damaged_entries_are_misses_and_verify_removes_them() {
    let sandbox = project();
    sandbox.ok("build");
    let built = sandbox.bytes("build/release/bin/demo");
    let damage = |only: &str| {
        for entry in cache_entries(&sandbox).iter().filter(|entry| entry.path().to_str().unwrap().contains(only)) {
            let mut bytes = fs::read(entry.path()).unwrap();
            bytes.insert(bytes.len() / 2, 1);
            fs::write(entry.path(), bytes).unwrap();
        }
    };
    for bucket in ["blobs", "records"] {
        damage(bucket);
        sandbox.ok("clean");
        sandbox.ok("build");
        assert_eq!(sandbox.bytes("build/release/bin/demo"), built);
    }
    sandbox.write("build/release/.cubinet/state", "junk");
    sandbox.ok("build");
    damage("");
    let count = cache_entries(&sandbox).len();
    assert!(count > 0);
    assert_eq!(sandbox.ok("cache verify --json").json()["damaged"]["entries"], count);
    assert!(cache_entries(&sandbox).is_empty());
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let mut sandbox = project();
    sandbox.set("CUBINET_CACHE_DIR", sandbox.path("a.cu/cache"));
    sandbox.ok("build").says("cannot use the cache in");
    assert_eq!(sandbox.output_of("demo"), "7");
    sandbox.nvcc("-arch=sm_80 -c a.cu").exits(0);
    assert_eq!(sandbox.host_value(), "7");
}

#[test]
fn a_full_disk_leaves_nothing_wrong_behind() {
    let sandbox = project();
    // Writes past this size fail, as they would on a full disk.
    sandbox.run("sh", &["-c", "trap '' XFSZ; ulimit -f 200; exec \"$0\" build", &program()]).exits(1);
    sandbox.ok("build");
    assert_eq!(sandbox.output_of("demo"), "7");
    assert_eq!(sandbox.ok("cache verify --json").json()["damaged"]["entries"], 0);
}

#[test]
fn a_tool_that_overlooks_a_failed_write_fails_all_the_same() {
    let sandbox = Sandbox::project("[generate.code]\nrun = ['./make', '{out}']\noutputs = 'a.cubin'", &[]);
    sandbox.write("a.ptx", ".version 8.8\n.target sm_80\n.address_size 64\n.visible .entry k()\n{\nret;\n}\n");
    sandbox.write("a.ii", "__attribute__((global)) void k() {}\n");
    let cicc = "nvvm/bin/cicc -arch compute_80 --gen_module_id_file --module_id_file_name $1/id --include_file_name a.h \
                --gen_c_file_name $1/a.c --stub_file_name $1/cut a.ii -o $1/a.ptx";
    for (name, line) in [("ptxas", "bin/ptxas -arch=sm_80 a.ptx -o $1/cut"), ("cicc", cicc)] {
        let limited = format!("mkdir -p $1; trap '' XFSZ; ulimit -f 1; exec '{}'/{line}", toolkit("12.9").display());
        sandbox.script("make", &limited);
        sandbox.run(sandbox.path("make"), &["plain"]).exits(0);
        assert_eq!(sandbox.bytes("plain/cut").len(), 512);
        sandbox.cubinet("build").exits(1).says(&format!("{name}: error while writing"));
    }
}

#[test]
fn the_size_limit_holds() {
    let mut sandbox = Sandbox::new(&[("a.c", "char data[30000] = {VALUE};\n")]);
    sandbox.set("CUBINET_CACHE_SIZE", "300K");
    for value in 1..20 {
        sandbox.ok(&format!("gcc -DVALUE={value} -c a.c"));
        assert!(cache_entries(&sandbox).iter().map(|entry| entry.metadata().unwrap().len()).sum::<u64>() <= 300 << 10);
    }
    sandbox.ok("gcc -DVALUE=19 -c a.c");
    assert_eq!(sandbox.stats()["file_hits"], 1);
    sandbox.ok("cache gc --size 50K");
    assert!(sandbox.stats()["bytes"].as_u64().unwrap() <= 50 << 10);
    sandbox.ok("cache clean");
    assert!(cache_entries(&sandbox).is_empty());
}

#[test]
fn the_next_build_stops_the_tools_of_a_killed_one_and_removes_its_files() {
    let sandbox = Sandbox::project("[generate.slow]\nrun = ['./slow', '{out}/a.h']\noutputs = ['a.h']", &[]);
    sandbox.script("slow", "(sleep 600 & echo $! > orphan)\necho $$ $(cat orphan) > new && mv new pids\nsleep 600");
    let mut build = sandbox.command(program()).arg("build").stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| sandbox.path("pids").exists());
    signal(&build, libc::SIGKILL);
    build.wait().unwrap();
    sandbox.write("build/release/.cubinet-left.tmp", "");
    sandbox.script("slow", ": > $1");
    sandbox.ok("build");
    wait_until_ended(&sandbox.read("pids"));
    assert!(!sandbox.path("build/release/.cubinet-left.tmp").exists());
    assert_eq!(fs::read_dir(sandbox.beside("cache/v2/tmp")).unwrap().count(), 0);
}

#[test]
fn a_kill_leaves_no_file_of_the_archiver() {
    let mut sandbox = Sandbox::project("lib.a = { kind = 'static', sources = 'a.c' }", &[("a.c", "int a;")]);
    sandbox.script(
        "bin/ar",
        "[ -z \"$DIE\" ] || { : > \"${2%/*}/stXXXXXX\"; kill -9 $PPID; exit; }\nPATH=${PATH#*:} exec ar \"$@\"",
    );
    sandbox.put_on_path(&sandbox.path("bin"));
    sandbox.script("bin/g++", "PATH=${PATH#*:} exec g++ \"$@\"");
    sandbox.script("bin/gcc", "PATH=${PATH#*:} exec gcc \"$@\"");
    sandbox.set("CXX", sandbox.path("bin/g++"));
    Ran::of(sandbox.command(program()).arg("build").env("DIE", "1")).exits(-1);
    sandbox.ok("build");
    assert_eq!(sandbox.run("ls", &["-A", "build/release/lib"]).stdout, "liba.a\n");
}

#[test]
fn a_killed_tool_gives_no_answer_to_keep() {
    let mut sandbox = Sandbox::project(
        "dependencies.pkg = { system = true, pkg-config = 'pkg' }\nbin.demo = { sources = 'a.c', uses = 'pkg' }",
        &[("a.c", "int main() {}")],
    );
    sandbox.script("bin/pkg-config", "[ -z \"$DIE\" ] || kill -9 $$\necho");
    sandbox.put_on_path(&sandbox.path("bin"));
    Ran::of(sandbox.command(program()).arg("build").env("DIE", "1")).exits(1).says("ended by signal 9");
    sandbox.ok("build");
}

/// Shell code that does `what` the first time only.
fn once(sandbox: &Sandbox, what: &str) -> String {
    format!("if mkdir '{}' 2>/dev/null; then {what}; fi", sandbox.beside("done").display())
}

#[test]
fn a_killed_compiler_is_not_taken_for_a_missing_one() {
    for death in ["kill -9 $$", "sh -c 'kill -9 $$'; exit 1"] {
        let mut sandbox = Sandbox::project("bin.demo.sources = 'a.c'", &[("a.c", "int main() {}")]);
        sandbox.script("bin/g++", &format!("{}\nPATH=${{PATH#*:}} exec g++ \"$@\"", once(&sandbox, death)));
        sandbox.script("bin/gcc", "PATH=${PATH#*:} exec gcc \"$@\"");
        sandbox.put_on_path(&sandbox.path("bin"));
        sandbox.ok("build");
        assert!(sandbox.beside("done").exists());
        assert!(sandbox.read("build/compile_commands.json").contains(sandbox.path("bin/gcc").to_str().unwrap()));
    }
}

#[test]
fn a_script_that_outlives_its_killed_command_runs_again() {
    let sandbox = Sandbox::project("[generate.code]\nrun = ['./make', '{out}/a.h']\noutputs = 'a.h'", &[]);
    sandbox.script("part", &format!("echo first\n{}\necho second", once(&sandbox, "kill -9 $$")));
    sandbox.script("make", "./part | cat > $1");
    sandbox.ok("build");
    assert_eq!(sandbox.read("build/release/generated/code/a.h"), "first\nsecond\n");
}

#[test]
fn ctrl_c_stops_children_and_their_children() {
    let sandbox = Sandbox::project("[generate.slow]\nrun = ['./slow']\noutputs = ['a.h']", &[]);
    sandbox.script("slow", "trap '' INT TERM\nsleep 600 &\necho $$ $! > pids.tmp && mv pids.tmp pids\nwait");
    let mut build = heeding_interrupts(sandbox.command(program())).arg("build").spawn().unwrap();
    wait_until(|| sandbox.path("pids").exists());
    signal(&build, libc::SIGINT);
    assert_eq!(build.wait().unwrap().signal(), Some(libc::SIGINT));
    wait_until_ended(&sandbox.read("pids"));
}

#[test]
fn an_install_that_links_the_toolkits_files_spoils_no_compile() {
    let sandbox = Sandbox::new(&[("a.cu", KERNEL)]);
    // This moves the change time, as a new hard link does.
    sandbox.script("bin/g++", "chmod u+r \"$HEADER\"\nexec g++ \"$@\"");
    let mut compile = sandbox.command(program());
    compile.arg(toolkit("12.9").join("bin/nvcc")).args(["-ccbin", "bin/g++", "-arch=sm_80", "-c", "a.cu"]);
    Ran::of(compile.env("HEADER", toolkit("12.9").join("include/cuda_runtime.h"))).exits(0);
    assert_eq!(sandbox.stats()["fallbacks"], serde_json::json!({}));
}

#[test]
fn a_file_edited_while_it_compiles_is_compiled_again() {
    let sandbox = Sandbox::project(
        "[toolchain]\nhost = 'bin/g++'\n[bin.demo]\nsources = ['*.cpp']",
        &[("a.cpp", "int host_value() { return 1; }"), ("main.cpp", MAIN)],
    );
    sandbox.script(
        "bin/g++",
        "g++ \"$@\" || exit\ncase \"$CUBINET_DRY_SOURCE:$*\" in [!:]* | *' -E '*) ;; *a.cpp\\ *) sed -i s/1/2/ a.cpp ;; esac",
    );
    sandbox.ok("build");
    assert_eq!(sandbox.output_of("demo"), "1");
    sandbox.ok("build");
    assert_eq!(sandbox.output_of("demo"), "2");
}

#[test]
fn an_edit_shows_though_the_clock_has_just_gone_back() {
    let sandbox = Sandbox::project(
        "[toolchain]\nhost = 'bin/g++'\n[bin.demo]\nsources = 'a.cpp'",
        &[("a.cpp", "int main() { return 1; }"), ("clock", "+1d")],
    );
    let jump = "echo +0 > new; mv new clock; sed -i s/1/2/ a.cpp";
    sandbox.script(
        "bin/g++",
        &format!(
            "g++ \"$@\" || exit\ncase \"$CUBINET_DRY_SOURCE:$*\" in [!:]* | *' -E '*) ;; *a.cpp\\ *) {jump} ;; esac"
        ),
    );
    build_with_false_clock(&sandbox, "FAKETIME_TIMESTAMP_FILE", sandbox.path("clock")).exits(0);
    sandbox.run(sandbox.path("build/release/bin/demo"), &[]).exits(1);
    sandbox.ok("build");
    sandbox.run(sandbox.path("build/release/bin/demo"), &[]).exits(2);
}

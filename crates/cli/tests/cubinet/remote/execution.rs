//! Compiles on BuildBox's workers, whose sandbox holds the action's inputs and nothing else.

use super::servers::{Server, require_user_namespaces, wait_until};
use super::{build_c, c_project, change_machine};
use crate::sandbox::{CLANG, KERNEL, MAIN, Ran, Sandbox, nvcc, program, tool};

/// Sends all that can go, so that the tests know where each stage ran.
fn use_workers(sandbox: &mut Sandbox, server: &Server) {
    sandbox.set("CUBINET_REMOTE_EXECUTOR", server.address());
    sandbox.set("CUBINET_REMOTE_WRITE", "1");
    sandbox.set("CUBINET_REMOTE_SHARE_CORES", "0");
    sandbox.set("CUBINET_REMOTE_TIMEOUT", "30");
    sandbox.set("CUBINET_CACHE_DIR", sandbox.beside("cache with workers"));
}

#[test]
#[ignore = "needs a server and user namespaces"]
fn a_worker_with_no_toolkit_gives_the_same_bytes_and_messages() {
    require_user_namespaces();
    let source =
        format!("{KERNEL}static __global__ void local() {{ int idle; }}\nvoid go() {{ local<<<1, 1>>>(); }}\n");
    let (server, mut sandbox) = (Server::buildbox(), Sandbox::new(&[("é b/a.cu", &source)]));
    let lines = [("12.9", "-arch=sm_80 -Xptxas -v"), ("13.2", "-arch=sm_90 -g -lineinfo -Xcompiler -Wall")]
        .map(|(version, flags)| format!("{} {flags} -c 'é b/a.cu' -MD -MF a.d", nvcc(version)));
    let compile = |sandbox: &Sandbox, line: &String| {
        let said: Vec<String> = sandbox.ok(line).stderr.lines().map(str::to_owned).collect();
        let said: Vec<String> = said.into_iter().filter(|line| !line.contains("Compile time")).collect();
        (said, sandbox.bytes("a.o"), sandbox.read("a.d"))
    };
    let here = lines.each_ref().map(|line| compile(&sandbox, line));

    use_workers(&mut sandbox, &server);
    for (line, here) in lines.iter().zip(here) {
        let there = compile(&sandbox, line);
        assert_eq!(there.0, here.0);
        assert!(there == here, "{line}");
        let stats = sandbox.stats();
        // With line tables, ptxas reads the sources' times, which do not travel.
        assert!(stats["remote"]["stage_runs"]["preprocess"] == 1 && stats["stage_runs"]["preprocess"] == 2, "{stats}");
        let tools = ["cudafe++", "cicc", "host", "ptxas"];
        for tool in &tools[..if line.contains("-lineinfo") { 3 } else { 4 }] {
            let runs = &stats["remote"]["stage_runs"][tool];
            assert!(runs.is_u64() && *runs == stats["stage_runs"][tool], "{tool}: {stats}");
        }
    }
    let storage = server.files.path("storage").display().to_string();
    for words in server.lines("sandboxes").iter().filter(|words| words.contains("ld.so")) {
        let words: Vec<&str> = words.split(' ').collect();
        let binds: Vec<_> = words.windows(3).filter(|bind| ["--bind", "--ro-bind"].contains(&bind[0])).collect();
        assert!(binds.iter().any(|bind| bind[2] == "/") && binds.iter().all(|bind| bind[1].starts_with(&storage)));
    }
    sandbox.ok("doctor --cuda none").says("a worker ran a command");
}

#[test]
#[ignore = "needs a server and user namespaces"]
fn an_error_is_this_machines_own_and_no_fault_of_the_worker() {
    require_user_namespaces();
    let (server, mut sandbox) = (Server::buildbox(), Sandbox::new(&[("a.c", "int f(void) { return x; }")]));
    use_workers(&mut sandbox, &server);
    assert_eq!(sandbox.cubinet("gcc -c a.c").exits(1).stderr, sandbox.run("gcc", &["-c", "a.c"]).stderr);
    assert_eq!(sandbox.stats()["remote"]["faults"], 0);

    // The assembler reads this file, which no preprocessor has seen.
    sandbox.write("a.c", "__asm__(\".incbin \\\"data.txt\\\"\");");
    for text in ["first text", "second text"] {
        sandbox.write("data.txt", text);
        assert_eq!(sandbox.ok("gcc -c a.c").stderr, "");
        assert!(sandbox.read("a.o").contains(text));
    }
}

/// Stands in for `bwrap`, to run an action in a folder of the worker as some servers do.
const UNCONFINED: &str = r#"while :; do
    case "$1" in
        "") exit ;;
        ./*/ld.so) exec "$@" ;;
        --bind) [ "$3" = / ] && cd "$2" ;;
        --setenv) export "$2=$3" ;;
    esac
    shift
done"#;

#[test]
#[ignore = "needs a server"]
fn a_worker_needs_no_sandbox_and_takes_clang_too() {
    let server = Server::buildbox();
    server.files.script("bin/bwrap", UNCONFINED);
    let source = "#include \"é b/a.h\"\nconst char* name() { int idle; return __FILE__ NAME; }";
    let mut sandbox = Sandbox::new(&[("a.cpp", source), ("é b/a.h", "#pragma once\n#define NAME \"a\"")]);
    use_workers(&mut sandbox, &server);
    for compiler in ["/usr/bin/g++".into(), tool(CLANG, "clang")] {
        let said = sandbox.run(&compiler, &["-g", "-Wall", "-c", "a.cpp"]).exits(0).stderr;
        let object = sandbox.bytes("a.o");
        assert_eq!(sandbox.ok(&format!("{} -g -Wall -c a.cpp", compiler.display())).stderr, said);
        let stats = sandbox.stats();
        assert!(sandbox.bytes("a.o") == object && stats["remote"]["stage_runs"]["host"] == 1, "{stats}");
    }
}

#[test]
#[ignore = "needs a server and user namespaces"]
fn later_preprocessors_run_on_workers_unless_they_lack_a_header_or_show_a_time() {
    require_user_namespaces();
    let server = Server::buildbox();
    let source = "#if __CUDA_ARCH__ == 900\n#include \"hopper.h\"\n#else\n#define VALUE 1\n#endif\n\
        __global__ void fill(int* out) { *out = VALUE; }\n";
    let mut sandbox = Sandbox::new(&[("a.cu", KERNEL), ("b.cu", source)]);
    use_workers(&mut sandbox, &server);
    sandbox.set("CUBINET_VERIFY", "1");
    let compile = |file: &str| {
        let architectures = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90";
        assert_eq!(sandbox.ok(&format!("{} {architectures} -MD -MF a.d -c {file}", nvcc("12.9"))).stderr, "");
        let stats = sandbox.stats();
        assert!(stats["stage_runs"]["preprocess"] == 3 && stats["remote"]["faults"] == 0, "{stats}");
        stats["remote"]["stage_runs"]["preprocess"].as_u64().unwrap_or(0)
    };
    assert_eq!(compile("a.cu"), 2);
    // The first pass does not read this header, so it takes a run here to learn of it.
    for (value, on_workers) in [("2", 1), ("3", 2), ("__TIMESTAMP__[22]", 1)] {
        sandbox.write("hopper.h", &format!("#define VALUE {value}\n"));
        sandbox.run("touch", &["-d", "2001-02-03", "hopper.h"]).exits(0);
        assert_eq!(compile("b.cu"), on_workers, "{value}");
    }
}

#[test]
#[ignore = "needs a server and user namespaces"]
fn gcc_on_a_worker_tells_equal_headers_apart_as_it_does_here() {
    require_user_namespaces();
    let header = "#pragma  once\n+ 1\n";
    let source = "int count = 0\n#include \"1/once.h\"\n#include \"1/../2/once.h\"\n;";
    let mut sandbox = Sandbox::new(&[("a.c", source), ("1/once.h", header), ("2/once.h", header)]);
    let (server, mut objects) = (Server::buildbox(), Vec::new());
    use_workers(&mut sandbox, &server);
    sandbox.run("touch", &["-d", "2020-01-01", "1/once.h"]).exits(0);
    for date in ["2020-01-01", "2021-01-01"] {
        sandbox.run("touch", &["-d", date, "2/once.h"]).exits(0);
        sandbox.run("gcc", &["-c", "a.c"]).exits(0);
        objects.push(sandbox.bytes("a.o"));
        sandbox.ok("gcc -c a.c");
        assert!(Some(&sandbox.bytes("a.o")) == objects.last() && sandbox.stats()["remote"]["stage_runs"]["host"] == 1);
    }
    assert!(objects[0] != objects[1]);
}

#[test]
#[ignore = "needs a server"]
fn workers_go_with_a_cache_in_plain_storage() {
    let (server, mut sandbox) = (Server::buildbox(), c_project());
    server.files.script("bin/bwrap", UNCONFINED);
    use_workers(&mut sandbox, &server);
    sandbox.set("CUBINET_REMOTE_CACHE", format!("file://{}", sandbox.beside("share").display()));
    assert_eq!(build_c(&sandbox), [""; 0]);
    assert_eq!(sandbox.stats()["remote"]["stage_runs"]["host"], 6);
    change_machine(&mut sandbox, "laptop");
    build_c(&sandbox);
    assert_eq!(sandbox.stats()["remote"]["file_hits"], 6);
}

/// Builds, and calls `kill` once a worker has the second file.
fn build_while_killing(kill: impl FnOnce(&mut Server, i32)) -> serde_json::Value {
    let (mut server, mut sandbox) = (Server::buildbox(), c_project());
    build_c(&sandbox);
    let program = sandbox.bytes("build/release/bin/demo");
    sandbox.ok("clean");
    use_workers(&mut sandbox, &server);
    server.files.write("hold", "");
    std::thread::scope(|scope| {
        let build = scope.spawn(|| build_c(&sandbox));
        wait_until(|| server.lines("workers").len() == 2);
        let worker = server.lines("workers")[1].parse().unwrap();
        kill(&mut server, worker);
        std::fs::remove_file(server.files.path("hold")).unwrap();
        assert!(build.join().unwrap().len() <= 1);
    });
    assert!(sandbox.bytes("build/release/bin/demo") == program);
    sandbox.stats()
}

#[test]
#[ignore = "needs a server and user namespaces"]
fn killing_a_worker_or_the_whole_server_loses_nothing() {
    require_user_namespaces();
    // SAFETY: the call takes no pointer. The process is a worker of our own server.
    let stats = build_while_killing(|_, worker| assert_eq!(unsafe { libc::kill(worker, libc::SIGKILL) }, 0));
    assert!(stats["remote"]["stage_runs"]["host"].as_u64() >= Some(5), "{stats}");
    let stats = build_while_killing(|server, _| server.stop());
    assert!(stats["stage_runs"]["host"] == 6 && stats["remote"]["faults"] != 0, "{stats}");
}

#[test]
#[ignore = "needs a server and user namespaces"]
fn idle_cores_take_what_waits_for_a_worker() {
    require_user_namespaces();
    let (server, mut sandbox) = (Server::buildbox(), c_project());
    use_workers(&mut sandbox, &server);
    sandbox.set("CUBINET_REMOTE_SHARE_CORES", "1");
    server.files.write("hold", "");
    assert_eq!(build_c(&sandbox), [""; 0]);
    let stats = sandbox.stats();
    assert!(stats["stage_runs"]["host"] == 6 && stats["remote"]["stage_runs"]["host"].is_null(), "{stats}");
}

#[test]
#[ignore = "needs a server and user namespaces"]
fn cmake_keeps_many_files_in_flight_with_one_preprocessor_at_a_time() {
    require_user_namespaces();
    let recipe = "cmake_minimum_required(VERSION 3.24)\nproject(demo C)\nfile(GLOB all *.c)\nadd_library(demo ${all})";
    let (server, mut sandbox) = (Server::buildbox_with(12), Sandbox::new(&[("CMakeLists.txt", recipe)]));
    (0..12).for_each(|n| sandbox.write(&format!("f{n}.c"), &format!("int f{n};")));
    use_workers(&mut sandbox, &server);
    server.files.write("hold", "");
    let steps = std::thread::scope(|scope| {
        let build = scope.spawn(|| sandbox.ok("build --cuda none -j 1 --json").json());
        wait_until(|| server.lines("workers").len() == 12 || build.is_finished());
        std::fs::remove_file(server.files.path("hold")).unwrap();
        build.join().unwrap()["steps"].clone()
    });
    assert_eq!(server.lines("workers").len(), 12);
    let stages = steps.as_array().unwrap().iter().flat_map(|step| step["stages"].as_array().unwrap());
    let span = |stage: &serde_json::Value| ["start", "seconds"].map(|name| stage["timing"][name].as_f64().unwrap());
    let mut spans: Vec<_> = stages.filter(|stage| stage["tool"] == "preprocess").map(span).collect();
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    assert!(spans.len() == 12 && spans.is_sorted_by(|a, b| a[0] + a[1] <= b[0]), "{spans:?}");
}

#[test]
#[ignore = "needs a server"]
fn probes_and_verbose_calls_stay_here_with_their_output() {
    let recipe = "cmake_minimum_required(VERSION 3.24)\nproject(demo CUDA)\ninclude(CheckSourceCompiles)\n\
        check_source_compiles(CUDA \"int main() {}\" WORKS)";
    let (server, mut sandbox) = (Server::buildbox(), Sandbox::new(&[("CMakeLists.txt", recipe), ("a.cpp", MAIN)]));
    use_workers(&mut sandbox, &server);
    sandbox.set("CMAKE_CUDA_COMPILER_LAUNCHER", program());
    sandbox.set("CUDACXX", nvcc("12.9"));
    sandbox.set("CUDAARCHS", "80");
    sandbox.run(tool("cmake", "cmake"), &["-B", "out"]).exits(0).says("NVIDIA 12.9").says("WORKS - Success");
    assert!(sandbox.ok("--json cache stats").json()["entries"].as_u64() > Some(0), "no check has reached the launcher");
    for (compiler, args) in [(nvcc("12.9"), "--version"), ("/usr/bin/g++".to_owned(), "-v -E a.cpp")] {
        let plain = Ran::of(sandbox.command(&compiler).args(args.split(' ')));
        let ours = sandbox.ok(&format!("{compiler} {args}"));
        assert_eq!((ours.stdout, ours.stderr), (plain.stdout, plain.stderr));
    }
    sandbox.write("a.cu", KERNEL);
    sandbox.ok(&format!("{} -v -arch=sm_80 -c a.cu", nvcc("12.9"))).says("#$ ptxas");
    let stats = sandbox.stats();
    assert!(stats["compiles"] == 3 && stats["remote"]["misses"] == 0, "{stats}");
    assert_eq!(server.lines("workers"), [""; 0]);
}

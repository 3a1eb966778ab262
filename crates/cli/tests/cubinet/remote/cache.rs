//! One machine fills the cache for another.

use super::servers::Server;
use super::{DOCTOR, build_c, c_project, change_machine};
use crate::sandbox::{KERNEL, MAIN, Sandbox, home, nvcc};

const DEMO: &str = "build/release/bin/demo";

fn served(server: &Server, mut sandbox: Sandbox) -> Sandbox {
    sandbox.set("CUBINET_REMOTE_CACHE", server.address());
    sandbox.set("CUBINET_REMOTE_WRITE", "1");
    sandbox.set("CUBINET_REMOTE_TIMEOUT", "30");
    sandbox
}

#[test]
#[ignore = "needs a server"]
fn a_second_home_builds_an_example_with_no_compiler_run() {
    let server = Server::buildbox();
    let mut sandbox = served(&server, Sandbox::example("saxpy"));
    // An installed gcc has its own path written into it.
    sandbox.replace("cubinet.toml", "[bin.", "[toolchain]\nhost = 'gcc 14'\n[bin.");
    sandbox.set("LANG", "C.UTF-8");
    sandbox.ok("build --cuda 12.9 --arch 80");
    let program = sandbox.bytes("build/release/bin/saxpy");

    change_machine(&mut sandbox, "laptop é");
    sandbox.set("CUBINET_HOME", home().join("second"));
    sandbox.set("LANG", "en_GB.utf8");
    sandbox.ok("build --cuda 12.9 --arch 80 --timings").says("2 steps, 2 from the cache");
    assert!(sandbox.bytes("build/release/bin/saxpy") == program);
    sandbox.ok("cache stats").says("1 for a whole file");
    assert!(sandbox.read("build/timings.html").contains("Runs on workers"));
    let stats = sandbox.stats();
    assert_eq!(stats["stage_runs"], serde_json::json!({}));
    assert!(stats["remote"]["file_hits"] == 1 && stats["remote"]["bytes_received"].as_u64() > Some(1000), "{stats}");
}

#[test]
#[ignore = "needs a server"]
fn a_program_that_names_its_home_is_linked_anew_in_another() {
    let server = Server::buildbox();
    let manifest = "[bin.demo]\nsources = 'a.c'\nuses = 'cuda.cudart'\nlink-flags = '-Wl,-rpath,TOOLKITS'";
    let mut sandbox = served(&server, Sandbox::new(&[("a.c", "int main(void) {}")]));
    for (machine, home) in [("ci", home()), ("laptop", home().join("second"))] {
        change_machine(&mut sandbox, machine);
        let toolkits = home.join("toolkits").display().to_string();
        sandbox.set("CUBINET_HOME", home);
        sandbox.manifest(&manifest.replace("TOOLKITS", &toolkits));
        sandbox.ok("build");
        assert!(sandbox.dynamic_section(DEMO).contains(&toolkits));
    }
}

#[test]
#[ignore = "needs a server"]
fn one_architecture_reuses_the_work_for_two_only_where_it_cannot_see_the_list() {
    let server = Server::buildbox();
    let sees_list = "__global__ void count(int* out) { int all[] = {__CUDA_ARCH_LIST__}; *out = sizeof all; }";
    let mut sandbox = served(&server, Sandbox::new(&[("a.cu", KERNEL), ("b.cu", sees_list), (".git", "")]));
    let [nvcc, for_80, for_90] =
        [nvcc("12.9"), "-gencode=arch=compute_80,code=sm_80".into(), "-gencode=arch=compute_90,code=sm_90".into()];
    for file in ["a.cu", "b.cu"] {
        sandbox.ok(&format!("{nvcc} {for_80} {for_90} -c {file}"));
    }
    change_machine(&mut sandbox, "laptop");
    sandbox.set("CUBINET_VERIFY", "1");
    sandbox.ok(&format!("{nvcc} {for_90} -c a.cu"));
    let stats = sandbox.stats();
    for tool in ["cicc", "ptxas"] {
        assert!(stats["stage_runs"][tool].is_null() && stats["remote"]["stage_hits"][tool] == 1, "{stats}");
    }
    sandbox.ok(&format!("{nvcc} {for_90} -c b.cu"));
    assert_eq!(sandbox.stats()["stage_runs"]["ptxas"], 1);
}

#[test]
#[ignore = "needs a server"]
fn each_branch_gets_the_result_for_its_own_header() {
    let server = Server::buildbox();
    let source = "#include \"value.h\"\nint host_value() { return VALUE; }";
    let project = Sandbox::project("[bin.demo]\nsources = '*.cpp'", &[("a.cpp", source), ("main.cpp", MAIN)]);
    let mut sandbox = served(&server, project);
    for (machine, (value, hits)) in [("1", 0), ("2", 1), ("1", 2), ("2", 2)].into_iter().enumerate() {
        change_machine(&mut sandbox, &format!("machine {machine}"));
        sandbox.write("value.h", &format!("#define VALUE {value}"));
        sandbox.ok("build");
        assert_eq!(sandbox.output_of("demo"), value);
        assert_eq!(sandbox.stats()["remote"]["file_hits"], hits);
    }
}

#[test]
#[ignore = "needs a server"]
fn warnings_come_with_a_result_but_not_in_another_locale() {
    let server = Server::buildbox();
    let mut sandbox = served(&server, Sandbox::new(&[("a.c", "void f(void) { int idle; }"), (".git", "")]));
    for (machine, (locale, hits)) in [("C.UTF-8", 0), ("C.UTF-8", 1), ("de_DE.UTF-8", 0)].into_iter().enumerate() {
        change_machine(&mut sandbox, &format!("machine {machine}"));
        sandbox.set("LC_ALL", locale);
        assert_eq!(sandbox.ok("gcc -Wall -c a.c").stderr, sandbox.run("gcc", &["-Wall", "-c", "a.c"]).stderr);
        assert_eq!(sandbox.stats()["remote"]["file_hits"], hits);
    }
}

#[test]
#[ignore = "needs a server"]
fn only_a_machine_that_is_told_to_write_adds_results() {
    let server = Server::buildbox();
    let mut sandbox = served(&server, c_project());
    sandbox.ok("build --offline");
    assert_eq!(sandbox.stats()["remote"]["misses"], 0);
    for (machine, (write, read_only, hits)) in
        [("", "", 0), ("1", "1", 0), ("1", "", 0), ("", "", 6)].into_iter().enumerate()
    {
        change_machine(&mut sandbox, &format!("machine {machine}"));
        sandbox.set("CUBINET_REMOTE_WRITE", write);
        sandbox.set("CUBINET_REMOTE_READ_ONLY", read_only);
        assert!(build_c(&sandbox).is_empty());
        assert_eq!(sandbox.stats()["remote"]["file_hits"], hits);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_second_server_with_tls_a_client_certificate_a_token_and_an_instance() {
    let (server, mut sandbox) = (Server::buildgrid(), c_project());
    sandbox.write("large.c", "char large[5 << 20] = {1};");
    sandbox.set("CUBINET_REMOTE_CACHE", server.address().replace("grpc:", "grpcs:"));
    sandbox.set("CUBINET_REMOTE_TIMEOUT", "30");
    sandbox.cubinet(DOCTOR).exits(1).says("certificate");
    sandbox.set("CUBINET_REMOTE_CA_FILE", server.files.path("ca.pem"));
    sandbox.cubinet(DOCTOR).exits(1).says("cannot be reached");
    sandbox.set("CUBINET_REMOTE_CLIENT_CERT", server.files.path("client.pem"));
    sandbox.set("CUBINET_REMOTE_CLIENT_KEY", server.files.path("client.key"));
    sandbox.set("CUBINET_REMOTE_INSTANCE", "team/main");
    sandbox.cubinet(DOCTOR).exits(1).says("refused access").says("CUBINET_REMOTE_TOKEN");
    sandbox.set("CUBINET_REMOTE_TOKEN_FILE", server.files.path("token"));
    sandbox.ok(DOCTOR).says("reads and writes");

    assert!(build_c(&sandbox).is_empty());
    let program = sandbox.bytes(DEMO);
    change_machine(&mut sandbox, "laptop");
    assert!(build_c(&sandbox).is_empty() && sandbox.bytes(DEMO) == program);
    assert_eq!(sandbox.stages_run(), [""; 0]);
}

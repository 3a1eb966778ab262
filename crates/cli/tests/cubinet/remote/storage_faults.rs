//! A storage that fails costs one warning and a local build.

use super::servers::{Server, free_port, wait_until};
use super::storage_servers::stand_in;
use super::{DOCTOR, build_c, build_c_with_one_warning, c_project, change_machine, storing_in};
use crate::sandbox::{Sandbox, program};
use std::fs;
use std::path::PathBuf;

const SECRETS: [&str; 2] = ["swordfish-7731", "session-4410"];

fn failing(fault: &str) -> (Server, Sandbox) {
    let server = stand_in();
    server.files.write("fault", fault);
    let mut sandbox = storing_in(&format!("s3://team?endpoint={}", server.url()), c_project());
    sandbox.set("AWS_ACCESS_KEY_ID", "writer");
    sandbox.set("AWS_SECRET_ACCESS_KEY", SECRETS[0]);
    sandbox.set("AWS_SESSION_TOKEN", SECRETS[1]);
    (server, sandbox)
}

/// A launcher for each file, one after the other.
#[track_caller]
fn compile_with_one_warning(sandbox: &Sandbox, words: &str) {
    let said: String = (1..=5).map(|n| sandbox.ok(&format!("gcc -c f{n}.c")).stderr).collect();
    assert!(said.contains(words) && said.matches("warning").count() == 1, "{said}");
}

fn objects(server: &Server, ending: &str) -> Vec<PathBuf> {
    let all = cubinet_base::paths::entries(&server.files.path("objects"));
    all.into_iter().filter(|path| path.extension().is_some_and(|it| it == ending)).collect()
}

#[test]
fn down() {
    let sandbox = storing_in(&format!("http://127.0.0.1:{}", free_port()), c_project());
    build_c_with_one_warning(&sandbox, "cannot be reached");
    sandbox.cubinet(DOCTOR).exits(1).says("cannot be reached");
}

#[test]
fn silent_slow_or_throttling() {
    for (fault, words) in [("silent", "does not answer"), ("slow", "too slowly"), ("throttles", "503 SlowDown")] {
        let (server, mut sandbox) = failing(fault);
        sandbox.set("CUBINET_REMOTE_TIMEOUT", "1");
        sandbox.set("CUBINET_REMOTE_WRITE", "0");
        compile_with_one_warning(&sandbox, words);
        assert!(server.lines("calls").len() <= 6, "{fault}: {:#?}", server.lines("calls"));
    }
}

#[test]
fn results_wait_while_it_is_full_or_throttles_uploads() {
    let (server, mut sandbox) = failing("full");
    build_c_with_one_warning(&sandbox, "is full (HTTP 507); results stay on this machine");
    sandbox.cubinet("cache upload").exits(1).says("give the server more room");
    server.files.write("fault", "throttles-uploads");
    server.files.write("calls", "");
    sandbox.set("CUBINET_REMOTE_TIMEOUT", "2");
    std::thread::scope(|scope| {
        scope.spawn(|| sandbox.ok("cache upload"));
        // A request has three tries, after which the command itself has to wait.
        wait_until(|| server.lines("calls").len() >= 3);
        server.files.write("fault", "");
    });
    change_machine(&mut sandbox, "laptop");
    build_c(&sandbox);
    assert_eq!(sandbox.stats()["remote"]["file_hits"], 6);
}

#[test]
fn refused_credentials_are_in_no_message_log_or_file() {
    let (server, mut sandbox) = failing("refuses");
    sandbox.set("CUBINET_LOG", "trace");
    sandbox.set("CUBINET_LOG_FILE", sandbox.beside("log"));
    build_c_with_one_warning(&sandbox, "refused access (HTTP 403 SignatureDoesNotMatch)");
    for line in ["build -v --timings --json", DOCTOR, "cache stats", "cache upload"] {
        let ran = sandbox.cubinet(line);
        assert!(SECRETS.iter().all(|secret| !ran.stdout.contains(secret) && !ran.stderr.contains(secret)), "{line}");
    }
    server.files.write("fault", "");
    sandbox.ok("cache upload");
    sandbox.run("grep", &["-r", "-e", SECRETS[0], "-e", SECRETS[1], ".."]).exits(1);
    assert!(!objects(&server, "results").is_empty());
    for path in objects(&server, "results") {
        let plain = zstd::decode_all(fs::File::open(path).unwrap()).unwrap();
        assert!(SECRETS.iter().all(|secret| !String::from_utf8_lossy(&plain).contains(secret)));
    }
}

#[test]
fn a_bucket_that_calls_a_missing_object_forbidden_has_misses() {
    let (_server, mut sandbox) = failing("hides-misses");
    assert_eq!(build_c(&sandbox), [""; 0]);
    change_machine(&mut sandbox, "laptop");
    sandbox.set("CUBINET_REMOTE_WRITE", "0");
    sandbox.write("f1.c", "int f1(void) { return 2 - 1; }");
    assert_eq!(build_c(&sandbox), [""; 0]);
    assert_eq!(sandbox.stats()["remote"]["file_hits"], 5);
}

#[test]
fn damaged_cut_swapped_and_expired_entries_are_misses_and_are_repaired() {
    let (server, mut sandbox) = failing("");
    sandbox.write("large.c", "char large[3 << 20] = {1};");
    build_c(&sandbox);
    let program = sandbox.bytes("build/release/bin/demo");
    for (ending, damage) in
        [("results", "flip"), ("results", "cut"), ("results", "swap"), ("blob", "flip"), ("blob", "expire")]
    {
        change_machine(&mut sandbox, &format!("{damage} {ending}"));
        let paths = objects(&server, ending);
        let contents: Vec<Vec<u8>> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
        for (index, path) in paths.iter().enumerate() {
            let (mut content, middle) = (contents[index].clone(), contents[index].len() / 2);
            match damage {
                "flip" => content[middle] ^= 0xff,
                "cut" => content.truncate(middle),
                _ => content.clone_from(&contents[(index + 1) % paths.len()]),
            }
            if damage == "expire" { fs::remove_file(path) } else { fs::write(path, content) }.unwrap();
        }
        let warnings = build_c(&sandbox);
        assert_eq!(warnings.len(), usize::from(damage != "expire"), "{damage} {ending}: {warnings:?}");
        assert!(sandbox.bytes("build/release/bin/demo") == program);
        assert_eq!(sandbox.stats()["stage_runs"]["host"], if ending == "blob" { 1 } else { 7 });
    }
    change_machine(&mut sandbox, "after the repairs");
    build_c(&sandbox);
    assert_eq!(sandbox.stats()["remote"]["file_hits"], 7);

    change_machine(&mut sandbox, "with a broken connection");
    server.files.write("fault", "hangs-up");
    build_c_with_one_warning(&sandbox, "cannot be reached");
}

#[test]
fn uploads_hold_no_launcher_up_and_a_build_in_ci_ends_after_them() {
    let (server, mut sandbox) = failing("stalls-uploads");
    sandbox.write("Makefile", &format!("CC = {} gcc\nall: f1.o f2.o", program()));
    assert_eq!(sandbox.run("make", &["-j2"]).exits(0).stderr, "");
    let waiting = |sandbox: &Sandbox| sandbox.ok("cache stats --json").json()["remote"]["waiting_uploads"].clone();
    assert_eq!(waiting(&sandbox), 4);
    server.files.write("fault", "");
    wait_until(|| waiting(&sandbox) == 0);

    // The uploads take longer than a build elsewhere would wait.
    server.files.write("fault", "slow-uploads");
    sandbox.set("CUBINET_REMOTE_TIMEOUT", "2");
    sandbox.set("CI", "true");
    assert_eq!(build_c(&sandbox), [""; 0]);
    assert_eq!(waiting(&sandbox), 0);
}

#[test]
fn a_build_in_ci_ends_after_its_uploads_despite_an_inner_command_or_a_killed_uploader() {
    let (_server, mut sandbox) = failing("slow-uploads");
    sandbox.set("CUBINET_REMOTE_TIMEOUT", "2");
    sandbox.set("CI", "true");
    for script in [
        r#""$0" gcc -c f1.c; CI=0 "$0" exec --cuda none -- true"#,
        // The uploader is in the launcher's process group.
        r#"set -m; "$0" gcc -c f2.c & group=$!; wait; (sleep 1; kill -9 -- -$group) >/dev/null 2>&1 &"#,
    ] {
        sandbox.run(program(), &["exec", "--cuda", "none", "--", "bash", "-c", script, &program()]).exits(0);
        assert_eq!(sandbox.ok("cache stats --json").json()["remote"]["waiting_uploads"], 0, "{script}");
    }
}

#[test]
fn a_token_does_not_leave_the_machine_unencrypted() {
    // This address is no loopback one, yet a connection to it would end at the test's own server.
    let server = stand_in();
    let url = format!("http://0.0.0.0:{}", server.port);
    let mut sandbox = storing_in(&url, c_project());
    sandbox.set("CUBINET_REMOTE_TOKEN", SECRETS[0]);
    sandbox.cubinet("build").exits(2).says("would go unencrypted").says("https://");
    sandbox.set("CUBINET_REMOTE_CACHE", format!("azblob://cache?endpoint={url}/team"));
    sandbox.set("AZURE_STORAGE_SAS_TOKEN", "sv=2022-11-02&sig=swordfish");
    build_c_with_one_warning(&sandbox, "unencrypted");
    assert_eq!(server.lines("calls"), [""; 0]);
}

//! One machine fills each kind of storage for another.

use super::storage_servers::{AZURE_KEY, azurite, connection_string, rclone, seaweedfs, stand_in};
use super::{DOCTOR, build_c, build_c_with_one_warning, c_project, change_machine, storing_in};
use crate::sandbox::{KERNEL, MAIN, Sandbox, home, nvcc};

/// Builds here and on a second machine, which must compile nothing. One object is too large to go with its description.
#[track_caller]
fn share(sandbox: &mut Sandbox) {
    sandbox.write("large.c", "char large[3 << 20] = {1};");
    sandbox.ok(DOCTOR).says("reads and writes");
    assert_eq!(build_c(sandbox), [""; 0]);
    let program = sandbox.bytes("build/release/bin/demo");
    change_machine(sandbox, "laptop é");
    expect_only_hits(sandbox);
    assert!(sandbox.bytes("build/release/bin/demo") == program);
}

#[track_caller]
fn expect_only_hits(sandbox: &Sandbox) {
    assert_eq!(build_c(sandbox), [""; 0]);
    let stats = sandbox.stats();
    assert!(stats["remote"]["file_hits"] == 7 && stats["stage_runs"] == serde_json::json!({}), "{stats}");
    assert!(stats["remote"]["bytes_received"].as_u64() < Some(100_000), "it is not compressed: {stats}");
}

#[test]
fn a_shared_folder() {
    let mut sandbox = c_project();
    let folder = sandbox.beside("the share é");
    sandbox.set("CUBINET_REMOTE_CACHE", format!("file://{}", folder.display()));
    share(&mut sandbox);

    change_machine(&mut sandbox, "unmounted");
    std::fs::remove_dir_all(&folder).unwrap();
    sandbox.set("CUBINET_REMOTE_WRITE", "0");
    build_c_with_one_warning(&sandbox, "No such file or directory");
    sandbox.cubinet(DOCTOR).exits(1).says("is mounted");
    assert!(!folder.exists());
}

#[test]
fn results_from_before_the_shared_cache_are_uploaded_once() {
    let mut sandbox = c_project();
    let address = format!("file://{}", sandbox.beside("share").display());
    sandbox.set("CUBINET_REMOTE_CACHE", "off");
    sandbox.write("large.c", "char large[3 << 20] = {1};");
    sandbox.ok("build");
    sandbox.set("CUBINET_REMOTE_CACHE", address);
    for is_first in [true, false] {
        sandbox.ok("clean");
        sandbox.stats();
        sandbox.ok("build");
        sandbox.ok("cache upload");
        assert_eq!(sandbox.stats()["remote"]["uploads"].as_u64() > Some(0), is_first);
    }
    change_machine(&mut sandbox, "laptop");
    expect_only_hits(&sandbox);
}

#[test]
fn a_hit_takes_one_request_and_each_branch_keeps_its_result() {
    let server = stand_in();
    let source = "#include \"value.h\"\nint host_value() { return VALUE; }";
    let project = Sandbox::project("[bin.demo]\nsources = '*.cpp'", &[("a.cpp", source), ("main.cpp", MAIN)]);
    let mut sandbox = storing_in(&server.url(), project);
    // An older result's outputs are objects of their own, for the file and for the link.
    for (machine, (value, hits, requests)) in
        [("1", 0, 5), ("2", 1, 4), ("2", 2, 3), ("1", 2, 4)].into_iter().enumerate()
    {
        change_machine(&mut sandbox, &format!("machine {machine}"));
        sandbox.write("value.h", &format!("#define VALUE {value}"));
        server.files.write("calls", "");
        sandbox.ok("build");
        assert_eq!(sandbox.output_of("demo"), value);
        assert_eq!(sandbox.stats()["remote"]["file_hits"], hits);
        let calls = server.lines("calls");
        assert!(hits < 2 || calls.len() == requests, "{calls:#?}");
    }
}

#[test]
fn another_user_in_another_home_and_checkout_shares_a_cuda_compile() {
    let server = stand_in();
    let mut sandbox = storing_in(&server.url(), Sandbox::new(&[("a.cu", KERNEL), (".git", "")]));
    let mut objects = Vec::new();
    for (user, hits) in [("ci", 0), ("é b", 1)] {
        change_machine(&mut sandbox, user);
        for name in ["HOME", "USER", "LOGNAME", "TMPDIR"] {
            sandbox.set(name, sandbox.folder.clone());
        }
        sandbox.ok(&format!("{} -arch=sm_80 -c '{}'", nvcc("12.9"), sandbox.path("a.cu").display()));
        assert_eq!(sandbox.stats()["remote"]["file_hits"], hits);
        objects.push(sandbox.bytes("a.o"));
    }
    assert!(objects[0] == objects[1]);
}

#[test]
fn the_protocol_of_github_actions() {
    let (server, mut sandbox) = (stand_in(), storing_in("gha://linux", c_project()));
    sandbox.set("GITHUB_SERVER_URL", "https://github.com");
    sandbox.set("ACTIONS_RESULTS_URL", server.url());
    sandbox.set("ACTIONS_CACHE_SERVICE_V2", "true");
    sandbox.set("ACTIONS_RUNTIME_TOKEN", "");
    sandbox.cubinet(DOCTOR).exits(1).says("export them in an earlier step");
    sandbox.set("ACTIONS_RUNTIME_TOKEN", "another job's");
    sandbox.cubinet(DOCTOR).exits(1).says("refused access").says("ACTIONS_RUNTIME_TOKEN");
    sandbox.set("ACTIONS_RUNTIME_TOKEN", "runtime-token");
    // A second trial goes under the first one's key, and no entry can be replaced there.
    sandbox.ok(DOCTOR);
    server.files.write("calls", "");
    share(&mut sandbox);
    let entries = server.lines("calls").iter().filter(|line| line.contains("CreateCacheEntry")).count();
    // Seven files, a link, two large outputs, the trial, and the marker of `doctor` and of the build.
    assert_eq!(entries, 13, "no stage is to use up the service's requests");
}

#[test]
fn the_protocol_of_google_cloud_storage() {
    let server = stand_in();
    let mut sandbox = storing_in(&format!("gs://team/a/b?endpoint={}", server.url()), c_project());
    let account = serde_json::json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/ci",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/token", server.url()),
        "credential_source": { "file": sandbox.beside("identity") },
    });
    sandbox.write("../identity", "the job's identity");
    sandbox.write("../account.json", &account.to_string());
    sandbox.set("GOOGLE_APPLICATION_CREDENTIALS", sandbox.beside("account.json"));
    share(&mut sandbox);
    let calls = server.lines("calls");
    assert!(calls.iter().all(|line| line.contains("/token") || line.ends_with("Bearer exchanged")), "{calls:#?}");

    change_machine(&mut sandbox, "emulated");
    sandbox.set("CUBINET_REMOTE_CACHE", "gs://team/a/b");
    sandbox.set("STORAGE_EMULATOR_HOST", server.url());
    expect_only_hits(&sandbox);
    assert!(server.lines("calls")[calls.len()..].iter().all(|line| line.ends_with("anonymous")));
}

#[test]
#[ignore = "needs a server"]
fn s3_with_keys_a_profile_a_credential_process_and_none() {
    let (server, mut sandbox) = (seaweedfs(), storing_in("s3://team/a/b", c_project()));
    sandbox.set("AWS_ENDPOINT_URL", server.url());
    sandbox.set("AWS_ACCESS_KEY_ID", "writer");
    sandbox.set("AWS_SECRET_ACCESS_KEY", "a wrong one");
    sandbox
        .cubinet(DOCTOR)
        .exits(1)
        .says("refused access (HTTP 403 SignatureDoesNotMatch)")
        .says("AWS_SECRET_ACCESS_KEY");
    sandbox.set("AWS_SECRET_ACCESS_KEY", "swordfish");
    share(&mut sandbox);

    sandbox
        .env
        .retain(|name, _| !["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"].contains(&&**name));
    sandbox.script("../keys", r#"echo '{"Version": 1, "AccessKeyId": "writer", "SecretAccessKey": "swordfish"}'"#);
    let keys = sandbox.beside("keys").display().to_string();
    for source in
        ["aws_access_key_id = writer\naws_secret_access_key = swordfish", &format!("credential_process = {keys}")]
    {
        sandbox.write("../aws-config", &format!("\u{feff}[profile ci]\nendpoint_url = {}\n{source}\n", server.url()));
        sandbox.set("AWS_PROFILE", "ci");
        sandbox.ok(DOCTOR).says("reads and writes");
    }

    change_machine(&mut sandbox, "stranger");
    sandbox.env.remove("AWS_PROFILE");
    sandbox.set("CUBINET_REMOTE_CACHE", format!("s3://team/a/b?endpoint={}", server.url()));
    sandbox.cubinet(DOCTOR).exits(1).says("refused access");
    sandbox.set("CUBINET_REMOTE_WRITE", "0");
    sandbox.ok(DOCTOR).says("read-only, anonymous");
    expect_only_hits(&sandbox);
    sandbox.set("CUBINET_REMOTE_CACHE", format!("s3://other?endpoint={}", server.url()));
    sandbox.cubinet(DOCTOR).exits(1).says("no such bucket");
}

#[test]
#[ignore = "needs a server, and a second toolkit's room"]
fn a_second_home_builds_an_example_from_a_bucket() {
    let server = seaweedfs();
    let mut sandbox = storing_in(&format!("s3://team?endpoint={}", server.url()), Sandbox::example("saxpy"));
    sandbox.set("AWS_ACCESS_KEY_ID", "writer");
    sandbox.set("AWS_SECRET_ACCESS_KEY", "swordfish");
    sandbox.ok("build --cuda 12.9 --arch 80");
    let program = sandbox.bytes("build/release/bin/saxpy");
    change_machine(&mut sandbox, "laptop");
    sandbox.set("CUBINET_HOME", home().join("second"));
    sandbox.ok("build --cuda 12.9 --arch 80").says("2 steps, 2 from the cache");
    assert!(sandbox.bytes("build/release/bin/saxpy") == program);
}

#[test]
#[ignore = "needs a server"]
fn a_web_server_with_tls_and_a_password() {
    let server = rclone();
    let mut sandbox = storing_in(&format!("https://127.0.0.1:{}/cache", server.port), c_project());
    sandbox.cubinet(DOCTOR).exits(1).says("certificate");
    sandbox.set("CUBINET_REMOTE_CA_FILE", server.files.path("ca.pem"));
    sandbox.cubinet(DOCTOR).exits(1).says("refused access (HTTP 401)").says("CUBINET_REMOTE_TOKEN");
    sandbox.set("CUBINET_REMOTE_TOKEN_HEADER", "authorization");
    // The base64 of `ci:swordfish`.
    sandbox.set("CUBINET_REMOTE_TOKEN", "Basic Y2k6c3dvcmRmaXNo");
    share(&mut sandbox);
}

#[test]
#[ignore = "needs a server"]
fn azure_with_a_connection_string_a_key_and_none() {
    let (server, mut sandbox) = (azurite(), storing_in("azblob://public/a/b", c_project()));
    sandbox.cubinet(DOCTOR).exits(1).says("?account=NAME");
    sandbox.set("AZURE_STORAGE_CONNECTION_STRING", connection_string(&server, "d3Jvbmc="));
    sandbox.cubinet(DOCTOR).exits(1).says("refused access");
    sandbox.set("AZURE_STORAGE_CONNECTION_STRING", connection_string(&server, AZURE_KEY));
    share(&mut sandbox);

    change_machine(&mut sandbox, "stranger");
    let at = |container: &str| format!("azblob://{container}/a/b?account=team&endpoint={}/team", server.url());
    sandbox.set("AZURE_STORAGE_KEY", AZURE_KEY);
    sandbox.set("CUBINET_REMOTE_CACHE", at("private"));
    sandbox.ok(DOCTOR).says("reads and writes");
    sandbox.set("CUBINET_REMOTE_CACHE", at("missing"));
    sandbox.cubinet(DOCTOR).exits(1).says("no such bucket");
    sandbox.set("CUBINET_REMOTE_WRITE", "0");
    sandbox.set("CUBINET_REMOTE_CACHE", at("private") + "&anonymous");
    sandbox.cubinet(DOCTOR).exits(1).says("refused access");
    sandbox.set("CUBINET_REMOTE_CACHE", at("public") + "&anonymous");
    expect_only_hits(&sandbox);
}

//! Wrong settings are refused before any request, and secrets are not quoted.

use crate::sandbox::Sandbox;

#[test]
fn each_wrong_value_is_named_with_its_fix() {
    for (name, value, fix) in [
        ("CACHE", "ftp://cache.invalid", "s3://BUCKET/PREFIX"),
        ("CACHE", "https://cache.invalid/?sig=swordfish", "CUBINET_REMOTE_TOKEN"),
        ("CACHE", "s3://key:swordfish@bucket", "the bucket's name"),
        ("EXECUTOR", "https://cache.invalid", "grpcs://HOST:PORT"),
        ("CACHE", "grpc://me:swordfish@cache.invalid", "CUBINET_REMOTE_TOKEN"),
        ("EXECUTOR", "grpc://cache.invalid/main", "CUBINET_REMOTE_INSTANCE"),
        ("INSTANCE", "a/blobs", "keeps the word `blobs`"),
        ("TIMEOUT", "NaN", "from 0.1 to 600"),
        ("JOBS", "0", "from 1 to 4096"),
        ("PLATFORM", "linux", "NAME=VALUE"),
        ("TOKEN_FILE", "token.txt", "full path"),
        ("TOKEN_HEADER", "a b", "x-api-key"),
    ] {
        let (mut sandbox, name) = (Sandbox::new(&[]), format!("CUBINET_REMOTE_{name}"));
        sandbox.set("CUBINET_REMOTE_CACHE", "grpc://cache.invalid");
        sandbox.set(&name, value);
        assert!(!sandbox.cubinet("cache stats").exits(2).says(&name).says(fix).stderr.contains("swordfish"));
    }
}

#[test]
fn an_error_in_the_config_file_does_not_quote_the_token() {
    let sandbox = Sandbox::new(&[]);
    for text in ["remote-token = \"swordfish", "remote-token = swordfish\r\n", "remote-tokn = 'swordfish'"] {
        sandbox.write("../config/cubinet/config.toml", text);
        assert!(!sandbox.cubinet("cache stats").exits(2).says("config.toml:1").stderr.contains("swordfish"));
    }
}

#[test]
fn a_token_does_not_leave_the_machine_unencrypted() {
    // This address is no loopback one, yet a connection to it would end at the test's own port.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("grpc://0.0.0.0:{}", listener.local_addr().unwrap().port());
    for (server, token) in [("CACHE", "TOKEN"), ("EXECUTOR", "TOKEN_FILE")] {
        let mut sandbox = super::c_project();
        sandbox.set(&format!("CUBINET_REMOTE_{server}"), &address);
        sandbox.set(&format!("CUBINET_REMOTE_{token}"), sandbox.path("main.c"));
        for line in ["build", "gcc -c f1.c"] {
            sandbox.cubinet(line).exits(2).says("would go unencrypted").says("grpcs://");
        }
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

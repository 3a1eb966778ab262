//! A project names its cache, and each user decides once whether to trust it.

use super::storage_servers::stand_in;
use super::{DOCTOR, build_c, build_c_with_one_warning, c_project, change_machine, storing_in};
use crate::sandbox::{Sandbox, program};

#[test]
fn it_is_used_only_with_consent_and_never_gets_the_users_secrets() {
    let server = stand_in();
    let address = format!("s3://team?endpoint={}", server.url());
    let mut sandbox = storing_in(&format!("{address}&anonymous"), c_project());
    sandbox.write("cubinet-cache.toml", &format!("\u{feff}remote-cache = \"{address}\"\r\n"));
    assert_eq!(build_c(&sandbox), [""; 0]);
    sandbox.cubinet("cache trust").exits(2).says("goes before the project's");

    change_machine(&mut sandbox, "stranger");
    sandbox.env.retain(|name, _| !["CUBINET_REMOTE_CACHE", "CUBINET_REMOTE_WRITE"].contains(&&**name));
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "CUBINET_REMOTE_TOKEN"] {
        sandbox.set(name, "swordfish");
    }
    server.files.write("calls", "");
    build_c_with_one_warning(&sandbox, "is not used until you trust it");
    sandbox.cubinet("doctor").says("cubinet cache trust");
    sandbox.ok("cache distrust");
    assert_eq!(sandbox.ok("gcc -c f1.c").stderr, "");
    assert_eq!(build_c(&sandbox), [""; 0]);
    assert_eq!(server.lines("calls"), [""; 0]);

    sandbox.ok("cache trust").says(&address);
    change_machine(&mut sandbox, "second checkout");
    assert_eq!(build_c(&sandbox), [""; 0]);
    assert_eq!(sandbox.stats()["remote"]["file_hits"], 6);
    // A launcher in a build folder elsewhere.
    let compile = format!("cd .. && {} gcc -c \"$OLDPWD/f2.c\"", program());
    sandbox.run(program(), &["exec", "--cuda", "none", "--", "sh", "-c", &compile]).exits(0);
    assert_ne!(sandbox.stats()["remote"]["misses"], 0);

    // Consent is to one address.
    sandbox.write("cubinet-cache.toml", &format!("remote-cache = '{}'", server.url()));
    build_c_with_one_warning(&sandbox, "until you trust it");
    sandbox.ok("cache trust");
    sandbox.cubinet("doctor").says("read-only, anonymous");
    assert!(server.lines("calls").iter().all(|line| line.starts_with("GET") && line.ends_with("anonymous")));
    assert!(!sandbox.ok(DOCTOR).stdout.contains("remote cache"));
}

#[test]
fn its_file_can_set_nothing_else() {
    for (text, words) in [("remote-write = true", "unknown setting"), ("remote-cache = 'bucket'", "s3://BUCKET/PREFIX")]
    {
        Sandbox::new(&[("cubinet-cache.toml", text)])
            .cubinet("cache trust")
            .exits(2)
            .says("cubinet-cache.toml:1")
            .says(words);
    }
}

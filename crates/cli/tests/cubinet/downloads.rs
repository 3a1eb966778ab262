//! Downloads follow the user's settings, and no fault leaves half of anything.

use crate::channel::{Channel, Fault};
use crate::faults::wait_until;
use crate::sandbox::{Sandbox, program};

fn with_answer() -> (Channel, Sandbox) {
    let (channel, mut sandbox) = (Channel::start(), Sandbox::new(&[]));
    channel.publish("answer", 1);
    sandbox.set("CUBINET_HOME", sandbox.beside("home"));
    sandbox.set("CUBINET_CONDA_CHANNEL", format!("http://{}/conda-forge", channel.address));
    (channel, sandbox)
}

/// What is installed, or unpacked for that.
fn whole_folders(sandbox: &Sandbox) -> usize {
    let entries = ["packages", "unpacked"]
        .into_iter()
        .flat_map(|kind| std::fs::read_dir(sandbox.beside("home").join(kind)))
        .flatten();
    entries.filter(|entry| !entry.as_ref().unwrap().file_name().to_str().unwrap().starts_with('.')).count()
}

fn installs(sandbox: &Sandbox) {
    assert_eq!(
        sandbox.read(&format!("{}/include/answer.h", sandbox.ok("tool answer").stdout.trim())),
        "#define VALUE 1\n"
    );
}

#[test]
fn a_kill_a_wrong_checksum_and_a_cut_connection_leave_nothing() {
    let (channel, sandbox) = with_answer();
    channel.state.lock().unwrap().faults = vec![Fault::Hang];
    let mut install = sandbox.command(program()).args(["tool", "answer"]).spawn().unwrap();
    wait_until(|| channel.downloads() == 1);
    install.kill().and_then(|()| install.wait()).unwrap();
    assert_eq!(whole_folders(&sandbox), 0);

    for (faults, message) in [
        (vec![Fault::WrongBytes], "answer-1-0.tar.bz2 has the wrong checksum"),
        (vec![Fault::Cut; 4], "run the command again"),
    ] {
        channel.state.lock().unwrap().faults = faults;
        sandbox.cubinet("tool answer").exits(1).says(message);
        assert_eq!(whole_folders(&sandbox), 0);
    }
    channel.state.lock().unwrap().faults = vec![Fault::Cut; 2];
    installs(&sandbox);
}

#[test]
fn installs_at_once_share_one_download() {
    let (channel, sandbox) = with_answer();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| installs(&sandbox)))));
    sandbox.ok("tool answer=1");
    assert_eq!(channel.downloads(), 1);
}

#[test]
fn condas_mirror_and_pips_proxy_are_followed() {
    let (channel, mut sandbox) = with_answer();
    // The mirror's name leads nowhere; the channel answers for it as a proxy.
    sandbox.write("condarc", "channel_alias: http://mirror.invalid/\n");
    sandbox.write("pip.conf", &format!("[global]\nproxy = http://{}\n", channel.address));
    for (name, value) in [
        ("CUBINET_CONDA_CHANNEL", ""),
        ("CONDARC", "condarc"),
        ("PIP_CONFIG_FILE", "pip.conf"),
        ("HTTPS_PROXY", ""),
        ("https_proxy", ""),
    ] {
        sandbox.set(name, value);
    }
    installs(&sandbox);
    assert!(
        channel
            .state
            .lock()
            .unwrap()
            .requests
            .last()
            .unwrap()
            .starts_with("GET http://mirror.invalid/conda-forge/noarch/answer-1-0")
    );
}

#[test]
fn credentials_reach_the_server_and_no_message() {
    let (channel, mut sandbox) = with_answer();
    sandbox.set("PIP_INDEX_URL", format!("http://me:secret@{}/simple", channel.address));
    let ran = sandbox.cubinet("toolkit install 13.0 --from pypi").exits(1).says("/simple/cuda-toolkit/");
    assert!(!ran.stderr.contains("secret"), "{}", ran.stderr);
    assert!(channel.state.lock().unwrap().requests[0].contains("Basic bWU6c2VjcmV0"));
}

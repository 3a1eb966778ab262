//! `exec` around a server.

use super::{Running, contents, wait_for};
use crate::sandbox::{Sandbox, program};
use std::os::unix::process::{CommandExt, ExitStatusExt};

const SERVER: &str = r#"
import os, signal, sys, time
log = open("log", "a", buffering=1)
for caught in signal.SIGINT, signal.SIGHUP, signal.SIGUSR1:
    signal.signal(caught, lambda number, _: print(signal.Signals(number).name, file=log))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print(os.getpid(), "ready", file=log)
while True:
    time.sleep(0.01)
"#;

fn serve() -> (Sandbox, Running) {
    let sandbox = Sandbox::new(&[("serve.py", SERVER)]);
    let mut command = sandbox.command("env");
    command.args(["--default-signal", &program(), "exec", "--cuda", "none", "--", "python3", "serve.py"]);
    let running =
        Running(command.process_group(0).stderr(std::fs::File::create(sandbox.path("said")).unwrap()).spawn().unwrap());
    wait_for(&sandbox, "log", "ready");
    (sandbox, running)
}

fn send(target: i32, signal: i32) {
    // SAFETY: it takes no pointer, and the target is this test's own.
    assert_eq!(unsafe { libc::kill(target, signal) }, 0);
}

#[test]
fn a_server_gets_each_signal_once_and_chooses_its_own_end() {
    let (sandbox, mut running) = serve();
    let pid = running.0.id() as i32;
    for (target, signal, name) in
        [(-pid, libc::SIGINT, "SIGINT"), (pid, libc::SIGHUP, "SIGHUP"), (pid, libc::SIGUSR1, "SIGUSR1")]
    {
        send(target, signal);
        wait_for(&sandbox, "log", name);
    }
    assert_eq!(contents(&sandbox, "said"), "");
    send(pid, libc::SIGTERM);
    assert_eq!(running.0.wait().unwrap().code(), Some(7));
    assert!(contents(&sandbox, "log").ends_with("ready\nSIGINT\nSIGHUP\nSIGUSR1\n"), "{}", contents(&sandbox, "log"));
}

#[test]
fn a_server_has_nothing_preloaded() {
    let sandbox = Sandbox::new(&[("serve", "#!/usr/bin/env python3\nimport os\nprint(os.environ.get('LD_PRELOAD'))")]);
    sandbox.run("chmod", &["+x", "serve"]).exits(0);
    for command in ["python3 serve", "./serve", "sh -c './serve'", "sh -c 'python3 serve'"] {
        assert_eq!(sandbox.ok(&format!("exec --cuda none -- {command}")).stdout, "None\n", "{command}");
    }
}

#[test]
fn exec_and_its_command_die_of_the_same_signal() {
    for kills_server in [true, false] {
        let (sandbox, mut running) = serve();
        let server: i32 = contents(&sandbox, "log").split(' ').next().unwrap().parse().unwrap();
        send(if kills_server { server } else { running.0.id() as i32 }, libc::SIGKILL);
        assert_eq!(running.0.wait().unwrap().signal(), Some(libc::SIGKILL));
        let is_alive = || std::fs::read(format!("/proc/{server}/cmdline")).is_ok_and(|line| !line.is_empty());
        assert!((0..3000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            !is_alive()
        }));
    }
}

//! Runs a user's command in the foreground, and deals with the signals that this process gets meanwhile.

use crate::system::{self, GroupWitness};
use crate::{Status, process};
use cubinet_base::OrLog;
use signal_hook::consts::{SIGALRM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;
use std::io;

/// Besides the interrupts, these are sent to servers by their supervisors and users.
const REQUESTS: [i32; 4] = [SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnSignal {
    /// The command gets each signal once, and decides what it means.
    Forward,
    /// An interrupt kills the command and all that it has started.
    Stop,
}

pub struct Relayed {
    pub status: Status,
    /// The last signal that has asked this process to end.
    pub interrupt: Option<i32>,
}

/// Call on the main thread: a command that gets the signals also dies with the thread that has started it.
pub fn run(command: &mut std::process::Command, on_signal: OnSignal) -> io::Result<Relayed> {
    let mut signals = system::interrupts()?;
    let mut witness = None;
    if on_signal == OnSignal::Forward {
        let mut requests = REQUESTS.into_iter().filter(|signal| !system::is_ignored(*signal));
        requests.try_for_each(|signal| signals.add_signal(signal))?;
        system::die_with_parent(command);
        witness = GroupWitness::start().or_log("watch for signals to the process group");
    }
    let _taken_over = process::take_over_interrupts();
    let pid = command.env(process::MARK_VARIABLE, process::mark()).spawn()?.id().cast_signed();
    let handle = signals.handle();
    let (ended, interrupt) = std::thread::scope(|scope| {
        let listener = scope.spawn(|| listen(&mut signals, pid, on_signal, witness));
        let ended = system::wait(pid);
        handle.close();
        (ended, listener.join().unwrap_or_default())
    });
    // A terminal's interrupt may end the command before the listener has woken.
    let interrupt = interrupt.or_else(|| signals.pending().find(|signal| !REQUESTS.contains(signal)));
    let status = ended?.status;
    if interrupt.is_some_and(|signal| status == Status::Signalled(signal)) {
        // A shell or an installer dies at once, and its compilers would write on into the next build.
        process::stop_marked(process::mark().as_bytes());
    }
    Ok(Relayed { status, interrupt })
}

fn listen(signals: &mut Signals, pid: i32, on_signal: OnSignal, mut witness: Option<GroupWitness>) -> Option<i32> {
    let mut interrupt = None;
    for signal in signals.forever() {
        if !REQUESTS.contains(&signal) {
            interrupt = Some(signal);
        }
        // What a terminal or `kill -- -GROUP` sends has reached the command already, and a second Ctrl-C means more than one.
        let was_for_group = witness.as_mut().is_some_and(|witness| witness.has_seen(signal));
        match on_signal {
            OnSignal::Stop => system::kill_family(pid),
            OnSignal::Forward if was_for_group && system::is_in_our_group(pid) => {}
            OnSignal::Forward => system::send(pid, signal),
        }
    }
    interrupt
}

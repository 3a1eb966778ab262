//! What all the processes of a build know of a server, so that a fault costs one wait and one warning.

use crate::connection::Capabilities;
use serde::{Deserialize, Serialize};

/// Seconds. Each further backoff is twice as long.
const FIRST_BACKOFF: f64 = 30.0;
const LONGEST_BACKOFF: f64 = 960.0;

/// Launchers that no command of ours started take a pause of this many seconds for the end of a build.
const QUIET: f64 = 600.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Reads,
    Writes,
    Workers,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Backoff {
    until: f64,
    seconds: f64,
}

/// Times are seconds since 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Health {
    used: f64,
    backoffs: [Backoff; 3],
    /// Once look-ups have failed, no compile waits for the server again before a probe has found it well.
    pub is_down: bool,
    /// The first fault's message and help, until a process with a terminal tells it.
    untold: Option<(String, String)>,
    has_warned: bool,
    /// Wall time lost to slow answers since the last quick one, and up to when that is counted.
    lost: f64,
    lost_until: f64,
    /// When a worker was last seen at work for us.
    pub worked: f64,
    pub worker_failures: u32,
    pub has_posted: bool,
    pub has_uploaded: bool,
    pub capabilities: Option<Capabilities>,
    /// Whether the storage's marker has been read, so that a refusal to read anything else means that it is not there.
    pub has_read_marker: bool,
    pub has_written_marker: bool,
    /// Whether a search for credentials has found none. The metadata service, which is slow to fail, is then left out.
    pub lacks_credentials: bool,
}

impl Health {
    /// Forgets an earlier build. A clock that was set back ends it too.
    pub fn touch(&mut self, now: f64) {
        if (now - self.used).abs() > QUIET {
            *self = Self::default();
        }
        // Coarse, so that most looks write nothing.
        self.used = now - now % 10.0;
    }

    pub fn is_usable(&self, service: Service, now: f64) -> bool {
        !self.is_down && now >= self.backoffs[service as usize].until
    }

    /// Says to one caller after each backoff that it is time for a probe.
    pub fn take_probe(&mut self, now: f64) -> bool {
        let is_due = self.is_down && now >= self.backoffs[Service::Reads as usize].until;
        if is_due {
            self.back_off(Service::Reads, now);
        }
        is_due
    }

    pub fn recover(&mut self) {
        (self.is_down, self.lost, self.backoffs[Service::Reads as usize].until) = (false, 0.0, 0.0);
    }

    /// Faults during a backoff are those of requests that were already under way.
    pub fn back_off(&mut self, service: Service, now: f64) {
        self.is_down |= service == Service::Reads;
        let backoff = &mut self.backoffs[service as usize];
        if now >= backoff.until {
            backoff.seconds = (backoff.seconds * 2.0).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
            backoff.until = now + backoff.seconds;
        }
    }

    pub fn warn(&mut self, message: String, help: String) {
        if !std::mem::replace(&mut self.has_warned, true) {
            self.untold = Some((message, help));
        }
    }

    pub fn take_warning(&mut self) -> Option<(String, String)> {
        self.untold.take()
    }

    /// Notes an answer that came `now` and was `due` at another time. Waits side by side count once.
    /// Says whether more than `most` seconds are lost.
    pub fn is_too_slow(&mut self, due: f64, now: f64, most: f64) -> bool {
        if now <= due {
            self.lost = 0.0;
        } else {
            self.lost += (now - due.max(self.lost_until)).max(0.0);
            self.lost_until = now;
        }
        self.lost > most
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_two_hours_a_dead_server_is_waited_for_once_and_named_once() {
        let (mut health, mut tries, mut probes, mut warnings) = (Health::default(), 0, 0, 0);
        for now in (1000..8200).map(f64::from) {
            health.touch(now);
            if health.is_usable(Service::Reads, now) {
                tries += 1;
                for _side_by_side in 0..5 {
                    health.back_off(Service::Reads, now);
                    health.warn(String::new(), String::new());
                }
            }
            probes += (0..5).filter(|_side_by_side| health.take_probe(now)).count();
            warnings += health.take_warning().iter().count();
        }
        assert_eq!((tries, probes, warnings), (1, 11, 1));
        assert!(!health.is_usable(Service::Workers, 8200.0));
        health.recover();
        assert!(health.is_usable(Service::Reads, 8200.0) && health.is_usable(Service::Workers, 8200.0));
        health.touch(9000.0);
        assert!(!health.has_warned && health.is_usable(Service::Reads, 8200.0));
    }

    #[test]
    fn one_hiccup_of_many_requests_is_not_slowness_but_a_run_of_them_is() {
        let mut health = Health::default();
        assert!((0..100).all(|_| !health.is_too_slow(10.0, 12.0, 3.0)));
        assert!(!health.is_too_slow(13.0, 12.5, 3.0) && !health.is_too_slow(14.0, 16.0, 3.0));
        assert!(health.is_too_slow(16.5, 18.0, 3.0));
    }
}

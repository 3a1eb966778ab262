//! Other processes of this machine, as `/proc` shows them.

use serde::{Deserialize, Serialize};

/// With its start time, as an id alone is used again, and means another process in another container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub id: u32,
    started: u64,
}

struct Stat {
    process: Process,
    state: char,
    parent: u32,
}

fn stat(id: u32) -> Option<Stat> {
    let bytes = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
    Some(Stat {
        process: Process { id, started: fields.get(19)?.parse().ok()? },
        state: fields[0].chars().next()?,
        parent: fields[1].parse().ok()?,
    })
}

/// A process, and those above it.
fn lineage(id: u32) -> impl Iterator<Item = Process> {
    std::iter::successors(stat(id), |child| stat(child.parent)).map(|stat| stat.process)
}

/// Each waiting process with the holder of its lock. In `/proc/locks`, waiters follow the holder, marked by an arrow.
fn waits(listing: &str) -> Vec<(u32, u32)> {
    let (mut holder, mut waits) = (None, Vec::new());
    for line in listing.lines() {
        let id = line.split_whitespace().filter(|word| *word != "->").nth(4).and_then(|id| id.parse().ok());
        if line.contains("->") {
            waits.extend(id.zip(holder));
        } else {
            holder = id;
        }
    }
    waits
}

impl Process {
    pub fn this() -> Self {
        let id = std::process::id();
        stat(id).map_or(Self { id, started: 0 }, |stat| stat.process)
    }

    /// The processes above this one, nearest first.
    pub fn ancestors() -> impl Iterator<Item = Self> {
        lineage(std::process::id()).skip(1)
    }

    /// Whether it waits for a file lock that a process above this one holds, itself or by way of others.
    pub fn waits_for_us(self) -> bool {
        let waits = waits(&std::fs::read_to_string("/proc/locks").unwrap_or_default());
        let (mut reached, mut next) = (vec![self.id], 0);
        while let Some(&id) = reached.get(next) {
            for (waiter, holder) in &waits {
                if !reached.contains(holder) && lineage(*waiter).any(|process| process.id == id) {
                    reached.push(*holder);
                }
            }
            next += 1;
        }
        Self::ancestors().any(|process| reached[1..].contains(&process.id))
    }

    fn state(self) -> Option<char> {
        stat(self.id).filter(|stat| stat.process == self).map(|stat| stat.state)
    }

    pub fn is_alive(self) -> bool {
        self.state().is_some_and(|state| state != 'Z')
    }

    pub fn is_suspended(self) -> bool {
        matches!(self.state(), Some('T' | 't'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_the_list_of_locks() {
        let sample = "1: FLOCK  ADVISORY  WRITE 7 00:1c:9 0 EOF\n1: -> FLOCK  ADVISORY  WRITE 8 00:1c:9 0 EOF\n";
        cubinet_fuzz::text(&[sample], |text| waits(text) == [(8, 7)]);
    }
}

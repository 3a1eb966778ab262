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

impl Process {
    pub fn this() -> Self {
        let id = std::process::id();
        stat(id).map_or(Self { id, started: 0 }, |stat| stat.process)
    }

    /// The processes above this one, nearest first.
    pub fn ancestors() -> impl Iterator<Item = Self> {
        std::iter::successors(stat(std::process::id()), |child| stat(child.parent)).skip(1).map(|stat| stat.process)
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

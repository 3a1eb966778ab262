//! Obeys the jobserver of a parent `make`, `ninja` or `cargo`.

use cubinet_base::lock;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// The tokens that this process has taken, where an interrupt can reach them.
static BORROWED: Mutex<Vec<jobserver::Acquired>> = Mutex::new(Vec::new());

pub struct Slots {
    server: Option<jobserver::Client>,
    /// Every process is given one slot by being started.
    own_is_taken: Mutex<bool>,
    freed: Condvar,
}

pub enum Slot<'a> {
    Unlimited,
    Own(&'a Slots),
    Borrowed(&'a Slots),
}

/// Gives every token back, before this process ends without unwinding. None is taken while the guard is kept.
pub fn give_all_back() -> MutexGuard<'static, Vec<jobserver::Acquired>> {
    let mut borrowed = lock(&BORROWED);
    borrowed.clear();
    borrowed
}

impl Slots {
    pub fn inherited() -> Self {
        // SAFETY: no file is open yet that could be taken for the jobserver's pipe, and the crate checks for a pipe.
        let server = unsafe { jobserver::Client::from_env_ext(true) }.client.ok();
        Self { server, own_is_taken: Mutex::new(false), freed: Condvar::new() }
    }

    pub fn take(&self) -> Slot<'_> {
        loop {
            if let Some(slot) = self.take_soon() {
                return slot;
            }
        }
    }

    /// Gives `None` after a short wait if no slot is free.
    pub fn take_soon(&self) -> Option<Slot<'_>> {
        let Some(server) = &self.server else { return Some(Slot::Unlimited) };
        let mut own_is_taken = lock(&self.own_is_taken);
        if !std::mem::replace(&mut *own_is_taken, true) {
            return Some(Slot::Own(self));
        }
        let mut borrowed = lock(&BORROWED);
        // A blocking read could not be called off when our own slot comes free.
        if let Ok(Some(token)) = server.try_acquire() {
            borrowed.push(token);
            return Some(Slot::Borrowed(self));
        }
        drop(borrowed);
        drop(self.freed.wait_timeout(own_is_taken, Duration::from_millis(25)));
        None
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        match self {
            Slot::Unlimited => {}
            Slot::Own(slots) => {
                *lock(&slots.own_is_taken) = false;
                slots.freed.notify_one();
            }
            Slot::Borrowed(slots) => {
                drop(lock(&BORROWED).pop());
                slots.freed.notify_one();
            }
        }
    }
}

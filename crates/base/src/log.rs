//! Errors that are ignored on purpose still reach the debug log.

use std::fmt::Display;

pub trait OrLog<T> {
    /// For an error that costs only speed or tidiness. `attempt` completes "could not …".
    fn or_log(self, attempt: &str) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    fn or_log(self, attempt: &str) -> Option<T> {
        self.inspect_err(|error| tracing::debug!("ignored: could not {attempt}: {error}")).ok()
    }
}

//! The registries: what each offers, and where its files go in a tree.

pub mod conda;
pub mod debian;
pub mod newest;
pub mod pypi;
pub mod wheels;

use crate::downloader::Downloader;
use crate::lock::Platform;
use cubinet_base::Diagnostic;

/// How a registry is reached, and the platform whose files are sought.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    downloader: &'a Downloader,
    platform: Platform,
}

/// A registry's answer that it lacks something.
fn lacks(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::usage(format!("there is no {what}"))
}

//! A shared cache in a bucket, a folder, an HTTP server or GitHub Actions, and a cache and workers on any server of the
//! Bazel Remote Execution API.
//!
//! Callers are plain threads. The async runtime only drives the connections, and starts with the first request, so
//! a local hit never pays for it.

mod action_cache;
mod address;
mod blobs;
mod cache;
mod check;
mod client;
mod config;
mod connection;
mod execution;
mod fault;
mod health;
mod location;
mod results;
mod server_state;
mod storage;
mod tree;
mod uploader;

pub use address::Address;
pub use client::Client;
pub use config::{Config, Token};
pub use location::Location;
pub use server_state::Hooks;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;

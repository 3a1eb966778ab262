//! nvcc, taken apart into the commands that it would run.

pub mod args;
mod bitcode;
mod build;
mod checkpoint;
mod cicc_halves;
pub mod device_link;
pub mod editor;
mod fatbin;
mod file_names;
pub mod host_source;
mod line_tables;
mod listing;
mod module_id;
pub mod options;
mod plan;
pub mod quote;
pub mod run;
mod runner;
mod stage;
mod stage_keys;
pub mod toolkit;

//! The program as users run it, with real toolkits, compilers and packages. They are installed on first use.

mod architectures;
mod channel;
mod cmake_projects;
mod differential;
mod doctor;
mod downloads;
mod editor;
mod examples;
mod faults;
mod generators;
mod incremental;
mod install;
mod launcher;
mod libraries;
mod lock_file;
mod mistakes;
mod packages;
mod python;
mod repository;
mod sandbox;
mod scheduling;
mod shortcuts;
mod test_command;
mod toolkits;

//! The command line.

use crate::commands::{cache, clean, exec, import, index, inspect, install, new, package, test, toolkit, watch};
use crate::flags::{BuildFlags, Choices};
use clap::{Parser, Subcommand};
use std::path::PathBuf;

/// Builds CUDA C++, fast.
#[derive(Parser)]
#[command(name = "cubinet", version, arg_required_else_help = true)]
#[command(after_help = "As a compiler launcher:\n  cubinet nvcc -c a.cu\n  cubinet /usr/bin/g++ -c a.cpp")]
pub struct Arguments {
    /// Go to this folder first
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub folder: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a small working project
    New(new::New),
    /// Build cubinet.toml, or else the folder's CMake, Make, Meson or Python project
    Build {
        /// Default: all but the tests and benchmarks
        targets: Vec<String>,
        #[command(flatten)]
        flags: BuildFlags,
        /// Renew this editable install, and build nothing else
        #[arg(long, hide = true, value_name = "ID")]
        only_editable: Option<String>,
        /// For the project's own build tool
        #[arg(last = true)]
        tool_args: Vec<String>,
    },
    /// Run any command with the toolkit, the cache and the scheduler in place
    Exec(exec::Exec),
    /// Write a cubinet.toml from a CMake project
    Import(import::Import),
    /// Build a program and run it
    Run {
        /// Needed if there are several programs
        target: Option<String>,
        /// Run it under compute-sanitizer, ncu, nsys, cuda-gdb or any command, with options if wanted
        #[arg(long, value_name = "TOOL")]
        under: Option<String>,
        #[command(flatten)]
        flags: BuildFlags,
        /// For the program
        #[arg(last = true)]
        args: Vec<std::ffi::OsString>,
    },
    /// Build the tests and run them
    Test(test::Test),
    /// Build the benchmarks and run them, one at a time on each GPU
    Bench(test::Test),
    /// Build, run or test again on each save
    Watch(watch::Watch),
    /// Check the sources with clang-tidy
    Lint {
        #[command(flatten)]
        flags: BuildFlags,
        /// For clang-tidy
        #[arg(last = true)]
        args: Vec<String>,
    },
    /// Build, and copy the results under a prefix; DESTDIR is put before it
    Install(install::Install),
    /// Build, and write wheels, an sdist, conda packages, debs and tarballs to dist/
    Package(package::Package),
    /// Write a static index of a folder of wheels for each CUDA and torch, and a conda channel
    Index(index::Index),
    /// Remove what builds have made; the cache stays
    Clean(clean::Clean),
    /// Say why each step of the last build ran; for a target, also where its settings come from
    Explain {
        target: Option<String>,
        #[command(flatten)]
        choices: Choices,
    },
    /// Show the GPU code in an object, archive, library, program or wheel
    Inspect(inspect::Inspect),
    /// Write cubinet.lock, with all that another machine may need
    Lock {
        /// Take the newest versions, and drop what is no longer used
        #[arg(long, conflicts_with_all = ["locked", "offline"])]
        update: bool,
        #[command(flatten)]
        choices: Choices,
    },
    /// Check driver, GPUs, toolkit, compiler, glibc and torch against each other
    Doctor {
        #[command(flatten)]
        choices: Choices,
    },
    /// Manage CUDA toolkits
    #[command(subcommand)]
    Toolkit(toolkit::Toolkit),
    /// Install packages from conda-forge in one folder, and print it
    Tool {
        /// Names, each with a version if wanted, such as cmake or ninja=1.12
        #[arg(required = true)]
        packages: Vec<String>,
    },
    /// Look after the compile cache
    #[command(subcommand)]
    Cache(cache::Cache),
    /// Print the JSON schema of cubinet.toml
    Schema {
        /// Print the key reference instead
        #[arg(long)]
        markdown: bool,
    },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_definition_is_sound() {
        super::Arguments::command().debug_assert();
    }
}

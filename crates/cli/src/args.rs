//! The command line.

use crate::commands::{clean, exec, import, inspect, package};
use crate::settings::{parse_jobs, parse_size};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use cubinet_base::TargetPlatform;
use cubinet_manifest::{Component, Profile};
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
    New(New),
    /// Build cubinet.toml, or else the folder's CMake, Make, Meson or Python project
    Build {
        /// Default: all but the tests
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
    /// Run any build command with the toolkit, the cache and the scheduler in place
    Exec(exec::Exec),
    /// Write a cubinet.toml from a CMake project
    Import(import::Import),
    /// Build a program and run it
    Run {
        /// Needed if there are several programs
        target: Option<String>,
        #[command(flatten)]
        flags: BuildFlags,
        /// For the program
        #[arg(last = true)]
        args: Vec<std::ffi::OsString>,
    },
    /// Build the tests and run them
    Test(Test),
    /// Check the sources with clang-tidy
    Lint {
        #[command(flatten)]
        flags: BuildFlags,
        /// For clang-tidy
        #[arg(last = true)]
        args: Vec<String>,
    },
    /// Build, and copy the results under a prefix; DESTDIR is put before it
    Install(Install),
    /// Build, and write wheels, an sdist, debs and tarballs to dist/
    Package(package::Package),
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
    Toolkit(Toolkit),
    /// Install packages from conda-forge in one folder, and print it
    Tool {
        /// Names, each with a version if wanted, such as cmake or ninja=1.12
        #[arg(required = true)]
        packages: Vec<String>,
    },
    /// Look after the compile cache
    #[command(subcommand)]
    Cache(Cache),
    /// Print the JSON schema of cubinet.toml
    Schema {
        /// Print the key reference instead
        #[arg(long)]
        markdown: bool,
    },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct New {
    /// The new folder, whose last part names the project
    pub name: PathBuf,
    /// A library with a test
    #[arg(long, group = "kind")]
    pub lib: bool,
    /// A Python extension with pybind11
    #[arg(long, group = "kind")]
    pub python: bool,
    /// A torch extension
    #[arg(long, group = "kind")]
    pub torch: bool,
}

#[derive(Args)]
pub struct Test {
    /// Run only the cases with this in their name; * stands for any text
    pub filter: Option<String>,
    /// Write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Seconds for each case, in place of the manifest's
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    pub timeout: Option<u64>,
    /// Succeed even if every test is skipped, or there is none
    #[arg(long)]
    pub allow_none: bool,
    #[command(flatten)]
    pub flags: BuildFlags,
    /// For each test
    #[arg(last = true)]
    pub args: Vec<String>,
}

#[derive(Args)]
pub struct Install {
    #[arg(long, value_name = "DIR")]
    pub prefix: PathBuf,
    /// runtime (programs and shared libraries) or dev (headers, archives, CMake and pkg-config files). Default: both
    #[arg(long, value_delimiter = ',')]
    pub component: Vec<String>,
    #[command(flatten)]
    pub flags: BuildFlags,
}

pub const COMPONENTS: [(&str, Component); 2] = [("runtime", Component::Runtime), ("dev", Component::Dev)];

/// What decides a build's output.
#[derive(Args, Clone)]
#[command(next_help_heading = "What to build")]
pub struct Choices {
    #[arg(long, default_value = "release", value_parser = profile())]
    pub profile: Profile,
    /// Build for another machine. With `lock`, also lock for it; it may then be repeated
    #[arg(long, value_parser = platform())]
    pub platform: Vec<TargetPlatform>,
    /// GPU architectures in place of the manifest's, such as 80,90+ptx or native
    #[arg(long, value_name = "LIST")]
    pub arch: Vec<String>,
    /// The toolkit: a version, a range, system or none
    #[arg(long, value_name = "VERSION")]
    pub cuda: Option<String>,
    /// Set an option of the project
    #[arg(short = 'D', value_name = "OPTION=VALUE")]
    pub options: Vec<String>,
    /// Fail if cubinet.lock would have to change
    #[arg(long)]
    pub locked: bool,
    /// Download nothing
    #[arg(long)]
    pub offline: bool,
}

#[derive(Args, Clone)]
pub struct BuildFlags {
    #[command(flatten)]
    pub choices: Choices,
    /// How many compiler stages may run at once. Default: one for each core
    #[arg(short, long, value_name = "N", value_parser = parse_jobs, help_heading = HOW)]
    pub jobs: Option<usize>,
    /// The memory that all compiles together may use, such as 8G
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = HOW)]
    pub memory: Option<u64>,
    /// After an error, go on with all that does not depend on it
    #[arg(short, long, help_heading = HOW)]
    pub keep_going: bool,
    /// Say what would run, and run nothing
    #[arg(short = 'n', long, help_heading = HOW)]
    pub dry_run: bool,
    /// Write build/timings.html, and build/trace.json for Perfetto
    #[arg(long, help_heading = HOW)]
    pub timings: bool,
    /// Show each command
    #[arg(short, long, help_heading = HOW)]
    pub verbose: bool,
}

const HOW: &str = "How to build";

#[derive(Subcommand)]
pub enum Toolkit {
    /// Install a toolkit
    Install {
        /// A version or a range. Default: 12.9
        version: Option<String>,
        /// Libraries to add, such as cublas,cufft; builds add those that they use
        #[arg(long, value_delimiter = ',', value_name = "LIST")]
        with: Vec<String>,
        /// Default: the first that has it
        #[arg(long, value_parser = cubinet_fetch::Source::NAMES)]
        from: Option<String>,
    },
    /// List the installed toolkits, and the system's
    List,
    /// Print a toolkit's folder, fit for CUDA_HOME
    Path {
        /// A version, a range or system. Default: the one that a build would take
        version: Option<String>,
    },
    /// Remove an installed toolkit
    Remove { version: String },
}

#[derive(Subcommand)]
pub enum Cache {
    /// Show hits, stages, fallbacks and size
    Stats {
        /// Then set the counters to zero
        #[arg(long)]
        reset: bool,
    },
    /// Remove the entries unused for longest, until the rest fit
    Gc {
        /// Default: the cache's size limit
        #[arg(long, value_parser = parse_size)]
        size: Option<u64>,
    },
    /// Read every entry, and remove the damaged ones
    Verify,
    /// Remove every entry
    Clean,
    /// Wait until the remote cache has every result made here; for the end of a CI job
    Upload {
        #[arg(long, hide = true)]
        background: bool,
    },
}

pub fn profile() -> impl TypedValueParser<Value = Profile> {
    PossibleValuesParser::new(Profile::NAMES).map(|name| Profile::named(&name).unwrap_or_default())
}

fn platform() -> impl TypedValueParser<Value = TargetPlatform> {
    PossibleValuesParser::new(TargetPlatform::NAMES).map(|name| TargetPlatform::named(&name).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_definition_is_sound() {
        super::Arguments::command().debug_assert();
    }
}

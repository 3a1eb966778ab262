//! What a command line asks for, whichever compiler it is meant for.

use crate::depfile::Depfile;
use crate::{Compile, Fallback};
use cubinet_engine::environment;
use std::path::{Path, PathBuf};

/// Options files that name further ones are followed this deep.
const MOST_OPTION_FILES: usize = 64;

/// A compile of one source to one output.
#[derive(Debug, Default)]
pub struct Request {
    pub source: String,
    pub output: String,
    pub depfile: Option<Depfile>,
    /// The arguments, less those that name the output, the depfile and its target.
    pub args: Vec<String>,
    pub option_files: Vec<OptionFile>,
    /// Set if the arguments alone show that there will be no stages.
    pub unstaged: Option<Fallback>,
}

#[derive(Debug)]
pub struct OptionFile {
    pub path: PathBuf,
    pub text: String,
    pub args: Vec<String>,
}

impl Request {
    /// Reads an options file, and returns its arguments.
    pub fn read_option_file(&mut self, path: PathBuf) -> Result<Vec<String>, Fallback> {
        // A pipe could not be read a second time, by the compiler.
        if !path.is_file() || self.option_files.len() >= MOST_OPTION_FILES {
            return Err(Fallback::UnsupportedOption);
        }
        let text = std::fs::read_to_string(&path).map_err(|_| Fallback::UnsupportedOption)?;
        let args = shlex::split(&text.replace('\r', " ")).ok_or(Fallback::UnsupportedOption)?;
        self.option_files.push(OptionFile { path, text, args: args.clone() });
        Ok(args)
    }

    /// The arguments and those of the options files.
    pub fn all_args(&self) -> impl Iterator<Item = &String> {
        self.args.iter().chain(self.option_files.iter().flat_map(|file| &file.args))
    }

    pub fn is_device_link(&self) -> bool {
        self.unstaged == Some(Fallback::DeviceLink)
    }

    /// The output, then the depfile.
    pub fn outputs(&self, compile: &Compile) -> Vec<PathBuf> {
        let depfile = self.depfile.iter().map(|depfile| &depfile.path);
        [&self.output].into_iter().chain(depfile).map(|path| compile.cwd.join(path)).collect()
    }

    /// A stage has neither this process's descriptors, nor a name for a file to which gcc may add its dependencies.
    pub fn check_inputs(&self) -> Result<(), Fallback> {
        let is_descriptor =
            |arg: &str| ["/dev/stdin", "/dev/fd/", "/proc/self/fd/"].iter().any(|name| arg.contains(name));
        if self.all_args().any(|arg| is_descriptor(arg)) {
            return Err(Fallback::UnsupportedSource);
        }
        if ["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"].iter().any(|name| environment::value(name).is_some()) {
            return Err(Fallback::UnsupportedOption);
        }
        Ok(())
    }

    /// A rename would replace a device or a link, where the compiler writes through it.
    pub fn check_outputs(&self, compile: &Compile) -> Result<(), Fallback> {
        let is_plain = |path: &PathBuf| match path.symlink_metadata() {
            Ok(metadata) => metadata.is_file(),
            Err(_) => !path.ends_with("-") && path.parent().is_some_and(Path::is_dir),
        };
        let source = compile.cwd.join(&self.source);
        let is_source = |path: &PathBuf| path.canonicalize().is_ok_and(|path| source.canonicalize().ok() == Some(path));
        let are_plain = self.outputs(compile).iter().all(|path| is_plain(path) && !is_source(path));
        if are_plain { Ok(()) } else { Err(Fallback::UnsupportedOutput) }
    }
}

pub fn extension(path: &str) -> &str {
    Path::new(path).extension().and_then(|extension| extension.to_str()).unwrap_or("")
}

/// The output's name when none is given: the source's, in the working folder.
pub fn default_output(source: &str, extension: &str) -> String {
    with_extension(&cubinet_base::paths::name(source), extension)
}

pub fn with_extension(path: &str, extension: &str) -> String {
    cubinet_base::paths::text(Path::new(path).with_extension(extension))
}

pub const HOST_EXTENSIONS: [&str; 7] = ["c", "cc", "cpp", "cxx", "c++", "C", "CPP"];

/// Whether the argument names a file of CUDA, C or C++.
pub fn is_source(arg: &str) -> bool {
    !arg.starts_with('-') && (extension(arg) == "cu" || HOST_EXTENSIONS.contains(&extension(arg)))
}

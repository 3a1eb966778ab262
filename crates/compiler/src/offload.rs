//! Which compiles may leave this machine.

use crate::Compile;
use crate::trial::is_trial;
use cubinet_base::paths;

/// Whether a build tool is finding out what the compiler can do. Such a compile is tiny, and its output is parsed.
pub fn is_probe(compile: &Compile) -> bool {
    is_trial(compile) || compile.args.iter().any(|arg| paths::name(arg).starts_with("conftest."))
}

/// Whether the output depends on the processor that makes it.
pub(crate) fn sees_machine(args: &[String]) -> bool {
    args.iter().any(|arg| arg.contains("=native"))
}

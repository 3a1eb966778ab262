//! Chooses the toolkit, the host compiler, the sysroot and the architectures for a platform.

pub mod archs;
pub mod cross;
pub mod driver;
pub mod env_compiler;
pub mod env_flags;
pub mod probe;
mod session;
pub mod tools;

pub use cross::Runner;
pub use driver::Driver;
pub use session::{Observer, Request, Session};
pub use tools::NO_CHOICE;

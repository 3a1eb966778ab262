//! Which of a project's own files go into a package. All formats follow one rule: what git tracks or the project names.

mod filter;
mod includes;
mod inputs;
mod missing_modules;
mod python;
mod selection;
mod shared;
mod walk;

pub use inputs::{manifest_inputs, refuse_excluded_inputs};
pub use missing_modules::refuse_missing_modules;
pub use python::PythonFiles;
pub use selection::{Selection, library_link, may_be_header};
pub use shared::SharedSources;

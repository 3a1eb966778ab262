//! What `editable.py` needs to tell in a few milliseconds that an editable install is up to date, and to renew one that is not.

use cubinet_base::{Digest, IoContext, Result, paths};
use cubinet_build::inputs::{BuildInputs, Seen};
use cubinet_project::{Layout, Made, Maker};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Call with the layout's lock, after a build that has succeeded.
pub fn write(layout: &Layout, inputs: &BuildInputs, home: &Path) -> Result<()> {
    let triple = |(path, seen): (&PathBuf, &Seen)| {
        let (rules, value) = match seen {
            Seen::File(stamp) => (String::new(), stamp.clone()),
            Seen::Absent => Default::default(),
            Seen::Listing { endings, left_out, names } => {
                let mut rules = endings.iter().cloned().chain(left_out.iter().map(|name| format!("!{name}")));
                (rules.join("/"), names.iter().join("/"))
            }
        };
        format!("{}\0{rules}\0{value}\0", path.display())
    };
    // With an empty list, each import builds.
    let text: String = if inputs.is_incomplete { String::new() } else { inputs.seen.iter().map(triple).collect() };
    let (list, link) = (layout.output.join("inputs"), layout.output.join("cubinet"));
    paths::write_if_changed(&list, text.as_bytes()).cannot("write", &list)?;
    paths::link(&lasting_program(home)?, &link).cannot("write", &link)?;
    let made = Made::open(&layout.output)?;
    [list, link].iter().for_each(|path| made.note(&paths::text(path), Maker::Tool));
    Ok(())
}

/// This program, or a copy of it if it lies in the environment that an installer has made for one build.
fn lasting_program(home: &Path) -> Result<PathBuf> {
    let own = std::env::current_exe().cannot("find", "cubinet".as_ref())?;
    if !own.iter().any(|name| cubinet_base::starts_with_any(&paths::text(name), &["pip-build-env-", "builds-v"])) {
        return Ok(own);
    }
    let copy = home.join("programs").join(Digest::of_file(&own).cannot("read", &own)?.short()).join("cubinet");
    if !copy.is_file() {
        paths::create_parent(&copy).and_then(|()| paths::copy_atomically(&own, &copy)).cannot("write", &copy)?;
    }
    Ok(copy)
}

//! Sources from git, each fetched once.

use crate::Home;
use cubinet_base::{Diagnostic, Hasher, IoContext, Result, paths};
use std::path::{Path, PathBuf};
use std::process::Command;

impl Home {
    /// The files of `url` at `revision`, a tag or a commit. A tag that moves later is not followed.
    pub fn checkout(&self, url: &str, revision: &str) -> Result<PathBuf> {
        let name = Hasher::new("git").field(url).field(revision).finish().short();
        let what = format!("{} {revision}", paths::name(url));
        self.provide("git", &name, &what, |folder, _| {
            let git = |args: &[&str]| {
                // Inherited, these would point git at the user's repository.
                let output = Command::new("git")
                    .env_remove("GIT_DIR")
                    .env_remove("GIT_WORK_TREE")
                    .env_remove("GIT_INDEX_FILE")
                    .arg("-C")
                    .arg(folder)
                    .args(args)
                    .output();
                match output.cannot("run", Path::new("git"))? {
                    output if output.status.success() => Ok(()),
                    output => Err(Diagnostic::failure(format!(
                        "cannot fetch {what}: {}",
                        String::from_utf8_lossy(&output.stderr).trim()
                    ))
                    .help("check the address, and the tag or the full commit id")),
                }
            };
            std::fs::create_dir(folder).cannot("create", folder)?;
            git(&["init", "--quiet"])?;
            // A tag is kept, as the project may take its version from it.
            let wanted =
                if revision.starts_with("refs/") { format!("{revision}:{revision}") } else { revision.to_owned() };
            git(&["fetch", "--quiet", "--depth=1", "--", url, &wanted])?;
            git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])?;
            git(&["submodule", "update", "--quiet", "--init", "--recursive", "--depth=1"])
        })
    }
}

//! Only what was observed is believed. Each test changes something that a shortcut could overlook.

mod checkouts;
mod comments;
mod folders;
mod generators;
mod links;
mod options;
mod processes;
mod tokens;
mod variables;

use crate::sandbox::{Ran, Sandbox, program};

const C_PROGRAM: &str = "[bin.demo]\nsources = 'main.c'";

impl Sandbox {
    fn shell(&self, line: &str) -> Ran {
        Ran::of(self.command("sh").args(["-ec", line]).env("CUBINET", program()))
    }

    /// Builds, and gives the program's exit code.
    #[track_caller]
    fn result(&self) -> i32 {
        self.ok("build");
        self.run(self.path("build/release/bin/demo"), &[]).code
    }

    /// Runs `line` plainly and then through the launcher, each time in an empty `out/`, and compares all that comes of it.
    #[track_caller]
    fn same_as_plain(&self, line: &str) {
        let outcome = |launcher: &str| {
            let ran = self.shell(&format!("rm -rf out; mkdir out; {launcher} {line}"));
            let files = walkdir::WalkDir::new(self.path("out")).sort_by_file_name().min_depth(1).into_iter().flatten();
            let digests =
                files.map(|file| (file.file_name().to_owned(), cubinet_base::Digest::of_file(file.path()).unwrap()));
            (ran.code, ran.stderr, digests.collect::<Vec<_>>())
        };
        assert_eq!(outcome("\"$CUBINET\""), outcome(""), "{line}");
    }
}

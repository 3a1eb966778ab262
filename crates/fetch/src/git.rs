//! Sources from git, each commit fetched once.

use crate::downloader::Downloader;
use crate::errors::without_credentials;
use crate::folders;
use crate::pins::{LockMode, Pins};
use cubinet_base::{Diagnostic, Hasher, IoContext, Result, paths, try_run};
use std::path::{Path, PathBuf};
use std::process::Command;

fn git(folder: &Path, what: &str, args: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    // Inherited, these would point git at the user's repository.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    try_run(command.arg("-C").arg(folder).args(args))?.map_err(|said| cannot_fetch(what, &said))
}

fn cannot_fetch(what: &str, cause: &str) -> Diagnostic {
    Diagnostic::failure(without_credentials(&format!("cannot fetch {what}: {cause}")))
        .help("check the address, and the tag or the full commit id")
}

pub fn checkout(downloader: &Downloader, pins: &Pins, url: &str, revision: &str) -> Result<PathBuf> {
    if url.starts_with("./") || url.starts_with("../") {
        return Err(Diagnostic::usage(format!("the address {url} is relative, and a lock file could not name it"))
            .help("give its full path or address, or name a checkout with `path`"));
    }
    let (public, tag) = (without_credentials(url), revision.strip_prefix("refs/tags/"));
    let what = format!("{} {}", paths::name(&public), tag.unwrap_or(revision));
    let commit = match tag {
        Some(tag) => commit_of(downloader, pins, url, (public.clone(), tag.to_owned()), &what)?,
        None => revision.to_owned(),
    };
    let name = Hasher::new("git").list([&public, revision, &commit]).finish().short();
    folders::provide(&downloader.home, "git", &name, |folder, _| {
        downloader.require_network(&what)?;
        let run = |args: &[&str]| git(folder, &what, args).map(drop);
        downloader.progress.started(&what);
        let fetched = run(&["init", "--quiet"]).and_then(|()| {
            match run(&["fetch", "--quiet", "--depth=1", "--no-write-fetch-head", "--", url, &commit]) {
                // A repository on a plain web server can only be fetched whole.
                Err(error) if error.message.contains("dumb http") => {
                    run(&["fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*"])
                }
                other => other,
            }
        });
        downloader.progress.ended();
        fetched.and_then(|()| run(&["checkout", "--quiet", "--detach", &commit]))?;
        // The tag is kept, as the project may take its version from it.
        if tag.is_some() {
            run(&["update-ref", revision, &commit])?;
        }
        run(&["submodule", "update", "--quiet", "--init", "--recursive", "--depth=1"])
    })
}

/// `source` is the address without credentials, and the tag.
fn commit_of(downloader: &Downloader, pins: &Pins, url: &str, source: (String, String), what: &str) -> Result<String> {
    if let Some(locked) = pins.now().commits.get(&source) {
        return Ok(locked.clone());
    }
    pins.allow_adding(what)?;
    let memo =
        downloader.home.join("resolved").join(Hasher::new("tag").list([&source.0, &source.1]).finish().to_string());
    let commit = match std::fs::read_to_string(&memo) {
        Ok(commit) if pins.mode != LockMode::Update => commit,
        _ => {
            downloader.require_network(what)?;
            // An annotated tag is listed twice, the second time with its commit.
            let names = ["", "^{}"].map(|ending| format!("refs/tags/{}{ending}", source.1));
            let listed = git(".".as_ref(), what, &["ls-remote", "--", url, &names[0], &names[1]])?;
            let commit = listed.lines().next_back().and_then(|line| line.split('\t').next());
            let commit = commit.ok_or_else(|| cannot_fetch(what, "there is no such tag"))?;
            paths::write_if_changed(&memo, commit.as_bytes()).cannot("write", &memo)?;
            commit.to_owned()
        }
    };
    pins.now().commits.insert(source, commit.clone());
    Ok(commit)
}

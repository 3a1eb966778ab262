//! Installs packages as their users would: wheels with uv, conda's with micromamba, and debs and tarballs by unpacking.

use super::site::Site;
use crate::Packed;
use cubinet_base::{IoContext, Result, Version, paths, strings};
use cubinet_engine::Command;
use cubinet_formats::index::{conda_channel, percent_encoded};
use cubinet_project::packages::frameworks::{TORCH, bounds_of};
use std::path::{Path, PathBuf};

/// An installer keeps the user's own variables, which tell it of proxies and certificates.
fn run(site: &Site, program: &Path, args: Vec<String>, env: &[(&str, String)]) -> Result<()> {
    let env = env.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
    let command = Command { program: program.to_owned(), args, cwd: site.scratch.clone(), env };
    site.run(&command, "cannot be installed").map(drop)
}

/// `torch` is the release to install beside it, if the wheel allows several. `more` are further requirements.
pub fn wheel(site: &mut Site, wheel: &Packed, torch: Option<&Version>, more: &[String]) -> Result<()> {
    let (variant, home) = (site.variant, site.variant.context.session.home);
    let (uv, prefix) = (home.packages().tool("uv", "uv")?, paths::text(&site.prefix));
    let python =
        variant.workspace.python.as_ref().map(|python| &python.program).or(variant.workspace.tool_python.as_ref());
    let python = python.map_or("python3".to_owned(), paths::text);
    run(site, &uv, strings(["venv", "--quiet", "--no-project", "--python", &python, &prefix]), &[])?;
    let mut args = strings(["pip", "install", "--quiet", "--python", &prefix, &paths::text(&wheel.path)]);
    args.extend(torch.map(|release| format!("{TORCH}{}", bounds_of(release))).into_iter().chain(more.to_vec()));
    // Addresses may hold passwords, so they stay off the command line.
    let mut env = Vec::new();
    match home.mirrors()? {
        None => args.push("--offline".to_owned()),
        Some(mirrors) => {
            if ["UV_DEFAULT_INDEX", "UV_INDEX_URL"].into_iter().all(|name| cubinet_base::variable(name).is_none()) {
                env.extend(mirrors.pypi.map(|address| ("UV_DEFAULT_INDEX", address)));
            }
            // Such a build is only on PyTorch's index.
            let torch = variant.workspace.packages.iter().find(|package| package.name == TORCH);
            if let Some((_, label)) = torch.and_then(|torch| torch.version.as_ref()?.split_once('+')) {
                env.extend(mirrors.torch.map(|address| ("UV_INDEX", format!("{address}{label}"))));
            }
        }
    }
    run(site, &uv, args, &env)?;
    site.python = Some(site.prefix.join("bin/python"));
    Ok(())
}

pub fn conda(site: &mut Site, package: &Packed, more: &[String]) -> Result<()> {
    let (home, channel) = (site.variant.context.session.home, site.scratch.join("channel"));
    conda_channel(std::slice::from_ref(&package.path))?.write_in(&channel)?;
    let name = paths::name(&package.path);
    let own = format!("file://{}", percent_encoded(&paths::text(&channel)));
    let mut args = strings(["create", "--yes", "--quiet", "--prefix", &paths::text(&site.prefix)]);
    let forge = home.mirrors()?.and_then(|mirrors| mirrors.conda);
    args.extend(if forge.is_none() { strings(["--offline"]) } else { Vec::new() });
    let forge = forge.as_deref().map_or("conda-forge", |address| address.trim_end_matches('/'));
    args.extend(strings(["--override-channels", "--strict-channel-priority", "--channel", &own, "--channel", forge]));
    args.extend(name.rsplitn(3, '-').last().map(str::to_owned).into_iter().chain(more.to_vec()));
    let root = home.folder.join("micromamba");
    let env = [("MAMBA_ROOT_PREFIX", paths::text(&root)), ("MAMBA_REGISTER_ENVS", "false".to_owned())];
    let created = run(site, &home.packages().tool("micromamba", "micromamba")?, args, &env);
    // micromamba keeps the package below the channel's address, which no later trial has.
    let cached = walkdir::WalkDir::new(root.join("pkgs/file")).max_depth(site.scratch.iter().count());
    if let Some(copy) = cached.into_iter().flatten().find(|entry| Some(entry.file_name()) == site.scratch.file_name()) {
        paths::remove(copy.path()).cannot("remove", copy.path())?;
    }
    created?;
    site.python = Some(site.prefix.join("bin/python")).filter(|python| python.is_file());
    Ok(())
}

/// Debs or tarballs, all in one folder. Returns the folder that their paths start from.
pub fn unpacked(site: &mut Site, packages: &[&Packed]) -> Result<PathBuf> {
    let root = site.prefix.clone();
    std::fs::create_dir(&root).cannot("create", &root)?;
    let is_deb = packages.iter().all(|package| package.format == "deb");
    for package in packages {
        let (file, folder) = (paths::text(&package.path), paths::text(&root));
        match is_deb {
            true => run(site, "dpkg-deb".as_ref(), strings(["--extract", &file, &folder]), &[])?,
            false => run(site, "tar".as_ref(), strings(["-xf", &file, "--strip-components=1", "-C", &folder]), &[])?,
        }
    }
    if is_deb {
        site.prefix = root.join("usr");
        site.libraries.insert(0, site.prefix.join("lib"));
    }
    let modules = site.prefix.join(if is_deb { "lib/python3/dist-packages" } else { "lib" });
    let python = site.variant.extensions_python();
    let mut binaries = packages.iter().flat_map(|package| &package.binaries);
    if let Some(python) = python.filter(|python| binaries.any(|binary| binary.place.ends_with(&python.suffix))) {
        (site.python, site.python_path) = (Some(python.program.clone()), Some(modules));
    }
    Ok(root)
}

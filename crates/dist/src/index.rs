//! Writes the indexes of a folder of packages.

use cubinet_base::{Diagnostic, IoContext, Result, paths, starts_with_any, unique};
use cubinet_formats::index::{conda_channel, percent_encoded, simple_indexes};
use std::path::{Path, PathBuf};

/// In the folder of indexes: the files that were written there, so that the next run removes those and no others.
const WRITTEN: &str = ".cubinet-index";

/// Returns the folder of each index. `base_url` is where the wheels are served, if not from `folder` beside the indexes.
pub fn write_indexes(folder: &Path, out: &Path, base_url: Option<&str>) -> Result<Vec<PathBuf>> {
    if let Some(address) = base_url
        && !address.contains("://")
        && !starts_with_any(address, &["/", "../"])
    {
        return Err(Diagnostic::usage(format!(
            "`--base-url {address}` names no scheme, so the links would lead nowhere"
        ))
        .help("start it with `https://`, or with `/` for a path on the index's own server"));
    }
    let no_packages = |state: &str| {
        Diagnostic::usage(format!("{} {state}", folder.display()))
            .help("run `cubinet package` first, or name the folder that has the packages")
    };
    if !folder.exists() {
        return Err(no_packages("does not exist"));
    }
    std::fs::read_dir(folder).cannot("read", folder)?;
    let ending_in = |ending: &str| -> Vec<PathBuf> {
        paths::entries(folder).into_iter().filter(|path| paths::name(path).ends_with(ending)).collect()
    };
    let (wheels, conda) = (ending_in(".whl"), ending_in(".conda"));
    let (list, is_empty) = (out.join(WRITTEN), wheels.is_empty() && conda.is_empty());
    if is_empty && !list.exists() {
        return Err(no_packages("has no wheel and no conda package"));
    }
    let from_page = || percent_encoded(&paths::text(paths::relative(&out.join("variant/project"), folder)));
    let base = base_url.map_or_else(from_page, str::to_owned);
    let mut files = simple_indexes(&wheels, &format!("{}/", base.trim_end_matches('/')))?;
    if !conda.is_empty() {
        conda_channel(&conda)?
            .iter()
            .try_for_each(|(place, entry)| files.add(format!("conda/{place}"), entry.clone()))?;
    }
    let earlier = std::fs::read_to_string(&list).unwrap_or_default();
    let is_ours = |place: &str| earlier.lines().any(|line| line == place);
    if let Some(place) = files.keys().find(|place| out.join(place).exists() && !is_ours(place)) {
        return Err(Diagnostic::usage(format!(
            "{} is there already, and Cubinet did not write it",
            out.join(place).display()
        ))
        .help("remove it, or name another folder with `--out`"));
    }
    let note = |places: Vec<&str>| paths::write_if_changed(&list, places.join("\n").as_bytes()).cannot("write", &list);
    // Noted first, so that a run that is killed can be repeated.
    note(unique(earlier.lines().chain(files.keys().map(String::as_str))))?;
    files.write_in(out)?;
    for place in earlier.lines().filter(|place| !files.contains_key(*place)) {
        let path = paths::tidy(&out.join(place));
        if path.starts_with(out) && path.is_file() {
            std::fs::remove_file(&path).cannot("remove", &path)?;
            for empty in path.ancestors().skip(1).take_while(|above| *above != out && paths::entries(above).is_empty())
            {
                std::fs::remove_dir(empty).cannot("remove", empty)?;
            }
        }
    }
    note(files.keys().map(String::as_str).collect())?;
    if is_empty {
        paths::remove(&list).cannot("remove", &list)?;
        return Err(no_packages("has no wheel and no conda package left, so its indexes were removed"));
    }
    Ok(unique(files.keys().filter_map(|place| Some(out.join(place.split_once('/')?.0)))))
}

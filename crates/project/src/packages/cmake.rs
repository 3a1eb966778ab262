//! Asks CMake about a package, through a small project and the File API.

use super::package::standard_year;
use super::search::{Answer, PREFIX_VARIABLES, Place, Search};
use super::{Package, Recipe, known, plain};
use cubinet_base::{Result, folders_in, paths, strings, unique};
use cubinet_manifest::{Dependency, Linkage};
use cubinet_toolchain::{Probe, complaint, cross};
use serde_json::Value;
use std::fs;
use std::path::Path;

pub const FILES: [(&str, &str); 4] = [
    ("CMakeLists.txt", include_str!("probe.cmake")),
    ("probe.cpp", ""),
    ("probe.cu", ""),
    ("build/.cmake/api/v1/query/codemodel-v2", ""),
];

/// Those that `find_package` is tried with.
fn names(dependency: &Dependency) -> Vec<String> {
    let name = dependency.name.value.as_str();
    match dependency.cmake.as_deref().or(known::named(name).map(|known| known.cmake)) {
        Some(name) => vec![name.to_owned()],
        None => unique([name.to_owned(), capitalised(name), name.to_uppercase()]),
    }
}

/// The variables that tell `probe.cmake` what to look for.
pub fn question(dependency: &Dependency) -> Vec<(String, String)> {
    let usual = known::named(&dependency.name.value).map_or(String::new(), |known| known.targets.join(";"));
    let variables = [
        ("PROBE_NAME", dependency.name.value.to_lowercase()),
        ("PROBE_NAMES", names(dependency).join(";")),
        ("PROBE_COMPONENTS", dependency.components.join(";")),
        ("PROBE_TARGETS", dependency.targets.join(";")),
        ("PROBE_USUAL_TARGETS", usual),
        ("PROBE_STATIC", (dependency.link == Some(Linkage::Static)).to_string()),
    ];
    variables.map(|(name, value)| (name.to_owned(), value)).into()
}

pub fn find(Search { session, host, cuda }: Search, dependency: &Dependency, place: Place) -> Result<Answer> {
    let (home, name) = (session.home, dependency.name.value.as_str());
    let mut variables = vec![
        ("CMAKE_MAKE_PROGRAM", paths::text(home.packages().tool("ninja", "ninja")?)),
        ("CMAKE_BUILD_TYPE", "Release".to_owned()),
    ];
    // The environment's flags and launchers are meant for the project's own build.
    let unset = [
        "CMAKE_CXX_FLAGS",
        "CMAKE_CXX_FLAGS_RELEASE",
        "CMAKE_EXE_LINKER_FLAGS",
        "CMAKE_C_COMPILER_LAUNCHER",
        "CMAKE_CXX_COMPILER_LAUNCHER",
    ];
    variables.extend(unset.map(|variable| (variable, String::new())));
    variables.push(("CMAKE_C_COMPILER", paths::text(&host.programs.c)));
    variables.push(("CMAKE_CXX_COMPILER", paths::text(&host.programs.cxx)));
    variables.extend(cuda.map(|cuda| ("CUDAToolkit_ROOT", paths::text(cuda.toolkit.root()))));
    let prefixes =
        if let Place::Prefix(prefix) = place { vec![prefix.to_owned()] } else { folders_in("CMAKE_PREFIX_PATH") };
    variables.push(("CMAKE_PREFIX_PATH", prefixes.iter().map(paths::text).collect::<Vec<_>>().join(";")));
    variables.extend(cross::cmake::variables(session, host, cuda, &prefixes)?);
    let mut args = strings(["-S.", "-Bbuild", "-GNinja"]);
    args.extend(question(dependency).iter().map(|(name, value)| format!("-D{name}={value}")));
    args.extend(variables.iter().map(|(name, value)| format!("-D{name}={value}")));
    let own_variables: Vec<String> = names(dependency)
        .iter()
        .flat_map(|name| ["ROOT", "DIR", "HOME"].map(|ending| format!("{name}_{ending}")))
        .collect();
    let watched: Vec<&str> = own_variables.iter().map(String::as_str).chain(PREFIX_VARIABLES).chain(["PATH"]).collect();
    let variables = if matches!(place, Place::System) { &watched[..] } else { &[] };
    let probe = Probe { files: &FILES, variables, ..Probe::of(&home.packages().tool("cmake", "cmake")?, args) };
    let found: Answer =
        probe.run(session, |finished, folder| match fs::read_to_string(folder.join("build/found.txt")) {
            Ok(found) if finished.status.is_success() => {
                Ok(read(&found, &folder.join("build"), &dependency.components))
            }
            _ => Err(complaint(&format!("CMake failed while it looked for `{name}`"), finished)),
        })?;
    Ok(found.and_then(|package| match place {
        Place::Prefix(prefix) if package.prefix.as_ref().is_some_and(|found| found.starts_with(prefix)) => Ok(package),
        Place::Prefix(_) => Err("no CMake or pkg-config file there describes it".to_owned()),
        Place::System => Ok(package),
    }))
}

fn capitalised(name: &str) -> String {
    name.chars().take(1).flat_map(char::to_uppercase).chain(name.chars().skip(1)).collect()
}

/// `found` is what `probe.cmake` wrote.
pub fn read(found: &str, build: &Path, components: &[String]) -> Answer {
    let list = |text: &str| text.split(';').filter(|item| !item.is_empty()).map(str::to_owned).collect::<Vec<_>>();
    let [name, version, config, usable, targets, offered] = found.lines().collect::<Vec<_>>()[..] else {
        let with = if components.is_empty() { "" } else { " with these components" };
        return Err(format!("no CMake or pkg-config file describes it{with}"));
    };
    if usable != "YES" {
        return Err(format!("its `targets` must be among {}", list(offered).join(", ")));
    }
    let target =
        configured_targets(build).find(|target| target["name"] == "probe").ok_or("CMake's File API gave no answer")?;
    let texts = |list: &Value, key: &str| -> Vec<String> {
        list.as_array().into_iter().flatten().filter_map(|item| Some(item[key].as_str()?.to_owned())).collect()
    };
    let fragments = |list: &Value| -> Vec<String> {
        texts(list, "fragment").iter().filter_map(|fragment| shlex::split(fragment)).flatten().collect()
    };
    let groups = || target["compileGroups"].as_array().into_iter().flatten();
    let group = groups().find(|group| group["language"] != "CUDA").unwrap_or(&Value::Null);
    let mut package = Package {
        version: Some(version.to_owned()).filter(|version| !version.is_empty()),
        include: texts(&group["includes"], "path"),
        defines: texts(&group["defines"], "define"),
        link: fragments(&target["link"]["commandFragments"]),
        cmake: Some(Recipe { name: name.to_owned(), components: components.to_vec(), targets: list(targets) }),
        ..Package::default()
    };
    package.add_compile_options(fragments(&group["compileCommandFragments"]));
    // CMake leaves the option out when the compiler's default is enough.
    package.std = package.std.or_else(|| standard_year(group["languageStandard"]["standard"].as_str()?));
    if let Some(group) = groups().find(|group| group["language"] == "CUDA") {
        let mut of_cuda = Package::default();
        of_cuda.add_compile_options(fragments(&group["compileCommandFragments"]));
        package.include = unique(package.include.into_iter().chain(texts(&group["includes"], "path")));
        package.defines = unique(package.defines.into_iter().chain(texts(&group["defines"], "define")));
        (package.std, package.cuda_flags) = (package.std.max(of_cuda.std), of_cuda.host_flags);
    }
    let others = package.link.iter().chain(&package.include).map(String::as_str);
    let place = [config].into_iter().chain(others).find(|path| path.starts_with('/'));
    package.prefix = place.map(|path| plain::prefix_of(path).unwrap_or_else(|| Path::new(path).with_file_name("")));
    Ok(package)
}

/// The targets that CMake's File API describes in `build`.
pub fn configured_targets(build: &Path) -> impl Iterator<Item = serde_json::Value> {
    let replies = paths::entries(&build.join(".cmake/api/v1/reply")).into_iter();
    let targets = replies.filter(|reply| paths::name(reply).starts_with("target-"));
    targets.filter_map(|reply| serde_json::from_slice(&fs::read(reply).ok()?).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_answers() {
        let build = tempfile::tempdir().unwrap();
        let answer = |found: &str, target: &str| {
            paths::write_if_changed(&build.path().join(".cmake/api/v1/reply/target-a.json"), target.as_bytes())
                .unwrap();
            let package = read(found, build.path(), &[]).inspect_err(|reason| assert!(!reason.is_empty()));
            package.is_ok_and(|package| package.link == ["/p/lib/liba b.so"] && package.std == Some(20))
        };
        let found = "A\n1.2\n/p/lib/cmake/A/AConfig.cmake\nYES\nA::a\nA::a;A::b\n";
        let target = r#"{"name": "probe", "link": {"commandFragments": [{"fragment": "'/p/lib/liba b.so'"}]},
            "compileGroups": [{"includes": [{"path": "/p/include"}], "compileCommandFragments": [{"fragment": "-std=c++20"}]}]}"#;
        cubinet_fuzz::text(&[found], |found| answer(found, target));
        cubinet_fuzz::text(&[target], |target| answer(found, target));
    }
}

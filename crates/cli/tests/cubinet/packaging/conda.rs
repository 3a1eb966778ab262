//! conda packages, installed with micromamba.

use super::{EXTENSION, module, package};
use crate::sandbox::{KERNEL, MAIN, Sandbox, home, tool};

/// Installs `spec` from the channel that `index` writes, and returns the environment.
fn install(sandbox: &Sandbox, specs: &[&str]) -> std::path::PathBuf {
    sandbox.ok("index");
    let (prefix, channel) =
        (sandbox.beside("environment"), format!("file://{}", sandbox.path("dist/index/conda").display()));
    let mut command = sandbox.command(tool("micromamba", "micromamba"));
    command.args(["create", "-y", "--override-channels", "-c", &channel, "-c", "conda-forge", "-p"]).arg(&prefix);
    crate::sandbox::Ran::of(command.args(specs).env("MAMBA_ROOT_PREFIX", home().join("micromamba"))).exits(0);
    prefix
}

fn depends(sandbox: &Sandbox, package: &str) -> Vec<String> {
    sandbox.ok("index");
    let channel: serde_json::Value =
        serde_json::from_str(&sandbox.read("dist/index/conda/linux-64/repodata.json")).unwrap();
    serde_json::from_value(channel["packages.conda"][cubinet_base::paths::name(package)]["depends"].clone()).unwrap()
}

#[test]
#[ignore = "needs micromamba"]
fn a_program_and_its_library_run_with_the_environments_cuda() {
    let manifest = "[build]\narch = 80\ncuda-link = 'shared'\n[lib.fill]\nkind = 'shared'\nsources = 'a.cu'\n\
        [bin.app]\nsources = 'main.cpp'\nuses = 'fill'\n[test.app]\nrun = ['{bin.app}']\n[conda]\nbuild-number = 3";
    let sandbox = Sandbox::project(manifest, &[("a.cu", KERNEL), ("main.cpp", MAIN)]);
    let packages = package(&sandbox, "");
    assert!(
        packages.len() == 1 && packages[0].contains("-cuda129_h") && packages[0].ends_with("_3.conda"),
        "{packages:?}"
    );
    let (depends, first) = (depends(&sandbox, &packages[0]), sandbox.bytes(&packages[0]));
    assert!(
        ["cuda-cudart >=12.9,<13", "cuda-version >=12.9,<13"].iter().all(|it| depends.contains(&it.to_string())),
        "{depends:?}"
    );
    sandbox.ok("package --test").says("1 passed");
    assert!(sandbox.bytes(&packages[0]) == first);

    let prefix = install(&sandbox, &["demo"]);
    assert_eq!(sandbox.run(prefix.join("bin/app"), &[]).exits(0).stdout, "7");
    let loaded = sandbox.run("ldd", &[prefix.join("bin/app").to_str().unwrap()]).stdout;
    assert!(loaded.lines().any(|line| line.contains("libcudart.so.12") && line.contains("/environment/")), "{loaded}");
}

#[test]
#[ignore = "needs micromamba"]
fn each_python_gets_a_package_and_the_installer_picks_its_own() {
    let manifest =
        EXTENSION.replace("core.c", "core.cu") + "arch = 80\ncuda-link = 'shared'\n[wheel]\npython = ['3.12', '3.13']";
    let files = [
        ("core.cu", &module(KERNEL, "PY_MINOR_VERSION")[..]),
        ("python/demo/__init__.py", "import six\nfrom ._core import value\ndef main(): print(value())\n"),
        ("pyproject.toml", "[project]\nname = 'demo'\ndependencies = ['six>=1.16']\nscripts.demo = 'demo:main'"),
    ];
    let sandbox = Sandbox::project(&manifest, &files);
    let packages = package(&sandbox, "--format conda --test");
    assert!(packages.len() == 2 && packages[1].contains("-cuda129_py313_h"), "{packages:?}");
    assert!(depends(&sandbox, &packages[0]).contains(&"six >=1.16".to_owned()));
    let prefix = install(&sandbox, &["demo", "python=3.12"]);
    assert_eq!(sandbox.run(prefix.join("bin/demo"), &[]).exits(0).stdout, "12\n");
}

#[test]
fn mistakes_under_conda_are_named_before_the_build() {
    let sandbox = Sandbox::project("[bin.app]\nsources = 'main.cpp'\n[conda]\nname = 'My App'", &[("main.cpp", MAIN)]);
    sandbox.cubinet("package").exits(2).says("cannot name a conda package");
    sandbox.replace("cubinet.toml", "name = 'My App'", "depends = ['a; b']");
    sandbox.cubinet("package").exits(2).says("is not a dependency");
}

#[test]
#[ignore = "needs micromamba"]
fn a_script_runs_with_the_environments_python_and_the_trial_leaves_no_copy() {
    let sandbox = super::project("[test.script]\nrun = ['{python}', 'run.py']", "", "7");
    sandbox.write("run.py", "import subprocess\nsubprocess.run('hello', check=True)\n");
    sandbox.write("pyproject.toml", "[project]\nname = 'demo'\n[tool.cubinet]\ndata = 'data'");
    sandbox.write("data/scripts/hello", "#!python\nimport demo\n");
    let copies = || walkdir::WalkDir::new(home().join("micromamba/pkgs/file")).into_iter().flatten();
    sandbox.ok("package --format conda --test").says("1 passed");
    assert!(!copies().any(|entry| entry.file_name() == "hello"));
}

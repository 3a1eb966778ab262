//! pip, uv and `build` drive Cubinet.

use super::{Environment, TOOLS, Unpacked, audit, files_in, package, project, uv};
use crate::sandbox::{Ran, Sandbox, program, repository};
use crate::tiers::Gpu;
use std::path::Path;

/// Makes Cubinet's own wheel from the program under test, and returns its folder.
fn own_wheel(sandbox: &Sandbox) -> String {
    let (folder, program) = (sandbox.beside("own").display().to_string(), format!("program={}", program()));
    let mut command = sandbox.command(TOOLS.join("pip"));
    command.args(["wheel", "-w", &folder, "-C", &program, "-C", "compression=0"]).arg(repository());
    Ran::of(command.env("PYTHONDONTWRITEBYTECODE", "1")).exits(0).says("-py3-none-manylinux_2_");
    folder
}

#[test]
#[ignore = "slow: builds under pip, uv and build"]
fn each_front_end_builds_with_the_back_end_in_cubinets_own_wheel() {
    let more = "defines = 'NUMBER={option.number}'\n\
        uses = 'generate.nothing'\n[options]\nnumber = { default = '1' }\n[wheel]\nname = 'other'\n\
        [generate.nothing]\ntool.conda = ['python 3.13.*']\noutputs = 'nothing.h'\n\
        run = ['{tool}/bin/python', '-c', 'import pathlib, sys; pathlib.Path(sys.argv[1]).touch()', '{out}/nothing.h']";
    let sandbox = project(more, "", "NUMBER");
    let about = "[build-system]\nrequires = ['cubinet']\nbuild-backend = 'cubinet'\n[project]\nname = 'demo'\ndynamic = ['version']";
    sandbox.write("pyproject.toml", about);
    let own = own_wheel(&sandbox);
    let index = ["--no-index", "--find-links", &own];

    let environment = Environment::new(&sandbox, "python3");
    environment.pip(&[&["install", ".", "-C", "option.number=5", "-C", "profile=dev"], &index[..]].concat()).exits(0);
    assert!(environment.value() == "5" && sandbox.path("build/dev").is_dir());

    let environment = environment.with(&[&index[..], &["cubinet"]].concat());
    let cubinet = environment.folder.join("bin/cubinet");
    sandbox.run(&cubinet, &["--version"]).exits(0).says(env!("CARGO_PKG_VERSION"));
    environment.pip(&["install", "--no-build-isolation", "-e", "."]).exits(0);
    sandbox.write("python/demo/__init__.py", "from . import _core\nvalue = lambda: -_core.value()\n");
    assert_eq!(environment.value(), "-1");
    Ran::of(sandbox.command(&cubinet).args(["build", "-Dnumber=8"]).env("VIRTUAL_ENV", &environment.folder)).exits(0);
    assert_eq!(environment.value(), "-8");
    environment
        .pip(&["install", "--no-build-isolation", ".", "-C", "arc=90"])
        .exits(1)
        .says("no config setting `arc=90`");

    // Both make the source package first, and the wheel from that.
    uv(&sandbox, &[&["build", "--no-cache", "--python", &environment.python, "-o", "../uv"], &index[..]].concat())
        .exits(0);
    let mut command = sandbox.command(TOOLS.join("python"));
    command.args(["-m", "build", "-o", "../plain"]).env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", &own);
    Ran::of(&mut command).exits(0);
    let [mut by_uv, by_build] = ["uv", "plain"].map(|name| files_in(&sandbox.beside(name)));
    by_uv.remove(".gitignore");
    assert!(by_uv.len() == 2 && by_uv == by_build, "{:?} {:?}", by_uv.keys(), by_build.keys());
    audit(&sandbox, &format!("../uv/{}", by_uv.keys().next().unwrap()), "".as_ref());
    assert!(package(&sandbox, "--format wheel")[0].starts_with("dist/other-1.2.3-"));
}

/// `folder` holds what `new` wrote, and `torch` is an environment that has it.
pub fn a_new_project_installs(sandbox: &mut Sandbox, folder: &str, torch: Option<&Path>, gpu: Gpu) {
    sandbox.put_on_path(Path::new(&program()).parent().unwrap());
    let python = torch.map_or("python3".to_owned(), |torch| format!("{}/bin/python", torch.display()));
    let environment = Environment::new(sandbox, &python);
    let site = "import sysconfig; print(sysconfig.get_path('platlib'))";
    if torch.is_some() {
        let theirs = sandbox.run(&python, &["-c", site]).exits(0).stdout;
        sandbox.write(&format!("{}/torch.pth", environment.prints(site)), &theirs);
    }
    // With no index, the torch can only be the one that the module will run with.
    environment
        .pip(&["wheel", "--no-index", "--no-deps", "-C", "profile=dev", "-w", "made", &format!("./{folder}")])
        .exits(0);
    let wheel = format!("made/{}", files_in(&sandbox.path("made")).into_keys().next().unwrap());
    environment.pip(&["install", "--no-index", &wheel]).exits(0);
    let said = environment.prints("import sys, first_try; print(getattr(sys.modules.get('torch'), '__version__', ''))");
    let (unpacked, version) = (Unpacked::of(sandbox, &wheel), said.split('+').next().unwrap());
    assert_eq!(
        unpacked
            .requirements()
            .contains(&format!("torch>={}", version.split('.').take(2).collect::<Vec<_>>().join("."))),
        torch.is_some()
    );
    assert!(!unpacked.has("libtorch") && !unpacked.has("libcudart"));
    unpacked.names_no_folder_of(sandbox);
    let wanted = gpu.pick("OK\n", "OK (skipped=1)");
    sandbox.run(&environment.python, &[&format!("{folder}/tests/test_scale.py")]).exits(0).says(wanted);
}

//! Several projects with one lock file and shared settings.

use crate::sandbox::Sandbox;

const TOP: &str = "[workspace]\nmembers = ['libs/*', '!libs/old', 'app']\n[options]\nbase = 1\n\
    [dependencies]\ncore = { path = 'libs/core' }\nup = { git = 'UPSTREAM', tag = 'v1' }\n\
    [build]\ninclude = 'shared'\ndefines = 'BASE={option.base}'\n[profile.loud]\ninherits = 'dev'\ndefines = 'LOUD'";

fn workspace() -> Sandbox {
    let print = "#include <stdio.h>\n#include <shared.h>\nint core(void);\nint main(void) { printf(\"%d\", core() + SHARED + EXTRA); }";
    let sandbox = Sandbox::new(&[
        ("../up/up.h", "#define UP 100\n"),
        ("shared/shared.h", "#ifdef LOUD\n#define SHARED 50\n#else\n#define SHARED 10\n#endif\n"),
        ("libs/old/cubinet.toml", "no TOML"),
        (
            "libs/core/cubinet.toml",
            "project = { name = 'core', version = '1.0' }\nlib.core = { sources = 'core.c', uses = 'up' }\ntest.unit.run = ['test', '-f', 'core.c']\n[tar]",
        ),
        ("libs/core/core.c", "#include <up.h>\nint core(void) { return UP + BASE; }"),
        (
            "app/cubinet.toml",
            "project = { name = 'app', version = '2.0' }\noptions.extra = 0\nbin.app = { sources = 'main.c', uses = 'core', defines = 'EXTRA={option.extra}' }\ntest.unit.sources = 'fails.c'",
        ),
        ("app/main.c", print),
        ("app/fails.c", "int main(void) { return 1; }"),
    ]);
    sandbox.commit("../up", "v1");
    sandbox.write("cubinet.toml", &TOP.replace("UPSTREAM", &format!("file://{}", sandbox.beside("up").display())));
    sandbox
}

#[test]
fn commands_cover_every_member_or_those_named() {
    let sandbox = workspace();
    assert_eq!(sandbox.steps("-p core"), ["lib/libcore.a", "libs/core/core.c"]);
    assert_eq!(sandbox.steps(""), ["app/main.c", "bin/app"]);
    assert_eq!(sandbox.ok("run --profile loud -D base=2 -D extra=1000").says("no CUDA").stdout, "1152");
    assert_eq!(sandbox.ok("test --list").stdout, "core/unit\napp/unit\n");
    sandbox.cubinet("test").exits(1).says("Passed core/unit").says("Failed app/unit");
    sandbox.ok("-C app test -p core").says("1 passed, 0 failed");
    sandbox.cubinet("run app/unit").exits(1).says("Running build/release/tests/+app/unit");
    assert!(sandbox.steps("").is_empty());
    sandbox.cubinet("build -p cor").exits(2).says("did you mean `core`?");
    sandbox.cubinet("build -D extr=1").exits(2).says("no option `extr`");

    sandbox.ok("install --prefix ../all");
    sandbox.ok("install -p app --prefix ../one");
    assert!(sandbox.beside("all/lib/cmake/core/coreConfig.cmake").exists() && sandbox.beside("all/bin/app").exists());
    assert!(sandbox.beside("one/bin/app").exists() && !sandbox.beside("one/lib").exists());
    sandbox.ok("package").says("libs/core/dist/core-1.0-");
    sandbox.ok("clean --dist");
    assert!(["build", "libs/core/build", "libs/core/dist"].iter().all(|folder| !sandbox.path(folder).exists()));
}

#[test]
fn a_member_has_the_settings_and_the_lock_file_of_its_workspace() {
    let sandbox = workspace();
    assert_eq!(sandbox.ok("-C app run --profile loud -D base=3").stdout, "153");
    assert!(sandbox.read("cubinet.lock").contains("[[git]]") && !sandbox.path("app/cubinet.lock").exists());
    sandbox.ok("-C libs/core build --locked");

    sandbox.replace("app/cubinet.toml", "options.extra", "toolchain.glibc = '2.28'\noptions.extra");
    sandbox.cubinet("build").exits(2).says("built with one toolchain").says("app/cubinet.toml:2:");
    sandbox.write("app/cubinet.toml", "project.name = 'core'");
    sandbox.cubinet("build").exits(2).says("two projects of the workspace are named `core`");
    sandbox.write("../outside/cubinet.toml", "project.name = 'outside'");
    sandbox.write("cubinet.toml", "workspace.members = '../outside'");
    sandbox.cubinet("build").exits(2).says("lies outside the workspace's folder");
}

#[test]
fn a_members_source_package_holds_what_it_needs_of_the_workspace() {
    let sandbox = workspace();
    sandbox.replace("cubinet.toml", "'app']", "'app', 'private']");
    sandbox.replace("cubinet.toml", "[dependencies]", "[dependencies]\nfar.path = '../up'\nsdk.path = 'sdk'");
    sandbox.replace("app/cubinet.toml", "uses = 'core'", "uses = ['core', 'sdk']");
    sandbox.replace("libs/core/cubinet.toml", "version = '1.0'", "version.from = 'git'");
    sandbox.replace("libs/core/cubinet.toml", "[tar]", "package.exclude = 'notes.txt'");
    sandbox.write("libs/core/notes.txt", "");
    sandbox.write("sdk/include/sdk.h", "");
    sandbox.write("private/cubinet.toml", "project.name = 'private'");
    // That of the working folder is not the named member's.
    sandbox.write("private/pyproject.toml", "build-system.build-backend = 'cubinet'\nproject.name = 'private'");
    sandbox.commit(".", "v3.1");
    sandbox.ok("lock");
    sandbox.ok("-C private package -p app --format sdist");
    let listed = sandbox.run("tar", &["-xvf", "app/dist/app-2.0.tar.gz", "-C", ".."]).exits(0).stdout;
    let files =
        Vec::from_iter(listed.lines().filter(|line| !line.ends_with('/')).map(|line| &line["app-2.0/".len()..]));
    let wanted = "PKG-INFO app/PKG-INFO app/cubinet.toml app/fails.c app/main.c app/pyproject.toml cubinet.lock cubinet.toml \
        libs/core/PKG-INFO libs/core/core.c libs/core/cubinet.toml pyproject.toml sdk/include/sdk.h shared/shared.h";
    assert_eq!(files.join(" "), wanted);
    assert_eq!(sandbox.ok("-C ../app-2.0 run --locked --profile loud").stdout, "151");
    assert!(sandbox.read("../app-2.0/libs/core/PKG-INFO").contains("Version: 3.1"));
    sandbox.ok("-C ../app-2.0 package --for-installer --format sdist").says("app-2.0.tar.gz");

    sandbox.replace("libs/core/cubinet.toml", "uses = 'up'", "uses = 'far'");
    sandbox.cubinet("-C app package --format sdist").exits(2).says("lies outside the workspace's folder");
}

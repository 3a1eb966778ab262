//! What `install` writes can be moved, and used by a plain CMake or pkg-config project.

use crate::sandbox::{MAIN, Ran, Sandbox, tool};

const MANIFEST: &str = r#"
[lib.base]
sources = "base.cu"
arch = 80
rdc = true
[lib.headers]
public-include = "include"
public-defines = ['NOTE="a; $<b> ${c}"']
[lib.value]
kind = ["shared", "static"]
sources = "value.cu"
arch = 80
rdc = true
uses = "base"
public-uses = "headers"
[bin.demo]
sources = "main.cpp"
uses = "value.static"
[bin.tool]
sources = "main.cpp"
uses = "value"
"#;

const USER: &str =
    "#include <cstdio>\n#include <demo/value.h>\nint main() { std::printf(\"%d %s\", host_value(), NOTE); }";

fn files_in(sandbox: &Sandbox, folder: &str) -> String {
    let top = sandbox.path(folder);
    let files =
        walkdir::WalkDir::new(&top).sort_by_file_name().into_iter().flatten().filter(|file| !file.file_type().is_dir());
    files.map(|file| file.path().strip_prefix(&top).unwrap().display().to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_moved_prefix_serves_cmake_and_pkg_config() {
    let value =
        "__device__ int base();\n__global__ void kernel(int* out) { *out = base(); }\nint host_value() { return 7; }";
    let files = [
        ("base.cu", "__device__ int base() { return 1; }"),
        ("value.cu", value),
        ("main.cpp", MAIN),
        ("include/demo/value.h", "int host_value();"),
    ];
    let mut sandbox = Sandbox::project(MANIFEST, &files);

    sandbox.set("DESTDIR", sandbox.path("stage"));
    sandbox.ok("install --prefix /opt/demo --component runtime");
    assert_eq!(files_in(&sandbox, "stage/opt/demo"), "bin/demo bin/tool lib/libvalue.so.1 lib/libvalue.so.1.2.3");
    sandbox.ok("install --prefix /opt/demo --component dev");
    sandbox.set("DESTDIR", "");
    sandbox.cubinet("install --prefix x --component devel").exits(2).says("runtime, dev");
    let prefix = sandbox.beside("moved");
    std::fs::rename(sandbox.path("stage/opt/demo"), &prefix).unwrap();
    sandbox.ok("clean");
    assert_eq!(sandbox.run(prefix.join("bin/tool"), &[]).stdout, "7");

    let recipe = "cmake_minimum_required(VERSION 3.24)\nproject(user CXX)\nfind_package(demo 1.2 REQUIRED)\nfind_package(demo REQUIRED)\n\
        foreach(name value value_static)\nadd_executable(${name} user.cpp)\ntarget_link_libraries(${name} demo::${name})\nendforeach()";
    sandbox.write("../user/CMakeLists.txt", recipe);
    sandbox.write("../user/user.cpp", USER);
    let ninja = format!("-DCMAKE_MAKE_PROGRAM={}", tool("ninja", "ninja").display());
    sandbox.plain_cmake("../user", &["-GNinja", &ninja, &format!("-DCMAKE_PREFIX_PATH={}", prefix.display())]);
    for name in ["value", "value_static"] {
        assert_eq!(sandbox.run(sandbox.beside("user/out").join(name), &[]).stdout, "7 a; $<b> ${c}");
    }

    sandbox.set("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    sandbox.set("LD_LIBRARY_PATH", prefix.join("lib"));
    for name in ["value", "value-static"] {
        let flags = sandbox.run(tool("pkgconf", "pkgconf"), &["--cflags", "--libs", name]).exits(0).stdout;
        Ran::of(sandbox.command("g++").arg("../user/user.cpp").args(shlex::split(&flags).unwrap())).exits(0);
        assert_eq!(sandbox.run(sandbox.path("a.out"), &[]).stdout, "7 a; $<b> ${c}");
    }
}

#[test]
fn a_second_install_repairs_what_differs_and_touches_nothing_else() {
    let manifest =
        "[lib.a]\nkind = 'shared'\nsources = 'a.c'\npublic-include = 'include'\n[bin.demo]\nsources = 'main.c'";
    let files =
        [("a.c", "int a;"), ("main.c", "int main(void) { return 0; }"), ("include/a.h", ""), ("include/sub/b.h", "")];
    let sandbox = Sandbox::project(manifest, &files);
    let shell = |line: &str| sandbox.run("sh", &["-ec", line]).exits(0).stdout;
    let state = || shell("cd p; find . ! -type d -printf '%p %y %m %l %s\\n' | sort");
    sandbox.ok("install --prefix p");
    let (right, times) = (state(), || shell("find p -type f -printf '%p %T@\\n' | sort"));
    let before = times();
    sandbox.ok("install --prefix p");
    assert_eq!(times(), before);

    shell(
        "cd p; chmod -x bin/demo; chmod 600 lib/pkgconfig/a.pc; ln -sf ../../include/a.h include/a.h; ln -sf other lib/liba.so; \
         cd lib; rm liba.so.1; cp liba.so.1.2.3 liba.so.1; rm liba.so.1.2.3; mkdir liba.so.1.2.3; rm -r ../include/sub; ln -s gone ../include/sub",
    );
    shell(&format!("umask 077; {} install --prefix p", crate::sandbox::program()));
    assert_eq!(state(), right);

    shell("rm p/lib/liba.so; mkdir p/lib/liba.so; touch p/lib/liba.so/mine");
    sandbox.cubinet("install --prefix p").exits(1).says("in the place of a folder");
    assert!(sandbox.path("p/lib/liba.so/mine").exists());
}

//! Every key of the manifest, in the order of the key reference. That, the checks and the JSON schema come from here.

pub mod shape;

use crate::model::Component;
use shape::Shape::{Arch, Choice, Either, Integer, Ladder, Many, Named, Range, Scalar, Table, Text};
use shape::{Group, LINKAGE, SWITCH, Section, Shape, TEXT, TEXTS, groups, key, section};

const COMPONENTS: &Shape = &Ladder(&Many(&Choice(&Component::NAMES)));

groups! {
    TOP "Sections" {
        /// The project's name and version. Required, except beside `[workspace]`.
        "project": &Table(&section("[project]", &[&PROJECT]).requiring(&["name"])),
        /// Projects that are built and tested together.
        "workspace": &Table(&section("[workspace]", &[&WORKSPACE]).requiring(&["members"])),
        /// The toolkit and compilers.
        "toolchain": &Table(&section("[toolchain]", &[&TOOLCHAIN])),
        /// Values that `-D name=value` sets.
        "options": &Named(&Either(&Scalar, &Table(&OPTION_TABLE))),
        /// Flags and settings for every target.
        "build": &Table(&BUILD),
        /// Flags and settings for one profile, on top of `[build]`.
        "profile": &Named(&Table(&section("a profile", &[&PROFILE, &FLAGS, &SETTINGS, &BUILD_BLOCKS]))),
        /// Packages, other people's sources, and other Cubinet projects.
        "dependencies": &Named(&Either(&Range, &Table(&section("a dependency", &[&DEPENDENCY, &GIT])))),
        /// Files that are made before compiling.
        "generate": &Named(&Table(&section("a generator", &[&GENERATOR, &REPEAT]))),
        /// Libraries.
        "lib": &Named(&Table(&LIBRARY_TABLE)),
        /// Programs.
        "bin": &Named(&Table(&section("a program", &[&TARGET, &REPEAT, &CONTENTS, &FLAGS, &SETTINGS]))),
        /// Tests.
        "test": &Named(&Table(&section("a test", &[&TEST, &TARGET, &REPEAT, &CONTENTS, &FLAGS, &SETTINGS]))),
        /// Benchmarks.
        "bench": &Named(&Table(&section("a benchmark", &[&TEST, &TARGET, &REPEAT, &CONTENTS, &FLAGS, &SETTINGS]))),
        /// Device code as files.
        "kernel": &Named(&Table(&KERNEL_TABLE)),
        /// Python extension modules.
        "extension": &Named(&Table(&EXTENSION_TABLE)),
        /// What holds for every kind of package.
        "package": &Table(&section("[package]", &[&PACKAGE])),
        /// Wheels, for each Python and toolkit.
        "wheel": &Table(&section("[wheel]", &[&WHEEL])),
        /// The source package.
        "sdist": &Table(&section("[sdist]", &[&SDIST])),
        /// Debian packages.
        "deb": &Named(&Table(&section("a deb", &[&DEB, &REPEAT]))),
        /// conda packages.
        "conda": &Table(&section("[conda]", &[&CONDA])),
        /// Tarballs.
        "tar": &Table(&section("[tar]", &[&TAR])),
    }

    PROJECT "[project]" {
        /// Required. Names the installed CMake package.
        "name": &Text,
        /// Such as `"2.1.0"`, `{ from = "git" }` or `{ file = "VERSION" }`. Default: that of `pyproject.toml`. Shared
        /// libraries take their soname from it.
        "version": &Either(&Text, &Table(&VERSION_SOURCE)),
        /// One line, for installed packages.
        "description": &Text,
        /// An SPDX expression.
        "license": &Text,
        /// An address, for installed packages.
        "homepage": &Text,
        /// A name and a mail address, as in `Name <name@example.org>`. Debs need it.
        "maintainer": &Text,
    }

    WORKSPACE "[workspace]" {
        /// Required. The folders of its projects, or globs. A leading `!` takes matches out.
        "members": &Many(&Text),
    }

    TOOLCHAIN "[toolchain]" {
        /// A version, a range, `"system"` or `"none"`. Default: torch's version if torch is used, else the system's
        /// nvcc, else 12.9.
        "cuda": &Ladder(&Scalar),
        /// Where the toolkit comes from. Default: the first of these that has it.
        "cuda-source": &Ladder(&Choice(&["conda-forge", "pypi", "debian"])),
        /// Allows `--cuda none`, which compiles `.cu` files as C++ and drops uses of `cuda.*`.
        "cuda-optional": SWITCH,
        /// `"gcc 13"`, `"clang"`, or a C++ compiler's path. Default: `CXX` or the system's g++ if it suits the toolkit,
        /// else one is installed.
        "host": TEXT,
        /// The oldest glibc that the output must run on. Installs gcc with that sysroot, and links libstdc++
        /// statically.
        "glibc": &Ladder(&Range),
        /// The Python to build extensions for: a path, or a version, which is installed if need be. Default: that of
        /// the active virtual environment, else of `.venv`, else `python3`.
        "python": TEXT,
        /// For a cross build: a copy of the target's root folder, in place of the installed one. `CUBINET_SYSROOT`
        /// overrides it.
        "sysroot": TEXT,
        /// For a cross build: the target's own toolkit, such as JetPack's. Default: the one in `sysroot`, else one is
        /// installed. `CUBINET_TARGET_CUDA` overrides it.
        "target-cuda": TEXT,
        /// For a cross build: the command that `run` and `test` put before a program. Default: QEMU. `CUBINET_RUNNER`
        /// overrides it.
        "runner": TEXTS,
        /// For Windows: how Microsoft's C and C++ runtime is linked. Default: `shared`.
        "msvc-runtime": LINKAGE,
    }

    OPTION "[options]" {
        /// Required. A switch, a whole number or a string; it gives the option its type. `name = false` is short for
        /// `name = { default = false }`.
        "default": &Scalar,
        /// What the option does.
        "help": &Text,
        /// The only values allowed.
        "choices": &Many(&Scalar),
    }

    pub CONDITIONS "Conditions" {
        /// A version or range that the toolkit is in; `true` for any toolkit, `false` or `"none"` for a build without
        /// one.
        "cuda": &Scalar,
        /// `linux`, `windows` or `macos`. A list means any of them.
        "os": &Many(&Text),
        /// `x86_64` or `aarch64`. A list means any of them.
        "cpu": &Many(&Text),
        /// What `--platform` names, such as `aarch64-jetson`. A list means any of them.
        "platform": &Many(&Text),
        /// The host compiler: `gcc`, `clang` or `msvc`, with a range if wanted, as in `"gcc >=13"`. A list means any of
        /// them.
        "compiler": &Many(&Text),
        /// The profile's name, or that of one that it inherits from. A list means any of them.
        "profile": &Many(&Text),
        /// An option that is on, or `"name=value"`. A list means all of them.
        "option": &Many(&Text),
        /// A dependency that was found. A list means all of them.
        "found": &Many(&Text),
    }

    FLAGS "Flags" {
        /// Macros, as `NAME` or `NAME=value`.
        "defines": TEXTS,
        /// Folders to search for headers.
        "include": TEXTS,
        /// For nvcc, one word each.
        "cuda-flags": TEXTS,
        /// For C++ files.
        "cxx-flags": TEXTS,
        /// For C files.
        "c-flags": TEXTS,
        /// For C and C++ files, and for the host side of CUDA files.
        "host-flags": TEXTS,
        /// The C++ standard. Default: 17. A library or package that needs a later one raises it.
        "std": &Ladder(&Choice(&["11", "14", "17", "20", "23"])),
        /// The C standard. Default: the compiler's.
        "c-std": &Ladder(&Choice(&["90", "99", "11", "17", "23"])),
        /// With `cuda`, C++ files are compiled as CUDA. Default: `c++`.
        "language": &Ladder(&Choice(&["c++", "cuda"])),
    }

    SETTINGS "Settings" {
        /// GPU architectures. Default: machine code for 75, 80, 90, 100 and 120, as far as the toolkit has them, and
        /// PTX for the last.
        "arch": &Ladder(&Many(&Arch)),
        /// Relocatable device code: kernels may call device functions in other files.
        "rdc": SWITCH,
        /// Optimises device code across files. Implies `rdc`.
        "device-lto": SWITCH,
        /// The build fails if a kernel uses more registers. It checks the code, and does not change it.
        "max-registers": &Ladder(&Integer(1, 255)),
        /// The build fails if a kernel uses more bytes of stack.
        "max-stack": &Ladder(&Integer(0, 1 << 19)),
        /// The build fails if device code spills registers.
        "no-spills": SWITCH,
        /// How CUDA's libraries are linked. Default: the runtime statically, the others shared.
        "cuda-link": LINKAGE,
        /// For the link, as the C++ compiler takes them. A static library passes on those that name libraries or their
        /// folders.
        "link-flags": TEXTS,
        /// Exports no symbol of any static library that is linked in.
        "hide-static": SWITCH,
        /// Libraries of this project, dependencies, `generate.NAME`, `kernel.NAME`, `cuda.NAME`, `python`, `numpy`,
        /// `pybind11`, `nanobind` and `torch`. `NAME.static` and `NAME.shared` pick a library's kind, also for one of CUDA's.
        "uses": TEXTS,
    }

    BUILD_BLOCKS "[build] and [profile.NAME]" {
        /// Blocks of conditions, flags and settings. Where the conditions hold, lists are added to and other values
        /// replaced.
        "when": &Many(&Table(&section("[[build.when]]", &[&CONDITIONS, &FLAGS, &SETTINGS]))),
    }

    PROFILE "[profile.NAME]" {
        /// The profile that it adds to. Required for a new one.
        "inherits": &Text,
    }

    DEPENDENCY "[dependencies]" {
        /// A version or a range. `name = ">=1.2"` is short for `name = { version = ">=1.2" }`.
        "version": &Ladder(&Range),
        /// The build goes on without it; uses of it are dropped, and `found` tells.
        "optional": SWITCH,
        /// Conditions under which it is looked for.
        "only": &Table(&CONDITION),
        /// Takes the system's copy and installs nothing.
        "system": SWITCH,
        /// A variable that, if set, names the one folder to take it from.
        "home": &Text,
        /// Its CMake components.
        "components": TEXTS,
        /// Which kind of its libraries to link.
        "link": LINKAGE,
        /// Links every object of its static library, also those that nothing calls.
        "whole-archive": SWITCH,
        /// Its package on conda-forge, if that has another name.
        "conda": &Text,
        /// Its name for `find_package`, if that is another.
        "cmake": &Text,
        /// The CMake targets to use, if they are not named after it or its components.
        "targets": TEXTS,
        /// Its pkg-config module, if that has another name.
        "pkg-config": &Text,
        /// The Python module whose headers it is.
        "python": &Text,
        /// A folder with a Cubinet or CMake project, headers, or a prebuilt library. With `git` or `url`, a folder among
        /// those sources.
        "path": &Text,
        /// The address of a tar or zip archive of its sources.
        "url": &Text,
        /// That archive's checksum.
        "sha256": &Text,
        /// Files to apply to its sources, in order, as by `git apply`.
        "patches": TEXTS,
        /// The folders of headers among its sources. It is then header-only, and nothing of it is built.
        "include": TEXTS,
        /// Values for a Cubinet project's options, or for CMake's cache variables.
        "options": &Named(&Scalar),
        /// What it needs in turn: `cuda.NAME`, and dependencies that are declared before it.
        "uses": TEXTS,
    }

    GIT "Git sources" {
        /// A repository's address.
        "git": &Text,
        /// The tag to fetch. The lock file holds it to one commit.
        "tag": &Text,
        /// A full commit id, in place of a tag.
        "rev": &Text,
    }

    GENERATOR "[generate.NAME]" {
        /// A header to write, with the macros `NAME_VERSION`, `NAME_GIT_VERSION` and `NAME_GIT_COMMIT` for the
        /// project's name. It is rewritten only when its text changes.
        "git-version": &Text,
        /// A command, run in the project's folder without a shell. Placeholders: `{out}`, `{inputs}`, `{python}`,
        /// `{tool}`, `{bin.NAME}`, `{generate.NAME}` and `{DEPENDENCY.PROGRAM}`.
        "run": TEXTS,
        /// The files that it reads, or globs.
        "inputs": TEXTS,
        /// Variables that it gets besides those that its command and the project's scripts name.
        "pass-env": TEXTS,
        /// The files that it writes in `{out}`. Targets that use the generator compile the sources among them, and find
        /// its headers.
        "outputs": TEXTS,
        /// A git source, or `{ conda = ["NAME VERSION", …] }` for packages from conda-forge. Its folder is `{tool}`.
        "tool": &Table(&section("a tool", &[&GIT, &Group { title: "", keys: &[key("conda", &Many(&Text), "")] }])),
        /// With `outputs`, the source package holds the results, and builds from it need no tool. Default: `inputs`.
        "sdist": &Choice(&["inputs", "outputs"]),
    }

    REPEAT "Targets, generators and debs" {
        /// Conditions under which it exists.
        "only": &Table(&CONDITION),
        /// Variables and their values. There is one copy for each combination, with `{variable}` replaced in its name
        /// and strings.
        "for-each": &Named(&Many(&Scalar)),
    }

    CONTENTS "Sources" {
        /// `.cu`, `.cpp`, `.cc`, `.cxx`, `.c`, `.s`, `.S` and `.pyx` files, or globs with `*`, `?`, `**`, `[…]` and `{a,b}`. A
        /// leading `!` takes matches out. Headers are passed over.
        "sources": TEXTS,
    }

    TARGET "Every target" {
        /// As under `[build]`; may also add sources, and what a library passes on.
        "when": &Many(&Table(&section("a `when` block", &[&CONDITIONS, &CONTENTS, &FLAGS, &SETTINGS, &INTERFACE]))),
        /// Blocks of `sources` and flags, with conditions if wanted. The flags apply to those of the target's files
        /// alone.
        "files": &Many(&Table(&FILES_BLOCK)),
        /// Whether `install` copies it. Default: true, except for tests and benchmarks.
        "install": SWITCH,
    }

    LIBRARY "[lib.NAME]" {
        /// One kind or both, from one compile. Default: `static`. A library without sources is header-only.
        "kind": &Ladder(&Many(&Choice(&["static", "shared"]))),
        /// Default: the project's.
        "version": TEXT,
        /// The end of the soname. Default: the version's first number.
        "soversion": &Ladder(&Scalar),
        /// Set it to false for a static library with `rdc` that calls device functions which its users define.
        "device-link": SWITCH,
        /// Its users link every object of its static kind, also those that nothing calls.
        "whole-archive": SWITCH,
    }

    KERNEL "[kernel.NAME]" {
        /// Required. The form of the files.
        "kind": &Ladder(&Choice(&["ptx", "cubin", "fatbin", "optix-ir"])),
    }

    INTERFACE "What a library passes on" {
        /// Folders for the library and its users. `install` copies their headers.
        "public-include": TEXTS,
        /// Macros for the library and its users.
        "public-defines": TEXTS,
        /// Like `uses`, for the library and its users.
        "public-uses": TEXTS,
        /// The oldest C++ standard that its headers take. Its users are raised to it. Default: its `std`, if that is set.
        "public-std": &Ladder(&Choice(&["11", "14", "17", "20", "23"])),
        /// Like `cuda-flags`, for the library and its users.
        "public-cuda-flags": TEXTS,
        /// Like `cxx-flags`, for the library and its users.
        "public-cxx-flags": TEXTS,
        /// Like `c-flags`, for the library and its users.
        "public-c-flags": TEXTS,
        /// Like `host-flags`, for the library and its users.
        "public-host-flags": TEXTS,
        /// Like `link-flags`, for the library and its users.
        "public-link-flags": TEXTS,
    }

    TEST "[test.NAME] and [bench.NAME]" {
        /// `gtest` and `catch2` link GoogleTest or Catch2 3, and run each case on its own. A `plain` test passes with exit
        /// code 0 and skips with 77.
        "framework": &Choice(&["plain", "gtest", "catch2"]),
        /// A command to run in place of a program built from `sources`, with the placeholders of a generator.
        "run": TEXTS,
        /// Arguments for the test.
        "args": TEXTS,
        /// Variables for the test. Folders in `PYTHONPATH` come after the built extensions'.
        "env": &Named(&Text),
        /// How many GPUs it needs to itself. With fewer in the machine, it is skipped. Default: 0, but a
        /// benchmark with CUDA code takes one if there is any.
        "gpus": &Ladder(&Integer(0, 1024)),
        /// Seconds for each case. Default: 300, and for a benchmark 3600.
        "timeout": &Ladder(&Integer(1, 1_000_000)),
    }

    EXTENSION "[extension.\"package.module\"]" {
        /// Required. How the module is bound to Python.
        "binding": &Choice(&["pybind11", "nanobind", "torch", "torch-stable", "tvm-ffi", "cython", "c"]),
    }

    PACKAGE "[package]" {
        /// Files or globs that count as the project's, though git does not track them or `exclude` names them.
        "include": TEXTS,
        /// Files, folders or globs to leave out of every package.
        "exclude": TEXTS,
        /// Compiles host code with `-g`, and puts the symbols in files of their own beside the stripped packages.
        "debug-symbols": SWITCH,
        /// Libraries that the user's system supplies, and that are never bundled: sonames, or their starts, such as
        /// `libmpi.so`.
        "external": TEXTS,
        /// What `package --test` installs beside a wheel or a conda package, such as `"numpy"`.
        "test-dependencies": TEXTS,
    }

    WHEEL "[wheel]" {
        /// Such as `"name-cu{cuda.major}"`. Default: the name in `pyproject.toml`, or the project's.
        "name": TEXT,
        /// The folder that holds the Python packages. Default: the first of `python`, `src` and the project's folder
        /// that has the package.
        "python-source": TEXT,
        /// Versions, which are installed if need be, or paths; or `{ installed = ">=3.9" }`. Default: the one that a
        /// build takes.
        "python": &Either(&Ladder(&Many(&Scalar)), &Table(&INSTALLED_PYTHONS)),
        /// Toolkits, each as under `[toolchain]`. Default: the one that a build takes.
        "cuda": &Ladder(&Many(&Scalar)),
        /// Releases of torch, such as `"2.10"`, which are fetched. Default: the torch that each Python has.
        "torch": TEXTS,
        /// One wheel for all Pythons whose stable ABI the bindings can use: `c` and `cython` always, `nanobind` from
        /// 3.12 on. `torch-stable` and `tvm-ffi` get that unasked.
        "abi3": SWITCH,
        /// Writes type stubs for `nanobind` and `pybind11` extensions that have none. Default: true.
        "stubs": SWITCH,
        /// More to put in: `generate.NAME` and `kernel.NAME` for their files, `bin.NAME` as a command, `lib.NAME` for a shared library
        /// that nothing links.
        "uses": TEXTS,
        /// Requirements on top of those in `pyproject.toml`, which may differ by toolkit.
        "dependencies": TEXTS,
        /// Copies NVIDIA's shared libraries in, in place of requiring their wheels.
        "bundle-cuda": SWITCH,
        /// Where `name` varies, each variant keeps its files in a folder of its own, and Python imports the one that
        /// suits the driver. Default: true.
        "side-by-side": SWITCH,
        /// From none to the most. Default: 6.
        "compression": &Ladder(&Integer(0, 9)),
        /// Such as `"100M"`. A larger file is refused, with the size of each architecture.
        "size-limit": &Ladder(&Scalar),
    }

    SDIST "[sdist]" {
        /// As under `[package]`, for the source package alone.
        "include": TEXTS,
        /// As under `[package]`, for the source package alone.
        "exclude": TEXTS,
        /// Such as `"100M"`. A larger file is refused, with the size of each architecture.
        "size-limit": &Ladder(&Scalar),
    }

    DEB "[deb.NAME]" {
        /// What it holds. Default: `runtime`.
        "component": COMPONENTS,
        /// The first line is the synopsis. Default: the project's.
        "description": TEXT,
        /// Default: `libs`, `libdevel`, `python` or `misc`, by what it holds.
        "section": TEXT,
        /// What follows the version after a `-`. Default: 1.
        "revision": &Ladder(&Scalar),
        /// Packages on top of those that are worked out, as in `"libzmq5 (>= 4.3)"`.
        "depends": TEXTS,
        /// For the field `Recommends`.
        "recommends": TEXTS,
        /// For the field `Provides`.
        "provides": TEXTS,
        /// For the field `Conflicts`.
        "conflicts": TEXTS,
        /// For the field `Replaces`.
        "replaces": TEXTS,
        /// Such as `"100M"`. A larger file is refused, with the size of each architecture.
        "size-limit": &Ladder(&Scalar),
    }

    CONDA "[conda]" {
        /// Default: the project's, in lower case.
        "name": TEXT,
        /// What is packaged. `python` is a package of its own, and the others are then in `libNAME`. Default: `python`
        /// if there is an extension, and else `runtime` and `dev`.
        "components": COMPONENTS,
        /// Raise it to publish a version again. Default: 0.
        "build-number": &Ladder(&Integer(0, 1_000_000)),
        /// Packages on top of those that are worked out, as in `"numpy >=2"`. They replace those of `pyproject.toml`.
        "depends": TEXTS,
        /// Such as `"100M"`. A larger file is refused, with the size of each architecture.
        "size-limit": &Ladder(&Scalar),
    }

    TAR "[tar]" {
        /// Of the file and its top folder. Default: `NAME-VERSION-PLATFORM-cudaMAJOR`.
        "name": TEXT,
        /// What it holds. Default: `runtime` and `dev`.
        "components": COMPONENTS,
        /// One tarball for each component. They unpack into one folder.
        "split": SWITCH,
        /// A folder in the tarball to put all the wheels in.
        "wheels": TEXT,
        /// Copies NVIDIA's shared libraries in, in place of expecting them on the system.
        "bundle-cuda": SWITCH,
        /// Default: `gzip`.
        "compression": &Ladder(&Choice(&["gzip", "xz"])),
        /// Such as `"100M"`. A larger file is refused, with the size of each architecture.
        "size-limit": &Ladder(&Scalar),
    }
}

static VERSION_SOURCE: Section =
    section("version", &[&Group { title: "", keys: &[key("from", &Choice(&["git"]), ""), key("file", &Text, "")] }]);
static INSTALLED_PYTHONS: Section =
    section("python", &[&Group { title: "", keys: &[key("installed", &Range, "")] }]).requiring(&["installed"]);
static CONDITION: Section = section("a condition", &[&CONDITIONS]);
static FILES_BLOCK: Section = section("a `files` block", &[&CONDITIONS, &CONTENTS, &FLAGS]).requiring(&["sources"]);
static OPTION_TABLE: Section = section("an option", &[&OPTION]).requiring(&["default"]);
static LIBRARY_TABLE: Section =
    section("a library", &[&LIBRARY, &INTERFACE, &TARGET, &REPEAT, &CONTENTS, &FLAGS, &SETTINGS]);
static EXTENSION_TABLE: Section =
    section("an extension", &[&EXTENSION, &TARGET, &REPEAT, &CONTENTS, &FLAGS, &SETTINGS]).requiring(&["binding"]);
static KERNEL_TABLE: Section =
    section("a kernel", &[&KERNEL, &TARGET, &REPEAT, &CONTENTS, &FLAGS, &SETTINGS]).requiring(&["kind", "sources"]);
static BUILD: Section = section("[build]", &[&FLAGS, &SETTINGS, &BUILD_BLOCKS]);

pub static MANIFEST: Section = section("the manifest", &[&TOP]);

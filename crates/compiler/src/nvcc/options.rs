//! nvcc's options: those of `nvcc --help` up to CUDA 13.5, and the undocumented ones that projects use.
//!
//! A new option is one row of [`OPTIONS`]. A compile with an option that has none is cached whole, with no stages.

use {AtLink::*, Caching::*, Role::*};

#[derive(Debug, PartialEq, Eq)]
pub struct OptionSpec {
    /// Follows two dashes.
    pub long: &'static str,
    /// Follows one dash.
    pub short: &'static str,
    pub(crate) value: Value,
    pub(crate) caching: Caching,
    pub role: Role,
    pub at_link: AtLink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    None,
    /// After `=`, or in the next argument.
    Separate,
    /// Also right after the short name, as in `-DNAME`.
    Joined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// It shows in nvcc's list of commands and nowhere else, so the stages' keys cover it.
    Staged,
    /// With it nvcc compiles nothing.
    Query,
    /// It writes or prints what the stages do not.
    Unsupported,
}

/// Whether a device link is given the option of its objects' compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtLink {
    /// As in one call of nvcc. With device LTO it is there that the code is generated.
    Repeated,
    /// nvcc warns of a second value.
    LastValue,
    /// It only says how to read a source, or what to write beside its object.
    Omitted,
}

/// The meaning of the options that Cubinet itself reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Other,
    // What the call makes.
    Object,
    RelocatableObject,
    Ptx,
    Cubin,
    Fatbin,
    /// Another output that is for one architecture.
    OtherImage,
    Link,
    DeviceLink,
    RelocatableLink,
    RunArguments,
    // Its files.
    Output,
    /// Where an output goes that is not named.
    OutputFolder,
    Depfile,
    /// A depfile without the system's headers.
    UserDepfile,
    DepfilePath,
    DepfileTarget,
    PhonyTargets,
    OptionsFile,
    // How it reads the source. clang spells `Preprocessor` and `Include` options the same.
    Language,
    Standard,
    Preprocessor,
    Include,
    HostCompiler,
    HostOptions,
    // How it makes GPU code.
    Arch,
    Code,
    Gencode,
    Rdc,
    DeviceLto,
    Lto,
    LineInfo,
    Threads,
}

#[rustfmt::skip]
const OPTIONS: &[OptionSpec] = &[
    switch("allow-unsupported-compiler", "allow-unsupported-compiler"),
    valued("apply-controls", "apply-controls"),
    valued("archive-options", "Xarchive"),
    valued("archiver-binary", "arbin"),
    switch("augment-host-linker-script", "aug-hls").caching(Unsupported),
    valued("brief-diagnostics", "brief-diag"),
    valued("cicc-options", "Xcicc"),
    switch("clean-targets", "clean").caching(Query),
    switch("compile", "c").role(Object),
    switch("compile-as-tools-patch", "astoolspatch"),
    valued("compiler-bindir", "ccbin").role(HostCompiler),
    valued("compiler-options", "Xcompiler").role(HostOptions).at_link(Omitted),
    valued("compress-mode", "compress-mode").at_link(LastValue),
    switch("concat", "concat"),
    switch("cubin", "cubin").role(Cubin),
    switch("cuda", "cuda").caching(Unsupported),
    valued("cudadevrt", "cudadevrt"),
    valued("cudafe-options", "Xcudafe"),
    valued("cudart", "cudart"),
    switch("debug", "g"),
    valued("default-stream", "default-stream").at_link(LastValue),
    joined("define-macro", "D").role(Preprocessor).at_link(Omitted),
    valued("dependency-drive-prefix", "ddp").caching(Unsupported),
    valued("dependency-output", "MF").role(DepfilePath).at_link(Omitted),
    valued("dependency-target-name", "MT").role(DepfileTarget).at_link(Omitted),
    switch("device-c", "dc").role(RelocatableObject),
    switch("device-debug", "G"),
    valued("device-entity-has-hidden-visibility", "device-entity-has-hidden-visibility"),
    switch("device-link", "dlink").role(DeviceLink),
    valued("device-stack-protector", "device-stack-protector"),
    switch("device-w", "dw").role(Object),
    valued("diag-error", "diag-error"),
    valued("diag-suppress", "diag-suppress"),
    valued("diag-warn", "diag-warn"),
    switch("disable-warnings", "w"),
    switch("display-error-number", "err-no"),
    switch("dlink-time-opt", "dlto").role(DeviceLto),
    switch("dont-use-profile", "noprof"),
    valued("dopt", "dopt"),
    valued("drive-prefix", "dp").caching(Unsupported),
    switch("dryrun", "dryrun").caching(Query),
    switch("enable-tile", "enable-tile"),
    valued("entries", "e"),
    switch("expt-extended-lambda", "expt-extended-lambda"),
    switch("expt-relaxed-constexpr", "expt-relaxed-constexpr"),
    switch("extended-lambda", "extended-lambda"),
    switch("extensible-whole-program", "ewp"),
    switch("extra-device-vectorization", "extra-device-vectorization"),
    switch("fatbin", "fatbin").role(Fatbin),
    valued("fatbin-options", "Xfatbin"),
    valued("fdevice-sanitize", "fdevice-sanitize"),
    switch("fdevice-syntax-only", "fdevice-syntax-only").caching(Unsupported),
    valued("fdevice-time-trace", "fdevice-time-trace").caching(Unsupported).at_link(Omitted),
    valued("fdevice-time-trace-granularity", "fdevice-time-trace-granularity"),
    valued("fmad", "fmad").at_link(LastValue),
    valued("fmax-errors", "fmax-errors"),
    switch("force-cl-env-setup", "force-cl-env-setup"),
    switch("forward-unknown-opts", "forward-unknown-opts"),
    switch("forward-unknown-to-host-compiler", "forward-unknown-to-host-compiler"),
    switch("forward-unknown-to-host-linker", "forward-unknown-to-host-linker"),
    valued("frandom-seed", "frandom-seed"),
    valued("ftemplate-backtrace-limit", "ftemplate-backtrace-limit"),
    valued("ftemplate-depth", "ftemplate-depth"),
    valued("ftz", "ftz").at_link(LastValue),
    switch("gen-opt-lto", "gen-opt-lto"),
    valued("generate-code", "gencode").role(Gencode),
    switch("generate-dependencies", "M").caching(Query).role(OtherImage),
    switch("generate-dependencies-with-compile", "MD").role(Depfile).at_link(Omitted),
    switch("generate-dependency-targets", "MP").role(PhonyTargets).at_link(Omitted),
    switch("generate-line-info", "lineinfo").role(LineInfo),
    switch("generate-nonsystem-dependencies", "MM").caching(Query).role(OtherImage),
    switch("generate-nonsystem-dependencies-with-compile", "MMD").role(UserDepfile).at_link(Omitted),
    valued("gpu-architecture", "arch").role(Arch),
    valued("gpu-code", "code").role(Code),
    switch("help", "h").caching(Query),
    valued("host-linker-script", "hls").caching(Unsupported),
    switch("host-relocatable-link", "r").role(RelocatableLink),
    joined("include-path", "I").role(Preprocessor).at_link(Omitted),
    valued("input-drive-prefix", "idp").caching(Unsupported),
    switch("jobserver", "jobserver"),
    valued("jump-table-density", "jtd"),
    switch("keep", "keep").caching(Unsupported),
    switch("keep-device-functions", "keep-device-functions"),
    valued("keep-dir", "keep-dir").caching(Unsupported),
    switch("lib", "lib").role(Link),
    valued("libdevice-directory", "ldir"),
    joined("library", "l"),
    joined("library-path", "L"),
    switch("link", "link").role(Link),
    valued("linker-options", "Xlinker"),
    switch("list-gpu-arch", "arch-ls").caching(Query),
    switch("list-gpu-code", "code-ls").caching(Query),
    switch("lto", "lto").role(Lto),
    switch("ltoir", "ltoir").caching(Unsupported).role(OtherImage),
    switch("m64", "m64"),
    valued("machine", "m"),
    valued("maxrregcount", "maxrregcount").at_link(LastValue),
    switch("no-align-double", "no-align-double"),
    switch("no-compress", "no-compress"),
    switch("no-device-link", "nodlink"),
    switch("no-display-error-number", "no-err-no"),
    switch("no-exceptions", "noeh"),
    switch("no-host-device-initializer-list", "nohdinitlist"),
    switch("no-host-device-move-forward", "nohdmoveforward"),
    valued("nvlink-options", "Xnvlink"),
    valued("nvprune-options", "Xnvprune"),
    switch("objdir-as-tempdir", "objtemp").caching(Unsupported),
    valued("Ofast-compile", "Ofc"),
    valued("optimization-info", "opt-info"),
    joined("optimize", "O").at_link(Omitted),
    valued("options-file", "optf").role(OptionsFile),
    switch("optix-ir", "optix-ir").role(OtherImage),
    valued("output-directory", "odir").role(OutputFolder),
    valued("output-file", "o").role(Output),
    valued("pre-include", "include").role(Include).at_link(Omitted),
    valued("prec-div", "prec-div").at_link(LastValue),
    valued("prec-sqrt", "prec-sqrt").at_link(LastValue),
    switch("preprocess", "E").caching(Query).role(OtherImage),
    switch("profile", "pg"),
    switch("prune", "prune"),
    switch("ptx", "ptx").role(Ptx),
    valued("ptxas-options", "Xptxas"),
    switch("qpp-config", "qpp-config"),
    valued("relocatable-device-code", "rdc").role(Rdc),
    switch("relocatable-link", "r").role(RelocatableLink),
    switch("relocatable-ptx", "reloc-ptx"),
    switch("resource-usage", "res-usage"),
    switch("restrict", "restrict"),
    switch("run", "run").role(Link),
    valued("run-args", "run-args").role(RunArguments),
    switch("safety-compatibility", "safety-compat"),
    valued("sanitize", "sanitize"),
    switch("save-temps", "save-temps").caching(Unsupported),
    switch("shared", "shared"),
    switch("simt-only", "simt-only"),
    switch("skip-ptx-semantics-check", "skip-ptx-semantics-check"),
    switch("source-in-ptx", "src-in-ptx"),
    valued("split-compile", "split-compile").at_link(LastValue),
    valued("split-compile-extended", "split-compile-extended"),
    valued("static-global-template-stub", "static-global-template-stub"),
    valued("std", "std").role(Standard).at_link(Omitted),
    valued("stdlib", "stdlib"),
    valued("system-include", "isystem").role(Include).at_link(Omitted),
    valued("target-directory", "target-dir"),
    valued("threads", "t").role(Threads).at_link(LastValue),
    switch("tile-only", "tile-only"),
    valued("tile-preview", "tile-preview"),
    switch("tilebc", "tilebc").caching(Unsupported).role(OtherImage),
    switch("tilecubin", "tilecubin").caching(Unsupported).role(OtherImage),
    switch("tilefatbin", "tilefatbin").caching(Unsupported),
    valued("tileiras-options", "Xtileiras"),
    valued("time", "time").caching(Unsupported),
    joined("undefine-macro", "U").role(Preprocessor).at_link(Omitted),
    switch("use-local-env", "use-local-env"),
    switch("use_fast_math", "use_fast_math"),
    switch("utf-8", "utf-8"),
    switch("verbose", "v").caching(Unsupported),
    switch("verbose2", "v2").caching(Unsupported),
    switch("version", "V").caching(Query),
    switch("Wconversion", "Wconversion"),
    switch("Wdefault-stream-launch", "Wdefault-stream-launch"),
    valued("Werror", "Werror"),
    switch("Wext-lambda-captures-this", "Wext-lambda-captures-this"),
    switch("Wmissing-launch-bounds", "Wmissing-launch-bounds"),
    switch("Wno-deprecated-declarations", "Wno-deprecated-declarations"),
    switch("Wno-deprecated-gpu-targets", "Wno-deprecated-gpu-targets"),
    switch("Wreorder", "Wreorder"),
    valued("x", "x").role(Language).at_link(Omitted),
];

const fn switch(long: &'static str, short: &'static str) -> OptionSpec {
    OptionSpec { long, short, value: Value::None, caching: Staged, role: Other, at_link: Repeated }
}

const fn valued(long: &'static str, short: &'static str) -> OptionSpec {
    OptionSpec { value: Value::Separate, ..switch(long, short) }
}

const fn joined(long: &'static str, short: &'static str) -> OptionSpec {
    OptionSpec { value: Value::Joined, ..switch(long, short) }
}

impl OptionSpec {
    const fn caching(self, caching: Caching) -> Self {
        Self { caching, ..self }
    }

    const fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    const fn at_link(self, at_link: AtLink) -> Self {
        Self { at_link, ..self }
    }

    /// The option that `name` spells, dashes and all.
    pub fn find(name: &str) -> Option<&'static Self> {
        let (long, short) = (name.strip_prefix("--"), name.strip_prefix('-'));
        OPTIONS.iter().find(|option| long == Some(option.long) || short == Some(option.short))
    }

    /// The option and the value in an argument such as `-DNAME`.
    pub(crate) fn find_joined(arg: &str) -> Option<(&'static Self, &str)> {
        let mut options = OPTIONS.iter().filter(|option| option.value == Value::Joined);
        options.find_map(|option| Some((option, arg.strip_prefix('-')?.strip_prefix(option.short)?)))
    }
}

impl Role {
    /// Of the option that `name` spells.
    pub fn of(name: &str) -> Self {
        OptionSpec::find(name).map_or(Other, |option| option.role)
    }

    pub fn chooses_arch(self) -> bool {
        matches!(self, Arch | Code | Gencode)
    }

    pub(crate) fn makes_object(self) -> bool {
        matches!(self, Object | RelocatableObject)
    }
}

use cubinet_engine::Incomplete;
use serde::{Deserialize, Serialize};

/// Why a compile was not split into stages, or not stored whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Fallback {
    // Cached whole.
    DeviceLink,
    UnknownPlan,
    UnknownOption,
    HostSource,
    Wrapper,
    // Staged, but not stored whole.
    ClockMacro,
    NativeArch,
    InputChanged,
    Untraced,
    // Run by the plain compiler.
    StrayOutput,
    NoCompile,
    Link,
    SeveralSources,
    UnsupportedSource,
    UnsupportedOption,
    UnsupportedOutput,
    ShellSyntax,
    StageFailed,
    CacheUnusable,
}

impl Fallback {
    /// The key under `fallbacks` in the statistics.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a full disk or a killed tool can be the cause, so that another try may be staged.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::StageFailed | Self::CacheUnusable)
    }

    /// What it means for the user.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::DeviceLink => "a device link is cached whole",
            Self::UnknownPlan => "nvcc's stages were not understood, so it is cached whole, for its folder",
            Self::HostSource => {
                "nvcc was given C or C++ and does more than compile it, so it is cached whole, for its folder"
            }
            Self::UnknownOption => "an option is not known, so it is cached whole, for its folder",
            Self::Wrapper => "a script does more than start the compiler, so it is cached whole, for these variables",
            Self::ClockMacro => "it holds the date or time; SOURCE_DATE_EPOCH fixes those",
            Self::NativeArch => "`native` depends on the GPU; name the architecture for whole-file hits",
            Self::InputChanged => "a file changed during the compile",
            Self::Untraced => "the files that the compiler read could not be traced",
            Self::StrayOutput => "the compiler wrote a file that is not among its outputs",
            Self::NoCompile => "it compiles nothing",
            Self::Link => "it compiles and links in one call",
            Self::SeveralSources => "it names several sources",
            Self::UnsupportedSource => "the source is not CUDA, C or C++",
            Self::UnsupportedOption => "an option such as --keep or -v writes or prints what the cache cannot",
            Self::UnsupportedOutput => "the output is not a plain file",
            Self::ShellSyntax => "nvcc leaves part of the command for the shell to expand",
            Self::StageFailed => "a stage failed, so the plain compiler was asked",
            Self::CacheUnusable => "the cache could not be written",
        }
    }

    /// The meaning, without what follows from it for the cache.
    pub(crate) fn cause(self) -> &'static str {
        match self {
            Self::DeviceLink => "it is a device link",
            Self::HostSource => "nvcc was given C or C++",
            other => other.meaning().split(", so ").next().unwrap_or_default(),
        }
    }

    /// Whether the compile still ran in stages.
    pub fn is_staged(self) -> bool {
        matches!(self, Self::ClockMacro | Self::NativeArch | Self::InputChanged | Self::Untraced)
    }

    /// Whether one traced run of the compiler can still be cached.
    pub(crate) fn is_cached_whole(self) -> bool {
        matches!(self, Self::DeviceLink | Self::UnknownPlan | Self::UnknownOption | Self::HostSource | Self::Wrapper)
    }
}

impl From<Incomplete> for Fallback {
    fn from(reason: Incomplete) -> Self {
        match reason {
            Incomplete::InputChanged => Self::InputChanged,
            Incomplete::Untraced | Incomplete::ChildEscaped | Incomplete::ChildKilled | Incomplete::Socket => {
                Self::Untraced
            }
        }
    }
}

impl From<std::io::Error> for Fallback {
    fn from(_: std::io::Error) -> Self {
        Self::CacheUnusable
    }
}

use cubinet_base::paths;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Nvcc,
    Gcc,
    Clang,
}

impl Family {
    /// Knows names such as `nvcc`, `c++`, `clang++-18` and `aarch64-linux-gnu-gcc-13`.
    pub fn named(program: &Path) -> Option<Self> {
        let name = paths::name(program);
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
        match unversioned.rsplit('-').next()? {
            "nvcc" => Some(Self::Nvcc),
            "gcc" | "g++" | "cc" | "c++" => Some(Self::Gcc),
            "clang" | "clang++" => Some(Self::Clang),
            _ => None,
        }
    }

    /// Follows links too, as `c++` may be either compiler.
    pub fn of(program: &Path) -> Option<Self> {
        program.canonicalize().ok().and_then(|real| Self::named(&real)).or(Self::named(program))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        let named = |name: &str| Family::named(Path::new(name));
        assert_eq!(named("/opt/cuda/bin/nvcc"), Some(Family::Nvcc));
        assert_eq!(named("x86_64-conda-linux-gnu-c++"), Some(Family::Gcc));
        assert_eq!(named("aarch64-linux-gnu-g++-12.2"), Some(Family::Gcc));
        assert_eq!(named("clang++-18"), Some(Family::Clang));
        assert_eq!([named("gcc-ar"), named("clang-tidy"), named("build"), named("")], [None; 4]);
    }
}

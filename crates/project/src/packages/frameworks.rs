//! The frameworks that an extension binds to: torch, its stable ABI, and tvm-ffi.

use super::Package;
use super::search::{Answer, Search};
use cubinet_base::installed::PACKAGES;
use cubinet_base::{Diagnostic, Digest, IoContext, Result, TargetPlatform, Version, paths, strings};
use cubinet_formats::{BuildConfig, PYPROJECT};
use cubinet_toolchain::Session;
use cubinet_toolchain::libraries::{self, Lookup};
use cubinet_toolchain::python::{Python, Torch, TorchAbi, TorchWheel};

pub const TORCH: &str = "torch";
pub const TORCH_STABLE: &str = "torch-stable";
pub const TVM_FFI: &str = "tvm-ffi";

/// tvm-ffi's name on PyPI.
pub const TVM_FFI_PROJECT: &str = "apache-tvm-ffi";

/// The first torch with tensors and operators in its stable headers.
const FIRST_STABLE: [u32; 2] = [2, 9];

/// torch brings its own conversions for these types.
const NO_HALF: [&str; 4] = ["HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS"];

/// The parts of the toolkit whose headers some of torch's include. Those headers' names start with the part's.
pub const TORCH_PARTS: [&str; 3] = ["cublas", "cusparse", "cusolver"];

/// As in a requirement. 2.9 stands for its newest patch.
pub fn bounds_of(release: &Version) -> String {
    format!("=={release}.*")
}

/// The torch that a build is against.
pub struct FoundTorch {
    torch: Torch,
    abi: TorchAbi,
}

impl FoundTorch {
    /// With `bounds` it comes from a wheel, and otherwise from `python`.
    pub fn find(
        search: Search,
        python: &Python,
        bounds: Option<&str>,
        config: &BuildConfig,
        is_stable: bool,
    ) -> Result<Result<Self, String>> {
        let (session, platform) = (search.session, search.host.platform());
        let (torch, wheel) = match (bounds, &python.torch) {
            (Some(bounds), _) => {
                let cuda = search.cuda.map(|cuda| cuda.toolkit.version.major());
                let Some(wheel) = suitable_wheel(session, bounds, cuda, platform, is_stable)? else {
                    let cuda = cuda.map_or(String::new(), |major| format!(" with CUDA {major}"));
                    return Err(Diagnostic::usage(format!("there is no torch{bounds} for {platform}{cuda}"))
                        .help("name another toolkit, or another release with `torch` under [wheel]"));
                };
                (wheel.torch.clone(), Some(wheel))
            }
            (None, Some(torch)) => (torch.clone(), None),
            (None, None) => return Ok(Err(format!("{} has no torch", python.program.display()))),
        };
        let (pin, version) = (config.run_time_pin(TORCH, &python.version), &torch.version);
        if !pin.allows(version) {
            let owner = if wheel.is_some() { "this build".to_owned() } else { paths::text(&python.program) };
            let cause = format!("{owner} has torch {version}, and {PYPROJECT} asks for {pin}");
            let fix = if wheel.is_some() {
                "name another release".to_owned()
            } else {
                format!("install \"torch{pin}\" there")
            };
            return Err(Diagnostic::usage(cause).help(format!("{fix}, or change the requirement")));
        }
        let abi = wheel.map_or_else(|| python.import_torch(session), |wheel| wheel.abi())?;
        Ok(Ok(Self { torch, abi }))
    }

    fn libraries(&self, names: &[&str]) -> Vec<String> {
        let find = |name: &&str| libraries::find([self.torch.folder.join("lib")], name, Lookup::Shared);
        names.iter().filter_map(find).map(paths::text).collect()
    }

    /// All of torch's C++ interface. Adds to `parts` those of the toolkit whose headers torch's include.
    pub fn whole(self, search: Search, parts: &mut Vec<&str>) -> Result<Package> {
        let (folder, version) = (&self.torch.folder, &self.torch.version);
        let ours = search.cuda.map(|cuda| cuda.toolkit.version.release());
        if let (Some(theirs), Some(ours)) = (&self.abi.cuda, &ours)
            && theirs.major() != ours.major()
        {
            let cause = format!("torch {version} is built for CUDA {theirs}, and this build uses CUDA {ours}");
            let help = format!("name no version, and torch's is taken; or install a torch for CUDA {}", ours.major());
            return Err(Diagnostic::usage(cause).help(help));
        }
        let needs_cuda = self.abi.cuda.is_some() && ours.is_some();
        let mut include = vec![folder.join("include"), folder.join("include/torch/csrc/api/include")];
        let mut names = vec!["torch", "torch_cpu", "c10"];
        if needs_cuda {
            names.extend(["torch_cuda", "c10_cuda"]);
            // torch's headers include those of cuBLAS and its kin, which its wheels bring.
            let mut wheels: Vec<_> =
                paths::entries(&self.torch.nvidias_wheels()).iter().map(|prefix| prefix.join("include")).collect();
            wheels.retain(|folder| folder.is_dir());
            if wheels.is_empty() {
                parts.extend(TORCH_PARTS);
            }
            include.extend(wheels);
        }
        let cuda_flags = NO_HALF.iter().map(|name| format!("-D__CUDA_NO_{name}__"));
        Ok(Package {
            version: Some(version.clone()),
            include: include.iter().map(paths::text).collect(),
            cuda_flags: cuda_flags.chain(strings(["--expt-relaxed-constexpr"])).collect(),
            link: self.libraries(&names),
            std: Some(self.abi.std),
            needs_cuda,
            prefix: Some(folder.clone()),
            defines: self.abi.defines,
            ..Package::default()
        })
    }

    /// Its stable ABI, which is C. No type of CUDA's crosses it, so torch may be built for any toolkit.
    pub fn stable(self, search: Search) -> Result<Package> {
        let (folder, version) = (&self.torch.folder, &self.torch.version);
        if Version::leading(version).is_some_and(|version| version.0[..] < FIRST_STABLE[..]) {
            return Err(Diagnostic::usage(format!("torch {version} has no stable ABI to build against"))
                .help("use torch 2.9 or later, or `binding = \"torch\"`"));
        }
        let needs_cuda = self.abi.cuda.is_some() && search.cuda.is_some();
        Ok(Package {
            version: Some(version.clone()),
            include: vec![paths::text(folder.join("include"))],
            // The headers declare the functions for streams only then.
            defines: if needs_cuda { strings(["USE_CUDA"]) } else { Vec::new() },
            cuda_flags: strings(["--expt-relaxed-constexpr"]),
            link: self.libraries(if needs_cuda { &["torch_cpu", "torch_cuda"] } else { &["torch_cpu"] }),
            std: Some(self.abi.std),
            needs_cuda,
            prefix: Some(folder.clone()),
            ..Package::default()
        })
    }
}

/// The wheel to build against with the major version `cuda`. For the stable ABI, any build for CUDA will do.
pub fn suitable_wheel(
    session: &Session,
    bounds: &str,
    cuda: Option<u32>,
    platform: TargetPlatform,
    is_stable: bool,
) -> Result<Option<TorchWheel>> {
    if is_stable
        && let Some(wheel) = TorchWheel::find(session, bounds, None, platform)?
        && wheel.torch.cuda.is_some()
    {
        return Ok(Some(wheel));
    }
    TorchWheel::find(session, bounds, cuda, platform)
}

/// From the Python in use if the project allows its version, or else from PyPI.
pub fn tvm_ffi(search: Search, python: &Python, config: &BuildConfig) -> Result<Answer> {
    let (wheels, platform) = (search.session.home.wheels(), search.host.platform());
    let pin = config.run_time_pin(TVM_FFI_PROJECT, &python.version);
    let installed = python.modules.get("tvm_ffi").zip(python.package_version(TVM_FFI_PROJECT));
    let folder = match installed {
        Some((module, version)) if pin.allows(&version.to_string()) => {
            wheels.lock_fallback(TVM_FFI_PROJECT, &pin.to_string()).map(|()| module.folder.clone())?
        }
        _ => wheels.install_newest(TVM_FFI_PROJECT, &pin.to_string(), platform)?.join("tvm_ffi"),
    };
    let Some(library) = libraries::find([folder.join("lib")], "tvm_ffi", Lookup::Shared) else {
        return Ok(Err(format!("{} has no libtvm_ffi.so", folder.display())));
    };
    Ok(Ok(Package {
        version: cubinet_toolchain::python::installed_version(&folder.with_file_name(""), TVM_FFI_PROJECT),
        include: vec![paths::text(folder.join("include"))],
        link: vec![paths::text(library)],
        std: Some(17),
        prefix: Some(folder),
        ..Package::default()
    }))
}

/// Python's `headers`, with the source that makes a module of an extension for `framework`.
pub fn module(session: &Session, headers: Package, framework: &str) -> Result<Package> {
    let source = include_str!("module.c");
    let text = if framework == TVM_FFI { format!("#define CUBINET_TVM_FFI\n{source}") } else { source.to_owned() };
    let path = session.home.folder.join(PACKAGES).join(format!("module-{}/module.c", Digest::of(&text).short()));
    paths::write_if_changed(&path, text.as_bytes()).cannot("write", &path)?;
    Ok(Package { name: format!("{framework}-module"), sources: vec![paths::text(path)], ..headers })
}

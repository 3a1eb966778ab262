//! The manifest key that mends a failed compile or link, told from what the tool said.

use cubinet_base::Diagnostic;
use cubinet_manifest::is_on;
use cubinet_project::{Unit, Use, Workspace};

/// Each name in `uses`, with the starts of its headers' names and of its functions'. A longer start comes first.
const LIBRARIES: [(&str, &[&str], &[&str]); 19] = [
    ("cuda.cublaslt", &["cublasLt"], &["cublasLt"]),
    ("cuda.cublas", &["cublas"], &["cublas"]),
    ("cuda.cudnn", &["cudnn"], &["cudnn"]),
    ("cuda.cufft", &["cufft"], &["cufft"]),
    ("cuda.cufile", &["cufile"], &["cuFile"]),
    ("cuda.cupti", &["cupti"], &["cupti"]),
    ("cuda.curand", &["curand"], &["curand"]),
    ("cuda.cusolver", &["cusolver"], &["cusolver"]),
    ("cuda.cusparse", &["cusparse"], &["cusparse"]),
    ("cuda.nccl", &["nccl.h"], &["nccl"]),
    ("cuda.npp", &["npp"], &["npp"]),
    ("cuda.nvjitlink", &["nvJitLink"], &["nvJitLink", "__nvJitLink"]),
    ("cuda.nvjpeg", &["nvjpeg.h"], &["nvjpeg"]),
    ("cuda.nvml", &["nvml.h"], &["nvml"]),
    ("cuda.nvrtc", &["nvrtc"], &["nvrtc"]),
    ("cuda.nvtx", &["nvtx3/"], &[]),
    ("cuda.profiler", &["cuda_profiler_api.h"], &[]),
    ("cuda.cudart", &["cuda_", "cuda/", "thrust/", "cub/", "cuComplex", "vector_types.h", "driver_types.h"], &["cuda"]),
    ("cuda.driver", &["cuda.h"], &["cu"]),
];

/// Headers of other packages that `uses` takes without a declaration.
const OTHER_HEADERS: [(&str, &str); 4] =
    [("numpy", "numpy/"), ("python", "Python.h"), ("gtest", "gtest/"), ("catch2", "catch2/")];

/// What ptxas, the front end and the linker say of device code that reaches beyond its file.
const SIGNS_OF_RDC: [&str; 3] = [
    "Unresolved extern function",
    "requires separate compilation mode",
    "undefined reference to `__cudaRegisterLinkedBinary",
];

/// As gcc and clang word it.
fn missing_header(line: &str) -> Option<&str> {
    let message = line.split_once("fatal error: ")?.1;
    match message.strip_prefix('\'') {
        Some(quoted) => quoted.strip_suffix("' file not found"),
        None => message.strip_suffix(": No such file or directory"),
    }
}

/// As GNU's linkers and lld word it.
fn missing_symbol(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once("undefined reference to ").or_else(|| line.split_once("undefined symbol: "))?;
    Some(rest.trim_matches(['`', '\'', '‘', '’']))
}

/// The name in `uses` that has what `line` misses, and that thing.
fn supplier(line: &str) -> Option<(&'static str, &str)> {
    if let Some(header) = missing_header(line) {
        let of_cuda = LIBRARIES.iter().find(|(_, starts, _)| cubinet_base::starts_with_any(header, starts));
        let other = || Some(OTHER_HEADERS.iter().find(|(_, start)| header.starts_with(start))?.0);
        return Some((of_cuda.map(|(name, ..)| *name).or_else(other)?, header));
    }
    let symbol = missing_symbol(line)?;
    // NVIDIA's functions are C, and go on with a capital: `cuInit` is the driver's, and `cut` and `cudaMine(int)` are not.
    let has_start = |start: &&str| {
        let rest = symbol.strip_prefix(start).unwrap_or_default();
        let rest = if *start == "npp" { rest.trim_start_matches(['i', 's']) } else { rest };
        rest.starts_with(|c: char| c.is_ascii_uppercase()) && !rest.contains('(')
    };
    Some((LIBRARIES.iter().find(|(_, _, starts)| starts.iter().any(has_start))?.0, symbol))
}

/// `said` is what a failed step of the target has printed.
pub fn for_failure(workspace: &Workspace, unit: &Unit, said: &[u8]) -> Option<Diagnostic> {
    let (said, table) = (String::from_utf8_lossy(said), format!("[{}]", unit.full_name()));
    let advice = |cause: String, help: String| Some(Diagnostic::failure(cause).at(&unit.target.name.place).help(help));
    // nvcc includes the runtime's header by itself, before the source. If it lacks that, no key helps.
    if said.contains("<command-line>: fatal error: cuda_runtime.h") {
        return None;
    }
    let has = |name: &str| {
        workspace.visible(unit.uses()).iter().any(|used| match used {
            Use::Cuda(library, _) => name.strip_prefix("cuda.") == Some(library.name),
            Use::Package(id) => name.trim_start_matches("cuda.") == workspace.packages[*id].name,
            _ => false,
        })
    };
    if let Some((name, missed)) = said.lines().filter_map(supplier).find(|(name, _)| !has(name)) {
        let settings = &unit.target.settings;
        // In a build without CUDA, its libraries stand for nothing.
        if settings.uses.iter().chain(&settings.public_uses).all(|used| used.value != name) {
            let cause = format!("`{missed}` comes with `{name}`, which `{}` does not use", unit.name());
            return advice(cause, format!("add \"{name}\" to `uses` under {table}"));
        }
    }
    if !is_on(&unit.target.settings.rdc) && SIGNS_OF_RDC.iter().any(|sign| said.contains(sign)) {
        let cause = format!("the device code of `{}` reaches beyond its own file", unit.name());
        return advice(
            cause,
            format!("set `rdc = true` under {table}, and for the libraries whose device code it calls"),
        );
    }
    if said.contains("nvlink error   : Undefined reference") {
        let cause = format!("the device link of `{}` lacks a device function or variable", unit.name());
        let help = "define it in this target, or in a static library that it uses and that has `rdc = true` too";
        return advice(cause, help.to_owned());
    }
    let lacks_keyword = |line: &str| {
        let names_keyword = ["__global__", "__device__", "__host__"].iter().any(|keyword| line.contains(keyword));
        names_keyword && (line.contains("does not name a type") || line.contains("unknown type name"))
    };
    if said.lines().any(lacks_keyword) {
        let cause = format!("a C++ file of `{}` holds CUDA code", unit.name());
        return advice(cause, format!("give it the ending .cu, or set `language = \"cuda\"` under {table}"));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_header_or_function_leads_to_its_library() {
        for (line, name) in [
            ("a.cu:1:10: fatal error: cublas_v2.h: No such file or directory", Some("cuda.cublas")),
            ("a.cpp:1:10: fatal error: 'cuda_runtime.h' file not found", Some("cuda.cudart")),
            ("a.c:1:10: fatal error: numpy/arrayobject.h: No such file or directory", Some("numpy")),
            ("a.c:1:10: fatal error: mine.h: No such file or directory", None),
            ("a.cu:(.text+0x1): undefined reference to `cublasLtCreate'", Some("cuda.cublaslt")),
            ("a.cu:(.text+0x1): undefined reference to `nppiAdd_8u_C1RSfs'", Some("cuda.npp")),
            ("ld.lld: error: undefined symbol: cuInit", Some("cuda.driver")),
            ("a.cpp:(.text+0x1): undefined reference to `cudaFree'", Some("cuda.cudart")),
            ("a.cpp:(.text+0x1): undefined reference to `cudaMine(int)'", None),
            ("a.c:(.text+0x1): undefined reference to `cut'", None),
        ] {
            assert_eq!(supplier(line).map(|(name, _)| name), name, "{line}");
        }
    }

    #[test]
    fn fuzz_complaints() {
        cubinet_fuzz::text(
            &["é: undefined reference to ‘cuInit’", "fatal error: 'cuda.h' file not found"],
            |line| supplier(line).inspect(|(_, missed)| assert!(line.contains(missed))).is_some(),
        );
    }
}

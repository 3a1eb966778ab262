//! The files by which `find_package` finds an installed project.
//!
//! A library's target is defined only if all that it needs is found, and the package counts as found only with the
//! libraries that were asked for. Other packages' files run in the same scope, so each variable has the project's name.

use super::cmake_dependencies::{Config, package_target};
use super::cmake_text::{Script, list, literal};
use super::installation::{Content, Installation};
use super::library::Export;
use super::portable::{exported_args, is_switch};
use crate::locations::shared_names;
use crate::plan::flags::values;
use cubinet_base::{Result, Version, escaped, unique};
use cubinet_compiler::quote;
use cubinet_manifest::{Component, Flags, Linkage};
use cubinet_project::{CudaLibrary, UnitId, Workspace};

pub fn add_files(workspace: &Workspace, exports: &[Export], files: &mut Installation) -> Result<()> {
    let project = workspace.root_project();
    let name = project.about.name.as_str();
    let prefix = format!("${{_{name}_prefix}}");
    let mut config = Config { workspace, project: name, prefix: &prefix, script: Script::default(), files };
    write(&mut config, exports)?;

    let version = Version::leading(&project.facts.project_version).unwrap_or(Version(vec![0]));
    let mut of_version = Script::default();
    of_version.line(format!("set(PACKAGE_VERSION {version})\n{}", include_str!("version.cmake").trim_end()));
    // CMake knows only numbers, and a pre-release is not the release that they name.
    if cubinet_formats::debian_version(&project.facts.project_version).contains('~') {
        of_version.line("set(PACKAGE_VERSION_EXACT FALSE)");
    }
    if exports.iter().any(|export| export.kind.is_some()) {
        of_version.line_if("CMAKE_SIZEOF_VOID_P EQUAL 4", "set(PACKAGE_VERSION_UNSUITABLE TRUE)");
    }
    for (ending, script) in [("", config.script), ("Version", of_version)] {
        let place = format!("lib/cmake/{name}/{name}Config{ending}.cmake");
        files.add(place, Component::Dev, Content::Text(script.text))?;
    }
    Ok(())
}

/// CMake has no target for some of the toolkit's libraries, and names the others in its own way.
fn cuda_targets(library: &CudaLibrary, kind: Linkage) -> impl Iterator<Item = String> {
    library.members(kind).map(move |member| match (member, kind) {
        ("cuda", _) => "CUDA::cuda_driver".to_owned(),
        ("cufile", Linkage::Shared) => "CUDA::cuFile".to_owned(),
        ("cufile", Linkage::Static) => "CUDA::cuFile_static".to_owned(),
        ("nvidia-ml", _) => "CUDA::nvml".to_owned(),
        ("cudadevrt", _) => "${CUDAToolkit_LIBRARY_DIR}/libcudadevrt.a".to_owned(),
        ("culibos", _) => "$<TARGET_NAME_IF_EXISTS:CUDA::culibos>".to_owned(),
        (_, Linkage::Static) => format!("$<TARGET_NAME_IF_EXISTS:CUDA::{member}_static>"),
        (_, Linkage::Shared) => format!("CUDA::{member}"),
    })
}

fn link_only(target: &str) -> String {
    format!("$<LINK_ONLY:{target}>")
}

fn write(config: &mut Config, exports: &[Export]) -> Result<()> {
    let (name, script, include) = (config.project, &mut config.script, format!("{}/include", config.prefix));
    script.line("cmake_policy(VERSION 3.12...3.31)");
    // `/lib` is a link to `/usr/lib` on most systems, and `/include` is none.
    script.line(format!("get_filename_component(_{name}_prefix \"${{CMAKE_CURRENT_LIST_DIR}}/../../..\" ABSOLUTE)"));
    script.line_if(format!("_{name}_prefix STREQUAL \"/\" AND IS_SYMLINK /lib"), format!("set(_{name}_prefix /usr)"));
    script.line(format!("set(_{name}_lacks \"\")"));
    let target = format!("{name}::_prefix");
    script.begin_if(format!("NOT TARGET {target}"));
    script.interface(&target, &[], &[]);
    script.append_if(format!("EXISTS \"{include}\""), &target, "INTERFACE_INCLUDE_DIRECTORIES", &include);
    script.end_if();

    config.find_toolkit(exports)?;
    for package in unique(exports.iter().flat_map(|export| export.closure.packages.iter().copied())) {
        config.find_package(package, exports.iter().any(|export| export.packages.contains(&package)))?;
    }
    for export in exports {
        library_target(config, export)?;
    }
    check_components(config, exports);
    Ok(())
}

fn kind_target(config: &Config, library: UnitId, kind: Linkage) -> String {
    format!("{}::{}_{kind}", config.project, config.workspace.units[library].name())
}

fn library_target(config: &mut Config, export: &Export) -> Result<()> {
    let (workspace, project, closure) = (config.workspace, config.project, &export.closure);
    let target = match export.kind {
        Some(kind) if !export.is_default => kind_target(config, export.id, kind),
        _ => format!("{project}::{}", export.unit.name()),
    };
    let mut conditions = vec![format!("NOT TARGET {target}")];
    if let Some(cuda) = &workspace.cuda
        && export.needs_toolkit()
    {
        conditions.push("CUDAToolkit_FOUND".to_owned());
        if export.links_device_code {
            conditions.push(format!("CUDAToolkit_VERSION_MAJOR EQUAL {}", cuda.toolkit.version.major()));
        }
    }
    conditions.extend(closure.packages.iter().map(|id| format!("TARGET {}", package_target(workspace, *id))));
    config.script.line("");
    config.script.begin_if(conditions.join(" AND "));
    // CMake puts the libraries that a project names first, in its order, and only then sorts the rest. An archive
    // with a device link must come after all that use it, so it stands behind a target that has no file.
    let is_whole = export.kind == Some(Linkage::Static) && export.unit.is_whole_archive();
    let is_behind = export.has_device_link || is_whole;
    let with_file = if is_behind { format!("{project}::_{}_archive", export.unit.name()) } else { target.clone() };
    let kind = export.kind.map_or("INTERFACE".to_owned(), |kind| kind.to_string().to_uppercase());
    config.script.line(format!("add_library({with_file} {kind} IMPORTED)"));
    if let Some(kind) = export.kind {
        let file = format!("{}/{}", config.prefix, literal(export.file.as_str()));
        config.script.append(&with_file, "IMPORTED_LOCATION", [file]);
        let (property, value) = match kind {
            Linkage::Static if export.links_cxx => ("IMPORTED_LINK_INTERFACE_LANGUAGES", "CXX".to_owned()),
            Linkage::Static => ("IMPORTED_LINK_INTERFACE_LANGUAGES", "C".to_owned()),
            Linkage::Shared => ("IMPORTED_SONAME", literal(&shared_names(workspace, export.unit).soname)),
        };
        config.script.append(&with_file, property, [value]);
    }

    let own = export.libraries.iter().filter(|(library, ..)| *library != export.id);
    let mut libraries: Vec<String> =
        own.map(|(library, kind, _)| link_only(&kind_target(config, *library, *kind))).collect();
    libraries.push(format!("{project}::_prefix"));
    for package in &closure.packages {
        let target = package_target(config.workspace, *package);
        libraries.push(if export.packages.contains(package) { target } else { link_only(&target) });
    }
    if export.sees_cuda && workspace.cuda.is_some() {
        libraries.push("CUDA::toolkit".to_owned());
    }
    libraries.extend(closure.cuda.iter().flat_map(|(library, kind)| cuda_targets(library, *kind)));
    libraries.extend(exported_args(workspace, &closure.flags, config.prefix, literal));
    if !closure.archives.is_empty() {
        libraries.push("m".to_owned());
    }
    config.script.append(&with_file, "INTERFACE_LINK_LIBRARIES", libraries);
    if export.links_cxx {
        config.script.append_if("NOT CMAKE_CXX_COMPILER_LOADED", &with_file, "INTERFACE_LINK_LIBRARIES", "stdc++");
    }
    compile_settings(config, &with_file, export);
    libraries_of_shared_ones(config, &with_file, export)?;

    if is_behind {
        let archive = if is_whole { format!("$<LINK_LIBRARY:WHOLE_ARCHIVE,{with_file}>") } else { with_file };
        config.script.interface(&target, &[], &[archive]);
    }
    if let (true, Some(kind)) = (export.is_default, export.kind) {
        config.script.interface(&format!("{target}_{kind}"), &[], &[target]);
    }
    config.script.end_if();
    Ok(())
}

/// What the library's headers, and those that they include, must be compiled with.
fn compile_settings(config: &mut Config, target: &str, export: &Export) {
    // CMake drops a definition that takes arguments, but not an option.
    let takes_arguments = |define: &&String| define.split('=').next().is_some_and(|name| name.contains('('));
    let (functions, plain): (Vec<_>, Vec<_>) = export.defines.iter().partition(takes_arguments);
    config.script.append(target, "INTERFACE_COMPILE_DEFINITIONS", plain.into_iter().map(|define| literal(define)));
    let packages = || export.packages.iter().map(|package| &config.workspace.packages[*package]);
    let for_languages = |languages: &str, flag: &str| format!("$<$<COMPILE_LANGUAGE:{languages}>:{flag}>");
    let mut options = Vec::new();
    for flag in unique(packages().flat_map(|package| &package.host_flags)).into_iter().filter(|flag| is_switch(flag)) {
        options.push(format!("$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:{flag}>"));
        options.push(for_languages("CUDA", &format!("-Xcompiler={flag}")));
    }
    let of_nvcc = unique(packages().flat_map(|package| &package.cuda_flags));
    options.extend(of_nvcc.into_iter().filter(|flag| is_switch(flag)).map(|flag| for_languages("CUDA", flag)));
    let Flags { host, cuda, cxx, c, .. } = &export.flags;
    let for_nvcc = values(host).map(|flag| quote::for_host(&flag)).chain(values(cuda));
    let for_nvcc = for_nvcc.chain(functions.iter().map(|define| quote::define(define))).collect();
    let defines = || functions.iter().map(|define| format!("-D{define}"));
    let with_host = |own| Vec::from_iter(values(host).chain(values(own)).chain(defines()));
    for (language, flags) in [("C", with_host(c)), ("CXX", with_host(cxx)), ("CUDA", for_nvcc)] {
        if !flags.is_empty() {
            options.push(for_languages(language, &as_group(&flags)));
        }
    }
    config.script.append(target, "INTERFACE_COMPILE_OPTIONS", options);
    let Some(year) = export.std else { return };
    for (language, feature) in [("CXX", "cxx"), ("CUDA", "cuda")] {
        let (is_enabled, feature) = (format!("CMAKE_{language}_COMPILER_LOADED"), format!("{feature}_std_{year}"));
        config.script.append_if(is_enabled, target, "INTERFACE_COMPILE_FEATURES", &feature);
    }
}

/// Flags as one item within a generator expression. CMake would drop the second `-Xptxas` of two separate ones.
fn as_group(flags: &[String]) -> String {
    let quoted = flags.iter().map(|flag| format!("\"{}\"", escaped(flag, r#"\""#)));
    let line = escaped(&quoted.collect::<Vec<_>>().join(" "), r#"\""#);
    let in_expression = |c: char| match c {
        '>' => "$<ANGLE-R>".to_owned(),
        ';' => r"\\$<SEMICOLON>".to_owned(),
        '$' => r"$<1:\$>".to_owned(),
        _ => c.to_string(),
    };
    format!("SHELL:{}", line.chars().map(in_expression).collect::<String>())
}

/// The linker checks a shared library's symbols against those that it loads, and so has to find them.
fn libraries_of_shared_ones(config: &mut Config, target: &str, export: &Export) -> Result<()> {
    for (package, runtime) in &export.loaded.runtimes {
        let file = config.through_link(*package, runtime)?;
        config.script.append_if(format!("EXISTS \"{file}\""), target, "INTERFACE_LINK_LIBRARIES", &file);
    }
    if !export.loaded.needs_toolkit() {
        return Ok(());
    }
    config.script.begin_if("CUDAToolkit_FOUND");
    let stubs = export.loaded.drivers.iter().flat_map(|library| cuda_targets(library, Linkage::Shared));
    let stubs = stubs.map(|stub| link_only(&format!("$<TARGET_NAME_IF_EXISTS:{stub}>")));
    config.script.append(target, "INTERFACE_LINK_LIBRARIES", stubs);
    if export.loaded.lacks_run_path {
        config.script.append(target, "INTERFACE_LINK_OPTIONS", ["LINKER:-rpath-link,${CUDAToolkit_LIBRARY_DIR}"]);
    }
    config.script.end_if();
    Ok(())
}

/// Each library is a component. With none named, all are asked for, each in its first kind.
fn check_components(config: &mut Config, exports: &[Export]) {
    let name = config.project;
    let defaults = exports.iter().filter(|export| export.is_default).map(|export| literal(export.unit.name()));
    let all = list(defaults);
    let text = format!(
        r#"
set(_{name}_wanted "${{{name}_FIND_COMPONENTS}}")
if(NOT _{name}_wanted)
  set(_{name}_wanted {all})
endif()
foreach(_{name}_library IN LISTS _{name}_wanted)
  if(TARGET {name}::${{_{name}_library}})
    set({name}_${{_{name}_library}}_FOUND TRUE)
  else()
    set({name}_${{_{name}_library}}_FOUND FALSE)
    if(NOT {name}_FIND_COMPONENTS OR {name}_FIND_REQUIRED_${{_{name}_library}})
      set({name}_FOUND FALSE)
      set({name}_NOT_FOUND_MESSAGE "There is no usable library ${{_{name}_library}}.${{_{name}_lacks}}")
    endif()
  endif()
endforeach()"#
    );
    config.script.line(text);
}

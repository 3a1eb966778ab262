//! A `.pc` file for each installed library.

use super::installation::{Content, Installation};
use super::library::Export;
use super::portable::{LinkArg, exported_arg, exported_args, is_switch};
use cubinet_base::{Result, paths, unique};
use cubinet_manifest::Component;
use cubinet_project::Workspace;
use cubinet_project::packages::run_path;

/// `#` starts a comment and `${` a variable, wherever they stand.
fn as_value(text: &str) -> String {
    text.replace(char::is_control, " ").replace('#', "\\#").replace("${", "$ {")
}

/// Flags are split as a shell would.
fn as_arg(text: &str) -> String {
    as_value(&cubinet_base::escaped(text, r#"\"' {"#))
}

fn module(export: &Export) -> String {
    match export.kind {
        Some(kind) if !export.is_default => format!("{}-{kind}", export.unit.name()),
        _ => export.unit.name().to_owned(),
    }
}

/// The modules whose flags must follow those of `export`, in whichever order the user names them.
fn required_modules(workspace: &Workspace, export: &Export, all: &[Export]) -> Vec<String> {
    let is_below = |other: &&Export| {
        other.has_device_link
            && export.closure.archives.contains(&other.id)
            && !other.closure.archives.contains(&export.id)
    };
    let mut modules: Vec<String> = all.iter().filter(is_below).map(module).collect();
    // A package holds no headers of other people's.
    if workspace.is_for_package() {
        modules.extend(export.packages.iter().filter_map(|package| workspace.packages[*package].pkg_config.clone()));
    }
    unique(modules)
}

fn cflags(workspace: &Workspace, export: &Export) -> Vec<String> {
    let mut flags = Vec::new();
    if let Some(cuda) = &workspace.cuda
        && export.sees_cuda
    {
        flags.extend(cuda.toolkit.include_dirs.iter().map(|folder| match workspace.is_for_package() {
            true => format!("-I${{cudaroot}}/include{}", if folder.ends_with("cccl") { "/cccl" } else { "" }),
            false => as_arg(&format!("-I{}", folder.display())),
        }));
    }
    let packages = || export.packages.iter().map(|package| &workspace.packages[*package]);
    let mut folders = unique(packages().flat_map(|package| &package.include));
    folders.retain(|folder| !workspace.is_for_package() || paths::is_of_system(folder));
    flags.extend(folders.iter().map(|folder| as_arg(&format!("-I{folder}"))));
    flags.extend(export.defines.iter().map(|define| as_arg(&format!("-D{define}"))));
    flags.extend(packages().flat_map(|package| &package.host_flags).filter(|flag| is_switch(flag)).cloned());
    // One list serves every language, so it takes only the flags that are for all.
    flags.extend(export.flags.host.iter().map(|flag| as_arg(&flag.value)));
    flags
}

fn libs(workspace: &Workspace, export: &Export) -> Vec<String> {
    let closure = &export.closure;
    let own = export.libraries.iter().map(|(id, _, file)| {
        match file.as_str().strip_prefix("lib/lib").and_then(|rest| rest.rsplit_once(".so")) {
            Some((name, _)) if file.extension() != Some("a") => format!("-L${{libdir}} -l{name}"),
            // As one argument, since pkg-config may sort and merge them.
            _ if workspace.units[*id].is_whole_archive() => {
                format!("-Wl,--whole-archive,${{prefix}}/{file},--no-whole-archive")
            }
            _ => format!("${{prefix}}/{file}"),
        }
    });
    let runtimes = export.loaded.runtimes.iter().map(|(_, file)| file);
    let packages: Vec<String> = closure.package_args(workspace).chain(runtimes).cloned().collect();
    let of_toolkit =
        closure.cuda_files.iter().chain(&export.loaded.driver_stubs).map(|arg| match arg.rsplit_once("/stubs/") {
            _ if !workspace.is_for_package() || !arg.starts_with('/') => as_arg(arg),
            // Where the driver is installed, its own library will do.
            Some((_, name)) => format!("-L${{cudaroot}}/lib64/stubs -l:{name}"),
            None => format!("${{cudaroot}}/lib64/{}", paths::name(arg)),
        });
    let exported = |args: &[String]| exported_args(workspace, args, "${prefix}", as_arg);
    let others = [exported(&packages), of_toolkit.collect(), exported(&closure.flags)].concat();
    let bundled = others.iter().filter_map(|arg| run_path(arg.strip_prefix("${prefix}")?));
    let mut folders: Vec<String> = bundled.map(|folder| format!("${{prefix}}{folder}")).collect();
    if !workspace.is_for_package() {
        let args = [&packages[..], &closure.cuda_files, &closure.flags].concat();
        let outside = args.iter().filter(|arg| matches!(exported_arg(workspace, arg), Some(LinkArg::Plain(_))));
        folders.extend(outside.filter_map(|arg| run_path(arg)).map(|folder| as_arg(&folder)));
    }
    let mut libs: Vec<String> = own.chain(others).collect();
    libs.extend(unique(folders).into_iter().map(|folder| format!("-Wl,-rpath,{folder}")));
    if export.loaded.lacks_run_path {
        libs.push("-Wl,-rpath-link,${cudaroot}/lib64".to_owned());
    }
    if export.links_cxx {
        libs.push("-lstdc++".to_owned());
    }
    if !closure.archives.is_empty() {
        libs.push("-lm".to_owned());
    }
    libs
}

pub fn add_file(workspace: &Workspace, export: &Export, all: &[Export], files: &mut Installation) -> Result<()> {
    let (project, name) = (&workspace.projects[export.unit.project], module(export));
    let cuda_root = match &workspace.cuda {
        // A package cannot know where the toolkit is, so its users can set that.
        Some(cuda) if workspace.is_for_package() && (export.needs_toolkit() || export.loaded.needs_toolkit()) => {
            format!("cudaroot=/usr/local/cuda-{}\n", cuda.toolkit.version.release())
        }
        _ => String::new(),
    };
    let text = format!(
        "prefix=${{pcfiledir}}/../..\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n{}\n\
             Name: {name}\nDescription: {}\nURL: {}\nVersion: {}\nRequires: {}\nCflags: -I${{includedir}} {}\nLibs: {}\n",
        cuda_root,
        as_value(project.about.description.as_ref().unwrap_or(&name)).trim_end_matches('\\'),
        as_value(project.about.homepage.as_deref().unwrap_or_default()).trim_end_matches('\\'),
        // pkg-config, like dpkg, sorts a tilde before the end.
        cubinet_formats::debian_version(&project.facts.project_version),
        as_value(&required_modules(workspace, export, all).join(" ")),
        cflags(workspace, export).join(" "),
        libs(workspace, export).join(" "),
    );
    files.add(format!("lib/pkgconfig/{name}.pc"), Component::Dev, Content::Text(text))
}

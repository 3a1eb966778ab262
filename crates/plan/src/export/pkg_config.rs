//! A `.pc` file for each installed library.

use super::Export;
use crate::Plan;
use crate::packages::run_path;
use cubinet_base::paths;
use cubinet_manifest::Linkage;

/// `#` starts a comment and `${` a variable, wherever they stand.
fn as_value(text: &str) -> String {
    text.replace(char::is_control, " ").replace('#', "\\#").replace("${", "$ {")
}

/// Flags are split as a shell would.
fn as_word(text: &str) -> String {
    as_value(
        &text.chars().flat_map(|c| "\\\"' {".contains(c).then_some('\\').into_iter().chain([c])).collect::<String>(),
    )
}

impl Plan<'_> {
    /// The path below the prefix, and the text.
    pub(super) fn pkg_config_file(&self, export: &Export) -> (String, String) {
        let (workspace, closure) = (self.workspace, &export.closure);
        let project = &workspace.projects[export.unit.project];
        let name = match export.kind {
            Some(Linkage::Static) if !export.is_default => format!("{}-static", export.unit.name()),
            Some(Linkage::Shared) if !export.is_default => format!("{}-shared", export.unit.name()),
            _ => export.unit.name().to_owned(),
        };
        let toolkit = workspace
            .cuda
            .iter()
            .filter(|_| export.sees_cuda)
            .flat_map(|cuda| &cuda.toolkit.include_dirs)
            .map(paths::text);
        let folders = toolkit.chain(export.include.iter().cloned()).map(|folder| format!("-I{folder}"));
        let cflags: Vec<String> = folders
            .chain(export.defines.iter().map(|define| format!("-D{define}")))
            .map(|word| as_word(&word))
            .collect();

        let own = self.installed_libraries(closure).into_iter().map(|file| {
            match file.strip_prefix("lib/lib").and_then(|rest| rest.rsplit_once(".so")) {
                Some((name, _)) if !file.ends_with(".a") => format!("-L${{libdir}} -l{name}"),
                _ => format!("${{prefix}}/{file}"),
            }
        });
        let others: Vec<&String> = closure
            .packages
            .iter()
            .flat_map(|package| &workspace.packages[*package].link)
            .chain(&closure.cuda_files)
            .chain(&closure.flags)
            .collect();
        let run_paths = crate::unique(others.iter().filter_map(|word| run_path(word)))
            .into_iter()
            .map(|folder| as_word(&format!("-Wl,-rpath,{folder}")));
        let runtime = (!closure.archives.is_empty()).then(|| "-lstdc++ -lm".to_owned());
        let unchecked = (!closure.shared.is_empty()).then(|| "-Wl,--allow-shlib-undefined".to_owned());
        let libs: Vec<String> = own
            .chain(others.iter().map(|word| as_word(word)))
            .chain(run_paths)
            .chain(runtime)
            .chain(unchecked)
            .collect();
        let text = format!(
            "prefix=${{pcfiledir}}/../..\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n\n\
             Name: {name}\nDescription: {}\nURL: {}\nVersion: {}\nCflags: -I${{includedir}} {}\nLibs: {}\n",
            as_value(project.about.description.as_ref().unwrap_or(&name)).trim_end_matches('\\'),
            as_value(project.about.homepage.as_deref().unwrap_or_default()).trim_end_matches('\\'),
            project.facts.project_version,
            cflags.join(" "),
            libs.join(" "),
        );
        (format!("lib/pkgconfig/{name}.pc"), text)
    }
}

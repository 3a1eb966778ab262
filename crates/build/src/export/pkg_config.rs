//! A `.pc` file for each installed library.

use super::Export;
use super::portable::Word;
use crate::Plan;
use cubinet_base::{paths, unique};
use cubinet_manifest::Linkage;
use cubinet_project::packages::run_path;

/// `#` starts a comment and `${` a variable, wherever they stand.
fn as_value(text: &str) -> String {
    text.replace(char::is_control, " ").replace('#', "\\#").replace("${", "$ {")
}

/// Flags are split as a shell would.
fn as_word(text: &str) -> String {
    as_value(&cubinet_base::escaped(text, r#"\"' {"#))
}

impl Export<'_> {
    fn module(&self) -> String {
        match self.kind {
            Some(Linkage::Static) if !self.is_default => format!("{}-static", self.unit.name()),
            Some(Linkage::Shared) if !self.is_default => format!("{}-shared", self.unit.name()),
            _ => self.unit.name().to_owned(),
        }
    }
}

impl Plan<'_> {
    /// The modules whose flags must follow those of `export`, in whichever order the user names them.
    fn required_modules(&self, export: &Export, all: &[Export]) -> Vec<String> {
        let is_below = |other: &&Export| {
            other.kind == Some(Linkage::Static)
                && self.standalone_archives.contains_key(&other.index)
                && export.closure.archives.contains(&other.index)
                && !other.closure.archives.contains(&export.index)
        };
        let mut modules: Vec<String> = all.iter().filter(is_below).map(Export::module).collect();
        // A package holds no headers of other people's.
        if self.is_for_package() {
            modules.extend(
                export.packages.iter().filter_map(|package| self.workspace.packages[*package].pkg_config.clone()),
            );
        }
        unique(modules)
    }

    /// The path below the prefix, and the text.
    pub(super) fn pkg_config_file(&self, export: &Export, all: &[Export]) -> (String, String) {
        let (workspace, closure) = (self.workspace, &export.closure);
        let project = &workspace.projects[export.unit.project];
        let name = export.module();
        // A package cannot know where the toolkit is, so its users can set that.
        let cuda = workspace.cuda.as_ref().filter(|_| export.needs_toolkit() || export.loaded.needs_toolkit());
        let usual_root = cuda.filter(|_| self.is_for_package()).map(|cuda| cuda.toolkit.version.release());
        let toolkit = cuda.iter().filter(|_| export.sees_cuda).flat_map(|cuda| &cuda.toolkit.include_dirs);
        let toolkit = toolkit.map(|folder| match usual_root {
            Some(_) => format!("-I${{cudaroot}}/include{}", if folder.ends_with("cccl") { "/cccl" } else { "" }),
            None => as_word(&format!("-I{}", folder.display())),
        });
        let folders = self.told_folders(&export.include).map(|folder| format!("-I{folder}"));
        let defines = export.defines.iter().map(|define| format!("-D{define}"));
        let switches = export.packages.iter().flat_map(|package| &workspace.packages[*package].host_flags);
        let switches = switches.filter(|flag| super::is_switch(flag)).cloned();
        let cflags: Vec<String> =
            toolkit.chain(folders.chain(defines).chain(switches).map(|word| as_word(&word))).collect();

        let own = self.linked_libraries(closure).into_iter().map(|(library, kind)| {
            let file = self.exported_file(library, kind);
            match file.strip_prefix("lib/lib").and_then(|rest| rest.rsplit_once(".so")) {
                Some((name, _)) if !file.ends_with(".a") => format!("-L${{libdir}} -l{name}"),
                _ => format!("${{prefix}}/{file}"),
            }
        });
        let of_packages = closure.packages.iter().flat_map(|package| &workspace.packages[*package].link);
        let runtimes = export.loaded.runtimes.iter().map(|(_, file)| file);
        let packages: Vec<String> = of_packages.chain(runtimes).cloned().collect();
        let of_toolkit = closure.cuda_files.iter().chain(&export.loaded.driver_stubs).map(|word| match usual_root {
            Some(_) if word.starts_with('/') => {
                match word.rsplit_once("/stubs/") {
                    // Where the driver is installed, its own library will do.
                    Some((_, name)) => format!("-L${{cudaroot}}/lib64/stubs -l:{name}"),
                    None => format!("${{cudaroot}}/lib64/{}", paths::name(word)),
                }
            }
            _ => as_word(word),
        });
        let told = |words: &[String]| self.told_words(words, "${prefix}", as_word);
        let others = [told(&packages), of_toolkit.collect(), told(&closure.flags)].concat();
        let carried = others.iter().filter_map(|word| run_path(word.strip_prefix("${prefix}")?));
        let mut folders: Vec<String> = carried.map(|folder| format!("${{prefix}}{folder}")).collect();
        if !self.is_for_package() {
            let words = [&packages[..], &closure.cuda_files, &closure.flags].concat();
            let outside = words.iter().filter(|word| matches!(self.told_word(word), Some(Word::Plain(_))));
            folders.extend(outside.filter_map(|word| run_path(word)).map(|folder| as_word(&folder)));
        }
        let mut libs: Vec<String> = own.chain(others).collect();
        libs.extend(unique(folders).into_iter().map(|folder| format!("-Wl,-rpath,{folder}")));
        if export.loaded.lacks_run_path {
            libs.push("-Wl,-rpath-link,${cudaroot}/lib64".to_owned());
        }
        if self.links_cxx(export) {
            libs.push("-lstdc++".to_owned());
        }
        if !closure.archives.is_empty() {
            libs.push("-lm".to_owned());
        }
        let text = format!(
            "prefix=${{pcfiledir}}/../..\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n{}\n\
             Name: {name}\nDescription: {}\nURL: {}\nVersion: {}\nRequires: {}\nCflags: -I${{includedir}} {}\nLibs: {}\n",
            usual_root.map(|release| format!("cudaroot=/usr/local/cuda-{release}\n")).unwrap_or_default(),
            as_value(project.about.description.as_ref().unwrap_or(&name)).trim_end_matches('\\'),
            as_value(project.about.homepage.as_deref().unwrap_or_default()).trim_end_matches('\\'),
            // pkg-config, like dpkg, sorts a tilde before the end.
            cubinet_formats::debian_version(&project.facts.project_version),
            as_value(&self.required_modules(export, all).join(" ")),
            cflags.join(" "),
            libs.join(" "),
        );
        (format!("lib/pkgconfig/{name}.pc"), text)
    }
}

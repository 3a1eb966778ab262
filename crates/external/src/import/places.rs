//! CMake's absolute paths as a manifest can have them.

use super::COPIES;
use super::targets::Reader;
use cubinet_base::paths;
use std::path::Path;

const HEADER_ENDINGS: [&str; 7] = [".h", ".hpp", ".hh", ".hxx", ".cuh", ".inc", ".inl"];

impl Reader<'_> {
    pub(super) fn is_in_toolkit(&self, path: &str) -> bool {
        let real = Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
        let toolkit = self.project.setup.cuda.iter().map(|cuda| &cuda.toolkit);
        toolkit
            .flat_map(|toolkit| toolkit.include_dirs.iter().chain(&toolkit.library_dirs))
            .any(|folder| real.starts_with(folder))
    }

    /// The path from the manifest's folder, for a file or folder of the project or one that CMake has written.
    pub(super) fn own_path(&mut self, path: &str) -> Option<String> {
        let layout = &self.project.layout;
        let path = paths::tidy(&layout.root.join(path));
        let Ok(made) = path.strip_prefix(&layout.output) else {
            // A sample builds on its own with headers from further up in its repository.
            let top = layout.root.ancestors().find(|folder| folder.join(".git").exists());
            let top =
                top.or(layout.root.ancestors().filter(|folder| folder.join(crate::cmake::FILE_NAME).exists()).last());
            let relative = paths::text(paths::relative(&layout.root, &path));
            return path.starts_with(top?).then(|| if relative.is_empty() { ".".to_owned() } else { relative });
        };
        let is_wanted =
            |file: &Path| file == path || HEADER_ENDINGS.iter().any(|ending| paths::name(file).ends_with(ending));
        let files = walkdir::WalkDir::new(&path)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != "CMakeFiles" && entry.file_name() != "_deps")
            .flatten();
        let mut is_empty = true;
        for file in
            files.filter(|file| file.file_type().is_file() && is_wanted(file.path()) && !made.starts_with("_deps"))
        {
            self.copies.insert(
                Path::new(COPIES).join(paths::relative(&layout.output, file.path())),
                std::fs::read(file.path()).ok()?,
            );
            is_empty = false;
        }
        if !is_empty {
            self.left_out.push(format!(
                "the writing of files by configure_file() and its like; {COPIES}/ has copies as they are now"
            ));
        }
        (!is_empty).then(|| paths::text(Path::new(COPIES).join(made)).trim_end_matches('/').to_owned())
    }

    /// `path` as a message shows it.
    pub(super) fn shown(&self, path: &str) -> String {
        Path::new(path)
            .strip_prefix(&self.project.layout.output)
            .map_or(path.to_owned(), |made| format!("<build>/{}", made.display()))
    }

    /// Compilers and links run in the manifest's folder. Returns false if a path of this machine remains.
    pub(super) fn make_relative(&mut self, target: &str, word: &mut String) -> bool {
        let layout = &self.project.layout;
        let (root, original) = (paths::text(&layout.root), word.clone());
        if !word.contains(&paths::text(&layout.output)) {
            *word = word.replace(&format!("{root}/"), "").replace(&root, ".");
        }
        let paths = word.match_indices('/').filter(|(start, _)| {
            *start == 0 || word[..*start].ends_with(['=', ',', '"', ' ']) || word.starts_with('-') && *start == 2
        });
        let names_machine = paths
            .map(|(start, _)| word[start..].trim_end_matches('"'))
            .any(|path| path.len() > 1 && Path::new(path).exists());
        if names_machine {
            self.left_out.push(format!(
                "{target}: {}, which holds a path of this machine",
                original.replace(&paths::text(&layout.output), "<build>")
            ));
        } else if *word != original && original.contains('"') {
            self.left_out
                .push(format!("{target}: the project's own path in {word}, which now starts at the manifest's folder"));
        }
        !names_machine
    }
}

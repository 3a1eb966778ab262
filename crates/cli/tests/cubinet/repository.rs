//! The repository keeps to its own rules.

use crate::sandbox::{Sandbox, program, repository};

/// Each crate, and all that it may use.
const MAY_USE: [(&str, &str); 14] = [
    ("base", ""),
    ("manifest", "base"),
    ("store", "base"),
    ("fetch", "base"),
    ("inspect", "base"),
    ("formats", "base inspect"),
    ("engine", "base store"),
    ("compiler", "base store inspect engine"),
    ("remote", "base store engine"),
    ("toolchain", "base manifest store fetch inspect engine compiler"),
    ("project", "base manifest store fetch formats engine compiler remote toolchain"),
    ("build", "base manifest store fetch inspect formats engine compiler toolchain project"),
    ("dist", "base manifest fetch inspect formats engine compiler toolchain project build"),
    ("external", "base manifest store fetch inspect formats engine compiler toolchain project build"),
];

#[test]
fn crates_use_only_those_below_them_and_two_are_asynchronous() {
    let manifest = repository().join("Cargo.toml");
    let metadata = Sandbox::new(&[])
        .run(
            env!("CARGO"),
            &["metadata", "--no-deps", "--format-version=1", "--manifest-path", manifest.to_str().unwrap()],
        )
        .json();
    for package in metadata["packages"].as_array().unwrap() {
        let name = package["name"].as_str().unwrap();
        for used in
            package["dependencies"].as_array().unwrap().iter().map(|dependency| dependency["name"].as_str().unwrap())
        {
            assert!(used != "tokio" || ["cubinet-fetch", "cubinet-remote"].contains(&name), "{name} uses tokio");
            if let (Some(user), Some(used)) = (name.strip_prefix("cubinet-"), used.strip_prefix("cubinet-"))
                && used != "fuzz"
            {
                assert!(
                    MAY_USE
                        .iter()
                        .any(|(known, allowed)| *known == user && allowed.split(' ').any(|name| name == used)),
                    "{user} uses {used}"
                );
            }
        }
    }
}

#[test]
fn only_the_program_prints() {
    let printing = regex::Regex::new(r"\be?print(ln)?!|\bdbg!|io::std(out|err)\(").unwrap();
    for (name, _) in MAY_USE {
        let files = walkdir::WalkDir::new(repository().join("crates").join(name).join("src")).into_iter().flatten();
        for file in files.filter(|file| file.path().extension().is_some_and(|extension| extension == "rs")) {
            assert!(
                !printing.is_match(&std::fs::read_to_string(file.path()).unwrap()),
                "{} prints",
                file.path().display()
            );
        }
    }
}

#[test]
fn the_generated_docs_are_current() {
    for (command, file) in [("schema", "docs/cubinet.schema.json"), ("schema --markdown", "docs/keys.md")] {
        let is_current =
            std::fs::read_to_string(repository().join(file)).unwrap() == Sandbox::new(&[]).ok(command).stdout;
        assert!(is_current, "run `cubinet {command} > {file}`");
    }
}

#[test]
#[ignore = "slow: checks every crate anew"]
fn cubinet_itself_compiles_for_aarch64() {
    Sandbox::new(&[]).run(repository().join(".ci/ports"), &[&program()]).exits(0);
}

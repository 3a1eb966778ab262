//! The manifest's language, without any tool.

use cubinet_manifest::{BaseProfile, Facts, Manifest, Profile, Target, Texts, find_sources};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::path::Path;

const SAMPLE: &str = r#"
[project]
name = "sample"
version = "2.1.0"

[options]
fast = false
order = { default = 4, choices = [2, 4] }

[dependencies]
mpi = { optional = true }

[build]
std = [{ cuda = ">=13", use = 20 }, { use = 14 }]
arch = 80
defines = ["ORDER={option.order}", "INIT={1}"]
when = [
  { option = "fast", os = ["linux", "macos"], defines = "FAST" },
  { found = "!mpi", defines = "ALONE" },
  { compiler = "gcc >=13", defines = "RECENT" },
  { cuda = false, defines = "CPU", arch = 90 },
]

[profile.debug]
defines = "CHECKED"

[bin."{op}_{bits}"]
for-each = { op = ["heat", "wave"], bits = [32, 64] }
sources = "{op}.cu"
defines = "BITS={bits}"

[lib.extra]
only = { option = "order=2" }
"#;

fn targets(text: &str, options: &[(&str, &str)], change: impl FnOnce(&mut Facts)) -> cubinet_base::Result<Vec<Target>> {
    let manifest = Manifest::parse(Path::new("/project"), text)?;
    let given: Vec<_> = options.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let mut facts = Facts::local(Profile::default(), manifest.options(&given)?);
    change(&mut facts);
    manifest
        .project()
        .and(manifest.toolchain(&facts))
        .and(manifest.dependencies(&facts))
        .and(manifest.generators(&facts))?;
    Ok(manifest.targets(&facts)?.0)
}

fn values(texts: &Texts) -> Vec<&str> {
    texts.iter().map(|text| text.value.as_str()).collect()
}

#[test]
fn for_each_makes_every_combination() {
    let all = targets(SAMPLE, &[], |_| ()).unwrap();
    assert_eq!(
        all.iter().map(|target| target.name.value.as_str()).collect::<Vec<_>>(),
        ["heat_32", "heat_64", "wave_32", "wave_64"]
    );
    assert_eq!(all[3].settings.arch.len(), 2);
    assert_eq!(values(&all[3].settings.sources), ["wave.cu"]);
    assert_eq!(values(&all[3].settings.flags.defines), ["ORDER=4", "INIT={1}", "ALONE", "CPU", "BITS=64"]);
    assert_eq!(all[3].settings.flags.std.as_ref().unwrap().value, 14);
}

#[test]
fn conditions_follow_the_facts() {
    let all = targets(SAMPLE, &[("fast", "ON"), ("order", "2")], |facts| {
        (facts.profile, facts.cuda, facts.compiler) =
            (BaseProfile::Debug.into(), "13.0.88".parse().ok(), Some(("gcc", "13.3".parse().unwrap())));
        facts.found.insert("mpi".to_owned());
    });
    let extra = &all.unwrap()[0];
    assert_eq!(values(&extra.settings.flags.defines), ["ORDER=2", "INIT={1}", "FAST", "RECENT", "CHECKED"]);
    assert_eq!((extra.name.value.as_str(), extra.settings.flags.std.as_ref().unwrap().value), ("extra", 20));
    assert!(targets(SAMPLE, &[("order", "3")], |_| ()).is_err());
}

#[test]
fn a_mistake_in_an_unused_part_is_found_too() {
    let error = targets(&SAMPLE.replace("use = 20", "use = 21"), &[], |_| ()).unwrap_err();
    assert_eq!(error.place.unwrap().line(), 14);
}

#[test]
fn globs_are_sorted_and_leave_out_hidden_and_built_files() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["b.cu", "a.cu", ".#a.cu", "src/deep/c.cu", "src/old.cu", "build/made.cu", "[x].cu"] {
        cubinet_base::paths::write_if_changed(&folder.path().join(file), b"").unwrap();
    }
    let found = |patterns: &str| {
        let text = format!("project.name = 'a'\nlib.a.sources = {patterns}");
        values(&find_sources(folder.path(), &targets(&text, &[], |_| ()).unwrap()[0].settings.sources).unwrap())
            .join(" ")
    };
    assert_eq!(found("['b.cu', '**/*.cu', '!src/old.*']"), "b.cu [x].cu a.cu src/deep/c.cu");
    assert_eq!(found("['./src/*.{cu,cpp}', '[x].cu']"), "src/old.cu [x].cu");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), cases: 600, ..Default::default() })]

    #[test]
    fn any_damage_gives_targets_or_an_error_within_the_file(
        start in 0..SAMPLE.len(),
        length in 0..12usize,
        new in r#"(|\[\]|\{\}|"\{"|"é"|-1|true|1\.5|\[\[\]\]|\[\{\}\]|!|=|,|\n)"#,
    ) {
        let text = format!("{}{new}{}", &SAMPLE[..start], &SAMPLE[SAMPLE.len().min(start + length)..]);
        if let Err(error) = targets(&text, &[], |_| ()) {
            prop_assert!(error.place.is_some_and(|place| place.span.end <= text.len()), "{}", error.message);
        }
    }
}

#[test]
fn fuzz_the_manifests_of_the_examples() {
    for example in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples")).unwrap() {
        let Ok(sample) = std::fs::read_to_string(example.unwrap().path().join("cubinet.toml")) else { continue };
        cubinet_fuzz::text(&[&sample], |text| {
            let error = targets(text, &[], |facts| facts.cuda = "12.9.86".parse().ok()).err();
            let place = error.as_ref().and_then(|error| error.place.as_ref());
            assert!(place.is_none_or(|place| place.file.text.get(place.span.clone()).is_some()));
            error.is_none()
        });
    }
}

#[test]
fn fuzz_placeholders() {
    cubinet_fuzz::text(&["a{name}{1}{{name}}"], |text| {
        let filled =
            cubinet_manifest::replace_placeholders(
                text,
                |name| if name == "name" { Some("{x".to_owned()) } else { None },
            );
        assert_eq!(filled, text.replace("{name}", "{x"));
        filled != text
    });
}

const PROFILES: &str = r#"
project.name = "a"
build = { defines = "ALL", when = [{ profile = "debug", defines = "DEBUG_{profile}" }] }
profile.deep = { inherits = "checked", defines = "DEEP", std = 20 }
profile.checked = { inherits = "asan", defines = "CHECKED", std = 14 }
profile.asan.host-flags = "-O1"
"#;

#[test]
fn a_profile_is_laid_over_those_that_it_inherits_from() {
    let manifest = Manifest::parse(Path::new("/project"), PROFILES).unwrap();
    let profile = manifest.profile("deep").unwrap();
    assert_eq!(Vec::from_iter(profile.lineage()), ["debug", "asan", "checked", "deep"]);
    let flags = manifest.shared_settings(&Facts { profile, ..Facts::default() }).unwrap().flags;
    assert_eq!(values(&flags.defines), ["ALL", "DEBUG_deep", "CHECKED", "DEEP"]);
    assert_eq!(values(&flags.host), ["-fsanitize=address", "-fno-omit-frame-pointer", "-O1"]);
    assert_eq!(flags.std.unwrap().value, 20);
    for (old, new, cause) in [
        ("inherits = \"asan\"", "inherits = \"deep\"", "inherits from itself"),
        ("inherits = \"asan\"", "inherits = \"asna\"", "there is no profile `asna`"),
        ("profile.asan", "profile.relaese", "lacks `inherits`"),
        ("profile.deep", "profile.dev", "inherits from no other"),
        ("profile.deep", "profile.'../x'", "cannot name a profile"),
    ] {
        let error = Manifest::parse(Path::new("/project"), &PROFILES.replace(old, new)).unwrap_err();
        assert!(error.message.contains(cause) && error.place.is_some(), "{}", error.message);
    }
}

#[test]
fn only_signs_of_cuda_ask_for_a_toolkit() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["host/a.c", "host/b.cpp", "gpu/a.cu"] {
        cubinet_base::paths::write_if_changed(&folder.path().join(file), b"").unwrap();
    }
    let asks =
        |text: &str| Manifest::parse(folder.path(), &format!("project.name = 'cuda'\n{text}")).unwrap().may_need_cuda();
    for text in [
        "bin.cudalike = { sources = ['host/*', 'host/*.{c,cpp}', '!*.cu'], defines = ['A={profile}', 'B=a.cu'] }",
        "test.a = { run = ['sh', '-c', 'ls *'], env = { arch = 'cuda' } }",
        "options = { cuda = false, path = 'git' }",
        "dependencies.fmt = { git = 'a', tag = 'b', options = { cuda = false } }",
    ] {
        assert!(!asks(text), "{text}");
    }
    for text in [
        "bin.a.sources = '**/*'",
        "bin.a.sources = [{ os = 'linux', use = 'gpu/*.{c,cu}' }]",
        "bin.'{a}' = { for-each.a = ['a.cu'], sources = 'gpu/{a}' }",
        "bin.a = { sources = 'host/b.cpp', files = { sources = 'host/b.cpp', language = 'cuda' } }",
        "lib.a.public-uses = 'cuda.cudart'",
        "generate.a = { run = 'a', outputs = 'a.cu' }",
        "build.arch = 90",
        "dependencies.cutlass = '*'",
        "dependencies.hwloc.conda = 'libhwloc * cuda*'",
    ] {
        assert!(asks(text), "{text}");
    }
}

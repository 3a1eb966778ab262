//! Reads targets. Settings are laid one over another: `[build]`, the profile after those that it inherits from, then the
//! target, each followed by its `when` blocks. A workspace's table comes before its member's. Lists grow and other values are replaced, but only `when` adds to `arch`.

use crate::facts::Facts;
use crate::members::{rebase, rebase_link_flag};
use crate::model::{Binding, Flags, KernelKind, Library, Linkage, Settings, Target, TargetKind, Test, replace};
use crate::node::{At, Node};
use crate::reader::{Reader, check_version};
use cubinet_base::{Result, arch};
use std::path::Path;

const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const DEFAULT_BENCHMARK_TIMEOUT_SECONDS: u64 = 3600;

fn flags(reader: Reader) -> Flags {
    Flags {
        defines: reader.texts("defines"),
        include: reader.texts("include"),
        cuda: reader.texts("cuda-flags"),
        cxx: reader.texts("cxx-flags"),
        c: reader.texts("c-flags"),
        host: reader.texts("host-flags"),
        std: reader.value("std"),
        c_std: reader.value("c-std"),
        as_cuda: reader.text("language").map(|language| language.with(language.value == "cuda")),
    }
}

fn public_flags(reader: Reader) -> Flags {
    Flags {
        cuda: reader.texts("public-cuda-flags"),
        cxx: reader.texts("public-cxx-flags"),
        c: reader.texts("public-c-flags"),
        host: reader.texts("public-host-flags"),
        std: reader.value("public-std"),
        ..Flags::default()
    }
}

/// The blocks under `key` whose conditions hold.
fn blocks<'a>(reader: Reader<'a>, key: &str) -> impl Iterator<Item = Reader<'a>> {
    let blocks = reader.table.get(key).into_iter().flat_map(Node::items);
    blocks.filter(move |block| reader.facts.hold(block)).map(move |block| reader.on(block))
}

fn add_table(settings: &mut Settings, reader: Reader) -> Result<()> {
    if reader.get("arch").is_some() {
        settings.arch.clear();
    }
    [reader].into_iter().chain(blocks(reader, "when")).try_for_each(|block| add_block(settings, block))
}

fn add_block(settings: &mut Settings, reader: Reader) -> Result<()> {
    settings.flags.add(flags(reader));
    for text in reader.texts("arch") {
        let requests = text.read(arch::parse_list)?;
        settings.arch.extend(requests.into_iter().map(|request| text.with(request)));
    }
    replace(&mut settings.rdc, reader.value("rdc"));
    replace(&mut settings.device_lto, reader.value("device-lto"));
    replace(&mut settings.limits.registers, reader.value("max-registers"));
    replace(&mut settings.limits.stack, reader.value("max-stack"));
    replace(&mut settings.limits.no_spills, reader.value("no-spills"));
    replace(&mut settings.hide_static, reader.value("hide-static"));
    replace(&mut settings.cuda_link, reader.value("cuda-link"));
    settings.link_flags.extend(reader.texts("link-flags"));
    settings.uses.extend(reader.texts("uses"));
    settings.sources.extend(reader.texts("sources"));
    settings.public_include.extend(reader.texts("public-include"));
    settings.public_defines.extend(reader.texts("public-defines"));
    settings.public_uses.extend(reader.texts("public-uses"));
    settings.public_flags.add(public_flags(reader));
    settings.public_link_flags.extend(reader.texts("public-link-flags"));
    Ok(())
}

/// The tables of `profile` and of those that it inherits from, in the order in which they are laid.
pub fn profile_tables<'a>(layers: &'a [&'a Node], facts: &'a Facts) -> impl Iterator<Item = &'a Node> {
    facts.profile.lineage().flat_map(move |name| layers.iter().filter_map(move |layer| layer.get("profile")?.get(name)))
}

/// `layers` end in the manifest in `folder`.
pub fn shared_settings(layers: &[&Node], facts: &Facts, folder: &Path) -> Result<Settings> {
    let mut settings = Settings::default();
    for table in layers.iter().filter_map(|layer| layer.get("build")).chain(profile_tables(layers, facts)) {
        add_table(&mut settings, Reader::new(table, facts))?;
    }
    settings.flags.include.iter_mut().for_each(|include| rebase(folder, include));
    settings.link_flags.iter_mut().for_each(|flag| rebase_link_flag(folder, flag));
    Ok(settings)
}

pub fn targets(top: Reader, shared: &Settings) -> Result<(Vec<Target>, Vec<At<String>>)> {
    let (mut targets, mut absent) = (Vec::new(), Vec::new());
    for section in ["lib", "bin", "test", "bench", "extension", "kernel"] {
        let read = |name: At<String>, reader: Reader| {
            let mut settings = shared.clone();
            add_table(&mut settings, reader)?;
            let kind = kind(section, &name, reader)?;
            let files = blocks(reader, "files").map(|block| (block.texts("sources"), flags(block))).collect();
            let install = reader.value_or("install", !matches!(kind, TargetKind::Test(_)));
            Ok((reader.is_wanted(), Target { name, kind, settings, files, install }))
        };
        for (is_wanted, target) in top.each_copy(section, read)? {
            if is_wanted {
                targets.push(target)
            } else if section == "lib" {
                absent.push(target.name)
            } else if section == "kernel" {
                absent.push(target.name.with(format!("kernel.{}", target.name.value)))
            }
        }
    }
    Ok((targets, absent))
}

fn kind(section: &str, name: &At<String>, reader: Reader) -> Result<TargetKind> {
    Ok(match section {
        "lib" => {
            let kinds: Vec<Linkage> = reader.values("kind").unwrap_or_default();
            let checked = |key: &str| reader.text(key).map(check_version).transpose();
            TargetKind::Library(Library {
                kinds: if kinds.is_empty() { vec![Linkage::Static] } else { kinds },
                version: checked("version")?,
                soversion: checked("soversion")?,
                device_link: reader.value_or("device-link", true),
                whole_archive: reader.value_or("whole-archive", false),
            })
        }
        "kernel" => TargetKind::Kernel(reader.value("kind").unwrap_or(name.with(KernelKind::default()))),
        "test" | "bench" => TargetKind::Test(Test {
            is_benchmark: section == "bench",
            framework: reader.value("framework"),
            run: reader.texts("run"),
            args: reader.texts("args"),
            env: reader.pairs("env"),
            gpus: reader.value("gpus").map(|count| count.value),
            timeout_seconds: reader.value_or(
                "timeout",
                if section == "bench" { DEFAULT_BENCHMARK_TIMEOUT_SECONDS } else { DEFAULT_TIMEOUT_SECONDS },
            ),
        }),
        "extension" => {
            let is_identifier = |part: &str| {
                part.starts_with(|c: char| !c.is_ascii_digit())
                    && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            };
            if !name.value.split('.').all(is_identifier) {
                let error = name.error(format!("Python cannot import `{}`", name.value));
                return Err(error.help("name it as a module, such as \"package._core\""));
            }
            TargetKind::Extension(reader.value("binding").unwrap_or(name.with(Binding::C)))
        }
        _ => TargetKind::Program,
    })
}

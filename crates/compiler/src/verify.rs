//! Runs the plain compiler on the same input, and compares.

use crate::context::Context;
use crate::{Family, Outcome, request};
use cubinet_base::{paths, starts_with_any};
use cubinet_engine::{Cost, Job, Status, Streams};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::BTreeSet;
use std::{fs, io};

/// The line for a call that nothing was compared for, or not all.
pub fn not_compared(what: &str, why: &str) -> String {
    format!("cubinet: note: {what} was not compared with a plain compile: {why}\n")
}

/// Turns `outcome` into a failure if the plain compiler gives anything else.
pub fn against_plain(context: &Context, mut outcome: Outcome, oracle_args: Option<Vec<String>>) -> io::Result<Outcome> {
    let Context { engine, compile, request, .. } = context;
    let scratch = crate::scratch::scratch_for(engine, &[])?;
    let output = scratch.path().join(request::default_output("plain", request::extension(&request.output)));
    let depfile = scratch.path().join("plain-depfile");
    let mut args = request.args.clone();
    args.extend(oracle_args.iter().flatten().cloned().chain(["-o".to_owned(), paths::text(&output)]));
    if request.depfile.is_some() {
        args.extend(["-MF".to_owned(), paths::text(&depfile), "-MT".to_owned(), "target".to_owned()]);
    }
    let command = Context::in_scratch(compile.command_with(args), scratch.path());
    let plain = engine.run(&Job::new(command, Streams::Captured, Cost { millis: 0, memory: 600 << 20 }))?;
    let ours = request.outputs(compile);

    let is_same_text = |a, b| message_words(a) == message_words(b);
    let difference = if plain.status != outcome.status {
        Some(format!("the exit code ({})", plain.status.code()))
    } else if !is_same_text(&plain.stdout, &outcome.stdout) || !is_same_text(&plain.stderr, &outcome.stderr) {
        Some(format!("the messages, which are:\n{}", String::from_utf8_lossy(&[plain.stdout, plain.stderr].concat())))
    } else if !plain.status.is_success() {
        None
    } else if let Some(wanted) = &request.depfile
        && prerequisites(&fs::read(&depfile)?, "target") != prerequisites(&fs::read(&ours[1])?, &wanted.target)
    {
        Some("the depfile".to_owned())
    } else if oracle_args.is_some() {
        first_difference(&fs::read(&ours[0])?, &fs::read(&output)?, context.family != Family::Nvcc)
    } else {
        let why = "nvcc puts random names in it, so the plain compiler's own is kept";
        outcome.stderr.extend(not_compared(&format!("the output of {}", request.source), why).bytes());
        paths::copy_atomically(&output, &ours[0])?;
        None
    };
    if let Some(difference) = difference {
        let plain_name = if context.family == Family::Nvcc { "nvcc" } else { "compiler" };
        let message = format!("cubinet: error: {}: the plain {plain_name} differs in {difference}\n", request.source);
        outcome.stderr.extend(message.bytes());
        outcome.status = Status::Exited(1);
        // Otherwise `make` would take it for finished next time.
        paths::remove(&ours[0])?;
    }
    Ok(outcome)
}

/// Names of intermediate files differ from run to run.
fn is_intermediate(word: &str) -> bool {
    ["tmpxft_", "cudafe1", ".ptx", ".cubin"].iter().any(|part| word.contains(part))
}

fn message_words(text: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(text);
    // `ptxas -v` tells how long it took.
    let lines = text.lines().filter(|line| !line.contains(": Compile time = "));
    lines.flat_map(str::split_whitespace).filter(|word| !is_intermediate(word)).map(str::to_owned).collect()
}

fn prerequisites(depfile: &[u8], target: &str) -> BTreeSet<String> {
    let body = String::from_utf8_lossy(depfile.get(target.len()..).unwrap_or_default());
    body.split_whitespace().filter(|word| *word != "\\").map(str::to_owned).collect()
}

/// Compares code, data, relocations and symbols. LTO streams and nvcc's debug information hold intermediate names.
fn first_difference(ours: &[u8], plain: &[u8], with_debug: bool) -> Option<String> {
    if ours == plain {
        return None;
    }
    let (Ok(ours), Ok(plain)) = (object::File::parse(ours), object::File::parse(plain)) else {
        return Some("the output".to_owned());
    };
    let (ours, plain) = (parts(&ours, with_debug), parts(&plain, with_debug));
    match ours.iter().zip(&plain).find(|(a, b)| a != b) {
        Some(((description, _), _)) => Some(description.clone()),
        None if ours.len() != plain.len() => Some("the number of sections or symbols".to_owned()),
        None => None,
    }
}

/// Each part's description and content.
fn parts(file: &object::File, with_debug: bool) -> Vec<(String, Vec<u8>)> {
    let stable = |name: object::Result<&str>| name.ok().filter(|name| !is_intermediate(name)).unwrap_or("").to_owned();
    let is_left_out = |name: &str| {
        !with_debug && name.starts_with(".debug")
            || starts_with_any(name, &[".rel", ".symtab", ".strtab", ".shstrtab", ".gnu.lto_", ".gnu.debuglto_"])
    };
    let mut parts = Vec::new();
    for section in file.sections().filter(|section| !is_left_out(&stable(section.name()))) {
        let name = stable(section.name());
        parts.push((format!("the section {name}"), section.data().unwrap_or_default().to_vec()));
        let relocations = format!("{:?}", section.relocations().collect::<Vec<_>>());
        parts.push((format!("the relocations of {name}"), relocations.into_bytes()));
    }
    let symbols = file.symbols().filter(|symbol| symbol.kind() != SymbolKind::File);
    for symbol in symbols.filter(|symbol| !stable(symbol.name()).contains("lto_")) {
        let place = format!("{:?}", (symbol.section(), symbol.address(), symbol.size(), symbol.flags()));
        parts.push((format!("the symbol {}", stable(symbol.name())), place.into_bytes()));
    }
    parts
}

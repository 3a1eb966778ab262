//! Writes a user's text so that it passes through nvcc unchanged.
//!
//! nvcc splits an option's value at commas and takes backslashes out. It then pastes the pieces into a shell command.

use cubinet_base::escaped;

fn as_one_value(text: &str) -> String {
    escaped(text, r#"\,""#)
}

/// nvcc puts a macro in double quotes, and escapes only the quotes within.
pub fn define(definition: &str) -> String {
    format!("-D{}", as_one_value(&escaped(definition, r"\$`")))
}

/// One argument for the host compiler. nvcc does not quote these at all.
pub fn for_host(arg: &str) -> String {
    let is_plain = arg.chars().all(|c| c.is_alphanumeric() || "-_=+./:,@%".contains(c));
    if is_plain { format!("-Xcompiler={}", as_one_value(arg)) } else { always_for_host(arg) }
}

/// Like [`for_host`], and in quotes whatever it holds.
pub fn always_for_host(arg: &str) -> String {
    format!("-Xcompiler={}", as_one_value(&format!("'{}'", arg.replace('\'', r"'\''"))))
}

/// `option` is `-I` or `-isystem`. If one folder must go round nvcc, all do, which keeps their order.
pub fn folders(option: &str, folders: &[String]) -> Vec<String> {
    let args = folders.iter().flat_map(|folder| [option.to_owned(), folder.clone()]);
    if folders.iter().any(|folder| folder.contains([',', '"', '\'', '`', '\\'])) {
        args.map(|arg| for_host(&arg)).collect()
    } else {
        args.collect()
    }
}

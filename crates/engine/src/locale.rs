//! A compiler's output may depend on the locale's encoding, and only its messages on the rest. So CI and a laptop
//! in another language share the results that have no messages.

pub const VARIABLES: [&str; 5] = ["LC_ALL", "LC_CTYPE", "LANG", "LC_MESSAGES", "LANGUAGE"];

/// Set if messages will be shown on a terminal. The preloaded library then has compilers write them as they would there.
pub const TERMINAL_VARIABLE: &str = "CUBINET_TERMINAL";

fn value(name: &str) -> String {
    std::env::var_os(name).map(cubinet_base::paths::text).unwrap_or_default()
}

/// `UTF-8`, or else the name of the locale that decides the encoding.
pub fn encoding() -> String {
    let name = VARIABLES[..3].iter().map(|name| value(name)).find(|name| !name.is_empty()).unwrap_or_default();
    if name.to_lowercase().replace('-', "").ends_with(".utf8") { "UTF-8".to_owned() } else { name }
}

/// All that the wording and the colours of messages depend on.
pub(crate) fn of_messages() -> Vec<String> {
    let of_terminal: &[&str] =
        if value(TERMINAL_VARIABLE).is_empty() { &[] } else { &["TERM", "COLORTERM", "COLUMNS"] };
    VARIABLES.iter().chain(of_terminal).map(|name| value(name)).collect()
}

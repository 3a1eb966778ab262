//! A compiler's output may depend on the locale's encoding, and only its messages on the rest. So CI and a laptop
//! in another language share the results that have no messages.

pub const VARIABLES: [&str; 5] = ["LC_ALL", "LC_CTYPE", "LANG", "LC_MESSAGES", "LANGUAGE"];

fn value(name: &str) -> String {
    std::env::var_os(name).map(cubinet_base::paths::text).unwrap_or_default()
}

/// `UTF-8`, or else the name of the locale that decides the encoding.
pub fn encoding() -> String {
    let name = VARIABLES[..3].iter().map(|name| value(name)).find(|name| !name.is_empty()).unwrap_or_default();
    if name.to_lowercase().replace('-', "").ends_with(".utf8") { "UTF-8".to_owned() } else { name }
}

/// All that the wording of messages depends on.
pub(crate) fn of_messages() -> Vec<String> {
    VARIABLES.map(value).into()
}

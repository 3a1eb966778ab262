//! SPDX licence expressions, as an index checks them.

use cubinet_base::{Diagnostic, Result};
use spdx::identifiers::{EXCEPTIONS, LICENSES};

const OWN_LICENSE: &str = "LicenseRef-";

/// The expression with each name in SPDX's own spelling.
pub fn license_expression(text: &str) -> Result<String> {
    let refuse = |cause: String| {
        Diagnostic::usage(format!("{text:?} is not an SPDX expression: {cause}")).help(
            "take the names from https://spdx.org/licenses, as in \"BSD-3-Clause\" or \"MIT OR Apache-2.0\"; \
             for terms of your own, write \"LicenseRef-Proprietary\"",
        )
    };
    let spaced = text.replace('(', " ( ").replace(')', " ) ");
    let (mut words, mut depth, mut expected) = (Vec::new(), 0, Expected::License);
    for word in spaced.split_whitespace() {
        let upper = word.to_ascii_uppercase();
        let (spelled, next) = match (expected, upper.as_str()) {
            (Expected::License, "(") => {
                depth += 1;
                (upper, Expected::License)
            }
            (Expected::License, _) => {
                let name = license_name(word).ok_or_else(|| refuse(format!("no licence is named `{word}`")))?;
                (name, Expected::OperatorOrWith)
            }
            (Expected::Exception, _) => {
                let known = EXCEPTIONS.iter().find(|exception| exception.name.eq_ignore_ascii_case(word));
                let known = known.ok_or_else(|| refuse(format!("no exception is named `{word}`")))?;
                (known.name.to_owned(), Expected::Operator)
            }
            (Expected::OperatorOrWith, "WITH") => (upper, Expected::Exception),
            (_, "AND" | "OR") => (upper, Expected::License),
            (_, ")") if depth > 0 => {
                depth -= 1;
                (upper, Expected::Operator)
            }
            _ => return Err(refuse(format!("`{word}` stands where `AND` or `OR` should"))),
        };
        words.push(spelled);
        expected = next;
    }
    if depth > 0 || matches!(expected, Expected::License | Expected::Exception) {
        return Err(refuse("it ends too early".to_owned()));
    }
    Ok(words.join(" ").replace("( ", "(").replace(" )", ")"))
}

#[derive(Clone, Copy)]
enum Expected {
    License,
    Exception,
    Operator,
    OperatorOrWith,
}

fn license_name(word: &str) -> Option<String> {
    if let Some((start, own)) = word.split_at_checked(OWN_LICENSE.len())
        && start.eq_ignore_ascii_case(OWN_LICENSE)
        && !own.is_empty()
        && own.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
    {
        return Some(format!("{OWN_LICENSE}{own}"));
    }
    let (name, or_later) = word.strip_suffix('+').map_or((word, ""), |name| (name, "+"));
    // The crate lists this word too, which names no licence.
    let mut licenses = LICENSES.iter().filter(|license| license.name != "NOASSERTION");
    let known = licenses.find(|license| license.name.eq_ignore_ascii_case(name))?;
    Some(format!("{}{or_later}", known.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_checked_and_respelled() {
        let written = "( mit or apache-2.0 with llvm-exception )and GPL-2.0+ AND licenseref-Mine";
        let spelled = "(MIT OR Apache-2.0 WITH LLVM-exception) AND GPL-2.0+ AND LicenseRef-Mine";
        assert_eq!(license_expression(written).unwrap(), spelled);
        let names = ["BSD", "Apache 2.0", "Proprietary", "NOASSERTION", "LicenseRef-", "MIT/Zlib", "MIT WITH Zlib"];
        for text in names.into_iter().chain(["", "MIT OR", ")MIT(", "(MIT", "()", "(MIT) WITH LLVM-exception"]) {
            assert!(license_expression(text).is_err(), "{text}");
        }
    }

    #[test]
    fn fuzz_expressions() {
        cubinet_fuzz::text(&["(MIT OR Apache-2.0 WITH LLVM-exception) AND GPL-2.0+"], |text| {
            let Ok(spelled) = license_expression(text) else { return false };
            assert_eq!(license_expression(&spelled).unwrap(), spelled);
            true
        });
    }
}

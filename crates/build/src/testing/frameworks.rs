//! How GoogleTest and Catch2 list their cases, run one, and say how it went.

use cubinet_base::{escaped, strings, unique};
use cubinet_manifest::Framework;

/// What a program's output says of the one case that it was to run.
#[derive(Debug, PartialEq, Eq)]
pub enum Summary {
    Ran,
    Skipped,
    /// The program ended before the case did.
    Missing,
}

fn has_option(args: &[String], names: &[&str]) -> bool {
    args.iter().any(|arg| names.contains(&arg.split(['=', ':']).next().unwrap_or(arg)))
}

/// All the arguments that make the program list its cases. `args` are those that it runs with.
pub fn listing_args(framework: Framework, args: &[String]) -> Vec<String> {
    if framework == Framework::Gtest {
        return [args, &strings(["--gtest_list_tests"])].concat();
    }
    // These would change the list's form or its place, and Catch2 takes none of them twice.
    let replaced = ["-r", "--reporter", "-o", "--out", "-v", "--verbosity", "--order"];
    let (mut kept, mut given) = (Vec::new(), args.iter());
    while let Some(arg) = given.next() {
        if replaced.contains(&arg.as_str()) {
            given.next();
        } else if !has_option(std::slice::from_ref(arg), &replaced) {
            kept.push(arg.clone());
        }
    }
    [kept, strings(["--list-tests", "--reporter", "xml", "--order", "decl"])].concat()
}

/// Catch2 hides the cases that are tagged as benchmarks. `args` that choose cases themselves stay as they are.
pub fn with_benchmarks(framework: Framework, args: &[String]) -> Vec<String> {
    let chooses = args.iter().any(|arg| !arg.starts_with('-') && arg.parse::<f64>().is_err());
    if framework == Framework::Gtest || chooses {
        args.to_vec()
    } else {
        [args, &strings(["~[.],[!benchmark]"])].concat()
    }
}

pub struct ListedCase {
    pub name: String,
    /// The argument that runs it alone.
    pub selector: String,
}

/// `None` if `listing` is not the framework's.
pub fn cases(framework: Framework, listing: &str) -> Option<Vec<ListedCase>> {
    if framework == Framework::Gtest {
        let case = |name: String| ListedCase { selector: format!("--gtest_filter={name}"), name };
        return Some(gtest_cases(listing).into_iter().map(case).collect());
    }
    let all = catch2_cases(listing)?;
    let case = |name: &String| ListedCase { name: name.clone(), selector: catch2_selector(name, &all) };
    Some(unique(all.iter().map(|case| &case.name)).into_iter().map(case).collect())
}

/// Those of `args` that go before a case's selector.
pub fn running_args(framework: Framework, args: &[String]) -> Vec<String> {
    // Catch2 joins the selector only to the last alternative in `[a],[b]`. The listing has had them all.
    let has_alternatives = |index: usize| {
        let (arg, before) = (&args[index], index.checked_sub(1).map_or("", |before| &args[before]));
        let has_tag = arg.trim_start_matches('~').starts_with('[') && !["-c", "--section"].contains(&before);
        arg.contains(',') && (has_tag || index == 0 && !arg.starts_with('-'))
    };
    let kept = (0..args.len()).filter(|index| framework == Framework::Gtest || !has_alternatives(*index));
    kept.map(|index| args[index].clone()).collect()
}

/// Each suite, then its cases indented, with comments after `#`.
fn gtest_cases(listing: &str) -> Vec<String> {
    let (mut suite, mut cases) = ("", Vec::new());
    for line in listing.lines().map(|line| line.split("  #").next().unwrap_or(line).trim_end()) {
        match line.strip_prefix("  ") {
            Some(case) if !suite.is_empty() => cases.push(format!("{suite}{case}")),
            _ => suite = if line.ends_with('.') && !line.contains(' ') { line } else { "" },
        }
    }
    cases
}

struct Catch2Case {
    name: String,
    is_hidden: bool,
}

/// XML, as the plain list cannot be told from what the program itself prints. In text, Catch2 escapes only these.
fn catch2_cases(listing: &str) -> Option<Vec<Catch2Case>> {
    let cases = listing.split_once("<MatchingTests")?.1.split("<Name>").skip(1);
    let case = |text: &str| {
        let (name, rest) = text.split_once("</Name>")?;
        let name = name.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
        Some(Catch2Case { name, is_hidden: rest.contains("[.]") })
    };
    Some(cases.filter_map(case).collect())
}

/// Catch2 takes a `*` at either end for any text, and has no escape for it. A second one there makes the first count
/// as itself, so that only longer names match too, and those are then excluded.
fn catch2_selector(name: &str, all: &[Catch2Case]) -> String {
    let pattern = |name: &str| {
        let star = |is_there: bool| if is_there { "*" } else { "" };
        let (start, end) = (star(name.trim().starts_with('*')), star(name.trim().ends_with('*')));
        // In quotes, no name passes for an option or a tag. The space, which is not compared, hides a leading `exclude:`.
        format!("\" {start}{}{end}\"", escaped(name.trim(), r#"\,""#))
    };
    let (mut selector, own) = (pattern(name), name.trim().to_ascii_lowercase());
    if own.starts_with('*') || own.ends_with('*') {
        let is_longer = |other: &&Catch2Case| {
            let other = other.name.trim().to_ascii_lowercase();
            other != own && other.contains(&own)
        };
        for other in all.iter().filter(is_longer) {
            selector.extend(["~".to_owned(), pattern(&other.name)]);
        }
        // A name also selects hidden cases, which the listing may not have shown.
        if !all.iter().any(|case| case.name == name && case.is_hidden) {
            selector.push_str("~[.]");
        }
    }
    selector
}

/// `args` are those that the program ran with.
pub fn summary(framework: Framework, output: &str, args: &[String]) -> Summary {
    let (has_skipped, has_ended) = match framework {
        Framework::Gtest => (output.contains("[  SKIPPED ]"), output.contains("[  PASSED  ] 1 test")),
        Framework::Catch2 => {
            let totals = output.lines().rfind(|line| line.contains("test cases: ")).unwrap_or_default();
            let is_elsewhere = has_option(args, &["-r", "--reporter", "-o", "--out"]);
            let has_ended = !totals.is_empty() || output.contains("All tests passed") || is_elsewhere;
            (totals.contains("skipped") && !totals.contains("failed") && !totals.contains("passed"), has_ended)
        }
    };
    match (has_skipped, has_ended) {
        (true, _) => Summary::Skipped,
        (_, true) => Summary::Ran,
        _ => Summary::Missing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GTEST: &str = "Running main() from gtest_main.cc\nSum.\n  Empty\n  Large\nSizes/Scan/0.  # TypeParam = int\n  Works/1  # GetParam() = 4\nbye now.\n  junk\n";
    const CATCH2: &str = "hello <Name>x</Name>\n<MatchingTests>\n<TestCase><Name>a &lt;int> &amp;lt;</Name><ClassName/></TestCase>\n<TestCase><Name>é</Name></TestCase>";

    #[test]
    fn a_listing_gives_full_names() {
        assert_eq!(gtest_cases(GTEST), ["Sum.Empty", "Sum.Large", "Sizes/Scan/0.Works/1"]);
        let names = Vec::from_iter(catch2_cases(CATCH2).unwrap().into_iter().map(|case| case.name));
        assert_eq!(names, ["a <int> &lt;", "é"]);
        assert!(catch2_cases("2 test cases").is_none());
    }

    #[test]
    fn a_star_in_a_name_selects_no_other_case() {
        let listing = "<MatchingTests><Name>p*</Name><Name>P**</Name><Tags>[.]</Tags><Name>pq</Name>";
        let selectors = Vec::from_iter(cases(Framework::Catch2, listing).unwrap().into_iter().map(|it| it.selector));
        assert_eq!(selectors, [r#"" p**"~" P***"~[.]"#, r#"" P***""#, r#"" pq""#]);
    }

    #[test]
    fn alternatives_are_left_to_the_listing() {
        let args = strings(["a,b", "-s", "[a],[b]", "[c]", "-c", "[d], e", "--sizes", "1,2"]);
        assert_eq!(running_args(Framework::Catch2, &args), ["-s", "[c]", "-c", "[d], e", "--sizes", "1,2"]);
        assert_eq!(running_args(Framework::Gtest, &args), args);
    }

    #[test]
    fn fuzz_lists_of_cases() {
        cubinet_fuzz::text(&[GTEST], |text| {
            gtest_cases(text).iter().inspect(|case| assert!(case.contains('.'))).count() > 0
        });
        cubinet_fuzz::text(&[CATCH2], |text| {
            let cases = cases(Framework::Catch2, text).unwrap_or_default();
            cases.iter().inspect(|case| assert!(case.selector.starts_with('"'))).count() > 0
        });
    }
}

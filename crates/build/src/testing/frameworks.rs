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

/// `None` if `listing` is not the framework's.
pub fn cases(framework: Framework, listing: &str) -> Option<Vec<String>> {
    match framework {
        Framework::Gtest => Some(gtest_cases(listing)),
        Framework::Catch2 => catch2_cases(listing),
    }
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

/// XML, as the plain list cannot be told from what the program itself prints. In text, Catch2 escapes only these.
fn catch2_cases(listing: &str) -> Option<Vec<String>> {
    let names = listing.split_once("<MatchingTests")?.1.split("<Name>").skip(1);
    let text = |rest: &str| {
        Some(rest.split_once("</Name>")?.0.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
    };
    Some(unique(names.filter_map(text)))
}

/// The argument that runs this case alone.
pub fn selector(framework: Framework, case: &str) -> String {
    match framework {
        Framework::Gtest => format!("--gtest_filter={case}"),
        // In quotes, no name passes for an option or a tag. The space, which is not compared, hides a leading `exclude:`.
        Framework::Catch2 => format!("\" {}\"", escaped(case, r#"\,""#)),
    }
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
        assert_eq!(catch2_cases(CATCH2).unwrap(), ["a <int> &lt;", "é"]);
        assert_eq!(catch2_cases("2 test cases"), None);
    }

    #[test]
    fn fuzz_lists_of_cases() {
        cubinet_fuzz::text(&[GTEST], |text| {
            gtest_cases(text).iter().inspect(|case| assert!(case.contains('.'))).count() > 0
        });
        cubinet_fuzz::text(&[CATCH2], |text| {
            let cases = catch2_cases(text).unwrap_or_default();
            cases.iter().inspect(|case| assert!(selector(Framework::Catch2, case).starts_with('"'))).count() > 0
        });
    }
}

//! Test results in JUnit's XML, which CI services read.

use super::result::{TestResult, Verdict};

/// XML has no way to write most control characters.
fn escaped(text: &str) -> String {
    let allowed =
        text.replace(|c: char| c.is_control() && !"\n\t".contains(c) || matches!(c, '\u{fffe}' | '\u{ffff}'), "");
    allowed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn counts(results: &[TestResult]) -> String {
    let failures = results.iter().filter(|result| result.verdict.is_failure()).count();
    let skipped = results.iter().filter(|result| result.verdict == Verdict::Skipped).count();
    let seconds: f64 = results.iter().map(|result| result.seconds).sum();
    format!(r#"tests="{}" failures="{failures}" errors="0" skipped="{skipped}" time="{seconds:.3}""#, results.len())
}

/// `results` of one target stand together.
pub fn report(results: &[TestResult]) -> String {
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", counts(results));
    for suite in results.chunk_by(|a, b| a.target == b.target) {
        let target = escaped(&suite[0].target);
        xml += &format!("  <testsuite name=\"{target}\" {}>\n", counts(suite));
        for result in suite {
            let element = match result.verdict {
                Verdict::Passed => String::new(),
                Verdict::Skipped => format!("<skipped message=\"{}\"/>", escaped(&result.detail)),
                Verdict::Failed | Verdict::TimedOut => format!("<failure message=\"{}\"/>", escaped(&result.detail)),
            };
            let (name, output) = (escaped(&result.name), escaped(&result.output));
            xml += &format!(
                "    <testcase classname=\"{target}\" name=\"{name}\" time=\"{:.3}\">{element}<system-out>{output}</system-out></testcase>\n",
                result.seconds
            );
        }
        xml.push_str("  </testsuite>\n");
    }
    xml + "</testsuites>\n"
}

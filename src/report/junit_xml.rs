//! What `junit-report` is given: text that stays text, and times that Jenkins accepts.

use std::time::SystemTime;

use anyhow::Result;
use junit_report::{Duration, Report, TestResult};

use crate::diagnostic::printable;
use crate::model::joined;
use crate::model::verdict::Gate;

const LONGEST_SECONDS: f64 = 1e9;

#[derive(Default)]
pub struct TestSuite {
    pub name: String,
    pub host: Option<String>,
    /// Without one, the present time is written.
    pub started: Option<SystemTime>,
    pub cases: Vec<TestCase>,
    pub output: Vec<String>,
}

#[derive(Default)]
pub struct TestCase {
    pub name: String,
    pub classname: String,
    pub file: Option<String>,
    pub seconds: f64,
    /// Absent if it passed.
    pub result: Option<TestResult>,
    pub output: Vec<String>,
}

impl TestSuite {
    pub fn new(name: &str, cases: Vec<TestCase>) -> Self {
        Self { name: name.to_owned(), cases, ..Self::default() }
    }
}

impl TestCase {
    pub fn new(classname: &str, name: &str) -> Self {
        Self { classname: classname.to_owned(), name: name.to_owned(), ..Self::default() }
    }

    /// `kind` names the verdict. Unless it is `skipped`, a green case has passed.
    pub fn with_verdict(self, gate: Gate, kind: &str, message: &str, lines: Vec<String>) -> Self {
        let (type_, message, cause) = (kind.to_owned(), printable(message), text(&lines));
        let result = match gate {
            Gate::Green => (kind == "skipped").then_some(TestResult::SkippedWithCause { type_, message, cause }),
            Gate::Error => Some(TestResult::Error { type_, message, cause }),
            Gate::Failure => Some(TestResult::Failure { type_, message, cause }),
        };
        Self { result, ..self }
    }
}

/// The crate prints times as floats, so 1,118 ms would be `1.1179999999999999`. The schema of Jenkins's xUnit plugin
/// refuses more than three decimals.
fn prints_cleanly(time: Duration) -> bool {
    time.as_seconds_f64().to_string().split_once('.').is_none_or(|(_, decimals)| decimals.len() <= 3)
}

/// The first millisecond from `time` on that prints cleanly, both alone and when it is added to `rest`.
fn clean_time(mut time: Duration, rest: Duration) -> Duration {
    while !(prints_cleanly(time) && prints_cleanly(time + rest)) {
        time += Duration::MILLISECOND;
    }
    time
}

/// The crate neither escapes what XML forbids, nor keeps the text from ending its CDATA section.
fn text(lines: &[String]) -> Option<String> {
    let text = joined(lines.iter().map(|line| printable(line)), "\n");
    (!lines.is_empty()).then(|| text.replace("]]>", "]]]]><![CDATA[>"))
}

fn test_case(case: TestCase) -> junit_report::TestCase {
    let time = Duration::milliseconds((case.seconds.clamp(0.0, LONGEST_SECONDS) * 1e3).round() as i64);
    junit_report::TestCase {
        name: printable(&case.name),
        time: clean_time(time, Duration::ZERO),
        result: case.result.unwrap_or(TestResult::Success),
        classname: Some(printable(&case.classname)),
        filepath: case.file.as_deref().map(printable),
        system_out: text(&case.output),
        system_err: None,
    }
}

fn test_suite(given: TestSuite) -> junit_report::TestSuite {
    let mut suite = junit_report::TestSuite::new(&printable(&given.name));
    suite.hostname = given.host.as_deref().map_or(suite.hostname, printable);
    suite.timestamp = given.started.map_or(suite.timestamp, Into::into);
    suite.system_out = text(&given.output);
    suite.add_testcases(given.cases.into_iter().map(test_case));
    // A suite's time is the sum of its cases, and must print cleanly too.
    let total = suite.time();
    if let Some(longest) = suite.testcases.iter_mut().max_by_key(|case| case.time) {
        longest.time = clean_time(longest.time, total - longest.time);
    }
    suite
}

pub fn document(suites: impl IntoIterator<Item = TestSuite>) -> Result<Vec<u8>> {
    let (mut report, mut xml) = (Report::new(), Vec::new());
    report.add_testsuites(suites.into_iter().map(test_suite));
    report.write_xml(&mut xml)?;
    xml.push(b'\n');
    Ok(xml)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suite(seconds: &[f64]) -> TestSuite {
        let cases = seconds.iter().map(|&seconds| TestCase { seconds, ..TestCase::default() });
        TestSuite { cases: cases.collect(), ..TestSuite::default() }
    }

    #[test]
    fn times_have_at_most_three_decimals_and_stay_near_the_truth() {
        let mut rng = fastrand::Rng::with_seed(1);
        let singles = (0..5000).map(|ms| vec![f64::from(ms) / 1e3]);
        let sums = (0..2000).map(|_| [1.0, 100.0, 30_000.0].map(|most| rng.f64() * most).to_vec());
        let all: Vec<Vec<f64>> = singles.chain(sums).collect();
        let xml = String::from_utf8(document(all.iter().map(|seconds| suite(seconds))).unwrap()).unwrap();
        let xml = roxmltree::Document::parse(&xml).unwrap();
        let written = xml.descendants().filter_map(|node| node.attribute("time"));
        let expected = all.iter().flat_map(|cases| [cases.iter().sum()].into_iter().chain(cases.iter().copied()));
        let three_decimals = regex_lite::Regex::new(r"^\d+(\.\d{1,3})?$").unwrap();
        for (text, seconds) in itertools::zip_eq(written, expected) {
            assert!(three_decimals.is_match(text), "{text}");
            assert!((text.parse::<f64>().unwrap() - seconds).abs() < 0.02, "{text} for {seconds}");
        }
    }

    #[test]
    fn a_time_that_is_no_time_is_written_as_one() {
        let times = test_suite(suite(&[f64::NAN, -1.0, f64::INFINITY])).testcases;
        assert_eq!(times.iter().map(|case| case.time.whole_seconds()).collect::<Vec<_>>(), [0, 0, 1_000_000_000]);
    }
}

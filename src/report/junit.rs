//! `junit.xml`: a `testsuite` for each file, and a `testcase` for each case.

use std::collections::BTreeMap;

use anyhow::Result;
use junit_report::{Duration, OffsetDateTime, Report, TestCase, TestCaseBuilder, TestSuite};

use super::explain::phrases::against_baseline;
use super::results::{Case, Detail, Results};
use super::wording::{check_figures, explanation, heading, marks, seconds, together};
use crate::diagnostic::printable;
use crate::model::joined;
use crate::model::verdict::{Gate, Verdict};

/// Readers cut or refuse large reports, and `results.json` has everything.
const MOST_TRANSFERS_SHOWN: usize = 64;

/// junit-report writes what it is given, so characters that XML forbids are spelled out, and `]]>` is split.
pub fn cdata(lines: impl IntoIterator<Item = String>) -> String {
    joined(lines.into_iter().map(|line| printable(&line)), "\n").replace("]]>", "]]]]><![CDATA[>")
}

fn figures(case: &Case<'_>) -> Vec<String> {
    match case.detail {
        Detail::Check(result) => check_figures(result).map(|figures| figures.join(", ")).into_iter().collect(),
        Detail::Run(result) => {
            let transfers = result.run.transfers.iter().take(MOST_TRANSFERS_SHOWN).filter_map(|measured| {
                let unit = measured.transfer.unit();
                let comparison = measured
                    .baseline
                    .as_ref()
                    .map_or(String::new(), |comparison| format!("; {}", against_baseline(comparison, unit)));
                Some(format!("{}: {}{comparison}", measured.transfer.name(), unit.show(measured.figure()?)))
            });
            together(result).into_iter().chain(transfers).collect()
        }
    }
}

fn test_case(case: &Case<'_>, simulated: bool) -> TestCase {
    let (name, time) = (printable(case.id), Duration::saturating_seconds_f64(seconds(case).clamp(0.0, 1e9)));
    let (verdict, lines) = (case.judgement.verdict, explanation(case));
    let message = printable(lines.first().map_or("", String::as_str));
    let mut builder = match (case.judgement.gate, verdict) {
        (Gate::Failure, _) => TestCaseBuilder::failure(&name, time, verdict.name(), &message),
        (Gate::Error, _) => TestCaseBuilder::error(&name, time, verdict.name(), &message),
        (Gate::Green, Verdict::Skipped) => TestCaseBuilder::skipped_with_cause(&name, verdict.name(), &message),
        (Gate::Green, _) => TestCaseBuilder::success(&name, time),
    };
    let summary = format!("{}{}{}", if simulated { "SIMULATED " } else { "" }, verdict.name(), marks(case));
    let output = [summary]
        .into_iter()
        .chain(figures(case))
        .chain(lines.iter().filter(|_| case.judgement.gate == Gate::Green).cloned());
    // Jenkins splits a class name at its last dot.
    builder.set_classname(&printable(&case.test.file).replace('.', "_")).set_filepath(&printable(&case.test.path));
    builder.set_system_out(&cdata(output)).set_trace(&cdata(lines)).build()
}

pub fn incomplete(why: &str) -> TestCase {
    let first_line = printable(why.lines().next().unwrap_or(why));
    let mut builder = TestCaseBuilder::error("incomplete", Duration::ZERO, "incomplete", &first_line);
    builder.set_classname("tb-suite").set_trace(&cdata(why.lines().map(str::to_owned))).build()
}

pub fn render(results: &Results) -> Result<Vec<u8>> {
    let mut files: BTreeMap<&str, Vec<TestCase>> = BTreeMap::new();
    for case in results.cases() {
        files.entry(&case.test.file).or_default().push(test_case(&case, results.header.simulated));
    }
    if let Some(why) = results.header.why_incomplete() {
        files.entry("tb-suite").or_default().push(incomplete(why));
    }
    let started =
        humantime::parse_rfc3339(&results.header.started).map_or(OffsetDateTime::UNIX_EPOCH, OffsetDateTime::from);
    let mut report = Report::new();
    for (file, cases) in files {
        let mut suite = TestSuite::new(&printable(file));
        suite.hostname = printable(&results.header.host);
        suite.set_timestamp(started);
        suite.set_system_out(&cdata(heading(results)));
        suite.add_testcases(cases);
        report.add_testsuite(suite);
    }
    finish(&report)
}

pub fn finish(report: &Report) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    report.write_xml(&mut bytes)?;
    bytes.push(b'\n');
    Ok(bytes)
}

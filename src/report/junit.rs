//! `junit.xml`: a `testsuite` for each file, and a `testcase` for each case.

use std::collections::{BTreeMap, HashMap};
use std::time::UNIX_EPOCH;

use super::explain::phrases::{compared_with, sensitivity};
use super::junit_xml::{TestCase, TestSuite};
use super::results::{Case, CauseText, Detail, Results};
use super::wording::{check_figures, explanation, heading, marks, seconds, slowest, time_held, together};
use crate::model::verdict::Gate;
use crate::sys::environment;

/// Readers cut or refuse large reports, and `results.json` has everything.
const MOST_TRANSFERS_SHOWN: usize = 64;

fn figures(case: &Case<'_>) -> Vec<String> {
    match case.detail {
        Detail::Check(result) => check_figures(result).map(|figures| figures.join(", ")).into_iter().collect(),
        Detail::Run(result) => {
            let transfers = result.run.transfers.iter().take(MOST_TRANSFERS_SHOWN).filter_map(|measured| {
                let (name, unit) = (measured.transfer.name(), measured.transfer.unit());
                let other = if measured.against.is_some() { "reference" } else { "baseline" };
                Some(match &measured.comparison() {
                    Some(change) => {
                        format!("{name}: {}; {}", compared_with(other, change, unit), sensitivity(change, unit))
                    }
                    None => format!("{name}: {}", unit.show(measured.figure()?)),
                })
            });
            together(result).into_iter().chain(transfers).chain(slowest(result).and_then(time_held)).collect()
        }
    }
}

fn test_case(case: &Case<'_>, cause: Option<&CauseText>, simulated: bool) -> TestCase {
    let (gate, kind, own_lines) = (case.judgement.gate, case.judgement.verdict.name(), explanation(case));
    let summary = format!("{}{kind}{}", if simulated { "SIMULATED " } else { "" }, marks(case));
    let test_case = TestCase {
        // GitLab links to it. Jenkins has no use for it, and its xUnit plugin refuses a report that has it.
        file: environment::variable("JENKINS_URL").is_none().then(|| case.test.path.clone()),
        seconds: seconds(case),
        output: [vec![summary], figures(case), if gate == Gate::Green { own_lines.clone() } else { Vec::new() }]
            .concat(),
        // Jenkins splits a class name at its last dot.
        ..TestCase::new(&case.test.file.replace('.', "_"), case.id)
    };
    let reason = own_lines.first().cloned().unwrap_or_default();
    let Some(CauseText { title, facts, .. }) = cause else {
        return test_case.with_verdict(gate, kind, &reason, own_lines);
    };
    // Many people see only the message, so it starts with what the case shares with other red ones.
    let facts = facts.iter().map(|fact| format!("fact: {fact}"));
    let lines = [format!("cause: {title}")].into_iter().chain(facts).chain(own_lines).collect();
    test_case.with_verdict(gate, kind, &format!("{title}. In this case: {reason}"), lines)
}

pub fn suites(results: &Results) -> Vec<TestSuite> {
    let header = &results.header;
    // A case with several causes gets the first. The other kinds of cause only repeat the case's own reason.
    let causes = results.causes.iter().rev().filter(|cause| cause.blames_transfers);
    let cause_of: HashMap<&str, &CauseText> =
        causes.flat_map(|cause| cause.cases.iter().map(move |id| (id.as_str(), cause))).collect();
    let mut files: BTreeMap<&str, Vec<TestCase>> = BTreeMap::new();
    for case in results.cases() {
        let cause = cause_of.get(case.id).copied();
        files.entry(&case.test.file).or_default().push(test_case(&case, cause, header.simulated));
    }
    let suites = files.into_iter().map(|(file, cases)| TestSuite {
        name: file.to_owned(),
        host: Some(header.host.clone()),
        started: header.start_time().map(|since| UNIX_EPOCH + since),
        cases,
        output: heading(results),
    });
    suites.collect()
}

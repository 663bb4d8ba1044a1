//! The cases in a few lines: by file, by the reason for a skip, by their notes, and those that passed with a reservation.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::model::counted;
use crate::model::verdict::{Gate, Mark, Verdict};
use crate::report::results::{Case, Detail, Results};
use crate::report::wording::{counts_of, has_reservation};

/// A longer name does not push the counts of all files to the right.
const WIDEST_NAME: usize = 40;

pub fn is_skipped(case: &Case<'_>) -> bool {
    case.judgement.verdict == Verdict::Skipped && case.judgement.gate == Gate::Green
}

/// A line for each file of which anything ran, with the red ones first.
pub fn files(results: &Results) -> Vec<String> {
    let by_file = results.cases().into_group_map_by(|case| case.test.file.as_str());
    let files = by_file.into_iter().filter(|(_, cases)| !cases.iter().all(is_skipped)).map(|(file, cases)| {
        let gate = cases.iter().map(|case| case.judgement.gate).fold(Gate::Green, Gate::max);
        (Reverse(gate), file, cases)
    });
    let files = files.sorted_by_key(|(gate, file, _)| (*gate, *file)).collect_vec();
    let width = files.iter().map(|(_, file, _)| file.chars().count().min(WIDEST_NAME)).max().unwrap_or(0);
    let line = |(Reverse(gate), file, cases): &(Reverse<Gate>, &str, Vec<Case<'_>>)| {
        let word = match gate {
            Gate::Green => "pass",
            Gate::Error => "ERROR",
            Gate::Failure => "FAIL",
        };
        let marks = [Mark::Missing, Mark::New, Mark::Unchecked, Mark::PoorOverlap].into_iter().filter_map(|mark| {
            let count = cases.iter().filter(|case| case.judgement.marks.contains(&mark)).count();
            (count > 0).then(|| format!("; {count} {mark}"))
        });
        format!("{word:<5} {file:<width$}  {}{}", counts_of(cases.iter().copied()), marks.collect::<String>())
    };
    files.iter().map(line).collect()
}

/// `no GPU was found: 14 tests skipped`, with the commonest reason first.
pub fn skips(results: &Results) -> Vec<String> {
    let reasons = results.cases().filter(is_skipped).map(|case| {
        let reason = case.judgement.reasons.first().map_or("", String::as_str);
        match case.detail {
            Detail::Check(_) => ("some of their runs were left out", "check"),
            Detail::Run(result) if result.run.unmet.is_some() => (reason, "test"),
            Detail::Run(_) => (reason, "run"),
        }
    });
    let reasons = reasons.counts().into_iter().sorted_by_key(|&(reason, count)| (Reverse(count), reason));
    reasons.map(|((reason, noun), count)| format!("{reason}: {} skipped", counted(count, noun))).collect()
}

/// The notes that several cases share, such as that another process used the GPUs, with the commonest first.
pub fn notes(results: &Results) -> Vec<String> {
    let all = results.cases().flat_map(|case| &case.judgement.notes).counts();
    let shared = all.into_iter().filter(|(_, count)| *count > 1).sorted_by_key(|&(note, count)| (Reverse(count), note));
    shared.map(|(note, count)| format!("note  {count} cases: {note}")).collect()
}

/// The green cases that are flaky, waived, inconclusive or below their target.
pub fn reservations(results: &Results) -> Vec<String> {
    let green = results.cases().filter(|case| case.judgement.gate == Gate::Green);
    let notable = green.filter(|case| has_reservation(case.judgement));
    let line = |Case { id, judgement, .. }: Case<'_>| {
        let state = if judgement.verdict == Verdict::Pass { "below target" } else { judgement.verdict.name() };
        // After a retry, the second reason says what was missed at first.
        let count = if judgement.verdict == Verdict::Flaky { 2 } else { 1 };
        format!("    {state}: {id}: {}", judgement.reasons.iter().take(count).join("; "))
    };
    notable.sorted_by_key(|case| Reverse(case.judgement.verdict)).map(line).collect()
}

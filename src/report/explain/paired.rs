//! What there is to say of a candidate against its reference: what differs, what moved, and what could have been seen.

use itertools::Itertools;

use super::amounts::{change_and_allowance, percent_above_zero};
use super::calls::times_as_slow;
use super::phrases::{changed, with_confidence, with_links};
use super::scopes::family_name;
use crate::figures::Figures;
use crate::figures::Header;
use crate::judge::FamilyVerdict;
use crate::judge::Verdicts;
use crate::judge::findings::Decision;
use crate::judge::findings::{CaseNote, Finding, Regression, Subject};
use crate::model::family::Family;
use crate::model::identity::{Difference, software_differences};
use crate::model::side::ReferenceSide;
use crate::model::units::{Unit, percent};
use crate::model::{counted, joined_briefly};
use crate::report::results::{FamilyChange, FamilyResult, PairedResults};
use crate::stats;

pub fn unit_of(family: Family) -> Unit {
    if family.is_latency == Some(true) { Unit::Microseconds } else { Unit::GbPerS }
}

/// `Peer pushes by DMA: 3.1% slower than the reference, in all 56 transfers`
pub fn family_title(verdict: &FamilyVerdict) -> String {
    let count = match verdict.moved.len() {
        2 if verdict.transfers == 2 => "both".to_owned(),
        moved if moved == verdict.transfers => format!("all {moved}"),
        moved => format!("{moved} of the {}", verdict.transfers),
    };
    format!("{}, in {count} transfers", family_change(verdict.family, verdict.drop))
}

/// `Peer pushes by DMA: 3.1% slower than the reference`
pub fn family_change(family: Family, drop: f64) -> String {
    let how = match family.call.and_then(|_| times_as_slow(drop)) {
        Some(slow) => format!("{slow} as"),
        None => format!("{} than", changed(unit_of(family), drop)),
    };
    format!("{}: {how} the reference", family_name(family))
}

pub fn family_evidence(verdict: &FamilyVerdict, allowed: f64) -> String {
    let unit = unit_of(verdict.family);
    let ([_, allowance], rounds) = (change_and_allowance(unit, verdict.drop, allowed), verdict.rounds);
    format!("they moved together in {rounds} rounds ({}); {allowance}", with_confidence(unit, verdict.interval))
}

pub fn family_devices(verdict: &FamilyVerdict, table: &Figures) -> String {
    let transfers = verdict.moved.iter().map(|index| table.transfer(*index).clone()).collect_vec();
    format!("their devices are {}", joined_briefly(table.header.machine.devices(&transfers).iter(), ", "))
}

/// Why one transfer did not pass against the reference.
pub fn regression(loss: &Regression<'_>, pairs: usize, family: Option<&FamilyVerdict>, unit: Unit) -> String {
    let [is, was] = [loss.comparison.is, loss.comparison.was].map(|figure| unit.show(figure));
    if let Some(family) = family {
        let [together, allowance] = change_and_allowance(unit, family.drop, loss.allowed);
        let others = counted(family.moved.len() - 1, "related transfer");
        return format!(
            "regressed with {others}, which are {together} together: {is} against the reference's {was}; {allowance}"
        );
    }
    let what = match loss.decision {
        Decision::Regressed => "regressed",
        Decision::MedianRegressed => "regressed at the median, though not in its fastest samples",
        _ => "too noisy to tell",
    };
    let [how, allowance] = change_and_allowance(unit, loss.comparison.drop, loss.allowed);
    let (interval, pairs) = (with_confidence(unit, loss.comparison.interval), counted(pairs, "pair"));
    format!("{what}: {is} is {how} than the reference's {was} in {pairs} ({interval}); {allowance}")
}

/// Paths are long, so they come last.
fn differences(header: &Header, reference: &ReferenceSide) -> Vec<String> {
    let all = reference.settings.iter().cloned().chain(software_differences(&reference.software, &header.software));
    let all = all.unique_by(|change| change.field.clone()).sorted_by_key(|change| change.field.ends_with(" library"));
    all.map(|Difference { field, was, is }| format!("{field} is {is} in the candidate, and {was} in the reference"))
        .collect()
}

fn single_gains(table: &Figures, verdicts: &Verdicts<'_>) -> Vec<String> {
    let gains = verdicts.cases.iter().flat_map(|case| {
        case.notes.iter().filter_map(|note| match (note, case.subject) {
            (&CaseNote::FasterThanReference(position), Subject::Run(place)) => {
                Some(((place, position), case.against[position].drop))
            }
            _ => None,
        })
    });
    let sentences = gains.sorted_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, drop)| {
        let (transfer, id) = (table.transfer(index), &table.runs[index.0].run.id);
        let how = changed(transfer.unit(), drop);
        format!("{}: {how} than the reference, in {id}", with_links(transfer, &table.header.machine))
    });
    sentences.collect()
}

fn sensitivity(verdicts: &Verdicts<'_>) -> Option<String> {
    let singles = verdicts.cases.iter().flat_map(|case| &case.against).map(|change| change.detectable).collect_vec();
    let [typical, worst] = [stats::median(&singles), stats::max(&singles)].map(percent);
    let noisiest = if worst == typical { String::new() } else { format!(" ({worst} in the noisiest)") };
    let widest = verdicts.families.first()?;
    let together = (widest.transfers > 1 && widest.detectable < stats::median(&singles))
        .then(|| format!(", or of {} in {} together", percent_above_zero(widest.detectable), widest.transfers));
    Some(format!(
        "this run could have seen a drop of {typical} in one transfer{noisiest}{}",
        together.unwrap_or_default()
    ))
}

fn family_result(number: usize, verdict: &FamilyVerdict, table: &Figures, red: &[usize]) -> FamilyResult {
    let change = if verdict.moved.is_empty() {
        None
    } else if red.contains(&number) {
        Some(FamilyChange::Regressed)
    } else if verdict.drop > 0.0 {
        Some(FamilyChange::Slower)
    } else {
        Some(FamilyChange::Faster)
    };
    let places = verdict.moved.iter().map(|(place, _)| *place).dedup();
    let &FamilyVerdict { family, transfers, rounds, drop, interval, allowed, detectable, .. } = verdict;
    let cases = places.map(|place| table.runs[place].run.id.clone()).collect();
    FamilyResult { name: family_name(family), transfers, rounds, drop, interval, allowed, detectable, change, cases }
}

/// The findings first. Of the others, those that have one link class, executor and direction stand for the rest,
/// and so does the widest of each kind of call.
fn shown_families(table: &Figures, verdicts: &Verdicts<'_>, red: &[usize]) -> Vec<FamilyResult> {
    let all = verdicts.families.iter().enumerate();
    let kinds =
        all.clone().filter(|(_, family)| family.family.kind().is_some()).unique_by(|(_, family)| family.family.kind());
    let findings = all.filter(|(_, family)| !family.moved.is_empty()).sorted_by(|a, b| b.1.drop.total_cmp(&a.1.drop));
    let shown = findings
        .chain(kinds.sorted_by_key(|(_, family)| (family.family.call, family.family)))
        .unique_by(|(number, _)| *number);
    shown.map(|(number, verdict)| family_result(number, verdict, table, red)).collect()
}

pub fn results(table: &Figures, reference: &ReferenceSide, verdicts: &Verdicts<'_>) -> PairedResults {
    let findings = verdicts.cases.iter().flat_map(|case| &case.findings);
    let red = findings.filter_map(Finding::regressed_family).map(|(family, _)| family).unique().collect_vec();
    let green = verdicts
        .families
        .iter()
        .enumerate()
        .filter(|(number, family)| !family.moved.is_empty() && !red.contains(number));
    let green = green.sorted_by(|a, b| b.1.drop.total_cmp(&a.1.drop)).map(|(_, family)| {
        let allowed = if family.drop > 0.0 { "; that is allowed" } else { "" };
        format!("{} ({}){allowed}", family_title(family), with_confidence(unit_of(family.family), family.interval))
    });
    PairedResults {
        differences: differences(&table.header, reference),
        changes: green.chain(single_gains(table, verdicts)).collect(),
        sensitivity: sensitivity(verdicts),
        families: shown_families(table, verdicts, &red),
    }
}

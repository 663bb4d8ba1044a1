//! For `--fail-fast`: the failures that no attempt which is still to come could undo.

use std::collections::HashSet;

use crate::figures;
use crate::judge::findings::{Bound, Finding, Subject};
use crate::judge::{self, Policy};
use crate::model::verdict::{Gate, Verdict};
use crate::record::Record;
use crate::schedule::{Schedule, Wanted};

/// The id of a failed case whose runs are not measured again. Between two batches, its siblings are finished as well.
pub fn between_batches(record: &Record, policy: &Policy, schedule: Schedule, next: &Wanted) -> Option<String> {
    let unfinished = record.runs().iter().filter(|recorded| !schedule.has_all_rounds(recorded));
    let wanted = next.iter().map(|(place, _)| &record.runs()[*place]);
    let open: HashSet<&String> = unfinished.chain(wanted).map(|recorded| &recorded.run.id).collect();
    let verdicts = judge::judge(record, &figures::of(record), policy, true);
    let is_open = |&(place, _): &(usize, usize)| open.contains(&record.runs()[place].run.id);
    let open_families = verdicts.families.iter().map(|family| family.moved.iter().any(is_open)).collect::<Vec<_>>();
    let may_be_undone = |finding: &Finding<'_>| finding.regressed_family().is_some_and(|(at, _)| open_families[at]);
    let failed = verdicts.cases.iter().filter(|case| case.gate == Gate::Failure);
    let mut failed = failed.filter(|case| !case.findings.iter().any(may_be_undone));
    failed.find_map(|case| match case.subject {
        Subject::Run(place) => Some(&record.runs()[place].run.id).filter(|id| !open.contains(id)).cloned(),
        Subject::Check(number) => {
            let check = &record.checks()[number];
            check.members.iter().all(|member| !open.contains(&member.run)).then(|| check.id.clone())
        }
        Subject::Missing => case.missing().map(|stored| stored.id.clone()),
    })
}

/// The id of the run that was just measured, if it fails whatever other runs do. It is judged alone, which is quick.
pub fn after_attempt(place: usize, record: &Record, policy: &Policy, schedule: Schedule) -> Option<String> {
    let recorded = &record.runs()[place];
    // Retries replace votes, and the confirmations of a comparison add some.
    let votes_are_final = schedule.retries == 0 && policy.baseline.is_none() && record.header.against.is_none();
    let misses_own_limit = || {
        let alone = Record::new(record.header.clone(), vec![recorded.clone()], Vec::new());
        let verdicts = judge::judge(&alone, &figures::of(&alone), policy, true);
        verdicts.cases.iter().flat_map(|case| &case.findings).any(|finding| match finding {
            Finding::Missed { miss, missed, verdict: Verdict::Fail, .. } => {
                let is_relative = matches!(miss.bound, Bound::Siblings { .. } | Bound::Counterpart(_));
                !is_relative && (2 * missed >= schedule.rounds || schedule.has_all_rounds(recorded))
            }
            _ => false,
        })
    };
    let is_certain = recorded.is_corrupt() || (votes_are_final && misses_own_limit());
    let has_work_left = || record.runs().iter().any(|other| !schedule.has_all_rounds(other));
    (is_certain && has_work_left()).then(|| recorded.run.id.clone())
}

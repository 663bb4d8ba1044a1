//! For `--fail-fast`: the failures that no attempt which is still to come could undo.

use std::collections::HashSet;

use crate::figures::Figures;
use crate::judge::Verdicts;
use crate::judge::findings::{Finding, Subject};
use crate::model::margin::LimitKey;
use crate::model::verdict::{Gate, Verdict};

/// The id of such a case. `open` has the ids of the runs that are to be measured again. Without it the table holds
/// one run of many, which is to get so many `rounds`.
pub fn certain(
    rounds: usize,
    table: &Figures,
    verdicts: &Verdicts<'_>,
    open: Option<&HashSet<&String>>,
) -> Option<String> {
    let is_open = |id: &String| open.is_none_or(|open| open.contains(id));
    let is_moving =
        |family: usize| verdicts.families[family].moved.iter().any(|(place, _)| is_open(&table.runs[*place].run.id));
    let stands_alone = |finding: &Finding<'_>| match *finding {
        Finding::Missed { miss, missed, rounds: held, verdict: Verdict::Fail } => {
            !matches!(miss.demand.key, LimitKey::Siblings | LimitKey::Counterparts)
                && (2 * missed >= rounds || held >= rounds)
        }
        _ => false,
    };
    let mut failed = verdicts.cases.iter().filter(|case| case.gate == Gate::Failure);
    let certain = failed.find(|case| match case.subject {
        Subject::Run(place) => {
            let (figures, mut families) =
                (&table.runs[place], case.findings.iter().filter_map(Finding::regressed_family));
            let is_closed = !is_open(&figures.run.id) && !families.any(|(family, _)| is_moving(family));
            let is_lost = figures.is_corrupt() || (open.is_none() && case.findings.iter().any(stands_alone));
            is_closed || is_lost
        }
        Subject::Check(number) => table.checks[number].members.iter().all(|member| !is_open(&member.run)),
        Subject::Missing => open.is_some(),
    });
    certain.map(|case| case.id(table).to_owned())
}

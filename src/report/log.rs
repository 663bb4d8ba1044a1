//! What `run` and `judge` print. It is short whatever the size of the suite, and ends with what a reader needs most.

pub(super) mod heading;
pub(super) mod overview;
mod paired;
mod table;

use itertools::Itertools;

use super::outcome::Account;
use super::results::{CauseText, Results};
use super::wording::{account, headline};
use super::{drain, margin, progress};
use crate::model::counted;
use crate::model::verdict::Gate;

/// Lines on both streams together.
const MOST_WHEN_GREEN: usize = 40;
const MOST_WHEN_RED: usize = 100;
/// Standard error has the progress, the place of the reports, and perhaps why the run stopped.
const ON_STANDARD_ERROR: usize = progress::MOST_LINES + 2;
/// The first cause and its rerun command stand within this many lines of the end.
const LAST_SCREEN: usize = 24;

const MOST_HEADING_LINES: usize = 12;
const MOST_FILES: usize = 20;
/// Further causes may not take the lines of so many files.
const FEWEST_FILES: usize = 8;
const MOST_DIFFERENCES: usize = 4;
const MOST_CHANGES: usize = 5;
const MOST_SKIP_REASONS: usize = 4;
const MOST_RESERVATIONS: usize = 4;
const MOST_NOTES: usize = 3;
const MOST_NEAREST: usize = 3;
/// A case at twice its floor is not near it.
const FARTHEST_NEAR: f64 = 1.0;
const MOST_FACTS: usize = 4;
const MOST_TO_DRAIN: usize = 20;
/// With more cases than this, a row for each would bury the verdict.
const MOST_CASES_IN_TABLE: usize = 24;

type Lines = Vec<String>;

/// The lines that are still free. A verbose log has no limit.
struct LineBudget(Option<usize>);

impl LineBudget {
    fn spend(&mut self, lines: Lines) -> Lines {
        self.0 = self.0.map(|free| free.saturating_sub(lines.len()));
        lines
    }

    fn has_room_for(&self, count: usize) -> bool {
        self.0.is_none_or(|free| free >= count)
    }

    /// `lines` below `top`, cut to `most` or to what is free. The last line then says how many are left out.
    fn section(&mut self, top: &[&str], mut lines: Lines, most: usize) -> Lines {
        let most = self.0.map_or(usize::MAX, |free| most.min(free.saturating_sub(top.len())));
        if lines.is_empty() || most == 0 {
            return Lines::new();
        }
        if lines.len() > most {
            let left_out = lines.drain(most - 1..).count();
            lines.push(format!("    and {left_out} more, which `--verbose` shows"));
        }
        self.spend(top.iter().map(ToString::to_string).chain(lines).collect())
    }
}

/// As many whole causes as leave `spare` lines free, and at least one.
fn causes(results: &Results, budget: &mut LineBudget, spare: usize) -> Lines {
    let mut lines = Lines::new();
    for (number, cause) in results.causes.iter().enumerate() {
        let account = account(cause, MOST_FACTS);
        let waiver = account.waiver.clone().filter(|_| number == 0 || budget.0.is_none());
        let paragraph = Account { waiver, ..account }.log("CAUSE");
        if number > 0 && !budget.has_room_for(paragraph.len() + spare) {
            let rest = counted(results.causes.len() - number, "more cause");
            lines.extend(budget.spend(vec![String::new(), format!("And {rest}, in report.html.")]));
            break;
        }
        lines.extend(budget.spend(paragraph));
    }
    lines
}

fn skips(results: &Results) -> Lines {
    overview::skips(results).into_iter().map(|line| format!("skip  {line}")).collect()
}

fn reminder(first: &CauseText) -> Lines {
    Account { lines: Vec::new(), waiver: None, ..account(first, 0) }.log("FIRST CAUSE")
}

/// One case of a test stands for all, since its other cases are usually just as near.
fn nearest(results: &Results) -> Lines {
    let cases = margin::nearest_to_limit(results).into_iter().take_while(|(_, margin)| margin.room < FARTHEST_NEAR);
    let cases = cases.unique_by(|(case, _)| case.test.id());
    cases
        .take(MOST_NEAREST)
        .map(|(case, nearest)| format!("    {}: {}", case.id, margin::in_words(&case, &nearest)))
        .collect()
}

fn verdict(results: &Results) -> Lines {
    let stop = results.header.stopped.clone().filter(|_| results.header.failed_fast);
    let drain = drain::log_line(results.to_drain(), MOST_TO_DRAIN);
    [String::new()].into_iter().chain(stop).chain(drain).chain([headline(results).to_string()]).collect()
}

pub fn lines(results: &Results, is_verbose: bool) -> Lines {
    let is_verbose = is_verbose || results.runs.iter().any(table::asks_for_samples);
    let most = if results.gate() == Gate::Green { MOST_WHEN_GREEN } else { MOST_WHEN_RED };
    let mut budget = LineBudget((!is_verbose).then_some(most - ON_STANDARD_ERROR));

    // The parts take their lines in the order of their importance.
    let verdict = budget.spend(verdict(results));
    let mut reminder = budget.spend(results.causes.first().map_or(Lines::new(), reminder));
    let heading = budget.section(&[], heading::lines(results), MOST_HEADING_LINES);
    let differences = budget.section(&[], paired::differences(results), MOST_DIFFERENCES);
    let sensitivity = budget.spend(paired::sensitivity(results));
    let changes = budget.section(&["", "Changed, but passed:"], paired::changes(results), MOST_CHANGES);
    let skips = budget.section(&[], skips(results), MOST_SKIP_REASONS);
    let mut reservations =
        budget.section(&["", "Passed, but not cleanly:"], overview::reservations(results), MOST_RESERVATIONS);
    let nearest = budget.section(&["", "Nearest to a limit:"], nearest(results), MOST_NEAREST);
    let causes = causes(results, &mut budget, FEWEST_FILES);
    let mut notes = budget.section(&[], overview::notes(results), MOST_NOTES);
    let files = budget.section(&[""], overview::files(results), MOST_FILES);

    // The rows of a red burn-in would repeat each cause for every transfer that it touches.
    let is_red_burn_in = results.header.burn_in.is_some() && results.causes.iter().any(|cause| cause.blames_transfers);
    let is_small = results.cases().count() <= MOST_CASES_IN_TABLE && !is_red_burn_in;
    let table = (is_verbose || is_small).then(|| table::lines(results, is_verbose));
    // The table says all that these two parts do, and may have their lines.
    let table = table.filter(|table| budget.has_room_for(table.len().saturating_sub(notes.len() + reservations.len())));
    if table.is_some() {
        notes.clear();
        reservations.clear();
    }
    if causes.len() + nearest.len() + verdict.len() <= LAST_SCREEN {
        reminder.clear();
    }
    let parts = [
        heading,
        differences,
        files,
        skips,
        notes,
        sensitivity,
        table.unwrap_or_default(),
        reservations,
        changes,
        causes,
        nearest,
        reminder,
        verdict,
    ];
    parts.into_iter().flatten().collect()
}

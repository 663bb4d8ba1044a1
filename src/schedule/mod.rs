//! What is measured next: rounds, retries, pairs, a duration and `--fail-fast`, behind one `next`. Pure.

mod fail_fast;
pub mod isolation;
pub mod pairs;
pub mod timeouts;

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::pairs::{PairOrder, SideTurn};
use crate::judge::{self, Policy, blame};
use crate::model::attempt::Purpose;
use crate::model::case::Run;
use crate::record::{Record, RecordedRun};

/// Of the last round under `--fail-fast`. Each costs a new worker, and a verdict on the whole record.
const MOST_BATCHES: usize = 32;
/// A burn-in gives up a run that cannot be measured so often in a row. Corrupt data still loads the link, and ends none.
const ERRORS_TO_GIVE_UP: usize = 3;

/// Runs by their place in the record, and why each is measured.
pub type Wanted = Vec<(usize, Purpose)>;

#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    pub rounds: usize,
    pub retries: usize,
    /// Whether to stop at the first certain failure.
    pub fails_fast: bool,
    /// Makes it a burn-in, which repeats rounds for so long.
    pub duration: Option<Duration>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum NextStep {
    /// The turns that follow are of these runs.
    Batch(Wanted),
    Take(SideTurn),
    /// These join the plan, as evidence for the causes.
    Add(Vec<Run>),
    /// `--fail-fast` stops the run, because the case with this id failed.
    Stop(String),
    #[default]
    Finish,
}

pub struct Scheduler {
    schedule: Schedule,
    /// For the order within pairs.
    seed: u64,
    order: PairOrder,
    /// The run that the last turn completed.
    completed: Option<usize>,
}

fn attempts_for(purpose: Purpose, recorded: &RecordedRun) -> usize {
    recorded.attempts.iter().filter(|attempt| attempt.purpose == purpose).count()
}

impl Schedule {
    fn can_measure(self, recorded: &RecordedRun) -> bool {
        let errors = recorded.timeline.as_ref().map(|timeline| timeline.errors_in_a_row);
        !recorded.run.transfers.is_empty()
            && errors.map_or(recorded.fault().is_none(), |count| count < ERRORS_TO_GIVE_UP)
    }

    fn lacks_rounds(self, recorded: &RecordedRun) -> bool {
        self.can_measure(recorded) && (self.duration.is_some() || attempts_for(Purpose::Round, recorded) < self.rounds)
    }

    /// A round of everything, and after the last of those, what is in doubt. Further pairs of NICs come last.
    ///
    /// To fail fast, the last round goes file by file, and the doubts about one file are measured after the next.
    fn next_batch(self, record: &Record, policy: &Policy) -> NextStep {
        let due = record.runs.iter().positions(|recorded| self.lacks_rounds(recorded));
        let due: Wanted = due.map(|place| (place, Purpose::Round)).collect();
        let is_last_round = |place: usize| attempts_for(Purpose::Round, &record.runs[place]) + 1 == self.rounds;
        let is_whole = due.first().is_some_and(|(place, _)| !(self.fails_fast && is_last_round(*place)));
        if self.duration.is_some() || (is_whole && !self.fails_fast) {
            return NextStep::Batch(due);
        }
        let table = record.figures();
        let verdicts = judge::judge(&table, policy, true);
        let again = verdicts.in_doubt(&table).into_iter().filter(|&(place, purpose)| {
            let recorded = &record.runs[place];
            self.can_measure(recorded)
                && !self.lacks_rounds(recorded)
                && (purpose != Purpose::Retry || attempts_for(Purpose::Retry, recorded) < self.retries)
        });
        let again = again.dedup_by(|a, b| a.0 == b.0).collect_vec();
        let is_cluster = record.header.machine.hosts.len() > 1 && record.header.against.is_none();
        let may_add = is_cluster && !record.runs.iter().any(|recorded| recorded.run.is_further_pair());
        if due.is_empty() && again.is_empty() && may_add {
            return NextStep::Add(blame::further_pairs(&blame::find(&table, &verdicts.cases), &table));
        }
        let open: HashSet<&String> = due.iter().chain(&again).map(|(place, _)| &record.runs[*place].run.id).collect();
        let failure = (self.fails_fast && !open.is_empty())
            .then(|| fail_fast::certain(self.rounds, &table, &verdicts, Some(&open)));
        match failure.flatten() {
            Some(id) => NextStep::Stop(id),
            None if is_whole => NextStep::Batch(due),
            None => NextStep::Batch([first_files(due, record), again].concat()),
        }
    }

    /// The run that was just measured is judged alone, which is quick.
    fn failure_in(self, place: usize, record: &Record, policy: &Policy) -> Option<String> {
        let recorded = &record.runs[place];
        // Retries replace votes, and the confirmations of a comparison add some.
        let are_votes_final = self.retries == 0
            && self.duration.is_none()
            && policy.yardstick.is_none()
            && record.header.against.is_none();
        let alone = || Record { runs: vec![recorded.clone()], ..Record::begun(record.header.clone()) }.figures();
        let table = (are_votes_final || recorded.is_corrupt()).then(alone)?;
        let failure = fail_fast::certain(self.rounds, &table, &judge::judge(&table, policy, true), None);
        failure.filter(|_| record.runs.iter().any(|other| self.lacks_rounds(other)))
    }
}

/// The runs of the first few files among `due`. Siblings and the members of a check lie within one file.
fn first_files(due: Wanted, record: &Record) -> Wanted {
    let file_of = |&(place, _): &(usize, Purpose)| &record.runs[place].run.test.file;
    let files: HashSet<&String> = due.iter().take(record.runs.len().div_ceil(MOST_BATCHES)).map(file_of).collect();
    due.into_iter().filter(|wanted| files.contains(file_of(wanted))).collect()
}

impl Scheduler {
    pub fn new(schedule: Schedule, seed: u64) -> Self {
        Self { schedule, seed, order: PairOrder::default(), completed: None }
    }

    /// `is_stretch_long` says that the pairs which are open should wait no longer.
    pub fn next(&mut self, record: &Record, policy: &Policy, is_stretch_long: bool) -> NextStep {
        let completed = self.completed.take().filter(|_| self.schedule.fails_fast);
        if let Some(id) = completed.and_then(|place| self.schedule.failure_in(place, record, policy)) {
            return NextStep::Stop(id);
        }
        let turn = self.order.next(is_stretch_long);
        // The first round is always finished, so that every case has a verdict.
        let is_over = record.header.burn_in.is_some_and(|burn_in| {
            burn_in.rounds > usize::from(turn.is_some()) && record.header.measured_seconds >= Some(burn_in.seconds)
        });
        if is_over {
            return NextStep::Finish;
        } else if let Some(turn) = turn {
            self.completed = turn.closes_pair.then_some(turn.place);
            return NextStep::Take(turn);
        }
        match self.schedule.next_batch(record, policy) {
            NextStep::Batch(wanted) if wanted.is_empty() => NextStep::Finish,
            NextStep::Add(runs) if runs.is_empty() => NextStep::Finish,
            NextStep::Batch(wanted) => {
                self.order = PairOrder::new(&wanted, record, self.seed);
                NextStep::Batch(wanted)
            }
            step => step,
        }
    }
}

//! The changes of one host.

use std::ops::RangeInclusive;
use std::sync::Arc;

use itertools::Itertools;

use super::ledger::{self, ShiftStanding};
use super::recent::{self, RecentLoss};
use crate::figures::timeline::Timeline;
use crate::judge::changes::{self, Course, Movement, ScoreRows, ScoreSeries};
use crate::judge::evidence::PROOF;
use crate::model::family::Family;
use crate::model::identity::{Difference, software_differences};
use crate::model::scope::{Place, Scope, ScopeIndex};
use crate::model::setup::gpu_differences;
use crate::stats;

/// A step's date is never said to be further off, in nights.
const MOST_SLACK: usize = 15;

/// A host whose own changes are found, and to which its pool may add some.
pub struct HostSearch {
    pub(super) timeline: Timeline,
    groups: ScopeIndex,
    /// Without the changes.
    pub(super) residuals: ScoreRows,
    pub(super) shifts: Vec<Shift>,
}

/// A change on one host.
pub struct Shift {
    pub movement: Movement,
    pub scope: Scope,
    /// How many transfers the scope has.
    pub among: usize,
    /// By how many nights its dates may be off.
    pub slack: usize,
    pub standing: ShiftStanding,
}

pub struct HostTrend {
    pub timeline: Timeline,
    /// In the order of time.
    pub shifts: Vec<Shift>,
    /// For each row, what it has lost that nobody accepted, as a logarithm.
    pub owed: Vec<f64>,
    pub recent: Vec<RecentLoss>,
}

impl Timeline {
    /// All that one fault or one change in the software could move together with this row.
    pub(super) fn scopes_of(&self, row: usize) -> Vec<Scope> {
        let ((case, _, position), transfer) = (self.row_key(row), self.transfer(row));
        let directed = self
            .machine
            .links(transfer)
            .into_iter()
            .flat_map(|link| [Place::Leaving(link.from), Place::Entering(link.to)]);
        let places = [Place::Transfer(case.into(), position), Place::Case(case.into())].into_iter();
        let places = places
            .chain(directed)
            .chain(Place::around(transfer, &self.machine))
            .map(|place| (place, Family::default()));
        let families = Family::of(transfer, &self.machine).with_wider().chain([Family::default()]).collect_vec();
        let wide = [Place::Anywhere, Place::Test(self.case_of(row).latest.run.test.id().into())];
        places
            .chain(wide.into_iter().cartesian_product(families))
            .map(|(place, family)| Scope { family, place })
            .collect()
    }

    /// What differs in the software and the GPUs between two nights.
    pub fn differences(&self, earlier: usize, later: usize) -> Vec<Difference> {
        let (was, is) = (&self.nights[earlier], &self.nights[later]);
        let software =
            (!Arc::ptr_eq(&was.software, &is.software)).then(|| software_differences(&was.software, &is.software));
        let gpus = (!Arc::ptr_eq(&was.machine, &is.machine)).then(|| gpu_differences(&was.machine, &is.machine));
        // The paths of libraries are long, so they come last.
        software.into_iter().chain(gpus).flatten().sorted_by_key(|change| change.field.ends_with(" library")).collect()
    }
}

impl HostSearch {
    /// False alarms are held for `hosts` such searches together.
    pub fn new(timeline: Timeline, hosts: usize) -> Self {
        let groups = ScopeIndex::of((0..timeline.rows.len()).map(|row| timeline.scopes_of(row)));
        let mut residuals = ScoreRows::new(timeline.rows.iter().map(|row| row.scores.clone()).collect());
        // A step is likeliest on a night on which the software changed.
        let updates = (1..timeline.nights.len()).filter(|night| !timeline.differences(night - 1, *night).is_empty());
        let movements = changes::find(&mut residuals, &groups.members, updates.map(Course::step).collect(), hosts);
        let mut host = Self { timeline, groups, residuals, shifts: Vec::new() };
        movements.into_iter().for_each(|movement| host.add(movement));
        host
    }

    /// The movement is taken from the residuals already.
    pub(super) fn add(&mut self, movement: Movement) {
        let rows = movement.rows().collect_vec();
        let (scope, among) = self.groups.around(&rows);
        let noise = ScoreSeries::of(self.residuals.contrast(&rows)).noise();
        let slack = ((PROOF * noise / movement.size()).powi(2).round() as usize).min(MOST_SLACK);
        self.shifts.push(Shift { movement, scope, among, slack, standing: ShiftStanding::default() });
    }

    /// Whether it has such a change already, and one as large. Its pool must not add that a second time.
    pub(super) fn shows(&self, rows: &[usize], course: Course, size: f64) -> bool {
        self.shifts.iter().any(|shift| {
            shift.likely_nights(self.timeline.nights.len(), 0).contains(&course.first)
                && rows.iter().all(|row| shift.movement.size_in(*row).is_some_and(|known| known / size >= 1.0))
        })
    }

    pub(super) fn settled(self, allowed: f64, today: &str) -> HostTrend {
        let Self { timeline, mut shifts, .. } = self;
        shifts.sort_by_key(|shift| shift.movement.course);
        let movements = shifts.iter().map(|shift| &shift.movement).collect_vec();
        let (standings, owed) = ledger::settle(&timeline, &movements, allowed, today);
        let recent = recent::losses(&timeline, &movements);
        shifts.iter_mut().zip(standings).for_each(|(shift, standing)| shift.standing = standing);
        HostTrend { timeline, shifts, owed, recent }
    }
}

impl Shift {
    /// The nights on which it may have happened, out of so many.
    pub fn likely_nights(&self, nights: usize, extra: usize) -> RangeInclusive<usize> {
        let (Course { first, last }, slack) = (self.movement.course, self.slack + extra);
        first.saturating_sub(slack)..=(last + slack).min(nights - 1)
    }
}

impl HostTrend {
    /// For each night, how far the changes have moved a row's score.
    pub fn course_of(&self, row: usize) -> Vec<f64> {
        let mut moved = vec![0.0; self.timeline.nights.len()];
        for Shift { movement, .. } in &self.shifts {
            if let Some(size) = movement.size_in(row) {
                moved.iter_mut().enumerate().for_each(|(night, sum)| *sum += size * movement.course.progress(night));
            }
        }
        moved
    }

    /// The share of its speed that a row has lost by all its changes together.
    pub fn drop_of(&self, row: usize) -> f64 {
        stats::share(-self.shifts.iter().filter_map(|shift| shift.movement.size_in(row)).sum::<f64>())
    }

    /// A row's score before any change, given its course.
    pub fn first_level(&self, row: usize, course: &[f64]) -> f64 {
        let unmoved = self.timeline.rows[row].scores.iter().zip(course).map(|(score, moved)| score - moved);
        stats::median(&ScoreSeries::of(unmoved).scores)
    }
}

//! Finds the changes in the scores of one host. The clearest change of any group is laid to the transfers that explain
//! it best and is taken out of their scores, until no group shows another.

use std::collections::BTreeMap;

use super::attribution::Attribution;
use super::course::Course;
use super::rows::ScoreRows;
use super::segment::{self, ChangePoint, SHORTEST_DRIFT};
use super::series::ScoreSeries;
use crate::judge::evidence::{ALIKE, CONFIRMATION, ENOUGH, LEAST_DROP, NOTABLE, QUORUM, is_like_size};
use crate::stats;

/// Real hosts wander by this much, and no one would act on it.
pub const SMALLEST_CHANGE: f64 = 0.005;
/// A change can hide a smaller one in another group, which the next pass then sees.
const MOST_PASSES: usize = 4;
/// Of the others that a change could belong with, so many of the likeliest are tried.
pub const MOST_RIVALS: usize = 8;

/// Transfers that changed at the same time, and by about as much.
#[derive(Debug, Clone)]
pub struct Movement {
    pub course: Course,
    /// Rows in ascending order, each with its new score less its old one.
    pub members: Vec<(usize, f64)>,
    pub error: f64,
}

impl Movement {
    pub fn rows(&self) -> impl Iterator<Item = usize> + Clone {
        self.members.iter().map(|(row, _)| *row)
    }

    pub fn size(&self) -> f64 {
        self.members.iter().map(|(_, size)| size).sum::<f64>() / self.members.len() as f64
    }

    pub fn size_in(&self, row: usize) -> Option<f64> {
        self.members.binary_search_by_key(&row, |(member, _)| *member).ok().map(|at| self.members[at].1)
    }
}

/// What one course did to one row. It adds up, since a row may differ from its group and be corrected later.
#[derive(Clone, Copy, Default)]
struct Effect {
    size: f64,
    variance: f64,
}

struct ChangeSearch<'a> {
    scores: &'a mut ScoreRows,
    groups: &'a [Vec<usize>],
    signals: usize,
    known: Vec<Course>,
    effects: BTreeMap<Course, BTreeMap<usize, Effect>>,
    /// For each group, what its mean showed and its transfers did not bear out.
    dismissed: Vec<Vec<ChangePoint>>,
}

impl ChangeSearch<'_> {
    fn look_at(&self, group: usize) -> Option<ChangePoint> {
        let dismissed =
            |night| self.dismissed[group].iter().map(|point| point.size * point.course.progress(night)).sum::<f64>();
        let row = self.scores.contrast(&self.groups[group]).into_iter().enumerate();
        let series = ScoreSeries::of(row.map(|(night, score)| score - dismissed(night))).winsorised();
        segment::clearest(&series, &self.known, self.signals)
    }

    /// A change shows in every group that overlaps the changed transfers. This is the one that fits them best.
    fn best_group(&self, group: usize, point: ChangePoint) -> (usize, ChangePoint) {
        let attribution = Attribution::new(self.scores, &point);
        let worths: Vec<f64> = self.groups.iter().map(|members| attribution.of(members).gain()).collect();
        let mut rivals: Vec<usize> = (0..worths.len()).filter(|rival| worths[*rival] > worths[group]).collect();
        rivals.sort_by(|a, b| worths[*b].total_cmp(&worths[*a]));
        let mut rivals = rivals.into_iter().take(MOST_RIVALS);
        rivals.find_map(|rival| Some((rival, self.look_at(rival)?))).unwrap_or((group, point))
    }

    /// Returns whether the transfers bear it out.
    fn settle(&mut self, group: usize, point: ChangePoint) -> bool {
        let (attribution, course) = (Attribution::new(self.scores, &point), point.course);
        let members = attribution.among(&self.groups[group]);
        let shared = attribution.of(&members);
        if shared.gain() < CONFIRMATION.powi(2) || shared.size / point.size < 1.0 / ALIKE {
            self.dismissed[group].push(point);
            return false;
        }
        if !self.known.contains(&course) {
            self.known.push(course);
        }
        for row in members {
            self.scores.undo(row, course, shared.size);
            let effect = self.effects.entry(course).or_default().entry(row).or_default();
            effect.size += shared.size;
            effect.variance += point.error.powi(2).max(1.0 / shared.information);
        }
        true
    }

    /// Returns whether it found anything.
    fn pass(&mut self) -> bool {
        self.dismissed = vec![Vec::new(); self.groups.len()];
        let clarities = (0..self.groups.len()).filter_map(|group| Some((group, self.look_at(group)?.clarity())));
        let mut waiting: Vec<(usize, f64)> = clarities.collect();
        waiting.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (mut has_found, mut turns) = (false, vec![0; self.groups.len()]);
        while let Some((group, _)) = waiting.pop() {
            // What was found since the group was queued may have explained it.
            let Some(point) = self.look_at(group) else { continue };
            let clarity = point.clarity();
            if waiting.last().is_none_or(|(_, next)| clarity >= *next) {
                let (best, point) = self.best_group(group, point);
                has_found |= self.settle(best, point);
                turns[group] += 1;
            }
            if turns[group] <= self.scores.nights() / ENOUGH {
                waiting.insert(waiting.partition_point(|(_, other)| *other <= clarity), (group, clarity));
            }
        }
        has_found
    }
}

/// Splits the rows that changed on one course by the direction and the size of their change.
fn movements(course: Course, effects: BTreeMap<usize, Effect>) -> Vec<Movement> {
    let is_real = |effect: &Effect| effect.size.abs() >= SMALLEST_CHANGE.max(CONFIRMATION * effect.variance.sqrt());
    let mut effects: Vec<(usize, Effect)> = effects.into_iter().filter(|(_, effect)| is_real(effect)).collect();
    effects.sort_by(|a, b| a.1.size.total_cmp(&b.1.size));
    let (mut rest, mut movements) = (effects.as_slice(), Vec::new());
    while let Some((_, first)) = rest.first() {
        let alike;
        (alike, rest) = rest.split_at(rest.iter().take_while(|(_, next)| is_like_size(next.size, first.size)).count());
        let mut members: Vec<(usize, f64)> = alike.iter().map(|(row, effect)| (*row, effect.size)).collect();
        members.sort_by_key(|(row, _)| *row);
        let error = stats::mean(&Vec::from_iter(alike.iter().map(|(_, effect)| effect.variance))).sqrt();
        movements.push(Movement { course, members, error });
    }
    movements
}

/// A drift that changes its pace, or that a step interrupts, is found in pieces.
fn with_drifts_joined(pieces: impl Iterator<Item = Movement>) -> Vec<Movement> {
    let mut joined: Vec<Movement> = Vec::new();
    for piece in pieces {
        let goes_on = |earlier: &&mut Movement| {
            let are_drifts = !earlier.course.is_step() && !piece.course.is_step();
            let is_soon = piece.course.first <= earlier.course.last + SHORTEST_DRIFT;
            are_drifts && is_soon && earlier.size() * piece.size() > 0.0 && earlier.rows().eq(piece.rows())
        };
        match joined.iter_mut().find(goes_on) {
            Some(earlier) => {
                earlier.course.last = earlier.course.last.max(piece.course.last);
                earlier.error = earlier.error.hypot(piece.error);
                earlier.members.iter_mut().zip(piece.members).for_each(|((_, size), (_, more))| *size += more);
            }
            None => joined.push(piece),
        }
    }
    joined
}

/// A link that is slow on every other night looks like noise, which hides its changes. If it ends up far under its first
/// nights, and stays there, that is a step all the same.
fn hidden_losses(scores: &mut ScoreRows) -> Vec<Movement> {
    let mut effects = BTreeMap::<Course, BTreeMap<usize, Effect>>::new();
    for row in 0..scores.iter().count() {
        let series = ScoreSeries::of(scores.row(row).0.iter().copied());
        let first = series.scores.get(..QUORUM).map_or(f64::NAN, stats::median);
        let slow =
            series.scores.iter().rev().take_while(|score| stats::share(first - **score) >= 2.0 * NOTABLE).count();
        if slow >= ENOUGH {
            let from = series.scores.len() - slow;
            let (course, size) = (Course::step(series.nights[from]), stats::median(&series.scores[from..]) - first);
            scores.undo(row, course, size);
            effects.entry(course).or_default().insert(row, Effect { size, variance: LEAST_DROP.powi(2) });
        }
    }
    effects.into_iter().flat_map(|(course, effects)| movements(course, effects)).collect()
}

/// `scores` is left without them. False alarms are held for `searches` such searches together.
pub fn find(scores: &mut ScoreRows, groups: &[Vec<usize>], known: Vec<Course>, searches: usize) -> Vec<Movement> {
    let signals = searches * groups.len();
    let mut search = ChangeSearch { scores, groups, signals, known, effects: BTreeMap::new(), dismissed: Vec::new() };
    for _ in 0..MOST_PASSES {
        if !search.pass() {
            break;
        }
    }
    let found = search.effects.into_iter().flat_map(|(course, effects)| movements(course, effects));
    [with_drifts_joined(found), hidden_losses(scores)].concat()
}

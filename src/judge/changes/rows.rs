//! The scores of all transfers of one host, less the changes that were found so far.

use itertools::Itertools;

use super::course::Course;
use super::series::{ScoreSeries, ranked};
use crate::stats;

/// A night on which a group has less than this share of its usual weight is too noisy to stand for it.
const LEAST_WEIGHT: f64 = 1.0 / 3.0;

/// A weighted mean for each night.
#[derive(Clone)]
pub struct NightlyMean {
    sums: Vec<f64>,
    weights: Vec<f64>,
}

impl NightlyMean {
    pub fn new(nights: usize) -> Self {
        Self { sums: vec![0.0; nights], weights: vec![0.0; nights] }
    }

    /// `nights` says where each score of the row belongs.
    pub fn add(&mut self, nights: impl Iterator<Item = usize>, row: &[f64], weight: f64) {
        for (night, score) in nights.zip(row).filter(|(_, score)| score.is_finite()) {
            self.sums[night] += weight * score;
            self.weights[night] += weight;
        }
    }

    pub fn row(&self) -> Vec<f64> {
        // A pool or a suite that has grown keeps its early nights.
        let mut usual: Vec<f64> = self.weights.iter().copied().filter(|weight| *weight > 0.0).collect();
        let middle = usual.len() / 2;
        let least = if usual.is_empty() { 0.0 } else { LEAST_WEIGHT * ranked(&mut usual, middle) };
        let mean = |(sum, weight): (&f64, &f64)| if *weight > least { sum / weight } else { f64::NAN };
        self.sums.iter().zip(&self.weights).map(mean).collect()
    }
}

fn centre(row: &mut [f64]) {
    let mean = stats::mean(&ScoreSeries::of(row.iter().copied()).scores);
    row.iter_mut().for_each(|score| *score -= mean);
}

/// How much of a jump of `others` from night to night shows in `own`, from 0 to 1.
fn coupling(own: &[f64], others: &[f64]) -> f64 {
    let both = own.iter().zip(others).filter(|(own, other)| (*own + *other).is_finite());
    let jumps = both.tuple_windows().map(|(before, after)| (after.0 - before.0, after.1 - before.1));
    let (products, squares) =
        jumps.fold((0.0, 0.0), |sums, (own, other)| (sums.0 + own * other, sums.1 + other * other));
    if squares > 0.0 { (products / squares).clamp(0.0, 1.0) } else { 0.0 }
}

pub struct ScoreRows {
    /// Tamed, and centred on 0.
    rows: Vec<Vec<f64>>,
    /// The inverse of each row's own variance. It is 0 for a row that is too short to tell.
    weights: Vec<f64>,
    all: NightlyMean,
    /// The variance of what moves all rows alike from night to night.
    pub shared_variance: f64,
}

impl ScoreRows {
    pub fn new(mut rows: Vec<Vec<f64>>) -> Self {
        let (mut weights, nights) = (Vec::new(), rows.first().map_or(0, Vec::len));
        for row in &mut rows {
            let series = ScoreSeries::of(row.iter().copied()).winsorised();
            series.nights.iter().zip(&series.scores).for_each(|(night, score)| row[*night] = *score);
            weights.push(series.noise().powi(-2));
            centre(row);
        }
        let mut new = Self { rows, weights: Vec::new(), all: NightlyMean::new(nights), shared_variance: 0.0 };
        new.weigh(weights);
        // What all rows share is no part of a row's own noise.
        new.weigh((0..new.rows.len()).map(|row| ScoreSeries::of(new.contrast(&[row])).noise().powi(-2)).collect());
        let unshared = 1.0 / stats::max(&new.all.weights);
        new.shared_variance = (ScoreSeries::of(new.all.row()).noise().powi(2) - unshared).clamp(0.0, 1.0);
        new
    }

    fn weigh(&mut self, weights: Vec<f64>) {
        self.weights = weights;
        self.all = self.mean_of(&Vec::from_iter(0..self.rows.len()));
    }

    fn mean_of(&self, members: &[usize]) -> NightlyMean {
        let mut mean = NightlyMean::new(self.nights());
        members.iter().for_each(|row| mean.add(0.., &self.rows[*row], self.weights[*row]));
        mean
    }

    pub fn nights(&self) -> usize {
        self.all.sums.len()
    }

    /// With its weight.
    pub fn row(&self, row: usize) -> (&[f64], f64) {
        (&self.rows[row], self.weights[row])
    }

    /// Each row with its weight.
    pub fn iter(&self) -> impl Iterator<Item = (&[f64], f64)> {
        (0..self.rows.len()).map(|row| self.row(row))
    }

    /// The mean of these rows, less the noise that the other rows show to be that of the whole host.
    pub fn contrast(&self, members: &[usize]) -> Vec<f64> {
        let part = self.mean_of(members);
        let others = (0..self.nights()).map(|night| {
            let (all, weight) = (self.all.weights[night], self.all.weights[night] - part.weights[night]);
            if weight > 1e-6 * all { (self.all.sums[night] - part.sums[night]) / weight } else { f64::NAN }
        });
        let (part, others) = (part.row(), Vec::from_iter(others));
        let coupling = coupling(&part, &others);
        part.iter()
            .zip(others)
            .map(|(part, other)| if other.is_finite() { part - coupling * other } else { *part })
            .collect()
    }

    /// Takes a change out of a row.
    pub fn undo(&mut self, row: usize, course: Course, size: f64) {
        let (scores, weight) = (&mut self.rows[row], self.weights[row]);
        self.all.add(0.., scores, -weight);
        scores.iter_mut().enumerate().for_each(|(night, score)| *score -= size * course.progress(night));
        centre(scores);
        self.all.add(0.., scores, weight);
    }
}

//! Given when something changed: which transfers did, and by how much. This is generalised least squares, with an
//! error for each row and one that all rows share.

use super::course::CourseFit;
use super::rows::ScoreRows;
use super::segment::{ChangePoint, PENALTY};

pub struct Attribution {
    /// Of each row alone, weighted by its noise.
    rows: Vec<CourseFit>,
    /// Times the information of some rows, it is the share that they have in the estimate of the shared error.
    leverage: f64,
    /// The estimate of the shared error, if no row had changed.
    shared: f64,
}

impl Attribution {
    pub fn new(scores: &ScoreRows, ChangePoint { course, window, .. }: &ChangePoint) -> Self {
        let fits = scores.iter().map(|(row, weight)| (CourseFit::of(*course, row, window.clone()), weight));
        let (mut rows, mut most) = (Vec::new(), f64::MIN_POSITIVE);
        for (fit, weight) in fits {
            rows.push(CourseFit { information: fit.information * weight, ..fit });
            most = most.max(fit.information);
        }
        let leverage = 1.0 / (most / scores.shared_variance + rows.iter().map(|row| row.information).sum::<f64>());
        let shared = leverage * rows.iter().map(|row| row.size * row.information).sum::<f64>();
        Self { rows, leverage, shared }
    }

    /// For rows that share no error, such as the hosts of a pool.
    pub fn of_independent(rows: Vec<CourseFit>) -> Self {
        Self { rows, leverage: 0.0, shared: 0.0 }
    }

    /// The estimates for the first of `members`, for the first two, and so on.
    fn growing(&self, members: &[usize]) -> impl Iterator<Item = CourseFit> {
        members.iter().scan((0.0, 0.0), |(sum, weight): &mut (f64, f64), row| {
            let CourseFit { size, information } = self.rows[*row];
            (*sum, *weight) = (*sum + (size - self.shared) * information, *weight + information);
            let information = *weight * (1.0 - self.leverage * *weight);
            let estimate = CourseFit { size: *sum / information, information };
            Some(if information > 0.0 { estimate } else { CourseFit::default() })
        })
    }

    pub fn of(&self, members: &[usize]) -> CourseFit {
        self.growing(members).last().unwrap_or_default()
    }

    /// Those of a group that changed: all that were measured on both sides, unless a part of them explains far more.
    pub fn among(&self, group: &[usize]) -> Vec<usize> {
        let direction = self.of(group).size.signum();
        let lead = |row: &usize| direction * (self.rows[*row].size - self.shared) * self.rows[*row].information.sqrt();
        let mut members: Vec<usize> = group.iter().copied().filter(|row| self.rows[*row].information > 0.0).collect();
        members.sort_by(|a, b| lead(b).total_cmp(&lead(a)));
        // A part pays for the number of parts of its size that there are to choose from.
        let (count, mut log_choices, mut best) = (members.len(), 0.0, (0, f64::NEG_INFINITY));
        for (taken, estimate) in (1..).zip(self.growing(&members)) {
            log_choices += ((count + 1 - taken) as f64 / taken as f64).ln();
            let worth = estimate.gain() - if taken < count { PENALTY + 2.0 * log_choices } else { 0.0 };
            if worth > best.1 {
                best = (taken, worth);
            }
        }
        members.truncate(best.0);
        members
    }
}

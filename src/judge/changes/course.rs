//! The course of a change over the nights, and how well one fits a series.

use std::ops::Range;

use super::series::ScoreSeries;

/// A step or a drift, with a level before it and a level after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Course {
    /// The first night that has left the old level.
    pub first: usize,
    /// The first night at the new level.
    pub last: usize,
}

impl Course {
    pub fn step(night: usize) -> Self {
        Self { first: night, last: night }
    }

    pub fn is_step(self) -> bool {
        self.first == self.last
    }

    /// How much of the change has happened by this night, from 0 to 1.
    pub fn progress(self, night: usize) -> f64 {
        ((night + 1).saturating_sub(self.first) as f64 / (self.last + 1 - self.first) as f64).min(1.0)
    }
}

/// A course, fitted by least squares.
#[derive(Debug, Clone, Copy, Default)]
pub struct CourseFit {
    /// The new level less the old one.
    pub size: f64,
    /// The inverse of the variance of `size`. Until it is weighted, that of one night counts as 1. It is 0 if the nights
    /// say nothing of the change.
    pub information: f64,
}

impl CourseFit {
    /// From the sums of the progress, of its square, of the scores, and of their products, over so many nights.
    fn from_sums(count: f64, progress: f64, squares: f64, scores: f64, products: f64) -> Self {
        let information = squares - progress * progress / count;
        if information > 1e-6 {
            Self { size: (products - progress * scores / count) / information, information }
        } else {
            Self::default()
        }
    }

    /// To the nights of `row` that lie in `window`.
    pub fn of(course: Course, row: &[f64], window: Range<usize>) -> Self {
        let (mut count, mut progress, mut squares, mut scores, mut products) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for night in window.filter(|night| row[*night].is_finite()) {
            let share = course.progress(night);
            (count, progress, squares) = (count + 1.0, progress + share, squares + share * share);
            (scores, products) = (scores + row[night], products + share * row[night]);
        }
        Self::from_sums(count, progress, squares, scores, products)
    }

    /// By how much it lowers the sum of squared residuals. That is the square of the size, in standard errors.
    pub fn gain(self) -> f64 {
        self.size * self.size * self.information
    }
}

/// Sums over all points before one.
#[derive(Clone, Copy, Default)]
struct PartialSums {
    nights: f64,
    squared_nights: f64,
    scores: f64,
    products: f64,
}

/// Fits a course to any stretch of a series in constant time. Stretches count the series's points, not its nights.
pub struct CourseFitter<'a> {
    nights: &'a [usize],
    sums: Vec<PartialSums>,
}

impl<'a> CourseFitter<'a> {
    pub fn new(series: &'a ScoreSeries) -> Self {
        let (mut sums, mut sum) = (vec![PartialSums::default()], PartialSums::default());
        for (night, score) in series.nights.iter().map(|night| *night as f64).zip(&series.scores) {
            sum.nights += night;
            sum.squared_nights += night * night;
            sum.scores += score;
            sum.products += night * score;
            sums.push(sum);
        }
        Self { nights: &series.nights, sums }
    }

    pub fn mean(&self, stretch: Range<usize>) -> f64 {
        (self.sums[stretch.end].scores - self.sums[stretch.start].scores) / stretch.len() as f64
    }

    /// A step just before the point `cut`.
    pub fn step(&self, stretch: &Range<usize>, cut: usize) -> CourseFit {
        let (before, after) = ((cut - stretch.start) as f64, (stretch.end - cut) as f64);
        let size = self.mean(cut..stretch.end) - self.mean(stretch.start..cut);
        CourseFit { size, information: before * after / (before + after) }
    }

    pub fn fit(&self, stretch: &Range<usize>, course: Course) -> CourseFit {
        let point = |night| stretch.start + self.nights[stretch.clone()].partition_point(|other| *other < night);
        let (rising, risen) = (point(course.first), point(course.last));
        let [start, from, to, end] = [stretch.start, rising, risen, stretch.end].map(|at| self.sums[at]);
        let (origin, length) = (course.first as f64 - 1.0, (course.last + 1 - course.first) as f64);
        let (on_slope, on_top) = ((risen - rising) as f64, (stretch.end - risen) as f64);
        let nights = to.nights - from.nights;
        let progress = (nights - origin * on_slope) / length;
        let squares = to.squared_nights - from.squared_nights - 2.0 * origin * nights + origin * origin * on_slope;
        let products = (to.products - from.products - origin * (to.scores - from.scores)) / length;
        CourseFit::from_sums(
            stretch.len() as f64,
            progress + on_top,
            squares / (length * length) + on_top,
            end.scores - start.scores,
            products + end.scores - to.scores,
        )
    }
}

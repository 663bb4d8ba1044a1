//! Statistics over samples. An empty slice gives NaN.

use distrs::{Normal, StudentsT};

/// Normal deviations of a one-sided 95% bound, and so of each end of a 90% interval.
pub const BOUND: f64 = 1.645;

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    mean(&values.iter().map(|value| value.ln()).collect::<Vec<_>>()).exp()
}

pub fn median(values: &[f64]) -> f64 {
    percentile(values, 50.0)
}

/// Interpolates linearly between the two nearest samples, as TransferBench does.
pub fn percentile(values: &[f64], percent: f64) -> f64 {
    if values.is_empty() {
        return f64::NAN;
    }
    let (position, mut values) = ((values.len() - 1) as f64 * percent / 100.0, values.to_vec());
    let (_, &mut below, greater) = values.select_nth_unstable_by(position.floor() as usize, f64::total_cmp);
    let above = greater.iter().copied().min_by(f64::total_cmp).filter(|_| position.fract() > 0.0).unwrap_or(below);
    below * (1.0 - position.fract()) + above * position.fract()
}

/// As a share of the percentile: half the distance between the values that lie one standard error of its rank away.
pub fn relative_error_of_percentile(values: &[f64], percent: f64) -> f64 {
    let ranks = (percent * (100.0 - percent) / values.len() as f64).sqrt();
    let [low, middle, high] = [-ranks, 0.0, ranks].map(|off| percentile(values, (percent + off).clamp(0.0, 100.0)));
    if middle > 0.0 { (high - low) / 2.0 / middle } else { 0.0 }
}

/// Rounded to so many significant digits, and then written in no more. Whole digits all stay.
pub fn to_digits(value: f64, digits: i32) -> f64 {
    // Only up to 10^22 is a power of ten exact.
    let decimals = (f64::from(digits - 1) - value.abs().log10().floor()).max(0.0);
    let scale = 10f64.powi(decimals as i32);
    if value.is_finite() && decimals <= 22.0 { (value * scale).round() / scale } else { value }
}

/// A drop in the logarithm of a speed, as a share of that speed.
pub fn share(drop: f64) -> f64 {
    1.0 - (-drop).exp()
}

/// The inverse of `share`.
pub fn logarithm(share: f64) -> f64 {
    -(1.0 - share).ln()
}

pub fn min(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NAN, f64::min)
}

pub fn max(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NAN, f64::max)
}

/// The standard deviation that normal values with this median distance from their median have. Outliers do not sway it.
pub fn robust_deviation(values: &[f64]) -> f64 {
    let centre = median(values);
    median(&values.iter().map(|value| (value - centre).abs()).collect::<Vec<_>>()) / normal_quantile(0.75)
}

/// The standard error of the median of so many normal values.
pub fn error_of_median(deviation: f64, count: usize) -> f64 {
    deviation * (std::f64::consts::FRAC_PI_2 / count as f64).sqrt()
}

/// As a share of the median.
pub fn relative_error_of_median(values: &[f64]) -> f64 {
    error_of_median(robust_deviation(values), values.len()) / median(values)
}

/// Scatter around the mean, in a form that adds up over groups with different means.
#[derive(Debug, Clone, Copy, Default, derive_more::Add, derive_more::Sum)]
pub struct Scatter {
    pub squares: f64,
    pub freedom: f64,
}

impl Scatter {
    pub fn of(values: &[f64]) -> Self {
        let centre = mean(values);
        let squares = values.iter().map(|value| (value - centre).powi(2)).sum();
        Self { squares, freedom: values.len().saturating_sub(1) as f64 }
    }

    /// The sample standard deviation; `None` if no group had two values.
    pub fn deviation(self) -> Option<f64> {
        (self.freedom > 0.0).then(|| (self.squares / self.freedom).sqrt())
    }
}

/// Bonferroni's correction: how many deviations none of so many normal draws exceeds, in 999 of 1,000 trials.
pub fn bonferroni_bound(draws: usize) -> f64 {
    -normal_quantile(0.001 / draws.max(1) as f64)
}

/// The value of Student's t that is as rare as so many normal deviations.
pub fn student(deviations: f64, freedom: f64) -> f64 {
    // The crate takes the tail from 1, which leaves nothing of a rarer one.
    let deviations_in_reach = deviations.min(7.0);
    -StudentsT::ppf(Normal::cdf(-deviations_in_reach, 0.0, 1.0), freedom) * deviations / deviations_in_reach
}

/// The value that this share of a normal distribution does not exceed, in deviations.
pub fn normal_quantile(share: f64) -> f64 {
    Normal::ppf(share, 0.0, 1.0)
}

impl std::ops::Sub for Scatter {
    type Output = Self;

    fn sub(self, part: Self) -> Self {
        Self { squares: (self.squares - part.squares).max(0.0), freedom: (self.freedom - part.freedom).max(0.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_interpolate() {
        let samples = [10.0, 2.0, 3.0, 1.0, 4.0];
        assert_eq!(median(&samples), 3.0);
        assert!((percentile(&samples, 90.0) - 7.6).abs() < 1e-12);
        assert!((percentile(&samples, 99.9) - 9.976).abs() < 1e-12);
        assert_eq!(median(&[1.0, 2.0]), 1.5);
    }

    #[test]
    fn t_is_that_of_the_tables_and_stays_finite_in_the_far_tail() {
        for (deviations, freedom, tabled) in [(1.645, 2.0, 2.920), (1.96, 10.0, 2.228), (3.090, 30.0, 3.385)] {
            assert!((student(deviations, freedom) - tabled).abs() < 0.002, "{freedom}");
        }
        assert!((9.0..10.0).contains(&student(9.0, 300.0)) && (student(4.0, f64::INFINITY) - 4.0).abs() < 1e-6);
    }

    #[test]
    fn pooled_scatter_ignores_the_difference_between_groups() {
        let pooled = Scatter::of(&[1.0, 3.0]) + Scatter::of(&[101.0, 103.0]) + Scatter::of(&[7.0]);
        assert_eq!(pooled.deviation(), Some(2f64.sqrt()));
        assert_eq!(Scatter::of(&[7.0]).deviation(), None);
    }
}

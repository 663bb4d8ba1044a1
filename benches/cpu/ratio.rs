//! The ratio of two programs' rates, estimated from pairs as `run --against` estimates it.

use std::fmt;

const NORMAL_95: f64 = 1.96;

#[derive(Clone, Copy)]
pub struct Ratio {
    pub value: f64,
    /// The 95% interval.
    interval: [f64; 2],
}

impl Ratio {
    /// The mean logarithm without the highest and the lowest fifth, with Yuen's error. It needs five pairs.
    pub fn of(ratios: impl Iterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = ratios.map(f64::ln).collect();
        sorted.sort_by(f64::total_cmp);
        let cut = Some(sorted.len() / 5).filter(|cut| *cut > 0)?;
        let kept = &sorted[cut..sorted.len() - cut];
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let clamped: Vec<f64> = sorted.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1])).collect();
        let squares: f64 = clamped.iter().map(|value| (value - mean(&clamped)).powi(2)).sum();
        let freedom = (kept.len() - 1) as f64;
        let margin = student_95(freedom) * (squares / kept.len() as f64 / freedom).sqrt();
        Some(Self { value: mean(kept).exp(), interval: [-margin, margin].map(|side| (mean(kept) + side).exp()) })
    }
}

/// Fisher's series for the quantile of Student's t. From four degrees of freedom on it is right to 0.2%.
fn student_95(freedom: f64) -> f64 {
    NORMAL_95 + 2.372 / freedom + 2.823 / freedom.powi(2) + 2.556 / freedom.powi(3)
}

impl fmt::Display for Ratio {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.3} ({:.3} to {:.3})", self.value, self.interval[0], self.interval[1])
    }
}

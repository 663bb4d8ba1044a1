//! Figures and differences, with enough digits to tell them apart and in the direction that they went.

use crate::model::units::{Unit, percent};

/// The judge takes figures that differ by less for equal.
const MOST_DECIMALS: usize = 13;

/// The usual texts, or else those with the fewest decimals that differ.
fn apart(values: [f64; 2], usual: [String; 2], show: impl Fn(f64, usize) -> String) -> [String; 2] {
    let is_rounding_error = (values[0] - values[1]).abs() <= 1e-12 * values[0].abs().max(values[1].abs());
    if usual[0] != usual[1] || is_rounding_error {
        return usual;
    }
    let mut longer = (2..=MOST_DECIMALS).map(|decimals| values.map(|value| show(value, decimals)));
    longer.find(|[a, b]| a != b).unwrap_or(usual)
}

/// `48.398 GB/s` and `48.400 GB/s`
pub fn figures_apart(unit: Unit, figures: [f64; 2]) -> [String; 2] {
    let usual = figures.map(|figure| unit.show(figure));
    apart(figures, usual, |figure, decimals| format!("{figure:.decimals$} {}", unit.symbol()))
}

/// `5.04%` and `5%`
pub fn percents_apart(shares: [f64; 2]) -> [String; 2] {
    apart(shares, shares.map(percent), |share, decimals| {
        format!("{}%", format!("{:.decimals$}", share * 100.0).trim_end_matches('0').trim_end_matches('.'))
    })
}

/// A share that is not 0 never reads `0%`.
pub fn percent_above_zero(share: f64) -> String {
    let [text, _] = percents_apart([if share < 1e-12 { 0.0 } else { share }, 0.0]);
    text
}

/// `+3.1%` or `-0.004%`
pub fn signed_percent(share: f64) -> String {
    format!("{}{}", if share < -1e-12 { '-' } else { '+' }, percent_above_zero(share.abs()))
}

/// By what share a figure is worse than another, if it has lost the share `drop` of its speed.
pub fn worsening(unit: Unit, drop: f64) -> f64 {
    match unit {
        Unit::GbPerS => drop,
        Unit::Microseconds => drop / (1.0 - drop),
    }
}

fn direction(unit: Unit, drop: f64) -> &'static str {
    match (unit, drop > 0.0) {
        (Unit::GbPerS, true) => "slower",
        (Unit::GbPerS, false) => "faster",
        (Unit::Microseconds, true) => "higher",
        (Unit::Microseconds, false) => "lower",
    }
}

/// `0.9% faster`, or `12% higher` for a latency. Nothing if it rounds to 0.
pub fn change(unit: Unit, drop: f64) -> Option<String> {
    let size = percent(worsening(unit, drop).abs());
    (size != percent(0.0)).then(|| format!("{size} {}", direction(unit, drop)))
}

/// `5.04% slower` and `5% is allowed`. Both `drop` and `allowed` are shares of speed, as limits are written.
pub fn change_and_allowance(unit: Unit, drop: f64, allowed: f64) -> [String; 2] {
    let [size, most] = percents_apart([worsening(unit, drop).abs(), worsening(unit, allowed)]);
    let allowance = match unit {
        Unit::GbPerS => format!("{most} is allowed"),
        Unit::Microseconds => format!("a rise of {most} is allowed, which is {} of its speed", percent(allowed)),
    };
    [format!("{size} {}", direction(unit, drop)), allowance]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_miss_never_reads_like_its_limit() {
        assert_eq!(figures_apart(Unit::GbPerS, [48.398, 48.4]), ["48.398 GB/s", "48.400 GB/s"]);
        assert_eq!(figures_apart(Unit::GbPerS, [48.3, 48.4]), ["48.30 GB/s", "48.40 GB/s"]);
        assert_eq!(figures_apart(Unit::GbPerS, [48.0 + 1e-14, 48.0]), ["48.00 GB/s"; 2]);
        assert_eq!(percents_apart([0.050_04, 0.05]), ["5.004%", "5%"]);
        assert_eq!([0.000_041, 0.128, 0.0].map(percent_above_zero), ["0.004%", "12.8%", "0%"]);
    }

    #[test]
    fn a_change_is_named_by_the_way_that_its_figure_went() {
        let changes =
            [(Unit::GbPerS, -0.009), (Unit::GbPerS, 0.5), (Unit::Microseconds, 0.5), (Unit::Microseconds, -1.0)];
        let expected = ["0.9% faster", "50% slower", "100% higher", "50% lower"];
        assert_eq!(changes.map(|(unit, drop)| change(unit, drop).unwrap()), expected);
        assert_eq!(change(Unit::GbPerS, -1e-5), None);
    }
}

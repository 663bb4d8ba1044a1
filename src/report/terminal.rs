//! The closing table. Red cases come last, where a CI log opens.

use std::io::{self, Write};

use super::{check_figures, explanation, heading, marks, short, together};
use crate::diagnostic::printable;
use crate::model::joined;
use crate::model::options::{SHOW_ITERATIONS, SHOW_PERCENTILES};
use crate::model::results::{Case, Detail, Gate, Measured, Results, RunResult, Verdict};
use crate::model::units::{Unit, percent};

/// A run with more transfers shows only its slowest, unless its options ask for details.
const MOST_TRANSFERS_LISTED: usize = 64;

/// Figure, spread, limit, and change against the baseline.
type Cells = [String; 4];

fn cells(measured: &Measured) -> Cells {
    let (limits, unit) = (&measured.transfer.expect, measured.transfer.unit());
    let bounds = match unit {
        Unit::GbPerS => [("min", &limits.min), ("max", &limits.max), ("wall", &limits.wall_min)],
        Unit::Microseconds => [("max", &limits.latency_max), ("", &None), ("", &None)],
    };
    let bound = bounds.into_iter().find_map(|(key, limit)| Some(format!("{key} {}", short(limit.as_ref()?.value))));
    let change = measured.baseline.as_ref().map(|comparison| {
        let margin = (comparison.interval[1] - comparison.interval[0]) / 2.0;
        format!(
            "{:+.1}% ±{:.1}, sees {}",
            -comparison.drop * 100.0 + 0.0,
            margin * 100.0,
            percent(comparison.detectable)
        )
    });
    [
        measured.figure().map(|figure| unit.show(figure)),
        measured.spread.as_ref().map(|spread| format!("±{:.1}%", spread.deviation * 100.0)),
        bound.or(limits.siblings.as_ref().map(|limit| format!("siblings {}", percent(limit.value)))),
        change,
    ]
    .map(Option::unwrap_or_default)
}

struct Table<'a> {
    out: &'a mut dyn Write,
    baseline_width: usize,
}

impl Table<'_> {
    fn row(&mut self, verdict: &str, [figure, spread, limit, change]: &Cells, name: &str) -> io::Result<()> {
        let width = self.baseline_width;
        writeln!(self.out, "{verdict:<12} {figure:>14} {spread:>7}  {limit:<13} {change:<width$}{}", printable(name))
    }

    fn below(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.out, "    {}", printable(line))
    }

    fn case(&mut self, case: &Case<'_>) -> io::Result<()> {
        let (judgement, is_red) = (case.judgement, case.judgement.gate != Gate::Green);
        let verdict = match judgement.gate {
            Gate::Green => judgement.verdict.name().to_owned(),
            Gate::Failure if judgement.verdict != Verdict::Fail => "DENIED".to_owned(),
            _ => judgement.verdict.name().to_uppercase(),
        };
        let name = format!("{}{}", case.id, marks(case));
        if judgement.verdict == Verdict::Skipped && !is_red {
            return self.row(&verdict, &Cells::default(), &format!("{name}: {}", joined(&judgement.reasons, "; ")));
        }
        if is_red {
            writeln!(self.out)?;
        }
        match case.detail {
            Detail::Run(result) => self.run(&verdict, &name, result)?,
            Detail::Check(result) => {
                let [value, limit] = check_figures(result).unwrap_or_default();
                self.row(&verdict, &[value, String::new(), limit, String::new()], &name)?;
            }
        }
        explanation(case).iter().try_for_each(|line| self.below(line))
    }

    fn run(&mut self, verdict: &str, name: &str, result: &RunResult) -> io::Result<()> {
        let (transfers, options) = (&result.run.transfers, &result.run.options);
        let speed = |measured: &&Measured| {
            measured.figure().map_or(f64::INFINITY, |figure| measured.transfer.unit().speed(figure))
        };
        self.row(
            verdict,
            &transfers.iter().min_by(|a, b| speed(a).total_cmp(&speed(b))).map(cells).unwrap_or_default(),
            name,
        )?;
        let lists_samples = options.is_on(SHOW_ITERATIONS);
        let is_listed =
            transfers.len() <= MOST_TRANSFERS_LISTED || lists_samples || options.stated(SHOW_PERCENTILES).is_some();
        for measured in transfers.iter().filter(|measured| is_listed && measured.figure().is_some()) {
            if transfers.len() > 1 {
                self.row("", &cells(measured), &format!("  {}", measured.transfer.name()))?;
            }
            let percentiles = measured
                .spread
                .iter()
                .flat_map(|spread| &spread.percentiles)
                .map(|at| (format!("p{}", at.percent), at.ms));
            let samples = measured
                .samples_ms
                .iter()
                .zip(1..)
                .filter(|_| lists_samples)
                .map(|(ms, number)| (format!("sample {number}"), *ms));
            for (label, ms) in percentiles.chain(samples) {
                let figure = measured.transfer.unit().show(measured.transfer.figure(ms));
                self.row(
                    "",
                    &[figure, String::new(), String::new(), String::new()],
                    &format!("    {label}: {ms:.6} ms"),
                )?;
            }
        }
        together(result).map_or(Ok(()), |line| self.below(&line))
    }
}

/// `FAILED: 1 fail, 55 pass`
pub fn summary(results: &Results) -> String {
    use Verdict::*;
    let count = |verdict| results.cases().filter(|case| case.judgement.verdict == verdict).count();
    let counts =
        [Fail, Error, Inconclusive, Flaky, Waived, Pass, Skipped].map(|verdict| (count(verdict), verdict.name()));
    let counts =
        joined(counts.iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}")), ", ");
    let outcome = match results.gate() {
        _ if !results.complete => "INCOMPLETE",
        Gate::Green => "PASSED",
        Gate::Error => "ERROR",
        Gate::Failure => "FAILED",
    };
    format!("{outcome}{}: {counts}", if results.simulated { " (SIMULATED)" } else { "" })
}

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    heading(results).iter().try_for_each(|line| writeln!(out, "# {}", printable(line)))?;
    let has_baseline =
        results.runs.iter().flat_map(|result| &result.run.transfers).any(|measured| measured.baseline.is_some());
    let mut table = Table { out, baseline_width: if has_baseline { 26 } else { 0 } };
    table.row(
        "verdict",
        &["slowest", "spread", "limit", if has_baseline { "against the baseline" } else { "" }].map(str::to_owned),
        "case",
    )?;
    let is_unmeasured = |case: &Case<'_>| matches!(case.detail, Detail::Run(result) if result.attempts.is_empty() && !result.run.transfers.is_empty());
    let mut cases: Vec<Case<'_>> = results.cases().filter(|case| results.complete || !is_unmeasured(case)).collect();
    cases.sort_by_key(|case| (case.judgement.gate, case.judgement.verdict));
    cases.iter().try_for_each(|case| table.case(case))?;
    writeln!(out, "\n{}", summary(results))
}

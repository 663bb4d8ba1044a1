//! All attempts, the limits and a baseline in; verdicts, and the runs to measure again, out. Pure.

mod against;
mod causes;
mod checks;
mod evidence;
mod facts;
mod fixed;
pub mod fleet;
mod peers;
mod regression;
mod remarks;
mod rerun;
pub mod series;
mod waivers;

use std::collections::{BTreeMap, HashSet};

use self::against::Against;
use self::evidence::Evidence;
pub use self::facts::of_machine as host_facts;
use self::fixed::Fixed;
pub use self::fixed::likeness;
use self::waivers::Waivers;
use crate::baseline::Baseline;
use crate::model::attempt::Purpose;
use crate::model::results::{Gate, Judgement, Mark, Results, RunResult, Verdict};

/// An inconclusive case that may have dropped this far is red even where it is allowed.
const LARGEST_ALLOWED_DOUBT: f64 = 0.2;

/// States and marks that pass unless they are denied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Deniable {
    New,
    Unchecked,
    PoorOverlap,
    BelowTarget,
    Flaky,
    Waived,
    Skipped,
}

#[derive(Debug, Default)]
pub struct Policy {
    /// With the path that it was read from.
    pub baseline: Option<(Baseline, String)>,
    /// For transfers that name none.
    pub max_regression: Option<f64>,
    pub retries: usize,
    pub deny: Vec<Deniable>,
    pub allows_inconclusive: bool,
    /// `YYYY-MM-DD`
    pub today: String,
    /// The flags that say all this, for rerun commands.
    pub flags: Vec<String>,
    /// Whether a doubtful run can still be measured again.
    pub can_measure: bool,
}

/// Runs to measure again, by their place in the results.
pub type Again = BTreeMap<usize, Purpose>;

/// Writes every case's figures and verdict into `results`. Judging twice changes nothing.
pub fn judge(results: &mut Results, policy: &Policy) -> Again {
    results.forget_missing();
    if results.runs.is_empty() {
        return Again::new();
    }
    let evidence: Vec<Result<Evidence, Box<Judgement>>> =
        results.runs.iter().map(|result| Evidence::of(result, &results.machine)).collect();
    let waivers = Waivers::new(results, &policy.today);
    let fixed = Fixed::new(results, &evidence, &waivers);
    let against =
        policy.baseline.as_ref().map(|(baseline, path)| Against::new(baseline, path, results, &evidence, policy));
    let (check_outcomes, mut again) = checks::judge(results, &evidence, &waivers, policy.retries);
    let checked: HashSet<&String> = results
        .checks
        .iter()
        .zip(&check_outcomes)
        .filter(|(_, outcome)| outcome.judgement.verdict != Verdict::Skipped)
        .flat_map(|(result, _)| result.check.members.iter().map(|member| &member.run))
        .collect();

    let mut outcomes = Vec::with_capacity(results.runs.len());
    for (place, (result, evidence)) in results.runs.iter().zip(&evidence).enumerate() {
        let Ok(evidence) = evidence else {
            outcomes.push((
                evidence.as_ref().err().map(|judgement| (**judgement).clone()).unwrap_or_default(),
                None,
                Vec::new(),
            ));
            continue;
        };
        let (mut judgement, shown, is_bound) = fixed.judge(result, evidence);
        let missed_limit = judgement.verdict == Verdict::Fail;
        if missed_limit && evidence.retries.len() < policy.retries {
            again.insert(place, Purpose::Retry);
        }
        let mut comparisons = Vec::new();
        if let Some(against) = &against {
            let outcome = against.judge(result, &waivers, &mut judgement);
            if outcome.is_doubtful && !missed_limit {
                again.entry(place).or_insert(Purpose::Confirm);
            }
            comparisons = outcome.comparisons;
        }
        if !is_bound
            && comparisons.is_empty()
            && judgement.verdict == Verdict::Pass
            && !checked.contains(&result.run.id)
        {
            judgement.marks.push(Mark::Unchecked);
        }
        outcomes.push((judgement, Some(shown), comparisons));
    }
    let missing = against.as_ref().map(|against| against.missing(results)).unwrap_or_default();
    let history = against.as_ref().map(Against::history).unwrap_or_default();
    let notes = against.iter().flat_map(|against| against.notes(results, &history)).chain(waivers.notes()).collect();

    for (result, (judgement, shown, comparisons)) in results.runs.iter_mut().zip(outcomes) {
        result.judgement = judgement;
        evidence::record(result, shown, comparisons);
        remarks::add(result, &results.machine);
    }
    for (result, outcome) in results.checks.iter_mut().zip(check_outcomes) {
        (result.judgement, result.value, result.limit) = (outcome.judgement, outcome.value, outcome.limit);
    }
    add_missing(results, missing);
    results.notes = notes;
    apply_gate(results, policy);
    let facts = facts::of_machine(&results.machine);
    results.causes = causes::find(results, &facts, &history);
    results.facts = facts.iter().map(ToString::to_string).collect();
    again
}

/// A test without axes that is now skipped has the very id of its missing case, and the two are one case.
fn add_missing(results: &mut Results, missing: Vec<RunResult>) {
    let mut missing: BTreeMap<String, RunResult> =
        missing.into_iter().map(|result| (result.run.id.clone(), result)).collect();
    for result in &mut results.runs {
        if let Some(RunResult { mut judgement, .. }) = missing.remove(&result.run.id) {
            judgement.reasons.append(&mut result.judgement.reasons);
            result.judgement = judgement;
        }
    }
    results.runs.extend(missing.into_values());
}

fn worst_drop(result: &RunResult) -> f64 {
    result.run.transfers.iter().filter_map(|measured| Some(measured.baseline.as_ref()?.drop)).fold(0.0, f64::max)
}

fn apply_gate(results: &mut Results, policy: &Policy) {
    let command = rerun::Command::new(results, policy);
    for result in &mut results.runs {
        let drop = worst_drop(result);
        if set_gate(&mut result.judgement, drop, policy) != Gate::Green {
            result.judgement.rerun = Some(command.for_run(result));
        }
    }
    for result in &mut results.checks {
        if set_gate(&mut result.judgement, 0.0, policy) != Gate::Green {
            result.judgement.rerun = Some(command.for_case(&result.check.test, &result.check.id));
        }
    }
}

fn set_gate(judgement: &mut Judgement, drop: f64, policy: &Policy) -> Gate {
    let is_denied = |denied: &&Deniable| match denied {
        Deniable::New => judgement.marks.contains(&Mark::New),
        Deniable::Unchecked => judgement.marks.contains(&Mark::Unchecked),
        Deniable::PoorOverlap => judgement.marks.contains(&Mark::PoorOverlap),
        Deniable::BelowTarget => judgement.marks.contains(&Mark::BelowTarget),
        Deniable::Flaky => judgement.verdict == Verdict::Flaky,
        Deniable::Waived => judgement.verdict == Verdict::Waived,
        Deniable::Skipped => judgement.verdict == Verdict::Skipped,
    };
    judgement.gate = match (judgement.verdict, policy.deny.iter().find(is_denied)) {
        (Verdict::Fail, _) => Gate::Failure,
        (Verdict::Error, _) => Gate::Error,
        (_, Some(denied)) => {
            let name =
                clap::ValueEnum::to_possible_value(denied).map_or(String::new(), |value| value.get_name().to_owned());
            judgement.reasons.insert(0, format!("`--deny {name}` makes this case red"));
            if *denied == Deniable::BelowTarget {
                judgement.verdict = Verdict::Fail;
            }
            Gate::Failure
        }
        (Verdict::Inconclusive, None) if !policy.allows_inconclusive || drop >= LARGEST_ALLOWED_DOUBT => Gate::Error,
        _ => Gate::Green,
    };
    judgement.gate
}

impl Judgement {
    fn of(verdict: Verdict, reason: String) -> Self {
        Self { verdict, reasons: vec![reason], ..Self::default() }
    }

    fn boxed(verdict: Verdict, reason: String) -> Box<Self> {
        Box::new(Self::of(verdict, reason))
    }

    fn passed() -> Self {
        Self { verdict: Verdict::Pass, ..Self::default() }
    }

    fn below_target(&mut self, reason: String) {
        self.marks.extend((!self.marks.contains(&Mark::BelowTarget)).then_some(Mark::BelowTarget));
        self.reasons.push(reason);
    }

    /// Adds a finding. The worst one gives the verdict, and its reason comes first.
    fn add(&mut self, verdict: Verdict, reason: String) {
        self.reasons.insert(if verdict > self.verdict { 0 } else { self.reasons.len() }, reason);
        self.verdict = self.verdict.max(verdict);
    }
}

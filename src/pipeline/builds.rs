//! Measures one build against an older one, for `bisect`.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;

use super::conclude::{Ending, conclude};
use super::observer::Observer;
use super::prepare::RunRequest;
use super::rounds::measure;
use super::sides::{UnusableReference, prepare_sides};
use crate::bisect::{Answer, Breakage, Question};
use crate::diagnostic::{self, Diagnostic, Diagnostics};
use crate::judge::Policy;
use crate::model::limits::Limits;
use crate::model::side::Variation;
use crate::model::signals::Interrupted;
use crate::record::{Record, RecordedRun};
use crate::runner::Runner;

/// All that is the same for every pair of builds.
pub struct BuildMeasurer<'a> {
    pub request: RunRequest,
    pub builds: &'a [Variation],
    pub runner: &'a Runner,
    pub begun: Record,
    pub today: String,
}

/// The cases that are asked about, with no limit but that on their regression.
fn asked_for(question: &Question, planned: &Record) -> Record {
    let asked: Option<HashSet<&String>> = question.cases.as_ref().map(|ids| ids.iter().collect());
    let runs = planned.cases().filter(|run| asked.as_ref().is_none_or(|ids| ids.contains(&run.id)));
    let runs = runs.map(|run| {
        let mut run = (**run).clone();
        for transfer in &mut run.transfers {
            let max_regression = transfer.expect.max_regression.clone().filter(|_| question.threshold.is_none());
            transfer.expect = Arc::new(Limits { max_regression, ..Limits::default() });
        }
        RecordedRun::planned(run, false)
    });
    Record { runs: runs.collect(), ..Record::begun(planned.header.clone()) }
}

impl BuildMeasurer<'_> {
    pub fn compare(&self, question: &Question) -> Result<Answer> {
        let against = vec![self.builds[question.older].clone()];
        let request = RunRequest { against, ..self.request.varied(&self.builds[question.newer..=question.newer])? };
        let (planned, sides) = match prepare_sides(&request, self.runner, &self.begun, &Observer::quiet()) {
            Ok(prepared) => prepared,
            Err(stopped) => return breakage(question, stopped.error),
        };
        let max_regression = question.threshold.or(request.max_regression);
        let policy = Policy { max_regression, today: self.today.clone(), ..Policy::default() };
        let Ending { record, policy, error } =
            measure((asked_for(question, &planned), sides), &request, self.runner, policy, Observer::quiet());
        error.map_or(Ok(()), Err)?;
        Ok(Answer::of(question, &record.figures(), &policy, |id| {
            let results = conclude(&record, &policy);
            let reasons = results.cases().filter(|case| case.id == id).flat_map(|case| &case.judgement.reasons);
            reasons.take(1).map(|reason| format!("{id}: {reason}")).collect()
        }))
    }
}

/// Bad input shows when the ends are compared. After that, whatever goes wrong lies with a build.
fn breakage(question: &Question, error: anyhow::Error) -> Result<Answer> {
    let is_of_older = error.is::<UnusableReference>();
    let is_bad_input = question.cases.is_none() && (error.is::<Diagnostic>() || error.is::<Diagnostics>());
    if is_bad_input || error.is::<Interrupted>() {
        return Err(error);
    }
    let text = diagnostic::explain(&error);
    let why = text.lines().take(1).map(|line| line.strip_prefix("error: ").unwrap_or(line)).collect();
    let build = if is_of_older { question.older } else { question.newer };
    Ok(Answer { breakage: Some(Breakage { build, why }), ..Answer::default() })
}

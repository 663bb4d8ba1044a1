//! Reads one stored result for a sign-off.

use std::collections::BTreeMap;
use std::path::Path;

use crate::diagnostic::Diagnostic;
use crate::figures::Header;
use crate::judge::signoff::{CauseWords, Judged, SharedTransfers, Testimony, judge_again};
use crate::judge::{Policy, Yardstick, blame};
use crate::model::hardware::HardwareModel;
use crate::model::waiver::Waiver;
use crate::plan::shipped_platform;
use crate::report::join;
use crate::report::results::CauseText;
use crate::store::results;

/// What takes the place of that which results have stored.
#[derive(Default)]
pub struct SignoffRules {
    pub waivers: Option<Vec<Waiver>>,
    pub max_regression: Option<f64>,
    pub allows_inconclusive: bool,
    pub today: String,
}

/// What results have in common is kept once.
#[derive(Default)]
pub struct TestimonyReader {
    /// By the name of the model.
    pub shared: BTreeMap<String, SharedTransfers>,
    names: BTreeMap<HardwareModel, String>,
}

impl TestimonyReader {
    /// Scenarios that have no platforms leave the choice to the shipped ones.
    fn model_name(&mut self, Header { platform, machine, .. }: &Header) -> String {
        platform.as_ref().map(|name| name.to_lowercase()).unwrap_or_else(|| {
            let name = |model: &HardwareModel| shipped_platform(machine).unwrap_or_else(|| model.to_string());
            self.names.entry(HardwareModel::of(machine)).or_insert_with_key(name).clone()
        })
    }

    pub fn read(&mut self, path: &Path, rules: &SignoffRules) -> Result<Testimony, Diagnostic> {
        let (mut record, stored) = results::record_and_verdicts(path)?;
        rules.waivers.iter().for_each(|waivers| record.header.waivers = waivers.clone());
        let (table, Header { against, compared_with, .. }) = (record.figures(), &record.header);
        let as_run =
            against.iter().map(|side| side.max_regression).chain(compared_with.iter().map(|of| of.max_regression));
        let max_regression = rules.max_regression.or(as_run.flatten().next());
        let (allows_inconclusive, today) = (rules.allows_inconclusive, rules.today.clone());
        let mut policy = Policy { max_regression, allows_inconclusive, today, ..Policy::default() };
        let verdicts = judge_again(&table, &stored, &policy);
        let causes = blame::find(&table, &verdicts.cases);

        // From here on, the policy only gives words: the baseline's path, and the flags of rerun commands.
        if let Some(stored) = compared_with {
            let path = stored.path.clone().into();
            policy.yardstick = Some(Yardstick { path, reference: None, keys: Vec::new(), history: None });
            policy.flags.push(format!("--{}={}", if stored.is_history { "history" } else { "baseline" }, stored.path));
        }
        policy.flags.splice(0..0, record.header.selection.flags());
        policy.flags.extend(max_regression.map(|share| format!("--max-regression={}%", (share * 1e8).round() / 1e6)));
        let texts = (!causes.is_empty()).then(|| join::results(&record, &table, &verdicts, &causes, &policy).causes);
        let words = texts.into_iter().flatten().map(|CauseText { title, evidence, rerun, waiver, loss, .. }| {
            CauseWords { title, evidence, rerun, waiver, loss }
        });
        let model = self.model_name(&record.header);
        let (shared, causes) = (self.shared.entry(model.clone()).or_default(), causes.iter().zip(words).collect());
        Ok(Judged { table: &table, verdicts: &verdicts, stored: &stored, policy: &policy }
            .testimony(causes, model, shared))
    }
}

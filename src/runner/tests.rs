//! A worker's memory is at a driver's mercy, so no answer of its may make the runner panic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::merge::{self, RankAnswer, RankPart};
use super::protocol::Reply;
use crate::judge::Policy;
use crate::model::attempt::Job;
use crate::model::side::Side;
use crate::model::verdict::Gate;
use crate::record::{Record, RecordedRun};
use crate::sys::ranks::{Answers, Ranks};

fn stored() -> Record {
    crate::store::results::record("tests/frozen/format-1/results.json".as_ref()).unwrap()
}

fn pointers(value: &Value, path: String) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().take(2).enumerate().map(|(at, item)| (at.to_string(), item)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| pointers(child, format!("{path}/{step}")));
    below.chain([path.clone()]).collect()
}

fn damaged(mut value: Value, edits: &[(Index, Value)]) -> String {
    for (place, odd) in edits {
        let pointer = place.get(&pointers(&value, String::new())).clone();
        *value.pointer_mut(&pointer).unwrap() = odd.clone();
    }
    value.to_string()
}

fn edits() -> impl Strategy<Value = Vec<(Index, Value)>> {
    let odd = json!([null, 0, -1, 1e308, 5e-324, u64::MAX, "", "R9G9", [], [[]], [[1], [2], [3]], {}, { "Share": 1 },
        { "kind": "corrupt", "message": "", "transfer": 99 }]);
    vec((any::<Index>(), select(odd.as_array().unwrap().clone())), 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damaged_answers_are_judged_and_never_pass_without_samples(first in edits(), second in edits(), are_two in any::<bool>()) {
        let stored = stored();
        let recorded = &stored.runs[0];
        let mut whole = serde_json::to_value(Reply::Done(Box::new((*recorded.attempts[0]).clone()))).unwrap();
        whole["Done"]["fault"] = Value::Null;
        let read = |edits: &[_]| serde_json::from_str::<Reply>(&damaged(whole.clone(), edits)).ok();
        let (replies, job) = ([read(&first), read(&second).filter(|_| are_two)], recorded.next_job());
        let parts = replies.into_iter().zip(0..).map(|(reply, rank)| Some(RankPart::of(reply?, &job, rank))).collect();
        let Answers::ToAll(RankAnswer::Done(attempt)) = merge::decide(&job, parts, &Ranks::default(), 2) else { return Ok(()) };
        let is_sound = attempt.fault.is_none()
            && attempt.samples_ms.len() == recorded.run.transfers.len()
            && attempt.samples_ms.iter().all(|samples| !samples.is_empty());
        let mut record = Record { runs: vec![RecordedRun::planned(recorded.run.clone(), false)], ..Record::begun(stored.header.clone()) };
        record.append(0, Side::Candidate, *attempt);
        let (table, policy) = (record.figures(), Policy::default());
        let results = crate::report::join::results(&record, &table, &crate::judge::judge(&table, &policy, false), &[], &policy);
        prop_assert!(is_sound || results.runs[0].judgement.gate != Gate::Green);
    }

    #[test]
    fn a_damaged_job_is_refused_or_reads_back_the_same(edits in edits()) {
        let text = damaged(serde_json::to_value(stored().runs[0].next_job()).unwrap(), &edits);
        if let Ok(job) = serde_json::from_str::<Job>(&text) {
            let again: Job = serde_json::from_slice(&super::protocol::line(&job).unwrap()).unwrap();
            prop_assert_eq!((again.transfers, again.options), (job.transfers, job.options));
        }
    }
}

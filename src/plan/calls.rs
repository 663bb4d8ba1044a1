//! A call as a scenario states it becomes one with its steps, and with limits in its own unit.

use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::grammar::MemoryPattern;
use crate::model::call::{Call, CallKind, CallStep};
use crate::model::limits::{Limit, Limits};
use crate::model::machine::{Feature, Machine};
use crate::model::transfer::{Route, Transfer};
use crate::model::units::{Unit, gb_per_s};
use crate::scenario::{Bindings, CallSpec, Field};

/// A call whose destinations may still hold wildcards.
pub struct CallDraft {
    call: Call,
    steps: Vec<(CallKind, Option<MemoryPattern>)>,
}

impl CallDraft {
    pub fn new(spec: &CallSpec, scope: &Bindings) -> Result<Self, Diagnostic> {
        let steps = spec.steps.iter().map(|step| {
            let mut dsts = Field::optional(step.dst.as_ref(), scope)?.unwrap_or_default();
            match &step.dst {
                Some(field) if dsts.len() > 1 => {
                    Err(Diagnostic::new("a call has only one destination", "use `steps`, or several transfers")
                        .at(&field.span))
                }
                _ => Ok((step.call.get(scope)?, dsts.pop())),
            }
        });
        Ok(Self { steps: steps.collect::<Result<_, _>>()?, call: spec.without_steps(scope)? })
    }

    /// Those of all steps.
    pub fn destinations(&self) -> Vec<MemoryPattern> {
        self.steps.iter().filter_map(|(_, dst)| dst.clone()).collect()
    }

    /// The route of `plain` has the `destinations`. It keeps only the last.
    pub fn complete(&self, plain: Transfer) -> Transfer {
        let mut dsts = plain.route.dsts.iter().copied();
        let steps =
            self.steps.iter().map(|(call, dst)| CallStep { call: *call, dst: dst.as_ref().and_then(|_| dsts.next()) });
        let call = Call { steps: steps.collect(), ..self.call.clone() };
        let route = Route { dsts: Vec::from_iter(plain.route.dsts.last().copied()), ..plain.route.clone() };
        let bytes = call.rect.map_or(plain.bytes, |rect| rect.bytes());
        let transfer = Transfer { route, bytes, default_shape: false, call: Some(call.into()), ..plain };
        Transfer { expect: with_floor_in_own_unit(&transfer), ..transfer }
    }
}

/// A sweep takes a call from times to rates, so `min` and `latency_max` can each state its floor. The stricter stays.
fn with_floor_in_own_unit(transfer @ Transfer { expect, bytes, .. }: &Transfer) -> Arc<Limits> {
    // A time in microseconds and a rate in GB/s give each other by the same formula.
    let converted =
        |limit: &Limit| Limit { value: gb_per_s(*bytes, limit.value / 1e3).min(f64::MAX), at: limit.at.clone() };
    let (mut min, mut latency_max) = (expect.min.clone(), expect.latency_max.clone());
    if transfer.unit() == Unit::GbPerS {
        min = latency_max.take().iter().map(converted).chain(min).max_by(|a, b| a.value.total_cmp(&b.value));
    } else if transfer.has_rate() {
        latency_max = min.take().iter().map(converted).chain(latency_max).min_by(|a, b| a.value.total_cmp(&b.value));
    }
    Arc::new(Limits { min, latency_max, ..(**expect).clone() })
}

/// Why these transfers are skipped, if one is a call that its runtime lacks.
pub fn lacking(transfers: &[Transfer], machine: &Machine) -> Option<String> {
    transfers.iter().find_map(|transfer| {
        let (call, gpu) = (transfer.call.as_ref()?, machine.gpu(transfer.route.exe.device())?);
        let of_steps = call.steps.iter().filter_map(|step| match step.call {
            CallKind::CopyBatch => Some(Feature::BatchedCopy),
            CallKind::Prefetch => Some(Feature::Prefetch),
            _ => None,
        });
        let mut needed = of_steps.chain(call.pool.then_some(Feature::MemoryPool));
        needed.find(|feature| gpu.lacks.contains(feature)).map(|feature| format!("the runtime lacks {feature}"))
    })
}

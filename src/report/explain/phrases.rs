//! Parts that many sentences share.

use itertools::Itertools;

use crate::baseline::HostKey;
use crate::model::identity::Difference;
use crate::model::machine::Machine;
use crate::model::transfer::Transfer;
use crate::model::units::{Unit, percent};
use crate::model::verdict::Comparison;

/// `G2->G2->G5 over G2 (0000:65:00.0) -> G5 (0000:a5:00.0)`
pub fn with_links(transfer: &Transfer, machine: &Machine) -> String {
    format!(
        "{} over {}",
        transfer.name(),
        machine.links(transfer).into_iter().map(|link| machine.describe(link)).join(", ")
    )
}

/// `4% slower`, or `0.9% faster` for a drop below 0.
pub fn slower_or_faster(drop: f64) -> String {
    format!("{} {}", percent(drop.abs()), if drop < 0.0 { "faster" } else { "slower" })
}

/// `rocm went from 7.1 to 7.2`
pub fn went(Difference { field, was, is }: &Difference) -> String {
    format!("{field} went from {was} to {is}")
}

/// Each kind of hardware among these hosts.
pub fn hardware<'a>(keys: impl IntoIterator<Item = &'a HostKey>) -> String {
    let kind =
        |key: &HostKey| format!("{} {}", if key.simulated { "simulated" } else { "measured" }, key.model.in_full());
    keys.into_iter().map(kind).sorted().dedup().join("; ")
}

pub fn against_baseline(comparison: &Comparison, unit: Unit) -> String {
    let Comparison { was, is, drop, interval: [low, high], detectable } = *comparison;
    // A comparison holds shares of speed, and a latency is the inverse of a speed.
    let (worse, share): (_, fn(f64) -> f64) = match unit {
        Unit::GbPerS => ("drop", |drop| drop),
        Unit::Microseconds => ("rise", |drop| drop / (1.0 - drop)),
    };
    let [was, is] = [was, is].map(|figure| unit.show(figure));
    let [change, low, high, detectable] = [drop, low, high, detectable].map(share).map(percent);
    format!(
        "{is} against {was}, a {worse} of {change} (90% interval {low} to {high}; a {worse} of {detectable} would be caught)"
    )
}

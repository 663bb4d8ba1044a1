//! Parts that many sentences share.

use itertools::Itertools;

use super::amounts::{change, worsening};
use crate::figures::HostKey;
use crate::model::identity::Difference;
use crate::model::location::ExecutorKind;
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

pub fn executor_name(kind: ExecutorKind) -> &'static str {
    match kind {
        ExecutorKind::Cpu => "CPU threads",
        ExecutorKind::Kernel => "kernels",
        ExecutorKind::Dma => "DMA",
        ExecutorKind::Nic | ExecutorKind::NearestNic => "RDMA",
        ExecutorKind::BatchedDma => "batched DMA",
        ExecutorKind::Tensor => "tensor copies",
        ExecutorKind::File => "storage I/O",
    }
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

/// `48.40 GB/s is 0.9% faster than the baseline's 47.97 GB/s`
pub fn compared_with(other: &str, comparison: &Comparison, unit: Unit) -> String {
    let how = change(unit, comparison.drop).map_or("the same as".to_owned(), |change| format!("{change} than"));
    format!("{} is {how} the {other}'s {}", unit.show(comparison.is), unit.show(comparison.was))
}

pub fn changed(unit: Unit, drop: f64) -> String {
    change(unit, drop).unwrap_or("unchanged".to_owned())
}

/// `between 2% faster and 9% slower`
pub fn likely_range(unit: Unit, [least, most]: [f64; 2]) -> String {
    format!("between {} and {}", changed(unit, least), changed(unit, most))
}

pub fn with_confidence(unit: Unit, interval: [f64; 2]) -> String {
    format!("with 90% confidence, {}", likely_range(unit, interval))
}

/// How sure the comparison is, and the smallest change that these attempts would have failed.
pub fn sensitivity(comparison: &Comparison, unit: Unit) -> String {
    let change = if unit == Unit::GbPerS { "drop" } else { "rise" };
    let (range, smallest) = (likely_range(unit, comparison.interval), percent(worsening(unit, comparison.detectable)));
    format!("with 90% confidence it is {range}, and a {change} of {smallest} or more would be caught")
}

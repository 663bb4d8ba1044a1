//! Copies of `D` and `B` that HIP makes without a DMA engine, whatever it is asked.

use crate::model::location::{ExecutorKind, Location, MemoryKind};
use crate::model::machine::{Machine, Software};
use crate::model::options::Options;
use crate::model::transfer::Transfer;
use crate::model::units::Size;

/// Up to this many KiB a kernel copies, unless the variable says otherwise.
const WITH_THE_HOST: (&str, u64) = ("GPU_FORCE_BLIT_COPY_SIZE", 16);
const BETWEEN_GPUS: (&str, u64) = ("ROC_P2P_SDMA_SIZE", 1024);
/// A batch within one GPU was seen to use a kernel up to this size, and was not tried above it.
const BATCH_WITHIN_A_GPU: u64 = 1 << 20;
/// Before this release, HIP gave even the smallest copy from or to the host to an engine.
const SMALL_HOST_COPIES_SINCE: [u32; 2] = [6, 4];

fn threshold(software: &Software, (variable, kibibytes): (&str, u64)) -> u64 {
    software.get(variable).and_then(|value| value.parse().ok()).unwrap_or(kibibytes).saturating_mul(1024)
}

fn is_older_than(software: &Software, release: [u32; 2]) -> bool {
    software.get("hip").is_some_and(|hip| hip.split('.').map_while(|part| part.parse::<u32>().ok()).lt(release))
}

/// Why the copy to one destination reaches no engine, if it does not.
fn reason(transfer: &Transfer, to: Location, software: &Software) -> Option<String> {
    let (from, is_batch) = (*transfer.route.srcs.first()?, transfer.route.exe.kind == ExecutorKind::BatchedDma);
    let (most, way) = match (from.kind.is_host(), to.kind.is_host()) {
        (true, true) => return Some("HIP copies within host memory without one".to_owned()),
        (true, _) if to.kind == MemoryKind::Managed => return Some("HIP fills managed memory without one".to_owned()),
        (false, false) if from.named_device() != to.named_device() => {
            (threshold(software, BETWEEN_GPUS), "between GPUs")
        }
        (false, false) => (is_batch.then_some(BATCH_WITHIN_A_GPU)?, "within a GPU"),
        _ if is_older_than(software, SMALL_HOST_COPIES_SINCE) => return None,
        _ => (threshold(software, WITH_THE_HOST), "between the host and a GPU"),
    };
    let piece = if is_batch { transfer.bytes / u64::from(transfer.subexecs.max(1)) } else { transfer.bytes };
    let what = if is_batch { "a piece" } else { "a copy" };
    (piece <= most).then(|| format!("HIP gives {what} of up to {} {way} to a kernel", Size(most)))
}

pub fn notes(transfer: &Transfer, options: &Options, machine: &Machine) -> Vec<String> {
    let exe = transfer.route.exe;
    let is_left_to_hip = match exe.kind {
        ExecutorKind::Dma => !options.copies_through_hsa(exe),
        kind => kind == ExecutorKind::BatchedDma,
    };
    let is_amd = machine.gpu(exe.device()).is_some_and(|gpu| !gpu.is_nvidia() && !gpu.generic);
    let Some(host) = machine.host(exe.rank).filter(|_| is_left_to_hip && is_amd) else { return Vec::new() };
    let reasons = transfer.route.dsts.iter().filter_map(|to| reason(transfer, *to, &host.software));
    reasons.map(|why| format!("no DMA engine is measured, because {why}")).collect()
}

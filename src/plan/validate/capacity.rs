//! Whether the buffers of a run can fit into its GPUs at all.

use std::collections::BTreeMap;

use crate::diagnostic::Diagnostic;
use crate::model::counted;
use crate::model::location::{Device, MemoryKind};
use crate::model::machine::Machine;
use crate::model::options::{BYTE_OFFSET, Options, PNP_FLAG_BUFFER};
use crate::model::transfer::{Probe, Transfer, Work};
use crate::model::units::Size;
use crate::plan::sizes::DEFAULT_HBM_SIZE;

#[derive(Default)]
struct MemoryNeed {
    bytes: u64,
    buffers: usize,
}

/// The first transfer with which a GPU is asked for more than all its memory.
pub fn check(transfers: &[Transfer], options: &Options, machine: &Machine) -> Option<(usize, Diagnostic)> {
    let mut needs: BTreeMap<Device, MemoryNeed> = BTreeMap::new();
    let mut first_excess = None;
    for (at, transfer) in transfers.iter().enumerate() {
        let bytes = buffer_bytes(transfer, options);
        // Each mention of a location is a buffer of its own. Managed memory spills into the host's.
        let locations = std::iter::repeat_n(transfer.buffers(), transfer.callers() as usize).flatten();
        for location in locations.filter(|location| location.kind.is_gpu() && location.kind != MemoryKind::Managed) {
            let device = machine.device_of(location);
            let need = needs.entry(device).or_default();
            need.bytes = need.bytes.saturating_add(bytes);
            need.buffers += 1;
            if let Some(gpu) = machine.gpu(device).filter(|gpu| need.bytes > gpu.memory) {
                first_excess.get_or_insert((at, device, gpu.memory));
            }
        }
    }
    let (at, device, memory) = first_excess?;
    let MemoryNeed { bytes, buffers } = needs[&device];
    let [asked, held] = distinguishable([bytes, memory]);
    let buffers = counted(buffers, "buffer");
    let message = format!("this run needs {asked} of {device}'s memory for {buffers}, but {device} has {held}");
    Some((at, Diagnostic::new(message, "use a smaller size, as with `--size`, or fewer transfers at once")))
}

fn buffer_bytes(transfer: &Transfer, options: &Options) -> u64 {
    match transfer.work() {
        Work::Pingpong { .. } => options.count(PNP_FLAG_BUFFER) as u64,
        // A size that nobody wrote is no bad input. On a GPU too small for it, the allocation costs that one case.
        Work::Probe(Probe::Hbm) if transfer.bytes == DEFAULT_HBM_SIZE => 0,
        _ => transfer.span(options.count(BYTE_OFFSET) as u64),
    }
}

/// Rounded sizes, unless rounding would make them equal.
fn distinguishable(sizes: [u64; 2]) -> [String; 2] {
    let rounded = sizes.map(|bytes| Size(bytes).rounded());
    if rounded[0] == rounded[1] { sizes.map(|bytes| format!("{bytes} bytes")) } else { rounded }
}

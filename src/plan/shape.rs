//! Default launch shapes: a fixed function of the device, so that results compare from run to run.

use itertools::Itertools;

use crate::model::link::LinkClass;
use crate::model::location::{Executor, ExecutorKind};
use crate::model::machine::{Gpu, Machine};
use crate::model::options::{CU_MASK, GFX_BLOCK_SIZE, GFX_SE_TYPE, Options};
use crate::model::transfer::{Probe, Transfer, Work};

/// Enough loads in flight to cover the latency of GPU memory, and few enough that all blocks are resident at once.
const THREADS_PER_CU_FOR_LOCAL: u32 = 1024;
const STORAGE_THREADS: u32 = 4;

/// Gives each transfer of default shape its share of the executor.
pub fn settle(transfers: &mut [Transfer], options: &Options, machine: &Machine) {
    let sharers = transfers.iter().filter(|transfer| transfer.default_shape).counts_by(|transfer| transfer.route.exe);
    for transfer in transfers.iter_mut().filter(|transfer| transfer.default_shape) {
        transfer.subexecs = (saturating(transfer, options, machine) / sharers[&transfer.route.exe] as u32).max(1);
    }
}

fn saturating(transfer: &Transfer, options: &Options, machine: &Machine) -> u32 {
    let exe = transfer.route.exe;
    let Some(gpu) = machine.gpu(exe.device()) else { return machine.node(exe.device()).map_or(1, |node| node.cores) };
    let cus = usable_cus(gpu, exe, options);
    match (exe.kind, transfer.work()) {
        (_, Work::Probe(Probe::Wallclock)) => 1,
        (ExecutorKind::Tensor, _) | (_, Work::Probe(Probe::Empty)) => cus,
        (ExecutorKind::Kernel, _) => {
            let block_size = options.count(GFX_BLOCK_SIZE) as u32;
            let is_local = machine.class(transfer) == LinkClass::Local;
            let blocks = if is_local { cus * (THREADS_PER_CU_FOR_LOCAL / block_size) } else { cus };
            if options.is_on(GFX_SE_TYPE) { blocks * (block_size / gpu.warp_size) } else { blocks }
        }
        (ExecutorKind::File, _) => STORAGE_THREADS,
        _ => 1,
    }
}

fn usable_cus(gpu: &Gpu, exe: Executor, options: &Options) -> u32 {
    let xccs = gpu.xccs.max(1);
    let per_xcc = match options.list(CU_MASK).len() as u32 {
        0 => gpu.cus / xccs,
        masked => masked,
    };
    if exe.sub.is_some() { per_xcc } else { per_xcc * xccs }
}

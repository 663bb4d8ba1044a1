//! Executor `C`: a pinned thread for each sub-executor.

mod loops;
mod tuning;

use anyhow::Result;

use self::loops::Piece;
use self::tuning::CpuWork;
use super::context::{PlacedTransfer, RunContext};
use super::pieces::pieces;
use super::thread_group::ThreadGroup;
use super::work::WorkList;
use crate::model::options::BLOCK_BYTES;
use crate::sys::simd::{CpuFamily, Isa};

pub fn prepare<'a>(context: &'a RunContext<'a>, group: &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let (mut threads, isa) = (ThreadGroup::new(context), Isa::widest());
    for placed in group {
        let pieces: Vec<_> = pieces(placed.words(), placed.subexecs, context.options.count(BLOCK_BYTES) / 4).collect();
        let (sources, destinations) = (placed.sources.len(), placed.destinations.len());
        let work = CpuWork { sources, destinations, bytes: placed.words() * 4, threads: pieces.len() };
        let chosen = tuning::choose(&work, CpuFamily::own(), context.hardware.topology.caches);
        context.details.borrow_mut().cpu_loops.push((placed.position, chosen));
        for piece in pieces {
            let (sources, destinations, fill) = (placed.sources.clone(), placed.destinations.clone(), placed.fill);
            threads.add_with_setup(
                placed.position,
                context.pinned_thread(placed.transfer.route.exe.index),
                move || {
                    let mut piece = Piece::claim(&sources, &destinations, piece.clone(), fill, chosen)?;
                    // To the compiler, one pass would do the work of all.
                    Ok(Box::new(move || Ok(isa.run(std::hint::black_box(&mut piece)))))
                },
            );
        }
    }
    Ok(vec![Box::new(threads)])
}

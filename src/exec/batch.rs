//! Executor `B`: one call of the runtime, with a copy for each piece and destination.

use anyhow::Result;

use super::context::{PlacedTransfer, RunContext};
use super::dma;
use super::pieces::pieces;
use super::work::WorkList;
use crate::model::options::BLOCK_BYTES;
use crate::sys::gpu::{Batch, Copy};

pub fn prepare<'a>(context: &'a RunContext<'a>, group: &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let executors = group.iter().map(|placed| {
        let (from, bytes) = (placed.sources[0].address(), placed.words() * 4);
        let copies = pieces(bytes, placed.subexecs, context.options.count(BLOCK_BYTES)).flat_map(|piece| {
            placed.destinations.iter().map(move |to| Copy {
                to: to.address() + piece.start,
                from: from + piece.start,
                bytes: piece.len(),
            })
        });
        let batch = Batch::new(copies);
        // SAFETY: `on_stream` keeps the buffers until the stream is idle.
        dma::on_stream(context, placed, move |stream| unsafe { stream.copy_batch(&batch) })
    });
    executors.collect()
}

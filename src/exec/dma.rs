//! Executor `D`: one whole copy for each destination, in order, by the runtime's DMA engines.

use anyhow::Result;

use super::context::{PlacedTransfer, RunContext};
use super::gated_stream::{GatedStream, StreamSpec, Timer};
use super::thread_group::ThreadGroup;
use super::work::{PreparedWork, WorkList};
use crate::model::location::MemoryKind;
use crate::sys::gpu::{Copy, Stream};

pub fn prepare<'a>(context: &'a RunContext<'a>, group: &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let executors = group.iter().map(|placed| {
        let (route, from) = (&placed.transfer.route, placed.sources[0].address());
        let copies: Vec<Copy> =
            placed.destinations.iter().map(|to| Copy { to: to.address(), from, bytes: placed.words() * 4 }).collect();
        if context.options.copies_through_hsa(route.exe) {
            return through_hsa(context, placed, &copies);
        }
        let between_gpus: Vec<bool> =
            route.dsts.iter().map(|to| to.kind.is_gpu() && route.srcs[0].kind.is_gpu()).collect();
        on_stream(context, placed, move |stream| {
            // SAFETY: `on_stream` keeps the buffers until the stream is idle.
            copies.iter().zip(&between_gpus).try_for_each(|(copy, by_engine)| unsafe { stream.copy(*copy, *by_engine) })
        })
    });
    executors.collect()
}

/// Runs the copies that `enqueue` queues on a stream of their own.
pub fn on_stream<'a>(
    context: &'a RunContext<'a>,
    placed: &PlacedTransfer<'_>,
    enqueue: impl Fn(&Stream) -> Result<()> + Send + Sync + 'static,
) -> Result<Box<dyn PreparedWork + 'a>> {
    let (route, passes, buffers) = (&placed.transfer.route, context.passes, placed.buffers().collect::<Vec<_>>());
    // The runtime does these on the calling thread, so they cannot wait behind a gate.
    let blocks_host =
        route.locations().any(|location| matches!(location.kind, MemoryKind::Pageable | MemoryKind::Managed))
            || (route.srcs[0].kind.is_host() && route.dsts.iter().any(|to| to.kind.is_host()));
    if blocks_host {
        let (mut threads, stream) = (ThreadGroup::new(context), context.hardware.gpu(route.exe.index)?.stream(&[])?);
        threads.add(placed.position, context.helper(), move || {
            let (_keep, queued) = (&buffers, enqueue(&stream));
            stream.synchronize().and(queued).map(|()| 0)
        });
        return Ok(Box::new(threads));
    }
    let timer = Timer::of_stream(context, placed.position, passes);
    let spec = StreamSpec { gpu: route.exe.index, cu_mask: Vec::new(), timer, owners: Vec::new(), buffers };
    Ok(Box::new(GatedStream::new(context, spec, move |stream, _, _| (0..passes).try_for_each(|_| enqueue(stream)))?))
}

fn through_hsa<'a>(
    context: &'a RunContext<'a>,
    placed: &PlacedTransfer<'_>,
    copies: &[Copy],
) -> Result<Box<dyn PreparedWork + 'a>> {
    let (hsa, buffers) = (context.hardware.hsa()?, placed.buffers().collect::<Vec<_>>());
    let copies =
        copies.iter().map(|copy| hsa.prepare(*copy, placed.transfer.route.exe.sub)).collect::<Result<Vec<_>>>()?;
    let mut threads = ThreadGroup::new(context);
    threads.add(placed.position, context.helper(), move || {
        let _keep = &buffers;
        // SAFETY: this closure keeps the buffers.
        copies.iter().try_for_each(|copy| unsafe { copy.run() }).map(|()| 0)
    });
    Ok(Box::new(threads))
}

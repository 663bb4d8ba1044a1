//! Executor `C`: a pinned thread for each sub-executor.

mod loops;

use anyhow::Result;

use self::loops::Stretch;
use super::crew::Crew;
use super::pieces::pieces;
use super::{Context, Executors, Placed};
use crate::model::options::BLOCK_BYTES;
use crate::sys::simd::Isa;

pub fn prepare<'a>(context: &'a Context<'a>, group: &[&Placed<'_>]) -> Result<Executors<'a>> {
    let (mut crew, isa) = (Crew::new(context), Isa::widest());
    for placed in group {
        // What cannot stay in the cache anyway is fastest past it.
        let streams = placed.words() * 4 * placed.buffers().count() >= context.hardware.topology.last_level_cache;
        for piece in pieces(placed.words(), placed.subexecs, context.options.count(BLOCK_BYTES) / 4) {
            let stretch = Stretch::new(&placed.sources, &placed.destinations, piece, placed.fill, streams);
            crew.add(placed.position, context.seat_on(placed.transfer.route.exe.index), move || Ok(isa.run(&stretch)));
        }
    }
    Ok(vec![Box::new(crew)])
}

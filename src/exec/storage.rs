//! Executor `F`: a thread for each sub-executor, between storage and GPU memory.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::context::{PlacedTransfer, RunContext};
use super::pieces::pieces;
use super::thread_group::ThreadGroup;
use super::work::WorkList;
use crate::memory::Buffer;
use crate::model::location::MemoryKind;
use crate::model::options::{TB_HIPFILE_SKIP_BUF_REGISTER, TB_STORAGE_TIMED_SYNC};
use crate::sys::gpu::{Allocation, Stream};
use crate::sys::storage::BLOCK;

/// How much one thread holds in pinned memory at a time, where there is no hipFile.
const STAGE_BYTES: usize = 4 << 20;

#[derive(Clone)]
struct StorageEnds {
    region: Buffer,
    memory: Buffer,
    writes: bool,
    flushes: bool,
}

pub fn prepare<'a>(context: &'a RunContext<'a>, group: &[&PlacedTransfer<'_>]) -> Result<WorkList<'a>> {
    let mut threads = ThreadGroup::new(context);
    for placed in group {
        let (source, destination) = (placed.sources[0].clone(), placed.destinations[0].clone());
        let writes = destination.file().is_some();
        let (region, memory) = if writes { (destination, source) } else { (source, destination) };
        let ends =
            StorageEnds { region, memory, writes, flushes: writes && context.options.is_on(TB_STORAGE_TIMED_SYNC) };
        let (bytes, device) = (placed.words() * 4, context.hardware.gpu(placed.transfer.route.exe.index)?);
        let shares = block_aligned_pieces(ends.region.address(), bytes, placed.subexecs);
        let Some(hipfile) = context.hardware.hipfile()? else {
            context
                .notes
                .borrow_mut()
                .insert("hipFile is not installed, so storage I/O is direct, through pinned host memory".to_owned());
            context.details.borrow_mut().staged_on_host = true;
            for piece in shares {
                let (ends, stage, stream) =
                    (ends.clone(), device.allocate(MemoryKind::Pinned, STAGE_BYTES)?, device.stream(&[])?);
                threads.add(placed.position, context.helper(), move || {
                    ends.through_host(piece.clone(), &stage, &stream).and_then(|()| ends.finish())
                });
            }
            continue;
        };
        context.notes.borrow_mut().insert("storage I/O goes through hipFile".to_owned());
        let (file, stream) = (ends.region.file().context("no storage is named")?.direct.try_clone()?, device.utility);
        let registers = !context.options.is_on(TB_HIPFILE_SKIP_BUF_REGISTER);
        stream.select_for_library()?;
        // SAFETY: the buffer follows the channel in the pair, so it is dropped after it.
        let shared = Arc::new((unsafe { hipfile.connect(file, ends.memory.address(), bytes, registers) }?, ends));
        for piece in shares {
            let shared = shared.clone();
            threads.add(placed.position, context.helper(), move || {
                let (channel, ends) = &*shared;
                stream.select_for_library()?;
                channel.transfer(ends.writes, piece.clone(), ends.region.address()).and_then(|()| ends.finish())
            });
        }
    }
    Ok(vec![Box::new(threads)])
}

/// Pieces that meet at the file's block boundaries, so that no two threads share a block.
fn block_aligned_pieces(file_offset: usize, bytes: usize, subexecs: u32) -> impl Iterator<Item = Range<usize>> {
    let lead = file_offset % BLOCK;
    pieces(lead + bytes, subexecs, BLOCK).map(move |piece| piece.start.saturating_sub(lead)..piece.end - lead)
}

impl StorageEnds {
    /// Ends a pass, which has no checksum.
    fn finish(&self) -> Result<u32> {
        self.region.file().filter(|_| self.flushes).map_or(Ok(()), |file| file.direct.sync_data())?;
        Ok(0)
    }

    fn through_host(&self, mut piece: Range<usize>, stage: &Allocation, stream: &Stream) -> Result<()> {
        let file = self.region.file().context("no storage is named")?;
        while !piece.is_empty() {
            let (offset, memory) = (self.region.address() + piece.start, self.memory.address() + piece.start);
            // A ragged start or end goes by itself, so that all between them is direct.
            let length = match offset % BLOCK {
                0 if piece.len() >= BLOCK => STAGE_BYTES.min(piece.len() / BLOCK * BLOCK),
                into_block => piece.len().min(BLOCK - into_block),
            };
            // SAFETY: the stage is this thread's alone and at least that long, and the piece lies within the buffer.
            unsafe {
                let bytes = std::slice::from_raw_parts_mut(stage.address() as *mut u8, length);
                if self.writes {
                    stream.download(memory, bytes)?;
                    file.write(bytes, offset)?;
                } else {
                    file.read(bytes, offset)?;
                    stream.upload(memory, bytes)?;
                }
            }
            piece.start += length;
        }
        Ok(())
    }
}

//! Calls that move data: one, or several that each read what the last one wrote.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::{CallTimes, Caller, milliseconds};
use crate::exec::pieces::pieces;
use crate::memory::{Contents, GuardedRange, Layout, grid};
use crate::model::call::{Call, CallKind, CallStep, HostMemory};
use crate::model::location::{Location, MemoryKind};
use crate::model::transfer::Transfer;
use crate::sys::gpu::kernels::{Kernel, RelayArgs, Variant};
use crate::sys::gpu::{Batch, CallStream, Copy, Graph, IpcHandle, Operation, Pitched, Volume};
use crate::sys::hardware::Hardware;

/// The padding of a buffer is this plus its place, so that copying another's padding shows.
const FIRST_PADDING: u8 = 0xA1;
/// Up to this size, cold caches are a notable part of a call's time.
const LARGEST_PRIMED: u64 = 64 << 10;

fn layout(transfer: &Transfer, call: &Call, place: usize) -> Layout {
    let is_source = place < transfer.route.srcs.len();
    let [width, rows, pitch] = match call.rect {
        Some(rect) => [rect.width, rect.rows(), if is_source { rect.src_pitch } else { rect.dst_pitch }],
        None => [transfer.bytes, 1, transfer.bytes],
    };
    Layout::with_guard(call.offset as usize, width as usize, rows as usize, pitch as usize, FIRST_PADDING + place as u8)
}

fn rows_of(range: &GuardedRange) -> Result<Pitched> {
    Ok(Pitched { address: range.base()? + range.layout.offset, pitch: range.layout.pitch })
}

/// The GPU that a prefetch moves to.
fn target(step: CallStep) -> Option<u32> {
    step.dst.filter(|to| to.kind.is_gpu()).map(|to| to.index)
}

/// Writing and verifying data leaves the runtime's code cold, as it never is in an application's loop. So a small call
/// is first made on spare buffers, unless its memory or its order is what is on trial.
fn needs_primer(transfer: &Transfer, call: &Call) -> bool {
    let is_plain = matches!(call.host, HostMemory::Heap | HostMemory::Registered) && !call.graph && !call.ipc;
    let migrates = transfer.buffers().any(|location| location.kind == MemoryKind::Managed);
    is_plain && !migrates && call.single().is_some() && transfer.bytes <= LARGEST_PRIMED
}

/// The first calls are verified ones. The count then varies, so that no periodic defect meets only primers.
fn primers_before(sample: u64) -> usize {
    match sample {
        ..=2 => 0,
        _ if sample.is_multiple_of(3) => 2,
        _ => 1,
    }
}

pub struct Sequence {
    /// Made before the timed calls of this sample, and waited for.
    lead_in: Vec<Operation>,
    /// The timed ones of this sample. The graphs and the buffers that they name are dropped after them.
    operations: Vec<Operation>,
    /// For even samples and for odd ones.
    graphs: Vec<Arc<Graph>>,
    /// The source, if there is one, and then the buffer of each step that has one.
    ranges: Vec<GuardedRange>,
    /// Their twins for primers, if it needs those.
    spare: Vec<GuardedRange>,
    sources: usize,
    stream: Arc<CallStream>,
    call: Arc<Call>,
    entries: u32,
    /// With the CUs of its GPU.
    relay: Option<(Kernel<RelayArgs>, u32)>,
    blocks: bool,
    needs_wait: bool,
}

impl Sequence {
    /// `first` are the contents of the first sample. With `imported`, a `Lender` writes the source.
    pub fn new(
        transfer: &Transfer,
        call: &Arc<Call>,
        first: Contents,
        imported: Option<IpcHandle>,
        hardware: &Hardware,
    ) -> Result<Self> {
        let device = hardware.gpu(transfer.route.exe.index)?;
        let (stream, sources) = (device.call_stream()?, transfer.route.srcs.len());
        let range = |(place, location): (usize, Location)| {
            let layout = layout(transfer, call, place);
            if let Some(handle) = imported.filter(|_| place == 0) {
                let mut source = GuardedRange::without_memory(location, layout, hardware)?;
                // SAFETY: the lender allocated it for the same transfer.
                unsafe { source.adopt(stream.import(handle)?) };
                return Ok(source);
            }
            let mut range = GuardedRange::new(location, layout, call.host, &stream, hardware)?;
            range.paint(first.previous(), false).map(|()| range)
        };
        let ranges = transfer.buffers().enumerate().map(range).collect::<Result<_>>()?;
        let spare = transfer.buffers().enumerate().filter(|_| needs_primer(transfer, call));
        let launches = call.steps.iter().any(|step| step.call == CallKind::Kernel);
        let relay = launches.then(|| device.kernel(Variant::Calls, 0)).transpose()?;
        let mut sequence = Self {
            lead_in: Vec::new(),
            operations: Vec::new(),
            graphs: Vec::new(),
            ranges,
            spare: spare.map(range).collect::<Result<_>>()?,
            sources,
            stream,
            call: call.clone(),
            entries: transfer.subexecs,
            relay: relay.map(|kernel| (kernel, device.facts.gpu.cus)),
            blocks: !call.steps[0].call.is_queued(),
            needs_wait: call.needs_wait(transfer.route.srcs.first().copied()),
        };
        for contents in [first, first.next()].into_iter().filter(|_| call.graph) {
            let graph = sequence.stream.capture(&sequence.operations_for(&sequence.ranges, contents)?)?;
            sequence.graphs.push(graph);
        }
        Ok(sequence)
    }

    /// Each step, with the number of ranges that hold data before it.
    fn steps(&self) -> impl Iterator<Item = (CallStep, usize)> {
        self.call.steps.iter().scan(self.sources, |filled, step| {
            Some((*step, std::mem::replace(filled, *filled + usize::from(step.buffer().is_some()))))
        })
    }

    fn operation(
        &self,
        ranges: &[GuardedRange],
        step: CallStep,
        filled: usize,
        contents: Contents,
    ) -> Result<Operation> {
        let Layout { width, .. } = ranges[0].layout;
        let extent =
            self.call.rect.map(|rect| Volume { width, height: rect.height as usize, depth: rect.depth as usize });
        if step.call.is_fill() {
            // A fill that the next step overwrites must not pass for that step.
            let value = if step.dst.is_some() { contents.fill_value() } else { !contents.fill_value() };
            let to = rows_of(&ranges[filled])?;
            let of_range = Operation::Fill { address: to.address, bytes: width, value };
            return Ok(extent.map_or(of_range, |extent| Operation::FillRect { to, extent, value }));
        }
        let from = rows_of(&ranges[filled - 1])?;
        if step.call == CallKind::Prefetch {
            return Ok(Operation::Prefetch { address: from.address, bytes: width, gpu: target(step) });
        }
        let to = rows_of(&ranges[filled])?;
        let part = |start: usize, bytes| Copy { to: to.address + start, from: from.address + start, bytes };
        Ok(match step.call {
            CallKind::CopyPeer => {
                Operation::CopyPeer(part(0, width), [filled, filled - 1].map(|at| ranges[at].location.index))
            }
            CallKind::CopyBatch => Operation::CopyBatch(Batch::new(
                pieces(width, self.entries, 1).map(|piece| part(piece.start, piece.len())),
            )),
            CallKind::Kernel => {
                let (kernel, cus) = self.relay.context("the kernel of a step was not loaded")?;
                let [to, from, bytes] = [to.address, from.address, width].map(|number| number as u64);
                Operation::Relay(kernel, grid(width.div_ceil(8), cus), RelayArgs { to, from, bytes })
            }
            _ => extent.map_or(Operation::Copy(part(0, width)), |extent| Operation::CopyRect { to, from, extent }),
        })
    }

    fn operations_for(&self, ranges: &[GuardedRange], contents: Contents) -> Result<Vec<Operation>> {
        self.steps().map(|(step, filled)| self.operation(ranges, step, filled, contents)).collect()
    }

    /// Makes calls that are not timed, and waits for them.
    fn run(&self, operations: &[Operation]) -> Result<()> {
        self.stream.select()?;
        // SAFETY: they name only the ranges, which are kept and left alone until the wait is over.
        let issued = operations.iter().try_for_each(|operation| unsafe { self.stream.issue(operation, self.blocks) });
        issued.and(self.stream.wait(self.blocks))
    }

    fn write_source(&mut self, contents: Contents) -> Result<()> {
        // A prefetch must find the memory on the other side.
        let first = Some(self.call.steps[0]).filter(|step| step.call == CallKind::Prefetch);
        let source = &self.ranges[0];
        let on_cpu = first.is_some_and(|step| target(step) == Some(source.location.index));
        if first.is_some() {
            let gpu = (!on_cpu).then_some(source.location.index);
            self.run(&[Operation::Prefetch { address: source.base()?, bytes: source.layout.bytes, gpu }])?;
        }
        self.ranges[0].paint(contents, on_cpu)
    }
}

impl Caller for Sequence {
    fn prepare(&mut self, contents: Contents) -> Result<()> {
        self.ranges.iter_mut().try_for_each(GuardedRange::renew)?;
        if self.sources > 0 && !self.call.imports() {
            self.write_source(contents)?;
        }
        self.operations = match self.graphs.get(contents.parity()) {
            Some(graph) => vec![Operation::Launch(graph.clone())],
            None => self.operations_for(&self.ranges, contents)?,
        };
        self.lead_in = self.operations.drain(..self.call.first_timed()).collect();
        for _ in (0..primers_before(contents.number())).filter(|_| !self.spare.is_empty()) {
            let primer = self.operations_for(&self.spare, contents)?;
            self.lead_in.extend(primer);
        }
        self.stream.select()
    }

    fn lead_in(&mut self) -> Result<()> {
        if self.lead_in.is_empty() { Ok(()) } else { self.run(&self.lead_in) }
    }

    fn call(&mut self) -> Result<CallTimes> {
        let (stream, timed, blocks) = (&*self.stream, &self.operations, self.blocks);
        let began = Instant::now();
        // SAFETY: they name only the ranges, which are kept and left alone until the work is done.
        let issued = timed.iter().try_for_each(|operation| unsafe { stream.issue(operation, blocks) });
        let returned = Instant::now();
        // After an error too, since earlier steps may still be at work.
        let done = if self.needs_wait { stream.wait(blocks).map(|()| Instant::now()) } else { Ok(returned) };
        let [returned_ms, done_ms] = [returned, issued.and(done)?].map(|end| milliseconds(end - began));
        Ok(CallTimes { returned_ms, done_ms })
    }

    fn verify(&mut self, contents: Contents) -> Result<Option<String>> {
        // Managed memory is verified once, on the side where the last prefetch has left it.
        let mut checks: Vec<(usize, usize, bool)> = Vec::new();
        for (number, (step, filled)) in self.steps().enumerate() {
            if step.call == CallKind::Prefetch {
                checks.retain(|(_, place, _)| *place != filled - 1);
                checks.push((number, filled - 1, target(step).is_none()));
            } else if step.dst.is_some() {
                checks.push((number, filled, false));
            }
        }
        for (number, place, on_cpu) in checks {
            if let Some(flaw) = self.ranges[place].inspect(contents, on_cpu)? {
                let step =
                    if self.call.steps.len() > 1 { format!(" after step {}", number + 1) } else { String::new() };
                return Ok(Some(format!("in {}{step}: {flaw}", self.ranges[place].location)));
            }
        }
        Ok(None)
    }
}

/// Owns the source of a call in another process, and gives it new data for each sample.
pub struct Lender(GuardedRange);

impl Lender {
    pub fn new(transfer: &Transfer, call: &Call, hardware: &Hardware) -> Result<(Self, IpcHandle)> {
        let location = *transfer.route.srcs.first().context("a call without a source has nothing to import")?;
        let stream = hardware.gpu(location.index)?.call_stream()?;
        let source = GuardedRange::new(location, layout(transfer, call, 0), call.host, &stream, hardware)?;
        stream.select()?;
        stream.export(source.base()?).map(|handle| (Self(source), handle))
    }
}

impl Caller for Lender {
    fn prepare(&mut self, contents: Contents) -> Result<()> {
        self.0.paint(contents, false)
    }

    fn call(&mut self) -> Result<CallTimes> {
        Ok(CallTimes::default())
    }

    fn verify(&mut self, _contents: Contents) -> Result<Option<String>> {
        Ok(None)
    }
}
